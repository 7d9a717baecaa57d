import json
import random
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier

import roadstate as api
from roadstate_agent.estimators.saturation.estimator import SaturationEstimator
from roadstate_agent.estimators.saturation.features import FEATURES
from roadstate_agent.estimators.saturation.lanes import SaturationSettings
from roadstate_agent.models import load_model
from roadstate_agent.protocols.scats import StrategicMonitor
from roadstate_agent.support.errors import UserError
from roadstate_trainer.saturation.profiles import Profiles
from roadstate_trainer.saturation.samples import make_samples
from roadstate_trainer.saturation.series import read_series
from tests.support.commands import real_data, refusal, roadstate, wait_until
from tests.support.junctions import START, greens, observed, scats_text, states, table_text

LATER = START + 4 * 86_400
LISTS = ("forecast", "forecast_low", "forecast_high", "p_over")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("junction")
    (folder / "past.txt").write_bytes(scats_text(2900))
    (folder / "later.txt").write_bytes(scats_text(300, start=LATER, seed=1))
    api.train("saturation", folder / "past.txt", out=folder / "m.json").save(folder / "m.onnx")
    return folder


def later_cycles(folder):
    return StrategicMonitor().feed((folder / "later.txt").read_bytes())


def train_on(tmp_path, cycles, *options):
    (tmp_path / "t.csv").write_text(table_text(cycles))
    return roadstate(
        "train", "saturation", tmp_path / "t.csv", "--out", tmp_path / "t.json", "--json", *options
    ).json


def test_the_forecast_beats_both_baselines_on_later_days_and_its_interval_holds(folder):
    scores = roadstate("evaluate", folder / "m.json", folder / "later.txt", "--json").json
    assert len(scores["horizons"]) == 10
    for row in scores["horizons"]:
        assert row["rmse"] < min(row["persistence_rmse"], row["average_rmse"])
        assert 0.74 < row["coverage"] < 0.88
        assert row["brier"] < row["persistence_brier"]


