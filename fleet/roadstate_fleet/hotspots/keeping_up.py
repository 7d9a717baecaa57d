"""Keeps the totals in step with the records.

Wherever records have arrived, in whatever order, the vehicle's quarter hours around them are counted afresh
and replace what was there. A new map does that to all records that are kept. Quarter hours whose records have
been deleted are closed, and keep their totals on the map of their day.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import structs
from sqlalchemy import Connection, delete, func, select

from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.support.errors import UserError
from roadstate_analysis.hotspots.totals import SUMS, TOTALS_FORMAT, add_totals
from roadstate_analysis.selection import QUARTER_S
from roadstate_fleet.hotspots import blocks, counting, maps, parts, upgrade
from roadstate_fleet.hotspots.counting import Window
from roadstate_fleet.hotspots.parts import SERIES
from roadstate_fleet.store import bulk, hotspot_tables, settings, spans
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.hotspot_tables import ClosedRow, DueRow, closed, due
from roadstate_fleet.store.records import Selection
from roadstate_trainer.progress import track

log = logging.getLogger(__name__)

LOCK = "hotspots"
NOTES_PER_TRANSACTION = 500_000


def catch_up(database: Database) -> list[counting.Seen]:
    """Counts all that is due."""
    return [seen for seen in steps(database, shows_progress=True) if seen]


def catch_up_on(database: Database, map: Path | None, gtfs: Path | None) -> None:
    """The same, perhaps on new streets. If no trip runs along those, it goes back to the old and refuses."""
    with database.read() as connection:
        former = maps.remembered(connection)
    if map or gtfs:
        maps.remember(database, map=map, gtfs=gtfs)
    seen = catch_up(database)
    with database.read() as connection:
        sources = maps.remembered(connection)
    try:
        if seen:
            counting.check(seen, maps.streets_of(sources))
    except UserError as error:
        if sources.key == former.key:
            log.warning("of the latest records: %s", error)
            return
        maps.remember(database, map=former.map or maps.NONE, gtfs=former.gtfs or maps.NONE)
        raise


def steps(database: Database, *, shows_progress: bool = False) -> Iterator[counting.Seen | None]:
    """`catch_up`, a round at a time. Records that arrive meanwhile are left for the next call."""
    with database.alone(LOCK):
        upgrade.take_over(database)
        sources = _note_all(database)
        with database.read() as connection:
            rows = connection.execute(select(due).order_by(due.c.first_time, due.c.series_id)).all()
    rounds = [rows[part] for part in counting.rounds(DueRow(*row[1:]) for row in rows)]
    for some in track(rounds, "Counting hotspots") if shows_progress else rounds:
        with database.alone(LOCK):
            with database.read() as connection:
                if settings.get(connection, settings.COUNTED_ON) != sources.key:
                    return  # Somebody else has begun on a new map.
                left = connection.execute(
                    select(due).where(bulk.among(connection, due.c.id, (row.id for row in some)))
                )
                some = left.all()
            seen = _count(database, sources, some)
            parts.merge(database)
        yield seen
    with database.alone(LOCK):
        parts.merge(database)
    while _make_block(database):
        yield None


def _make_block(database: Database) -> bool:
    with database.alone(LOCK):
        return blocks.make_next(database)


def _note_all(database: Database) -> maps.Sources:
    with database.read() as connection:
        parts.check_format(connection)
        sources = maps.remembered(connection)
        is_new_map = settings.get(connection, settings.COUNTED_ON) != sources.key
        has_more = hotspot_tables.noted_through(connection) != hotspot_tables.newest_id(connection)
    while has_more:
        with database.write() as connection:
            has_more = hotspot_tables.note_arrivals(connection, NOTES_PER_TRANSACTION)
    if is_new_map:
        with database.read() as connection:
            before = connection.scalar(select(func.max(due.c.id))) or 0
        everything = counting.everything(database)
        with database.write() as connection:
            connection.execute(delete(due).where(due.c.id <= before))
            bulk.insert(connection, due, [structs.astuple(row) for row in everything])
            settings.put(connection, settings.COUNTED_ON, sources.key)
            settings.put(connection, settings.TOTALS_FORMAT, str(TOTALS_FORMAT))
    return sources


def _count(database: Database, sources: maps.Sources, rows: Sequence[Any]) -> counting.Seen | None:
    windows = counting.windows_of(DueRow(*row[1:]) for row in rows)
    counted = counting.count(database, windows, maps.streets_of(sources)) if windows else None
    additions = []
    if counted:
        with database.read() as connection:
            additions = [
                (parts.CHANGES, frame, day) for day, frame in _changes(connection, windows, counted.totals)
            ]
            described = ["stretch", "name", "from", "to"]
            new = counted.stretches.join(parts.stretches(connection), described, "anti", nulls_equal=True)
            routes = (
                counted.totals.select("route")
                .unique()
                .filter(~pl.col("route").is_in(["", *parts.routes(connection)]))
            )
        additions += [(parts.STRETCHES_KIND, new, 0), (parts.ROUTES, routes, 0)]
    with database.write() as connection:
        for kind, frame, day in additions:
            if len(frame):
                parts.add(connection, kind, frame, day)
        connection.execute(delete(due).where(bulk.among(connection, due.c.id, (row[0] for row in rows))))
    return counted.seen if counted else None


def _changes(
    connection: Connection, windows: list[Window], fresh: pl.DataFrame
) -> Iterator[tuple[int, pl.DataFrame]]:
    runs = parts.closed_quarters(connection)
    of_day = fresh.with_columns(day=pl.col("slot") // DAY_S).partition_by(
        "day", as_dict=True, include_key=False
    )
    touched: dict[int, list[Window]] = defaultdict(list)
    for window in windows:
        for day in range(window.since // DAY_S, (window.until - 1) // DAY_S + 1):
            touched[day].append(window)
    for day, some in touched.items():
        near = pl.col(SERIES).is_in([one.series_id for one in some]) & (
            pl.col("slot") >= min(one.since for one in some)
        )
        former = counting.within(parts.shares(connection, day, near), some, "slot").with_columns(
            -pl.col(SUMS)
        )
        yield (
            day,
            parts.still_open(add_totals([of_day.get((day,), fresh.clear()), former], by=[SERIES]), runs),
        )


def close(connection: Connection, deleted: pl.DataFrame) -> None:
    """Call it with the `series` and `time` of records that are being deleted, once they have been counted."""
    vehicles = connection.scalars(Selection(task=VEHICLE_TASK).series()).all()
    quarters = deleted.filter(pl.col(SERIES).is_in(vehicles), pl.col("time").is_between(*counting.TIMES))
    quarters = quarters.select(SERIES, quarter=(pl.col("time") // QUARTER_S).cast(pl.Int64)).unique()
    rows = bulk.Rows(connection, closed, ClosedRow)
    rows.load(quarters[SERIES].unique())
    for series_id, its in quarters.group_by(SERIES).agg(pl.col("quarter").sort()).rows():
        row = rows.get(series_id)
        row.quarters = spans.dumps(spans.union(spans.loads(row.quarters), spans.of(its)))
    rows.save()
    for day in (quarters["quarter"] * QUARTER_S // DAY_S).unique():  # So that a merge drops their shares.
        parts.add(connection, parts.CHANGES, parts.BY_SERIES.to_frame(), day)
