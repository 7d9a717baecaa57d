"""The detectors to repair, worst first."""

from datetime import datetime
from typing import Any

import polars as pl

from roadstate_analysis.health.repairs import GOOD
from roadstate_fleet.queries.devices import labels, list_devices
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
        answer = self.fleet.repairs.of(period)
        found, detectors, self.subtitle.words = answer.found, answer.found["detectors"], str(answer)
        # One that has been silent since before the period has no detector in the list.
        silent = list_devices(self.database, link="silent", limit=0).total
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
                Figure(
                    "Silent units",
                    f"{silent:,}",
                    "send nothing now",
                    "/devices?link=silent",
                    "bad" * bool(silent),
                ),
            ]
        )
        listed = detectors if is_all else detectors.filter(pl.col("verdict") != GOOD)
        rows = listed[self.turn_pages(self.pager, len(listed))].to_dicts()
        named = labels(self.database)
        shown = (self._row(one, named.get(one["device"], one["device"])) for one in rows)
        self.table.show(shown, empty="Nothing to repair." if len(detectors) else NO_DETECTORS)

    def _row(self, one: dict[str, Any], device: str) -> Row:
        name = ", ".join(filter(None, [one["site"], one["lane"] and f"lane {one['lane']}"]))
        code = 3 if one["still_faulty"] else 1 if one["verdict"] == GOOD else 2
        link = words.link("/device", name=one["device"], site=one["site"], **self.period.keys())
        verdict = words.spaced(one["verdict"]) + " (has passed)" * (code == 2)
        since = one["since"] and datetime.fromisoformat(one["since"]).replace(tzinfo=self.zone).timestamp()
        return (
            Cell(name, device, link, f"code-{code}"),
            Cell(verdict, one["evidence"] or "", tone="bad" if code == 3 else "quiet"),
            words.stamp(since, self.zone) if since else words.NOTHING,
            f"{one['days_bad']} of {one['days']}",
            one["check"] or words.NOTHING,
        )
