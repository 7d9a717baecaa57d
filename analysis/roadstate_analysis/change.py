"""Before and after: did a mean change by more than days differ anyway?

Each hour of a weekday, Saturday or Sunday is compared only with its like. Whatever happens on one day, such
as rain, happens to all its values, so the error comes from leaving out one day at a time (the jackknife).
Many things are tested at once, so `changed` holds the false discovery rate (Benjamini and Hochberg, 1995).
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

CONFIDENCE = 0.95
FEWEST_DAYS = 2  # On each side: one day cannot show how days differ.
FRIDAY, LIKE_HOURS = 4, 3 * 24
FEWEST_TO_POOL, MOST_BORROWED, UNLIKE = 10, 30, 2  # Things, degrees of freedom, and times the variance.
TYPICAL_FREEDOM = 4  # How much the others' variance counts for a thing that has only its days to go by.
ROWS_AT_A_TIME = 100_000  # Their arrays then fit in the processor's cache.
ROUNDING = 1e-6  # An error smaller than this comes from arithmetic, and must not make a discovery.


def compare(frame: pl.DataFrame, by: str | Sequence[str], false_discovery_rate: float = 0.05) -> pl.DataFrame:
    """For each `by`: `change` (after less before), `low`, `high`, `changed`, `days_before`, `days_after`.

    `frame` has the columns of `Period.select`, and the `count` and `total` of the values in each row.
    With too few days the interval is null, and without like hours on both sides so is the change.
    """
    from scipy.special import stdtr, stdtrit  # Slow to load.

    keys = [by] if isinstance(by, str) else list(by)
    things = frame.select(keys).unique(maintain_order=True).with_row_index("thing")
    things_at_a_time = 1 + ROWS_AT_A_TIME * len(things) // max(len(frame), 1)
    numbered = things.lazy().with_columns(part=pl.col("thing") // things_at_a_time)
    frame = (
        frame.lazy()
        .join(numbered, keys, "left", nulls_equal=True, maintain_order="left")
        .select("thing", "part", "day", "weekday", "hour", "after", pl.col("count", "total").cast(pl.Float64))
        .collect()
    )
    parts = frame.partition_by("part") or [frame]
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # numpy lets go of the interpreter.
        days = pl.concat(pool.map(lambda part: _days_left_out(_hours(part)), parts))
    found = _moderated(_jackknife(days.filter(pl.col("weight") > 0)))
    change, variance, freedom = (found[name].to_numpy() for name in ("change", "variance", "freedom"))
    error = np.sqrt(variance)
    margin = stdtrit(freedom, (1 + CONFIDENCE) / 2) * error
    chance = 2 * stdtr(freedom, -np.abs(change) / np.maximum(error, ROUNDING))
    found = found.with_columns(
        low=pl.Series(change - margin, nan_to_null=True),
        high=pl.Series(change + margin, nan_to_null=True),
        changed=pl.Series(chance <= min(_highest_discovery(chance, false_discovery_rate), 1 - CONFIDENCE)),
    )
    return (
        things.join(found, "thing", "left", maintain_order="left")
        .with_columns(pl.col("changed").fill_null(False), pl.col("days_before", "days_after").fill_null(0))
        .select(*keys, "change", "low", "high", "changed", "days_before", "days_after")
    )


class _Hours(NamedTuple):
    """A row for each hour of each day of each thing, in order."""

    thing: np.ndarray
    starts_day: np.ndarray
    like: np.ndarray  # The same for a thing's like hours.
    after: np.ndarray
    values: np.ndarray  # How many,
    total: np.ndarray  # and their sum.


def _hours(frame: pl.DataFrame) -> _Hours:
    thing = frame["thing"].to_numpy().astype(np.int64)
    day, weekday, hour, after = (
        frame[name].to_physical().to_numpy() for name in ("day", "weekday", "hour", "after")
    )
    key = (thing << 32) + (day - day.min(initial=0)) * 64 + after * 32 + hour
    order = np.argsort(key, kind="stable")
    first = np.flatnonzero(np.diff(key[order], prepend=-1))
    count, total = (np.add.reduceat(frame[name].to_numpy()[order], first) for name in ("count", "total"))
    row = order[first]
    like = thing[row] * LIKE_HOURS + (weekday[row].clip(FRIDAY) - FRIDAY) * 24 + hour[row]
    return _Hours(thing[row], np.diff(key[row] >> 5, prepend=-1) != 0, like, after[row], count, total)


def _days_left_out(hours: _Hours) -> pl.DataFrame:
    """Each thing's `change`, and for each of its days what that would be `without` the day."""
    thing, starts_day, like, after, count, total = hours
    own = np.array([count * ~after, count * after, total * ~after, total * after])
    sums = np.array([np.bincount(like, part)[like] for part in own], float)
    (weight, effect), (weight_left, effect_left) = _weighted(*sums), _weighted(*(sums - own))
    alike = np.maximum(sums[0] + sums[1], ROUNDING)
    share, is_compared = count / alike, weight > 0  # By its shares, each like hour is summed once.
    all_weight, all_effect = (np.bincount(thing, part * share)[thing] for part in (weight, effect))
    change = all_effect / np.maximum(all_weight, ROUNDING)
    expected = share * (sums[2] + sums[3]) + count * change * (after - sums[1] / alike)
    summed = {
        "weight": weight * share,
        "own_weight": weight - weight_left,
        "own_effect": effect - effect_left,
        "scatter": is_compared * (total - expected) ** 2 / np.maximum(count, ROUNDING),
        "spare_hours": is_compared * (1 - share),
    }
    first = np.flatnonzero(starts_day)
    days = {name: np.add.reduceat(values, first) for name, values in summed.items()}
    rest = all_weight[first] - days.pop("own_weight")
    without = (all_effect[first] - days.pop("own_effect")) / np.where(rest > ROUNDING, rest, np.nan)
    days |= {"thing": thing[first].astype(np.uint32), "after": after[first], "change": change[first]}
    return pl.DataFrame(days | {"without": without}, nan_to_null=True)


