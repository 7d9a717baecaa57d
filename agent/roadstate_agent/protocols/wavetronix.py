"""Wavetronix SmartSensor 105, polled for its latest interval.

A request is `Z0`, a four-digit address, `XD` and CR. The reply repeats that, and adds a payload, the sum of
its characters in four hex digits, and `~`. The payload is the interval's end, in seconds since 2000 UTC, and
for each lane its number, count, mph, occupancy out of 1024 and three class shares, all in hex. A sensor
that pushes its data may leave out `Z0` and the address.

The sensor's clock drifts, and may start again from 2000 after a power cut. `S4` and eight hex digits set it.
"""

import itertools
import re
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

from roadstate_agent.contract.units import DAY_S, HOUR_S, KMH_PER_MPH
from roadstate_agent.estimators.freeway.samples import (
    MAX_COUNT,
    MAX_INTERVAL_S,
    NO_DATA,
    Lane,
    Sample,
    check_interval,
)
from roadstate_agent.protocols import LineProtocol
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.errors import UserError

YEAR_2000 = 946_684_800
FULL_OCCUPANCY = 1024
TIME_DIGITS = 8
LANE_DIGITS = 29
MAX_SENSORS = 32
UNANSWERED_LIMIT = 3
USUAL_INTERVAL_S = 30
MAX_DRIFT_S = 60  # Beyond the interval and poll by which a stamp always lags.
SET_CLOCK_EVERY_S = 600  # At most, since a sensor may refuse.
NEVER_SET_BEFORE = 1_262_304_000  # 2010, for the sensor's clock.
EARLIEST_TRUE_TIME = 1_767_225_600  # 2026, for ours.
MAX_LEAD_S = 600
LONGEST_POWER_CUT_S = 365 * DAY_S
_REPLY = re.compile(rb"(?:Z0(\d{4})|^\s*)XD(?:(Empty|Invalid|Failure)|([0-9A-Fa-f]+)([0-9A-Fa-f]{4}))~?\s*$")
_SETTING = re.compile(rb"Z0\d{4}S4\w+~?\s*$")


@dataclass(frozen=True, kw_only=True)
class WavetronixSettings:
    """The keys of a Wavetronix stream."""

    addresses: tuple[int, ...] = (1,)
    site: str | None = None  # For a single sensor; otherwise each is named by its address.
    interval_s: float | None = None  # Otherwise found from the sensor's stamps.
    poll_s: float = 5.0
    set_clock: bool = True

    def __post_init__(self) -> None:
        check_interval(self.interval_s)
        if not 1 <= len(self.addresses) <= MAX_SENSORS or not all(0 <= at <= 9999 for at in self.addresses):
            raise UserError(f"addresses: give 1 to {MAX_SENSORS}, each from 0 to 9999")
        if self.site and len(self.addresses) > 1:
            raise UserError("site: names one sensor; several are named by their addresses")
        if not 0.01 <= self.poll_s <= MAX_INTERVAL_S:
            raise UserError(f"poll_s: must be from 0.01 to {MAX_INTERVAL_S}, found {self.poll_s:g}")


class Sensor:
    """What is known of one address."""

    def __init__(self) -> None:
        self.end: int | None = None
        self.steps: deque[int] = deque(maxlen=9)
        self.waiting: list[tuple[int, tuple[Lane, ...]]] = []  # Until the interval is known.
        self.unanswered = self.repeats = 0
        self.error: str | None = None
        self.needs_time = False
        self.shift_s = 0.0
        self.set_at = float("-inf")  # By our monotonic clock.


