"""Reads any mix of files as stations' history. Each file is read once, and its content tells its kind."""

import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from os import cpu_count
from pathlib import Path
from typing import NamedTuple

import polars as pl

from roadstate_agent.estimators.freeway.settings import FreewaySettings
from roadstate_agent.estimators.freeway.sites import Spellings
from roadstate_agent.models import ANY_SITE
from roadstate_agent.support.errors import UserError, suggest
from roadstate_agent.support.names import name_key
from roadstate_trainer.freeway.history import feeds, lanes, pems_archive, tables
from roadstate_trainer.freeway.history.logs import without_events
from roadstate_trainer.freeway.history.merge import merged
from roadstate_trainer.freeway.history.screening import with_faults
from roadstate_trainer.freeway.history.windows import stacked
from roadstate_trainer.freeway.options import Reading
from roadstate_trainer.parallel import run_all
from roadstate_trainer.progress import track
from roadstate_trainer.readers.files import find_files, read_head
from roadstate_trainer.readers.tables import EmptyTable

log = logging.getLogger(__name__)

FLOW_ONLY = (
    "it has flow only, and a low flow can be an empty road or a jam; add a speed (--column speed=NAME), "
    "or an occupancy and --lanes"
)
REPEATED_TIMES = (
    "its times repeat with other values, as several roads' or lanes' would; "
    "give --column site=NAME, lane=NAME or direction=NAME, or --site-from file|folder"
)
MOST_READERS = 4
# What `windows_of_records` reads, besides `time`.
RECORD_FIELDS = pl.Schema(
    {
        **dict.fromkeys(("device", "stream", "site", "state", "reason", "event"), pl.String),
        **dict.fromkeys(("window_s", "flow_vph", "speed_kmh", "occupancy"), pl.Float64),
        **dict.fromkeys(("lanes", "lanes_ok", "lane"), pl.Int64),
        "speed_estimated": pl.Boolean,
    }
)


class Content(NamedTuple):
    """Of one file."""

    windows: pl.DataFrame | None = None
    samples: pl.DataFrame | None = None
    protocol: str | None = None
    error: UserError | None = None


@dataclass(frozen=True)
class History:
    """What the files hold. `all_windows` gives it as one frame."""

    name: str  # For messages.
    windows: pl.DataFrame  # Of the tables; see `windows.SCHEMA`.
    feeds: list[feeds.Feed]
    settings: FreewaySettings
    skipped_files: dict[Path, str]  # With the reason.

    def all_windows(self) -> pl.DataFrame:
        """By site and time, with the feeds added up, and a `reason` wherever the agent finds a fault."""
        return with_faults(self.as_read(), self.settings)

    def as_read(self) -> pl.DataFrame:
        """The same windows, as the agent would be given them."""
        work = partial(feeds.added_up, own=self.settings)
        frames = run_all(work, self.feeds, "Adding up lanes", about_s=sum(f.about_s for f in self.feeds))
        if not frames:
            return self.windows
        return stacked([self.windows, *frames]).unique(["site", "time"], keep="first").sort("site", "time")


