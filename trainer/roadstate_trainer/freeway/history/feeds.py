"""History that the agent's own estimator must add up: lane samples, and captures of a live protocol."""

import contextlib
import logging
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import polars as pl

from roadstate_agent.contract.records import Record, format_time
from roadstate_agent.detectors.fields import FieldLines
from roadstate_agent.estimators.freeway.estimator import Feed as Heard
from roadstate_agent.estimators.freeway.estimator import FreewayEstimator
from roadstate_agent.estimators.freeway.samples import Sample, Window
from roadstate_agent.estimators.freeway.settings import FreewaySettings
from roadstate_agent.models import ANY_SITE, Model
from roadstate_agent.protocols import Protocol, find_protocol
from roadstate_agent.support import settings
from roadstate_agent.support.errors import UserError
from roadstate_trainer.freeway.history.lanes import LaneSamples
from roadstate_trainer.freeway.history.windows import ROWS_AT_ONCE, SCHEMA, WINDOW_COLUMNS
from roadstate_trainer.freeway.options import Reading
from roadstate_trainer.readers.files import observations_in
from roadstate_trainer.readers.ordering import misdated

log = logging.getLogger(__name__)

SORTED_AT_ONCE = 500_000  # Lines of a capture. So many samples take some 300 MB.
STARTS = ("queue_start", "fault_start")
JUDGED = {
    "site": pl.String,
    "state": pl.String,
    "level": pl.Int64,
    "speed": pl.Float64,
    "occupancy": pl.Float64,
    "speed_estimated": pl.Boolean,
    "unusual": pl.Boolean,
    "model": pl.String,
    "free_flow_kmh": pl.Float64,
    "queues": pl.Int64,  # These two count those that start in the window.
    "faults": pl.Int64,
}
# How a capture shows its protocol. Others need --protocol.
SIGNATURES = {
    "pems": re.compile(rb"^\w+,\d+(,\d*){3,},\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\r?$", re.MULTILINE),
    "wavetronix": re.compile(rb"XD[0-9A-F]{41,}~"),
}


@dataclass(frozen=True)
class Capture:
    """Files that hold what one detector link sent."""

    paths: list[Path]
    protocol: str
    settings: Any
    zone: str
    about_s = 0
    numbers = ()
    position_km = None

    def observations(self) -> Iterator[Iterable[Sample]]:
        """In batches, and in order of time: a file may have been sorted by lane, or newest first."""
        samples = chain.from_iterable(self._as_saved())
        while block := sorted(islice(samples, SORTED_AT_ONCE), key=attrgetter("time")):
            if strays := misdated([sample.time for sample in block]):
                first = format_time(block[min(strays)].time)
                log.warning(
                    "skipped %s sample(s) dated far from all the others; the first is %s", len(strays), first
                )
                block = [sample for at, sample in enumerate(block) if at not in strays]
            yield from (block[at : at + ROWS_AT_ONCE] for at in range(0, len(block), ROWS_AT_ONCE))

    def _as_saved(self) -> Iterator[list[Sample]]:
        protocol: Protocol[Sample] = find_protocol(self.protocol)(self.settings)
        if isinstance(protocol, FieldLines):
            protocol.sorted_at_once = SORTED_AT_ONCE
        for path in self.paths:
            found = 0
            for samples in observations_in(path, protocol):
                found += len(samples)
                yield samples
            if not found:
                cause = protocol.diagnosis() or "check --protocol and --set"
                raise UserError(f"{path}: holds no sample in the protocol '{self.protocol}'; {cause}")
            if bad := protocol.counts.pop("bad_lines", 0):
                log.warning(
                    "%s: skipped %s line(s) that are not of the protocol '%s'", path, bad, self.protocol
                )


Feed = LaneSamples | Capture


