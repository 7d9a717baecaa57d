"""A stretch through the day, and a route along its length."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from roadstate_agent.contract.palette import OKABE_ITO
from roadstate_analysis.hotspots.stretches import compass_point, direction_names
from roadstate_analysis.streets.geometry import is_new, offsets_m, running
from roadstate_analysis.streets.traces import LONGEST_GAP_S
from roadstate_trainer.reports import new_figure

BLUE, ORANGE, GREY = OKABE_ITO[0], OKABE_ITO[1], "#55606e"
FEWEST_IN_AN_HOUR = 5
OTHER_WAY_SHARE = 0.3  # Less than this is a variant of the route, and not its other direction.
RARE_SHARE = 0.4  # A stretch with fewer of the usual passes than this counts against a journey.
PLACES_NAMED = 6
ROUND_TRIP_SHARE = 0.25  # A journey that ends nearer its start than this share of its length has no one way.


def hours_figure(row: Mapping[str, Any], hours: pl.DataFrame) -> Figure:
    """Travel time and minutes lost, for each hour of `by_hour`."""
    figure = new_figure(9, 2.3)
    times, lost = figure.subplots(1, 2, sharex=True, width_ratios=(3, 2))
    middle, enough = hours["hour"] + 0.5, hours.filter(pl.col("passes") >= FEWEST_IN_AN_HOUR)
    if len(enough):
        times.bar(enough["hour"] + 0.5, enough["p90_s"], 0.85, color="#b9d7ea", label="1 in 10 took longer")
    times.plot(middle, hours["median_s"], "o", color=BLUE, markersize=4, label="Typical pass")
    times.axhline(row["free_s"], color=GREY, linestyle="--", linewidth=1, label="Free time")
    times.set(
        ylabel="Seconds to pass",
        xlabel="Hour of the day",
        ylim=(0, None),
        xlim=(0, 24),
        xticks=range(0, 25, 3),
    )
    times.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, fontsize=8)
    lost.bar(middle, hours["lost_min"], 0.85, color=ORANGE)
    lost.set(ylabel="Minutes lost", xlabel="Hour of the day")
    return figure


def usual_journeys(passes: pl.DataFrame) -> Iterator[pl.Series]:
    """The stretches of the journey that has most of a route's passes, and then of its other direction."""
    labels = (
        passes[name].to_physical().cast(pl.Int64).fill_null(-1).to_numpy() for name in ("device", "trip")
    )
    pause = (passes["time"].diff() - passes["seconds"].shift()).abs().fill_null(0).to_numpy() > LONGEST_GAP_S
    stretch = pl.col("stretch")
    passes = passes.select(
        stretch, journey=pl.Series(np.cumsum(is_new(*labels) | pause)), uses=pl.len().over(stretch)
    )
    passes = passes.filter(stretch.is_first_distinct().cum_min().over("journey"))  # One lap.
    # Or the longest journey would win, which is often one that goes on to the depot.
    passes = passes.with_columns(uses=pl.col("uses") - RARE_SHARE * pl.col("uses").median())
    least = 0.0
    for _ in range(2):
        best = passes.group_by("journey").agg(pl.col("uses").sum()).sort("uses", "journey").tail(1)
        if best.is_empty() or best["uses"][0] <= least:
            return
        journey = passes.filter(journey=best["journey"][0])["stretch"]
        yield journey
        least = OTHER_WAY_SHARE * best["uses"][0]
        passes = passes.with_columns(pl.col("uses") * ~stretch.is_in(journey.implode()))


def _way(rows: pl.DataFrame) -> str:
    """As in "Northbound, to Bridge Road"."""
    way = offsets_m(rows["lat"].to_numpy(), rows["lon"].to_numpy(), slice(1), slice(-1, None))
    if abs(way[0]) < ROUND_TRIP_SHARE * float(rows["length_m"].sum()):
        words = "A round trip" if len(rows) > 2 else rows["direction"][0].capitalize()
    else:
        words = direction_names(compass_point(way, 4))[0].capitalize()
    return ", to ".join([words, *rows["to"].tail(1).drop_nulls()])


def route_figure(journeys: list[pl.DataFrame]) -> Figure:
    """Each journey is ranked rows in driving order."""
    figure = new_figure(9, 2.3 * len(journeys))
    panels = figure.subplots(len(journeys), squeeze=False, sharey=True)[:, 0]
    for axes, rows in zip(panels, journeys, strict=True):
        edges = running(rows["length_m"].to_numpy()) / 1000
        free, usual = (3.6 * rows["length_m"] / rows[name].clip(0.1) for name in ("free_s", "median_s"))
        axes.stairs(usual, edges, fill=True, color=BLUE, label="Typical speed")
        axes.stairs(free, edges, baseline=None, color=GREY, linewidth=0.9, label="When it runs freely")
        axes.set(ylabel="km/h", xlim=(0, edges[-1]))
        ticks = np.linspace(0, edges[-1], min(PLACES_NAMED, len(rows)), endpoint=False)
        names = rows["from"].fill_null("").gather(np.abs(edges[:-1, None] - ticks).argmin(axis=0))
        words = [
            f"{km:.1f} km\n{textwrap.fill(name, 18, max_lines=2, placeholder='…')}"
            for km, name in zip(ticks, names, strict=True)
        ]
        axes.set_xticks(ticks, words, size=7.5, ha="left")
        axes.set_title(_way(rows), loc="right", size=8.5, color=GREY, weight="normal")
    panels[0].legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, fontsize=8)
    return figure
