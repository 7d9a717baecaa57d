"""One row for each episode, true whatever the order and the route by which its records come."""

import random
from datetime import datetime

import pytest

from roadstate_agent.contract.records import format_time
from roadstate_agent.support.errors import UserError
from roadstate_fleet.alerts.book import AlertBook
from roadstate_fleet.alerts.notes import acknowledge
from roadstate_fleet.alerts.watching import end_unwatched_outage
from roadstate_fleet.collector import upkeep
from roadstate_fleet.enrolment.register import reinstate, retire, set_label
from roadstate_fleet.history.archiving import archive
from roadstate_fleet.queries.alerts import count_alerts, list_alerts
from roadstate_fleet.queries.counters import summary
from roadstate_fleet.queries.devices import find_device, list_devices
from roadstate_fleet.store.archive.places import place_at
from roadstate_fleet.store.schema import CollectorRow, alerts, metadata, notices, settings
from tests.support.fleets import NOW, record, station_record
from tests.support.notices import told

on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def notifying(feed):
    feed.notify = True


def episodes(feed):
    """Each as its kind, and its start and end in seconds from NOW."""
    found = list_alerts(feed.database, now=feed.now)
    return sorted(((one.kind, one.started - NOW, one.ended and one.ended - NOW) for one in found), key=str)


def at(seconds, seq, **fields):
    return station_record(seq, time=NOW + seconds, **fields)


def play(feed, *records):
    """Sends each live, at its own time."""
    for each in records:
        feed.now = datetime.fromisoformat(each["time"]).timestamp()
        feed.live(each)


def test_a_queue_is_one_row_with_its_start_end_and_duration(feed):
    start = at(0, 1, event="queue_start")
    play(feed, start, start, at(10, 2, event="queue_end", site="south"), at(20, 3, event="fault_end"))
    assert episodes(feed) == [("queue", 0, None)]
    play(feed, at(600, 4, event="queue_end"))
    (alert,) = list_alerts(feed.database)
    assert (alert.duration_s, alert.active, alert.text) == (600, False, "m50, north: the queue has ended")
    assert told(feed.database) == ["queue_start", "queue_end"]


@on_sqlite
def test_an_alert_about_an_old_event_says_when_it_was(feed):
    feed.live(at(-7200, 1, event="queue_start"))
    assert list_alerts(feed.database, now=NOW)[0].text.endswith(
        "by the device's clock at 2027-01-15T06:00:00Z"
    )


@on_sqlite
def test_a_wrong_clock_does_not_stretch_an_episode(feed):
    feed.status("m50", task="freeway", clock=format_time(NOW - 86_400))
    feed.live(at(-86_400, 1, event="queue_start"), at(10**9, 2, event="fault_start"))
    assert episodes(feed) == [("fault", 0, None), ("queue", 0, None)]


@on_sqlite
def test_any_order_of_arrival_gives_the_same_episodes(feed):
    edges = ["start", "end", "start", "end", "start"]
    events = [at(60 * n - 900, n + 1, event=f"fault_{edge}", lane=1) for n, edge in enumerate(edges)]
    events += [
        at(-500, 1, journal="j2", event="fault_start", lane=1),
        at(-99, 2, journal="j2", event="queue_start"),
    ]
    rng = random.Random(1)
    for _ in range(20):
        with feed.database.write() as connection:
            for table in set(metadata.tables.values()) - {settings}:
                connection.execute(table.delete())
        for event in rng.sample(events, len(events)):
            feed.live(event) if rng.random() < 0.5 else feed.history([event])
        feed.wait(5)
        assert episodes(feed) == [
            *(("fault", -660, None), ("fault", -780, -720), ("fault", -900, -840), ("queue", -99, None))
        ]


def test_after_an_outage_what_lasts_is_active_and_what_ended_tells_nobody(feed):
    feed.status("m50", task="freeway", backlog=4)
    feed.history([at(-900, 1, event="queue_start"), at(-800, 2, event="fault_start", lane=2)])
    feed.wait(20)
    assert episodes(feed) == []  # The rest of the backlog may end them.
    feed.history([at(-300, 3, event="queue_end"), at(-60, 4)])
    feed.status("m50", {"j1": 4}, task="freeway")
    feed.wait(5)
    assert episodes(feed) == [("fault", -800, None), ("queue", -900, -300)]
    assert told(feed.database) == ["fault_start"]


@on_sqlite
def test_events_that_waited_through_an_outage_and_come_as_live_are_history_too(feed):
    feed.status("m50", task="freeway")
    feed.will("m50")
    feed.wait(50)
    feed.status("m50", task="freeway")
    feed.live(at(10, 1, event="queue_start"), at(40, 2, event="queue_end"))
    feed.wait(5)
    assert (episodes(feed), told(feed.database)) == ([("queue", 10, 40)], [])


