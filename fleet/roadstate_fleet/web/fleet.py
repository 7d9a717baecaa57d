"""What all the views share: the database, the base map, and answers that were worked out a moment ago."""

import logging
import os
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, TypeVar

from roadstate_agent.contract.units import find_timezone
from roadstate_agent.support.errors import UserError
from roadstate_fleet.enrolment.folder import FleetFolder
from roadstate_fleet.history.background import Background
from roadstate_fleet.hotspots import maps
from roadstate_fleet.queries import roadside
from roadstate_fleet.queries.counters import Summary, summary
from roadstate_fleet.queries.selecting import timezone_name, zone_name
from roadstate_fleet.queries.states import State, latest_states
from roadstate_fleet.queries.streets import base_map
from roadstate_fleet.store.database import Database
from roadstate_fleet.web.settings import PageSettings
from roadstate_fleet.web.standing import Standing
from roadstate_fleet.web.streets import Streets

log = logging.getLogger(__name__)

T = TypeVar("T")
MOST_KEPT = 100
LARGE_FLEET, AT_HAND_S = 1000, 15
NOW_S = 1.5  # Just under a view's refresh, so that one viewer never sees an answer twice.


@dataclass
class _Answer:
    lock: threading.Lock = field(default_factory=threading.Lock)
    until: float = 0.0
    value: Any = None


class _StatesAtHand(Background):
    """Reading a large fleet's states would be a third of the wait for its map."""

    def __init__(self, fleet: "Fleet") -> None:
        super().__init__(fleet.database, "reading of states")
        self._fleet = fleet
        self.states: list[State] = []

    def _run(self) -> None:
        while not self._stop.is_set():
            if not self._attempt(self._read):
                self.states = []
            self._stop.wait(AT_HAND_S)

    def _read(self) -> None:
        self.states = self._fleet.states() if self._fleet.totals().devices > LARGE_FLEET else []


class Fleet:
    """Safe in any thread. Ten viewers cost little more than one."""

    def __init__(self, database: Database, settings: PageSettings) -> None:
        self.database, self.settings = database, settings
        self._answers: dict[Hashable, _Answer] = {}
        self._sources: maps.Sources | None = None
        self._streets: Streets | None = None
        self._lock, self._streets_lock = threading.Lock(), threading.Lock()
        self.repairs = Standing(self, roadside.health, (roadside.STATIONS, roadside.JUNCTIONS), 7 * 24)
        self.signals = Standing(self, roadside.signals, (roadside.JUNCTIONS,), 24)
        self.at_hand = _StatesAtHand(self)

    def recent(self, key: Hashable, work: Callable[[], T], for_s: float) -> T:
        """What `work` gave for this key within `for_s`. Callers that come meanwhile wait for the first.

        What takes several seconds is kept that many times as long.
        """
        with self._lock:
            now = time.monotonic()
            live = [
                item
                for item in self._answers.items()
                if not 0 < item[1].until <= now or item[1].lock.locked()
            ]
            self._answers = dict(live[-MOST_KEPT:])
            answer = self._answers.setdefault(key, _Answer())
        with answer.lock:
            if (started := time.monotonic()) >= answer.until:
                answer.value, ended = work(), time.monotonic()
                answer.until = ended + for_s * max(ended - started, 1)
            value: T = answer.value
        return value

    def forget(self) -> None:
        """After a change."""
        with self._lock:
            self._answers.clear()

    def totals(self) -> Summary:
        """The fleet in numbers."""
        return self.recent("totals", lambda: summary(self.database), NOW_S)

    def states(self) -> list[State]:
        """Of every vehicle and site."""
        return self.recent("states", lambda: latest_states(self.database), NOW_S)

    def zone(self) -> tzinfo | None:
        """For local times."""
        return find_timezone(timezone_name(self.database))

    def zone_name(self) -> str:
        """As in Europe/Dublin."""
        return zone_name(self.database)

    def own_folder(self) -> FleetFolder | None:
        """The folder that this server's login came from, if it may change it. An installed one may not.

        Any other folder on the machine could be another fleet's.
        """
        if not (password := self.settings.broker_password_file):
            return None
        folder = FleetFolder(password.absolute().parent.parent)
        may_change = all(os.access(path, os.R_OK | os.W_OK) for path in (folder.path, folder.broker))
        return folder if may_change and folder.exists() else None

    def streets(self) -> Streets | None:
        """Read again only when the fleet is given another map. The page does without one that has gone."""
        with self.database.read() as connection:
            sources = maps.remembered(connection)
        with self._streets_lock:
            if sources != self._sources:
                self._sources, self._streets = sources, None
                try:
                    backdrop = base_map(self.database)
                    self._streets = None if backdrop is None or backdrop.is_empty() else Streets(backdrop)
                except (UserError, OSError) as error:
                    log.warning("the page shows no streets: %s", error)
            return self._streets
