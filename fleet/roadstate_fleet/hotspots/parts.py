"""The totals, as Parquet frames in the database. They go by UTC days, and so suit any time zone.

New passes are added as small frames of changes, which are merged into the large ones now and then.

    changes    of one day, by vehicle. What has been counted again is taken back with negative sums.
    shares     a day's totals by vehicle, for as long as the records are kept
    totals     a day's totals, which name no vehicle and are kept for ever
    baseline   the totals of all days without their times, for free times
    paces      the same for a block of days, and
    hours      its sums by the hour; see blocks.py
    stretches  names and lines, also of earlier maps
    routes     their names
    free       see upgrade.py
"""

import io
import time
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl
from sqlalchemy import Connection, delete, func, insert, select

from roadstate_agent.support.errors import UserError
from roadstate_analysis.hotspots.totals import SUMMED, TOTALS, TOTALS_FORMAT, add_totals, to_baseline
from roadstate_analysis.selection import QUARTER_S
from roadstate_fleet.store import settings, spans
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.hotspot_tables import closed, parts

CHANGES, SHARES, TOTALS_KIND, BASELINE = "changes", "shares", "totals", "baseline"
STRETCHES_KIND, ROUTES, FREE = "stretches", "routes", "free"
BLOCK_PACES, BLOCK_HOURS, BLOCK_DAYS = "paces", "hours", 10
SERIES = "series"
BY_SERIES = pl.Schema({**TOTALS, SERIES: pl.Int64()})
ROUTE_NAMES = pl.Schema({"route": pl.String()})
# Merging rewrites a whole day, and every query adds up the changes that wait.
MOST_CHANGES = 60
LONGEST_WAIT_S = 3600
LARGE_CHANGES_BYTES = 200_000
DAYS_PER_MERGE = 30


def block_of(day: int) -> int:
    """Its first day."""
    return day - day % BLOCK_DAYS


def add(connection: Connection, kind: str, frame: pl.DataFrame, day: int = 0) -> None:
    """Appends a part."""
    connection.execute(insert(parts).values(kind=kind, day=day, added=time.time(), data=_packed(frame)))


def _packed(frame: pl.DataFrame) -> bytes:
    frame.write_parquet(out := io.BytesIO())
    return out.getvalue()


def scan(connection: Connection, kinds: Iterable[str], schema: pl.Schema, *conditions: Any) -> pl.LazyFrame:
    """The parts of these kinds as one frame, with the columns of `schema`."""
    if not (found := _data(connection, kinds, *conditions)):
        return pl.LazyFrame(schema=schema)
    return pl.scan_parquet(found, schema=schema, extra_columns="ignore")


def _data(connection: Connection, kinds: Iterable[str], *conditions: Any) -> list[bytes]:
    query = select(parts.c.id, parts.c.data).where(parts.c.kind.in_(kinds), *conditions)
    return [data for _, data in sorted(connection.execute(query))]


def check_format(connection: Connection) -> None:
    """Refuses totals that this release would misread."""
    if int(settings.get(connection, settings.TOTALS_FORMAT) or TOTALS_FORMAT) != TOTALS_FORMAT:
        raise UserError("the hotspots were counted by another release of roadstate; use that one or a newer")


def shares(connection: Connection, day: int, wanted: pl.Expr) -> pl.DataFrame:
    """Some of a day's totals by vehicle, with the changes that wait."""
    rows = scan(connection, [SHARES, CHANGES], BY_SERIES, parts.c.day == day).filter(wanted)
    return add_totals([rows.collect()], by=[SERIES])


def baseline(connection: Connection, wanted: pl.Expr) -> pl.DataFrame:
    """Of all time, with the changes that wait."""
    merged = scan(connection, [BASELINE], SUMMED).filter(wanted).collect()
    changes = scan(connection, [CHANGES], SUMMED).filter(wanted).collect()
    return to_baseline([merged, changes]) if len(changes) else merged


