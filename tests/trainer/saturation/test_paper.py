import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

import roadstate as api
from roadstate_agent.estimators.saturation.paper_inputs import SpikeFilter
from roadstate_trainer.saturation.paper import swarm
from roadstate_trainer.saturation.paper.estimators import PSOLSSVR, PSOSVR
from roadstate_trainer.saturation.paper.preparation import select_inputs, without_spikes
from roadstate_trainer.saturation.paper.regression import Epsilon, LeastSquares
from tests.support.commands import refusal, roadstate
from tests.support.junctions import greens, scats_text, states, table_text


@pytest.fixture
def rows():
    noise = np.random.default_rng(0)
    points = noise.normal(size=(120, 3))
    return points, np.sin(points[:, 0]) + noise.normal(0, 0.2, 120)


def test_the_filter_holds_through_a_spike_and_accepts_a_level_that_lasts():
    spikes = SpikeFilter()
    held = [spikes.fields(value, 40, 90, 8, 8)[0] for value in (20, 90, 30, 80, 140, 141, 142, 143)]
    assert held == [20, 20, 30, 80, 80, 80, 80, 143]


def test_offline_a_spike_becomes_the_mean_of_its_neighbours():
    assert without_spikes(np.array([20.0, 90, 30])).tolist() == [20, 25, 30]


def test_pca_picks_one_column_for_each_independent_signal_and_no_constant(rows):
    first, second, third = rows[0].T
    selection = select_inputs(np.c_[np.ones(120), first, first + third / 50, second])
    assert sorted(selection.columns) in ([1, 3], [2, 3])
    assert selection.shares.sum() == pytest.approx(1)


def test_the_swarm_finds_a_minimum_and_keeps_within_its_bounds():
    search = swarm.search(lambda place: (place[0] - 1) ** 2 + (place[1] - 9) ** 2, [(-1, 3), (-3, 1)], 0)
    assert search.best == pytest.approx([1, 1], abs=0.02)
    assert search.best_costs == sorted(search.best_costs, reverse=True)


def least_squares(points, target, later, setting):
    """The bordered system, as published."""
    size, gamma = len(target), 10 ** setting[1]
    system = np.ones((size + 1, size + 1))
    system[0, 0] = 0
    system[1:, 1:] = np.exp(-gamma * cdist(points, points, "sqeuclidean")) + np.eye(size) / 10 ** setting[0]
    bias, *weights = np.linalg.solve(system, [0, *target])
    return np.exp(-gamma * cdist(later, points, "sqeuclidean")) @ weights + bias


def epsilon(points, target, later, setting):
    return (
        SVR(C=10 ** setting[0], gamma=10 ** setting[1], epsilon=10 ** setting[2])
        .fit(points, target)
        .predict(later)
    )


@pytest.mark.parametrize("setting", [(0, -1, -1), (3, -3, -2), (3, 1, -1), (-1, 1, -0.5)])
@pytest.mark.parametrize(("kind", "reference"), [(LeastSquares, least_squares), (Epsilon, epsilon)])
def test_each_regression_gives_what_fitting_every_fold_by_itself_gives(rows, kind, reference, setting):
    (points, target), setting = rows, np.array(setting, float)
    regression = kind(points, target)
    errors = [
        reference(points[past], target[past], points[later], setting) - target[later]
        for past, later in TimeSeriesSplit(3).split(points)
    ]
    assert regression.cost(setting) == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.005)
    weights, bias = regression.fit(setting, target)
    fitted = np.exp(-(10 ** setting[1]) * cdist(points, points, "sqeuclidean")) @ weights + bias
    np.testing.assert_allclose(fitted, reference(points, target, points, setting), atol=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [PSOSVR, PSOLSSVR])
def test_each_regression_is_a_scikit_learn_estimator(kind, rows):
    check_estimator(kind(particles=3, steps=2))
    pipeline = make_pipeline(StandardScaler(), kind(particles=4))
    search = GridSearchCV(pipeline, {f"{kind.__name__.lower()}__steps": [1, 4]}, cv=2).fit(*rows)
    assert search.best_score_ > 0.6


def test_training_runs_that_very_estimator(tmp_path):
    (path := tmp_path / "t.csv").write_text(table_text(greens([40 + step % 7 for step in range(80)])))
    by_name = api.train("saturation", path, method="lssvr", seed=3)
    assert api.train("saturation", path, method=PSOLSSVR(random_state=3)).id == by_name.id
    assert api.train("saturation", path, method=PSOLSSVR(steps=1)).id != by_name.id


@pytest.mark.parametrize(("method", "name"), [("svr", "m.json"), ("lssvr", "m.onnx")])
def test_the_papers_models_run_in_the_agent_and_publish_unfiltered_values(tmp_path, method, name):
    values = [40 + step % 7 + (100 if step % 20 == 10 else 0) for step in range(80)]
    (path := tmp_path / "t.csv").write_text(table_text(greens(values)))
    roadstate("train", "saturation", path, "--method", method, "--horizon", "2", "--out", tmp_path / name)
    records = states(roadstate("replay", path, "--model", tmp_path / name).records)
    assert [record["saturation"] for record in records] == values
    assert all(len(record["forecast"]) == 2 and 30 < record["forecast"][0] < 60 for record in records)


def test_the_same_cycle_fit_is_labelled_an_identity_in_a_report_with_all_the_papers_figures(tmp_path):
    (path := tmp_path / "day.txt").write_bytes(scats_text(200))
    words = "train", "saturation", path, "--out", tmp_path / "m.json", "--site", "101-2-1", "--same-cycle"
    assert "--method svr or lssvr" in refusal(*words)
    summary = roadstate(*words, "--method", "lssvr", "--report", tmp_path / "r.html", "--json").json
    (lane,) = summary["lanes"]
    assert lane["same_cycle_identity_rmse"] < lane["rmse"] / 3
    assert "an identity, not a forecast" in summary["same_cycle"]
    page = (tmp_path / "r.html").read_text()
    for caption in ("Jump histogram", "Before and after", "PCA", "swarm", "Train:", "Test:", "an identity"):
        assert caption in page
    assert "persistence" in page
