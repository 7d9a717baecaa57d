"""Makes one history of many tables: names the stations, finds their windows, and joins their columns."""

import logging

import polars as pl

from roadstate_agent.contract.records import format_time
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.freeway.lanes import COVERED_OCCUPANCY
from roadstate_agent.estimators.freeway.samples import WHOLE_ROAD
from roadstate_agent.estimators.freeway.settings import FreewaySettings
from roadstate_agent.estimators.freeway.windows import MIN_COVERAGE
from roadstate_agent.models import ANY_SITE
from roadstate_agent.support.errors import UserError
from roadstate_trainer.freeway.history.lanes import LaneSamples, of_lane_rows
from roadstate_trainer.freeway.history.tables import FASTEST_KMH
from roadstate_trainer.freeway.history.windows import MEASURES, SCHEMA, means, stacked
from roadstate_trainer.freeway.options import Reading
from roadstate_trainer.readers.ordering import MAX_MISDATED_SHARE, MISDATED_S

log = logging.getLogger(__name__)

BUSIEST_VPH = 40_000
# A clock that falls back repeats an hour a year. Far more than that is several roads under one name.
MOST_CLASHING = 0.2
FEWEST_CLASHES = 13
REVISION = 0.1  # Two downloads of one row may differ by this share.

site, time, window_s, flow, speed = map(pl.col, ("site", "time", "window_s", "flow", "speed"))


def merged(
    frame: pl.DataFrame, options: Reading, settings: FreewaySettings
) -> tuple[pl.DataFrame, list[LaneSamples]]:
    """Windows by site and time, and the stations that have a row for each lane.

    A station whose rows often clash has the reason `repeated_time`.
    """
    filled = pl.DataFrame([column for column in _named_apart(frame) if column.count()])  # Most are empty.
    frame = _with_windows(_without_strays(stacked([filled.sort("site", "time", maintain_order=True)])))
    if options.time_marks == "end":
        frame = frame.with_columns(time - window_s)
    frame = frame.with_columns(flow=flow.fill_null(pl.col("count") * 3600 / window_s))
    lanes = []
    if frame["lane"].count():
        is_total = pl.col("lane").str.to_lowercase().is_in(WHOLE_ROAD)
        frame = frame.with_columns(lane=pl.when(~is_total).then("lane"))
        has_lanes = pl.col("lane").drop_nulls().n_unique().over("site") > 1
        by_lane = _without_sentinels(frame.filter(has_lanes, pl.col("lane").is_not_null()))
        lanes = [of_lane_rows(rows) for rows in by_lane.partition_by("site")]
        if not len(frame := frame.filter(~has_lanes)):
            return frame, lanes
    frame = _without_sentinels(_one_row_a_time(frame))
    frame = frame.with_columns(pl.col("lanes").fill_null(options.lanes or pl.lit(None)))
    frame = _with_single_loop_speeds(frame, settings.vehicle_length_m)
    return _added_up(frame, settings.window_s) if settings.window_s else frame, lanes


def _without_strays(frame: pl.DataFrame) -> pl.DataFrame:
    """A row far from all the others of a long history has a wrong date."""
    gaps = [((time - time.shift(by)).abs() > MISDATED_S) | site.ne_missing(site.shift(by)) for by in (1, -1)]
    is_apart = gaps[0] & gaps[1]
    if not frame.select(is_apart.any()).item():
        return frame
    is_stray = is_apart & (is_apart.mean().over("site") <= MAX_MISDATED_SHARE)
    marks = frame.select(is_stray.fill_null(False)).to_series()
    if len(strays := frame.filter(marks)):
        first = format_time(strays["time"][0])
        log.warning("skipped %s row(s) dated far from all the others; the first is %s", len(strays), first)
    return frame.filter(~marks)


def _named_apart(frame: pl.DataFrame) -> pl.DataFrame:
    """Where two devices, or two streams, use one site name, they need not watch one road."""
    if frame["device"].count():
        for owner, within in (("stream", ["device", "site"]), ("device", ["bare"])):
            frame = frame.with_columns(bare=pl.coalesce("^bare$", "site"))
            is_shared = pl.col(owner).drop_nulls().n_unique().over(within) > 1
            prefixed = pl.concat_str(owner, "site", separator="/", ignore_nulls=True)
            frame = frame.with_columns(site=pl.when(is_shared).then(prefixed).otherwise(site))
    return frame.select(SCHEMA.names())


