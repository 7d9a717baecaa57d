"""A map. `ui.leaflet` would send each marker apart, so it only moves the view, and map.js paints the rest."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from nicegui import ui

from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.estimators.freeway.samples import DEFAULT_SITE
from roadstate_fleet.queries.states import State
from roadstate_fleet.web import words
from roadstate_fleet.web.settings import PageSettings
from roadstate_fleet.web.streets import Streets
from roadstate_fleet.web.widgets import Fed
from roadstate_fleet.web.widgets.table import Table

PLUGIN = "/leaflet-plugin.js"
OPTIONS = {"zoomAnimation": False, "zoomControl": False, "maxZoom": 19, "minZoom": 1}
KEYS = "Map. Arrows move it, plus and minus zoom, and Enter picks what is nearest the centre."
Point = tuple[float, float]


class Mark(Struct, array_like=True, omit_defaults=True, gc=False):
    """A vehicle, a site, or the rank of a hotspot. There may be tens of thousands, so it travels light."""

    lat: float
    lon: float
    key: str  # Sent with the event "pick".
    code: int
    is_old: int = 0
    heading: float | None = None
    kind: str = "vehicle"
    unit: str = ""  # The label of a group whose marks all have the same. By default the key's first part.
    label: str = ""  # By default the unit.


class Line(NamedTuple):
    """A piece of street or route, in the order of driving."""

    code: int
    key: str
    points: Sequence[float]  # Latitude and longitude in turn.


class _Layer(Fed, component="layer.js"):
    pass


class Map(Fed, component="map.js", dependencies=["ground.js", "marks.js"]):
    """`picked` holds the keys of what was clicked. The view tells of them in `details`, so those are live."""

    def __init__(self, settings: PageSettings) -> None:
        super().__init__()
        self.props.update(tiles=settings.tiles)
        self._tiles_credit = settings.tiles_credit
        self.picked: list[str] = []
        with self.add_slot("ground"):
            options = OPTIONS | {"zoomSnap": int(bool(settings.tiles))}
            ground = ui.leaflet((30, 0), 2, options=options, additional_resources=[PLUGIN]).classes("ground")
            ground.props.update({"role": "application", "aria-label": KEYS})
            ground.clear_layers()  # Or it would fetch tiles unasked.
        with self:
            self._marks, self._lines = _Layer().props("name=marks"), _Layer().props("name=lines")
            self.details = Table("Picked", "What", "State#", compact=True)

    def show(
        self,
        streets: Streets | None,
        marks: Sequence[Mark] = (),
        lines: Sequence[Line] = (),
        *,
        empty: str = "",
        subject: str = "",
        focus: Sequence[Mark] = (),
        spot: Point | None = None,
    ) -> None:
        """It fits itself to its `focus` or all until the user moves it, and again for a new `subject`."""
        bounds = _bounds(marks, lines)
        self._marks.feed(marks)
        self._lines.feed(lines)
        self.feed(
            {
                "bounds": bounds or (streets and streets.bounds),
                "focus": _bounds(focus, ()),
                "subject": subject,
                "picked": self.picked if self.details.has_rows else [],
                "spot": spot,
                "notice": "" if bounds else empty,
                "has_streets": bool(streets),
                "credit": self._tiles_credit or (streets and streets.credit),
            }
        )


def _bounds(marks: Sequence[Mark], lines: Sequence[Line]) -> list[Point] | None:
    lats = [mark.lat for mark in marks] + [lat for line in lines for lat in line.points[::2]]
    lons = [mark.lon for mark in marks] + [lon for line in lines for lon in line.points[1::2]]
    return [(min(lats), min(lons)), (max(lats), max(lons))] if lats else None


def line(code: int, key: str, lats: Iterable[float], lons: Iterable[float]) -> Line:
    """To about a metre."""
    return Line(code, key, [round(degrees, 5) for point in zip(lats, lons, strict=True) for degrees in point])


def state_marks(states: Sequence[State]) -> list[Mark]:
    """The worst first. A state is never drawn at a position that is older than itself."""
    marks, uses = [], Counter(one.site for one in states if one.task == "freeway")
    for one in states:
        if one.lat is None or one.lon is None:
            continue
        mark = Mark(one.lat, one.lon, one.key, one.code, int(not one.fresh), unit=one.label or "")
        if one.task != VEHICLE_TASK:
            mark.kind, mark.label = "site", one.site * (uses.get(one.site) == 1 and one.site != DEFAULT_SITE)
        elif one.is_position_old:
            mark.code, mark.is_old = 0, 1
        elif one.code and one.fresh:
            mark.heading = words.number(one.record.get("heading"))
        marks.append(mark)
    return sorted(marks, key=lambda mark: 4 * mark.is_old - mark.code)
