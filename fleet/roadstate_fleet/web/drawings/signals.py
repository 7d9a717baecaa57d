"""One phase's split-failure diagram, and its coordination diagram (Day et al., 2010)."""

import polars as pl

from roadstate_agent.estimators.saturation.cycles import FAILED_FROM
from roadstate_analysis.signals.measures import coordination
from roadstate_fleet.web import words
from roadstate_fleet.web.address import Period
from roadstate_fleet.web.widgets.plot import Drawing, Layer, Stop, time_axis, value_axis

COLUMNS, ROWS = 300, 60  # Of the dots that fall in one cell of this grid, one is drawn.
SECONDS = pl.col("time").dt.epoch("ms") / 1000


def _thin(frame: pl.DataFrame, value: str, top: float) -> pl.DataFrame:
    time = pl.col("time")
    across = ((time - time.min()) / (time.max() - time.min() + 1) * COLUMNS).floor()
    return frame.filter(pl.struct(across, (pl.col(value) / top * ROWS).floor()).is_first_distinct())


def _dots(look: str, frame: pl.DataFrame, value: str, top: float) -> Layer:
    return Layer(
        "dots", look, _thin(frame, value, top).select(pl.col("time").round(), pl.col(value).round(1)).rows()
    )


def split_failures(cycles: pl.DataFrame, period: Period) -> Drawing | None:
    """How full the loops were in each green, and at the start of each red."""
    shares = pl.col("green_occupancy", "red_occupancy") * 100
    judged = cycles.drop_nulls("split_failure").with_columns(SECONDS, shares).sort("time")
    if judged.is_empty():
        return None
    since, until = judged["time"][0] - 60, judged["time"][-1] + 60
    failed = judged.filter("split_failure").select("time", end=pl.col("time") + pl.col("green_s"))
    layers = [
        Layer("lines", "ink dashed", [[(since, 100 * FAILED_FROM), (until, 100 * FAILED_FROM)]]),
        _dots("code-2", judged, "red_occupancy", 100),
        _dots("code-1", judged, "green_occupancy", 100),
        Layer("strip", "code-3", failed.rows()),
    ]
    form = "{green_s:.0f} s green, {green_occupancy:.0f}% full · red {red_occupancy:.0f}% full"
    stops = [
        Stop(row["time"], words.joined(words.stamp(row["time"], period.zone), form.format(**row)))
        for row in judged.gather_every(len(judged) // 1000 + 1).to_dicts()
    ]
    legend = {
        "dot code-1": "in the green",
        "dot code-2": "in the first 5 s of red",
        "swatch code-3": "split failure",
    }
    axes = (
        time_axis(since, until, period.zone),
        value_axis("% of the time that the loops were occupied", [100]),
    )
    return Drawing(*axes, layers, stops, legend, zooms=True)


def arrivals(cycles: pl.DataFrame, period: Period) -> Drawing | None:
    """When in its cycle each vehicle came."""
    greens, came = (frame.with_columns(SECONDS).sort("time") for frame in coordination(cycles))
    if came.is_empty() or greens.is_empty():
        return None
    # A green that rests for an hour at night must not flatten the rest.
    y = value_axis("seconds since the last green ended", [greens["green_until_s"].quantile(0.9)])
    begins = pl.col("time") - pl.col("green_from_s")
    spans = greens.select(
        begins, begins.alias("end") + pl.col("green_until_s"), "green_from_s", "green_until_s"
    )
    came = came.filter(pl.col("in_cycle_s") <= y.high)
    layers = [
        Layer(
            "boxes", "faint", spans.gather_every(len(spans) // 3000 + 1).with_columns(pl.all().round()).rows()
        ),
        _dots("fine code-3", came.filter(on_green=False), "in_cycle_s", y.high),
        _dots("fine code-1", came.filter(on_green=True), "in_cycle_s", y.high),
    ]
    legend = {"swatch faint": "green", "dot code-1": "arrived on green", "dot code-3": "on yellow or red"}
    return Drawing(
        time_axis(spans["time"][0], spans["end"][-1], period.zone), y, layers, legend=legend, zooms=True
    )
