"""The one way to read a table: columns by role, values checked, mistakes named by file and line."""

import functools
import logging
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NoReturn

import polars as pl

from roadstate_agent.contract.units import KMH_PER, find_timezone
from roadstate_agent.support.errors import UserError, suggest
from roadstate_agent.support.names import name_key
from roadstate_trainer.readers import numbers, rows, times, zones
from roadstate_trainer.readers.cells import BadCell, as_text
from roadstate_trainer.readers.files import FIRST_SECOND, MAX_BAD_SHARE
from roadstate_trainer.readers.grid import LINE, Grid, read_grid
from roadstate_trainer.readers.headers import listed, without_idle_unit
from roadstate_trainer.readers.headers import plain as plain
from roadstate_trainer.readers.options import NoSuchColumn, ReadOptions

# For each role, the headers that fill it without options, best first. Commas join several columns.
Roles = Mapping[str, Sequence[str]]

TIME_HEADERS = ("time", "timestamp", "datetime", "date time", "time utc")
SPEED_HEADERS = ("speed_kmh", "speed_kph", "speed_mph", "speed_ms", "speed_mps", "speed_knots", "speed")
SPEED_UNIT_BY_ENDING = {"kmh": "kmh", "kph": "kmh", "mph": "mph", "ms": "ms", "mps": "ms", "knots": "knots"}
_UNIT_BEFORE_UNIT = re.compile(r"(km/?h|kph|mph|m/s|knots)\)? \((?:km/h|mph|m/s|knots)\)$", re.IGNORECASE)
SAMPLE_ROWS = 2000

log = logging.getLogger(__name__)


class EmptyTable(UserError):
    """A header with no rows, which a reader of many files may pass over."""


def one_spelling(names: pl.Series) -> pl.Series:
    """`NORTH`, `north` and `North ` are one name, which is spelt as it first was."""
    first: dict[str, str] = {}
    distinct = names.drop_nulls().unique(maintain_order=True).cast(pl.String)
    spellings = {name: first.setdefault(name_key(name), name) for name in distinct}
    if len(first) == len(spellings):
        return names
    return names.cast(pl.String).replace(spellings).cast(names.dtype)


