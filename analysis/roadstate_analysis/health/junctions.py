"""Each detector of a junction on each day: good, or what is wrong, by the agent's own rules."""

import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from roadstate_agent.estimators.saturation.controller import DETECTOR_OFF, DETECTOR_ON, FAULT_CODES
from roadstate_agent.estimators.saturation.cycles import LOGGED_FAULTS, PASSING_REASONS
from roadstate_agent.estimators.saturation.health import NEVER_SEEN_GREENS
from roadstate_agent.estimators.saturation.measure import PULSE_S
from roadstate_agent.protocols.scats import HEADING
from roadstate_agent.support.errors import UserError
from roadstate_analysis.health.repairs import GOOD, PASSED_AFTER_S
from roadstate_analysis.signals.greens import lanes_of
from roadstate_analysis.signals.logs import measure_log
from roadstate_analysis.signals.measures import local_time
from roadstate_analysis.signals.traces import Trace, covered_s
from roadstate_trainer.progress import track
from roadstate_trainer.readers.files import content_suffix, read_head
from roadstate_trainer.readers.grid import WORKBOOK_SUFFIXES, read_grid
from roadstate_trainer.readers.tables import plain
from roadstate_trainer.saturation.events import DeviceLog
from roadstate_trainer.saturation.history import Input, settings_of
from roadstate_trainer.saturation.options import Reading

BAD_FROM = 0.1  # Of a day. Less is a passing fault, and is only mentioned, unless the data ends in it.
PULSES_FROM = 0.95  # Of the greens with a vehicle.
# A detector that is no lane is judged a minute at a time, and is dead after so long without an event:
# more than a night, or an hour if it has had none at all.
STEP_S = 60
SILENT_S, NEVER_S = 12 * 3600, 3600
EVIDENCE = {
    "dead": "saw no vehicle where many were due",
    "stuck": "stayed on, or gave the same values",
    "chatter": "counted over a vehicle a second",
    "no_data": "gave no event",
    "lost_events": "lacked an on or an off",
    "pulse": "gave only short pulses, which cannot show a split failure,",
    **{
        reason: f"was reported by its controller ({reason.replace('_', ' ')}, code {code})"
        for code, reason in LOGGED_FAULTS.items()
    },
}
_MARKS = re.compile("greens$|event(id|code|type|param|parameter)$|phase$")


def is_junction_file(path: Path) -> bool:
    """Whether it holds SCATS text, controller events, a detector map, or a saturation table or records."""
    if content_suffix(path) in (".parquet", *WORKBOOK_SUFFIXES):
        try:
            is_parquet = path.suffix.lower() == ".parquet"
            names = list(pl.read_parquet_schema(path)) if is_parquet else read_grid(path, _marks, bool).header
        except (UserError, pl.exceptions.PolarsError):
            return False
        return _marks(names) > 0
    head = read_head(path)
    if HEADING.search(head) or head.lstrip().startswith(b"Strategic Monitor"):
        return True
    return _marks(re.split(r"[,;:\t|\r\n]", head[:8192].decode(errors="replace"))) > 0


def _marks(names: list[str]) -> int:
    known = set(map(plain, names))
    return sum(bool(_MARKS.match(name)) for name in known) + ({"event", "parameter"} <= known)


def junction_health(options: Reading) -> pl.DataFrame:
    """`verdicts` for any files that the saturation task reads. A log is read with or without its map."""
    source, frames = Input(options, None), []
    for log in track(source.event_logs(), "Checking"):
        frames += [*(lane for lanes, _ in measure_log(log) for lane in lanes), *_other_detectors(log)]
    others = lanes_of(source.cycles_without_events(source.zone or "UTC"), settings_of(options))
    lanes = pl.concat([others, *frames], how="diagonal_relaxed")
    if lanes.is_empty():
        raise source.nothing_found()
    return verdicts(lanes, source.zone).drop("unit")