def captures(paths: dict[str, list[Path]], options: Reading) -> list[Capture]:
    """From the files of each protocol."""
    given = _given_settings(options)
    known = settings.keys_of(FreewaySettings)
    found = []
    for name, files in paths.items():
        protocol = find_protocol(name)
        if "freeway" not in protocol.tasks:
            raise UserError(f"--protocol {name}: this is not a protocol of freeway detectors")
        known += settings.keys_of(protocol.Settings)
        table = ({"timezone": options.timezone} if options.timezone else {}) | given
        with _blamed_on_set():
            own = settings.pick(protocol.Settings, table, Path())
        found.append(Capture(files, name, own, table.get("timezone", "UTC")))
    with _blamed_on_set():
        settings.refuse_unknown(given, known)
    return found


def estimator_settings(options: Reading) -> FreewaySettings:
    """The options as a stream's settings."""
    speeds = dict(options.free_flow_kmh)
    table: dict[str, Any] = {"site_free_flow_kmh": speeds, "sites": list(options.station)}
    if ANY_SITE in speeds:
        table["free_flow_kmh"] = speeds[ANY_SITE]
    with _blamed_on_set():
        picked = settings.pick(FreewaySettings, table | _given_settings(options), Path())
    return replace(picked, window_s=options.window or picked.window_s)


def _given_settings(options: Reading) -> dict[str, Any]:
    given: dict[str, Any] = {"site": options.station[0]} if len(options.station) == 1 else {}
    for text in options.set:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise UserError(f"--set {text}: this is not KEY=VALUE")
        try:
            given[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:  # A shell has taken the quotes off.
            given[key] = value
    return given


@contextlib.contextmanager
def _blamed_on_set() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"--set: {error}") from None


class _WindowTaker(FreewayEstimator):
    """The agent's estimator, up to the point where it would judge a window."""

    def __init__(self, own: FreewaySettings) -> None:
        super().__init__(None, own)
        self.windows: list[Window] = []

    def records(self, feed: Heard, window: Window) -> list[Record]:
        self.windows.append(window)
        return []


class _Judge(FreewayEstimator):
    """The agent's estimator, short of making records."""

    def __init__(self, model: Model | None, own: FreewaySettings) -> None:
        super().__init__(model, own)
        self.rows: list[tuple[Any, ...]] = []

    def records(self, feed: Heard, window: Window) -> list[Record]:
        station = feed.station
        (state, level, _), _, is_unusual, events = station.judge(window, self.model)
        queues, faults = [sum(event[0] == name for event in events) for name in STARTS] if events else (0, 0)
        site, _, _, _, speed, occupancy, _, _, is_estimated, _, _ = window
        model, kmh = station.model_id, station.rule.free_flow_kmh
        self.rows.append(
            (site, state, level, speed, occupancy, is_estimated, is_unusual, model, kmh, queues, faults)
        )
        return []


def judged(
    batches: Iterable[Iterable[Sample | Window]], model: Model | None, own: FreewaySettings
) -> pl.DataFrame:
    """A row for each window, with what its records would say; see `JUDGED`."""
    judge, frames = _Judge(model, own), []
    for observations in chain(batches, [None]):
        if observations is None:
            judge.finish()
        else:
            judge.observe(observations)
        frames.append(
            pl.DataFrame([*zip(*judge.rows, strict=True)] or None, JUDGED, orient="col", strict=False)
        )
        judge.rows.clear()
    return pl.concat(frames)


def added_up(feed: Feed, own: FreewaySettings) -> pl.DataFrame:
    """The windows that a device would have judged."""
    taker = _WindowTaker(own)
    for samples in feed.observations():
        taker.observe(samples)
    taker.finish()

    def faults(window: Window) -> str | None:
        numbers = feed.numbers if not own.carriageways else ()
        each = zip(numbers or count(1), window.faults or [None] * (window.lanes or 0), strict=False)
        return ",".join([f"{number}:{fault or ''}" for number, fault in each]) or None

    schema = {name: SCHEMA[name] for name in (*WINDOW_COLUMNS, "faults")}
    frame = pl.DataFrame([(*window[:10], faults(window)) for window in taker.windows], schema, orient="row")
    return frame.with_columns(zone=pl.lit(feed.zone), position_km=pl.lit(feed.position_km, pl.Float64))
