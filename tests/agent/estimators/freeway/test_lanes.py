import random

import pytest

from roadstate_agent.contract.records import to_json
from roadstate_agent.estimators.freeway.samples import NO_DATA, Lane, Sample
from roadstate_agent.estimators.freeway.windows import Windower
from tests.support.detectors import EMPTY, START, STUCK, column, estimate, events, lane, traffic

GOOD, SLOW, SINGLE = lane(), lane(6, 12), lane(measured=False)


def test_speed_is_weighted_by_count_and_an_empty_lane_adds_none():
    (record,) = estimate(traffic((5, lane(9, 110), lane(3, 70), Lane(0, 0, 0))))
    assert (record["speed_kmh"], record["flow_vph"], record["lanes_ok"]) == (100, 1440, 3)
    assert record["window_s"] == 300
    assert not record["speed_estimated"]


@pytest.mark.parametrize(("length_m", "kmh"), [(6.7, 100), (5.36, 80)])
def test_a_single_loop_gives_a_flagged_speed_from_occupancy(length_m, kmh):
    (record,) = estimate(traffic((5, SINGLE, SINGLE)), vehicle_length_m=length_m)
    assert (record["speed_kmh"], record["speed_estimated"]) == (kmh, True)


def test_lorries_at_night_make_no_jam_on_single_loops():
    lorry = Lane(1, None, 0.025)
    records = estimate(traffic((60, SINGLE, SINGLE), (5, EMPTY, lorry), (10, SINGLE, SINGLE)))
    assert "congested" not in column(records, "state")


def test_counts_alone_give_a_flow_and_no_state():
    (record,) = estimate(traffic((5, Lane(10, None, None))))
    assert (record["state"], record["reason"], record["flow_vph"]) == ("unknown", "no_speed", 1200)


@pytest.mark.parametrize("good", [GOOD, SINGLE])
@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (STUCK, "locked_on"),
        (Lane(0, None, 0.83), "locked_on"),
        (Lane(1, 3, 1.0), "locked_on"),
        (Lane(38, 20, 0.2), "chatter"),
        (EMPTY, "no_hits"),
        (NO_DATA, "no_data"),
    ],
)
def test_a_failed_lane_is_left_out_the_flow_is_scaled_and_it_comes_back(good, broken, reason):
    spells = [(30, good, good, good), (60, good, broken, good), (30, good, good, good)]
    samples = [
        sample._replace(lanes=(*sample.lanes[:1], broken, good)) if 60 <= at < 180 else sample
        for at, sample in enumerate(traffic(*spells))
    ]
    records = estimate(samples)
    assert set(column(records, "speed_kmh")) == {100}
    assert set(column(records, "flow_vph")[8:]) == {3600}
    assert column(records, "lanes_ok")[8:18] == [2] * 10
    assert column(records, "lanes_ok")[-4:] == [3] * 4
    assert events(records) == [("fault_start", reason, 2), ("fault_end", reason, 2)]


@pytest.mark.parametrize("minutes", [30, 31.5, 33, 34, 34.5])
def test_a_loop_that_sticks_at_any_moment_of_a_quiet_night_makes_no_jam(minutes):
    quiet = lane(1, measured=False)
    spells = (minutes, quiet, quiet), (0.5, Lane(1, None, 0.7), EMPTY), (10, STUCK, EMPTY), (20, STUCK, quiet)
    assert "congested" not in column(estimate(traffic(*spells)), "state")


def test_a_lane_without_hits_fails_after_four_hours_on_a_quiet_road():
    records = estimate(traffic(*[(0.5, lane(1), EMPTY), (4.5, EMPTY, EMPTY)] * 50))
    assert column(records, "lanes_ok") == [2] * 47 + [1] * 3


@pytest.mark.parametrize("gap_minutes", [10, 20, 90, 300])
def test_a_quiet_lane_never_raises_the_flow(gap_minutes):
    spells = [(0.5, GOOD, GOOD, lane(1)), (gap_minutes - 0.5, GOOD, GOOD, EMPTY)] * 2
    assert max(column(estimate(traffic(*spells)), "flow_vph")) <= 2412 * 1.01


@pytest.mark.parametrize("minutes", [20, 23, 24.5, 300])
def test_a_lane_that_has_never_counted_is_reported_but_adds_no_flow(minutes):
    spells = (minutes, GOOD, GOOD, EMPTY), (0.5, GOOD, GOOD, lane(1)), (20, GOOD, GOOD, EMPTY)
    records = estimate(traffic(*spells))
    assert all(2400 <= flow <= 2450 for flow in filter(None, column(records, "flow_vph")))
    assert events(records)[0] == ("fault_start", "no_hits", 3)


def test_a_lane_that_is_stuck_from_the_start_is_stood_in_for_by_those_that_count():
    assert set(column(estimate(traffic((30, GOOD, STUCK, EMPTY))), "flow_vph")) == {2400}


def test_a_quiet_lane_is_no_measure_of_a_busy_one_that_fails():
    spells = [(0.5, GOOD, GOOD, lane(1)), (9.5, GOOD, GOOD, EMPTY)] * 3
    records = estimate(traffic(*spells, (20, GOOD, STUCK, EMPTY)))
    assert column(records, "flow_vph")[-1] == pytest.approx(2400, rel=0.03)


