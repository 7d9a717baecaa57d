"""The stretches on a map, coloured by the minutes lost on them."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from roadstate_analysis.streets.backdrop import AREAS
from roadstate_analysis.streets.geometry import Array, Plane
from roadstate_trainer.reports import new_figure

WIDTH_IN = 9.0
MARKED = 10
MARGIN_M, LONGEST_WAY_M = 250.0, 3000.0
INK = "#1c2430"
MOST_NAMES, MOST_DOTS = 22, 100_000
HALO = [withStroke(linewidth=2.5, foreground="white")]
COLOURS = ListedColormap(colormaps["YlOrRd"](np.linspace(0.18, 1, 64)))
BACKDROP = {  # Colour and width, from the bottom up.
    "park": ("#e3efdc", 0),
    "water": ("#d3e6f3", 0),
    "river": ("#d3e6f3", 2),
    "minor": ("#dfe2e6", 0.6),
    "route": ("#c3c8cf", 1.0),
    "major": ("#c3c8cf", 1.0),
    "motorway": ("#c3c8cf", 1.5),
}


def map_figure(rows: pl.DataFrame, backdrop: pl.DataFrame, credit: str, around: pl.DataFrame) -> Figure:
    """Shows at least the rows of `around`. Each direction lies beside the road. The worst are numbered."""
    plane = Plane(around["lat"][0], around["lon"][0])
    shown = np.concatenate(_lines(around, plane))
    low, high = (complex(end(shown.real), end(shown.imag)) for end in (np.min, np.max))
    size = (high - low) * 1.1 + 2 * MARGIN_M * (1 + 1j)
    width = max(size.real, size.imag * 1.05)
    height, centre = max(size.imag, width * 0.55), (low + high) / 2
    figure = new_figure(WIDTH_IN, (WIDTH_IN - 1) * height / width)
    axes = figure.add_subplot(aspect="equal", xticks=[], yticks=[])
    axes.set_xlim(centre.real - width / 2, centre.real + width / 2)
    axes.set_ylim(centre.imag - height / 2, centre.imag + height / 2)
    axes.spines[:].set(visible=True, color="#c3c8cf")
    starts = plane.flatten(*(backdrop[name].list.first().to_numpy() for name in ("lats", "lons")))
    backdrop = backdrop.filter(np.abs(starts - centre) < max(width, height) + LONGEST_WAY_M)
    _draw_backdrop(axes, backdrop, plane)
    rows = rows.reverse()  # The worst on top.
    lines = [_beside(line, width / 350) for line in _lines(rows, plane)]
    lost = rows["lost_min"].to_numpy()
    scale = Normalize(0, max(lost.max(), 0.1))
    drawn = LineCollection(
        _pairs(lines), array=lost, cmap=COLOURS, norm=scale, linewidths=1.3 + 3 * scale(lost)
    )
    axes.add_collection(drawn)
    figure.colorbar(drawn, label="Minutes lost on the stretch", shrink=0.6, aspect=30, pad=0.015)
    middles = plane.flatten(rows["lat"].to_numpy(), rows["lon"].to_numpy())[::-1][:MARKED]
    _name_streets(axes, backdrop, plane, _number(axes, lines[::-1], middles, width))
    _scale_bar(axes, width)
    axes.text(
        0.995, 0.006, credit, transform=axes.transAxes, ha="right", va="bottom", size=7.5, color="#55606e"
    )
    return figure


def as_dots(fixes: pl.DataFrame) -> pl.DataFrame:
    """A backdrop where there is no map: the positions themselves trace the streets."""
    spots = fixes.select(pl.col("lat", "lon").round(4)).gather_every(1 + len(fixes) // MOST_DOTS).unique()
    return spots.select(
        kind=pl.lit("dot"),
        name=pl.lit(None, pl.String),
        lats=pl.concat_list("lat"),
        lons=pl.concat_list("lon"),
    )


def _lines(frame: pl.DataFrame, plane: Plane) -> list[Array]:
    if frame.is_empty():
        return []
    points = plane.flatten(*(frame[name].explode().to_numpy() for name in ("lats", "lons")))
    return np.split(points, frame["lats"].list.len().cum_sum().to_numpy()[:-1])


def _pairs(lines: list[Array]) -> list[Array]:
    return [np.column_stack([line.real, line.imag]) for line in lines]


def _beside(line: Array, metres: float) -> Array:
    moved: Array = line - 1j * metres * np.exp(1j * np.angle(np.gradient(line)))
    return moved


def _draw_backdrop(axes: Axes, backdrop: pl.DataFrame, plane: Plane) -> None:
    dots = plane.flatten(
        *(backdrop.filter(kind="dot")[name].list.first().to_numpy() for name in ("lats", "lons"))
    )
    axes.plot(dots.real, dots.imag, ".", color="#c3c8cf", markersize=2, zorder=1)
    for kind, (colour, width) in BACKDROP.items():
        lines = _pairs(_lines(backdrop.filter(kind=kind), plane))
        shapes = PolyCollection if kind in AREAS else LineCollection
        axes.add_collection(shapes(lines, color=colour, linewidths=width, zorder=1))


def _name_streets(axes: Axes, backdrop: pl.DataFrame, plane: Plane, taken: list[complex]) -> None:
    """Main roads first, each once, where it has room for its name."""
    (west, east), (south, north) = axes.get_xlim(), axes.get_ylim()
    named = backdrop.drop_nulls("name").filter(pl.col("kind").is_in(("major", "minor")))
    named = named.sort(pl.col("kind") == "major", pl.len().over("name"), "name", descending=True)
    letter_m, spots, done = (east - west) / 165, np.array(taken), set[str]()
    for name, line in zip(named["name"], _lines(named, plane), strict=True):
        way, half = np.exp(1j * np.angle(line[-1] - line[0])), letter_m * len(name) / 2
        if name in done or len(done) == MOST_NAMES or abs(line[-1] - line[0]) < half / 2:
            continue
        # Beside the road, which may be coloured.
        middle = (line[0] + line[-1]) / 2 + 1j * way * 1.6 * letter_m
        covered = middle + way * np.linspace(-half, half, 9)
        is_shown = (
            (covered.real > west) & (covered.real < east) & (covered.imag > south) & (covered.imag < north)
        )
        is_straight = abs(line[-1] - line[0]) > 0.98 * np.abs(np.diff(line)).sum()
        if is_shown.all() and is_straight and np.abs(covered[:, None] - spots).min() > 4 * letter_m:
            degrees = (np.angle(way, deg=True) + 90) % 180 - 90
            look = {"ha": "center", "va": "center", "size": 6.5, "color": "#55606e", "path_effects": HALO}
            axes.text(middle.real, middle.imag, name, rotation=degrees, zorder=1.5, **look)  # type: ignore[arg-type]
            spots = np.append(spots, covered)
            done.add(name)


def _number(axes: Axes, lines: list[Array], middles: Array, width_m: float) -> list[complex]:
    """Each number takes the first free place around its stretch. Gives the places that are now taken."""
    taken, gap = list(middles), width_m / 28
    coloured = np.concatenate([np.linspace(line[:-1], line[1:], 5).ravel() for line in lines[: 4 * MARKED]])
    for rank, (line, middle) in enumerate(zip(lines, middles, strict=False), 1):
        way = np.exp(1j * np.angle(line[-1] - line[0]))
        turns = np.exp(1j * np.radians([0, 35, -35, 180, 145, 215, 70, -70]))
        places = (middle - 1j * way * gap * np.outer([1.1, 2, 3], turns)).ravel()
        is_free = np.abs(places[:, None] - np.array(taken)).min(axis=1) > gap * 0.9
        place = places[np.argmax(2 * is_free + (np.abs(places[:, None] - coloured).min(axis=1) > gap / 2))]
        taken.append(place)
        axes.annotate(
            str(rank),
            (middle.real, middle.imag),
            (place.real, place.imag),
            ha="center",
            va="center",
            size=8,
            weight="bold",
            bbox={"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": INK},
            arrowprops={"arrowstyle": "-", "color": INK, "linewidth": 0.7, "shrinkA": 0, "shrinkB": 0},
        )
    return taken


def _scale_bar(axes: Axes, width_m: float) -> None:
    power = 10 ** np.floor(np.log10(width_m / 6))
    metres = max(step * power for step in (1, 2, 5) if step * power <= width_m / 6)
    west, south = axes.get_xlim()[0] + width_m / 40, axes.get_ylim()[0] + width_m / 40
    axes.plot([west, west + metres], [south, south], color=INK, linewidth=2)
    words = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
    axes.text(west, south + width_m / 120, f"{words}; north is up", size=8, color=INK, path_effects=HALO)
