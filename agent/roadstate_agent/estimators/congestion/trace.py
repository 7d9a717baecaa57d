"""A trip's recent speeds on a grid of whole seconds, whatever the receiver's rate, with running totals."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from roadstate_agent.estimators.congestion.fix import Fix, distance_m
from roadstate_agent.estimators.congestion.track import MAX_SPEED_KMH

KEPT_S = 600
BRIDGED_GAP_S = 30  # Up to this, speeds are interpolated. A longer gap is cut out of the trace.
FORGOTTEN_GAP_S = 300
STOPPED_BELOW_KMH = 3.0
MOVING_FROM_KMH = 6.0  # Higher, so that a receiver's noise at a standstill makes no second halt.
MAX_FIX_INTERVAL_S = 10
# With `fills_gaps`: between sparse fixes, the distance says more than the speeds at the two ends.
SPARSE_S, FILLED_GAP_S = 12, 130


class Trace:
    """`speeds` has an entry for each second. A total has one more: entry i sums the seconds before i."""

    def __init__(self, *, fills_gaps: bool = False) -> None:
        self._fills_gaps = fills_gaps
        self._bridged_s = FILLED_GAP_S if fills_gaps else BRIDGED_GAP_S
        self._max_interval_s = FILLED_GAP_S if fills_gaps else MAX_FIX_INTERVAL_S
        self._fix = Fix(0, None)
        self.clear()

    def clear(self) -> None:
        self.speeds: list[float] = []
        self.metres = [0.0]
        self.stopped_s = [0]
        self.halts = [0]
        self.changes_kmh = [0.0]
        self.fix_interval_s = 1.0  # Of late.
        self._second = -math.inf
        self._is_stopped = False
        self._dropped_s = 0
        # The seconds that no later one has matched in speed, and their speeds negated: both ascend.
        self._peak_seconds: list[int] = []
        self._peak_depths: list[float] = []

    def top_kmh(self, start: int) -> float:
        return -self._peak_depths[bisect_left(self._peak_seconds, start + self._dropped_s)]

    def last_reached(self, speed_kmh: float) -> int:
        """The place after the last second at this speed or more; 0 if there is none."""
        peaks = bisect_right(self._peak_depths, -speed_kmh)
        return self._peak_seconds[peaks - 1] + 1 - self._dropped_s if peaks else 0

    def extend(self, fixes: Iterable[Fix]) -> None:
        fresh: list[float] = []
        last, count = self.speeds[-1] if self.speeds else 0.0, 0
        for fix in fixes:
            step = fix.time // 1 - self._second
            if step == 0:
                continue
            speed = fix.speed_kmh or 0.0
            if step != 1:
                if 1 < step <= self._bridged_s:
                    fresh += self._bridge(last, fix, int(step))
                elif not 0 < step <= FORGOTTEN_GAP_S:
                    self.clear()
                    fresh, count = [], 0
            fresh.append(speed)
            self._fix, self._second, last, count = fix, fix.time // 1, speed, count + 1
        if fresh:
            self.fix_interval_s = (self.fix_interval_s + min(len(fresh) / count, self._max_interval_s)) / 2
            self._add_totals(fresh)
            self._add_peaks(fresh)
            self.speeds += fresh
            self._drop_oldest(len(self.speeds) - KEPT_S)

    def _bridge(self, last_kmh: float, fix: Fix, step_s: int) -> list[float]:
        """The speeds of the seconds between the last fix and this one."""
        metres = distance_m(self._fix, fix) if self._fills_gaps and step_s > SPARSE_S else None
        if metres is not None:
            return [min(3.6 * metres / step_s, MAX_SPEED_KMH)] * (step_s - 1)
        return [last_kmh + ((fix.speed_kmh or 0.0) - last_kmh) * i / step_s for i in range(1, step_s)]

    def _add_totals(self, fresh: list[float]) -> None:
        last, was_stopped = self.speeds[-1] if self.speeds else fresh[0], self._is_stopped
        metres, stopped_s, halts, changes = self.metres, self.stopped_s, self.halts, self.changes_kmh
        gone, stood, halted, changed = metres[-1], stopped_s[-1], halts[-1], changes[-1]
        for speed in fresh:
            is_stopped = speed < (MOVING_FROM_KMH if was_stopped else STOPPED_BELOW_KMH)
            if speed >= STOPPED_BELOW_KMH:
                gone += speed / 3.6
            if is_stopped:
                stood, halted = stood + 1, halted + (not was_stopped)
            if speed != last and not (is_stopped and was_stopped):
                changed += abs(speed - last)
            metres.append(gone)
            stopped_s.append(stood)
            halts.append(halted)
            changes.append(changed)
            last, was_stopped = speed, is_stopped
        self._is_stopped = was_stopped

    def _add_peaks(self, fresh: list[float]) -> None:
        seconds, depths, top = self._peak_seconds, self._peak_depths, -math.inf
        kept = bisect_left(depths, -max(fresh))
        del seconds[kept:], depths[kept:]
        second = self._dropped_s + len(self.speeds) + len(fresh)
        for speed in reversed(fresh):
            second -= 1
            if speed > top:
                top = speed
                seconds.insert(kept, second)
                depths.insert(kept, -speed)

    def _drop_oldest(self, count: int) -> None:
        if count > 0:
            for series in (self.speeds, self.metres, self.stopped_s, self.halts, self.changes_kmh):
                del series[:count]
            self._dropped_s += count
            old = bisect_left(self._peak_seconds, self._dropped_s)
            del self._peak_seconds[:old], self._peak_depths[:old]
