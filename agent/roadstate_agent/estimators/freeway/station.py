"""One station's windows as state records and events."""

from roadstate_agent.contract.records import CODES, UNKNOWN, Record, format_time
from roadstate_agent.estimators.events import Episode, event_record
from roadstate_agent.estimators.freeway.classify import PROVISIONAL_CONFIDENCE, Provisional, Verdict, rule_of
from roadstate_agent.estimators.freeway.free_flow import ASSUMED_KMH, FreeFlow, is_crawl
from roadstate_agent.estimators.freeway.health import EMPTY_ROAD, NO_FAULTS, STANDSTILL, StationHealth
from roadstate_agent.estimators.freeway.lanes import LIGHT_OCCUPANCY
from roadstate_agent.estimators.freeway.levels import TOP_FLOWING_LEVEL
from roadstate_agent.estimators.freeway.samples import Window
from roadstate_agent.estimators.freeway.sites import entry_for
from roadstate_agent.estimators.freeway.smoothing import Smoother
from roadstate_agent.models import Model

WITHOUT_VEHICLES: dict[str, Verdict] = {
    EMPTY_ROAD: ("free", 1, PROVISIONAL_CONFIDENCE),
    STANDSTILL: ("congested", 7, 0.9),
}
LANE_FAULTS = ("no_hits", "locked_on")
SURE_FAULTS = ("silent", "locked_on")
START_WINDOWS = 2
END_WINDOWS = 3
VALID_WINDOWS = 3
PROVISIONAL = "provisional"
NO_VERDICT: Verdict = (UNKNOWN, 0, 0.0)

Event = tuple[str, str | None, int | None]  # Its name, and a fault's reason and lane.
# The verdict, the reason for having none, whether congestion is unusual, and the events.
Judgement = tuple[Verdict, str | None, bool | None, tuple[Event, ...]]


def _episode(kind: str) -> Episode:
    return Episode(kind, start_after=START_WINDOWS, end_after=END_WINDOWS)


