"""Logs in at the broker and tries the device's topics.

A running agent and other subscribers must notice nothing. So the client id is another, there is no will, and
nothing arrives on `state`, `event` or `status`.
"""

import asyncio
import dataclasses
import os
import socket
import ssl
import zlib
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from roadstate_agent.checks.findings import Finding
from roadstate_agent.checks.live_topics import ECHO_TIMEOUT_S, denied_of
from roadstate_agent.contract import topics
from roadstate_agent.contract.records import format_time
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.delivery.broker import BrokerSettings
from roadstate_agent.delivery.client import Login
from roadstate_agent.delivery.connection import Connection, NoAnswer
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.errors import UserError

ANSWER_TIMEOUT_S = 15.0
SET_CLOCK = "sudo timedatectl set-ntp true, and let NTP (UDP port 123) through; or fit a real-time clock"
# OpenSSL's verification errors.
NOT_YET_VALID, EXPIRED, WRONG_HOST, WRONG_ADDRESS = 9, 10, 62, 64
UNKNOWN_ISSUER = (2, 18, 19, 20, 21)
# Valid messages that say nothing.
PROBES = {
    topics.HISTORY: b"[]",
    topics.HISTORY_GZIP: zlib.compress(b"[]", wbits=topics.GZIP),
    topics.RESULT: b'{"id":"check","action":"check","ok":true}',
    topics.CHECK: b"{}",
}


class Probe(Connection):
    """A connection that waits for the broker's answer to each step."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self.retained: set[str] = set()
        self._unechoed: set[str] = set()
        self.on_message = self._note

    def _note(self, message: MQTTMessage) -> None:
        if message.retain:
            self.retained.add(message.topic)
        else:
            self._unechoed.discard(message.topic)

    async def is_granted(self, topic: str) -> bool:
        """Subscribes, to this client's own messages too."""
        granted: asyncio.Future[bool] = self._loop.create_future()
        self._client.on_subscribe = lambda client, userdata, mid, reasons, _: granted.set_result(
            not reasons[0].is_failure
        )
        self._client.subscribe(topic, 1)
        self._watch_writes()
        return await self._answer(granted) and granted.result()

    async def refusal(self, topic: str, payload: bytes, *, retain: bool = False) -> str | None:
        """Publishes, and gives the broker's reason if it refuses."""
        acknowledged: asyncio.Future[str | None] = self._loop.create_future()
        self.publish(topic, payload, acknowledged.set_result, retain=retain)
        return acknowledged.result() if await self._answer(acknowledged) else "the broker hung up"

    async def _answer(self, future: asyncio.Future[Any]) -> bool:
        await asyncio.wait(
            [future, self.closed], timeout=ANSWER_TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED
        )
        if not (future.done() or self.closed.done()):
            raise TimeoutError(f"the broker answered nothing for {ANSWER_TIMEOUT_S:g} s")
        return future.done()

    async def denied(self, topics: list[str]) -> dict[str, str]:
        """The reason for each topic that is denied. MQTT 3.1.1 acknowledges those too, but echoes none."""
        denied: dict[str, str] = {}
        for topic in topics:
            if not self.is_version_5:
                await self.is_granted(topic)
                self._unechoed.add(topic)
            if reason := await self.refusal(topic, PROBES[topic.split("/", 3)[3]]):
                denied[topic] = reason
            if self.closed.done():
                return denied
        deadline = self._loop.time() + ECHO_TIMEOUT_S
        while self._unechoed and self._loop.time() < deadline:
            await asyncio.sleep(0.02)
        return denied | {
            topic: "acknowledged, but it never came back" for topic in topics if topic in self._unechoed
        }

    async def retains(self, topic: str) -> bool:
        """True also if the ACL keeps this client from finding out."""
        if not self.may_retain:
            return False
        await self.is_granted(topic)
        self._unechoed = {topic}
        if await self.denied([topic]):
            return True
        if await self.refusal(topic, PROBES[topics.CHECK], retain=True):
            return False
        await self.is_granted(topic)
        deadline = self._loop.time() + ECHO_TIMEOUT_S
        while topic not in self.retained and self._loop.time() < deadline:
            await asyncio.sleep(0.02)
        await self.refusal(topic, b"", retain=True)
        return topic in self.retained


