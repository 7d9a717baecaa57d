"""The fleet's hotspots: the rows of `roadstate hotspots`, from the stored totals."""

import contextlib
import dataclasses
import time
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import Any, NamedTuple

import polars as pl
from sqlalchemy import Connection, func, select

from roadstate_agent.contract.units import DAY_S
from roadstate_analysis.hotspots import ranking
from roadstate_analysis.hotspots.options import routes_meant
from roadstate_analysis.hotspots.totals import TOTALS, add_totals
from roadstate_analysis.selection import QUARTER_S
from roadstate_fleet.hotspots import blocks, maps, parts
from roadstate_fleet.hotspots.options import Choice
from roadstate_fleet.queries.selecting import check_devices, chosen_zone
from roadstate_fleet.store import hotspot_tables
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.records import Selection

BYTES_AT_ONCE = 6_000_000  # About a million rows.
UNDATED_THROUGH_DAY = 11  # See hotspots/upgrade.py.
EVERY_ROW = pl.lit(True)
TABLE = hotspot_tables.parts


class Detail(NamedTuple):
    """One stretch: its row of the ranking, and its figures for each local `hour` and `day`."""

    row: dict[str, Any]
    hours: pl.DataFrame
    days: pl.DataFrame


class Question(NamedTuple):
    """All that a ranking is made from."""

    choice: Choice
    zone: tzinfo | None
    totals: Iterable[pl.LazyFrame]  # Read anew each time that they are gone through.
    summed: ranking.Totals | None  # The same in fewer rows, which serve only to rank.
    baseline: pl.DataFrame
    stretches: pl.DataFrame

    def rows(self) -> pl.DataFrame:
        """As `ranking.rank` gives them, within `min_passes` and `limit`."""
        totals = self.totals if self.summed is None else self.summed
        rows = ranking.rank(totals, self.baseline, self.stretches, self.choice, self.zone)
        rows = rows.filter(pl.col("passes") >= self.choice.min_passes)
        return rows.with_columns(rank=pl.int_range(1, pl.len() + 1))[: self.choice.limit]


@contextlib.contextmanager
def asking(database: Database, choice: Choice, wanted: pl.Expr = EVERY_ROW) -> Iterator[Question]:
    """Refuses a device or a route that there is not. `wanted` narrows the stretches."""
    check_devices(database, choice.device)
    zone = chosen_zone(database, choice.timezone)
    choice.span(zone)
    with database.read() as connection:
        parts.check_format(connection)
        if choice.route:
            meant = routes_meant(choice.route, set(parts.routes(connection)), maps.route_names(connection))
            choice = dataclasses.replace(choice, route=meant)
        counted = parts.baseline(connection, wanted)
        totals = _Totals(connection, choice, zone, wanted)
        summed = dataclasses.replace(totals, takes_blocks=True) if choice.is_by_time else counted
        yield Question(
            choice,
            zone,
            totals,
            None if choice.route or choice.device else summed,
            parts.with_free_passes(connection, counted, wanted),
            parts.stretches(connection).filter(wanted),
        )


def hotspots(database: Database, choice: Choice) -> pl.DataFrame:
    """As `Question.rows`. They lack what `keeping_up` has yet to count."""
    with asking(database, choice) as question:
        return question.rows()


