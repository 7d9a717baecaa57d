"""What real trips have and SUMO's lack: a start, an end, a past, closures and crawls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from roadstate_agent.estimators.congestion.trace import STOPPED_BELOW_KMH
from roadstate_trainer.congestion.c45_tree import Integers
from roadstate_trainer.congestion.labels import UNLABELLED
from roadstate_trainer.congestion.scores import HEAVY, JAM, LIGHT
from roadstate_trainer.export import Floats
from roadstate_trainer.probes.roads import KMH_PER_MS

# The share of trips that get each variation.
AFTER_SAME_ROAD, AFTER_MOTORWAY, PULLING_AWAY = 0.15, 0.35, 0.1
CLOSED, PARKING = 0.06, 0.06
# Standard deviations of the logarithms of the factors on speed and time.
SPEED_SPREAD, TIME_SPREAD = 0.05, 0.08
BRAKING_KMH_PER_S = 4
# Such a crawl is congestion even on the slowest road.
CRAWL_KMH, JAM_BELOW_KMH = (4, 20), 11
CRAWL_S, CRAWL_UNLABELLED_S = 400, 50
EVEN_KMH, LOWEST_LIMIT_KMH = (4, 30), 19.3
LONGEST_YARD_S = 120
SLOWING, JAM_FACTOR, SLOWED_M, SLOWED_UNLABELLED_S = (2, 6), 3, (300, 900), 30


class Stretch(NamedTuple):
    """One entry a second."""

    speeds_kmh: Floats
    classes: Integers

    @classmethod
    def of(cls, trace: pl.DataFrame) -> "Stretch":
        """From SUMO's own trace."""
        return cls(trace["speed_ms"].to_numpy() * KMH_PER_MS, trace["state"].to_numpy())

    @classmethod
    def all_of(cls, kind: int, speeds_kmh: Floats) -> "Stretch":
        return cls(speeds_kmh, np.full(len(speeds_kmh), kind))

    def part(self, places: slice | Integers) -> "Stretch":
        return Stretch(self.speeds_kmh[places], self.classes[places])

    def then(self, other: "Stretch") -> "Stretch":
        """With a gentle change of speed between the two."""
        last, first = self.speeds_kmh[-1], other.speeds_kmh[0]
        change = np.linspace(last, first, int(abs(first - last) / BRAKING_KMH_PER_S))
        kind = self.classes[-1] if self.classes[-1] == other.classes[0] else UNLABELLED
        return Stretch(
            np.concatenate([self.speeds_kmh, change, other.speeds_kmh]),
            np.concatenate([self.classes, np.full(len(change), kind), other.classes]),
        )


def _standstill(kind: int, seconds: float) -> Stretch:
    return Stretch.all_of(kind, np.zeros(int(seconds)))


def _yard(rng: Generator) -> Stretch:
    """Creeping out of a car park or a depot, and waiting at its exit."""
    creep = Stretch.all_of(LIGHT, rng.uniform(6, 20) + rng.normal(0, 1, rng.integers(5, LONGEST_YARD_S)))
    creep.classes[CRAWL_UNLABELLED_S:] = UNLABELLED
    return _standstill(LIGHT, 2).then(creep).then(_standstill(LIGHT, rng.uniform(1, 20)))


