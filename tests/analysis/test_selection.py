from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from roadstate_agent.support.errors import UserError
from roadstate_agent.support.options import make_options
from roadstate_analysis.change import compare
from roadstate_analysis.selection import Period

MONDAY = datetime(2027, 3, 8, tzinfo=UTC).timestamp()
FORTNIGHT = pl.DataFrame({"time": MONDAY + 900 * np.arange(14 * 96)})


def chosen(zone=UTC, frame=FORTNIGHT, **options):
    return make_options(Period, options).select(frame, zone)


@pytest.mark.parametrize(
    ("hours", "expected"),
    [("7-9", {7, 8}), (range(7, 9), {7, 8}), (8, {8}), ("22-1, 7:30–8", {22, 23, 0, 7}), ("0-24", range(24))],
)
def test_a_range_of_hours_stops_at_its_end(hours, expected):
    assert set(chosen(hours=hours)["hour"]) == set(expected)


@pytest.mark.parametrize(
    ("days", "expected"), [("Weekdays", range(5)), ("weekend", {5, 6}), ("sun-tues,Friday", {6, 0, 1, 4})]
)
def test_a_range_of_days_includes_its_last(days, expected):
    assert set(chosen(days=days)["weekday"]) == set(expected)


def test_many_rows_of_each_quarter_hour_are_chosen_as_few_are():
    some, options = FORTNIGHT[:200:3], {"zone": ZoneInfo("Australia/Adelaide"), "hours": "7-19"}
    many = chosen(frame=pl.concat([some] * 400), **options)
    assert many.equals(pl.concat([chosen(frame=some, **options)] * 400)) and len(many)


def test_months_leave_out_the_days_between():
    period, year = make_options(Period, {"months": "dec-jan,March"}), np.arange(20_454, 20_819)
    rows = period.select(pl.DataFrame({"time": year * 86_400.0}), UTC)
    assert set(rows["day"].dt.month()) == {12, 1, 3}
    assert [day for day in year.tolist() if period.admits_day(day, UTC)] == (rows["time"] // 86_400).to_list()


def test_hours_follow_the_local_clock_when_it_changes():
    rows = chosen(ZoneInfo("America/New_York"), hours="7-7:15", since="2027-03-13", until="2027-03-15")
    assert rows["day"].to_list() == [date(2027, 3, 13), date(2027, 3, 14)]
    assert (rows["time"] % 86_400 / 3600).to_list() == [12, 11]
    assert chosen(since="2030-01-01", hours=7, days="mon").is_empty()


@pytest.mark.parametrize(
    "bad",
    [
        *({"hours": text} for text in ("7-7", "25", "7:10-8", "7-", "1-2-3")),
        *({"days": text} for text in ("s", "mon-", "holidays")),
        {"since": "03/04/2027"},
        {"since": "2027-02-01", "until": "2027-01-01"},
    ],
)
def test_a_bad_choice_is_refused_by_name(bad):
    with pytest.raises(UserError, match=f"--{next(iter(bad))}"):
        chosen(**bad)


@pytest.mark.parametrize(
    "zone", ["Europe/Dublin", "America/St_Johns", "Australia/Lord_Howe", "Asia/Kathmandu"]
)
def test_the_local_clock_is_right_through_a_years_changes(zone):
    times = MONDAY + np.arange(0, 366 * 86_400, 2700)
    found = Period().select(pl.DataFrame({"time": times}), ZoneInfo(zone))
    local = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in times]
    assert found.select("day", "hour").rows() == [(one.date(), one.hour) for one in local]


def streets(seed, count=200, faster_by=0):
    """Rush hours are slow, and busier after the change. Each street has good and bad days."""
    random = np.random.default_rng(seed)
    rows = chosen(change_at="2027-03-15", hours="7-7:15,8-8:15,12-12:15,13-13:15,14-14:15")
    rows = rows.join(pl.DataFrame({"street": range(count)}), how="cross")
    is_rush, after, street = (rows["hour"] == 7).to_numpy(), rows["after"].to_numpy(), rows["street"]
    day = ((rows["time"] - MONDAY) // 86_400).cast(int)
    passes = 1 + random.poisson(3 + 12 * (is_rush & after))
    mean = 60 * is_rush + random.normal(0, 4, (count, 14))[street, day] + random.normal(0, 8 / passes**0.5)
    return rows.with_columns(
        count=passes, total=passes * (mean - faster_by * after * (street == 0).to_numpy())
    )


def test_only_the_street_that_changed_is_called_changed():
    found = compare(streets(1, faster_by=30), "street")
    assert found.filter("changed")["street"].to_list() == [0]
    assert found["low"][0] < -30 < found["high"][0] < 0


def test_intervals_hold_the_truth_though_days_differ_and_hours_shift():
    found = compare(streets(2, count=1000), "street")
    assert 0.93 < ((found["low"] < 0) & (found["high"] > 0)).mean() < 0.99


def test_a_few_bad_days_on_one_street_are_no_change():
    rows = streets(4, count=20)
    is_bad = (pl.col("street") == 0) & pl.col("day").is_between(date(2027, 3, 15), date(2027, 3, 17))
    found = compare(rows.with_columns(pl.col("total") + 200 * pl.col("count") * is_bad), "street")
    assert found["change"][0] > 50 and not found["changed"].any()


@pytest.mark.parametrize(("slower_by", "is_changed"), [(16, False), (900, True)])
def test_two_days_a_side_that_agree_by_chance_prove_only_a_vast_change(slower_by, is_changed):
    rows = streets(5, count=80)
    is_thin = pl.col("street") == 0
    is_kept = (pl.col("hour") == 12) & pl.col("weekday").is_in([0, 1])
    mean = slower_by * pl.col("after") + pl.col("weekday") / 10
    thin = rows.filter(is_thin, is_kept).with_columns(count=1, total=mean)
    found = compare(pl.concat([thin, rows.filter(~is_thin)], how="vertical_relaxed"), "street")
    assert found.row(0)[1:2] + found.row(0)[4:] == (pytest.approx(slower_by), is_changed, 2, 2)
    assert found["high"][0] - found["low"][0] > 30


def test_one_day_gives_no_interval_and_no_day_gives_no_change():
    rows = streets(3, count=1, faster_by=30)
    (one,) = compare(rows.filter(pl.col("day") <= date(2027, 3, 15)), "street").to_dicts()
    (none,) = compare(rows.filter(~pl.col("after")), "street").to_dicts()
    assert (one["change"] < 0, one["low"], one["changed"], one["days_after"]) == (True, None, False, 1)
    assert (none["change"], none["changed"]) == (None, False)
