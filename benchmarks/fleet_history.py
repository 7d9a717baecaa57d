"""A simulated city's years of records: their size in the archive, and how soon they give answers.

One day is simulated and counted; the others are copies of it, whose passes take other times.
FLEET_RECORDS (default 5 million) sets the size, and FLEET_BUSES the fleet: by default, what fills 15 months.
"""

import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Row, measure, seconds
from roadstate_agent.contract.records import format_time
from roadstate_analysis.hotspots.totals import TOTALS, add_totals, pace_class, to_baseline
from roadstate_demo.processes import ROADSTATE
from roadstate_fleet.history import archiving
from roadstate_fleet.hotspots import keeping_up, maps, parts
from roadstate_fleet.queries.records import Selection, records_frame
from roadstate_fleet.store import columns
from roadstate_fleet.store.archive import writing
from roadstate_fleet.store.archive.places import place_at
from roadstate_fleet.store.database import Database
from tests.support.fleets import Feed

DAY = 86_400
FIRST_DAY = int(datetime(2025, 3, 1, tzinfo=UTC).timestamp()) // DAY
SPRING_TO_SPRING = 457
A_DAY = 18 * 360  # A record every 10 s, from 05:00 to 23:00.
BUSES_A_ROUTE, BLOCK_M, BLOCKS = 8, 250, 60
LAYOUT = (
    "device journal seq# stream task time valid_for_s# state code# confidence model speed_kmh lat lon "
    "heading# trip basis delay_s# time_ratio route"
)
DUCKDB_COPY = (
    "import duckdb, sys; duckdb.sql(f\"COPY (FROM '{sys.argv[1]}/*/*.parquet') TO '{sys.argv[2]}'\")"
)


