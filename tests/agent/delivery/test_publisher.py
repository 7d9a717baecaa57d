"""A real agent process, a pseudo-terminal and a real broker."""

import contextlib
import json

from roadstate_agent.delivery.journal import Journal
from tests.support.agents import START, drive_bytes, gps_stream, with_constants
from tests.support.brokers import Broker
from tests.support.commands import need_program, wait_until
from tests.support.links import Link

CONNECTION = "roadstate_agent.delivery.connection"
IMPATIENT = with_constants(ACK_TIMEOUT_S=(CONNECTION, 1), TICK_S=("roadstate_agent.agent", 0.1))


def fill_journal(folder, count):
    folder.mkdir()
    with contextlib.closing(Journal(folder, device="unit", cap_bytes=1e9)) as journal:
        journal.append([{"stream": "gps", "state": "jam", "padding": "x" * 200}] * count)
    return journal.id


def await_all(subscriber, agent, count):
    wait_until(lambda: len(subscriber.records()) >= count)
    key = lambda record: (record["journal"], record["seq"])  # noqa: E731
    assert subscriber.records()[:count] == sorted(agent.journal(), key=key)[:count]


def test_a_healthy_run_publishes_each_record_once_and_logs_no_warning(
    broker, subscribe, terminal, start_agent
):
    subscriber = subscribe(broker)
    agent = start_agent(broker.toml + gps_stream(terminal)).await_reading().await_log("connected")
    terminal.write(drive_bytes(120))
    await_all(subscriber, agent, 12)
    assert agent.stop() == 0
    assert [record["seq"] for record in subscriber.payloads("state/gps")] == list(range(1, 13))
    assert subscriber.history() == []
    assert "WARNING" not in agent.log


def test_state_and_status_are_retained_and_a_clean_stop_says_offline(
    mosquitto, subscribe, terminal, start_agent
):
    agent = start_agent(mosquitto.toml + gps_stream(terminal)).await_reading().await_log("connected")
    terminal.write(drive_bytes(30))
    wait_until(lambda: len(agent.journal()) == 3)
    assert agent.stop() == 0
    late = subscribe(mosquitto)
    wait_until(lambda: len(late.messages) == 2)
    (status,), (state,) = late.payloads("status"), late.payloads("state")
    assert state == agent.journal()[-1]
    assert status["online"] is False
    assert status["ranges"] == [{"journal": state["journal"], "first": 1, "last": 3, "sent": 3}]
    assert status["streams"]["gps"]["observations"] == 30


def test_a_killed_agent_leaves_its_will_and_a_late_will_is_overwritten(
    mosquitto, subscribe, terminal, start_agent
):
    subscriber = subscribe(mosquitto)
    agent = start_agent(mosquitto.toml + gps_stream(terminal))
    session = wait_until(lambda: subscriber.payloads("status"))[0]["session"]
    stale = json.dumps({"online": False, "session": "old"}, separators=(",", ":"))
    subscriber.client.publish("roadstate/v1/unit/status", stale, qos=1, retain=True)
    wait_until(lambda: [status["online"] for status in subscriber.payloads("status")][-2:] == [False, True])
    agent.kill()
    wait_until(lambda: subscriber.payloads("status")[-1] == {"online": False, "session": session})


def test_without_a_network_it_starts_and_then_only_the_latest_state_is_live(
    mosquitto, subscribe, terminal, start_agent, cleanup
):
    subscriber, link = subscribe(mosquitto), cleanup.enter_context(Link(mosquitto))
    link.mode = "cut"
    agent = start_agent(link.toml + gps_stream(terminal)).await_reading()
    terminal.write(drive_bytes(300))
    wait_until(lambda: len(agent.journal()) == 30)
    link.mode = "up"
    await_all(subscriber, agent, 30)
    assert [record["seq"] for record in subscriber.payloads("state")] == [30]


def test_live_records_overtake_the_backlog(mosquitto, subscribe, terminal, start_agent, tmp_path, cleanup):
    fill_journal(tmp_path / "unit-data", 5000)
    subscriber, link = subscribe(mosquitto), cleanup.enter_context(Link(mosquitto))
    link.mode = "cut"
    agent = start_agent(link.toml + gps_stream(terminal)).await_reading()
    terminal.write(drive_bytes(5))
    wait_until(lambda: len(agent.journal()) == 5001)
    link.mode = "up"
    wait_until(lambda: any(status["backlog"] == 0 for status in subscriber.payloads("status")))
    topics = [message.topic.split("/")[3] for message in subscriber.messages]
    assert topics.index("state") < topics.index("history")
    assert len(subscriber.history()) == 5000
    assert 50_000 < max(len(message.payload) for message in subscriber.messages) <= 100_000


