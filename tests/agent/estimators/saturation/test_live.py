import asyncio

import gpiod
import pytest

from roadstate_agent.config import load_config
from roadstate_agent.protocols import signal_contacts
from roadstate_agent.sources import gpio
from roadstate_agent.stream import build_streams
from tests.support.chip import FakeChip
from tests.support.commands import REPOSITORY, FakeClock, wait_until
from tests.support.junctions import blocks, observed, states, table_text


def example(name):
    path = REPOSITORY / "configs" / f"junction-{name}.toml"
    (stream,) = build_streams(load_config(path), path, FakeClock())
    return stream


@pytest.mark.parametrize("name", ["scats", "controller"])
def test_an_example_configuration_builds(name):
    assert example(name).health()["model"] == "provisional"


def test_the_contacts_example_measures_from_gpio_lines(monkeypatch):
    chip, records = FakeChip(closed=[17]), []
    monkeypatch.setattr(gpiod, "request_lines", chip.request_lines)
    monkeypatch.setattr(gpio, "REPEAT_S", 0.01)
    monkeypatch.setattr(signal_contacts, "MIN_GREEN_S", 0)
    stream = example("contacts")
    stream.on_records = records.extend

    async def drive():
        reader = asyncio.create_task(stream.run())
        while not stream.bytes_received:
            await asyncio.sleep(0.01)
        for is_green in (True, False):
            chip.switch(27, is_green)
            await asyncio.sleep(0.05)
        while not records:
            await asyncio.sleep(0.01)
        reader.cancel()

    asyncio.run(drive())
    assert {record["site"]: record["saturation"] for record in records} == {"north-1": 100, "north-2": 0}


def test_a_restarted_agent_goes_on_in_its_file_as_if_it_had_never_stopped(start_agent, tmp_path):
    cycles = [cycle for block in blocks(12) for cycle in block]
    text, feed = table_text(cycles), tmp_path / "feed.csv"
    feed.write_text(text[: len(text) // 2])
    agent = start_agent(
        '[streams.j]\ntask = "saturation"\nsource = "file://feed.csv"\nprotocol = "saturation_table"'
    )
    wait_until(agent.journal)
    agent.stop()
    with feed.open("a") as file:
        file.write(text[len(text) // 2 :])
    feed.rename(tmp_path / "feed.csv.1")
    later = blocks(13)[-1]
    feed.write_text(table_text(later))
    agent.start()
    expected = states(observed(cycle._replace(converted_flow=None) for cycle in cycles + later))
    wait_until(lambda: len(states(agent.journal())) >= len(expected))
    agent.stop()
    assert [{name: r[name] for name in expected[0]} for r in states(agent.journal())] == expected
    assert "WARNING" not in agent.log
