"""What a view has been asked, which is all in its address. What it cannot obey, it refuses."""

import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from urllib.parse import parse_qsl

from roadstate_agent.support.errors import UserError, suggest
from roadstate_analysis.selection import moment
from roadstate_fleet.web import words
from roadstate_fleet.web.widgets.controls import Control

PERIOD_KEYS = ("day", "hours", "since", "until")
LONGEST_HOURS = 366 * 24
OPEN_S = 45
PRESETS = {"Day": 24, "7 days": 168, "30 days": 720}


class Address(dict[str, str]):
    """The parameters that have a value."""

    @classmethod
    def parse(cls, query: str, keys: Collection[str]) -> "Address":
        """A misspelt parameter must not quietly select everything."""
        address = cls()
        for key, value in parse_qsl(query.removeprefix("?")):
            if key not in keys:
                raise UserError(
                    f"there is no parameter '{key[:40]}'" + (f"; {suggest(key, keys)}" if keys else "")
                )
            if key in address:
                raise UserError(f"'{key}' is given twice")
            address[key] = value.replace("\0", "")  # PostgreSQL refuses NUL in text.
        return address

    def link(self, **changes: object) -> str:
        """The same view with these changes, from its first page."""
        return words.link("", **{**self, "page": None, **changes})

    def choice(self, key: str, options: Iterable[str]) -> str:
        """The first option is the default."""
        known = list(options)
        if self.get(key, known[0]) not in known:
            raise UserError(f"{key}: '{self[key][:40]}' is not a choice; {suggest(self[key], known)}")
        return self.get(key, known[0])

    def whole(self, key: str, default: int, highest: int = 10**12) -> int:
        """A number from 1."""
        text = self.get(key, "")
        if text and not (text.isascii() and text.isdecimal() and len(text) < 14 and 0 < int(text) <= highest):
            raise UserError(f"{key}: '{text[:40]}' is not a whole number from 1 to {highest:,}")
        return int(text or default)

    def is_on(self, key: str) -> bool:
        """For a switch."""
        return self.choice(key, ("0", "1", "false", "true")) in ("1", "true")


@dataclass(frozen=True)
class Period:
    """From `since` up to `until`: any range, or `hours` that end with a local `day`."""

    since: float
    until: float
    zone: tzinfo | None

    @classmethod
    def asked(cls, address: Address, zone: tzinfo | None, *, latest: float, hours: int = 24) -> "Period":
        """By default it ends with the day of `latest`."""
        hours = address.whole("hours", hours, LONGEST_HOURS)
        since, until = (_moment(address, key, zone) for key in ("since", "until"))
        if since is None and until is None:
            last = words.local(_moment(address, "day", zone) or latest, zone).date()
            until = _midnight(last + timedelta(1), zone)
            if hours % 24 == 0:  # Whole days, though some have 23 or 25 hours.
                since = _midnight(last + timedelta(1 - hours // 24), zone)
            elif "day" not in address:
                until = latest + 1
        elif "day" in address:
            raise UserError("give 'day', or 'since' and 'until'")
        until = max(latest + 1, time.time()) if until is None else until
        since = until - 3600 * hours if since is None else since
        if since >= until:
            raise UserError("the period must begin before it ends")
        if until - since > 3600 * (LONGEST_HOURS + 1):
            raise UserError("the period may be a year at most")
        return cls(since, until, zone)

    @property
    def days(self) -> int:
        """How many whole days it is, or else 0."""
        first, last = (words.local(end, self.zone).date() for end in (self.since, self.until))
        is_whole = (self.since, self.until) == (_midnight(first, self.zone), _midnight(last, self.zone))
        return (last - first).days if is_whole else 0

    @property
    def identity(self) -> tuple[float, float]:
        """A period that runs up to now is the same one a moment later."""
        return self.since, self.until if self.until < time.time() - OPEN_S else math.inf

    def __str__(self) -> str:
        say = words.date if self.days else words.stamp
        ends = dict.fromkeys([say(self.since, self.zone), say(self.until - bool(self.days), self.zone)])
        return " to ".join(ends)

    def keys(self, since: float | None = None, until: float | None = None) -> dict[str, str]:
        """The parameters for this period, or for another."""
        ends = (self._text(since or self.since), self._text(until or self.until))
        return dict(zip(PERIOD_KEYS, ("", "", *ends), strict=True))

    def controls(self, address: Address) -> list[Control]:
        """Steps back and on, the usual lengths, and the two ends."""
        last, days = words.local(min(self.until - 1, time.time()), self.zone).date(), self.days

        def whole_days(hours: int, end: date) -> str:
            return address.link(**dict.fromkeys(PERIOD_KEYS) | {"hours": hours, "day": end, "at": None})

        def step(way: int) -> str:
            if days:
                return whole_days(24 * days, last + timedelta(way * days))
            shift = way * (self.until - self.since)
            return address.link(**self.keys(self.since + shift, self.until + shift))

        ends = self.keys()
        return [
            Control("link", "←", value=step(-1), hint="Earlier"),
            *(
                Control("link", name, value=whole_days(hours, last), on=hours == 24 * days)
                for name, hours in PRESETS.items()
            ),
            Control("link", "→", value=step(1), hint="Later"),
            Control("datetime-local", "From", "since", ends["since"][:16], also=ends),
            Control("datetime-local", "To", "until", ends["until"][:16], also=ends),
        ]

    def _text(self, at: float) -> str:
        wall = words.local(at, self.zone)
        wall = wall if words.happens_twice(at, self.zone) else wall.replace(tzinfo=None)
        return wall.isoformat(timespec="seconds" if wall.second else "minutes")


def _midnight(day: date, zone: tzinfo | None) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()


def _moment(address: Address, key: str, zone: tzinfo | None) -> float | None:
    try:
        return moment(address[key], zone) if key in address else None
    except (ValueError, UserError) as error:
        raise UserError(f"{key}: '{address[key][:40]}' {error}") from None
