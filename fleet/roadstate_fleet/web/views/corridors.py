"""Each motorway corridor now, and one corridor's picture, bottlenecks and travel times."""

from typing import Any

from roadstate_agent.support.errors import UserError
from roadstate_analysis.corridors.words import findings, place
from roadstate_fleet.queries import corridors
from roadstate_fleet.queries.roadside import STATIONS
from roadstate_fleet.queries.states import latest_time
from roadstate_fleet.web import words
from roadstate_fleet.web.address import PERIOD_KEYS, Period
from roadstate_fleet.web.drawings import corridors as drawings
from roadstate_fleet.web.views.frame import View
from roadstate_fleet.web.widgets import Text, box, card
from roadstate_fleet.web.widgets.plot import Plot
from roadstate_fleet.web.widgets.table import Cell, Row, Table

MOST_STATIONS_FOR_A_WEEK = 12  # With more, a week takes over a second, so it waits to be asked for.
NO_CORRIDORS = (
    "No corridor yet. Start the server with --sites: a table of corridor, site and position_km "
    "for the freeway stations."
)


class CorridorsView(View):
    """By default a week, since a bottleneck is a queue that recurs."""

    tab = "Corridors"
    keys = ("name", *PERIOD_KEYS)

    def build(self) -> None:
        with card(classes="scrolls"):
            self.now = Table("Corridors now", "Corridor", "Takes now#", "Mean speed#", "Queues now")
        with box("stack") as self.chosen:
            with card():
                self.picture_title, self.picture = Text("h2"), self.zooming_plot("Speeds", 290)
            with box("halves") as self.results:
                with card("Bottlenecks"):
                    self.bottlenecks = Table(
                        "Bottlenecks", "Where", "Days#", "Usually from#", "Queue#", "Delay#"
                    )
                    self.findings = Text("p").classes("note")
                with card("Travel time, by the hour of departure"):
                    self.travel = Plot("Travel time", 220)

    def load(self) -> None:
        known = self.recent(
            "now", lambda: corridors.corridors_now(self.database, with_free_s=False), for_s=10
        )
        name = self.address.choice("name", [one.name for one in known] or [""])
        self.now.show((self._now_row(one, name) for one in known), empty=NO_CORRIDORS)
        self.chosen.is_shown = bool(known)
        if not known:
            return
        stations = next(len(one.stations) for one in known if one.name == name)
        hours = 24 * (7 if stations <= MOST_STATIONS_FOR_A_WEEK else 1)
        latest = latest_time(self.database, [STATIONS])
        period = self.show_period(Period.asked(self.address, self.zone, latest=latest, hours=hours))
        self.picture_title.words = words.joined(name, period)

        def work_out() -> tuple[Any, ...]:
            result = corridors.corridor(self.database, name, period.since, period.until)
            return drawings.speeds(result["speeds"], result["stations"], period), result

        try:
            picture, result = self.recent((name, period.identity), work_out)
        except UserError as error:
            self.picture.show(None, empty=f"Nothing to show: {error}.")
            self.results.is_shown = False
            return
        self.results.is_shown = True
        self.picture.show(picture)
        rows = (_bottleneck_row(one, result["days"]) for one in result["bottlenecks"].to_dicts())
        self.bottlenecks.show(rows, empty="None in this period.")
        self.findings.words = " ".join(findings(result))
        self.travel.show(drawings.travel_times(result["travel_times"], result["free_s"]))

    def _now_row(self, one: corridors.CorridorNow, chosen: str) -> Row:
        link = None if one.name == chosen else self.address.link(name=one.name)
        code = 3 if one.queues else 1 if one.travel_s else 0
        queues = "; ".join(
            f"{queue.km:.1f} km, from {queue.from_site} to {queue.to_site}"
            + " and beyond" * queue.is_head_beyond
            for queue in one.queues
        )
        return (
            Cell(one.name, f"{one.length_km:.1f} km", link, f"code-{code}", None if link else "chosen"),
            f"{one.travel_s / 60:.1f} min" if one.travel_s else "unknown",
            f"{3600 * one.length_km / one.travel_s:.0f} km/h" if one.travel_s else "unknown",
            Cell(queues, tone="bad") if queues else Cell("none" if one.travel_s else "unknown", tone="quiet"),
        )


def _bottleneck_row(one: dict[str, Any], days: int) -> Row:
    where = place(one)
    return (
        where[0].upper() + where[1:],
        f"{one['days_active']} of {days}",
        Cell(one["median_onset"], f"for {one['median_duration_min']:.0f} min"),
        Cell(f"{one['median_queue_km']:.1f} km", f"at most {one['max_queue_km']:.1f}"),
        Cell(words.amount(one["delay_veh_h"], "{:,.0f}"), "vehicle-hours"),
    )
