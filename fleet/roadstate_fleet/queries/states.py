"""The latest state of every vehicle and site, for the map and a device's view."""

import math
import time
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from msgspec import Struct
from sqlalchemy import case, func, select

from roadstate_agent.contract.records import CODES, Record
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_fleet.queries.devices import QUIET_S, fresh_until
from roadstate_fleet.queries.rows import bulk_rows
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.schema import devices, places, series


class State(Struct, array_like=True, gc=False):
    """What one vehicle or site last said."""

    device: str
    stream: str
    site: str  # Empty for a stream without sites.
    label: str | None  # The device's display name.
    task: str
    state: str
    code: int
    time: float  # The record's own.
    received: float
    fresh_until: float
    fresh: bool  # It still describes the present.
    online: bool
    quiet_s: float  # How much longer than its validity a device that saves data may leave a state unsaid.
    lat: float | None  # The last position reported, or else the configured one.
    lon: float | None
    record: Record

    @property
    def key(self) -> str:
        """Its name among all the fleet's."""
        return f"{self.device}/{self.stream}/{self.site}"

    @property
    def is_position_old(self) -> bool:
        """The vehicle has spoken since, from a privacy zone or without a fix."""
        return self.task == VEHICLE_TASK and self.lat is not None and self.record.get("lat") is None


def latest_states(database: Database, *, device: str | None = None, now: float | None = None) -> list[State]:
    """In order of device, stream and site. A retired device's are given only if it is named."""
    now = time.time() if now is None else now
    its, own, shared = series.c, places.alias("own"), places.alias("shared")
    joined: Any = series.join(devices, devices.c.name == its.device)
    for place, site in ((own, its.site), (shared, "")):
        is_its = (place.c.device == its.device) & (place.c.stream == its.stream)
        joined = joined.outerjoin(place, is_its & (place.c.site == site))
    columns = [
        *(its.device, its.stream, its.site, devices.c.label, its.task, its.state),
        *(case(CODES, value=its.state, else_=0), its.time, its.received),
        *(fresh_until(now), fresh_until(now) > now, devices.c.online_until > now, QUIET_S),
        *(func.coalesce(its[axis], own.c[axis], shared.c[axis]) for axis in ("lat", "lon")),
        its.body,
    ]
    is_wanted = devices.c.retired.is_(None) if device is None else its.device == device
    query = select(*columns).select_from(joined).where(its.body.is_not(None), is_wanted)
    with database.read() as connection:
        states = bulk_rows(connection, query, State, ends_in_json=True)
    return sorted(states, key=attrgetter("device", "stream", "site"))


def latest_time(database: Database, tasks: Sequence[str]) -> float:
    """Of the newest record of these tasks. It is now if there is none, or if a clock is ahead."""
    with database.read() as connection:
        newest = connection.scalar(select(func.max(series.c.time)).where(series.c.task.in_(tasks)))
    return min(newest or math.inf, time.time())


def change_mark(database: Database, tasks: Sequence[str]) -> tuple[Any, ...]:
    """It differs once a device with any of these tasks has sent a record, or been retired or reinstated."""
    has_task = devices.c.name.in_(select(series.c.device).where(series.c.task.in_(tasks)))
    query = select(func.sum(devices.c.stored), func.sum(devices.c.retired)).where(has_task)
    with database.read() as connection:
        return tuple(connection.execute(query).one())
