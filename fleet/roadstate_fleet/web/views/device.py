"""One device: its health and alerts, and any period of one of its streams or sites."""

import time
from functools import partial

import polars as pl
from msgspec.structs import replace

from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.support.errors import UserError
from roadstate_fleet.enrolment import register
from roadstate_fleet.queries.alerts import Alert, list_alerts
from roadstate_fleet.queries.devices import Device, find_device
from roadstate_fleet.queries.series import read_series
from roadstate_fleet.queries.states import State, latest_states
from roadstate_fleet.web import words
from roadstate_fleet.web.address import PERIOD_KEYS, Period
from roadstate_fleet.web.drawings import series as drawings
from roadstate_fleet.web.views import cells
from roadstate_fleet.web.views.frame import View
from roadstate_fleet.web.views.journeys import Journeys
from roadstate_fleet.web.views.states import in_group
from roadstate_fleet.web.widgets import Text, box, card
from roadstate_fleet.web.widgets.controls import Control, Figure
from roadstate_fleet.web.widgets.table import Cell, Row, Table

PLOTS = {
    "freeway": ("Speed against flow", drawings.speed_and_flow),
    "saturation": ("Forecast against outcome", drawings.forecast_and_outcome),
}
LISTED = 12
LOOK_BACK_S = 4 * DAY_S  # A long weekend.
RETIRING = "It leaves the map and the lists, and its alerts end. Its records are kept."
LOGIN_GOES = " Its login at the broker is taken away."
LOGIN_STAYS = " It can still log in at the broker, until 'roadstate fleet retire' is run on the server."


