"""Ranks stretches by the minutes lost on them: the time that passes took beyond the stretch's free time.

Totals may come in pieces, which are summed as they come, so a year need not fit in memory. For a time
that is chosen whole, its baseline serves `rank` as totals, with its hourly sums if a change is asked about.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import tzinfo
from functools import partial
from itertools import chain

import polars as pl

from roadstate_analysis.hotspots.options import Selection
from roadstate_analysis.hotspots.output import label
from roadstate_analysis.hotspots.totals import HELD, NO_PACE, RESTED, SUMS, TOTALS

__all__ = ["CHANGE_FIELDS", "FIELDS", "by_day", "by_hour", "figures_by", "free_times", "label", "rank"]

FIELDS = (
    *("rank", "name", "from", "to", "direction", "lat", "lon", "length_m"),
    *("passes", "free_s", "median_s", "p90_s", "delay_s", "lost_min"),
)
CHANGE_FIELDS = ("change_s", "change_low_s", "change_high_s", "changed")
FREE_SHARE, FREE_BAND = 0.15, 0.1
JAMMED, JAMMED_S = 2, 60  # A jam takes over twice the free time, and over a minute more.
FEWEST_PASSES = 3  # In all the data. Fewer say nothing about a stretch's free time.
FEWEST_RESTS, RESTING_SHARE = 3, 0.1  # Where so many rest, a shorter wait is a layover too.
MOSTLY = 0.8  # If passes cover less of a stretch, its figures are for the length that they do cover.
FALSE_DISCOVERY_RATE = 0.1  # With hundreds of stretches and a fortnight, 5% misses real changes.
LIKE_HOURS = ("stretch", "day", "weekday", "hour", "after")
ROWS_HELD = 4_000_000  # Of the pieces' sums, before they are summed again.
PIECES_AT_ONCE = 3

Totals = pl.DataFrame | Iterable[pl.DataFrame | pl.LazyFrame]
_Sums = tuple[list[pl.DataFrame], list[pl.DataFrame]]  # Each in parts: by pace, and by local hour.
_passes, _seconds, _metres, _stood = map(pl.col, ("passes", "seconds", "metres", "stood"))
_has_pace, _is_no_layover = pl.col("pace") != NO_PACE, ~(pl.col("is_for_resting") & (_stood == HELD))
_extra_s = _seconds - pl.col("free_pace") * _metres


def rank(
    totals: Totals, baseline: pl.DataFrame, stretches: pl.DataFrame, selection: Selection, zone: tzinfo | None
) -> pl.DataFrame:
    """`FIELDS`, then `CHANGE_FIELDS` if a change is asked about, then `stretch`, `lats` and `lons`."""
    free = free_times(baseline, stretches)
    paces, hours = _sums(totals, free, selection, zone, ("stretch", "pace"), bool(selection.change_at))
    with ThreadPoolExecutor(1) as aside:
        changes = aside.submit(_changes, pl.concat(hours)) if hours else None
        ranked = _figures(paces, free, "stretch").join(stretches.drop("length_m"), "stretch")
    if changes:
        ranked = ranked.join(changes.result(), "stretch")
    ranked = ranked.sort("lost_min", "delay_s", "stretch", descending=True)
    fields = FIELDS + CHANGE_FIELDS if hours else FIELDS
    return ranked.with_columns(rank=pl.int_range(1, pl.len() + 1)).select(*fields, "stretch", "lats", "lons")


def figures_by(
    column: str,
    totals: Totals,
    baseline: pl.DataFrame,
    selection: Selection,
    zone: tzinfo | None,
    stretches: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """The figures of `rank` for each `stretch` and "hour", "day" or "route". `stretches` give the lengths."""
    free = free_times(baseline, stretches)
    paces, _ = _sums(totals, free, selection, zone, ("stretch", column, "pace"))
    return _figures(paces, free, "stretch", column)


by_hour = partial(figures_by, "hour")
by_day = partial(figures_by, "day")


def free_times(baseline: pl.DataFrame, stretches: pl.DataFrame | None = None) -> pl.DataFrame:
    """For each stretch with enough passes: `free_pace` in s/m, `length_m` and `is_for_resting`."""
    rests = (_passes * (_stood == RESTED)).sum()
    is_for_resting = (rests >= FEWEST_RESTS) & (rests >= RESTING_SHARE * _passes.sum())
    pace, clear_m, weight = map(pl.col, ("s_per_m", "clear_m", "weight"))
    # Jams are left out, or else a street would seem the less delayed the more often it is jammed.
    quick_s = _metres * _percentile(pace, _metres, FREE_SHARE).over("stretch")
    is_clear = _seconds <= pl.max_horizontal(JAMMED * quick_s, quick_s + JAMMED_S * _passes)
    # The mean of a band around the percentile, which one pass more or less hardly moves.
    low, high = (
        (metres / pl.col("all_m")).clip(FREE_SHARE - FREE_BAND, FREE_SHARE + FREE_BAND)
        for metres in (pl.col("upto_m") - clear_m, pl.col("upto_m"))
    )
    free = (
        baseline.lazy()
        .with_columns(is_for_resting=is_for_resting.over("stretch"), s_per_m=_seconds / _metres)
        .filter(_has_pace, _is_no_layover)
        .sort("stretch", "pace", "stood")
        .with_columns(clear_m=_metres * is_clear)
        .with_columns(upto_m=clear_m.cum_sum().over("stretch"), all_m=clear_m.sum().over("stretch"))
        .with_columns(weight=high - low)
        .group_by("stretch")
        .agg(
            pl.col("is_for_resting").first(),
            _passes.sum(),
            free_pace=((pace * weight).sum() / weight.sum()).round(7),
            covered_m=_metres.sum() / _passes.sum(),
        )
    )
    lengths = baseline.clear().with_columns(length_m=0.0) if stretches is None else stretches
    whole, covered = pl.col("length_m"), pl.col("covered_m")
    return (
        free.filter(_passes >= FEWEST_PASSES)
        .join(lengths.lazy().select("stretch", "length_m"), "stretch", "left")
        .with_columns(length_m=pl.when(covered >= MOSTLY * whole).then(whole).otherwise(covered))
        .select("stretch", "is_for_resting", "free_pace", "length_m")
        .collect()
    )


def _sums(
    totals: Totals,
    free: pl.DataFrame,
    selection: Selection,
    zone: tzinfo | None,
    keys: tuple[str, ...],
    with_hours: bool = False,
) -> _Sums:
    """Of the chosen passes."""
    is_for_resting = pl.col("stretch").is_in(free.filter("is_for_resting")["stretch"].implode())
    needs_clock = selection.is_by_time or not set(keys) <= set(TOTALS)
    on_route = [pl.col("route").is_in(selection.route)] if selection.route else []

    def of_piece(piece: pl.LazyFrame) -> _Sums:
        has_paces, has_times = (name in piece.collect_schema() for name in ("pace", "slot"))
        counted = piece.with_columns(is_for_resting=is_for_resting).filter(_is_no_layover, *on_route)
        counted = counted.filter(_has_pace) if has_paces else counted
        rows = counted.drop({"route", "stood", "is_for_resting"} - set(keys), strict=False).collect()
        rows = selection.select(rows.rechunk(), zone, "slot") if needs_clock and has_times else rows
        return (
            [_summed(rows, keys)] if has_paces else [],
            [_by_local_hour(rows, free)] if with_hours and has_times else [],
        )

    sums, hours = list[pl.DataFrame](), list[pl.DataFrame]()
    for its_sums, its_hours in _side_by_side(of_piece, chain([TOTALS.to_frame().lazy()], pieces_of(totals))):
        sums, hours = sums + its_sums, hours + its_hours
        if sum(map(len, sums[1:])) > max(len(sums[0]), ROWS_HELD):
            sums = [_summed(pl.concat(sums), keys)]
    return sums, hours


def _side_by_side(work: Callable[[pl.LazyFrame], _Sums], pieces: Iterable[pl.LazyFrame]) -> Iterator[_Sums]:
    """Some steps use one core, so a few pieces are under way at once. `map` would take all into memory."""
    with ThreadPoolExecutor(PIECES_AT_ONCE) as pool:
        running: deque[Future[_Sums]] = deque()
        for piece in pieces:
            running.append(pool.submit(work, piece))
            if len(running) > PIECES_AT_ONCE:
                yield running.popleft().result()
        yield from (one.result() for one in running)


def pieces_of(totals: Totals) -> Iterator[pl.LazyFrame]:
    """A piece that is not yet read gives up only the columns that are asked for."""
    return (piece.lazy() for piece in ([totals] if isinstance(totals, pl.DataFrame) else totals))


def _summed(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    return rows.lazy().group_by(keys).agg(pl.col(SUMS).sum()).collect()


def _by_local_hour(piece: pl.DataFrame, free: pl.DataFrame) -> pl.DataFrame:
    """Totals come in order, so summing only neighbours does most of the work in a fraction of the time."""
    import numpy as np

    from roadstate_analysis.streets.geometry import is_new

    first = np.flatnonzero(is_new(*(piece[name].to_physical().to_numpy() for name in LIKE_HOURS)))
    hours = piece.select(LIKE_HOURS)[first]
    hours = hours.with_columns(**{name: np.add.reduceat(piece[name].to_numpy(), first) for name in SUMS})
    hours = hours.join(free.select("stretch", "free_pace"), "stretch", maintain_order="left")
    return hours.select(*LIKE_HOURS, count="passes", total=_extra_s)


def _changes(hours: pl.DataFrame) -> pl.DataFrame:
    from roadstate_analysis.change import compare

    changes = compare(hours, "stretch", FALSE_DISCOVERY_RATE)
    changes = changes.select("stretch", pl.col("change", "low", "high").round(1) + 0.0, "changed")  # No -0.0.
    return changes.rename(dict(zip(changes.columns[1:], CHANGE_FIELDS, strict=True)))


def _percentile(values: pl.Expr, weights: pl.Expr, share: float) -> pl.Expr:
    """Of values in rising order."""
    return values.filter(weights.cum_sum() >= share * weights.sum()).first()


def _figures(paces: list[pl.DataFrame], free_paces: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """A pass over part of a stretch is taken to need the free time for the rest."""
    free, each = (pl.col("free_pace") * pl.col("length_m")).first(), pl.col("each_s")
    lost = pl.col("lost_ms").sum() / 1000  # Whole numbers have the same sum in any order.
    # A quick pass that is longer than most gains only on their length, or it could take less than no time.
    most_gained = (_extra_s / _metres * pl.col("length_m")).clip(None, 0)
    return (
        _summed(pl.concat(paces), (*keys, "pace"))
        .lazy()
        .join(free_paces.lazy(), "stretch")
        .with_columns(
            each_s=(_extra_s / _passes).clip(most_gained), lost_ms=(_extra_s.clip(0) * 1000).round()
        )
        .sort("each_s")
        .group_by(keys)
        .agg(
            _passes.sum(),
            length_m=pl.col("length_m").first().round(),
            free_s=free.round(1),
            median_s=(free + _percentile(each, _passes, 0.5)).round(1),
            p90_s=(free + _percentile(each, _passes, 0.9)).round(1),
            delay_s=(lost / _passes.sum()).round(1),
            lost_min=(lost / 60).round(2),
        )
        .sort(keys)
        .collect()
    )
