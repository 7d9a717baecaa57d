"""The detectors to repair, worst first."""

from typing import Any

import polars as pl

from roadstate_analysis.health.repairs import GOOD
from roadstate_fleet.web import words
from roadstate_fleet.web.address import PERIOD_KEYS
from roadstate_fleet.web.views.frame import View
from roadstate_fleet.web.widgets import card
from roadstate_fleet.web.widgets.controls import Control, Controls, Figure
from roadstate_fleet.web.widgets.table import Cell, Row, Table

NO_DETECTORS = "No station or junction reported in this period."


class RepairsView(View):
    """Of stations and junctions alike."""

    tab = "Repairs"
    keys = (*PERIOD_KEYS, "all", "page")

    def build(self) -> None:
        with card():
            self.table = Table("Detectors", "Detector", "What is wrong", "Since", "Bad days#", "Check first")
            self.pager = Controls().classes("paging")

    def load(self) -> None:
        period, is_all = self.show_period(self.fleet.repairs.period(self.address)), self.address.is_on("all")
        self.choices.show(Control("check", "Good ones too", "all", "1" * is_all))
        _, found, at = self.fleet.repairs.of(period)
        detectors = found["detectors"]
        self.subtitle.words = words.joined(period, f"as of {words.clock(at, self.zone)}")
        self.figures.feed(
            [
                Figure(
                    "Need a visit",
                    f"{found['faulty']:,}",
                    "faulty at the period's end",
                    tone="bad" * bool(found["faulty"]),
                ),
                Figure("Recovered", f"{found['recovered']:,}", "had a fault that has passed"),
                Figure("Good", f"{found['good']:,}", "on every day", self.address.link(all=1)),
            ]
        )
        listed = detectors if is_all else detectors.filter(pl.col("verdict") != GOOD)
        rows = listed[self.turn_pages(self.pager, len(listed))].to_dicts()
        self.table.show(map(_row, rows), empty="Nothing to repair." if len(detectors) else NO_DETECTORS)


def _row(one: dict[str, Any]) -> Row:
    name = ", ".join(filter(None, [one["site"], one["lane"] and f"lane {one['lane']}"]))
    code = 3 if one["still_faulty"] else 1 if one["verdict"] == GOOD else 2
    where = Cell(
        name, one["device"] or "", words.link("/device", name=one["device"], site=one["site"]), f"code-{code}"
    )
    wrong = Cell(
        words.spaced(one["verdict"]) + " (has passed)" * (code == 2),
        one["evidence"] or "",
        tone="bad" if code == 3 else "quiet",
    )
    return (
        where,
        wrong,
        one["since"] or words.NOTHING,
        f"{one['days_bad']} of {one['days']}",
        one["check"] or words.NOTHING,
    )
