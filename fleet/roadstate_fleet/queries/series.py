"""One vehicle's or site's records over a period, and what they tell: spells, trips, hold-ups and the route.

However long the period, the worst state survives, and nothing is made up for a time without records.
"""

import polars as pl

from roadstate_agent.contract.geodesy import METRES_PER_DEGREE
from roadstate_agent.contract.records import CODES
from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.queries.records import Selection, records_frame
from roadstate_fleet.queries.states import State
from roadstate_fleet.store.database import Database

NUMBERS = ("valid_for_s", "speed_kmh", "lat", "lon", "flow_vph", "saturation", "cycle_s", "headway_s")
FORECASTS = ("forecast", "forecast_low", "forecast_high")
COLUMNS = dict.fromkeys(("state", "trip", "reason"), pl.String) | dict.fromkeys(NUMBERS, pl.Float64)
LONGEST_VALID_S = DAY_S
LONGEST_STEP_S = (
    300  # No line is drawn between two fixes that are further apart. Some feeds give one in 240 s.
)
TRIP_PAUSE_S = 600  # Where records name no trip, a pause this long ends one.
SHORTEST_HOLD_UP_S = 60  # A bus stop or a red light is shorter.
FIRST_CELL_DEGREES = 0.0001
TIME, END, CODE = pl.col("time"), pl.col("end"), pl.col("code")


def read_series(database: Database, of: State, since: float, until: float) -> pl.DataFrame:
    """Each record's `time` and `end` in Unix seconds, with its `code` and the `metres` since the last."""
    its = Selection(devices=[of.device], stream=of.stream, site=of.site, since=since, until=until)
    columns = COLUMNS | dict.fromkeys(FORECASTS if of.task == "saturation" else (), pl.List(pl.Float64))
    frame = records_frame(database, its, columns).lazy().filter(pl.col("event").is_null())
    frame = frame.with_columns(time=TIME.dt.epoch("ms") / 1000)
    lasts_s = pl.col("valid_for_s").fill_null(0).clip(1, LONGEST_VALID_S) + of.quiet_s
    north, east = pl.col("lat").diff(), pl.col("lon").diff() * pl.col("lat").radians().cos()
    return (
        frame.with_columns(pl.when(pl.col(name).abs() < 1e6).then(name) for name in NUMBERS)
        .with_columns(
            end=pl.min_horizontal(TIME + lasts_s, TIME.shift(-1)),
            code=pl.col("state").replace_strict(CODES, default=0, return_dtype=pl.Int8),
            metres=pl.when(TIME.diff() <= LONGEST_STEP_S).then(
                (north**2 + east**2).sqrt() * METRES_PER_DEGREE
            ),
        )
        .collect()
    )


def _run(begins: pl.Expr) -> pl.Expr:
    return begins.fill_null(True).cum_sum().alias("run")


def spells(series: pl.DataFrame, grain_s: float) -> pl.DataFrame:
    """`code`, `time` and `end` of each state. Two of one code that are under `grain_s` apart become one."""
    begins = (CODE.diff() != 0) | (TIME - END.shift() > grain_s)
    return (
        series.sort("code", "time")
        .group_by(_run(begins))
        .agg(CODE.first(), TIME.min(), END.max())
        .sort("run")
    )


def thinned(series: pl.DataFrame, measure: str, grain_s: float) -> pl.DataFrame:
    """The worst record of each `grain_s`, with the `low`, `mean` and `high` of all. A gap ends a `run`."""
    value = pl.col(measure)
    begins = (TIME - END.shift() > grain_s) | (value.is_null() != value.is_null().shift())
    worst = (CODE * 1e7 + value.fill_null(0) * (-1 if measure == "speed_kmh" else 1)).arg_max()
    spread = {"value": value.get(worst), "low": value.min(), "mean": value.mean(), "high": value.max()}
    grains = series.group_by(_run(begins), grain=TIME // grain_s)
    return grains.agg(pl.col("time", "state", "code", "reason").get(worst), **spread).sort("time")


def _summary() -> list[pl.Expr]:
    ends = [pl.col(axis).drop_nulls() for axis in ("lat", "lon")]
    return [
        *(TIME.min(), END.max(), CODE.max(), pl.col("metres").sum(), pl.col("speed_kmh").mean()),
        (END - TIME).filter(CODE > 1).sum().alias("held_s"),
        *(end.first() for end in ends),
        *(end.last().name.prefix("last_") for end in ends),
    ]


def trips(series: pl.DataFrame) -> pl.DataFrame:
    """`time`, `end`, `metres`, `held_s`, and the first and last position of each."""
    trip, moves = pl.col("trip"), series.filter(pl.col("state") != "parked")
    if moves["trip"].is_not_null().any():
        moves = moves.drop_nulls("trip")
    begins = trip.ne_missing(trip.shift()) | (trip.is_null() & (TIME.diff() > TRIP_PAUSE_S))
    ends = pl.when(begins.shift(-1).fill_null(True)).then(TIME).otherwise(END).alias("end")
    return moves.with_columns(ends).group_by(_run(begins)).agg(_summary()).filter(CODE > 0).sort("time")


def hold_ups(series: pl.DataFrame) -> pl.DataFrame:
    """Each unbroken time in heavy traffic or a jam, with its worst `code`, and where and when that began."""
    is_held = CODE > 1
    begins = (is_held != is_held.shift()) | (END.shift() < TIME)
    worst = [pl.col(name).get(CODE.arg_max()).alias(f"worst_{name}") for name in ("time", "lat", "lon")]
    return (
        series.group_by(_run(begins))
        .agg(*_summary(), *worst)
        .filter(is_held, END - TIME >= SHORTEST_HOLD_UP_S)
        .sort("time")
    )


def route(series: pl.DataFrame, most: int) -> pl.DataFrame:
    """Steps from `from_lat` and `from_lon` to `lat` and `lon`, none across a privacy zone or a pause.

    If there are too many, those that run between the same cells of a grid become the worst and latest.
    """
    steps = series.with_columns(pl.col("lat", "lon").shift().name.prefix("from_")).filter(
        pl.col("metres") > 0
    )
    steps = steps.select("time", "code", "from_lat", "from_lon", "lat", "lon")
    thin, cell = steps, FIRST_CELL_DEGREES
    while len(thin) > most:
        cells = [(pl.col(name) // cell).alias(f"{name}_cell") for name in steps.columns[2:]]
        thin = thin.group_by(cells).agg(pl.all().get((CODE * 1e12 + TIME).arg_max())).select(steps.columns)
        cell *= 2
    return thin.sort("time")
