"""How fast `fleet serve` stores what a broker sends it, beside a paho subscriber that discards the same."""

import contextlib
import subprocess
import sys
import tempfile
import time

import psutil

from benchmarks.harness import Row, Skip, peak_mb
from roadstate_agent.contract import topics
from roadstate_agent.contract.records import to_json
from roadstate_agent.delivery.client import MQTT_5, MQTT_311
from roadstate_demo.processes import ROADSTATE, running
from roadstate_fleet.queries.counters import summary
from roadstate_fleet.store.database import Database
from tests.support.brokers import Broker
from tests.support.commands import find_program, wait_until
from tests.support.fleets import burst, drive
from tests.support.postgres import Postgres, find_postgres

# The broker holds every message while the subscriber is stopped, so that no publisher sets the pace.
PATIENT_BROKER = "allow_anonymous true\nmax_queued_messages 0\nmax_inflight_messages 0"
BARE_SUBSCRIBER = """
import sys
from paho.mqtt.client import CallbackAPIVersion, Client
left = int(sys.argv[2])
def discard(*_):
    global left
    left -= 1
    if not left:
        print("done", flush=True)
client = Client(CallbackAPIVersion.VERSION2, protocol=int(sys.argv[3]))
client.on_message, client.on_subscribe = discard, lambda *_: print("ready", flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("roadstate/v1/#", 1)
client.loop_forever()
"""


def bodies(devices, each):
    """For each device, the records of a simulated drive."""
    route = [
        to_json(record) for record in drive([(each, 40, "light")], device="NAME", trip="20270115T080000Z")
    ]
    for number in range(devices):
        yield f"bus-{number}", [body.replace("NAME", f"bus-{number}").encode() for body in route]


def live_messages(devices, each):
    drives = list(bodies(devices, each))
    return [(topics.topic(name, "state/gps"), some[at]) for at in range(each) for name, some in drives]


def backlog_messages(devices, each, per_batch=300):
    drives = list(bodies(devices, each))
    return [
        (topics.topic(name, topics.HISTORY), b"[" + b",".join(some[at : at + per_batch]) + b"]")
        for at in range(0, each, per_batch)
        for name, some in drives
    ]


def time_to_drain(broker, process, messages, await_end):
    """Wall seconds, CPU seconds and the memory then in use."""
    process = psutil.Process(process.pid)
    process.suspend()
    try:
        burst(broker, messages)
    finally:
        started, cpu_before = time.perf_counter(), sum(process.cpu_times()[:2])
        process.resume()
    await_end()
    return time.perf_counter() - started, sum(process.cpu_times()[:2]) - cpu_before, peak_mb(process.pid)


def discard(messages, version):
    with Broker(PATIENT_BROKER) as broker:
        command = (sys.executable, "-c", BARE_SUBSCRIBER, broker.port, len(messages), version.value)
        with running(*command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            return time_to_drain(broker, process, messages, process.stdout.readline)


@contextlib.contextmanager
def new_location(postgres):
    with postgres.database() if postgres else tempfile.TemporaryDirectory() as place:
        yield place if postgres else f"{place}/fleet.db"


def store(messages, records, postgres=None, *options):
    with Broker(PATIENT_BROKER) as broker, new_location(postgres) as location:
        command = (
            *ROADSTATE,
            "fleet",
            "serve",
            "--no-page",
            "--broker",
            broker.url,
            "--db",
            location,
            *options,
        )
        with (
            Database(location, create=True) as database,
            running(*command, stderr=subprocess.DEVNULL) as process,
        ):
            wait_until(lambda: any(one.connected_since for one in summary(database).collectors))

            def stored():
                with database.read() as connection:  # max(id) would step over a whole uncommitted batch.
                    return connection.exec_driver_sql(
                        "SELECT value FROM counters WHERE name = 'records'"
                    ).scalar()

            usage = time_to_drain(
                broker, process, messages, lambda: wait_until(lambda: stored() == records, 300)
            )
            with database.read() as connection:
                assert connection.exec_driver_sql("SELECT count(*) FROM records").scalar() == records
            return usage


def run():
    if not find_program("mosquitto"):
        raise Skip("mosquitto is not installed")
    with Postgres(durable=True) if find_postgres() else contextlib.nullcontext() as postgres:
        engines = {"SQLite": None} | ({"PostgreSQL": postgres} if postgres else {})
        for devices, each in ((200, 500), (10_000, 10)):
            messages = live_messages(devices, each)
            count, (bare_s, bare_cpu_s, _) = len(messages), discard(messages, MQTT_311)
            for name, server in engines.items():
                wall_s, cpu_s, _ = store(messages, count, server)
                what, peer = (
                    f"single records from {devices:,} devices, {name}",
                    "bare paho on MQTT 3.1.1, discarding",
                )
                yield Row(what, count / wall_s, "a second", count / bare_s, peer, "0.7", more_is_better=True)
                yield Row(f"{what}: CPU", cpu_s / count * 1e6, "µs each", bare_cpu_s / count * 1e6, peer)
            # paho takes half as long again over a message of MQTT 5, which the collector prefers.
            bare_5_s, bare_5_cpu_s, _ = discard(messages, MQTT_5)
            what = f"single records from {devices:,} devices"
            yield Row(f"{what}: bare paho on MQTT 5", count / bare_5_s, "a second")
            yield Row(f"{what}: bare paho on MQTT 5: CPU", bare_5_cpu_s / count * 1e6, "µs each")
            wall_s, _, _ = store(messages, count, None, "--mqtt-version", "3.1.1")
            yield Row(
                f"{what}, SQLite, on MQTT 3.1.1",
                count / wall_s,
                "a second",
                count / bare_s,
                peer,
                more_is_better=True,
            )
        for devices, each in ((200, 360), (200, 3600)):
            messages, count = backlog_messages(devices, each), devices * each
            for name, server in engines.items():
                wall_s, cpu_s, memory_mb = store(messages, count, server)
                what = f"backlog of {count:,} records, {name}"
                yield Row(what, count / wall_s, "a second", target="100,000", more_is_better=True)
                yield Row(f"{what}: CPU", cpu_s / count * 1e6, "µs each")
                yield Row(f"{what}: peak memory", memory_mb, "MB")
