"""Adds one station's lane samples up into windows that start on the clock."""

from array import array
from bisect import insort

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.freeway.lanes import LIGHT_OCCUPANCY, Carriageway, LaneState
from roadstate_agent.estimators.freeway.samples import Sample, Window
from roadstate_agent.estimators.freeway.sides import queued_side

MIN_COVERAGE = 0.5
VEHICLE_LENGTH_M = 6.7  # With the loop's own: the 22 feet that MnDOT and Caltrans assume.
STEADYING_VEHICLES = 50
MAX_UNCONFIRMED_GAP_S = 3600
# After so long with so many vehicles in every sample, one of zeros is a dropout: red lights come more often.
BUSY_VEHICLES, BUSY_S = 10, 180


class Windower:
    """A repeated sample, or one for a window that has closed, is dropped. A jump in time is followed only
    when the next sample confirms it, so a stepped clock costs a window and a garbled stamp nothing.
    """

    KEPT = ("_light_kmh",)

    def __init__(self, window_s: float, vehicle_length_m: float = VEHICLE_LENGTH_M) -> None:
        self.window_s = window_s
        self.taken = self.dropped = 0
        self.is_one_sided = False  # Whether the latest window had a queue on one side only.
        self.road = Carriageway(vehicle_length_m)
        self._latest: Sample | None = None
        self._jumped: Sample | None = None
        self._start = float("-inf")
        self._times = array("d")  # Of the open window's samples, in order.
        self._width = self._conflicts = 0
        self._busy_s = 0.0
        self._light_kmh: float | None = None

    def add(self, sample: Sample) -> list[Window]:
        """The windows that this sample completes."""
        if self._latest is None or self._follows(self._latest, sample):
            if self._jumped:
                self._jumped = None
                self.dropped += 1
            return self._take(sample)
        jumped, self._jumped = self._jumped, sample
        if jumped is None:
            return []
        if sample.time <= jumped.time or (
            jumped.time < self._latest.time and not self._follows(jumped, sample)
        ):
            self.dropped += 1
            return []
        self._jumped = None
        windows = self._close()
        self._start = float("-inf")
        return windows + self._take(jumped) + self.add(sample)

    def close(self) -> list[Window]:
        """No more is coming for now."""
        jumped, self._jumped = self._jumped, None
        if jumped and self._latest and abs(jumped.time - self._latest.time) > DAY_S:
            jumped = None  # Nothing will confirm it now.
        return (self._take(jumped) if jumped else []) + self._close()

    def start_of(self, time: float, interval_s: float) -> float:
        """A detector that reports less often than once a window sets the window itself."""
        return time if interval_s > self.window_s else time - time % self.window_s

    def _follows(self, before: Sample, sample: Sample) -> bool:
        return -self.window_s <= sample.time - before.time <= MAX_UNCONFIRMED_GAP_S + sample.interval_s

    def _take(self, sample: Sample) -> list[Window]:
        time, interval_s = sample.time, sample.interval_s
        start = self.start_of(time, interval_s)
        windows = []
        if start > self._start:
            windows = self._close()
            self._start = start
        elif start < self._start or not self._times or (time <= self._times[-1] and time in self._times):
            self.dropped += 1
            self._conflicts += bool(self._latest and _contradicts(sample, self._latest))
            return windows
        self._latest = sample
        self.taken += 1
        insort(self._times, time)
        if len(sample.lanes) > self._width:
            self._width = len(sample.lanes)
        passed = self.road.passed
        if self._busy_s < BUSY_S or 2 * interval_s > self.window_s or not _is_blank(sample):
            self.road.add(sample)
        self._busy_s = self._busy_s + interval_s if self.road.passed - passed >= BUSY_VEHICLES else 0
        if time + interval_s >= start + self.window_s:
            windows += self._close()
        return windows

    def _close(self) -> list[Window]:
        if not self._times or not self._latest:
            return []
        window = self._sum(self._latest, self.road.lanes[: self._width])
        if 2 * self._conflicts >= len(self._times):
            window = window._replace(reason="conflicting_rows")
        del self._times[:]
        self._width = self._conflicts = 0
        self.road.end_window()
        return [window]

    def _sum(self, latest: Sample, lanes: list[LaneState]) -> Window:
        window_s = max(self.window_s, latest.interval_s)
        good = [lane for lane in lanes if not lane.fault and lane.seconds >= MIN_COVERAGE * window_s]
        faults: tuple[str | None, ...] = ()
        if len(good) < len(lanes):
            faults = tuple([_fault_of(lane) for lane in lanes])
        width, working = (None, None) if latest.is_total else (len(lanes), len(good))
        if not good:
            causes = [fault for fault in faults if fault and fault != "no_data"]
            reason = causes[0] if causes and all(faults) else "too_few_samples"
            reason = "stuck" if reason == "no_change" else reason
            return Window(
                latest.site, self._start, window_s, None, None, None, width, working, False, reason, faults
            )

        per_s = occupied_s = occupancy_s = measured_kmh = estimated_kmh = 0.0
        vehicles = measured = estimated = 0
        for lane in good:
            per_s += lane.vehicles / lane.seconds
            vehicles += lane.vehicles
            occupied_s += lane.occupied_s
            occupancy_s += lane.occupancy_s
            measured += lane.measured
            measured_kmh += lane.measured_kmh
            estimated += lane.estimated
            estimated_kmh += lane.estimated_kmh
        flow = 3600 * per_s
        if faults:  # The working lanes stand in for the others, unless they are themselves all but unused.
            seen = sum([lane.weight(len(lanes)) for lane in good])
            unseen = sum([lane.weight(len(lanes)) for lane in lanes]) - seen
            flow += flow * unseen / max(seen, 1)
        occupancy = occupied_s / occupancy_s if occupancy_s else None
        is_estimated = estimated > measured
        speed = measured_kmh / measured if measured else None
        if is_estimated:
            speed = self._steadied(
                (measured_kmh + estimated_kmh) / (measured + estimated), vehicles, occupancy
            )
        if self.road.standing_s:  # Counts give no weight to the time in which nothing could move.
            speed = (speed or 0.0) * (1 - self.road.standing_s / self.road.seconds)
        side = queued_side(good)
        for lane in lanes:
            lane.is_queued = bool(side and lane in side.lanes)
        self.is_one_sided = bool(side)
        if side:  # The mean of a queue and a free road describes neither, and hides the queue.
            speed, occupancy = side.speed_kmh, side.occupancy
        return Window(
            latest.site,
            self._start,
            window_s,
            flow,
            speed,
            occupancy,
            width,
            working,
            is_estimated,
            None,
            faults,
        )

    def _steadied(self, speed_kmh: float, vehicles: int, occupancy: float | None) -> float:
        """On a quiet road one lorry halves the estimate, so it is smoothed by count, as Caltrans does."""
        if (occupancy or 0) >= LIGHT_OCCUPANCY:
            return speed_kmh
        before = self._light_kmh or speed_kmh
        self._light_kmh = before + (speed_kmh - before) * vehicles / (vehicles + STEADYING_VEHICLES)
        return self._light_kmh


def _is_blank(sample: Sample) -> bool:
    return not any(vehicles or occupancy for vehicles, _, occupancy in sample.lanes)


def _contradicts(sample: Sample, other: Sample) -> bool:
    """As a second detector under the same name does. A lane that merely came late does not."""
    pairs = zip(sample.lanes, other.lanes, strict=False)
    return sample.time == other.time and any(
        a != b and None not in (a.vehicles, b.vehicles) for a, b in pairs
    )


def _fault_of(lane: LaneState) -> str | None:
    return lane.fault or (
        "locked_on" if lane.covered_s and not lane.seconds else None if lane.seconds else "no_data"
    )
