"""Steadies a station's state without delaying a queue.

A window that is congested by its own speed is congested at once, and one near the free-flow speed never is.
Only the way out of a queue, and the choice between free and steady, are smoothed.
"""

import math

from roadstate_agent.estimators.freeway.classify import Provisional, Verdict
from roadstate_agent.estimators.freeway.levels import ALWAYS_CONGESTED_BELOW, CONGESTED_BELOW
from roadstate_agent.estimators.freeway.samples import Window

MEMORY_S = 360
# Shares of the free-flow speed.
CLEARED_ABOVE = 0.78
NEVER_CONGESTED_ABOVE = 0.8
FLOW_MARGIN = 0.08
# Lorries lower the speed as a queue does, above all an estimated one, but they do not fill the road.
QUEUE_OCCUPANCY = 0.04
ESTIMATED_QUEUE_OCCUPANCY = 0.15


class Smoother:
    """Remembers one station's latest state, flow and speed."""

    __slots__ = KEPT = ("_flow_vph", "_occupancy", "_speed_kmh", "_state", "_time")

    def __init__(self) -> None:
        self._time = -math.inf
        self._state: str | None = None
        self._flow_vph = self._speed_kmh = self._occupancy = 0.0

    def judge(self, window: Window, rule: Provisional) -> Verdict:
        """For a window with a flow and a speed."""
        _, time, window_s, flow, speed, occupancy, lanes, _, is_estimated, _, _ = window
        assert flow is not None and speed is not None
        if not rule.is_smoothed:
            return rule.classify(flow, speed, occupancy, lanes)
        elapsed_s, self._time = time - self._time, time
        before = self._state if 0.0 < elapsed_s <= 2.0 * window_s else None
        kept = math.exp(-elapsed_s / MEMORY_S) if before else 0.0
        # Speed is remembered within a queue, and flow outside one.
        was_congested = before == "congested"
        self._speed_kmh = speed + kept * (self._speed_kmh - speed) if was_congested else speed
        kept = 0.0 if was_congested else kept
        self._flow_vph = flow = flow + kept * (self._flow_vph - flow)
        self._occupancy = (occupancy or 0.0) + kept * (self._occupancy - (occupancy or 0.0))

        free_flow_kmh = rule.free_flow_kmh
        border_kmh = CONGESTED_BELOW * free_flow_kmh
        is_lorries = (occupancy or 1.0) < (ESTIMATED_QUEUE_OCCUPANCY if is_estimated else QUEUE_OCCUPANCY)
        is_lingering = was_congested and self._speed_kmh < CLEARED_ABOVE * free_flow_kmh
        if speed < (ALWAYS_CONGESTED_BELOW * free_flow_kmh if is_lorries else border_kmh):
            verdict = rule.classify(window.flow_vph or 0, speed, occupancy, lanes)
        elif is_lingering and not is_lorries and speed < NEVER_CONGESTED_ABOVE * free_flow_kmh:
            verdict = rule.classify(flow, 0.99 * border_kmh, occupancy, lanes)
        else:
            speed = speed if speed > 1.01 * border_kmh else 1.01 * border_kmh
            occupancy = occupancy and self._occupancy
            verdict = rule.classify(flow, speed, occupancy, lanes)
            if before and not was_congested and verdict[0] != before:
                back = 1 - FLOW_MARGIN if before == "free" else 1 + FLOW_MARGIN
                held = rule.classify(back * flow, speed, occupancy and back * occupancy, lanes)
                verdict = held if held[0] == before else verdict
        self._state = verdict[0]
        return verdict
