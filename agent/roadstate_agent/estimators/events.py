"""Turns a condition that may flicker into one start event and one end event."""

from roadstate_agent.contract.records import Record


class Episode:
    """A queue or a fault. It starts once its condition has held for `start_after` without a break, and ends
    once it has been absent for `end_after`. Both count observations, or whatever `weight` measures.
    """

    __slots__ = ("_end_after", "_kind", "_run", "_start_after", "active")

    def __init__(self, kind: str, *, start_after: float, end_after: float) -> None:
        self._kind = kind
        self._start_after = start_after
        self._end_after = end_after
        self._run = 0.0
        self.active = False

    def update(self, holds: bool, weight: float = 1) -> str | None:
        """The event that this observation causes, such as `queue_start`. Skip one that cannot tell."""
        if holds == self.active:
            self._run = 0.0
            return None
        self._run += weight
        if self._run < (self._end_after if self.active else self._start_after):
            return None
        self.active, self._run = holds, 0.0
        return f"{self._kind}_{'start' if holds else 'end'}"


def event_record(record: Record, event: str, **fields: object) -> Record:
    """The event that goes with a state record. Fields that are None are left out."""
    return record | {"event": event} | {name: value for name, value in fields.items() if value is not None}
