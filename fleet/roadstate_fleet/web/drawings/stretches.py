"""A stretch by the hour and by the day."""

from datetime import datetime, time, tzinfo

import polars as pl

from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.web import words
from roadstate_fleet.web.widgets.plot import Drawing, Layer, Stop, hour_axis, hour_bars, time_axis, value_axis


def by_hour(hours: pl.DataFrame, free_s: float) -> Drawing | None:
    """The usual pass before the slow one, whose lead shows how unreliable the hour is."""
    if hours.is_empty():
        return None
    layers = [
        hour_bars("faint", hours["hour", "p90_s"].rows()),
        hour_bars("code-1", hours["hour", "median_s"].rows()),
        Layer("lines", "ink dashed", [[(0, free_s), (24, free_s)]]),
    ]
    form = "{hour:02}:00 · usually {median_s:.0f} s · slow {p90_s:.0f} s · {passes:,} passes"
    stops = [Stop(row["hour"] + 0.5, form.format(**row)) for row in hours.sort("hour").to_dicts()]
    legend = {
        "swatch code-1": "a usual pass",
        "swatch faint": "a slow one (1 in 10)",
        "line ink": "free time",
    }
    return Drawing(hour_axis(), value_axis("seconds", hours["p90_s"]), layers, stops, legend)


def by_day(days: pl.DataFrame, change_at: float | None, zone: tzinfo | None) -> Drawing | None:
    """With a line at the change."""
    if days.is_empty():
        return None
    bars: dict[bool, list[tuple[float, ...]]] = {False: [], True: []}
    stops = []
    for row in days.sort("day").to_dicts():
        start = datetime.combine(row["day"], time(), zone).timestamp()
        bars[row["day"].weekday() > 4].append((start + 0.1 * DAY_S, start + 0.9 * DAY_S, 0, row["delay_s"]))
        text = words.joined(words.date(start, zone), f"{row['delay_s']:.0f} s", f"{row['passes']:,} passes")
        stops.append(Stop(start + DAY_S / 2, text))
    axes = (
        time_axis(stops[0].x - DAY_S / 2, stops[-1].x + DAY_S / 2, zone),
        value_axis("seconds", days["delay_s"]),
    )
    layers = [Layer("boxes", "code-1", bars[False]), Layer("boxes", "code-0", bars[True])]
    legend = {"swatch code-1": "weekday", "swatch code-0": "weekend"}
    return Drawing(*axes, layers, stops, legend, cursor=change_at)
