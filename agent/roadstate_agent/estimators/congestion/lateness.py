"""How a vehicle's last stretch compares with the road memory: for its records, and as the judge's features.

Steps on unknown road count on neither side. Models name these features: change none, but add another set.
"""

from collections.abc import Mapping
from itertools import islice
from math import log
from typing import ClassVar, NamedTuple

from roadstate_agent.estimators.congestion.passage import KEPT_STEPS, STEP_M, Passage, Step

RECENT_STEPS = 16  # 400 m: several cells, so that a halt just beside its usual place evens out.
MIN_KNOWN_STEPS, MIN_KNOWN_SHARE, LATEST_STEPS = 3, 0.6, 6
STRETCH_STEPS = (2, 4, 8, RECENT_STEPS, 32, KEPT_STEPS)
SPANS_S = (10, 20, 40, 80, 160)
# Lateness means more before a place that often jams, and less before one where everybody stops.
AHEAD_M = {"near": (70, 130, 190), "far": (270, 360)}
MAX_RATIO = 20


class Lateness(NamedTuple):
    """The seconds that a stretch took, and those that it usually takes."""

    took_s: float
    usual_s: float

    @property
    def delay_s(self) -> float:
        return max(self.took_s - self.usual_s, 0.0)

    @property
    def ratio(self) -> float:
        return self.took_s / self.usual_s


def _open_step(passage: Passage) -> Lateness:
    """The step that is under way, with any standstill. It is late only once its whole time is used up."""
    usual_s = passage.expected(passage.ahead if passage.ahead.pace else passage.here).pace * STEP_M
    took_s = passage.open_s + passage.standing_s
    if not usual_s or passage.is_at_rest_place:
        return Lateness(0.0, 0.0)
    return Lateness(took_s, min(usual_s, took_s))


def recent(passage: Passage) -> Lateness | None:
    """Over the last 400 m; None where the memory knows too little of them."""
    steps = list(islice(passage.steps, RECENT_STEPS))
    known = [step for step in steps if step.usual_s]
    if len(known) < max(MIN_KNOWN_STEPS, MIN_KNOWN_SHARE * len(steps)):
        return None
    if not any(step.usual_s for step in steps[:LATEST_STEPS]):
        return None
    took_s, usual_s = _open_step(passage)
    took_s += sum([step.took_s for step in known])
    return Lateness(took_s, usual_s + sum([step.usual_s for step in known]))


def over(passage: Passage, span_s: float, *, against_quick: bool = False) -> Lateness:
    """Over the last seconds, where `recent` has an answer."""
    took_s, usual_s = _open_step(passage)
    left_s = span_s - took_s
    if left_s <= 0:
        return Lateness(span_s, usual_s * span_s / took_s)
    for step in passage.steps:
        if expected_s := step.quick_s if against_quick else step.usual_s:
            if step.took_s >= left_s:
                return Lateness(span_s, usual_s + expected_s * left_s / step.took_s)
            usual_s, left_s = usual_s + expected_s, left_s - step.took_s
    return Lateness(span_s - left_s, usual_s)


def longest_s(passage: Passage) -> float:
    """The time of the slowest step in the last 400 m: a halt, if there was one."""
    steps = islice(passage.steps, RECENT_STEPS)
    return max(_open_step(passage).took_s, *(step.took_s for step in steps if step.usual_s))


_STRETCH = {"speed": "km/h", **dict.fromkeys(("usual", "quick", "mean", "best"), "ratio"), "longest": "s"}

_AHEAD = {"known": "count", "quick": "km/h", "spread": "ratio"}


class LatenessFeatures:
    """Logarithms: of ratios, of counts, and of 3 + each other value."""

    units: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("standing", "open_step"), "s"),
        "known": "m",
        **{f"{name}_{place}": "km/h" for place in ("here", "ahead") for name in ("quick", "mean")},
        **{f"{name}_{steps * STEP_M}m": unit for steps in STRETCH_STEPS for name, unit in _STRETCH.items()},
        **{f"usual_{span}s": "ratio" for span in SPANS_S},
        **{f"{name}_{reach}": unit for reach in AHEAD_M for name, unit in _AHEAD.items()},
    }

    @staticmethod
    def of(passage: Passage) -> list[float]:
        """Only where `recent` has an answer."""
        known = [step for step in passage.steps if step.usual_s]
        took_s, usual_s = _open_step(passage)
        values = [3 + min(passage.standing_s, took_s), 3 + took_s, 3 + len(known) * STEP_M]
        for place in (passage.here, passage.ahead):
            quick_s, mean_s = (STEP_M * p for p in place[1:3]) if place.pace else known[0][2:4]
            values += 3 + 3.6 * STEP_M / quick_s, 3 + 3.6 * STEP_M / mean_s
        quick_s = mean_s = best_s = usual_s
        slowest_s, metres, done = took_s, passage.open_m, 0
        for count in STRETCH_STEPS:
            for step in known[done:count]:
                took_s += step[0]
                usual_s += step[1]
                quick_s += step[2]
                mean_s += step[3]
                best_s += step[4]
                metres += STEP_M
                if step[0] > slowest_s:
                    slowest_s = step[0]
            done = count
            speed = 3 + 3.6 * metres / took_s
            values += (
                speed,
                took_s / usual_s,
                took_s / quick_s,
                took_s / mean_s,
                took_s / best_s,
                3 + slowest_s,
            )
        values += [min(over(passage, span).ratio, MAX_RATIO) for span in SPANS_S]
        return [log(value) for value in values + _ahead(passage, known[0])]


def _ahead(passage: Passage, last: Step) -> list[float]:
    """Each reach includes those before it, and the last step stands in where the road turns away."""
    values: list[float] = []
    count, quick, mean = 1, last.quick_s / STEP_M, last.mean_s / STEP_M
    for reach in AHEAD_M.values():
        for usual in map(passage.beyond, reach):
            if usual.pace:
                count, quick, mean = count + 1, quick + usual.quick_pace, mean + usual.mean_pace
        values += count, 3 + 3.6 * count / quick, mean / quick
    return values
