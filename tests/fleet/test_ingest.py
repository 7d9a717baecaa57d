import gzip
import json
import random
import time

import pytest

from roadstate_agent.contract.records import format_time, to_json
from roadstate_fleet.collector.message_queue import MessageQueue
from roadstate_fleet.collector.messages import Message
from roadstate_fleet.queries.counters import list_set_aside, summary
from roadstate_fleet.queries.devices import find_device, list_devices
from roadstate_fleet.queries.export import all_bodies
from roadstate_fleet.queries.records import Selection
from roadstate_fleet.queries.states import latest_states
from tests.support.fleets import NOW, drive, record, status

YEAR = 365 * 86_400


def stored(database):
    return [json.loads(body) for body in all_bodies(database, Selection())]


def latest(feed):
    (state,) = latest_states(feed.database, now=feed.now)
    return state


def test_a_record_is_stored_once_however_often_and_by_whatever_topic_it_comes(feed, database):
    records = drive([(5, 40, "light")], colour="a field of a later release")
    feed.live(records[3])
    feed.live(records[3], retained=True)
    feed.history(records + records[:2])
    feed.send("bus", "history/gzip", gzip.compress(json.dumps(records, sort_keys=True, indent=1).encode()))
    assert stored(database) == records
    counters = summary(database).counters
    assert (counters["records"], counters["duplicates"], counters["conflict"]) == (5, 9, 0)


def test_a_known_key_with_other_content_is_flagged_and_the_first_stays(feed, database):
    feed.history([record(1), record(1, state="jam")])
    feed.live(record(1, state="heavy"))
    assert stored(database) == [record(1)]
    assert latest(feed).state == "light"
    device = find_device(database, "bus")
    assert (device.conflicts, device.flags) == (2, ["conflict"])
    assert '"heavy"' in list_set_aside(database)[0].excerpt
    feed.live(record(1, time=NOW + 9), record(1, stream="other"))
    assert (stored(database), find_device(database, "bus").conflicts) == ([record(1)], 4)


def text(**changes):
    return json.dumps(record(9) | changes).encode()


BAD_RECORDS = [
    *(b"7", b"null", b"{}", b'"text"', text().replace(b"light", b"\xff\xfe")),
    *(
        text(device="another"),
        text(seq=0),
        text(seq=2**63),
        text(seq="9"),
        text(stream="a/b"),
        text(journal=""),
    ),
    *(
        text(time="2027-01-15T08:00:00"),
        text(time=NOW),
        text(lat=91),
        text(speed_kmh="fast"),
        text(state=None),
    ),
    *(text(site="\0"), text(extra={"\0": 1}), text(extra=12345).replace(b"12345", b"1e999")),
    *(text(extra=json.loads("[" * 50 + "]" * 50)), text(extra="x" * 20_000), text(reason="x" * 20_000)),
]


def test_a_bad_record_is_set_aside_and_costs_its_neighbours_nothing(feed, database):
    for seq, bad in enumerate(BAD_RECORDS, 100):
        feed.send("bus", "state/gps", bad)
        feed.send("bus", "history", b"[" + bad + b"," + to_json(record(seq)).encode() + b"]")
    assert [each["seq"] for each in stored(database)] == list(range(100, 100 + len(BAD_RECORDS)))
    counters = summary(database).counters
    assert (counters["malformed"], counters["oversized"]) == (2 * len(BAD_RECORDS) - 4, 4)


def test_an_unreadable_message_is_counted_and_makes_no_device(feed, database):
    payloads = [b"{", b"\x00\xff", b"[" * 100_000, text(site="\ud800"), text(speed_kmh=float("nan"))]
    for leaf in (
        "state/gps",
        "event/gps",
        "history",
        "history/gzip",
        "status",
        "command/result",
        "history/x",
    ):
        feed.send("bus", leaf, *payloads, b" " * 200_000, b"")
    feed.send("bus", "history/gzip", gzip.compress(b" " * 50_000_000), gzip.compress(b"[]")[:-5])
    feed.send("bus", "history", [0] * 50_000)
    feed.send("x" * 65, "status", status())
    totals = summary(database)
    assert (totals.devices, totals.counters["malformed"], totals.counters["oversized"]) == (
        0,
        7 * 5,
        7 + 4,
    )


def test_no_damaged_payload_raises(feed, database):
    rng = random.Random(2)
    healthy = status({"j1": 5}, stream={"position": [1, 2]}, clock=format_time(NOW), uptime_s=5)
    samples = {
        "state/gps": record(1, event="fault_start", lane=1),
        "status": healthy,
        "command/result": {"action": "replay", "ok": True, "journal": "j1", "gone": [[2, 3]]},
    }
    odd = [
        None,
        -1,
        0,
        1e300,
        10**12,
        10**30,
        "",
        "é\n'%",
        [],
        [[3, 1]],
        {},
        True,
        "9999-12-31T23:59:59-23:00",
    ]
    for leaf, sample in samples.items():
        payloads = [sample | {"seq": rng.randrange(1, 999), key: value} for key in sample for value in odd]
        feed.send("bus", leaf, *payloads)
    feed.wait(10)
    assert len(stored(database)) == list_devices(database).devices[0].stored > 10


