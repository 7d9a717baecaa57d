"""Fitting a model to history."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadstate.api.inputs import Data, PathLike, input_errors, prepared
from roadstate.api.models import Model
from roadstate_agent.models import check_suffix
from roadstate_trainer.tasks import Training, task_module

if TYPE_CHECKING:
    import polars as pl
    from sklearn.base import BaseEstimator


def train(
    task: str,
    data: Data,
    *,
    method: "str | BaseEstimator | None" = None,
    seed: int = 0,
    out: PathLike | None = None,
    report: PathLike | None = None,
    **options: Any,
) -> Model:
    """Fits a model for `"congestion"`, `"freeway"`, `"saturation"` or `"following"`.

    `method` is the name of one of the task's methods, or your own scikit-learn estimator, which is fitted
    on the task's `features` and exported with skl2onnx. `out` and `report` also write the model and its
    report. The other keywords are the options of `roadstate train TASK --help`.

    >>> model = roadstate.train("freeway", station, method="kmeans", clusters=4)
    >>> len(model.summary["stations"][0]["levels"])
    4
    """
    with input_errors():
        kind = task_module(task, "options").Fitting
        path = check_suffix(Path(out)) if out else None
    with prepared(kind, data, {"method": method, "seed": seed, **options}, out, report) as fitting:
        from roadstate_trainer.export import checked

        training: Training = task_module(task, "train").train(fitting)
        model = Model(checked(training.fitted, path or training.fitted.default_path()), training)
        if out:
            model.save(out)
        if report:
            model.report(report)
        return model


def features(task: str, data: Data, **options: Any) -> "pl.DataFrame":
    """The numbers that the agent gives a model of this task, a row for each sample, with its label if any.

    >>> {"time", "flow_vph", "speed_kmh"} <= set(roadstate.features("freeway", station).columns)
    True
    """
    import polars as pl

    with input_errors():
        kind = task_module(task, "options").Fitting
    with prepared(kind, data, options) as fitting:
        frame: pl.DataFrame = task_module(task, "train").features(fitting)
    if frame.schema["time"].is_numeric():
        return frame.with_columns(
            (pl.col("time") * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        )
    return frame
