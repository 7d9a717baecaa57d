"""Reads the table of records in bulk, by series and time. `since` is included and `until` is not."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Select, Text, delete, func, literal, select

from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.store import bulk
from roadstate_fleet.store.hotspot_tables import note_arrivals
from roadstate_fleet.store.schema import records, series

# One series' text for this long stays far below the gigabyte that a database allows for a value.
LONGEST_FETCH_S = 30 * DAY_S


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Whatever is left out selects everything. Times are seconds since 1970."""

    devices: Sequence[str] = ()
    stream: str | None = None
    site: str | None = None
    task: str | None = None
    since: float | None = None
    until: float | None = None
    series_ids: Sequence[int] | None = None

    def series(self) -> Select[Any]:
        """The ids of the streams and sites."""
        query = select(series.c.id)
        for name in ("stream", "site", "task"):
            if (value := getattr(self, name)) is not None:
                query = query.where(series.c[name] == value)
        if self.series_ids is not None:
            query = query.where(series.c.id.in_(self.series_ids))
        return query.where(series.c.device.in_(self.devices)) if self.devices else query

    def period(self, table: Any = records) -> list[ColumnElement[bool]]:
        """The conditions on a record's time."""
        return [
            *([] if self.since is None else [table.c.time >= self.since]),
            *([] if self.until is None else [table.c.time < self.until]),
        ]

    def conditions(self) -> list[ColumnElement[bool]]:
        """All conditions on the table of records."""
        return [records.c.series_id.in_(self.series()), *self.period()]

    def within(self, since: float, until: float) -> "Selection":
        """The part that lies in a period."""
        return replace(
            self,
            since=since if self.since is None else max(since, self.since),
            until=until if self.until is None else min(until, self.until),
        )


def earliest(connection: Connection, selection: Selection) -> float | None:
    """The time of the first record, by one look in the index for each series."""
    its = select(func.min(records.c.time)).where(records.c.series_id == series.c.id, *selection.period())
    firsts = selection.series().with_only_columns(its.scalar_subquery().label("time")).select_from(series)
    time: float | None = connection.scalar(select(func.min(firsts.subquery().c.time)))
    return time


def count(connection: Connection, selection: Selection) -> int:
    """How many of the selected records are in the database."""
    return connection.scalar(select(func.count()).select_from(records).where(*selection.conditions())) or 0


def lines(connection: Connection, selection: Selection, *, at_once_bytes: int = 8_000_000) -> Iterator[bytes]:
    """JSON Lines of `columns.Line`, in large pieces and in no order.

    The database joins them, since SQLite's driver lets go of the interpreter's lock at every row, and
    beside a busy collector waits long to get it back.
    """

    def text(number: Any) -> Any:
        return number.cast(BigInteger).cast(Text)

    line = (
        literal('{"id":', Text)
        + text(records.c.id)
        + ',"time":'
        + text(func.round(records.c.time * 1000))
        + ',"received":'
        + text(func.round(records.c.received * 1000))
        + ',"record":'
        + func.replace(records.c.body, "\n", " ", type_=Text)  # In JSON a line break is only white space.
        + "}\n"
    )
    gathered: list[bytes] = []
    size = 0
    while (start := earliest(connection, selection)) is not None:
        part = selection.within(start, start + LONGEST_FETCH_S)
        query = select(func.aggregate_strings(line, "")).where(*part.conditions())
        for piece in connection.scalars(query.group_by(records.c.series_id)):
            gathered.append(piece.encode())
            if (size := size + len(piece)) >= at_once_bytes:
                yield b"".join(gathered)
                gathered, size = [], 0
        selection = replace(selection, since=part.until)
    if gathered:
        yield b"".join(gathered)


def first_slice(
    connection: Connection, selection: Selection, most_records: int
) -> tuple[float, float] | None:
    """The period of the earliest records: their UTC day, or as much of its start as has few enough."""
    if (start := earliest(connection, selection)) is None:
        return None
    end = (start // DAY_S + 1) * DAY_S
    while (found := count(connection, selection.within(start, end))) > most_records and end - start > 2:
        end = math.ceil(start + (end - start) / math.ceil(found / most_records))
    return start, end


def delete_ids(connection: Connection, ids: Sequence[int]) -> None:
    """The hotspots must first hear of new records, which they know by id, as SQLite gives ids out again."""
    note_arrivals(connection)
    connection.execute(delete(records).where(bulk.among(connection, records.c.id, ids)))
    note_arrivals(connection)
