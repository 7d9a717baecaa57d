"""Times as people write them, to seconds since 1970. The order of day and month is never guessed."""

import re

import polars as pl

from roadstate_agent.contract.units import DAY_S
from roadstate_trainer.readers.cells import BadCell, as_text
from roadstate_trainer.readers.files import FIRST_SECOND, LAST_SECOND
from roadstate_trainer.readers.local_times import from_local

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# The years 1990 to 2100 as a spreadsheet counts them: in days since 30 December 1899.
SPREADSHEET_DAYS = (32_874, 73_051)
SPREADSHEET_DAYS_AT_1970 = 25_569
NOT_A_TIME = "is not a real date and time; write 2027-01-31T08:30:00Z, or give --date-format"

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-]\d\d:?\d\d|)")
_NUMBER = r"^\d*[.,]?\d+([eE][+-]?\d+)?$"
_COMPACT_DATE = r"^\d{4}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"\s*(?P<half>[ap])?\.?(?:m\.?)?"
    r"\s*(?P<zone>z|(?:utc|gmt)?\s*[+-]\d\d:?(?:\d\d)?|utc|gmt)?"
)
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{1,4})"
)
_SPELLING = rf"^{_DATE}(?:(?:t|_|,?\s+(?:at\s+)?){_CLOCK})?$".replace(r"\d", "[0-9]")


def parse(
    columns: list[pl.Series], zone: str | None, date_format: str | None, by: pl.Series | None
) -> pl.Series:
    """One column; a date and a time of day or its seconds; or year, month, day, hour, minute and second.

    Null where a cell is no time.
    """
    if len(columns) == 2 and (of_day := _seconds_of_day(columns[1])) is not None:
        return from_local(parse(columns[:1], "UTC", date_format, None) + of_day, zone, by)
    column = columns[0] if len(columns) == 1 else _joined(columns)
    if not column.dtype.is_temporal() or column.dtype == pl.Time:
        if not date_format and (counted := _counted(column, zone, by)) is not None:
            return counted
        seconds, offsets = _from_text(
            as_text(column) if column.dtype.is_float() else column.cast(pl.String), date_format
        )
        if not offsets.has_nulls():
            return seconds - offsets
        return (seconds - offsets).fill_null(from_local(seconds.set(offsets.is_not_null(), None), zone, by))
    if column.dtype == pl.Duration:
        return _in_range(column.dt.total_microseconds() / 1e6)
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return _seconds(column)
    return from_local(_seconds(column.cast(pl.Datetime("us"))), zone, by)


def are_of_day(columns: list[pl.Series]) -> bool:
    """Whether the cells are times of day, without a date."""
    sample = as_text(columns[0].drop_nulls().head(20)).str.to_lowercase()
    is_clock = sample.str.contains(rf"^(1899-12-3\d )?{_CLOCK}$") & sample.str.contains(":")
    return len(columns) == 1 and is_clock.sum() * 2 > len(sample)


def are_elapsed(seconds: pl.Series) -> bool:
    """Whether they count from some start of their own, and so would read as dates of the 1970s."""
    middle = _middle(seconds)
    return middle is not None and middle < FIRST_SECOND


