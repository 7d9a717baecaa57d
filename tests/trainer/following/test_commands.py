import json

import numpy as np
import polars as pl
import pytest

from roadstate_trainer.following.states import name_states
from tests.support.commands import real_data, refusal, roadstate
from tests.support.following import random_regimes, simulate

REGIMES = {"close-braking": (-1.5, 1.4), "medium-steady": (0, 2.5), "far-accelerating": (1.5, 4.6)}
TABLE = simulate(np.random.default_rng(0), np.array(list(REGIMES.values())), drivers=3, rows_each=600)
SCORES = {"hmm_accuracy", "ga_hmm_accuracy", "separation", "corrected", "dunn"}


def train(rows, folder, *options, out="model.json"):
    if isinstance(rows, pl.DataFrame):
        rows.write_csv(folder / "rows.csv")
        rows = folder / "rows.csv"
    return roadstate("train", "following", rows, "--out", folder / out, "--json", *options).json


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("following")


@pytest.fixture(scope="module")
def trained(folder):
    return train(TABLE, folder, "--clusters", "2-4")


def test_states_are_named_after_their_centres(trained):
    assert [state["state"] for state in trained["states"]] == list(REGIMES)
    assert name_states(np.array([[-1, 1], [0, 1.5], [-3, 1.9]])) == [
        "close-braking-1",
        "close-steady",
        "close-braking-2",
    ]


def test_each_k_is_scored_overall_and_for_each_driver(trained):
    assert [row["k"] for row in trained["scores"]] == [2, 3, 4]
    assert len({(row["vehicle"], row["k"]) for row in trained["drivers_by_k"]}) == 9
    for row in trained["scores"] + trained["drivers_by_k"]:
        assert all(row[score] > 0 for score in SCORES)
        assert row["corrected"] == pytest.approx(row["ga_hmm_accuracy"] * row["separation"])


def test_close_following_is_each_drivers_share_of_time_under_two_seconds(trained):
    shares = TABLE.group_by("vehicle", maintain_order=True).agg((pl.col("headway_s") < 2).mean())["headway_s"]
    assert [row["close_share"] for row in trained["drivers"]] == pytest.approx(shares.to_list())
    assert {row["following_s"] for row in trained["drivers"]} == {60}


@pytest.mark.parametrize("suffix", [".json", ".onnx"])
def test_replay_gives_each_row_its_true_regime_and_evaluate_repeats_the_scores(suffix, tmp_path):
    summary = train(TABLE, tmp_path, "--clusters", "3", out=f"model{suffix}")
    records = roadstate("replay", tmp_path / "rows.csv", "--model", summary["model"]).records
    assert [record["state"] for record in records] == [list(REGIMES)[at] for at in TABLE["regime"]]
    evaluated = roadstate("evaluate", summary["model"], tmp_path / "rows.csv", "--json").json
    assert evaluated.items() >= summary["scores"][0].items()
    assert evaluated["drivers"] == summary["drivers"]


def test_rows_that_show_no_following_are_counted_and_replayed_as_unknown(tmp_path):
    rows = TABLE.clone()
    for at, headway in enumerate([0, None, 9999.99, 25]):
        rows[at, "headway_s"] = headway
    rows[4, "accel_ms2"] = None
    summary = train(pl.concat([rows, rows[-1]]), tmp_path, "--clusters", "3")
    assert summary["dropped"] == {
        "no_leader": 2,
        "stopped": 1,
        "not_following": 1,
        "no_acceleration": 1,
        "repeated": 1,
    }
    assert (summary["rows_read"], summary["rows_used"]) == (1801, 1795)
    records = roadstate("replay", tmp_path / "rows.csv", "--model", summary["model"]).records
    reasons = [record["reason"] for record in records if record["state"] == "unknown"]
    assert reasons == ["no_leader", "no_leader", "stopped", "not_following", "no_acceleration"]


def test_no_transition_is_counted_across_a_gap_or_between_drivers(tmp_path):
    stay = pl.int_range(pl.len()) // 30
    rows = TABLE.with_columns(accel_ms2=(stay // 30) * 4.0 - 2, headway_s=1.99 + stay % 2 * 0.02)
    rows = rows.with_columns(
        pl.col("headway_s") + stay // 30 * 5, pl.col("time") + stay % 5, vehicle=stay // 5
    )
    train(rows, tmp_path, "--clusters", "2", "--report", tmp_path / "r.html")
    matrix = pl.read_csv(tmp_path / "r-tables" / "matrices.csv").filter(method="hmm", headway="1–2 s")
    assert matrix["to 2–3 s"][0] < 0.001


def test_the_report_has_every_part_and_keeps_a_vehicles_name_as_text(tmp_path):
    rows = TABLE.with_columns(vehicle=pl.format("<b>${}$", "vehicle"))
    train(rows, tmp_path, "--clusters", "2-3", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 4 + len(REGIMES)
    assert "<b>" not in page
    tables = {path.stem: pl.read_csv(path) for path in (tmp_path / "r-tables").iterdir()}
    sizes = {"states": 3, "scores": 2, "drivers": 3, "drivers-at-each-k": 6, "convergence": 3 * 41}
    assert {name: len(tables[name]) for name in sizes} == sizes


@pytest.mark.parametrize(("method", "score"), [("ga-hmm", "ga_hmm_accuracy"), ("hmm", "hmm_accuracy")])
def test_the_papers_methods_choose_by_accuracy_alone(method, score, tmp_path):
    summary = train(TABLE, tmp_path, "--clusters", "2-4", "--method", method)
    assert len(summary["states"]) == max(summary["scores"], key=lambda row: row[score])["k"]


def test_well_separated_regimes_are_counted_rightly_18_times_in_20(tmp_path):
    right = 0
    for seed in range(20):
        rng, regimes = np.random.default_rng(seed), 2 + seed % 4
        rows = simulate(rng, random_regimes(rng, regimes), drivers=2)
        right += train(rows, tmp_path, "--clusters", "2-6")["recommended_k"] == regimes
    assert right >= 18


@pytest.mark.parametrize(
    ("name", "rows", "drivers"), [("ngsim_us101_vehicles", 32014, 60), ("ngsim_pairs", 8166, 16)]
)
def test_real_data_gives_the_same_model_for_the_same_seed(name, rows, drivers, tmp_path):
    first, second = (train(real_data(f"following/{name}"), tmp_path, "--clusters", "3") for _ in range(2))
    assert first == second
    assert (first["rows_read"], len(first["drivers"])) == (rows, drivers)


def test_few_rows_limit_the_range_of_k(tmp_path):
    assert train(TABLE[:350], tmp_path)["too_little_data_for_k"] == [4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (TABLE[:150], "too little data: 150 rows"),
        (TABLE.with_columns(headway_s=0), "1800 no_leader"),
        (TABLE.with_columns(headway_s=2, accel_ms2=0), "hardly vary"),
    ],
)
def test_too_little_data_is_refused_with_its_cause(rows, cause, tmp_path):
    rows.write_csv(tmp_path / "rows.csv")
    assert cause in refusal("train", "following", tmp_path / "rows.csv", "--out", tmp_path / "m.json")
    assert not (tmp_path / "m.json").exists()


def test_replay_needs_a_whole_model(trained, folder):
    assert "give --model" in refusal("replay", "--task", "following", folder / "rows.csv")
    model = json.loads((folder / "model.json").read_text())
    (folder / "damaged.json").write_text(json.dumps(model | {"settings": {}}))
    assert "damaged model" in refusal("replay", folder / "rows.csv", "--model", folder / "damaged.json")
