"""Real trips in which the truth is known, because a jam or a quicker street was planted in them."""

import itertools
import logging
import os
import tempfile
from datetime import UTC, datetime

import numpy as np
import polars as pl

import roadstate
from benchmarks.harness import Row, shared
from roadstate_agent.contract.geodesy import METRES_PER_DEGREE
from roadstate_analysis.hotspots.options import Ranking
from roadstate_trainer.readers.positions import read_positions

FLEETS = {
    "Chicago": ("chicago_shuttle/positions.csv.gz", "chicago_shuttle/streets.osm.pbf", "America/Chicago"),
    "Portland": (
        "portland_trimet/breadcrumbs.csv.gz",
        "portland_trimet/portland-central-filtered.osm.pbf",
        "America/Los_Angeles",
    ),
}
PLACES = 24
JAM_S, JAMMED_SHARE, JAM_RADIUS_M = 133, 1 / 3, 50
CLEAR_OF_ENDS_M = 200  # Waiting where a trip starts or ends is a layover, and rightly loses nothing.
QUICKER_BY = 0.4
WAYS = {"northbound": 1j, "eastbound": 1, "southbound": -1j, "westbound": -1}
DAY_S = 86_400


def load(name):
    """The trips that touch the map, each as a vehicle of its own, so that delaying one disturbs no other."""
    trips, town, zone = FLEETS[name]
    options = Ranking(files=(shared(f"data/transit/{trips}"),), timezone=zone)
    fixes = read_positions(options, speeds=False).select(
        "time", "lat", "lon", device=pl.struct("track", "trip").rle_id().cast(pl.String)
    )
    town = shared(f"data/transit/{town}")
    return (
        fixes.filter(pl.col("device").is_in(roadstate.match(fixes, map=town)["device"].implode())),
        town,
        zone,
    )


def offsets(frame, row):
    east = (frame["lon"].to_numpy() - row["lon"]) * np.cos(np.radians(row["lat"]))
    return (east + 1j * (frame["lat"].to_numpy() - row["lat"])) * METRES_PER_DEGREE


def metres_through(fixes, row, radius_m):
    """Of the step to each fix: how far it went in the row's direction, if it is near the row's middle."""
    points = offsets(fixes, row)
    steps, is_own = np.diff(points, prepend=0), (fixes["device"] == fixes["device"].shift()).fill_null(False)
    ahead = (steps * np.conj(WAYS[row["direction"]])).real
    return ahead * (is_own.to_numpy() & (np.abs(points - steps / 2) < radius_m))


def delayed(fixes, seconds):
    return (
        fixes.with_columns(more=seconds)
        .with_columns(pl.col("time") + pl.col("more").cum_sum().over("device"))
        .drop("more")
    )


def trips_through(fixes, row):
    away = pl.col("away")
    return (
        fixes.select(
            "device", metres=metres_through(fixes, row, JAM_RADIUS_M), away=np.abs(offsets(fixes, row))
        )
        .group_by("device")
        .agg(pl.col("metres").sum(), away=pl.min_horizontal(away.first(), away.last()))
        .filter(pl.col("metres") > JAM_RADIUS_M, away > CLEAR_OF_ENDS_M)["device"]
        .sort()
    )


def jammed(fixes, row, random):
    """A third of the trips through the place crawl there. Also gives the minutes planted."""
    through, trips = (
        fixes.select("device", metres=metres_through(fixes, row, JAM_RADIUS_M)),
        trips_through(fixes, row),
    )
    chosen = random.choice(trips, round(len(trips) * JAMMED_SHARE), replace=False)
    metres = pl.col("metres").clip(0)
    more = pl.when(pl.col("device").is_in(chosen.tolist())).then(JAM_S * metres / metres.sum().over("device"))
    return delayed(fixes, through.select(more.otherwise(0)).to_series()), len(chosen) * JAM_S / 60


