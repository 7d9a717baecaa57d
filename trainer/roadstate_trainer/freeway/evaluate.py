"""Scores the states that the agent would give: against speed, against occupancy, and against any labels.

The default rule holds to speed, so it meets the first by design, unless an input is misread. Where speed is
measured, occupancy plays almost no part in it, and is a real test.
"""

from typing import Any

import polars as pl

from roadstate_agent.contract.records import UNKNOWN
from roadstate_agent.estimators.freeway.levels import ALWAYS_CONGESTED_BELOW, STATES
from roadstate_agent.models import Model
from roadstate_agent.support.errors import UserError
from roadstate_trainer.freeway import normal
from roadstate_trainer.freeway.history import read_history
from roadstate_trainer.freeway.history.feeds import judged
from roadstate_trainer.freeway.options import Reading
from roadstate_trainer.freeway.replay import Source, shareable_s, sources
from roadstate_trainer.parallel import run_each

FAST_FROM = 0.9  # Of the free-flow speed.
# A motorway breaks down between these occupancies.
SURELY_QUEUED = 0.25
SURELY_FLOWING = 0.08


def evaluate(model: Model, options: Reading) -> dict[str, Any]:
    """In all, and for each station."""
    found = sources(model, read_history(options))
    frames = run_each(_judged, found, "Replaying", about_s=shareable_s(found))
    stations = [_with_free_flow(rows, model) for frame in frames for rows in frame.partition_by("site")]
    if not stations:
        raise UserError(f"{options.files[0]}: holds no complete window")
    frame = pl.concat(stations, how="diagonal")
    scores = score_expressions(has_labels="label" in frame.columns)
    each = frame.group_by("site", maintain_order=True).agg(pl.col("model", "free_flow_kmh").first(), *scores)
    return frame.select(scores).row(0, named=True) | {"stations": each.to_dicts()}


def _judged(source: Source) -> pl.DataFrame:
    frame = judged(source.batches(), source.model, source.settings)
    return frame if source.labels is None else frame.with_columns(source.labels)


def _with_free_flow(rows: pl.DataFrame, model: Model) -> pl.DataFrame:
    """A station without a model has learnt its own as it went, so it is held to that of all its speeds."""
    if rows["model"][0] == model.id:
        return rows
    speeds = rows["speed"].filter((rows["speed"] > 0) & (rows["state"] != UNKNOWN))
    kmh = round(normal.usual_top_speed(speeds.to_numpy()), 2) if len(speeds) else None
    return rows.with_columns(free_flow_kmh=pl.lit(kmh, pl.Float64))


def score_expressions(*, has_labels: bool = False) -> list[pl.Expr]:
    """Over a frame from `judged`. A share is null where no window qualifies."""
    share, state, occupancy = pl.col("speed") / pl.col("free_flow_kmh"), pl.col("state"), pl.col("occupancy")
    is_known, is_measured = state != UNKNOWN, ~pl.col("speed_estimated")
    is_congested = state == "congested"
    is_right = (state == pl.col("label")).filter(is_known) if has_labels else None
    return [
        pl.len().alias("windows"),
        *((state == name).mean().alias(name) for name in (*STATES, UNKNOWN)),
        is_congested.filter(share >= FAST_FROM, is_known).mean().alias("false_congestion"),
        is_congested.filter(share < ALWAYS_CONGESTED_BELOW, is_known).mean().alias("congestion_found"),
        is_congested.filter(occupancy < SURELY_FLOWING, is_known, is_measured)
        .mean()
        .alias("light_congested"),
        is_congested.filter(occupancy >= SURELY_QUEUED, is_known, is_measured).mean().alias("full_congested"),
        *([] if is_right is None else [is_right.mean().alias("accuracy")]),
        pl.col("unusual").mean(),
        pl.col("queues", "faults").sum(),
    ]
