"""Tells a broken loop from a quiet or a blocked lane."""

from typing import Any

from roadstate_agent.estimators.saturation.cycles import NO_DATA, Cycle

# A lane is dead once it has missed this many vehicles at its recent rate, within these numbers of greens.
DEAD_VEHICLES = 120
DEAD_GREENS = (10, 240)
NEVER_SEEN_GREENS = 20
RATE_WEIGHT = 0.1
# A blocked exit, or close traffic on a long loop, can hold it for several greens.
STUCK_GREENS = 8
STUCK_FROM = 95
FROZEN_GREENS = 30
# No lane passes more than a vehicle a second.
CHATTER_MARGIN = 5


class LoopHealth:
    """What one lane's recent greens say of its detector."""

    __slots__ = ("_empty", "_held", "_last", "_rate", "_repeats")

    def __init__(self) -> None:
        self._rate: float | None = None
        self._empty = self._held = self._repeats = 0
        self._last: tuple[float, float | None] | None = None

    def fault(self, cycle: Cycle, saturation: float) -> str | None:
        """One of REASONS or None, given each green in turn."""
        count, reason = cycle.count, cycle.reason
        if reason and reason != NO_DATA:
            return reason
        if not saturation and not count:
            self._empty += 1
            self._held, self._last = 0, None
            return "dead" if self._is_dead() else reason
        if cycle.saturation is None and count and count > cycle.green_s + CHATTER_MARGIN:
            return "chatter"
        vehicles = saturation * cycle.green_s / 200 if count is None else count
        rate = vehicles if self._rate is None else self._rate
        if self._empty and self._rate:
            rate *= (1 - RATE_WEIGHT) ** self._empty
        self._rate, self._empty = rate + RATE_WEIGHT * (vehicles - rate), 0
        if cycle.has_switched:
            self._held, self._last = 0, None
            return None
        is_held = count is not None and count <= 1 and saturation >= STUCK_FROM
        # Where its edges were seen, a loop that was free for a moment has not stuck.
        self._held = self._held + 1 if is_held and cycle.green_occupancy in (None, 1) else 0
        before, self._last = self._last, (saturation, count)
        self._repeats = self._repeats + 1 if self._last == before else 1
        return "stuck" if self._held >= STUCK_GREENS or self._repeats >= FROZEN_GREENS else None

    def saved(self) -> list[Any]:
        """For `restore`, through JSON."""
        return [self._rate, self._empty, self._held, self._repeats, self._last]

    def restore(self, saved: list[Any]) -> None:
        """Goes on from what `saved` gave."""
        rate, empty, held, repeats, last = saved
        self._rate = None if rate is None else float(rate)
        self._empty, self._held, self._repeats = int(empty), int(held), int(repeats)
        self._last = None if last is None else (last[0], last[1])

    def _is_dead(self) -> bool:
        if not self._rate:
            return self._empty >= NEVER_SEEN_GREENS
        fewest, most = DEAD_GREENS
        return self._empty >= fewest and (self._empty >= most or self._empty >= DEAD_VEHICLES / self._rate)
