"""Every station as the agent judges it, summed up for the report.

It is apart from the report so that the processes which do this need not load matplotlib.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from roadstate_agent.contract.palette import colour_of
from roadstate_agent.estimators.freeway.levels import STATES
from roadstate_trainer.export import Fitted
from roadstate_trainer.freeway.evaluate import score_expressions
from roadstate_trainer.freeway.history.windows import WINDOW_COLUMNS, means
from roadstate_trainer.freeway.replay import SECONDS_PER_WINDOW
from roadstate_trainer.freeway.station import Station, classified
from roadstate_trainer.parallel import run_all

DIGITS = 5  # For the long tables.
# In pixels.
THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT = 112, 72
PAPER = 232
HEADROOM = 1.1

Pixels = NDArray[np.uint8]


class Survey(NamedTuple):
    """What the report shows of every station."""

    zone: str
    scores: dict[str, Any]
    thumbnail: Pixels
    tables: dict[str, pl.DataFrame]


def survey_all(stations: list[Station], fitted: Fitted) -> dict[str, Survey]:
    """By site."""
    needed = (*WINDOW_COLUMNS, "spacing", "zone", "unfit")
    jobs = [
        (one.seen.select(needed), replace(fitted, sites={one.site: fitted.sites[one.site]}))
        for one in stations
    ]
    about_s = SECONDS_PER_WINDOW * sum(len(one.seen) for one in stations)
    surveys = run_all(_survey, jobs, "Judging", about_s=about_s)
    return {one.site: survey for one, survey in zip(stations, surveys, strict=True)}


def _survey(job: tuple[pl.DataFrame, Fitted]) -> Survey:
    found, windows = classified(*job)
    hour, weekday = pl.col("local").dt.hour().alias("hour"), pl.col("local").dt.weekday().alias("weekday")
    scores, classes, day, week = pl.collect_all(
        [
            found.lazy().select(score_expressions()).with_columns(pl.col(pl.Float64).round(3)),
            _classes(windows.lazy()),
            _by_time(windows.lazy(), hour),
            _by_time(windows.lazy(), weekday, hour),
        ]
    )
    tables = {"Classes": classes, "Mean day": day, "Mean week": week}
    return Survey(windows["zone"][0], scores.row(0, named=True), _thumbnail(windows), tables)


def ranges() -> list[pl.Expr]:
    """The lowest, mean and highest of each measure."""
    return [
        figure(name).alias(f"{name} {word}")
        for name in ("flow", "speed", "occupancy")
        for word, figure in (("min", pl.min), ("mean", pl.mean), ("max", pl.max))
    ]


def _classes(windows: pl.LazyFrame) -> pl.LazyFrame:
    return pl.concat(
        windows.group_by(name.alias("class"))
        .agg(pl.len().alias("share"), *ranges(), pl.col("level").mean())
        .sort("level")
        .drop("level")
        .with_columns(pl.col("share") / pl.col("share").sum())
        for name in (pl.col("state"), pl.format("level\xa0{}", "level"))
    )


def _by_time(windows: pl.LazyFrame, *keys: pl.Expr) -> pl.LazyFrame:
    shares = [(pl.col("state") == state).mean().alias(state) for state in STATES]
    table = windows.group_by(*keys).agg(*means(), pl.col("level").mean(), *shares).drop("spacing")
    return table.with_columns(pl.col(pl.Float64).round_sig_figs(DIGITS)).sort(pl.nth(range(len(keys))))


def _thumbnail(windows: pl.DataFrame) -> Pixels:
    """One station's windows as dots in the colours of their states."""
    pixels = np.full((THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH, 3), PAPER, np.uint8)
    across, up = (
        np.minimum(values / (HEADROOM * np.percentile(values, 99.9) or 1) * size, size - 1).astype(int)
        for values, size in (
            (windows["flow"].to_numpy(), THUMBNAIL_WIDTH),
            (windows["speed"].to_numpy(), THUMBNAIL_HEIGHT),
        )
    )
    for state in STATES:
        is_own = (windows["state"] == state).to_numpy()
        pixels[-1 - up[is_own], across[is_own]] = [*bytes.fromhex(colour_of(state).removeprefix("#"))]
    return pixels
