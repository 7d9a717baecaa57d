"""The collector against real brokers, and the agent's own publisher."""

import asyncio
import json
import shutil
import subprocess
import threading
import time

import pytest
import trustme

from roadstate_agent.contract import topics
from roadstate_agent.contract.records import to_json
from roadstate_agent.delivery.broker import BrokerSettings
from roadstate_agent.delivery.client import Login
from roadstate_agent.delivery.journal import Journal
from roadstate_agent.delivery.publisher import Publisher
from roadstate_agent.support.clock import Clock
from roadstate_demo.processes import free_port, running, stop
from roadstate_fleet.alerts import watching
from roadstate_fleet.alerts.webhook import Webhook
from roadstate_fleet.collector import gaps, message_queue, service, subscription
from roadstate_fleet.collector.service import Collector, Policy
from roadstate_fleet.enrolment.register import retire
from roadstate_fleet.queries.alerts import list_alerts
from roadstate_fleet.queries.counters import list_set_aside, summary
from roadstate_fleet.queries.export import all_bodies
from roadstate_fleet.queries.records import Selection
from roadstate_fleet.store import database as database_module
from roadstate_fleet.store.database import Database
from tests.support.agents import with_constants
from tests.support.aws import LikeAws
from tests.support.brokers import Broker
from tests.support.commands import need_program, refusal, wait_until
from tests.support.fleets import Feed, burst, drive, record, station_record, status
from tests.support.notices import Receiver


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    for name in ("WATCH_EVERY_S", "RETRY_S", "SWEEP_EVERY_S"):
        monkeypatch.setattr(service, name, 0.1)
    monkeypatch.setattr(gaps, "SETTLE_S", 0.2)
    monkeypatch.setattr(watching, "SETTLE_S", 0.5)
    monkeypatch.setattr(BrokerSettings, "heartbeat_s", 5)  # Only a status shows that a backlog's end is lost.


@pytest.fixture
def sqlite(tmp_path, empty_file, cleanup):
    return cleanup.enter_context(Database(shutil.copy(empty_file, tmp_path)))


class Devices:
    """Real journals and publishers on one event loop, each with a backlog."""

    def __init__(self, folder, broker, *, count, records):
        route = [
            {k: v for k, v in each.items() if k not in ("device", "journal", "seq")}
            for each in drive([(records, 40, "light")])
        ]
        self.bodies = []
        self._ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(folder, broker, count, route)])

    async def _run(self, folder, broker, count, route):
        login, journals, publishers = Login(BrokerSettings(url=broker.url)), [], []
        for name in (f"bus-{number}" for number in range(count)):
            (folder / name).mkdir()
            journals.append(journal := Journal(folder / name, device=name, cap_bytes=1e8))
            (folder / name / "reserve").unlink()
            self.bodies += [entry.body.decode() for entry in journal.append(route)]
            publishers.append(Publisher(login, journal, Clock(), device=name, health=dict, actions={}))
        tasks = [asyncio.create_task(publisher.run()) for publisher in publishers]
        self._ready.set()
        while self._ready.is_set():
            await asyncio.sleep(0.3)
            for publisher in publishers:
                publisher.tick()
        await asyncio.gather(*(publisher.stop() for publisher in publishers))
        for task, journal in zip(tasks, journals, strict=True):
            task.cancel()
            journal.close()

    def __enter__(self):
        self._thread.start()
        assert self._ready.wait(120)
        return self

    def __exit__(self, *_):
        self._ready.clear()
        self._thread.join()


def collect(database, broker, **settings):
    return Collector(database, Login(BrokerSettings(url=broker.url, **settings)), Policy())


def await_summary(database, condition):
    wait_until(lambda: condition(summary(database)) or time.sleep(0.1), 180)


def await_connected(database, count=1, since=0):
    await_summary(
        database, lambda now: sum((one.connected_since or 0) > since for one in now.collectors) == count
    )


def await_stored(database, count):
    await_summary(database, lambda now: now.counters["records"] >= count)
    return sorted(all_bodies(database, Selection()))


def live(*seqs):
    return [(topics.topic("bus", "state/gps"), to_json(record(seq))) for seq in seqs]


