"""The map of the whole fleet, with the streets as they flow now, and what needs attention."""

from typing import Any

from roadstate_fleet.queries.alerts import list_alerts
from roadstate_fleet.queries.streets import flow_now
from roadstate_fleet.web import words
from roadstate_fleet.web.views import cells
from roadstate_fleet.web.views.frame import View
from roadstate_fleet.web.views.states import in_group
from roadstate_fleet.web.widgets import Text, box, card, legend
from roadstate_fleet.web.widgets.controls import Figure
from roadstate_fleet.web.widgets.map import Line, line, state_marks
from roadstate_fleet.web.widgets.table import Cell, Row, Table

LEGEND = {
    "code-1": "light, free, under",
    "code-2": "heavy, steady, near",
    "code-3": "jam, congested, over",
    "code-0": "unknown, parked",
    "code-1 old": "old",
    "site": "fixed site",
    "line code-1": "flowing",
    "line code-2": "slow",
    "line code-3": "crawling",
}
NO_PLACES = "No positions yet. A vehicle needs a fix, and a fixed unit a “position” in its configuration."
LISTED, FLOW_KEPT_S = 3, 10


class Overview(View):
    """Each count leads to its whole list."""

    tab = "Map"
    _has_loaded = False

    def build(self) -> None:
        self.heading.classes("unseen")
        with box("split fill"):
            with card(classes="with-map"):
                self.map = self.live_map()
                legend(LEGEND)
            with box("stack"):
                with card("Active alerts"):
                    self.all_alerts = _link_to_all("/alerts?active=1")
                    self.alerts = Table("Active alerts", "Alert", "For#", compact=True)
                with card("Congested now"):
                    self.all_congested = _link_to_all("/states?show=congested")
                    self.worst = Table("Congested now", "Where", "State#", compact=True)
                with card("Slowest streets now") as self.streets_card:
                    self.streets = Table("Slowest streets now", "Where", "Takes#", compact=True)

    def load(self) -> None:
        # A large fleet is first drawn as it was some seconds ago, without its streets. The rest follows.
        at_hand, self._has_loaded = [] if self._has_loaded else self.fleet.at_hand.states, True
        states, totals, self.has_more = at_hand or self.fleet.states(), self.totals, bool(at_hand)
        congested, current = in_group(states, "congested"), sum(one.fresh and one.code > 0 for one in states)
        unplaced = sum(one.lat is None for one in states)
        waiting = f"{totals.backlog + totals.missing:,} on their way, {totals.lost:,} lost"
        figures = [
            Figure(
                "Online",
                f"{totals.online:,}",
                f"of {words.count(totals.devices, 'device')}",
                "/devices?link=online",
            ),
            Figure(
                "Congested now",
                f"{len(congested):,}",
                f"of {current:,} vehicles and sites",
                "/states?show=congested",
            ),
            Figure(
                "Need attention",
                f"{totals.troubled:,}",
                "silent or faulty devices",
                "/devices?troubled=1",
                "bad" * bool(totals.troubled),
            ),
            Figure(
                "Records stored",
                f"{totals.counters['records']:,}",
                waiting,
                "/devices?sort=stored&descending=1",
            ),
            Figure("Not on the map", f"{unplaced:,}", "without a position", "/states?show=unplaced"),
        ]
        self.figures.feed(figures if unplaced else figures[:-1])

        alerts = list_alerts(self.database, active_only=True, limit=LISTED)
        rows: list[Row] = [
            (cells.alert_cell(one, self.zone), words.duration(one.duration_s)) for one in alerts
        ]
        self.alerts.show(rows, empty="No queue, fault or silence.")
        for link, total in ((self.all_alerts, totals.active_alerts), (self.all_congested, len(congested))):
            link.words, link.is_shown = f"All {total:,}", total > LISTED
        rows = list(map(cells.state_row, congested[:LISTED]))
        if states and not current:  # As with imported history.
            newest = f"The last record is of {words.stamp(max(one.time for one in states), self.zone)}."
            rows = [[Cell("Nothing is current. See the hotspots", newest, "/hotspots"), ""]]
        self.worst.show(rows, empty="All is moving." if current else "No current state.")

        flows, lines = ({}, []) if self.has_more else self.recent("flow", self._flow, for_s=FLOW_KEPT_S)
        slow = [flow for flow in flows.values() if flow["code"] > 1]
        self.streets.show(map(_flow_row, slow[:LISTED]))
        self.streets_card.is_shown = bool(slow)
        picked = set(self.map.picked)
        self.map.details.show(
            [
                cells.state_row(one)
                for one in in_group((one for one in states if picked and one.key in picked), "")
            ]
            + [_flow_row(flows[key]) for key in self.map.picked if key in flows]
        )
        marks = state_marks(states)
        self.map.show(
            self.fleet.streets(),
            marks,
            lines,
            empty=NO_PLACES,
            focus=[one for one in marks if not one.is_old],
        )

    def _flow(self) -> tuple[dict[str, dict[str, Any]], list[Line]]:
        """Each stretch that was driven lately, the most delayed first."""
        rows = flow_now(self.database).drop_nulls(["seconds", "free_s"]).to_dicts()
        rows.sort(key=lambda row: row["free_s"] - row["seconds"])
        flows: dict[str, dict[str, Any]] = {
            str(row["stretch"]): row | {"code": cells.flow_code(row["seconds"], row["free_s"])}
            for row in rows
        }
        return flows, [line(flow["code"], key, flow["lats"], flow["lons"]) for key, flow in flows.items()]


def _link_to_all(address: str) -> Text:
    return Text("a").classes("all").props(f'href="{address}"')


def _flow_row(flow: dict[str, Any]) -> Row:
    where = cells.stretch_cell(flow, words.link("/stretch", id=flow["stretch"]), flow["code"])
    return where, Cell(words.duration(flow["seconds"]), f"{words.duration(flow['free_s'])} if free")
