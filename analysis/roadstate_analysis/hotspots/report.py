"""The report of `hotspots`, for readers who know the streets and not the method."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from roadstate_analysis.hotspots.charts import FEWEST_IN_AN_HOUR, hours_figure, route_figure, usual_journeys
from roadstate_analysis.hotspots.map_figure import MARKED, as_dots, map_figure
from roadstate_analysis.hotspots.ranking import (
    FALSE_DISCOVERY_RATE,
    FEWEST_PASSES,
    FREE_SHARE,
    by_day,
    by_hour,
    figures_by,
    label,
)
from roadstate_analysis.hotspots.study import Study, shortfall
from roadstate_analysis.streets.backdrop import OSM_CREDIT, read_backdrop
from roadstate_trainer.progress import track
from roadstate_trainer.reports import Report

MOST_ROUTES = 60
CLOSER_BY = 3  # The worst stretches get a map of their own if that shows them this many times as large.
HEADINGS = {
    "rank": "Rank",
    "stretch": "Stretch",
    "lost_min": "Minutes lost",
    "passes": "Passes",
    "length_m": "Length (m)",
    "free_s": "Free time (s)",
    "median_s": "Typical pass (s)",
    "p90_s": "1 in 10 over (s)",
    "delay_s": "Lost a pass (s)",
    "change_s": "Change a pass (s)",
    "change_low_s": "From (s)",
    "change_high_s": "To (s)",
    "changed": "More than noise",
}
Row = Mapping[str, Any]


def write_report(study: Study, path: Path) -> None:
    """One offline page."""
    report = Report("Where the minutes are lost")
    if study.rows.is_empty():
        report.verdict("No stretch can be ranked.", _sentence(shortfall(study) or ""), is_sound=False)
    else:
        _verdict(report, study)
        _maps(report, study)
        if study.options.change_at:
            _changes(report, study)
        report.section("The ranking")
        report.table("Stretches by minutes lost", _table(study.rows, list(HEADINGS)[2:9]), HEADINGS)
        _worst(report, study)
        _routes(report, study)
    _method(report, study)
    report.write(path, tables=False)


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 'es' if thing.endswith(('s', 'ch')) else 's'}"


def _amount(minutes: float) -> str:
    return f"{minutes / 60:,.0f} hours" if minutes >= 600 else _count(round(minutes), "minute")


def _table(rows: pl.DataFrame, columns: list[str]) -> list[dict[str, Any]]:
    return [
        {"rank": row["rank"], "stretch": label(row)} | {name: row[name] for name in columns}
        for row in rows.iter_rows(named=True)
    ]


def _verdict(report: Report, study: Study) -> None:
    rows, options, coverage = study.rows, study.options, study.coverage
    worst, lost = rows.row(0, named=True), float(rows["lost_min"].sum())
    days = by_day(study.totals, study.baseline, options, study.zone)["day"].unique().sort()
    dates = " to ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in (days[0], days[-1])))
    routes = f"route {', '.join(options.route)}" if options.route else "all routes"
    details = [f"Vehicles lost {_amount(lost)} in all, on {_count(len(rows), 'stretch')} of street."]
    if len(rows) > MARKED and lost:
        time, length = (rows[name].head(MARKED).sum() / rows[name].sum() for name in ("lost_min", "length_m"))  # type: ignore[operator]
        details.append(f"The worst {MARKED} hold {time:.0%} of that time, on {length:.1%} of the length.")
    if options.change_at and rows["change_low_s"].count():
        quicker, slower = (len(rows.filter("changed", sign * pl.col("change_s") > 0)) for sign in (-1, 1))
        details.append(
            f"Of {_count(rows['change_low_s'].count(), 'stretch')} with enough days to judge, "
            f"{quicker or 'none'} became clearly quicker after {options.change_at}, and {slower or 'none'} "
            "clearly slower."
        )
    details.append(
        f"This covers {_count(len(days), 'day')} with data ({dates}): {routes}, {options.describe()}."
    )
    if study.streets and coverage and coverage.matched < 0.9 * coverage.fixes:
        details.append(
            f"Only {coverage.matched / coverage.fixes:.0%} of the positions lie on the map's streets."
        )
    cautions = [_sentence(one) for one in (coverage and coverage.sparseness(), shortfall(study)) if one]
    report.verdict(
        f"The costliest stretch is {label(worst)}: {_amount(worst['lost_min'])} lost, or "
        f"{worst['delay_s']:.0f} seconds each time that a vehicle passes.",
        *details,
        *cautions,
        is_sound=not cautions,
    )


def _maps(report: Report, study: Study) -> None:
    rows, options = study.rows, study.options
    backdrop, credit = (
        read_backdrop(options.map, options.gtfs),
        f"Map data {OSM_CREDIT}" if options.map else "",
    )
    if backdrop.is_empty() and study.fixes is not None:
        backdrop, credit = as_dots(study.fixes), "Grey dots are the vehicles' positions"
    report.section("The map")
    caption = f"Darker stretches cost more, and the worst {min(MARKED, len(rows))} are numbered by rank."
    side = " Each direction is drawn to the right of its travel."
    if not options.map and not options.gtfs:
        side = " With no map, each stroke stands for an area about 350 m across, and a direction through it."
    report.figure(map_figure(rows, backdrop, credit, rows), caption + side)
    extent = pl.max_horizontal(pl.col("lat", "lon").max() - pl.col("lat", "lon").min())
    worst = rows.head(MARKED // 2)
    if len(rows) > MARKED and CLOSER_BY * worst.select(extent).item() < rows.select(extent).item():
        report.figure(map_figure(rows, backdrop, credit, worst), "A closer look at the worst stretches.")


def _changes(report: Report, study: Study) -> None:
    report.section("Before and after")
    judged = study.rows.drop_nulls("change_low_s")
    report.text(
        f"{len(judged):,} of the {_count(len(study.rows), 'stretch')} have enough days on both sides of "
        f"{study.options.change_at}. A change below zero means that passes became quicker. The true change "
        "lies within the range given, 19 times out of 20. A stretch that is not listed may have changed by "
        "too little to be seen in so few days. The figures show what changed, and not why."
    )
    columns = ["passes", "change_s", "change_low_s", "change_high_s"]
    report.table(
        "Changes that are more than noise",
        _table(judged.filter("changed").sort("change_s"), columns),
        HEADINGS,
    )
    report.table(
        "The worst stretches, before and after", _table(judged.head(MARKED), [*columns, "changed"]), HEADINGS
    )


def _worst(report: Report, study: Study) -> None:
    report.section("The worst stretches, hour by hour")
    report.text(
        f"Hours are in {study.zone_name}. A tall pale bar means that the stretch is unreliable in that hour. "
        f"An hour with fewer than {FEWEST_IN_AN_HOUR} passes has no bar."
    )
    worst = study.rows.head(MARKED)
    baseline = study.baseline.join(worst, "stretch", "semi")
    hours = by_hour(study.totals, baseline, study.options, study.zone, study.stretches)
    for row in track(worst.to_dicts(), "Drawing stretches"):
        own = hours.filter(stretch=row["stretch"])
        report.heading(f"{row['rank']}. {label(row)}")
        report.figure(hours_figure(row, own), _story(row, own["hour"][own["lost_min"].arg_max() or 0]))


def _story(row: Row, hour: int) -> str:
    return (
        f"These {row['length_m']:,.0f} m take {row['free_s']:.0f} s when free and typically "
        f"{row['median_s']:.0f} s. To be on time nine times in ten, a timetable must allow "
        f"{row['p90_s']:.0f} s. The {_count(row['passes'], 'pass')} lost {_amount(row['lost_min'])}, the "
        f"most between {hour:02}:00 and {hour + 1:02}:00."
    )


def _routes(report: Report, study: Study) -> None:
    report.section("Speed along each route")
    figures = figures_by("route", study.totals, study.baseline, study.options, study.zone, study.stretches)
    figures = figures.join(study.stretches.drop("length_m"), "stretch").sort(
        "lost_min", "stretch", descending=True
    )
    passes = study.passes.with_columns(pl.col("route").cast(pl.String).fill_null(""))
    passes = passes.join(figures, ("route", "stretch"), "semi", maintain_order="left")
    routes = figures.join(passes, "route", "semi").group_by("route").agg(pl.col("lost_min").sum())
    names = dict(study.streets.routes.iter_rows()) if study.streets else {}
    shown = f" These are the worst {MOST_ROUTES} of {len(routes)}." if len(routes) > MOST_ROUTES else ""
    report.text(f"Each chart follows a usual journey, over the stretches that could be measured.{shown}")
    routes = routes.sort("lost_min", "route", descending=True).head(MOST_ROUTES)
    for route, lost in track(routes.rows(), "Drawing routes"):
        rows, journeys = figures.filter(route=route), usual_journeys(passes.filter(route=route))
        report.heading(
            f"Route {names.get(route, route)}"
            if route
            else "Vehicles that name no route"
            if len(routes) > 1
            else "All vehicles"
        )
        report.figure(
            route_figure([one.to_frame().join(rows, "stretch", maintain_order="left") for one in journeys]),
            f"{_amount(lost)} lost, the most on {label(rows.row(0, named=True))}.",
        )


def _method(report: Report, study: Study) -> None:
    options, coverage = study.options, study.coverage
    report.section("How this was worked out")
    if options.map:
        stretch = f"a piece of one street between junctions, on the map {options.map.name} ({OSM_CREDIT})"
    elif options.gtfs:
        stretch = f"the way from one stop to just past the next, in the timetable {options.gtfs.name}"
    else:
        stretch = "an area about 350 m across, since no map was given"
    if coverage:
        report.text(
            f"The vehicles reported {coverage.fixes:,} positions, typically {coverage.gap_s} seconds apart, "
            f"of which {coverage.matched / coverage.fixes:.0%} could be followed."
        )
    report.text(
        f"A stretch is {stretch}. Each direction counts apart. A pass is one vehicle crossing one stretch."
    )
    report.text(
        f"A stretch's free time is about what the quickest {FREE_SHARE:.0%} of all its passes achieve. "
        "Whatever a pass takes beyond that is lost, and stretches are ranked by the sum. So a busy street "
        "can rank above a slower one that few vehicles use. The minutes are vehicles', not passengers'. "
        f"A stretch with fewer than {FEWEST_PASSES} passes is left out."
    )
    report.text(
        "Red lights and time at bus stops count, as far as they exceed those of the quick passes, since "
        "positions cannot tell boarding from queuing. Waiting at the end of a trip, manoeuvring in a depot, "
        "and any standstill of five minutes or more do not count."
    )
    if options.change_at:
        report.text(
            "Each hour of a weekday, Saturday or Sunday is compared only with its like. A change "
            "must stand out from the way that days differ anyway. Many stretches are tested at once, so the "
            f"bar is set so that, on average, at most {FALSE_DISCOVERY_RATE:.0%} of those listed are chance."
        )
    report.text(f"Made with roadstate on {datetime.now():%Y-%m-%d}.")
