"""All the selected records, of the database and its archive, in bounded memory.

They are read in parts, each in a short transaction that has ended before anything is handed out. So a reader
that stalls holds nothing up; an open transaction would let SQLite's log grow without limit.
"""

import contextlib
import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl
from sqlalchemy import BigInteger, Connection, bindparam, func, select

from roadstate_agent.contract.records import Record
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.queries.records import ALWAYS, in_one_view
from roadstate_fleet.store.archive import reading
from roadstate_fleet.store.archive.tables import archive_days
from roadstate_fleet.store.columns import NESTED, ORDER, SCHEMA, TIME, in_use, to_bodies, to_columns
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.records import Selection, first_slice, lines
from roadstate_fleet.store.schema import places, records, series

RECORDS_PER_PART = 50_000
# Archived records are compact until they are handed out, and each part opens the files again.
ARCHIVED_WEIGHT = 0.1
SERIES_PER_PART = 5000  # Each is a parameter of a query.
BODIES_AT_ONCE = 20_000
RECORDS_PER_SPOOL = 250_000
FEW_DAYS = 10


def all_bodies(database: Database, selection: Selection) -> Iterator[str]:
    """Each record as JSON, by device, stream, site and time."""
    _check_archive(database, selection)
    return _bodies(database, selection)


def _bodies(database: Database, selection: Selection) -> Iterator[str]:
    for part in _parts(database, selection):
        found = _read_part(database, part)
        if isinstance(found, list):
            yield from found
            continue
        for rows in found.iter_slices(BODIES_AT_ONCE):
            is_archived = rows["body"].is_null()
            if is_archived.any():
                yield from rows["body"].scatter(is_archived.arg_true(), to_bodies(rows.filter(is_archived)))
            else:
                yield from rows["body"]


def placed_records(database: Database, selection: Selection) -> Iterator[Record]:
    """`all_bodies`, decoded, and with the configured position for fixed sites."""
    bodies = all_bodies(database, selection)
    with database.read() as connection:
        rows = connection.execute(select(places))
        points = {tuple(row[:3]): {"lat": row.lat, "lon": row.lon} for row in rows}

    def placed(record: Record) -> Record:
        if "lat" not in record and record["task"] != VEHICLE_TASK:
            stream = record["device"], record["stream"]
            record |= points.get((*stream, record.get("site", ""))) or points.get((*stream, ""), {})
        return record

    return map(placed, map(msgspec.json.decode, bodies))


@in_one_view
def _check_archive(connection: Connection, selection: Selection) -> None:
    """Before the first record goes out, so that nobody takes half an export for the whole."""
    if archived := reading.find(connection, selection):
        with archived.place.reachable():
            # Listing years of files would take longer than reading a few days'.
            folders = {file.name.partition("/")[0] for file in archived.files}
            listed = map(archived.place.sizes, folders if len(folders) <= FEW_DAYS else [""])
            sizes = {name: size for some in listed for name, size in some.items()}
            for file in archived.files:
                if sizes.get(file.name) != file.size:
                    raise OSError(f"{file.name} is {'damaged' if file.name in sizes else 'missing'}")


def _parts(database: Database, selection: Selection) -> Iterator[Selection]:
    """Several whole series at a time, or some days of a long one."""
    with database.read() as connection:
        listed = connection.execute(
            selection.series().add_columns(series.c.device, series.c.stream, series.c.site)
        )
        ordered = [row.id for row in sorted(listed, key=lambda row: row[1:])]
        weights = _weights(connection, selection, records.c.series_id, archive_days.c.series_id)
    gathered: list[int] = []
    weight = 0.0
    for series_id in filter(weights.get, ordered):
        if len(gathered) >= SERIES_PER_PART or (gathered and weight + weights[series_id] > RECORDS_PER_PART):
            yield replace(selection, series_ids=gathered)
            gathered, weight = [], 0
        if weights[series_id] > RECORDS_PER_PART:
            yield from _by_days(database, replace(selection, series_ids=[series_id]))
        else:
            gathered.append(series_id)
            weight += weights[series_id]
    if gathered:
        yield replace(selection, series_ids=gathered)


def _by_days(database: Database, selection: Selection) -> Iterator[Selection]:
    with database.read() as connection:
        its_day = (records.c.time / DAY_S).cast(BigInteger).label("day")
        weights = _weights(connection, selection, its_day, archive_days.c.day)
    weight = 0.0
    for day in sorted(weights):
        if weight and weight + weights[day] > RECORDS_PER_PART:
            yield replace(
                selection, until=min(day * DAY_S, math.inf if selection.until is None else selection.until)
            )
            selection, weight = replace(selection, since=day * DAY_S), 0
        weight += weights[day]
    yield selection