def test_what_a_half_open_link_swallowed_is_sent_again(mosquitto, subscribe, terminal, start_agent, cleanup):
    subscriber, link = subscribe(mosquitto), cleanup.enter_context(Link(mosquitto))
    agent = start_agent(link.toml + gps_stream(terminal), command=IMPATIENT).await_reading()
    wait_until(lambda: subscriber.payloads("status"))
    link.mode = "half-open"
    terminal.write(drive_bytes(500))
    agent.await_log("acknowledged nothing")
    link.mode = "up"
    await_all(subscriber, agent, 50)


def test_records_made_offline_survive_a_kill(mosquitto, subscribe, terminal, start_agent, cleanup):
    subscriber, link = subscribe(mosquitto), cleanup.enter_context(Link(mosquitto))
    link.mode = "cut"
    agent = start_agent(link.toml + gps_stream(terminal)).await_reading()
    terminal.write(drive_bytes(100))
    wait_until(lambda: len(agent.journal()) == 10)
    agent.kill()
    link.mode = "up"
    agent.start()
    await_all(subscriber, agent, 10)
    assert subscriber.payloads("state") == []


def test_a_denied_publish_is_not_counted_as_sent(subscribe, terminal, start_agent, tmp_path, cleanup):
    need_program("mosquitto")
    acl = tmp_path / "acl"
    acl.write_text("topic read #\ntopic write roadstate/v1/unit/status\n")
    broker = cleanup.enter_context(Broker(f"allow_anonymous true\nacl_file {acl}"))
    subscriber = subscribe(broker)
    agent = start_agent(broker.toml + gps_stream(terminal)).await_reading().await_log("connected")
    terminal.write(drive_bytes(30))
    agent.await_log("allow roadstate/v1/unit/# in its ACL")
    agent.stop()
    assert wait_until(lambda: [s for s in subscriber.payloads("status") if not s["online"]])[0]["backlog"] > 0
    broker.kill()
    acl.write_text("topic readwrite #\n")
    broker.start()
    subscriber = subscribe(broker)
    agent.start()
    await_all(subscriber, agent, 3)


def test_a_broker_that_ignores_version_5_is_spoken_to_in_3_1_1(subscribe, terminal, start_agent, cleanup):
    broker = cleanup.enter_context(Broker(embedded=True))
    subscriber = subscribe(broker)
    toml = f'[mqtt]\nurl = "{broker.url}"\n' + gps_stream(terminal)
    agent = start_agent(toml, command=with_constants(CONNACK_TIMEOUT_S=(CONNECTION, 1))).await_reading()
    terminal.write(drive_bytes(30))
    await_all(subscriber, agent, 3)


def test_a_replay_is_answered_even_after_bad_commands(broker, subscribe, terminal, start_agent, tmp_path):
    journal = fill_journal(tmp_path / "unit-data", 10)
    subscriber = subscribe(broker)
    start_agent(broker.toml + gps_stream(terminal))
    wait_until(lambda: len(subscriber.history()) == 10)
    for junk in (b"\xff", b"[" * 50_000, b'{"id": "x", "action": "replay", "ranges": 1}'):
        subscriber.client.publish("roadstate/v1/unit/command", junk, qos=1)
    subscriber.command(
        "unit", {"id": "a", "action": "replay", "journal": journal, "ranges": [[2, 3], [10, 12]]}
    )
    wait_until(lambda: len(subscriber.payloads("command/result")) == 4)
    *refused, answered = subscriber.payloads("command/result")
    assert [each["ok"] for each in refused] == [False] * 3
    assert answered.pop("session") == subscriber.payloads("status")[0]["session"]
    assert answered == {"id": "a", "action": "replay", "ok": True, "journal": journal, "gone": [[11, 12]]}
    assert [record["seq"] for record in subscriber.history()[10:]] == [2, 3, 10]


def test_the_data_saver_sends_changes_at_once_and_the_rest_compressed(
    mosquitto, subscribe, terminal, start_agent
):
    subscriber = subscribe(mosquitto)
    agent = start_agent(mosquitto.toml + "data_saver = true\n" + gps_stream(terminal)).await_reading()
    wait_until(lambda: subscriber.payloads("status"))
    terminal.write(drive_bytes(900, START))
    wait_until(lambda: len(agent.journal()) == 90)
    made = agent.journal()
    changes = [
        now for before, now in zip([{}, *made], made, strict=False) if before.get("state") != now["state"]
    ]
    wait_until(lambda: subscriber.payloads("state") == changes)
    assert subscriber.history() == []
    agent.stop()
    await_all(subscriber, agent, 90)
    (batch,) = [message for message in subscriber.messages if message.topic.endswith("/history/gzip")]
    assert len(batch.payload) < 40 * 90
