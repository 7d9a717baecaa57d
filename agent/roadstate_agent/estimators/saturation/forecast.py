"""The next cycles of one lane: a value, an 80% interval and the chance of oversaturation for each.

A model's function gives the values. Its `outcomes` say what followed such values in validation: for each
cycle ahead, `edges` cut the values into bands, and each band has the distances to the interval's ends and
the share that was oversaturated.
"""

from array import array
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from math import exp, floor
from typing import Any

from roadstate_agent.estimators.saturation import features, paper_inputs
from roadstate_agent.estimators.saturation.cycles import LIMITS, OVER_ABOVE
from roadstate_agent.estimators.saturation.features import History
from roadstate_agent.estimators.saturation.lanes import Green
from roadstate_agent.models import Model
from roadstate_agent.support.errors import UserError

MAX_HORIZON = 10
# The provisional interval, in mean absolute errors. 1.6 holds 80% of both a normal and a Laplace error.
PROVISIONAL_WIDTH = 1.6
PROVISIONAL_GROWTH = 0.03
MIN_SPREAD = 2.0
HALF = 0.500001  # A little more, so that the error of a sum does not decide which way a half is rounded.

# The values, the two ends of their intervals, and their chances of `over`.
Forecast = tuple[list[float], list[int], list[int], list[float]]
Outcomes = Sequence[tuple[Sequence[float], Sequence[float], Sequence[float], Sequence[float]]]


def provisional(value: float, spread: float) -> Forecast:
    """The exponential average, with an interval from its own recent errors."""
    spread = max(spread, MIN_SPREAD)
    lows, highs, chances = [], [], []
    for ahead in range(MAX_HORIZON):
        scale = spread * (1 + PROVISIONAL_GROWTH * ahead)
        low = floor(value - PROVISIONAL_WIDTH * scale + 0.5)
        lows.append(low if low > 0 else 0)
        highs.append(floor(value + PROVISIONAL_WIDTH * scale + 0.5))
        tail = exp(-abs(OVER_ABOVE - value) / scale) / 2
        chances.append(floor(100 * (tail if value < OVER_ABOVE else 1 - tail) + 0.5) / 100)
    return [round(value, 1)] * MAX_HORIZON, lows, highs, chances


def read_outcomes(outcomes: Sequence[dict[str, Any]]) -> Outcomes:
    """From a model's file."""
    return [
        (
            array("d", one["edges"]),
            array("d", one["below"]),
            array("d", one["above"]),
            array("d", one["p_over"]),
        )
        for one in outcomes
    ]


def with_outcomes(values: Sequence[float], outcomes: Outcomes) -> Forecast:
    """Rounds a model's values, and adds what followed values of their size."""
    rounded, lows, highs, chances = [], [], [], []
    highest = float(LIMITS["saturation"])
    for value, (edges, below, above, p_over) in zip(values, outcomes, strict=True):
        value = 0.0 if value < 0.0 else floor(10.0 * value + HALF) / 10.0 if value < highest else highest
        band = bisect(edges, value)
        low = value - below[band]
        rounded.append(value)
        lows.append(floor(low) if low > 0.0 else 0)
        highs.append(floor(value + above[band] + 0.95))
        chances.append(p_over[band])
    return rounded, lows, highs, chances


class Forecaster:
    """A model's entry for one lane."""

    def __init__(self, model: Model, site: str, history_of: Callable[[str], History]) -> None:
        facts = model.sites[site]
        self._predict = model.predictors[site]
        self._outcomes = read_outcomes(facts["outcomes"])
        self._filter = paper_inputs.SpikeFilter() if model.features == tuple(paper_inputs.FIELDS) else None
        self.profile = None if self._filter else array("d", facts["profile"])
        named = [(history_of(name), means) for name, means in facts.get("neighbours", {}).items()]
        self._neighbours = features.Neighbours(named)

    def inputs(self, green: Green, own_features: bytes) -> bytes:
        """As float32. To be asked once for each green, at the end of its block."""
        if self._filter:
            return array("f", self._filter.fields(*green[2:])).tobytes()
        return self._neighbours.complete(own_features, green[0])

    def forecasts(self, rows: Sequence[bytes]) -> Iterable[Forecast]:
        """For each of several `inputs`."""
        return [with_outcomes(self._predict(array("f", row).tolist()), self._outcomes) for row in rows]


def check_model(model: Model) -> None:
    """Runs every lane once, so that a damaged model fails before it is in use."""
    if model.features not in (tuple(features.FEATURES), tuple(paper_inputs.FIELDS)):
        raise UserError(f"{model.path}: its features are not those of this release; train it again")
    green: Green = (0.0, 0.0, 50.0, 30.0, 90.0, 8.0, 8.0)
    for site, facts in model.sites.items():
        forecaster = Forecaster(model, site, lambda _: History())
        if forecaster.profile is not None and len(forecaster.profile) != features.WEEK_SLOTS:
            raise ValueError(f"the profile of {site} is not a week long")
        for edges, *bands in read_outcomes(facts["outcomes"]):
            if {len(band) for band in bands} != {len(edges) + 1}:
                raise ValueError(f"the outcomes of {site} do not fit their edges")
        if "max_flow_vph" in facts and not facts["max_flow_vph"] > 0 <= facts["loop_time_s"]:
            raise ValueError(f"{site} has no maximum flow")
        if not all(
            values for values, *_ in forecaster.forecasts([forecaster.inputs(green, History().add(green))])
        ):
            raise ValueError(f"{site} forecasts nothing")
