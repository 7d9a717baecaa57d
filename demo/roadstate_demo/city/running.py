"""Starts the city's processes, and plays its sensors into their pseudo-terminals."""

import contextlib
import heapq
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from paho.mqtt.client import MQTTMessage

from roadstate_agent.contract import topics
from roadstate_agent.contract.records import format_time
from roadstate_agent.delivery.broker import BrokerSettings
from roadstate_agent.delivery.client import MQTT_311, Login
from roadstate_agent.support.errors import UserError
from roadstate_demo.city import history, units
from roadstate_demo.city.streets import osm_text
from roadstate_demo.city.traffic import BUS_LANE_DAYS_AGO, Town
from roadstate_demo.city.units import (
    CUT_OFF,
    DATABASE_FILE,
    MAP_FILE,
    SITES_FILE,
    Unit,
    is_outage,
)
from roadstate_demo.ports import HOST
from roadstate_demo.processes import ROADSTATE, free_port, is_listening, running
from roadstate_demo.relay import Relay
from roadstate_demo.terminal import Terminal
from roadstate_fleet.store.database import Database

# With these, the demo's fleet would use a real one's database, webhook or login.
OWN_VARIABLES = "ROADSTATE_"
# In the fleet's log.
COLLECTING, PAGE_READY = "collecting from", "the page is at"
CREDIT = "An invented town, with simulated traffic"
SILENT_AFTER_S = 5
RECENT_S = 700  # A station's record is stamped with the start of its window, and may be two windows old.
ROADSIDE = "roadside history"  # The one process that ends by itself.


class Stopped(Exception):
    """The user has ended the demo."""


