"""The usual pace of each place and heading, from the last passes through it.

A model may bring a memory of its own, the seed. It is never mixed into what is stored: it only stands in for
the passes that a cell still lacks. So rolling a model back takes away all that it brought.
"""

import functools
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from roadstate_agent.estimators.congestion.cells import CELL_M, PLACE_BITS, centre_of
from roadstate_agent.estimators.congestion.privacy import PrivacyZone
from roadstate_agent.estimators.congestion.tiles import KEPT_PASSES, History, Tile
from roadstate_agent.models import Model

FORMAT_VERSION = 1  # Of the cells, the tiles and the paces' scale: on the card, and in a model.
DEVICE_CELLS = 120_000  # 3.8 MB: some 2,500 km of streets, driven both ways.
FLEET_CELLS = 1_000_000
MIN_PASSES = 5
MIN_RESTS = 2  # One may have been a blocked road.
# A young cell takes every pass. An older one spaces them out, so that one long jam cannot fill it.
TICK_S, FREE_PASSES, FILLING_TICKS, FULL_TICKS = 300, 8, 3, 9
QUICK_SHARE, TRIMMED_SHARE = 0.2, 0.1
MAX_USUAL_OVER_QUICK = 1.8  # Leaves room for stops and red lights, but not for a jam on most days.
OPEN_SEED_TILES = 256
# A pace, in seconds a metre, is a byte: steps of 3% up from 240 km/h.
_FASTEST_PACE, _CODES_PER_E = 0.015, 32
_PACES = [_FASTEST_PACE * math.exp(code / _CODES_PER_E) for code in range(254)]
_REST, _APPROACH = 254, 255
_PLACE = (1 << PLACE_BITS) - 1
_LESSON = struct.Struct("<QBH")  # The cell, a pace's code or one of the two above, and the tick.
_TILE, _LESSONS, _ZONES = b"T", b"L", b"Z"  # How each stored part begins.
_NOTHING = History()


class Usual(NamedTuple):
    """What to expect of a cell. The paces are in seconds a metre, and 0 until it has enough passes."""

    pace: float = 0.0
    quick_pace: float = 0.0  # That of its quicker passes.
    mean_pace: float = 0.0
    best_pace: float = 0.0
    is_rest: bool = False  # Vehicles park or lay over here.
    is_approach: bool = False  # They crawl through here on their way to do so.


UNKNOWN_CELL = Usual()


@functools.lru_cache(64)  # A cell is looked at several times as the vehicle nears it.
def usual_of(history: History) -> Usual:
    """The mean without the extremes, but never far above the quicker passes."""
    is_rest, is_approach = history.rests.bit_count() >= MIN_RESTS, history.approaches.bit_count() >= MIN_RESTS
    if (count := len(history.paces)) < MIN_PASSES:
        return Usual(is_rest=is_rest, is_approach=is_approach)
    paces, trimmed = [_PACES[code] for code in sorted(history.paces)], round(count * TRIMMED_SHARE + 0.01)
    quick = paces[int((count - 1) * QUICK_SHARE)]
    mean = sum(paces[trimmed:-trimmed]) / (count - 2 * trimmed)
    return Usual(min(mean, MAX_USUAL_OVER_QUICK * quick), quick, mean, paces[0], is_rest, is_approach)


def seed_of(model: Model) -> dict[str, str]:
    """The tiles that a model brings, as text by their numbers."""
    seed = model.settings.get("memory", {"format_version": FORMAT_VERSION, "tiles": {}})
    if seed["format_version"] != FORMAT_VERSION:
        raise ValueError("its road memory is of a later release; upgrade roadstate")
    tiles: dict[str, str] = seed["tiles"]
    return tiles


_open_tile = functools.lru_cache(OPEN_SEED_TILES)(Tile.from_text)


