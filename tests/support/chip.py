"""A simulated GPIO chip. Put its `request_lines` in the place of `gpiod.request_lines`."""

import errno
import os
import time
from collections import deque
from collections.abc import Iterable
from typing import Self

from gpiod import EdgeEvent, LineSettings
from gpiod.line import Value

EDGES_PER_READ = 64


class FakeChip:
    def __init__(self, *, closed: Iterable[int] = ()) -> None:
        self.closed = set(closed)
        self.settings: LineSettings | None = None
        self.plugged = True
        self._lines: tuple[int, ...] = ()
        self._edges: deque[EdgeEvent] = deque()

    def switch(self, line: int, closed: bool) -> None:
        if closed != (line in self.closed):
            self.closed ^= {line}
            kind = EdgeEvent.Type.RISING_EDGE if closed else EdgeEvent.Type.FALLING_EDGE
            if line in self._lines:
                self._edges.append(EdgeEvent(kind.value, time.monotonic_ns(), line, 0, 0))

    def request_lines(self, path: str, config: dict[tuple[int, ...], LineSettings], **_: object) -> Self:
        self._require_chip()
        ((self._lines, self.settings),) = config.items()
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lines = ()
        self._edges.clear()

    def get_values(self, lines: Iterable[int]) -> list[Value]:
        self._require_chip()
        return [Value.ACTIVE if line in self.closed else Value.INACTIVE for line in lines]

    def wait_edge_events(self, timeout: float) -> bool:
        return bool(self._edges)

    def read_edge_events(self) -> list[EdgeEvent]:
        return [self._edges.popleft() for _ in range(min(len(self._edges), EDGES_PER_READ))]

    def _require_chip(self) -> None:
        if not self.plugged:
            raise OSError(errno.ENODEV, os.strerror(errno.ENODEV))
