"""What `fleet serve` writes to disk for 500 simulated vehicles that report every 10 s, in real time.

FLEET_SECONDS (default 15) is how long each case lasts; it takes minutes to meet SQLite's checkpoints. The
kernel counts the bytes.
"""

import os
import random
import subprocess
import tempfile
import time

from benchmarks.harness import Row, Skip, proc_field
from roadstate_agent.contract import topics
from roadstate_agent.contract.records import to_json
from roadstate_agent.delivery.broker import BrokerSettings
from roadstate_agent.delivery.client import MQTT_311, Login
from roadstate_demo.processes import ROADSTATE, running
from roadstate_fleet.hotspots import keeping_up
from roadstate_fleet.queries.counters import summary
from roadstate_fleet.store.database import Database
from tests.support.brokers import Broker
from tests.support.commands import find_program, wait_until
from tests.support.fleets import Feed, drive, status

VEHICLES, EVERY_S = 500, 10


def written(broker, location, seconds, *, earlier, in_turn):
    """Bytes for each record. `earlier` records of each vehicle are there before."""
    route = drive(
        [(earlier + seconds // EVERY_S + 1, 40, "light")], start=round(time.time()) - EVERY_S * earlier
    )
    phases = [EVERY_S * (n / VEHICLES if in_turn else random.Random(n).random()) for n in range(VEHICLES)]
    plan = []
    with Database(location, create=True) as database:
        for number, phase in enumerate(phases):
            name = f"bus-{number}"
            Feed(database, time.time()).history([one | {"device": name} for one in route[:earlier]])
            for step, one in enumerate(route[earlier:]):
                plan.append((phase + EVERY_S * step, name, "state/gps", one | {"device": name}))
                if not in_turn and (number + step) % 3 == 0:
                    plan.append(
                        (phase + EVERY_S * step + 0.5, name, topics.STATUS, status({"j1": one["seq"]}))
                    )
        keeping_up.catch_up(database)
    plan = sorted((step for step in plan if step[0] < seconds), key=lambda step: step[0])
    count = sum(leaf != topics.STATUS for _, _, leaf, _ in plan)
    command = (*ROADSTATE, "fleet", "serve", "--no-page", "--broker", broker.url, "--db", location)
    with running(*command, stderr=subprocess.DEVNULL) as process, Database(location) as database:
        wait_until(lambda: any(one.connected_since for one in summary(database).collectors))
        client = Login(BrokerSettings(url=broker.url)).client("", MQTT_311)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        before, started = proc_field(process.pid, "io", "write_bytes"), time.monotonic()
        for at_s, name, leaf, payload in plan:
            time.sleep(max(started + at_s - time.monotonic(), 0))
            client.publish(topics.topic(name, leaf), to_json(payload), qos=1)
        wait_until(lambda: summary(database).counters["records"] == count + VEHICLES * earlier)
        client.disconnect()
        return (proc_field(process.pid, "io", "write_bytes") - before) / count


def run():
    if not find_program("mosquitto"):
        raise Skip("mosquitto is not installed")
    cases = {
        "a new database, vehicles in turn": {"earlier": 1, "in_turn": True},
        "after an hour, at random, with heartbeats": {"earlier": 360, "in_turn": False},
    }
    for what, case in cases.items():
        with Broker() as broker, tempfile.TemporaryDirectory() as folder:
            size = written(broker, f"{folder}/fleet.db", int(os.environ.get("FLEET_SECONDS", 15)), **case)
        yield Row(f"written for a live record: {what}", size / 1000, "KB", target="2")
