"""The fields of each payload that the fleet relies on. docs/schemas describes the payloads in full."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from roadstate_agent.contract.topics import MAX_NAME_LENGTH, MAX_REPLAY_RANGES
from roadstate_agent.contract.units import DAY_S

# Far beyond real use, and low enough that sums of them fit in a database's integers.
MAX_COUNT = 10**12

Seq = Annotated[int, Meta(ge=1, le=MAX_COUNT)]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Site = Annotated[str, Meta(max_length=256)]
Number = Annotated[float, Meta(ge=-1e12, le=1e12)]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Time = Annotated[datetime, Meta(tz=True)]


class Record(Struct, gc=False):
    device: str
    journal: Name
    seq: Seq
    stream: Name
    task: Name
    time: Time
    state: Name
    valid_for_s: Number = 0.0
    site: Site = ""
    event: Name | None = None
    code: Count | None = None
    confidence: Number | None = None
    model: str | None = None
    reason: str | None = None
    speed_kmh: Number | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None
    heading: Number | None = None
    trip: str | None = None
    dwell: bool | None = None
    lane: int | str | None = None
    level: Count | None = None
    flow_vph: Number | None = None
    occupancy: Number | None = None
    window_s: Number | None = None
    saturation: Number | None = None
    cycle_s: Number | None = None
    count: Number | None = None


class PlainRecord(Record, forbid_unknown_fields=True, gc=False):
    """A record with nothing unexpected in it, which one quick pass checks completely."""

    lanes: Number | None = None
    lanes_ok: Number | None = None
    speed_estimated: bool | None = None
    outside_training: bool | None = None
    converted_flow: Number | None = None
    green_s: Number | None = None
    forecast: tuple[float, ...] = ()
    forecast_low: tuple[float, ...] = ()
    forecast_high: tuple[float, ...] = ()
    p_over: tuple[float, ...] = ()
    split_failure: bool | None = None
    green_occupancy: Number | None = None
    red_occupancy: Number | None = None
    termination: Name | None = None
    unusual: bool | None = None
    route: str | None = None
    basis: Name | None = None
    delay_s: Number | None = None
    time_ratio: Number | None = None


class Range(Struct):
    journal: Name
    first: Count = 1
    last: Count = 0
    sent: Count = 0


class StreamHealth(Struct):
    task: Name | None = None
    model: str | None = None
    connected: bool = True
    problem: str | None = None
    position: tuple[Latitude, Longitude] | None = None
    positions: dict[Site, tuple[Latitude, Longitude]] = {}


class Status(Struct):
    online: bool
    session: Name | None = None
    version: str | None = None
    clock: Time | None = None
    uptime_s: Number | None = None
    heartbeat_s: Annotated[float, Meta(gt=0, le=DAY_S)] = 30.0
    data_saver: bool = False
    ranges: list[Range] = []
    backlog: Count = 0
    problem: str | None = None
    streams: dict[Name, StreamHealth] = {}


class Result(Struct):
    ok: bool
    action: Any = None
    session: Name | None = None
    journal: Name | None = None
    gone: Annotated[list[tuple[Seq, Seq]], Meta(max_length=MAX_REPLAY_RANGES)] = []
