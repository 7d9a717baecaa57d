"""A small neural network: standardised features, layers with ReLU between them, and probabilities out.

`means` and `scales` standardise. Each of `layers` has a row of `weights` and one of `biases` for each unit.
"""

from collections.abc import Sequence
from typing import Any

from roadstate_agent.models import Predictor, softmax
from roadstate_agent.models.tables import linear


def predictor(table: dict[str, Any]) -> Predictor:
    scaling = [(float(m), 1 / s) for m, s in zip(table["means"], table["scales"], strict=True)]
    layers = [linear.predictor(layer) for layer in table["layers"]]

    def predict(features: Sequence[float]) -> list[float]:
        sums = layers[0]([(x - mean) * factor for x, (mean, factor) in zip(features, scaling, strict=True)])
        for layer in layers[1:]:
            sums = layer([total if total > 0.0 else 0.0 for total in sums])
        return softmax(sums)

    return predict
