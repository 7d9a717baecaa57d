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

# Seed 2 makes the roads that the models are tested on, and must never be trained on.
SIX_TRIPS = tuple(Scenario(1, number) for number in range(62))
ALL_TRACES = (
    *(Scenario(7310, number) for number in range(40)),
    *(Scenario(7310, number, "mixed") for number in range(8)),
    *(Scenario(7310, number, "centre") for number in range(16)),
)
# For each state: they lean the decisions, to keep false congestion within its bounds.
WEIGHTS, JUDGE_WEIGHTS = (1.15, 1.0, 0.5), (1.0, 1.3, 1.1)
JUDGE_UNITS = (32, 16)
SHORTEST_S, LONGEST_S = 200, 1500
DAYS = 24
ROAD_APART_DEGREES = 0.5
SEED = 0


class Road(NamedTuple):
    """The trips of one scenario. `quiet` is empty where only six trips of the rush were kept."""

    kind: str
    rush: list[Stretch]
    quiet: list[Stretch]

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Road":
        if "trip" in table.columns:
            return cls(table["road"][0], [Stretch.of(trip) for trip in table.partition_by("trip")], [])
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
    """Cars as SUMO drove them and a crawl; in town also buses, in the rush and on a free road."""
    pasts = motorways if road.is_town else []
    for copy in range(32 if road.quiet else 12):
        trip = road.rush[copy % len(road.rush)] if not road.quiet else _any_of(road.rush, rng)
        trip = _joined_late(trip, rng) if road.quiet and rng.random() < 1 / 3 else trip
        yield varied(trip, road.rush, pasts, rng), Receiver.drawn(rng) if copy % 2 else Receiver()
    free = road.quiet or [trip for trip in road.rush if (trip.classes == LIGHT).mean() > 0.9]
    queue = crawl(road.rush, rng)
    if free:  # A queue ends, and the state must end with it.
        queue = queue.then(_joined_late(_any_of(free, rng), rng).part(slice(120)))
        yield slowed(_any_of(free, rng), rng), Receiver.drawn(rng)
    yield queue, Receiver.drawn(rng)
    if not road.is_town:
        return
    trips = [Habits.drawn(rng).applied(_any_of(road.rush, rng), rng) for _ in range(4)]
    trips = [varied(trip, road.rush, pasts, rng) for trip in trips]
    if free:
        *buses, last = (Habits.drawn(rng).applied(_any_of(free, rng), rng) for _ in range(12))
        trips += [slowed(last, rng), *(varied(_joined_late(bus, rng), free, pasts, rng) for bus in buses)]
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


def smooth_drives(roads: Sequence[Road]) -> Iterator[Drive]:
    """Even paces, and receivers that smooth their noise away."""
    rng = np.random.default_rng(SEED)
    for number, road in enumerate(roads):
        trips = [_any_of(road.rush, rng), crawl(road.rush, rng), *(even(road.rush, rng) for _ in range(3))]
        for copy, trip in enumerate(trips):
            receiver = Receiver.drawn(rng)._replace(noisiness=rng.choice([0, 0, 1]))
            yield receiver.drive(trip, f"smooth-{number}-{copy}", rng)


def first_drive_examples(roads: Sequence[Road]) -> fitting.Examples:
    """Each road has its own random numbers, so that a change to one leaves the others alone."""
    motorways = [trip for road in roads if road.kind == "motorway" for trip in road.rush]
    free = [trip for trip in motorways if (trip.classes == LIGHT).all()]

    def drives() -> Iterator[Drive]:
        for number, road in enumerate(track(roads, "first drives")):
            rng = np.random.default_rng([SEED, number])
            for copy, (trip, receiver) in enumerate(_first_drives(road, free, rng)):
                yield receiver.drive(trip, f"{number}-{copy}", rng)
        yield from smooth_drives(roads)

    return fitting.take_examples("network", drives(), CongestionSettings(), thins=False)


def judge_examples(roads: Sequence[Road]) -> fitting.Examples:
    """The agent's own memory learns each route, and the judge's features are taken once it knows it."""

    def drives() -> Iterator[Drive]:
        for number, road in enumerate(track([road for road in roads if road.quiet], "known roads")):
            rng = np.random.default_rng([SEED, number])
            for route in range(2):
                yield from _days(road, 2 * number + route, bool(route) and road.is_town, rng)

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
    kinds = [road.kind for road in roads if road.quiet or not is_judge]
    counts = {kind: kinds.count(kind) for kind in sorted(set(kinds))}
    origin = {"data": "simulated with SUMO", "roads": counts}
    settings = fitted.settings | ({} if is_judge else {"slowdowns": True})
    return replace(fitted, trained_on=origin | fitted.trained_on, settings=settings)
