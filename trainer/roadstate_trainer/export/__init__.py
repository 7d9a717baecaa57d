"""Writes a fitted model as `.json` or `.onnx`, once the agent's runtime has given the same numbers for it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadstate_agent.models import FORMAT, FORMAT_VERSION, MAX_MODEL_BYTES, Model, parse_model
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.files import write_atomically

Floats = NDArray[np.float64]

CHECKED_ROWS = 3000
MIN_CHECKED_ROWS_PER_SITE = 20
TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True)
class FittedSite:
    table: dict[str, Any]  # See `roadstate_agent.models.tables`. Empty for a user's own estimator.
    # Features rounded to float32, and what the fitted model itself gives for them.
    check_rows: NDArray[Any]
    check_outputs: NDArray[Any]
    facts: dict[str, Any] = field(default_factory=dict)  # Becomes `Model.sites[site]`.
    # A scikit-learn estimator that gives the table's outputs, for skl2onnx to convert.
    estimator: Any = None


@dataclass(frozen=True, kw_only=True)
class Fitted:
    task: str
    method: str
    features: Sequence[str]
    units: Sequence[str]  # One for each feature.
    states: Sequence[str]
    window_s: float
    sites: Mapping[str, FittedSite]
    # No file names or dates of training: the same data must give the same file.
    trained_on: dict[str, Any]
    scores: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)

    def default_path(self) -> Path:
        """A name for a model that has no file yet. It is `.json` unless a site has no table."""
        has_tables = all(site.table for site in self.sites.values())
        return Path(f"{self.task}-model.{'json' if has_tables else 'onnx'}")

    def header(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "task": self.task,
            "method": self.method,
            "features": list(self.features),
            "units": list(self.units),
            "states": list(self.states),
            "window_s": self.window_s,
            "trained_on": self.trained_on,
            "scores": self.scores,
            "settings": self.settings,
            "sites": {name: site.facts for name, site in self.sites.items()},
        }


def _compact(content: dict[str, Any]) -> str:
    return json.dumps(content, separators=(",", ":"), allow_nan=False)


def _serialise(fitted: Fitted, path: Path) -> bytes:
    if path.suffix.lower() == ".onnx":
        from roadstate_trainer.export.graph import to_onnx

        return to_onnx(fitted, _compact(fitted.header()))
    tables = {name: site.table for name, site in fitted.sites.items()}
    if not all(tables.values()):
        raise UserError(f"{path}: a model of your own estimator runs through ONNX; end its name in .onnx")
    return (_compact(fitted.header() | {"tables": tables}) + "\n").encode()


def as_model(fitted: Fitted) -> Model:
    """The model as the agent would load it, without writing a file."""
    path = fitted.default_path()
    return parse_model(_serialise(fitted, path), path)


def checked(fitted: Fitted, path: Path) -> Model:
    """With the `data` of the file at `path`, if the agent's runtime gives the fitted numbers for it."""
    data = _serialise(fitted, path)
    if len(data) > MAX_MODEL_BYTES:
        raise UserError(f"{path}: over the limit of {MAX_MODEL_BYTES / 1e6:g} MB; train fewer sites at once")
    model = parse_model(data, path)
    count = max(CHECKED_ROWS // len(fitted.sites), MIN_CHECKED_ROWS_PER_SITE)
    for name, site in fitted.sites.items():
        step = -(-len(site.check_rows) // count)
        rows = site.check_rows[::step].astype(np.float32)
        expected = site.check_outputs[::step].reshape(len(rows), -1)
        given = np.array([model.predict(row, name) for row in rows.tolist()])
        error = np.abs(given - expected).max()
        if not error <= TOLERANCE * max(np.abs(expected).max(), 1):
            raise UserError(f"{path}: not written: site {name} differs from the fitted model by {error:.3g}")
    return replace(model, data=data)


def export(fitted: Fitted, path: Path) -> Model:
    """Writes the checked file, and gives it as the agent would load it."""
    model = checked(fitted, path)
    write_atomically(path, model.data)
    return model


def fitted_from(model: Model, data: bytes) -> Fitted:
    """A `.json` file, to be written as `.onnx`. Its training rows are gone, so made-up ones check it."""
    if model.path.suffix.lower() == ".onnx":
        raise UserError(f"{model.path}: an ONNX graph cannot be turned into tables; train again to get .json")
    rows = np.random.default_rng(0).uniform(0, 100, (MIN_CHECKED_ROWS_PER_SITE, len(model.features)))
    rows = rows.astype(np.float32)
    sites = {
        name: FittedSite(
            table=table,
            facts=model.sites[name],
            check_rows=rows,
            check_outputs=np.array([model.predict(row, name) for row in rows.tolist()]),
        )
        for name, table in json.loads(data)["tables"].items()
    }
    kept = {field.name: model.header[field.name] for field in fields(Fitted) if field.name != "sites"}
    return Fitted(sites=sites, **kept)
