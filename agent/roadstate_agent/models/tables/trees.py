"""Sums of trees: one classification tree, or a boosted ensemble.

`outputs` has a list of trees for each output, added to that output's `base`. A tree is a leaf's value or
`[feature, threshold, left, right]`, and goes left when the feature is at most the threshold.
With `softmax` the sums become probabilities.
"""

from collections.abc import Sequence
from typing import Any

from roadstate_agent.models import Predictor, softmax


def _checked(node: Any) -> Any:
    if not isinstance(node, list):
        return float(node)
    feature, threshold, left, right = node
    return int(feature), float(threshold), _checked(left), _checked(right)


def _last_feature(node: Any) -> int:
    if type(node) is not tuple:
        return 0
    if node[0] < 0:
        raise ValueError("a tree has a negative feature index")
    return int(max(node[0], _last_feature(node[2]), _last_feature(node[3])))


def predictor(table: dict[str, Any]) -> Predictor:
    outputs = [
        (float(base), [_checked(tree) for tree in trees])
        for base, trees in zip(table["base"], table["outputs"], strict=True)
    ]
    needed = 1 + max((_last_feature(tree) for _, trees in outputs for tree in trees), default=0)
    gives_shares = table["softmax"]

    def predict(features: Sequence[float]) -> list[float]:
        if len(features) < needed:
            raise ValueError("a tree reads a feature that the model does not have")
        sums = []
        for total, trees in outputs:
            for node in trees:
                while type(node) is tuple:
                    feature, threshold, left, right = node
                    node = left if features[feature] <= threshold else right
                total += node
            sums.append(total)
        return softmax(sums) if gives_shares else sums

    return predict
