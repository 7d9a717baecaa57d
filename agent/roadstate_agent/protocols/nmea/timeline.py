"""Keeps one wrong stamp from harming its neighbours, in input that cannot be sorted because it is live."""

from collections import Counter

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.fix import NO_TIME
from roadstate_agent.estimators.congestion.track import Reading
from roadstate_agent.support.clock import Clock

SLACK_S = 10
CONFIRMING = 2
CONFIRMING_A_DATE = 5  # A wrong date may last for some sentences.


class Timeline:
    """A reading whose time leaps waits for the next ones, unless as much time has really passed."""

    def __init__(self, counts: Counter[str], clock: Clock | None) -> None:
        self._counts = counts
        self._clock = clock
        self._last: float | None = None
        self._last_at = self._step_s = 0.0
        self._held: list[Reading] = []

    def take(self, readings: list[Reading]) -> list[Reading]:
        """Those that can be believed by now."""
        believed: list[Reading] = []
        now = self._clock.monotonic() if self._clock else 0.0
        for reading in readings:
            if reading[0] == NO_TIME and self._clock:
                believed.append(reading)
                continue
            for passed in self._decide(reading, now):
                self._step_s = min(abs(passed[0] - (self._last or passed[0])), 6 * SLACK_S)
                self._last, self._last_at = passed[0], now
                believed.append(passed)
        return believed

    def finish(self) -> list[Reading]:
        """With nothing after it to go by, a leap is believed if it goes forward and not by whole days."""
        held, self._held = self._held, []
        if held and self._last is not None:
            leap_s = held[0][0] - self._last
            if not 0 < leap_s < 30 * DAY_S or (leap_s > DAY_S / 2 and leap_s % DAY_S <= SLACK_S):
                self._counts["bad_times"] += len(held)
                return []
        return held

    def _decide(self, reading: Reading, now: float) -> list[Reading]:
        time, held, last = reading[0], self._held, self._last
        if self._follows(time, now):
            if not held:
                return [reading]
            # A fix between two gaps was sound after all, if it lies between its neighbours.
            between = [each for each in held if last is not None and last < each[0] < time]
            self._counts.update(["bad_times"] * (len(held) - len(between)))
            self._held = []
            return [*between, reading]
        if held and abs(time - held[-1][0]) <= SLACK_S:
            held.append(reading)
            is_far = last is not None and abs(time - last) > DAY_S / 2
            if len(held) < (CONFIRMING_A_DATE if is_far else CONFIRMING):
                return []
            self._held = []
            return held
        self._held = [reading]
        # Fixes that are far apart confirm each other by their order.
        if (
            held
            and 0 < time - held[-1][0] < DAY_S / 2
            and (last is None or abs(time - last) > time - held[-1][0])
        ):
            return held
        self._counts.update(["bad_times"] * len(held))
        return []

    def _follows(self, time: float, now: float) -> bool:
        if self._last is None:  # A system clock is often behind, but then one more fix settles it.
            return not self._held and (not self._clock or time < self._clock.wall() + DAY_S)
        step_s = time - self._last
        return -SLACK_S < step_s <= SLACK_S + self._step_s or abs(step_s - (now - self._last_at)) <= SLACK_S