class DeviceView(View):
    """By default it shows the last day on which it was at work."""

    tab = "Devices"
    keys = ("name", "stream", "site", *PERIOD_KEYS, "at")
    device: Device

    def build(self) -> None:
        self._opened_on: dict[object, str] = {}
        self.problem = Text("div").classes("warning")
        for part in (self.figures, self.problem):  # They are of the present, so they go above the period.
            part.move(self.main, self.main.default_slot.children.index(self.choices))
        with box("stack") as self.history:
            with card():
                self.timeline_title = Text("h2")
                self.timeline = self.zooming_plot("Timeline", 230)
                self.timeline.on("pick", lambda event: self.mark(event.args))
            self.journeys = Journeys(self)
            with box("halves") as self.halves:
                with card() as self.plot_card:
                    self.plot_title, self.plot = Text("h2"), self.zooming_plot("Plot")
                with card("Streams and sites", "scrolls"):
                    self.sites = Table("Streams and sites", "Where", "State#", compact=True)
        with card("Faults, queues and lost links"):
            self.alerts = Table("Alerts", "Alert", "Began", "Ended", "Lasted#")

    def load(self) -> None:
        name = self.title.words = self.address.get("name", "")
        if not (device := find_device(self.database, name)):
            raise UserError("no device of this name has reported")
        self.device = device
        states = latest_states(self.database, device=name)
        state = self._chosen(states)
        alerts = list_alerts(self.database, device=name, limit=LISTED + 1)
        self._show_health(device, state, alerts)
        rows: list[Row] = [
            (cells.alert_cell(one, self.zone), *cells.span_cells(one, self.zone)) for one in alerts
        ]
        rows[LISTED:] = [[Cell("All its alerts", link=words.link("/alerts", device=name))]] * (
            len(rows) > LISTED
        )
        self.alerts.show(rows, empty="None so far.")
        self.history.is_shown = state is not None
        if state:
            self._show_history(state)
            self._show_sites(states, state)

    def mark(self, moment: object) -> None:
        """Marks a moment on the timeline and on the route."""
        self.go(self.address.link(at=moment and round(float(str(moment)))), replace=True)

    def act(self, action: str) -> None:
        device = self.device
        if action == "rename":
            more = {"label": "Display name, or nothing", "longest": register.MAX_LABEL_LENGTH}
            then = partial(register.set_label, self.database, device.name)
            self.question.ask(f"Rename {device.name}", "Save", then, value=device.label or "", **more)
        elif device.retired:
            self.question.ask(
                f"Reinstate {device.name}?",
                "Reinstate",
                lambda _: register.reinstate(self.database, device.name),
                text=f"If its login was taken away, it needs a new one: roadstate fleet enrol {device.name}",
            )
        else:
            folder = self.fleet.own_folder()
            self.question.ask(
                f"Retire {device.name}?",
                "Retire",
                lambda _: register.retire(self.database, device.name, folder=folder),
                text=RETIRING + (LOGIN_GOES if folder else LOGIN_STAYS * self.fleet.settings.has_broker),
            )

    def _chosen(self, states: list[State]) -> State | None:
        """The worst, as in the list of devices. It stays chosen when another becomes worse."""
        asked = {key: self.address[key] for key in ("stream", "site") if key in self.address}
        found = [one for one in states if all(getattr(one, key) == value for key, value in asked.items())]
        if states and not found:
            raise UserError(f"this device has no records of {' '.join(asked.values())}")
        if not found:
            return None
        key = self._opened_on.setdefault(tuple(asked.items()), in_group(found, "")[0].key)
        return next((one for one in found if one.key == key), found[0])

    def _show_health(self, device: Device, state: State | None, alerts: list[Alert]) -> None:
        self.title.words = device.label or device.name
        self.subtitle.words = words.joined(
            device.label and device.name, *device.tasks, device.version and f"version {device.version}"
        )
        buttons = {"rename": "Rename", "retire": "Reinstate" if device.retired else "Retire"}
        self.controls.show(
            *(Control("button", label, key) for key, label in buttons.items() if self.session.may_change)
        )
        began = min((one.started for one in alerts if one.active and one.kind == "fault"), default=None)
        health = device.health and device.health + (
            f", since {words.stamp(began, self.zone)}" if began else ""
        )
        self.problem.words = words.joined(
            device.retired and f"Retired on {words.stamp(device.retired, self.zone)}", health
        )
        now = Figure("State", words.NOTHING)
        if state:
            note = words.joined(state.site, cells.place_cell(state).note, words.as_of(state))
            now = Figure("State", cells.state_cell(state).text, note)
        link, model = cells.link_cell(device), cells.model_cell(device)
        records = f"{device.backlog + device.missing:,} on their way, {device.lost:,} lost"
        self.figures.feed(
            [
                now,
                Figure("Link", link.text, f"last seen {words.age(device.last_seen)}", tone=link.tone),
                Figure("Model", model.text, model.note or "none has been pushed", tone=model.tone),
                Figure("Records stored", f"{device.stored:,}", records, tone="bad" if device.lost else None),
            ]
        )

    def _show_history(self, state: State) -> None:
        period = self.period = Period.asked(self.address, self.zone, latest=self._last_at_work(state))
        # A period is read again when a record arrives in it, and now and then for a backlog.
        key = state.key, period.since, min(period.until, state.time + 1), str(self.address.get("until"))
        series = self.recent(
            key, lambda: read_series(self.database, state, period.since, period.until), for_s=10
        )
        self.choices.show(*period.controls(self.address))
        self.timeline_title.words = words.joined(state.site, period)
        at = self.address.whole("at", 0)
        marked = (
            series.filter((pl.col("time") - at).abs().arg_min() == pl.int_range(pl.len()))
            if at
            else series.clear()
        )
        drawing = self.recent(
            (key, "timeline"), lambda: drawings.timeline(series, state.task, period), for_s=10
        )
        self.timeline.show(drawing and replace(drawing, cursor=marked["time"].first()))
        self.journeys.section.is_shown = state.task == VEHICLE_TASK
        if state.task == VEHICLE_TASK:
            self.journeys.show(key, series, state, marked)
        self.plot_card.is_shown = state.task in PLOTS
        if state.task in PLOTS:
            self.plot_title.words, draw = PLOTS[state.task]
            self.plot.show(
                self.recent((key, "plot"), lambda: draw(series, period), for_s=10),
                empty="Nothing to plot in this period.",
            )

    def _last_at_work(self, state: State) -> float:
        """A vehicle that is parked overnight goes on reporting, but its day of interest is the one before."""
        latest = min(state.time, time.time())
        if state.task != VEHICLE_TASK or state.code or self.address.keys() & {"day", "since", "until"}:
            return latest

        def look_back() -> float | None:
            week = read_series(self.database, state, latest - LOOK_BACK_S, latest + 1)
            return next(iter(week.filter(pl.col("code") > 0)["time"].tail(1)), None)

        return self.recent((state.key, "at work"), look_back, for_s=300) or latest

    def _show_sites(self, states: list[State], chosen: State) -> None:
        self.halves.is_shown = len(states) > 1 or chosen.task in PLOTS
        rows: list[Row] = []
        for one in (in_group(states, "") if states[LISTED:] else states)[:LISTED]:
            place, state = cells.state_row(one)
            link = None if one is chosen else self.address.link(stream=one.stream, site=one.site)
            name = words.joined(one.stream, one.site)
            rows.append((replace(place, text=name, link=link, tone=None if link else "chosen"), state))
        more = Cell(f"All {len(states):,}", link=words.link("/states", device=chosen.device))
        self.sites.show([*rows, [more]] if states[LISTED:] else rows)
