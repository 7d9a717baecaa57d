"""Chooses rows by date, day of the week and hour, on the local clock. Light, for a quick `--help`."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING

from roadstate_agent.contract.units import DAY_S, HOUR_S
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.options import declared_in, option

if TYPE_CHECKING:
    import polars as pl

QUARTER_S = 900  # Every time zone in use is a whole number of quarter hours from UTC.
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
SECONDS_IN = {"m": 60, "h": HOUR_S, "d": DAY_S, "w": 7 * DAY_S}
TIME_FORMS = "2027-01-31, 2027-01-31T08:00, 2027-01-31T08:00Z, or an age such as 90m, 12h, 7d or 4w"


def _ranges(text: str) -> list[list[str]]:
    return [re.split("[-–]", part) for part in text.lower().replace(" ", "").split(",")]


def _named_in(text: str, names: tuple[str, ...], forms: str) -> set[int]:
    """Places among the names. A range includes its last, and may run round the end."""
    chosen: set[int] = set()
    for ends in _ranges(text):
        places = [
            at for end in ends for at, name in enumerate(names) if len(end) > 2 and name.startswith(end)
        ]
        if len(places) != len(ends) or len(ends) > 2:
            raise ValueError(f"is not {forms}")
        chosen.update(
            (places[0] + step) % len(names) for step in range((places[-1] - places[0]) % len(names) + 1)
        )
    return chosen


@lru_cache
def weekdays_in(text: str) -> set[int]:
    """Monday is 0."""
    text = re.sub("weekends?", "sat-sun", re.sub("weekdays?", "mon-fri", text.lower()))
    return _named_in(text, DAYS, "weekdays, weekends, or days such as mon-thu,sat")


@lru_cache
def months_in(text: str) -> set[int]:
    """January is 1."""
    return {place + 1 for place in _named_in(text, MONTHS, "months such as mar-may,oct")}


def quarters_in(text: str) -> set[int]:
    """The quarter hours of the day, from 0. A range stops at its end: 7-9 is two hours, and 8 is one."""
    chosen: set[int] = set()
    for ends in _ranges(text):
        clocks = [re.fullmatch(r"([0-9]{1,2})(?::(00|15|30|45))?", end) for end in ends]
        quarters = [int(clock[1]) * 4 + int(clock[2] or 0) // 15 for clock in clocks if clock]
        if len(quarters) != len(ends) or len(ends) > 2 or quarters[0] >= 96 or quarters[-1] > 96:
            raise ValueError("is not hours such as 7-9 or 7:30-9,16-19, to the quarter hour")
        first, end = quarters if len(ends) == 2 else (quarters[0], quarters[0] + 4)
        if first == end:
            raise ValueError("holds no time; 7-9 is from 07:00 to 09:00")
        chosen.update((first + step) % 96 for step in range((end - first) % 96 or 96))
    return chosen


def moment(text: str, zone: tzinfo | None = None) -> float:
    """Unix seconds. A time without an offset is in `zone`, where None is this machine's."""
    if age := re.fullmatch(r"([0-9]{1,4}) ?([mhdw])", text.strip().lower()):
        return time.time() - int(age[1]) * SECONDS_IN[age[2]]
    try:
        stamp = datetime.fromisoformat(text.strip().upper())
        return stamp.replace(tzinfo=stamp.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"is not a time; write {TIME_FORMS}") from None


