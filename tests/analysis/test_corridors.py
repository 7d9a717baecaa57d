import json

import numpy as np
import polars as pl
import pytest

import roadstate
from roadstate_analysis.corridors.field import Field
from roadstate_analysis.corridors.travel import travel_s
from tests.support import commands
from tests.support.commands import real_data
from tests.support.corridors import simulated_motorway
from tests.support.stations import START

# Three kilometres at 30 km/h instead of 100, for 3,600 vehicles an hour and two hours.
DAILY_DELAY_VEH_H = 3 * 3600 * 2 * (1 / 30 - 1 / 100)


def pairs(result):
    return result["bottlenecks"].select("upstream_site", "downstream_site").rows()


def changed(frame, where, **values):
    return frame.with_columns(
        pl.when(where).then(value).otherwise(name).alias(name) for name, value in values.items()
    )


@pytest.mark.parametrize("step_s", [60, 300, 900])
def test_a_known_queue_is_found_with_its_time_length_and_delay(step_s):
    result = roadstate.corridor(simulated_motorway(step_s=step_s), reference_kmh=100)
    (found,) = result["bottlenecks"].to_dicts()
    assert (found["upstream_site"], found["downstream_site"], found["days_active"]) == ("s4", "s5", 2)
    assert (found["median_onset"], found["median_duration_min"], found["max_queue_km"]) == ("07:00", 120, 3)
    assert found["delay_veh_h"] == pytest.approx(2 * DAILY_DELAY_VEH_H, rel=0.01)
    hours = {row["hour"]: row for row in result["travel_times"].to_dicts()}
    assert hours[3]["mean_s"] == pytest.approx(7 * 36, rel=0.01)
    assert hours[7]["mean_s"] == pytest.approx(4 * 36 + 3 * 120, rel=0.01)
    assert hours[7]["planning_time_index"] == pytest.approx(2, abs=0.03)


def test_a_queue_that_reaches_the_last_station_has_its_head_beyond_it():
    result = roadstate.corridor(simulated_motorway(), to_km=3)
    assert pairs(result) == [("s3", None)]
    assert result["bottlenecks"]["head"][0] == "beyond the last station"


def test_two_bottlenecks_are_ranked_by_delay_and_share_none():
    road = simulated_motorway(stations=12, head=9, queue=1).filter(pl.col("position_km") > 5)
    result = roadstate.corridor([road, simulated_motorway(stations=6)], reference_kmh=95)
    assert pairs(result) == [("s4", "s5"), ("s9", "s10")]
    assert result["bottlenecks"]["delay_veh_h"].sum() == pytest.approx(result["delay_veh_h"], abs=0.2)


def test_a_slower_road_and_stations_far_apart_still_show_their_bottleneck():
    road = simulated_motorway().with_columns(
        pl.col("speed_kmh") * 0.5, pl.col("position_km") * 5, pl.col("flow_vph") / 2
    )
    assert pairs(roadstate.corridor(road)) == [("s4", "s5")]


@pytest.mark.parametrize("has_occupancy", [True, False])
def test_a_station_that_always_reads_slow_makes_no_bottleneck(has_occupancy):
    road = changed(simulated_motorway(), pl.col("site") == "s6", speed_kmh=pl.col("speed_kmh") * 0.45)
    result = roadstate.corridor(road if has_occupancy else road.drop("occupancy"))
    assert pairs(result) == [("s4", "s5")]
    assert list(result["stations_left_out"]) == ["s6"]


def test_a_dead_station_inside_the_queue_does_not_cut_it_short():
    road = simulated_motorway().filter((pl.col("site") != "s3") | (pl.col("time") < START + 3600))
    assert roadstate.corridor(road)["bottlenecks"]["max_queue_km"].to_list() == [3]


def test_a_given_free_flow_speed_finds_its_station_in_any_case():
    stations = roadstate.corridor(simulated_motorway(days=1), free_flow_kmh={"S0": 90})["stations"]
    assert stations["free_flow_kmh"][0] == 90


def test_a_longer_row_fills_each_interval_that_it_covers():
    road = simulated_motorway(days=1)
    result = roadstate.corridor(road.filter((pl.col("site") != "s3") | (pl.col("time") % 900 == 0)))
    assert set(result["stations"]["share_measured"]) == {1}
    assert result["delay_veh_h"] == pytest.approx(roadstate.corridor(road)["delay_veh_h"], rel=0.01)


def test_speeds_alone_give_bottlenecks_and_no_delay():
    result = roadstate.corridor(simulated_motorway().with_columns(flow_vph=None, occupancy=None))
    assert (pairs(result), result["delay_veh_h"]) == ([("s4", "s5")], None)