def _other_detectors(log: DeviceLog) -> Iterator[pl.DataFrame]:
    """Rows like those of `lanes`, for each minute of each mapped or faulted channel that is no lane."""
    codes = FAULT_CODES if log.detectors else {DETECTOR_ON, *FAULT_CODES}
    channels = log.events.filter(pl.col("event").is_in(codes))["parameter"].unique()
    sites = {channel: f"{log.name}-detector-{channel}" for channel in channels}
    sites |= {detector.channel: detector.site for detector in log.detectors}
    minutes = np.concatenate([np.arange(start, end, STEP_S) for start, end in log.stretches])
    heard = log.events.filter(pl.col("event").is_between(DETECTOR_OFF, DETECTOR_ON))["event"].unique()
    for channel in sites.keys() - {detector.channel for detector in log.detectors if detector.is_presence}:
        trace = Trace(log, channel)
        moments = np.r_[log.stretches[0, 0], trace.edges, log.stretches[-1, 1]]
        # Only the time in which the log was running counts as silence.
        silent_s = covered_s(log.stretches, moments[:-1], moments[1:])
        is_dead = (silent_s > (SILENT_S if len(trace.edges) else NEVER_S)) & (DETECTOR_ON in heard)
        stuck = trace.stuck if DETECTOR_OFF in heard else trace.stuck[:0]  # Some exports keep only the ons.
        bad = {**trace.faults, "stuck": stuck, "dead": np.c_[moments[:-1], moments[1:]][is_dead]}
        reason = pl.coalesce(
            pl.when(pl.Series(covered_s(spans, minutes, minutes + STEP_S) > 0)).then(pl.lit(name))
            for name, spans in bad.items()
        )
        yield pl.DataFrame({"time": minutes}).with_columns(
            unit=pl.lit(""), site=pl.lit(sites[channel]), reason=reason
        )


def verdicts(lanes: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    """For each `unit`, `site` and local `day`: `verdict`, `since`, `share_bad`, `evidence`, `has_passed`.

    `lanes` is as in `signals.greens`. `since` is the first bad moment of a run of days with one verdict.
    """
    site, reason, count = ["unit", "site"], pl.col("reason"), pl.col("count")
    stamps = local_time(pl.col("time"), zone)
    rows = lanes.sort("time", maintain_order=True).with_columns(time=stamps, day=stamps.dt.date())
    is_pulsed = (pl.col("green_occupancy") * pl.col("green_s") < PULSE_S * count).filter(count > 0)
    pulses = (is_pulsed.count() >= NEVER_SEEN_GREENS) & (is_pulsed.mean() >= PULSES_FROM)
    rows = rows.with_columns(reason.fill_null(pl.when(pulses.over(*site, "day")).then(pl.lit("pulse"))))
    # A green that could not be measured says less than a fault that was found.
    faults = reason.filter(~reason.is_in(PASSING_REASONS))
    commonest = pl.coalesce(one.drop_nulls().mode().sort().first() for one in (faults, reason))
    rows = rows.with_columns(fault=commonest.over(*site, "day"))
    faulty = pl.col("time").filter(reason == pl.col("fault"))
    days = rows.group_by(*site, "day").agg(
        pl.col("fault").first(),
        bad=reason.count(),
        judged=pl.len(),
        in_greens=pl.col("green_s").count() > 0,
        first=faulty.first(),
        last=faulty.last(),
        has_passed=(pl.col("time").last() - faulty.last() >= timedelta(seconds=PASSED_AFTER_S)).fill_null(
            False
        ),
        ends_bad=~reason.last().is_in(PASSING_REASONS),
    )
    share = pl.col("bad") / pl.col("judged")
    # A fault that runs over midnight, or to the end of the data, is not a passing one.
    goes_on = pl.col("ends_bad") & (share.shift(-1, fill_value=1).over(site) >= BAD_FROM)
    is_bad = (share >= BAD_FROM) | goes_on
    days = days.sort(*site, "day").with_columns(verdict=pl.when(is_bad).then("fault").otherwise(pl.lit(GOOD)))
    days = days.with_columns(run=pl.struct(*site, "verdict").rle_id())
    return days.select(
        *site,
        pl.lit(None, pl.Int64).alias("lane"),
        "day",
        "verdict",
        since=pl.when(pl.col("verdict") != GOOD).then(pl.col("first").min().over("run")),
        share_bad=share.round(3),
        evidence=_evidence(),
        has_passed="has_passed",
    )


def _evidence() -> pl.Expr:
    judged = pl.format(
        "{} {}", "judged", pl.when("in_greens").then(pl.lit("greens")).otherwise(pl.lit("minutes"))
    )
    first, last = (pl.col(name).dt.strftime("%H:%M") for name in ("first", "last"))
    what = pl.col("fault").replace(EVIDENCE)
    found = pl.format("It {} in {} of {}, from {} to {}.", what, "bad", judged, first, last)
    return found.fill_null(pl.format("No fault in {}.", judged))
