"""A lane's usual week: the saturation of its next green, by quarter of an hour."""

import numpy as np
from numpy.typing import NDArray

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.saturation.features import FIRST_SLOT, SLOT_S, WEEK_SLOTS
from roadstate_trainer.export import Floats
from roadstate_trainer.saturation.series import LOCAL_TIME, Series

DAY_SLOTS = WEEK_SLOTS // 7
MIN_DAYS = 3
# Each level is pulled towards the next wider one, as if by so many greens:
# a weekday towards its kind of day, that towards all days, and those towards the lane's mean.
PULL_OF_KIND, PULL_OF_ALL_DAYS, PULL_OF_MEAN = 40, 3, 1
KINDS_OF_DAY = (slice(0, 5), slice(5, 6), slice(6, 7))


class Profiles:
    """Fitted on the first `count` greens of a lane."""

    def __init__(self, series: Series, count: int) -> None:
        targets = series.targets(1)[: count - 1, 0]
        is_known = ~np.isnan(targets)
        local_times, self._targets = series.greens[: count - 1, LOCAL_TIME][is_known], targets[is_known]
        self._slots = (local_times // SLOT_S + FIRST_SLOT).astype(int) % WEEK_SLOTS
        self._days = local_times // DAY_S
        self._mean = float(self._targets.mean()) if len(self._targets) else 0.0
        # The same for any `count`: weights fitted beside a flat profile would misread another.
        self._is_flat = len(np.unique(series.greens[: series.split, LOCAL_TIME] // DAY_S)) < MIN_DAYS
        self._totals = self._add_up(slice(None))

    def profile(self, without_day: float | None = None) -> Floats:
        """A green that is trained on must not be in its own profile, or that would seem to know it."""
        if self._is_flat:
            return np.full(WEEK_SLOTS, round(self._mean, 1))
        totals = self._totals - self._add_up(self._days == without_day)
        smoothed = totals / 2 + (np.roll(totals, 1, axis=1) + np.roll(totals, -1, axis=1)) / 4
        sums, counts = smoothed.reshape(2, 7, DAY_SLOTS)
        all_days = (sums.sum(0) + PULL_OF_MEAN * self._mean) / (counts.sum(0) + PULL_OF_MEAN)
        week = np.empty((7, DAY_SLOTS))
        for days in KINDS_OF_DAY:
            kind = (sums[days].sum(0) + PULL_OF_ALL_DAYS * all_days) / (
                counts[days].sum(0) + PULL_OF_ALL_DAYS
            )
            week[days] = (sums[days] + PULL_OF_KIND * kind) / (counts[days] + PULL_OF_KIND)
        return week.ravel().round(1)

    def _add_up(self, rows: slice | NDArray[np.bool_]) -> Floats:
        slots, targets = self._slots[rows], self._targets[rows]
        return np.array(
            [np.bincount(slots, targets, WEEK_SLOTS), np.bincount(slots, None, WEEK_SLOTS)], float
        )
