"""How busy the town is, and what its buses and its motorway make of that. All of it is simulated."""

import functools
import itertools
import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadstate_agent.contract.records import format_time
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.fix import Fix
from roadstate_agent.estimators.freeway.samples import Lane, Sample
from roadstate_demo.city.streets import MOTORWAY_ROW, Corner, along, metres, position
from roadstate_demo.detectors.traffic import FAULTS, FREE_FLOW_KMH, LANES, VEHICLE_KM, altered

WINDOW_S = 300
HISTORY_DAYS, BUS_LANE_DAYS_AGO, STUCK_DAYS_AGO = 14, 7, 3
ROUTES: dict[str, list[Corner]] = {
    "1": [(-9, 0), (7, 0)],
    "2": [(-1, -6), (-1, 3), (6, 3), (6, 0)],
    "3": [(-5, 5), (-5, -4), (3, -4), (3, 5)],
    "4": [(-8, 3), (3, 3), (3, 0), (6, 0), (6, -4), (-1, -4)],
}
BUS_LANE: tuple[Corner, Corner] = ((-4, 0), (-1, 0))
# Where traffic queues, in the direction of travel, and how slowly it moves there at the peak, in km/h.
QUEUES: dict[tuple[Corner, Corner], float] = {
    BUS_LANE: 4,
    ((-1, -3), (-1, 0)): 5,
    ((3, 3), (3, 0)): 7,
    ((2, 3), (-1, 3)): 11,
    ((-5, 2), (-5, 0)): 9,
    ((3, 0), (0, 0)): 8,
}
CRUISING_KMH, HEAVY_BELOW_KMH, JAM_BELOW_KMH = 47, 24, 10
STOP_EVERY_STEPS, LAYOVER_S = 12, 150
STATIONS = {f"M9-{number}": column for number, column in enumerate((-11, -8.5, -6.5, -3, -0.5, 1.7, 4.6), 1)}
LAST_QUEUED, STUCK_STATION, STUCK_LANE = "M9-6", "M9-2", 2


@dataclass(frozen=True)
class Town:
    """Besides the daily peaks, there is a rush just after `start`, whenever that is, and then every hour."""

    start: float

    def day(self, days_ago: int) -> float:
        """That day's local midnight."""
        year, month, day, *_ = time.localtime(self.start)
        return time.mktime((year, month, day - days_ago, 0, 0, 0, 0, 0, -1))

    def rush(self, moment: float) -> float:
        """From 0 at night to about 1 at the peak."""
        local = time.localtime(moment)
        hour = local.tm_hour + local.tm_min / 60

        def peak(at: float, width: float) -> float:
            return math.exp(-(((hour - at) / width) ** 2))

        usual = 0.5 * peak(13, 4)
        if local.tm_wday < 5:
            usual = max(0.35 * peak(13, 5), 0.95 * peak(8.3, 1.3), peak(17.4, 1.7))
        after_s = moment - self.start - 240
        extra = (
            math.exp(-((after_s / 2400) ** 2))
            if after_s < 0
            else 0.65 + 0.35 * math.cos(math.tau * after_s / 3600)
        )
        return max(usual * (1 + 0.08 * math.sin(local.tm_yday * 2.4)), extra)


class Trip(NamedTuple):
    """The `metres` driven at each of the `times`, and the state that follows each."""

    path: "Path"
    times: np.ndarray
    metres: np.ndarray
    states: list[str]

    def fixes(self, every_s: int) -> Iterator[tuple[Fix, str]]:
        """With the true state at each."""
        at = np.arange(math.ceil(self.times[0] / every_s) * every_s, self.times[-1], every_s, dtype=float)
        before, driven, after = (np.interp(at + shift_s, self.times, self.metres) for shift_s in (-3, 0, 3))
        lats, lons = (np.interp(driven, self.path.metres, axis).round(6) for axis in self.path.positions.T)
        headings = self.path.headings[np.searchsorted(self.path.metres[1:-1], driven)]
        columns = at, ((after - before) / 6 * 3.6).round(1), lats, lons, headings
        fixes = itertools.starmap(Fix, zip(*(column.tolist() for column in columns), strict=True))
        return zip(
            fixes, (self.states[step - 1] for step in np.searchsorted(self.times, at, "right")), strict=True
        )


class Path(NamedTuple):
    """A route in one direction."""

    metres: np.ndarray
    positions: np.ndarray
    headings: np.ndarray
    queues: list[tuple[Corner, Corner] | None]  # That each step is in.


