"""What other programs rely on: the schemas, the trainer's reading of an export, and the dashboard."""

import contextlib
import itertools
import json
import re
import shutil
from typing import NamedTuple

import pytest
from jsonschema import ValidationError

from roadstate_agent.contract import topics
from roadstate_demo.detectors.lines import pems_line
from roadstate_demo.detectors.traffic import samples, with_fault
from roadstate_demo.devices import signal
from roadstate_demo.terminal import Terminal
from roadstate_fleet.queries.counters import summary
from roadstate_fleet.store.database import Database
from tests.support.agents import START, AgentProcess, drive_bytes
from tests.support.brokers import Broker, Subscriber
from tests.support.commands import REPOSITORY, need_program, roadstate, wait_until
from tests.support.fleets import NOW, Feed, record, station_record

SCHEMA_OF_LEAF = {"state": "record", "event": "record", "command/result": "result"}


class Capture(NamedTuple):
    messages: list  # Of leaf and payload.
    journal: list


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """All that a real agent says, with a simulated receiver, station and junction."""
    need_program("mosquitto")
    folder = tmp_path_factory.mktemp("unit")
    stuck = with_fault(samples(START), "stuck", lane=2, start=START + 1800, end=START + 3600)
    feeds = {
        "congestion": drive_bytes(600),
        "freeway": b"".join(map(pems_line, itertools.islice(stuck, 240))),
        "saturation": b"".join(map(signal.scats_block, itertools.islice(signal.junction(START), 50))),
    }
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Broker())
        watcher = stack.enter_context(Subscriber(broker))
        ports = {task: stack.enter_context(Terminal(folder / task)) for task in feeds}
        streams = [
            f'[streams.{task}]\ntask = "{task}"\nsource = "serial://{port.path}?baud=115200"\n'
            for task, port in ports.items()
        ]
        toml = f"{broker.toml}max_publishes_per_s = 2000\n{''.join(streams)}position = [53.3, -6.2]\n"
        agent = stack.enter_context(AgentProcess(folder, toml)).await_reading(3).await_log("connected")
        for task, data in feeds.items():
            ports[task].write(data)
        wait_until(lambda: sum(each["task"] == "saturation" for each in watcher.records()) >= 190)
        journal = watcher.records()[0]["journal"]
        watcher.command("unit", {"id": "a", "action": "replay", "journal": journal, "ranges": [[1, 9999]]})
        watcher.command("unit", {"id": "b", "action": "rollback", "counter": 1, "signature": "AA=="})
        wait_until(lambda: len(watcher.payloads(topics.RESULT)) == 2)
        agent.stop()
        wait_until(lambda: not watcher.payloads(topics.STATUS)[-1]["online"])
        return Capture(
            [(each.topic.split("/", 3)[3], each.payload) for each in watcher.messages], agent.journal()
        )


def test_a_real_agents_payloads_fit_the_schemas(capture, validate):
    described = json.loads((REPOSITORY / "docs/schemas/record.json").read_text())["properties"]
    assert {field for each in capture.journal for field in each} <= described.keys()
    assert {"fault_start", "queue_start"} <= {each.get("event") for each in capture.journal}
    names = set()
    for leaf, payload in capture.messages:
        names.add(name := SCHEMA_OF_LEAF.get(leaf) or SCHEMA_OF_LEAF.get(leaf.partition("/")[0], leaf))
        validate(name, json.loads(payload))
    assert names == {"record", "history", "status", "command", "result"}


def test_the_schemas_take_the_will_and_the_fleets_commands_and_refuse_mistakes(feed, validate):
    validate("status", {"online": False, "session": "a"})
    feed.status("bus", {"j1": 2})
    ((_, command),) = feed.wait(3)
    validate("command", json.loads(json.dumps(command)))
    for wrong in (record(0), record(1, state="congested"), record(1, state="unknown"), record(1, lat=91)):
        with pytest.raises(ValidationError):
            validate("history", [wrong])


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_the_fleet_stores_all_that_an_agent_says_and_the_trainer_reads_its_export(
    capture, empty_file, tmp_path, suffix
):
    with Database(location := shutil.copy(empty_file, tmp_path)) as database:
        for leaf, payload in capture.messages:
            if leaf != topics.COMMAND:
                Feed(database).send("unit", leaf, payload)
        counters = summary(database).counters
    assert (counters["records"], counters["malformed"], counters["conflict"]) == (len(capture.journal), 0, 0)
    export = tmp_path / f"export.{suffix}"
    for task in ("congestion", "freeway", "saturation"):
        export.write_text(roadstate("fleet", "export", "--db", location, "--format", suffix).out)
        states = [each for each in capture.journal if each["task"] == task and "event" not in each]
        replayed = [
            each for each in roadstate("replay", export, "--task", task).records if "event" not in each
        ]
        assert {each.get("site") for each in replayed} == {each.get("site") for each in states}
        assert len(replayed) == pytest.approx(len(states), rel=0.1)


def test_every_query_of_the_grafana_dashboard_finds_rows(postgres):
    dashboard = json.loads((REPOSITORY / "deploy/examples/grafana-dashboard.json").read_text())
    queries = [panel["targets"][0]["rawSql"] for panel in dashboard["panels"]]
    values = {
        "$__from": "0",
        "$__to": f"{NOW}000",
        "${device:sqlstring}": "'m50'",
        "now()": f"to_timestamp({NOW})",
    }
    with postgres.database() as url, Database(url) as database:
        Feed(database).live(
            record(1), station_record(1, saturation=50), station_record(2, event="queue_start")
        )
        for query in [*queries, dashboard["templating"]["list"][1]["query"]]:
            with database.read() as connection:
                filled = re.sub("|".join(map(re.escape, values)), lambda match: values[match[0]], query)
                assert connection.exec_driver_sql(filled).all(), query
