import csv
import json
import re

import polars as pl
import pytest

from roadstate_agent.estimators.freeway.levels import STATE_OF
from roadstate_trainer import parallel
from roadstate_trainer.freeway import report
from roadstate_trainer.freeway.options import METHODS
from tests.support.commands import refusal, roadstate
from tests.support.stations import replayed, saved, simulated_station, state_errors, trained


@pytest.fixture
def history(tmp_path):
    return saved(tmp_path / "history.csv", simulated_station())


@pytest.fixture
def model(tmp_path):
    return tmp_path / "m.json"


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_right_states_on_later_days_as_json_and_as_onnx(tmp_path, method):
    history = saved(tmp_path / "a.csv", simulated_station(), simulated_station("south", seed=1))
    later = saved(tmp_path / "b.csv", simulated_station("south", rows=288, seed=2))
    states = []
    for model in (tmp_path / "m.json", tmp_path / "m.onnx"):
        trained(model, history, "--method", method)
        records = replayed(later, "--model", model)
        states.append([(record["state"], record["level"]) for record in records])
    assert states[0] == states[1] and state_errors(records) == (0, 0)
    assert all(state == STATE_OF[level] for state, level in states[0])
    assert {state for state, _ in states[0]} == {"free", "steady", "congested"}


@pytest.mark.parametrize("congested", [0, 0.7, 0.93])
def test_a_station_that_never_or_nearly_always_jams_gets_every_state_right(tmp_path, model, congested):
    trained(model, saved(tmp_path / "a.csv", simulated_station(congested=congested)))
    records = replayed(saved(tmp_path / "b.csv", simulated_station(rows=288, seed=1)), "--model", model)
    assert all((record["state"] == "congested") == (record["speed_kmh"] < 60) for record in records)


def test_a_station_that_always_jams_asks_for_its_free_flow_speed(tmp_path, model):
    history = saved(tmp_path / "a.csv", simulated_station(congested=2))
    assert "--free-flow-kmh" in trained(model, history)["stations"][0]["notes"][-1]
    assert {record["state"] for record in replayed(history, "--model", model)} == {"congested"}
    trained(model, history, "--free-flow-kmh=north=110")
    assert {record["state"] for record in replayed(history, "--model", model)} == {"congested"}


def test_only_the_published_two_fits_invent_congestion(tmp_path, model):
    history = saved(tmp_path / "a.csv", simulated_station(congested=0))
    shares = []
    for form in ((), ("--two-fits",)):
        trained(model, history, *form)
        shares.append(roadstate("evaluate", model, history, "--json").json["congested"])
    assert shares[0] == 0 and shares[1] > 0.2


@pytest.mark.parametrize("features", ["flow,speed,occupancy", "density", "occupancy,speed"])
def test_other_features_and_cluster_counts_keep_the_states_right(history, model, features):
    (station,) = trained(model, history, "--features", features, "--clusters=5")["stations"]
    assert (
        len(station["centres"]) == 5
        and len(json.loads(model.read_text())["features"]) == features.count(",") + 1
    )
    assert state_errors(replayed(history, "--model", model)) == (0, 0)


@pytest.mark.parametrize(("aggregate", "rows"), [("hour", 192), ("day", 8), ("hour-of-day", 24)])
def test_hourly_means_can_be_clustered_for_a_model_that_still_runs_on_windows(
    tmp_path, model, aggregate, rows
):
    history = saved(tmp_path / "a.csv", simulated_station(rows=8 * 96, window_s=900))
    summary = trained(model, history, "--method=improved-fcm", "--aggregate", aggregate)
    (station,) = summary["stations"]
    assert (summary["window_s"], station["rows"]) == (900, rows) and station["indicator_groups"]
    assert state_errors(replayed(history, "--model", model)) == (0, 0)


def test_more_processes_give_the_same_model_records_and_scores(tmp_path, model, monkeypatch):
    from joblib.externals.loky import get_reusable_executor

    history = saved(tmp_path / "a.csv", simulated_station(), simulated_station("south", seed=1))

    def results():
        identity = trained(model, history)["id"]
        return identity, roadstate("replay", history, "--model", model), roadstate("evaluate", model, history)

    alone = results()
    monkeypatch.setattr(parallel, "WORTH_PROCESSES_S", 0)
    assert results() == alone
    get_reusable_executor().shutdown()


