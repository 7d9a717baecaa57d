"""One record for every 10 s of GPS time on a trip, and one every five minutes while nothing happens.

A trip starts when the vehicle moves, and ends when it is parked or its fixes stop for five minutes.
The road memory judges where it knows the road, and the model elsewhere. The model sees only the fixes of a
trip that say something about traffic.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadstate_agent.contract.records import UNKNOWN, Record, format_time, make_record
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators import Estimator
from roadstate_agent.estimators.congestion.classifier import Classifier
from roadstate_agent.estimators.congestion.features import CONGESTED, SAMPLE_S, STATES
from roadstate_agent.estimators.congestion.fix import EARLIEST_LIVE_TIME, NO_TIME, Fix
from roadstate_agent.estimators.congestion.judge import Judge
from roadstate_agent.estimators.congestion.lateness import Lateness, recent
from roadstate_agent.estimators.congestion.memory import FORMAT_VERSION, RoadMemory, seed_of
from roadstate_agent.estimators.congestion.parking import HALT_KMH, PARKED, Parking, Place
from roadstate_agent.estimators.congestion.passage import Passage
from roadstate_agent.estimators.congestion.privacy import Redactor
from roadstate_agent.estimators.congestion.settings import CongestionSettings
from roadstate_agent.estimators.congestion.slowdown import Slowdown
from roadstate_agent.estimators.congestion.tiles import Tile
from roadstate_agent.estimators.congestion.track import Steadier
from roadstate_agent.models import Model
from roadstate_agent.support.clock import Clock

if TYPE_CHECKING:
    from roadstate_agent.estimators.congestion.stops import Stops

VALID_FOR_S = 30
SILENCE_S = 25
QUIET_S = 300
QUIET_VALID_FOR_S = 2 * QUIET_S + VALID_FOR_S
TRIP_GAP_S = 300
MAX_BACKSTEP_S = 10  # A fix that is late by less is dropped; by more, it starts another drive.
PARKED_DROPOUT_S = 60
MAX_VOID_LEAP_S = DAY_S
HELD_UP_CONFIDENCE = 0.95
STOPPING_KMH = 35  # A bus that is faster near a stop is not serving it.
FIRST_VERDICT_S = 35  # Any sooner, a slow vehicle may only be setting off.
METHODS_WITH_MEMORY = ("network", "memory")  # The paper's tree and a user's own classifier run as they are.
PROBLEMS = {
    "no_fix": "the receiver has no fix; give its antenna a view of the sky",
    "no_data": "the receiver sends nothing; check its power and cable",
}


class CongestionEstimator(Estimator[Fix]):
    """One vehicle. With `like`, it shares that estimator's model, stops and road memory."""

    Settings = CongestionSettings
    task = "congestion"
    default_protocol = "nmea"
    bundled_model = Path(__file__).with_name("bundled.json")
    state_version = FORMAT_VERSION
    save_every_s = math.inf
    model: Model
    settings: CongestionSettings

    def __init__(
        self,
        model: Model | None,
        settings: Any = None,
        clock: Clock | None = None,
        *,
        like: "CongestionEstimator | None" = None,
    ) -> None:
        self._stops: Stops | None = None
        if like:
            self.model, self.settings, self.clock = like.model, like.settings, clock
            self.memory: RoadMemory = like.memory
            self._stops = like._stops
        else:
            super().__init__(model, settings, clock)
            self.memory = RoadMemory(self.settings.privacy_zones, is_stored=clock is not None)
            self.memory.seed = seed_of(self.model)
            if self.settings.stops:
                from roadstate_agent.estimators.congestion import stops

                self._stops = stops.Stops(self.settings.stops, self.settings.stop_radius_m)
        self.classifier, self.judge = Classifier(self.model), Judge()
        self._passage = Passage(self.memory) if self._uses_memory else None
        self._parking = Parking(
            parked_after_s=self.settings.parked_after_s,
            queue_parked_after_s=self.settings.queue_parked_after_s,
        )
        self._steadier, self._slowdown = Steadier(), Slowdown()
        self._redactor = Redactor(self.settings.privacy_zones)
        self._last = Fix(-math.inf, None)  # The last fix with a speed.
        self._trip: str | None = None
        self._verdict: tuple[str, float] | None = None
        self._late: Lateness | None = None  # With a verdict that rests on memory.
        self._withheld_s = self._started_at = 0.0
        self._steps_s = (
            0.0,
            0.0,
        )  # Since the fix before, at each of the last two records.
        self._slot: float | None = None
        # The last record's state, or its reason if it was a quiet `unknown`, and its time.
        self._said: tuple[str, float] = (UNKNOWN, -math.inf)
        self._lost_at: float | None = None
        # On the monotonic clock: when a fix last came, and when anything did.
        self._fixed_at = self._timed_at = self._heard_at = clock.monotonic() if clock else 0.0

    @property
    def _uses_memory(self) -> bool:
        return self.settings.memory and self.model.method in METHODS_WITH_MEMORY

    @property
    def last_time(self) -> float:
        """That of its last fix."""
        return self._last.time

    def check(self, model: Model) -> None:
        Classifier.check(model)
        for text in seed_of(model).values():
            Tile.from_text(text)

    def use(self, model: Model | None) -> None:
        is_running = self.model is not None
        super().use(model)
        if is_running:
            self.classifier.use(self.model)
            self.memory.seed = seed_of(self.model)
            self._passage = (self._passage or Passage(self.memory)) if self._uses_memory else None

    def state(self) -> Iterable[bytes]:
        return self.memory.state()

    def changes(self) -> bytes:
        return self.memory.changes()

    def restore(self, parts: Iterable[bytes]) -> None:
        self.must_save = self.memory.restore(parts)

    def health(self) -> dict[str, Any]:
        return {"memory_cells": self.memory.cell_count} if self._passage else {}

    def observe(self, observations: Iterable[Fix]) -> list[Record]:
        records, last_before = [], self._last
        for fix in observations:
            speed_kmh = fix.speed_kmh
            if record := self._take_void(fix) if speed_kmh is None else self._take(fix, speed_kmh):
                records.append(record)
        if self.clock:
            self._heard_at = self.clock.monotonic()
            if self._last is not last_before:
                self._fixed_at = self._timed_at = self._heard_at
        return records

    def tick(self) -> list[Record]:
        if not self.clock or self.clock.monotonic() - self._timed_at < SILENCE_S:
            return []
        self._timed_at = self.clock.monotonic()
        record = self._unknown(self._now(self.clock), self._fault(self.clock) or "no_fix")
        return [record] if record else []

    def problem(self) -> str | None:
        fault = self._fault(self.clock) if self.clock else None
        # A tunnel or a garage is no fault of the device.
        if fault == "no_fix" and self.clock:
            is_long = self.clock.monotonic() - self._fixed_at >= TRIP_GAP_S
            return PROBLEMS[fault] if is_long and not self._parking.is_parked else None
        return PROBLEMS[fault] if fault else None

    def _fault(self, clock: Clock) -> str | None:
        if clock.monotonic() - self._heard_at >= SILENCE_S:
            return "no_data"
        return "no_fix" if clock.monotonic() - self._fixed_at >= SILENCE_S else None

    def _now(self, clock: Clock) -> float:
        """GPS time carried forward. The system clock, which may be years out, is the last resort."""
        if self._last.speed_kmh is None:
            return round(clock.wall())
        return round(self._last.time + clock.monotonic() - self._fixed_at)

    def _take(self, fix: Fix, speed_kmh: float) -> Record | None:
        time, parking = fix.time, self._parking
        step_s = time - self._last.time
        if not 0 < step_s <= TRIP_GAP_S or fix.trip != self._last.trip:
            if -MAX_BACKSTEP_S < step_s <= 0 and fix.trip == self._last.trip:
                return None
            if not (parking.is_parked and step_s > 0 and fix.trip is None):
                parking.is_parked, self._slot = False, None
            parking.reset(is_under_way=fix.trip is not None)
            self._trip, step_s = None, 0
        fix = self._steadier.steady(fix)
        speed_kmh = fix.speed_kmh or 0.0
        self._last, self._lost_at = fix, None
        is_at_stop = self._stops is not None and speed_kmh < STOPPING_KMH and self._is_at_stop(fix)
        parking.update(fix, speed_kmh, step_s, is_expected=is_at_stop)
        if parking.is_under_way:
            if not self._trip:
                self._start_trip(fix)
            if self._passage:
                self._passage.add(fix, is_at_stop=is_at_stop)
            if is_at_stop:
                self._withheld_s += step_s
            else:
                # With the stops cut out of its time, the classifier sees a drive that never called at one.
                self.classifier.add(fix._replace(time=time - self._withheld_s) if self._withheld_s else fix)
        if time // SAMPLE_S == self._slot:
            return None
        self._slot, self._steps_s = time // SAMPLE_S, (self._steps_s[1], step_s)
        return self._sample(fix, speed_kmh, is_at_stop)

    def _is_at_stop(self, fix: Fix) -> bool:
        assert self._stops
        return fix.lat is not None and fix.lon is not None and self._stops.is_near(fix.lat, fix.lon)

    def _start_trip(self, fix: Fix) -> None:
        self._trip = fix.trip or format_time(fix.time // 1).replace("-", "").replace(":", "")
        self._verdict = self._late = None
        self._withheld_s, self._started_at = 0.0, fix.time
        self.classifier.reset()
        self._slowdown.reset()
        self.judge.reset()
        if self._passage:
            self._passage.reset()

    def _sample(self, fix: Fix, speed_kmh: float, is_at_stop: bool) -> Record | None:
        parking, passage, late = self._parking, self._passage if self._trip else None, None
        if passage and self.is_recalling:
            passage.reset()
        elif passage:
            passage.advance(fix)
            late = recent(passage)
        if parking.halt:
            parking.place = self._place(fix, passage, is_known=late is not None and not is_at_stop)
            parking.park_if_due(fix.time)
        if parking.is_parked:
            if passage:
                passage.rest()
            self._trip = None
            if self._said[0] == PARKED and 0 <= fix.time - self._said[1] < QUIET_S:
                return None
            return self._record(fix, PARKED, 1.0, QUIET_VALID_FOR_S)
        reason = self._judge(fix.time, passage, late) if self._trip and not is_at_stop else None
        dwell = True if is_at_stop and speed_kmh < HALT_KMH else None
        if self._trip and self._verdict and not reason:
            return self._record(fix, *self._verdict, VALID_FOR_S, dwell=dwell, is_judged=True)
        return self._record(fix, UNKNOWN, 0.0, VALID_FOR_S, reason=reason or "warming_up", dwell=dwell)

    def _place(self, fix: Fix, passage: Passage | None, *, is_known: bool) -> Place:
        if any(zone.holds(fix) for zone in self.settings.privacy_zones):
            return Place.HOME
        if passage and passage.is_at_rest_place:
            return Place.REST
        return Place.THROUGH_ROAD if passage and is_known and passage.ahead.pace else Place.UNKNOWN

    def _judge(self, time: float, passage: Passage | None, late: Lateness | None) -> str | None:
        """Renews the verdict. Gives the reason, if it is not to be said."""
        parking, self._late = self._parking, late
        slowed = self._slowdown.judge(self._last) if self.model.settings.get("slowdowns") else None
        if parking.halt and parking.halt.time <= self._started_at:  # A table's trip may begin with a wait.
            self._started_at = time
        if passage and late:
            self.classifier.skip()
            self._verdict = self.judge.judge(passage, late)
        else:
            self.judge.reset()
            self._verdict = self.classifier.classify()
            if slowed and self._verdict and self._verdict[0] not in CONGESTED:
                self._verdict = slowed
        if parking.has_stood_long(time):
            if not parking.is_held_up:
                return "standing"
            # The queue slips out of the model's sight, but it has not cleared until the vehicle moves.
            self._verdict = STATES[-1] if late else self.model.states[-1], HELD_UP_CONFIDENCE
        elif not late and min(self._steps_s) > self.classifier.max_step_s:
            self._verdict = None
            return "sparse_fixes"
        elif self._verdict and self._verdict[0] in CONGESTED and self._said[0] not in CONGESTED:
            is_nearing_rest = passage and not late and (passage.here.is_approach or passage.is_at_rest_place)
            if is_nearing_rest or (parking.is_manoeuvring(time) and not late):
                return "manoeuvring"
            if time - self._started_at < FIRST_VERDICT_S:
                self._verdict = None
        return None

    def _take_void(self, fix: Fix) -> Record | None:
        """A receiver without a fix may make up its time, so that is believed only if it fits."""
        time, last = fix.time, self._last
        if last.speed_kmh is None:
            if self.clock and time == NO_TIME:
                return None
        elif fix.trip == last.trip and not 0 < time - last.time < MAX_VOID_LEAP_S:
            return None
        if self.clock:
            self._timed_at = self.clock.monotonic()
        if time // SAMPLE_S == self._slot or (time - last.time < SAMPLE_S and fix.trip == last.trip):
            return None
        self._slot = time // SAMPLE_S
        record = self._unknown(time, "no_fix", fix.trip)
        if record and self.clock and last.speed_kmh is None and time < EARLIEST_LIVE_TIME:
            record["time"] = format_time(self._now(self.clock))
        return record

    def _unknown(self, time: float, reason: str, given_trip: str | None = None) -> Record | None:
        if self._lost_at is None or time < self._lost_at:
            self._lost_at = time
        is_parked = self._parking.is_parked
        if is_parked and time - self._last.time < PARKED_DROPOUT_S:
            return None
        is_quiet = is_parked or time - self._lost_at >= QUIET_S
        if is_quiet and self._said[0] == reason and 0 <= time - self._said[1] < QUIET_S:
            return None
        if time - self._last.time > TRIP_GAP_S:
            self._trip = None
        valid_for_s = QUIET_VALID_FOR_S if is_quiet else VALID_FOR_S
        record = self._record(Fix(time, None, trip=given_trip), UNKNOWN, 0.0, valid_for_s, reason=reason)
        self._said = reason if is_quiet else UNKNOWN, time
        return record

    def _record(
        self,
        fix: Fix,
        state: str,
        confidence: float,
        valid_for_s: float,
        *,
        reason: str | None = None,
        dwell: bool | None = None,
        is_judged: bool = False,
    ) -> Record:
        self._said = state, fix.time
        route, fix = fix.route, self._redactor.redacted(fix)
        late = self._late if is_judged and fix.speed_kmh is not None else None
        return make_record(
            fix.time,
            state,
            valid_for_s=valid_for_s,
            confidence=confidence,
            model=self.model.id,
            reason=reason,
            speed_kmh=None if fix.speed_kmh is None else round(fix.speed_kmh, 1),
            lat=None if fix.lat is None else round(fix.lat, 6),
            lon=None if fix.lon is None else round(fix.lon, 6),
            heading=None if fix.heading is None else round(fix.heading) % 360,
            trip=fix.trip or self._trip,
            route=route,
            dwell=None if fix.speed_kmh is None else dwell,
            basis=("memory" if self._late else "model") if is_judged else None,
            delay_s=round(late.delay_s) if late else None,
            time_ratio=round(late.ratio, 2) if late else None,
        )
