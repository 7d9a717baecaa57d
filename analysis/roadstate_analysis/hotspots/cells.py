"""Without a map, a stretch is a hexagon of the H3 grid and one of eight directions."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from h3.api.basic_int import cell_to_latlng, latlng_to_cell

from roadstate_agent.contract.geodesy import METRES_PER_DEGREE
from roadstate_analysis.hotspots.stretches import STRETCHES, compass_point, direction_names
from roadstate_analysis.streets.geometry import Array, bounds, is_new, running, spread
from roadstate_analysis.streets.traces import SPARSEST_S, UNSEEN_M, Traces

RESOLUTION = 9  # Cells about 350 m across.
DIRECTION_BITS = 7  # H3 sets these in every cell of this resolution, so they are free to hold a direction.
SAMPLE_M, SAMPLE_DEGREES = 20.0, 1e-4
RETURN_M = 300.0  # A road along a cell's edge leaves it and returns. Within this distance, that is one pass.
STRAIGHTEST_TURN = 0.5  # A pass that gets less far than this share of its length has turned round.
DRAWN_M = 240.0


class Crossings(NamedTuple):
    """Stays in cells, between places among the fixes. Several may belong to one pass."""

    stretch: Array
    entered: Array
    left: Array
    pass_: Array
    odometer: Array  # At each fix.
    is_matched: Array  # Of each fix.


def cell_stretch(cell: int, direction: int) -> int:
    """The id of a cell's stretch. Directions count clockwise from north."""
    return cell & ~DIRECTION_BITS | direction


def describe_cells(ids: Iterable[int]) -> pl.DataFrame:
    """As `STRETCHES`. The line is an arrow through the cell's centre."""
    stretch = np.fromiter(ids, np.int64)
    centres = [cell_to_latlng(cell) for cell in (stretch | DIRECTION_BITS).tolist()]
    lat, lon = np.reshape(centres, (-1, 2)).T
    bearing, ends = (
        (stretch & DIRECTION_BITS) * np.pi / 4,
        np.array([-0.5, 0.5]) * DRAWN_M / METRES_PER_DEGREE,
    )
    columns = {
        "stretch": stretch,
        "name": "Area",
        "direction": direction_names(stretch & DIRECTION_BITS),
        "lat": lat.round(6),
        "lon": lon.round(6),
        "lats": (lat[:, None] + np.outer(np.cos(bearing), ends)).round(6).tolist(),
        "lons": (lon[:, None] + np.outer(np.sin(bearing) / np.cos(np.radians(lat)), ends)).round(6).tolist(),
    }
    return pl.DataFrame({name: columns.get(name) for name in STRETCHES}, STRETCHES).head(len(stretch))


def cross_cells(traces: Traces, resting: Array) -> Crossings:
    """The vehicle is taken to drive straight from fix to fix, unless both the gap and the way are long."""
    is_followed = ~traces.starts_run[1:] & ((traces.seconds <= SPARSEST_S) | (abs(traces.steps) <= UNSEEN_M))
    moves = traces.moves * (is_followed & ~resting)
    counts = np.where(is_followed, np.abs(moves) // SAMPLE_M + 1, 0).astype(int)
    step, place = spread(counts)
    cell = _cells(traces, step, (place + 0.5) / counts[step])
    part = running(~is_followed | (resting & ~np.roll(resting, -1)))[step]  # A rest ends its pass.
    first, last = bounds(is_new(cell, part))
    entered, left = (step[at] + (place[at] + end) / counts[step[at]] for at, end in ((first, 0), (last, 1)))
    cell, part, fix = cell[first], part[first], np.arange(len(traces))
    odometer, track = running(np.abs(moves)), running(moves)
    came, went = np.interp(entered, fix, odometer), np.interp(left, fix, odometer)
    order = np.lexsort((cell, part))
    opens = is_new(cell[order], part[order])
    opens[1:] |= came[order][1:] - went[order][:-1] > RETURN_M
    pass_, groups = np.cumsum(opens) - 1, np.flatnonzero(opens)
    gone = np.add.reduceat((np.interp(left, fix, track) - np.interp(entered, fix, track))[order], groups)
    is_through = (np.abs(gone) > STRAIGHTEST_TURN * np.add.reduceat((went - came)[order], groups))[pass_]
    stretch = cell[order] & ~DIRECTION_BITS | compass_point(gone, 8)[pass_]
    stays = (column[is_through] for column in (stretch, entered[order], left[order], pass_))
    return Crossings(*stays, odometer, np.append(is_followed, False) | np.append(False, is_followed))  # type: ignore[call-arg]


def _cells(traces: Traces, step: Array, share: Array) -> Array:
    """Vehicles keep to the same roads, so H3 is asked once for each spot of some ten metres."""
    lats, lons = traces.places
    lat = lats[step] + share * np.diff(lats)[step]
    lon = lons[step] + share * ((np.diff(lons) + 180) % 360 - 180)[step] + 360
    spots = ((lat / SAMPLE_DEGREES).round().astype(np.int64) << 32) + (lon / SAMPLE_DEGREES).round().astype(
        np.int64
    )
    spots, spot = np.unique(spots, return_inverse=True)
    rows, columns = (part * SAMPLE_DEGREES for part in np.divmod(spots, 1 << 32))
    cells = [
        latlng_to_cell(*at, RESOLUTION) for at in zip(rows.tolist(), (columns - 360).tolist(), strict=True)
    ]
    return np.array(cells, np.int64)[spot]
