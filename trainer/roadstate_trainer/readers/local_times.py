"""A column of local times as UTC, through both changes of the clocks."""

from typing import Literal

import polars as pl

from roadstate_agent.contract.units import DAY_S
from roadstate_trainer.readers.cells import BadCell

DISORDER_S = 30  # Rows may be this far out of order without the clock having changed.


def from_local(seconds: pl.Series, zone: str | None, by: pl.Series | None) -> pl.Series:
    """From seconds as a clock showed them. The order of the rows within `by` settles the repeated hour."""
    if zone is None:
        _refuse_turned_clock(seconds, by)
    if zone in ("UTC", None):
        return seconds

    def in_utc(shift_s: int, which: Literal["earliest", "latest", "null"]) -> pl.Expr:
        local = ((pl.col("local") + shift_s) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return local.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.epoch("us") / 1e6

    frame = pl.DataFrame({"local": seconds}).with_columns(group=pl.lit(0) if by is None else by)
    if (clear := frame.select(in_utc(0, "null")).to_series()).null_count() == seconds.null_count():
        return clear
    frame = frame.with_columns(early=in_utc(0, "earliest"), late=in_utc(0, "latest"))
    is_repeated, step, day = (
        pl.col("early") != pl.col("late"),
        pl.col("step"),
        ("group", pl.col("local") // DAY_S),
    )
    frame = frame.with_columns(
        step=pl.col("local").diff().over("group"),
        follows_repeated=is_repeated.shift().over("group"),
        copies=pl.len().over("group", "local"),
        copy=pl.int_range(pl.len()).over("group", "local"),
    ).with_columns(is_newest_first=(step.sign().sum() < 0).over("group"))
    # In the repeated hour, the two passes meet where the clock goes furthest against the order of the rows.
    against_s = pl.when(is_repeated & pl.col("follows_repeated")).then(
        pl.when("is_newest_first").then(step).otherwise(-step)
    )
    turns = (against_s > DISORDER_S) & (against_s == against_s.max())
    copies, has_turned = pl.col("copies"), pl.col("has_turned")
    frame = frame.with_columns(
        has_turned=turns.fill_null(False).cum_max().over(day),
        is_doubled=copies >= 2 * copies.filter(~is_repeated).median().over("group").fill_null(1),
    )
    # In an hourly table, or one sorted by stamp, the clock never turns: the stamps come twice as often.
    are_doubled = (~has_turned.any() & (pl.col("is_doubled").filter(is_repeated).mean() > 0.8)).over(day)
    is_later = pl.when(are_doubled).then(pl.col("copy") >= copies / 2).otherwise(has_turned)
    second_pass = is_later != pl.col("is_newest_first")
    # A time that the clocks skipped is read by the offset from before they did.
    chosen = pl.when(second_pass).then("late").otherwise("early").fill_null(in_utc(-3600, "earliest") + 3600)
    return frame.select(chosen).to_series()


def _refuse_turned_clock(seconds: pl.Series, by: pl.Series | None) -> None:
    """Times without a zone are UTC, unless they go back an hour on a night when clocks do."""
    local = pl.col("local")
    # 4 January 1970 was a Sunday. Clocks go back between 23:00 on a Saturday and 04:00.
    is_then = (local - 3 * DAY_S + 3600) % (7 * DAY_S) < 5 * 3600
    is_then &= pl.from_epoch(local.cast(pl.Int64)).dt.month().is_in((3, 4, 10, 11))
    rows = pl.DataFrame({"local": seconds}).with_columns(group=pl.lit(0) if by is None else by)
    step = local.diff()
    # It stops short of a full hour, and goes on in small steps before and after.
    is_turn = (
        step.is_between(-3600, -1800, "none")
        & (step < -DISORDER_S).sum().eq(1)
        & (local.shift() % 3600 >= 1800)
    )
    is_turn &= (
        (step.shift() >= -DISORDER_S)
        & (step.shift(-1) >= -DISORDER_S)
        & (local.shift() // 3600 == local // 3600)
    )
    turns = rows.with_row_index().filter(is_then).filter(is_turn.over("group", (local + 3600) // DAY_S))
    if len(turns):
        raise BadCell(
            turns["index"][0], "the clock goes back an hour here, so these are local times; give --timezone"
        )
