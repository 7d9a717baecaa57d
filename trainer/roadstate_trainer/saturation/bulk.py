"""The agent's estimator for history: the same features, but a lane's forecasts are made many at a time."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadstate_agent.estimators.saturation import forecast
from roadstate_agent.estimators.saturation.cycles import LIMITS, OVER_ABOVE, Cycle
from roadstate_agent.estimators.saturation.estimator import SaturationEstimator
from roadstate_agent.estimators.saturation.features import History
from roadstate_agent.estimators.saturation.forecast import HALF, Forecast, Forecaster, Outcomes
from roadstate_agent.models import Model, table_predictor
from roadstate_trainer.export import Floats

Columns = NDArray[np.float32]  # [feature, row]
BulkPredictor = Callable[[Columns], Floats]  # Gives [output, row].
CYCLES_AT_ONCE = 10_000


class Bands:
    """`with_outcomes`, for many rows of values."""

    def __init__(self, outcomes: Outcomes) -> None:
        edges = zip_longest(*(edges for edges, *_ in outcomes), fillvalue=np.inf)
        self._edges = np.reshape(list(edges), (-1, len(outcomes), 1))
        self._bands = np.hstack([bands for _, *bands in outcomes])
        self._firsts = np.c_[np.cumsum([0, *(len(edges) + 1 for edges, *_ in outcomes[:-1])])]

    def around(self, values: Floats) -> Floats:
        """From [cycle ahead, row], gives [field, cycle ahead, row]."""
        values = np.floor(10 * values.clip(0, LIMITS["saturation"]) + HALF) / 10
        places = self._firsts + (values >= self._edges).sum(axis=0, dtype=np.int16)
        below, above, chances = self._bands.take(places, axis=1)
        return np.array(
            [values, np.floor(np.maximum(values - below, 0)), np.floor(values + above + 0.95), chances]
        )


def _as_lists(values: Floats, lows: Floats, highs: Floats, chances: Floats) -> Iterable[Forecast]:
    return zip(
        values.tolist(), lows.astype(int).tolist(), highs.astype(int).tolist(), chances.tolist(), strict=True
    )


def _one_by_one(predict: Callable[[list[float]], list[float]]) -> BulkPredictor:
    return lambda columns: np.transpose(list(map(predict, columns.T.tolist())))


def _trees(trees: list[Any]) -> BulkPredictor:
    """Every branch is tested at once, and a row has reached the leaves whose tests all went their way."""
    tests: dict[tuple[int, float], int] = {}
    leaves: list[tuple[float, list[int]]] = []  # A value, and its tests: 2n for left, 2n + 1 for right.

    def add(node: Any, path: list[int]) -> None:
        if isinstance(node, list):
            place = 2 * tests.setdefault((node[0], node[1]), len(tests))
            add(node[2], [*path, place])
            add(node[3], [*path, place + 1])
        else:
            leaves.append((node, path))

    for tree in trees:
        add(tree, [])
    features = np.array([at for at, _ in tests], int)
    thresholds = np.c_[[limit for _, limit in tests]]
    if (thresholds.astype(np.float32) == thresholds).all():  # As the trainer writes them, and twice as quick.
        thresholds = thresholds.astype(np.float32)
    values = np.array([value for value, _ in leaves])
    paths = np.array(list(zip_longest(*([-1, *path] for _, path in leaves), fillvalue=-1)))

    def total(columns: Columns) -> Floats:
        is_left = np.packbits(columns.take(features, axis=0) <= thresholds, axis=1)
        passed = np.full((2 * len(tests) + 1, is_left.shape[1]), 255, np.uint8)  # The last pads a short path.
        passed[:-1:2], passed[1::2] = is_left, ~is_left
        reached = np.bitwise_and.reduce(passed.take(paths, axis=0))
        sums: Floats = np.einsum("l,lr->r", values, np.unpackbits(reached, axis=1, count=columns.shape[1]))
        return sums

    return total


def bulk_predictor(table: dict[str, Any]) -> BulkPredictor:
    """For the tables of the default method. Any other is run as the agent runs it."""
    if table["kind"] == "sum":
        parts = list(map(bulk_predictor, table["parts"]))
        return lambda columns: np.sum([part(columns) for part in parts], axis=0)
    if table["kind"] == "linear":
        weights, biases = np.array(table["weights"], float), np.c_[table["biases"]]
        return lambda columns: weights @ columns + biases
    if table["kind"] == "trees" and not table["softmax"]:
        totals = {at: _trees(trees) for at, trees in enumerate(table["outputs"]) if trees}
        base = np.c_[table["base"]].astype(float)

        def predict(columns: Columns) -> Floats:
            sums: Floats = base.repeat(columns.shape[1], axis=1)
            for at, total in totals.items():
                sums[at] += total(columns)
            return sums

        return predict
    return _one_by_one(table_predictor(table))


@lru_cache(maxsize=1)
def _tables_in(data: bytes) -> dict[str, Any]:
    tables: dict[str, Any] = json.loads(data.decode("utf-8-sig"))["tables"]
    return tables


class BulkForecaster(Forecaster):
    """Runs the tables of a `.json` model on many rows at once."""

    def __init__(self, model: Model, site: str, history_of: Callable[[str], History]) -> None:
        super().__init__(model, site, history_of)
        has_tables = model.data and model.path.suffix.lower() == ".json"
        self._predict_all = (
            bulk_predictor(_tables_in(model.data)[site]) if has_tables else _one_by_one(self._predict)
        )
        self._bands = Bands(self._outcomes)

    def published(self, rows: Sequence[bytes]) -> Floats:
        """[field, row, cycle ahead], with the fields of a Forecast."""
        columns = np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), -1).T.copy()
        return self._bands.around(self._predict_all(columns)).swapaxes(1, 2)

    def forecasts(self, rows: Sequence[bytes]) -> Iterable[Forecast]:
        return _as_lists(*self.published(rows))


class BulkEstimator(SaturationEstimator):
    """Gives the records that the agent would."""

    forecaster_type = BulkForecaster

    def _provisional(self, averages: Sequence[float], spreads: Sequence[float]) -> Iterable[Forecast]:
        values, growth = (
            np.c_[np.array(averages)],
            1 + forecast.PROVISIONAL_GROWTH * np.arange(forecast.MAX_HORIZON),
        )
        scales = np.outer(np.maximum(spreads, forecast.MIN_SPREAD), growth)
        lows, highs = (
            np.floor(values + side * forecast.PROVISIONAL_WIDTH * scales + 0.5) for side in (-1, 1)
        )
        tails = np.exp(-np.abs(OVER_ABOVE - values) / scales) / 2
        chances = np.floor(100 * np.where(values < OVER_ABOVE, tails, 1 - tails) + 0.5) / 100
        rounded = np.outer([round(value, 1) for value in averages], np.ones(len(growth)))
        return _as_lists(rounded, np.maximum(lows, 0), highs, chances)


def in_batches(lists: Iterable[list[Cycle]]) -> Iterator[list[Cycle]]:
    """Joins short lists, so that each lane has many rows in each."""
    batch: list[Cycle] = []
    for cycles in lists:
        batch += cycles
        if len(batch) >= CYCLES_AT_ONCE:
            yield batch
            batch = []
    yield batch
