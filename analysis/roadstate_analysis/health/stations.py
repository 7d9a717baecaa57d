"""Each freeway detector's health, day by day. The faults are the agent's own findings; this adds them up."""

import polars as pl

from roadstate_agent.estimators.freeway.health import MEANINGS, NO_FAULTS
from roadstate_analysis.health.repairs import GOOD, PASSED_AFTER_S

# A day is bad from this share of its windows, about an hour, and never for one window alone.
BAD_SHARE = 0.05
FEWEST_BAD_WINDOWS = 2
# Something is amiss with a lane, but the input does not say which.
PARTIAL = {
    "lane_imputed": "had a lane or more that observed nothing, which the agency filled in",
    "lane_out": "had a lane or more left out as faulty",
}
READ = ("site", "time", "window_s", "speed", "lanes", "lanes_ok", "reason", "observed", "faults", "zone")
COLUMNS = ("site", "lane", "day", "verdict", "since", "share_bad", "evidence", "zone", "has_passed")

site, time, window_s, reason, fault = map(pl.col, ("site", "time", "window_s", "reason", "fault"))


def station_health(windows: pl.DataFrame) -> pl.DataFrame:
    """A row for each detector and local day, from `read_history(...).all_windows()`.

    A detector is a lane where lanes were seen, and otherwise a station, with a null `lane`. `verdict` is
    "good" or the day's commonest fault. `since` is when that fault was first seen, going back over bad days
    without a good one between. `share_bad` is how much of the day's data was lost; `zone` is that of `day`.
    `has_passed` is true on a bad day whose data goes on for three hours or more after that fault.
    """
    windows = windows.select(READ).filter(window_s.is_not_null())
    windows = _with_local_times(windows.with_columns(pl.col("zone").fill_null("UTC").first().over("site")))
    found = pl.concat([_with_faults(windows), _silences(windows)], how="diagonal_relaxed")
    return _by_day(_by_lane(found))


def _zone(rows: pl.DataFrame) -> str:
    return str(rows["zone"].first() or "UTC")


