"""A device's records: its timeline, speed against flow, and forecast against outcome."""

import itertools
import time
from typing import Any

import polars as pl

from roadstate_agent.contract.tasks import TASKS, VEHICLE_TASK
from roadstate_fleet.queries.series import FORECASTS, spells, thinned
from roadstate_fleet.web import words
from roadstate_fleet.web.address import Period
from roadstate_fleet.web.widgets.plot import Drawing, Layer, Stop, time_axis, value_axis

UNITS = {"saturation": "% saturated", "speed_kmh": "km/h", "headway_s": "s of headway"}
GRAINS = 600  # Across a period: one for every pixel or two.
MOST_DOTS = 2000
LARGEST_SATURATION = 1000
PULL_PX = 2  # For each step to a worse state, so that a thin jam is easy to hit.


def _legend(task: str, look: str) -> dict[str, str]:
    states = TASKS[task].states if task in TASKS else ()
    return {f"{look} code-{code}": state for code, state in enumerate(states, 1)}


def _runs(rows: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    known = (row for row in rows if row["mean"] is not None)
    return [list(run) for _, run in itertools.groupby(known, lambda row: row["run"])]


def _points(run: list[dict[str, Any]], name: str) -> list[tuple[float, float]]:
    return [(row["time"], round(row[name], 1)) for row in run]


def timeline(series: pl.DataFrame, task: str, period: Period) -> Drawing | None:
    """The main measure with its range, above a strip of states in which the worst lies on top."""
    if series.is_empty():
        return None
    since, until = period.since, min(period.until, max(time.time(), series["end"][-1]))
    if period.days == 1:  # Only the part of the day that has records.
        since, until = series["time"][0], min(series["end"][-1], until)
    grain_s = (until - since) / GRAINS
    measure = next((name for name in UNITS if series[name].is_not_null().any()), "speed_kmh")
    rows, strips = thinned(series, measure, grain_s).to_dicts(), spells(series, grain_s / 2)
    runs = _runs(rows)

    def stop(row: dict[str, Any]) -> Stop:
        value = row["value"] is not None and f"{row['value']:.0f} {UNITS[measure]}"
        when = words.stamp(row["time"], period.zone, seconds=True)
        text = words.joined(when, row["state"], value, words.spaced(row["reason"] or ""))
        return Stop(row["time"], text, pull_px=PULL_PX * row["code"])

    layers = [
        Layer("areas", "faint", [_points(run, "high") + _points(run[::-1], "low") for run in runs]),
        Layer("lines", "ink", [_points(run, "mean") for run in runs]),
        *(
            Layer("strip", f"code-{code}", strips.filter(code=code)["time", "end"].rows())
            for code in range(4)
        ),
    ]
    axes = time_axis(since, until, period.zone), value_axis(UNITS[measure], (row["high"] for row in rows))
    legend = _legend(task, "swatch") | {
        "swatch code-0": "unknown or parked" if task == VEHICLE_TASK else "unknown"
    }
    return Drawing(*axes, layers, list(map(stop, rows)), legend, zooms=True)


def speed_and_flow(series: pl.DataFrame, period: Period) -> Drawing | None:
    """A dot for each window. Dots that would fall on each other are drawn once."""
    dots = series.filter(pl.col("code") > 0).drop_nulls(["flow_vph", "speed_kmh"])
    if dots.is_empty():
        return None
    if len(dots) > MOST_DOTS:
        cells = [(pl.col(name) / pl.col(name).max() * 70).round() for name in ("flow_vph", "speed_kmh")]
        dots = dots.filter(pl.struct(*cells, "code").is_last_distinct())
    layers = [
        Layer("dots", f"code-{code}", dots.filter(code=code)["flow_vph", "speed_kmh"].rows())
        for code in (1, 2, 3)
    ]
    stops = [
        Stop(
            row["flow_vph"],
            words.joined(words.stamp(row["time"], period.zone), words.measures(row)),
            row["speed_kmh"],
        )
        for row in dots.to_dicts()
    ]
    axes = value_axis("vehicles an hour", dots["flow_vph"]), value_axis("km/h", dots["speed_kmh"])
    return Drawing(*axes, layers, stops, _legend("freeway", "dot"))


def forecast_and_outcome(series: pl.DataFrame, period: Period) -> Drawing | None:
    """Each cycle beside what was forecast for it a cycle before, and then the cycles still to come."""
    if series.is_empty():
        return None
    at, steps = pl.col("time"), pl.col(FORECASTS).list
    foreseen = series.with_columns(pl.when(at == pl.col("end").shift()).then(steps.first().shift()))
    last, cycle_s = series.row(-1, named=True), series["cycle_s"][-1] or 0
    lists = zip(*(last[name] or () for name in FORECASTS), strict=False)
    coming = [(last["time"] + step * cycle_s, *values) for step, values in enumerate(lists, 1) if cycle_s]
    ahead = pl.DataFrame(coming, ["time", *FORECASTS], orient="row").with_columns(end=at + cycle_s, code=0)
    cycles = pl.concat([foreseen, ahead], how="diagonal_relaxed") if coming else foreseen
    cycles = cycles.with_columns(
        pl.when(pl.col(name).abs() < LARGEST_SATURATION).then(name) for name in FORECASTS
    )
    if cycles["forecast"].is_null().all():
        return None
    since, until = cycles["time"][0], max(cycles["time"][-1], cycles["time"][0] + 1)
    outcome, forecast, low, high = (
        _runs(thinned(cycles, name, (until - since) / GRAINS).to_dicts())
        for name in ("saturation", *FORECASTS)
    )
    ranges = [
        _points(top, "mean") + _points(bottom[::-1], "mean") for top, bottom in zip(high, low, strict=False)
    ]
    layers = [
        Layer("areas", "faint", ranges),
        Layer("lines", "code-3 dashed", [[(since, 100), (until, 100)]]),
        Layer("lines", "ink", [_points(run, "mean") for run in outcome]),
        Layer("lines", "code-1", [_points(run, "mean") for run in forecast]),
    ]
    legend = {
        "line ink": "outcome",
        "line code-1": "forecast",
        "swatch faint": "its range",
        "line code-3": "capacity",
    }
    highest = [100, *(row["mean"] for run in (*outcome, *forecast, *high) for row in run)]
    axes = time_axis(since, until, period.zone), value_axis(UNITS["saturation"], highest)
    return Drawing(*axes, layers, legend=legend, zooms=True)
