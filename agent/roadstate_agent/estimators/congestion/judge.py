"""Light, heavy or jam on a road that the memory knows.

A small network weighs how late the vehicle is over several stretches. It learnt from simulated traffic, so
plain rules bound it: they hold on any road, and they keep the state true to the record's `delay_s`.
"""

import functools
from pathlib import Path

from roadstate_agent.estimators.congestion.decision import Decision
from roadstate_agent.estimators.congestion.features import STATES
from roadstate_agent.estimators.congestion.lateness import Lateness, LatenessFeatures, longest_s, over
from roadstate_agent.estimators.congestion.passage import Passage
from roadstate_agent.models import Model, load_model, to_float32

BUNDLED_JUDGE = Path(__file__).with_name("bundled_judge.json")
LIGHT, HEAVY, JAM = range(len(STATES))
# So many seconds at the usual pace are light, unless that pace is itself a wait at a signal.
CLEARING_S, USUAL_RATIO, DRIVING_RATIO = 15, 1.15, 1.4
# Congestion begins only with some delay. Just after it has cleared, the last 400 m still hold the old one.
BEGINNING_DELAY_S, FRESH_S, FRESH_DELAY_S = 3, 40, 8
# These ratios are congestion whatever the network says, where the vehicle is still that slow.
SURE_RATIOS, SURE_DELAY_S = {JAM: 3.1, HEAVY: 1.9}, 30
RULE_CONFIDENCE = 0.8  # Claimed where a rule overrules the network.


@functools.cache
def _bundled() -> Model:
    return load_model(BUNDLED_JUDGE)


class Judge:
    """Follows one trip."""

    def __init__(self) -> None:
        self._decision: Decision | None = None
        self.reset()

    def reset(self) -> None:
        if self._decision:
            self._decision.reset()
        self._is_congested = self._has_cleared = False

    def judge(self, passage: Passage, late: Lateness) -> tuple[str, float]:
        """The state and its probability. Once a record."""
        model = _bundled()
        self._decision = self._decision or Decision(model.settings, len(STATES))
        chosen, confidence = self._decision.make(model.predict(to_float32(LatenessFeatures.of(passage))))
        state = self._bounded(chosen, passage, late)
        self._is_congested = state != LIGHT
        return STATES[state], confidence if state == chosen else RULE_CONFIDENCE

    def _bounded(self, state: int, passage: Passage, late: Lateness) -> int:
        if state == LIGHT and late.ratio < SURE_RATIOS[HEAVY]:
            self._has_cleared = (self._has_cleared or self._is_congested) and late.ratio > USUAL_RATIO
            return LIGHT
        now = over(passage, CLEARING_S).ratio
        if now < USUAL_RATIO and over(passage, CLEARING_S, against_quick=True).ratio < DRIVING_RATIO:
            self._has_cleared |= self._is_congested
            return LIGHT
        if late.delay_s > SURE_DELAY_S:
            steady = min(over(passage, FRESH_S).ratio, (late.took_s - longest_s(passage)) / late.usual_s)
            state = max([state, *(sure for sure, ratio in SURE_RATIOS.items() if steady > ratio)])
        return state if self._is_congested or self._may_begin(passage, late) else LIGHT

    def _may_begin(self, passage: Passage, late: Lateness) -> bool:
        if self._has_cleared:
            return over(passage, FRESH_S).delay_s > FRESH_DELAY_S
        return late.delay_s > BEGINNING_DELAY_S