def bus_day(number):
    """Up and down a route across a grid of streets, with stops, and with noise in every measured field."""
    route, rng = number // BUSES_A_ROUTE, np.random.default_rng([1, number])
    town = np.random.default_rng([0, route])
    turns = np.repeat(town.choice([1, 1j], BLOCKS // 4), 4) * town.choice([1, 1j, -1, -1j])
    corners = (complex(*town.integers(-30, 30, 2)) + np.cumsum([0, *turns, *-turns[::-1]])) * BLOCK_M
    speed = (np.convolve(rng.normal(0, 7, A_DAY), np.ones(4), "same") + 24).clip(0) * (
        rng.random(A_DAY) > 0.2
    )
    along = (np.cumsum(speed) / 0.36 + rng.uniform(0, 2 * BLOCKS * BLOCK_M)) / BLOCK_M
    place = np.interp(along % (2 * BLOCKS), np.arange(len(corners)), corners)
    heading = 90 - np.degrees(np.angle(np.diff(corners)[along.astype(int) % (2 * BLOCKS)]))
    place += rng.normal(0, 3, (A_DAY, 2)) @ [1, 1j]
    recent = np.convolve(speed, np.ones(12) / 12, "same")
    time = (FIRST_DAY * DAY + 5 * 3600 + number % 10 + 10 * np.arange(A_DAY)) * 1000
    frame = pl.DataFrame(
        {
            "time": time,
            "received": time + rng.integers(50, 400, A_DAY),
            "seq": np.arange(1, A_DAY + 1),
            "code": 1 + (recent < 14) + (recent < 9),
            "confidence": rng.uniform(0.5, 1, A_DAY).round(3),
            "speed_kmh": speed.round(1),
            "lat": (53.3 + place.imag / 111_195).round(6),
            "lon": (-6.3 + place.real / 66_450).round(6),
            "heading": (heading + rng.normal(0, 3, A_DAY)).round() % 360,
            "delay_s": (400 / recent.clip(2) * 3.6 - 70).clip(0).round(),
            "time_ratio": (20 / recent.clip(2)).round(2),
            "trip": along // BLOCKS,
        }
    )
    same = {
        "device": f"bus-{number}",
        "journal": "9f2c41d7",
        "stream": "gps",
        "task": "congestion",
        "layout": LAYOUT,
    }
    same |= {"model": "3b1f0c2a", "basis": "memory", "route": str(route), "valid_for_s": 30}
    frame = frame.with_columns(
        trip=pl.min("time").over("trip").cast(columns.TIME).dt.to_string("%Y%m%dT%H%M%SZ"),
        state=pl.col("code").replace_strict({1: "light", 2: "heavy", 3: "jam"}),
        **{name: pl.lit(value) for name, value in same.items()},
    )
    return pl.concat(
        [columns.SCHEMA.to_frame(), frame.cast({name: columns.SCHEMA[name] for name in frame.columns})],
        how="diagonal",
    )


def archive_directly(database, place, day, frame):
    for _, part in frame.group_by(
        pl.col("seq") * (len(frame) // archiving.RECORDS_PER_FILE + 1) // (A_DAY + 1)
    ):
        shifted = part.with_columns(pl.col("time", "received") + pl.duration(days=day - FIRST_DAY))
        with writing.adding(database, place, day, shifted):
            pass


def fill(database, place, buses, days):
    first = pl.concat(map(bus_day, range(buses)))
    for (name,), its in first.filter(pl.col("seq") == 1).group_by("device"):  # So that the fleet knows them.
        Feed(database).send(name, "state/gps", columns.to_bodies(its)[0].encode())
    maps.remember(database, timezone="UTC")
    archiving.archive(database, place, (FIRST_DAY + 1) * DAY)
    archive_directly(database, place, FIRST_DAY, first.filter(pl.col("seq") > 1))
    counting_s = seconds(lambda: keeping_up.catch_up(database), repeats=1)
    with database.read() as connection:
        totals = add_totals([parts.scan(connection, [parts.TOTALS_KIND, parts.CHANGES], TOTALS).collect()])
    baseline = []
    for day in range(FIRST_DAY + 1, FIRST_DAY + days):
        archive_directly(database, place, day, first)
        factor = pl.lit(np.random.default_rng(day).lognormal(0, 0.15, len(totals)))
        copy = totals.with_columns(
            pl.col("slot") + (day - FIRST_DAY) * DAY, (pl.col("seconds") * factor * 8).round() / 8
        )
        copy = add_totals([copy.with_columns(pace=pace_class(pl.col("seconds"), pl.col("metres")))])
        baseline = [to_baseline([*baseline, copy])] if day % 30 == 0 else [*baseline, copy]
        with database.write() as connection:
            parts.add(connection, parts.TOTALS_KIND, copy, day)
    with database.write() as connection:
        parts.add(connection, parts.BASELINE, to_baseline(baseline))
        parts.add(connection, parts.CHANGES, parts.BY_SERIES.to_frame(), FIRST_DAY)
    parts.LONGEST_WAIT_S, wait_s = 0, parts.LONGEST_WAIT_S
    parts.merge(database)
    parts.LONGEST_WAIT_S = wait_s
    keeping_up.catch_up(database)
    return len(first) / counting_s


def moving(folder):
    """Through the database, as records really come."""
    frame = pl.concat(map(bus_day, range(20)))
    with Database(folder / "moving.db", create=True) as database:
        for (name,), its in frame.group_by("device"):
            batches = (columns.to_bodies(some).str.join(",").item() for some in its.iter_slices(300))
            Feed(database).send(name, "history", *(f"[{batch}]".encode() for batch in batches))
    yield Row("a record in SQLite", (folder / "moving.db").stat().st_size / len(frame), "bytes")
    with Database(folder / "moving.db") as database:
        took_s = seconds(lambda: archiving.archive(database, place_at(folder / "moved"), 2**32), repeats=1)
    yield Row("moving records to the archive", len(frame) / took_s, "a second", more_is_better=True)


def answers(location, archive, buses, days):
    def fleet(*words, **options):
        return measure(
            *ROADSTATE,
            "fleet",
            *words,
            "--db",
            location,
            **{"repeats": 2, "stderr": subprocess.DEVNULL} | options,
        )

    def at(day):
        return format_time((FIRST_DAY + day) * DAY)

    count = buses * days * A_DAY
    size = sum(path.stat().st_size for path in archive.rglob("*.parquet"))
    yield Row(f"an archived record, of {count:,} from {buses} buses", size / count, "bytes", target="25")
    yield Row("the hotspots' totals, for each record", location.stat().st_size / count, "bytes")
    periods = {
        "all time": [],
        "a week": ["--since", at(days // 2), "--until", at(days // 2 + 7), "--hours", "7-9"],
    }
    if days >= SPRING_TO_SPRING:
        periods["spring against spring"] = ["--months", "mar-may", "--change-at", "2026-01-01"]
    for name, words in periods.items():
        usage = fleet("hotspots", *words)
        yield Row(f"`fleet hotspots`, {name}", usage.wall_s, "s", target="2")
        yield Row(f"`fleet hotspots`, {name}: CPU", usage.cpu_s, "s")
    one_day = Selection(
        devices=["bus-0"], since=(FIRST_DAY + days // 2) * DAY, until=(FIRST_DAY + days // 2 + 1) * DAY
    )
    with Database(location) as database:
        assert len(records_frame(database, one_day)) == A_DAY
        yield Row(
            "one vehicle's day, as a frame",
            seconds(lambda: records_frame(database, one_day)),
            "s",
            target="0.5",
        )
    usage = fleet("export", "--device", "bus-0", "--since", at(days // 2), "--until", at(days // 2 + 1))
    yield Row("one vehicle's day, `fleet export` with its start-up", usage.wall_s, "s", target="0.5")
    with (copy := location.with_name("copy.parquet")).open("wb") as out:
        ours = fleet("export", "--format", "parquet", stdout=out, repeats=1)
    assert pl.scan_parquet(copy).select(pl.len()).collect().item() == count
    peer = measure(sys.executable, "-c", DUCKDB_COPY, archive, copy)
    what, name = "`fleet export --format parquet`", "DuckDB copying the files"
    yield Row(what, count / ours.wall_s, "a second", count / peer.wall_s, name, "0.5", more_is_better=True)
    yield Row(f"{what}: CPU", ours.cpu_s, "s", peer.cpu_s, name)
    yield Row(f"{what}: peak memory", ours.peak_mb, "MB", peer.peak_mb, name)
    some_days = min(days, 1 + 1_000_000 // (buses * A_DAY))
    usage = fleet("export", "--until", at(some_days), repeats=1)
    yield Row(
        "`fleet export` as JSON Lines",
        some_days * buses * A_DAY / usage.wall_s,
        "a second",
        more_is_better=True,
    )


def run():
    count = int(os.environ.get("FLEET_RECORDS", 5_000_000))
    buses = int(os.environ.get("FLEET_BUSES", max(round(count / SPRING_TO_SPRING / A_DAY), 16)))
    days = -(-count // (buses * A_DAY))
    days = SPRING_TO_SPRING if abs(days - SPRING_TO_SPRING) < 15 else days
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from moving(folder)
        with Database(folder / "fleet.db", create=True) as database:
            rate = fill(database, place_at(folder / "archive"), buses, days)
        yield Row("counting records into the hotspots, with no map", rate, "a second", more_is_better=True)
        yield from answers(folder / "fleet.db", folder / "archive", buses, days)
