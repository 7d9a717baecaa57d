import contextlib
import csv
import json
import shutil
import time

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from google.transit.gtfs_realtime_pb2 import FeedMessage
from prometheus_client.parser import text_string_to_metric_families

from roadstate_agent.contract.records import format_time
from roadstate_fleet.store.database import Database
from roadstate_fleet.web import api, metrics
from roadstate_fleet.web.fleet import Fleet
from roadstate_fleet.web.settings import PageSettings
from tests.support.commands import roadstate, wait_until
from tests.support.fleets import Feed
from tests.support.pages import MARKUP, fill


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def client(request, empty_file, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        app, folder = FastAPI(), tmp_path_factory.mktemp("api")
        client = TestClient(app)
        client.now, client.location = int(time.time()), shutil.copy(empty_file, folder)
        if request.param == "postgresql":
            client.location = stack.enter_context(request.getfixturevalue("postgres").database())
        database = stack.enter_context(Database(client.location))
        api.add_routes(app, fleet := Fleet(database, PageSettings()))
        metrics.add_route(app, fleet)
        fill(Feed(database, client.now), folder)
        yield client


def test_the_api_gives_what_is_stored(client, validate):
    def get(path, **query):
        return client.get(f"/api/{path}", params=query).raise_for_status().json()

    assert get("summary").items() >= {"devices": 10, "backlog": 7, "active_alerts": 3}.items()
    found = get("devices", search="BUS", sort="backlog", descending=True, limit=1)
    assert (found["total"], [device["name"] for device in found["devices"]]) == (7, ["bus-2"])
    station = get("devices/m50")
    assert station["last_seen"] == format_time(client.now)
    assert [(one["site"], one["state"], one["lat"]) for one in station["states"]] == [
        ("north", "congested", 53.32),
        ("south", "free", 53.29),
    ]
    assert [one["fresh"] for one in get("states", device="bus-old")["states"]] == [False]
    period = {"since": format_time(client.now - 20), "until": format_time(client.now)}
    records = get("records", device="bus-1", **period)["records"]
    assert [record["seq"] for record in records] == [33, 32]
    validate("record", records[0])
    assert {one["event"] for one in get("records", device="m50", events=True)["records"]} == {
        "fault_start",
        "queue_start",
    }
    queue, fault = sorted(
        get("alerts", device="m50", active=True)["alerts"], key=lambda one: one["lane"] or 0
    )
    assert (queue["kind"], fault["lane"], fault["started"]) == ("queue", 2, format_time(client.now - 300))
    assert len(get("alerts", before_id=max(queue["id"], fault["id"]), device="m50")["alerts"]) == 1
    assert get("corridors") == {"corridors": []}
    assert [phase["cycles"] for phase in get("signals", device="junction")["phases"]] == [3]
    assert {one["device"] for one in get("health", since="1d")["detectors"]} >= {"m50", "junction"}
    assert len(FeedMessage.FromString(client.get("/api/gtfs-realtime").content).entity) == 5
    assert [one["is_position_old"] for one in get("states", device="bus-1")["states"]] == [False]
    assert station["online"] is station["roadside"] is station["states"][0]["fresh"] is True
    assert "/api/hotspots" in client.get("/api").json()["paths"]


def test_hotspots_are_the_rows_of_the_command_and_a_download_is_named_for_its_selection(client):
    query = {"route": "14", "min_passes": 6, "limit": 2, "hours": "0-24"}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in query.items()]
    printed = list(
        map(json.loads, roadstate("fleet", "hotspots", "--db", client.location, *flags).out.splitlines())
    )
    answer = client.get("/api/hotspots", params=query).json()
    assert answer == {"timezone": "Australia/Adelaide", "hotspots": printed}
    assert (printed[0]["name"], printed[0]["direction"], len(printed)) == ("High Street", "eastbound", 2)
    assert client.get("/api/hotspots?min_passes=7").json()["hotspots"] == []
    (feature, _) = client.get("/api/hotspots", params=query | {"format": "geojson"}).json()["features"]
    assert feature["properties"] == printed[0]
    download = client.get("/api/hotspots?route=14&hours=0-24&format=csv")
    assert next(csv.DictReader(download.iter_lines()))["stretch"] == printed[0]["stretch"]
    assert "hotspots_hours-0-24_route-14_Australia-Adelaide.csv" in download.headers["Content-Disposition"]


def test_a_mistake_is_named_and_nothing_can_be_written(client):
    for path, status, cause in [
        ("records?devcie=bus-1", 400, "devcie"),
        ("records?device=bus-9", 404, "no device 'bus-9'"),
        ("records?since=2027-01-01T08:00", 400, "timezone"),
        ("records?limit=10001", 400, "limit"),
        ("devices?sort=nmae", 400, "name"),
        ("devices/a%00b", 400, "name"),
        ("states?device=a%00b", 400, "device"),
        ("alerts?before_id=99999999999999999999", 400, "before_id"),
        ("hotspots?hours=25", 400, "hours: '25' is not hours"),
        ("hotspots?huors=7", 400, "hours"),
        ("hotspots?hours=7&hours=8", 400, "twice"),
        ("hotspots?route=15", 400, "route '15'"),
        ("hotspots?change_at=soon", 400, "change_at: 'soon'"),
        ("signals?device=nobody", 400, "no device"),
        ("corridor?corridor=M9", 400, "no corridor"),
        ("nothing", 404, "/api lists them"),
    ]:
        answer = client.get(f"/api/{path}")
        assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text
    for method in ("POST", "PUT", "DELETE"):
        assert client.request(method, "/api/devices/bus-1").status_code == 405


def test_metrics_keep_names_as_text_and_leave_out_old_states(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {
        (one.name, *sorted(one.labels.values())): one.value for each in families for one in each.samples
    }
    assert values["roadstate_devices",] == 10
    assert values["roadstate_records_total",] == 5 * 34 + 14 + 1 + 6 + 3 + 2
    assert values["roadstate_device_backlog_records", "bus-2"] == 7
    assert values["roadstate_device_problem", MARKUP] == 1
    assert values["roadstate_state_code", "loops", "m50", "north"] == 3
    assert ("roadstate_state_code", "", "bus-1", "gps") in values
    assert ("roadstate_state_code", "", "bus-old", "gps") not in values


def test_only_a_large_fleets_states_are_kept_at_hand(client, monkeypatch):
    monkeypatch.setattr("roadstate_fleet.web.fleet.AT_HAND_S", 0.01)
    monkeypatch.setattr("roadstate_fleet.web.fleet.LARGE_FLEET", 9)
    with Database(client.location) as database, Fleet(database, PageSettings()).at_hand as at_hand:
        assert len(wait_until(lambda: at_hand.states)) == 11
        monkeypatch.setattr("roadstate_fleet.web.fleet.LARGE_FLEET", 10)
        wait_until(lambda: not at_hand.states)
