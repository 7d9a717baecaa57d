"""Records as a JSON array of TrafficFlowObserved entities (FIWARE Smart Data Models), in key-value form.

The model cannot say `unknown`: an entity without `congested` means no congestion. So those records are left
out, as are events and vehicles that are parked or at a stop. `intensity` is vehicles in the period.
"""

import functools
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TextIO
from urllib.parse import quote

import msgspec

from roadstate_agent.contract.records import CODES, Record, format_time
from roadstate_agent.contract.units import DAY_S

CONGESTED = {"heavy", "jam", "congested", "over"}


def write(records: Iterable[Record], out: TextIO) -> None:
    """One entity a line."""
    start = "["
    for record in records:
        if record["state"] in CODES and not record.get("event") and not record.get("dwell"):
            out.write(f"{start}\n{msgspec.json.encode(entity(record)).decode()}")
            start = ","
    out.write("\n]\n" if start == "," else "[]\n")


def entity(record: Record) -> dict[str, Any]:
    """Of one record."""
    names = [record["device"], record["stream"], *filter(None, [record.get("site")])]
    start = datetime.fromisoformat(record["time"].upper()).timestamp()
    fields: dict[str, Any] = {
        "id": ":".join(["urn:ngsi-ld:TrafficFlowObserved", *map(_escaped, names)]),
        "type": "TrafficFlowObserved",
        "dateObserved": format_time(start),
        "congested": record["state"] in CONGESTED,
        "averageVehicleSpeed": record.get("speed_kmh"),
        "occupancy": record.get("occupancy"),
    }
    if 0 < (period_s := record.get("window_s") or record.get("cycle_s") or 0) <= DAY_S:
        first, last = format_time(start), format_time(start + period_s)
        flow_vph = record.get("flow_vph")
        fields |= {"dateObserved": f"{first}/{last}", "dateObservedFrom": first, "dateObservedTo": last}
        fields["intensity"] = record.get("count") if flow_vph is None else round(flow_vph * period_s / 3600)
    if record.get("lat") is not None and record.get("lon") is not None:
        fields["location"] = {"type": "Point", "coordinates": [record["lon"], record["lat"]]}
    return {name: value for name, value in fields.items() if value is not None}


@functools.lru_cache(maxsize=1024)
def _escaped(name: str) -> str:
    """An entity's id may hold neither a space nor `%`, so bytes are written as in `~20`."""
    return quote(name, safe="").replace("~", "%7E").replace("%", "~")