def _with_windows(frame: pl.DataFrame) -> pl.DataFrame:
    """A station's window is the one that its rows state, or else their commonest step."""
    step = pl.when(site == site.shift()).then(time.diff())
    # Stamps that are a second or two off must not hide the step.
    even = pl.when(step >= 18).then((step / 5).round() * 5).otherwise(step.round())
    lengths = pl.when(window_s > 0).then(window_s).otherwise(even).alias("length")
    found = frame.select("site", lengths).filter(pl.col("length").is_between(1, DAY_S))
    usual = found.group_by("site").agg(pl.col("length").mode().min())
    length = site.replace_strict(usual["site"], usual["length"], default=usual["length"].mode().min())
    # Counts in a spell of another regular step are not of the same length, as the rows after a gap are.
    starts_spell = (even == even.shift(-1)) & (even == even.shift(-2)) & (even > 0) & (even != length)
    in_spell = pl.any_horizontal(pl.col("starts_spell").shift(by) for by in range(-1, 3))
    is_other = (window_s != length).fill_null(in_spell & pl.col("count").is_not_null()).fill_null(False)
    frame = frame.with_columns(starts_spell=starts_spell if frame["count"].count() else False)
    reason = pl.when(is_other).then(pl.lit("other_window")).otherwise("reason")
    return frame.with_columns(window_s=length.cast(pl.Float64), reason=reason).drop("starts_spell")


def _one_row_a_time(frame: pl.DataFrame) -> pl.DataFrame:
    is_first = ((site != site.shift()) | (time != time.shift())).fill_null(True)
    frame = frame.with_columns(row=is_first.cum_sum())
    if frame["row"][-1] == len(frame):
        return frame.drop("row")
    spreads = {name: pl.col(name).max() - pl.col(name).min() for name in MEASURES}
    frame = frame.group_by("row", maintain_order=True).agg(
        pl.all().first(ignore_nulls=True),
        clashes=pl.any_horizontal(spread > 1e-6 for spread in spreads.values()).fill_null(False),
        conflicts=pl.any_horizontal(
            spreads[name] > REVISION * pl.col(name).max() for name in ("flow", "speed")
        ).fill_null(False),
    )
    count = pl.col("clashes").sum().over("site")
    is_mixed = (count >= FEWEST_CLASHES) & (count > MOST_CLASHING * pl.len().over("site"))
    conflict = pl.coalesce("reason", pl.when("conflicts").then(pl.lit("conflicting_rows")))
    frame = frame.with_columns(reason=pl.when(is_mixed).then(pl.lit("repeated_time")).otherwise(conflict))
    return frame.drop("row", "clashes", "conflicts")


def _without_sentinels(frame: pl.DataFrame) -> pl.DataFrame:
    is_bad_flow = ~flow.is_between(0, BUSIEST_VPH)
    # Vehicles that pass have a speed, so zero means "not measured", unless they all but stand on the loop.
    is_unmeasured = (speed == 0) & (flow > 0) & (pl.col("occupancy").fill_null(0) < COVERED_OCCUPANCY)
    is_bad_speed = (speed < 0) | is_unmeasured
    is_sentinel = is_bad_flow | (is_bad_speed & (flow > 0))
    return frame.with_columns(
        flow=pl.when(~is_bad_flow).then(flow),
        speed=pl.when(is_bad_speed).then(None).otherwise(speed),
        reason=pl.coalesce("reason", pl.when(is_sentinel).then(pl.lit("sentinel"))),
    )


def _with_single_loop_speeds(frame: pl.DataFrame, vehicle_length_m: float) -> pl.DataFrame:
    """For stations that measure none. Each vehicle covers the loop for its length over its speed."""
    estimate = flow / pl.col("lanes") * vehicle_length_m / 1000 / pl.col("occupancy")
    is_estimated = (speed.count().over("site") == 0) & estimate.is_between(0, FASTEST_KMH, closed="right")
    return frame.with_columns(
        speed=pl.when(is_estimated).then(estimate).otherwise(speed),
        speed_estimated=pl.col("speed_estimated").fill_null(is_estimated),
    )


def _added_up(frame: pl.DataFrame, length_s: int) -> pl.DataFrame:
    for name, own_s in frame.filter(length_s % window_s != 0).select("site", "window_s").head(1).rows():
        rows = "the table's rows" if name == ANY_SITE else f"the rows of site {name}"
        raise UserError(f"--window {length_s}: {rows} are {own_s:g} s long, and do not add up to it")
    is_good = pl.col("reason").is_null() & flow.is_not_null()
    is_covered = (is_good * window_s).sum() >= MIN_COVERAGE * length_s
    reason = pl.col("reason").first(ignore_nulls=True).fill_null("too_few_samples")
    return (
        frame.with_columns(pl.when(is_good).then(pl.col(MEASURES)), time // length_s * length_s)
        .group_by("site", "time", maintain_order=True)
        .agg(
            *means(),
            pl.exclude(*MEASURES, "reason").first(ignore_nulls=True),
            reason=pl.when(~is_covered).then(reason),
        )
        .with_columns(window_s=pl.lit(float(length_s)))
        .select(SCHEMA.names())
    )
