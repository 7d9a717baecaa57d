from polars.testing import assert_frame_equal

import roadstate
from roadstate_fleet.queries.roadside import health, signals
from roadstate_fleet.store import settings
from roadstate_fleet.store.records import Selection
from tests.support.junctions import START, blocks, detector_frame, event_frame, observed


def test_the_fleet_measures_what_the_units_log_gives(database, feed, validate):
    events, detectors = event_frame(), detector_frame()
    # The main road has no presence detector, so the side road's records carry its greens.
    detectors = detectors.filter(detectors["Parameter"] != 5)
    with database.write() as connection:
        settings.put(connection, settings.TIMEZONE, "UTC")
    records = list(roadstate.iter_replay(events, task="saturation", detector_map=detectors))
    for record in records:
        validate("record", record)
    feed.history(records)
    feed.history([record | {"journal": "read-again"} for record in records[-5:]])
    odd = {"controller": "x", "phase": 1, "time": records[0]["time"], "green_s": 1e300, "arrivals_s": [1e300]}
    feed.history([records[0] | {"journal": "odd", "phases": [odd, {"phase": 2}]}])
    ours, files = (
        signals(database, Selection()),
        roadstate.signals(events, detector_map=detectors, timezone="UTC"),
    )
    for phase in (2, 4):
        assert_frame_equal(
            *(one["cycles"].drop("unit", strict=False).filter(phase=phase)[1:39] for one in (ours, files))
        )
    assert ours["phases"].select("unit", "device", "phase", "split_failures").row(0) == (
        "replay",
        *files["phases"].select("device", "phase", "split_failures").row(0),
    )
    assert (
        signals(database, Selection(devices=["replay"], since=START, until=START + 900))["phases"]
        .filter(phase=4)["cycles"]
        .item()
        == 10
    )
    assert signals(database, Selection(devices=["another"]))["phases"].is_empty()


def test_lanes_without_a_controller_are_ranked_and_judged_for_each_unit(database, feed):
    labels = {"journal": "j", "stream": "signal", "task": "saturation"}
    records = observed(cycle for block in blocks(40) for cycle in block)
    for unit in ("north", "south"):
        feed.history([{"device": unit, "seq": seq, **labels, **one} for seq, one in enumerate(records, 1)])
    rows = (
        signals(database, Selection())["phases"]
        .select("unit", "device", "phase", "cycles", "split_failures")
        .rows()
    )
    assert rows[:2] == [("north", "101", 1, 40, None), ("south", "101", 1, 40, None)]
    assert health(database, Selection())["detectors"]["verdict"].to_list() == ["good"] * 8
