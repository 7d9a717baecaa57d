"""Turns messages into checked records, statuses and results. Anything else is set aside, with the reason."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby, islice, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from roadstate_agent.contract import topics
from roadstate_agent.contract.payloads import PlainRecord, Record, Result, Status
from roadstate_fleet.store.schema import SetAsideRow

MAX_RECORD_BYTES = 16_000
MAX_BATCH_RECORDS = 2000  # More than fit in a message, unless they are not records.
MAX_NESTING = 12
EXCERPT_BYTES = 1000
PREFIX = f"{topics.ROOT}/"

_plain_record = msgspec.json.Decoder(PlainRecord).decode
_plain_records = msgspec.json.Decoder(list[PlainRecord]).decode
_any_record = msgspec.json.Decoder(Record).decode
_pieces = msgspec.json.Decoder(list[msgspec.Raw]).decode
_journal = attrgetter("journal")
UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError, zlib.error)


class Message(NamedTuple):
    """`retained` is also true of one that waited in the broker's queue: its age is unknown."""

    topic: str
    payload: bytes
    retained: bool
    received: float


# A record, its text as sent, the message that brought it, and whether it came live.
Arrival = tuple[Record, str, Message, bool]
Arrivals = dict[tuple[str, str], list[Arrival]]  # By device and journal.


class Report(NamedTuple):
    """A status or a result, checked and as it came."""

    device: str
    content: Status | Result
    fields: dict[str, Any]
    message: Message


class Oversized(ValueError):
    """A message or a record is over its limit."""


class Sorted:
    """A batch of messages, sorted by what they hold."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self.arrivals: Arrivals = defaultdict(list)
        self.reports: list[Report] = []
        self.set_aside: list[SetAsideRow] = []
        self.messages = 0
        self._names: set[str] = set()
        for message in messages:
            self.messages += 1
            try:
                self._sort(message)
            except UNREADABLE as error:
                self._refuse(message, message.payload, error)

    def _sort(self, message: Message) -> None:
        topic, payload, retained, _ = message
        if not payload:  # Somebody has cleared a retained message.
            return
        if len(payload) > topics.MAX_MESSAGE_BYTES:
            raise Oversized(f"more than {topics.MAX_MESSAGE_BYTES} bytes")
        device, _, leaf = topic.removeprefix(PREFIX).partition("/")
        self._check_name(device)
        if leaf.startswith((f"{topics.STATE}/", f"{topics.EVENT}/")):
            self._take_record(device, payload, message, live=not retained)
        elif leaf == topics.HISTORY:
            self._take_history(device, payload, message)
        elif leaf == topics.HISTORY_GZIP:
            self._take_history(device, _unzip(payload), message)
        elif leaf in (topics.STATUS, topics.RESULT):
            fields = _checked_json(payload)
            content: Any = msgspec.convert(fields, Status if leaf == topics.STATUS else Result)
            self.reports.append(Report(device, content, fields, message))
        else:
            raise ValueError("not a topic of the wire format")

    def _take_record(self, device: str, payload: bytes, message: Message, *, live: bool) -> None:
        if len(payload) > MAX_RECORD_BYTES:
            raise Oversized(f"a record of more than {MAX_RECORD_BYTES} bytes")
        try:
            record: Record = _plain_record(payload)
        except msgspec.ValidationError:
            record = _any_record(payload)
            _checked_json(payload)
        if b"\\u0000" in payload:
            _checked_json(payload)
        if record.device != device:
            raise ValueError("the record names another device than its topic")
        self._check_name(record.stream)
        self.arrivals[device, record.journal].append((record, payload.decode(), message, live))

    def _take_history(self, device: str, payload: bytes, message: Message) -> None:
        pieces = _pieces(payload)
        if len(pieces) > MAX_BATCH_RECORDS:
            raise Oversized(f"more than {MAX_BATCH_RECORDS} records")
        if records := self._if_all_plain(device, payload, pieces):
            arrivals = zip(records, map(str, pieces, repeat("utf-8")), repeat(message), repeat(False))
            for journal, run in groupby(records, _journal):
                self.arrivals[device, journal] += islice(arrivals, len(list(run)))
            return
        for body in map(bytes, pieces):  # One bad record must not cost its neighbours.
            try:
                self._take_record(device, body, message, live=False)
            except UNREADABLE as error:
                self._refuse(message, body, error)

    def _if_all_plain(
        self, device: str, payload: bytes, pieces: list[msgspec.Raw]
    ) -> list[PlainRecord] | None:
        if b"\\" in payload or max(map(len, pieces), default=0) > MAX_RECORD_BYTES:
            return None
        try:
            records = _plain_records(payload)
        except UNREADABLE:
            return None
        is_own = {record.device for record in records} == {device}
        return records if is_own and all(map(topics.is_name, {record.stream for record in records})) else None

    def _check_name(self, name: str) -> None:
        if name not in self._names:
            if not topics.is_name(name):
                raise ValueError("not a valid name for a device or a stream")
            self._names.add(name)

    def _refuse(self, message: Message, payload: bytes, error: Exception) -> None:
        kind = "oversized" if isinstance(error, Oversized) else "malformed"
        self.set_aside.append(aside(message, payload, kind, str(error)))


def aside(message: Message, payload: bytes, kind: str, reason: str) -> SetAsideRow:
    """What is kept of a message that was refused."""
    excerpt = payload[:EXCERPT_BYTES].decode(errors="replace")
    topic, reason, excerpt = (
        text[:EXCERPT_BYTES].replace("\0", "\ufffd") for text in (message.topic, reason, excerpt)
    )
    return SetAsideRow(message.received, topic, kind, reason, excerpt)


def _unzip(payload: bytes) -> bytes:
    unzipper = zlib.decompressobj(topics.GZIP)
    data = unzipper.decompress(payload, topics.MAX_MESSAGE_BYTES + 1)
    if len(data) > topics.MAX_MESSAGE_BYTES:
        raise Oversized(f"more than {topics.MAX_MESSAGE_BYTES} bytes when unpacked")
    if not unzipper.eof:
        raise ValueError("the gzip data is cut short")
    return data


def _checked_json(payload: bytes) -> Any:
    """Refuses what a later reader would choke on: deep nesting, and NUL, which PostgreSQL cannot hold."""
    whole = msgspec.json.decode(payload)
    level = [whole]
    for _ in range(MAX_NESTING):
        deeper: list[Any] = []
        for value in level:
            if type(value) is str and "\0" in value:
                raise ValueError("text with a NUL character")
            if type(value) is dict:
                deeper += [*value, *value.values()]
            elif type(value) is list:
                deeper += value
        if not (level := deeper):
            return whole
    raise ValueError(f"nested more than {MAX_NESTING} deep")
