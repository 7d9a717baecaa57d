"""Cuts positions into passes. A pass is one crossing of one stretch, timed along the path between fixes.

A pass depends only on its vehicle's fixes within `REACH_S` of its start, so any window of time can be worked
out on its own, and windows add up to the whole.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from roadstate_analysis.hotspots.rests import HELD_S, Steps, judge_steps
from roadstate_analysis.hotspots.stretches import STRETCHES, describe_stretches
from roadstate_analysis.hotspots.totals import HELD, RESTED
from roadstate_analysis.streets.coverage import Coverage
from roadstate_analysis.streets.geometry import Array, is_new, running
from roadstate_analysis.streets.network import Streets
from roadstate_analysis.streets.traces import LABELS, REACH_S, SECONDS_A_FIX, Batch, Traces, batches, tracked
from roadstate_trainer.parallel import run_all

__all__ = ["PASSES", "REACH_S", "Found", "find_passes"]

PASSES = pl.Schema(
    {"stretch": pl.Int64, "time": pl.Float64, "seconds": pl.Float64, "metres": pl.Float64, "stood": pl.Int8}
    | dict.fromkeys(LABELS, pl.Categorical())
)
SHORTEST_M = 40.0  # Less is the corner of a cell, or a turn's last few metres.


class Found(NamedTuple):
    """`PASSES`, each vehicle's in order, and the `STRETCHES` that they cross."""

    passes: pl.DataFrame
    stretches: pl.DataFrame
    coverage: Coverage


def find_passes(
    positions: pl.DataFrame, streets: Streets | None, since: float | None = None, until: float | None = None
) -> Found:
    """The passes that start from `since` and before `until`. Give the fixes of `REACH_S` around them too.

    A vehicle that joins or leaves a stretch midway passes fewer `metres`. Where one rested, the pass
    has none, and serves only to mark the place.
    """
    fixes = tracked(positions)
    span = (-np.inf if since is None else since, np.inf if until is None else until)
    work = partial(_of_batch, streets, span)
    found = run_all(work, list(batches(fixes)), "Finding passes", about_s=len(fixes) * SECONDS_A_FIX)
    stretches = pl.concat([STRETCHES.to_frame(), *(one.stretches for one in found)])
    return Found(
        pl.concat([PASSES.to_frame(), *(one.passes for one in found)]),
        stretches.unique("stretch", keep="first").sort("stretch"),
        Coverage.total(one.coverage for one in found),
    )


def _of_batch(streets: Streets | None, span: tuple[float, float], batch: Batch) -> Found:
    traces = Traces(batch.fixes)
    steps = judge_steps(traces, streets)
    if streets:
        stays, odometer, is_matched, stretches = _on_streets(traces, streets)
    else:
        stays, odometer, is_matched, stretches = _on_cells(traces, steps)
    passes = _timed(traces, steps, stays, odometer).filter(pl.col("time").is_between(*span, closed="left"))
    passes = passes.filter(batch.owns(passes["fix"].to_numpy()))
    passes = passes.hstack(batch.fixes.select(LABELS)[passes["fix"]]).select(PASSES.names())
    coverage = Coverage.of(batch, traces, is_matched, (traces.time >= span[0]) & (traces.time < span[1]))
    return Found(passes, stretches.filter(pl.col("stretch").is_in(passes["stretch"].implode())), coverage)


class _Stays(NamedTuple):
    """In order of pass, and then of time."""

    stretch: Array
    entered: Array
    left: Array
    pass_: Array
    shortest_m: Array


def _on_streets(traces: Traces, streets: Streets) -> tuple[_Stays, Array, Array, pl.DataFrame]:
    from roadstate_analysis.streets.matching import match
    from roadstate_analysis.streets.visits import visits

    driven = match(streets, traces)
    found = visits(driven, streets.stretches["start"].to_numpy())
    rows, row = np.unique(found.range, return_inverse=True)
    stretches = describe_stretches(streets, rows)
    length, opens = stretches["length_m"].to_numpy()[row], is_new(found.part)
    # Where a trace begins or ends, a sliver of a stretch says little about it.
    shortest_m = np.where(opens | np.roll(opens, -1), length / 2, np.minimum(SHORTEST_M, length / 2))
    columns = (
        stretches["stretch"].to_numpy()[row],
        found.entered,
        found.left,
        np.arange(len(row)),
        shortest_m,
    )
    is_street = streets.stretches["is_street"].to_numpy()[found.range]
    return _Stays(*(column[is_street] for column in columns)), driven.odometer, driven.is_matched, stretches


def _on_cells(traces: Traces, steps: Steps) -> tuple[_Stays, Array, Array, pl.DataFrame]:
    from roadstate_analysis.hotspots.cells import cross_cells, describe_cells

    found = cross_cells(traces, steps.stood == RESTED)
    stays = _Stays(*found[:4], np.full(len(found.stretch), SHORTEST_M))
    return stays, found.odometer, found.is_matched, describe_cells(np.unique(found.stretch))


def _timed(traces: Traces, steps: Steps, stays: _Stays, odometer: Array) -> pl.DataFrame:
    fix, first = np.arange(len(traces)), np.flatnonzero(is_new(stays.pass_))

    def summed(of_steps: Array) -> Array:
        sums = running(of_steps)
        shares = np.interp(stays.left, fix, sums) - np.interp(stays.entered, fix, sums)
        return np.add.reduceat(shares, first).round(3)

    seconds, metres = summed(traces.seconds * steps.counts), summed(np.diff(odometer) * steps.counts)
    stood = np.maximum(*(kind * (summed(steps.stood == kind) > 0) for kind in (HELD, RESTED)))
    counts = (metres >= np.maximum(stays.shortest_m[first], 1)) & (seconds > 0) & (stood != RESTED)
    passes = {
        "stretch": stays.stretch[first],
        "time": np.interp(stays.entered[first], fix, traces.time).round(2),
        "seconds": seconds * counts,
        "metres": metres * counts,
        "stood": stood.astype(np.int8),
        "fix": stays.entered[first].astype(int),
    }
    # A brief halt where a trip ends does not show that vehicles lay over there.
    is_marked = summed(traces.seconds * (steps.stood == RESTED)) >= HELD_S
    return pl.DataFrame(passes).filter(counts | is_marked).sort("fix", "time", "stretch")
