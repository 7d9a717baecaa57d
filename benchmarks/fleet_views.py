"""Every question that a view asks, and the commands, on a large simulated fleet.

FLEET_RECORDS sets the size (10000000 for the target; that takes 4 GB and some minutes). FLEET_DB names a
database to build once and keep.
"""

import os
import random
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row, measure, seconds
from roadstate_agent.contract import topics
from roadstate_agent.contract.records import format_time, to_json
from roadstate_analysis.corridors.sites import read_sites
from roadstate_demo.processes import ROADSTATE
from roadstate_fleet.collector.batch_writer import write_batch
from roadstate_fleet.collector.messages import Message, Sorted
from roadstate_fleet.hotspots import keeping_up
from roadstate_fleet.hotspots.options import Choice
from roadstate_fleet.queries.alerts import list_alerts
from roadstate_fleet.queries.corridors import remember_sites
from roadstate_fleet.queries.counters import summary
from roadstate_fleet.queries.devices import find_device, last_status, list_devices
from roadstate_fleet.queries.records import Selection, latest_records
from roadstate_fleet.queries.series import read_series
from roadstate_fleet.queries.states import latest_states
from roadstate_fleet.queries.streets import flow_now, hotspots
from roadstate_fleet.store.database import Database
from tests.support.fleets import drive, record, station_record, status

BUSIEST = "bus-0"  # It has a twentieth of all the records.
WIDEST = "station-1"  # It has 500 sites, and another twentieth.
ROADS = 60
PER_TRIP = 150
LANE = {"task": "saturation", "stream": "loops", "state": "under", "green_s": 40, "cycle_s": 90, "count": 12}
LANE |= dict.fromkeys(["lat", "lon", "speed_kmh"])


