"""The collector's connection to the broker, opened afresh after any failure.

With a lasting session, the broker queues messages while the collector is away. Those are handed on as
`retained`, like the broker's other messages of unknown age, so that they prove nothing about the present.
"""

import contextlib
import logging
import os
import selectors
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from roadstate_agent.contract import topics
from roadstate_agent.delivery.client import MQTT_5, VERSIONS_TO_TRY, Login, explain
from roadstate_agent.delivery.connection import CONNACK_TIMEOUT_S, UNSUPPORTED_VERSION, NoAnswer
from roadstate_fleet.collector.message_queue import MessageQueue
from roadstate_fleet.collector.messages import Message
from roadstate_fleet.collector.roll_call import RollCall

log = logging.getLogger(__name__)

RECORD_TOPICS = [topics.topic("+", f"{leaf}/#") for leaf in (topics.STATE, topics.EVENT, topics.HISTORY)]
# Never shared: their order matters, and a shared subscription gets no retained message.
REPORT_TOPICS = [topics.topic("+", leaf) for leaf in (topics.STATUS, topics.RESULT)]
FIRST_RETRY_S = 0.2
LAST_RETRY_S = 5.0
TICK_S = 0.1
MAX_WAITING_TO_PUBLISH = 2000
MESSAGES_PER_TURN = 200
SESSION_EXPIRY_S = 3600  # AWS IoT Core's default limit. What is older, devices replay.
# The broker's queue is empty when retained messages follow it. Where none do, a lull has to tell, or time.
LULL_S = 0.3
LONGEST_DRAIN_S = 120.0
# paho holds a message of any size in memory. Up to this, an oversized one is still seen, and set aside.
MAX_PACKET_BYTES = 16_000_000


