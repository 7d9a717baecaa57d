"""Scores the forecasts that the agent would publish against the greens that followed."""

from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from roadstate_agent.contract.records import Record
from roadstate_agent.estimators.saturation.cycles import Cycle
from roadstate_agent.estimators.saturation.lanes import Green, SaturationSettings
from roadstate_agent.estimators.saturation.live_lane import LiveLane
from roadstate_agent.models import Model
from roadstate_agent.support.errors import UserError
from roadstate_trainer.export import Floats
from roadstate_trainer.saturation.bulk import BulkEstimator
from roadstate_trainer.saturation.history import Input, settings_of
from roadstate_trainer.saturation.options import Reading
from roadstate_trainer.saturation.replay import records_of
from roadstate_trainer.saturation.scores import Trial, by_horizon, exponential_average, mean_scores, rounded
from roadstate_trainer.saturation.series import SATURATION, TIME, ahead


class _Keeping(BulkEstimator):
    """Keeps as arrays what the agent would put in its records."""

    def __init__(self, model: Model, settings: SaturationSettings) -> None:
        super().__init__(model, settings)
        self.faults: Counter[str] = Counter()
        self.left_out: set[str] = set()
        self._greens: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._published: dict[str, list[Floats]] = defaultdict(list)

    def trials(self) -> Iterator[Trial]:
        """Of the model's lanes, by name."""
        for site, greens in sorted(self._greens.items()):
            times, saturation, faults_before = np.frombuffer(greens).reshape(-1, 3).T
            published = np.concatenate(self._published[site], axis=1)
            actual = ahead(saturation, times, faults_before, published.shape[2])
            yield Trial(site, times, saturation, exponential_average(saturation), actual, *published)

    def _publish(
        self, cycle: Cycle, lane: LiveLane, green: Green, is_exact: bool, records: list[Record]
    ) -> Record:
        if not lane.forecaster:
            self.left_out.add(lane.site)
        elif lane.fault:
            self.faults[lane.site] += 1
        else:
            self._greens[lane.site].fromlist([green[TIME], green[SATURATION], self.faults.get(lane.site, 0)])
        return {"site": lane.site}

    def _forecast(self, forecaster: Any, records: Sequence[Record], inputs: Sequence[bytes]) -> None:
        self._published[records[0]["site"]].append(forecaster.published(inputs).astype(np.float32))


def evaluate(model: Model, options: Reading) -> dict[str, Any]:
    """Means over the lanes, and the same for each lane and each cycle ahead."""
    estimator, source = _Keeping(model, settings_of(options)), Input(options, model)
    deque(records_of(source, estimator), maxlen=0)
    trials = list(estimator.trials())
    lanes = [{"site": trial.site, "greens": len(trial.times), **rounded(trial.scores())} for trial in trials]
    if not (scores := mean_scores(trials)):
        known = ", ".join(list(model.sites)[:5])
        raise UserError(
            f"{source.files[0]}: no lane of the model ({known}) has two sound greens in a row here"
        )
    return {
        "cycles_read": source.cycles_read,
        "skipped": source.skipped(),
        "unknown_greens": estimator.faults.total(),
        "lanes_not_in_model": sorted(estimator.left_out),
        "lanes": lanes,
        "horizons": by_horizon(trials),
        **scores,
    }
