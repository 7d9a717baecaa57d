"""The corridors that `serve --sites` names: how each flows now, and what `roadstate corridor` says of it."""

import functools
import time
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from sqlalchemy import select

from roadstate_agent.contract.records import UNKNOWN
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.support.errors import UserError, suggest
from roadstate_analysis.corridors import sites as site_files
from roadstate_analysis.corridors.field import CRAWL_KMH, Field
from roadstate_analysis.corridors.options import Question
from roadstate_analysis.corridors.study import Study, corridor_field
from roadstate_analysis.corridors.travel import present_s
from roadstate_fleet.queries.records import Selection
from roadstate_fleet.queries.roadside import station_windows
from roadstate_fleet.queries.rows import bulk_rows
from roadstate_fleet.store import settings
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.schema import series

SITES = "sites-1"  # The setting's name ends in its format's version.
FREE_FLOW_FROM_S = 2 * DAY_S  # Two nights show it, however bad the days were.
FREE_FLOW_KEPT_S = 600


class Station(NamedTuple):
    """`unknown`, with no speed, once its latest record is too old to describe the present."""

    device: str
    site: str
    name: str | None
    position_km: float
    speed_kmh: float | None
    state: str


class Queue(NamedTuple):
    """A run of congested stations, from its tail to its head."""

    from_site: str
    to_site: str
    km: float
    is_head_beyond: bool  # It reaches the last station, so its cause lies further on.


@dataclass(frozen=True)
class CorridorNow:
    """`travel_s` is at the present speeds, and None with under half of the stations measuring."""

    name: str
    length_km: float
    travel_s: float | None
    free_s: float | None
    queues: list[Queue]
    stations: list[Station]


def remember_sites(database: Database, sites: pl.DataFrame) -> None:
    """What `corridors.sites.read_sites` gave, for every reader of the database."""
    with database.write() as connection:
        settings.put(connection, SITES, sites.write_json())


def known_sites(database: Database) -> pl.DataFrame:
    """Empty until `serve --sites` has been given."""
    with database.read() as connection:
        text = settings.get(connection, SITES)
    return pl.DataFrame(msgspec.json.decode(text or "[]"), schema=site_files.SCHEMA)


def _placed(database: Database) -> pl.DataFrame:
    """Each station that has reported and lies on a corridor, with its latest record, in order of travel."""
    texts = dict.fromkeys(("device", "site", "body"), pl.String)
    schema = pl.Schema({**texts, "fresh_until": pl.Float64, "id": pl.Int64})
    query = select(*(series.c[name] for name in schema)).where(
        series.c.task == "freeway", series.c.body.is_not(None)
    )
    with database.read() as connection:
        latest = pl.DataFrame(bulk_rows(connection, query, list), schema, orient="row")
    found = site_files.listed(latest, known_sites(database)).drop_nulls("listed_km")
    # Of two at one place, such as a unit and its replacement, the one that was heard last.
    return found.sort("corridor", "listed_km", "fresh_until").unique(
        ["corridor", "listed_km"], keep="last", maintain_order=True
    )


def corridors_now(
    database: Database, now: float | None = None, *, with_free_s: bool = True
) -> list[CorridorNow]:
    """Those with two or more stations that have ever reported, by name. `free_s` takes two days' records."""
    now = time.time() if now is None else now
    found = []
    for rows in _placed(database).partition_by("corridor"):
        if len(rows) > 1:
            one, since = _present(rows, now), now // FREE_FLOW_KEPT_S * FREE_FLOW_KEPT_S - FREE_FLOW_FROM_S
            pace = _free_s_per_km(database, one.name, tuple(rows["id"]), since) if with_free_s else None
            found.append(replace(one, free_s=pace and round(pace * one.length_km, 1)))
    return found


def _present(rows: pl.DataFrame, now: float) -> CorridorNow:
    stations = []
    for row in rows.iter_rows(named=True):
        record = msgspec.json.decode(row["body"])
        state = record["state"] if row["fresh_until"] >= now else UNKNOWN
        speed = None if state == UNKNOWN else record.get("speed_kmh")
        stations.append(Station(row["device"], row["site"], row["name"], row["listed_km"], speed, state))
    speeds = np.array([[station.speed_kmh for station in stations]], float).clip(CRAWL_KMH)
    field = Field(rows.select(position_km="listed_km"), np.array([now]), 0, "UTC", speeds, speeds, speeds)
    travel_s, length_km = present_s(field, 0), round(float(field.lengths_km.sum()), 3)
    name, queues = rows["corridor"][0], _queues(stations, field)
    return CorridorNow(name, length_km, travel_s and round(travel_s, 1), None, queues, stations)


def _queues(stations: list[Station], field: Field) -> list[Queue]:
    """A station that cannot tell does not break a queue."""
    known = [at for at, station in enumerate(stations) if station.state != UNKNOWN]
    runs = [
        list(run)
        for is_queued, run in groupby(known, lambda at: stations[at].state == "congested")
        if is_queued
    ]
    return [
        Queue(
            stations[run[0]].site,
            stations[run[-1]].site,
            round(float(field.lengths_km[run[0] : run[-1] + 1].sum()), 3),
            run[-1] == known[-1],
        )
        for run in runs
    ]


@functools.lru_cache(maxsize=256)
def _free_s_per_km(database: Database, name: str, ids: tuple[int, ...], since: float) -> float | None:
    try:
        study = _study(database, Question(corridor=name), Selection(series_ids=ids, since=since))
    except UserError:
        return None
    return study.free_s / float(study.field.lengths_km.sum())


def _study(database: Database, question: Question, selection: Selection) -> Study:
    windows = station_windows(database, selection)
    if not len(windows):
        raise UserError(f"the stations of {question.corridor} have no records in this period")
    return Study(*corridor_field(windows, known_sites(database), question, {}), question)


def corridor(
    database: Database, name: str, since: float | None, until: float | None, question: Question | None = None
) -> dict[str, Any]:
    """As `roadstate.corridor` gives it for the records from `since` to `until`."""
    placed = _placed(database)
    if name not in (names := set(placed["corridor"])):
        hint = suggest(name, names) if names else "start 'fleet serve' with --sites"
        raise UserError(f"there is no corridor '{name}'; {hint}")
    its = Selection(series_ids=placed.filter(corridor=name)["id"].to_list(), since=since, until=until)
    study = _study(database, replace(question or Question(), corridor=name), its)
    return study.result() | {"speeds": study.field.cells()}
