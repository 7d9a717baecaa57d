"""The town's last two weeks, stored by the collector's own code as if its devices had just sent them.

Stations and junctions go through the agent's estimators. Buses carry their true states, which is quicker.
"""

import gc
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

import roadstate
from roadstate_agent.contract import topics
from roadstate_agent.contract.records import Record, format_time, make_record, named
from roadstate_agent.estimators.freeway.estimator import FreewayEstimator
from roadstate_agent.estimators.saturation.estimator import SaturationEstimator
from roadstate_agent.models import load_model
from roadstate_agent.protocols.controller_events import ControllerEvents, ControllerSettings
from roadstate_demo.city import traffic, units
from roadstate_demo.city.traffic import HISTORY_DAYS, Town, Trip
from roadstate_demo.devices.controller import event_lines
from roadstate_fleet.collector.batch_writer import write_batch
from roadstate_fleet.collector.messages import Message, Sorted
from roadstate_fleet.store.database import Database

JOURNAL = "00000000"
SHIFT_S, FIRST_SHIFT_HOUR = 7.5 * 3600, 6
# The fewer records, the sooner the page is up. So older days are sparser, and the roadside has less.
RECENT_DAYS, RECENT_EVERY_S, OLDER_EVERY_S = 1, 10, 30
MOTORWAY_DAYS, JUNCTION_S = 6, 8 * 3600
PER_MESSAGE = 60  # A junction's records are long, and a message has a limit.


def store_roadside(database: Database, town: Town, folder: Path) -> None:
    """First trains the motorway's model, and leaves it in the folder."""
    (table := folder / "motorway.csv").write_text(traffic.training_table(town))
    roadstate.train("freeway", table).save(folder / units.MODEL_FILE)
    for name in units.MOTORWAY_UNITS:
        _store_stations(database, town, name, folder)
    for name in units.JUNCTIONS:
        _store_junction(database, town, name, folder)


def store_bus(database: Database, town: Town, bus: str) -> None:
    """Two weeks of it. One bus of each route drives the early shift, and the other the late."""
    present, driven = units.present_trips(town, bus), list[tuple[Trip, int]]()
    latest = list(itertools.takewhile(lambda trip: trip.times[0] < town.start, present))
    for days_ago in range(HISTORY_DAYS, -1, -1):
        start = town.day(days_ago) + 3600 * FIRST_SHIFT_HOUR + SHIFT_S * bus.endswith("2")
        end = min(start + SHIFT_S, latest[0].times[0] - traffic.LAYOVER_S)
        for trip in traffic.trips(town, units.BUSES[bus], start):
            if trip.times[-1] > end:
                break
            driven.append((trip, RECENT_EVERY_S if days_ago <= RECENT_DAYS else OLDER_EVERY_S))
    driven += [(trip, RECENT_EVERY_S) for trip in latest]
    until = town.start - units.BUS_HEAD_START_S
    records = (record for trip, every_s in driven for record in _bus_records(trip, every_s, until))
    _store(database, town, bus, records, stream="gps", task="congestion", route=units.BUSES[bus])


def _bus_records(trip: Trip, every_s: int, until: float) -> Iterator[Record]:
    name = format_time(trip.times[0] // 1).replace("-", "").replace(":", "")
    for fix, state in trip.fixes(every_s):
        if fix.time < until:
            place = {
                "speed_kmh": fix.speed_kmh,
                "lat": fix.lat,
                "lon": fix.lon,
                "heading": round(fix.heading or 0),
            }
            on_trip = None if state == "parked" else name
            yield make_record(
                fix.time,
                state,
                valid_for_s=3 * every_s,
                confidence=1,
                model="simulated",
                trip=on_trip,
                **place,
            )


def _store_junction(database: Database, town: Town, name: str, folder: Path) -> None:
    """From its controller's log."""
    until = units.roadside_start(town)
    events = itertools.takewhile(
        lambda event: event[0] < until, units.junction_events(town, name, until - JUNCTION_S)
    )
    protocol = ControllerEvents(ControllerSettings(detector_map=folder / f"{name}-{units.DETECTORS_FILE}"))
    cycles = protocol.feed(event_lines(list(events), units.JUNCTIONS[name][1]))
    _store(
        database, town, name, SaturationEstimator(None).observe(cycles), stream="signal", task="saturation"
    )


def _store_stations(database: Database, town: Town, name: str, folder: Path) -> None:
    """With the model that is in the folder."""
    samples = traffic.motorway(town, units.MOTORWAY_UNITS[name], town.day(MOTORWAY_DAYS), traffic.WINDOW_S)
    estimator, until = FreewayEstimator(load_model(folder / units.MODEL_FILE)), units.roadside_start(town)
    records = estimator.observe(itertools.takewhile(lambda sample: sample.time < until, samples))
    _store(database, town, name, records, stream="loops", task="freeway")


def _store(database: Database, town: Town, device: str, records: Iterable[Record], **labels: str) -> None:
    whole = list(named(records, device=device, journal=JOURNAL, first_seq=1, **labels))
    payloads = (msgspec.json.encode(whole[at : at + PER_MESSAGE]) for at in range(0, len(whole), PER_MESSAGE))
    topic = topics.topic(device, topics.HISTORY)
    write_batch(database, Sorted([Message(topic, payload, False, town.start) for payload in payloads]))


if __name__ == "__main__":  # The roadside's part runs on a core of its own.
    gc.disable()
    with Database(units.DATABASE_FILE) as opened:
        store_roadside(opened, Town(float(sys.argv[1])), Path())
