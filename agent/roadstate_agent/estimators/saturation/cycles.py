"""What every saturation protocol gives: one lane in one cycle."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from roadstate_agent.contract.records import Record, format_time
from roadstate_agent.contract.tasks import TASKS
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.support.names import is_name, name_key

STATES = TASKS["saturation"].states
NEAR_FROM = 85
OVER_ABOVE = 100
# A split has failed if the loop was occupied for this share of the green and of the red's first seconds,
# as in the atspm package.
FAILED_FROM = 0.8
RED_WATCHED_S = 5.0
TERMINATIONS = ("gap_out", "max_out", "force_off")
MAX_SITES = 2000
MAX_SITE_LENGTH = 100
# The largest value of each number of a Cycle, in its order.
LIMITS = {
    "green_s": DAY_S,
    "cycle_s": DAY_S,
    "count": 50_000,
    "saturation": 1000,
    "converted_flow": 50_000,
    "unoccupied_s": DAY_S,
    "green_occupancy": 1,
    "red_occupancy": 1,
}
# The headers of the plain table, in the order of a Cycle.
TABLE_COLUMNS = {
    "site": ("site", "lane"),
    "time": ("time", "timestamp"),
    **{name: (name,) for name in (*LIMITS, "termination", "reason")},
}
# Why a green could not be measured, though its detector may be sound.
NO_DATA, LOST_EVENTS = PASSING_REASONS = "no_data", "lost_events"
# The faults that a controller logs of a detector, by their codes.
LOGGED_FAULTS = {84: "detector_fault", 85: "watchdog", 86: "open_loop", 87: "shorted_loop", 88: "erratic"}
REASONS = ("dead", "stuck", "chatter", *PASSING_REASONS, *LOGGED_FAULTS.values())

lane_key = lru_cache(maxsize=2 * MAX_SITES)(name_key)


class PhaseGreen(NamedTuple):
    """One green of a controller's phase, with all its lanes together."""

    controller: str
    phase: int
    time: float
    green_s: float
    is_partial: bool  # Its start or its end was not logged.
    terminations: Sequence[str]
    green_occupancy: float | None
    red_occupancy: float | None
    # When vehicles passed the advance detectors, since the green before. None if no such detector is heard.
    arrivals: Sequence[float] | None
    lanes: Sequence[str]  # Those that the occupancies rest on.

    def as_sent(self) -> Record:
        """As an entry of a record's `phases`."""
        sent = {
            "controller": self.controller,
            "phase": self.phase,
            "time": format_time(self.time),
            "green_s": self.green_s,
            "is_partial": self.is_partial or None,
            "terminations": self.terminations or None,
            "green_occupancy": self.green_occupancy,
            "red_occupancy": self.red_occupancy,
        }
        if self.arrivals is not None:
            sent["arrivals_s"] = [round(time - self.time, 3) for time in self.arrivals]
        return {name: value for name, value in sent.items() if value is not None}


class Cycle(NamedTuple):
    """Has a `saturation`, or the `unoccupied_s` and `count` to measure it from, a `reason`, or no green."""

    site: str
    time: float
    green_s: float
    cycle_s: float | None
    count: float | None  # type: ignore[assignment]
    saturation: float | None = None
    converted_flow: float | None = None
    unoccupied_s: float | None = None
    green_occupancy: float | None = None
    red_occupancy: float | None = None
    termination: str | None = None
    reason: str | None = None  # Why the input itself cannot measure this green.
    # What the feed's own clock read, counted like `time`. None for a feed that keeps UTC.
    local_time: float | None = None
    # The lanes that share a cycle. None stands for the part of `site` before its first hyphen.
    junction: str | None = None
    # The loop was seen to go on or off since the green before, so it is not stuck, whatever its values.
    has_switched: bool = False
    # False until a controller logs a fault of the detector, or its end: one may date from before our start.
    tells_faults: bool = True
    # False while more lanes of the same cycle follow in the same list. Their forecasts may use each other.
    ends_block: bool = True
    # The controller's greens that have ended since a lane last carried any.
    phases: Sequence[PhaseGreen] = ()


def is_site_name(text: str) -> bool:
    """Line noise must not make a lane."""
    return is_name(text, MAX_SITE_LENGTH)


def state_of(saturation: float) -> str:
    """`under`, `near` or `over`."""
    return STATES[0 if saturation < NEAR_FROM else 1 if saturation <= OVER_ABOVE else 2]
