import os
import pwd
import random
import shutil
import socket
import subprocess
import tempfile
import termios
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from roadstate_agent.checks import ports
from roadstate_agent.estimators.congestion import ESTIMATOR
from roadstate_agent.estimators.congestion.fix import Fix
from roadstate_demo.devices import gps
from roadstate_demo.processes import free_port, running
from tests.support.agents import BRISK, START, drive_bytes, gps_stream
from tests.support.commands import need_program, roadstate, wait_until

PATIENT = ("--seconds", 60)
BRIEF = ("--seconds", 1.5)
IN_VAIN = ("--seconds", 0.2)  # For a port that nothing writes to.


def test_a_healthy_device_passes_and_nothing_is_written(check, terminal, talk, tmp_path):
    talk()
    assert "gives readings" in check(gps_stream(terminal), *PATIENT, status=0)
    assert not (tmp_path / "data").exists()


def test_a_mistake_in_the_file_exits_2(check, terminal):
    assert "did you mean 'model'" in check(gps_stream(terminal) + 'modle = "a.json"', status=2)


def test_a_missing_port(check, terminal):
    terminal.unplug()
    assert f"{terminal.path} does not exist" in check(gps_stream(terminal))


def test_permissions_are_judged_for_the_agents_user(check, terminal, cleanup):
    data_dir = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    user = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
    os.chown(data_dir, user.pw_uid, user.pw_gid)
    terminal.path.chmod(0o060)
    printed = check(gps_stream(terminal), data_dir=data_dir)
    assert f"the user {user.pw_name} has no permission to open" in printed
    assert "sudo usermod -aG" in printed
    assert os.geteuid() or "may not read" in printed  # The configuration is in a folder of root's.


def test_a_port_held_by_gpsd(check, terminal, cleanup):
    port = free_port()
    command = [need_program("gpsd"), "-N", "-n", "-b", "-S", port, terminal.path.resolve()]
    daemon = cleanup.enter_context(running(*command, stderr=subprocess.DEVNULL))
    printed = check(gps_stream(terminal))
    assert f"held by gpsd (pid {daemon.pid})" in printed
    assert "gpsd://localhost" in printed


@pytest.mark.parametrize(("name", "words"), [("agetty", "raspi-config"), ("minicom", "held by minicom")])
def test_a_port_held_by_a_login_prompt_or_another_program(name, words, check, terminal, cleanup, tmp_path):
    stand_in = shutil.copy(need_program("sleep"), tmp_path / name)
    port = os.open(terminal.path, os.O_RDWR | os.O_NOCTTY)
    cleanup.enter_context(running(stand_in, 600, stdout=port))
    os.close(port)
    assert words in check(gps_stream(terminal))


def test_a_port_that_is_the_kernels_console(check, terminal, tmp_path, monkeypatch):
    (tmp_path / "active").write_text(f"tty1 {terminal.path.resolve().name}\n")
    monkeypatch.setattr(ports, "KERNEL_CONSOLES", tmp_path / "active")
    assert "serial console" in check(gps_stream(terminal))


def test_a_wrong_baud_rate_is_answered_with_the_right_one(check, terminal, talk, monkeypatch):
    monkeypatch.setattr("roadstate_agent.sources.serial.LISTEN_S", 0.4)
    noise, sentences = random.Random(0), drive_bytes(3)

    def at_38400():
        is_right = termios.tcgetattr(terminal.fileno())[5] == termios.B38400
        return sentences if is_right else noise.randbytes(400)

    talk(at_38400)
    assert "write ?baud=38400" in check(gps_stream(terminal), *BRIEF)


def test_a_receiver_without_a_fix(check, terminal, talk):
    talk(b"".join(gps.sentences(Fix(START + second, None)) for second in range(3)))
    printed = check(gps_stream(terminal), *BRIEF)
    assert "no fix" in printed
    assert "antenna" in printed


def test_a_silent_port(check, terminal):
    assert "sent nothing" in check(gps_stream(terminal), *IN_VAIN)


def test_a_port_that_is_taken_and_one_that_is_closed_are_both_reported(check, cleanup):
    taken = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    taken.bind(("127.0.0.1", 0))
    printed = check(
        f'[streams.a]\ntask = "freeway"\nsource = "udp://127.0.0.1:{taken.getsockname()[1]}"\n'
        f'[streams.b]\ntask = "freeway"\nsource = "tcp://127.0.0.1:{free_port()}"\n'
    )
    assert "stream a: cannot read" in printed
    assert "stream b: cannot read" in printed


