"""One record for each lane and green, in the order of the input."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import Any

from roadstate_agent.contract.records import CODES, UNKNOWN, Record, format_time, make_record
from roadstate_agent.contract.units import DAY_S, find_timezone
from roadstate_agent.estimators import Estimator
from roadstate_agent.estimators.saturation.cycles import (
    FAILED_FROM,
    MAX_SITES,
    NO_DATA,
    Cycle,
    PhaseGreen,
    lane_key,
    state_of,
)
from roadstate_agent.estimators.saturation.features import History
from roadstate_agent.estimators.saturation.forecast import Forecast, Forecaster, check_model, provisional
from roadstate_agent.estimators.saturation.lanes import Green, SaturationSettings, is_spoilt
from roadstate_agent.estimators.saturation.live_lane import LiveLane
from roadstate_agent.models import ANY_SITE, Model
from roadstate_agent.support.clock import Clock

PROVISIONAL = "provisional"
# A phase may be skipped a few times before its lane's record is out of date.
VALID_FOR_CYCLES = 4
SILENCE_S = 600
FORGET_LANE_AFTER_S = 7 * DAY_S  # At a restart. It was renamed, or taken away.
# For a saturation that rests on a maximum flow that was neither given nor learned.
UNCALIBRATED_CONFIDENCE = 0.7
FAULTS_LISTED = 10


def _fill(records: Sequence[Record], forecasts: Iterable[Forecast]) -> None:
    for record, forecast in zip(records, forecasts, strict=True):
        record["forecast"], record["forecast_low"], record["forecast_high"], record["p_over"] = forecast


class SaturationEstimator(Estimator[Cycle]):
    """Lanes and their histories are kept under their `lane_key`."""

    Settings = SaturationSettings
    task = "saturation"
    default_protocol = "scats"
    state_version = 1
    forecaster_type = Forecaster

    def __init__(self, model: Model | None, settings: Any = None, clock: Clock | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self._lanes: dict[str, LiveLane] = {}
        self._histories: dict[str, History] = defaultdict(History)
        # The feed's time and ours at the last cycle; None before the first and while the feed is silent.
        self._heard: tuple[float, float] | None = None
        self._restored: bytes | None = None  # Until the input goes on.
        self._stamp = 0.0, format_time(0)  # The lanes of a block share their time.
        super().__init__(model, settings, clock)

    def check(self, model: Model) -> None:
        find_timezone(model.settings["timezone"])
        check_model(model)

    def use(self, model: Model | None) -> None:
        super().use(model)
        self._entries = {lane_key(site): site for site in model.sites} if model else {}
        for lane in self._lanes.values():
            self._equip(lane)

    def observe(self, observations: Iterable[Cycle]) -> list[Record]:
        if self._restored and not self.is_recalling:
            self._resume(self._restored)
        records: list[Record] = []
        waiting: list[tuple[Forecaster, Green, bytes]] = []
        due: dict[Forecaster, list[Record]] = defaultdict(list)
        inputs: dict[Forecaster, list[bytes]] = defaultdict(list)
        unmodelled: list[tuple[Record, float, float]] = []
        cycle = None
        for cycle in observations:
            if cycle.green_s <= 0:
                self.counts["skipped_phases"] += 1
            elif lane := self._lanes.get(lane_key(cycle.site)) or self._add_lane(cycle.site):
                if lane.fault_before_restart:
                    cycle = lane.with_old_fault(cycle)
                is_exact = cycle.saturation is not None or lane.meter.is_calibrated
                green = lane.measure(cycle)
                record = self._publish(cycle, lane, green, is_exact, records)
                if not lane.fault:
                    features = lane.history.add(green)
                    if forecaster := lane.forecaster:
                        due[forecaster].append(record)
                        waiting.append((forecaster, green, features))
                    else:
                        unmodelled.append((record, lane.history.average, lane.history.spread))
            if cycle.ends_block:
                for forecaster, green, features in waiting:
                    inputs[forecaster].append(forecaster.inputs(green, features))
                waiting.clear()
        # A lane at a time, so that a backlog finds that lane's model in the processor's cache.
        for forecaster, rows in inputs.items():
            self._forecast(forecaster, due[forecaster][: len(rows)], rows)
        if unmodelled:
            some, averages, spreads = zip(*unmodelled, strict=True)
            _fill(some, self._provisional(averages, spreads))
        if cycle and self.clock:
            self._heard = cycle.time, self.clock.monotonic()
        return records

    def tick(self) -> list[Record]:
        if (
            not self._heard
            or not self.clock
            or (silent_s := self.clock.monotonic() - self._heard[1]) < SILENCE_S
        ):
            return []
        if self._restored:
            self._resume(self._restored)
        time, self._heard = round(self._heard[0] + silent_s), None
        records = []
        for lane in self._lanes.values():
            lane.fault = NO_DATA
            record = make_record(
                time, UNKNOWN, valid_for_s=SILENCE_S, confidence=0, model=lane.model_id, site=lane.site
            )
            records.append(record | {"reason": lane.fault})
            records += lane.events(records[-1], is_silent=True)
        return records

    def problem(self) -> str | None:
        faults = [
            (lane.site, lane.fault) for lane in self._lanes.values() if lane.fault and lane.outage.active
        ]
        if faults and all(fault == NO_DATA for _, fault in faults) and not self._heard:
            return f"no cycle has come for over {SILENCE_S // 60} minutes"
        named = ", ".join(f"{site} ({fault})" for site, fault in faults[:FAULTS_LISTED])
        return f"{len(faults)} of {len(self._lanes)} lanes are faulty: {named}" if faults else None

    def health(self) -> dict[str, Any]:
        lanes = self._lanes.values()
        return {
            "lanes": len(lanes),
            "lanes_ok": sum(not lane.fault for lane in lanes),
            "lanes_provisional": sum(not lane.forecaster for lane in lanes),
            **self.counts,
        }

    def state(self) -> Iterable[bytes]:
        lanes = {lane.site: lane.saved() for lane in self._lanes.values()}
        yield self._restored or json.dumps(lanes, separators=(",", ":")).encode()

    def restore(self, parts: Iterable[bytes]) -> None:
        (state,) = parts
        lanes = [LiveLane(site, self.settings, History()) for site in json.loads(state)]
        for lane, saved in zip(lanes, json.loads(state).values(), strict=True):
            lane.restore(saved)
        latest = max((lane.heard_at for lane in lanes), default=0)
        for lane in lanes:
            if latest - lane.heard_at < FORGET_LANE_AFTER_S:
                self._add_lane(lane.site)
        self._resume(state)
        self._restored = state
        if self.clock and any(lane.fault != NO_DATA for lane in lanes):
            self._heard = latest, self.clock.monotonic()

    def _resume(self, state: bytes) -> None:
        """Recalled input fills the forecasts' histories. What else it changed, the state held already."""
        self._restored = None
        for site, saved in json.loads(state).items():
            if lane := self._lanes.get(lane_key(site)):
                lane.restore(saved)

    def _forecast(self, forecaster: Forecaster, records: Sequence[Record], inputs: Sequence[bytes]) -> None:
        _fill(records, forecaster.forecasts(inputs))

    def _provisional(self, averages: Sequence[float], spreads: Sequence[float]) -> Iterable[Forecast]:
        return map(provisional, averages, spreads)

    def _add_lane(self, site: str) -> LiveLane | None:
        if len(self._lanes) >= MAX_SITES:
            self.counts["cycles_over_lane_limit"] += 1
            return None
        lane = self._lanes[lane_key(site)] = LiveLane(site, self.settings, self._history_of(site))
        self._equip(lane)
        return lane

    def _history_of(self, site: str) -> History:
        return self._histories[lane_key(site)]

    def _equip(self, lane: LiveLane) -> None:
        lane.forecaster, lane.model_id = None, PROVISIONAL
        if self.model and (entry := self._entries.get(lane_key(lane.site)) or self._entries.get(ANY_SITE)):
            lane.forecaster = self.forecaster_type(self.model, entry, self._history_of)
            lane.model_id = self.model.id
            if "max_flow_vph" in (facts := self.model.sites[entry]):
                lane.meter.start_from(facts["max_flow_vph"], facts["loop_time_s"])
            # The usual week is looked up by the clock that it was learned on.
            lane.reads_feed_clock = facts.get("feed_clock", True)
            unnamed = None if lane.reads_feed_clock else UTC
            lane.zone = find_timezone(self.model.settings["timezone"]) or unnamed
        lane.history.profile = lane.forecaster.profile if lane.forecaster else None

    def _publish(
        self, cycle: Cycle, lane: LiveLane, green: Green, is_exact: bool, records: list[Record]
    ) -> Record:
        """Adds the lane's record and its events. Its forecast comes later."""
        lane.heard_at, _, saturation, green_s, cycle_s, _, flow = green
        if lane.heard_at != self._stamp[0]:
            self._stamp = lane.heard_at, format_time(lane.heard_at)
        state = UNKNOWN if lane.fault else state_of(saturation)
        # As `make_record` would make it, in a third of the time.
        record = {
            "time": self._stamp[1],
            "valid_for_s": round(
                green_s + VALID_FOR_CYCLES * (cycle_s if cycle_s < SILENCE_S else SILENCE_S)
            ),
            "state": state,
            "code": 0 if lane.fault else CODES[state],
            "confidence": 0 if lane.fault else 1 if is_exact else UNCALIBRATED_CONFIDENCE,
            "model": lane.model_id,
            "site": lane.site,
            "green_s": green_s,
        }
        if (given := cycle.cycle_s) is not None:
            record["cycle_s"] = given
        if (given := cycle.count) is not None:
            record["count"] = given
        if cycle.termination:
            record["termination"] = cycle.termination
        if lane.fault:
            record["reason"] = lane.fault
        else:
            record["saturation"], record["converted_flow"] = saturation, flow
            if cycle.red_occupancy is not None and cycle.green_occupancy is not None:
                record["green_occupancy"], record["red_occupancy"] = (
                    cycle.green_occupancy,
                    cycle.red_occupancy,
                )
                record["split_failure"] = min(cycle.green_occupancy, cycle.red_occupancy) >= FAILED_FROM
        records.append(record)
        records += lane.events(record, cycle.has_switched)
        if cycle.phases:
            record["phases"] = list(map(self._phase, cycle.phases))
        return record

    def _phase(self, green: PhaseGreen) -> Record:
        lanes = (self._lanes.get(lane_key(site)) for site in green.lanes)
        if is_spoilt([lane.fault for lane in lanes if lane]):
            green = green._replace(green_occupancy=None, red_occupancy=None)
        return green.as_sent()
