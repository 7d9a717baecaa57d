"""Raters' label files, and their majority at each fix.

A file has `start`, `end` and either `label` or a column for each rater. It may have `rater`, where several
share the label column, and `trip`, where drives overlap in time.
"""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from roadstate_agent.estimators.congestion.features import STATES
from roadstate_agent.support.errors import UserError
from roadstate_trainer.congestion.c45_tree import Integers
from roadstate_trainer.export import Floats
from roadstate_trainer.readers.files import content_suffix, read_head
from roadstate_trainer.readers.options import ReadOptions
from roadstate_trainer.readers.tables import SPEED_HEADERS, Table, plain, read_table

UNLABELLED = -1
ROLES = {
    "start": ("start", "start time", "from", "begin"),
    "end": ("end", "end time", "to", "until"),
    "label": ("label", "state", "level"),
    "rater": ("rater",),
    "trip": ("trip",),
}
_NAMES_A_START = re.compile(rb"start|from|begin", re.IGNORECASE)


@dataclass(frozen=True)
class Rater:
    """One person's labels, in time order and without overlaps."""

    path: Path
    trip: str | None
    starts: Floats
    ends: Floats
    classes: Integers

    def votes(self, times: Floats, trips: pl.Series) -> Integers:
        """A span includes its end, unless another starts there."""
        span = self.starts.searchsorted(times, "right") - 1
        is_covered = (span >= 0) & (times <= self.ends[span])
        if self.trip is not None:
            is_covered &= (trips == self.trip).fill_null(False).to_numpy()
        return np.where(is_covered, self.classes[span], UNLABELLED)


def is_label_file(path: Path) -> bool:
    """Label files may lie among the drives: they are the tables with a start, an end and no speed."""
    if not content_suffix(path).startswith((".xls", ".ods")) and not _NAMES_A_START.search(
        read_head(path, 4096).replace(b"\0", b"")
    ):
        return False
    roles = ROLES | {"speed": SPEED_HEADERS}
    try:
        return not read_table(path, roles, required=("start", "end"), options=ReadOptions()).has("speed")
    except UserError:
        return False


def has_label_column(path: Path, options: ReadOptions) -> bool:
    """A transit feed's `label` is the number on the bus, so the column must hold a state."""
    is_text = content_suffix(path) in (".csv", ".tsv", ".txt")
    if (
        is_text
        and "label" not in options.columns
        and b"label" not in read_head(path).replace(b"\0", b"").lower()
    ):
        return False
    chosen = replace(
        options, columns={role: name for role, name in options.columns.items() if role == "label"}
    )
    try:
        table = read_table(path, {"label": ("label",)}, required=("label",), options=chosen)
    except UserError:
        return "label" in options.columns
    return "label" in options.columns or bool(table.text("label").str.to_lowercase().is_in(STATES).any())


def read_raters(path: Path, options: ReadOptions) -> list[Rater]:
    options = replace(options, columns={})  # --column describes the drives.
    table = read_table(path, ROLES, required=("start", "end"), options=options)
    known = {table.header(role) for role in ROLES if role != "label" and table.has(role)}
    others = {f"column {name}": (name,) for name in table.headers if plain(name) and name not in known}
    table = read_table(path, ROLES | others, required=("start", "end"), options=options)
    # A column without a single state holds notes.
    columns = [role for role in others if table.text(role).str.to_lowercase().is_in(STATES).any()]
    if not columns and not table.has("label"):
        raise UserError(f"{path}: no column holds {', '.join(STATES)}; the header is start,end,label")
    spans = pl.DataFrame([table.times(end, any_start=True) for end in ("start", "end")]).with_row_index("row")
    _refuse_unzoned(table, spans["start"])
    table.refuse(spans["end"] < spans["start"], "end", "is before its start")
    spans = spans.with_columns(
        table.text(role) if table.has(role) else pl.lit(None, pl.String).alias(role)
        for role in ("rater", "trip")
    )
    raters = [rater for column in columns or ["label"] for rater in _raters_in(table, spans, column)]
    if not raters:
        raise UserError(f"{path}: no row has a label")
    return raters


def _refuse_unzoned(table: Table, starts: pl.Series) -> None:
    """A drive is in UTC and a rater's watch is not. On a long log, shifted labels still find fixes."""
    if table.options.timezone is None and any(time.localtime(start).tm_gmtoff for start in starts):
        table.refuse(
            table.times("start", zone="Etc/GMT-1", any_start=True) != starts,
            "start",
            "may be local time or UTC; give --timezone UTC, or a zone such as Europe/Paris",
        )


def _raters_in(table: Table, spans: pl.DataFrame, column: str) -> Iterator[Rater]:
    labels = table.text(column).str.to_lowercase()
    table.refuse(~labels.is_in(STATES), column, f"is not one of {', '.join(STATES)}")
    spans = spans.with_columns(label=labels).drop_nulls("label").sort("start", "end")
    for own in spans.unique(["start", "end", "label", "rater", "trip"], maintain_order=True).partition_by(
        "rater", "trip"
    ):
        if len(overlaps := own.filter(pl.col("start") < pl.col("end").cum_max().shift())):
            table.fail(overlaps["row"][0], "start", "this span begins before the rater's previous one ends")
        classes = np.array([STATES.index(label) for label in own["label"]])
        yield Rater(table.path, own["trip"][0], own["start"].to_numpy(), own["end"].to_numpy(), classes)


def majority(votes: Sequence[Integers]) -> Integers:
    """The commonest vote at each place. A tie goes to the median, rounded towards light."""
    counts = np.array([(np.array(votes) == kind).sum(axis=0) for kind in range(len(STATES))])
    total, up_to = counts.sum(axis=0), counts.cumsum(axis=0)
    median = ((2 * up_to >= total).argmax(axis=0) + (2 * up_to > total).argmax(axis=0)) // 2
    is_tied = (counts == counts.max(axis=0)).sum(axis=0) > 1
    return np.where(total == 0, UNLABELLED, np.where(is_tied, median, counts.argmax(axis=0)))
