"""Training, forecasts and replay on the Dublin files, and the paper's swarm search beside PySwarms."""

import contextlib
import json
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import TimeSeriesSplit
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, Skip, measure, shared
from roadstate_agent.estimators.saturation.lanes import SaturationSettings
from roadstate_demo.processes import ROADSTATE
from roadstate_trainer.saturation.history import Input
from roadstate_trainer.saturation.options import PAPER_ROWS, Reading
from roadstate_trainer.saturation.paper import fit, swarm
from roadstate_trainer.saturation.paper.estimators import ESTIMATORS
from roadstate_trainer.saturation.paper.preparation import select_inputs, without_spikes
from roadstate_trainer.saturation.paper.regression import FOLDS
from roadstate_trainer.saturation.scores import rmse
from roadstate_trainer.saturation.series import read_series

LANE = "196-312-3"


class PlainLeastSquares:
    """As the lssvr package does it: scikit-learn's kernel, and the bordered system solved for each fit."""

    def __init__(self, C, gamma):
        self.C, self.gamma = C, gamma

    def fit(self, points, target):
        system = np.ones((len(points) + 1,) * 2)
        system[0, 0], system[1:, 1:] = 0, rbf_kernel(points, gamma=self.gamma) + np.eye(len(points)) / self.C
        self.points, self.weights = points, np.linalg.solve(system, np.r_[0, target])
        return self

    def predict(self, points):
        return rbf_kernel(points, self.points, gamma=self.gamma) @ self.weights[1:] + self.weights[0]


def pyswarms_forecast(regressor, bounds, rows, target, later):
    """The usual way: the same swarm, bounds and folds, around the same kind of regression."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # It writes report.log.
        from pyswarms.single import GlobalBestPSO

        means, scales = rows.mean(axis=0), rows.std(axis=0)
        points, y = (rows - means) / scales, (target - target.mean()) / target.std()

        def machine(setting):
            return regressor(**dict(zip(bounds, 10**setting, strict=True)))

        def cost(setting):
            errors = [
                machine(setting).fit(points[past], y[past]).predict(points[held]) - y[held]
                for past, held in TimeSeriesSplit(FOLDS).split(points)
            ]
            return np.sqrt(np.mean(np.square(errors)))

        np.random.seed(0)
        options = {"w": swarm.INERTIA, "c1": swarm.ATTRACTION, "c2": swarm.ATTRACTION}
        optimiser = GlobalBestPSO(
            swarm.PARTICLES, len(bounds), options, tuple(np.transpose(list(bounds.values())))
        )
        _, best = optimiser.optimize(
            lambda places: np.array(list(map(cost, places))), swarm.STEPS, verbose=False
        )
    return target.mean() + target.std() * machine(best).fit(points, y).predict((later - means) / scales)


def searches(days):
    if not find_spec("pyswarms"):
        raise Skip("pyswarms is not installed")
    source = Input(Reading(files=tuple(days)), None, shows_progress=False)
    lane = next(lane for lane in read_series(source, SaturationSettings(), None) if lane.site == LANE)
    fields = fit.fields_of(lane)
    target = without_spikes(lane.saturation[: PAPER_ROWS + 1])[1:]
    fields = fields[:, select_inputs(fields[:PAPER_ROWS]).columns]
    later, actual = fields[PAPER_ROWS + 1 :], lane.targets(1)[PAPER_ROWS + 1 :, 0]

    def timed(forecast):
        with threadpool_limits(1):
            started = time.process_time()
            error = rmse(forecast(fields[:PAPER_ROWS], target, later), actual)
            return time.process_time() - started, error

    for method, peer in (("lssvr", PlainLeastSquares), ("svr", SVR)):
        kind = ESTIMATORS[method]
        peer_s, peer_error = timed(partial(pyswarms_forecast, peer, kind.regression.bounds))
        spent_s, error = timed(lambda rows, y, later, kind=kind: kind().fit(rows, y).predict(later))
        name = f"PySwarms around a plain {method}"
        yield Row(f"Swarm search by {method}, 700 rows", spent_s, "s of CPU", peer_s, name, "2×")
        yield Row(f"Test RMSE of that {method}", error, "points", peer_error, name)


def run():
    days = sorted(shared("data/signal/scats_dublin").glob("*.gz"))
    with tempfile.TemporaryDirectory() as folder:
        model, result = Path(folder, "m.json"), Path(folder, "scores")
        usage = measure(*ROADSTATE, "train", "saturation", *days[:21], "--out", model)
        yield Row("Train 42 lanes on three weeks of raw files", usage.wall_s, "s", target="60 s")
        yield Row("Its peak memory", usage.peak_mb, "MB", target="1,000 MB")
        with result.open("w") as out:
            evaluated = measure(*ROADSTATE, "evaluate", model, *days[21:], "--json", stdout=out)
        scores = json.loads(result.read_text())
        ratios = scores["rmse_ratio"], "of persistence", scores["average_ratio"]
        yield Row("Next-cycle RMSE on the last week", *ratios, "exponential average", "0.76")
        yield Row("Coverage of its 80% interval", 100 * scores["coverage"], "%", target="75–85%")
        replayed = measure(*ROADSTATE, "replay", *days[21:], "--model", model)
        for name, usage in (("Replay", replayed), ("Evaluate", evaluated)):
            row_us = 1e6 * usage.cpu_s / scores["cycles_read"]
            yield Row(f"{name} that week, start-up included", row_us, "µs of CPU a row", target="28 µs")
    yield from searches(days[:3])
