"""The collector's threads: one reads the broker, one writes the database, and others send alerts."""

import contextlib
import gc
import hashlib
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from sqlalchemy import select

from roadstate_agent.contract import topics
from roadstate_agent.contract.payloads import Status
from roadstate_agent.contract.records import to_json
from roadstate_agent.delivery.client import Login
from roadstate_agent.support import watchdog
from roadstate_fleet.alerts.channel import Channel
from roadstate_fleet.collector import upkeep
from roadstate_fleet.collector.batch_writer import write_batch
from roadstate_fleet.collector.message_queue import MessageQueue
from roadstate_fleet.collector.messages import Message, Report, Sorted, aside
from roadstate_fleet.collector.subscription import Subscription
from roadstate_fleet.collector.sweeper import Sweeper
from roadstate_fleet.rollout.courier import Courier
from roadstate_fleet.store import settings
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.schema import CollectorRow, devices

log = logging.getLogger(__name__)

GATHER_S = 0.1
WATCH_EVERY_S = 1.0
RETRY_S = 1.0
STOP_TIMEOUT_S = 6.0
SWEEP_EVERY_S = 2.0
YOUNG_OBJECTS = 200_000
# paho lets go of the interpreter four times for each message, and waits this long to get it back from a busy
# thread. With the usual 5 ms, one such thread would hold it to 50 messages a second.
SWITCH_INTERVAL_S = 0.0001


@dataclass(frozen=True, kw_only=True)
class Policy:
    """When a silence is an alert, and who is told."""

    silent_after_s: float = 60.0
    channels: tuple[Channel, ...] = ()