def _middle(values: pl.Series) -> float | None:
    middle = values.drop_nulls().gather_every(values.count() // 1000 + 1).median()
    return middle if isinstance(middle, float) else None


def as_iso(text: pl.Series) -> pl.Series | None:
    """The usual spelling, which needs no pattern: null where a cell has another, and None if most do."""
    if not (iso := next(filter(None, map(_ISO.fullmatch, text.drop_nulls().head(20))), None)):
        return None
    spelling = f"%F{iso[1]}%T%.f{'%z' if iso[2][1:] else iso[2]}"
    stamps = None
    if "." not in iso[0] and not iso[2][1:]:  # Of fixed width, which polars reads eight times as fast.
        fixed = f"%Y-%m-%d{iso[1]}%H:%M:%S{iso[2]}"
        stamps = text.str.to_datetime(fixed, strict=False, time_unit="us", cache=False)
    if stamps is None or stamps.null_count() > text.null_count():
        stamps = text.str.to_datetime(spelling, strict=False, time_unit="us")
    return stamps.dt.replace_time_zone("UTC") if iso[2] == "Z" else stamps


def _seconds(stamps: pl.Series) -> pl.Series:
    return _in_range(stamps.dt.epoch("us") / 1e6)


def _in_range(seconds: pl.Series) -> pl.Series:
    """Databases write the years 1, 1900 and 9999 for no date."""
    is_out = ~seconds.is_between(-DAY_S, LAST_SECOND)
    return seconds.set(is_out.fill_null(False), None) if is_out.any() else seconds


def _from_text(text: pl.Series, date_format: str | None, tries: int = 3) -> tuple[pl.Series, pl.Series]:
    """As `_spelt`, which is slow, and so is given only what is left by the few spellings of ISO 8601."""
    stamps = as_iso(text) if tries and not (date_format or "").startswith("%Y") else None
    if stamps is None:
        seconds, offsets = _spelt(text, date_format)
        return _in_range(seconds), offsets
    is_utc = isinstance(stamps.dtype, pl.Datetime) and stamps.dtype.time_zone
    seconds, offsets = (
        _seconds(stamps),
        pl.repeat(0 if is_utc else None, len(text), dtype=pl.Int64, eager=True),
    )
    if len(left := (stamps.is_null() & text.is_not_null()).arg_true()):
        try:
            more_seconds, more_offsets = _from_text(text.gather(left), date_format, tries - 1)
        except BadCell as bad:
            raise BadCell(left[bad.row], bad.cause) from None
        return seconds.scatter(left, more_seconds), offsets.scatter(left, more_offsets)
    return seconds, offsets


def _seconds_of_day(clock: pl.Series) -> pl.Series | None:
    """Transit counts the seconds of a day of service, which may pass 86,400. None if `clock` does not."""
    if clock.dtype == pl.Duration:
        return clock.dt.total_microseconds() / 1e6
    if not _are_numbers(clock):
        return None
    seconds = (clock if clock.dtype.is_numeric() else clock.cast(pl.String)).cast(pl.Float64, strict=False)
    known = seconds.drop_nulls()
    if (known <= 24).all():
        return None
    if ((known % 100 < 60) & (known // 100 % 100 < 60) & (known <= 240_000)).all():
        raise BadCell(
            seconds.is_not_null().arg_true()[0],
            f"'{known[0]:g}' may be seconds of the day or a time without colons; write it as 08:30:00",
        )
    return seconds.set((~seconds.is_between(0, 2 * DAY_S)).fill_null(False), None)


def _are_numbers(column: pl.Series) -> bool:
    sample = as_text(column.drop_nulls().head(20))
    return column.dtype.is_numeric() or sample.str.contains(_NUMBER).sum() * 2 > len(sample)


def _joined(columns: list[pl.Series]) -> pl.Series:
    if len(columns) > 2:
        parts = [column.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False) for column in columns]
        padded = [part.cast(pl.String).str.zfill(2) for part in parts]
        joined = padded[0]
        for mark, part in zip("-- ::", padded[1:], strict=False):
            joined = joined + mark + part
        return joined
    date, clock = (column.cast(pl.String) for column in columns)
    if clock.str.contains(r"^\d{4}-\d\d-\d\d").all() and not clock.str.starts_with("1899").any():
        return clock
    # A workbook gives a date a time of midnight, and a time of day a date in 1899.
    return date.str.replace(r"[ T]00:00:00(\.0+)?$", "") + " " + clock.str.replace(r"^1899-12-3\d ", "")


def _counted(column: pl.Series, zone: str | None, by: pl.Series | None) -> pl.Series | None:
    """Times given as one number; None if they are not. The middle one tells what they count."""
    if not _are_numbers(column):
        return None
    if not column.dtype.is_numeric():
        column = column.cast(pl.String).str.replace(",", ".", literal=True)
    counts = column.cast(pl.Float64, strict=False).fill_nan(None)
    if (middle := _middle(counts)) is None:
        return _in_range(counts)
    if SPREADSHEET_DAYS[0] <= middle <= SPREADSHEET_DAYS[1] and _are_days(counts):
        return from_local(_in_range(((counts - SPREADSHEET_DAYS_AT_1970) * DAY_S).round(2)), zone, by)
    if 19_900_101_000_000 <= middle <= 21_000_101_000_000 or _are_compact_dates(counts, middle):
        return None
    per_second = next((per for per in (1e9, 1e6, 1e3) if middle > per * LAST_SECOND / 10), 1)
    counts = counts / per_second
    # Among real dates, 0 and -1 stand for none.
    is_none = counts < (LAST_SECOND / 10 if middle > LAST_SECOND / 10 else 0)
    return _in_range(counts.set(is_none.fill_null(False), None) if is_none.any() else counts)


def _are_compact_dates(counts: pl.Series, middle: float) -> bool:
    """As a timetable writes its day of service: 20270131."""
    return 19_900_101 <= middle <= 21_000_101 and as_text(counts).str.contains(_COMPACT_DATE).all()


def _are_days(counts: pl.Series) -> bool:
    """Tells a spreadsheet's days from seconds of the day: their steps are small, and no whole thousandths."""
    counts = counts.filter(is_day := counts.is_between(*SPREADSHEET_DAYS))
    if is_day.sum() < 0.95 * is_day.count():
        return False
    steps = counts.unique().sort().diff().drop_nulls()
    return bool((steps < 0.045).any() and ((counts - counts.round(3)).abs() > 1e-7).any())


def _spelt(text: pl.Series, date_format: str | None) -> tuple[pl.Series, pl.Series]:
    """Seconds as the clock showed them, and their offsets from UTC where the text gives one."""
    distinct = text.unique(maintain_order=True)
    try:
        seconds, offsets = _spelt_once(distinct, date_format)
    except BadCell as bad:
        raise BadCell((text == distinct[bad.row]).arg_true()[0], bad.cause) from None
    if len(distinct) == len(text):
        return seconds, offsets
    places = text.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    return seconds.gather(places), offsets.gather(places)


def _spelt_once(text: pl.Series, date_format: str | None) -> tuple[pl.Series, pl.Series]:
    if date_format and (exact := _by_format(text, date_format)):
        return exact
    lowered = (
        text.str.to_lowercase()
        .str.replace_many(["noon", "midnight"], ["12:00", "24:00"])
        .str.replace(r"^(\d{4})(\d\d)(\d\d)[t _]?(\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6")
        .str.replace(r"^(\d{4})(\d\d)(\d\d)( |$)", "$1-$2-$3$4")
        .str.replace(r"^(\d\d?)([a-z]{3})(\d{2,4}):?", "$1-$2-$3 ")  # SAS writes 12DEC2022:08:30:00.
        .str.replace(r"\s+$", "")
    )
    parts = lowered.str.extract_groups(_SPELLING).struct.unnest()
    days = _days(parts, text, date_format)
    hour = parts["hour"].cast(pl.Int64).fill_null(0)
    minute = parts["minute"].cast(pl.Int64).fill_null(0)
    second = parts["second"].str.replace(",", ".").cast(pl.Float64).fill_null(0)
    has_half = parts["half"].is_not_null()
    is_clock = (hour <= 12) | (~has_half & (hour <= 24))
    days = days.set(~is_clock | (minute > 59) | (second >= 61), None)
    hour = (hour % 12 + 12 * parts["half"].eq_missing("p").cast(pl.Int64)).zip_with(has_half, hour)
    seconds = days.cast(pl.Float64) * DAY_S + hour * 3600 + minute * 60 + second
    return _with_early_midnights(seconds, text), _offsets(parts["zone"])


def _by_format(text: pl.Series, date_format: str) -> tuple[pl.Series, pl.Series] | None:
    """None if the format does not cover the values; it may still say whether the day comes first."""
    try:
        stamps = text.str.to_datetime(date_format, strict=False, time_unit="us")
    except pl.exceptions.PolarsError:
        return None
    is_missed = (stamps.dt.year() < 1900).fill_null(True) & text.is_not_null()
    # A few odd cells are bad ones, unless they are dates in a spelling that the patterns know.
    if is_missed.all() or text.filter(is_missed).str.to_lowercase().str.contains(_SPELLING).any():
        return None
    is_utc = "%z" in date_format or date_format.endswith("Z")
    return stamps.dt.epoch("us") / 1e6, pl.repeat(
        0 if is_utc else None, len(text), dtype=pl.Int64, eager=True
    )


def _with_early_midnights(seconds: pl.Series, text: pl.Series) -> pl.Series:
    """`Midnight` ends its date, unless the row after it shows that it began it."""
    begins_day = text.str.contains("(?i)midnight") & (seconds.shift(-1) - seconds).is_between(
        -DAY_S, -DAY_S / 2
    )
    return seconds - DAY_S * begins_day.fill_null(False).cast(pl.Int64)


def _offsets(zones: pl.Series) -> pl.Series:
    def offset(zone: str) -> int:
        match = re.search(r"([+-])(\d\d):?(\d\d)?", zone)
        return int(f"{match[1]}1") * (int(match[2]) * 3600 + int(match[3] or 0) * 60) if match else 0

    known = {zone: offset(zone) for zone in zones.drop_nulls().unique()}
    return zones.replace_strict(known, default=None, return_dtype=pl.Int64)


def _days(parts: pl.DataFrame, text: pl.Series, date_format: str | None) -> pl.Series:
    """Days since 1970; null for a date that does not exist."""
    a, b, c = (pl.col(name).cast(pl.Int64, strict=False) for name in "abc")
    month_names = {name: number for number, name in enumerate(MONTHS, 1)}
    name_a, name_b = (pl.col(name).str.head(3).replace_strict(month_names, default=None) for name in "ab")
    year_first = pl.col("a").str.contains(r"^\d{4}$") | bool(
        date_format and date_format.lower().startswith("%y")
    )
    is_open = ~year_first & a.is_not_null() & b.is_not_null()
    open_rows = parts.with_row_index().filter(is_open).select("index", a, b)
    day_first = _is_day_first(open_rows, text, date_format) if len(open_rows) else True
    month_first = a.is_null() | (is_open & (not day_first))
    year = pl.when(year_first).then(a).otherwise(c)
    year = pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    month = pl.when(month_first).then(a.fill_null(name_a)).otherwise(b.fill_null(name_b))
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    return parts.select(date.cast(pl.Int64)).to_series()


def _is_day_first(rows: pl.DataFrame, text: pl.Series, date_format: str | None) -> bool:
    if date_format and "%d" in date_format and "%m" in date_format:
        return date_format.index("%d") < date_format.index("%m")
    day_first, month_first = (
        rows.filter(pl.col(day).is_between(13, 31), pl.col(month) <= 12) for day, month in ("ab", "ba")
    )
    fewer, more = sorted((day_first, month_first), key=len)
    if len(fewer) * 20 > len(more):
        row = fewer["index"][0]
        raise BadCell(row, f"'{text[row]}' and '{text[more['index'][0]]}' have day and month in either order")
    if len(more) or (rows["a"] == rows["b"]).all():
        return more is day_first or not len(more)
    row = rows.filter(pl.col("a") != pl.col("b"))["index"][0]
    raise BadCell(
        row, f"'{text[row]}' may have the day or the month first; give --date-format %d/%m/%Y or %m/%d/%Y"
    )