class Station:
    """Asks whether each window can be believed, then what state it shows."""

    KEPT = ("judged_until",)

    def __init__(self, free_flow_kmh: float | None, *, per_vehicle: bool) -> None:
        """`free_flow_kmh` is for the provisional rule; without it, that is learnt."""
        self.faults: dict[int | None, str] = {}  # By lane from 1; None is the whole station.
        self.judged_until = 0.0
        self.model_id = PROVISIONAL
        self.rule = Provisional(free_flow_kmh or ASSUMED_KMH)
        self._given_kmh = free_flow_kmh
        self._per_vehicle = per_vehicle
        self._model: Model | None = None
        self.learnt = FreeFlow()
        self.health = StationHealth()
        self.smoother = Smoother()
        self.queue = _episode("queue")
        self._was_congested = False
        self._faults: dict[int | None, Episode] = {}

    def judge(self, window: Window, model: Model | None) -> Judgement:
        """What `records` puts into words. A trainer that only counts states stops here."""
        if model is not self._model:
            self._use(model, window.site)
        self.judged_until = window.time + window.window_s
        verdict, reason, is_unusual = self._verdict(window), None, None
        if isinstance(verdict, str):
            reason, verdict = verdict, NO_VERDICT
        events: tuple[Event, ...] = ()
        is_congested = verdict[0] == "congested"
        if is_congested and self.rule.usual_week:
            is_unusual = self.rule.usual_week.is_unusual(window.time, window.speed_kmh or 0)
        if is_congested or self._was_congested or self.queue.active:
            events, self._was_congested = self._queue_events(verdict, window), is_congested
        if reason or window.faults or self._faults:
            events += self._fault_events(reason, window.faults)
        return verdict, reason, is_unusual, events

    def records(self, window: Window, model: Model | None) -> list[Record]:
        """The window's state record, then any events. Built in place, since a replay makes millions."""
        (state, level, confidence), reason, is_unusual, events = self.judge(window, model)
        site, time, window_s, flow, speed, occupancy, lanes, lanes_ok, is_estimated, _, _ = window
        if not flow and not speed:  # Nothing passed: a measurement only if the station is believed.
            flow, speed = None if reason else flow, 0.0 if state == "congested" else None
        window_s = round(window_s)
        record: Record = {
            "time": format_time(time),
            "valid_for_s": VALID_WINDOWS * window_s,
            "state": state,
            "code": CODES.get(state, 0),
            "confidence": round(confidence * 1000.0) / 1000,
            "model": self.model_id,
        }
        if reason:
            record["reason"] = reason
        record["site"] = site
        if level:
            record["level"] = level
        if flow is not None:
            record["flow_vph"] = round(flow)
        if speed is not None:
            record["speed_kmh"] = round(speed * 10.0) / 10  # In a third of the time of round(speed, 1).
        if occupancy is not None:
            record["occupancy"] = round(occupancy * 10_000.0) / 10_000
        if lanes is not None:
            record["lanes"] = lanes
        if lanes_ok is not None:
            record["lanes_ok"] = 0 if reason in LANE_FAULTS else lanes_ok
        record["speed_estimated"] = is_estimated
        record["window_s"] = window_s
        if level > TOP_FLOWING_LEVEL and not self.rule.has_seen_congestion:
            record["outside_training"] = True
        if is_unusual is not None:
            record["unusual"] = is_unusual
        if not events:
            return [record]
        return [record, *(event_record(record, name, reason=why, lane=lane) for name, why, lane in events)]

    def resume(self, faults: dict[int | None, str], *, is_queued: bool) -> None:
        """Takes up the episodes that were open before a restart, so that each ends and none starts twice."""
        self.faults, self.queue.active = faults, is_queued
        for lane in faults:
            self._faults[lane] = _episode("fault")
            self._faults[lane].active = True
        self.rule.free_flow_kmh = self._given_kmh or self.learnt.kmh or ASSUMED_KMH

    def _use(self, model: Model | None, site: str) -> None:
        self._model = model
        if model and (entry := entry_for(model, site)):
            self.model_id, self.rule = model.id, rule_of(model, entry)
        else:
            self.model_id = PROVISIONAL
            self.rule = Provisional(self._given_kmh or self.learnt.kmh or ASSUMED_KMH)

    def _verdict(self, window: Window) -> Verdict | str:
        """A verdict, or the reason for having none."""
        if finding := self.health.judge(window, self.rule.free_flow_kmh):
            # A detector that speaks once for each vehicle has nothing to say on an empty road.
            is_quiet = self._per_vehicle and finding in ("silent", "too_few_samples")
            if is_quiet and self.health.may_be_empty():
                return "no_vehicles"
            return WITHOUT_VEHICLES.get(finding, finding)
        if self.model_id == PROVISIONAL and not self._given_kmh:
            self.learnt.learn(window)
            if not self.learnt.kmh and not is_crawl(window):
                return "learning"
            self.rule.free_flow_kmh = self.learnt.kmh or ASSUMED_KMH
        return self.smoother.judge(window, self.rule)

    def _queue_events(self, verdict: Verdict, window: Window) -> tuple[Event, ...]:
        """A road that is both very slow and full has a queue without waiting for a second window."""
        is_congested = verdict[0] == "congested"
        is_full = window.occupancy is None or window.occupancy >= LIGHT_OCCUPANCY
        is_sure = is_congested and is_full and verdict[1] > TOP_FLOWING_LEVEL + 1
        event = self.queue.update(is_congested, START_WINDOWS if is_sure else 1)
        return ((event, None, None),) if event else ()

    def _fault_events(self, reason: str | None, lane_faults: tuple[str | None, ...]) -> tuple[Event, ...]:
        found: dict[int | None, str | None] = {None: None if reason in NO_FAULTS else reason}
        if not found[None]:  # A station's fault says nothing about single lanes.
            found |= dict.fromkeys(self._faults) | dict(enumerate(lane_faults, 1))
        events = []
        for lane, fault in found.items():
            if fault and lane not in self._faults:
                self._faults[lane] = _episode("fault")
            if not (episode := self._faults.get(lane)):
                continue
            if event := episode.update(bool(fault), START_WINDOWS if fault in SURE_FAULTS else 1):
                events.append((event, fault or self.faults.pop(lane), lane))
                if fault:
                    self.faults[lane] = fault
            if not fault and not episode.active:
                del self._faults[lane]
        return tuple(events)
