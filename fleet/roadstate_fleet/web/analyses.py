"""The API's routes for the analyses. Each gives what the command of its name does, with its options."""

import io
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec
import polars as pl
from fastapi import APIRouter, Request, Response

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.options import declared_in, make_options
from roadstate_analysis.corridors.options import Question
from roadstate_analysis.hotspots.output import flat, write_rows
from roadstate_analysis.selection import Period
from roadstate_fleet.hotspots.options import Choice
from roadstate_fleet.queries import corridors, roadside, selecting, streets
from roadstate_fleet.queries.vehicle_positions import vehicle_positions
from roadstate_fleet.store.records import Selection
from roadstate_fleet.web.address import Address
from roadstate_fleet.web.fleet import Fleet

MEDIA_TYPES = {"csv": "text/csv", "geojson": "application/geo+json", "jsonl": "application/jsonl"}
FORMATS = ("json", *MEDIA_TYPES)
SPAN = ("since", "until", "device")
WEEK_S = 7 * DAY_S  # What is analysed without `since`.
LONGEST_NAME = 150


def add_routes(router: APIRouter, fleet: Fleet) -> None:
    """Hotspots, corridors, signals, health, and the GTFS-Realtime feed."""
    database = fleet.database

    def span(asked: Period) -> tuple[float, float]:
        since, until = asked.span(fleet.zone())
        until = until or time.time()
        return until - WEEK_S if since is None else since, until

    def of_device(request: Request) -> Selection:
        given = _given(request, SPAN)
        devices = [given.pop("device")] if "device" in given else []
        selecting.check_devices(database, devices)
        since, until = span(make_options(Period, given))
        return Selection(devices=devices, since=since, until=until)

    @router.get("/hotspots", openapi_extra=_documented(*declared_in(Choice), "format"))
    def hotspots(request: Request) -> Response:
        given = _given(request, (*declared_in(Choice), "format"), repeated=("route", "device"))
        if (format := given.pop("format", "json")) not in FORMATS:
            raise UserError(f"format: give one of {', '.join(FORMATS)}")
        choice = make_options(Choice, given)
        rows, zone = streets.hotspots(database, choice), choice.timezone or fleet.zone_name()
        if format == "json":
            return json({"timezone": zone, "hotspots": flat(rows)})
        write_rows(rows, format, text := io.StringIO())
        saving = {"Content-Disposition": f'attachment; filename="{_file_name(given, zone)}.{format}"'}
        return Response(text.getvalue(), headers=saving, media_type=MEDIA_TYPES[format])

    @router.get("/corridors")
    def corridors_now(request: Request) -> Response:
        _given(request, ())
        named = ("queues", "stations")
        rows = [
            vars(one) | {name: [part._asdict() for part in getattr(one, name)] for name in named}
            for one in corridors.corridors_now(database)
        ]
        return json({"corridors": rows})

    @router.get("/corridor", openapi_extra=_documented(*declared_in(Question)))
    def corridor(request: Request) -> Response:
        question = make_options(Question, _given(request, tuple(declared_in(Question))))
        found = corridors.corridor(database, question.corridor or "", *span(question), question)
        return json({name: part for name, part in found.items() if name != "speeds"})

    @router.get("/signals", openapi_extra=_documented(*SPAN))
    def signal_measures(request: Request) -> Response:
        found = roadside.signals(database, of_device(request))
        return json({name: part for name, part in found.items() if name != "cycles"})

    @router.get("/health", openapi_extra=_documented(*SPAN))
    def detector_health(request: Request) -> Response:
        return json(roadside.health(database, of_device(request)))

    @router.get("/gtfs-realtime")
    def gtfs_realtime() -> Response:
        feed = fleet.recent("feed", lambda: vehicle_positions(database), 2)
        return Response(feed, media_type="application/x-protobuf")


def json(content: object, status: int = 200) -> Response:
    """A frame becomes a list of its rows."""
    encoded = msgspec.json.encode(content, enc_hook=pl.DataFrame.to_dicts)
    return Response(encoded, status, media_type="application/json")


def _given(request: Request, keys: tuple[str, ...], repeated: tuple[str, ...] = ()) -> dict[str, Any]:
    query = request.query_params
    address = Address.parse(
        urlencode([pair for pair in query.multi_items() if pair[0] not in repeated]), keys
    )
    lists = {key: [value.replace("\0", "") for value in query.getlist(key) if value] for key in repeated}
    return {**address, **{key: values for key, values in lists.items() if values}}


def _documented(*names: str) -> dict[str, Any]:
    return {"parameters": [{"name": name, "in": "query", "schema": {"type": "string"}} for name in names]}


def _file_name(given: Mapping[str, Any], zone: str) -> str:
    """As in hotspots_days-weekdays_hours-7-9_Europe-Dublin."""
    parts = (f"{key} {value}" for key, value in given.items() if key != "timezone")
    chosen = "_".join(_safe(part) for part in ("hotspots", *parts))
    return f"{chosen[:LONGEST_NAME]}_{_safe(zone)}"


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")
