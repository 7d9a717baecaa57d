"""The plain saturation table, live: a header, then a line for each lane and cycle.

The columns are `time, site, green_s, cycle_s, count`, then `saturation` or `unoccupied_s`, and perhaps
the rest of TABLE_COLUMNS. No row is read before a header, as only that says which of the two a feed has.
"""

import contextlib
from collections import defaultdict, deque
from typing import Any

from roadstate_agent.estimators.saturation.columns import Columns, read_time
from roadstate_agent.estimators.saturation.cycles import (
    LIMITS,
    MAX_SITES,
    REASONS,
    TABLE_COLUMNS,
    TERMINATIONS,
    Cycle,
    is_site_name,
    lane_key,
)
from roadstate_agent.estimators.saturation.strays import Strays
from roadstate_agent.protocols import LineProtocol, ZoneSettings
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.local_time import LocalTime

LINES_BEFORE_DIAGNOSIS = 10
ROWS_REMEMBERED = 40  # Of each lane, to tell one that is sent again: about an hour.


class SaturationTable(LineProtocol[Cycle]):
    """Rows of any number of lanes, in one feed."""

    Settings = ZoneSettings
    tasks = ("saturation",)

    def __init__(self, settings: Any = None, clock: Clock | None = None) -> None:
        super().__init__(settings, clock)
        self._columns = Columns({**TABLE_COLUMNS, "device": ("device",)}, ("time", "site", "green_s"))
        self._local_times: dict[str, LocalTime] = defaultdict(
            lambda: LocalTime(self.settings.timezone, clock)
        )
        self._recent: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=ROWS_REMEMBERED))
        self._bad_in_a_row, self._cause = 0, ""
        self._strays = Strays()
        self._devices: dict[str, str] = {}

    def parse(self, line: bytes) -> list[Cycle]:
        try:
            cells = self._columns.cells(line.decode())
            cycle = self._read(cells) if cells else None
        except ValueError as error:
            self._bad_in_a_row, self._cause = self._bad_in_a_row + 1, str(error)[:100]
            raise
        self._bad_in_a_row = 0
        if not cycle:
            return []
        recent = self._recent[lane_key(cycle.site)]
        if (identity := hash(cycle[1:8])) in recent:
            self.counts["duplicate_rows"] += 1
            return []
        recent.append(identity)
        return self._strays.passed([cycle], self.counts)

    def finish(self) -> list[Cycle]:
        return super().finish() + self._strays.finish()

    def diagnosis(self) -> str | None:
        if self._bad_in_a_row < LINES_BEFORE_DIAGNOSIS:
            return None
        return (
            f"lines are not rows of time,site,green_s,cycle_s,count,saturation under a header: {self._cause}"
        )

    def _read(self, cells: dict[str, str]) -> Cycle:
        site = cells["site"]
        if not is_site_name(site):
            raise ValueError("the site is empty, too long or not printable")
        if lane_key(site) not in self._local_times and len(self._local_times) >= MAX_SITES:
            raise ValueError(f"over the limit of {MAX_SITES} sites")
        values = {role: self._number(cells[role], role) if role in cells else None for role in LIMITS}
        green_s, _, count, saturation, _, unoccupied_s, *_ = values.values()
        termination, reason = (cells.get(role, "").lower() for role in ("termination", "reason"))
        words = termination if termination in TERMINATIONS else None, reason if reason in REASONS else None
        if green_s is None:
            raise ValueError("green_s is empty or bad")
        if (
            green_s
            and not words[1]
            and saturation is None
            and (count is None or unoccupied_s is None or unoccupied_s > green_s)
        ):
            raise ValueError("it has neither saturation, nor a count and an unoccupied_s within the green")
        time, local = read_time(cells["time"], self._local_times[lane_key(site)])
        device = lane_key(cells.get("device", ""))
        if device != self._devices.setdefault(lane_key(site), device):
            raise ValueError(f"several devices have a lane called {site}")
        return Cycle._make((site, time, *values.values(), *words, local, None, False, True, True, ()))

    def _number(self, cell: str, role: str) -> float | None:
        """A bad cell spoils its row only if the row cannot do without it."""
        with contextlib.suppress(ValueError):
            if (value := self._columns.number(cell)) is None or 0 <= value <= LIMITS[role]:
                return value
        self.counts["bad_cells"] += 1
        return None


PROTOCOL = SaturationTable
