"""The thread of `fleet serve` that counts hotspots, archives and deletes."""

import sys
import time
from collections.abc import Callable, Iterable

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.support.clock import Clock
from roadstate_fleet.history import archiving, retention
from roadstate_fleet.history.background import Background
from roadstate_fleet.history.options import Serving
from roadstate_fleet.hotspots import keeping_up
from roadstate_fleet.store import hotspot_tables
from roadstate_fleet.store.database import Database

CLOCK_EVERY_S = 60.0
COUNT_EVERY_S = 2.0
COUNTING_SHARE = 0.05  # Of the time. Each round reads an hour or more of every moving vehicle.
LONGEST_REST_S = 300.0
BACKLOG_RECORDS = 5000  # While so many come from one look to the next, storing them goes first.
RETENTION_EVERY_S = 600.0
# Late records of an archived day make a file of their own at each round, so rounds are few.
ARCHIVE_EVERY_S = 600.0
RETRY_S = 30.0

Job = Callable[[], Iterable[object]]


class Upkeep(Background):
    """A job goes in short steps, and the jobs that are due take turns."""

    def __init__(self, database: Database, options: Serving) -> None:
        super().__init__(database, "upkeep")
        self._options = options
        self._clock = retention.TrustedClock(database, Clock(), warns=bool(options.keep_days))
        self._newest_id = sys.maxsize
        self._counted_at = time.monotonic()
        self._intervals: dict[Job, float] = {self._read_clock: CLOCK_EVERY_S, self._count: COUNT_EVERY_S}
        if options.keep_days:
            self._intervals[self._delete] = min(RETENTION_EVERY_S, max(options.keep_days * DAY_S / 10, 1))
        if options.archive:
            self._intervals[self._archive] = ARCHIVE_EVERY_S

    def _run(self) -> None:
        due = dict.fromkeys(self._intervals, 0.0)
        steps = {}
        while not self._stop.wait(max(min(due.values()) - time.monotonic(), 0)):
            job = min(due, key=due.__getitem__)
            wait_s = 0.0
            try:
                if job not in steps:
                    steps[job] = iter(job())
                next(steps[job])
            except StopIteration:
                del steps[job]
                wait_s = self._intervals[job]
                self._problems.pop(job, None)
            except Exception as error:
                steps.pop(job, None)
                wait_s = min(RETRY_S, self._intervals[job])
                self._report(job, error)
            due[job] = time.monotonic() + wait_s

    def _read_clock(self) -> Iterable[object]:
        yield self._clock.now()

    def _count(self) -> Iterable[object]:
        with self._database.read() as connection:
            before, self._newest_id = self._newest_id, hotspot_tables.newest_id(connection)
            if not hotspot_tables.is_behind(connection):
                return
        if (
            self._newest_id - before > BACKLOG_RECORDS
            and time.monotonic() < self._counted_at + LONGEST_REST_S
        ):
            self._intervals[self._count] = COUNT_EVERY_S
            return
        started = time.monotonic()
        yield from keeping_up.steps(self._database)
        self._counted_at = time.monotonic()
        rest_s = (self._counted_at - started) / COUNTING_SHARE
        self._intervals[self._count] = min(max(rest_s, COUNT_EVERY_S), LONGEST_REST_S)

    def _delete(self) -> Iterable[object]:
        now = self._clock.now()
        return retention.delete_older(self._database, now - (self._options.keep_days or 0) * DAY_S, now)

    def _archive(self) -> Iterable[object]:
        before = time.time() - self._options.archive_after * DAY_S
        return archiving.move_before(self._database, before // DAY_S * DAY_S)
