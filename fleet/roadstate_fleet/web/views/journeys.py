"""The part of a vehicle's view that says where it went: its route, its trips and its hold-ups."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import polars as pl
from msgspec.structs import replace

from roadstate_agent.contract.tasks import TASKS, VEHICLE_TASK
from roadstate_fleet.queries.series import hold_ups, route, trips
from roadstate_fleet.queries.states import State
from roadstate_fleet.web import words
from roadstate_fleet.web.views import cells
from roadstate_fleet.web.widgets import Text, box, card, legend
from roadstate_fleet.web.widgets.map import Line, Map, state_marks
from roadstate_fleet.web.widgets.table import Cell, Row, Table

if TYPE_CHECKING:
    from roadstate_fleet.web.views.device import DeviceView

STATES = ("unknown", *TASKS[VEHICLE_TASK].states)
MOST_STEPS, MOST_ROWS = 6000, 100
NOW = "now"  # The key of the vehicle's own mark. A step of the route has its time.


class Journeys:
    """A click on the route, a hold-up or the view's timeline marks that moment on all three."""

    def __init__(self, view: "DeviceView") -> None:
        self._view = view
        with box("split") as self.section:
            with card(classes="with-map"):
                self._map = Map(view.fleet.settings).on("pick", lambda event: self._pick(event.args))
                legend({f"line code-{code}": STATES[code] for code in (1, 2, 3, 0)})
            with box("stack"):
                with card(classes="scrolls"):
                    self._held_title = Text("h2")
                    self._held_title.props("title='A minute or more in heavy traffic or a jam'")
                    self._held = Table("Hold-ups", "Where", "Lasted#", compact=True)
                with card(classes="scrolls"):
                    self._trips_title = Text("h2")
                    self._trips = Table("Trips", "When", "Length#", compact=True)

    def show(self, key: Hashable, series: pl.DataFrame, state: State, marked: pl.DataFrame) -> None:
        """`key` names the series, and `marked` is its marked row, if any."""
        view, period = self._view, self._view.period
        subject, self._streets = view.address.link(at=None), view.fleet.streets()
        lines, held, made = view.recent((key, subject), lambda: self._work_out(series), for_s=10)
        for title, table, noun, (total, rows) in (
            (self._held_title, self._held, "hold-up", held),
            (self._trips_title, self._trips, "trip", made),
        ):
            cut = f": the {len(rows)} longest. Zoom in for all." if total > len(rows) else ""
            title.words = words.count(total, noun) + cut
            table.show(rows, empty="None in this period.")
        details: list[Row] = [cells.state_row(state)] if self._map.picked == [NOW] else []
        spot = None
        for row in marked.to_dicts() if not details else ():
            spot = None if row["lat"] is None else (row["lat"], row["lon"])
            when = words.stamp(row["time"], view.zone, seconds=True)
            where = Cell(self._place(row["lat"], row["lon"]), when, mark=f"code-{row['code']}")
            details.append((where, Cell(row["state"], words.measures(row))))
        self._map.picked = self._map.picked if self._map.picked == [NOW] else ["marked"] * len(details)
        self._map.details.show(details)
        is_now = period.since <= state.time < period.until
        marks = [
            replace(mark, key=NOW, unit=state.label or state.device) for mark in state_marks([state] * is_now)
        ]
        self._map.show(self._streets, marks, lines, empty="No positions.", subject=subject, spot=spot)

    def _pick(self, keys: Any) -> None:
        key = keys[0] if isinstance(keys, list) and keys else keys
        self._map.picked = [NOW] if key == NOW else []
        self._view.mark(None if key == NOW else key)

    def _work_out(
        self, series: pl.DataFrame
    ) -> tuple[list[Line], tuple[int, list[Row]], tuple[int, list[Row]]]:
        steps = route(series, MOST_STEPS).with_columns(pl.exclude("time", "code").round(5))
        lines = [Line(code, f"{time:.0f}", ends) for time, code, *ends in steps.iter_rows()]
        held, made = hold_ups(series), trips(series)

        def longest(frame: pl.DataFrame, *first: str) -> list[dict[str, Any]]:
            return frame.top_k(MOST_ROWS, by=[*first, pl.col("end") - pl.col("time")]).sort("time").to_dicts()

        return (
            lines,
            (len(held), [self._hold_up_row(row) for row in longest(held, "code")]),
            (len(made), [self._trip_row(row) for row in longest(made)]),
        )

    def _hold_up_row(self, row: dict[str, Any]) -> Row:
        link, where = (
            self._view.address.link(at=round(row["worst_time"])),
            self._place(row["worst_lat"], row["worst_lon"]),
        )
        lasted = Cell(
            words.duration(row["end"] - row["time"]), words.joined(STATES[row["code"]], words.measures(row))
        )
        return Cell(where, words.stamp(row["time"], self._view.zone), link, f"code-{row['code']}"), lasted

    def _trip_row(self, row: dict[str, Any]) -> Row:
        view = self._view
        when = f"{words.stamp(row['time'], view.zone)} to {words.clock(row['end'], view.zone)}"
        way = " → ".join({self._place(row[f"{end}lat"], row[f"{end}lon"]): 0 for end in ("", "last_")})
        link = view.address.link(at=None, **view.period.keys(row["time"], row["end"] + 1))
        held = f"{words.duration(row['held_s'])} held up" if row["held_s"] else ""
        return Cell(when, way, link), Cell(f"{row['metres'] / 1000:.1f} km", held)

    def _place(self, lat: float | None, lon: float | None) -> str:
        if lat is None or lon is None:
            return "No position"
        return (self._streets and self._streets.name_at(lat, lon)) or f"{lat:.4f}, {lon:.4f}"
