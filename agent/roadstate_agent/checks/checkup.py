"""Runs every check on one configuration. One fault does not hide the others."""

import asyncio
import importlib.util
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from roadstate_agent.checks import machine
from roadstate_agent.checks.broker import BrokerCheck
from roadstate_agent.checks.disk import check_disk
from roadstate_agent.checks.findings import Finding
from roadstate_agent.checks.ports import port_fault
from roadstate_agent.checks.sensors import TrialStream, judge_running, try_source
from roadstate_agent.config import blame, load_config
from roadstate_agent.delivery.health_file import read_health
from roadstate_agent.sources.serial import SerialPort
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.errors import UserError
from roadstate_agent.updates.updater import Updater

SITES_NAMED = 5

Show = Callable[[Finding], None]


class Checkup:
    """All that `roadstate check` does."""

    def __init__(self, path: Path, clock: Clock) -> None:
        """Raises UserError for a mistake in the configuration itself."""
        self._path, self._clock = path, clock
        self._config = config = load_config(path)
        self._model_faults: dict[str, str] = {}
        self._streams = [self._build(name, table) for name, table in config.streams.items()]
        self._account = machine.agent_account(config.data_dir)
        self._disk = check_disk(config, self._account)
        if os.access(config.data_dir, os.X_OK) or not os.path.lexists(config.data_dir):
            with blame(path):
                Updater(config, list(self._streams))  # Switches to the models that the fleet has pushed.
        self._processes = machine.other_processes()
        self._agent = machine.running_agent(self._processes, path, config.data_dir)
        self._broker = None
        if config.mqtt:
            tasks = {stream.name: stream.estimator.task for stream in self._streams}
            self._broker = BrokerCheck(
                config.mqtt, config.device, tasks, clock, is_agent_running=bool(self._agent)
            )

    async def run(self, show: Show, *, wait_s: float | None) -> None:
        """Shows each finding as soon as it is known. `wait_s` is the longest wait for a source."""
        show(Finding("ok", "config", f"{self._path} describes the device {self._config.device}"))
        for finding in (*self._check_access(), self._disk):
            show(finding)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._check_broker(show))
            for stream in self._streams:
                tasks.create_task(self._check_stream(stream, show, wait_s))
        if self._agent and (problem := read_health(self._config.data_dir).get("problem")):
            fix = "make room on the card, or allow that topic in the broker's ACL, as 'fleet enrol' does"
            show(Finding("FAIL", "agent", f"it reports: {problem}", fix))

    def _build(self, name: str, table: dict[str, Any]) -> TrialStream:
        """If the stream is right without its model, then the model is at fault and not the file."""
        with blame(f"{self._path}: [streams.{name}]"):
            try:
                return TrialStream(name, table, self._path.parent, self._clock)
            except UserError as error:
                if not isinstance(table.get("model"), str):
                    raise
                self._model_faults[name] = str(error)
            rest = {key: value for key, value in table.items() if key != "model"}
            return TrialStream(name, rest, self._path.parent, self._clock)

    def _check_access(self) -> Iterator[Finding]:
        mqtt, user = self._config.mqtt, self._account.name
        secrets = (mqtt.password_file, mqtt.ca_file, mqtt.cert_file, mqtt.key_file) if mqtt else ()
        for path in (self._path, *secrets, *(stream.settings.model for stream in self._streams)):
            if path and os.access(path, os.R_OK) and not self._account.may(path, "r"):
                fix = f"keep it in /etc/roadstate, and: sudo chgrp {user} {path} && sudo chmod 640 {path}"
                yield Finding("FAIL", "config", f"the user {user} may not read {path}", fix)
        if self._config.fleet_key and not importlib.util.find_spec("nacl"):
            text = "without PyNaCl this device refuses every pushed model"
            yield Finding("note", "config", text, "run deploy/install.sh, or pip install '.[signatures]'")

    async def _check_stream(self, stream: TrialStream, show: Show, wait_s: float | None) -> None:
        fault = None
        if isinstance(stream.source, SerialPort):
            fault = port_fault(
                stream.subject, stream.source.path, self._account, self._processes, self._agent
            )
        if fault:
            show(fault)
        elif self._agent:
            show(await judge_running(stream, self._agent.pid, self._config.data_dir, wait_s))
        else:
            show(await try_source(stream, wait_s))
        show(self._judge_model(stream))

    def _judge_model(self, stream: TrialStream) -> Finding:
        subject, model = f"model {stream.name}", stream.estimator.model
        train = f"set model to a file from 'roadstate train {stream.estimator.task}'"
        if fault := self._model_faults.get(stream.name):
            return Finding("FAIL", subject, fault, f"{train}, or leave it out for the built-in one")
        if not model:
            return Finding("note", subject, "there is none, so a provisional rule runs", train)
        text = f"{model.path} ({model.method}, {model.id})"
        if lacking := sorted(site for site in stream.sites if model.site_for(site) is None):
            text += f" lacks {len(lacking)} of the sensor's sites: {', '.join(lacking[:SITES_NAMED])}"
            fix = f"{train} on their history, with the sites named as the sensor names them"
            return Finding("FAIL" if len(lacking) == len(stream.sites) else "note", subject, text, fix)
        return Finding("ok", subject, text)

    async def _check_broker(self, show: Show) -> None:
        if not self._broker:
            show(Finding("note", "broker", "there is no [mqtt] table, so records stay on this device"))
            return
        for finding in await self._broker.run():
            show(finding)