def test_a_closed_lane_whose_traffic_moves_over_does_not_raise_the_flow():
    records = estimate(traffic((30, GOOD, GOOD, GOOD), (120, lane(15), lane(15), EMPTY)))
    assert set(column(records, "flow_vph")) == {3600} and column(records, "lanes_ok")[-1] == 2


@pytest.mark.parametrize("slow", [SLOW, lane(12, 55), Lane(8, 20, None), lane(6, 12, measured=False)])
@pytest.mark.parametrize(("flowing", "queued"), [(3, 3), (4, 2), (2, 2)])
@pytest.mark.parametrize("step", [1, -1])
def test_a_queue_on_one_side_of_the_road_is_not_averaged_away(slow, flowing, queued, step):
    lanes = [*[lane(14, 105)] * flowing, *[slow] * queued][::step]
    records = estimate(traffic((20, *[GOOD] * len(lanes)), (20, *lanes)))
    assert [state == "congested" for state in column(records, "state")] == [False] * 4 + [True] * 4


def test_one_side_that_comes_to_a_standstill_is_not_locked_on():
    records = estimate(
        traffic((10, *[GOOD] * 4), (5, GOOD, GOOD, SLOW, SLOW), (30, GOOD, GOOD, STUCK, STUCK))
    )
    assert column(records, "state")[2:] == ["congested"] * 7 and set(column(records, "lanes_ok")) == {4}


@pytest.mark.parametrize(
    "lanes", [(GOOD, GOOD, GOOD, SLOW), (lane(10, 125), lane(10, 120), lane(6, 82), lane(6, 80))]
)
def test_an_exit_s_queue_and_lorries_lanes_are_no_side_of_the_road(lanes):
    assert "congested" not in column(estimate(traffic((20, *lanes)), free_flow_kmh=105), "state")


def test_carriageways_are_stations_of_their_own():
    feed = traffic((5, GOOD, GOOD, SLOW))
    records = estimate(feed, carriageways={"north": (1, 2), "south": (3,)}, sites=("A",))
    assert column(records, "site") == ["a/north", "a/south"]
    assert column(records, "flow_vph") == [2400, 720] and column(records, "speed_kmh") == [100, 12]


def test_two_detectors_under_one_name_are_unknown_and_one_that_says_all_twice_is_not():
    def reasons(other):
        pairs = zip(traffic((15, GOOD)), traffic((15, other)), strict=True)
        return set(column(estimate(sample for pair in pairs for sample in pair), "reason"))

    assert (reasons(SLOW), reasons(GOOD)) == ({"conflicting_rows"}, {None})


def test_a_total_that_no_road_can_carry_is_unknown():
    records = estimate(sample._replace(is_total=True) for sample in traffic((5, Lane(65_535, 100, 0.1))))
    assert column(records, "reason") == ["chatter"]


def test_spiking_occupancy_fails_a_lane():
    spikes = [(0.5, GOOD, lane(10, 100)), (0.5, GOOD, Lane(10, 100, 0.7))] * 20
    assert events(estimate(traffic(*spikes))) == [("fault_start", "occupancy_spike", 2)]


@pytest.mark.parametrize(("frozen", "windows_trusted"), [(Lane(10, 100, 0.08), 24), (Lane(5, 8, 0.45), 2)])
def test_a_frozen_lane_fails_after_two_hours_or_soon_if_it_shows_a_jam(frozen, windows_trusted):
    samples = [sample._replace(lanes=(*sample.lanes, frozen)) for sample in traffic((3 * 60, GOOD))]
    records = estimate(samples)
    assert column(records, "lanes_ok").count(2) == windows_trusted
    assert ("fault_start", "no_change", 2) in events(records)


def test_a_lane_that_keeps_failing_is_one_fault():
    records = estimate(traffic(*[(10, GOOD, STUCK), (10, GOOD, GOOD)] * 30))
    assert events(records) == [("fault_start", "locked_on", 2)]


def test_one_doubled_count_is_left_out_without_an_event():
    records = estimate(traffic((11, GOOD, GOOD), (0.5, GOOD, lane(40)), (18.5, GOOD, GOOD)))
    assert set(column(records, "flow_vph")) == {2400}
    assert events(records) == []


@pytest.mark.parametrize("slow", [SLOW, lane(6, 12, measured=False)])
@pytest.mark.parametrize("standing", [(STUCK, STUCK, STUCK), (STUCK, EMPTY, EMPTY)])
def test_a_real_standstill_stays_congested(slow, standing):
    spells = (30, GOOD, GOOD, GOOD), (1, slow, slow, slow), (89, *standing), (5, slow, slow, slow)
    records = estimate(traffic(*spells, (30, GOOD, GOOD, GOOD)))
    assert column(records, "state")[6:25] == ["congested"] * 19
    assert column(records, "speed_kmh")[7:24] == [0] * 17
    assert set(column(records, "lanes_ok")) == {3}
    assert events(records) == [("queue_start", None, None), ("queue_end", None, None)]