class Subscription:
    """`run` is a thread's whole work. `session` names the lasting session to use; None is a clean one."""

    def __init__(
        self, login: Login, waiting: MessageQueue, *, share_group: str | None, known: Callable[[], list[str]]
    ) -> None:
        self._login = login
        self._waiting = waiting
        self._share_group = share_group
        self._roll_call = RollCall(known)
        self._outgoing: deque[tuple[str, bytes, bool]] = deque()
        self._received: list[Message] = []
        self._connack: ReasonCode | None = None
        self._failure: str | None = None
        self._advised = False
        self._subscribing: int | None = None
        self._is_sharing = self._is_subscribed = False
        self._draining_until = self._heard_at = 0.0
        self.session: str | None = None
        self.connected_since: float | None = None  # Once it has caught up with the broker's queue too.
        self.problem: str | None = "connecting to the broker"

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """From any thread. False if it cannot be sent now."""
        has_room = self.connected_since is not None and len(self._outgoing) < MAX_WAITING_TO_PUBLISH
        if has_room:
            self._outgoing.append((topic, payload, retain))
        return has_room

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set."""
        url = self._login.settings.url
        versions = deque(VERSIONS_TO_TRY[self._login.settings.version])
        retry_s = FIRST_RETRY_S
        while not stop.is_set():
            try:
                self._serve(versions[0], stop)
            except Exception as error:  # paho lets its parser's errors through, as well as the socket's.
                problem = f"{url}: {explain(error)}"
                if isinstance(error, NoAnswer):
                    versions.rotate()
                    if versions[0] != MQTT_5 and len(versions) > 1:
                        continue
                if problem != self.problem:
                    log.warning("%s; trying again", problem)
                self.problem = problem
            retry_s = min(2 * retry_s, LAST_RETRY_S)
            if self.connected_since:
                retry_s, versions = FIRST_RETRY_S, deque(VERSIONS_TO_TRY[self._login.settings.version])
            self.connected_since = None
            self._outgoing.clear()
            stop.wait(retry_s)

    def _serve(self, version: MQTTProtocolVersion, stop: threading.Event) -> None:
        session = self.session
        client = self._connect(version, session)
        link = client.socket()
        if not isinstance(link, socket.socket):
            raise ConnectionError("the broker closed the connection")
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_socket_register_write = lambda *_: None  # paho then leaves all writing to `_write`.
        deadline = time.monotonic() + CONNACK_TIMEOUT_S
        with link, selectors.DefaultSelector() as selector:
            selector.register(link, selectors.EVENT_READ)
            while not stop.is_set() and self.session == session:
                try:
                    self._read(client, selector)
                    self._write(client)
                except OSError:
                    self._check(is_late=True)
                    raise
                self._check(is_late=time.monotonic() > deadline)
            client.disconnect()
            client.loop_write()

    def _read(self, client: Client, selector: selectors.BaseSelector) -> None:
        link = client.socket()
        if self._waiting.is_full:
            time.sleep(TICK_S / 10)
            self._heard_at = time.monotonic()
        # TLS may hold decrypted bytes that the socket will not announce again.
        elif (isinstance(link, ssl.SSLSocket) and link.pending()) or selector.select(TICK_S):
            self._heard_at, size = time.monotonic(), 0
            for count in range(MESSAGES_PER_TURN):
                if client.loop_read() or len(self._received) <= count:
                    break
                if (size := size + len(self._received[-1].payload)) > topics.MAX_MESSAGE_BYTES:
                    break
            self._waiting.put(self._received)
            self._received = []

    def _write(self, client: Client) -> None:
        now = time.monotonic()
        if self._is_subscribed and not self.connected_since:
            if now > min(self._draining_until, self._heard_at + LULL_S):
                log.info("collecting from %s%s", self._login.settings.url, ", shared" * self._is_sharing)
                self._draining_until, self.connected_since = 0.0, time.time()
                self._roll_call.begin(now)
        elif self.connected_since:
            self._roll_call.go_on(client, now)
            while self._outgoing:
                topic, payload, retain = self._outgoing.popleft()
                client.publish(topic, payload, qos=1, retain=retain)
        with _corked(client.socket()):
            if client.loop_misc() or client.loop_write():
                raise ConnectionError("the connection was lost")

    def _connect(self, version: MQTTProtocolVersion, session: str | None) -> Client:
        settings = self._login.settings
        name = settings.client_id or f"roadstate-fleet-{session or os.urandom(3).hex()}"
        client = self._login.client(name, version, lasting=bool(session))
        client.max_queued_messages = 2 * MAX_WAITING_TO_PUBLISH
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_publish, client.on_message = self._on_publish, self._on_message
        self._connack = self._failure = None
        self._is_subscribed = self._roll_call.is_needless = False
        if version != MQTT_5:
            client.connect(*settings.address, settings.keepalive_s)
            return client
        limits: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        limits.ReceiveMaximum = 65_535  # Mosquitto would allow 20, and drop what waits beyond 1,000.
        limits.MaximumPacketSize = MAX_PACKET_BYTES
        limits.SessionExpiryInterval = SESSION_EXPIRY_S if session else 0
        client.connect(*settings.address, settings.keepalive_s, clean_start=not session, properties=limits)
        return client

    def _check(self, *, is_late: bool) -> None:
        if (is_late and self._connack is None) or (
            self._connack and self._connack.value == UNSUPPORTED_VERSION
        ):
            raise NoAnswer("the broker did not accept the connection; does it need TLS or a certificate?")
        if self._failure:
            raise ConnectionRefusedError(self._failure)

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason: ReasonCode, limits: Any) -> None:
        self._connack = reason
        if reason.is_failure:
            self._failure = f"the broker refused the login: {reason}"
            return
        self._draining_until = time.monotonic() + LONGEST_DRAIN_S if flags.session_present else 0.0
        can_share = client.protocol == MQTT_5 and getattr(limits, "SharedSubscriptionAvailable", True)
        self._subscribe(client, shared=bool(can_share and self._share_group))

    def _subscribe(self, client: Client, *, shared: bool) -> None:
        self._is_sharing = shared
        prefix = f"$share/{self._share_group}/" if shared else ""
        wanted = [*REPORT_TOPICS, *(prefix + topic for topic in RECORD_TOPICS)]
        _, self._subscribing = client.subscribe([(topic, 1) for topic in wanted])

    def _on_subscribe(
        self, client: Client, userdata: Any, mid: int, reasons: list[ReasonCode], _: Any
    ) -> None:
        if mid != self._subscribing or self._is_subscribed:
            return
        if not any(reason.is_failure for reason in reasons):
            self._is_subscribed, self.problem = True, None
        elif self._is_sharing:
            self._subscribe(client, shared=False)
        else:
            self._failure = f"the broker refused the subscription; let this login read {topics.ROOT}/#"

    def _on_message(self, client: Client, userdata: Any, message: MQTTMessage) -> None:
        topic, is_old = message.topic, message.retain
        if is_old:
            self._roll_call.heard_retained()
            self._draining_until = 0.0
        elif self._draining_until:
            is_old = not topic.endswith(topics.RESULT)  # An answer is as good late.
        payload = message.payload[: topics.MAX_MESSAGE_BYTES + 1]  # Still too long, and set aside as such.
        self._received.append(Message(topic, bytes(payload), bool(is_old), time.time()))

    def _on_publish(self, client: Client, userdata: Any, mid: int, reason: ReasonCode, _: Any) -> None:
        if reason.is_failure and not self._advised:
            self._advised = True
            log.warning(
                "the broker refused a message (%s); let this login write %s, as 'fleet enrol' does",
                reason,
                ", ".join(topics.FLEET_WRITES),
            )


@contextlib.contextmanager
def _corked(link: Any) -> Iterator[None]:
    """paho sends each acknowledgement by itself. On Linux they can leave together, which costs less."""
    if cork := link and getattr(socket, "TCP_CORK", None):
        link.setsockopt(socket.IPPROTO_TCP, cork, 1)
    yield
    if cork and link.fileno() >= 0:
        link.setsockopt(socket.IPPROTO_TCP, cork, 0)
