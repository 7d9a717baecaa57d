"""The PeMS feed: `station, lanes, (count, mph, occupancy 0-1000) for each lane, local time`.

A line covers 30 seconds. An empty or negative field is a missing value.
"""

import functools
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from roadstate_agent.contract.units import KMH_PER_MPH
from roadstate_agent.detectors import SiteTimes, ZoneSettings
from roadstate_agent.estimators.freeway.samples import (
    MAX_COUNT,
    MAX_LANES,
    Lane,
    Sample,
    check_interval,
    is_site,
)
from roadstate_agent.protocols import LineProtocol
from roadstate_agent.support.clock import Clock

STAMP_CHARACTERS = 19


@dataclass(frozen=True, kw_only=True)
class PemsSettings(ZoneSettings):
    """The keys of a PeMS stream."""

    interval_s: float = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        check_interval(self.interval_s)


class PemsFeed(LineProtocol[Sample]):
    """A line for each station and interval."""

    Settings = PemsSettings
    tasks = ("freeway",)

    def __init__(self, settings: Any = None, clock: Clock | None = None) -> None:
        super().__init__(settings, clock)
        self._times = SiteTimes(self.settings.timezone, clock)
        self._bad_before = 0

    def parse(self, line: bytes) -> list[Sample]:
        site, lane_count, *fields, stamp = line.decode("utf-8-sig" if line[0] > 127 else "ascii").split(",")
        site, stamp, width = site.strip(), stamp.strip(), int(lane_count)
        is_whole = len(fields) == 3 * width and len(stamp) >= STAMP_CHARACTERS
        if not is_whole or not 1 <= width <= MAX_LANES or not is_site(site):
            raise ValueError("not a feed line")
        values = map(_value, fields)
        lanes = [
            Lane(count, mph and mph * KMH_PER_MPH, occupancy and occupancy / 1000)
            for count, mph, occupancy in zip(values, values, values, strict=True)
        ]
        time = self._times.to_epoch(
            site, datetime.fromisoformat(stamp), advances=self.settings.interval_s >= 3600
        )
        self._bad_before = self.counts["bad_lines"]
        return [Sample(site, time, self.settings.interval_s, tuple(lanes))]

    def diagnosis(self) -> str | None:
        if self.counts["bad_lines"] - self._bad_before >= 3:
            return "lines arrive, but not those of a PeMS feed; check the baud rate and 'protocol'"
        return None


@functools.lru_cache(maxsize=1024)
def _value(field: str) -> int | None:
    value = int(field) if field.strip() else -1
    if value > MAX_COUNT:
        raise ValueError("out of range")
    return value if value >= 0 else None


PROTOCOL = PemsFeed
