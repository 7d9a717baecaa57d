"""Positions as arrays, in batches. A run ends where a vehicle pauses, jumps or starts another trip."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from roadstate_agent.contract.units import DAY_S
from roadstate_analysis.streets.geometry import Array, bounds, is_new, offsets_m, running

LABELS = ("device", "trip", "route")
FASTEST_MS = 70.0
NOISE_M = 50.0
SPARSEST_S = 130.0  # Two minutes between fixes, and a little late.
LONGEST_GAP_S = 300.0
UNSEEN_M = 200.0  # Some units log little in a queue. After a longer way, the gap was something else.
STILL_S, STILL_M, FARTHEST_STILL_M = 30.0, 20.0, 60.0
SMOOTHED_S = 3.0
REACH_S = 1800.0  # What happens farther than this from a fix has no bearing on it.
FIXES_IN_A_BATCH = 200_000
SECONDS_A_FIX = 4e-6  # To match one, roughly.


@dataclass(frozen=True)
class Traces:
    """A step leads from a fix to the next. An array of steps is one shorter than one of fixes."""

    fixes: pl.DataFrame

    def __len__(self) -> int:
        return len(self.fixes)

    @cached_property
    def time(self) -> Array:
        """Unix seconds."""
        return self.fixes["time"].to_numpy()

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """Latitudes and longitudes."""
        return self.fixes["lat"].to_numpy(), self.fixes["lon"].to_numpy()

    def apart_m(self, one: Array, other: Array) -> Array:
        """The straight distances between fixes."""
        distances: Array = np.abs(offsets_m(*self.places, one, other))
        return distances

    @cached_property
    def steps(self) -> Array:
        """Metres east and north."""
        return offsets_m(*self.places, slice(-1), slice(1, None))

    @cached_property
    def seconds(self) -> Array:
        """Of each step."""
        return np.diff(self.time)

    @cached_property
    def is_followed(self) -> Array:
        """Whether each step shows where one vehicle went. A gap is a pause unless such gaps are usual."""
        seconds, metres = self.seconds, np.abs(self.steps)
        is_own = ~is_new(self.fixes["track"].to_numpy())[1:] & (seconds > 0) & (seconds <= LONGEST_GAP_S)
        beside = np.pad(seconds * is_own, 1)
        is_pause = (seconds > SPARSEST_S) & (seconds > 5 * np.maximum(beside[:-2], beside[2:]))
        followed: Array = is_own & ~(is_pause & (metres > UNSEEN_M))
        return followed & (metres <= FASTEST_MS * seconds + NOISE_M)

    @cached_property
    def starts_run(self) -> Array:
        """Of each fix."""
        labels = (self.fixes[name].to_physical().cast(pl.Int64).fill_null(-1) for name in ("trip", "route"))
        starts: Array = is_new(*(label.to_numpy() for label in labels)) | np.append(True, ~self.is_followed)
        return starts

    @cached_property
    def clock(self) -> Array:
        """Seconds that only rise, and leap from one run to the next, so that one search serves all."""
        return running(np.where(self.starts_run[1:], REACH_S, self.seconds)).round(3)

    def later(self, seconds: float) -> tuple[Array, Array]:
        """Each fix whose run goes on for this long, and the first fix that is so much later."""
        later = np.searchsorted(self.clock, self.clock + seconds - 1e-4).clip(max=len(self) - 1)
        gone = self.clock[later] - self.clock
        fix = np.flatnonzero((gone >= seconds - 1e-4) & (gone < REACH_S))
        return fix, later[fix]

    def staying(self, fix: Array, later: Array, within_m: Array) -> Array:
        """Whether each step is between two of these fixes that are near, as are those on the way.

        A vehicle that turns round also comes back. Only a few fixes are tried, so noise spoils few pairs.
        """
        for share in (1, 1 / 2, 1 / 4, 3 / 4):
            stays = self.apart_m(fix, fix + ((later - fix) * share).astype(int)) < within_m
            fix, later, within_m = fix[stays], later[stays], within_m[stays]
        return self.steps_within(fix, later)

    def steps_within(self, first: Array, last: Array) -> Array:
        """Whether each step lies between one of these pairs of fixes."""
        open_ = np.bincount(first, minlength=len(self)) - np.bincount(last, minlength=len(self))
        return np.cumsum(open_)[:-1] > 0

    @cached_property
    def is_still(self) -> Array:
        """Whether each step is part of a standstill of half a minute or more."""
        fix, later = self.later(STILL_S)
        within_m = np.minimum(STILL_M * (self.time[later] - self.time[fix]) / STILL_S, FARTHEST_STILL_M)
        still = np.pad(self.staying(fix, later, within_m), 1)
        is_noise = still[:-2] & still[2:] & ~self.starts_run[1:] & (np.abs(self.steps) < 2 * STILL_M)
        is_still: Array = still[1:-1] | is_noise
        return is_still

    @cached_property
    def moves(self) -> Array:
        """The steps within runs, without the jitter that would add up to a way of its own.

        Each goes at the mean velocity of the seconds around it, or of the whole of its standstill.
        """
        low = np.searchsorted(self.clock, self.clock[:-1] - SMOOTHED_S - 1e-4)
        high = np.searchsorted(self.clock, self.clock[1:] + SMOOTHED_S + 1e-4) - 1
        first, last = bounds(is_new(self.is_still))
        low = np.where(self.is_still, np.repeat(first, last - first + 1), low)
        high = np.where(self.is_still, np.repeat(last + 1, last - first + 1), high)
        track = running(self.steps * ~self.starts_run[1:])
        velocity = (track[high] - track[low]) / np.maximum(self.clock[high] - self.clock[low], 1e-3)
        moves: Array = velocity * self.seconds * ~self.starts_run[1:]
        return moves


class Batch(NamedTuple):
    """Some fixes, of which those from `first` to before `end` are its own and the rest their surroundings."""

    fixes: pl.DataFrame
    first: int
    end: int

    def owns(self, fix: Array) -> Array:
        """For fixes, or places between them."""
        return (fix >= self.first) & (fix < self.end)


def tracked(positions: pl.DataFrame) -> pl.DataFrame:
    """As `read_positions` gives them: a `track` for each vehicle, or each trip where a vehicle's overlap."""
    fixes = positions.select(
        pl.col("time", "lat", "lon").cast(pl.Float64),
        pl.col("^track$"),
        *(_label(positions, name) for name in LABELS),
    )
    if "track" in fixes.columns:
        return fixes
    fixes = fixes.drop_nulls(("time", "lat", "lon")).sort("device", "time", "trip")
    trip, device = pl.col("trip"), pl.col("device")
    changes = trip.ne_missing(trip.shift()).sum().over(device)
    # A trip's name comes back each day, but those that overlap take turns all the time.
    overlap = changes > (trip.n_unique() * (pl.col("time") // DAY_S).n_unique() * 2).over(device)
    fixes = fixes.with_columns(own=pl.when(overlap).then(trip)).sort("device", "own", "time")
    fixes = fixes.with_columns(track=pl.struct("device", "own").rle_id()).drop("own")
    return fixes.filter(is_new(fixes["track"].to_numpy(), fixes["time"].to_numpy()))


def _label(positions: pl.DataFrame, name: str) -> pl.Expr:
    if positions.schema.get(name) == pl.Categorical:
        return pl.col(name)
    return (
        (pl.col(name) if name in positions.columns else pl.lit(None))
        .cast(pl.String)
        .cast(pl.Categorical)
        .alias(name)
    )


def batches(fixes: pl.DataFrame) -> Iterator[Batch]:
    """Cut the same way on every machine, so that results do not depend on the number of cores."""
    time, track = fixes["time"].to_numpy(), fixes["track"].to_numpy()
    starts = np.append(np.flatnonzero(is_new(track)), len(fixes))
    count = -(-len(fixes) // FIXES_IN_A_BATCH)
    for number in range(count):
        first, end = len(fixes) * number // count, len(fixes) * (number + 1) // count
        low, high = starts[np.searchsorted(starts, first, "right") - 1], starts[np.searchsorted(starts, end)]
        low += np.searchsorted(time[low:first], time[first] - REACH_S)
        high = end + np.searchsorted(time[end:high], time[end - 1] + REACH_S)
        yield Batch(fixes[int(low) : int(high)], int(first - low), int(end - low))
