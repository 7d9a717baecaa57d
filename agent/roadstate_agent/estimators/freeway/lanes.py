"""Each lane's health, and its sums over the open window.

The tests and their thresholds are MnDOT's. These are ours: a lane that stands still behind a queue is not
locked on; a lane is missed sooner beside busy ones, unless it is always quiet; and a failed lane is back
after five good minutes, doubled by each relapse up to MnDOT's day.
"""

from roadstate_agent.contract.units import DAY_S, HOUR_S
from roadstate_agent.estimators.freeway.samples import Lane, Sample

NO_HITS_S = 4 * HOUR_S
NO_HITS_BESIDE_VEHICLES = 200  # Or sooner: none, while each other lane carried this many,
OVERDUE_VEHICLES = 30  # and this many were due by its usual share of the traffic.
CHATTER_PER_S = 38 / 30
LOCKED_ON_S = 120
# A working detector never repeats all its values for so long, and so many times.
STUCK_S = 2 * HOUR_S
STUCK_REPEATS = 6
NO_CHANGE_S = DAY_S  # For the occupancy alone, which some detectors give too coarsely to change often.
NO_CHANGE_IN_JAM_S = 600  # Or sooner: frozen at a jam's occupancy, beside a lane that flows.
SPIKE_OCCUPANCY = 0.25
SPIKE_LIMIT = 2.0  # MnDOT's 60 s, in samples.
FIRST_PROBATION_S = 300
# One vehicle moves a shorter sample's count or occupancy too much for the tests that expect 30 s.
MIN_TESTED_INTERVAL_S = 20

PINNED_OCCUPANCY = 0.99
COVERED_OCCUPANCY = 0.5
DENSE_OCCUPANCY = 0.2
LIGHT_OCCUPANCY = 0.1
FLOWING_KMH = 60
CRAWLING_KMH = 20
MAX_STANDSTILL_S = 3 * HOUR_S
MAX_SPEED_KMH = 220
MAX_ESTIMATE_KMH = 160
SIGNS_OF_A_QUEUE = 2

SHARE_MEMORY = 0.8  # Of a lane's share of the traffic, from one window with a vehicle to the next.
TELLING_VEHICLES = 10  # With fewer in a window, the wait before them counts in a lane's share too.
QUIET_LANE = 0.5  # Of an equal share.
LONGEST_CLOSURE_S = 12 * HOUR_S  # A night's roadworks.


class LaneState:
    """One lane's health, its usual share of the traffic, and its sums over the open window."""

    KEPT = (
        *("covered_s", "fault", "good_s", "idle_s", "last_occupancy", "passed_by", "probation_s", "same_s"),
        *("frozen_s", "last_reading", "is_closed", "is_queued", "own", "whole", "shared_at", "road_per_s"),
    )
    __slots__ = (
        *KEPT,
        *("estimated", "estimated_kmh", "measured", "measured_kmh", "occupancy_s", "occupied_s"),
        *("seconds", "spikes", "vehicles"),
    )

    def __init__(self, passed: int = 0) -> None:
        """`passed` is the station's running count."""
        self.fault: str | None = None
        self.last_occupancy: float | None = None
        self.last_reading: Lane | None = None
        self.covered_s = self.idle_s = self.good_s = self.probation_s = self.spikes = 0.0
        self.same_s = self.frozen_s = 0.0  # With one occupancy, and with one whole reading.
        self.passed_by = self.shared_at = passed  # At its last vehicle, and when its share was last learnt.
        self.own = self.whole = 0.0  # Its recent vehicles, and the station's in that time.
        self.road_per_s = 0.0  # The station's flow while this lane last had traffic.
        self.is_closed = self.is_queued = False
        self.clear_sums()

    def weight(self, lanes: int) -> float:
        """How many ordinary lanes' traffic it carries, for standing in for it."""
        if self.fault == "no_hits" and self.is_closed and self.idle_s < LONGEST_CLOSURE_S:
            return 0
        own, whole = self.own, self.whole
        if not own and not (self.probation_s or self.covered_s):  # Its share has not been learnt.
            if self.idle_s and not self.vehicles:
                return 0  # It has only ever counted none, as a hard shoulder or a spare channel does.
            own, whole = self.vehicles, self.passed_by - self.shared_at
        share = lanes * own / whole if whole > 0 else 1
        return share if share < QUIET_LANE else 1

    def clear_sums(self) -> None:
        """For a new window."""
        self.vehicles = self.measured = self.estimated = 0
        # The speeds are sums over vehicles; `occupancy_s` is how long occupancy was reported.
        self.seconds = self.measured_kmh = self.estimated_kmh = self.occupancy_s = self.occupied_s = 0.0

    def fail(self, fault: str) -> None:
        """For the faults that need a probation."""
        if self.fault in (None, "no_hits", "no_change"):
            is_relapse = self.probation_s and self.good_s < DAY_S
            self.probation_s = min(2 * self.probation_s, DAY_S) if is_relapse else FIRST_PROBATION_S
        self.fault, self.good_s = fault, 0.0

    def recovers(self, vehicles: int) -> bool:
        """Whether its fault ends with this sample."""
        if self.fault == "no_hits":
            return vehicles > 0
        return (
            not (self.same_s or self.frozen_s)
            if self.fault == "no_change"
            else self.good_s >= self.probation_s
        )


