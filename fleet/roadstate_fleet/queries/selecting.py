"""Turns a user's words for devices and times into a `Selection`."""

import contextlib
import logging
from collections.abc import Sequence
from datetime import datetime, tzinfo

import tzlocal

from roadstate_agent.contract.records import format_time
from roadstate_agent.contract.units import find_timezone
from roadstate_agent.support.errors import UserError
from roadstate_analysis.selection import moment
from roadstate_fleet.queries.devices import check_known
from roadstate_fleet.store import settings
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.records import Selection

log = logging.getLogger(__name__)


def timezone_name(database: Database) -> str | None:
    """The zone that the fleet's hours are in. None is this machine's own."""
    with database.read() as connection:
        return settings.get(connection, settings.TIMEZONE)


def zone_name(database: Database) -> str:
    """The fleet's zone, or else this machine's."""
    return timezone_name(database) or tzlocal.get_localzone_name() or "UTC"


def chosen_zone(database: Database, name: str | None) -> tzinfo | None:
    """The named zone, or else the fleet's."""
    return find_timezone(name or timezone_name(database))


def check_devices(database: Database, names: Sequence[str]) -> None:
    """A misspelt name must not quietly select nothing."""
    if names:
        with database.read() as connection:
            check_known(connection, list(names))


def make_selection(
    database: Database,
    *,
    devices: Sequence[str] = (),
    since: str | None = None,
    until: str | None = None,
    timezone: str | None = None,
    task: str | None = None,
    stream: str | None = None,
    site: str | None = None,
) -> Selection:
    """Checks each name and time."""
    check_devices(database, devices)
    zone = chosen_zone(database, timezone)
    first = None if since is None else moment_of("--since", since, zone)
    end = None if until is None else moment_of("--until", until, zone)
    if first is not None and end is not None and first >= end:
        raise UserError(f"--since {since} is not before --until {until}")
    return Selection(devices=devices, since=first, until=end, task=task, stream=stream, site=site)


def moment_of(option: str, text: str, zone: tzinfo | None) -> float:
    """Seconds since 1970. Says how it took a time that has no zone."""
    try:
        epoch_s = moment(text, zone)
    except ValueError as error:
        raise UserError(f"{option}: '{text}' {error}") from None
    with contextlib.suppress(ValueError):
        if not datetime.fromisoformat(text.strip().upper()).tzinfo:
            log.warning("%s %s in %s is %s", option, text, zone or "local time", format_time(epoch_s))
    return epoch_s
