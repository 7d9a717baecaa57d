import csv
import io
import itertools
import random
import socket

from roadstate_demo.detectors.lines import pems_line
from roadstate_demo.detectors.traffic import samples
from roadstate_demo.processes import free_port
from tests.support.agents import START, drive_bytes, gps_stream
from tests.support.commands import refusal, roadstate, wait_until


def test_without_a_broker_it_is_a_logger_that_log_reads(terminal, start_agent):
    agent = start_agent(gps_stream(terminal)).await_reading()
    terminal.write(drive_bytes(100))
    wait_until(lambda: len(roadstate("log", agent.config).records) == 10)
    assert agent.stop() == 0
    logged = roadstate("log", agent.config).records
    assert [(record["device"], record["seq"]) for record in logged] == [("unit", seq) for seq in range(1, 11)]
    table = csv.DictReader(io.StringIO(roadstate("log", agent.config, "--format", "csv").out))
    assert [row["state"] for row in table] == [record["state"] for record in logged]


def test_noise_and_an_unplugged_port_never_stop_it(terminal, start_agent):
    terminal.unplug()
    agent = start_agent(gps_stream(terminal)).await_log("trying again")
    for turn in range(2):
        terminal.plug()
        agent.await_reading(turn + 1)
        terminal.write(random.Random(turn).randbytes(20_000) + drive_bytes(50, START + 50 * turn))
        wait_until(lambda turn=turn: len(agent.journal()) == 5 * (turn + 1))
        terminal.unplug()
    assert agent.stop() == 0
    assert "Traceback" not in agent.log


def test_several_streams_share_one_agent(broker, subscribe, terminal, start_agent):
    subscriber, port = subscribe(broker), free_port()
    loops = f'[streams.loops]\ntask = "freeway"\nsource = "udp://127.0.0.1:{port}"\n'
    start_agent(broker.toml + gps_stream(terminal) + loops).await_reading(2).await_log("connected")
    terminal.write(drive_bytes(20))
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for sample in itertools.islice(samples(START, site="7"), 12):
            sender.sendto(pems_line(sample).strip(), ("127.0.0.1", port))
    wait_until(lambda: len(subscriber.payloads("state/gps")) == 2 and subscriber.payloads("state/loops/7"))
    assert [record["seq"] for record in subscriber.records()] == [1, 2, 3]


def test_a_second_agent_on_the_same_folder_is_refused(terminal, start_agent):
    agent = start_agent(gps_stream(terminal)).await_reading()
    assert "another agent is using this data_dir" in refusal("run", agent.config)
    terminal.write(drive_bytes(10))
    assert wait_until(agent.journal)[0]["seq"] == 1


def test_a_file_that_is_caught_up_with_goes_out_as_backlog(broker, subscribe, start_agent, tmp_path):
    (tmp_path / "drive.nmea").write_bytes(drive_bytes(1000))
    subscriber = subscribe(broker)
    start_agent(broker.toml + '[streams.gps]\ntask = "congestion"\nsource = "file://drive.nmea"\n')
    wait_until(lambda: len(subscriber.records()) == 100)
    live = [record["seq"] for record in subscriber.payloads("state")]
    assert min(live) > 80
    assert live[-1] == 100


def test_a_file_whose_bookmark_was_lost_in_a_power_cut_repeats_no_record(start_agent, tmp_path):
    (feed := tmp_path / "drive.nmea").write_bytes(drive_bytes(100))
    agent = start_agent('[streams.gps]\ntask = "congestion"\nsource = "file://drive.nmea"\n')
    wait_until(lambda: len(agent.journal()) == 10)
    agent.kill()
    (agent.data_dir / "gps.bookmark").unlink(missing_ok=True)
    feed.write_bytes(drive_bytes(150))
    agent.start()
    times = [record["time"] for record in wait_until(lambda: agent.journal()[10:] and agent.journal())]
    assert len(times) == len(set(times))
