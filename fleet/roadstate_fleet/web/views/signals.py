"""The approaches most in need of green, and each one's diagrams."""

from typing import Any

import polars as pl

from roadstate_agent.support.errors import UserError
from roadstate_fleet.queries.devices import labels
from roadstate_fleet.web import words
from roadstate_fleet.web.address import PERIOD_KEYS
from roadstate_fleet.web.drawings import signals as drawings
from roadstate_fleet.web.views.frame import View
from roadstate_fleet.web.widgets import Text, box, card
from roadstate_fleet.web.widgets.controls import Controls
from roadstate_fleet.web.widgets.table import Cell, Row, Table

TITLES = (
    "Approach",
    "Greens#",
    "Split failures#",
    "Worst hour",
    "Arrived on green#",
    "Gap-outs#",
    "Max-outs#",
    "Force-offs#",
)
TERMS = (
    "A split failure is a green that left a queue. A green ends in a gap-out when traffic stops coming, "
    "in a max-out at its longest, and in a force-off when the plan says so. A dash: the input cannot tell."
)
NO_SIGNALS = 'No junction reported in this period. A stream with task = "saturation" appears here.'
LISTED = 10


class SignalsView(View):
    """The diagrams are of the worst approach, unless another is chosen."""

    tab = "Signals"
    keys = (*PERIOD_KEYS, "device", "junction", "phase", "page")
    per_page = LISTED

    def build(self) -> None:
        with card():
            self.table = Table("Approaches", *TITLES)
            self.pager = Controls().classes("paging")
            Text("p", TERMS).classes("note")
        with box("halves") as self.diagrams:
            with card():
                self.failures_title, self.failures = Text("h2"), self.zooming_plot("Split failures", 300)
            with card():
                self.arrivals_title, self.arrivals = Text("h2"), self.zooming_plot("Arrivals", 300)

    def load(self) -> None:
        period = self.show_period(self.fleet.signals.period(self.address))
        answer = self.fleet.signals.of(period)
        found, self.subtitle.words = answer.found, str(answer)
        phases = found["phases"].to_dicts()
        asked = {key: self.address[key] for key in ("device", "junction", "phase") if key in self.address}
        matches = [one for one in phases if asked.items() <= _keys(one).items()]
        if phases and not matches:
            raise UserError("that approach has no greens in this period")
        rows = phases[self.turn_pages(self.pager, len(phases))]
        named = labels(self.database)
        shown = (self._row(one, named.get(one["unit"], one["unit"]), one is matches[0]) for one in rows)
        self.table.show(shown, empty=NO_SIGNALS)
        self.diagrams.is_shown = bool(matches)
        if matches:
            chosen = matches[0]
            cycles = found["cycles"].filter(
                pl.col(name).eq_missing(chosen[name]) for name in ("unit", "device", "phase")
            )
            drawn = self.recent(
                (period.identity, *_keys(chosen).values()),
                lambda: (drawings.split_failures(cycles, period), drawings.arrivals(cycles, period)),
            )
            self.failures_title.words = f"Split failures: {_name(chosen)}"
            self.failures.show(drawn[0], empty="This needs a controller's log or contacts that show the red.")
            self.arrivals_title.words = f"Coordination: {_name(chosen)}"
            self.arrivals.show(drawn[1], empty="This needs a controller's log with an advance detector.")

    def _row(self, one: dict[str, Any], unit: str, is_chosen: bool) -> Row:
        link = None if is_chosen else self.address.link(**_keys(one), page=self.address.get("page"))
        share = one["split_failure_share"]
        failures = Cell(
            words.amount(one["split_failures"], "{:,}"), "" if share is None else f"{share:.0%} of greens"
        )
        if share is None and one["over_cycles"] is not None:
            failures = Cell(words.NOTHING, f"{one['over_cycles']:,} oversaturated")
        return (
            Cell(_name(one), unit, link, tone=None if link else "chosen"),
            f"{one['cycles']:,}",
            failures,
            words.stamp(one["worst_hour"].timestamp(), self.zone) if one["worst_hour"] else words.NOTHING,
            words.amount(one["on_green_share"], "{:.0%}"),
            *(words.amount(one[name], "{:,}") for name in ("gap_outs", "max_outs", "force_offs")),
        )


def _keys(phase: dict[str, Any]) -> dict[str, str]:
    return {"device": phase["unit"], "junction": phase["device"], "phase": str(phase["phase"] or "")}


def _name(phase: dict[str, Any]) -> str:
    return f"Junction {phase['device']}" + (f", phase {phase['phase']}" if phase["phase"] else "")