def test_a_restart_neither_ends_an_alert_nor_raises_it_again(feed):
    play(feed, at(0, 1, state="congested"), at(0, 2, event="queue_start"))
    play(feed, *(at(60 * seq, seq, journal="j2", state="congested") for seq in (1, 2, 3)))
    feed.wait(5)
    play(feed, at(190, 4, journal="j2", event="queue_start"))
    assert episodes(feed) == [("queue", 0, None)]
    play(feed, at(500, 5, journal="j2", event="queue_end"))
    assert (episodes(feed), told(feed.database)) == ([("queue", 0, 500)], ["queue_start", "queue_end"])


def test_a_detector_repaired_across_a_restart_has_recovered_and_its_neighbour_has_not(feed):
    play(feed, at(0, 1), *(at(0, 1 + lane, event="fault_start", lane=lane) for lane in (1, 2)))
    play(feed, at(60, 1, journal="j2", event="fault_start", lane=2))
    for seq in (2, 3, 4):
        assert count_alerts(feed.database, active_only=True) == 2
        play(feed, at(60 * seq, seq, journal="j2", lanes=3, lanes_ok=2))
        feed.wait(1)
    active, repaired = list_alerts(feed.database)
    assert (active.lane, active.active, repaired.ended) == (2, True, NOW + 120)
    assert repaired.text == "m50, north, lane 1: the detector has recovered"


@on_sqlite
def test_a_queue_on_a_silent_unit_cannot_be_seen_and_is_not_that_of_the_next_day(feed):
    feed.status("m50", task="freeway")
    play(feed, at(0, 1, event="queue_start"), at(60, 2, state="congested"))
    feed.wait(600)
    _, queue = list_alerts(feed.database, now=feed.now)
    assert queue.active and queue.unseen and "cannot be seen" in queue.text
    play(feed, at(86_400, 1, journal="j2", event="queue_start"))
    feed.wait(5)
    assert episodes(feed) == [("queue", 0, 60), ("queue", 86_400, None), ("silence", 60, 86_400)]


@pytest.mark.parametrize("has_will", [True, False])
def test_a_roadside_unit_that_falls_silent_alerts_once_and_so_does_its_return(feed, has_will):
    feed.status("m50", task="freeway", clock=format_time(NOW))
    if has_will:
        feed.will("m50")
    feed.wait(55 if has_will else 145)
    assert episodes(feed) == []
    feed.wait(10)
    for uptime_s in (1, 2):  # A stale `online` that the broker kept.
        feed.wait(100)
        feed.status(
            "m50", task="freeway", retained=True, clock=format_time(NOW + uptime_s), uptime_s=uptime_s
        )
        assert episodes(feed) == [("silence", 0, None)]
        assert not find_device(feed.database, "m50", now=feed.now).online
    feed.status("m50", task="freeway")
    assert episodes(feed) == [("silence", 0, feed.now - NOW)]
    assert told(feed.database) == ["silence_start", "silence_end"]


@on_sqlite
def test_a_unit_known_only_by_a_stale_status_is_silent_since_then(feed):
    feed.status("m50", task="freeway", retained=True, clock=format_time(NOW - 7200))
    assert not find_device(feed.database, "m50", now=NOW).online
    feed.wait(61)
    assert episodes(feed) == [("silence", -7200, None)]


def blind(seconds, seq, reason):
    return record(seq, time=NOW + seconds, state="unknown", reason=reason, lat=None, lon=None, speed_kmh=None)


@pytest.mark.parametrize("route", ["live", "backlog"])
def test_a_dead_receiver_is_an_episode_and_a_tunnel_is_none(feed, route):
    drive = [record(1), blind(10, 2, "no_fix"), blind(70, 3, "no_fix"), record(4, time=NOW + 80)]
    drive += [
        blind(100, 5, "no_data"),
        blind(400, 6, "no_data"),
        blind(500, 7, "no_fix"),
        record(8, time=NOW + 530),
    ]
    drive += [blind(600, 9, "no_fix"), blind(900, 10, "no_fix")]
    if route == "live":
        play(feed, *drive)
    else:
        feed.now += 1000
        for some in (drive[-1:], drive[:2], drive[2:5], drive[5:-1]):
            feed.history(some)
    feed.wait(5)
    assert episodes(feed) == [("fault", 100, 530), ("fault", 600, None)]
    assert [one.what for one in list_alerts(feed.database)] == ["a receiver with no fix", "a dead receiver"]
    assert len(told(feed.database)) == (3 if route == "live" else 1)