def _weights(connection: Connection, selection: Selection, key: Any, archived_key: Any) -> dict[int, float]:
    weights: Any = Counter()
    weights.update(
        dict(connection.execute(select(key, func.count()).where(*selection.conditions()).group_by(key)).all())
    )
    archived = select(archived_key, func.sum(archive_days.c.records)).where(*reading.days_in(selection))
    weights.update(
        {at: ARCHIVED_WEIGHT * int(n) for at, n in connection.execute(archived.group_by(archived_key))}
    )
    return dict(weights)


@in_one_view
def _read_part(connection: Connection, part: Selection) -> list[str] | pl.DataFrame:
    """The bodies in order; or, with archived records among them, a frame in which those have no `body`."""
    if not (archived := reading.find(connection, part)):
        its = select(records.c.body).where(records.c.series_id == bindparam("id"), *part.period())
        its = its.order_by(records.c.time, records.c.seq)
        return [body for one in part.series_ids or () for body in connection.scalars(its, {"id": one}).all()]
    names = (series.c.device, series.c.stream, series.c.site)
    query = select(records.c.series_id, records.c.time, records.c.seq, records.c.body).where(
        *part.conditions()
    )
    schema = {"id": pl.Int64, "time": pl.Float64, "seq": pl.Int64, "body": pl.String}
    rows = connection.execute(query).all()
    stored = pl.DataFrame(list(zip(*rows, strict=True)), schema=schema, orient="col")
    listed = [tuple(row) for row in connection.execute(part.series().add_columns(*names))]
    stored = stored.join(pl.DataFrame(listed, ["id", "device", "stream", "site"], orient="row"), "id")
    stored = stored.drop("id").with_columns((pl.col("time") * 1000).round().cast(pl.Int64).cast(TIME))
    with archived.place.reachable():
        older = archived.scan().select(archived.columns() | {"site", "extra"}).collect()
    return pl.concat([older, stored], how="diagonal").sort(ORDER)


def write_parquet(database: Database, selection: Selection, out: IO[bytes]) -> None:
    """One file with a column for each field that has a value. Its rows go by day, and then by device."""
    _check_archive(database, selection)
    scans, used = [pl.LazyFrame(schema=SCHEMA)], set(ALWAYS) - {"site"}
    with tempfile.TemporaryDirectory() as spool:
        rest: Selection | None = selection
        while rest:
            with database.read() as connection:
                period = first_slice(connection, rest, RECORDS_PER_SPOOL)
                part = rest.within(-math.inf, period[1]) if period else rest
                part, rest = replace(part, since=rest.since), period and replace(rest, since=part.until)
                archived = reading.find(connection, part)
                stored = [to_columns(text) for text in lines(connection, part)]
            if archived:
                scans.append(archived.scan())
                used |= archived.columns()
            if stored:
                frame, path = pl.concat(stored).drop("id").sort(ORDER), Path(spool, f"{len(scans)}.arrow")
                frame.write_ipc(path, compression="lz4")
                scans.append(pl.scan_ipc(path))
                used.update(in_use(frame))
        with database.read() as connection:
            place, positions = reading.place_of(connection), _positions(connection, selection)
        used |= {"lat", "lon"} if positions else set()
        whole = pl.concat(scans).with_columns(positions)
        names = [name for name in SCHEMA if name in used - {"layout", "received"}]
        whole = whole.select(*names, *(NESTED if "extra" in used else ()))
        with place.reachable() if place else contextlib.nullcontext():
            whole.sink_parquet(out, compression_level=1)


def has_fixed_sites(database: Database, selection: Selection) -> bool:
    """Whether `placed_records` has any position to add."""
    with database.read() as connection:
        return bool(_positions(connection, selection))


def _positions(connection: Connection, selection: Selection) -> list[pl.Expr]:
    """`lat` and `lon`, with the configured ones for fixed sites. Nothing if none is selected."""
    fixed = selection.series().with_only_columns(series.c.device).where(series.c.task != VEHICLE_TASK)
    rows = connection.execute(select(places).where(places.c.device.in_(fixed))).all()

    def configured(axis: str, site: pl.Expr) -> pl.Expr:
        known = {"/".join(row[:3]): getattr(row, axis) for row in rows}
        key = pl.concat_str("device", "stream", site, separator="/")
        return pl.when(pl.col("task") != VEHICLE_TASK).then(key.replace_strict(known, default=None))

    return [
        pl.coalesce(axis, configured(axis, pl.col("site")), configured(axis, pl.lit("")))
        for axis in (("lat", "lon") if rows else ())
    ]
