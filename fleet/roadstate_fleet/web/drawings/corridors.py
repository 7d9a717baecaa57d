"""A corridor's speeds in time and space, and its travel time by the hour."""

import bisect
import math

import numpy as np
import polars as pl

from roadstate_agent.estimators.freeway.samples import DEFAULT_SITE
from roadstate_analysis.corridors.field import SHORTEST_STEP_S
from roadstate_fleet.web import words
from roadstate_fleet.web.address import Period
from roadstate_fleet.web.widgets.plot import (
    Axis,
    Drawing,
    Layer,
    Stop,
    hour_axis,
    hour_bars,
    time_axis,
    value_axis,
)

SHARES = (0.3, 0.5, 0.7, 0.85)  # Of a station's free flow: the tops of the colours but the last.
MOST_CELLS, MOST_COLUMNS = 6000, 600


def speeds(cells: pl.DataFrame, stations: pl.DataFrame, period: Period) -> Drawing | None:
    """Traffic runs up the picture. Where intervals must share a cell, it shows the slowest."""
    cells = cells.drop_nulls("speed_kmh").with_columns(pl.col("time").dt.epoch("s"))
    if cells.is_empty():
        return None
    times, sites, at = (
        cells["time"].unique().sort(),
        stations["site"].to_list(),
        stations["position_km"].to_numpy(),
    )
    interval_s = int(times.diff().drop_nulls().sort().head(1).sum()) or SHORTEST_STEP_S
    since, until = times[0], times[-1] + interval_s
    step_s = interval_s * math.ceil((until - since) / interval_s / min(MOST_CELLS / len(sites), MOST_COLUMNS))
    slowest = (
        cells.group_by("site", start=(pl.col("time") - since) // step_s * step_s + since)
        .agg(pl.col("speed_kmh").min())
        .join(stations.with_row_index("station"), "site")
        .select("station", "start", "speed_kmh", share=pl.col("speed_kmh") / pl.col("free_flow_kmh"))
        .sort("station", "start")
    )
    middles = (at[1:] + at[:-1]) / 2
    edges = np.concatenate([2 * at[:1] - middles[:1], middles, 2 * at[-1:] - middles[-1:]]).tolist()
    boxes: list[list[list[float]]] = [[] for _ in range(len(SHARES) + 1)]
    stamps, stops = {start: words.stamp(start, period.zone) for start in slowest["start"].unique()}, []
    for station, start, speed_kmh, share in slowest.iter_rows():
        same = boxes[bisect.bisect(SHARES, share)]
        if same and same[-1][1:3] == [start, edges[station]]:
            same[-1][1] += step_s
        else:
            same.append([start, start + step_s, edges[station], edges[station + 1]])
        text = words.joined(stamps[start], sites[station], f"{speed_kmh:.0f} km/h")
        stops.append(Stop(start + step_s / 2, text, float(at[station])))
    ticks = [
        (km, site.removesuffix(f"/{DEFAULT_SITE}")[-16:]) for km, site in zip(at.tolist(), sites, strict=True)
    ]
    y = Axis(edges[0], edges[-1], ticks, "Traffic runs upwards")
    layers = [Layer("boxes", f"heat-{colour}", some) for colour, some in enumerate(boxes)]
    legend = {
        f"swatch heat-{colour}": f"under {share:.0%}" + " of free flow" * (not colour)
        for colour, share in enumerate(SHARES)
    }
    legend[f"swatch heat-{len(SHARES)}"] = "near free flow"
    return Drawing(time_axis(since, until, period.zone), y, layers, stops, legend, zooms=True)


def travel_times(hours: pl.DataFrame, free_s: float) -> Drawing | None:
    """By the hour of departure."""
    if hours.is_empty():
        return None
    hours = hours.with_columns(pl.col("mean_s", "p95_s") / 60)
    layers = [
        hour_bars("faint", hours["hour", "p95_s"].rows()),
        hour_bars("code-1", hours["hour", "mean_s"].rows()),
        Layer("lines", "ink dashed", [[(0, free_s / 60), (24, free_s / 60)]]),
    ]
    form = "{hour:02}:00 · mean {mean_s:.1f} min · allow {p95_s:.1f} min"
    stops = [Stop(row["hour"] + 0.5, form.format(**row)) for row in hours.to_dicts()]
    legend = {"swatch code-1": "mean", "swatch faint": "on time 19 times in 20", "line ink": "without delay"}
    return Drawing(hour_axis(), value_axis("minutes", hours["p95_s"]), layers, stops, legend)