class Table:
    """Empty rows, repeats of the header and a closing total are gone. Every Series has one value a row."""

    def __init__(
        self,
        path: Path,
        grid: Grid,
        places: dict[str, list[int]],
        options: ReadOptions,
        kinds: Mapping[str, rows.Kind] | None = None,
    ) -> None:
        """`kinds` tells what roles hold, so that a large table need not be kept as text."""
        self.path = path
        self.options = options
        self.headers = grid.header_with_units or grid.header
        self.preamble = grid.preamble
        self.other_sheets = grid.other_sheets
        self._separator = grid.separator
        self._places = places
        self._warned: set[tuple[str, str]] = set()
        self._cells, self._zone_clues = rows.gathered(path, grid, places, kinds or {})

    def __len__(self) -> int:
        return len(self._cells)

    def has(self, role: str) -> bool:
        """Whether a column fills the role."""
        return role in self._places

    def header(self, role: str) -> str:
        """As the file has it, with the unit from a row of units."""
        return ",".join(self.headers[place] for place in self._places[role])

    def listed(self) -> str:
        """All the headers, for a message."""
        return listed(self.headers)

    def _place(self, row: int, role: str) -> str:
        return f"{self.path}, line {self._cells[LINE][row]}, column '{self.header(role)}'"

    def _shown(self, row: int, role: str) -> str:
        cells = (column[row] for column in self._columns(role))
        return repr(" ".join(str(cell) for cell in cells if cell is not None)[:60])

    def fail(self, row: int, role: str, cause: str) -> NoReturn:
        """Refuses the table at this cell."""
        raise UserError(f"{self._place(row, role)}: {cause}")

    def refuse(self, is_bad: pl.Series, role: str, cause: str) -> None:
        """Fails at the first bad row, with its value in front of `cause`."""
        if is_bad.any():
            row = is_bad.arg_true()[0]
            self.fail(row, role, f"{self._shown(row, role)} {cause}")

    def screen(
        self, values: pl.Series, is_bad: pl.Series, role: str, cause: str, *, may_be_most: bool = False
    ) -> pl.Series:
        """`values` with null where they are bad, and one warning. So many that it is misread are refused."""
        if not is_bad.any():
            return values
        is_bad = is_bad.fill_null(False)
        count, row = int(is_bad.sum()), is_bad.arg_true()[0]
        filled = int((is_bad | values.is_not_null()).sum())
        found = f"{self._shown(row, role)} {cause}"
        if count > MAX_BAD_SHARE * filled and not may_be_most:
            self.fail(row, role, found + (f" ({count:,} of {filled:,} cells are so)" if count > 1 else ""))
        if (role, cause) not in self._warned:
            self._warned.add((role, cause))
            cells = "1 such cell" if count == 1 else f"{count:,} such cells"
            log.warning("%s: %s; skipped %s of %s", self._place(row, role), found, cells, f"{filled:,}")
        return values.set(is_bad, None)

    def text(self, role: str) -> pl.Series:
        """Null where the cell is empty."""
        return as_text(self._column(role)).alias(role)

    def names(self, role: str) -> pl.Series:
        """`text` as a Categorical, which takes a quarter of the memory."""
        column = self._column(role)
        return column.alias(role) if column.dtype == pl.Categorical else self.text(role).cast(pl.Categorical)

    def numbers(self, role: str, *, below: float | None = None) -> pl.Series:
        """Null where the cell is empty or bad. `below` settles whether 1,234 is a thousand."""
        self._column(role)
        return self.each_numbers(role, below=below)[0]

    def each_numbers(self, role: str, *, below: float | None = None) -> list[pl.Series]:
        """`numbers` for a role that may be several columns, as a flow may be those of its lanes."""
        parts = []
        for column in self._columns(role):
            is_continental = self._separator == ";" or self._decimal == ","
            try:
                values, is_bad = numbers.parse(
                    column, below, is_continental=is_continental, decimal=self._decimal
                )
            except BadCell as bad:
                self.fail(bad.row, role, bad.cause)
            parts.append(self.screen(values, is_bad, role, "is not a number like the others"))
        return [part.alias(role) for part in parts]

    @functools.cached_property
    def _decimal(self) -> str | None:
        """The decimal mark, where the columns that show one agree."""
        sample = self._cells.gather_every(len(self) // SAMPLE_ROWS + 1)
        marks = {numbers.clear_mark(column) for column in sample if column.dtype == pl.String} - {None}
        return marks.pop() if len(marks) == 1 else None

    def times(
        self,
        role: str = "time",
        *,
        zone: str | None = None,
        date_format: str | None = None,
        by: pl.Series | None = None,
        date: str | None = None,
        or_null: bool = False,
        any_start: bool = False,
    ) -> pl.Series:
        """Seconds since 1970. The options override `zone`, which is otherwise UTC, and `date_format`.

        A bad or missing time is refused, or with `or_null` is screened, for the caller to drop its row.
        `date` is that of a column which holds only times of day. Elapsed seconds need --date, unless
        they may count from `any_start`.
        A local time in the hour that clocks repeat is placed by the order of the rows within `by`.
        """
        zone, date_format = self.options.timezone or zone, self.options.date_format or date_format
        if not date and self.options.date and times.are_of_day(self._columns(role)):
            date = self.options.date
        dates = [pl.repeat(date, len(self), eager=True)] if date else []
        try:
            seconds = times.parse([*dates, *self._columns(role)], zone, date_format, by).alias(role)
        except BadCell as bad:
            self.fail(bad.row, role, bad.cause)
        if times.are_elapsed(seconds) and (self.options.date or not any_start):
            seconds = self._dated(role, zone, date_format)
        if not seconds.has_nulls():
            return seconds
        is_empty = self._columns(role)[0].is_null()[seconds.is_null().arg_true()[0]]
        cause = "is empty: the time is missing" if is_empty else times.NOT_A_TIME
        if not date and times.are_of_day(self._columns(role)):
            cause = "has no date; give the day as --date 2027-01-31, or its column as --column time=DATE,TIME"
        if not or_null:
            self.refuse(seconds.is_null(), role, cause)
        return self.screen(seconds, seconds.is_null(), role, cause)

    def _dated(self, role: str, zone: str | None, date_format: str | None) -> pl.Series:
        """A logger may count seconds from midnight, or from when it was switched on."""
        seconds = times.parse(self._columns(role), "UTC", date_format, None).alias(role)
        is_undated = (seconds < FIRST_SECOND).fill_null(False)
        if not self.options.date:
            row = is_undated.arg_max() or 0
            fix = "if these are seconds from a midnight, give that day as --date 2027-01-31"
            self.fail(row, role, f"{self._shown(row, role)} has no real date; {fix}")
        midnight = datetime.fromisoformat(self.options.date).replace(tzinfo=find_timezone(zone or "UTC"))
        return (seconds + midnight.timestamp()).set(~is_undated, None)

    def zone(self, role: str = "time") -> str | None:
        """Where the table's hours are local: --timezone, or else the zone that its stamps show."""
        return self.options.timezone or zones.zone_of(self.zone_clues(role))

    def zone_clues(self, role: str = "time") -> set[zones.Clue]:
        """For `zone_of`, where several tables share one zone."""
        return self._zone_clues.get(role) or zones.clues_in(self._columns(role)[-1])

    def speeds_kmh(self, role: str = "speed", *, unit: str | None = None) -> pl.Series:
        """The unit is the one that the header names, or else --speed-unit, or else `unit`."""
        header, given = self.header(role), self.options.speed_unit
        named = next(
            (unit for end, unit in SPEED_UNIT_BY_ENDING.items() if plain(header).endswith(end)), None
        )
        if (first := _UNIT_BEFORE_UNIT.search(header)) and SPEED_UNIT_BY_ENDING[plain(first[1])] != named:
            raise UserError(
                f"{self.path}: the column '{header}' has one unit in its name and another below it"
            )
        if named and given and named != given and role in self.options.columns:
            raise UserError(f"{self.path}: the column '{header}' is in {named}, but --speed-unit is {given}")
        if not (unit := named or given or unit):
            units = "|".join(KMH_PER)
            raise UserError(f"{self.path}: the column '{header}' names no unit; give --speed-unit {units}")
        return self.numbers(role, below=1000) * KMH_PER[unit]

    def _column(self, role: str) -> pl.Series:
        first, *more = self._columns(role)
        if more:
            raise UserError(f"{self.path}: {role} takes one column, but was given {self.header(role)}")
        return first

    def _columns(self, role: str) -> list[pl.Series]:
        return [self._cells[str(place)] for place in self._places[role]]


def _spellings(names: Sequence[str]) -> list[list[str]]:
    """Each way to fill a role, as plain headers."""
    ways = ([plain(part) for part in parts] for name in names for parts in ([name], re.split("[,+]", name)))
    return [parts for parts in ways if all(parts)]


def _find(spellings: list[list[str]], known: list[str]) -> list[int]:
    """The places of the first spelling that the plain headers have."""
    return next(([*map(known.index, parts)] for parts in spellings if all(p in known for p in parts)), [])


def _with_options(roles: Roles, options: ReadOptions) -> dict[str, Sequence[str]]:
    wanted = dict(roles)
    if "time" in wanted:
        wanted["time"] = ("date,time", *wanted["time"])
    for given, name in options.columns.items():
        role = given if given in roles else next((role for role in roles if given in roles[role]), None)
        if role is None:
            raise UserError(f"--column {given}={name}: no such role; {suggest(given, roles)}")
        wanted[role] = (name,)
    return wanted


def read_table(
    path: Path,
    roles: Roles,
    *,
    required: Sequence[str],
    options: ReadOptions,
    kinds: Mapping[str, rows.Kind] | None = None,
) -> Table:
    """Finds the header and the roles' columns in a file of any kind. For `kinds`, see `Table`."""
    wanted = _with_options(roles, options)
    spellings = {role: _spellings(names) for role, names in wanted.items()}
    words = {part for ways in spellings.values() for parts in ways for part in parts}

    def known_as(*names: str) -> str:
        ways = [plain(one) for name in names for one in (name, without_idle_unit(name))]
        return next((way for way in ways if way in words), ways[0])

    def score(header: list[str]) -> int:
        known = [known_as(cell) for cell in header if not cell.replace(".", "").isdigit()]
        return 0 if words.isdisjoint(known) else sum(bool(_find(ways, known)) for ways in spellings.values())

    grid = read_grid(path, score, lambda name: known_as(name) in words)
    known = list(map(known_as, grid.header_with_units or grid.header, grid.header))
    places = {role: found for role, ways in spellings.items() if (found := _find(ways, known))}
    for role in wanted:
        is_given = wanted[role][0] in options.columns.values()
        if role not in places and (role in required or is_given):
            name = wanted[role][0] if is_given else roles[role][0]
            fix = "" if is_given else f"; rename one, or give --column {role}=NAME"
            raise NoSuchColumn(f"{path}: no column '{name}' among: {listed(grid.header)}{fix}")
    for place in (place for group in places.values() for place in group):
        if known.count(known[place]) > 1:
            raise UserError(f"{path}: two columns are called '{grid.header[place]}'; rename one")
    if not places or not len(table := Table(path, grid, places, options, kinds)):
        raise EmptyTable(f"{path}: there are no rows under the header")
    return table