class BrokerCheck:
    """Everything that concerns the `[mqtt]` table. `tasks` are by stream."""

    def __init__(
        self,
        settings: BrokerSettings,
        device: str,
        tasks: dict[str, str],
        clock: Clock,
        *,
        is_agent_running: bool,
    ) -> None:
        self._settings, self._device, self._tasks, self._clock = settings, device, tasks, clock
        self._avoids_client_id = bool(settings.client_id) and is_agent_running
        self._client_id = (
            None if is_agent_running else settings.client_id
        ) or f"{device}-{os.urandom(4).hex()}"

    async def run(self) -> list[Finding]:
        """Logs in, and tries the topics."""
        settings, notes = self._settings, []
        if not settings.tls and (settings.password_file or settings.password_env):
            text = (
                f"{settings.url} is not encrypted, so anyone on the way can read the password and the records"
            )
            notes = [
                Finding(
                    "note",
                    "broker",
                    text,
                    "write mqtts://, unless the link is a VPN or stays on this machine",
                )
            ]
        return notes + await self._log_in()

    async def _log_in(self) -> list[Finding]:
        settings = self._settings
        try:
            probe = await Probe.open(Login(settings), self._client_id)
        except UserError as error:
            fix = "put the file in place and let the agent's user read it; 'roadstate fleet enrol' makes it"
            return [Finding("FAIL", "broker", str(error), fix)]
        except OSError as error:
            text, fix = _explain(error, settings, self._clock)
            if self._avoids_client_id and _is_refused_login(error):
                fix = f"if the broker demands the client_id, stop the agent and check again; else {fix}"
            return [Finding("FAIL", "broker", text, fix)]
        manner = (
            f"MQTT {'5' if probe.is_version_5 else '3.1.1'}, {'TLS' if settings.tls else 'not encrypted'}"
        )
        logged_in = Finding("ok", "broker", f"logged in at {settings.url} ({manner})")
        try:
            return [logged_in, await self._check_topics(probe)]
        except OSError as error:
            return [logged_in, Finding("FAIL", "topics", str(error), "check the link, and the broker's log")]
        finally:
            probe.disconnect()

    async def _check_topics(self, probe: Probe) -> Finding:
        device = self._device
        commands = topics.topic(device, topics.COMMAND)
        fix = (
            f"in the broker's ACL, let {self._settings.username or 'this client'} read and write its topics "
            f"and read its command, as 'roadstate fleet enrol {device}' does; then reload the broker"
        )
        if not await probe.is_granted(commands):
            return Finding("FAIL", "topics", f"the broker denied the subscription to {commands}", fix)
        leaves = topics.HISTORY_GZIP if self._settings.data_saver else topics.HISTORY, topics.RESULT
        denied = await probe.denied([topics.topic(device, leaf) for leaf in leaves])
        if denied and self._settings.version == "3.1.1":
            denied = await self._second_opinion(denied)
        live = await self._denied_live() if probe.is_version_5 or self._settings.version != "auto" else None
        if denied := denied | (live or {}):
            listed = f"{', '.join(denied)} ({'; '.join(sorted(set(denied.values())))})"
            return Finding("FAIL", "topics", f"the broker denied {listed}", fix)
        if not await probe.retains(topics.topic(device, topics.CHECK)):
            text = "the broker does not retain messages, as the device's state, status and will need it to"
            fix = "in Mosquitto, remove 'retain_available false'; at AWS, allow iot:RetainPublish"
            return Finding("FAIL", "topics", text, fix)
        untried = "; here only a running agent can try state, event and status" * (live is None)
        return Finding("ok", "topics", f"may publish under {topics.topic(device, '')}{untried}")

    async def _denied_live(self) -> dict[str, str] | None:
        leaves = [topics.STATUS]
        for stream, task in self._tasks.items():  # A vehicle has no sites, and sends no events.
            kinds = [{}] if task == VEHICLE_TASK else [{"site": topics.CHECK}, {"event": ""}]
            leaves += [topics.leaf_for({"stream": stream, **kind}) for kind in kinds]
        check, *live = (topics.topic(self._device, leaf) for leaf in (topics.CHECK, *leaves))
        return await asyncio.to_thread(denied_of, live, Login(self._settings), f"{self._client_id}-5", check)

    async def _second_opinion(self, denied: dict[str, str]) -> dict[str, str]:
        """A missing echo may only mean that reading is denied. A broker that also speaks MQTT 5 will say."""
        try:
            probe = await Probe.open(
                Login(dataclasses.replace(self._settings, version="5")), f"{self._client_id}-5"
            )
        except OSError:
            return denied
        try:
            return await probe.denied(list(denied))
        finally:
            probe.disconnect()


def _is_refused_login(error: OSError) -> bool:
    """A closed port has an errno; the broker's own refusal has none."""
    return isinstance(error, ConnectionRefusedError) and not error.errno


def _explain(error: OSError, settings: BrokerSettings, clock: Clock) -> tuple[str, str]:
    host, port = settings.address
    if isinstance(error, ssl.SSLCertVerificationError):
        return _explain_certificate(error, host, format_time(round(clock.wall())))
    if _is_refused_login(error):
        fix = (
            "check username and password_file; after 'roadstate fleet enrol', reload the broker "
            "(sudo systemctl reload mosquitto)"
        )
        return str(error), fix
    if isinstance(error, socket.gaierror):
        return (
            f"the name {host} was not found",
            "check its spelling in url, and this device's network and DNS",
        )
    if isinstance(error, ssl.SSLError | NoAnswer | ConnectionResetError | BrokenPipeError):
        other = "mqtt:// if this port has no TLS" if settings.tls else "mqtts:// if this port has TLS"
        fix = f"write {other}; give cert_file and key_file if the broker demands a certificate"
        return f"{settings.url} answers, but not as expected: {error}", fix
    fix = f"check url and the network, that the broker is running, and that no firewall blocks port {port}"
    return f"cannot reach {settings.url}: {error.strerror or error}", fix


def _explain_certificate(error: ssl.SSLCertVerificationError, host: str, now: str) -> tuple[str, str]:
    if error.verify_code == NOT_YET_VALID:
        return f"this device's clock ({now}) is too old for TLS: the certificate is not yet valid", SET_CLOCK
    if error.verify_code == EXPIRED:
        return (
            f"the broker's certificate has expired by {now}",
            f"renew it; or if that date is wrong: {SET_CLOCK}",
        )
    if error.verify_code in (WRONG_HOST, WRONG_ADDRESS):
        fix = "use its own name in url, or add this one on the server: roadstate fleet enrol --broker URL"
        return f"the broker's certificate is not for {host}", fix
    if error.verify_code not in UNKNOWN_ISSUER:
        fix = "make them anew, with the authority marked CA:TRUE and named otherwise than the broker"
        return f"the broker's certificate or its authority is unfit: {error.verify_message}", fix
    fix = "set ca_file to the authority that signed it: the ca.crt from 'roadstate fleet enrol'"
    return f"the broker's certificate is not trusted: {error.verify_message}", fix