@functools.cache
def _path(route: str, way: int) -> Path:
    points = along(ROUTES[route][::way])
    steps = np.diff([metres(point) for point in points], axis=0)
    queued = {step: queue for queue in QUEUES for step in itertools.pairwise(along(queue))}
    return Path(
        np.cumsum([0, *np.hypot(*steps.T)]),
        np.array([position(point) for point in points]),
        (np.degrees(np.arctan2(*steps.T)) % 360).round() % 360,
        [queued.get(step) for step in itertools.pairwise(points)],
    )


def trips(town: Town, route: str, start: float, *, way: int = 1) -> Iterator[Trip]:
    """To and fro for ever, with a layover at each end."""
    chance, lane_opens = (
        random.Random(f"{route} {start % DAY_S} {start // DAY_S}"),
        town.day(BUS_LANE_DAYS_AGO),
    )
    while True:
        path, rush = _path(route, way), town.rush(start) * chance.uniform(0.88, 1.08)
        legs = []  # Seconds, metres and state.
        for step, (length_m, queue) in enumerate(
            zip(np.diff(path.metres).tolist(), path.queues, strict=True)
        ):
            free_kmh = kmh = CRUISING_KMH * (1 - 0.1 * rush) * chance.uniform(0.92, 1.08)
            if queue:
                strength = rush**3
                if queue == BUS_LANE:  # Before it opened, parked vans were in the way all day.
                    strength = 0.04 * rush if start > lane_opens else 0.25 + 0.6 * strength
                kmh = 1 / (1 / free_kmh + strength * (1 / QUEUES[queue] - 1 / free_kmh))
            state = "jam" if kmh < JAM_BELOW_KMH else "heavy" if kmh < HEAVY_BELOW_KMH else "light"
            creeping_kmh = min(max(kmh * 1.6, 9), free_kmh)  # A queue stops and goes.
            legs += [(3.6 * length_m / creeping_kmh, length_m, state)]
            legs += [(3.6 * length_m * (1 / kmh - 1 / creeping_kmh), 0, state)]
            if step % STOP_EVERY_STEPS == STOP_EVERY_STEPS // 2 and chance.random() < 0.3 + 0.4 * rush:
                legs.append((chance.uniform(6, 14), 0, state))
        legs.append((LAYOVER_S, 0, "parked"))
        seconds, lengths, states = zip(*legs, strict=True)
        yield (trip := Trip(path, np.cumsum([start, *seconds]), np.cumsum([0, *lengths]), list(states)))
        start, way = float(trip.times[-1]), -way


def station_corner(site: str) -> Corner:
    """On the eastbound carriageway."""
    return STATIONS[site], MOTORWAY_ROW


def station_km(site: str) -> float:
    """From the first station."""
    points = map(metres, along([(min(STATIONS.values()), MOTORWAY_ROW), station_corner(site)]))
    return round(sum(itertools.starmap(math.dist, itertools.pairwise(points))) / 1000, 2)


def motorway(town: Town, sites: list[str], start: float, interval_s: int) -> Iterator[Sample]:
    """The queue grows back from a lane drop after the last station but one."""
    noise, stuck_from = random.Random(start), town.day(STUCK_DAYS_AGO) + 10 * 3600
    behind = {site: STATIONS[LAST_QUEUED] - STATIONS[site] for site in sites}
    for moment in itertools.count(start, interval_s):
        rush = town.rush(moment)
        for site in sites:
            queued = min(max((rush - 0.62) * 24 - behind[site], 0) / 2.5, 1) if behind[site] >= 0 else 0
            lanes = []
            for lane in range(LANES):
                per_km = (1.5 + 17 * min(rush / 0.65, 1) + 32 * queued) * noise.uniform(0.9, 1.1)
                kmh = min(FREE_FLOW_KMH + 4 * (lane - 1) + noise.gauss(0, 2), (2150 - 12 * per_km) / per_km)
                lanes.append(Lane(round(per_km * kmh * interval_s / 3600), kmh, per_km * VEHICLE_KM))
            sample = Sample(site, moment, interval_s, tuple(lanes))
            is_stuck = site == STUCK_STATION and moment >= stuck_from
            yield altered(sample, FAULTS["stuck"], STUCK_LANE) if is_stuck else sample


def training_table(town: Town) -> str:
    """Three days of the motorway from before the history, to train its model on."""
    start, rows = town.day(HISTORY_DAYS + 3), ["time,site,flow_vph,speed_kmh"]
    samples = motorway(town, list(STATIONS), start, WINDOW_S)
    for one in itertools.takewhile(lambda one: one.time < town.day(HISTORY_DAYS), samples):
        count = sum(lane.vehicles or 0 for lane in one.lanes)
        speed_kmh = sum((lane.vehicles or 0) * (lane.speed_kmh or 0) for lane in one.lanes) / count
        rows.append(f"{format_time(one.time)},{one.site},{count * 3600 // WINDOW_S},{speed_kmh:.1f}")
    return "\n".join(rows)
