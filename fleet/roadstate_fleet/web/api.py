"""The read-only JSON API. Times are ISO 8601 in UTC, and a mistake is answered with {"error": ...}."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException as AnyHTTPException

from roadstate_agent.contract.records import format_time
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.options import number
from roadstate_fleet.queries import alerts, counters, devices, records, states
from roadstate_fleet.store.archive.places import ArchiveUnreachable
from roadstate_fleet.web import analyses, words
from roadstate_fleet.web.analyses import json
from roadstate_fleet.web.fleet import Fleet

TIMES = ("time", "received", "fresh_until", "last_seen", "retired", "started", "ended", "acknowledged")
NO_DATABASE = "The database does not answer."
Name = Annotated[str, Field(max_length=256, pattern=r"^[^\x00]*$")]
Limit = Annotated[int, Field(ge=1, le=10_000)]
Count = Annotated[int, Field(ge=0, lt=2**31)]


class Parameters(BaseModel, extra="forbid"):
    """A misspelt filter must not quietly select everything."""


class OfDevices(Parameters):
    search: Name = ""
    troubled: bool = False
    retired: bool = False
    sort: Name = "name"
    descending: bool = False
    offset: Count = 0
    limit: Limit | None = None


class OfStates(Parameters):
    device: Name | None = None


class OfRecords(Parameters):
    device: list[Name] = Field(default=[], max_length=100)
    stream: Name | None = None
    site: Name | None = None
    task: Name | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    events: bool = False
    limit: Limit = 200


class OfAlerts(Parameters):
    device: Name | None = None
    active: bool = False
    kind: Literal["queue", "fault", "silence", "outage"] | None = None
    before_id: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    offset: Count = 0
    limit: Limit = 200


def add_routes(app: FastAPI, fleet: Fleet) -> None:
    """All that is under /api, and the streets that the page's map asks for."""
    database = fleet.database
    router = APIRouter(prefix="/api")

    @router.get("/summary")
    def summary() -> Response:
        totals = counters.summary(database)
        collectors = [{"name": one.name, "problem": one.problem} for one in totals.collectors]
        return json(_plain(totals) | {"collectors": collectors})

    @router.get("/devices")
    def list_devices(asked: Annotated[OfDevices, Query()]) -> Response:
        page = devices.list_devices(
            database, troubled_only=asked.troubled, **asked.model_dump(exclude={"troubled"})
        )
        return json({"total": page.total, "devices": [_plain(device) for device in page.devices]})

    @router.get("/devices/{name}")
    def one_device(name: Name) -> Response:
        device = _plain(known(name)) | {"status": devices.last_status(database, name)}
        return json(device | {"states": [_plain(one) for one in states.latest_states(database, device=name)]})

    @router.get("/states")
    def list_states(asked: Annotated[OfStates, Query()]) -> Response:
        found = states.latest_states(database, device=asked.device and known(asked.device).name)
        return json({"states": [_plain(state) for state in found]})

    @router.get("/records")
    def list_records(asked: Annotated[OfRecords, Query()]) -> Response:
        selection = records.Selection(
            devices=[known(name).name for name in asked.device],
            since=asked.since.timestamp() if asked.since else None,
            until=asked.until.timestamp() if asked.until else None,
            **asked.model_dump(include={"stream", "site", "task"}),
        )
        found = records.latest_records(database, selection, events_only=asked.events, limit=asked.limit)
        return json({"records": found})

    @router.get("/alerts")
    def list_alerts(asked: Annotated[OfAlerts, Query()]) -> Response:
        found = alerts.list_alerts(
            database,
            device=asked.device and known(asked.device).name,
            active_only=asked.active,
            **asked.model_dump(exclude={"device", "active"}),
        )
        return json({"alerts": [_plain(alert) for alert in found]})

    analyses.add_routes(router, fleet)

    @app.get("/streets", include_in_schema=False)
    def streets_in_sight(box: Name, zoom: Annotated[int, Field(ge=0, le=22)]) -> Response:
        try:
            west, south, east, north = (number(-1e4, 1e4)(text) for text in box.split(","))
        except ValueError:
            raise UserError("box: give west,south,east,north") from None
        streets = fleet.streets()
        return json(streets.in_sight((west, south, east, north), zoom) if streets else [])

    @router.get("", include_in_schema=False)
    def index() -> Response:
        return json({"paths": [*app.openapi()["paths"], app.openapi_url]})

    @router.get("/{rest:path}", include_in_schema=False)
    def not_found() -> Response:
        raise HTTPException(404, "no such path; /api lists them")

    def known(name: str) -> devices.Device:
        if not (device := devices.find_device(database, name)):
            raise HTTPException(404, f"no device '{name}'")
        return device

    app.include_router(router)
    for kind in (AnyHTTPException, RequestValidationError, UserError, DBAPIError):
        app.add_exception_handler(kind, _refuse)


def _refuse(request: Request, error: Exception) -> Response:
    status, message = 503 if isinstance(error, ArchiveUnreachable) else 400, words.without_dashes(str(error))
    if isinstance(error, AnyHTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        message = "; ".join(f"{one['loc'][1]}: {one['msg']}" for one in error.errors())
    elif isinstance(error, DBAPIError):
        status, message = 503, NO_DATABASE
    return json({"error": message}, status)


def _plain(row: Any) -> dict[str, Any]:
    if isinstance(row, states.State):
        plain = msgspec.structs.asdict(row) | {"is_position_old": row.is_position_old}
    else:
        plain = {name: getattr(row, name) for name in row.__match_args__}
    return plain | {name: format_time(plain[name]) for name in TIMES if plain.get(name) is not None}
