"""Gathers a grid's pieces into the rows that hold values."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import polars as pl

from roadstate_agent.support.errors import UserError
from roadstate_trainer.readers import times, zones
from roadstate_trainer.readers.cells import as_text, cleaned
from roadstate_trainer.readers.grid import LINE, Grid
from roadstate_trainer.readers.headers import plain

# A number is never 1,000 or more, so that 1.234 has but one meaning. A count may be.
Kind = Literal["number", "count", "name", "time"]
NUMERIC_TYPES: dict[Kind, tuple[type[pl.DataType], ...]] = {
    "number": (pl.Float64,),
    "count": (pl.Int64,),
    "time": (pl.Int64, pl.Float64),
}

LARGE_ROWS = 20_000  # A smaller table stays text, so that a message can quote a cell as it was written.
MAX_EMPTY_ROWS = 2_000_000  # A spreadsheet can pad a table to 1,048,576.
TOTALS = ("total", "totals", "grandtotal", "sum", "average")


def gathered(
    path: Path, grid: Grid, places: Mapping[str, list[int]], kinds: Mapping[str, Kind]
) -> tuple[pl.DataFrame, dict[str, set[zones.Clue]]]:
    """The roles' cells, without empty rows, repeats of the header or a closing total.

    Also what times that are no longer text showed of their zone.
    """
    used = {str(place): grid.header[place] for group in places.values() for place in group}
    kinds = kinds if len(grid.cells) >= LARGE_ROWS else {}
    clues: dict[str, set[zones.Clue]] = {role: set() for role in places if kinds.get(role) == "time"}
    kind_at = {str(place): kinds[role] for role in places if role in kinds for place in places[role]}
    parts: list[pl.DataFrame] = []
    empty, ends_in_total = 0, False
    for piece in itertools.chain([grid.cells], grid.more_cells):
        for role, found in clues.items():
            found |= zones.clues_in(piece[str(places[role][-1])])
        # Most pieces need no cleaning, and are far quicker to look through once they are compact.
        part = _with_values(_compacted(piece, kind_at), used)
        empty += len(piece) - len(part)
        if empty > MAX_EMPTY_ROWS + 2 * sum(map(len, parts)):
            raise UserError(f"{path}: over the limit of {MAX_EMPTY_ROWS:,} empty rows; delete them")
        if len(part):
            ends_in_total = plain(str(piece.filter(pl.col(LINE) == part[LINE][-1]).item(0, 0))) in TOTALS
        if len(part) or not parts:
            parts.append(_compacted(part, kind_at))
    cells = pl.DataFrame([_joined([part.drop_in_place(name) for part in parts]) for name in (*used, LINE)])
    # Only names are read as a Categorical; a frame may hold anything so.
    cells = cells.cast(
        {name: pl.String for name in used if name not in kind_at and cells[name].dtype == pl.Categorical}
    )
    return cells.head(-1) if ends_in_total else cells, clues


def _with_values(piece: pl.DataFrame, headers: Mapping[str, str]) -> pl.DataFrame:
    cells = pl.DataFrame([*(cleaned(piece[name]) for name in headers), piece[LINE]])
    is_empty = pl.all_horizontal(pl.col(name).is_null() for name in headers)
    is_header = pl.all_horizontal(
        pl.col(name).eq_missing(header) if cells[name].dtype in (pl.String, pl.Categorical) else False
        for name, header in headers.items()
    )
    return cells.filter(~(is_empty | is_header))


def _compacted(cells: pl.DataFrame, kinds: Mapping[str, Kind]) -> pl.DataFrame:
    return cells.with_columns(_compact(cells[name], kind) for name, kind in kinds.items())


def _compact(column: pl.Series, kind: Kind) -> pl.Series:
    """The same values in less room, if every one of them allows it."""
    if kind == "name":
        is_text = column.dtype in (pl.String, pl.Categorical)
        return (column if is_text else as_text(cleaned(column))).cast(pl.Categorical)
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if column.dtype != pl.String:
        return column
    stamps = times.as_iso(column) if kind == "time" else None
    for dtype in NUMERIC_TYPES[kind]:
        values = column.cast(dtype, strict=False) if stamps is None else stamps
        if values.null_count() == column.null_count():
            return values
    return column


def _joined(parts: list[pl.Series]) -> pl.Series:
    dtypes = [part.dtype for part in parts if part.null_count() < len(part)] or [parts[0].dtype]
    if all(dtype == dtypes[0] for dtype in dtypes):
        common = dtypes[0]
    else:
        common = pl.Float64() if all(dtype.is_numeric() for dtype in dtypes) else pl.String()
    return pl.concat([part.cast(common, strict=False) for part in parts])
