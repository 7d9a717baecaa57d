"""Positions in tables: the plain one, a logger's, an agency's, or what `log` and `fleet export` write."""

from pathlib import Path

import polars as pl

from roadstate_agent.contract.tasks import TASKS, VEHICLE_TASK
from roadstate_agent.estimators.congestion.track import MAX_SPEED_KMH
from roadstate_agent.support.errors import UserError
from roadstate_trainer.readers.options import NoSuchColumn, ReadOptions
from roadstate_trainer.readers.rows import Kind
from roadstate_trainer.readers.tables import SPEED_HEADERS, TIME_HEADERS, Table, plain, read_table
from roadstate_trainer.readers.zones import Clue

# The dotted names are GTFS-Realtime's, flattened. OPD_DATE and EVENT_NO_TRIP come from INIT's bus computers.
ROLES = {
    "time": (
        *("time", "vehicle.timestamp", *TIME_HEADERS, "opd_date,act_time"),
        *("location time", "gps time", "recorded at", "recorded at time"),
    ),
    "speed": (*SPEED_HEADERS, "vehicle.position.speed", "position.speed"),
    "lat": ("lat", "latitude", "gps lat", "gps latitude", "vehicle.position.latitude", "position.latitude"),
    "lon": (
        *("lon", "longitude", "lng", "long", "gps lon", "gps longitude"),
        *("vehicle.position.longitude", "position.longitude"),
    ),
    "heading": ("heading", "course", "bearing", "vehicle.position.bearing", "position.bearing"),
    "trip": ("trip", "trip_id", "vehicle.trip.trip_id", "trip.trip_id", "event_no_trip"),
    "route": ("route", "route_id", "vehicle.trip.route_id", "trip.route_id", "route_name", "route_id_curr"),
    "label": ("label",),
    "device": ("device", "device_id", "vehicle", "vehicle_id", "vehicle.vehicle.id", "vehicle_ref"),
    "stream": ("stream",),
    "task": ("task",),
}
NAMES = ("device", "stream", "trip", "route")
KINDS: dict[str, Kind] = {
    "time": "time",
    **dict.fromkeys(("lat", "lon", "speed", "heading"), "number"),
    **dict.fromkeys((*NAMES, "task", "label"), "name"),
}
# No road lies south of Tierra del Fuego or north of Svalbard. America's and India's longitudes do.
ROAD_LATITUDES = (-60, 80)


def read_position_table(
    path: Path, options: ReadOptions, *, need_places: bool, speeds: bool, labels: bool
) -> tuple[pl.DataFrame, set[Clue]]:
    """The rows as they stand in the file, with null for what is missing or bad; and what shows its zone."""
    required = ("time", "lat", "lon") if need_places else ("time",)
    table = read_table(path, ROLES, required=required, options=options, kinds=KINDS)
    if speeds:
        _require_motion(table)
    vehicle = next((table.names(role) for role in ("device", "trip") if table.has(role)), None)
    rows = pl.select(
        table.times(by=vehicle, or_null=True, any_start=labels),  # Learning from labels needs no date.
        *_places(table),
        *(table.names(role) if table.has(role) else _absent(role, pl.Categorical) for role in NAMES),
        _speeds(table) if speeds and table.has("speed") else _absent("speed_kmh", pl.Float64),
        _degrees(table, "heading", 360) % 360 if table.has("heading") else _absent("heading", pl.Float64),
        _labels(table) if labels and table.has("label") else _absent("label", pl.Categorical),
    )
    if 0 < rows["device"].null_count() < len(rows):
        rows = _with_every_device(table, rows)
    if table.has("task") and table.has("stream"):
        rows = rows.filter(table.names("task") == VEHICLE_TASK)
        if rows.is_empty():
            raise NoSuchColumn(f"{path}: none of these records is of the task {VEHICLE_TASK}")
    return _one_name_a_receiver(rows.drop_nulls("time")), table.zone_clues()


