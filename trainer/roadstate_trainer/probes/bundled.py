"""The recipes of the two bundled models: that of a first drive, and the judge of a known road."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.estimator import CongestionEstimator
from roadstate_agent.estimators.congestion.lateness import LatenessFeatures
from roadstate_agent.estimators.congestion.settings import CongestionSettings
from roadstate_trainer.congestion import fitting
from roadstate_trainer.congestion.labels import UNLABELLED
from roadstate_trainer.congestion.recorders import JudgeRecorder, Recorder
from roadstate_trainer.congestion.samples import Drive, take_samples
from roadstate_trainer.congestion.scores import LIGHT
from roadstate_trainer.congestion.validation import Folds
from roadstate_trainer.export import Fitted
from roadstate_trainer.probes.habits import Habits
from roadstate_trainer.probes.receivers import Receiver
from roadstate_trainer.probes.scenarios import Scenario
from roadstate_trainer.probes.variations import Stretch, crawl, even, slowed, varied
from roadstate_trainer.progress import track

# Seeds 1 and 2 make the roads that the models are tuned and tested on, and must never be trained on.
SCENARIOS = tuple(
    Scenario(7310, number, kind)
    for kind, count in {"plain": 160, "mixed": 8, "centre": 16}.items()
    for number in range(count)
)
# For each state: they lean the decisions, to keep false congestion within its bounds.
WEIGHTS, JUDGE_WEIGHTS = (1.45, 1.0, 0.35), (1.15, 1.0, 0.35)
JUDGE_UNITS = (32, 16)
SHORTEST_S, LONGEST_S = 200, 1500
DAYS = 24
ROAD_APART_DEGREES = 0.5
SEED = 0


class Road(NamedTuple):
    """The trips of one scenario."""

    kind: str
    rush: list[Stretch]
    quiet: list[Stretch]

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Road":
        traces = [
            trace.head(LONGEST_S) for trace in table.partition_by("vehicle") if len(trace) >= SHORTEST_S
        ]
        rush, quiet = ([Stretch.of(t) for t in traces if t["is_quiet"][0] == each] for each in (False, True))
        return cls(table["road"][0], rush, quiet)

    @property
    def is_town(self) -> bool:
        return self.kind in ("arterial", "centre")


def _any_of(trips: Sequence[Stretch], rng: Generator) -> Stretch:
    return trips[int(rng.integers(len(trips)))]


def _joined_late(trip: Stretch, rng: Generator) -> Stretch:
    return trip.part(slice(int(rng.integers(len(trip.classes) // 2)), None))


def _first_drives(road: Road, motorways: list[Stretch], rng: Generator) -> Iterator[tuple[Stretch, Receiver]]:
    """Cars as SUMO drove them, crawls and even paces; in town also buses, in the rush and on a free road."""
    pasts = motorways if road.is_town else []

    def car() -> Stretch:
        trip = _any_of(road.rush, rng)
        return _joined_late(trip, rng) if rng.random() < 1 / 3 else trip

    def bus(trips: list[Stretch]) -> Stretch:
        return Habits.drawn(rng).applied(_any_of(trips, rng), rng)

    yield from ((car(), Receiver()) for _ in range(10))
    for trip in (car(), crawl(road.rush, rng), even(road.rush, rng), even(road.rush, rng)):
        yield trip, Receiver.drawn(rng)._replace(noisiness=rng.choice([0, 0, 1]))  # Some smooth it away.
    trips = [varied(car(), road.rush, pasts, rng) for _ in range(10)]
    # A queue ends, and the state must end with it.
    trips.append(crawl(road.rush, rng).then(_joined_late(_any_of(road.quiet, rng), rng).part(slice(120))))
    trips.append(slowed(_any_of(road.quiet, rng), rng))
    if road.is_town:
        trips += [varied(bus(road.rush), road.rush, pasts, rng) for _ in range(2)]
        trips += [varied(_joined_late(bus(road.quiet), rng), road.quiet, pasts, rng) for _ in range(8)]
    yield from ((trip, Receiver.drawn(rng)) for trip in trips)


def _days(road: Road, place: int, has_habits: bool, rng: Generator) -> Iterator[Drive]:
    """One vehicle on one route, day after day. Some routes are nearly always congested."""
    habits, receiver = Habits.drawn(rng) if has_habits else None, Receiver.drawn(rng)
    receiver = receiver._replace(step_s=max(receiver.step_s, 3))  # The memory reads no more than that.
    rush_share = rng.uniform(0.15, 0.5) if habits else rng.uniform(0.25, 1)
    bearing = rng.uniform(0, math.tau)
    for day in range(DAYS):
        is_rush = rng.random() < rush_share
        trip = _any_of(road.rush if is_rush else road.quiet, rng)
        trip = habits.applied(trip, rng) if habits else trip
        trip = slowed(trip, rng) if not is_rush and rng.random() < 0.15 else trip
        lon = place * ROAD_APART_DEGREES
        yield receiver.drive(trip, f"{place}-{day}", rng, start=day * DAY_S, lon=lon, bearing=bearing)


def first_drive_examples(roads: Sequence[Road]) -> fitting.Examples:
    """Each road has its own random numbers, so that a change to one leaves the others alone."""
    motorways = [trip for road in roads if road.kind == "motorway" for trip in road.rush]
    free = [trip for trip in motorways if (trip.classes == LIGHT).all()]

    def drives() -> Iterator[Drive]:
        for number, road in enumerate(track(roads, "first drives")):
            rng = np.random.default_rng([SEED, number])
            for copy, (trip, receiver) in enumerate(_first_drives(road, free, rng)):
                yield receiver.drive(trip, f"{number}-{copy}", rng)

    return fitting.take_examples("network", drives(), CongestionSettings(), thins=False)


def judge_examples(roads: Sequence[Road]) -> fitting.Examples:
    """The agent's own memory learns each route, and the judge's features are taken once it knows it."""

    def drives() -> Iterator[Drive]:
        for number, road in enumerate(track(roads, "known roads")):
            rng = np.random.default_rng([SEED, number])
            for route in range(1 + road.is_town):
                yield from _days(road, 2 * number + route, bool(route), rng)

    estimator = CongestionEstimator(fitting.blank_model("network"))
    estimator.classifier, estimator.judge = Recorder(()), (recorder := JudgeRecorder())
    samples = take_samples(estimator, drives())
    samples.labels[~samples.has_row] = UNLABELLED  # The first days are no test of the judge.
    return fitting.examples_of(samples, LatenessFeatures.units, recorder.rows())


def fit(examples: fitting.Examples, roads: Sequence[Road], *, is_judge: bool) -> Fitted:
    """Its scores and its calibration come from two halves of the trips, each fitted to the other."""
    trips = examples.samples.trips[examples.samples.has_row]
    is_early, is_labelled = trips * 12 // (trips[-1] + 1) % 2 == 0, examples.is_labelled
    halves = [(is_labelled & ~half, half) for half in (is_early, ~is_early)]
    weights = np.array(JUDGE_WEIGHTS if is_judge else WEIGHTS)[examples.known]
    size = {"hidden": JUDGE_UNITS} if is_judge else {}
    with threadpool_limits(1):
        folds = Folds("two halves of the roads", halves)
        fitted = fitting.fit_network(examples, folds, weights=weights, seed=SEED, **size).fitted
    kinds = [road.kind for road in roads]
    counts = {kind: kinds.count(kind) for kind in sorted(set(kinds))}
    origin = {"data": "simulated with SUMO", "roads": counts}
    settings = fitted.settings | ({} if is_judge else {"slowdowns": True})
    return replace(fitted, trained_on=origin | fitted.trained_on, settings=settings)
