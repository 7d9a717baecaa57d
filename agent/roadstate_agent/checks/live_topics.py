"""Asks the broker whether it would take a message, without any subscriber getting one.

At QoS 2 a broker answers a message at once, and may hold it back until the sender releases it. These are
never released, and end with the session. Mosquitto holds them; whether a broker does is first tried on
`check`. paho would release them, and drops the answer's reason, so after the login the answers are read here.
"""

import socket
import time
from typing import Any, BinaryIO

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from roadstate_agent.delivery.client import MQTT_5, Login

TIMEOUT_S = 5.0
ECHO_TIMEOUT_S = 2.0
UNRELEASED_AT_ONCE = 10  # Mosquitto allows a client 20.


def denied_of(topics: list[str], login: Login, client_id: str, check_topic: str) -> dict[str, str] | None:
    """The reason for each topic that is denied. None if this broker cannot be asked in that way."""
    denied = {}
    try:
        for at in range(0, len(topics), UNRELEASED_AT_ONCE):
            client, link = _log_in(login, client_id)
            with link, link.makefile("rb") as answers:
                link.settimeout(ECHO_TIMEOUT_S)
                client.subscribe(check_topic)
                client.publish(check_topic, b"{}", qos=2)
                client.publish(check_topic, b"")
                if _await(PacketTypes.PUBLISH, answers).endswith(b"{}"):
                    return None
                link.settimeout(TIMEOUT_S)
                for topic in topics[at : at + UNRELEASED_AT_ONCE]:
                    number = client.publish(topic, b"", qos=2).mid.to_bytes(2)
                    while (answer := _await(PacketTypes.PUBREC, answers))[:2] != number:
                        pass
                    reason = ReasonCode(PacketTypes.PUBREC, identifier=int.from_bytes(answer[2:3]))
                    if reason.is_failure:
                        denied[topic] = str(reason)
    except (OSError, ValueError):
        return None
    return denied


def _log_in(login: Login, client_id: str) -> tuple[Client, socket.socket]:
    client, told = login.client(client_id, MQTT_5), list[Any]()
    client.on_connect = lambda client, userdata, flags, reason, limits: told.append(limits)
    client.connect(*login.settings.address)
    deadline = time.monotonic() + TIMEOUT_S
    while not (told or client.loop(0.1) or time.monotonic() > deadline):
        pass
    if not isinstance(link := client.socket(), socket.socket):
        raise ConnectionError
    if not client.is_connected() or getattr(told[0], "MaximumQoS", 2) < 2:
        link.close()
        raise ConnectionError
    return client, link


def _await(kind: int, answers: BinaryIO) -> bytes:
    """The body of the next packet of that kind."""
    while header := answers.read(1):
        length = 0
        for shift in (0, 7, 14):
            length |= ((byte := int.from_bytes(answers.read(1))) & 127) << shift
            if byte < 128:
                break
        body = answers.read(length)
        if header[0] >> 4 == kind:
            return body
    raise ConnectionError
