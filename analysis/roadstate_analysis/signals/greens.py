"""The two tables that the analyses of junctions start from, whether they come from files or from records.

`lanes` has a row for each lane and green, and `greens` one for each phase and green. In both, `unit` is the
fleet's device that sent it (empty for files), and `time` is the green's start in seconds since 1970.
"""

from collections.abc import Iterable
from typing import Any

import polars as pl

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.saturation.cycles import LIMITS, OVER_ABOVE, TERMINATIONS, Cycle, lane_key
from roadstate_agent.estimators.saturation.lanes import Lane, SaturationSettings

OCCUPANCIES: dict[str, Any] = {"green_occupancy": pl.Float64, "red_occupancy": pl.Float64}
LANES = pl.Schema(
    {
        "unit": pl.String,
        "site": pl.String,
        "time": pl.Float64,
        "green_s": pl.Float64,
        "count": pl.Float64,
        "saturation": pl.Float64,
        **OCCUPANCIES,
        "termination": pl.String,
        "reason": pl.String,
    }
)
ENDINGS = [f"{kind}s" for kind in TERMINATIONS]
GREENS = pl.Schema(
    {
        "unit": pl.String,
        "device": pl.String,
        "phase": pl.Int64,
        "time": pl.Float64,
        "green_s": pl.Float64,
        "is_partial": pl.Boolean,
        "gap_outs": pl.UInt32,
        "max_outs": pl.UInt32,
        "force_offs": pl.UInt32,
        **OCCUPANCIES,
        "is_over": pl.Boolean,  # Only where there are no controller events.
        "arrivals_s": pl.List(pl.Float64),  # From the green's start.
    }
)
MAX_OFFSET_S = 366 * DAY_S
PHASE = ["unit", "device", "phase"]
_SENT = pl.Struct(
    {
        "controller": pl.String,
        "phase": pl.Int64,
        "time": pl.String,
        "green_s": pl.Float64,
        "is_partial": pl.Boolean,
        "terminations": pl.List(pl.String),
        **OCCUPANCIES,
        "arrivals_s": pl.List(pl.Float64),
    }
)
# The fields of a record that `from_records` reads, besides `time` and `event`.
RECORD_FIELDS = {"device": pl.String, **{name: LANES[name] for name in LANES if name not in ("unit", "time")}}
RECORD_FIELDS["phases"] = pl.List(_SENT)
# A lane named like device-phase-detector belongs to that phase. Any other stands alone.
_NAME = r"^(?<device>.+?)(?:-(?<phase>[0-9]{1,9})-[^-]+)?$"


def lanes_of(cycles: Iterable[list[Cycle]], settings: SaturationSettings) -> pl.DataFrame:
    """`lanes`, measured and judged by the agent's own code."""
    lanes: dict[str, Lane] = {}
    frames = [pl.DataFrame(schema=LANES)]
    for some in cycles:
        rows = []
        for cycle in (cycle for cycle in some if cycle.green_s > 0):
            if not (lane := lanes.get(lane_key(cycle.site))):
                lane = lanes[lane_key(cycle.site)] = Lane(cycle.site, settings)
            saturation = lane.measure(cycle)[2]
            measured = (None,) * 3 if lane.fault else (saturation, cycle.green_occupancy, cycle.red_occupancy)
            rows.append(("", lane.site, *cycle[1:3], cycle.count, *measured, cycle.termination, lane.fault))
        frames.append(pl.DataFrame(rows, LANES, orient="row"))
    return pl.concat(frames)


def from_lanes(lanes: pl.DataFrame) -> pl.DataFrame:
    """`greens`, for input that shows only lanes. A phase is as full as its fullest lane."""
    names = lanes.select(pl.col("site").unique()).with_columns(
        pl.col("site").str.extract_groups(_NAME).alias("name")
    )
    # Two short cycles of SCATS may share a minute.
    turn = pl.int_range(pl.len()).over("unit", "site", "time")
    fullest = pl.min_horizontal(*OCCUPANCIES).fill_null(-1).arg_max()
    greens = (
        lanes.join(names.unnest("name"), on="site")
        .with_columns(turn=turn)
        .group_by(*PHASE, "time", "turn")
        .agg(
            pl.col("green_s").max(),
            pl.col(*OCCUPANCIES).get(fullest),
            *((pl.col("termination") == kind).any().alias(f"{kind}s") for kind in TERMINATIONS),
            is_over=pl.col("saturation").max() > OVER_ABOVE,
        )
    )
    return greens.with_columns(is_partial=False, arrivals_s=None).select(GREENS.names()).cast(GREENS)


def lanes_in(records: pl.DataFrame) -> pl.DataFrame:
    """`lanes`, from a frame of saturation records that has RECORD_FIELDS."""
    states = records.filter(pl.col("event").is_null(), pl.col("green_s").is_not_null())
    states = states.with_columns(unit="device", time=pl.col("time").dt.epoch("ms") / 1000)
    # A unit that loses power may read the end of its file again.
    return states.select(LANES.names()).cast(LANES).unique(maintain_order=True)


def from_records(records: pl.DataFrame) -> pl.DataFrame:
    """`greens`, from such a frame."""
    sent = records.filter(pl.col("event").is_null()).select("phases", unit="device").explode("phases")
    sent = sent.drop_nulls().unnest("phases").rename({"controller": "device"})
    start = pl.col("time").str.to_datetime("%FT%T%.fZ", time_unit="ms", strict=False).dt.epoch("ms") / 1000
    endings = {
        f"{kind}s": pl.col("terminations").list.count_matches(kind).fill_null(0) for kind in TERMINATIONS
    }
    sent = sent.with_columns(start, pl.col("is_partial").fill_null(False), **endings, is_over=None)
    # One unit's nonsense must not spoil the answer for all.
    sent = sent.filter(pl.col("green_s").is_between(0, LIMITS["green_s"]))
    sent = sent.with_columns(pl.col("arrivals_s").list.filter(pl.element().abs() < MAX_OFFSET_S))
    logged = sent.drop_nulls([*PHASE, "time"]).select(GREENS.names()).cast(GREENS)
    logged = logged.unique([*PHASE, "time", "green_s"], maintain_order=True)
    others = from_lanes(lanes_in(records)).join(logged, on=["unit", "device"], how="anti")
    return pl.concat([logged, others])
