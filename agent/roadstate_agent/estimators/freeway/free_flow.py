"""A station's free-flow speed, learnt as it runs: the 85th percentile of its speed in light traffic."""

from roadstate_agent.contract.units import DAY_S, HOUR_S
from roadstate_agent.estimators.freeway.health import QUIET_VPH
from roadstate_agent.estimators.freeway.lanes import MAX_SPEED_KMH
from roadstate_agent.estimators.freeway.samples import Window

PERCENTILE = 0.85
BIN_KMH = 2
ASSUMED_KMH = 100.0
UNCROWDED_OCCUPANCY = 0.12
UNCROWDED_PER_LANE_KM = 18
SURELY_FLOWING_KMH = 70
SURELY_QUEUED_KMH = 30  # No main road is built for less.
FULL_WEIGHT_VEHICLES = 10
HALVE_AT_WEIGHT = 40_000  # Two weeks of five-minute windows, so that a new speed limit is followed.


def is_crawl(window: Window) -> bool:
    """A queue on any road, whatever its free-flow speed."""
    return (window.speed_kmh or 0) < SURELY_QUEUED_KMH and (window.flow_vph or 0) >= QUIET_VPH


class FreeFlow:
    """Counts speeds in bins, and moves a mark to the percentile's bin, which seldom takes a step."""

    __slots__ = KEPT = ("_bins", "_is_known", "_mark", "_total", "_up_to_mark", "_watched_s", "kmh")

    def __init__(self) -> None:
        self._bins = [0] * (MAX_SPEED_KMH // BIN_KMH + 1)
        self._mark = self._up_to_mark = self._total = 0
        self._watched_s = 0.0
        self._is_known = False
        self.kmh: float | None = None

    def learn(self, window: Window) -> None:
        """`kmh` stays None while a slow road cannot be told from a queue."""
        flow, speed = window.flow_vph, window.speed_kmh
        if not flow or not speed or speed > MAX_SPEED_KMH:
            return
        if not (window.occupancy or window.lanes) and is_crawl(window):
            return
        self._watched_s += window.window_s
        if window.occupancy:
            is_light = window.occupancy < UNCROWDED_OCCUPANCY
        elif window.lanes:
            is_light = flow / speed / window.lanes < UNCROWDED_PER_LANE_KM
        else:
            is_light = None
        if is_light is False:
            self.kmh = self.kmh or ASSUMED_KMH
            return
        self._count(int(speed / BIN_KMH), min(1 + int(flow * window.window_s / HOUR_S), FULL_WEIGHT_VEHICLES))
        kmh = BIN_KMH * (self._mark + 0.5)
        self._is_known |= is_light or kmh >= SURELY_FLOWING_KMH or self._watched_s >= DAY_S
        if self._is_known:
            self.kmh = kmh

    def _count(self, place: int, weight: int) -> None:
        if self._total >= HALVE_AT_WEIGHT:
            self._bins = [count // 2 for count in self._bins]
            self._total, self._up_to_mark = sum(self._bins), sum(self._bins[: self._mark + 1])
        bins = self._bins
        bins[place] += weight
        self._total += weight
        if place <= self._mark:
            self._up_to_mark += weight
        wanted = PERCENTILE * self._total
        while self._up_to_mark < wanted:
            self._mark += 1
            self._up_to_mark += bins[self._mark]
        while self._up_to_mark - bins[self._mark] >= wanted:
            self._up_to_mark -= bins[self._mark]
            self._mark -= 1
