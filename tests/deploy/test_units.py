import configparser
import os
import re
import socket
import subprocess
from string import Template

import pytest

from roadstate_agent.agent import TICK_S
from roadstate_agent.contract import topics
from roadstate_agent.contract.records import make_record, to_json
from roadstate_demo.processes import ROADSTATE, free_port, running
from tests.support.agents import BRISK, START
from tests.support.commands import need_program, roadstate, wait_until
from tests.support.enrolled import DEPLOY, EnrolledBroker

UNITS = ["roadstate.service", "roadstate-fleet.service"]


def service(unit):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(DEPLOY / "systemd" / unit)
    return parser["Service"]


@pytest.fixture
def systemd(cleanup):
    """The socket that systemd would listen on, and the environment that names it."""
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    name = f"roadstate-test-{os.urandom(6).hex()}"
    listener.bind(f"\0{name}")
    listener.settimeout(90)
    return listener, os.environ | {"NOTIFY_SOCKET": f"@{name}"}


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_finds_nothing_wrong_and_little_exposed(unit, tmp_path):
    program = need_program("systemd-analyze")
    path = tmp_path / unit
    text = (DEPLOY / "systemd" / unit).read_text()
    path.write_text(text.replace("/opt/roadstate/current/bin/roadstate", "/bin/true"))
    verified = subprocess.run([program, "verify", path], capture_output=True, text=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
    subprocess.run([program, "security", "--offline=true", "--threshold=25", path], check=True)


def test_the_agent_feeds_the_watchdog_with_no_broker_and_no_sensor(systemd, start_agent):
    listener, environment = systemd
    toml = '[streams.gps]\ntask = "congestion"\nsource = "serial:///nowhere"\n'
    agent = start_agent(
        f'[mqtt]\nurl = "mqtt://127.0.0.1:{free_port()}"\n{toml}', env=environment, command=BRISK
    )
    assert [listener.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    assert agent.stop() == 0
    assert set(iter(lambda: listener.recv(99), b"STOPPING=1")) <= {b"WATCHDOG=1"}
    assert service(UNITS[0])["Type"] == "notify"
    assert int(service(UNITS[0])["WatchdogSec"]) > 10 * TICK_S


def test_the_installer_passes_shellcheck():
    subprocess.run([need_program("shellcheck"), DEPLOY / "install.sh"], check=True)


def test_the_fleets_own_command_logs_in_and_feeds_the_watchdog(systemd, tmp_path, cleanup, subscribe):
    listener, environment = systemd
    server = cleanup.enter_context(EnrolledBroker(tmp_path, "bus-1"))
    lines = (DEPLOY / "systemd/serve.env").read_text().splitlines()
    variables = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
    variables |= {"OPTIONS": "--no-page", "ROADSTATE_DB": str(tmp_path / "fleet.db")}
    command = Template(service(UNITS[1])["ExecStart"]).substitute(variables)
    command = re.sub("/(etc|var/lib)/roadstate-fleet", str(tmp_path), command)
    words = command.replace("localhost", f"localhost:{server.port}").split()[1:]
    watcher = subscribe(server, **server.login("bus-1"))
    record = make_record(START, "heavy", valid_for_s=30, confidence=1, model="m")
    names = {"device": "bus-1", "journal": "0123abcd", "seq": 1, "stream": "gps", "task": "congestion"}
    watcher.client.publish(topics.topic("bus-1", "state/gps"), to_json(names | record), qos=1, retain=True)
    cleanup.enter_context(running(*ROADSTATE, *words, env=environment | variables))
    for awaited in (b"READY=1", b"WATCHDOG=1"):
        assert awaited in iter(lambda: listener.recv(99), None)
    stored = wait_until(lambda: roadstate("fleet", "export", "--db", tmp_path / "fleet.db").records)
    assert stored[0]["state"] == "heavy"


def test_the_compose_files_admin_has_the_database_that_it_pushes_to():
    services = (DEPLOY / "compose/compose.yaml").read_text().partition("\n  admin:")
    assert all("- records:/var/lib/roadstate-fleet\n" in part for part in services[::2])
