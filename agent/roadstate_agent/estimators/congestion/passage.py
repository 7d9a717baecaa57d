"""One vehicle's way through the road memory: it teaches each cell, and compares itself with the usual.

The way is laid out in steps of equal length, each with the time that it took, so that a fix a second and a
fix a minute teach the same thing. Fixes are only gathered as they come; all is done once for each record.
So an agent that is killed has stored all that its last record knew.
"""

import math
from collections import deque
from typing import NamedTuple

from roadstate_agent.contract.geodesy import METRES_PER_DEGREE, offset_m, turn
from roadstate_agent.estimators.congestion.cells import CELL_M, cell_at, quarter_of
from roadstate_agent.estimators.congestion.fix import Fix
from roadstate_agent.estimators.congestion.memory import UNKNOWN_CELL, RoadMemory, Usual

STEP_M = 25
KEPT_STEPS = 48
POINT_EVERY_S = 2.5
JITTER_M = 12  # A position that has moved less has not moved.
MAX_GAP_S = 130  # Over a longer one, a straight line is too far from the road.
MAX_SPEED_MS = 70
REST_S = 120  # Longer than a red light.
LOCAL_STEPS = 5
# Where even the quicker passes are this slow, the road is held to the pace of a slow but open street.
CRAWL_PACE, STILL_CRAWL_PACE, OPEN_ROAD_PACE = 3.6 / 12, 3.6 / 16, 3.6 / 25
FREE_OVER_QUICK = (
    1.2  # Where a road seldom jams, its usual pace is about this much slower than its quick one.
)
APPROACH_PACE, APPROACH_STEPS = 3.6 / 18, 20
YARD_STEPS = 12  # A trip may well begin with so long a crawl.


class Step(NamedTuple):
    """The times are in seconds. Those from memory are 0 on a road that it does not know."""

    took_s: float
    usual_s: float
    quick_s: float
    mean_s: float
    best_s: float
    cell: int


