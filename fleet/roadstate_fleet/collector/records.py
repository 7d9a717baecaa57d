"""Stores each record once, and keeps the latest state of each stream and site."""

from collections.abc import Callable, Iterator

import msgspec
from sqlalchemy import select

from roadstate_agent.contract.payloads import Record
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.alerts.episodes import Episodes
from roadstate_fleet.collector import gaps
from roadstate_fleet.collector.changed_rows import (
    ChangedRows,
    keep_online,
    mark_seen,
    unless_ahead,
)
from roadstate_fleet.collector.messages import Arrival, Arrivals, aside
from roadstate_fleet.queries.devices import CLOCK_WRONG_S
from roadstate_fleet.store import bulk, spans
from roadstate_fleet.store.records import Selection
from roadstate_fleet.store.schema import DeviceRow, JournalRow, SeriesRow, records

# Collectors store live records out of order by less than this.
REORDER_S = 60.0
LONGEST_VALIDITY_S = DAY_S

Repeats = list[tuple[JournalRow, list[Arrival]]]
Meanwhile = Callable[[], None] | None  # Called once the rows are made, and the work is the database's.


def store_records(changed: ChangedRows, episodes: Episodes, arrivals: Arrivals, meanwhile: Meanwhile) -> None:
    """Those that a device has sent, which also tell that it is there."""
    for (name, _), some in arrivals.items():
        _note_presence(changed.devices.get(name), some[-1], episodes)
    add_records(changed, arrivals, meanwhile)


def add_records(changed: ChangedRows, arrivals: Arrivals, meanwhile: Meanwhile = None) -> None:
    """The rows of their devices and journals must have been loaded."""
    changed.series.load(
        f"{device}/{stream}/{site}"
        for (device, _), some in arrivals.items()
        for stream, site in {(arrival[0].stream, arrival[0].site) for arrival in some}
    )
    repeats: Repeats = []
    bulk.insert(changed.connection, records, _new_rows(changed, arrivals, repeats, meanwhile))
    if repeats:
        changed.series.save()  # They are looked for by their series.
    for journal, repeated in repeats:
        _compare(changed, journal, repeated)


def _new_rows(
    changed: ChangedRows, arrivals: Arrivals, repeats: Repeats, meanwhile: Meanwhile
) -> Iterator[bulk.Values]:
    """Counts them as stored, and adds the other arrivals to `repeats`."""
    for (name, journal_name), some in arrivals.items():
        device, journal = changed.devices.get(name), changed.journal(name, journal_name)
        held = spans.loads(journal.held)
        top = spans.top(held)
        new: dict[int, Arrival] = {}
        repeated = []
        for arrival in some:
            seq = arrival[0].seq
            if seq in new or (seq <= top and spans.contains(held, seq)):
                repeated.append(arrival)
            else:
                new[seq] = arrival
        if repeated:
            repeats.append((journal, repeated))
        if new:
            seqs = sorted(new)
            yield from _add(changed, device, journal, [new[seq] for seq in seqs])
            held = spans.union(held, spans.of(seqs))
            journal.held = spans.dumps(held)
            device.stored += len(new)
            changed.counts["records"] += len(new)
            gaps.review(device, journal, held, some[-1][2].received)
    if meanwhile:
        meanwhile()


def _note_presence(device: DeviceRow, arrival: Arrival, episodes: Episodes) -> None:
    record, _, message, _ = arrival
    if device.said_online is None and record.task != VEHICLE_TASK:
        device.roadside = True
    if message.retained:
        mark_seen(device, record.time.timestamp(), message.received)
        return
    mark_seen(device, message.received, message.received)
    if device.said_online is not False:
        if device.online_until <= message.received:
            episodes.returned(device, message.received)
        keep_online(device, message.received)


def _add(
    changed: ChangedRows, device: DeviceRow, journal: JournalRow, arrivals: list[Arrival]
) -> Iterator[bulk.Values]:
    newest: dict[int, tuple[SeriesRow, Arrival]] = {}
    placed = {}
    stream = site = None
    for arrival in arrivals:
        record, body, message, _ = arrival
        if record.stream != stream or record.site != site:
            stream, site = record.stream, record.site
            series = changed.series.get(
                f"{device.name}/{stream}/{site}", device.name, stream, site, record.task
            )
        time, received = record.time.timestamp(), message.received
        yield journal.id, record.seq, series.id, time, received, record.event, body
        if time > received + CLOCK_WRONG_S:
            device.ahead_at = received
        if record.event:
            continue
        newest[series.id] = series, arrival
        if record.lat is not None and record.lon is not None:
            placed[series.id] = record
    for series, arrival in newest.values():
        if _is_newer(series, journal, arrival):
            _make_latest(series, journal, arrival)
            if position := placed.get(series.id):
                series.lat, series.lon = position.lat, position.lon


def _is_newer(series: SeriesRow, journal: JournalRow, arrival: Arrival) -> bool:
    """Goes by `seq`, or by the collector's clock, and only then by a device's clock that is not ahead."""
    record, _, message, is_live = arrival
    if series.body is None:
        return True
    if series.journal_id == journal.id:
        return record.seq > series.seq or (is_live and message.received > series.received + REORDER_S)
    return _known_at(arrival) >= unless_ahead(series.known_at, message.received)


def _known_at(arrival: Arrival) -> float:
    record, _, message, is_live = arrival
    if is_live:
        return message.received
    time = record.time.timestamp()
    return min(time, message.received) if time <= message.received + CLOCK_WRONG_S else 0.0


def _make_latest(series: SeriesRow, journal: JournalRow, arrival: Arrival) -> None:
    record, series.body, message, _ = arrival
    known_at = _known_at(arrival)
    series.known_at = max(known_at, unless_ahead(series.known_at, message.received))
    series.journal_id, series.seq, series.task = journal.id, record.seq, record.task
    series.state = record.state
    series.time, series.received = record.time.timestamp(), message.received
    series.fresh_until = min(series.time, known_at) + min(record.valid_for_s, LONGEST_VALIDITY_S)


def _compare(changed: ChangedRows, journal: JournalRow, repeated: list[Arrival]) -> None:
    """The first content stays. Other content under the same key is set aside, and flags the device."""
    stored = _stored_bodies(changed, journal, [record for record, *_ in repeated])
    for record, body, message, _ in repeated:
        first = stored.get(record.seq, body)  # Retention may have deleted it.
        if first == body or msgspec.json.decode(first) == msgspec.json.decode(body):
            changed.counts["duplicates"] += 1
        else:
            changed.devices.get(journal.device).conflicts += 1
            reason = f"{journal.key}/{record.seq} is already stored with other content"
            changed.set_aside.append(aside(message, body.encode(), "conflict", reason))


def _stored_bodies(changed: ChangedRows, journal: JournalRow, wanted: list[Record]) -> dict[int, str]:
    """By `seq`. A true repeat is found by its time; only for others is the device's whole index searched."""
    connection, times = changed.connection, {record.time.timestamp() for record in wanted}
    of_device = records.c.series_id.in_(Selection(devices=[journal.device]).series())
    query = select(records.c.seq, records.c.body).where(of_device, records.c.journal_id == journal.id)
    stored: dict[int, str] = {}
    for period in ([records.c.time.between(min(times), max(times))], []):
        if seqs := {record.seq for record in wanted} - stored.keys():
            stored.update(
                connection.execute(
                    query.where(*period, bulk.among(connection, records.c.seq + 0, seqs))
                ).all()
            )
    return stored
