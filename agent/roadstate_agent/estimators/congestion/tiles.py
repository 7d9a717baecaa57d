"""A tile of the road memory as bytes: 32 for each cell, so that a city fits in a few megabytes."""

import base64
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from roadstate_agent.estimators.congestion.cells import PLACE_BITS

KEPT_PASSES = 24
_CELL = struct.Struct(f"<HHHH{KEPT_PASSES}s")
_MAX_BYTES = _CELL.size << PLACE_BITS


class History(NamedTuple):
    """What is known of one cell."""

    tick: int = 0  # When it last learnt a pass.
    rests: int = 0  # A bit for each of the last 16 visits: the vehicle stood here for minutes.
    approaches: int = 0  # Likewise: it crawled through here to such a rest.
    paces: bytes = b""  # A byte from 1 up for each pass, the oldest first.


class Tile:
    """The cells of about a square kilometre, by their place in it. Raises ValueError for other bytes."""

    __slots__ = ("_places", "data")

    def __init__(self, data: bytes = b"") -> None:
        if len(data) % _CELL.size or len(data) > _MAX_BYTES:
            raise ValueError("a tile of the road memory has the wrong size")
        self.data = bytearray(data)
        # As characters, which are as small as an array's numbers and far quicker to search.
        self._places = "".join([chr(cell[0]) for cell in _CELL.iter_unpack(data)])

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[tuple[int, History]]:
        for place, tick, rests, approaches, paces in _CELL.iter_unpack(self.data):
            yield place, History(tick, rests, approaches, paces.rstrip(b"\0"))

    def get(self, place: int) -> History | None:
        if (at := self._places.find(chr(place))) < 0:
            return None
        _, tick, rests, approaches, paces = _CELL.unpack_from(self.data, at * _CELL.size)
        return History(tick, rests, approaches, paces.rstrip(b"\0"))

    def put(self, place: int, history: History) -> None:
        if (at := self._places.find(chr(place))) >= 0:
            _CELL.pack_into(self.data, at * _CELL.size, place, *history)
        else:
            self._places += chr(place)
            self.data += _CELL.pack(place, *history)

    def as_text(self) -> str:
        """For a model's header."""
        return base64.b64encode(zlib.compress(self.data, 9)).decode()

    @classmethod
    def from_text(cls, text: str) -> "Tile":
        try:
            unpacker = zlib.decompressobj()
            data = unpacker.decompress(base64.b64decode(text, validate=True), _MAX_BYTES + 1)
        except zlib.error as error:
            raise ValueError(error) from None
        if not unpacker.eof:
            raise ValueError("a tile of the road memory is cut short, or too large")
        return cls(data)
