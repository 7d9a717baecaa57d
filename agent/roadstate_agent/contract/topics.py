"""Topics, names and limits of the wire format, shared by the agent and the fleet."""

import re

from roadstate_agent.contract.records import Record
from roadstate_agent.support.errors import UserError

ROOT = "roadstate/v1"
STATE = "state"
EVENT = "event"
HISTORY = "history"
HISTORY_GZIP = "history/gzip"
STATUS = "status"
COMMAND = "command"
RESULT = "command/result"
CHECK = "check"  # Only for `roadstate check`, to see whether the broker retains.

# The fleet sends commands, and clears the retained topics of a device that has left.
FLEET_WRITES = tuple(f"{ROOT}/+/{leaf}" for leaf in (COMMAND, f"{STATE}/#", STATUS))

GZIP = 31  # As zlib's `wbits`.
MAX_BATCH_BYTES = 100_000
MAX_MESSAGE_BYTES = 128_000
MAX_NAME_LENGTH = 64
MAX_REPLAY_RANGES = 1000

# Brokers close the connection on control characters and Unicode's non-characters in a topic.
_NOT_IN_NAMES = re.compile(r"[/+#]|[^ -~\xa0-\ud7ff\ue000-\ufdcf\ufdf0-\ufffd]")


def is_name(name: str) -> bool:
    """Whether it can be one level of a topic."""
    return 0 < len(name) <= MAX_NAME_LENGTH and not _NOT_IN_NAMES.search(name)


def check_name(name: str, *, kind: str) -> None:
    """Refuses what cannot be one level of a topic, naming the character at fault."""
    if found := _NOT_IN_NAMES.search(name):
        cause = "an emoji or another character beyond U+FFFF" if found[0] > "\uffff" else repr(found[0])
        raise UserError(f"{name!r} cannot name a {kind}: it is part of an MQTT topic, so leave out {cause}")
    if not is_name(name):
        raise UserError(f"{name!r} cannot name a {kind}: a name has 1 to {MAX_NAME_LENGTH} characters")


def topic(device: str, leaf: str) -> str:
    """One of a device's topics."""
    return f"{ROOT}/{device}/{leaf}"


def leaf_for(record: Record) -> str:
    """Where a live record goes, under its device. A site's name stays one level whatever it holds."""
    if "event" in record:
        return f"{EVENT}/{record['stream']}"
    if "site" in record:
        site = _NOT_IN_NAMES.sub(lambda match: f"%{ord(match[0]):02X}", record["site"])
        return f"{STATE}/{record['stream']}/{site}"
    return f"{STATE}/{record['stream']}"
