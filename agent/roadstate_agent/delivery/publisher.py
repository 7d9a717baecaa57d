"""Keeps a connection to the broker and feeds it: status and results, then live records, then backlog."""

import asyncio
import contextlib
import logging
import random
import sqlite3
import zlib
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from paho.mqtt.client import MQTTMessage

from roadstate_agent.contract import topics
from roadstate_agent.contract.records import to_json
from roadstate_agent.delivery import commands
from roadstate_agent.delivery.client import Login, explain
from roadstate_agent.delivery.connection import Connection, OnAck
from roadstate_agent.delivery.journal import Entry, Journal
from roadstate_agent.delivery.outbox import Live, Outbox
from roadstate_agent.delivery.replays import Replays
from roadstate_agent.delivery.status import Status
from roadstate_agent.support.clock import Clock

log = logging.getLogger(__name__)

FIRST_RETRY_S = 0.25
LAST_RETRY_S = 10.0
STEADY_AFTER_S = 5.0
STOP_TIMEOUT_S = 2.0
REFUSED_REST_S = 10.0
BATCH_REST_S = 0.03
# Batches are sized so that, on a slow link too, a live record waits only this long behind one.
BATCH_TARGET_S = 0.8
MIN_BATCH_BYTES = 8000
MAX_RESULTS_WAITING = 100


