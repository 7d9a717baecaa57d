"""The options that everything which reads tables shares. Light, for a quick `--help`."""

import datetime
from dataclasses import dataclass
from pathlib import Path

from roadstate_agent.contract.units import KMH_PER, find_timezone
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.options import OneOf, option

SPEED_UNIT = OneOf(KMH_PER, {"km/h": "kmh", "kph": "kmh", "m/s": "ms", "mps": "ms", "kn": "knots"})
FLOW_UNIT = OneOf(("vph", "count"), {"veh/h": "vph", "interval": "count", "per-interval": "count"})


class NoSuchColumn(UserError):
    """The table lacks a role, and so may be one for another task."""


def _role_and_name(text: str) -> tuple[str, str]:
    role, _, name = text.partition("=")
    if not role.strip() or not name.strip():
        raise ValueError("is not ROLE=NAME, as in speed=AvgSpeed")
    return role.strip().lower(), name.strip()


def _timezone(name: str) -> str:
    find_timezone(name)
    return name


def _date(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError("is not a date like 2027-01-31") from None


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The input, and how to read a table that no built-in reader knows."""

    title = "reading tables"
    files: tuple[Path, ...] = ()
    columns: dict[str, str] = option(
        {},
        "as in speed=AvgSpeed; time may join several, as in time=date,clock",
        _role_and_name,
        "ROLE=NAME",
        flag="column",
    )
    speed_unit: str | None = option(None, "where the header names none", SPEED_UNIT)
    flow_unit: str | None = option(None, "vehicles per hour, or per row's interval", FLOW_UNIT)
    timezone: str | None = option(None, "of local times, as in Europe/Dublin", _timezone, "ZONE")
    date_format: str | None = option(None, "as in %d/%m/%Y, with or without the time", metavar="FORMAT")
    date: str | None = option(None, "of input that gives only times of day, or elapsed seconds", _date, "DAY")
