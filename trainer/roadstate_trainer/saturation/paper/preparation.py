"""The paper's two steps before regression."""

from dataclasses import dataclass

import numpy as np

from roadstate_agent.estimators.saturation.paper_inputs import SpikeFilter
from roadstate_trainer.export import Floats

KEPT_SHARE = 0.95


def without_spikes(saturation: Floats) -> Floats:
    """A rejected value is drawn between its accepted neighbours. That reads ahead: for targets only."""
    spikes = SpikeFilter()
    accepted = np.flatnonzero([spikes.accepts(value) for value in saturation.tolist()])
    return np.interp(np.arange(len(saturation)), accepted, saturation[accepted])


@dataclass(frozen=True)
class Selection:
    """The inputs that the principal components picked."""

    shares: Floats  # Of each principal component, largest first.
    columns: list[int]  # One for each kept component.


def select_inputs(rows: Floats) -> Selection:
    """Each component, up to 95% of the variance, picks the unpicked column that it loads most."""
    varying = np.flatnonzero(np.ptp(rows, axis=0)).tolist()
    if len(varying) < 2:
        return Selection(np.ones(1), varying or [0])
    values, vectors = np.linalg.eigh(np.corrcoef(rows[:, varying], rowvar=False))
    shares = np.maximum(values[::-1], 0) / values.sum()
    picked: list[int] = []
    for loadings in np.abs(vectors.T[::-1])[: 1 + np.searchsorted(shares.cumsum(), KEPT_SHARE)]:
        loadings[picked] = -1
        picked.append(int(loadings.argmax()))
    return Selection(shares, [varying[place] for place in picked])