@pytest.mark.parametrize(("location", "count"), [("sqlite", 200), ("postgresql", 20)], indirect=["location"])
def test_an_hour_of_backlog_is_stored_exactly_once_though_the_collector_is_killed(
    mosquitto, database, location, count, tmp_path
):
    # On PostgreSQL, no gap is asked for until the dead collector counts as gone.
    program = with_constants(COLLECTOR_GONE_AFTER_S=("roadstate_fleet.collector.upkeep", 4))
    command = (*program, "fleet", "serve", "--no-page", "--broker", mosquitto.url, "--db", location)
    with running(*command) as first:
        await_connected(database)
        with Devices(tmp_path, mosquitto, count=count, records=360) as devices:
            await_summary(database, lambda now: now.counters["records"])
            first.kill()
            killed_at = time.time()
            with running(*command, stderr=subprocess.PIPE) as second:
                assert await_stored(database, 360 * count) == sorted(devices.bodies)
                await_connected(database, since=killed_at)
                assert stop(second) == 0
                assert b"WARNING" not in second.stderr.read()
    totals = summary(database)
    assert (totals.missing, totals.lost, totals.counters["conflict"]) == (0, 0, 0)


def test_a_restored_database_heals(mosquitto, sqlite, empty_file, tmp_path):
    with Devices(tmp_path, mosquitto, count=2, records=100) as devices:
        with collect(sqlite, mosquitto):
            await_stored(sqlite, 200)
        with (
            Database(shutil.copy(empty_file, tmp_path / "backup.db")) as restored,
            collect(restored, mosquitto),
        ):
            assert await_stored(restored, 200) == sorted(devices.bodies)


def test_collectors_on_one_database_share_the_records_and_see_no_gaps(mosquitto, postgres, monkeypatch):
    monkeypatch.setattr(gaps, "SETTLE_S", 2.0)
    with (
        postgres.database() as url,
        Database(url) as database,
        postgres.database() as url,
        Database(url) as another,
    ):
        # Both are copies of one template, and the second must not take a share of the first one's records.
        with collect(database, mosquitto), collect(database, mosquitto), collect(another, mosquitto):
            await_connected(database, 2)
            await_connected(another)
            burst(
                mosquitto,
                [*live(*range(1, 601)), (topics.topic("bus", "status"), to_json(status({"j1": 600})))],
            )
            assert await_stored(database, 600) == await_stored(another, 600)
            settled = time.time() + gaps.SETTLE_S
            wait_until(lambda: min(one.stored_through for one in summary(database).collectors) > settled)
        counters = summary(database).counters
        assert (counters["messages"], counters["duplicates"], counters["replays_asked"]) == (602, 0, 0)


def test_the_collector_waits_for_its_broker_and_outlives_it(mosquitto, sqlite):
    mosquitto.kill()
    with collect(sqlite, mosquitto):
        wait_until(lambda: any("refused" in one.problem for one in summary(sqlite).collectors))
        for seq in (1, 2):
            started = time.time()
            mosquitto.start()
            await_connected(sqlite, since=started)
            burst(mosquitto, live(seq))
            await_stored(sqlite, seq)
            mosquitto.kill()


def test_a_locked_database_loses_nothing_and_memory_stays_bounded(mosquitto, location, monkeypatch, caplog):
    monkeypatch.setattr(database_module, "LOCK_TIMEOUT_S", 0.1)
    monkeypatch.setattr(message_queue, "MAX_BYTES", 5000)
    with Database(location) as database, collect(database, mosquitto) as collector:
        await_connected(database)
        monkeypatch.setattr(database_module, "LOCK_TIMEOUT_S", 60)
        with Database(location) as other, other.write():
            monkeypatch.setattr(database_module, "LOCK_TIMEOUT_S", 0.1)
            sent = 0
            while not (collector._waiting.is_full and "lock" in caplog.text):
                burst(mosquitto, live(sent := sent + 1))
                time.sleep(0.01)
            waiting = len(collector._waiting._messages)
            burst(mosquitto, live(*range(sent + 1, sent + 301)))
            assert len(collector._waiting._messages) < waiting + 300
        assert len(await_stored(database, sent + 300)) == sent + 300


def test_a_database_server_that_restarts_loses_nothing(mosquitto, postgres, caplog):
    with postgres.database() as url, Database(url) as database, collect(database, mosquitto):
        await_connected(database)
        postgres.stop()
        try:
            burst(mosquitto, live(1, 2, 3))
            wait_until(lambda: "trying again" in caplog.text)
        finally:
            postgres.start()
        assert len(await_stored(database, 3)) == 3


def test_a_message_that_the_database_refuses_is_set_aside_alone(mosquitto, sqlite):
    with sqlite.write() as connection:
        connection.exec_driver_sql(
            "CREATE TRIGGER t BEFORE INSERT ON records WHEN new.seq = 7 BEGIN SELECT RAISE(FAIL, 'no'); END"
        )
    with collect(sqlite, mosquitto):
        await_connected(sqlite)
        burst(mosquitto, [(topics.topic("bus", "history"), b" " * 3_000_000), *live(*range(1, 21))])
        assert len(await_stored(sqlite, 19)) == 19
    refused, oversized = list_set_aside(sqlite)
    assert (json.loads(refused.excerpt)["seq"], oversized.kind) == (7, "oversized")


