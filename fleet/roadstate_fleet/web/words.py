"""Times, numbers and records as the page says them. A record's further fields may hold anything."""

import re
import time
from datetime import datetime, tzinfo
from typing import Any
from urllib.parse import urlencode

from roadstate_agent.contract.records import Record
from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.queries.states import State

MEASURES = {"speed_kmh": "{:.0f} km/h", "flow_vph": "{:,.0f} veh/h", "saturation": "{:.0f}% saturated"}
NOTHING = "–"
LARGEST_NUMBER = 1e15
LAST_MOMENT = 2**37  # In the year 6325.


def number(value: Any) -> float | None:
    """The value, if it is a number that can be shown."""
    return value if type(value) in (int, float) and abs(value) < LARGEST_NUMBER else None


def duration(seconds: float) -> str:
    """As in 45 s, 2 min 05 s, 12 min, 2 h 05 min or 3 d."""
    seconds = max(round(seconds), 0)
    if seconds < 120:
        return f"{seconds} s"
    if seconds < 600 and seconds % 60:
        return f"{seconds // 60} min {seconds % 60:02} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    if seconds < 2 * DAY_S:
        return f"{seconds // 3600} h {seconds % 3600 // 60:02} min"
    return f"{seconds // DAY_S:,} d"


def age(moment: float | None) -> str:
    """How long ago, in its largest unit."""
    return "never" if moment is None else " ".join([*duration(time.time() - moment).split()[:2], "ago"])


def as_of(state: State) -> str:
    """A station's record is stamped with the start of its window, but tells of the end."""
    return age(state.time + (number(state.record.get("window_s")) or 0))


def local(moment: float, zone: tzinfo | None) -> datetime:
    """A wrong clock may be anywhere, and the calendar has ends."""
    return datetime.fromtimestamp(min(max(moment, DAY_S), LAST_MOMENT), zone).astimezone(zone)


def happens_twice(moment: float, zone: tzinfo | None) -> bool:
    """Whether this is in the hour that repeats when the clocks go back."""
    wall = local(moment, zone).replace(tzinfo=zone)
    return wall.replace(fold=0).timestamp() < wall.replace(fold=1).timestamp()


def date(moment: float, zone: tzinfo | None) -> str:
    """As in Sat 2 Jan, with the year if it is not this one."""
    wall = local(moment, zone)
    return f"{wall:%a} {wall.day} {wall:%b}" + f" {wall.year}" * (wall.year != time.gmtime().tm_year)


def clock(moment: float, zone: tzinfo | None, *, seconds: bool = False) -> str:
    """The time of day, with its zone where it would be in doubt."""
    return local(moment, zone).strftime("%H:%M" + ":%S" * seconds + " %Z" * happens_twice(moment, zone))


def stamp(moment: float, zone: tzinfo | None, *, seconds: bool = False) -> str:
    """The date and the time of day."""
    return f"{date(moment, zone)} {clock(moment, zone, seconds=seconds)}"


def count(many: float, noun: str, plural: str = "") -> str:
    """As in 1 trip, or 1,200 trips."""
    return f"{many:,.0f} {noun if many == 1 else plural or noun + 's'}"


def amount(value: float | None, form: str) -> str:
    """The value in this format, or a dash."""
    return NOTHING if value is None else form.format(value)


def joined(*parts: object) -> str:
    """Those that are not empty, in one line."""
    return " · ".join(str(part) for part in parts if part)


def spaced(word: object) -> str:
    """A name from the wire, such as no_fix, as words."""
    return str(word).replace("_", " ")


def measures(record: Record) -> str:
    """What a record measured, and why it could not."""
    said = [
        form.format(record[name]) for name, form in MEASURES.items() if number(record.get(name)) is not None
    ]
    lanes, working = record.get("lanes"), record.get("lanes_ok")
    if lanes != working and number(lanes) and number(working) is not None:
        said.append(f"{working} of {lanes} lanes")
    failed = record.get("split_failure") is True
    return joined(*said, failed and "ran out of green", spaced(record.get("reason") or ""))


def link(path: str, **query: object) -> str:
    """An address. Empty values are left out."""
    return f"{path}?{urlencode({key: value for key, value in query.items() if value}, safe=':,')}"


def without_dashes(message: str) -> str:
    """An error about --change-at, as one about the parameter change_at."""
    return re.sub(r"(?<![\w'-])--([a-z][a-z-]*)", lambda flag: flag[1].replace("-", "_"), message)