def _with_every_device(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """A row that names no vehicle is of the only one. Among several it loses its time, and so is dropped."""
    devices = rows["device"]
    if len(named := devices.drop_nulls().unique()) == 1:
        return rows.with_columns(devices.fill_null(named[0]))
    return rows.with_columns(table.screen(rows["time"], devices.is_null(), "device", "names no vehicle"))


def _require_motion(table: Table) -> None:
    """Speed is worked out from positions only if no column looks as if it held it."""
    if table.has("speed"):
        return
    if not (table.has("lat") and table.has("lon")):
        raise NoSuchColumn(
            f"{table.path}: no column 'speed_kmh', nor 'lat' and 'lon', among: {table.listed()}; "
            "give --column speed=NAME, or --column lat=NAME --column lon=NAME"
        )
    if any(word in plain(header) for header in table.headers for word in ("speed", "mph", "kmh")):
        raise UserError(
            f"{table.path}: no column 'speed_kmh' among: {table.listed()}; "
            "rename one, or give --column speed=NAME"
        )


def _absent(role: str, kind: type[pl.DataType]) -> pl.Expr:
    return pl.lit(None, kind).alias(role)


def _labels(table: Table) -> pl.Series:
    labels, states = table.text("label").str.to_lowercase(), TASKS[VEHICLE_TASK].states
    cause = f"is not one of {', '.join(states)}"
    return table.screen(labels, ~labels.is_in(states), "label", cause).cast(pl.Categorical)


def _speeds(table: Table) -> pl.Series:
    is_feed = plain(table.header("speed")).endswith("positionspeed")
    speeds = table.speeds_kmh(unit="ms" if is_feed else None)
    # Phones write -1 for as long as they know no speed, so any share of those is no misreading.
    is_unknown = (table.numbers("speed", below=1000) == -1).fill_null(False)
    speeds = table.screen(speeds, is_unknown, "speed", "stands for no speed", may_be_most=True)
    speeds = table.screen(speeds, speeds < 0, "speed", "is negative")
    cause = f"is over {MAX_SPEED_KMH} km/h"
    return table.screen(speeds, speeds > MAX_SPEED_KMH, "speed", cause).alias("speed_kmh")


def _degrees(table: Table, role: str, limit: int) -> pl.Series:
    degrees = table.numbers(role, below=361)
    if role == "heading":
        degrees = degrees.set((degrees == -1).fill_null(False), None)
    cause = f"is not degrees from -{limit} to {limit}"
    return table.screen(degrees, degrees.abs() > limit, role, cause, may_be_most=role == "heading")


def _places(table: Table) -> tuple[pl.Series | pl.Expr, pl.Series | pl.Expr]:
    if not (table.has("lat") and table.has("lon")):
        return _absent("lat", pl.Float64), _absent("lon", pl.Float64)
    lats, lons = (table.numbers(role, below=361) for role in ("lat", "lon"))
    lat, lon = pl.select(pl.lit(one).filter(pl.lit(one) != 0).median() for one in (lats, lons)).row(0)
    south, north = ROAD_LATITUDES
    if lat and lon and abs(lat) <= 180 and not south < lat < north and south < lon < north:
        raise UserError(
            f"{table.path}: latitude and longitude look swapped: no road lies at latitude {lat:.1f}; "
            f"give --column lat={table.header('lon')} --column lon={table.header('lat')}"
        )
    lats, lons = _degrees(table, "lat", 90), _degrees(table, "lon", 180)
    is_none = (lats == -1) & (lons == -1)
    return table.screen(lats, is_none, "lat", "stands for no position", may_be_most=True), lons


def _one_name_a_receiver(rows: pl.DataFrame) -> pl.DataFrame:
    """A device with two receivers is two vehicles, `DEVICE/STREAM`."""
    if rows["stream"].n_unique() > 1:
        both = pl.concat_str("device", "stream", separator="/", ignore_nulls=True).cast(pl.Categorical)
        has_several = pl.col("stream").n_unique().over("device") > 1
        rows = rows.with_columns(device=pl.when(has_several).then(both).otherwise("device"))
    return rows.drop("stream")
