"""Passes as sums, which add up exactly in any order and know nothing of time zones.

Totals keep the quarter hour and the route. A baseline is the same without them, for all time. Both keep the
pace, in classes, since free time and reliability are percentiles.
"""

from collections.abc import Iterable, Sequence

import polars as pl

from roadstate_agent.contract.units import HOUR_S
from roadstate_analysis.selection import QUARTER_S

TOTALS_FORMAT = 1
TOTALS = pl.Schema(
    {"stretch": pl.Int64, "route": pl.String, "slot": pl.Int64, "pace": pl.Int16, "stood": pl.Int8}
    | {"passes": pl.Int64, "seconds": pl.Float64, "metres": pl.Int64}
)
SUMMED = pl.Schema({name: kind for name, kind in TOTALS.items() if name not in ("route", "slot")})
HOURLY = pl.Schema({name: kind for name, kind in TOTALS.items() if name not in ("route", "pace")})
SUMS = ("passes", "seconds", "metres")
PACE_STEP = 1.02
NO_PACE = 9999  # Of a pass without metres, which only marks where a vehicle rested.
MOVED, HELD, RESTED = 0, 1, 2  # `stood`: not for long, for a minute or more, or in a layover or parked.


def pace_class(seconds: pl.Expr, metres: pl.Expr) -> pl.Expr:
    """Rises by one for each 2% more time per metre."""
    steps = (seconds / metres).log(PACE_STEP).round()
    return pl.when(seconds > 0, metres > 0).then(steps).otherwise(NO_PACE).cast(pl.Int16)


def to_totals(passes: pl.DataFrame, by: Sequence[str] = ()) -> pl.DataFrame:
    """As `TOTALS`, with any more keys. A pass belongs to the quarter hour in which it starts."""
    rounded = passes.lazy().select(
        *by,
        "stretch",
        "stood",
        "route",
        slot=(pl.col("time") // QUARTER_S).cast(pl.Int64) * QUARTER_S,
        passes=pl.lit(1, pl.Int64),
        seconds=(pl.col("seconds") * 8).round() / 8,  # Eighths are exact in binary.
        metres=pl.col("metres").round().cast(pl.Int64),
    )
    classed = rounded.with_columns(
        pl.col("route").cast(pl.String).fill_null(""), pace=pace_class(pl.col("seconds"), pl.col("metres"))
    )
    return _summed([classed], [*by, *TOTALS])


def add_totals(totals: Iterable[pl.DataFrame], by: Sequence[str] = ()) -> pl.DataFrame:
    """To take some back, add them with their sums negated."""
    return _summed(totals, [*by, *TOTALS])


def to_baseline(totals: pl.DataFrame | Iterable[pl.DataFrame]) -> pl.DataFrame:
    """As `SUMMED`: of totals, of baselines, or of both."""
    return _summed([totals] if isinstance(totals, pl.DataFrame) else totals, SUMMED.names())


def to_hourly(totals: pl.DataFrame) -> pl.DataFrame:
    """As `HOURLY`: by the hour of UTC, with no routes or paces. A before and after needs no more."""
    timed = totals.lazy().filter(pl.col("pace") != NO_PACE).with_columns(pl.col("slot") // HOUR_S * HOUR_S)
    return _summed([timed], HOURLY.names())


def _summed(frames: Iterable[pl.DataFrame | pl.LazyFrame], columns: list[str]) -> pl.DataFrame:
    keys = [name for name in columns if name not in SUMS]
    none = pl.LazyFrame(schema={name: TOTALS.get(name, pl.Int64) for name in columns})
    rows = pl.concat([frame.lazy().select(columns) for frame in frames] or [none])
    sums = rows.group_by(keys).agg(pl.col(SUMS).sum())
    return sums.filter(pl.any_horizontal(pl.col(SUMS) != 0)).sort(keys).collect()