def _weighted(
    n0: np.ndarray, n1: np.ndarray, s0: np.ndarray, s1: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the counts and sums before and after: a like hour's weight, and that times its change."""
    both = np.maximum(n0 + n1, 1e-9)
    return n0 * n1 / both, (s1 * n0 - s0 * n1) / both


def _jackknife(days: pl.DataFrame) -> pl.DataFrame:
    after, weight = pl.col("after"), pl.col("weight")
    sides = days.group_by("thing", "after").agg(
        pl.col("change").first(),
        pl.col("weight", "scatter", "spare_hours").sum(),
        days=pl.len().cast(pl.Int64),
        variance=((pl.col("without") - pl.col("change")) ** 2).sum() * (pl.len() - 1) / pl.len(),
        # A day with few values counts as less than a day.
        worth=(weight.sum() ** 2 / (weight**2).sum()).clip(FEWEST_DAYS),
    )
    count, worth = pl.col("days"), pl.col("worth")
    return sides.group_by("thing").agg(
        pl.col("change").first(),
        weight.sum(),
        days_before=(count * ~after).sum(),
        days_after=(count * after).sum(),
        variance=pl.when(count.min() >= FEWEST_DAYS).then(pl.col("variance").sum()),
        # What the variance would be if the hours of one day had nothing in common.
        hourly=pl.col("scatter").sum() / (pl.col("spare_hours").sum() - 1) / weight.sum(),
        hourly_freedom=pl.col("spare_hours").sum() - 1,
        # Welch's degrees of freedom, for days that vary alike.
        freedom=(1 / worth).sum() ** 2 / (1 / (worth**2 * (worth - 1))).sum(),
    )


def _moderated(found: pl.DataFrame) -> pl.DataFrame:
    """A few days tell a variance poorly, but many things together tell how much a day's hours have in common.

    That gives each a second estimate, and more degrees of freedom (as in Smyth, 2004). It never lowers a
    variance, and is not used for a thing whose days differ far more than the others'.
    """
    variance, freedom, hourly = pl.col("variance"), pl.col("freedom"), pl.col("hourly")
    is_usable = (pl.col("hourly_freedom") > freedom + 1) & (hourly > ROUNDING**2) & variance.is_not_null()
    if found["variance"].count() >= FEWEST_TO_POOL:
        # With an hour or so a day there is no second estimate, and two days may agree by chance.
        typical = (variance * pl.col("weight")).median() / pl.col("weight")
        steadied = _blend(typical, pl.lit(TYPICAL_FREEDOM))
        found = found.with_columns(variance=pl.when(is_usable).then(variance).otherwise(steadied))
    pool = found.filter(is_usable)
    if len(pool) < FEWEST_TO_POOL:
        return found
    second = hourly * pool.select((variance / hourly * freedom).sum() / freedom.sum()).item()
    gained = (pl.col("hourly_freedom") - freedom).clip(0, MOST_BORROWED)
    is_moderated = is_usable & (variance <= UNLIKE * second)
    return found.with_columns(
        variance=pl.when(is_moderated).then(_blend(second, gained)).otherwise(variance),
        freedom=pl.when(is_moderated).then(freedom + gained).otherwise(freedom),
    )


def _blend(other: pl.Expr, its_freedom: pl.Expr) -> pl.Expr:
    variance, freedom = pl.col("variance"), pl.col("freedom")
    return ((variance * freedom + other * its_freedom) / (freedom + its_freedom)).clip(variance)


def _highest_discovery(chances: np.ndarray, rate: float) -> float:
    tested = np.sort(chances[~np.isnan(chances)])
    passing = tested[tested <= rate * np.arange(1, len(tested) + 1) / max(len(tested), 1)]
    return float(passing.max(initial=-1))
