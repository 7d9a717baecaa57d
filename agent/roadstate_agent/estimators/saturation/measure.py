"""Degree of saturation and converted flow (Austroads, Guide to Traffic Management, Part 9).

    saturation = 100 (green - unoccupied + count * gap) / green
    converted flow = saturation / 100 * green * maximum flow / 3600

`gap` is the empty time between two vehicles at maximum flow: 3600 / maximum flow - a vehicle's loop time.
"""

from collections import deque
from typing import Any

from roadstate_agent.estimators.saturation.cycles import LIMITS, OVER_ABOVE, Cycle

DEFAULT_MAX_FLOW_VPH = 1800.0
DEFAULT_LOOP_TIME_S = 1.0
MAX_FLOW_RANGE_VPH = (600.0, 2600.0)
# A green says something of maximum flow only if a queue ran through all of it. The busiest green of a
# quiet lane does not, and learning from it would make that lane look saturated.
BUSY_COUNT = 5
BUSY_GAP_S = 1.5
BUSY_FROM = 60.0  # For a feed that gives saturation, and so needs maximum flow only for converted flow.
BUSY_GREENS_KEPT = 200
BUSY_GREENS_NEEDED = 10
FASTEST_SHARE = 0.2
# No vehicle crosses a presence loop so quickly. A detector set to pulse gives 0.1 to 0.2 s for each.
PULSE_S = 0.25


class Meter:
    """One lane's calibration. Unless it `learns`, it keeps the values that it starts with."""

    def __init__(
        self, max_flow_vph: float, loop_time_s: float, *, learns: bool, learns_loop_time: bool
    ) -> None:
        self.max_flow_vph = max_flow_vph
        self.loop_time_s = loop_time_s
        self.has_learned = False
        self.is_calibrated = not learns
        self._learns = learns
        self._learns_loop_time = learns_loop_time
        self._busy: deque[tuple[float, float]] = deque(maxlen=BUSY_GREENS_KEPT)
        self._unused = 0

    def start_from(self, max_flow_vph: float, loop_time_s: float) -> None:
        """Takes what a model learned from history, until the lane has learned for itself."""
        if self._learns and not self.has_learned:
            self.max_flow_vph, self.is_calibrated = max_flow_vph, True
            if self._learns_loop_time:
                self.loop_time_s = loop_time_s

    def measure(self, cycle: Cycle) -> tuple[float, float]:
        """Saturation in percent, and converted flow in vehicles. The feed's own values stand."""
        saturation, flow, green_s = cycle.saturation, cycle.converted_flow, cycle.green_s
        if saturation is None:
            assert cycle.unoccupied_s is not None and cycle.count is not None
            occupied_s, headway_s = green_s - cycle.unoccupied_s, 3600 / self.max_flow_vph
            if occupied_s < PULSE_S * cycle.count:
                used_s = cycle.count * headway_s
            else:
                used_s = occupied_s + cycle.count * max(headway_s - self.loop_time_s, 0)
            saturation = min(round(100 * used_s / green_s, 1), LIMITS["saturation"])
        if flow is None:
            flow = round(saturation / 100 * green_s * self.max_flow_vph / 3600, 1)
        return saturation, flow

    def learn(self, cycle: Cycle, saturation: float) -> None:
        """Takes a sound green."""
        count = cycle.count or 0
        if not self._learns or count < BUSY_COUNT:
            return
        green_s, unoccupied_s = cycle.green_s, cycle.unoccupied_s
        if unoccupied_s is not None and cycle.saturation is None and unoccupied_s <= BUSY_GAP_S * count:
            self._busy.append((round(3600 * count / green_s), round((green_s - unoccupied_s) / count, 3)))
        elif cycle.converted_flow is None and cycle.saturation and BUSY_FROM <= saturation <= OVER_ABOVE:
            self._busy.append((round(3600 * count / green_s * 100 / saturation), self.loop_time_s))
        else:
            return
        self._unused += 1
        if self._unused == BUSY_GREENS_NEEDED:
            self._calibrate()

    def saved(self) -> list[Any]:
        """For `restore`, through JSON."""
        learned = [self.max_flow_vph, self.loop_time_s] if self.has_learned else None
        return [learned, self._unused, list(self._busy)]

    def restore(self, saved: list[Any]) -> None:
        """Goes on from what `saved` gave, but for the values that are now given."""
        learned, unused, busy = saved
        if learned:
            self.has_learned = False
            self.start_from(float(learned[0]), float(learned[1]))
            self.has_learned = self._learns
        self._unused = int(unused) % BUSY_GREENS_NEEDED
        self._busy = deque(((float(flow), float(loop_s)) for flow, loop_s in busy), BUSY_GREENS_KEPT)

    def _calibrate(self) -> None:
        fastest = sorted(self._busy)[-round(FASTEST_SHARE * len(self._busy)) :]
        flows, loop_times_s = zip(*fastest, strict=True)
        lowest, highest = MAX_FLOW_RANGE_VPH
        self.max_flow_vph = min(max(round(flows[(len(flows) - 1) // 2]), lowest), highest)
        if self._learns_loop_time:
            self.loop_time_s = round(sum(loop_times_s) / len(fastest), 2)
        self.has_learned = self.is_calibrated = True
        self._unused = 0