@pytest.mark.parametrize(
    ("model", "cause"),
    [(ESTIMATOR.bundled_model, "this is a congestion model"), ("gone.json", "No such file")],
)
def test_the_wrong_model_fails_and_the_source_is_still_tried(model, cause, check, terminal):
    printed = check(
        f'[streams.a]\ntask = "freeway"\nsource = "serial://{terminal.path}"\nmodel = "{model}"', *IN_VAIN
    )
    assert cause in printed
    assert "roadstate train freeway" in printed
    assert "sent nothing" in printed


def test_a_model_for_other_sites(check, terminal, talk, tmp_path):
    noise = random.Random(0)
    rows = [
        f"{time.strftime('%FT%TZ', time.gmtime(START + 300 * at))},north,{noise.randint(200, 4000)},"
        f"{noise.choice([25, 70, 105]) + noise.random() * 9:.1f}\n"
        for at in range(900)
    ]
    (tmp_path / "history.csv").write_text("time,site,flow_vph,speed_kmh\n" + "".join(rows))
    roadstate("train", "freeway", tmp_path / "history.csv", "--out", tmp_path / "north.json")
    talk(lambda: f"400123,1,9,60,80,{time.strftime('%F %T')}\n".encode())
    toml = f'[streams.a]\ntask = "freeway"\nsource = "serial://{terminal.path}"\nmodel = "north.json"'
    assert "lacks 1 of the sensor's sites: 400123" in check(toml, *PATIENT)


def test_a_full_disk(check, terminal, talk, monkeypatch):
    talk()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=4096))
    assert "is full" in check(gps_stream(terminal), *PATIENT)


def test_a_running_agent_without_a_broker_is_judged_by_its_journal(start_agent, terminal):
    agent = start_agent(gps_stream(terminal), command=BRISK).await_reading()
    terminal.write(b"".join(gps.sentences(Fix(START + second, None)) for second in range(60)))
    wait_until(agent.journal)
    assert "it recorded unknown (no_fix)" in roadstate("check", agent.config, status=1).out


def test_a_port_held_by_the_agent_of_another_config(check, start_agent, terminal):
    agent = start_agent(gps_stream(terminal)).await_reading()
    assert f"another roadstate agent (pid {agent.process.pid}, {agent.config})" in check(gps_stream(terminal))


def test_a_receiver_that_speaks_only_ubx(check, terminal, talk):
    talk(b"\xb5\x62\x01\x07\x04\x00\x90\x91\x92\x93\x00\x00" * 20)
    assert "fix: switch NMEA on" in check(gps_stream(terminal), *BRIEF)


@pytest.mark.parametrize("lane", ["0,,0", ",,"])
def test_a_detector_that_reports_but_sees_nothing(lane, check, terminal, talk):
    talk(lambda: f"400123,1,{lane},{time.strftime('%F %T')}\n".encode())
    assert "saw no vehicle" in check(
        f'[streams.a]\ntask = "freeway"\nsource = "serial://{terminal.path}"', *BRIEF
    )


def test_a_running_agent_whose_detector_has_sent_nothing(start_agent, terminal):
    agent = start_agent(f'[streams.a]\ntask = "freeway"\nsource = "serial://{terminal.path}"').await_reading()
    assert "no reading since it started" in roadstate("check", agent.config, "--seconds", 0.2, status=1).out


def test_a_file_that_nobody_writes_and_a_table_read_as_nmea(check, tmp_path):
    (tmp_path / "old.nmea").write_bytes(drive_bytes(30))
    os.utime(tmp_path / "old.nmea", (0, time.time() - 7200))
    (tmp_path / "drive.csv").write_text("time,lat,lon\n" + "2027-01-15T08:00:00Z,53.3,-6.2\n" * 200)
    streams = {"a": "old.nmea", "b": "drive.csv"}
    toml = "".join(f'[streams.{n}]\ntask = "congestion"\nsource = "file://{f}"\n' for n, f in streams.items())
    printed = check(toml, *BRIEF)
    assert "nothing has been written" in printed and "not NMEA" in printed and "RMC" not in printed
