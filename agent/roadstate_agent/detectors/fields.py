"""Lines with named fields, whatever their syntax. A field's name carries its unit, so none is guessed."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from typing import Any, Literal

from roadstate_agent.contract.units import HOUR_S, KMH_PER
from roadstate_agent.detectors import SiteTimes, ZoneSettings, checked_time
from roadstate_agent.detectors.gathering import Intervals, Vehicles
from roadstate_agent.estimators.freeway.samples import (
    DEFAULT_SITE,
    MAX_COUNT,
    MAX_INTERVAL_S,
    MAX_LANES,
    MAX_SITES,
    Lane,
    Sample,
    check_interval,
    is_site,
)
from roadstate_agent.estimators.freeway.sites import Spellings
from roadstate_agent.protocols import LineProtocol
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.names import name_key
from roadstate_agent.support.settings import refuse_unknown

SPEEDS = {f"speed_{unit}": KMH_PER[unit] for unit in ("kmh", "mph", "ms")}
OCCUPANCIES = {"occupancy": 1.0, "occupancy_pct": 0.01}
ON_TIMES = {"on_time_s": 1.0, "on_time_ms": 0.001}
FIELDS = [
    "time",
    "site",
    "direction",
    "lane",
    "lanes",
    "interval_s",
    "count",
    "flow_vph",
    *SPEEDS,
    *OCCUPANCIES,
    *ON_TIMES,
]
MISSING = {"", "-", "na", "n/a", "nan", "null", "none"}
EPOCH_MS_ABOVE = 1e11
EPOCH_S_ABOVE = 1e8  # A smaller number is more likely the time since the device started.

Row = dict[str, Any]
# A line's time, site, direction and lane; then an interval's length and traffic, or a vehicle's speed and
# on-time.
Reading = tuple[float, str, str, str | None, Any, Any]


@dataclass(frozen=True, kw_only=True)
class FieldSettings(ZoneSettings):
    """The keys of a CSV or JSON stream."""

    fields: dict[str, str] = field(default_factory=dict)  # Our name, and the device's for it.
    per_vehicle: bool = False
    interval_s: float | None = None
    stamped: Literal["start", "end"] = "start"
    date_format: str | None = None
    site: str = DEFAULT_SITE
    lanes: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_unknown(self.fields, FIELDS)
        check_interval(self.interval_s)
        if self.lanes is not None and not 1 <= self.lanes <= MAX_LANES:
            raise UserError(f"lanes: must be from 1 to {MAX_LANES}, found {self.lanes}")


class FieldLines(LineProtocol[Sample]):
    """Lines about an interval or a vehicle, of any number of stations."""

    tasks = ("freeway",)
    sorted_at_once = 0  # A reader of files sets it, to have so many lines held back and put in order.

    def __init__(self, settings: Any = None, clock: Clock | None = None) -> None:
        super().__init__(settings, clock)
        renamed = {_plain(theirs): ours for ours, theirs in self.settings.fields.items()}
        self._names = {_plain(name): name for name in FIELDS if name not in self.settings.fields} | renamed
        self._times = SiteTimes(self.settings.timezone, clock)
        self._sites: dict[str, Intervals | Vehicles] = {}
        self._mistake: str | None = None
        self._spellings = Spellings()
        self._directions: dict[str, str | None] = {}  # Each site's, or None once it has shown two.
        self._held: list[Reading] = []

    @abstractmethod
    def rows(self, text: str) -> Iterable[Row]:
        """The values in one line, under the names that `name_of` gives."""

    def name_of(self, theirs: str) -> str:
        """Our name for a device's field."""
        name = _plain(theirs)
        return self._names.get(name) or (f"unused {name}" if name in FIELDS else name)

    def is_name(self, theirs: str) -> bool:
        """Whether we know this field."""
        return _plain(theirs) in self._names

    def parse(self, line: bytes) -> list[Sample]:
        try:
            for row in self.rows(line.decode("utf-8-sig")):
                self._held.append(self._read(row))
                self._mistake = None
        except ValueError as error:
            self._count(error)
        return self._gathered() if len(self._held) > self.sorted_at_once else []

    def finish(self) -> list[Sample]:
        samples = super().finish() + self._gathered()
        return samples + [sample for site in self._sites.values() for sample in site.flush()]

    def diagnosis(self) -> str | None:
        return self._mistake

    def _count(self, error: ValueError) -> None:
        self._mistake = f"a line cannot be used: {error}"[:300]
        self.counts["bad_lines"] += 1

    def _gathered(self) -> list[Sample]:
        held, self._held, samples = self._held, [], []
        if self.sorted_at_once:
            held.sort(key=itemgetter(0))
        for time, site, direction, lane, first, second in held:
            name = f"{site}/{direction}" if direction and not self._directions.get(site) else site
            try:
                samples += (self._sites.get(name) or self._admit(name)).add(time, lane, first, second)
            except ValueError as error:
                self._count(error)
        return samples

    def _read(self, row: Row) -> Reading:
        if "speed" in row and not any(name in row for name in SPEEDS):
            raise ValueError('speed has no unit; set fields = { speed_kmh = "speed" } or speed_mph')
        name = str(row.get("site", self.settings.site)).strip()
        name, lane = self._spellings.of(name), str(row["lane"]).strip() if "lane" in row else None
        direction = name_key(str(row["direction"] or "")) if "direction" in row else ""
        if not is_site(f"{name}/{direction}" if direction else name) or not name:
            raise ValueError("its site has no usable name")
        if direction:
            self._meet(name, direction)
        speed = _scaled(row, SPEEDS)
        if self.settings.per_vehicle:
            return self._time(name, row), name, direction, lane, speed, _scaled(row, ON_TIMES)

        interval_s = _number(row, "interval_s") or self.settings.interval_s
        if "count" not in row and "flow_vph" not in row:
            raise ValueError("it has no count or flow_vph; name it in fields, or set per_vehicle = true")
        if not interval_s or not 1 <= interval_s <= MAX_INTERVAL_S:
            raise ValueError(f"set interval_s to the seconds that a line covers, up to {MAX_INTERVAL_S}")
        count, occupancy = (
            _scaled(row, {"count": 1, "flow_vph": interval_s / 3600}),
            _scaled(row, OCCUPANCIES),
        )
        if (occupancy or 0) > 1:
            raise ValueError(
                'occupancy is above 1; for percent, set fields = { occupancy_pct = "occupancy" }'
            )
        if (count or 0) > MAX_COUNT:
            raise ValueError(f"its count is above {MAX_COUNT}")
        # Hourly stamps do not go back when the clocks do: each lane's comes twice.
        time = (
            self._time(f"{name}/{direction}/{lane}", row, advances=True)
            if interval_s >= HOUR_S
            else self._time(name, row)
        )
        if self.settings.stamped == "end" or "time" not in row:
            time -= interval_s
        return (
            time,
            name,
            direction,
            lane,
            interval_s,
            Lane(None if count is None else round(count), speed, occupancy),
        )

    def _meet(self, site: str, direction: str) -> None:
        """A site with two directions is two stations."""
        if len(self._directions) >= 2 * MAX_SITES:
            self._directions.clear()
        if self._directions.setdefault(site, direction) not in (direction, None):
            self._directions[site] = None
            self._sites.pop(site, None)

    def _admit(self, name: str) -> Intervals | Vehicles:
        kind = Vehicles if self.settings.per_vehicle else Intervals
        if len(self._sites) >= MAX_SITES:
            del self._sites[min(self._sites, key=lambda other: self._sites[other].lines)]
            self.counts["too_many_sites"] += 1
        self._sites[name] = kind(name, self.settings.lanes)
        return self._sites[name]

    def _time(self, site: str, row: Row, *, advances: bool = False) -> float:
        if "time" not in row:
            if not self.clock or "time" in self.settings.fields:
                raise ValueError("it has no time; name it in fields")
            return self.clock.wall()
        text = str(row["time"]).strip()
        if self.settings.date_format:
            return self._times.to_epoch(
                site, datetime.strptime(text, self.settings.date_format), advances=advances
            )
        digits = text.replace(",", ".")
        if digits.replace(".", "", 1).isdecimal() and (number := float(digits)) > EPOCH_S_ABOVE:
            return checked_time(number / 1000 if number > EPOCH_MS_ABOVE else number)
        try:
            stamp = datetime.fromisoformat(
                text.upper().replace("/", "-") if ":" in text or "T" in text else ""
            )
        except ValueError:
            raise ValueError(f"the time {text!r} is not ISO 8601 or Unix time; set date_format") from None
        return self._times.to_epoch(site, stamp, advances=advances)


@functools.lru_cache(maxsize=128)
def _plain(name: str) -> str:
    """`Speed (km/h)` is `speed_kmh`, and `Occupancy %` is `occupancy_pct`."""
    return "".join(filter(str.isalnum, name.lower().replace("%", "pct")))


def _number(row: Row, name: str) -> float | None:
    """None for a missing value, which some devices write as a negative one."""
    value = row.get(name)
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        if value is None or str(value).strip().lower() in MISSING:
            return None
        raise ValueError(f"{name} is not a number") from None
    return number if 0 <= number < math.inf else None


def _scaled(row: Row, factors: dict[str, float]) -> float | None:
    for name, factor in factors.items():
        if name in row and (number := _number(row, name)) is not None:
            return number * factor
    return None
