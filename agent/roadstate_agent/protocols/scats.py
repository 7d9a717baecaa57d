"""SCATS Strategic Monitor text, as read from real files and not from a manual.

A block is one cycle of one subsystem: a heading with the local time in minutes and the cycle length `CL`,
a row for each approach (`S`) and link (`L`), and a line of splits. An `S` row has the phase time and up to
four lanes of `DS VO VK`: saturation, count and converted flow. `L` rows repeat `S` rows and are skipped.

The lanes of a block are given together, at its end.
A row counts only if it is whole and follows its own heading. Short cycles can share a minute, so a row is
a repeat only if it comes more often than its cycle fits into that minute.
"""

import contextlib
import re
import sys
from collections import OrderedDict
from datetime import datetime
from functools import lru_cache
from typing import Any

from roadstate_agent.estimators.saturation.cycles import Cycle
from roadstate_agent.estimators.saturation.strays import Strays
from roadstate_agent.protocols import LineProtocol, ZoneSettings
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.local_time import LocalTime

MONTHS = (b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec")
HEADING = re.compile(
    rb"(\d\d?)-([A-Za-z]{3})[A-Za-z]*-(\d{4})\s+(\d\d?):(\d\d)(?::(\d\d))?\s+SS\s*(\d{1,4}).{0,60}?"
    rb"CL\D{0,4}(\d{1,3})\D"
)
_BARS = bytes.maketrans(b">*", b"!!")  # Any of the three ends a cell. In the first, a star is also a flag.
_APPROACH = re.compile(rb"\s*(\d{1,5})\s+S\s*(\d{1,4})\s[^!>]{0,12}?(\d{1,3})")
_LANE = re.compile(rb"\s*(?:(\d{1,3})\s+(\d{1,3})\s+(\d{1,3})|-\s+-)\s*")
_SKIPPED = re.compile(rb"\s*(?:\d+\s+L[\s\d]|Int\s|(?:\xef\xbb\xbf)?Strategic Monitor|End of File)")
_SPLITS = re.compile(rb"\s*[A-Z]\d?=")
_ANY_BAD_DATE = contextlib.suppress(ValueError, OverflowError)
EPOCH = datetime(1970, 1, 1)
BLOCKS_REMEMBERED = 500
MAX_ROWS_IN_BLOCK = 200
LINES_BEFORE_DIAGNOSIS = 20
MAX_ROW_BYTES = 200
CELLS_REMEMBERED = 8192  # Looking a cell up is several times as quick as parsing it.

Approach = tuple[tuple[str, ...], int]  # The names of its four lanes, and its green.
Values = tuple[int, ...]  # A lane's count, saturation and converted flow; empty for an absent one.
Lanes = tuple[Values | None, ...]


@lru_cache(maxsize=CELLS_REMEMBERED)
def _approach(cell: bytes) -> Approach | None:
    if not (found := _APPROACH.fullmatch(cell)):
        return None
    intersection, approach, green_s = map(int, found.groups())
    return tuple(sys.intern(f"{intersection}-{approach}-{lane}") for lane in range(1, 5)), green_s


@lru_cache(maxsize=CELLS_REMEMBERED)
def _lane(cell: bytes) -> Values | None:
    if not (found := _LANE.fullmatch(cell)):
        return None
    return (int(found[2]), int(found[1]), int(found[3])) if found[1] else ()


def _row(line: bytes) -> tuple[Approach, Lanes] | None:
    """None for any line but a whole `S` row."""
    cells = line.translate(_BARS).rsplit(b"!", 5)
    if len(cells) < 6 or len(line) > MAX_ROW_BYTES or not (approach := _approach(line[: len(cells[0])])):
        return None
    lanes = _lane(cells[1]), _lane(cells[2]), _lane(cells[3]), _lane(cells[4])
    return None if None in lanes or cells[5].strip().strip(b"0123456789") else (approach, lanes)


class StrategicMonitor(LineProtocol[Cycle]):
    """The text of one region, with any number of subsystems."""

    Settings = ZoneSettings
    tasks = ("saturation",)

    def __init__(self, settings: Any = None, clock: Clock | None = None) -> None:
        super().__init__(settings, clock)
        self._local_time = LocalTime(self.settings.timezone, clock)
        # The open block's time and cycle length, and the fields with which each of its Cycles ends.
        self._block: tuple[float, int, tuple[object, ...]] | None = None
        self._approaches: set[str] = set()
        self._cycles: list[Cycle] = []
        self._rows_seen: list[int] = []
        self._recent: OrderedDict[tuple[float, bytes], list[int]] = OrderedDict()
        self._lines_since_heading = 0
        self._strays = Strays()
        self._stamp: tuple[list[bytes], float, float] = [], 0, 0  # As written, its time and local time.

    def parse(self, line: bytes) -> list[Cycle]:
        self._lines_since_heading += 1
        if row := _row(line):
            self._read_approach(row[0], row[1])
        elif _SKIPPED.match(line):
            if self._approaches and line.lstrip().startswith(b"Int"):  # The next block has lost its heading.
                self._cut_block()
        elif _SPLITS.match(line):
            self._block = None
        elif heading := HEADING.search(line):
            self._cut_block()
            ended = self._ended()
            with _ANY_BAD_DATE:  # Its rows will be counted.
                self._open_block(heading)
            return ended
        else:
            raise ValueError("not a Strategic Monitor line")
        return [] if self._block else self._ended()

    def finish(self) -> list[Cycle]:
        cycles = super().finish()
        self._cut_block()
        return cycles + self._ended() + self._strays.finish()

    def diagnosis(self) -> str | None:
        if self._lines_since_heading > MAX_ROWS_IN_BLOCK or (
            not self._recent and self._lines_since_heading > LINES_BEFORE_DIAGNOSIS
        ):
            return "text is arriving, but it is not SCATS Strategic Monitor output; check `protocol`"
        return None

    def _cut_block(self) -> None:
        if self._block:
            self.counts["truncated_blocks"] += 1
        self._block = None

    def _ended(self) -> list[Cycle]:
        cycles, self._cycles = self._cycles, []
        if cycles:
            cycles[-1] = tuple.__new__(Cycle, (*cycles[-1][:-2], True, ()))
        return self._strays.passed(cycles, self.counts)

    def _open_block(self, heading: re.Match[bytes]) -> None:
        *written, subsystem, cycle_s = heading.groups(b"0")
        if written != self._stamp[0]:  # The subsystems share their minutes.
            day, month, year, *clock = written
            hour, minute, second = map(int, clock)
            stamp = datetime(int(year), 1 + MONTHS.index(month.lower()), int(day), hour, minute, second)
            self._stamp = written, self._local_time.to_epoch(stamp), (stamp - EPOCH).total_seconds()
        _, time, local_time = self._stamp
        rest = None, None, None, None, None, local_time, subsystem.decode(), False, True, False, ()
        self._block = time, int(cycle_s), rest
        self._approaches, self._lines_since_heading = set(), 0
        if (time, subsystem) in self._recent:
            self.counts["repeated_minutes"] += 1
        elif len(self._recent) == BLOCKS_REMEMBERED:
            self._recent.popitem(last=False)
        self._rows_seen = self._recent.setdefault((time, subsystem), [])

    def _read_approach(self, approach: Approach, lanes: Lanes) -> None:
        if not self._block or len(self._rows_seen) >= MAX_ROWS_IN_BLOCK:
            self.counts["rows_without_heading"] += 1
            return
        (sites, green_s), (time, cycle_s, rest) = approach, self._block
        identity = hash((sites[0], green_s, cycle_s, lanes))
        if identity in self._rows_seen and self._rows_seen.count(identity) * max(cycle_s, 1) >= 60:
            self.counts["duplicate_rows"] += 1
            return
        if sites[0] in self._approaches:
            self._cut_block()
            self.counts["rows_without_heading"] += 1
            return
        self._approaches.add(sites[0])
        self._rows_seen.append(identity)
        for place, values in enumerate(lanes):
            if values:
                fields = (sites[place], time, green_s, cycle_s) + values + rest  # noqa: RUF005
                self._cycles.append(tuple.__new__(Cycle, fields))  # In half the time that `Cycle` takes.


PROTOCOL = StrategicMonitor
