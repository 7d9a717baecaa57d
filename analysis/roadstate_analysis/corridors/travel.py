"""Travel times, by walking a vehicle through the speeds as they change.

Adding up the present speeds would miss the queue that grows, or clears, while the vehicle is on its way.
"""

import numpy as np

from roadstate_analysis.corridors.field import Field
from roadstate_trainer.export import Floats

TRIPS_AT_ONCE = 1000  # So few that their arrays stay in the processor's cache.
FEWEST_MEASURED = 0.5  # Of the stations. With fewer, an interval tells too little of the road.


def _segments(field: Field, rows: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Each measured station's start, length and seconds per km. It reaches half-way to the next such one."""
    speed, at = field.speed[rows], field.positions
    is_measured = ~np.isnan(speed)
    known = np.where(is_measured, at, np.nan)
    before, after = np.full_like(known, np.nan), np.full_like(known, np.nan)
    before[:, 1:] = np.fmax.accumulate(known, axis=1)[:, :-1]
    after[:, :-1] = np.fmin.accumulate(known[:, ::-1], axis=1)[:, -2::-1]
    start = np.nan_to_num((before + at) / 2, nan=at[0])
    length = np.where(is_measured, np.nan_to_num((after + at) / 2, nan=at[-1]) - start, 0)
    return start, length, np.nan_to_num(3600 / speed, nan=1)


def _is_usable(field: Field) -> np.ndarray:
    return np.asarray(np.mean(~np.isnan(field.speed), axis=1) >= FEWEST_MEASURED)


def present_s(field: Field, row: int) -> float | None:
    """The time at one interval's speeds: all that can be said of a trip that starts now."""
    _, length, pace = _segments(field, np.array([row]))
    return float((length * pace).sum()) if _is_usable(field)[row] else None


def travel_s(field: Field, departures: Floats, from_km: Floats | float, to_km: Floats | float) -> Floats:
    """NaN for a trip that meets a gap in the data, or its end."""
    departures, origins, goals = np.broadcast_arrays(departures, from_km, to_km)
    parts = [np.s_[at : at + TRIPS_AT_ONCE] for at in range(0, len(departures), TRIPS_AT_ONCE)]
    is_usable = _is_usable(field)
    return np.concatenate(
        [[], *(_walk(field, is_usable, departures[at], origins[at], goals[at]) for at in parts)]
    )


def _walk(field: Field, is_usable: np.ndarray, departures: Floats, at_km: Floats, goals: Floats) -> Floats:
    """All trips move together, an interval at a time, and drop out as they arrive."""
    seconds = np.full(len(departures), np.nan)
    trips, now = np.arange(len(departures)), departures
    while len(trips):
        rows = np.searchsorted(field.times, now, side="right") - 1
        left_s = field.times[rows] + field.step_s - now
        goes_on = (rows >= 0) & (left_s > 0) & is_usable[rows]
        trips, rows, now, at_km, left_s = (values[goes_on] for values in (trips, rows, now, at_km, left_s))
        start, length, pace = _segments(field, rows)
        ahead_km = (np.minimum(start + length, goals[trips, None]) - np.maximum(start, at_km[:, None])).clip(
            0
        )
        needed_s = ahead_km * pace
        reached_s = needed_s.cumsum(axis=1)
        arrives = reached_s[:, -1] <= left_s
        seconds[trips[arrives]] = (now + reached_s[:, -1] - departures[trips])[arrives]
        at_km = at_km + ((left_s[:, None] - reached_s + needed_s).clip(0, needed_s) / pace).sum(axis=1)
        trips, now, at_km = trips[~arrives], (field.times[rows] + field.step_s)[~arrives], at_km[~arrives]
    return seconds
