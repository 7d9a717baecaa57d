"""Each example in configs/ against its simulated device, and the sources on real loopback sockets."""

import asyncio
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from roadstate_agent.config import load_config
from roadstate_agent.contract.contacts import parse_contact
from roadstate_agent.sources import find_source
from roadstate_agent.stream import Stream, build_streams
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.errors import UserError
from roadstate_demo.processes import ROADSTATE, running
from tests.support.commands import REPOSITORY, refusal
from tests.support.detectors import column, events

EXAMPLES = sorted(path.name for path in (REPOSITORY / "configs").glob("detector-*.toml"))


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.02)


def watch(table, is_done, meanwhile=None):
    """The stream and its records, once they satisfy `is_done`."""
    stream, records = Stream("test", table, Path(), Clock()), []
    stream.on_records = records.extend

    async def main():
        task = asyncio.create_task(stream.run())
        await until(lambda: stream.connected)
        if meanwhile:
            await meanwhile(stream)
        await until(lambda: is_done(records))
        task.cancel()

    asyncio.run(main())
    assert "internal_errors" not in stream.health()["counts"]
    return stream, records


@pytest.fixture
def simulate(cleanup):
    def start(*options):
        device = cleanup.enter_context(
            running(*ROADSTATE, "simulate", "detector", *options, stdout=subprocess.PIPE)
        )
        return device.stdout.readline().decode().strip()

    return start


def has_a_queue(records):
    return {"free", "congested"} <= set(column(records, "state"))


def example(name):
    """Its stream's table, and the options of the simulator that it names."""
    path = REPOSITORY / "configs" / name
    config = load_config(path)
    build_streams(config, path, Clock())
    (table,) = config.streams.values()
    options = re.search(r"simulate detector (.*)", path.read_text())[1]
    options = re.sub(r"--link \S+|--speed \d+", "", options).replace(
        "5000", str(free_port(socket.SOCK_DGRAM))
    )
    return table, re.sub(r"--tcp \d+", "--tcp 0", options).split()


@pytest.mark.parametrize("name", [name for name in EXAMPLES if "modbus" not in name])
def test_an_example_reads_the_device_that_it_names(name, simulate):
    table, words = example(name)
    polls = {"poll_s": 0.01, "interval_s": 30} if "wavetronix" in name else {}
    _, records = watch(table | polls | {"source": simulate(*words, "--speed", 1000)}, has_a_queue)
    assert max(column(records, "lanes")) == 3


def test_the_modbus_examples_read_theirs_which_run_in_real_time(simulate):
    def read(name):
        table, words = example(name)
        quick = {"source": simulate(*words).replace("tcp:", "modbus:"), "interval_s": 1, "window_s": 5}
        return watch(table | quick, lambda got: "free" in column(got, "state"))

    with ThreadPoolExecutor() as threads:
        assert len(list(threads.map(read, [name for name in EXAMPLES if "modbus" in name]))) == 2


@pytest.mark.parametrize("link", ["--tcp", "--udp"])
def test_wavetronix_is_polled_over_the_network(link, simulate):
    source = simulate("--protocol", "wavetronix", "--stations", 2, link, 0, "--speed", 500)
    table = {
        "task": "freeway",
        "source": source,
        "protocol": "wavetronix",
        "addresses": [1, 2],
        "poll_s": 0.02,
    }
    watch(table, lambda records: {record["site"] for record in records if "level" in record} == {"1", "2"})


def test_a_simulated_stuck_loop_is_reported(simulate):
    source = simulate("--tcp", 0, "--speed", 3000, "--single-loop", "--fault", "stuck", "--fault-lane", 2)
    watch({"task": "freeway", "source": source}, lambda got: ("fault_start", "locked_on", 2) in events(got))


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--per-vehicle"], "csv or json"), (["--stations", 0], "at least 1"), (["--fault-lane", 1], "--fault")],
)
def test_the_simulator_refuses_options_that_would_do_nothing(options, cause):
    assert cause in refusal("simulate", "detector", *options)


def test_callers_to_a_listener_never_mix_their_lines():
    port = free_port()

    async def call(stream):
        callers = [(await asyncio.open_connection("127.0.0.1", port))[1] for _ in range(3)]
        for part in (b"site%d,1,5,6", b"0,%d0,2027-01-15 08:00:00\n"):
            for number, caller in enumerate(callers):
                caller.write(part % number)
            await asyncio.sleep(0.05)
        for caller in callers:
            caller.write(b"cut short")
            caller.close()
        _, brief = await asyncio.open_connection("127.0.0.1", port)
        brief.write(b"unended,1,5,60,40,2027-01-15 08:00:00")
        brief.close()

    table = {"task": "freeway", "source": f"tcp://127.0.0.1:{port}?listen", "window_s": 30}
    stream, records = watch(table, lambda records: len(records) == 4, call)
    assert sorted(column(records, "site")) == ["site0", "site1", "site2", "unended"]
    assert stream.health()["counts"] == {}


def test_a_client_names_a_refusal_and_calls_again():
    port = free_port()
    stream = Stream("test", {"task": "freeway", "source": f"tcp://127.0.0.1:{port}"}, Path(), Clock())

    calls = []

    def answer(_, caller):
        calls.append(caller)
        caller.write(b"a,1,5,60,40,2027-01-15 08:00:00\na,1,5,60,40,2027-01-15 08:00:30")
        caller.close()

    async def main():
        task = asyncio.create_task(stream.run())
        await until(lambda: stream.problem() == f"127.0.0.1:{port}: Connection refused")
        async with await asyncio.start_server(answer, "127.0.0.1", port):
            await until(lambda: stream.understood >= 2)
        task.cancel()

    asyncio.run(main())
    assert len(calls) >= 2  # The line that each hang-up cut was dropped.


class Wire:
    understood = 0

    def __init__(self):
        self.contacts = []

    def opened(self):
        pass

    def receive(self, data):
        self.contacts += map(parse_contact, data.splitlines())


def gpio_source(query):
    kind, url = find_source(f"gpio:///dev/gpiochip0?{query}")
    return kind(url, None, Path())


def test_gpio_gives_levels_then_edges_in_time_order_and_names_a_lost_chip(monkeypatch):
    pytest.importorskip("gpiod")
    from tests.support.chip import FakeChip

    chip, wire = FakeChip(closed=[27]), Wire()
    monkeypatch.setattr("gpiod.request_lines", chip.request_lines)
    monkeypatch.setattr("roadstate_agent.sources.gpio.REPEAT_S", 0.01)

    async def main():
        task = asyncio.create_task(gpio_source("lines=27,17").run(wire))
        await until(lambda: wire.contacts)
        for closed in (True, False) * 100:
            chip.switch(17, closed)
        await until(lambda: sum(contact[1:] == (17, True) for contact in wire.contacts) == 100)
        chip.plugged = False
        await task

    with pytest.raises(OSError, match="/dev/gpiochip0: No such device"):
        asyncio.run(main())
    assert [contact[1:] for contact in wire.contacts[:2]] == [(27, True), (17, False)]
    assert chip.settings.active_low
    assert wire.contacts[-1].time == pytest.approx(Clock().wall(), abs=120)


@pytest.mark.parametrize(
    "query", ["", "lines=17,17", "lines=GPIO17", "lines=1&bias=up", "lines=1&debounce_ms=-1"]
)
def test_a_mistake_in_a_gpio_url_is_refused(query):
    pytest.importorskip("gpiod")
    with pytest.raises(UserError):
        gpio_source(query)
