"""Finds the archived part of a selection. Ask inside the transaction that reads the rest of it."""

import math
from typing import NamedTuple

import polars as pl
from sqlalchemy import ColumnElement, Connection, select

from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.store import settings
from roadstate_fleet.store.archive.places import Place, place_at
from roadstate_fleet.store.archive.tables import FileRow, archive_days, archive_files
from roadstate_fleet.store.columns import SERIES_KEY, TIME
from roadstate_fleet.store.records import Selection
from roadstate_fleet.store.schema import series


class Archived(NamedTuple):
    """The files that may hold selected records, oldest first, and the test for those records."""

    place: Place
    files: list[FileRow]
    wanted: pl.Expr

    def scan(self) -> pl.LazyFrame:
        """Collect it inside `place.reachable()`."""
        return self.place.scan([file.name for file in self.files]).filter(self.wanted)

    def columns(self) -> set[str]:
        """Those that hold a value in one of the files."""
        return {name for file in self.files for name in file.columns.split()}


def place_of(connection: Connection) -> Place | None:
    """Where this database's archive is, if it has one."""
    location = settings.get(connection, settings.ARCHIVE)
    return place_at(location) if location else None


def days_in(selection: Selection) -> list[ColumnElement[bool]]:
    """The conditions on `archive_days`."""
    return [
        archive_days.c.series_id.in_(selection.series()),
        *([] if selection.since is None else [archive_days.c.day >= selection.since // DAY_S]),
        *([] if selection.until is None else [archive_days.c.day < selection.until / DAY_S]),
    ]


def find(connection: Connection, selection: Selection, *, events_only: bool = False) -> Archived | None:
    """None if the database holds all of the selection, which then needs no archive."""
    if not (place := place_of(connection)):
        return None
    days = select(archive_days.c.day).where(*days_in(selection))
    query = select(archive_files).where(
        archive_files.c.is_live,
        archive_files.c.day.in_(days.where(archive_days.c.events > 0) if events_only else days),
        *([] if selection.since is None else [archive_files.c.last_time >= selection.since]),
        *([] if selection.until is None else [archive_files.c.first_time < selection.until]),
    )
    rows = connection.execute(query.order_by(archive_files.c.day, archive_files.c.first_time))
    if not (files := [FileRow(*row) for row in rows]):
        return None
    tests = [*_of_series(connection, selection), *_of_period(selection)]
    tests += [pl.col("event").is_not_null()] if events_only else []
    return Archived(place, files, pl.all_horizontal(tests or [pl.lit(True)]))


def _of_series(connection: Connection, selection: Selection) -> list[pl.Expr]:
    """Goes by the table of series, as the database does. A range of devices lets polars skip row groups."""
    names = (series.c.device, series.c.stream, series.c.site)
    chosen = set(connection.execute(selection.series().with_only_columns(*names)))
    everything = set(connection.execute(select(*names)))
    if chosen == everything:
        return []
    devices = {device for device, _, _ in chosen}
    column = pl.col("device")
    tests = [column >= min(devices), column <= max(devices), column.is_in(sorted(devices))]
    if any(other[0] in devices for other in everything - chosen):
        tests.append(SERIES_KEY.is_in(["/".join(one) for one in chosen]))
    return tests


def _of_period(selection: Selection) -> list[pl.Expr]:
    def moment(seconds: float) -> pl.Expr:
        return pl.lit(math.ceil(round(seconds * 1000, 2)), pl.Int64).cast(TIME)

    return [
        *([] if selection.since is None else [pl.col("time") >= moment(selection.since)]),
        *([] if selection.until is None else [pl.col("time") < moment(selection.until)]),
    ]
