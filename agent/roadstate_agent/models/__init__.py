"""A model is one self-describing file: a header, and for each site a function from features to numbers.

`.json` holds the functions as tables under `tables`, run in plain Python. `.onnx` holds them as a graph,
with the same header in its metadata. What the numbers mean is the task's business.
"""

import hashlib
import json
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from roadstate_agent.support.errors import UserError
from roadstate_agent.support.files import decode, read_bytes
from roadstate_agent.support.plugins import load_module

FORMAT = "roadstate-model"
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 32_000_000
ANY_SITE = "*"
SUFFIXES = (".json", ".onnx")

Predictor = Callable[[Sequence[float]], list[float]]


def to_float32(features: Sequence[float]) -> list[float]:
    """ONNX compares in float32; rounding first makes every runtime take the same branch of a tree."""
    layout = f"{len(features)}f"
    return list(struct.unpack(layout, struct.pack(layout, *features)))


def softmax(sums: list[float]) -> list[float]:
    """Probabilities from log-odds."""
    top = max(sums)
    odds = [math.exp(total - top) for total in sums]
    whole = sum(odds)
    return [share / whole for share in odds]


@dataclass(frozen=True, kw_only=True)
class Model:
    path: Path
    id: str
    task: str
    method: str
    features: tuple[str, ...]
    states: tuple[str, ...]
    window_s: float
    settings: dict[str, Any]  # The task's own, for all sites.
    sites: dict[str, dict[str, Any]]  # The task's own, for each site.
    predictors: dict[str, Predictor]
    header: dict[str, Any] = field(default_factory=dict)  # As in the file, without the tables.
    data: bytes = field(default=b"", repr=False)  # The file, kept only where many rows are run at once.

    def site_for(self, site: str) -> str | None:
        """The entry that serves a site: its own, or the one for any site."""
        return site if site in self.sites else ANY_SITE if ANY_SITE in self.sites else None

    def predict(self, features: Sequence[float], site: str = ANY_SITE) -> list[float]:
        return self.predictors[site](features)


def table_predictor(table: dict[str, Any]) -> Predictor:
    """A kind of table is the module of its name in `models.tables`, which has `predictor(table)`."""
    try:
        kind = load_module(f"{__name__}.tables", table["kind"], kind="kind of table")
    except UserError as error:
        raise ValueError(error) from None
    predictor: Predictor = kind.predictor(table)
    return predictor


def check_suffix(path: Path) -> Path:
    """The suffix picks the format."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path}: a model's name ends in .json or .onnx")
    return path


def load_model(path: Path) -> Model:
    """Reads a model file of either format."""
    return parse_model(read_bytes(check_suffix(path), limit_bytes=MAX_MODEL_BYTES), path)


def parse_model(data: bytes, path: Path) -> Model:
    """Builds the model and runs each site once, so that a damaged file fails here and not on the road."""
    try:
        if path.suffix.lower() == ".onnx":
            from roadstate_agent.models.onnx import OnnxGraph

            graph = OnnxGraph(data, path)
            header = _read_header(graph.header, path)
            predictors = {site: graph.predictor(index) for index, site in enumerate(header["sites"])}
        else:
            header = _read_header(decode(data, path), path)
            predictors = {site: table_predictor(header["tables"][site]) for site in header["sites"]}
        model = Model(
            path=path,
            id=hashlib.sha256(data).hexdigest()[:8],
            task=str(header["task"]),
            method=str(header["method"]),
            features=tuple(header["features"]),
            states=tuple(header["states"]),
            window_s=float(header["window_s"]),
            settings=dict(header["settings"]),
            sites=dict(header["sites"]),
            predictors=predictors,
            header={key: value for key, value in header.items() if key != "tables"},
        )
        if not predictors:
            raise ValueError("it has no site")
        for site in predictors:
            if not all(map(math.isfinite, model.predict([0.0] * len(model.features), site))):
                raise ValueError(f"site {site} predicts no finite number")
    except KeyError as error:
        raise UserError(f"{path}: damaged model: {error} is missing") from None
    except (TypeError, ValueError, IndexError, ArithmeticError, AttributeError, RecursionError) as error:
        raise UserError(f"{path}: damaged model: {error}") from None
    return model


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"it holds {name}")


def _read_header(text: str, path: Path) -> dict[str, Any]:
    try:
        header = json.loads(text, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not a model: invalid JSON ({error.msg})") from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise UserError(f"{path}: not a roadstate model; make one with 'roadstate train'")
    if header["format_version"] != FORMAT_VERSION:
        raise UserError(
            f"{path}: format version {header['format_version']!r} is not one that this release reads "
            f"({FORMAT_VERSION}); upgrade roadstate"
        )
    return header