def test_traffic_that_stops_dead_but_creeps_is_a_standstill():
    records = estimate(traffic((30, GOOD, GOOD), (20, Lane(0, None, 0.9), Lane(0, None, 0.95))))
    assert column(records, "state")[6:] == ["congested"] * 4


def test_stop_and_go_fails_no_lane():
    waves = [(0.5, lane(10, 45), lane(10, 45)), (0.5, lane(4, 4), lane(4, 4)), (1, STUCK, EMPTY)] * 30
    records = estimate(traffic((10, GOOD, GOOD), *waves))
    assert set(column(records, "lanes_ok")) == {2}
    assert set(column(records, "state")[2:]) == {"congested"}


@pytest.mark.parametrize("before", [0, 30, 33])
def test_a_detector_that_loses_power_and_calls_on_every_lane_is_unknown(before):
    records = estimate(traffic((before, GOOD, GOOD), (60, STUCK, STUCK), (30, GOOD, GOOD)))
    assert "congested" not in column(records, "state")
    assert column(records, "reason").count("locked_on") >= 11
    assert events(records) == [("fault_start", "locked_on", None), ("fault_end", "locked_on", None)]


def test_a_standstill_is_not_believed_for_ever():
    records = estimate(traffic((10, SLOW, SLOW), (240, STUCK, STUCK)))
    assert column(records, "reason")[-12:] == ["locked_on"] * 12


def test_a_station_total_is_not_tested_as_one_lane():
    records = estimate(sample._replace(is_total=True) for sample in traffic((5, Lane(60, 100, 0.1))))
    assert (records[0]["flow_vph"], records[0]["speed_kmh"], records[0].get("lanes")) == (7200, 100, None)


def windows_of(samples, window_s=300):
    windower = Windower(window_s)
    return [window for sample in samples for window in windower.add(sample)] + windower.close()


def test_repeated_swapped_and_garbled_stamps_change_no_window():
    clean = [Sample("a", START + 30 * at, 30, (Lane(at % 7, None, None),)) for at in range(40)]
    messy = [*clean[:3], clean[4], clean[3], *clean[3:15], clean[0]._replace(time=2e9), *clean[15:25]]
    messy += [clean[0]._replace(time=1e9), *clean[25:], clean[-1]]
    assert windows_of(messy) == windows_of(clean)


@pytest.mark.parametrize("step_s", [-1e9, -3600, 3600, 86_400])
def test_windows_go_on_after_the_clock_steps(step_s):
    after = START + 900 + step_s // 300 * 300
    windows = windows_of([*traffic((15, GOOD)), *traffic((15, GOOD), start=after)])
    assert [window.time for window in windows] == [
        base + at for base in (START, after) for at in (0, 300, 600)
    ]
    assert {window.flow_vph for window in windows} == {1200}


def test_a_window_with_under_half_its_samples_says_so():
    assert [window.reason for window in windows_of(traffic((7, GOOD)))] == [None, "too_few_samples"]


def test_a_detector_slower_than_the_window_keeps_its_own_interval():
    windows = windows_of(Sample("a", START + 900 * at, 900, (Lane(300, 100, 0.08),)) for at in range(3))
    assert [(window.window_s, window.flow_vph) for window in windows] == [(900, 1200)] * 3


@pytest.mark.parametrize("seed", range(20))
def test_any_samples_give_valid_records_and_paired_events(seed):
    noise, time, samples = random.Random(seed), START, []
    odd = [None, 0, -1, float("nan"), float("inf"), 1e300]
    for _ in range(150):
        lanes = tuple(
            Lane(
                noise.choice([None, -1, 0, 0, 3, 12, 99]),
                noise.choice([*odd, 5, 90]),
                noise.choice([*odd, 0.1, 0.6, 1]),
            )
            for _ in range(noise.randrange(4))
        )
        time += noise.choice([0, 0, 0, 0, -30, -5000, 400, 1e6])
        for _ in range(noise.randrange(15)):
            samples.append(Sample("a", time := time + 30, 30, lanes))
    records, active = estimate(samples), set()
    for record in records:
        to_json(record)
        assert (record["state"] == "unknown") == ("level" not in record)
        assert record["state"] != "unknown" or record["reason"]
    for event, _, number in events(records):
        kind, edge = event.split("_")
        assert ((kind, number) in active) == (edge == "end")
        active ^= {(kind, number)}


def test_one_sample_of_zeros_in_steady_traffic_does_not_lower_the_flow():
    records = estimate(traffic((6, GOOD, GOOD), (0.5, EMPTY, EMPTY), (3.5, GOOD, GOOD)))
    assert column(records, "flow_vph") == column(estimate(traffic((10, GOOD, GOOD))), "flow_vph")


def test_the_gaps_that_a_red_light_upstream_leaves_are_counted():
    records = estimate(traffic(*[(2, GOOD, GOOD), (0.5, EMPTY, EMPTY)] * 4))
    assert column(records, "flow_vph") == [0.8 * estimate(traffic((5, GOOD, GOOD)))[0]["flow_vph"]] * 2
