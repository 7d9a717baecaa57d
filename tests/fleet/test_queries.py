import polars as pl
import pytest

from roadstate_agent.support.errors import UserError
from roadstate_fleet.hotspots.options import Choice
from roadstate_fleet.queries.counters import summary
from roadstate_fleet.queries.devices import find_device, last_status, list_devices
from roadstate_fleet.queries.records import Selection, latest_records, records_frame
from roadstate_fleet.queries.states import latest_states
from roadstate_fleet.queries.streets import hotspots
from tests.support.fleets import NOW, record, station_record


def test_an_empty_database_answers_every_question(database):
    assert list_devices(database).total == summary(database).devices == 0
    assert latest_states(database) == latest_records(database, Selection()) == []
    assert records_frame(database, Selection()).is_empty()
    assert hotspots(database, Choice(hours="7-9")).is_empty()
    assert (find_device(database, "bus"), last_status(database, "bus")) == (None, {})


def test_the_device_table_is_searched_sorted_and_paged(feed, database):
    feed.status("bus-1", backlog=5)
    feed.status("Bus_2", backlog=70)
    feed.status("m50", task="freeway", stream={"problem": "lane 2 is stuck"})
    feed.live(record(1, device="mute"))

    def names(**options):
        return [device.name for device in list_devices(database, now=NOW, **options).devices]

    assert names(search="BUS", sort="backlog", descending=True) == ["Bus_2", "bus-1"]
    assert names(search="s_") == ["Bus_2"]
    assert names(search="%") == names(search="' OR 1=1 --") == []
    assert names(search="freeway stuck") == names(troubled_only=True) == ["m50"]
    assert names(sort="backlog", descending=True, offset=1, limit=1) == ["bus-1"]
    assert list_devices(database, limit=1).total == 4
    unit = find_device(database, "m50", now=NOW)
    assert (unit.online, unit.roadside, unit.models) == (True, True, ["3b1f0c2a"])
    assert unit.problem == "loops: lane 2 is stuck"
    totals = summary(database, now=NOW)
    assert (totals.devices, totals.online, totals.troubled, totals.backlog) == (4, 4, 1, 75)
    with pytest.raises(UserError, match="did you mean 'backlog'"):
        names(sort="baklog")


def test_a_site_stands_at_its_own_position_or_else_at_that_of_its_stream(feed, database):
    feed.live(station_record(1), station_record(2, site="south"), station_record(1, device="nowhere"))
    feed.status("m50", task="freeway", stream={"position": [53, -6], "positions": {"south": [52.5, -6.5]}})
    assert [(state.site, state.lat, state.lon) for state in latest_states(database)] == [
        ("north", 53, -6),
        ("south", 52.5, -6.5),
        ("north", None, None),
    ]
    feed.status("m50", task="freeway")
    assert [state.lat for state in latest_states(database, device="m50")] == [None, None]


def test_a_frame_has_fields_without_a_column_and_null_for_a_value_of_another_type(feed, database):
    phases = [{"phase": 2, "green_s": 31.5}]
    feed.history([station_record(1, phases=phases, lanes=3, noise=0.5), station_record(2, lanes="many")])
    kinds = {"phases": pl.List(pl.Struct({"phase": pl.Int64, "green_s": pl.Float64})), "lanes": pl.Int64}
    frame = records_frame(database, Selection(), kinds | {"noise": pl.Float64})
    assert frame.drop("time", "event").rows() == [(phases, 3, 0.5), (None, None, None)]
    assert records_frame(database, Selection(), {"lanes": pl.Int64})["lanes"].to_list() == [3, None]
    assert records_frame(database, Selection())["phases"][0] == '[{"phase":2,"green_s":31.5}]'


def test_the_latest_records_of_many_sites_are_merged_by_time(feed, database):
    records = [station_record(seq, site=f"s{seq % 7}", time=NOW + seq) for seq in range(1, 60)]
    fault = station_record(60, time=NOW, event="fault_start")
    feed.history([*records, fault])
    its = Selection(devices=["m50"], until=NOW + 51)
    assert latest_records(database, its, limit=10) == records[49:39:-1]
    assert latest_records(database, its, events_only=True) == [fault]
    feed.live(station_record(61, time=NOW + 1, event="queue_start"))
    assert latest_records(database, its, faults_only=True, limit=1) == [fault]
