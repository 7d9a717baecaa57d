import numpy as np
import polars as pl
import pytest

from roadstate_agent.estimators.congestion.lateness import LatenessFeatures
from roadstate_agent.models import load_model
from roadstate_trainer.probes import roads
from roadstate_trainer.probes.habits import Habits
from roadstate_trainer.probes.variations import Stretch, varied
from tests.support.commands import real_data, roadstate


@pytest.fixture
def scenarios():
    pytest.importorskip("sumo", reason="eclipse-sumo is not installed: pip install '.[probes]'")
    from roadstate_trainer.probes import scenarios

    return scenarios


@pytest.mark.parametrize("seed", range(20))
def test_a_mixed_road_leads_from_a_motorway_to_signals(seed):
    road = roads.mixed(np.random.default_rng(seed))
    assert road.edges[0].limit_ms > 22 > road.edges[min(road.signals) - 1].limit_ms
    assert all(point <= side.last_edge < len(road.edges) for point, side in road.sides.items())


def test_variations_keep_labels_with_their_speeds():
    trip = Stretch(np.repeat([50.0, 0, 50], 200), np.repeat([0, 2, 0], 200))
    rng, lengths = np.random.default_rng(0), []
    for _ in range(200):
        speeds_kmh, classes = varied(trip, [trip], [Stretch.all_of(0, np.full(400, 110.0))], rng)
        assert np.quantile(speeds_kmh[classes == 2], 0.98) < 5 < np.median(speeds_kmh[classes == 0])
        lengths.append(len(classes))
    assert min(lengths) < 600 < 1200 < max(lengths)


def test_the_label_compares_with_the_empty_road(scenarios):
    road = roads.arterial(np.random.default_rng(0))
    due = np.ones((100, len(road.edges)))
    due[:, 10] = 40  # A red light, which holds traffic up when the road is empty too.
    spent = due * np.repeat([1, 4], 50)[:, None]
    assert scenarios.travel_time_index(road, spent, due)[[20, 80], 10] == pytest.approx([1, 4])


def test_the_test_roads_are_never_trained_on(scenarios):
    from roadstate_trainer.probes.bundled import SCENARIOS

    assert not {1, 2} & {scenario.seed for scenario in SCENARIOS}


def test_a_generated_road_can_be_evaluated_and_rebuilt_from(scenarios, tmp_path, monkeypatch):
    from roadstate_trainer.probes import __main__, bundled

    trips, model, cache = tmp_path / "t.csv.gz", tmp_path / "m.json", f"--cache={tmp_path}"
    assert (
        __main__.main(["generate", "--seed=7310", "--roads=1", "--kind=centre", f"--out={trips}", cache]) == 0
    )
    assert pl.read_csv(trips)["trip"].n_unique() == 6
    monkeypatch.setattr(bundled, "SCENARIOS", [scenarios.Scenario(7310, 0, "centre")])
    assert __main__.main(["rebuild", f"--out={model}", cache]) == 0
    assert roadstate("evaluate", model, trips, "--json", "--no-memory").json["accuracy"] > 0.6
    assert load_model(tmp_path / "bundled_judge.json").features == tuple(LatenessFeatures.units)


def test_habits_slow_a_trip_but_keep_its_way_and_its_labels():
    trip, rng = Stretch(np.full(300, 50.0), np.repeat([0, 1], 150)), np.random.default_rng(0)
    for _ in range(20):
        speeds_kmh, classes = Habits.drawn(rng).applied(trip, rng)
        assert len(classes) > 300 and speeds_kmh.max() < 50.1
        assert [speeds_kmh[classes == kind].sum() for kind in (0, 1)] == pytest.approx([7500] * 2, rel=0.02)


def test_seed_one_gives_the_reference_trips(scenarios):
    reference = pl.read_csv(real_data("gps/simulated/train.csv.gz")).filter(scenario="s1-47")
    assert scenarios.Scenario(1, 47).trips().drop("trip").equals(reference.drop("trip"))