def vehicle_trips(rng):
    """Simulated trips across a city 30 km wide, as JSON with blanks for the name, number and time."""
    trips = []
    for _ in range(ROADS):
        legs = [
            rng.choice([(10, 45, "light")] * 3 + [(10, 18, "heavy"), (10, 7, "jam")])
            for _ in range(PER_TRIP // 10)
        ]
        start = {
            "lat": rng.uniform(53.2, 53.5),
            "lon": rng.uniform(-6.5, -6.05),
            "heading": rng.randrange(360),
        }
        trips.append([blank(record) for record in drive(legs, **start)])
    return trips


def blank(record):
    return to_json(record | {"device": "%s", "seq": "%d", "time": "%s"}).replace('"%d"', "%d")


def device_messages(number, count, now, trips, rng):
    is_station = number % 10 == 1
    name = f"station-{number}" if is_station else f"bus-{number}"
    if number % 50 == 2:
        name, lanes = f"junction-{number}", [f"{number}-{lane}-1" for lane in range(1, 5)]
        forms = [
            blank(record(1, site=lanes[at % 4], **LANE, saturation=rng.randrange(120))) for at in range(count)
        ]
        times = [now - 90 * ((count - at) // 4) for at in range(count)]
        health = status({"j1": count}, task="saturation", heartbeat_s=900)
    elif is_station:
        sites = [f"site-{at}" for at in range(500 if name == WIDEST else 2)]
        traffic = (
            {"speed_kmh": rng.randrange(950, 1100) / 10, "flow_vph": rng.randrange(2000, 2800)}
            for _ in range(count)
        )
        forms = [
            blank(station_record(1, site=sites[at % len(sites)], **one)) for at, one in enumerate(traffic)
        ]
        times = [now - 300 * ((count - at) // len(sites)) for at in range(count)]
        positions = {site: [rng.uniform(53.2, 53.5), rng.uniform(-6.5, -6.05)] for site in sites}
        health = status({"j1": count}, task="freeway", stream={"positions": positions}, heartbeat_s=900)
    else:
        forms = [form for _ in range(0, count, PER_TRIP) for form in rng.choice(trips)]
        rest_s = rng.randrange(600, 40_000)
        times = [
            now - 10 * (count - at) - rest_s * ((count - 1) // PER_TRIP - at // PER_TRIP)
            for at in range(count)
        ]
        health = status({"j1": count}, backlog=rng.randrange(100), heartbeat_s=900)
    bodies = [forms[at] % (name, at + 1, format_time(times[at])) for at in range(count)]
    payloads = [(topics.HISTORY, f"[{','.join(bodies[at : at + 300])}]") for at in range(0, count, 300)]
    payloads.append((topics.STATUS, to_json(health)))
    if is_station:
        events = [
            station_record(seq, device=name, journal="j2", site="site-0", time=now, event=event)
            for seq, event in enumerate(["queue_start", "queue_end"] * 5 + ["fault_start"], 1)
        ]
        payloads += [("event/loops", to_json(event)) for event in events]
    return [Message(topics.topic(name, leaf), payload.encode(), False, now) for leaf, payload in payloads]


def build(location, *, devices=10_000, records=2_000_000):
    """Through the collector's own code. A database that has records already is left as it is."""
    rng, now = random.Random(1), int(time.time())
    trips = vehicle_trips(rng)
    with Database(location, create=True) as database:
        if summary(database).devices:
            return
        messages = []
        for number in range(devices):
            count = records // 20 if number < 2 else -(-records * 9 // 10 // (devices - 2))
            messages += device_messages(number, count, now, trips, rng)
            while len(messages) > 300 or (messages and number == devices - 1):
                write_batch(database, Sorted(messages[:300]))
                del messages[:300]
        keeping_up.catch_up(database)
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as sites:
            rows = (f"M{at // 50},{WIDEST},site-{at},{at % 50}\n" for at in range(500))
            print("corridor,device,site,position_km\n", *rows, sep="", file=sites, flush=True)
            remember_sites(database, read_sites(Path(sites.name)))


def questions(database):
    now = time.time()
    yield "map", lambda: latest_states(database)
    yield "totals and metrics", lambda: summary(database)
    yield (
        "device table, a page by backlog",
        lambda: list_devices(database, sort="backlog", offset=5000, limit=100),
    )
    yield "device table, searched", lambda: list_devices(database, search="bus 99", limit=100)
    yield "device table, whole", lambda: list_devices(database)
    yield "alerts", lambda: (list_alerts(database), list_alerts(database, active_only=True))
    yield "hotspots", lambda: hotspots(database, Choice())
    yield "hotspots of one hour", lambda: hotspots(database, Choice(days="weekends", hours="3"))
    yield "streets now", lambda: flow_now(database)
    for name in (BUSIEST, WIDEST):

        def device_view(name=name):
            find_device(database, name), last_status(database, name)
            assert len(read_series(database, latest_states(database, device=name)[0], now - 30 * 86_400, now))
            latest_records(database, Selection(devices=[name]), events_only=True)
            latest_records(database, Selection(devices=[name]))

        yield f"view of {name}, 30 days", device_view
    yield "latest records of the fleet", lambda: latest_records(database, Selection())
    yield "latest events of the fleet", lambda: latest_records(database, Selection(), events_only=True)


def run():
    with tempfile.TemporaryDirectory() as folder:
        location = os.environ.get("FLEET_DB", f"{folder}/fleet.db")
        build(location, records=int(os.environ.get("FLEET_RECORDS", 2_000_000)))
        with Database(location) as database:
            totals = summary(database)
            size = f"{totals.devices:,} devices, {totals.counters['records'] / 1e6:.0f} million records"
            for what, ask in questions(database):
                yield Row(f"{what} ({size})", seconds(ask) * 1000, "ms", target="1,000")
            busiest = find_device(database, BUSIEST).stored
        for command in ("status", "hotspots"):
            yield Row(f"fleet {command}", measure(*ROADSTATE, "fleet", command, "--db", location).wall_s, "s")
        exports = [["export", "--format", name] for name in ("jsonl", "csv", "geojson", "fiware")]
        for words in [*exports, ["hotspots"]]:
            usage = measure(*ROADSTATE, "fleet", *words, "--db", location, "--device", BUSIEST)
            what = f"fleet {' '.join(words)}, one device with {busiest:,} records"
            yield Row(what, usage.wall_s, "s")
            yield Row(f"{what}: peak memory", usage.peak_mb, "MB")
