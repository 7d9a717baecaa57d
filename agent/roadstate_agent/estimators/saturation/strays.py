"""Keeps one wrong date from putting a lane in another year."""

from collections import Counter

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.saturation.cycles import Cycle

FAR_S = DAY_S


class Strays:
    """Cycles that leap far from the last wait for the next. If those return, the leap was a wrong stamp."""

    def __init__(self) -> None:
        self._time: float | None = None
        self._doubted: list[Cycle] = []

    def passed(self, cycles: list[Cycle], counts: Counter[str]) -> list[Cycle]:
        """Takes the cycles of one stamp, and gives those that are now believed."""
        if not cycles:
            return cycles
        is_near = self._time is None or abs(cycles[0].time - self._time) <= FAR_S
        if self._doubted and not is_near:
            believed = self.finish()
            self._time = believed[0].time
            return believed + self.passed(cycles, counts)
        if not is_near:
            self._doubted = cycles
            return []
        if self._doubted:
            counts["stray_cycles"] += len(self.finish())
        self._time = cycles[0].time
        return cycles

    def finish(self) -> list[Cycle]:
        """Gives what was waiting."""
        doubted, self._doubted = self._doubted, []
        return doubted
