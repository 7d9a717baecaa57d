"""One MQTT connection with a clean session, driven by the event loop.

paho has no thread here and queues nothing beyond the messages in flight. When anything goes wrong the
connection is thrown away whole, and what it had not delivered is sent again from the journal.
"""

import asyncio
import contextlib
import socket
import ssl
import threading
from collections.abc import Callable
from typing import Any, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from roadstate_agent.delivery.client import MQTT_5, VERSIONS_TO_TRY, Login

CONNACK_TIMEOUT_S = 5.0
ACK_TIMEOUT_S = 30.0
MAX_IN_FLIGHT = 20
MAX_PACKET_BYTES = 256_000
UNSUPPORTED_VERSION = 0x84

# Called with None when the broker took the message, or with its reason for refusing it.
OnAck = Callable[[str | None], None]


class NoAnswer(ConnectionError):
    """The broker was reached, but does not speak this version of MQTT."""


class Connection:
    """Made by `open`. `closed` gives the reason for its end."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._descriptor = -1
        self._in_flight: dict[int, OnAck] = {}
        self._window = MAX_IN_FLIGHT
        self._progress_at = 0.0
        self._is_writing = False
        self.may_retain = True
        self._accepted: asyncio.Future[ReasonCode | None] = self._loop.create_future()
        self.closed: asyncio.Future[str] = self._loop.create_future()
        self.on_message: Callable[[MQTTMessage], None] = lambda message: None
        self.on_room: Callable[[], None] = lambda: None

    @classmethod
    async def open(cls, login: Login, client_id: str, will: tuple[str, bytes] | None = None) -> Self:
        """Raises an OSError that says why not. Falls back to 3.1.1 if the broker will not speak 5."""
        first, *fallback = VERSIONS_TO_TRY[login.settings.version]
        try:
            return await cls._open(login, client_id, will, first)
        except NoAnswer:
            if not fallback:
                raise
        return await cls._open(login, client_id, will, fallback[0])

    @classmethod
    async def _open(
        cls, login: Login, client_id: str, will: tuple[str, bytes] | None, version: MQTTProtocolVersion
    ) -> Self:
        client = login.client(client_id, version)
        client.max_inflight_messages = MAX_IN_FLIGHT
        if will:
            client.will_set(*will, qos=1, retain=True)
        limits: Any = None
        if version == MQTT_5:  # paho would hold a message of any size in memory.
            limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            limits.MaximumPacketSize = MAX_PACKET_BYTES
        settings = login.settings
        await _in_thread(lambda: client.connect(*settings.address, settings.keepalive_s, properties=limits))
        connection = cls(client)
        try:
            await connection._await_acceptance()
        except BaseException:
            connection.abort("not accepted")
            raise
        return connection

    @property
    def is_version_5(self) -> bool:
        """Else it is 3.1.1."""
        return self._client.protocol == MQTT_5

    @property
    def has_room(self) -> bool:
        """Whether another message may be published now."""
        return len(self._in_flight) < self._window and not self.closed.done()

    @property
    def is_idle(self) -> bool:
        """Whether everything has been acknowledged."""
        return not self._in_flight

    def publish(self, topic: str, payload: bytes, on_ack: OnAck, *, retain: bool = False) -> None:
        """At QoS 1."""
        if not self._in_flight:
            self._progress_at = self._loop.time()
        message = self._client.publish(topic, payload, qos=1, retain=retain)
        self._in_flight[message.mid] = on_ack
        if message.rc:
            self.abort(f"publishing failed ({message.rc.name})")
        self._watch_writes()

    def subscribe(self, topic: str, *, with_retained: bool = False) -> None:
        """Under version 5 it asks not to get this client's own messages, but not every broker obeys."""
        if self.is_version_5 and not with_retained:
            options = SubscribeOptions(1, noLocal=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
            self._client.subscribe(topic, options=options)
        else:
            self._client.subscribe(topic, 1)
        self._watch_writes()

    def tick(self) -> None:
        """Keeps the link alive, and drops one that has stalled or gone half-open."""
        if self._in_flight and self._loop.time() - self._progress_at > ACK_TIMEOUT_S:
            self.abort(f"the broker acknowledged nothing for {ACK_TIMEOUT_S:g} s")
        self._drive(self._client.loop_misc)

    def disconnect(self) -> None:
        """Leaves politely, so that the broker does not publish the will."""
        self._drive(self._client.disconnect)
        self.abort("disconnected")

    def abort(self, reason: str) -> None:
        """Hangs up, so that the broker publishes the will."""
        self._unwatch()
        if link := self._client.socket():
            link.close()
        if not self.closed.done():
            self.closed.set_result(reason)
        if not self._accepted.done():
            self._accepted.set_result(None)

    async def _await_acceptance(self) -> None:
        client = self._client
        link = client.socket()
        if not isinstance(link, socket.socket):
            raise ConnectionError("the broker closed the connection")
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._descriptor = link.fileno()
        client.on_connect = self._on_connect
        client.on_publish = self._on_publish
        client.on_message = lambda client, userdata, message: self.on_message(message)
        client.on_socket_close = lambda client, userdata, link: self._unwatch()
        client.on_disconnect = lambda client, userdata, flags, reason, properties: self.abort(
            f"the connection was lost ({reason})"
        )
        self._loop.add_reader(self._descriptor, self._read)
        self._watch_writes()
        await asyncio.wait([self._accepted], timeout=CONNACK_TIMEOUT_S)
        reason = self._accepted.result() if self._accepted.done() else None
        if reason is None or reason.value == UNSUPPORTED_VERSION:
            raise NoAnswer("the broker did not accept the connection; does it need TLS or a certificate?")
        if reason.is_failure:
            raise ConnectionRefusedError(f"the broker refused the login: {reason}")

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason: ReasonCode, limits: Any) -> None:
        self.may_retain = bool(getattr(limits, "RetainAvailable", True))
        self._window = min(MAX_IN_FLIGHT, getattr(limits, "ReceiveMaximum", MAX_IN_FLIGHT))
        if not self._accepted.done():
            self._accepted.set_result(reason)

    def _on_publish(self, client: Client, userdata: Any, mid: int, reason: ReasonCode, _: Any) -> None:
        self._progress_at = self._loop.time()
        self._in_flight.pop(mid)(str(reason) if reason.is_failure else None)

    def _read(self) -> None:
        self._drive(self._client.loop_read)
        link = self._client.socket()
        # TLS may hold decrypted bytes that the socket will not announce again.
        while isinstance(link, ssl.SSLSocket) and not self.closed.done() and link.pending():
            self._drive(self._client.loop_read)
        self.on_room()

    def _drive(self, step: Callable[[], object]) -> None:
        if self.closed.done():
            return
        try:
            step()
        except Exception as error:  # A malformed packet, or a callback's fault: start afresh.
            self.abort(f"the connection failed ({error!r})")
        self._watch_writes()

    def _watch_writes(self) -> None:
        wanted = self._descriptor >= 0 and self._client.want_write()
        if wanted and not self._is_writing:
            self._loop.add_writer(self._descriptor, self._drive, self._client.loop_write)
        elif self._is_writing and not wanted:
            self._loop.remove_writer(self._descriptor)
        self._is_writing = wanted

    def _unwatch(self) -> None:
        if self._descriptor >= 0:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
        self._descriptor, self._is_writing = -1, False


async def _in_thread(work: Callable[[], object]) -> None:
    """paho's name look-up and handshakes block. Unlike an executor's, a daemon thread never delays exit."""
    loop = asyncio.get_running_loop()
    finished = asyncio.Event()
    errors: list[Exception] = []

    def run() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)
        with contextlib.suppress(RuntimeError):  # The agent has stopped meanwhile.
            loop.call_soon_threadsafe(finished.set)

    threading.Thread(target=run, daemon=True).start()
    await finished.wait()
    if errors:
        raise errors[0] if isinstance(errors[0], OSError) else ConnectionError(str(errors[0]))
