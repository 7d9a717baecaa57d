"""Support vector regression whose settings a particle swarm finds (Wen Junfeng et al.), for scikit-learn."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data
from threadpoolctl import ThreadpoolController

from roadstate_trainer.export import Floats
from roadstate_trainer.saturation.paper import swarm
from roadstate_trainer.saturation.paper.regression import FOLDS, Epsilon, LeastSquares, Regression

MIN_SCALE = 1e-3  # For a column that never changes.
ROWS_AT_ONCE = 2000
MAX_ROWS = 5000  # The kernel of n rows has n² values, and each of the swarm's trials solves it.


class SwarmRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """What the two kinds share."""

    regression: ClassVar[type[Regression]]

    def __init__(
        self, particles: int = swarm.PARTICLES, steps: int = swarm.STEPS, random_state: Any = 0
    ) -> None:
        self.particles = particles
        self.steps = steps
        self.random_state = random_state

    @ThreadpoolController().wrap(limits=1)  # type: ignore[untyped-decorator]
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Rows must be in order of time. Several targets share the settings that suit the first.

        It runs on one thread, since at this size more would only wait for each other.
        """
        for name in ("particles", "steps"):
            check_scalar(getattr(self, name), name, int, min_val=1)
        rows, targets = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=FOLDS + 1
        )
        if len(rows) > MAX_ROWS:
            raise ValueError(f"{len(rows):,} rows are over the limit of {MAX_ROWS:,}; the paper fits 700")
        targets = np.asarray(targets, np.float64)
        self.means_, scales = rows.mean(axis=0), np.maximum(rows.std(axis=0), MIN_SCALE)
        points = (rows - self.means_) / scales
        centre, spread = targets.mean(), max(targets.std(), MIN_SCALE)
        columns = ((targets - centre) / spread).reshape(len(rows), -1).T
        regression = self.regression(points, columns[0])
        self.search_ = swarm.search(
            lambda setting: spread * regression.cost(setting),
            list(regression.bounds.values()),
            self.random_state,
            self.particles,
            self.steps,
        )
        self.best_params_ = dict(zip(regression.bounds, (10**self.search_.best).tolist(), strict=True))
        weights, biases = map(
            np.array, zip(*(regression.fit(self.search_.best, y) for y in columns), strict=True)
        )
        is_support = (weights != 0).any(axis=0)
        is_support[0] = True  # A table needs a centre, even where every row lies within epsilon.
        root_gamma = self.best_params_["gamma"] ** 0.5
        self.factors_, self.centres_ = root_gamma / scales, root_gamma * points[is_support]
        self.dual_coef_ = spread * weights[:, is_support].T.reshape(-1, *targets.shape[1:])
        self.intercept_ = centre + spread * biases
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """A value for each row, or a row of them."""
        check_is_fitted(self)
        points = (validate_data(self, X, dtype=np.float64, reset=False) - self.means_) * self.factors_
        parts = np.array_split(points, 1 + len(points) // ROWS_AT_ONCE)
        sums = [np.exp(-cdist(part, self.centres_, "sqeuclidean")) @ self.dual_coef_ for part in parts]
        outputs: Floats = np.concatenate(sums) + self.intercept_
        return outputs

    def table(self, inputs: list[int]) -> dict[str, Any]:
        """As the agent runs it, on these columns of its features."""
        return {
            "kind": "kernel",
            "inputs": inputs,
            "means": self.means_.tolist(),
            "factors": self.factors_.tolist(),
            "centres": self.centres_.round(9).tolist(),
            "weights": self.dual_coef_.reshape(len(self.centres_), -1).T.round(5).tolist(),
            "biases": self.intercept_.tolist(),
        }


class PSOSVR(SwarmRegressor):
    """Epsilon-SVR with a Gaussian kernel. A swarm finds C, gamma and epsilon, which are `best_params_`.

    It standardises the rows and the target itself, and scores each setting by predicting later rows from
    earlier ones.

    >>> rows = [[step % 10] for step in range(60)]
    >>> model = roadstate.methods.PSOSVR(particles=5, steps=5).fit(rows, [x * x for (x,) in rows])
    >>> round(model.predict([[5]])[0])
    25
    """

    regression = Epsilon


class PSOLSSVR(SwarmRegressor):
    """`PSOSVR` with least squares in place of the epsilon loss, which is many times as quick.

    >>> rows = [[step % 10] for step in range(60)]
    >>> sorted(roadstate.methods.PSOLSSVR().fit(rows, [x * x for (x,) in rows]).best_params_)
    ['C', 'gamma']
    """

    regression = LeastSquares


ESTIMATORS = {"svr": PSOSVR, "lssvr": PSOLSSVR}
