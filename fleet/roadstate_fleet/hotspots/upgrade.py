"""Takes over the totals of release 0.1, as far as their records are gone and cannot be counted again.

Those totals are of hexagons, by weekday or weekend and local hour, and know no dates. They are put on a
Wednesday and a Saturday of January 1970, so they count wherever no `--since` is given.
"""

from datetime import datetime
from typing import Any

import msgspec
import polars as pl
from sqlalchemy import delete, select

from roadstate_agent.contract.units import DAY_S
from roadstate_analysis.hotspots.cells import cell_stretch, describe_cells
from roadstate_analysis.hotspots.totals import TOTALS, add_totals, pace_class, to_baseline
from roadstate_analysis.selection import QUARTER_S, Period
from roadstate_fleet.hotspots import counting, parts
from roadstate_fleet.queries.selecting import chosen_zone
from roadstate_fleet.store import hotspot_tables
from roadstate_fleet.store.database import Database

HEXAGONS = "hexagons"  # The kind of part in which the migration has left them, as JSON.
DIRECTIONS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
DATE_OF = {False: 7, True: 10}  # By whether it is a weekend.
KEYS = ["stretch", "weekend", "hour"]


def take_over(database: Database) -> None:
    """Does nothing after the first time. The caller holds the hotspots' lock."""
    table = hotspot_tables.parts
    with database.read() as connection:
        if not (data := connection.scalar(select(table.c.data).where(table.c.kind == HEXAGONS))):
            return
    old = msgspec.json.decode(data)
    totals, free = _as_totals(database, _less_those_kept(database, _slots(old)))
    with database.write() as connection:
        connection.execute(delete(table).where(table.c.kind == HEXAGONS))
        for (day,), frame in totals.group_by(pl.col("slot") // DAY_S):
            parts.add(connection, parts.TOTALS_KIND, frame, day)
        parts.add(connection, parts.BASELINE, to_baseline(totals))
        parts.add(connection, parts.FREE, to_baseline(free))
        parts.add(connection, parts.STRETCHES_KIND, describe_cells(totals["stretch"].unique()))


def _slots(old: dict[str, list[Any]]) -> pl.DataFrame:
    """With the pace of uncongested passes: the hexagon's own, or else the fleet's."""
    free = {name: seconds / metres for name, seconds, metres in old["stretches"] if metres}
    rows = []
    for name, weekend, *sums in old["slots"]:
        cell, direction = name.split("/")
        stretch = cell_stretch(int(cell, 16), DIRECTIONS.index(direction))
        rows.append((stretch, bool(weekend), *sums, free.get(name) or free.get("everywhere")))
    names = [*KEYS, "passes", "congested", "seconds", "metres", "free_pace"]
    return pl.DataFrame(rows, names, orient="row", infer_schema_length=None).filter(pl.col("metres") >= 1)


def _less_those_kept(database: Database, slots: pl.DataFrame) -> pl.DataFrame:
    """The kept records are counted on the same hexagons, whose edges the two releases draw a little apart."""
    zone, kept = chosen_zone(database, None), slots.select(*KEYS, kept=0.0, kept_s=0.0).clear()
    for counted in counting.count_everything(database, None):
        rows = Period().select(counted.totals.filter(pl.col("metres") > 0), zone, "slot")
        rows = rows.select("stretch", pl.col("weekday") >= 5, "hour", "passes", "seconds")
        kept = pl.concat(
            [kept, rows.rename(dict(zip(rows.columns, kept.columns, strict=True))).cast(kept.schema)]
        )
        kept = kept.group_by(KEYS).sum()
    passes, seconds, metres = map(pl.col, ("passes", "seconds", "metres"))
    left = passes - pl.col("kept").fill_null(0)
    quickest_s = left / passes * pl.min_horizontal(seconds, metres * pl.col("free_pace"))
    return (
        slots.join(kept, KEYS, "left")
        .filter(left >= 1)
        .with_columns(
            passes=left,
            congested=pl.min_horizontal("congested", left),
            seconds=pl.max_horizontal(seconds - pl.col("kept_s").fill_null(0), quickest_s),
            metres=metres * left / passes,
        )
    )


def _as_totals(database: Database, slots: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Uncongested passes went at the free pace, and the others took the rest of the time.

    Also gives passes for the baseline alone, so that a place that was always jammed has a free time.
    """
    zone, passes, seconds, metres = chosen_zone(database, None), *map(pl.col, ("passes", "seconds", "metres"))
    starts = [
        datetime(1970, 1, DATE_OF[end], hour, tzinfo=zone).timestamp() for end, hour in slots[KEYS[1:]].rows()
    ]
    slots = slots.with_columns(slot=pl.Series(starts, dtype=pl.Float64) // QUARTER_S * QUARTER_S)
    free_pace = pl.min_horizontal("free_pace", seconds / metres)
    light = (passes - pl.col("congested")) / passes
    light_s = pl.when(light < 1).then(metres * light * free_pace).otherwise(seconds)

    def share_of(share: pl.Expr, its_s: pl.Expr) -> pl.DataFrame:
        sums = slots.with_columns(
            (passes * share).round(), (metres * share).round(), seconds=(its_s * 8).round() / 8
        )
        rows = sums.with_columns(route=pl.lit(""), stood=0, pace=pace_class(seconds, metres))
        return rows.select(TOTALS.names()).cast(TOTALS).filter(passes > 0, metres > 0)

    totals = add_totals([share_of(light, light_s), share_of(1 - light, seconds - light_s)])
    return totals, share_of(pl.lit(1), metres * free_pace)
