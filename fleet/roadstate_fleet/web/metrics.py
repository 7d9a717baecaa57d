"""/metrics in Prometheus's text format. It holds no positions.

prometheus_client would take most of a second over the samples of 10,000 devices.
"""

from collections.abc import Callable, Iterable, Iterator

from fastapi import FastAPI, Response

from roadstate_fleet.queries.counters import COUNTERS, Summary
from roadstate_fleet.queries.devices import Device, list_devices
from roadstate_fleet.web.fleet import Fleet

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OF_EACH_DEVICE: dict[str, tuple[str, Callable[[Device], float | None]]] = {
    "online": ("1 while the device is connected.", lambda device: int(device.online)),
    "last_seen_timestamp_seconds": ("When it was last heard.", lambda device: device.last_seen),
    "problem": (
        "1 while it reports a fault of a sensor or its journal.",
        lambda device: int(bool(device.problem)),
    ),
    "backlog_records": ("Records waiting on the device.", lambda device: device.backlog),
    "lost_records": ("Records that never arrived and that it no longer has.", lambda device: device.lost),
}


def add_route(app: FastAPI, fleet: Fleet) -> None:
    """Answers /metrics."""

    @app.get("/metrics")
    def metrics() -> Response:
        return Response("".join([*_of_the_fleet(fleet.totals()), *_of_each(fleet)]), media_type=CONTENT_TYPE)


def _of_the_fleet(totals: Summary) -> Iterator[str]:
    connected = sum(not collector.problem for collector in totals.collectors)
    for name, meaning, value in (
        ("devices", "Devices that have been heard and are not retired.", totals.devices),
        ("devices_online", "Devices connected now.", totals.online),
        ("devices_troubled", "Devices that need attention.", totals.troubled),
        ("backlog_records", "Records waiting on devices.", totals.backlog),
        ("missing_records", "Records being fetched from devices.", totals.missing),
        ("lost_records", "Records that never arrived and that no device has.", totals.lost),
        ("active_alerts", "Queues, faults and silences that have not ended.", totals.active_alerts),
        ("collectors_connected", "Collectors that are connected to the broker.", connected),
    ):
        yield _family(name, meaning, [("", value)])
    for name, meaning in COUNTERS.items():
        yield _family(f"{name}_total", meaning, [("", totals.counters[name])], "counter")


def _of_each(fleet: Fleet) -> Iterator[str]:
    devices = list_devices(fleet.database).devices
    labels = [_labels(device=device.name) for device in devices]
    for name, (meaning, read) in OF_EACH_DEVICE.items():
        yield _family(f"device_{name}", meaning, zip(labels, map(read, devices), strict=True))
    current = (one for one in fleet.states() if one.fresh)
    codes = ((_labels(device=one.device, site=one.site, stream=one.stream), one.code) for one in current)
    yield _family("state_code", "1 to 3 from best to worst, else 0. Absent once the state is old.", codes)


def _family(name: str, meaning: str, samples: Iterable[tuple[str, float | None]], kind: str = "gauge") -> str:
    name = f"roadstate_{name}"
    lines = [f"{name}{labels} {value}\n" for labels, value in samples if value is not None]
    return "".join([f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n", *lines])


def _labels(**values: str) -> str:
    return "{" + ",".join([f'{name}="{_escaped(value)}"' for name, value in values.items()]) + "}"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