class RoadMemory:
    """Past `max_cells` it forgets the tiles that were driven longest ago."""

    def __init__(
        self, zones: Sequence[PrivacyZone] = (), *, max_cells: int = DEVICE_CELLS, is_stored: bool = False
    ) -> None:
        self.seed: dict[str, str] = {}
        self.cell_count = 0
        self._tiles: dict[int, Tile] = {}  # In the order in which they last learnt.
        self._zones = zones
        self.max_cells = max_cells
        self._lessons = bytearray() if is_stored else None

    def usual(self, cell: int) -> Usual:
        """What its own passes say, with the seed's for those that it lacks."""
        number, place = cell >> PLACE_BITS, cell & _PLACE
        own = tile.get(place) if (tile := self._tiles.get(number)) else None
        text = self.seed.get(str(number)) if self.seed else None
        if text and (given := _open_tile(text).get(place)):
            own = _filled(own, given) if own else given
        return usual_of(own) if own else UNKNOWN_CELL

    def learn(self, cell: int, pace: float, time: float) -> None:
        """One pass, in seconds a metre."""
        code = round(_CODES_PER_E * math.log(max(pace, _FASTEST_PACE) / _FASTEST_PACE))
        self._learn(cell, min(max(code, 1), _REST - 1), int(time // TICK_S) & 0xFFFF)

    def learn_rest(self, cells: Iterable[int], approach: Iterable[int]) -> None:
        """A vehicle has stood for minutes, after a crawl through the cells of `approach`."""
        for code, some in ((_REST, cells), (_APPROACH, approach)):
            for cell in sorted(set(some)):
                self._learn(cell, code, 0)

    def _learn(self, cell: int, code: int, tick: int) -> None:
        if self._zones and self._is_private(cell):
            return
        if self._apply(cell, code, tick) and self._lessons is not None:
            self._lessons += _LESSON.pack(cell, code, tick)

    def _apply(self, cell: int, code: int, tick: int) -> bool:
        number, place = cell >> PLACE_BITS, cell & _PLACE
        tile = self._tiles.get(number) or Tile()
        last, rests, approaches, paces = (old := tile.get(place)) or _NOTHING
        if code == _REST:
            rests = rests << 1 | 1
        elif code == _APPROACH:
            approaches = approaches << 1 | 1
        else:
            spacing = FULL_TICKS if len(paces) == KEPT_PASSES else FILLING_TICKS
            if len(paces) >= FREE_PASSES and min((tick - last) & 0xFFFF, (last - tick) & 0xFFFF) < spacing:
                return False
            last, rests, approaches = tick, rests << 1, approaches << 1
            paces = (paces + bytes([code]))[-KEPT_PASSES:]
        tile.put(place, History(last, rests & 0xFFFF, approaches & 0xFFFF, paces))
        self._tiles.pop(number, None)
        self._tiles[number] = tile
        self.cell_count += old is None
        while self.cell_count > self.max_cells:
            self.cell_count -= len(self._tiles.pop(next(iter(self._tiles))))
        return True

    def _is_private(self, cell: int) -> bool:
        lat, lon = centre_of(cell)
        return any(zone.is_near(lat, lon, CELL_M) for zone in self._zones)

    def cells(self) -> Iterator[tuple[int, History]]:
        """All that it has learnt itself."""
        for number, tile in self._tiles.items():
            for place, history in tile:
                yield number << PLACE_BITS | place, history

    def state(self) -> Iterator[bytes]:
        """The parts to store."""
        yield self._zones_part()
        for number, tile in self._tiles.items():
            yield _TILE + number.to_bytes(4) + tile.data

    def changes(self) -> bytes:
        """One more part, with what it has learnt since the last call."""
        if not self._lessons:
            return b""
        part, self._lessons = _LESSONS + self._lessons, bytearray()
        return part

    def restore(self, parts: Iterable[bytes]) -> bool:
        """Takes stored parts back. True if the privacy zones are new: what lay in them is then erased."""
        stored, zones = RoadMemory(max_cells=self.max_cells), b""
        for part in parts:
            if part.startswith(_TILE):
                stored._tiles[int.from_bytes(part[1:5])] = tile = Tile(part[5:])
                stored.cell_count += len(tile)
            elif part.startswith(_LESSONS):
                for lesson in _LESSON.iter_unpack(part[1:]):
                    stored._apply(*lesson)
            else:
                zones = part
        self._tiles, self.cell_count = stored._tiles, stored.cell_count
        if are_zones_new := zones != self._zones_part():
            self._erase_private()
        return are_zones_new

    def _erase_private(self) -> None:
        for number, tile in list(self._tiles.items()):
            self._tiles[number] = kept = Tile()
            for place, history in tile:
                if not self._is_private(number << PLACE_BITS | place):
                    kept.put(place, history)
            self.cell_count -= len(tile) - len(kept)
            if not kept:
                del self._tiles[number]

    def _zones_part(self) -> bytes:
        """Tells that the zones have changed. It holds no more of them than the edge of what is missing."""
        return _ZONES + repr([zone.hidden_circle for zone in self._zones]).encode()


def thinned(paces: bytes, count: int) -> bytes:
    """At most so many of some sorted paces, chosen evenly so that they keep their spread."""
    count = min(count, len(paces))
    return bytes([paces[(2 * at + 1) * len(paces) // (2 * count)] for at in range(count)])


def _filled(own: History, given: History) -> History:
    """The seed's rests count as visits that came before its own."""
    age = len(own.paces)
    rests, approaches = (given.rests << age | own.rests, given.approaches << age | own.approaches)
    paces = own.paces + thinned(given.paces, KEPT_PASSES - age)
    return History(0, rests & 0xFFFF, approaches & 0xFFFF, paces)
