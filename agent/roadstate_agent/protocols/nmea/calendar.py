"""Puts a date to a time of day. Only RMC and ZDA carry one."""

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.fix import EARLIEST_LIVE_TIME
from roadstate_agent.support.clock import Clock

ROLLOVER_S = 1024 * 7 * DAY_S
# A system clock may be behind, but a date that lands further ahead of it than this was no rollover.
MAX_CLOCK_LAG_S = 5 * 365 * DAY_S
MAX_STEP_S = 60
NEAR_MIDNIGHT_S = 5


class Calendar:
    """Gives times in seconds since 1970."""

    def __init__(self, clock: Clock | None) -> None:
        self._clock = clock
        self.latest: float | None = None
        self.was_told = False
        # False until a sentence gives the date, and again after a gap, which may have lasted days.
        self.is_sure = False

    def dated(self, midnight: int, seconds: float) -> float:
        """For a sentence that has a date."""
        time = midnight + seconds
        if self._clock and time < EARLIEST_LIVE_TIME:
            time = _without_rollover(time, self._clock.wall())
        is_near_midnight = not NEAR_MIDNIGHT_S < seconds < DAY_S - NEAR_MIDNIGHT_S
        # Some receivers turn the date a moment before or after the time of day.
        if is_near_midnight and self.is_sure and abs(abs(time - (self.latest or 0)) - DAY_S) < MAX_STEP_S:
            time = self.nearest(seconds)
        self.latest = time
        self.is_sure = self.was_told = True
        return time

    def undated(self, seconds: float) -> float:
        """For one that has none."""
        time = self.nearest(seconds)
        if self.was_told and abs(time - (self.latest or 0)) > MAX_STEP_S:
            self.is_sure = False
        self.latest = time
        return time

    def nearest(self, seconds: float) -> float:
        """Within half a day of the latest time. With no date at all: of the system clock, or in 1970."""
        near = self._clock.wall() if self._clock and not self.was_told else self.latest
        return seconds if near is None else seconds + round((near - seconds) / DAY_S) * DAY_S


def _without_rollover(time: float, now: float) -> float:
    """GPS counts weeks in ten bits, so old firmware falls back by 1,024 of them."""
    corrected = EARLIEST_LIVE_TIME + (time - EARLIEST_LIVE_TIME) % ROLLOVER_S
    return corrected if corrected < max(now, EARLIEST_LIVE_TIME) + MAX_CLOCK_LAG_S else time
