import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import roadstate as api
from roadstate_agent.contract.records import format_time
from roadstate_agent.estimators.congestion.settings import CongestionSettings
from roadstate_trainer.congestion import fitting
from roadstate_trainer.congestion.samples import NO_STATE, take_samples
from roadstate_trainer.congestion.scores import score
from roadstate_trainer.congestion.validation import as_said, held_out_folds
from roadstate_trainer.export import as_model
from tests.support.commands import real_data, refusal, roadstate
from tests.support.journeys import QUEUE, START, estimator, journey, nmea, states

# 216 s of each.
LEGS = {"light": [(216, 55)], "heavy": [(15, 35), (12, 15)] * 8, "jam": QUEUE}
ORDER = ("light", "heavy", "jam", "heavy", "light", "jam")


def drive(order=ORDER, seed=0):
    return journey(*(leg for state in order for leg in LEGS[state]), jitter_m=0.5, seed=seed)


def labelled(seed):
    fixes = [fix._replace(trip=str(seed)) for fix in drive(seed=seed)]
    return fixes, np.repeat([list(LEGS).index(state) for state in ORDER], 216).tolist()


def write_labels(path, order=ORDER, shift_s=0):
    times = [format_time(START + shift_s + 216 * number) for number in range(len(order) + 1)]
    rows = [f"{start},{end},{state}\n" for start, end, state in zip(times, times[1:], order, strict=False)]
    path.write_text("".join(["start,end,label\n", *rows]))
    return path


@pytest.fixture
def capture(tmp_path):
    (tmp_path / "drive.nmea").write_bytes(nmea(drive(), "RMC"))
    return tmp_path / "drive.nmea"


@pytest.mark.parametrize("method", ["network", "c45"])
def test_raters_and_a_capture_give_the_same_model_in_both_formats(method, capture, tmp_path):
    raters = [write_labels(tmp_path / f"{shift}.csv", shift_s=shift) for shift in (-20, 0, 400)]
    said = []
    for model in (tmp_path / "m.json", tmp_path / "m.onnx"):
        roadstate("train", "congestion", capture, "--labels", *raters, "--method", method, "--out", model)
        said.append(states(roadstate("replay", capture, "--model", model).records))
    assert said[0] == said[1]
    assert roadstate("evaluate", model, capture, raters[1], "--json").json["macro_f1"] > 0.85


@pytest.mark.parametrize(("method", "suffix"), [("network", "json"), ("network", "onnx"), ("c45", "json")])
def test_a_partly_labelled_log_with_two_states_makes_a_working_model(method, suffix, capture, tmp_path):
    order = ("light", "jam", "light", "jam")
    capture.write_bytes(nmea(drive(order), "RMC"))
    log, model, page = tmp_path / "log.jsonl", tmp_path / f"m.{suffix}", tmp_path / "r.html"
    log.write_text(roadstate("replay", capture).out)
    labels = write_labels(tmp_path / "part.csv", order[:3])
    report = ["--report", page] if suffix == "json" else []
    done = roadstate(
        "train", "congestion", log, labels, "--method", method, "--out", model, "--json", *report
    )
    assert "will never say it" in done.err
    assert "stretches of time" in done.json["held_out"]["by"]
    said = states(roadstate("replay", capture, "--model", model).records)
    assert (set(said[5:20]), set(said[-12:])) == ({"light"}, {"jam"})
    if report:
        wanted = ["Do not rely on this model yet", "Per-class rates", "Confusion matrix", "Misclassification"]
        wanted += ["Smoothing", "top of the tree", "shuffled folds (optimistic)"] if method == "c45" else []
        assert [words for words in wanted if words not in page.read_text()] == []