class Passage:
    """`add` takes each fix of a trip that has a position, and `advance` works them in."""

    def __init__(self, memory: RoadMemory) -> None:
        self._memory = memory
        self._waiting: list[tuple[Fix, bool]] = []
        self.steps: deque[Step] = deque(maxlen=KEPT_STEPS)  # The latest first.
        self.reset()

    def reset(self) -> None:
        """A new trip begins, or the way was lost."""
        self._waiting.clear()
        self.steps.clear()
        self.here = self.ahead = UNKNOWN_CELL
        self.open_s = self.open_m = 0.0  # Of the step that is not yet complete.
        self._is_excused = False
        self._due = self._seen_at = self._moved_at = -math.inf
        self._point: tuple[float, float] | None = None  # Where the vehicle last moved to.
        self._way = (0.0, 0.0, 0)  # Degrees north and east for a metre, and the quarter.
        self._cell, self._cell_s, self._cell_steps = 0, 0.0, 0
        self._taught: deque[int] = deque(maxlen=8)
        self._crawled_steps, self._jammed_steps = -YARD_STEPS, 0
        self._has_rested = False

    def add(self, fix: Fix, *, is_at_stop: bool) -> None:
        """At a stop that the user has named, a vehicle is never late."""
        if fix.time >= self._due:
            self._due = fix.time + POINT_EVERY_S
            self._waiting.append((fix, is_at_stop))

    def advance(self, latest: Fix) -> None:
        """Up to the fix of a record."""
        waiting, self._waiting = self._waiting, []
        for fix, is_at_stop in (*waiting, (latest, False)):
            if fix.lat is not None and fix.lon is not None and fix.time > self._seen_at:
                self._is_excused |= is_at_stop
                self._go_to(fix.time, fix.lat, fix.lon)
        if latest.time - self._seen_at > MAX_GAP_S:
            self.reset()
        elif self._point and self.steps:
            if self.standing_s >= REST_S:
                self.rest()
            self.ahead = self._look(*self._point_ahead(STEP_M))[1]

    @property
    def standing_s(self) -> float:
        return self._seen_at - self._moved_at if self._point else 0.0

    @property
    def is_at_rest_place(self) -> bool:
        return self.here.is_rest or self.ahead.is_rest

    def beyond(self, metres: float) -> Usual:
        """Of the cell that lies so far straight ahead."""
        return self._memory.usual(cell_at(*self._point_ahead(metres), self._way[2]))

    def expected(self, usual: Usual) -> Usual:
        """A stop or a signal slows a cell or two. What goes on for longer is a queue, however usual."""
        if self._crawled_steps > LOCAL_STEPS and self._is_crawl(usual):
            return Usual(OPEN_ROAD_PACE, OPEN_ROAD_PACE, OPEN_ROAD_PACE, OPEN_ROAD_PACE)
        if self._jammed_steps > LOCAL_STEPS and usual.mean_pace > usual.pace:
            return usual._replace(pace=FREE_OVER_QUICK * usual.quick_pace)
        return usual

    def _is_crawl(self, usual: Usual) -> bool:
        pace = STILL_CRAWL_PACE if self._crawled_steps > LOCAL_STEPS else CRAWL_PACE
        return usual.quick_pace > pace and not usual.is_approach

    def rest(self) -> None:
        """Teaches that the vehicle rests here, once for each standstill."""
        if self._has_rested or not self.steps:
            return
        self._has_rested, approach = True, []
        for step in list(self.steps)[:APPROACH_STEPS]:
            if step.took_s < APPROACH_PACE * STEP_M:
                break
            approach.append(step.cell)
        self._memory.learn_rest([self._cell, cell_at(*self._point_ahead(STEP_M), self._way[2])], approach)

    def _point_ahead(self, metres: float) -> tuple[float, float]:
        assert self._point
        return self._point[0] + metres * self._way[0], self._point[1] + metres * self._way[1]

    def _go_to(self, time: float, lat: float, lon: float) -> None:
        gap_s, self._seen_at = time - self._seen_at, time
        start = self._point or (lat, lon)
        east, north = offset_m(*start, lat, lon)
        metres, seconds = math.hypot(east, north), time - self._moved_at
        is_lost = metres > JITTER_M + MAX_SPEED_MS * gap_s or (gap_s > MAX_GAP_S and metres > 2 * CELL_M)
        if not self._point or is_lost:
            self.reset()
            self._point, self._seen_at, self._moved_at = (lat, lon), time, time
        elif metres >= JITTER_M:
            self._way = (lat - start[0]) / metres, turn(lon - start[1]) / metres, quarter_of(east, north)
            if self.steps:  # It stood until the fix before this one. Waiting to set off is no delay.
                self.open_s += seconds - gap_s
            pace, done_m = gap_s / metres, 0.0
            while (left_m := STEP_M - self.open_m) <= metres - done_m:
                done_m += left_m
                self._take_step(self.open_s + left_m * pace, *self._point_ahead(done_m - STEP_M / 2))
                self.open_s = self.open_m = 0.0
            self.open_m += metres - done_m
            self.open_s += (metres - done_m) * pace
            self._point, self._moved_at, self._has_rested = (lat, lon), time, False

    def _look(self, lat: float, lon: float) -> tuple[int, Usual]:
        """A road may run along the edge of two cells, so an unknown one borrows from its side."""
        cell = cell_at(lat, lon, quarter := self._way[2])
        if cell == self._cell:
            return cell, self.here
        usual = self._memory.usual(cell)
        if not usual.pace and not usual.is_rest:
            aside = CELL_M / 3 / METRES_PER_DEGREE
            north, east = (aside, 0.0) if quarter % 2 else (0.0, aside / math.cos(math.radians(lat)))
            for other in (
                cell_at(lat + north, lon + east, quarter),
                cell_at(lat - north, lon - east, quarter),
            ):
                if other != cell and (beside := self._memory.usual(other)).pace:
                    return cell, beside
        return cell, usual

    def _take_step(self, took_s: float, lat: float, lon: float) -> None:
        cell, usual = self._look(lat, lon)
        if cell != self._cell:
            if self._cell_steps and self._cell not in self._taught:
                self._memory.learn(self._cell, self._cell_s / self._cell_steps / STEP_M, self._seen_at)
                self._taught.append(self._cell)
            self._cell, self._cell_s, self._cell_steps = cell, 0.0, 0
        self._cell_s += took_s
        self._cell_steps += 1
        if usual.pace:
            self._crawled_steps = self._crawled_steps + 1 if self._is_crawl(usual) else 0
        self._jammed_steps = self._jammed_steps + 1 if usual.mean_pace > usual.pace else 0
        pace, quick, mean, best = self.expected(usual)[:4]
        if pace and (usual.is_rest or self.here.is_rest or self._is_excused):
            took_s = min(took_s, pace * STEP_M)
        self.steps.appendleft(Step(took_s, pace * STEP_M, quick * STEP_M, mean * STEP_M, best * STEP_M, cell))
        self.here, self._is_excused = usual, False
