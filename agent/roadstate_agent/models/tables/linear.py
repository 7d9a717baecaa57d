"""Linear functions of the features: a row of `weights` and one of `biases` for each output."""

from collections.abc import Sequence
from math import dist, hypot
from typing import Any

from roadstate_agent.models import Predictor


def predictor(table: dict[str, Any]) -> Predictor:
    # w·x is (|w|² + |x|² − |w − x|²) / 2, and `dist` is several times quicker than a sum of products.
    outputs = [
        (tuple(map(float, weights)), bias + hypot(*weights) ** 2 / 2)
        for weights, bias in zip(table["weights"], table["biases"], strict=True)
    ]

    def predict(features: Sequence[float]) -> list[float]:
        point = tuple(features)
        half_square = hypot(*point) ** 2 / 2
        return [offset + half_square - (d := dist(weights, point)) * d / 2.0 for weights, offset in outputs]

    return predict