def with_free_passes(connection: Connection, counted: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
    """A baseline, with the passes that only stand for an old free speed."""
    free = scan(connection, [FREE], SUMMED).filter(wanted).collect()
    return to_baseline([counted, free]) if len(free) else counted


def stretches(connection: Connection) -> pl.DataFrame:
    """Each as it was last described."""
    if found := _data(connection, [STRETCHES_KIND]):
        return pl.scan_parquet(found).unique("stretch", keep="last").collect()
    from roadstate_analysis.hotspots.stretches import STRETCHES  # It loads numpy.

    return STRETCHES.to_frame()


def routes(connection: Connection) -> list[str]:
    """Those of any pass."""
    return sorted(set(scan(connection, [ROUTES], ROUTE_NAMES).collect()["route"]) - {""})


def closed_quarters(connection: Connection) -> pl.DataFrame:
    """Runs of slots, `first` to `last`, of each series."""
    runs = [
        (row.series_id, first * QUARTER_S, last * QUARTER_S)
        for row in connection.execute(select(closed))
        for first, last in spans.loads(row.quarters)
    ]
    return pl.DataFrame(runs, dict.fromkeys((SERIES, "first", "last"), pl.Int64), orient="row").sort("first")


def still_open(totals: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """The rows outside `closed_quarters`."""
    if runs.is_empty():
        return totals
    found = totals.sort("slot").join_asof(
        runs, left_on="slot", right_on="first", by=SERIES, check_sortedness=False
    )
    return found.filter((pl.col("slot") > pl.col("last")).fill_null(True)).drop("first", "last")


def merge(database: Database) -> None:
    """Merges the changes that are many, large or old. The caller holds the hotspots' lock."""
    size = func.sum(func.length(parts.c.data))
    is_ripe = (func.count() >= MOST_CHANGES) | (size >= LARGE_CHANGES_BYTES)
    is_ripe |= func.abs(func.min(parts.c.added) - time.time()) >= LONGEST_WAIT_S
    waiting = select(parts.c.day).where(parts.c.kind == CHANGES).group_by(parts.c.day)
    while True:
        with database.read() as connection:
            days = connection.scalars(waiting).all()
            days = days if len(days) > DAYS_PER_MERGE else connection.scalars(waiting.having(is_ripe)).all()
            if not (days := days[:DAYS_PER_MERGE]):
                return
            newest = connection.scalar(select(func.max(parts.c.id)))
            merged = list(_merged(connection, days))
        with database.write() as connection:
            of_days = parts.c.kind.in_([CHANGES, SHARES, TOTALS_KIND]) & parts.c.day.in_(days)
            of_all = parts.c.kind.in_([BASELINE, STRETCHES_KIND, ROUTES])
            outdated = set(map(block_of, days))
            of_blocks = parts.c.kind.in_([BLOCK_PACES, BLOCK_HOURS]) & parts.c.day.in_(outdated)
            connection.execute(delete(parts).where(of_days | of_blocks | of_all, parts.c.id <= newest))
            rows = [
                {"kind": kind, "day": day, "added": time.time(), "data": data} for kind, day, data in merged
            ]
            connection.execute(insert(parts), rows)


def _merged(connection: Connection, days: Iterable[int]) -> Iterator[tuple[str, int, bytes]]:
    sums = [scan(connection, [BASELINE], SUMMED).collect()]
    runs = closed_quarters(connection)
    for day in days:
        of_day = parts.c.day == day
        changes = scan(connection, [CHANGES], TOTALS, of_day).collect()
        sums.append(to_baseline(changes))
        if len(totals := add_totals([scan(connection, [TOTALS_KIND], TOTALS, of_day).collect(), changes])):
            yield TOTALS_KIND, day, _packed(totals)
        if len(kept := still_open(shares(connection, day, pl.lit(True)), runs)):
            yield SHARES, day, _packed(kept)
    yield BASELINE, 0, _packed(to_baseline(sums))
    yield STRETCHES_KIND, 0, _packed(stretches(connection))
    yield ROUTES, 0, _packed(pl.DataFrame({"route": routes(connection)}, ROUTE_NAMES))
