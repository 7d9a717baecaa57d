"""An analysis of every station or junction, which may take minutes, and so is kept up in the background."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from roadstate_fleet.history.background import Background
from roadstate_fleet.queries.states import change_mark, latest_time
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.records import Selection
from roadstate_fleet.web import words
from roadstate_fleet.web.address import Address, Period

if TYPE_CHECKING:
    from roadstate_fleet.web.fleet import Fleet

POLL_S = 2.0
KEPT_S = 45
# It shares its process with the collector, so it rests for this many times as long as it worked.
REST_IF_WATCHED, REST = 10, 50


class Answer(NamedTuple):
    """What an analysis `found` in the records that were there at its `time`."""

    period: Period
    found: dict[str, Any]
    time: float

    def __str__(self) -> str:
        is_open = self.time < self.period.until
        return words.joined(self.period, is_open and f"as of {words.clock(self.time, self.period.zone)}")


class Standing(Background):
    """The period that a view opens on is ready for it. Any other is analysed when it is asked for."""

    def __init__(
        self,
        fleet: "Fleet",
        analyse: Callable[[Database, Selection], dict[str, Any]],
        tasks: tuple[str, ...],
        hours: int,
    ) -> None:
        super().__init__(fleet.database, f"analysis of {analyse.__name__}")
        self._fleet, self._analyse, self._tasks, self._hours = fleet, analyse, tasks, hours
        self._kept: Answer | None = None
        self._mark: object = None
        self._rest = REST
        self._turn = threading.Lock()

    def period(self, address: Address) -> Period:
        """By default it ends with the last day that has records."""
        latest = latest_time(self._database, self._tasks)
        return Period.asked(address, self._fleet.zone(), latest=latest, hours=self._hours)

    def of(self, period: Period) -> Answer:
        """Waits only if the answer is not at hand."""
        self._rest = REST_IF_WATCHED

        def work() -> Answer:
            with self._turn:
                return self._kept_for(period) or self._work(period)

        return self._kept_for(period) or self._fleet.recent((self, period.identity), work, KEPT_S)

    def _kept_for(self, period: Period) -> Answer | None:
        return kept if (kept := self._kept) and kept.period == period else None

    def _work(self, period: Period) -> Answer:
        started, selection = time.time(), Selection(since=period.since, until=period.until)
        return Answer(period, self._analyse(self._database, selection), started)

    def _run(self) -> None:
        while not self._stop.is_set():
            used_before_s = time.thread_time()  # Waiting on a busy machine is no reason to rest longer.
            if not self._attempt(self._keep_up):
                self._kept = None  # So that the view tries for itself, and says what is wrong.
            self._rest, ended, used_s = REST, time.monotonic(), time.thread_time() - used_before_s
            while not self._stop.wait(POLL_S) and time.monotonic() < ended + self._rest * used_s:
                pass

    def _keep_up(self) -> None:
        period, mark = self.period(Address()), change_mark(self._database, self._tasks)
        with self._turn:
            if (kept := self._kept_for(period)) and mark == self._mark:
                self._kept = kept._replace(time=time.time())
            else:
                self._kept, self._mark = self._work(period), mark
