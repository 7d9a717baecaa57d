"""Growing and pruning a C4.5 tree. Classes are numbered from 0, and `columns` is [feature, case]."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import add
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from roadstate_trainer.export import Floats

Integers = NDArray[np.intp]

CONFIDENCE_FACTOR = 0.25
PRUNING_SLACK = 0.1  # In errors.
SAME_VALUE, SAME_GAIN, NEAR_MEAN_GAIN = 1e-5, 1e-6, 1e-3  # J48's tolerances.
FEW_CASES = 64  # So many find their leaves more quickly one by one than through numpy.
MAX_DEPTH = 150  # Far past any real tree; the model file nests as deeply as the tree.


@dataclass(slots=True, eq=False)
class Node:
    """A test, or a leaf."""

    counts: list[int]  # Training cases of each class.
    feature: int = 0
    threshold: float = 0.0
    branches: tuple["Node", ...] = ()  # At most the threshold, and above it. A leaf has none.

    def walk(self) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += node.branches

    def leaves(self) -> list["Node"]:
        return [node for node in self.walk() if not node.branches]

    @property
    def commonest(self) -> int:
        return self.counts.index(max(self.counts))

    @property
    def errors(self) -> int:
        return sum(self.counts) - max(self.counts)

    @property
    def shares(self) -> list[float]:
        """Laplace's correction keeps a small pure leaf from claiming certainty."""
        whole = sum(self.counts) + len(self.counts)
        return [(count + 1) / whole for count in self.counts]


def grow(columns: Floats, classes: Integers, class_count: int, min_cases: int) -> Node:
    """A level at a time. `ordered` holds the level's cases once for each feature: by node, then by value."""
    ordered, seen = np.argsort(columns), np.sort(columns)
    kinds = classes.astype(np.min_scalar_type(class_count))
    counts = np.bincount(classes, minlength=class_count)[None]
    level = [root := Node(counts[0].tolist())]
    bits = xlogy(whole := np.arange(len(classes) + 1.0), whole) / math.log(2)
    for _ in range(MAX_DEPTH):
        node_of = np.arange(len(level)).repeat(counts.sum(axis=1))
        values = np.array([column.take(own) for column, own in zip(columns, ordered, strict=True)])
        is_split, features, midpoints = _best_splits(values, kinds.take(ordered), counts, min_cases, bits)
        thresholds = np.empty(len(level))
        for feature in np.unique(features):  # A threshold is a value that was seen.
            places = seen[feature].searchsorted(midpoints[features == feature] + SAME_GAIN, "right")
            thresholds[features == feature] = seen[feature][places - 1]
        cases = ordered[0]
        child_of = node_of + len(level) * (columns[features[node_of], cases] > thresholds[node_of])
        counts = np.bincount(child_of * class_count + classes[cases], minlength=2 * counts.size)
        counts = counts.reshape(-1, class_count)
        children = [Node(own) for own in counts.tolist()]
        for at in np.flatnonzero(is_split).tolist():
            level[at].feature, level[at].threshold = int(features[at]), float(thresholds[at])
            level[at].branches = children[at], children[at + len(level)]
        is_open = np.tile(is_split, 2) & (counts.max(axis=1) < counts.sum(axis=1))
        if not is_open.any():
            break
        side = np.zeros(len(classes), np.int8)
        side[cases] = is_open[child_of] * (1 + (child_of >= len(level)))
        sides = side.take(ordered).ravel()
        ordered = np.hstack([ordered.compress(sides == each).reshape(len(columns), -1) for each in (1, 2)])
        level, counts = [children[at] for at in np.flatnonzero(is_open).tolist()], counts[is_open]
    return root


def _best_splits(
    values: Floats, classes: Integers, counts: Integers, min_cases: int, bits: Floats
) -> tuple[NDArray[np.bool_], Integers, Floats]:
    """For each node: whether to split, on which feature, and where. `bits[n]` is n log n."""
    sizes = counts.sum(axis=1)
    starts, nodes = sizes.cumsum() - sizes, np.arange(len(sizes))
    least = np.ceil(np.maximum(min_cases, np.minimum(25, 0.1 * sizes / counts.shape[1])) - SAME_GAIN)
    left = np.arange(1, values.shape[1] + 1) - starts.repeat(sizes)
    right = sizes.repeat(sizes) - left
    is_cut = np.tile(np.minimum(left, right) >= least.repeat(sizes), (len(values), 1))
    is_cut[:, :-1] &= values[:, :-1] + SAME_VALUE < values[:, 1:]
    before = (bits[sizes] - bits[counts].sum(axis=1)).repeat(sizes)
    gains = np.tile(before - bits.take(left) - bits.take(right), (len(values), 1))
    for kind, (own, through) in enumerate(zip(counts.T, counts.cumsum(axis=0).T, strict=True)):
        passed = (classes == kind).astype(np.intp).cumsum(axis=1)
        gains += bits.take(passed - (through - own).repeat(sizes))
        gains += bits.take(through.repeat(sizes) - passed)
    gains *= is_cut
    best = np.maximum.reduceat(gains, starts, axis=1)
    is_best = gains >= (best - SAME_GAIN * sizes).repeat(sizes, axis=1)
    left_cases = np.minimum.reduceat(np.where(is_best, left, len(bits)), starts, axis=1)
    # A feature pays for the number of thresholds that it was allowed to try.
    tried = np.add.reduceat(is_cut, starts, axis=1, dtype=np.intp)
    gain = (best - np.log2(np.maximum(tried, 1))) / sizes
    is_useful = gain > SAME_GAIN
    mean_gain = (gain * is_useful).sum(axis=0) / np.maximum(is_useful.sum(axis=0), 1)
    split_bits = bits[sizes] - bits[left_cases] - bits[sizes - left_cases]
    ratio = gain * sizes / split_bits.clip(SAME_GAIN) * (is_useful & (gain >= mean_gain - NEAR_MEAN_GAIN))
    features = (ratio >= ratio.max(axis=0) - SAME_GAIN).argmax(axis=0)
    last = starts + left_cases[features, nodes] - 1
    following = np.minimum(last + 1, values.shape[1] - 1)
    return is_useful.any(axis=0), features, (values[features, last] + values[features, following]) / 2