def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(sqlite, monkeypatch):
    monkeypatch.setattr(subscription, "CONNACK_TIMEOUT_S", 1.0)
    with Broker(embedded=True) as broker, collect(sqlite, broker):
        await_connected(sqlite)
        burst(broker, live(1))
        assert await_stored(sqlite, 1) == [to_json(record(1))]


def test_a_refused_login_is_named(mosquitto, sqlite):
    with Broker("allow_anonymous false") as broker, collect(sqlite, broker):
        wait_until(lambda: any("refused the login" in one.problem for one in summary(sqlite).collectors))


def test_the_collector_logs_in_over_tls(sqlite, tmp_path):
    need_program("mosquitto")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("127.0.0.1", "fleet"):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(tmp_path / name)
    files = f"cafile {tmp_path}/ca.pem\ncertfile {tmp_path}/127.0.0.1\nkeyfile {tmp_path}/127.0.0.1"
    port = free_port()
    with Broker(
        f"allow_anonymous true\nlistener {port} 127.0.0.1\nrequire_certificate true\n{files}"
    ) as broker:
        settings = BrokerSettings(
            url=f"mqtts://127.0.0.1:{port}", ca_file=tmp_path / "ca.pem", cert_file=tmp_path / "fleet"
        )
        with Collector(sqlite, Login(settings), Policy()):
            await_connected(sqlite)
            burst(broker, [(topics.topic("bus", topics.HISTORY), to_json(drive([(300, 40, "light")])))])
            assert len(await_stored(sqlite, 300)) == 300


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--broker", "127.0.0.1"], "--broker: '127.0.0.1' is not mqtts://"),
        (["--password-env", "X"], "needs a username"),
        (["--username", "u", "--password-env", "UNSET_HERE"], "UNSET_HERE is not set"),
        (["--keep-days", "0"], "--keep-days"),
        (["--timezone", "Mars"], "unknown time zone"),
    ],
)
def test_a_mistake_is_refused_before_a_database_is_made(tmp_path, words, cause):
    assert cause in refusal(
        "fleet", "serve", "--broker", "mqtt://127.0.0.1:1", "--db", tmp_path / "f.db", *words
    )
    assert list(tmp_path.iterdir()) == []


def test_the_broker_queues_for_an_absent_collector_and_what_ended_meanwhile_is_history(mosquitto, sqlite):
    def events(*names):
        fields = {"time": time.time() - 60}
        made = [station_record(seq, event=name, **fields) for seq, name in enumerate(names, 1)]
        return [(topics.topic("m50", "event/loops"), to_json(each)) for each in made]

    with collect(sqlite, mosquitto):
        await_connected(sqlite)
    burst(mosquitto, events("queue_start", "queue_end", "fault_start"))
    with Receiver() as receiver:
        policy = Policy(channels=(Webhook(f"http://{receiver.address}"),))
        with Collector(sqlite, Login(BrokerSettings(url=mosquitto.url)), policy):
            assert wait_until(lambda: receiver.posts)[0]["event"] == "fault_start"
    assert [(one.kind, one.active) for one in list_alerts(sqlite)] == [("fault", True), ("queue", False)]


def test_statuses_are_fetched_from_a_broker_that_retains_none_for_a_wildcard(mosquitto, sqlite):
    names = [f"unit-{number}" for number in range(20)]
    for name in names:
        Feed(sqlite, time.time() - 3600).status(name)
    burst(
        mosquitto,
        [(topics.topic(name, "status"), to_json(status(uptime_s=9))) for name in names],
        retain=True,
    )
    with LikeAws(mosquitto) as aws, collect(sqlite, aws):
        await_summary(sqlite, lambda now: now.online == len(names))


def test_the_broker_forgets_a_retired_device_and_a_deleted_state(mosquitto, sqlite, subscribe):
    kept = [(topics.topic(name, "state/gps"), to_json(record(1, device=name))) for name in ("a", "b", "c")]
    burst(mosquitto, [*kept, (topics.topic("a", "status"), to_json(status()))], retain=True)
    watcher = subscribe(mosquitto)
    with collect(sqlite, mosquitto):
        await_stored(sqlite, 3)
        retire(sqlite, "a")
        with sqlite.write() as connection:  # As --keep-days does.
            connection.exec_driver_sql("UPDATE series SET body = NULL WHERE device = 'b'")
        wait_until(lambda: sum(not message.payload for message in watcher.messages) == 3)
    later = subscribe(mosquitto)
    later.command("c", {})
    wait_until(lambda: any(message.topic.endswith("command") for message in later.messages))
    assert [message.topic for message in later.messages if message.retain] == [kept[2][0]]