@on_sqlite
def test_a_vehicle_that_goes_quiet_at_speed_has_lost_its_link_and_one_that_stands_is_off(feed):
    for name, speed_kmh in (("moving", 50), ("standing", 0), ("stopped", 50), ("waiting", 0)):
        feed.status(name)
        feed.live(record(1, device=name, speed_kmh=speed_kmh))
        feed.status(name, online=False) if name == "stopped" else feed.will(name)
    feed.wait(300)
    assert [one.text for one in list_alerts(feed.database)] == ["moving: the link was lost on the road"]
    feed.status("moving"), feed.status("standing", session="next day"), feed.status("waiting")
    assert {one.device: one.duration_s for one in list_alerts(feed.database)} == {
        "moving": 300,
        "waiting": 300,
    }
    assert told(feed.database) == ["silence_start", "silence_end"]


@on_sqlite
def test_a_short_drop_a_data_saver_and_the_collectors_own_absence_are_no_silence(feed):
    feed.status("saver", task="freeway", heartbeat_s=900, data_saver=True)
    feed.send("retired", "status", {"online": False, "streams": {"s": {"task": "freeway"}}}, retained=True)
    feed.status("m50", task="freeway")
    feed.will("m50")
    feed.wait(20)
    feed.status("m50", task="freeway")
    feed.connected_since = feed.now = NOW + 1000
    feed.wait(5)
    feed.status("m50", task="freeway", retained=True, uptime_s=990, clock=format_time(NOW + 990))
    feed.wait(70)
    assert episodes(feed) == []


def test_a_broker_that_is_down_is_one_alert_and_no_unit_is_blamed(feed, database):
    for name in ("m1", "m2", "m3"):
        feed.status(name, task="freeway")
    feed.will("m3")  # As a broker sends when it shuts down.
    for seconds in range(1, 200, 15):
        me = CollectorRow("test", NOW + seconds, NOW + seconds, None, "refused")
        upkeep.watch(database, me, silent_after_s=60, notify=True)
    feed.now = feed.connected_since = NOW + 200
    assert [one.link for one in list_devices(database, now=feed.now).devices] == ["unknown"] * 3
    assert (episodes(feed), summary(database, now=feed.now).troubled) == ([("outage", 1, None)], 0)
    feed.wait(5)
    feed.status("m1", task="freeway"), feed.status("m3", task="freeway")
    feed.wait(60)
    assert [one.link for one in list_devices(database, now=feed.now).devices] == [
        "online",
        "silent",
        "online",
    ]
    assert told(database) == ["outage_start", "outage_end", "silence_start"]


def test_an_outage_lasts_only_while_a_collector_tries_the_broker(feed, database):
    for seconds in range(0, 100, 15):
        me = CollectorRow("test", NOW + seconds, NOW + seconds, None, "refused")
        upkeep.watch(database, me, silent_after_s=60, notify=True)
    for seconds, ended in ((100, None), (200, 90)):
        with database.write() as connection:
            end_unwatched_outage(book := AlertBook(connection, notify=True), NOW + seconds)
            book.save()
        assert episodes(feed) == [("outage", 0, ended)]
    assert told(database) == ["outage_start", "outage_end"]


@on_sqlite
def test_no_id_is_given_again_after_a_restore(feed, database):
    feed.live(at(0, 1, event="queue_start"))
    before = list_alerts(database)[0].id
    with database.write() as connection:
        connection.execute(alerts.delete()), connection.execute(notices.delete())
    play(feed, at(30, 2, event="fault_start"))
    assert before < list_alerts(database)[0].id < 2**53


@on_sqlite
def test_nor_is_one_after_the_clock_was_ahead(feed, database):
    feed.now += 10**8
    feed.live(at(0, 1, event="queue_start"))
    ids = set()
    for seq in (2, 3):
        play(feed, at(0, seq, event="fault_start", site=f"site {seq}"))
        ids.add(list_alerts(database, kind="fault")[0].id)
        with database.write() as connection:
            connection.execute(alerts.delete().where(alerts.c.kind == "fault"))
    assert len(ids) == 2


def test_the_active_come_first_and_can_be_acknowledged(feed, database):
    play(feed, at(0, 1, event="fault_start"), at(10, 2, event="queue_start"), at(20, 3, event="queue_end"))
    fault, queue = list_alerts(database)
    assert (fault.kind, list_alerts(database, offset=1)) == ("fault", [queue])
    assert (count_alerts(database, since=NOW + 21), count_alerts(database, until=NOW + 11)) == (1, 2)
    acknowledge(database, fault.id, " crew\0on its way ")
    play(feed, at(30, 4, event="fault_end"))
    assert list_alerts(database, kind="fault")[0].note == "crew on its way"
    with pytest.raises(UserError, match="no alert"):
        acknowledge(database, 10**30)