@functools.lru_cache(1 << 14)
def estimated_errors(cases: int, errors: int, confidence: float = CONFIDENCE_FACTOR) -> float:
    """The upper confidence limit of the errors that a leaf with these cases will make."""
    if not errors:
        return cases * (1 - math.pow(confidence, 1 / cases)) if cases else 0.0
    rate, z = (errors + 0.5) / cases, NormalDist().inv_cdf(1 - confidence)
    spread = z * math.sqrt(rate * (1 - rate) / cases + z**2 / (4 * cases**2))
    return cases * (rate + z**2 / (2 * cases) + spread) / (1 + z**2 / cases)


def prune(root: Node, columns: Floats, classes: Integers, confidence: float) -> None:
    """Replaces a subtree by a leaf, or by its larger branch, where that is expected to err no more."""

    def count(cases: Integers) -> list[int]:
        counts: list[int] = np.bincount(classes.take(cases), minlength=len(root.counts)).tolist()
        return counts

    def expected(counts: list[int]) -> float:
        return estimated_errors(cases := sum(counts), cases - max(counts), confidence)

    def with_more(top: Node, more: Integers) -> Iterator[tuple[Node, list[int]]]:
        """The leaves that these further cases would reach, and their counts then."""
        for node, cases in sort_into_leaves(top, columns, more, FEW_CASES):
            if not node.branches:
                yield node, list(map(add, node.counts, count(cases)))
                continue
            reached: dict[Node, list[int]] = {}
            for row, kind in zip(
                rows.take(cases, axis=0).tolist(), classes.take(cases).tolist(), strict=True
            ):
                leaf = node
                while leaf.branches:
                    leaf = leaf.branches[0 if row[leaf.feature] <= leaf.threshold else 1]
                (reached.get(leaf) or reached.setdefault(leaf, leaf.counts.copy()))[kind] += 1
            yield from reached.items()

    def cut(node: Node, cases: Integers, is_moved: bool = False) -> float:
        if is_moved:
            node.counts = count(cases)
        as_leaf = expected(node.counts)
        if not node.branches:
            return as_leaf
        goes_left = columns[node.feature].take(cases) <= node.threshold
        sides = cases.compress(goes_left), cases.compress(~goes_left)
        errors = cut(node.branches[0], sides[0], is_moved), cut(node.branches[1], sides[1], is_moved)
        larger = 0 if len(sides[0]) > len(sides[1]) else 1
        largest, as_largest, as_tree = node.branches[larger], errors[larger], sum(errors)
        if not largest.branches:
            as_largest = as_leaf
        else:
            for leaf, counts in with_more(largest, sides[1 - larger]):
                as_largest += expected(counts) - expected(leaf.counts)
                if as_largest > as_tree + PRUNING_SLACK:  # Further cases only add errors.
                    break
        if as_leaf <= min(as_tree, as_largest) + PRUNING_SLACK:
            node.branches = ()
            return as_leaf
        if as_largest <= as_tree + PRUNING_SLACK:
            node.feature, node.threshold, node.branches = largest.feature, largest.threshold, largest.branches
            return cut(node, cases, is_moved=True)
        return as_tree

    rows = columns.T.copy()
    _collapse(root)
    cut(root, np.arange(len(classes)))


def _collapse(node: Node) -> int:
    """Drops the subtrees that do no better on the training cases than a leaf. Gives the errors left."""
    errors = sum(map(_collapse, node.branches)) if node.branches else node.errors
    if errors >= node.errors:
        node.branches = ()
    return errors


def sort_into_leaves(
    root: Node, columns: Floats, cases: Integers, few: int = 0
) -> Iterator[tuple[Node, Integers]]:
    """The leaves that some of these cases reach, each with its cases. So `few` stop at any node."""
    waiting = [(root, cases)]
    while waiting:
        node, cases = waiting.pop()
        if not node.branches or len(cases) <= few:
            yield node, cases
            continue
        goes_left = columns[node.feature][cases] <= node.threshold
        if len(left := cases.compress(goes_left)):
            waiting.append((node.branches[0], left))
        if len(left) < len(cases):
            waiting.append((node.branches[1], cases.compress(~goes_left)))
