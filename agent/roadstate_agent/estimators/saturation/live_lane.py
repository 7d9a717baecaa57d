"""A lane as the agent follows it: when its queues and faults start and end."""

from typing import Any

from roadstate_agent.contract.records import Record
from roadstate_agent.estimators.events import Episode, event_record
from roadstate_agent.estimators.saturation.cycles import (
    LOGGED_FAULTS,
    NEAR_FROM,
    NO_DATA,
    OVER_ABOVE,
    PASSING_REASONS,
    Cycle,
)
from roadstate_agent.estimators.saturation.features import History
from roadstate_agent.estimators.saturation.forecast import Forecaster
from roadstate_agent.estimators.saturation.health import NEVER_SEEN_GREENS
from roadstate_agent.estimators.saturation.lanes import Lane, SaturationSettings
from roadstate_agent.estimators.saturation.loops import FAULT_EXPIRES_S

QUEUE_GREENS = 3
RECOVERY_GREENS = 2
RED_EXPECTED_GREENS = 5  # After so many without one, the input no longer shows the red.


class LiveLane(Lane):
    """A lane with its forecast and its events."""

    def __init__(self, site: str, settings: SaturationSettings, history: History) -> None:
        super().__init__(site, settings)
        self.history = history
        self.heard_at = 0.0
        self.model_id = ""
        self.forecaster: Forecaster | None = None
        self.queue = Episode("queue", start_after=QUEUE_GREENS, end_after=QUEUE_GREENS)
        self.outage = Episode("fault", start_after=NEVER_SEEN_GREENS, end_after=RECOVERY_GREENS)
        self.outage_reason: str | None = None
        self.fault_before_restart: str | None = None  # One that the controller logged, and will not repeat.
        self._outage_began = 0.0
        self._greens_since_red = RED_EXPECTED_GREENS
        self._was_held = False

    def with_old_fault(self, cycle: Cycle) -> Cycle:
        """The green, unmeasured if the fault from before the restart still holds."""
        has_expired = cycle.has_switched and cycle.time - self._outage_began > FAULT_EXPIRES_S
        if cycle.tells_faults or has_expired:
            self.fault_before_restart = None
            return cycle
        return cycle._replace(count=None, reason=self.fault_before_restart)

    def events(self, record: Record, has_switched: bool = False, is_silent: bool = False) -> list[Record]:
        """Those that follow from its newest record."""
        records = []
        if not self.outage.active:
            self.outage_reason, self._outage_began = self.fault, self.heard_at
        # A green or two that could not be measured are no fault of the detector; any other is, at once.
        is_certain = self.fault and (is_silent or self.fault not in PASSING_REASONS)
        if event := self.outage.update(self.fault is not None, NEVER_SEEN_GREENS if is_certain else 1):
            records.append(event_record(record, event, reason=self.outage_reason))
        is_queued = self._is_queued(record, has_switched)
        if is_queued is not None and (
            event := self.queue.update(is_queued, QUEUE_GREENS if is_silent else 1)
        ):
            records.append(event_record(record, event))
        return records

    def saved(self) -> list[Any]:
        """What must outlive a restart, for `restore`, through JSON."""
        episodes = [self.queue.active, self.outage.active, self.outage_reason, self._greens_since_red]
        return [
            self.heard_at,
            self._outage_began,
            self.fault,
            episodes,
            self._health.saved(),
            self.meter.saved(),
        ]

    def restore(self, saved: list[Any]) -> None:
        """Goes on from what `saved` gave."""
        heard_at, began, self.fault, episodes, health, meter = saved
        self.heard_at, self._outage_began = float(heard_at), float(began)
        self.queue.active, self.outage.active, self.outage_reason, since_red = episodes
        self._greens_since_red = int(since_red)
        fault = self.outage_reason if self.fault == NO_DATA else self.fault
        self.fault_before_restart = fault if fault in LOGGED_FAULTS.values() else None
        self._health.restore(health)
        self.meter.restore(meter)

    def _is_queued(self, record: Record, has_switched: bool) -> bool | None:
        """Whether this green left a queue behind. None if it cannot tell."""
        if self.fault:
            return None if self.fault in PASSING_REASONS and not self.outage.active else False
        if "split_failure" in record:
            # A loop that has stuck fails every split, so of greens in which nothing moves only one counts.
            was_held, self._greens_since_red = self._was_held and not has_switched, 0
            self._was_held = record["green_occupancy"] == 1 and record.get("count") == 0
            return None if was_held and self._was_held else bool(record["split_failure"])
        if self._greens_since_red < RED_EXPECTED_GREENS:
            self._greens_since_red += 1
            return None
        # A queue lasts until the lane has room to spare again.
        saturation: float = record["saturation"]
        return saturation >= NEAR_FROM if self.queue.active else saturation > OVER_ABOVE