def test_hours_are_local_and_choosing_them_moves_no_baseline():
    road = simulated_motorway()
    everything = roadstate.corridor(road, timezone="Australia/Adelaide")
    peak = roadstate.corridor(road, timezone="Australia/Adelaide", hours="17:30-19:30")
    assert peak["bottlenecks"]["median_onset"][0] == "17:30"
    assert peak["free_s"] == everything["free_s"]
    assert peak["bottlenecks"]["delay_veh_h"][0] == everything["bottlenecks"]["delay_veh_h"][0]
    with pytest.raises(roadstate.InputError, match="no speeds for weekends; they run from 2026-01-12"):
        roadstate.corridor(road, days="weekends")


@pytest.mark.parametrize(("queue_kmh", "is_changed"), [(45, True), (30, False)])
def test_a_change_is_told_from_noise(queue_kmh, is_changed):
    after = simulated_motorway(days=5, queue_kmh=queue_kmh, start=START + 7 * 86_400, seed=1)
    result = roadstate.corridor([simulated_motorway(days=5), after], change_at="2026-01-18", hours="7-8")
    assert result["changed"] == is_changed
    assert result["change_low_s"] - 0.5 < 3 * 3600 * (1 / queue_kmh - 1 / 30) < result["change_high_s"] + 0.5


def test_pems_metadata_places_a_southbound_road_and_leaves_out_its_ramps(tmp_path):
    lines = [f"S{n}\t5\tS\t{20 - n / 1.609344:.5f}\t{'OR' if n == 0 else 'ML'}\tExit {n}" for n in range(8)]
    (sites := tmp_path / "meta.txt").write_text("\n".join(["ID\tFwy\tDir\tAbs_PM\tType\tName", *lines]))
    result = roadstate.corridor(simulated_motorway().drop("position_km"), sites=sites)
    assert (result["corridor"], result["length_km"], pairs(result)) == ("5 S", 6, [("s4", "s5")])
    assert result["stations_left_out"] == {"s0": "no position on the main line"}


def test_stations_of_two_corridors_are_never_mixed():
    road = simulated_motorway().drop("position_km")
    sites = pl.DataFrame(
        {"site": [f"s{n}" for n in range(8)], "km": range(8), "road": ["A1"] * 2 + ["M4"] * 6}
    )
    with pytest.raises(roadstate.InputError, match="give corridor and one of: A1, M4"):
        roadstate.corridor(road, sites=sites)
    assert roadstate.corridor(road, sites=sites, corridor="m4")["length_km"] == 5
    with pytest.raises(roadstate.InputError, match="no positions; add a column position_km, or give sites"):
        roadstate.corridor(road)


@pytest.mark.parametrize("seed", range(5))
def test_a_walk_agrees_with_driving_in_small_steps(seed):
    random = np.random.default_rng(seed)
    positions, speed = np.sort(random.uniform(0, 8, 6)), random.uniform(10, 110, (12, 6))
    speed[np.arange(12), random.integers(0, 6, 12)] = np.nan
    field = Field(
        pl.DataFrame({"position_km": positions}), 300.0 * np.arange(12), 300, "UTC", speed, speed, speed
    )
    now = departure = random.uniform(0, 600)
    at = positions[0]
    while at < positions[-1]:
        row = speed[int(now // 300)]
        at += row[np.nanargmin(np.abs(positions - at) + 0 * row)] / 3600 * 0.1
        now += 0.1
    walked = travel_s(field, np.array([departure, 3590]), positions[0], positions[-1])
    assert walked[0] == pytest.approx(now - departure, abs=3)
    assert np.isnan(walked[1])


def test_the_command_prints_sentences_or_json_and_its_report_keeps_names_as_text(tmp_path):
    road, page = tmp_path / "road.csv", tmp_path / "r.html"
    simulated_motorway().with_columns(site="<i>" + pl.col("site")).write_csv(road)
    said = commands.roadstate("corridor", road, "--report", page).out
    assert said.startswith("The worst bottleneck lies between <i>s4 and <i>s5")
    assert "<i>" not in page.read_text()
    assert commands.roadstate("corridor", road, "--json").json["bottlenecks"][0]["median_queue_km"] == 3


@pytest.mark.parametrize("name", ["i405_plain.csv.gz", "i405_contours"])
def test_i405_gives_the_answers_that_were_worked_out_apart(name):
    answers = json.loads(real_data("corridor/i405_answers.json").read_text())
    result = roadstate.corridor(real_data(f"corridor/{name}"), reference_kmh=96.56064)
    worst = result["bottlenecks"].row(0, named=True)
    assert (worst["upstream_site"], worst["downstream_site"], worst["days_active"]) == (
        "1221470",
        "1221482",
        22,
    )
    assert "13:32" <= worst["median_onset"] <= "13:52"
    assert result["delay_veh_h"] == pytest.approx(answers["delay_veh_h"], rel=0.02)
    for hour in result["travel_times"].to_dicts():
        expected = answers["travel_time_s"]["by_hour"][str(hour["hour"])]
        assert (hour["mean_s"], hour["p95_s"]) == pytest.approx((expected["mean"], expected["p95"]), rel=0.02)


def test_portlands_faulty_station_makes_no_bottleneck():
    assert pairs(roadstate.corridor(real_data("corridor/i205_portal"))) == []
