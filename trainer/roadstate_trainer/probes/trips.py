"""From a road's traced vehicles to trips, as a consumer's receiver would report them."""

import math

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.signal import lfilter

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.features import STATES
from roadstate_trainer.export import Floats
from roadstate_trainer.probes.roads import KMH_PER_MS

SHORTEST_S, LONGEST_S = 300, 1500
FAVOURED_STATES = (0, 1, 2, 1, 0, 1)
CITIES = ((13.8, 100.5), (48.1, 11.5), (41.8, -87.9), (-23.5, -46.6), (-37.8, 145.1), (28.6, 77.2))
METRES_PER_DEGREE_AT_EQUATOR = 111_320.0
YEAR_START, YEAR_S = 1_735_689_600, 365 * DAY_S


def draw_trips(traces: pl.DataFrame, rng: Generator) -> list[pl.DataFrame]:
    """Six vehicles as their receivers report them, somewhere and at some time of the year."""
    trips = _candidates(traces, rng)
    origin = rng.choice(CITIES) + rng.uniform(-0.05, 0.05, 2)
    start = YEAR_START + int(rng.integers(YEAR_S))
    return [receive(trip, origin, start, rng) for trip in _favoured(trips, rng)]


def draw_vehicles(traces: pl.DataFrame, rng: Generator) -> list[pl.DataFrame]:
    """Six vehicles as SUMO drove them."""
    return _favoured(_candidates(traces, rng), rng)


def _candidates(traces: pl.DataFrame, rng: Generator) -> list[pl.DataFrame]:
    """A third are switched on mid-road."""
    trips = []
    for trip in traces.partition_by("vehicle"):
        if len(trip) >= SHORTEST_S:
            skip = int(rng.integers(len(trip) - SHORTEST_S + 1) // 2) if rng.random() < 1 / 3 else 0
            trips.append(trip.slice(skip, LONGEST_S))
    return trips


def _favoured(trips: list[pl.DataFrame], rng: Generator) -> list[pl.DataFrame]:
    """Up to six, favouring those rich in each state in turn."""
    shares = np.array([np.bincount(trip["state"].to_numpy(), minlength=3) / len(trip) for trip in trips])
    unused, drawn = np.ones(len(trips)), []
    for state in FAVOURED_STATES[: len(trips)]:
        weights = unused * (shares[:, state] ** 3 + 1e-4)
        pick = rng.choice(len(trips), p=weights / weights.sum())
        unused[pick] = 0
        drawn.append(trips[pick])
    return drawn


def drift(sigma: float, memory_s: float, count: int, rng: Generator) -> Floats:
    """A receiver's error, second by second."""
    kept, shocks = math.exp(-1 / memory_s), rng.normal(0, sigma, count)
    shocks[1:] *= math.sqrt(1 - kept**2)
    drifted: Floats = lfilter([1], [1, -kept], shocks)
    return drifted


def receive(trip: pl.DataFrame, origin: Floats, start: int, rng: Generator) -> pl.DataFrame:
    """A drifting position, Doppler noise with glitches, and short dropouts, which are missing rows."""
    count, noisiness = len(trip), rng.uniform(0.6, 1.6)

    def error(sigma: float, memory_s: float) -> Floats:
        return drift(sigma * noisiness, memory_s, count, rng)

    glitches = (rng.random(count) < 0.003) * rng.normal(0, 1.5, count)
    along, across = trip["speed_ms"].to_numpy() + error(0.18, 2) + glitches, error(0.18, 2)
    east, north = ((trip[axis].to_numpy() + error(2.5, 40)) / METRES_PER_DEGREE_AT_EQUATOR for axis in "xy")
    heading = trip["heading"].to_numpy() + np.degrees(np.arctan2(across, along))
    is_heard = np.ones(count, bool)
    for second in np.flatnonzero(rng.random(count - 20) < 1 / 600):
        is_heard[second + 1 : second + rng.integers(3, 10)] = False
    columns = {
        "time": pl.from_epoch(start + trip["second"]).dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "lat": (origin[0] + north).round(6),
        "lon": (origin[1] + east / math.cos(math.radians(origin[0]))).round(6),
        "speed_kmh": (KMH_PER_MS * np.hypot(along, across)).round(1),
        "heading": heading.round().astype(int) % 360,
        "label": np.array(STATES)[trip["state"].to_numpy()],
    }
    return pl.DataFrame(columns).filter(is_heard)
