"""The places of the road memory: squares of 60 m, each with four headings, in tiles of 16 by 16.

A cell is one number, whose low bits are its place in its tile. Stored memories hold these numbers.
"""

import functools
import math

from roadstate_agent.contract.geodesy import METRES_PER_DEGREE, turn

CELL_M = 60
TILE_SIDE = 16
PLACE_BITS = 10
_ROWS_PER_DEGREE = METRES_PER_DEGREE / CELL_M
_ORIGIN = 1 << 19  # More cells than lie between Greenwich and the date line, so that none is negative.


@functools.lru_cache(1024)
def _columns_per_degree(tile_row: int) -> float:
    """The same for a whole row of tiles, so that their columns line up."""
    lat = (tile_row * TILE_SIDE - _ORIGIN) / _ROWS_PER_DEGREE
    return _ROWS_PER_DEGREE * max(math.cos(math.radians(lat)), 0.01)


def quarter_of(east: float, north: float) -> int:
    """The nearest of north, east, south and west, from 0 to 3."""
    if abs(north) >= abs(east):
        return 0 if north > 0 else 2
    return 1 if east > 0 else 3


def cell_at(lat: float, lon: float, quarter: int) -> int:
    """The cell of a vehicle that is here and heads this way."""
    row = int(lat * _ROWS_PER_DEGREE + _ORIGIN)
    column = int(turn(lon) * _columns_per_degree(row >> 4) + _ORIGIN)
    tile = (row >> 4) << 16 | column >> 4
    return tile << PLACE_BITS | (row & 15) << 6 | (column & 15) << 2 | quarter


def centre_of(cell: int) -> tuple[float, float]:
    """Latitude and longitude."""
    tile = cell >> PLACE_BITS
    row, column = (tile >> 16) << 4 | cell >> 6 & 15, (tile & 0xFFFF) << 4 | cell >> 2 & 15
    return (row + 0.5 - _ORIGIN) / _ROWS_PER_DEGREE, (column + 0.5 - _ORIGIN) / _columns_per_degree(row >> 4)
