"""Sums of ten days' totals, so that ranking a season reads far fewer rows.

They only save time. A merge deletes those that it outdates, and until they are made again the days serve.
"""

from collections.abc import Collection, Iterator

import polars as pl
from sqlalchemy import Connection, select

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.formats import batches
from roadstate_analysis.hotspots.totals import HOURLY, SUMMED, TOTALS, to_baseline, to_hourly
from roadstate_fleet.hotspots import parts
from roadstate_fleet.hotspots.parts import BLOCK_DAYS, BLOCK_HOURS, BLOCK_PACES, block_of
from roadstate_fleet.store import hotspot_tables
from roadstate_fleet.store.database import Database

READ_AT_ONCE = 6
TABLE = hotspot_tables.parts


def span(block: int) -> tuple[int, int]:
    """In Unix seconds. A block is known by its first day."""
    return block * DAY_S, (block + BLOCK_DAYS) * DAY_S


def ready(connection: Connection) -> set[int]:
    """Those that are made, and for whose days no changes wait."""
    return _with_part(connection, BLOCK_PACES) - _with_part(connection, parts.CHANGES)


def read(connection: Connection, blocks: Collection[int], *, with_hours: bool) -> Iterator[pl.LazyFrame]:
    """As pieces for `rank`."""
    for some in batches(sorted(blocks), READ_AT_ONCE):
        yield parts.scan(connection, [BLOCK_PACES], SUMMED, TABLE.c.day.in_(some))
        if with_hours:
            yield parts.scan(connection, [BLOCK_HOURS], HOURLY, TABLE.c.day.in_(some))


def make_next(database: Database) -> bool:
    """False if none is missing. The caller holds the hotspots' lock."""
    with database.read() as connection:
        wanted = set(sorted(_with_part(connection, parts.TOTALS_KIND))[:-1])  # The latest is still growing.
        missing = wanted - _with_part(connection, BLOCK_PACES) - _with_part(connection, parts.CHANGES)
        if not missing:
            return False
        block, paces, hours = max(missing), [], []
        for day in range(block, block + BLOCK_DAYS):
            totals = parts.scan(connection, [parts.TOTALS_KIND], TOTALS, TABLE.c.day == day).collect()
            paces.append(to_baseline(totals))
            hours.append(to_hourly(totals))
    sums = {BLOCK_PACES: to_baseline(paces), BLOCK_HOURS: pl.concat(hours)}
    with database.write() as connection:
        for kind, frame in sums.items():
            parts.add(connection, kind, frame, block)
    return True


def _with_part(connection: Connection, kind: str) -> set[int]:
    return set(map(block_of, connection.scalars(select(TABLE.c.day).where(TABLE.c.kind == kind).distinct())))
