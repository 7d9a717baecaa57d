"""Files of any kind that this task reads, as the cycles that the agent's own protocols would give."""

import dataclasses
import logging
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from roadstate_agent.estimators.saturation.cycles import Cycle
from roadstate_agent.estimators.saturation.detector_map import Detector, by_device, check_lanes, refusal
from roadstate_agent.estimators.saturation.lanes import SaturationSettings
from roadstate_agent.estimators.saturation.strays import FAR_S
from roadstate_agent.models import Model
from roadstate_agent.protocols import ZoneSettings
from roadstate_agent.protocols.scats import HEADING, StrategicMonitor
from roadstate_agent.protocols.signal_contacts import ContactSettings, LaneContacts, SignalContacts
from roadstate_agent.support.errors import UserError
from roadstate_trainer.progress import track
from roadstate_trainer.readers.files import find_files, observations_in, read_head
from roadstate_trainer.saturation.options import Reading
from roadstate_trainer.saturation.scats_files import cycles_in, first_time

if TYPE_CHECKING:
    import polars as pl

    from roadstate_trainer.saturation.event_files import EventFiles
    from roadstate_trainer.saturation.events import DeviceLog

log = logging.getLogger(__name__)

_CONTACT = re.compile(rb"\s*(\d+\.\d+) \d+ [01]\r?\n")
_OTHER_KINDS = {
    "a GPS receiver's log": re.compile(rb"\$G[A-Z]{4},"),
    "a GPX track": re.compile(rb"<gpx\b"),
    "a model": re.compile(rb'"roadstate-model"'),
}
_KINDS = "SCATS Strategic Monitor text, controller events, a capture of contacts or the plain table"


def settings_of(options: Reading) -> SaturationSettings:
    """The stream keys that these options stand for."""
    flows = dict(options.max_flow)
    return SaturationSettings(
        max_flow_vph=flows.pop("", None), lane_max_flow_vph=flows, loop_time_s=options.loop_time
    )


