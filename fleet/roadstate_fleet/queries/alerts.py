"""Alerts, one for each episode: the active ones first, and then the latest."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, func, select

from roadstate_agent.contract.records import Record, format_time
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.schema import AlertRow, alerts, devices

QUEUE, FAULT, SILENCE, OUTAGE = KINDS = ("queue", "fault", "silence", "outage")
NO_DATA, NO_FIX = RECEIVER_FAULTS = ("no_data", "no_fix")
LATE_S = 600
LOST_SIGHT = "the queue can no longer be seen"
# What it is, and the words for its start and its end.
WORDS = {
    QUEUE: ("a queue", "a queue has started", "the queue has ended"),
    FAULT: ("a failed detector", "a detector has failed", "the detector has recovered"),
    SILENCE: ("a silent unit", "the unit has fallen silent", "the unit is back"),
    OUTAGE: (
        "no link to the broker",
        "the fleet cannot reach its broker",
        "the fleet reaches its broker again",
    ),
}
VEHICLE_WORDS = {
    NO_DATA: ("a dead receiver", "the receiver sends nothing", "the receiver works again"),
    NO_FIX: ("a receiver with no fix", "the receiver has lost its fix", "the receiver has a fix again"),
    "lost_link": ("a lost link", "the link was lost on the road", "the link is back"),
}


@dataclass(frozen=True, slots=True)
class Alert:
    """One episode, from its start to its end."""

    id: int
    kind: str  # One of KINDS.
    started: float
    ended: float | None
    duration_s: float  # So far, if it is active.
    active: bool
    unseen: bool  # If active, its unit is offline. If not, nobody saw it end.
    device: str  # Empty for an outage.
    label: str | None
    stream: str | None
    site: str | None
    lane: int | str | None
    reason: str | None
    what: str
    text: str
    acknowledged: float | None
    note: str
    record: Record | None  # The one that started it.
    time: float  # When the fleet learnt of it.
    event: str  # The kind with `_start`, or once it is over with `_end`.


def list_alerts(
    database: Database,
    *,
    before_id: int | None = None,
    offset: int = 0,
    limit: int = 200,
    now: float | None = None,
    **filters: Any,
) -> list[Alert]:
    """Takes the filters of `count_alerts`. With `before_id`, goes by id alone, which suits paging."""
    now = time.time() if now is None else now
    query = select(alerts, devices.c.label, devices.c.online_until).where(*_conditions(**filters))
    query = query.outerjoin_from(alerts, devices, devices.c.name == alerts.c.device)
    latest = query.order_by(alerts.c.started.desc(), alerts.c.id.desc())
    # As two queries, since each then follows an index. `+ 0` keeps the second on that of the starts.
    parts = [latest.where(alerts.c.ended.is_(None)), latest.where((alerts.c.ended + 0).is_not(None))]
    if before_id is not None:
        parts = [query.where(alerts.c.id < before_id).order_by(alerts.c.id.desc())]
    rows: list[Any] = []
    with database.read() as connection:
        for part in parts[: 1 if filters.get("active_only") else None]:
            rows += connection.execute(part.limit(offset + limit - len(rows)))
    return [
        alert_of(AlertRow(*values), label=label, now=now, is_online=(online_until or 0) > now)
        for *values, label, online_until in rows[offset:]
    ]


def count_alerts(database: Database, **filters: Any) -> int:
    """Filters: `device`, `kind`, `active_only`, and `since` and `until`, which an episode must overlap."""
    with database.read() as connection:
        return connection.execute(select(func.count()).where(*_conditions(**filters))).scalar_one()


def _conditions(
    *,
    device: str | None = None,
    kind: str | None = None,
    active_only: bool = False,
    since: float | None = None,
    until: float | None = None,
) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = [~alerts.c.pending]
    conditions += [alerts.c[key] == value for key, value in (("device", device), ("kind", kind)) if value]
    if active_only:
        conditions.append(alerts.c.ended.is_(None))
    if since is not None:
        conditions.append(alerts.c.ended.is_(None) | (alerts.c.ended >= since))
    if until is not None:
        conditions.append(alerts.c.started < until)
    return conditions


def duration_in_words(seconds: float) -> str:
    """In the largest unit of which it has two."""
    for unit, size in (("d", DAY_S), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def alert_of(row: AlertRow, *, label: str | None, now: float, is_online: bool = True) -> Alert:
    """A row, with its words."""
    record = msgspec.json.decode(row.body) if row.body else {}
    stream, site, lane = map(record.get, ("stream", "site", "lane"))
    is_active = row.ended is None
    is_unseen = row.kind in (QUEUE, FAULT) and not is_online if is_active else row.unseen
    if row.reason in VEHICLE_WORDS and row.kind != QUEUE and record.get("task", VEHICLE_TASK) == VEHICLE_TASK:
        (what, start, end), reason = VEHICLE_WORDS[row.reason], None
    else:
        (what, start, end), reason = WORDS[row.kind], row.reason
    said = start if is_active else end
    if is_unseen and row.kind == QUEUE:
        said = (
            "there was a queue, which cannot be seen while the unit is offline" if is_active else LOST_SIGHT
        )
    elif is_unseen and not is_active:
        said = "the fault can no longer be seen"
    name = f"{label} ({row.device})" if label else row.device
    where = ", ".join(filter(None, [name, site or stream, lane and f"lane {lane}"]))
    text = (f"{where}: {said}" if where else said) + (f" ({reason})" if reason else "")
    if is_active and record and row.started < row.received - LATE_S - record.get("valid_for_s", 0):
        text += f", by the device's clock at {format_time(row.started)}"
    return Alert(
        id=row.id,
        kind=row.kind,
        started=row.started,
        ended=row.ended,
        duration_s=max((now if row.ended is None else row.ended) - row.started, 0),
        active=is_active,
        unseen=is_unseen,
        device=row.device,
        label=label,
        stream=stream,
        site=site,
        lane=lane,
        reason=row.reason,
        what=what + (f" ({reason.replace('_', ' ')})" if reason and row.kind == FAULT else ""),
        text=text,
        acknowledged=row.acknowledged,
        note=row.note,
        record=record or None,
        time=row.received,
        event=f"{row.kind}_{'start' if is_active else 'end'}",
    )
