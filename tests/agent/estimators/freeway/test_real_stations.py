"""Real stations with real faults, through `roadstate replay`."""

import functools
import statistics

import pytest

from tests.support.commands import real_data, roadstate
from tests.support.detectors import column, events
from tests.support.stations import week_of_single_loops


@functools.cache
def replayed(path):
    return roadstate("replay", path, "--task", "freeway").records


def station(site):
    return [record for record in replayed(real_data("freeway/pems_raw30s_d05")) if record["site"] == site]


@pytest.mark.parametrize("site", ["500005", "500007", "500009", "500011", "500013"])
def test_a_station_of_zeros_is_always_unknown(site):
    assert set(column(station(site), "state")) == {"unknown"}
    assert events(station(site)) == [("fault_start", "no_hits", None)]


def test_the_station_that_is_dead_for_two_days_recovers():
    states = column(station("500012"), "state")
    assert set(states[:620]) == {"unknown"}
    assert states[625:].count("unknown") <= 2


@pytest.mark.parametrize(("site", "lanes_ok"), [("500001", 1), ("500003", 2)])
def test_stuck_lanes_make_no_jam(site, lanes_ok):
    records = station(site)
    assert statistics.mode(column(records, "lanes_ok")) == lanes_ok
    assert column(records, "state").count("congested") < 10
    assert [event for event in events(records) if event[2]] == [
        ("fault_start", "locked_on", n) for n in (1, 2)
    ]


def test_single_loops_beside_a_stuck_lane_flow_at_motorway_speed(tmp_path):
    records = replayed(week_of_single_loops(tmp_path))
    assert 90 < statistics.median(filter(None, column(records, "speed_kmh"))) < 105
    assert max(filter(None, column(records, "lanes_ok"))) == 4
    assert column(records, "state").count("congested") < 0.04 * len(records)