class RunningCity:
    """Its processes end with `stack`."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack, stop: threading.Event) -> None:
        self._folder, self._stack, self._stop = folder, stack, stop
        self._processes: dict[str, subprocess.Popen[Any]] = {}
        self._terminals: dict[str, Terminal] = {}
        self._town = Town(time.time() // 1)
        self._units = units.units(self._town)
        self._connected: set[str] = set()
        self._states: dict[str, str] = {}
        self._recent_since = format_time(time.time() - RECENT_S)
        self._up_to_date: set[str] = set()

    def start(self, page_port: int) -> None:
        """Returns when the history is stored, and the collector and every agent are connected."""
        port, folder = free_port(), self._folder
        url = f"mqtt://{HOST}:{port}"
        self._start("broker", sys.executable, "-m", "roadstate_demo.broker", port)
        for name, text in {MAP_FILE: osm_text(), **units.files()}.items():
            (folder / name).write_text(text, encoding="utf-8")
        with Database(folder / DATABASE_FILE, create=True) as database:
            roadside = self._start(ROADSIDE, sys.executable, "-m", history.__name__, self._town.start)
            for bus in units.BUSES:
                self._wait(0)
                history.store_bus(database, self._town, bus)
        while not is_listening(port):
            self._wait(0.05)
        files = ("--db", DATABASE_FILE, "--map", MAP_FILE, "--sites", SITES_FILE, "--tiles-credit", CREDIT)
        options = (
            "--port",
            page_port,
            "--no-browser",
            "--silent-after",
            SILENT_AFTER_S,
            "--mqtt-version",
            "3.1.1",
        )
        self._start("fleet", *ROADSTATE, "fleet", "serve", "--broker", url, *files, *options)
        self._subscribe(url)
        self._relay = self._stack.enter_context(Relay(port))
        while roadside.poll() != 0:
            self._wait(0.05)
        self._await_line("fleet", COLLECTING)
        for unit in self._units:
            self._start_agent(unit, self._relay.url if unit.name == CUT_OFF else url)
        for unit in self._units:  # So that they end together, rather than each in its turn.
            self._stack.callback(self._processes[unit.name].terminate)
        while len(self._connected) < len(self._units):
            self._wait(0.05)

    @property
    def link(self) -> str:
        """The address that logs in, once the page is up."""
        return self._log("fleet").partition(PAGE_READY)[2].split()[0]

    @property
    def bus_lane_day(self) -> str:
        """The date on which it opened."""
        return time.strftime("%Y-%m-%d", time.localtime(self._town.day(BUS_LANE_DAYS_AGO)))

    def play(self, on_live: Callable[[], None]) -> None:
        """The head start goes by as fast as the agents read it. Then simulated time is the real time."""
        live_since: float | None = None
        for moment, name, data in heapq.merge(*map(_named_output, self._units)):
            if (due_s := moment - time.time()) > 0:
                if live_since:
                    self._set_outage(is_outage(time.monotonic() - live_since))
                elif len(self._up_to_date) == len(self._units) and PAGE_READY in self._log("fleet"):
                    live_since = time.monotonic()
                    on_live()
                self._wait(due_s)
            elif self._stop.is_set():
                raise Stopped
            self._terminals[name].write(data, patience_s=2)

    def _start(self, name: str, *command: object) -> "subprocess.Popen[Any]":
        variables = {key: value for key, value in os.environ.items() if not key.startswith(OWN_VARIABLES)}
        variables["XDG_CACHE_HOME"] = str(self._folder)  # The prepared map goes with the rest.
        with (self._folder / f"{name}.log").open("wb") as log:
            process = running(*command, cwd=self._folder, env=variables, stdout=log, stderr=log)
            self._processes[name] = self._stack.enter_context(process)
        return self._processes[name]

    def _start_agent(self, unit: Unit, url: str) -> None:
        terminal = self._stack.enter_context(Terminal(self._folder / f"{unit.name}.port"))
        self._terminals[unit.name] = terminal
        (self._folder / f"{unit.name}.toml").write_text(
            f'device = "{unit.name}"\ndata_dir = "{unit.name}"\n[mqtt]\nurl = "{url}"\nversion = "3.1.1"\n'
            f'[streams.{unit.stream}]\nsource = "serial://{terminal.path}?baud=9600"\n{unit.keys}\n'
        )
        self._start(unit.name, *ROADSTATE, "run", f"{unit.name}.toml")

    def _subscribe(self, url: str) -> None:
        settings = BrokerSettings(url=url)
        client = Login(settings).client("demo", MQTT_311)
        client.on_message = lambda _client, _data, message: self._show(message)
        client.connect(*settings.address)
        client.subscribe([(topics.topic("+", leaf), 0) for leaf in ("state/#", "event/#", topics.STATUS)])
        client.loop_start()
        self._stack.callback(client.loop_stop)
        self._stack.callback(client.disconnect)

    def _show(self, message: MQTTMessage) -> None:
        record = json.loads(message.payload)
        if "state" not in record:
            self._connected.add(message.topic)
            return
        where = " ".join(filter(None, [record["device"], record.get("site")]))
        if "event" in record:
            news = " ".join(filter(None, [record["event"], record.get("reason")])).replace("_", " ")
        else:
            before, self._states[where] = self._states.get(where), record["state"]
            news = f"{before} -> {record['state']}" if before not in (None, record["state"]) else ""
        if record["time"] >= self._recent_since:
            self._up_to_date.add(record["device"])
            if news:
                self._say(f"{record['time']}  {where:28}  {news}")

    def _set_outage(self, is_cut: bool) -> None:
        if is_cut != (self._relay.mode == "cut"):
            self._relay.mode = "cut" if is_cut else "up"
            news = "loses its network" if is_cut else "has its network back, and sends its backlog"
            self._say(f"-- {CUT_OFF} {news}")

    def _say(self, line: str) -> None:
        try:
            sys.stdout.write(f"{line}\n")
            sys.stdout.flush()
        except OSError:  # Its reader has gone.
            self._stop.set()

    def _wait(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise Stopped
        for name, process in self._processes.items():
            # Ctrl-C reaches the children too, and perhaps first.
            if process.poll() is not None and (name != ROADSIDE or process.returncode):
                if self._stop.wait(0.5):
                    raise Stopped
                last = self._log(name).strip().rpartition("\n")[2]
                raise UserError(f"the demo's {name} has stopped: {last or f'status {process.returncode}'}")

    def _await_line(self, name: str, words: str) -> None:
        while words not in self._log(name):
            self._wait(0.05)

    def _log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text(errors="replace")


def _named_output(unit: Unit) -> Iterator[tuple[float, str, bytes]]:
    return ((moment, unit.name, data) for moment, data in unit.output)
