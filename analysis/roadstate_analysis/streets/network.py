"""A prepared map. Everything on it is a range of metres along `links`: a link, a way and a stretch alike."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from roadstate_analysis.streets.geometry import Array, Lines, Plane, running, spread

# Costs are in metres of detour. A driver goes this far round to avoid a right angle, or turning back.
RIGHT_ANGLE_M = 30.0
TURNING_BACK_M = 150.0
SHARPEST = np.radians(160)
HEADING_M = 12.0  # A line's direction at its end is taken over this length, since kerbs are drawn rounded.


class Pieces(NamedTuple):
    """One-way lines from junction to junction. `table` has the `source` and `target` node of each."""

    plane: Plane
    lines: Lines
    table: pl.DataFrame


class Turns(NamedTuple):
    """The ways on from each line, in order of `before`."""

    before: Array
    after: Array
    angle: Array


def turns_between(lines: Lines, source: Array, target: Array) -> Turns:
    """Every pair of a line and one that starts where it ends."""
    by_source = np.argsort(source, kind="stable").astype(np.int32)
    first = running(np.bincount(source, minlength=target.max() + 1))
    before, place = spread(first[target + 1] - first[target])
    after = by_source[first[target][before] + place]
    starts, ends = lines.edges[:-1], lines.edges[1:]
    reach = np.minimum(HEADING_M, (ends - starts) / 2)
    leaving = np.angle(lines.at(starts + reach) - lines.points[lines.first[:-1]]).astype(np.float32)
    arriving = np.angle(lines.points[lines.first[1:] - 1] - lines.at(ends - reach)).astype(np.float32)
    angle = np.abs((leaving[after] - arriving[before] + np.pi) % (2 * np.pi) - np.pi)
    return Turns(before.astype(np.int32), after, angle)


def turn_costs(angle: Array) -> Array:
    """A slight bend costs next to nothing."""
    return np.where(angle > SHARPEST, TURNING_BACK_M, RIGHT_ANGLE_M * (1 - np.cos(angle)))


@dataclass(frozen=True)
class Streets:
    """Links are one-way and have no junction inside. Those of one street follow one another."""

    plane: Plane
    links: Lines
    cost_per_m: Array  # Of each link: above 1 where drivers would rather not go.
    turns: Turns
    ways: pl.DataFrame  # start, way, name
    stretches: pl.DataFrame  # start, name, from, to, is_street (and not a yard or a car park)
    stops: pl.DataFrame = field(default_factory=pl.DataFrame)  # name, lat, lon, is_terminus
    routes: pl.DataFrame = field(default_factory=pl.DataFrame)  # route, name
    timezone: str | None = None
    radius_m: float = 50.0  # A fix farther than this from every link is off the map.
    source: str = ""  # The file's name, for messages.
