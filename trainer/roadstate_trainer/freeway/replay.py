"""History, or a capture of a detector's feed, through the agent's estimator, one station after another."""

import marshal
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import polars as pl

from roadstate_agent.contract.records import Record, format_time
from roadstate_agent.estimators.freeway.estimator import FreewayEstimator
from roadstate_agent.estimators.freeway.levels import STATES
from roadstate_agent.estimators.freeway.samples import Sample, Window
from roadstate_agent.estimators.freeway.settings import FreewaySettings
from roadstate_agent.estimators.freeway.sites import entry_for
from roadstate_agent.models import ANY_SITE, Model
from roadstate_agent.support.errors import UserError
from roadstate_trainer import parallel
from roadstate_trainer.freeway.history import History, read_history, unusable
from roadstate_trainer.freeway.history.feeds import Capture, Feed
from roadstate_trainer.freeway.history.windows import WINDOW_COLUMNS, each_station, in_batches
from roadstate_trainer.freeway.options import Reading
from roadstate_trainer.progress import track

SECONDS_PER_WINDOW = 1.5e-5


class Source(NamedTuple):
    """What one estimator is to be given: a table's station, or a feed."""

    history: pl.DataFrame | Feed
    model: Model | None
    settings: FreewaySettings
    labels: pl.Series | None = None  # One for each window.

    def batches(self) -> Iterator[Iterable[Sample | Window]]:
        """In order of time."""
        history = self.history
        return in_batches(history) if isinstance(history, pl.DataFrame) else history.observations()


def replay(model: Model | None, options: Reading) -> Iterator[Record]:
    """Each station's records in order of time."""
    found = sources(model, read_history(options))
    if (about_s := shareable_s(found)) < parallel.WORTH_PROCESSES_S:
        return chain.from_iterable(chain.from_iterable(map(_records, track(found, "Replaying"))))
    packed = parallel.run_each(_packed_records, found, "Replaying", about_s=about_s)
    return chain.from_iterable(map(marshal.loads, chain.from_iterable(packed)))


def _records(source: Source) -> Iterator[list[Record]]:
    estimator = FreewayEstimator(source.model, source.settings)
    yield from map(estimator.observe, source.batches())
    yield estimator.finish()


def _packed_records(source: Source) -> list[bytes]:
    """They may wait for a slow reader, and so take a fifth of the memory."""
    return [marshal.dumps(records) for records in _records(source)]


def shareable_s(found: list[Source]) -> float:
    """Roughly the work that other processes could share.

    Zero if they would miss a capture's warnings, or need an ONNX session, which cannot be sent.
    """
    seconds = 0.0
    for history, model, _, _ in found if len(found) > 1 else ():
        if isinstance(history, Capture) or (model and model.path.suffix.lower() == ".onnx"):
            return 0
        seconds += SECONDS_PER_WINDOW * len(history) if isinstance(history, pl.DataFrame) else history.about_s
    return seconds


def sources(model: Model | None, history: History) -> list[Source]:
    """A station whose window is not the model's runs without it."""
    found = []
    model = model and replace(model, header={}, data=b"")  # A job carries only what it runs.
    for rows in _stations(history, model):
        window_s, own = round(rows["window_s"][0]), None
        # An estimator checks all of its model, which for each of many stations would take the square of time.
        if model and model.window_s == window_s and (entry := entry_for(model, rows["site"][0])):
            own = replace(
                model, sites={entry: model.sites[entry]}, predictors={entry: model.predictors[entry]}
            )
        labels = rows["label"] if rows["label"].is_in(STATES).any() else None
        settings = replace(history.settings, window_s=window_s, sites=())
        found.append(Source(rows.select(WINDOW_COLUMNS), own, settings, labels))
    return found + [Source(feed, model, history.settings) for feed in history.feeds]


def raw(options: Reading) -> Iterator[Record]:
    """The windows and samples as they were read."""
    history = read_history(options)
    each: list[Iterator[Iterable[Sample | Window]]]
    each = [in_batches(history.windows), *(feed.observations() for feed in history.feeds)]
    return (_as_record(seen) for batches in each for batch in batches for seen in batch)


def _as_record(observation: Sample | Window) -> Record:
    fields = observation._asdict() | {"time": format_time(observation.time)}
    if isinstance(observation, Sample):
        fields["lanes"] = [lane._asdict() for lane in observation.lanes]
    return {name: value for name, value in fields.items() if value is not False and value not in (None, ())}


def _stations(history: History, model: Model | None) -> list[pl.DataFrame]:
    """Each table's station, under the name that the model knows it by."""
    stations = each_station(history.windows)
    reasons = [unusable(rows) for rows in stations]
    if stations and all(reasons) and not history.feeds:
        raise UserError(f"{history.name}: no state can be told: {reasons[0]}")
    stations = [rows for rows in stations if rows["window_s"].count()]
    if not model:
        return stations
    stations = [rows.with_columns(site=pl.lit(_name_in(model, rows, history))) for rows in stations]
    others = [rows for rows in stations if rows["window_s"][0] != model.window_s]
    is_all = len(others) == len(stations) and not history.feeds
    for site, own_s in (rows.select("site", "window_s").row(0) for rows in others):
        if is_all or entry_for(model, site):
            whose = history.name if site == ANY_SITE else f"site {site}"
            fix = "" if model.window_s % own_s else f"; add its rows up with --window {model.window_s:g}"
            raise UserError(
                f"{model.path}: its window is {model.window_s:g} s, but {whose} has {own_s:g} s{fix}"
            )
    return stations


def _name_in(model: Model, rows: pl.DataFrame, history: History) -> str:
    site: str = rows["site"][0]
    if site == ANY_SITE and ANY_SITE not in model.sites:
        if len(model.sites) > 1:
            raise UserError(f"{history.name}: names no site, and the model has several; give --station SITE")
        return next(iter(model.sites))
    fuller = f"{rows['device'][0]}/{site}", f"{site}/{rows['direction'][0]}"
    return next((name for name in fuller if name in model.sites), site)
