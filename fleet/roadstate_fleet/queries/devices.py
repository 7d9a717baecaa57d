"""The device table, and one device."""

import time
from dataclasses import dataclass
from itertools import compress
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, case, exists, func, literal, or_, select

from roadstate_agent.contract.records import CODES, UNKNOWN
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.support.errors import UserError, suggest
from roadstate_fleet.queries.rows import bulk_rows
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.schema import collectors, devices, series, statuses

TWIN_SHOWN_S = 3600.0
AHEAD_SHOWN_S = DAY_S
CLOCK_WRONG_S = 120.0
COLLECTOR_GONE_AFTER_S = 20.0
REJOIN_S = 15.0  # Agents try a broker that was away at least every 10 s.
HEARTBEAT_GRACE_S = 60.0
QUIET_S = case((devices.c.data_saver, devices.c.heartbeat_s + HEARTBEAT_GRACE_S), else_=0.0)
MAX_SEARCH_WORDS = 10
DEVICES_SUGGESTED = 20
FLAGS = {
    "twin": "two devices use this name",
    "conflict": "a record came again with other content",
    "clock": "its clock is wrong",
}
# From the least to the most worth a look.
STATES = ("parked", UNKNOWN, *sorted(CODES, key=CODES.__getitem__))
SORTS = (
    *("name", "online", "link", "state", "last_seen", "backlog", "stored", "missing", "lost"),
    *("problem", "models", "wanted_models", "tasks", "version"),
)
SEARCHED = ("name", "label", "link", "tasks", "models", "wanted_models", "version", "problem")


@dataclass(slots=True)
class Device:
    """A row of the device table."""

    name: str
    label: str | None  # Its display name.
    online: bool
    link: str  # "online", "silent", "off" for a vehicle, or "unknown" while the fleet itself cannot listen.
    state: str | None  # The worst of those of its sites that still describe the present.
    roadside: bool  # Otherwise it is a vehicle, for which being offline is no fault.
    retired: float | None
    last_seen: float | None
    backlog: int  # Waiting on the device, by its last status.
    stored: int
    missing: int  # Sent but not stored; the fleet asks for these.
    lost: int  # The device no longer has them.
    conflicts: int
    problem: str | None  # Of the journal and the sensors, in words. None is healthy.
    tasks: list[str]
    models: list[str]
    wanted_models: list[str]  # What the pushes say that it should run. Empty if there is none.
    version: str | None
    data_saver: bool
    clock_error_s: float | None
    flags: list[str]  # Keys of FLAGS.
    health: str | None  # The problem and the flags, in words.


@dataclass(frozen=True, slots=True)
class DevicePage:
    """Some of the devices that match."""

    devices: list[Device]
    total: int  # Of all that match.


def list_devices(
    database: Database,
    *,
    search: str = "",
    troubled_only: bool = False,
    link: str | None = None,
    state: str | None = None,
    retired: bool = False,
    sort: str = "name",
    descending: bool = False,
    offset: int = 0,
    limit: int | None = None,
    now: float | None = None,
) -> DevicePage:
    """Every word of `search` must occur in the text that a row shows. `retired` lists only the retired."""
    now = time.time() if now is None else now
    if sort not in SORTS:
        raise UserError(f"cannot sort by '{sort}'; {suggest(sort, SORTS)}")
    query = _devices(now).where(devices.c.retired.is_not(None) if retired else devices.c.retired.is_(None))
    shown = query.selected_columns
    for word in search.replace("\0", " ").split()[:MAX_SEARCH_WORDS]:
        query = query.where(_shows(shown, word[:200]))
    if troubled_only:
        query = query.where(is_troubled(now))
    if link:
        query = query.where(shown.link == link)
    if state:
        query = query.where(shown.state == (STATES.index(state) if state in STATES else -1))
    key = func.coalesce(shown.label, shown.name) if sort == "name" else shown[sort]
    order = key.desc().nulls_last() if descending else key.asc().nulls_first()
    names = query.with_only_columns(devices.c.name, maintain_column_froms=True)
    with database.read() as connection:
        total = connection.execute(select(func.count()).select_from(names.subquery())).scalar_one()
        page = query.order_by(order, devices.c.name).offset(offset).limit(limit)
        return DevicePage(_fetch(connection, page), total)


def find_device(database: Database, name: str, *, now: float | None = None) -> Device | None:
    """Retired or not."""
    with database.read() as connection:
        query = _devices(time.time() if now is None else now).where(devices.c.name == name)
        return next(iter(_fetch(connection, query)), None)


def labels(database: Database) -> dict[str, str]:
    """The display name of each device that has one."""
    query = select(devices.c.name, devices.c.label).where(devices.c.label.is_not(None))
    with database.read() as connection:
        return dict(bulk_rows(connection, query, tuple[str, str]))


