"""What a status says about its device: whether it is online, its health, and what it has sent."""

import msgspec
from sqlalchemy import delete

from roadstate_agent.contract.payloads import Status
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_fleet.alerts.episodes import Episodes
from roadstate_fleet.collector import gaps
from roadstate_fleet.collector.changed_rows import (
    MISSED_HEARTBEATS,
    ChangedRows,
    keep_online,
    mark_seen,
)
from roadstate_fleet.collector.messages import Message, Report
from roadstate_fleet.queries.devices import CLOCK_WRONG_S
from roadstate_fleet.store import bulk
from roadstate_fleet.store.schema import DeviceRow, StatusRow, places

SESSIONS_REMEMBERED = 8


def take_status(changed: ChangedRows, episodes: Episodes, report: Report, status: Status) -> bool:
    """Says whether the status is current: not a late will, or one that a later session has overtaken."""
    device, row, message = (
        changed.devices.get(report.device),
        changed.statuses.get(report.device),
        report.message,
    )
    for listed in status.ranges:
        journal = changed.journal(device.name, listed.journal)
        gaps.take_range(device, journal, listed, status.session, message.received)
    if message.retained and message.payload.decode() == row.body:
        return False  # The broker repeats it to every new connection, however long the device has been dead.
    session_before = row.sessions
    if not _follow_session(device, row, status, message):
        return False
    is_will = not status.online and report.fields.keys() <= {"online", "session"}
    if not is_will:
        _describe(changed, device, row, status, message)
    heard_at = _when_sent(row, status, message)
    if not status.online:
        device.online_until = min(device.online_until, message.received)
    elif heard_at and heard_at + MISSED_HEARTBEATS * device.heartbeat_s > message.received:
        is_new_session = _latest(session_before) != status.session
        if is_new_session or device.online_until <= message.received:
            episodes.returned(device, heard_at)
        if not (is_new_session or device.watched or device.roadside or message.retained):
            episodes.was_cut_off(device, device.online_until)
        keep_online(device, heard_at)
    elif device.said_online is None or (heard_at or 0) > (device.last_seen or 0):
        device.watched = True  # It came and went while nobody listened.
    device.said_online = status.online
    if heard_at and not is_will:
        mark_seen(device, heard_at, message.received)
    return True


def _when_sent(row: StatusRow, status: Status, message: Message) -> float | None:
    """A retained status may be of any age. Only its own clock tells, and not if that is ahead."""
    if not (message.retained and status.clock):
        return message.received
    sent_at = status.clock.timestamp() - (row.clock_error_s or 0)
    return min(sent_at, message.received) if sent_at <= message.received + CLOCK_WRONG_S else None


def _latest(sessions: str) -> str | None:
    return next((session for session, _ in reversed(msgspec.json.decode(sessions))), None)


def _follow_session(device: DeviceRow, row: StatusRow, status: Status, message: Message) -> bool:
    """A session that speaks again after its successor has spoken is a second device."""
    if status.session is None:
        return True
    uptimes = dict(msgspec.json.decode(row.sessions))
    latest = next(reversed(uptimes), status.session)
    if status.session != latest:
        # A retained will of a session that was never seen is the last word of a run while nobody listened.
        if not status.online and (status.session in uptimes or not (message.retained or status.clock)):
            return False
        if status.session in uptimes:
            before = uptimes[status.session]
            if message.retained or (before is not None and (status.uptime_s or 0) <= before):
                return False
            device.twin_at = message.received
    before = uptimes.pop(status.session, None)
    uptimes[status.session] = max((up for up in (before, status.uptime_s) if up is not None), default=None)
    row.sessions = msgspec.json.encode(list(uptimes.items())[-SESSIONS_REMEMBERED:]).decode()
    return True


def _describe(
    changed: ChangedRows, device: DeviceRow, row: StatusRow, status: Status, message: Message
) -> None:
    streams = status.streams
    tasks = {stream.task for stream in streams.values() if stream.task}
    problems = [status.problem] if status.problem else []
    problems += [
        f"{name}: {stream.problem or 'not connected'}"
        for name, stream in streams.items()
        if stream.problem or (status.online and not stream.connected)
    ]
    device.heartbeat_s, device.data_saver = status.heartbeat_s, status.data_saver
    device.roadside = bool(tasks - {VEHICLE_TASK}) if tasks else device.roadside
    row.received, row.body, row.version = message.received, message.payload.decode(), status.version
    row.tasks = " ".join(sorted(tasks))
    row.models = " ".join(sorted({stream.model for stream in streams.values() if stream.model}))
    row.problem, row.backlog = "; ".join(problems) or None, status.backlog
    if status.clock and not message.retained:
        row.clock_error_s = status.clock.timestamp() - message.received
    positions = [
        (device.name, name, site, *point)
        for name, stream in streams.items()
        for site, point in {"": stream.position, **stream.positions}.items()
        if point
    ]
    if (listed := msgspec.json.encode(positions).decode()) != row.places:
        row.places = listed
        changed.connection.execute(delete(places).where(places.c.device == device.name))
        bulk.insert(changed.connection, places, positions)