def test_training_says_what_the_bundled_model_scores_on_the_same_labels(capture, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", ORDER[:3])
    done = roadstate("train", "congestion", capture, labels, "--out", tmp_path / "m.json", "--json")
    bundled = roadstate("evaluate", "bundled", capture, labels, "--json").json
    assert done.json["bundled_model"].items() <= bundled.items()
    assert ("bundled model scores better" in done.err) == (
        bundled["macro_f1"] > done.json["held_out"]["macro_f1"]
    )


def test_training_says_when_a_state_cannot_be_held_out(capture, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", ["light"] * 5 + ["jam"])
    done = roadstate("train", "congestion", capture, labels, "--method", "c45", "--out", tmp_path / "m.json")
    assert "jam is labelled in one place only" in done.err and "light is labelled" not in done.err


def test_the_same_drive_gives_the_same_file(capture, tmp_path):
    labels = write_labels(tmp_path / "labels.csv")
    words = "train", "congestion", capture, labels, "--json", "--out"
    assert (
        roadstate(*words, tmp_path / "a.json").json["id"] == roadstate(*words, tmp_path / "b.json").json["id"]
    )


@pytest.mark.parametrize(
    ("order", "shift_s", "message"),
    [
        (ORDER, 3600, "labels no fix: it runs from 2027-01-15T09:00:00Z"),
        (["jam"] * 3, 0, "label at least two states"),
        (["jam", "light"], -380, "label at least 18"),
    ],
)
def test_labels_that_cannot_train_are_refused(order, shift_s, message, capture, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", order, shift_s)
    assert message in refusal("train", "congestion", capture, labels, "--out", tmp_path / "m.json")


def test_a_drive_without_labels_is_refused(capture):
    assert "give --labels" in refusal("evaluate", "bundled", capture)


def test_a_label_file_is_never_overwritten(capture, tmp_path):
    labels = write_labels(tmp_path / "labels.csv")
    words = "train", "congestion", capture, "--out", tmp_path / "m.json", "--report", labels
    assert "already uses that file" in refusal(*words, "--labels", labels)


def test_a_users_own_classifier_is_fitted_to_the_features_and_runs_in_the_agent(capture, tmp_path):
    labels = [write_labels(tmp_path / "labels.csv")]
    own = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    model = api.train("congestion", capture, labels=labels, method=own, report=tmp_path / "r.html")
    said = api.replay(capture, model=model.save(tmp_path / "own.onnx"))
    rows = api.features("congestion", capture, labels=labels)
    assert rows.columns == ["time", "trip", *model.features, "label"] and rows["time"].equals(said["time"])
    assert (said["state"] == rows["label"]).mean() > 0.9 and model.method == "LogisticRegression"


def test_features_need_no_labels(capture):
    rows = api.features("congestion", capture, method="c45")
    assert rows["amv"][0] == pytest.approx(55, abs=1) and rows["label"].is_null().all()


def test_training_sees_what_the_agent_computes():
    examples = fitting.take_examples("network", map(labelled, range(3)), CongestionSettings())
    fitted = fitting.fit_network(examples, examples.folds(), weights=np.ones(3), seed=0).fitted
    agent, asked = estimator(memory=False), []
    model = as_model(fitted)
    agent.use(replace(model, predictors={"*": lambda row: asked.append(row) or model.predict(row)}))
    asked.clear()
    live = take_samples(agent, map(labelled, range(3)))
    assert asked == examples.rows.tolist()
    offline = as_said(examples.samples, fitted.sites["*"].check_outputs, examples.known, fitted.settings)
    assert offline.states.tolist() == live.states.tolist()
    assert offline.confidences == pytest.approx(live.confidences, abs=0.001)


def test_only_training_folds_are_balanced(monkeypatch):
    sizes, balance = [], fitting.OBMS.fit_resample
    monkeypatch.setattr(
        fitting.OBMS, "fit_resample", lambda self, rows, y: sizes.append(len(rows)) or balance(self, rows, y)
    )
    examples = fitting.take_examples("c45", map(labelled, range(3)), CongestionSettings())
    scores = fitting.fit_c45(examples, examples.folds(), weights=np.ones(3), seed=0).fitted.scores
    count = len(examples.rows)
    assert (sum(sizes[:3]), sum(sizes[3:13]), sizes[13:]) == (2 * count, 9 * count, [count])
    assert scores["held_out"]["samples"] == scores["shuffled_optimistic"]["samples"] == count


@pytest.mark.parametrize("trips", [1, 2, 3, 40])
def test_no_fold_is_fitted_to_the_neighbours_of_what_it_predicts(trips):
    groups, times = np.arange(trips).repeat(60), np.tile(np.arange(60) * 10.0, trips)
    splits = held_out_folds(groups, times, times < 500, "trip").splits
    assert (sum(is_held for _, is_held in splits) == 1).all()
    moments = groups * 10_000 + times
    for is_fitted, is_held in splits:
        assert abs(moments[is_fitted][:, None] - moments[is_held & (times < 500)]).min() >= 60


def test_every_slot_of_a_parked_vehicle_counts_as_wrong():
    fixes = journey((200, 50), (800, 0))
    samples = take_samples(estimator(), [(fixes, [0] * len(fixes))])
    assert (samples.states[-55:] == NO_STATE).all()
    scores = score(samples)
    assert scores["samples"] == 96
    assert scores["accuracy"] <= 1 - scores["no_state"] < 0.4


def test_scores_are_what_their_names_say():
    fixes = journey((120, 50))
    samples = replace(
        take_samples(estimator(), [(fixes, [0] * len(fixes))]),
        labels=np.array([0] * 10 + [2, 2]),
        states=np.array([NO_STATE] * 4 + [0, 0, 0, 0, 1, 2, 2, NO_STATE]),
        speeds_kmh=np.array([50.0] * 7 + [0.0] * 5),
    )
    names = "accuracy", "macro_f1", "false_congestion", "jam_at_red_light", "changes_per_hour"
    wanted = 5 / 8, (0.8 + 0 + 0.5) / 3, 2 / 6, 1 / 3, 3 / 7 * 360
    assert [score(samples)[name] for name in names] == pytest.approx(wanted, rel=0.001)


def test_the_bundled_model_keeps_its_scores_on_roads_that_it_never_saw():
    scores = roadstate("evaluate", "bundled", real_data("gps/simulated/test.csv.gz"), "--json").json
    assert scores["macro_f1"] >= 0.70
    assert scores["false_congestion"] <= 0.05
    assert scores["jam_at_red_light"] <= 0.005
    assert scores["changes_per_hour"] <= 30
    assert scores["calibration_error"] <= 0.05


def test_the_bundled_model_seldom_calls_real_light_traffic_congested():
    scores = api.evaluate("bundled", real_data("gps/mafalda"))
    assert scores["false_congestion"] <= 0.15 and scores["macro_f1"] >= 0.53


def test_real_trips_are_learnt_leaving_one_out(tmp_path):
    roadstate("train", "congestion", real_data("gps/mafalda"), "--out", tmp_path / "m.json")
    held_out = json.loads((tmp_path / "m.json").read_text())["scores"]["held_out"]
    assert held_out["by"] == "leaving one trip out"
    assert held_out["macro_f1"] >= 0.45
