"""The road memory and the first drive, on real buses and on simulated roads.

Chicago's first days were used for tuning, so those from 8 April are reported. Nights are taken to be
free of traffic. With ROADS=26 in the environment, all the simulated test roads are driven before; SUMO then
takes four minutes, and CACHE=FOLDER keeps them.
"""

import itertools
import os
import random
from collections import Counter
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

import roadstate
from benchmarks.harness import Row, Skip, shared
from roadstate_agent.estimators.congestion.features import CONGESTED
from roadstate_agent.estimators.congestion.fix import Fix, distance_m
from roadstate_agent.estimators.congestion.vehicles import Vehicles
from roadstate_trainer.congestion.drives import read_drives
from roadstate_trainer.congestion.samples import CLASS_OF, take_samples
from roadstate_trainer.congestion.scores import score
from roadstate_trainer.readers.options import ReadOptions

CHICAGO = ZoneInfo("America/Chicago")
REPORTED_FROM = datetime(2011, 4, 8, tzinfo=CHICAGO).timestamp()
JAM_M, JAM_FACTOR = 600, 4
HISTORY_PASSES = 20
CITIES = {
    "Portland": (
        "portland_trimet/breadcrumbs.csv.gz",
        "America/Los_Angeles",
        {"timezone": "America/Los_Angeles"},
    ),
    "Washington": ("washington_wmata", "America/New_York", {}),
    "Buffalo": (
        "buffalo_nfta/positions_20200731.csv.gz",
        "America/New_York",
        {"column": {"lat": "X", "lon": "Y"}},
    ),
}


def shares(what, records, congested="", light=""):
    states = Counter(record["state"] for record in records if record["state"] != "parked")
    yield Row(
        f"{what}: congested",
        100 * sum(map(states.get, CONGESTED, [0, 0])) / states.total(),
        "%",
        target=congested,
    )
    yield Row(
        f"{what}: light", 100 * states["light"] / states.total(), "%", target=light, more_is_better=True
    )


def time_of(record):
    return datetime.fromisoformat(record["time"])


def is_night(record, zone):
    return not 5 <= time_of(record).astimezone(zone).hour < 21


def chicago():
    path = shared("data/transit/chicago_shuttle/positions.csv.gz")
    for what, options, targets in (
        ("roads learnt", {}, ("≤ 2", "≥ 80")),
        ("roads never seen", {"no_memory": True}, ("≤ 20", "≥ 60")),
    ):
        records = [
            r for r in roadstate.iter_replay(path, **options) if time_of(r).timestamp() >= REPORTED_FROM
        ]
        yield from shares(
            f"Chicago after 21:00, {what}", (r for r in records if is_night(r, CHICAGO)), *targets
        )
    trips = [list(itertools.chain(*drive.fixes)) for drive in read_drives(ReadOptions(files=(path,)))]
    for share, target in ((0.2, "≥ 90"), (0.6, "≥ 80")):
        yield from planted(sorted(filter(None, trips), key=lambda trip: trip[0].time), share, target)


def jam_starts(trips, count=4):
    """Busy places, well apart, that trips pass with room for a jam after them."""
    places = Counter(
        (round(fix.lat, 3), round(fix.lon, 3), round(fix.heading / 90) % 4)
        for trip in trips
        for fix in trip[15:-45:3]
        if fix.heading is not None and fix.lat is not None
    )
    chosen = []
    for (lat, lon, quarter), _ in places.most_common():
        place = Fix(0, 0, lat, lon, 90 * quarter)
        if len(chosen) < count and all(distance_m(place, other) > JAM_M for other in chosen):
            chosen.append(place)
    return chosen


def passes(fix, place):
    is_placed = fix.heading is not None and fix.lat is not None
    return is_placed and round(fix.heading / 90) % 4 * 90 == place.heading and distance_m(fix, place) < 50


def slowed(trip, places):
    """The trip with a jam from the first of the places that it passes, and the jam's times; or None."""
    passing = (at for at, fix in enumerate(trip) if any(passes(fix, place) for place in places))
    if (first := next(passing, None)) is None:
        return None
    fixes, metres, end = trip[: first + 1], 0, None
    for before, fix in itertools.pairwise(trip[first:]):
        factor = JAM_FACTOR if metres < JAM_M else 1
        metres += distance_m(before, fix) or 0
        time = fixes[-1].time + factor * (fix.time - before.time)
        fixes.append(fix._replace(time=time, speed_kmh=fix.speed_kmh and fix.speed_kmh / factor))
        end = time if factor > 1 else end
    return (fixes, trip[first].time, end) if metres >= JAM_M else None


