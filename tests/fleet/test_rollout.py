"""`fleet push` and `fleet rollback`, through `fleet serve` and Mosquitto to a real agent."""

import shutil
import time

import pytest

from roadstate_demo.processes import running
from roadstate_fleet.queries.devices import list_devices
from roadstate_fleet.rollout.courier import Courier
from roadstate_fleet.rollout.keys import public_key
from roadstate_fleet.rollout.outcomes import outcomes
from tests.support.agents import START, drive_bytes, gps_stream, with_constants
from tests.support.commands import refusal, roadstate, wait_until
from tests.support.fleets import record
from tests.support.rollouts import congestion_model, model_for_sites

PROMPT = with_constants(WATCH_EVERY_S=("roadstate_fleet.collector.service", 0.2))


@pytest.fixture
def fleet(location, tmp_path):
    public_key(tmp_path / "fleet.key")
    options = ["--db", location, "--key", tmp_path / "fleet.key", "--json"]
    return lambda *words, status=0: roadstate("fleet", *words, *options, status=status).json


def states(rows):
    return {row["device"]: row["state"] for row in rows}


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_a_model_reaches_a_device_that_returns_and_is_rolled_back_without_a_restart(
    fleet, location, database, mosquitto, subscribe, terminal, start_agent, tmp_path, cleanup
):
    subscriber = subscribe(mosquitto)
    cleanup.enter_context(
        running(*PROMPT, "fleet", "serve", "--no-page", "--broker", mosquitto.url, "--db", location)
    )
    agent = start_agent(
        f'fleet_key = "{public_key(tmp_path / "fleet.key")}"\n{mosquitto.toml}{gps_stream(terminal)}'
    )

    def is_online():
        time.sleep(0.05)
        return [device.online for device in list_devices(database).devices]

    def is_done():
        time.sleep(0.05)
        return [one.state for one in outcomes(database)] == ["done"]

    def model_of_next_record():
        count = len(agent.journal())
        terminal.write(drive_bytes(10, START + 10 * count))
        return wait_until(lambda: agent.journal()[count:])[0]["model"]

    wait_until(lambda: is_online() == [True])
    old = model_of_next_record()
    agent.stop()
    wait_until(lambda: is_online() == [False])
    new = congestion_model(tmp_path / "new.json", scores={"padding": "x" * 200_000})
    assert states(fleet("push", tmp_path / "new.json", "--all")) == {"unit": "waiting"}
    agent.start()
    wait_until(is_done)
    assert (states(fleet("push", "--status")), model_of_next_record()) == ({"unit": "done"}, new)
    assert 60_000 < max(len(message.payload) for message in subscriber.messages) < 100_000

    congestion_model(tmp_path / "bad.json", window_s=60)
    (outcome,) = fleet("push", tmp_path / "bad.json", "unit", status=1)
    assert "window" in outcome["detail"]
    assert model_of_next_record() == new
    assert states(fleet("rollback", "unit")) == {"unit": "cancelled"}  # Of the push that was refused.
    assert states(fleet("push", tmp_path / "new.json", "unit")) == {"unit": "done"}

    agent.stop()
    shutil.rmtree(agent.data_dir)  # As after reflashing.
    agent.start()
    agent.await_log("install done", 2)
    wait_until(is_done)
    assert model_of_next_record() == new
    assert states(fleet("rollback", "unit")) == {"unit": "done"}
    assert model_of_next_record() == old


def test_a_rollback_cancels_a_push_that_was_never_sent(fleet, feed, tmp_path):
    for device, task in (("a", "congestion"), ("b", "congestion"), ("road", "freeway")):
        feed.status(device, task=task)
    first, second = (congestion_model(tmp_path / name) for name in ("1.json", "2.json"))
    assert states(fleet("push", tmp_path / "1.json", "--all", "--wait", 0)) == {
        "a": "waiting",
        "b": "waiting",
    }
    fleet("push", tmp_path / "2.json", "a", "--wait", 0)
    for undone in ([("a", second)], [("a", first), ("b", first)]):
        rows = fleet("rollback", "--all")
        assert [(row["device"], row["model"]) for row in rows] == undone
        assert set(states(rows).values()) == {"cancelled"}


def test_rolling_back_a_push_spares_a_device_that_refused_it(fleet, feed, database, tmp_path):
    sent = []
    courier = Courier(database, lambda device, command: sent.append((device, command)))
    for name, refused_by in (("good.json", None), ("bad.json", "b")):
        feed.status("a"), feed.status("b")
        congestion_model(tmp_path / name)
        fleet("push", tmp_path / name, "--all", "--wait", 0)
        courier.send_due()
        for device, command in sent[-2:]:
            courier.on_result(device, {"id": command["id"], "action": "install", "ok": device != refused_by})
    assert states(fleet("rollback", "--all", "--wait", 0)) == {"a": "waiting", "b": "cancelled"}
    good = congestion_model(tmp_path / "good.json")
    assert [device.wanted_models for device in list_devices(database).devices] == [[good], [good]]


def test_a_device_is_sent_again_only_what_it_has_lost_and_should_still_run(fleet, feed, database, tmp_path):
    sent = []
    courier = Courier(database, lambda device, command: sent.append(command))

    def deliver():
        courier.send_due()
        courier.on_result("a", {"id": sent[-1]["id"], "action": sent[-1]["action"], "ok": True})

    def restart(model, counter):
        for report in feed.status(
            "a", session=model, stream={"model": model}, last_command={"counter": counter}
        ):
            courier.on_status("a", report.fields)

    feed.status("a")
    good, bad = (congestion_model(tmp_path / name) for name in ("good.json", "bad.json"))
    for words in (["push", tmp_path / "good.json"], ["push", tmp_path / "bad.json"], ["rollback"]):
        fleet(*words, "a", "--wait", 0)
        deliver()
    first, second, rollback = sent
    for model, counter, again in (("reflashed", 0, first), (bad, second["counter"], rollback)):
        restart(model, counter)
        assert states(fleet("push", "--status")) == {"a": "waiting"}
        deliver()
        assert sent[3:] == [again]
        sent.pop()
    restart("own", rollback["counter"])
    courier.send_due()
    assert (states(fleet("push", "--status")), len(sent)) == ({"a": "differs"}, 3)
    assert list_devices(database).devices[0].wanted_models == [good]


def test_a_model_for_other_sites_is_not_sent(fleet, feed, tmp_path):
    for device, site in (("a", "north"), ("b", "south")):
        feed.status(device)
        feed.live(record(1, device=device, site=site))
    model_for_sites(tmp_path / "m.json", "north")
    assert states(fleet("push", tmp_path / "m.json", "--all", "--wait", 0)) == {
        "a": "waiting",
        "b": "skipped",
    }
    (outcome,) = fleet("push", tmp_path / "m.json", "b", status=1)
    assert outcome["detail"] == "the model is for other sites than south"


def test_mistakes_are_refused_before_anything_is_queued(fleet, feed, location, tmp_path):
    feed.status("bus-17")
    congestion_model(tmp_path / "m.json")
    push = ["fleet", "push", "--db", location, "--key", tmp_path / "fleet.key", tmp_path / "m.json"]
    assert "name some devices, or give --all" in refusal(*push)
    assert "did you mean 'bus-17'?" in refusal(*push, "bus-17", "bus17")
    assert "no such key" in refusal(*push, "--all", "--key", tmp_path / "absent.key")
    assert fleet("push", "--status") == []