def test_evaluate_scores_what_replay_prints(folder):
    records = states(roadstate("replay", folder / "later.txt", "--model", folder / "m.json").records)[::4]
    errors = [now["forecast"][0] - then["saturation"] for now, then in pairwise(records)]
    lane = roadstate("evaluate", folder / "m.json", folder / "later.txt", "--json").json["lanes"][0]
    assert lane["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), abs=1e-3)
    for record in records:
        for value, low, high, chance in zip(*map(record.get, LISTS), strict=True):
            assert 0 <= low <= value <= high
            assert 0 <= chance <= 1


@pytest.mark.parametrize("name", ["m.json", None])
def test_forecasts_made_in_bulk_are_those_that_the_agent_makes_one_by_one(folder, name):
    replayed = api.iter_replay(folder / "later.txt", model=name and folder / name, task="saturation")
    live = observed(later_cycles(folder), name and load_model(folder / name))
    assert all(record.items() >= one.items() for record, one in zip(replayed, live, strict=True))


def test_onnx_gives_the_tables_forecasts(folder):
    table, graph = (load_model(folder / name) for name in ("m.json", "m.onnx"))
    assert "linear+trees" in {facts["picked"] for facts in table.sites.values()}
    forecasts = ([r["forecast"] for r in states(observed(later_cycles(folder), m))] for m in (table, graph))
    np.testing.assert_allclose(*forecasts, atol=0.11)


def test_the_agent_publishes_what_replay_prints(folder, start_agent, terminal):
    expected = roadstate("replay", folder / "later.txt", "--model", folder / "m.json").records[:200]
    stream = f'[streams.saturation]\ntask = "saturation"\nsource = "serial://{terminal.path}"\n'
    agent = start_agent(f'{stream}model = "{folder}/m.json"').await_reading()
    terminal.write(scats_text(60, start=LATER, seed=1))
    wait_until(lambda: len(agent.journal()) >= len(expected))
    names = {"device": "replay", "journal": "replay"}
    assert [record | names for record in agent.journal()[: len(expected)]] == expected


def test_no_forecast_depends_on_a_later_block_or_on_how_the_input_is_cut(folder):
    cycles, model = later_cycles(folder)[:200], load_model(folder / "m.json")
    estimator = SaturationEstimator(model)
    by_block = [
        record for at in range(0, len(cycles), 4) for record in estimator.observe(cycles[at : at + 4])
    ]
    assert by_block == observed(cycles, model)


def test_training_sees_the_features_that_the_agent_computes(folder, monkeypatch):
    cycles, model, seen = later_cycles(folder), load_model(folder / "m.json"), []

    class Source:
        def cycles(self):
            return [cycles]

    samples = make_samples(read_series(Source(), SaturationSettings(), None))[0]
    site = samples.series.site
    model.sites[site].update(
        neighbours=samples.neighbours, profile=Profiles(samples.series, samples.series.split).profile()
    )
    estimator = SaturationEstimator(model)
    monkeypatch.setitem(model.predictors, site, lambda row: seen.append(row) or [0.0] * 10)
    estimator.observe(cycles)
    assert samples.rows.shape == (300, len(FEATURES))
    np.testing.assert_array_equal(seen, samples.rows)


def test_a_model_can_be_changed_while_running_and_an_unknown_lane_stays_provisional(folder):
    cycles, model = later_cycles(folder), load_model(folder / "m.json")
    estimator = SaturationEstimator(None)
    estimator.observe(cycles[:400])
    estimator.use(model)
    records = states(estimator.observe(cycles[400:404] + greens([50], site="new")))
    assert [record["model"] for record in records] == [model.id] * 4 + ["provisional"]
    assert records[0]["forecast"][0] == pytest.approx(
        states(observed(cycles, model))[400]["forecast"][0], abs=10
    )
    estimator.use(None)
    assert estimator.observe(cycles[404:408])[0]["model"] == "provisional"


@pytest.mark.parametrize(
    "damage",
    [{"profile": [1]}, {"outcomes": []}, {"neighbours": {"x": [1]}}, {"max_flow_vph": 0, "loop_time_s": 1}],
    ids=lambda damage: next(iter(damage)),
)
def test_a_damaged_model_is_refused_before_it_is_used(folder, tmp_path, damage):
    content = json.loads((folder / "m.json").read_text())
    content["sites"]["101-2-2"] |= damage
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match="damaged saturation model"):
        SaturationEstimator(load_model(tmp_path / "bad.json"))


