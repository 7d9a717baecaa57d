"""Whether a station's window can be believed. The agent, `replay`, `train` and `health` all ask here.

`lanes` tests single lanes. These tests need only the station's totals, so they also serve an agency's table.
"""

from roadstate_agent.contract.units import HOUR_S
from roadstate_agent.estimators.freeway.lanes import (
    CHATTER_PER_S,
    COVERED_OCCUPANCY,
    CRAWLING_KMH,
    LIGHT_OCCUPANCY,
    MAX_STANDSTILL_S,
    NO_HITS_S,
    OVERDUE_VEHICLES,
    PINNED_OCCUPANCY,
    STUCK_REPEATS,
    STUCK_S,
)
from roadstate_agent.estimators.freeway.levels import ALWAYS_CONGESTED_BELOW, CONGESTED_BELOW, congested_level
from roadstate_agent.estimators.freeway.samples import MAX_LANES, Window

# Two windows without a vehicle that are no fault.
EMPTY_ROAD = "empty_road"
STANDSTILL = "standstill"
NO_FAULTS = ("learning", "no_vehicles")
# What each fault means, to follow "it".
MEANINGS = {
    "imputed": "observed nothing, and the agency filled its values in",
    "silent": "sent nothing",
    "no_data": "sent no values",
    "too_few_samples": "sent under half of its samples",
    "sentinel": "sent a value that stands for none, such as -1, or that no road can have",
    "no_hits": "counted no vehicle when many were due",
    "locked_on": "showed a vehicle standing on it, with no queue to explain that",
    "stuck": "repeated the same values for two hours or more",
    "no_change": "repeated the same values for two hours or more, or a jam's beside a free lane",
    "chatter": "counted more vehicles than a lane can carry",
    "occupancy_spike": "jumped between low and high occupancy outside any queue",
    "false_speed": "gave speeds that its occupancy rules out, such as a crawl on an empty road",
    "no_speed": "counted vehicles but gave no speed",
    "conflicting_rows": "gave different values for the same time, as two detectors under one name would",
    "repeated_time": "has so many rows with one time and different values that they are of several roads",
    "other_window": "has rows that are not as long as its others",
}

# Without an occupancy, only the queue before it shows a standstill. The slower it was, the longer it counts.
UNSEEN_STANDSTILL_S = {5: 900, 6: 1800, 7: 3600}
QUIET_VPH = 300  # In less traffic, a lowish speed is a lorry and no queue.
# On a road this empty nobody is held up, and the mean speed of this many vehicles hardly moves.
EMPTY_OCCUPANCY = 0.04
STEADY_VEHICLES = 20
SPEED_JUMP = 1.6
FALSE_JUMPS = 3  # A slow convoy makes two: down, and up again.
JUMP_FORGIVEN = 0.2  # By each calm window.
FAST_KMH = 80  # With the loops half covered, that would be 6,000 vehicles an hour in each lane.
# Speed times occupancy, at 3,300 vehicles an hour in each lane. A speed that stays put at this is filled in.
MOST_KMH_OCCUPIED = 22