def test_only_the_latest_thousand_refusals_are_kept(feed, database):
    for _ in range(2):
        feed.send("bus", "status", *[b"junk"] * 700)
    assert len(list_set_aside(database, limit=5000)) == 1000
    assert summary(database).counters["malformed"] == 1400


def test_backlog_and_retained_records_never_overwrite_a_newer_state(feed):
    feed.live(record(50, journal="today", state="jam"))
    feed.history([record(49, journal="today"), record(900, journal="yesterday", time=NOW - 86_400)])
    feed.history([record(1, journal="wild", time=NOW + YEAR)])
    feed.live(record(901, journal="yesterday", time=NOW - 60), retained=True)
    feed.live(record(48, journal="today"), record(51, journal="today", event="queue_end"))
    assert (latest(feed).state, latest(feed).fresh) == ("jam", True)
    feed.now += 100
    assert not latest(feed).fresh
    feed.history([record(1, journal="later", time=feed.now - 5, state="heavy")])
    assert (latest(feed).state, latest(feed).fresh) == ("heavy", True)


@pytest.mark.parametrize("wild", [{"time": NOW + 50 * YEAR}, {"seq": 10**11}, {"valid_for_s": 10**11}])
def test_one_wild_record_pins_nothing(feed, wild):
    feed.live(record(1, state="jam") | wild | {"time": format_time(wild.get("time", NOW))})
    feed.now += 86_401
    assert not latest(feed).fresh
    feed.live(record(2, time=feed.now))
    assert latest(feed).state == "light"


def test_a_collectors_clock_that_was_once_ahead_pins_nothing(feed, database):
    feed.now = NOW + YEAR
    feed.live(record(1, state="jam"))
    feed.now = NOW
    feed.live(record(1, journal="next"))
    device = find_device(database, "bus", now=NOW + 100)
    assert (latest(feed).state, device.last_seen, device.online) == ("light", NOW, False)


def test_an_old_retained_state_looks_old(feed, database):
    feed.live(record(1, time=NOW - 3600), retained=True)
    device = find_device(database, "bus", now=NOW)
    assert (latest(feed).fresh, device.online, device.last_seen) == (False, False, NOW - 3600)


def test_a_vehicle_without_a_fix_stays_where_it_was_last_seen(feed):
    feed.history([record(1), record(2, state="unknown", lat=None, lon=None)])
    assert (latest(feed).state, latest(feed).lat) == ("unknown", 53.3441)


def test_a_data_saver_is_fresh_between_heartbeats_while_it_is_online(feed):
    feed.status("bus", data_saver=True, heartbeat_s=900)
    feed.live(record(1))
    feed.now += 890
    assert (latest(feed).fresh, latest(feed).online) == (True, True)
    feed.will("bus")
    assert not latest(feed).fresh


def test_the_late_will_of_an_earlier_session_is_ignored(feed, database):
    feed.status("bus", session="old", backlog=3)
    feed.status("bus", session="new", backlog=5)
    assert feed.will("bus", "old") == feed.will("bus", "never seen") == []
    assert find_device(database, "bus", now=NOW).online
    feed.will("bus", "new")
    device = find_device(database, "bus", now=NOW)
    assert (device.online, device.backlog, device.flags) == (False, 5, [])


def test_two_devices_under_one_name_are_flagged_but_a_restart_is_not(feed, database):
    for _ in range(2):  # A second collector hears the same.
        feed.status("bus", session="a", uptime_s=500)
        feed.status("bus", session="b", uptime_s=1)
    assert find_device(database, "bus", now=NOW).flags == []
    feed.status("bus", session="a", uptime_s=530)
    assert find_device(database, "bus", now=NOW).flags == ["twin"]
    assert find_device(database, "bus", now=NOW + 7200).flags == []


def test_a_wrong_clock_is_flagged_but_an_old_retained_status_is_not(feed, database):
    feed.status("bus", clock=format_time(NOW - 9000), retained=True)
    assert find_device(database, "bus").flags == []
    feed.status("bus", clock=format_time(NOW - 9000))
    assert find_device(database, "bus").flags == ["clock"]


def test_routine_gathers_while_more_devices_send_and_an_event_goes_at_once():
    waiting = MessageQueue()

    def after(*leaves):
        waiting.put([Message(f"roadstate/v1/{leaf}", b"{}", False, time.time()) for leaf in leaves])
        return len(waiting.take(0.001))

    assert [after("a/state/gps"), after("b/status"), after("c/event/loops")] == [0, 0, 3]
    assert [after("a/state/gps"), after()] == [0, 1]
    assert [after("a/state/gps"), after("a/state/gps")] == [0, 2]
    waiting.put([Message("roadstate/v1/a/state/gps", b"{}", False, time.time() - 60)])
    assert after("b/state/gps") == 2


def test_a_record_from_the_future_flags_its_device_wherever_it_lies_in_a_batch(feed, database):
    feed.history([record(1), record(2, time=NOW + 50 * 365 * 86_400), record(3)])
    assert find_device(database, "bus", now=NOW).flags == ["clock"]