def stretch(database: Database, stretch_id: int, choice: Choice) -> Detail | None:
    """None if the choice leaves it no pass. Its row has no `rank`, which takes all the others."""
    with asking(database, choice, pl.col("stretch") == stretch_id) as question:
        totals = pl.concat(question.totals).collect()
    if (rows := question._replace(totals=[totals.lazy()], summed=None).rows()).is_empty():
        return None
    rest = question.baseline, question.choice, question.zone, question.stretches
    dated = totals.filter(pl.col("slot") // DAY_S > UNDATED_THROUGH_DAY)
    return Detail(
        rows.drop("rank").row(0, named=True), ranking.by_hour(totals, *rest), ranking.by_day(dated, *rest)
    )


def flow_now(database: Database, within_s: float = 900, *, now: float | None = None) -> pl.DataFrame:
    """The stretches passed lately, with `free_s`, and the mean `seconds` of their latest quarter hour.

    `last` is when that quarter hour ended, or now.
    """
    now = time.time() if now is None else now
    is_recent = pl.col("slot").is_between(now - within_s - QUARTER_S, now) & (pl.col("metres") > 0)
    days = range(int((now - within_s - QUARTER_S) // DAY_S), int(now // DAY_S) + 1)
    with database.read() as connection:
        rows = parts.scan(connection, [parts.TOTALS_KIND, parts.CHANGES], TOTALS, TABLE.c.day.in_(days))
        totals = add_totals([rows.filter(pl.col("slot") >= now - within_s - QUARTER_S).collect()]).filter(
            is_recent
        )
        is_passed = pl.col("stretch").is_in(totals["stretch"].unique().implode())
        stretches, baseline = (
            parts.stretches(connection).filter(is_passed),
            parts.baseline(connection, is_passed),
        )
    latest = totals.filter(pl.col("slot") == pl.col("slot").max().over("stretch"))
    paces = latest.group_by("stretch").agg(
        pace=pl.sum("seconds") / pl.sum("metres"),
        last=(pl.max("slot") + QUARTER_S).cast(pl.Float64).clip(None, now),
    )
    free = ranking.free_times(baseline, stretches)
    times = {
        "seconds": pl.col("pace") * pl.col("length_m"),
        "free_s": pl.col("free_pace") * pl.col("length_m"),
    }
    figures = paces.join(free, "stretch").select("stretch", "last", **times)
    return stretches.join(figures, "stretch").sort("stretch")


def routes(database: Database) -> list[str]:
    """Their names, in order."""
    with database.read() as connection:
        return parts.routes(connection)


def base_map(database: Database) -> pl.DataFrame | None:
    """What `read_backdrop` makes of the fleet's map, if it has one."""
    from roadstate_analysis.streets.backdrop import read_backdrop

    with database.read() as connection:
        map, gtfs, key = maps.remembered(connection)
    return read_backdrop(map, gtfs) if key else None


@dataclasses.dataclass(frozen=True)
class _Totals:
    connection: Connection
    choice: Choice
    zone: tzinfo | None
    wanted: pl.Expr
    takes_blocks: bool = False

    def __iter__(self) -> Iterator[pl.LazyFrame]:
        yield TOTALS.to_frame().lazy()
        yield from _of_chosen_days(self.connection, self.choice, self.zone, self.wanted, self.takes_blocks)


def _of_chosen_days(
    connection: Connection, choice: Choice, zone: tzinfo | None, wanted: pl.Expr, takes_blocks: bool
) -> Iterator[pl.LazyFrame]:
    kind = parts.SHARES if choice.device else parts.TOTALS_KIND
    listed = select(TABLE.c.day, TABLE.c.kind, func.sum(func.length(TABLE.c.data)))
    listed = listed.where(TABLE.c.kind.in_([kind, parts.CHANGES])).group_by(TABLE.c.day, TABLE.c.kind)
    found = [row for row in connection.execute(listed) if choice.admits_day(row.day, zone)]
    found = [row for row in found if row.day > UNDATED_THROUGH_DAY or not choice.change_at]
    if choice.device:
        theirs = connection.scalars(Selection(devices=choice.device).series()).all()
        runs = parts.closed_quarters(connection)
        for day in sorted({row.day for row in found}):
            shares = parts.shares(connection, day, pl.col(parts.SERIES).is_in(theirs) & wanted)
            yield parts.still_open(shares, runs).lazy().select(TOTALS.names())
        return
    if takes_blocks:
        ready = blocks.ready(connection) & {parts.block_of(row.day) for row in found}
        dated = (block for block in ready if block > UNDATED_THROUGH_DAY)
        whole = {block for block in dated if choice.admits_by_the_hour(*blocks.span(block), zone)}
        pieces = blocks.read(connection, whole, with_hours=bool(choice.change_at))
        yield from (piece.filter(wanted) for piece in pieces)
        found = [row for row in found if parts.block_of(row.day) not in whole]

    def read(days: list[int]) -> pl.LazyFrame:
        return parts.scan(connection, [kind, parts.CHANGES], TOTALS, TABLE.c.day.in_(days)).filter(wanted)

    changing = {row.day for row in found if row.kind == parts.CHANGES}
    yield from (add_totals([read([day]).collect()]).lazy() for day in changing)
    days: list[int] = []
    size = 0
    for day, _, its_size in (row for row in found if row.day not in changing):
        days.append(day)
        if (size := size + its_size) >= BYTES_AT_ONCE:
            yield read(days)
            days, size = [], 0
    yield read(days)