def planted(trips, share, target):
    """The same places jam again and again, so that the memory is tempted to learn them."""
    chance, places, vehicles = random.Random(0), jam_starts(trips), Vehicles()
    found, covered, clearing = [], [], []
    for trip in trips:
        jam = slowed(trip, places) if chance.random() < share else None
        records = vehicles.new_estimator().observe(jam[0] if jam else trip)
        if jam and jam[1] >= REPORTED_FROM:
            said = [(time_of(record).timestamp(), record["state"] in CONGESTED) for record in records]
            inside = [is_congested for time, is_congested in said if jam[1] <= time <= jam[2]]
            found.append(any(inside))
            covered += inside
            if inside[-1]:
                clearing += [
                    time - jam[2] for time, is_congested in said if time > jam[2] and not is_congested
                ][:1]
    what = f"jams planted on {share:.0%} of passes"
    yield Row(
        f"{what}: found, of {len(found)}", 100 * np.mean(found), "%", target=target, more_is_better=True
    )
    yield Row(f"{what}: their records that say so", 100 * np.mean(covered), "%", more_is_better=True)
    yield Row(f"{what}: cleared after, median", float(np.median(clearing)), "s", target="≤ 20")


def other_cities():
    """Nothing here is labelled. The later half of each is reported; Washington has no night."""
    for city, (name, zone, options) in CITIES.items():
        records = sorted(roadstate.iter_replay(shared(f"data/transit/{name}"), **options), key=time_of)
        later = [record for record in records[len(records) // 2 :] if record["state"] != "parked"]
        yield Row(
            f"{city}: judged from memory", 100 * np.mean([r.get("basis") == "memory" for r in later]), "%"
        )
        yield from shares(f"{city}, all day", later)
        if night := [record for record in later if is_night(record, ZoneInfo(zone))]:
            yield from shares(f"{city} after 21:00", night)


def labelled(what, scores, f1, false):
    yield Row(f"{what}: macro-F1", scores["macro_f1"], "", target=f1, more_is_better=True)
    yield Row(f"{what}: false congestion", 100 * scores["false_congestion"], "%", target=false)


def driven_before(count):
    """Six trips of each test road, after 20 passes: half of its quiet road, and half of its rush."""
    try:
        from roadstate_trainer.probes.scenarios import Scenario
    except ModuleNotFoundError:
        raise Skip("SUMO is not installed") from None
    from roadstate_trainer.probes.trips import draw_vehicles, receive

    cache, rng = os.environ.get("CACHE") and Path(os.environ["CACHE"]), np.random.default_rng(0)
    vehicles, tests = Vehicles(), []

    def drive(trace, road, day):
        rows = receive(trace, np.array([road, 10.0]), day * 86_400, rng)
        times = rows["time"].str.to_datetime("%FT%TZ").dt.epoch("s")
        fixes = map(Fix, times, *rows["speed_kmh", "lat", "lon", "heading"], itertools.repeat(str(day)))
        return list(fixes), [CLASS_OF[label] for label in rows["label"]]

    for road in range(count):
        traces = Scenario(2, road).traces(cache or None)
        drawn = draw_vehicles(traces.filter(~pl.col("is_quiet")), rng)
        others = traces.filter(~pl.col("vehicle").is_in([trace["vehicle"][0] for trace in drawn]))
        kinds = [
            [trace for trace in others.filter(is_quiet=each).partition_by("vehicle") if len(trace) > 100]
            for each in (True, False)
        ]
        for day in range(HISTORY_PASSES):
            kind = kinds[day % 2]
            vehicles.new_estimator().observe(drive(kind[rng.integers(len(kind))], road, day)[0])
        tests += [drive(trace, road, HISTORY_PASSES + 6 * road + day) for day, trace in enumerate(drawn)]
    vehicles.memory.learn = lambda *_: None  # The six share a rush, so none may teach another.
    scores = score(take_samples(vehicles.new_estimator(), tests))
    yield from labelled(f"{count} simulated roads, driven before", scores, "≥ 0.80", "≤ 4")


def run():
    yield from chicago()
    yield from labelled(
        "Mafalda", roadstate.evaluate("bundled", shared("data/gps/mafalda/trips.csv")), "≥ 0.53", "≤ 15"
    )
    for name, what in (
        ("train", "62 simulated roads that chose the weights"),
        ("test", "26 simulated roads"),
    ):
        scores = roadstate.evaluate("bundled", shared(f"data/gps/simulated/{name}.csv.gz"), no_memory=True)
        yield from labelled(f"{what}, first drive", scores, "≥ 0.73", "≤ 5")
    yield from other_cities()
    yield from driven_before(int(os.environ.get("ROADS", 1)))