class Publisher:
    """`health` gives the rest of the status, and `actions` are the commands besides `replay`."""

    def __init__(
        self,
        login: Login,
        journal: Journal,
        clock: Clock,
        *,
        device: str,
        health: Callable[[], dict[str, Any]],
        actions: Mapping[str, commands.Action],
    ) -> None:
        self._login = login
        self._settings = settings = login.settings
        self._clock = clock
        self._device = device
        self._outbox = Outbox(journal, clock, changes_only=settings.data_saver)
        journal.on_renumbered = self._start_afresh
        self._denied: dict[str, str] = {}  # The broker's reason, by topic.
        self._status = Status(settings, journal, clock, health)
        self._replays = Replays(journal, self._status.session)
        self._actions = {"replay": self._replays.request, **actions}
        self._connection: Connection | None = None
        self._results: deque[dict[str, Any]] = deque(maxlen=MAX_RESULTS_WAITING)
        self._published_at: deque[float] = deque(maxlen=settings.max_publishes_per_s)
        self._wake: asyncio.TimerHandle | None = None
        self._bytes_sent = 0
        self._problem: str | None = None
        self._is_stopping = False
        self._is_status_due = False
        self._heartbeat_at = 0.0
        self._is_flushing = False
        self._is_batch_in_flight = False
        self._batch_not_before = 0.0
        self._batch_bytes = topics.MAX_BATCH_BYTES if settings.data_saver else MIN_BATCH_BYTES

    @property
    def denial(self) -> str | None:
        """What the broker refuses to take, in words."""
        return next((f"the broker denies {topic} ({why})" for topic, why in self._denied.items()), None)

    async def run(self) -> None:
        """Connects, and connects again after any failure, until cancelled."""
        # With the session in the client id, two devices under one name do not throw each other off.
        client_id = self._settings.client_id or f"{self._device}-{self._status.session}"
        will = (self._topic(topics.STATUS), to_json(self._status.will()).encode())
        retry_s = FIRST_RETRY_S
        while True:
            try:
                connection = await Connection.open(self._login, client_id, will)
            except OSError as error:
                self._warn(explain(error))
            else:
                opened_at = self._clock.monotonic()
                self._adopt(connection)
                self._warn(await asyncio.shield(connection.closed))
                self._connection = None
                if self._clock.monotonic() - opened_at > STEADY_AFTER_S:
                    retry_s = FIRST_RETRY_S
            await asyncio.sleep(retry_s * random.uniform(0.5, 1))  # A fleet must not return in step.
            retry_s = min(2 * retry_s, LAST_RETRY_S)

    def offer(self, entries: list[Entry]) -> None:
        """Sends new records as live ones."""
        self._outbox.offer(entries)
        self._pump()

    def announce(self) -> None:
        """Sends the status now, because something in it has changed."""
        self._is_status_due = True
        self._pump()

    def report(self, result: dict[str, Any]) -> None:
        """Sends the result of a command that took some time."""
        self._queue_result(result)
        self._pump()

    def tick(self) -> None:
        """Keeps the link alive, and sends the heartbeat when it is due."""
        if self._connection:
            self._connection.tick()
            if self._clock.monotonic() >= self._heartbeat_at:
                self._heartbeat_at = self._clock.monotonic() + self._settings.heartbeat_s - 1
                self._is_status_due = self._is_flushing = True
            self._pump()

    async def stop(self) -> None:
        """Sends what it can in a short time, and says that the device is going. The rest is journalled."""
        if not (connection := self._connection):
            return
        self._is_flushing = True
        self._pump()
        await self._settle(connection, lambda: not (self._outbox.has_live or self._outbox.backlog))
        self._is_stopping = True
        self.announce()
        if await self._settle(connection, lambda: not self._is_status_due):
            connection.disconnect()
        else:
            connection.abort("stopped")  # The will says it instead.

    async def _settle(self, connection: Connection, is_done: Callable[[], bool]) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(STOP_TIMEOUT_S):
                while not connection.closed.done():
                    if is_done() and connection.is_idle:
                        return True
                    await asyncio.sleep(0.01)
        return False

    def _start_afresh(self) -> None:
        self._outbox.forget()
        if self._connection:
            self._connection.abort("the journal can be written again")

    def _adopt(self, connection: Connection) -> None:
        log.info("connected to %s", self._settings.url)
        self._connection, self._problem = connection, None
        connection.on_message, connection.on_room = self._on_message, self._pump
        connection.subscribe(self._topic(topics.COMMAND))
        if connection.is_version_5:
            connection.subscribe(self._topic(topics.STATUS))
        self._outbox.reconnected()
        self._denied.clear()
        self._status.restart_turns()
        if self._is_batch_in_flight and not self._settings.data_saver:
            self._batch_bytes = MIN_BATCH_BYTES  # The link may have become too slow for one so large.
        self._is_batch_in_flight = False
        self._heartbeat_at = self._batch_not_before = 0.0
        self.tick()

    def _on_message(self, message: MQTTMessage) -> None:
        if message.topic == self._topic(topics.STATUS):
            # The will of the run before a power cut can land after this run has said that it is online.
            # AWS IoT Core also echoes this run's own farewell.
            self._is_status_due |= message.payload.startswith(b'{"online":false') and not self._is_stopping
        elif not message.retain and (result := commands.answer(bytes(message.payload), self._actions)):
            self._queue_result(result)

    def _queue_result(self, result: dict[str, Any]) -> None:
        self._results.append(result)
        self._is_status_due |= "models" in result

    def _pump(self) -> None:
        try:
            while (
                self._connection and self._connection.has_room and self._may_publish() and self._send_next()
            ):
                pass
        except (sqlite3.Error, OSError) as error:
            self._warn(f"cannot read the journal: {error}")

    def _may_publish(self) -> bool:
        recent = self._published_at
        return len(recent) != recent.maxlen or self._has_come(recent[0] + 1)

    def _has_come(self, moment: float) -> bool:
        """If not, arranges to pump again then."""
        wait_s = moment - self._clock.monotonic()
        if wait_s > 0:
            if self._wake:
                self._wake.cancel()
            self._wake = asyncio.get_running_loop().call_later(wait_s, self._pump)
        return wait_s <= 0

    def _send_next(self) -> bool:
        if self._is_status_due:
            self._is_status_due = False
            status = self._status.heartbeat(
                online=not self._is_stopping, backlog=self._outbox.backlog, bytes_sent=self._bytes_sent
            )
            self._publish(topics.STATUS, to_json(status).encode(), retain=True)
        elif self._is_stopping:
            return False
        elif self._results:
            self._publish(topics.RESULT, to_json(self._results.popleft()).encode())
        elif live := self._outbox.next_live():
            self._send_live(live)
        else:
            return self._send_history()
        return True

    def _send_live(self, live: Live) -> None:
        def on_ack(refusal: str | None) -> None:
            if refusal:
                self._outbox.refused(live)
            else:
                self._outbox.acknowledged([live.row])

        self._publish(live.leaf, live.body, on_ack, retain=live.leaf.startswith(topics.STATE))

    def _send_history(self) -> bool:
        if self._is_batch_in_flight:
            return False
        has_backlog = self._outbox.backlog and (self._is_flushing or not self._settings.data_saver)
        self._is_flushing = bool(has_backlog)
        if not (has_backlog or self._replays) or not self._has_come(self._batch_not_before):
            return False
        if has_backlog:
            bodies, rows, device = self._outbox.next_batch(self._batch_bytes)
        else:
            (bodies, result), rows, device = self._replays.next_batch(self._batch_bytes), [], None
            self._results.extend([result] if result else [])
        if not bodies:
            self._outbox.acknowledged(rows)
            return bool(rows or not has_backlog)
        self._send_batch(b"[" + b",".join(bodies) + b"]", rows, device or self._device)
        return True

    def _send_batch(self, payload: bytes, rows: list[int], device: str) -> None:
        """Records of an earlier name go under that name, if the broker lets them."""
        sent_at = self._clock.monotonic()
        is_own = device == self._device

        def on_ack(refusal: str | None) -> None:
            now = self._clock.monotonic()
            self._is_batch_in_flight = False
            self._batch_not_before = now + (REFUSED_REST_S if refusal and is_own else BATCH_REST_S)
            if refusal and is_own:
                return
            (self._outbox.abandoned if refusal else self._outbox.acknowledged)(rows)
            if not self._settings.data_saver:
                growth = min(BATCH_TARGET_S / max(now - sent_at, 1e-3), 2)
                wanted = max(self._batch_bytes * growth, MIN_BATCH_BYTES)
                self._batch_bytes = int(min(wanted, topics.MAX_BATCH_BYTES))
                # The fleet looks for gaps only in what a status says was sent.
                self._is_status_due |= bool(rows) and not self._outbox.backlog

        self._is_batch_in_flight = True
        if not (is_own or (self._connection and self._connection.is_version_5)):
            on_ack("not tried")  # Under 3.1.1 some brokers refuse by hanging up, every time.
        elif self._settings.data_saver:
            self._publish(topics.HISTORY_GZIP, zlib.compress(payload, 9, topics.GZIP), on_ack, device=device)
        else:
            self._publish(topics.HISTORY, payload, on_ack, device=device)

    def _publish(
        self,
        leaf: str,
        payload: bytes,
        on_ack: OnAck | None = None,
        *,
        retain: bool = False,
        device: str = "",
    ) -> None:
        device = device or self._device
        topic = topics.topic(device, leaf)

        def acknowledged(refusal: str | None) -> None:
            self._denied.pop(topic, None)
            if refusal:
                if device == self._device:
                    self._denied[topic] = refusal
                self._warn(
                    f"the broker refused a message ({refusal}); allow {topics.topic(device, '#')} in its ACL"
                )
            if on_ack:
                on_ack(refusal)

        assert self._connection
        self._published_at.append(self._clock.monotonic())
        self._bytes_sent += len(payload)
        self._connection.publish(topic, payload, acknowledged, retain=retain)

    def _topic(self, leaf: str) -> str:
        return topics.topic(self._device, leaf)

    def _warn(self, problem: str) -> None:
        if problem != self._problem and not self._is_stopping:
            log.warning("%s: %s; records wait in the journal", self._settings.url, problem)
        self._problem = problem