def every(fixes, seconds):
    """The first fix in each so many seconds."""
    return fixes.filter(pl.struct("device", pl.col("time") // seconds).is_first_distinct())


def busiest(fixes, town):
    rows = roadstate.hotspots(fixes, map=town).filter(pl.col("length_m") >= 150)
    rows = rows.sort("passes", "stretch", descending=True).iter_rows(named=True)
    through = (row for row in rows if len(trips_through(fixes, row)) > 0.6 * row["passes"])
    return list(itertools.islice(through, PLACES))


def planted_jams(name, fixes, town):
    places = busiest(fixes, town)
    for how, target, town_or_none, seconds in (
        ("a map", 10, town, 1),
        ("no map", 15, None, 1),
        ("30 s", 20, town, 30),
    ):
        before, firsts, errors = roadstate.hotspots(every(fixes, seconds), map=town_or_none), 0, []
        for seed, place in enumerate(places):
            planted, minutes = jammed(fixes, place, np.random.default_rng(seed))
            after = roadstate.hotspots(every(planted, seconds), map=town_or_none)
            is_first = (
                after["stretch"][0] == place["stretch"]
                if town_or_none
                else abs(offsets(after, place)[0]) < 260
            )
            was, now = (
                rows.filter(np.abs(offsets(rows, place)) < 500)["lost_min"].sum() for rows in (before, after)
            )
            firsts += is_first
            errors.append(100 * abs((now - was) / minutes - 1))
        yield Row(f"{name}, {how}: planted jams that rank first", firsts, f"of {PLACES}", target="all")
        within = sum(error <= target for error in errors)
        yield Row(f"{name}, {how}: minutes found within {target}%", within, f"of {PLACES}", target="all")
        for word, figure in (("mean", np.mean), ("worst", max)):
            yield Row(
                f"{name}, {how}: {word} error of the minutes found", figure(errors), "%", target=f"{target}%"
            )


def shuffled(fixes, zone, random):
    """Each day keeps its clock and its weekday, and moves to a week of its own. Gives the middle, too."""
    local = pl.from_epoch(pl.col("time").min().over("device").cast(pl.Int64)).dt.convert_time_zone(zone)
    day = fixes.select(local.dt.date().to_physical()).to_series()
    days = random.permutation(day.unique().sort())
    monday = int(datetime(2027, 1, 4, tzinfo=UTC).timestamp()) // DAY_S
    moves = {old: (monday + 7 * week + (old + 3) % 7 - old) * DAY_S for week, old in enumerate(days.tolist())}
    offset = (local.dt.base_utc_offset() + local.dt.dst_offset()).dt.total_seconds()
    moved = fixes.with_columns(pl.col("time") + offset + day.replace_strict(moves, return_dtype=pl.Int64))
    return moved, (monday + 7 * (len(days) // 2)) * DAY_S


def planted_changes(name, fixes, town, zone):
    found, others = 0, []
    for seed, place in enumerate(busiest(fixes, town)):
        moved, change = shuffled(fixes, zone, np.random.default_rng(seed))
        is_quicker = (metres_through(moved, place, place["length_m"] / 2) > 0) & (
            moved["time"].to_numpy() >= change
        )
        moved = delayed(moved, -QUICKER_BY * moved["time"].diff().fill_null(0) * is_quicker)
        at = datetime.fromtimestamp(change, UTC).isoformat()
        rows = roadstate.hotspots(moved, map=town, change_at=at, timezone="UTC").drop_nulls("change_low_s")
        found += len(rows.filter("changed", pl.col("change_s") < 0, stretch=place["stretch"]))
        others.append(100 * rows.filter(pl.col("stretch") != place["stretch"])["changed"].mean())
    what = f"{name}, days shuffled, one street {QUICKER_BY:.0%} quicker"
    yield Row(f"{what}: found", found, f"of {PLACES}", target="all")
    yield Row(f"{what}: the most others called changed", max(others), "%", target="5%")


def run():
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for name in FLEETS:
            fixes, town, zone = load(name)
            yield from planted_jams(name, fixes, town)
            yield from planted_changes(name, fixes, town, zone)