def swinging(noise, swings_until):
    """600 greens, which swing from one to the next at first, and then only drift."""
    swing = [50 + 30 * (-1) ** step for step in range(swings_until)]
    return [
        value + noise.randint(-3, 3) for value in swing + [20 + 60 * (step // 25 % 2) for step in range(600)]
    ][:600]


def test_choices_are_made_before_the_greens_that_score_them_and_the_report_says_what_those_show(tmp_path):
    noise = random.Random(0)
    lanes = {"a-1": 337, "b-1": 450, "c-1": 600}
    cycles = [cycle for site, until in lanes.items() for cycle in greens(swinging(noise, until), site=site)]
    summary = train_on(tmp_path, cycles, "--horizon", "1", "--report", tmp_path / "r.html")
    # The swing of b-1 stops just as the greens kept back begin, so nothing could have warned of it.
    assert [lane["picked"] for lane in summary["lanes"]] == ["average", "linear", "linear"]
    assert [lane["rmse"] > 1.1 * lane["average_rmse"] for lane in summary["lanes"]] == [False, True, False]
    page = (tmp_path / "r.html").read_text()
    assert "This model is not sound." in page
    assert "The average did better on b-1." in page


def test_features_are_what_a_users_own_regressor_is_fitted_on_and_the_agent_runs_it(folder, tmp_path):
    path, options = folder / "later.txt", {"site": "101-2-1"}
    frame = api.features("saturation", path, **options)
    assert frame.columns == ["site", "time", *FEATURES, "next_saturation"]
    assert frame["next_saturation"].to_list() == [*frame["saturation"][1:], None]
    model = api.train("saturation", path, method=Ridge(100), **options).save(tmp_path / "own.onnx")
    records = api.replay(path, model=model).filter(pl.col("event").is_null(), **options)
    rows = frame.select(*FEATURES).to_numpy()
    expected = Ridge(100).fit(rows[:224], frame["next_saturation"][:224]).predict(rows)
    assert model.method == "Ridge"
    # The model's usual week has seen the last quarter too, which moves a forecast a little.
    np.testing.assert_allclose(records["forecast"].list.first(), expected, atol=1)


def test_a_users_own_regressor_may_forecast_several_cycles_and_a_classifier_is_refused(folder):
    model = api.train("saturation", folder / "later.txt", method=Ridge(100), horizon=3, site="101-2-1")
    assert len(model.runtime.predict([1.0] * len(FEATURES), "101-2-1")) == 3
    with pytest.raises(api.InputError, match="needs a regressor"):
        api.train("saturation", folder / "later.txt", method=RidgeClassifier())


def test_dead_and_short_lanes_are_left_out_and_named(tmp_path):
    cycles = greens([40, 60, 50] * 20) + greens([0] * 60, site="b") + greens([40] * 9, site="c")
    assert train_on(tmp_path, cycles)["lanes_left_out"] == {"b": "dead", "c": "under 30 greens in a row"}
    words = "train", "saturation", tmp_path / "t.csv", "--out", tmp_path / "t.json"
    assert "no lane can be trained (b: dead)" in refusal(*words, "--site", "b")
    assert "no such lane" in refusal(*words, "--site", "d")


def test_a_model_carries_the_maximum_flow_that_history_showed(tmp_path):
    rows = [f"{START + 90 * step},a,40,90,{15 - step % 2},12\n" for step in range(60)]
    (path := tmp_path / "t.csv").write_text("time,site,green_s,cycle_s,count,unoccupied_s\n" + "".join(rows))
    summary = roadstate("train", "saturation", path, "--out", tmp_path / "m.json", "--json").json
    assert summary["lanes"][0]["max_flow_vph"] == 1350
    first = roadstate("replay", path, "--model", tmp_path / "m.json").records[0]
    assert (first["saturation"], first["confidence"]) == (pytest.approx(100, abs=0.2), 1)


def test_a_profile_follows_the_local_clock_whatever_zone_it_was_trained_in(folder):
    def forecasts(*options):
        records = roadstate("replay", folder / "later.txt", "--model", folder / "m.json", *options).records
        return [record["forecast"] for record in states(records)]

    assert forecasts("--timezone", "Asia/Kolkata") == forecasts()


def test_a_dublin_lane_is_forecast_better_than_by_the_average(tmp_path):
    days = sorted(real_data("signal/scats_dublin").glob("*.gz"))
    roadstate(
        "train", "saturation", *days[:4], "--site", "354-31-2", "--horizon", "1", "--out", tmp_path / "m.json"
    )
    scores = roadstate("evaluate", tmp_path / "m.json", days[4], "--json").json
    assert scores["rmse_ratio"] < scores["average_ratio"] < 1


def test_a_week_learned_from_utc_records_is_not_shifted_by_a_feeds_local_clock(tmp_path):
    noise = random.Random(0)
    days = [20 + 60 * (step % 960 < 300) + noise.randint(0, 15) for step in range(4200)]
    train_on(tmp_path, greens(days), "--horizon", "1")
    model, later = load_model(tmp_path / "t.json"), greens(days[:50], start=START + 7 * 86_400)
    in_sydney = [cycle._replace(local_time=cycle.time + 11 * 3600) for cycle in later]
    assert len(set(model.sites["a"]["profile"])) > 1
    assert observed(in_sydney, model) == observed(later, model)
