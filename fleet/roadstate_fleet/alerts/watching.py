"""The alerts that time decides, and not a record: silences, outages, and what is left after a restart.

`horizon` is the moment up to which everything that the collectors received is stored.
"""

from itertools import takewhile
from typing import Any

from msgspec import json
from sqlalchemy import exists, func, select, update

from roadstate_agent.contract.payloads import Record
from roadstate_agent.contract.records import UNKNOWN
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_fleet.alerts import marks
from roadstate_fleet.alerts.book import AlertBook, lane_of
from roadstate_fleet.alerts.episodes import LONGEST_UNSEEN_S, Episodes, is_brief
from roadstate_fleet.queries.alerts import FAULT, OUTAGE, QUEUE, SILENCE
from roadstate_fleet.queries.devices import CLOCK_WRONG_S, COLLECTOR_GONE_AFTER_S
from roadstate_fleet.store import bulk, spans
from roadstate_fleet.store.schema import (
    AlertRow,
    SeriesRow,
    alerts,
    collectors,
    devices,
    journals,
    records,
    series,
    statuses,
)

# Time for the end of an episode to follow its start out of a queue: usually, and when a device is behind.
SETTLE_S = 3.0
PATIENCE_S = 600.0
# A vehicle that goes quiet above this speed was not switched off. Its last record can be 10 s old.
MOVING_KMH = 15.0
LAST_RECORD_WITHIN_S = 35.0
# A broker that shuts down sends its clients' wills just before it goes.
WILLS_OF_SHUTDOWN_S = 5.0
CLEAR_RECORDS = 3  # As many as an agent itself needs to end an episode.
RECORDS_LOOKED_AT = 300
QUEUED_STATES = ("congested", "near", "over", "heavy", "jam")

_is_active = alerts.c.ended.is_(None)


def notice_outage(book: AlertBook, now: float, *, after_s: float) -> None:
    """One alert stands for a broker that no collector can reach. Its devices are not blamed."""
    connection = book.connection
    is_reached = connection.scalar(select(func.count()).where(collectors.c.problem.is_(None)))
    row = next(iter(book.load(_is_active, alerts.c.kind == OUTAGE)), None)
    if row and row.pending and (is_reached or abs(now - row.checked) > COLLECTOR_GONE_AFTER_S):
        book.drop(row)
    elif row and is_reached:
        book.end(row, now, now)
    elif not is_reached:
        if not row:
            row = book.begin(OUTAGE, "", now, now)
            just_gone = devices.c.watched & (devices.c.online_until > now - WILLS_OF_SHUTDOWN_S)
            connection.execute(
                update(devices).where(just_gone, ~devices.c.said_online).values(said_online=None)
            )
        row.checked = now
        if row.pending and now - row.started >= after_s:
            book.announce(row, now)


def end_unwatched_outage(book: AlertBook, now: float) -> None:
    """With no collector left, nobody is trying the broker, and nobody would end the alert."""
    is_running = collectors.c.seen > now - COLLECTOR_GONE_AFTER_S
    for row in book.load(_is_active, alerts.c.kind == OUTAGE, ~exists().where(is_running)):
        if row.pending:
            book.drop(row)
        else:
            row.unseen = True
            book.end(row, row.checked, now)


def notice_silence(book: AlertBook, since: float, now: float) -> None:
    """Deals with devices that have been offline from before `since`. A standing vehicle is merely off."""
    connection = book.connection
    gone = devices.c.watched & (devices.c.online_until <= since)
    query = select(devices, statuses.c.body).outerjoin(statuses, statuses.c.device == devices.c.name)
    if not (left := connection.execute(query.where(gone)).all()):
        return
    connection.execute(update(devices).where(gone).values(watched=False))
    of_them = bulk.among(connection, alerts.c.device, [device.name for device in left])
    active = book.load(_is_active, of_them)
    silent = {row.device for row in active if row.kind == SILENCE}
    vehicles = {device.name: device for device in left if not device.roadside}
    moving = _moving(book, vehicles)
    for row in active:
        if row.kind == QUEUE and row.device in vehicles:
            row.unseen = True
            book.end(row, vehicles[row.device].last_seen or now, now)
    for device in left:
        if (
            (device.roadside or device.name in moving)
            and device.retired is None
            and device.name not in silent
        ):
            went_at = device.online_until if device.said_online is False else device.last_seen
            row = book.begin(SILENCE, device.name, went_at or now, now)
            row.reason = None if device.roadside else "lost_link"
            book.announce(row, now)


def _moving(book: AlertBook, vehicles: dict[str, Any]) -> set[str]:
    """Those that were at speed when last heard, and did not say that they were stopping."""
    of_them = bulk.among(book.connection, series.c.device, vehicles)
    return {
        row.device
        for row in book.connection.execute(select(series).where(of_them, series.c.body.is_not(None)))
        if (json.decode(row.body, type=Record).speed_kmh or 0) >= MOVING_KMH
        and row.known_at > ((vehicle := vehicles[row.device]).last_seen or 0) - LAST_RECORD_WITHIN_S
        and not vehicle.data_saver  # It sends no record while its state stays the same.
        and json.decode(vehicle.body or "{}").get("online") is not False
    }


