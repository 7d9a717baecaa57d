"""What every view has, and the loop that keeps it live."""

import asyncio
import json
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from datetime import tzinfo
from typing import Any, ClassVar, TypeVar

from nicegui import background_tasks, events, ui
from sqlalchemy.exc import DBAPIError

from roadstate_agent.support.errors import UserError
from roadstate_fleet.queries.counters import Summary
from roadstate_fleet.web import words
from roadstate_fleet.web.address import Address, Period
from roadstate_fleet.web.fleet import Fleet
from roadstate_fleet.web.login import Session
from roadstate_fleet.web.views.header import Header, welcome
from roadstate_fleet.web.widgets import Part, Text, box
from roadstate_fleet.web.widgets.controls import Control, Controls, Figures, Question
from roadstate_fleet.web.widgets.map import Map
from roadstate_fleet.web.widgets.plot import Plot

log = logging.getLogger(__name__)

T = TypeVar("T")
TICK_S, REFRESH_S = 0.5, 2.0
# A view shares its process with the collector, so one that is slow to load is refreshed less often.
REST_PER_WORK, LONGEST_REST_S = 20, 15.0
SHORTEST_ZOOM_S = 60
FAILED = "This view has failed. The server's log says why."
NO_COLLECTOR = "no collector is running"


class View(ABC):
    """One page. Its address holds every choice, so that it can be bookmarked, and Back returns to it."""

    tab: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ()  # The parameters that it obeys.
    per_page: ClassVar[int] = 50
    has_more = False  # Set by a `load` that left a part for the next, which then follows at once.
    address: Address
    period: Period
    totals: Summary
    zone: tzinfo | None

    def __init__(self, fleet: Fleet, session: Session, query: str) -> None:
        self.fleet, self.database, self.session = fleet, fleet.database, session
        self._query = query
        self._loading = asyncio.Lock()
        self._due, self._has_failed = 0.0, False

    @abstractmethod
    def build(self) -> None:
        """Makes the elements, still empty."""

    @abstractmethod
    def load(self) -> None:
        """Asks the database and fills the elements, in a thread. A UserError is shown instead of them."""

    def act(self, action: str) -> None:
        """A button was pressed. It may `ask` the view's `question`."""
        raise NotImplementedError

    def open(self) -> None:
        """Builds the page, and keeps it live."""
        with box("busy") as self._root:
            self._header = Header(self.tab, self.session.may_change)
            with box("view", "main").props("tabindex=-1") as self.main:
                self._warning = Text("div").classes("warning").props("role=alert")
                self._news = Text("div").classes("warning").props("role=status")
                with box("bar") as self.heading:
                    with box(""):
                        self.title, self.subtitle = Text("h1", self.tab), Text("small")
                    self.controls = Controls().on("act", self.on_action)
                self.choices = Controls()  # These stay when the address is refused, to put it right.
                with box("controls") as self._reset:
                    Text("a", "Start again").classes("button").props("href=?")
                self._welcome = welcome()
                with box("stack") as self._body:
                    self.figures = Figures()
                    self.build()
                self.question = Question().on("answer", self._answer)
        self._welcome.is_shown = self._reset.is_shown = self._body.is_shown = False
        self._commit()
        ui.on("address", lambda event: self._arrive(str(event.args)))
        ui.timer(TICK_S, self._refresh_if_due)
        background_tasks.create(self.refresh())  # The browser starts up meanwhile.

    async def refresh(self) -> None:
        """Loads it all again."""
        async with self._loading:
            started = time.monotonic()
            self._due = started + REFRESH_S
            if not self.session.is_live:
                return
            await asyncio.to_thread(self._load_all)
            if not self._root.is_deleted:
                self._commit()
                self._root.classes(remove="busy")
            rest_s = REST_PER_WORK * (time.monotonic() - started)
            rest_s = TICK_S if self.has_more else min(max(rest_s, REFRESH_S), LONGEST_REST_S)
            self._due = time.monotonic() + rest_s

    def go(self, link: str, *, replace: bool = False) -> None:
        """Changes the address, and so the view. With `replace`, Back skips the present one."""
        ui.run_javascript(f"go({json.dumps(link)}, {json.dumps({'replace': replace})})")

    def recent(self, key: Hashable, work: Callable[[], T], *, for_s: float = 30) -> T:
        """Costly work is shared by refreshes and viewers that ask the same within `for_s`."""
        return self.fleet.recent((type(self), key), work, for_s)

    def show_period(self, period: Period) -> Period:
        """Makes it the view's, with controls to choose another."""
        self.period = period
        self.controls.show(*period.controls(self.address))
        return period

    def live_map(self) -> Map:
        """A map that has the view loaded again when something on it is picked."""

        async def pick(event: events.GenericEventArguments) -> None:
            keys: Any = event.args
            made.picked = [str(key) for key in (keys if isinstance(keys, list) else [keys])]
            await self.refresh()

        made = Map(self.fleet.settings)
        return made.on("pick", pick)

    def zooming_plot(self, name: str, height: int = 280) -> Plot:
        """A plot over time, on which a drag chooses the period."""

        def zoom(event: events.GenericEventArguments) -> None:
            since, until = map(round, event.args)
            self.go(self.address.link(**self.period.keys(since, max(until, since + SHORTEST_ZOOM_S))))

        return Plot(name, height).on("zoom", zoom)

    def turn_pages(self, pager: Controls, total: int) -> slice:
        """The rows to show. A list that has shrunk shows its last page."""
        last = max(-(-total // self.per_page), 1)
        page = min(self.address.whole("page", 1), last)
        rows = slice((page - 1) * self.per_page, min(page * self.per_page, total))
        pager.is_shown = last > 1
        pager.show(
            Control("words", f"{rows.start + 1:,}–{rows.stop:,} of {total:,}"),
            Control("link", "Previous", "back", self.address.link(page=page - 1)) if page > 1 else None,
            Control("link", "Next", "on", self.address.link(page=page + 1)) if page < last else None,
        )
        return rows

    def on_action(self, event: events.GenericEventArguments) -> None:
        """For the event "act" of a table or of controls."""
        if self.session.may_change:
            self.act(str(event.args))

    async def _answer(self, event: events.GenericEventArguments) -> None:
        """The one place where the page changes anything."""
        then, self.question.then = self.question.then, None
        if then and self.session.may_change and self.session.is_live:
            try:
                news = await asyncio.to_thread(then, str(event.args).replace("\0", ""))
                self._news.words = news or ""
            except UserError as error:
                self._news.words = f"Not done: {error}."
            except DBAPIError:
                self._news.words = "Not done: the database does not answer."
            self.fleet.forget()
            await self.refresh()

    async def _arrive(self, query: str) -> None:
        self._query, self._news.words = query, ""
        self._root.classes("busy")
        await self.refresh()

    async def _refresh_if_due(self) -> None:
        is_watched = self._root.client.has_socket_connection
        if is_watched and not self._loading.locked() and time.monotonic() >= self._due:
            await self.refresh()

    def _load_all(self) -> None:
        try:
            self.totals, self.zone = self.fleet.totals(), self.fleet.zone()
            self._header.show(self.totals, self.zone)
            problems = [one.problem for one in self.totals.collectors] or [
                NO_COLLECTOR * self.fleet.settings.has_broker
            ]
            self._warning.words = f"No records are arriving: {problems[0]}." if all(problems) else ""
            self.address = Address.parse(self._query, self.keys)
            has_reported = self.totals.devices or self.totals.counters["records"]  # They may all be retired.
            is_empty = self._welcome.is_shown = not (has_reported or self.address)
            if not is_empty:
                self.load()
            self._body.is_shown, self._reset.is_shown = not is_empty, False
        except DBAPIError:
            self._warning.words = "The database does not answer. What you see may be out of date."
        except UserError as error:  # It speaks of options, which are parameters here.
            self._warning.words = f"This cannot be shown: {words.without_dashes(str(error))}."
            self._body.is_shown, self._reset.is_shown = False, True
        except Exception:
            if not self._has_failed:
                log.exception("the view %s failed", self.tab)
            self._warning.words, self._has_failed, self._body.is_shown = FAILED, True, False

    def _commit(self) -> None:
        for element in self._root.descendants():
            if isinstance(element, Part):
                element.commit()
        if (title := f"{self.title.words} · roadstate") != self._root.client.title:
            with self._root:
                ui.page_title(title)
