"""Sentences decoded by pynmea2. It hands back as text what it cannot convert, so each value is checked.

Each function raises ValueError for a value that cannot be right.
"""

import datetime
import functools
from typing import Any, TypeAlias

import pynmea2
from pynmea2 import nmea_utils

from roadstate_agent.contract.units import DAY_S, KMH_PER

KMH_PER_KNOT = KMH_PER["knots"]
GPS_YEAR = 1980  # When GPS began, which settles a year of two digits.
Sentence: TypeAlias = Any  # pynmea2 has no types.

# No fix, a position typed in, and the receiver's own demonstration: as a mode, and as GGA's quality.
VOID_MODES = ("N", "M", "S")
MADE_UP_QUALITIES = (7, 8)
GOOD_QUALITIES = (1, 2, 3, 4, 5, 6, 9)

_DAYS_TO_1970 = datetime.date(1970, 1, 1).toordinal()
_DATE_AT = pynmea2.RMC.name_to_idx["datestamp"]


def _with_properties(kind: Any) -> Any:
    """The same sentence, with its fields as properties, which halves the time that decoding takes.

    pynmea2 finds a field in `__getattr__`, which Python reaches only by way of an exception.
    """

    def field(at: int, name: str) -> property:
        def text(sentence: Sentence) -> str:
            return sentence.data[at] if at < len(sentence.data) else ""

        is_converted = len(kind.fields[at]) > 2
        return property((lambda sentence: kind.__getattr__(sentence, name)) if is_converted else text)

    fields = {name: field(at, name) for name, at in kind.name_to_idx.items()}
    return type(f"Quick{kind.__name__}", (kind,), fields | {"__setattr__": object.__setattr__})


_KINDS = {
    kind.encode(): _with_properties(getattr(pynmea2, kind))
    for kind in ("RMC", "GGA", "VTG", "GLL", "ZDA", "GNS")
}


def is_intact(body: bytes, checksum: bytes) -> bool:
    """Folds the body onto itself as one number: three times quicker than XOR byte by byte. To 256 bytes."""
    bits = int.from_bytes(body)
    bits ^= bits >> 1024
    bits ^= bits >> 512
    bits ^= bits >> 256
    bits ^= bits >> 128
    bits ^= bits >> 64
    bits ^= bits >> 32
    bits ^= bits >> 16
    return (bits ^ bits >> 8) & 0xFF == int(checksum, 16)


def decode(kind: bytes, body: bytes) -> Sentence:
    """Built from its fields, since `pynmea2.parse` would frame it and add up its checksum again."""
    text = body.decode()
    return _KINDS[kind](text[:2], text[2:5], text[6:].split(","))


def has_fix(kind: bytes, sentence: Sentence) -> bool:
    """Not `is_valid`, which accepts a simulator, and refuses the many receivers that end RMC with V."""
    if kind == b"RMC":
        return sentence.status == "A" and sentence.mode_indicator not in VOID_MODES
    if kind == b"GGA":
        return sentence.gps_qual in GOOD_QUALITIES
    if kind == b"GNS":
        return bool(sentence.mode_indicator.strip("".join(VOID_MODES)))
    return sentence.status != "V" and sentence.faa_mode not in VOID_MODES


def seconds_of_day(hhmmss: bytes) -> float:
    """A leap second, which pynmea2 refuses, counts as the first of the next minute."""
    seconds = float(hhmmss[4:])
    if seconds >= 61 or hhmmss[6:7] not in b"." or not hhmmss[5:6].isdigit():
        raise ValueError("not a time of day")
    return _minute_of_day(hhmmss[:4]) + seconds


@functools.lru_cache(maxsize=4)
def _minute_of_day(hhmm: bytes) -> int:
    """Like the date, this is slow to decode and seldom changes."""
    time: datetime.time = nmea_utils.timestamp(hhmm.decode() + "00")
    return time.hour * 3600 + time.minute * 60


def _midnight(date: datetime.date) -> int:
    return (date.toordinal() - _DAYS_TO_1970) * DAY_S


def midnight_of_zda(sentence: Sentence) -> int:
    """Seconds since 1970."""
    day, month, year = sentence.day, sentence.month, sentence.year
    if not type(day) is type(month) is type(year) is int:
        raise ValueError("not a date")
    if 0 <= year < 100:
        year = GPS_YEAR + (year - GPS_YEAR) % 100
    if not GPS_YEAR <= year < 2100:
        raise ValueError("not a date")
    return _midnight(datetime.date(year, month, day))


def midnight_of_rmc(sentence: Sentence) -> int | None:
    """None for a date that is missing or impossible: the rest of the sentence is still good."""
    return _midnight_of_ddmmyy(sentence.data[_DATE_AT])


@functools.lru_cache(maxsize=4)
def _midnight_of_ddmmyy(text: str) -> int | None:
    """Decoding a date takes as long as all the rest, and it changes once a day."""
    date = pynmea2.RMC("GP", "RMC", [""] * _DATE_AT + [text]).datestamp
    if type(date) is not datetime.date or len(text) != len("ddmmyy"):
        return None
    return _midnight(date if date.year >= GPS_YEAR else date.replace(year=date.year + 100))


def position(sentence: Sentence) -> tuple[float, float] | None:
    """None if the sentence leaves it empty."""
    try:
        lat, lon = sentence.latitude, sentence.longitude
    except ValueError:  # pynmea2 wants the leading zeros and the decimals that some receivers leave out.
        for at in map(sentence.name_to_idx.get, ("lat", "lon")):
            sentence.data[at] = f"{float(sentence.data[at]):012.8f}"
        lat, lon = sentence.latitude, sentence.longitude
    if not (lat and lon):  # What pynmea2 gives for an empty field or an unknown hemisphere.
        if not sentence.lat:
            return None
        if not sentence.lon or sentence.lat_dir not in ("N", "S") or sentence.lon_dir not in ("E", "W"):
            raise ValueError("not a position")
    if not (-90 <= lat <= 90 and -180 <= lon <= 180):
        raise ValueError("not a position")
    return lat, lon


def _heading(degrees: object) -> float | None:
    return degrees if type(degrees) is float and 0 <= degrees <= 360 else None


def motion_of_rmc(sentence: Sentence) -> tuple[float, float | None] | None:
    """Speed in km/h and heading; None without a speed, for which some phones write -1."""
    knots = sentence.spd_over_grnd
    if type(knots) is not float or knots < 0:
        return None
    return knots * KMH_PER_KNOT, _heading(sentence.true_course)


def motion_of_vtg(sentence: Sentence) -> tuple[float, float | None] | None:
    """Likewise. The oldest form of VTG has no unit letters between its four numbers."""
    if len(sentence.data) == 4:
        sentence = pynmea2.VTG("GP", "VTG", [part for number in sentence.data for part in (number, "")])
    knots, kmh = sentence.spd_over_grnd_kts, sentence.spd_over_grnd_kmph
    if sentence.faa_mode in VOID_MODES or (knots is None and kmh is None):
        return None
    speed_kmh = float(kmh) if knots is None else float(knots) * KMH_PER_KNOT
    return None if speed_kmh < 0 else (speed_kmh, _heading(sentence.true_track))