def test_a_search_finds_what_a_row_shows(feed, database):
    feed.status("bus"), feed.status("slow", clock=format_time(NOW - 999)), feed.status("m50", task="freeway")
    feed.will("m50")
    feed.live(
        record(1, state="jam"),
        record(1, device="y2077", time=3.4e9),
        at(0, 1),
        at(0, 2, site="s", state="steady"),
    )
    set_label(database, "bus", " Édouard's\nbus ")

    def found(**choices):
        return [one.name for one in list_devices(database, now=NOW + 1, **choices).devices]

    words = {
        "JAM": ["bus"],
        "silent steady": ["m50"],
        "clock": ["slow", "y2077"],
        "édouard's": ["bus"],
        "free w": ["m50"],
    }
    assert {search: found(search=search) for search in words} == words
    assert (found(state="steady"), found(sort="state", descending=True)[:2]) == (["m50"], ["bus", "m50"])
    assert find_device(database, "bus", now=NOW + 31).state is None


def test_a_retired_device_is_hidden_raises_nothing_and_keeps_its_history(feed, database):
    feed.status("m50", task="freeway")
    feed.live(at(0, 1, event="fault_start"))
    assert "roadstate fleet retire m50" in retire(database, "m50")
    feed.live(at(0, 2, event="queue_start"))
    feed.wait(600)
    assert [(one.kind, one.active) for one in list_alerts(database)] == [("fault", False)]
    assert (summary(database).devices, list_devices(database).total) == (0, 0)
    assert list_devices(database, retired=True).devices[0].stored == 2
    reinstate(database, "m50")
    assert list_devices(database).total == 1


@pytest.mark.parametrize("archived_s", [-900, -400, 0])
def test_a_restored_card_that_reads_its_file_again_repeats_no_record_and_no_alert(feed, tmp_path, archived_s):
    database = feed.database
    feed.status("m50", task="freeway", stream={"rereads": True})
    first = [at(-600, 1), at(-600, 2, event="queue_start"), at(-300, 3, event="queue_end")]
    feed.history(first)
    archive(database, place_at(tmp_path / "archive"), NOW + archived_s)
    feed.history([*(each | {"journal": "j2"} for each in first), at(-300, 4, journal="j2")])
    feed.status("m50", {"j2": 4, "j1": 3}, task="freeway")
    device = find_device(database, "m50")
    assert (feed.wait(10), device.stored, device.missing) == ([], 4, 0)
    assert episodes(feed) == [("queue", -600, -300)]


@on_sqlite
def test_what_only_an_unreachable_archive_could_tell_from_a_repeat_is_asked_for_again(feed, tmp_path):
    feed.status("m50", task="freeway", stream={"rereads": True})
    feed.history([at(-600, 1)])
    archive(feed.database, place_at(folder := tmp_path / "archive"), NOW)
    away = folder.rename(tmp_path / "away")
    feed.history(again := [at(seconds, seq, journal="j2") for seq, seconds in enumerate((-900, -600, 0), 1)])
    ((_, command),) = feed.wait(10)
    assert (command["ranges"], find_device(feed.database, "m50").stored) == ([(1, 2)], 2)
    away.rename(folder)
    feed.history(again[:2])
    device = find_device(feed.database, "m50")
    assert (device.stored, device.missing) == (3, 0)


@on_sqlite
@pytest.mark.parametrize("wrong", ["collector", "device"])
def test_a_clock_that_was_ahead_before_a_restart_leaves_no_alert_for_ever(feed, wrong):
    feed.now += 10**8 * (wrong == "collector")
    ahead = 10**8 * (wrong == "device")
    feed.live(at(ahead, 1), at(ahead, 2, event="queue_start"))
    play(feed, *(at(60 * seq, seq, journal="j2") for seq in (1, 2, 3)))
    feed.wait(5)
    assert episodes(feed) == [("queue", 0, 60)]


@on_sqlite
@pytest.mark.parametrize(("problem", "ended"), [(None, 0), ("site north: silent", None)])
def test_the_fault_of_a_sensor_that_was_taken_out_does_not_last_for_ever(feed, problem, ended):
    feed.live(at(0, 1), at(0, 2, event="fault_start"))
    for _ in range(5):
        feed.status("m50", task="freeway", heartbeat_s=900, stream={"problem": problem})
        feed.wait(900)
    assert episodes(feed) == [("fault", 0, ended)]