def settle(episodes: Episodes, horizon: float, now: float) -> None:
    """Announces what backlog has started and not ended, and ends what a restarted agent shows to be over."""
    book = episodes.book
    is_restarted = (series.c.journal_id != alerts.c.journal_id) & (series.c.received != alerts.c.checked)
    # A sensor that an online device no longer speaks of has been taken out of its configuration.
    is_quiet = ((alerts.c.kind == QUEUE) | statuses.c.problem.is_(None)) & (devices.c.online_until > now)
    quiet_since = horizon - 2 * LONGEST_UNSEEN_S
    is_quiet &= (series.c.received < quiet_since) & (alerts.c.received < quiet_since)
    is_quiet &= devices.c.back_at < horizon - PATIENCE_S
    is_due = (alerts.c.pending & ~alerts.c.received.between(horizon - SETTLE_S, now + CLOCK_WRONG_S)) | (
        ~alerts.c.pending & is_restarted
    )
    is_due &= (
        (series.c.task != VEHICLE_TASK) | (alerts.c.kind == QUEUE) | (series.c.received != alerts.c.checked)
    )
    is_behind = (devices.c.missing > 0) | (func.coalesce(statuses.c.backlog, 0) > 0)
    query = (
        select(alerts.c.id, is_quiet, is_behind, devices.c.data_saver, devices.c.online_until > now, series)
        .join_from(alerts, series, series.c.id == alerts.c.series_id)
        .join(devices, devices.c.name == alerts.c.device)
        .outerjoin(statuses, statuses.c.device == alerts.c.device)
        .where(_is_active, is_due | is_quiet)
    )
    for number, quiet, behind, is_saving, is_online, *values in book.connection.execute(query).all():
        (row,), sensor = book.load(alerts.c.id == number), SeriesRow(*values)
        may_wait = is_online and not is_saving and (not row.pending or abs(now - row.received) < PATIENCE_S)
        if may_wait and (behind or _has_holes(book, row, sensor)):
            continue
        if quiet:
            row.unseen = True
            book.end(row, max(sensor.known_at, row.started), now)
        elif sensor.journal_id != row.journal_id and (sensor.task, row.kind) != (VEHICLE_TASK, FAULT):
            _end_if_clear(episodes, row, sensor, now)
        row.checked = sensor.received
        holding = sorted(marks.loads(row.marks), key=lambda mark: mark.time)
        if row.pending and row.ended is None and not is_brief(row.reason, marks.Episode(holding)):
            book.announce(row, now)


def _has_holes(book: AlertBook, row: AlertRow, sensor: SeriesRow) -> bool:
    """Whether records since the alert's start are still to come, though no status has told of them yet."""
    last = max(marks.loads(row.marks), key=lambda mark: (mark.journal == row.journal_id, mark.seq))
    query = select(journals).where(journals.c.id.in_([last.journal, sensor.journal_id]))
    for journal in book.connection.execute(query).all():
        settled = spans.union(spans.loads(journal.held), spans.loads(journal.gone))
        if settled and settled[-1][0] > (last.seq if journal.id == last.journal else 1):
            return True
    return False


def _end_if_clear(episodes: Episodes, row: AlertRow, sensor: SeriesRow, now: float) -> None:
    """An agent that has forgotten an episode will never end it, so its states have to."""
    book = episodes.book
    query = select(records).where(records.c.series_id == sensor.id, records.c.event.is_(None))
    latest = book.connection.execute(query.order_by(records.c.time.desc()).limit(RECORDS_LOOKED_AT)).all()
    since_restart = sorted(
        (each for each in latest if each.journal_id == sensor.journal_id), key=lambda r: -r.seq
    )
    confirmed = book.load(
        _is_active, alerts.c.series_id == sensor.id, alerts.c.journal_id == sensor.journal_id
    )
    other_lanes = sum(lane_of(other) is not None for other in confirmed)

    def is_clear(stored: Any) -> bool:
        state = json.decode(stored.body)
        if row.kind == QUEUE:
            return state["state"] not in QUEUED_STATES
        lanes, working = state.get("lanes"), state.get("lanes_ok")
        lanes_out = lanes - working if type(lanes) is type(working) is int else 0
        return state["state"] != UNKNOWN and (lane_of(row) is None or lanes_out <= other_lanes)

    if len(clear := list(takewhile(is_clear, since_restart))) < CLEAR_RECORDS:
        return
    record = json.decode(clear[-1].body, type=Record)
    end = episodes.mark(sensor, sensor.journal_id, record, clear[-1].received, holds=False)
    end.unseen = record.state == UNKNOWN
    if row.kind == QUEUE and len(clear) == len(since_restart):
        last = episodes.last_seen(sensor, row.journal_id or 0)
        end = last if last and end.time - last.time > LONGEST_UNSEEN_S else end
    episodes.take(sensor, {(row.kind, lane_of(row)): [end]}, now)