def test_a_table_without_sites_gives_a_model_for_any_site(tmp_path, history, model):
    bare = saved(tmp_path / "bare.csv", simulated_station().drop("site"))
    for source, target in ((bare, history), (history, bare)):
        identity = trained(model, source)["id"]
        assert {(r["site"], r["model"]) for r in replayed(target, "--model", model)} == {("north", identity)}


def test_a_model_for_another_window_is_refused_until_the_rows_are_added_up(history, model):
    trained(model, history, "--window=900")
    message = refusal("replay", history, "--model", model)
    assert "m.json: its window is 900 s, but site north has 300 s" in message
    assert len(replayed(history, "--model", model, "--window=900")) == 192


def test_evaluate_scores_each_station_and_says_which_ran_without_the_model(tmp_path, history, model):
    identity = trained(model, history)["id"]
    both = saved(tmp_path / "both.csv", simulated_station(seed=1), simulated_station("south", seed=2))
    north, south = roadstate("evaluate", model, both, "--json").json["stations"]
    assert (north["model"], south["model"]) == (identity, "provisional")
    assert (north["windows"], north["queues"], north["false_congestion"], north["congestion_found"]) == (
        576,
        2,
        0,
        1,
    )
    assert north["congested"] == pytest.approx(0.12, abs=0.005)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--clusters=1", "from 2 to 20"),
        ("--features=flow,colour", "'colour', which is not one of"),
        ("--station=nort", "did you mean 'north'"),
        ("--free-flow-kmh=nort=90", "did you mean 'north'"),
        ("--window=400", "300 s long"),
        ("--from-device=pi", "no column 'device'"),
        ("--protocol=nmea", "not a protocol of freeway"),
        ("--protocol=pems", "holds no sample"),
        ("--aggregate=day", "2 usable means"),
    ],
)
def test_a_wrong_option_names_its_cause_and_writes_nothing(history, model, option, cause):
    assert cause in refusal("train", "freeway", history, "--out", model, option)
    assert not model.exists()


def test_the_report_is_offline_keeps_names_as_text_and_has_its_tables_as_csv(tmp_path, model):
    table = simulated_station("<b>$x$", rows=288)
    history = saved(tmp_path / "a.csv", table, table.head(5).with_columns(site=pl.lit("short")))
    trained(model, history, "--report", tmp_path / "r.html", "--clusters=4")
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 5 and "<b>$" not in page and not re.search(r'(src|href)="http', page)

    def rows(name):
        return list(csv.DictReader((tmp_path / "r-tables" / f"{name}.csv").read_text().splitlines()))

    scores = roadstate("evaluate", model, history, "--json").json["stations"][0]
    assert float(rows("state-shares")[0]["congested"]) == round(scores["congested"], 3)
    assert rows("stations-without-a-model")[0]["site"] == "short"
    assert float(rows("scores")[0]["full_congested"]) == scores["full_congested"] == 1
    assert "The model is sound. 1 more could not be fitted." in page and "own xie" not in page
    assert len(rows("clusters-of-each-method")) == 3 * 4 and len(rows("mean-day")) == 24
    assert all(
        0 < float(row["objective"]) < 2 and row["separation"]
        for row in rows("validity-by-number-of-clusters")
    )


def test_a_stations_figures_keep_nothing_of_the_station_before(tmp_path, model, monkeypatch):
    monkeypatch.setattr(report, "MOST_STUDIED_STATIONS", 3)
    monkeypatch.setattr(report, "_slow_share", lambda station: 0)
    busy = simulated_station("b", rows=100, window_s=3600).with_columns(pl.col("flow_vph") * 3)
    tables = [simulated_station(site, rows=48, window_s=3600) for site in "ac"]
    trained(model, saved(tmp_path / "a.csv", busy, *tables), "--report", tmp_path / "r.html", "--clusters=3")
    _week, _dots, *images = re.findall(r'<img [^>]*src="([^"]+)', (tmp_path / "r.html").read_text())
    assert len(images) == 15 and images[:5] == images[10:] and not {*images[:4]} & {*images[5:9]}
