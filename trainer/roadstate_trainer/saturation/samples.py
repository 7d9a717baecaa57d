"""Runs the lanes of one junction through the agent's features, in the order in which they were read."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.saturation.features import FEATURES, NEIGHBOURS, History, Neighbours
from roadstate_trainer.saturation.profiles import Profiles
from roadstate_trainer.saturation.scores import exponential_average
from roadstate_trainer.saturation.series import COUNT, GREEN_S, ORDER, SATURATION, Series

ROWS_AT_ONCE = 10_000
# The lanes nearest by name that are tried as neighbours, which keeps a huge junction linear in time.
CANDIDATES = 24


@dataclass(frozen=True)
class Samples:
    """One lane's features."""

    series: Series
    rows: NDArray[np.float32]  # FEATURES after each green.
    neighbours: dict[str, list[float]]

    def facts(self) -> dict[str, Any]:
        """What the agent needs to compute the same features."""
        series = self.series
        profile = Profiles(series, len(series)).profile().tolist()
        return {
            "profile": profile,
            "feed_clock": series.feed_clock,
            "neighbours": self.neighbours,
            **series.calibration,
        }


def _choose_neighbours(lanes: list[Series]) -> list[dict[str, list[float]]]:
    """For each lane, those whose latest surprise best foretells its own next one, and what they share."""
    surprises = [lane.saturation - exponential_average(lane.saturation) for lane in lanes]
    columns = [SATURATION, SATURATION, COUNT, GREEN_S]
    means = [lane.greens[: lane.split, columns].mean(axis=0).round(1).tolist() for lane in lanes]
    chosen = []
    for own, lane in enumerate(lanes):
        last = lane.split - 1
        coming = (np.diff(lane.saturation) + surprises[own][:-1])[:last]
        strengths = {}
        for other in range(max(own - CANDIDATES // 2, 0), min(own + CANDIDATES // 2 + 1, len(lanes))):
            latest = np.searchsorted(lanes[other].greens[:, ORDER], lane.greens[:last, ORDER], "right") - 1
            seen = np.where(latest >= 0, surprises[other][latest], 0)
            strengths[other] = abs(seen @ coming) / (np.linalg.norm(seen) + 1)
        del strengths[own]
        best = sorted(strengths, key=strengths.__getitem__, reverse=True)[:NEIGHBOURS]
        chosen.append({lanes[other].site: means[other] for other in best})
    return chosen


def make_samples(lanes: list[Series]) -> list[Samples]:
    """Neighbours and profiles rest on none of the greens kept back."""
    chosen = _choose_neighbours(lanes)
    histories = {lane.site: History() for lane in lanes}
    states = [
        (
            histories[lane.site],
            Neighbours([(histories[site], means) for site, means in named.items()]),
            Profiles(lane, lane.split),
            bytearray(),
        )
        for lane, named in zip(lanes, chosen, strict=True)
    ]
    greens = np.concatenate([lane.greens for lane in lanes])
    owners = np.repeat(np.arange(len(lanes)), [len(lane) for lane in lanes])
    order = np.argsort(greens[:, ORDER], kind="stable")
    ends_block = np.diff(greens[order, ORDER], append=np.inf) > 0
    days, waiting = [-1.0] * len(lanes), []
    for start in range(0, len(order), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        columns = owners[order[part]], greens[order[part], :ORDER], ends_block[part]
        for owner, green, is_last in zip(*(column.tolist() for column in columns), strict=True):
            history, neighbours, profiles, values = states[owner]
            if (day := green[1] // DAY_S) != days[owner]:
                days[owner], history.profile = day, profiles.profile(without_day=day).tolist()
            waiting.append((history.add(green), green[0], neighbours, values))
            if is_last:
                for row, time, neighbours, values in waiting:
                    values += neighbours.complete(row, time)
                waiting.clear()
    return [
        Samples(lane, np.frombuffer(state[-1], np.float32).reshape(-1, len(FEATURES)), named)
        for lane, state, named in zip(lanes, states, chosen, strict=True)
    ]


def samples_of(lanes: list[Series], wanted: Collection[str]) -> Iterator[Samples]:
    """Only one junction's features are in memory at a time."""
    junctions: dict[str, list[Series]] = defaultdict(list)
    for lane in lanes:
        junctions[lane.junction].append(lane)
    for group in junctions.values():
        if any(lane.site in wanted for lane in group):
            yield from (samples for samples in make_samples(group) if samples.series.site in wanted)
