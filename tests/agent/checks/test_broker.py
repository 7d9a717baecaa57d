import datetime

import pytest
import trustme
from paho.mqtt.client import Client

from roadstate_agent.checks.live_topics import denied_of
from roadstate_agent.contract import topics
from roadstate_agent.delivery.broker import BrokerSettings
from roadstate_agent.delivery.client import Login
from roadstate_agent.delivery.health_file import read_health
from roadstate_demo.processes import free_port
from tests.support.agents import BRISK, START, drive_bytes, gps_stream
from tests.support.brokers import Broker
from tests.support.commands import need_program, roadstate, wait_until
from tests.support.enrolled import EnrolledBroker

NOW, YEAR = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=365)
both_versions = pytest.mark.parametrize("version", ["5", "3.1.1"])


@pytest.fixture
def server(tmp_path, cleanup, talk):
    talk()
    return cleanup.enter_context(EnrolledBroker(tmp_path, "bus-1"))


@pytest.fixture
def no_echo(monkeypatch):
    """For a test in which none can come."""
    monkeypatch.setattr("roadstate_agent.checks.broker.ECHO_TIMEOUT_S", 0.2)
    monkeypatch.setattr("roadstate_agent.checks.live_topics.ECHO_TIMEOUT_S", 0.2)


def verdict(config, status=1):
    return roadstate("check", config, "--seconds", 60, status=status).out


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@both_versions
def test_an_enrolled_device_passes_and_leaves_nothing_at_the_broker(version, server, terminal, subscribe):
    fleet = subscribe(server, **server.login("fleet"))
    assert f"MQTT {version}, TLS" in verdict(
        server.config("bus-1", terminal, mqtt=f'version = "{version}"'), 0
    )
    wait_until(lambda: len(fleet.messages) == 6)
    heard = [(message.topic.split("/", 3)[3], bool(message.payload)) for message in fleet.messages]
    assert set(heard) == {("history", True), ("command/result", True), ("check", True), ("check", False)}
    later = subscribe(server, **server.login("fleet"))
    later.command("bus-1", {})
    assert [message.payload for message in wait_until(lambda: later.messages)] == [b"{}"]


@both_versions
def test_a_refused_login(version, server, terminal):
    server.login("bus-1")["password_file"].write_text("stale")
    printed = verdict(server.config("bus-1", terminal, mqtt=f'version = "{version}"'))
    assert "refused the login" in printed
    assert "password_file" in printed


@both_versions
def test_each_denied_topic_is_named(version, server, terminal):
    for leaf in ("history/#", "status", "state/#", "event/#"):
        edit(server.folder / "broker/acl", f"topic readwrite roadstate/v1/bus-1/{leaf}\n", "")
    server.reload()
    config = server.config("bus-1", terminal, mqtt=f'version = "{version}"')
    config.write_text(f'{config.read_text()}\n[streams.loops]\ntask = "freeway"\nsource = "file://absent"')
    printed = verdict(config).replace("roadstate/v1/bus-1/", "")
    assert "the broker denied history, status, state/gps, state/loops/check, event/loops (" in printed


def test_a_topic_that_may_be_written_but_not_read_is_no_fault(server, terminal, no_echo):
    edit(server.folder / "broker/acl", "readwrite", "write")
    server.reload()
    assert "may publish" in verdict(server.config("bus-1", terminal, mqtt='version = "3.1.1"'), 0)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('ca_file = "ca.crt"', "", "not trusted"),
        ('ca_file = "ca.crt"', 'ca_file = "gone.crt"', "No such file"),
        ('password_file = "password"', 'password_file = "gone"', "No such file"),
    ],
)
def test_a_missing_part_of_the_login(old, new, words, server, terminal):
    edit(config := server.config("bus-1", terminal), old, new)
    assert words in verdict(config)


@pytest.mark.parametrize(
    ("host", "validity", "words"),
    [
        ("127.0.0.1", {"not_before": NOW + YEAR}, "too old for TLS"),
        ("127.0.0.1", {"not_after": NOW - YEAR}, "has expired"),
        ("fleet.example", {}, "not for 127.0.0.1"),
    ],
)
def test_a_certificate_that_does_not_fit(host, validity, words, check, terminal, talk, tmp_path, cleanup):
    need_program("mosquitto")
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    authority.issue_cert(host, **validity).private_key_and_cert_chain_pem.write_to_path(pem)
    broker = cleanup.enter_context(Broker(f"allow_anonymous true\ncertfile {pem}\nkeyfile {pem}"))
    talk()
    toml = f'[mqtt]\nurl = "mqtts://127.0.0.1:{broker.port}"\nca_file = "ca.crt"\n'
    assert words in check(toml + gps_stream(terminal))


