"""A plot, as plain data that plot.js draws. Time runs in Unix seconds, and only its labels are local."""

import math
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Any

from msgspec import Struct

from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.web import words
from roadstate_fleet.web.widgets import Fed

MOST_TICKS = 12
QUARTER_HOUR_S = 900  # Every zone is a whole number of quarter hours from UTC.
STEPS_S = (10, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY_S)


class Axis(Struct):
    """Its ends, and its ticks with their labels."""

    low: float
    high: float
    ticks: list[tuple[float, str]]
    title: str = ""


class Layer(Struct):
    """Lines or areas (lists of points), dots (x, y), boxes (x0, x1, y0, y1), or a strip (x0, x1) below."""

    kind: str
    look: str  # Classes of page.css.
    data: Sequence[Any]


class Stop(Struct, array_like=True):
    """What the pointer or the keyboard reads out."""

    x: float
    text: str
    y: float | None = None
    pull_px: float = 0  # It wins over others that are less than this much nearer the pointer.


class Drawing(Struct, omit_defaults=True):
    """One that `zooms` sends "zoom" with two values of x. Any sends "pick" with that of a stop."""

    x: Axis
    y: Axis
    layers: list[Layer]
    stops: list[Stop] = []
    legend: dict[str, str] = {}
    zooms: bool = False
    cursor: float | None = None


class Plot(Fed, component="plot.js"):
    """Shows a Drawing."""

    def __init__(self, name: str, height: int = 280) -> None:
        super().__init__()
        self.props.update(name=name, height=height)

    def show(self, drawing: Drawing | None, *, empty: str = "No records in this period.") -> None:
        """Without a drawing, `empty` says why."""
        self.feed(drawing or {"empty": empty})


def value_axis(title: str, values: Iterable[float | None]) -> Axis:
    """From 0 to a round number above the values."""
    highest = max([value for value in values if value is not None] + [1.0])
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power * 6 >= highest)
    ticks = [at * step for at in range(math.ceil(highest / step) + 1)]
    return Axis(0, ticks[-1], [(tick, f"{tick:,g}") for tick in ticks], title)


def hour_axis() -> Axis:
    """The hours of a day."""
    return Axis(0, 24, [(hour, f"{hour:02}:00") for hour in range(0, 24, 3)])


def time_axis(since: float, until: float, zone: tzinfo | None) -> Axis:
    """Ticks fall on round local times, so an hour that happens twice has two."""
    step = next((step for step in STEPS_S if step * MOST_TICKS >= until - since), DAY_S)
    grain = min(step, QUARTER_HOUR_S)
    ticks: list[tuple[float, str]] = []
    at = math.ceil(since / grain) * grain
    while at <= until:
        wall = words.local(at, zone)
        of_day_s = 3600 * wall.hour + 60 * wall.minute + wall.second
        if not (past_s := of_day_s % step):
            label = words.clock(at, zone, seconds=step < 60) if of_day_s else f"{wall.day} {wall:%b}"
            ticks.append((at, label))
        at += max(step - past_s - 3600, grain)  # The clocks may go forward on the way to the next.
    return Axis(since, until, ticks[:: math.ceil(len(ticks) / (MOST_TICKS + 4)) or 1])


def hour_bars(look: str, values: Iterable[tuple[int, float | None]]) -> Layer:
    """For `hour_axis`, from each hour with its value."""
    return Layer("boxes", look, [(hour + 0.1, hour + 0.9, 0, value) for hour, value in values if value])