def _checked_by(read: Callable[[str], object]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        read(text)
        return text

    return parse


@dataclass(frozen=True, kw_only=True)
class Period:
    """Which times count. Each is kept as text, since its meaning waits for the time zone."""

    title = "choosing times"
    days: str | None = option(
        None, "weekdays, weekends, or as in mon-thu,sat", _checked_by(weekdays_in), "DAYS"
    )
    hours: str | None = option(
        None,
        "7-9 is from 07:00 to 09:00; also 7:30-9,16-19",
        _checked_by(quarters_in),
        "7-9",
        takes=lambda value: isinstance(value, range),
    )
    months: str | None = option(
        None, "as in mar-may, to compare one spring with another", _checked_by(months_in), "MONTHS"
    )
    since: str | None = option(None, f"from this time on: {TIME_FORMS}", _checked_by(moment), "TIME")
    until: str | None = option(None, "before this time", _checked_by(moment), "TIME")
    change_at: str | None = option(
        None, "compare the days before this time with those after", _checked_by(moment), "TIME"
    )

    def __post_init__(self) -> None:
        hours: object = self.hours
        if isinstance(hours, range):  # As text, range(7, 9) would be 7-8 and lose an hour.
            if not hours or min(hours) < 0 or max(hours) > 23:
                raise UserError(f"--hours: {hours} is not within range(0, 24)")
            object.__setattr__(self, "hours", ",".join(map(str, hours)))

    def span(self, zone: tzinfo | None) -> tuple[float | None, float | None]:
        """`since` and `until` in Unix seconds."""
        since, until = (moment(text, zone) if text else None for text in (self.since, self.until))
        if since is not None and until is not None and since >= until:
            raise UserError(f"--since {self.since} is not before --until {self.until}")
        return since, until

    def change_time(self, zone: tzinfo | None) -> float | None:
        """`change_at` in Unix seconds."""
        return moment(self.change_at, zone) if self.change_at else None

    def describe(self) -> str:
        """As in "weekdays, hours 7-9, since 2027-01-31"."""
        given = {"": self.days, "hours ": self.hours, "in ": self.months}
        given |= {"since ": self.since, "before ": self.until}
        return ", ".join(word + text for word, text in given.items() if text) or "all days and hours"

    @property
    def is_by_time(self) -> bool:
        """Whether any of these options is given."""
        return any(getattr(self, name) for name in declared_in(Period))

    def admits_day(self, utc_day: int, zone: tzinfo | None) -> bool:
        """Whether any time may be chosen in this day, counted from 1970."""
        since, until = self.span(zone)
        first, last = utc_day * DAY_S, (utc_day + 1) * DAY_S - 1
        if (since is not None and last < since) or (until is not None and first >= until):
            return False
        return any(
            (not self.days or local.weekday() in weekdays_in(self.days))
            and (not self.months or local.month in months_in(self.months))
            for local in (datetime.fromtimestamp(time, zone) for time in (first, (first + last) // 2, last))
        )

    def admits_by_the_hour(self, since: int, until: int, zone: tzinfo | None) -> bool:
        """Whether all of this time is chosen, and each of its hours in UTC can be taken as one."""
        import polars as pl

        quarters = pl.int_range(since, until, QUARTER_S, eager=True).to_frame("time")
        chosen = self.select(quarters, zone)
        if len(chosen) < len(quarters):
            return False
        return (
            not self.change_at
            or chosen.n_unique([pl.col("time") // HOUR_S, "hour", "after"]) == (until - since) // HOUR_S
        )

    def select(self, frame: "pl.DataFrame", zone: tzinfo | None, time: str = "time") -> "pl.DataFrame":
        """The chosen rows, with their local `day`, `weekday` and `hour`, and with `change_at`, `after`."""
        import polars as pl

        since, until = self.span(zone)
        if since is not None:
            frame = frame.filter(pl.col(time) >= since)
        if until is not None:
            frame = frame.filter(pl.col(time) < until)
        quarter = (frame[time] // QUARTER_S).cast(pl.Int64)
        quarters, place = _distinct(quarter)
        local = _on_local_clock(quarters * QUARTER_S, zone)
        day, is_chosen = (local // DAY_S).cast(pl.Date), local.is_not_null()
        clock = pl.DataFrame(
            {"day": day, "weekday": day.dt.weekday() - 1, "hour": (local % DAY_S // HOUR_S).cast(pl.Int8)}
        )
        if self.hours:
            is_chosen &= (local % DAY_S // QUARTER_S).is_in(list(quarters_in(self.hours)))
        if self.days:
            is_chosen &= clock["weekday"].is_in(list(weekdays_in(self.days)))
        if self.months:
            is_chosen &= day.dt.month().is_in(list(months_in(self.months)))
        if not is_chosen.all():
            is_kept = is_chosen.gather(place)
            frame, place = frame.filter(is_kept), place.filter(is_kept)
        frame = frame.with_columns(clock[place].get_columns())
        change = self.change_time(zone)
        return frame if change is None else frame.with_columns(after=pl.col(time) >= change)


def _distinct(numbers: "pl.Series") -> tuple["pl.Series", "pl.Series"]:
    """Sorted numbers that include all these, and each one's place among them."""
    import polars as pl

    low, high = pl.DataFrame({"n": numbers}).select(low=pl.min("n"), high=pl.max("n")).row(0)
    if low is not None and high - low < len(numbers) / 10:  # Then the whole range is quicker than a search.
        return pl.int_range(low, high + 1, eager=True), (numbers - low).cast(pl.UInt32)
    return (distinct := numbers.unique().sort()), distinct.search_sorted(numbers)


def _on_local_clock(times: "pl.Series", zone: tzinfo | None) -> "pl.Series":
    """The zone is asked about each time only on a day when its clocks change."""
    days = times // DAY_S
    ends = {day: {_offset_s((day + step) * DAY_S, zone) for step in (0, 1)} for day in days.unique()}
    steady = {day: min(offsets) for day, offsets in ends.items() if len(offsets) == 1}
    offsets = days.replace_strict(steady, default=None, return_dtype=times.dtype)
    changing = offsets.is_null().arg_true()
    return times + offsets.scatter(changing, [_offset_s(one, zone) for one in times.gather(changing)])


def _offset_s(epoch_s: int, zone: tzinfo | None) -> int:
    stamp = datetime.fromtimestamp(epoch_s, zone)
    offset = (stamp if zone else stamp.astimezone()).utcoffset()
    return int(offset.total_seconds()) if offset else 0
