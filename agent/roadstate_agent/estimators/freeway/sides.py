"""Finds a queue on one side of a station, as when one radar sees both directions of a road."""

from typing import NamedTuple

from roadstate_agent.contract.units import HOUR_S
from roadstate_agent.estimators.freeway.lanes import COVERED_OCCUPANCY, FLOWING_KMH, LaneState

SLOWER_BY = 0.7  # Lorries' lanes are slower than the others, but by less than this.
# A queue's lane is at least this full.
QUEUE_OCCUPANCY = 0.15
QUEUE_VEHICLES_PER_KM = 22


class Side(NamedTuple):
    """Neighbouring lanes at one edge of the road, and their traffic."""

    lanes: list[LaneState]
    speed_kmh: float
    occupancy: float | None


def queued_side(lanes: list[LaneState]) -> Side | None:
    """Of the working lanes, a third or more that queue while all the others flow.

    One slow lane of several is an exit's queue, or a bad loop. One of two counts if its speed is measured.
    """
    speeds = [_speed_kmh(lane) for lane in lanes]
    known = [speed for speed in speeds if speed is not None]
    if len(known) < 2 or min(known) >= SLOWER_BY * max(known):
        return None
    for step in (1, -1):
        ordered, kmh = lanes[::step], speeds[::step]
        for count in range(len(lanes) - 1, 0, -1):
            side, others = ordered[:count], [speed for speed in kmh[count:] if speed is not None]
            is_enough = 3 * count >= len(lanes) if count > 1 else len(lanes) == 2 and not side[0].estimated
            limit_kmh = SLOWER_BY * min(others) if others and min(others) >= FLOWING_KMH else 0
            if is_enough and all(_is_queued(*pair, limit_kmh) for pair in zip(side, kmh, strict=False)):
                return _summed(side)
    return None


def _speed_kmh(lane: LaneState) -> float | None:
    if timed := lane.measured + lane.estimated:
        return (lane.measured_kmh + lane.estimated_kmh) / timed
    return 0.0 if lane.is_queued and lane.occupied_s > COVERED_OCCUPANCY * lane.seconds else None


def _is_queued(lane: LaneState, speed_kmh: float | None, limit_kmh: float) -> bool:
    if speed_kmh is None or speed_kmh >= limit_kmh:
        return False
    if lane.occupancy_s:
        return lane.occupied_s >= QUEUE_OCCUPANCY * lane.occupancy_s
    return HOUR_S * lane.vehicles / lane.seconds >= QUEUE_VEHICLES_PER_KM * speed_kmh


def _summed(lanes: list[LaneState]) -> Side:
    timed = sum([lane.measured + lane.estimated for lane in lanes])
    speed_kmh = sum([lane.measured_kmh + lane.estimated_kmh for lane in lanes]) / max(timed, 1)
    occupancy_s = sum([lane.occupancy_s for lane in lanes])
    occupancy = sum([lane.occupied_s for lane in lanes]) / occupancy_s if occupancy_s else None
    return Side(lanes, speed_kmh, occupancy)
