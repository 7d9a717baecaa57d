"""What `roadstate signals` and `roadstate health` say of the stored records of junctions and stations."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl
from sqlalchemy import select

from roadstate_analysis.health.junctions import verdicts
from roadstate_analysis.health.repairs import repair_list
from roadstate_analysis.health.stations import station_health
from roadstate_analysis.signals.greens import GREENS, RECORD_FIELDS, from_records, lanes_in
from roadstate_analysis.signals.measures import measures
from roadstate_fleet.queries.records import Selection, records_frame
from roadstate_fleet.queries.selecting import zone_name
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.records import count
from roadstate_fleet.store.schema import devices, series
from roadstate_trainer.freeway import history

STATIONS, JUNCTIONS = "freeway", "saturation"
LANE_FIELDS = {name: kind for name, kind in RECORD_FIELDS.items() if name != "phases"}
RECORDS_AT_ONCE = 250_000


def signals(database: Database, selection: Selection) -> dict[str, Any]:
    """As `roadstate.signals` gives them. `unit` is the fleet's device, and `device` its junction."""
    parts = _parts(database, selection, JUNCTIONS)
    greens = [from_records(records_frame(database, part, RECORD_FIELDS)) for part in parts]
    return measures(pl.concat([GREENS.to_frame(), *greens]), zone_name(database))


def health(database: Database, selection: Selection) -> dict[str, Any]:
    """The repair list of stations and junctions, as `roadstate.health` gives it, with each one's `device`."""
    found = []
    for part in _parts(database, selection, STATIONS):
        if len(windows := station_windows(database, part)):
            days = station_health(windows).join(windows.group_by("site").agg(pl.last("device")), on="site")
            found.append(days.with_columns(pl.col("site").str.strip_prefix(pl.col("device") + "/")))
    for part in _parts(database, selection, JUNCTIONS):
        if len(lanes := lanes_in(records_frame(database, part, LANE_FIELDS))):
            found.append(verdicts(lanes, zone_name(database)).rename({"unit": "device"}))
    return repair_list(*found)


def station_windows(database: Database, selection: Selection) -> pl.DataFrame:
    """Stations' records, as the windows that the analyses take from files."""
    records = records_frame(database, replace(selection, task=STATIONS), history.RECORD_FIELDS)
    return history.windows_of_records(records, zone_name(database))


def _parts(database: Database, selection: Selection, task: str) -> Iterator[Selection]:
    """Groups of devices whose records fit in memory. A retired one is left out unless it is named."""
    selection = replace(selection, task=task)
    in_use = select(devices.c.name).where(
        devices.c.retired.is_(None), devices.c.name.in_(select(series.c.device).where(series.c.task == task))
    )
    with database.read() as connection:
        names = selection.devices or connection.scalars(in_use.order_by(devices.c.name)).all()
        parts = min(count(connection, selection) // RECORDS_AT_ONCE + 1, len(names))
    return (replace(selection, devices=names[at::parts]) for at in range(parts))
