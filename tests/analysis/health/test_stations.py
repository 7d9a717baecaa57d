"""Each freeway detector's days, and that the device, `replay`, `train` and `health` find the same faults."""

import random
from datetime import UTC, datetime

import polars as pl
import pytest

from roadstate_agent.estimators.freeway.samples import Lane, Sample
from roadstate_analysis.health.stations import station_health
from roadstate_trainer.freeway.history import read_history, windows_of_records
from roadstate_trainer.freeway.history.screening import faults_of
from roadstate_trainer.freeway.options import Reading
from tests.support.commands import real_data
from tests.support.detectors import STUCK, column, estimate, lane, traffic
from tests.support.stations import replayed, saved, simulated_station, trained

DAYS = simulated_station(rows=864)
row = pl.int_range(pl.len())


def health(path, **options):
    return station_health(read_history(Reading(files=(path,), **options)).all_windows())


def bad(days, *names):
    return sorted(days.filter(pl.col("verdict") != "good").select(names).unique().rows())


def altered(start, end, **values):
    inside = row.is_between(start, end - 1)
    return DAYS.with_columns(pl.when(inside).then(v).otherwise(k).alias(k) for k, v in values.items())


@pytest.mark.parametrize(("minutes", "is_stuck"), [(110, False), (180, True)])
def test_a_frozen_station_is_stuck_after_the_same_time_everywhere(tmp_path, minutes, is_stuck):
    table = altered(100, 100 + minutes // 5, flow_vph=1200, speed_kmh=90, occupancy=0.08)
    path = saved(tmp_path / "a.csv", table)
    samples = [
        Sample("north", 300 * at + 30 * step, 30, (Lane(round(flow / 120), speed, occupancy),))
        for at, (flow, speed, occupancy) in enumerate(table.drop("time", "site").head(200).rows())
        for step in range(10)
    ]
    live, replay = column(estimate(samples), "reason"), column(replayed(path), "reason")
    assert [at for at, reason in enumerate(live) if reason == "stuck"] == [*range(124, 136)] * is_stuck
    assert [at for at, reason in enumerate(replay) if reason] == [*range(124, 136)] * is_stuck
    assert trained(tmp_path / "m.json", path)["left_out"] == ({"stuck": 36} if is_stuck else {})
    began = datetime(2026, 1, 12, 8, 20, tzinfo=UTC)
    assert bad(health(path), "verdict", "since", "share_bad") == [("stuck", began, 0.125)] * is_stuck


@pytest.mark.parametrize("seed", range(8))
def test_passing_over_ordinary_windows_finds_what_the_rule_finds_in_all(tmp_path, seed):
    dice, rows = random.Random(seed), DAYS.drop("time", "site").rows()
    for _ in range(12):
        at, count = dice.randrange(800), dice.choice([1, 2, 4, 30])
        choices = [0, 24, 900, 20_000, None], [0, 5, 50, 100, None], [0, 0.02, 0.02, 0.7, 1, None]
        spell = [tuple(map(dice.choice, choices)) for _ in range(count)]
        odd = dice.choice(
            [
                spell,
                spell[:1] * count,
                [(900, kmh, 0.02) for _, kmh, _ in spell],
                [(900 + step, 100, 0.3 if step == 1 else 0.1) for step in range(2 * count)],
            ]
        )
        rows[at : at + len(odd)] = odd
    table = pl.DataFrame(rows, DAYS.columns[2:], orient="row", strict=False).with_columns(
        DAYS["time"], lanes=3
    )
    history = read_history(Reading(files=(saved(tmp_path / "a.csv", table),), free_flow_kmh={"*": 110}))
    assert history.all_windows()["reason"].to_list() == faults_of(history.windows, 110)


def test_a_fault_over_several_local_days_has_one_beginning(tmp_path):
    path = saved(tmp_path / "a.csv", altered(240, 700, flow_vph=0, speed_kmh=100, occupancy=0))
    days = health(path, timezone="Asia/Tokyo")
    assert days["verdict"].to_list() == ["good", "no_hits", "no_hits", "good"]
    assert bad(days, "since") == [(datetime(2026, 1, 12, 20, tzinfo=UTC),)]
    assert days["has_passed"].to_list() == [False, False, True, False]
    assert days["evidence"][1] == (
        "In 228 of 288 windows, between 05:00 and 24:00, it counted no vehicle when many were due."
    )


def test_a_station_that_stops_is_silent_but_hours_and_months_that_nobody_asked_for_are_not(tmp_path):
    daytime = DAYS.filter((row % 288).is_between(84, 227))
    stopped = daytime.head(200).with_columns(site=pl.lit("stopped"))
    march = daytime.with_columns(pl.col("time").str.replace("-01-", "-03-"), site=pl.lit("march"))
    days = health(saved(tmp_path / "a.csv", daytime, stopped, march))
    assert len(days) == 9
    assert bad(days, "site", "verdict", "share_bad") == [
        ("stopped", "silent", 88 / 144),
        ("stopped", "silent", 1),
    ]


def test_a_lane_is_named_by_its_own_number_and_a_counter_without_speeds_is_good(tmp_path):
    lanes = [DAYS.with_columns(pl.col("flow_vph") / 3, lane=number) for number in (2, 3, 4)]
    lanes[1] = lanes[1].with_columns(flow_vph=0, speed_kmh=0, occupancy=1)
    ramp = DAYS.select("time", "flow_vph", site=pl.lit("ramp"))
    days = health(saved(tmp_path / "a.csv", *lanes, ramp))
    assert len(days) == 12 and bad(days, "site", "lane", "verdict") == [("north", 3, "locked_on")]


@pytest.mark.parametrize("skipped", [0, 20])
def test_a_unit_s_records_name_the_lane_in_a_file_and_in_a_frame(tmp_path, skipped):
    made = estimate(traffic((60, lane(), lane()), (110, lane(9), STUCK), (60, lane(), lane())))[skipped:]
    records = pl.DataFrame(made, infer_schema_length=None).with_columns(task=pl.lit("freeway"))
    days = health(saved(tmp_path / "log.csv", records))
    assert bad(days, "lane", "verdict") == [(2, "locked_on")] and days["lane"].to_list() == [1, 2]
    typed = records.with_columns(pl.col("time").str.to_datetime("%FT%TZ", time_zone="UTC"))
    assert station_health(windows_of_records(typed)).equals(days)
    assert bad(
        station_health(windows_of_records(typed.filter(pl.col("event").is_null(), lanes_ok=1))),
        "lane",
        "verdict",
    ) == [(None, "lane_out")]
    assert station_health(windows_of_records(typed.clear())).is_empty()


def test_the_real_stuck_and_dead_loops_are_found_and_the_sound_ones_are_good():
    days = health(real_data("freeway/pems_raw30s_d05"))
    stuck = [(site, lane) for site in ("500001", "500003") for lane in (1, 2)]
    assert bad(days.filter(verdict="locked_on"), "site", "lane") == stuck
    dead = [(f"5000{number:02}",) for number in (5, 7, 9, 11, 12, 13)]
    assert bad(days.filter(pl.col("verdict") != "locked_on"), "site") == dead


def test_portland_s_false_speeds_are_found_and_the_m6_is_good():
    assert bad(health(real_data("corridor/i205_portal")), "site", "verdict") == [("1098", "false_speed")]
    assert set(health(real_data("freeway/uk_webtris_daily"))["verdict"]) == {"good"}


def test_the_five_stations_that_i405_never_observes_are_found():
    files = tuple(real_data(f"corridor/i405_contours/{kind}_0415.xlsx") for kind in ("Flow", "Speed"))
    days = station_health(read_history(Reading(files=files)).all_windows())
    never = ["1201637", "1201671", "1201705", "1201735", "1221594"]
    assert days.filter(share_bad=1)["site"].to_list() == never