class Wavetronix(LineProtocol[Sample]):
    """The sensors on one link, asked in turn."""

    Settings = WavetronixSettings
    tasks = ("freeway",)

    def __init__(self, settings: Any = None, clock: Clock | None = None) -> None:
        super().__init__(settings, clock)
        self._sensors = {address: Sensor() for address in self.settings.addresses}
        self._turns = itertools.cycle(list(self._sensors))
        self.poll_interval_s = self.settings.poll_s / len(self._sensors)

    def poll(self) -> bytes:
        address = next(self._turns)
        sensor = self._sensors[address]
        if sensor.needs_time and self.clock and self.clock.monotonic() - sensor.set_at >= SET_CLOCK_EVERY_S:
            sensor.needs_time, sensor.set_at = False, self.clock.monotonic()
            self.counts["clock_settings"] += 1
            return b"Z0%04dS4%08X\r" % (address, round(self.clock.wall()) - YEAR_2000)
        sensor.unanswered += 1
        return b"Z0%04dXD\r" % address

    def parse(self, line: bytes) -> list[Sample]:
        # Our own request, echoed by a two-wire bus; or the answer to a setting, which the next stamp shows.
        if line.endswith(b"XD") or _SETTING.search(line):
            return []
        if not (reply := _REPLY.search(line, max(line.rfind(b"Z0"), 0))):
            raise ValueError("not a reply")
        if not reply[1] and len(self.settings.addresses) > 1:
            raise ValueError("it does not say which sensor it is from")
        address, error, payload = int(reply[1] or self.settings.addresses[0]), reply[2], reply[3]
        if not error and sum(payload) & 0xFFFF != int(reply[4], 16):
            self.counts["bad_checksums"] += 1
            return []
        if self.clock and address not in self._sensors:
            raise ValueError("from a sensor that was not asked")
        sensor = self._sensors.setdefault(address, Sensor())
        sensor.unanswered, sensor.error = 0, error.decode() if error else None
        if error:
            self.counts["error_replies"] += 1
            return []
        end, lanes = YEAR_2000 + int(payload[:TIME_DIGITS], 16), _read_lanes(payload[TIME_DIGITS:])
        before, sensor.end = sensor.end, end
        if end == before:
            sensor.repeats += 1
            return []
        if before and 0 < abs(end - before) <= MAX_INTERVAL_S:
            sensor.steps.append(abs(end - before))
        ended = [*sensor.waiting[-1:], (end, lanes)]
        interval_s = self.settings.interval_s or _commonest(sensor.steps)
        sensor.waiting = [] if interval_s else ended
        if not interval_s:
            return []
        site, shift_s = self.settings.site or str(address), self._check_clock(sensor, end, interval_s)
        return [Sample(site, end + shift_s - interval_s, interval_s, lanes) for end, lanes in ended]

    def _check_clock(self, sensor: Sensor, end: float, interval_s: float) -> float:
        """Asks for a wrong clock to be set. Gives the seconds that mend a stamp from one that never was."""
        if not self.clock or (now := self.clock.wall()) < EARLIEST_TRUE_TIME:
            return 0
        lead_s, lag_s = end - now, interval_s + self.settings.poll_s + MAX_DRIFT_S
        # A Pi without a network starts from the time at which it stopped, so a sensor that leads it may be
        # right. It is not if it leads by little, by whole hours as local time does, or by years.
        is_local = (MAX_DRIFT_S - lead_s) % HOUR_S <= lag_s + MAX_DRIFT_S
        is_ahead = lead_s > MAX_DRIFT_S and (is_local or not MAX_LEAD_S < lead_s < LONGEST_POWER_CUT_S)
        sensor.needs_time = self.settings.set_clock and (is_ahead or -lead_s > lag_s)
        if end >= NEVER_SET_BEFORE:
            return 0
        if abs(end + sensor.shift_s - now) > 2 * interval_s + self.settings.poll_s:
            sensor.shift_s = (now - end) // interval_s * interval_s
        return sensor.shift_s

    def diagnosis(self) -> str | None:
        for address, sensor in self._sensors.items():
            if sensor.unanswered > UNANSWERED_LIMIT:
                return f"sensor {address} gives no valid answer; check the wiring, baud rate and 'addresses'"
            if sensor.error:
                return f"sensor {address} answers '{sensor.error}'; check that it stores interval data"
            if sensor.waiting and sensor.repeats * self.settings.poll_s > USUAL_INTERVAL_S:
                return f"sensor {address} has given one interval so far; set interval_s to use it at once"
        return None


def _commonest(steps: deque[int]) -> int:
    """A missed reply makes a step longer, so a tie goes to the shortest."""
    return Counter(sorted(steps)).most_common(1)[0][0] if steps else 0


def _read_lanes(digits: bytes) -> tuple[Lane, ...]:
    if not digits or len(digits) % LANE_DIGITS:
        raise ValueError("a lane is cut short")
    lanes = {}
    for at in range(0, len(digits), LANE_DIGITS):
        number, count, mph, occupancy = (
            int(digits[at + start : at + end], 16) for start, end in ((0, 1), (1, 9), (9, 13), (13, 17))
        )
        lanes[number] = (
            Lane(count, mph * KMH_PER_MPH, occupancy / FULL_OCCUPANCY) if count <= MAX_COUNT else NO_DATA
        )
    return tuple([lanes[number] for number in sorted(lanes)])


PROTOCOL = Wavetronix
