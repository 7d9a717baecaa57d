"""What a detector station observes."""

from typing import NamedTuple

from roadstate_agent.support.errors import UserError
from roadstate_agent.support.names import is_name

DEFAULT_SITE = "station"
MAX_SITES = 2000
MAX_SITE_CHARACTERS = 64
MAX_LANES = 16
MAX_COUNT = 100_000  # In one sample. More is a garbled number.
MAX_INTERVAL_S = 3600
MAX_TIME = 2**33
WHOLE_ROAD = ("all", "total", "sum")  # What is written in place of a lane, for all of them.


class Lane(NamedTuple):
    """One lane's traffic in one interval."""

    vehicles: int | None
    speed_kmh: float | None
    occupancy: float | None


NO_DATA = Lane(None, None, None)


class Sample(NamedTuple):
    """Each lane's traffic in the interval that starts at `time`."""

    site: str
    time: float
    interval_s: float
    lanes: tuple[Lane, ...]
    is_total: bool = False  # Its one entry is the sum of any number of lanes.


class Window(NamedTuple):
    """The whole station's traffic from `time`: added up from samples, or a row of an agency's history."""

    site: str
    time: float
    window_s: float
    flow_vph: float | None
    speed_kmh: float | None
    occupancy: float | None = None
    lanes: int | None = None
    lanes_ok: int | None = None
    speed_estimated: bool = False
    reason: str | None = None  # Why the window cannot be trusted.
    faults: tuple[str | None, ...] = ()  # Each lane's, if any lane has one.


def is_site(name: str) -> bool:
    """Whether the name can be a station's."""
    return is_name(name, MAX_SITE_CHARACTERS)


def check_site(name: str | None) -> None:
    """For a setting."""
    if name is not None and not is_site(name):
        raise UserError(f"a site's name has 1 to {MAX_SITE_CHARACTERS} printable characters, found {name!r}")


def check_interval(interval_s: float | None) -> None:
    """For a setting."""
    if interval_s is not None and not 1 <= interval_s <= MAX_INTERVAL_S:
        raise UserError(f"interval_s: must be from 1 to {MAX_INTERVAL_S}, found {interval_s:g}")
