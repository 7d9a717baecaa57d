"""A signal controller's event log as lines of `TimeStamp, DeviceId, EventId, Parameter`.

A header may give another order or separator. `detector_map` is a CSV of `DeviceId, Phase, Parameter,
Function`, which says which detector serves which phase.
"""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roadstate_agent.estimators.saturation.columns import Columns, read_time
from roadstate_agent.estimators.saturation.controller import EVENT_COLUMNS, Controller
from roadstate_agent.estimators.saturation.cycles import Cycle, is_site_name
from roadstate_agent.estimators.saturation.detector_map import (
    MAP_COLUMNS,
    UTAH_DEVICE,
    Detector,
    by_device,
    check_lanes,
    device_key,
    refusal,
)
from roadstate_agent.estimators.saturation.event_log import EventLog
from roadstate_agent.protocols import LineProtocol, ZoneSettings
from roadstate_agent.support.clock import Clock
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.files import read_text
from roadstate_agent.support.local_time import LocalTime
from roadstate_agent.support.names import WHOLE_SUFFIX

log = logging.getLogger(__name__)

MAX_MAP_BYTES = 5_000_000
LINES_BEFORE_DIAGNOSIS = 50


@dataclass(frozen=True, kw_only=True)
class ControllerSettings(ZoneSettings):
    """The keys of a `controller_events` stream."""

    detector_map: Path


def read_map(path: Path) -> list[Detector]:
    """A detector map in CSV. A row without a phase is a spare channel."""
    if path.suffix.lower() in (".parquet", ".xlsx"):
        raise UserError(f"{path}: the agent reads a detector map as CSV; save it as that")
    columns, detectors = Columns(MAP_COLUMNS, list(MAP_COLUMNS)), []
    for number, line in enumerate(read_text(path, limit_bytes=MAX_MAP_BYTES).splitlines(), 1):
        try:
            if (cells := columns.cells(line)) and cells["phase"]:
                phase, channel = map(columns.whole_number, (cells["phase"], cells["detector"]))
                device = cells["device"].removesuffix(WHOLE_SUFFIX)
                if not is_site_name(device):
                    raise ValueError("its device is empty, too long or not printable")
                detectors.append(Detector(device, phase, channel, cells["function"]))
        except ValueError as error:
            if columns.has_header:
                raise UserError(f"{path}, line {number}: not a detector: {error}") from None
    if not columns.has_header:
        raise UserError(f"{path}: a detector map has the columns DeviceId, Phase, Parameter and Function")
    return detectors


class ControllerEvents(LineProtocol[Cycle]):
    """The events of any number of controllers, in one feed."""

    Settings = ControllerSettings
    tasks = ("saturation",)

    def __init__(self, settings: Any = None, clock: Clock | None = None) -> None:
        super().__init__(settings, clock)
        detectors = read_map(settings.detector_map)
        check_lanes(detectors, settings.detector_map)
        if refused := refusal(detectors):
            log.info("%s: %s", settings.detector_map, refused)
        self._logs = {
            key: EventLog(Controller(own[0].device, own, self.counts), self.counts)
            for key, own in by_device(detectors).items()
            if any(detector.is_presence for detector in own)
        }
        self._columns = Columns(EVENT_COLUMNS, list(EVENT_COLUMNS), order=list(EVENT_COLUMNS))
        self._local_times: dict[str, LocalTime] = defaultdict(lambda: LocalTime(settings.timezone, clock))
        self._lines_since_event = 0
        self._stranger: str | None = None

    def parse(self, line: bytes) -> list[Cycle]:
        self._lines_since_event += 1
        if not (cells := self._columns.cells(line.decode())):
            return []
        device, whole = device_key(cells["device"]), self._columns.whole_number
        code, parameter = whole(cells["event"]), whole(cells["parameter"])
        if device not in self._logs:
            self.counts["events_of_unmapped_devices"] += 1
            self._stranger = cells["device"][:40]
            return []
        is_utahs = self._columns.header_of("device") == UTAH_DEVICE.lower()
        time, local = read_time(cells["time"], self._local_times[device], month_first=is_utahs)
        self._lines_since_event, self._stranger = 0, None
        return self._logs[device].event(time, code, parameter, local and round(local - time))

    def finish(self) -> list[Cycle]:
        return super().finish() + [cycle for each in self._logs.values() for cycle in each.finish()]

    def diagnosis(self) -> str | None:
        if self._lines_since_event < LINES_BEFORE_DIAGNOSIS:
            return None
        if self._stranger:
            return f"events come from device {self._stranger}, which has no presence detector in detector_map"
        return "text is arriving, but not as lines such as 2027-01-31 08:30:00.1,1136,82,4; check `protocol`"


PROTOCOL = ControllerEvents
