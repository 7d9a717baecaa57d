"""The page of `replay --report` and `log --report`: where and when a vehicle was held up."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from roadstate_agent.contract.palette import OKABE_ITO, colour_of
from roadstate_agent.contract.records import UNKNOWN, Record, format_time
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.features import STATES
from roadstate_agent.support.errors import UserError
from roadstate_trainer.congestion import delays
from roadstate_trainer.congestion.delays import DWELL, Step, Trip, km_of, seconds_of
from roadstate_trainer.reports import Report, new_figure

TRIPS_DRAWN = 8
MAX_JOINED_S = 120
COLOURS = {state: colour_of(state) for state in (UNKNOWN, *STATES)} | {DWELL: OKABE_ITO[2]}
NAMES = {DWELL: "at a stop"}


def drive_report(records: list[Record]) -> Report:
    if not any(record["task"] == "congestion" for record in records):
        raise UserError("--report draws drives, and there is no GPS record to draw")
    report = Report("Drive report")
    if not (trips := delays.trips_of(records)):
        report.text("There is no trip: the vehicle was parked, or had no fix, throughout.")
        return report
    _summarise(report, trips)
    worst = sorted(trips, key=lambda trip: -trip.lost_s)[:TRIPS_DRAWN]
    if len(trips) > len(worst):
        report.text(f"The {len(worst)} trips that lost most time are drawn below.")
    for trip in (trip for trip in trips if any(trip is drawn for drawn in worst)):
        report.section(f"Trip {trip.name}")
        report.figure(
            _trip_figure(trip), f"{_headline([trip])} The dashed line is the speed in light traffic."
        )
    return report


def _minutes(seconds: float) -> float:
    return round(seconds / 60, 1)


def _headline(trips: list[Trip]) -> str:
    steps = [step for trip in trips for step in trip.steps]
    lost_s, total_s = sum(trip.lost_s for trip in trips), seconds_of(steps)
    return (
        f"{km_of(steps):,.1f} km in {total_s / 60:,.0f} minutes. "
        f"Time lost to congestion: {lost_s / 60:,.1f} minutes, or {lost_s / total_s:.0%}."
    )


def _summarise(report: Report, trips: list[Trip]) -> None:
    report.section("Time lost")
    report.text(f"{len(trips):,} trip{'s' * (len(trips) > 1)}, {_headline(trips)}")
    report.text(
        "Time lost is the time spent in heavy traffic or a jam, less the time that the same distance takes "
        f"at the trip's mean speed in light traffic ({delays.ASSUMED_FREE_KMH} km/h if it met none). "
        "Dwelling at a bus stop is not counted. Times are UTC."
    )
    if len(trips) > 1 and _has_route(trips):
        figure = new_figure(9, 6)
        _draw_routes(figure.subplots(), trips)
        _add_legend(figure, (step for trip in trips for step in trip.steps))
        report.figure(figure, "Every route, coloured by state. The worst state is drawn on top.")
    report.table("Trips", [_trip_row(trip) for trip in trips])
    spells = [_spell_row(trip, spell) for trip in trips for spell in trip.spells]
    report.table("Hold-ups, worst first", sorted(spells, key=lambda row: -row["minutes lost"]))


def _trip_row(trip: Trip) -> dict[str, Any]:
    return {
        "trip": trip.name,
        "start": format_time(trip.steps[0].time // 1),
        "km": round(km_of(trip.steps), 1),
        "minutes": _minutes(seconds_of(trip.steps)),
        **{NAMES.get(state, state): _minutes(seconds_of(trip.in_state(state))) for state in COLOURS},
        "minutes lost": _minutes(trip.lost_s),
    }


def _spell_row(trip: Trip, spell: list[Step]) -> dict[str, Any]:
    start = spell[0]
    return {
        "trip": trip.name,
        "start": format_time(start.time // 1),
        "position": None if start.lat is None else f"{start.lat:.5f}, {start.lon:.5f}",
        "worst": "jam" if any(step.state == "jam" for step in spell) else "heavy",
        "km": round(km_of(spell), 2),
        "minutes": _minutes(seconds_of(spell)),
        "minutes lost": _minutes(trip.lost_in_s(spell)),
    }


def _has_route(trips: list[Trip]) -> bool:
    return any(step.lat is not None for trip in trips for step in trip.steps)


def _trip_figure(trip: Trip) -> Figure:
    if _has_route([trip]):
        figure = new_figure(9, 7.2)
        route, speed = figure.subplots(2, height_ratios=(2, 1))
        _draw_routes(route, [trip])
    else:
        figure = new_figure(9, 3)
        speed = figure.subplots()
    _draw_speed(speed, trip)
    _add_legend(figure, trip.steps)
    return figure


def _add_legend(figure: Figure, steps: Iterable[Step]) -> None:
    present = {step.state for step in steps}
    patches = [
        Patch(color=COLOURS[state], label=NAMES.get(state, state)) for state in COLOURS if state in present
    ]
    figure.legend(handles=patches, loc="outside upper center", ncols=len(COLOURS))


def _draw_routes(axes: Axes, trips: list[Trip]) -> None:
    # One line for each state, broken by gaps, draws far quicker than a segment for each step.
    lines: dict[str, list[tuple[float | None, float | None]]] = {state: [] for state in COLOURS}
    for trip in trips:
        for step, following in itertools.pairwise([*trip.steps, trip.steps[-1]]):
            if step.lat is not None:
                is_joined = following.lat is not None and following.time - step.time <= MAX_JOINED_S
                end = following if is_joined else step
                lines.get(step.state, lines[UNKNOWN]).extend(
                    [(step.lon, step.lat), (end.lon, end.lat), (None, None)]
                )
    for state, points in lines.items():
        if points:
            # A halt has no length, so it needs a marker to be seen.
            marker = "" if state == "light" else "o"
            axes.plot(
                *np.array(points, dtype=float).T, color=COLOURS[state], lw=2.5, marker=marker, ms=3, mew=0
            )
    placed = [step for step in trips[0].steps if step.lat is not None]
    for name, step in zip(("start", "end"), (placed[0], placed[-1]), strict=True) if len(trips) == 1 else ():
        axes.annotate(name, (step.lon or 0, step.lat or 0), xytext=(6, 6), textcoords="offset points")
    axes.set_aspect(1 / max(math.cos(math.radians(sum(axes.get_ylim()) / 2)), 0.01), adjustable="datalim")
    axes.ticklabel_format(useOffset=False)
    axes.set(xlabel="longitude", ylabel="latitude")


def _draw_speed(axes: Axes, trip: Trip) -> None:
    times = np.array([(step.time, step.time + step.seconds, step.time + step.seconds) for step in trip.steps])
    days = times.ravel() / DAY_S
    speeds = np.array([step.speed_kmh for step in trip.steps], dtype=float)
    states = np.array([step.state for step in trip.steps])
    for state, colour in COLOURS.items():
        heights = np.repeat(np.where(states == state, speeds, 0), 3)
        heights[2::3] = 0
        # Each step is a block that reaches a little below zero, so that a standstill shows its colour.
        floors = np.repeat(np.where(states == state, -0.05 * max(np.nan_to_num(speeds).max(), 20), 0), 3)
        floors[2::3] = 0
        axes.fill_between(days, floors, np.nan_to_num(heights), step="post", color=colour, lw=0)
    axes.axhline(trip.free_kmh, color="black", lw=0.8, ls="--")
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.set(xlabel="UTC", ylabel="speed, km/h")
