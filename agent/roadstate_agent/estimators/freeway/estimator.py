"""One record for each station and window, whether or not the station speaks."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from roadstate_agent.contract.records import Record
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators import Estimator
from roadstate_agent.estimators.freeway.classify import check_model
from roadstate_agent.estimators.freeway.clock_offset import ClockOffset
from roadstate_agent.estimators.freeway.memory import memory_of, recall
from roadstate_agent.estimators.freeway.samples import MAX_SITES, Sample, Window
from roadstate_agent.estimators.freeway.settings import FreewaySettings
from roadstate_agent.estimators.freeway.sites import Spellings, by_carriageway
from roadstate_agent.estimators.freeway.station import PROVISIONAL, Station
from roadstate_agent.estimators.freeway.windows import Windower
from roadstate_agent.models import ANY_SITE, Model
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.names import name_key

DEFAULT_WINDOW_S = 300
GRACE_INTERVALS = 1.5
# Line noise can spell a station that does not exist. One heard only once is forgotten after this.
FORGET_STRAY_S = 3600
FORGET_SILENT_S = 7 * DAY_S  # At the next start. It has probably been taken down.
MAX_LISTED = 20


@dataclass(slots=True)
class Feed:
    """A station, and where its own clock stood when we last heard it."""

    station: Station
    windower: Windower
    heard_at: float = 0.0  # By our monotonic clock.
    time: float = 0.0
    interval_s: float = 0.0
    samples: int = 0
    is_restored: bool = False
    next_start: float | None = None  # Of the window that silence would close.


class FreewayEstimator(Estimator[Sample | Window]):
    """Any number of stations, from lane samples or from whole windows."""

    Settings = FreewaySettings
    task = "freeway"
    default_protocol = "pems"
    state_version = 1

    def __init__(self, model: Model | None, settings: Any = None, clock: Clock | None = None) -> None:
        settings = settings or FreewaySettings()
        self.window_s = settings.window_s or (model.window_s if model else DEFAULT_WINDOW_S)
        self._wanted = frozenset(map(name_key, settings.sites))
        self._spellings = Spellings(settings.sites)
        self._spellings.learn(model.sites if model else ())
        super().__init__(model, settings, clock)
        self._feeds: dict[str, Feed] = {}
        self._changed: set[str] = set()  # Stations with an event that is not saved yet.
        self._refused = 0
        self._offset = ClockOffset()
        self._started = clock.monotonic() if clock else None

    def check(self, model: Model) -> None:
        if model.window_s != self.window_s:
            raise UserError(f"{model.path}: its window is {model.window_s:g} s, not {self.window_s:g} s")
        check_model(model)

    def observe(self, observations: Iterable[Sample | Window]) -> list[Record]:
        records: list[Record] = []
        now = self.clock.monotonic() if self.clock else None
        heard = None
        if self.settings.carriageways:
            observations = self._by_carriageway(observations)
        for observation in observations:
            if not (feed := self._feeds.get(observation.site)):
                observation = observation._replace(site=self._spellings.of(observation.site))
                if not (feed := self._feeds.get(observation.site) or self._admit(observation.site)):
                    continue
            if isinstance(observation, Window):
                records += self.records(feed, observation)
                continue
            if self.is_recalling and observation.time < feed.station.judged_until:
                continue
            for window in feed.windower.add(observation):
                records += self.records(feed, window)
            # A detector that only repeats itself is as good as silent.
            if now is not None and feed.windower.taken > feed.samples:
                feed.heard_at, feed.time, feed.interval_s = now, observation.time, observation.interval_s
                feed.samples, feed.next_start = feed.windower.taken, None
                heard = observation
        if heard and self.clock:
            self._offset.compare(heard.time + heard.interval_s, self.clock)
        return records

    def records(self, feed: Feed, window: Window) -> list[Record]:
        """Every window comes through here, where a trainer may take it instead."""
        records = feed.station.records(window, self.model)
        if len(records) > 1:
            self._changed.add(window.site)
        return records

    def finish(self) -> list[Record]:
        return [record for feed in self._feeds.values() for record in self._close(feed)]

    def tick(self) -> list[Record]:
        """A silent station's time is its last stamp plus the time since, so no wall clock has to be right."""
        if not self.clock:
            return []
        now = self.clock.monotonic()
        if self._started is not None and now - self._started >= self.window_s:
            self._expect_missing(now - self._started)
            self._started = None
        records: list[Record] = []
        split = self._split_sites()
        for site, feed in list(self._feeds.items()):
            silent_s = now - feed.heard_at - GRACE_INTERVALS * feed.interval_s
            if silent_s > 0 and feed.heard_at and site in split:  # It lives on in its carriageways.
                del self._feeds[site]
            elif silent_s > 0 and feed.heard_at:
                is_stray = self._is_stray(site, feed)
                missed = self._silence(site, feed, feed.time + silent_s)
                records += [record for record in missed if not (is_stray and "event" in record)]
                if is_stray and silent_s > FORGET_STRAY_S:
                    del self._feeds[site]
        return records

    def problem(self) -> str | None:
        if faults := self._faults(1):
            return faults[0]
        if self._refused and len(self._feeds) >= MAX_SITES:
            return f"the feed has more than {MAX_SITES} stations; list those to read in 'sites'"
        return self._offset.problem()

    def health(self) -> dict[str, Any]:
        stations = [feed.station for feed in self._feeds.values()]
        return {
            "sites": len(stations),
            "sites_provisional": sum(station.model_id == PROVISIONAL for station in stations),
            "sites_with_faults": sum(bool(station.faults) for station in stations),
            "faults": self._faults(MAX_LISTED),
            "sites_queued_on_one_side": sum(feed.windower.is_one_sided for feed in self._feeds.values()),
            "samples_dropped": self._refused + sum(feed.windower.dropped for feed in self._feeds.values()),
        }

    def state(self) -> Iterable[bytes]:
        return [self._memories(self._feeds)]

    def changes(self) -> bytes:
        changed, self._changed = self._changed, set()
        return self._memories(sorted(changed)) if changed else b""

    def restore(self, parts: Iterable[bytes]) -> None:
        memories = {site: memory for part in parts for site, memory in json.loads(part).items()}
        feeds = {}
        for site, memory in memories.items():
            feed = self._new_feed(site)
            recall(memory, feed.station, feed.windower)
            feed.interval_s, feed.is_restored = memory["interval_s"], True
            is_gone = (
                feed.station.faults.get(None) == "silent" and feed.station.health.empty_s >= FORGET_SILENT_S
            )
            # The settings may have changed, and a station under its old name would be missed for a week.
            is_renamed = self.settings.site not in (None, site, site.rpartition("/")[0])
            if not (is_gone or is_renamed) and (not self._wanted or self._is_wanted(site)):
                feeds[site] = feed
        self._feeds = feeds
        self._spellings.learn(self._feeds)

    def _memories(self, sites: Iterable[str]) -> bytes:
        feeds = [(site, self._feeds.get(site)) for site in sites]
        memories = {
            site: memory_of(feed.station, feed.windower) | {"interval_s": feed.interval_s}
            for site, feed in feeds
            if feed and not self._is_stray(site, feed)
        }
        return json.dumps(memories, separators=(",", ":")).encode()

    def _split_sites(self) -> set[str]:
        return {site.rpartition("/")[0] for site in self._feeds if "/" in site}

    def _is_stray(self, site: str, feed: Feed) -> bool:
        return feed.samples == 1 and not feed.is_restored and not self._is_named(site)

    def _faults(self, limit: int) -> list[str]:
        faults = (
            f"site {site}{f', lane {lane}' if lane else ''}: {reason.replace('_', ' ')}"
            for site, feed in self._feeds.items()
            for lane, reason in feed.station.faults.items()
        )
        return list(itertools.islice(faults, limit))

    def _by_carriageway(self, observations: Iterable[Sample | Window]) -> Iterator[Sample | Window]:
        for seen in observations:
            if isinstance(seen, Window):
                yield seen
            else:
                yield from by_carriageway(seen, self.settings.carriageways)

    def _is_wanted(self, site: str) -> bool:
        """By its own name, or as a carriageway of a wanted site."""
        return name_key(site) in self._wanted or name_key(site.rpartition("/")[0]) in self._wanted

    def _is_named(self, site: str) -> bool:
        return (
            self._is_wanted(site)
            or site == self.settings.site
            or bool(self.model and site in self.model.sites)
        )

    def _admit(self, site: str) -> Feed | None:
        if self._wanted and not self._is_wanted(site):
            return None
        if self.clock and len(self._feeds) >= MAX_SITES and not self._is_named(site):
            self._refused += 1
            return None
        feed = self._feeds[site] = self._new_feed(site)
        return feed

    def _new_feed(self, site: str) -> Feed:
        station = Station(self.settings.given_kmh(site), per_vehicle=self.settings.per_vehicle)
        return Feed(station, Windower(self.window_s, self.settings.vehicle_length_m))

    def _close(self, feed: Feed) -> list[Record]:
        return [record for window in feed.windower.close() for record in self.records(feed, window)]

    def _silence(self, site: str, feed: Feed, time: float) -> list[Record]:
        window_s = max(self.window_s, feed.interval_s)
        records = []
        if feed.next_start is None:
            end = feed.windower.start_of(feed.time, feed.interval_s) + window_s
            if time < end:
                return []
            records, feed.next_start = self._close(feed), end
            feed.samples = feed.windower.taken
        # The device may have been suspended for days: only the latest window matters.
        if overdue := int((time - feed.next_start + feed.interval_s) // window_s):
            start = feed.next_start + (overdue - 1) * window_s
            feed.next_start = start + window_s
            records += self.records(feed, Window(site, start, window_s, None, None, reason="silent"))
        return records

    def _expect_missing(self, waited_s: float) -> None:
        """Stations that should be there and have not spoken since the start."""
        assert self.clock
        expected = list(self.settings.sites)
        if not expected and not self._feeds:
            own = list(self.model.sites) if self.model and len(self.model.sites) == 1 else []
            expected = (
                [self.settings.site] if self.settings.site else [site for site in own if site != ANY_SITE]
            )
        parts = [
            f"{site}/{part}" for site in expected if "/" not in site for part in self.settings.carriageways
        ]
        for site in sorted({*(parts or expected)} - {*self._feeds, *self._split_sites()}):
            self._admit(site)
        for feed in self._feeds.values():
            if feed.windower.taken == 0:  # Expected, or known from before a restart.
                feed.heard_at, feed.time = self.clock.monotonic() - waited_s, self.clock.wall() - waited_s
                feed.next_start = feed.time - feed.time % self.window_s
