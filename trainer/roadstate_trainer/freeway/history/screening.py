"""Marks the windows that the agent would not believe, by running the agent's own rule over them."""

from itertools import chain

import numpy as np
import polars as pl

from roadstate_agent.contract.units import HOUR_S
from roadstate_agent.estimators.freeway import health
from roadstate_agent.estimators.freeway.free_flow import ASSUMED_KMH, PERCENTILE
from roadstate_agent.estimators.freeway.lanes import (
    CHATTER_PER_S,
    COVERED_OCCUPANCY,
    CRAWLING_KMH,
    STUCK_REPEATS,
)
from roadstate_agent.estimators.freeway.samples import MAX_LANES
from roadstate_agent.estimators.freeway.settings import FreewaySettings
from roadstate_trainer.freeway.history.windows import each_station, in_batches

# The rule has forgotten all that came before so many ordinary windows.
MEMORY_ROWS = 24

flow, speed, occupancy = map(pl.col, ("flow", "speed", "occupancy"))
_RATIO = speed / speed.shift()
# Most windows are of plain moving traffic, and running the rule over those too takes ten times as long.
_IS_ORDINARY = pl.all_horizontal(
    pl.col("reason").is_null(),
    flow > 0,
    speed > 0,
    (speed != speed.shift()).cast(pl.UInt8).rolling_max(STUCK_REPEATS, min_samples=1) > 0,
    (speed * occupancy < health.MOST_KMH_OCCUPIED).fill_null(True),
    flow < pl.col("lanes").fill_null(MAX_LANES) * CHATTER_PER_S * HOUR_S,
    ((occupancy < COVERED_OCCUPANCY) | (speed < health.FAST_KMH)).fill_null(True),
    (
        (occupancy >= health.EMPTY_OCCUPANCY)
        | ((speed >= CRAWLING_KMH) & _RATIO.is_between(1 / health.SPEED_JUMP, health.SPEED_JUMP, "none"))
    ).fill_null(True),
).fill_null(False)


def with_faults(frame: pl.DataFrame, settings: FreewaySettings) -> pl.DataFrame:
    """For windows by site and time. A fault that took time to show is marked from where it began."""
    # Speeds alone leave nothing to test.
    can_be_tested = flow.is_not_null().any().over("site") & pl.col("window_s").is_not_null()
    is_odd = frame.select(~_IS_ORDINARY & can_be_tested).to_series().cast(pl.UInt8)
    if not is_odd.sum():
        return frame
    is_near = is_odd.rolling_max(2 * MEMORY_ROWS + 1, center=True, min_samples=1) > 0
    near = frame.with_row_index().filter(is_near, can_be_tested)
    speeds = frame.select("site", "speed").filter(speed > 0)
    usual_kmh = dict(speeds.group_by("site").agg(speed.quantile(PERCENTILE)).rows())
    faults = []
    for rows in each_station(near):
        site = rows["site"][0]
        faults += faults_of(rows, settings.given_kmh(site) or usual_kmh.get(site) or ASSUMED_KMH)
    return frame.with_columns(
        frame["reason"].clone().scatter(near["index"], pl.Series(faults, dtype=pl.String))
    )


def faults_of(rows: pl.DataFrame, free_flow_kmh: float) -> list[str | None]:
    """One for each of a station's windows."""
    judge, times = health.StationHealth(), rows["time"].to_numpy()
    faults: list[str | None] = [None] * len(rows)
    marked = 0  # Earlier rows have been looked back on.
    for at, window in enumerate(chain.from_iterable(in_batches(rows))):
        fault = judge.judge(window, free_flow_kmh)
        if fault not in (None, health.EMPTY_ROAD, health.STANDSTILL):
            faults[at] = fault
            if fault in ("stuck", "false_speed"):
                for earlier in range(max(int(np.searchsorted(times, judge.since)), marked), at):
                    faults[earlier] = faults[earlier] or fault
                marked = at
    return faults