class Carriageway:
    """A station's lanes, tested together: only its neighbours tell a stuck loop from a standing vehicle."""

    KEPT = ("passed", "_signs", "_since_queue_s")
    __slots__ = (*KEPT, "_length_kmh_s", "lanes", "seconds", "standing_s")

    def __init__(self, vehicle_length_m: float) -> None:
        self.lanes: list[LaneState] = []
        self._length_kmh_s = 3.6 * vehicle_length_m
        self.passed = 0
        self._signs = 0
        self._since_queue_s = float("inf")
        self.seconds = self.standing_s = 0.0

    def end_window(self) -> None:
        """Learns each lane's share of the traffic, and clears the sums."""
        total = sum([lane.vehicles for lane in self.lanes])
        for lane in self.lanes:
            if lane.vehicles:
                whole = total if lane.vehicles >= TELLING_VEHICLES else self.passed - lane.shared_at
                lane.own = SHARE_MEMORY * lane.own + lane.vehicles
                lane.whole = SHARE_MEMORY * lane.whole + whole
                if lane.idle_s < LOCKED_ON_S:
                    lane.road_per_s = (total / self.seconds + (lane.road_per_s or total / self.seconds)) / 2
            if lane.vehicles or lane.fault not in (None, "no_hits"):
                lane.shared_at = self.passed
            lane.clear_sums()
        self.seconds = self.standing_s = 0.0

    def add(self, sample: Sample) -> None:
        """One loop without calls, because a trainer runs millions of lane samples through it."""
        _, _, interval_s, readings, is_total = sample
        lanes = self.lanes
        while len(lanes) < len(readings):
            lanes.append(LaneState(self.passed))
        is_queued = self._signs >= SIGNS_OF_A_QUEUE
        chatter = float("inf") if is_total else CHATTER_PER_S * max(interval_s, MIN_TESTED_INTERVAL_S) - 1e-9
        kmh_per_vehicle = 0.0 if is_total else self._length_kmh_s / interval_s
        passed = self.passed
        moving = covered = frozen = 0
        sum_kmh = top_occupancy = 0.0
        is_measured = False

        for lane, reading in zip(lanes, readings, strict=False):
            vehicles, speed, occupancy = reading
            if vehicles is None or vehicles < 0:
                continue
            if vehicles:
                lane.idle_s, lane.passed_by = 0.0, passed
                if reading == lane.last_reading:
                    lane.frozen_s += interval_s
                    frozen += lane.frozen_s >= STUCK_S
                else:
                    lane.frozen_s, lane.last_reading = 0.0, reading
            else:
                lane.frozen_s = 0.0
                lane.idle_s += interval_s
                beside = NO_HITS_BESIDE_VEHICLES * max(len(lanes) - 1, 1)
                if not lane.fault and (lane.idle_s >= NO_HITS_S or passed - lane.passed_by >= beside):
                    self._test_hits(lane, passed)
            lane.good_s += interval_s
            if vehicles >= chatter:
                lane.fail("chatter")

            if occupancy is None or not 0 <= occupancy <= 1:
                occupancy = None
                lane.same_s = 0.0
            else:
                last, lane.last_occupancy = lane.last_occupancy, occupancy
                if occupancy == last and occupancy:
                    lane.same_s += interval_s
                    frozen += lane.same_s >= NO_CHANGE_IN_JAM_S
                else:
                    lane.same_s = 0.0
                if occupancy >= COVERED_OCCUPANCY and (not vehicles or occupancy >= PINNED_OCCUPANCY):
                    lane.covered_s += interval_s
                    may_stand = is_queued or lane.is_queued
                    if lane.fault or lane.covered_s >= (MAX_STANDSTILL_S if may_stand else LOCKED_ON_S):
                        lane.fail("locked_on")
                        continue
                    covered += 1
                    if not may_stand:
                        continue  # Left out at once, so that a loop's first stuck minutes do no harm.
                else:
                    lane.covered_s = 0.0
                    if last is not None and (lane.spikes or abs(occupancy - last) >= SPIKE_OCCUPANCY):
                        self._test_spike(lane, abs(occupancy - last), interval_s)

            if lane.fault:
                if not lane.recovers(vehicles):
                    continue
                lane.fault = None
            lane.seconds += interval_s
            if occupancy is not None:
                lane.occupancy_s += interval_s
                lane.occupied_s += occupancy * interval_s
            if not vehicles:
                continue
            lane.vehicles += vehicles
            self.passed += vehicles
            if speed and 0 < speed <= MAX_SPEED_KMH:
                is_measured = True
                lane.measured += vehicles
                lane.measured_kmh += vehicles * speed
            elif occupancy and kmh_per_vehicle:
                speed = vehicles * kmh_per_vehicle / occupancy
                if speed > MAX_ESTIMATE_KMH:
                    speed = MAX_ESTIMATE_KMH
                lane.estimated += vehicles
                lane.estimated_kmh += vehicles * speed
            else:
                continue
            moving += vehicles
            sum_kmh += vehicles * speed
            if occupancy and occupancy > top_occupancy:
                top_occupancy = occupancy

        self.seconds += interval_s
        self._since_queue_s = 0.0 if is_queued else self._since_queue_s + interval_s
        if moving:
            speed = sum_kmh / moving
            if speed >= FLOWING_KMH or (speed >= CRAWLING_KMH and top_occupancy < LIGHT_OCCUPANCY):
                self._signs = 0
            elif top_occupancy >= DENSE_OCCUPANCY or (is_measured and speed < CRAWLING_KMH):
                # A loop that sticks in mid-sample looks slow once, by its occupancy.
                self._signs += SIGNS_OF_A_QUEUE if is_measured else 1
        elif covered and is_queued:
            self.standing_s += interval_s
        elif covered > 1 and self._is_creeping(covered):
            self._signs += 1
        if frozen:
            self._test_frozen(sample)

    def _test_hits(self, lane: LaneState, passed: int) -> None:
        missed, own = passed - lane.passed_by, lane.own + lane.vehicles
        whole = lane.whole + max(lane.passed_by - lane.shared_at, 0)
        is_usual = own and missed * own < OVERDUE_VEHICLES * whole
        if lane.idle_s < NO_HITS_S and (is_usual or lane.covered_s):
            return
        lane.fault = "no_hits"
        # A closed lane's traffic moves into the others. A dead loop's goes on passing unseen.
        halfway_per_s = lane.road_per_s * (1 - own / max(whole, own, 1) / 2)
        lane.is_closed = lane.idle_s < HOUR_S and 0 < halfway_per_s < missed / lane.idle_s

    def _test_spike(self, lane: LaneState, change: float, interval_s: float) -> None:
        is_stop_and_go = lane.is_queued or self._signs or self._since_queue_s < FIRST_PROBATION_S
        if is_stop_and_go or interval_s < MIN_TESTED_INTERVAL_S:
            change = 0
        gain = change / SPIKE_OCCUPANCY if change >= SPIKE_OCCUPANCY else 0
        lane.spikes = min(max(lane.spikes + gain - 1, 0), SPIKE_LIMIT + 1)
        if lane.spikes > SPIKE_LIMIT:
            lane.fail("occupancy_spike")

    def _is_creeping(self, covered: int) -> bool:
        """Every loop is covered, but not with the unbroken call of a detector that has lost power."""
        working = [lane for lane in self.lanes if not lane.fault]
        moves = any(not lane.idle_s or (lane.last_occupancy or 0) < PINNED_OCCUPANCY for lane in working)
        return covered == len(working) and moves and self.passed > 0

    def _test_frozen(self, sample: Sample) -> None:
        flows = any(
            vehicles and not lane.fault and (occupancy or 1) < LIGHT_OCCUPANCY
            for lane, (vehicles, _, occupancy) in zip(self.lanes, sample.lanes, strict=False)
        )
        for lane in self.lanes:
            is_odd = flows and not lane.covered_s and (lane.last_occupancy or 0) >= DENSE_OCCUPANCY
            is_stuck = lane.frozen_s >= max(STUCK_S, STUCK_REPEATS * sample.interval_s)
            if not lane.fault and (
                is_stuck or lane.same_s >= (NO_CHANGE_IN_JAM_S if is_odd else NO_CHANGE_S)
            ):
                lane.fault = "no_change"
