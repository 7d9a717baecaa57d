"""Bytes in, observations out, no I/O. A protocol is the module of its name, which sets `PROTOCOL`.

Every protocol gives the same observations however its input is cut into chunks, counts what it cannot
use instead of raising, and keeps a bounded buffer.
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from roadstate_agent.contract.units import find_timezone
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.plugins import load_module
from roadstate_agent.support.settings import NoSettings

Observation = TypeVar("Observation")

MAX_LINE_BYTES = 4096


@dataclass(frozen=True, kw_only=True)
class ZoneSettings:
    """The key of a protocol whose stamps may be local times."""

    timezone: str | None = None

    def __post_init__(self) -> None:
        find_timezone(self.timezone)


class Protocol(ABC, Generic[Observation]):
    """What a device speaks. `tasks` are those whose estimators take its observations."""

    Settings: ClassVar[type[Any]] = NoSettings
    tasks: ClassVar[tuple[str, ...]]
    # Set by a protocol whose device speaks only when asked.
    poll_interval_s: float | None = None

    def __init__(self, settings: Any = None, clock: Clock | None = None) -> None:
        """`clock` is given for live input only; a replayed file never depends on today's date."""
        self.settings = settings or self.Settings()
        self.clock = clock
        self.counts: Counter[str] = Counter()

    @abstractmethod
    def feed(self, data: bytes) -> list[Observation]:
        """The observations that these bytes complete."""

    def finish(self) -> list[Observation]:
        """The input has ended or the link has broken: gives what is complete and drops the rest."""
        return []

    def poll(self) -> bytes:
        """The next request to the device."""
        return b""

    def diagnosis(self) -> str | None:
        """What is wrong with the bytes that are arriving, and the fix; None if nothing is."""
        return None


class LineProtocol(Protocol[Observation]):
    """A protocol of text lines, ended by CR, LF or both."""

    _partial = b""

    @abstractmethod
    def parse(self, line: bytes) -> list[Observation]:
        """One line that is not empty. A ValueError counts it as bad."""

    def feed(self, data: bytes) -> list[Observation]:
        *lines, partial = (self._partial + data + b".").splitlines()  # The dot keeps an empty last one.
        # One byte over the limit is enough to refuse the line when its end comes.
        self._partial = partial[:-1][: MAX_LINE_BYTES + 1]
        observations: list[Observation] = []
        for line in lines:
            if len(line) > MAX_LINE_BYTES:
                self.counts["long_lines"] += 1
            elif line.strip():
                try:
                    observations += self.parse(line)
                except (ValueError, OverflowError):
                    self.counts["bad_lines"] += 1
        return observations

    def finish(self) -> list[Observation]:
        if self.clock:  # On a broken link the last line may be cut short and still parse.
            self._partial = b""
        return self.feed(b"\n")


def find_protocol(name: str) -> type[Protocol[Any]]:
    """Refuses an unknown name, with the nearest known one."""
    protocol: type[Protocol[Any]] = load_module(__name__, name, kind="protocol").PROTOCOL
    return protocol
