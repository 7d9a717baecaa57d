"""The one alert that a server without a broker has to look after."""

import time

from roadstate_fleet.alerts.book import AlertBook
from roadstate_fleet.alerts.watching import end_unwatched_outage
from roadstate_fleet.history.background import Background

LOOK_EVERY_S = 10.0


class OutageEnder(Background):
    """It keeps looking, since a collector that was killed counts as running for a while."""

    def _run(self) -> None:
        while not self._stop.is_set():
            self._attempt(self._end_outage)
            self._stop.wait(LOOK_EVERY_S)

    def _end_outage(self) -> None:
        with self._database.write() as connection:
            end_unwatched_outage(book := AlertBook(connection, notify=True), time.time())
            book.save()