def test_the_wrong_scheme_and_a_closed_port(check, server, mosquitto, terminal):
    for url, words in {
        f"mqtt://127.0.0.1:{server.port}": "write mqtts://",
        f"mqtts://127.0.0.1:{mosquitto.port}": "write mqtt://",
        f"mqtt://127.0.0.1:{free_port()}": "cannot reach",
    }.items():
        assert words in check(f'[mqtt]\nurl = "{url}"\n{gps_stream(terminal)}')


def test_a_broker_of_311_only_passes_on_the_echo(check, terminal, talk, cleanup):
    talk()
    broker = cleanup.enter_context(Broker(embedded=True))
    printed = check(broker.toml + gps_stream(terminal), "--seconds", 60, status=0)
    assert "may publish" in printed and "only a running agent can try" in printed


def test_a_broker_that_passes_an_unreleased_message_on_gets_none_on_a_live_topic(
    mosquitto, subscribe, monkeypatch
):
    publish, fleet = Client.publish, subscribe(mosquitto)
    monkeypatch.setattr(Client, "publish", lambda *what, qos=0: publish(*what))
    login = Login(BrokerSettings(url=mosquitto.url))
    assert denied_of(["roadstate/v1/a/status"], login, "a", "roadstate/v1/a/check") is None
    fleet.command("a", {})
    wait_until(lambda: any(message.topic.endswith("command") for message in fleet.messages))
    assert not fleet.payloads(topics.STATUS)


@both_versions
def test_a_running_agent_is_not_disturbed(version, mosquitto, start_agent, terminal, subscribe):
    toml = f'{mosquitto.toml}client_id = "fixed"\nversion = "{version}"\n{gps_stream(terminal)}'
    agent = start_agent(toml, command=BRISK).await_reading().await_log("connected")
    terminal.write(drive_bytes(100))
    wait_until(agent.journal)
    assert f"the running agent (pid {agent.process.pid}) holds" in verdict(agent.config, 0)
    fleet = subscribe(mosquitto)
    assert wait_until(lambda: fleet.payloads(topics.STATUS))[0]["online"]
    recorded = len(agent.journal())
    terminal.write(drive_bytes(100, START + 100))
    wait_until(lambda: len(agent.journal()) > recorded)
    assert (agent.log.count("connected"), agent.log.count("reading"), "WARNING" in agent.log) == (1, 1, False)


def test_a_running_agents_own_complaint_is_passed_on(mosquitto, start_agent, subscribe):
    fleet = subscribe(mosquitto)
    agent = start_agent(
        f'{mosquitto.toml}[streams.a]\ntask = "freeway"\nsource = "tcp://127.0.0.1:{free_port()}"',
        command=BRISK,
    )
    wait_until(lambda: any(status["streams"]["a"]["problem"] for status in fleet.payloads(topics.STATUS)))
    assert "it reports: " in verdict(agent.config)


def test_a_denied_live_topic_is_told_by_the_running_agent(start_agent, terminal, tmp_path, cleanup, no_echo):
    need_program("mosquitto")
    rules = "".join(f"topic roadstate/v1/unit/{leaf}\n" for leaf in ("status", "history", "command/#"))
    (tmp_path / "acl").write_text(rules)
    broker = cleanup.enter_context(Broker(f"allow_anonymous true\nacl_file {tmp_path}/acl"))
    agent = (
        start_agent(broker.toml + gps_stream(terminal), command=BRISK).await_reading().await_log("connected")
    )
    terminal.write(drive_bytes(20))
    wait_until(lambda: read_health(agent.data_dir).get("problem"))
    assert "the broker denies roadstate/v1/unit/state/gps" in verdict(agent.config)


@both_versions
def test_a_broker_that_cannot_retain_and_a_password_in_the_clear(version, check, terminal, talk, cleanup):
    need_program("mosquitto")
    talk()
    broker = cleanup.enter_context(Broker("allow_anonymous true\nretain_available false"))
    login = f'version = "{version}"\nusername = "bus"\npassword_file = "config.toml"\n'
    printed = check(broker.toml + login + gps_stream(terminal))
    assert "does not retain" in printed and "can read the password" in printed
