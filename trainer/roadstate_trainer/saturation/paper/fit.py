"""One lane by the paper's method. It trains on the rows just before those kept back, and tests on these."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from roadstate_agent.estimators.saturation.paper_inputs import FIELDS, SpikeFilter
from roadstate_trainer.export import FittedSite, Floats
from roadstate_trainer.saturation.outcomes import LaneFit, fit_outcomes, trial_of
from roadstate_trainer.saturation.paper import swarm
from roadstate_trainer.saturation.paper.estimators import SwarmRegressor
from roadstate_trainer.saturation.paper.preparation import Selection, select_inputs, without_spikes
from roadstate_trainer.saturation.scores import rmse
from roadstate_trainer.saturation.series import FAULTS_BEFORE, ORDER, SATURATION, TIME, Series, ahead

NAMES = list(FIELDS)
# Saturation is 360,000 × converted flow / (green × maximum flow), so these give it by arithmetic.
SAME_CYCLE_INPUTS = [NAMES.index(name) for name in ("converted_flow", "cycle_s", "green_s")]


@dataclass(frozen=True)
class Job:
    """What one process needs to fit a lane."""

    series: Series
    estimator: SwarmRegressor
    horizon: int
    rows: int
    same_cycle: bool


@dataclass(frozen=True)
class Details:
    """What the paper's figures show."""

    measured: Floats  # The rows that were trained on, before and after the filter.
    filtered: Floats
    selection: Selection
    search: swarm.Search
    trained_actual: Floats
    trained_forecast: Floats
    same_cycle: Floats | None  # At the greens of the trial.


def fields_of(series: Series) -> Floats:
    """FIELDS after each green."""
    spikes = SpikeFilter()
    rows = [spikes.fields(*green) for green in series.greens[:, SATURATION:ORDER].tolist()]
    return np.array(rows, np.float32).astype(float)


def fit_lane(job: Job) -> LaneFit:
    """Filters, selects the inputs, and searches."""
    series, fields = job.series, fields_of(job.series)
    past, actual = series.greens[: series.split], series.targets(job.horizon)
    filtered = without_spikes(past[:, SATURATION])
    targets = ahead(filtered, past[:, TIME], past[:, FAULTS_BEFORE], job.horizon)
    trained = np.flatnonzero(~np.isnan(targets[:, -1]))[-job.rows :]
    selection = select_inputs(fields[trained])
    inputs, tested = fields[:, selection.columns], fields[series.test]
    regressor = clone(job.estimator).fit(inputs[trained], targets[trained])
    forecasts, fitted = regressor.predict(inputs[series.test]), regressor.predict(inputs[trained])[:, 0]
    # The intervals that are scored come from earlier greens. Those of the model file come from these.
    earlier = slice(min(series.validation.start, trained[0]), series.split - job.horizon)
    scored = fit_outcomes(regressor.predict(inputs[earlier]), actual[earlier])
    outcomes, setting = fit_outcomes(forecasts, actual[series.test]), regressor.best_params_
    choices = {
        "inputs": " ".join(NAMES[column] for column in selection.columns),
        **setting,
        "rows": len(trained),
        "train_rmse": rmse(fitted, actual[trained, 0]),
    }
    same_cycle = None
    if job.same_cycle:
        identity = clone(job.estimator).fit(fields[trained][:, SAME_CYCLE_INPUTS], series.saturation[trained])
        same_cycle = identity.predict(tested[:, SAME_CYCLE_INPUTS])
        choices["same_cycle_identity_rmse"] = rmse(same_cycle, series.saturation[series.split :])
    site = FittedSite(
        table=regressor.table(selection.columns),
        facts={"outcomes": outcomes, **setting, **series.calibration},
        check_rows=tested,
        check_outputs=forecasts,
    )
    details = Details(
        series.saturation[trained],
        filtered[trained],
        selection,
        regressor.search_,
        actual[trained, 0],
        fitted,
        same_cycle,
    )
    return LaneFit(site, trial_of(series, forecasts, scored), choices, details)