class StationHealth:
    """One station's windows, in order of time."""

    __slots__ = KEPT = (
        *("empty_s", "_jumps", "_jumps_since", "_last", "_light_kmh", "_moving", "_recent_vph", "_repeats"),
        *("_false_kmh", "_same_since", "since"),
    )

    def __init__(self) -> None:
        self.since = 0.0  # When the evidence for the latest `stuck` or `false_speed` began.
        self._last: tuple[float | None, ...] = (None, None, None)  # Flow, speed and occupancy.
        self._moving: tuple[float, float] | None = None  # The latest flow and speed of vehicles that passed.
        self._recent_vph = self.empty_s = self._light_kmh = self._false_kmh = 0.0
        self._jumps = self._jumps_since = self._same_since = 0.0
        self._repeats = 0

    def judge(self, window: Window, free_flow_kmh: float) -> str | None:
        """None for a good measurement of traffic; otherwise EMPTY_ROAD, STANDSTILL, or the fault."""
        _, time, window_s, flow, speed, occupancy, lanes, _, is_estimated, reason, _ = window
        if reason or flow is None:
            self.empty_s += window_s
            self.since = min(self._same_since, time) if self._repeats else time
            return reason or "no_data"
        before, self._last = self._last, (flow, speed, occupancy)
        if flow and self._last == before:
            self._repeats += 1
            if self._repeats >= STUCK_REPEATS and self._repeats * window_s >= STUCK_S:
                self.since = self._same_since
                return "stuck"
        else:
            self._repeats, self._same_since = 0, time
        if not flow:
            self.empty_s += window_s
            return self._without_vehicles(window, free_flow_kmh, is_new_speed=speed != before[1])
        if flow >= (lanes or MAX_LANES) * CHATTER_PER_S * HOUR_S:
            return "chatter"
        self._recent_vph = (flow + (self._recent_vph or flow)) / 2.0
        self.empty_s = 0.0
        if not speed and (speed is None or (occupancy or 0) < COVERED_OCCUPANCY):
            return "no_speed"
        if speed != before[1]:
            self._false_kmh = 0.0
        elif speed == self._false_kmh > 0 or speed * (occupancy or 0) >= MOST_KMH_OCCUPIED:
            self._false_kmh, self.since = speed, time
            return "false_speed"
        if (
            occupancy
            and not is_estimated
            and self._is_false(time, flow * window_s / HOUR_S, speed, occupancy)
        ):
            return "false_speed"
        self._moving = flow, speed
        return None

    def may_be_empty(self) -> bool:
        """Whether so few vehicles were due, at the rate before they stopped, that none may have come."""
        return 0 < self._recent_vph * self.empty_s / HOUR_S < OVERDUE_VEHICLES and self.empty_s < NO_HITS_S

    def _is_false(self, time: float, vehicles: float, speed: float, occupancy: float) -> bool:
        if occupancy >= EMPTY_OCCUPANCY or vehicles < STEADY_VEHICLES:
            self._light_kmh = 0.0
            if self._jumps:
                self._jumps = max(self._jumps - JUMP_FORGIVEN, 0)
            self.since = time
            return occupancy >= COVERED_OCCUPANCY and speed >= FAST_KMH
        before, self._light_kmh = self._light_kmh or speed, speed
        if speed > SPEED_JUMP * before or before > SPEED_JUMP * speed:
            self._jumps_since = self._jumps_since if self._jumps else time
            self._jumps = min(self._jumps + 1, FALSE_JUMPS + 1)
        elif self._jumps:
            self._jumps = max(self._jumps - JUMP_FORGIVEN, 0)
        is_erratic = self._jumps > FALSE_JUMPS - 1
        self.since = self._jumps_since if is_erratic else time
        return is_erratic or speed < CRAWLING_KMH

    def _without_vehicles(self, window: Window, free_flow_kmh: float, *, is_new_speed: bool) -> str | None:
        """An empty road, a standstill, or a dead detector."""
        speed, occupancy = window.speed_kmh, window.occupancy
        flow_before, speed_before = self._moving or (0.0, free_flow_kmh)
        border = CONGESTED_BELOW if flow_before >= QUIET_VPH else ALWAYS_CONGESTED_BELOW
        was_queued = speed_before < border * free_flow_kmh
        is_fast = (speed or 0) >= CONGESTED_BELOW * free_flow_kmh
        if occupancy is None:
            # Some agencies give a speed with no flow. One that is fast, or never moves, is a placeholder.
            if speed and not is_fast and is_new_speed and self._recent_vph and not self.may_be_empty():
                longest_s = UNSEEN_STANDSTILL_S[congested_level(speed, free_flow_kmh)]
                return None if self.empty_s <= longest_s else "no_hits"
            if was_queued and not speed:
                longest_s = UNSEEN_STANDSTILL_S[congested_level(speed_before, free_flow_kmh)]
                return STANDSTILL if self.empty_s <= longest_s else "no_hits"
        elif occupancy >= LIGHT_OCCUPANCY:
            is_seen_by_lanes = speed == 0 and window.lanes_ok
            if is_seen_by_lanes or (COVERED_OCCUPANCY <= occupancy < PINNED_OCCUPANCY and not is_fast):
                self._moving, was_queued = (0.0, 0.0), True
            is_standing = was_queued and self._recent_vph and self.empty_s <= MAX_STANDSTILL_S
            return STANDSTILL if is_standing else "locked_on"
        return EMPTY_ROAD if self.may_be_empty() else "no_hits"