def _with_local_times(windows: pl.DataFrame) -> pl.DataFrame:
    utc = (time * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    return pl.concat(
        rows.with_columns(local=utc.dt.convert_time_zone(_zone(rows)).dt.replace_time_zone(None))
        for rows in windows.partition_by("zone") or [windows]
    )


def _with_faults(windows: pl.DataFrame) -> pl.DataFrame:
    """`fault` is the whole station's, and `lost` the share of the window that it cost."""
    is_counter = pl.col("speed").count().over("site") == 0  # A ramp's loops, say, which give no speed.
    is_harmless = reason.is_in(NO_FAULTS) | ((reason == "no_speed") & is_counter)
    unobserved = 1 - pl.col("observed")
    left_out = pl.when(pl.col("faults").is_null()).then(1 - pl.col("lanes_ok") / pl.col("lanes"))
    kind = (
        pl.when(reason.is_not_null() & ~is_harmless)
        .then(reason)
        .when(unobserved > 0)
        .then(pl.lit("lane_imputed"))
        .when(left_out.fill_nan(None) > 0)
        .then(pl.lit("lane_out"))
    )
    lost = pl.when(fault == "lane_imputed").then(unobserved).when(fault == "lane_out").then(left_out)
    return windows.with_columns(fault=kind).select(
        "site", "time", "local", "zone", "window_s", "faults", "fault", lost=lost.otherwise(1.0)
    )


def _silences(windows: pl.DataFrame) -> pl.DataFrame:
    """The windows that a station should have sent and did not.

    Downloads often hold only some hours or days, so it is missed only on days that the input has, at times
    that most of those days have, and from its first window until it, or a station beside it, last spoke.
    An agency that fills gaps in leaves none, so a row that is absent there was not asked for.
    """
    windows = windows.filter(pl.col("observed").count().over("site") == 0)
    into_day = (pl.col("local") - pl.col("local").dt.truncate("1d")).dt.total_seconds()
    slots = windows.select(
        "site", "zone", "window_s", day=pl.col("local").dt.date(), slot=(into_day // window_s).cast(pl.Int64)
    )
    kind = ["zone", "window_s"]
    seen = slots.drop("site").unique()
    is_usual = 2 * pl.len().over(*kind, "slot") >= pl.col("day").n_unique().over(kind)
    usual = seen.filter(is_usual).drop("day").unique()
    start = pl.col("day").cast(pl.Datetime("ms")) + pl.duration(
        seconds=pl.col("slot") * window_s, time_unit="ms"
    )
    per_day = usual.group_by(kind).len()
    whole_days = (
        slots.join(usual, [*kind, "slot"], "semi")
        .group_by("site", "day", *kind)
        .agg(len=pl.col("slot").n_unique())
        .join(per_day, [*kind, "len"])
    )
    spans = windows.group_by("site", *kind).agg(first=pl.col("local").min(), last=pl.col("local").max())
    reach = spans.sort("first").select(began="first", until=pl.col("last").cum_max())
    spans = spans.sort("last").join_asof(reach, left_on="last", right_on="began")
    missed = (
        spans.join(seen.drop("slot").unique(), on=kind)
        .join(whole_days, on=["site", "day"], how="anti")
        .filter(pl.col("day").is_between(pl.col("first").dt.date(), pl.col("until").dt.date()))
        .join(usual, on=kind)
        .with_columns(local=start)
        .filter(pl.col("local").is_between("first", "until"))
        .join(slots, on=["site", "day", "slot"], how="anti")
    )
    missed = pl.concat(
        rows.with_columns(
            time=pl.col("local")
            .dt.replace_time_zone(_zone(rows), ambiguous="earliest", non_existent="null")
            .dt.epoch("ms")
            / 1000
        )
        for rows in missed.partition_by("zone") or [missed]
    )
    return missed.drop_nulls("time").select(
        "site", "time", "local", "zone", "window_s", fault=pl.lit("silent"), lost=1.0
    )


def _by_lane(found: pl.DataFrame) -> pl.DataFrame:
    """A lane has its own fault, or else the station's. A window that names no lanes has those nearest it."""
    if not found["faults"].count():
        return found.with_columns(lane=pl.lit(None, pl.Int64))
    found = found.sort("site", "time")
    lanes = pl.col("faults").str.replace_all(r":\w+", ":").forward_fill().backward_fill().over("site")
    each = found.with_columns(pl.col("faults").fill_null(lanes).fill_null("").str.split(",")).explode(
        "faults"
    )
    number, own = (pl.col("faults").str.split_exact(":", 1).struct[at] for at in (0, 1))
    # One name for a frozen lane and a frozen station.
    own = own.replace({"": None, "no_change": "stuck"})
    return each.with_columns(lane=number.cast(pl.Int64, strict=False), fault=pl.coalesce(own, fault))


def _by_day(found: pl.DataFrame) -> pl.DataFrame:
    day = ["site", "lane", "day"]
    found = found.with_columns(day=pl.col("local").dt.date())
    totals = found.group_by(day).agg(
        pl.col("zone").first(),
        windows=pl.len(),
        last=time.max(),
        bad=fault.count(),
        share_bad=pl.col("lost").filter(fault.is_not_null()).sum() / pl.len(),
    )
    commonest = (
        found.drop_nulls("fault")
        .group_by(*day, "fault")
        .agg(
            count=pl.len(),
            began=time.min(),
            ended=time.max(),
            start=pl.col("local").min(),
            end=(pl.col("local") + pl.duration(seconds=window_s)).max(),
        )
        .sort("count", "fault")
        .unique(day, keep="last")
    )
    is_bad = (pl.col("bad") >= BAD_SHARE * pl.col("windows")) & (pl.col("bad") >= FEWEST_BAD_WINDOWS)
    days = totals.join(commonest, on=day, how="left", nulls_equal=True).sort(day)
    days = days.with_columns(verdict=pl.when(is_bad).then(fault).otherwise(pl.lit(GOOD)))
    spell = pl.struct("site", "lane", "verdict").rle_id()
    since = pl.when(is_bad).then(pl.col("began").first().over("spell") * 1000).cast(pl.Int64)
    since = since.cast(pl.Datetime("ms", "UTC"))
    has_passed = is_bad & (pl.col("last") - pl.col("ended") >= PASSED_AFTER_S)
    days = days.with_columns(spell=spell, has_passed=has_passed)
    return days.with_columns(since=since, evidence=_evidence()).select(COLUMNS)


def _evidence() -> pl.Expr:
    meaning = fault.replace_strict(MEANINGS | PARTIAL, default=pl.format("was unknown ({})", fault))
    start, end = (pl.col(name).dt.to_string("%H:%M") for name in ("start", "end"))
    found = pl.format(
        "In {} of {} windows, between {} and {}, it {}.",
        *("count", "windows", start, end.replace("00:00", "24:00"), meaning),
    )
    others = pl.when(pl.col("bad") > pl.col("count")).then(
        pl.format(" Other faults: {} more.", pl.col("bad") - pl.col("count"))
    )
    return (found + others.fill_null("")).fill_null(pl.format("No fault in {} windows.", "windows"))