class Collector:
    """Runs inside its `with` block."""

    def __init__(self, database: Database, login: Login, policy: Policy) -> None:
        self.database = database
        self._policy = policy
        self._name = f"{socket.gethostname()}-{os.urandom(3).hex()}"
        self._waiting = MessageQueue()
        self._decoder = ThreadPoolExecutor(1, "decoder")
        self._ahead: tuple[list[Message], Future[Sorted]] | None = None
        with database.read() as connection:
            if database.is_sqlite:  # A copy of the file elsewhere must not take this one's session.
                place = socket.gethostname(), str(Path(database.name).resolve())
                identity = f"{settings.get(connection, settings.DATABASE_ID)}{place}"
            else:
                identity = settings.postgres_identity(connection)
        # Collectors share the work only with those that write to the same database.
        group = None if database.is_sqlite else f"roadstate-{identity}"
        self._session = hashlib.sha256(identity.encode()).hexdigest()[:12]
        self._subscription = Subscription(login, self._waiting, share_group=group, known=self._known_devices)
        self._sweeper = Sweeper(database, lambda topic: self._subscription.publish(topic, b"", retain=True))
        self._started_at = time.time()
        self._courier = Courier(database, self.send_command)
        self._stop = threading.Event()
        self._problem: str | None = None
        self._stored_through = time.time()
        self._due: dict[Callable[[], None], float] = {}
        self._reader = threading.Thread(
            target=self._subscription.run, args=[self._stop], name="broker", daemon=True
        )
        self._writer = threading.Thread(target=self._write, name="database", daemon=True)

    def send_command(self, device: str, command: dict[str, Any]) -> bool:
        """From any thread. False if the broker is away; True does not prove that the device got it."""
        return self._subscription.publish(topics.topic(device, topics.COMMAND), to_json(command).encode())

    def __enter__(self) -> Self:
        # A batch is many small objects that soon go. Searching them for cycles is wasted time.
        gc.set_threshold(YOUNG_OBJECTS)
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        for channel in self._policy.channels:
            channel.join(self.database)
            threading.Thread(target=self._tell, args=[channel], name=channel.name, daemon=True).start()
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._writer.join(STOP_TIMEOUT_S)
        self._decoder.shutdown(wait=False)

    def _write(self) -> None:
        while not self._stop.is_set():
            self._store_next(GATHER_S)
            self._every(WATCH_EVERY_S, self._watch)
            self._every(WATCH_EVERY_S, self._courier.send_due)
            self._every(SWEEP_EVERY_S, self._sweeper.sweep)
        if self._reader.is_alive():
            self._reader.join(RETRY_S)
        while (self._waiting or self._ahead) and not self._problem:
            self._store_next(0)
        with contextlib.suppress(Exception):
            upkeep.leave(self.database, self._name)

    def _store_next(self, wait_s: float) -> None:
        started = time.time()
        messages, decoding = self._ahead or (self._waiting.take(wait_s), None)
        self._ahead = None
        if messages:
            self._store(messages, decoding)
            self._stored_through = messages[-1].received
        elif not self._waiting and not self._ahead:
            self._stored_through = started

    def _decode_ahead(self) -> None:
        """While the database works, which needs no interpreter. Any sooner, it would wait for its rows."""
        if not self._ahead and self._waiting.has_batch:
            following = self._waiting.take(0)
            self._ahead = following, self._decoder.submit(Sorted, following)

    def _store(self, messages: list[Message], decoding: Future[Sorted] | None = None) -> None:
        try:
            reports = self._ingest_patiently(decoding.result() if decoding else Sorted(messages))
        except Exception as error:
            # Something in the batch got past the checks. Halving finds it, and spares the rest.
            if half := len(messages) // 2:
                self._store(messages[:half])
                self._store(messages[half:])
                return
            log.warning("set aside a message on %r that could not be stored: %r", messages[0].topic, error)
            refusal = Sorted([])
            refusal.set_aside.append(aside(messages[0], messages[0].payload, "malformed", repr(error)))
            self._guarded(lambda: self._ingest_patiently(refusal))
            return
        for device, content, fields, _ in reports:
            listener = self._courier.on_status if isinstance(content, Status) else self._courier.on_result
            self._guarded(partial(listener, device, fields))

    def _ingest_patiently(self, batch: Sorted) -> list[Report]:
        while True:
            try:
                reports = write_batch(
                    self.database, batch, notify=bool(self._policy.channels), meanwhile=self._decode_ahead
                )
            except Exception as error:
                if not (problem := self.database.outage(error)):
                    raise
                self._report(problem)
                watchdog.notify("WATCHDOG=1")
                if self._stop.wait(RETRY_S):
                    return []  # The devices still have it.
            else:
                self._report(None)
                return reports

    def _every(self, interval_s: float, job: Callable[[], None]) -> None:
        if time.monotonic() >= self._due.get(job, 0):
            self._guarded(job)
            self._due[job] = time.monotonic() + interval_s

    def _watch(self) -> None:
        watchdog.notify("WATCHDOG=1")
        link, policy = self._subscription, self._policy
        me = CollectorRow(self._name, time.time(), self._stored_through, link.connected_since, link.problem)
        for device, command in upkeep.watch(
            self.database, me, silent_after_s=policy.silent_after_s, notify=bool(policy.channels)
        ):
            self.send_command(device, command)
        self._report(None)
        is_mine = upkeep.claim_session(self.database, self._name, time.time(), since=self._started_at)
        link.session = self._session if is_mine else None
        if is_mine is not None and not self._reader.ident:
            self._reader.start()

    def _known_devices(self) -> list[str]:
        with self.database.read() as connection:
            return list(connection.scalars(select(devices.c.name).where(devices.c.retired.is_(None))))

    def _tell(self, channel: Channel) -> None:
        while not self._stop.is_set():
            if not self._guarded(lambda: channel.send_next(self.database, time.time())):
                self._stop.wait(2 * GATHER_S)

    def _guarded(self, job: Callable[[], object]) -> bool:
        try:
            return bool(job())
        except Exception as error:
            if problem := self.database.outage(error):
                self._report(problem)
            else:
                log.exception("carrying on after an error")
            return False

    def _report(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.warning("%s; trying again", problem)
        elif self._problem and not problem:
            log.info("%s is back", self.database.name)
        self._problem = problem
