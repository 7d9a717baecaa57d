"""The fleet answers from its records as the commands do from files."""

import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roadstate
from roadstate_analysis.corridors.sites import read_sites
from roadstate_fleet.enrolment.register import retire
from roadstate_fleet.queries import corridors, roadside
from roadstate_fleet.store import settings
from roadstate_fleet.store.records import Selection
from roadstate_fleet.web import standing
from roadstate_fleet.web.address import Address
from roadstate_fleet.web.fleet import Fleet
from roadstate_fleet.web.settings import PageSettings
from tests.support.commands import wait_until
from tests.support.corridors import simulated_motorway
from tests.support.fleets import station_record
from tests.support.stations import START

IN_THE_QUEUE = START + 8 * 3600


@pytest.fixture
def stored(feed, tmp_path):
    """Sends a road's records, each station's from a unit of its own that calls it `station`."""
    rows = "".join(f"M9,unit-{n},station,{n}\n" for n in range(8))
    (tmp_path / "sites.csv").write_text(f"corridor,device,site,position_km\n{rows}")
    corridors.remember_sites(feed.database, read_sites(tmp_path / "sites.csv"))
    with feed.database.write() as connection:
        settings.put(connection, settings.TIMEZONE, "UTC")

    def store(road):
        feed.now = road["time"].max() + 300
        for (site,), rows in road.group_by("site"):
            names = {"device": f"unit-{site[1:]}", "site": "station"}
            records = [
                record | names for record in roadstate.iter_replay(rows, task="freeway", free_flow_kmh=100)
            ]
            feed.history(records)
            feed.live([record for record in records if "event" not in record][-1])

    return store


def test_a_corridor_has_its_travel_time_and_queue_now_and_none_once_its_records_are_old(feed, stored):
    stored(simulated_motorway(days=1).filter(pl.col("time") < IN_THE_QUEUE))
    (road,) = corridors.corridors_now(feed.database, feed.now)
    assert (road.name, road.length_km, [queue.km for queue in road.queues]) == ("M9", 7, [3])
    assert (road.travel_s, road.free_s) == pytest.approx((4 * 36 + 3 * 120, 7 * 36), rel=0.03)
    (road,) = corridors.corridors_now(feed.database, feed.now + 3600)
    assert (road.travel_s, road.queues) == (None, [])


def test_bottlenecks_and_repairs_are_those_of_the_same_readings_in_a_file(feed, stored):
    is_dead = (pl.col("site") == "s7") & (pl.col("time") > START + 12 * 3600)
    road = simulated_motorway(days=1).with_columns(pl.col("flow_vph", "speed_kmh", "occupancy") * ~is_dead)
    stored(road)
    ours, theirs = corridors.corridor(feed.database, "M9", None, None), roadstate.corridor(road)
    assert_frame_equal(*(one["bottlenecks"].drop("^.*_site$") for one in (ours, theirs)), rel_tol=0.01)
    ours, theirs = (
        one["detectors"].row(0, named=True)
        for one in (roadside.health(feed.database, Selection()), roadstate.health(road))
    )
    assert ours == theirs | {"device": "unit-7", "site": "station"}


def test_the_repair_list_has_every_device_in_use_however_many_and_follows_the_records(feed, monkeypatch):
    monkeypatch.setattr(roadside, "RECORDS_AT_ONCE", 25)
    monkeypatch.setattr(standing, "POLL_S", 0.01)
    monkeypatch.setattr(standing, "REST_IF_WATCHED", 0)
    feed.now = int(time.time())

    def send(name, **fields):
        times = range(feed.now // 300 * 300 - 3000, feed.now - 300, 300)
        feed.history([station_record(seq, device=name, time=at, **fields) for seq, at in enumerate(times, 1)])

    def listed():
        return repairs.of(repairs.period(Address())).found["detectors"]["device", "verdict"].rows()

    for name in "abcd":
        send(name)
    with Fleet(feed.database, PageSettings()).repairs as repairs:
        assert listed() == [(name, "good") for name in "abcd"]
        send("e", state="unknown", reason="no_data")
        retire(feed.database, "b")
        wait_until(lambda: listed() == [("e", "no_data"), *((name, "good") for name in "acd")])
    assert len(roadside.health(feed.database, Selection(devices=["b"]))["detectors"]) == 1