def last_status(database: Database, name: str) -> dict[str, Any]:
    """The last heartbeat as it was sent, with the health of its `streams`; empty if there is none."""
    with database.read() as connection:
        body = connection.scalar(select(statuses.c.body).where(statuses.c.device == name))
    return msgspec.json.decode(body or "{}", type=dict[str, Any])


def check_known(connection: Connection, names: list[str]) -> None:
    """Refuses a name under which nothing has reported."""
    known = set(connection.scalars(select(devices.c.name)))
    for name in names:
        if name not in known:
            hint = f"; {suggest(name, known)}" if 0 < len(known) <= DEVICES_SUGGESTED else ""
            raise UserError(f"no device called '{name}' has reported to this fleet{hint}")


def is_troubled(now: float) -> ColumnElement[bool]:
    """Whether a device needs attention, for a query that joins `devices` and `statuses`."""
    has_problem = (devices.c.online_until > now) & statuses.c.problem.is_not(None)
    return or_(_link(now) == "silent", has_problem, devices.c.lost > 0, *_flags(now).values())


def fresh_until(now: float) -> ColumnElement[float]:
    """Of a series, joined to its device. One that saves data would have spoken if its state had changed."""
    return series.c.fresh_until + case((devices.c.online_until > now, QUIET_S), else_=0.0)


def _link(now: float) -> ColumnElement[str]:
    is_running = collectors.c.seen > now - COLLECTOR_GONE_AFTER_S
    is_listening = exists().where(is_running, collectors.c.connected_since <= now - REJOIN_S)
    was_there = devices.c.watched & devices.c.said_online.is_not(False)
    return case(
        (devices.c.online_until > now, "online"),
        (was_there & ~is_listening, "unknown"),
        (devices.c.roadside, "silent"),
        else_="off",
    )


def _flags(now: float) -> dict[str, ColumnElement[bool]]:
    return {
        "twin": devices.c.twin_at > now - TWIN_SHOWN_S,
        "conflict": devices.c.conflicts > 0,
        "clock": (func.abs(statuses.c.clock_error_s) > CLOCK_WRONG_S)
        | (devices.c.ahead_at > now - AHEAD_SHOWN_S),
    }


def _shows(shown: Any, word: str) -> ColumnElement[bool]:
    found = [shown[name].icontains(word, autoescape=True) for name in SEARCHED]
    # SQLite folds the case of ASCII letters only.
    spellings = set() if word.isascii() else {word.lower(), word.upper(), word.capitalize()}
    found += [shown[name].contains(one, autoescape=True) for name in ("name", "label") for one in spellings]
    found += [shown[flag] for flag, words in FLAGS.items() if word.lower() in f"{flag} {words}"]
    if ranks := [rank for rank, state in enumerate(STATES) if word.lower() in state]:
        found.append(shown.state.in_(ranks))
    return or_(*found)


def _devices(now: float) -> Select[Any]:
    device, status = devices.c, statuses.c
    rank = case({state: literal(rank) for rank, state in enumerate(STATES)}, value=series.c.state)
    is_current = (series.c.device == device.name) & series.c.body.is_not(None) & (fresh_until(now) > now)
    worst = select(func.max(rank)).where(is_current).correlate(devices).scalar_subquery()
    columns = [
        *(device.name, device.label, (device.online_until > now).label("online"), _link(now).label("link")),
        *(worst.label("state"), device.roadside, device.retired, device.last_seen),
        *(func.coalesce(status.backlog, 0).label("backlog"), device.stored, device.missing, device.lost),
        *(device.conflicts, status.problem, status.tasks, status.models, device.wanted_models),
        *(status.version, device.data_saver, status.clock_error_s),
        *(raised.label(flag) for flag, raised in _flags(now).items()),
    ]
    return select(*columns).outerjoin_from(devices, statuses, status.device == device.name)


def _fetch(connection: Connection, query: Select[Any]) -> list[Device]:
    return [_device_of(*row) for row in bulk_rows(connection, query, list)]


def _device_of(name: str, label: str | None, online: int, link: str, rank: int | None, *rest: Any) -> Device:
    """The columns come in the order of the fields. SQLite gives numbers for true and false."""
    roadside, *counts, problem, tasks, models, wanted, version, is_saving, error_s = rest[: -len(FLAGS)]
    flags = list(compress(FLAGS, rest[-len(FLAGS) :]))
    health = "; ".join(filter(None, [problem, *map(FLAGS.get, flags)])) or None
    state, lists = (
        None if rank is None else STATES[rank],
        [(one or "").split() for one in (tasks, models, wanted)],
    )
    fields: list[Any] = [*counts, problem, *lists, version, bool(is_saving), error_s, flags, health]
    return Device(name, label, bool(online), link, state, bool(roadside), *fields)