def read_history(options: Reading) -> History:
    """A file that cannot be read is named and left out, unless most are so."""
    files = find_files(options.files)
    name = str(options.files[0]) + (f" and {len(options.files) - 1} more" if len(options.files) > 1 else "")
    read = partial(_read, options=options)
    pool = ThreadPoolExecutor(min(cpu_count() or 1, MOST_READERS))
    try:
        contents = dict(zip(files, track(pool.map(read, files), "Reading", len(files)), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    skipped = _skipped_files(contents)
    captured = defaultdict(list)
    for path, content in contents.items():
        if content.protocol:
            captured[content.protocol].append(path)
    windows = stacked([content.windows for content in contents.values() if content.windows is not None])
    windows = _with_one_name_each(windows, options)
    samples = [content.samples for content in contents.values() if content.samples is not None]
    if not captured:
        _check_choices(windows, samples, options, name)
    if options.from_device:
        windows = windows.filter(pl.col("device") == options.from_device)
    if options.station:
        windows = windows.filter(pl.col("site").is_in(options.station))
        samples = [frame.filter(pl.col("site").is_in(options.station)) for frame in samples]
    found: list[feeds.Feed] = [
        *lanes.of_station_raw(samples, options.timezone),
        *feeds.captures(captured, options),
    ]
    if not len(windows) and not found:
        raise UserError(f"{name}: holds no freeway record")
    own = feeds.estimator_settings(options)
    windows, by_lane = merged(windows, options, own) if len(windows) else (windows, [])
    return History(name, windows, [*by_lane, *found], own, skipped)


def windows_of_records(records: pl.DataFrame, timezone: str | None = None) -> pl.DataFrame:
    """As `all_windows` would give for a file of these freeway records, whose `time` is a Datetime."""
    absent = {name: pl.lit(None, kind) for name, kind in RECORD_FIELDS.items() if name not in records.columns}
    frame = (
        records.with_columns(**absent)
        .select(*RECORD_FIELDS, pl.col("time").dt.epoch("ms") / 1000, zone=pl.lit(timezone or "UTC"))
        .cast(RECORD_FIELDS)
        .rename({"flow_vph": "flow", "speed_kmh": "speed"})
    )
    windows, settings = _with_one_name_each(stacked([without_events(frame)]), Reading()), FreewaySettings()
    return with_faults(merged(windows, Reading(), settings)[0], settings) if len(windows) else windows


def _with_one_name_each(windows: pl.DataFrame, options: Reading) -> pl.DataFrame:
    """Spellings of a name are joined, and a site with two directions becomes `site/direction` for each."""
    spellings, site = Spellings(options.station), pl.col("site")
    names = {name: spellings.of(name) for name in windows["site"].unique(maintain_order=True)}
    if changed := {name: spelt for name, spelt in names.items() if name != spelt}:
        windows = windows.with_columns(site.replace(changed))
    if not windows["direction"].count():
        return windows
    has_several = pl.col("direction").drop_nulls().n_unique().over("site") > 1
    both = pl.concat_str(site.replace(ANY_SITE, None), "direction", separator="/", ignore_nulls=True)
    is_chosen = both.is_in(options.station)
    keys = {name: name_key(name) for name in windows["direction"].drop_nulls().unique()}
    windows = windows.with_columns(pl.col("direction").replace(keys))
    return windows.with_columns(
        site=pl.when((has_several | is_chosen) & pl.col("direction").is_not_null()).then(both).otherwise(site)
    )


def unusable(rows: pl.DataFrame) -> str | None:
    """Why no state can come from a station's table, whatever the model."""
    if (rows["reason"] == "repeated_time").any():
        return REPEATED_TIMES
    if not rows["speed"].count() and (rows["flow"] > 0).any():
        return FLOW_ONLY
    return None if rows["window_s"].count() else "it needs rows that are from a second to a day apart"


def _skipped_files(contents: dict[Path, Content]) -> dict[Path, str]:
    """A bad file does not stop the others. If most are bad, an option is wrong or the folder is."""
    errors = {path: content.error for path, content in contents.items() if content.error}
    unreadable = [error for error in errors.values() if not isinstance(error, EmptyTable)]
    if len(errors) == len(contents) or len(unreadable) > len(contents) - len(errors):
        raise (unreadable or [*errors.values()])[0]
    for error in unreadable:
        log.warning("left out %s", error)
    return {path: str(error).removeprefix(str(path)).lstrip(":, ") for path, error in errors.items()}


def _check_choices(windows: pl.DataFrame, samples: list[pl.DataFrame], options: Reading, name: str) -> None:
    sites = {site for frame in (windows, *samples) for site in frame["site"].unique()}
    for site in options.station:
        if site not in sites:
            raise UserError(f"{name}: holds no station '{site}'; {suggest(site, sites)}")
    devices = {*windows["device"].drop_nulls().unique()}
    if options.from_device and options.from_device not in devices:
        hint = suggest(options.from_device, devices) if devices else "it has no column 'device'"
        raise UserError(f"{name}: holds no freeway record from '{options.from_device}'; {hint}")


def _read(path: Path, options: Reading) -> Content:
    try:
        return _content_of(path, options)
    except UserError as error:
        return Content(error=error.with_traceback(None))


def _content_of(path: Path, options: Reading) -> Content:
    if options.protocol:
        return Content(protocol=options.protocol)
    head = read_head(path)
    if archive := pems_archive.recognised(path, head):
        if archive.is_raw:
            return Content(samples=pems_archive.read_lane_samples(archive, options))
        return Content(pems_archive.read_station_totals(archive, options))
    for protocol, signature in feeds.SIGNATURES.items():
        if signature.search(head):
            return Content(protocol=protocol)
    windows = tables.read_windows(path, options)
    names = {"file": path.name.partition(".")[0], "folder": path.resolve().parent.name}
    name = names.get(options.site_from or "") or (
        options.station[0] if len(options.station) == 1 else ANY_SITE
    )
    return Content(windows.with_columns(pl.col("site").fill_null(name)) if len(windows) else None)