class Input:
    """Cycles a list at a time, oldest file first. Local times are in --timezone, or else the model's zone."""

    def __init__(self, options: Reading, model: Model | None, *, shows_progress: bool = True) -> None:
        zone = options.timezone or (model.settings.get("timezone") if model else None)
        self._options = dataclasses.replace(options, timezone=zone)
        self._shows_progress = shows_progress
        self.files = find_files(options.files)
        self.counts: Counter[str] = Counter()
        self.cycles_read = 0
        self.zone = zone  # Or else the one that a table's stamps show.
        self._scats_files: list[tuple[float, Path]] = []
        self._contact_files: list[tuple[float, Path]] = []
        self._plain: list[pl.DataFrame] = []
        self._events: EventFiles | None = None
        self._maps: dict[Path, list[Detector]] = {}
        self._sort_files()

    def cycles(self) -> Iterator[list[Cycle]]:
        """Of all the files. To be read once."""
        yield from self._counting(self._event_cycles())
        yield from self.cycles_without_events()
        if not self.cycles_read:
            raise self.nothing_found()

    def cycles_without_events(self, zone: str | None = None) -> Iterator[list[Cycle]]:
        """For a caller that takes `event_logs` as they are. `zone` stands in for the machine's."""
        if self._plain:
            from roadstate_trainer.saturation.tables import cycles_of_plain

            yield from self._counting(cycles_of_plain(self._plain, self.counts))
        yield from self._counting(self._scats([path for _, path in sorted(self._scats_files)], zone))
        yield from self._counting(self._contacts([path for _, path in sorted(self._contact_files)]))

    def event_logs(self) -> Iterable["DeviceLog"]:
        """Each controller's events, with or without a map. To be read once."""
        if not self._events:
            return ()
        detectors = by_device(detector for listed in self._maps.values() for detector in listed)
        if self._maps and detectors.keys().isdisjoint(self._events.names):
            names = ", ".join(sorted(self._events.names.values())[:10])
            raise UserError(f"{next(iter(self._maps))}: lists no detector of device {names}")
        return self._events.logs(detectors)

    def nothing_found(self) -> UserError:
        """The error for input without a green."""
        return UserError(f"{self.files[0]}: no whole cycle was found{self._counted('; skipped ')}")

    def skipped(self) -> dict[str, int]:
        """What was counted in the input and not used, by kind."""
        return dict(sorted((+self.counts).items()))

    def tell_skipped(self) -> None:
        """As one warning."""
        if counted := self._counted("counted in the input: "):
            log.warning("%s", counted)

    def _sort_files(self) -> None:
        tables = []
        for path in self.files:
            head = read_head(path)
            if heading := HEADING.search(head):
                self._scats_files.append((first_time(head[heading.start() :]), path))
            elif contact := _CONTACT.match(head):
                self._contact_files.append((float(contact[1]), path))
            elif kind := next((kind for kind, mark in _OTHER_KINDS.items() if mark.search(head)), None):
                raise UserError(f"{path}: this is {kind}; saturation reads {_KINDS}")
            elif not head.lstrip().startswith(b"Strategic Monitor"):  # A day that has no cycle yet.
                tables.append(path)
        if tables:
            self._read_tables(tables)

    def _counting(self, reader: Iterable[list[Cycle]]) -> Iterator[list[Cycle]]:
        for cycles in reader:
            self.cycles_read += len(cycles)
            yield cycles

    def _tracked(self, paths: list[Path]) -> Iterable[Path]:
        return track(paths, "Reading") if self._shows_progress and paths else paths

    def _counted(self, lead: str) -> str:
        kinds = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in self.skipped().items()]
        return lead + ", ".join(kinds) if kinds else ""

    def _scats(self, paths: list[Path], zone: str | None) -> Iterator[list[Cycle]]:
        protocol = StrategicMonitor(ZoneSettings(timezone=self._options.timezone or zone))
        protocol.counts = self.counts
        # Each lane's last two times, as two regions may use one subsystem number.
        latest: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=2))
        for path in self._tracked(paths):
            # A wrong date at the end of one file must not cover all later files.
            covered = {
                site: times[-1] if times[-1] - times[0] < FAR_S else times[0]
                for site, times in latest.items()
            }
            for cycles in cycles_in(path, protocol):
                fresh = [cycle for cycle in cycles if cycle.time >= covered.get(cycle.site, 0.0)]
                self.counts["cycles_in_an_earlier_file"] += len(cycles) - len(fresh)
                for cycle in fresh:
                    latest[cycle.site].append(cycle.time)
                if fresh and not fresh[-1].ends_block:
                    fresh[-1] = fresh[-1]._replace(ends_block=True)
                yield fresh

    def _contacts(self, paths: list[Path]) -> Iterator[list[Cycle]]:
        lanes = {
            site: LaneContacts(loop=loop, green=green, red=red)
            for site, loop, green, red in self._options.contact_lines
        }
        for path in self._tracked(paths):
            if not lanes:
                raise UserError(
                    f"{path}: these are contacts; give --contact-lines SITE=LOOP,GREEN for each lane"
                )
            protocol = SignalContacts(ContactSettings(lanes=lanes))
            yield from observations_in(path, protocol)
            self.counts.update(protocol.counts)

    def _read_tables(self, paths: list[Path]) -> None:
        from roadstate_trainer.readers.tables import EmptyTable  # SCATS text needs no polars.
        from roadstate_trainer.saturation import event_files, tables

        logs = event_files.EventFiles(self._options, self.counts)
        if path := self._options.detector_map:
            find_files([path])
            self._maps[path] = tables.detectors_in(tables.read_map(path, self._options))
        for path in self._tracked(paths):
            if logs.add_if_clean(path):
                continue
            try:
                table = tables.read_any(path, self._options)
            except EmptyTable:  # One day's empty export must not stop the rest.
                if len(self.files) == 1:
                    raise
                self.counts["empty_tables"] += 1
                continue
            if tables.is_events(table):
                logs.add(table)
            elif not tables.is_map(table):
                self._plain.append(tables.plain_frame(table, self.counts))
                self.zone = self.zone or table.zone()
            elif not self._options.detector_map:
                self._maps[path] = tables.detectors_in(table)
        if logs.paths:
            self._events, self.zone = logs, self.zone or logs.zone
        elif self._maps and not self._plain and not self._scats_files:
            raise UserError(
                f"{next(iter(self._maps))}: this is a detector map; give the controller's events too"
            )

    def _event_cycles(self) -> Iterator[list[Cycle]]:
        if not self._events:
            return
        from roadstate_trainer.saturation.events import cycles_of_events

        if not self._maps:
            raise UserError(
                f"{self._events.paths[0]}: these are controller events; give --detector-map, "
                "a table of DeviceId, Phase, Parameter and Function"
            )
        logs, detectors = [], []
        for each in self.event_logs():
            detectors += each.detectors
            if any(detector.is_presence for detector in each.detectors):
                logs.append(each)
            else:
                self.counts["events_of_unmapped_devices"] += len(each.events)
        check_lanes(detectors, next(iter(self._maps)))
        if refused := refusal(detectors):
            log.warning("%s", refused)
        yield from cycles_of_events(logs, self._options.timezone, self.counts)
