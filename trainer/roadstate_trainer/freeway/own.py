"""A user's own classifier for each station, taught by a `label` column or else by the default method."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from roadstate_agent.estimators.freeway.levels import STATES
from roadstate_agent.support.errors import UserError
from roadstate_trainer.export import Fitted, FittedSite
from roadstate_trainer.export.own import fit_own, method_name, own_site
from roadstate_trainer.freeway.station import CHECKED_ROWS, Recipe, Station, classified


def with_own_classifier(fitted: Fitted, stations: list[Station], recipe: Recipe, estimator: Any) -> Fitted:
    """The default method's model, with each station's clusters replaced."""
    sites = {station.site: _site(fitted, station, recipe, estimator) for station in stations}
    return replace(fitted, method=method_name(estimator), sites=sites, scores={})


def _site(fitted: Fitted, station: Station, recipe: Recipe, estimator: Any) -> FittedSite:
    rows = labelled(station, fitted).drop_nulls("label")
    points = rows.select(recipe.features).to_numpy().astype(np.float32)
    try:
        classifier = fit_own(estimator, points, rows["label"].to_numpy().astype(str), classifies=True)
    except ValueError as error:
        counts = ", ".join(
            f"{count} {state}" for state, count in rows["label"].value_counts().sort("label").rows()
        )
        raise UserError(f"--method: cannot be fitted at site {station.site} ({counts}): {error}") from None
    classes = [str(name) for name in classifier.classes_]
    if not {*classes} <= {*STATES}:
        raise UserError(f"--method: its classes are {', '.join(classes)}, and must be {', '.join(STATES)}")
    facts = {name: fact for name, fact in fitted.sites[station.site].facts.items() if name != "levels"}
    return own_site(classifier, points[:: len(points) // CHECKED_ROWS + 1], facts | {"classes": classes})


def labelled(station: Station, fitted: Fitted) -> pl.DataFrame:
    """The station's rows with a `label`: the data's own if it has any, and otherwise the model's state."""
    if not station.windows["label"].count():
        return classified(station.seen, fitted)[1].with_columns(label="state")
    check_labels(station.windows)
    return station.windows


def check_labels(windows: pl.DataFrame) -> None:
    """Refuses a label that is no state."""
    if others := set(windows["label"].drop_nulls().unique()) - {*STATES}:
        raise UserError(f"the column 'label' holds '{min(others)}', which is not one of {', '.join(STATES)}")