def crawl(same_road: Sequence[Stretch], rng: Generator) -> Stretch:
    """Minutes at a low and even pace, with or without halts. SUMO's queues surge more than real ones need."""
    pace_kmh, noise_kmh = rng.uniform(*CRAWL_KMH), rng.choice([0, 0.3, 1])
    moving_s, halt_s = rng.uniform(5, 40), rng.choice([0, rng.uniform(3, 20), rng.uniform(10, 50)])
    queue = Stretch.all_of(JAM, np.full(1, pace_kmh))
    while len(queue.classes) < CRAWL_S:
        for speed_kmh, seconds in ((pace_kmh, moving_s), (0, halt_s)):
            if length := int(seconds * rng.uniform(0.7, 1.3)):
                queue = queue.then(Stretch.all_of(JAM, np.full(length, float(speed_kmh))))
    speeds_kmh = abs(queue.speeds_kmh + rng.normal(0, noise_kmh, len(queue.classes)))
    queue = Stretch.all_of(JAM if speeds_kmh.mean() < JAM_BELOW_KMH else HEAVY, speeds_kmh)
    queue.classes[:CRAWL_UNLABELLED_S] = UNLABELLED
    past = same_road[int(rng.integers(len(same_road)))]
    return past.part(slice(-rng.integers(60, 300), None)).then(queue) if rng.random() < 0.5 else queue


def even(same_road: Sequence[Stretch], rng: Generator) -> Stretch:
    """Minutes at one low speed: a crawl, or from the lowest limit up a slow zone."""
    pace_kmh = rng.uniform(*EVEN_KMH)
    kind = JAM if pace_kmh < JAM_BELOW_KMH else HEAVY if pace_kmh < LOWEST_LIMIT_KMH else LIGHT
    stretch = Stretch.all_of(kind, np.full(CRAWL_S, pace_kmh))
    stretch.classes[:CRAWL_UNLABELLED_S] = UNLABELLED
    past = same_road[int(rng.integers(len(same_road)))]
    return past.part(slice(-rng.integers(60, 300), None)).then(stretch) if rng.random() < 0.5 else stretch


def varied(
    trip: Stretch, same_road: Sequence[Stretch], free_motorways: Sequence[Stretch], rng: Generator
) -> Stretch:
    """SUMO's light trips are all short, so without a past a long history would itself mean congestion."""
    halts = np.flatnonzero((trip.classes == JAM) & (trip.speeds_kmh < STOPPED_BELOW_KMH))
    if len(halts) and rng.random() < CLOSED:
        halt, closure = rng.choice(halts), _standstill(JAM, rng.uniform(120, 800))
        trip = trip.part(slice(halt + 1)).then(closure).then(trip.part(slice(halt, None)))
    if trip.classes[-1] == LIGHT and rng.random() < PARKING:
        trip = trip.then(_standstill(LIGHT, 200))
    chance = rng.random()
    pasts = same_road if chance < AFTER_SAME_ROAD else free_motorways
    if pasts and chance < AFTER_SAME_ROAD + AFTER_MOTORWAY:
        trip = pasts[int(rng.integers(len(pasts)))].part(slice(-rng.integers(120, 600), None)).then(trip)
    if trip.classes[0] == LIGHT and rng.random() < PULLING_AWAY:
        trip = _yard(rng).then(trip)
    seconds = np.arange(0, len(trip.classes) - 1, rng.lognormal(0, TIME_SPREAD))
    speeds_kmh = np.interp(seconds, np.arange(len(trip.classes)), trip.speeds_kmh)
    return Stretch(speeds_kmh * rng.lognormal(0, SPEED_SPREAD), trip.classes[seconds.astype(int)])


def slowed(trip: Stretch, rng: Generator) -> Stretch:
    """A free trip with some hundred metres at a fraction of its speed, as behind roadworks."""
    metres, factor = trip.speeds_kmh.cumsum() / KMH_PER_MS, rng.uniform(*SLOWING)
    start_m = rng.uniform(0, 0.8 * metres[-1])
    is_slowed = (metres > start_m) & (metres < start_m + rng.uniform(*SLOWED_M))
    times = np.where(is_slowed, factor, 1).cumsum()
    places = times.searchsorted(np.arange(times[-1]))
    is_slow = is_slowed[places]
    classes = np.where(is_slow, JAM if factor > JAM_FACTOR else HEAVY, LIGHT)
    classes[np.flatnonzero(is_slow)[:SLOWED_UNLABELLED_S]] = UNLABELLED
    return Stretch(trip.speeds_kmh[places] / np.where(is_slow, factor, 1), classes)
