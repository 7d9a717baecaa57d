import random
import shutil
import sqlite3

import polars as pl
import pytest

from roadstate_agent.contract.records import format_time
from roadstate_fleet.history import archiving, retention
from roadstate_fleet.hotspots import blocks, counting, keeping_up, maps, parts
from roadstate_fleet.hotspots.options import Choice
from roadstate_fleet.queries import streets as queries
from roadstate_fleet.store.archive.places import place_at
from roadstate_fleet.store.database import Database
from tests.support import streets
from tests.support.commands import refusal, roadstate
from tests.support.fleets import Feed, record
from tests.support.released import unpacked
from tests.support.streets import MONDAY

DAY = 86_400
JAM = ("High Street", "Mill Lane", "Bridge Road")


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return streets.write_town(tmp_path_factory.mktemp("town"))


def records_of(device, **options):
    """One trip crosses midnight."""
    fixes = streets.buses(every_s=10, device=device, **{"hours": (6, 7, 8, 9, 12, 24)} | options)
    fixes = fixes.with_columns(pl.col("time") - 30, pl.col("lat", "lon").round(6)).sort("time")
    return [record(seq, **fix) for seq, fix in enumerate(fixes.rows(named=True), 1)]


def send(feed, records):
    """They arrive when they were made."""
    for day in sorted({one["time"][:10] for one in records}):
        feed.now = pl.Series([day]).str.to_date().dt.epoch("s")[0] + DAY - 1
        feed.history([one for one in records if one["time"].startswith(day)])


def ranked(location, *words):
    return roadstate("fleet", "hotspots", "--db", location, *words).records


def total(rows, name="lost_min"):
    return sum(row[name] for row in rows)


def test_the_rows_are_those_of_the_analysis_however_the_records_arrive(
    feed, database, location, town, tmp_path, monkeypatch
):
    monkeypatch.setattr(counting, "RECORDS_PER_ROUND", 700)
    monkeypatch.setattr(parts, "MOST_CHANGES", 3)
    maps.remember(database, map=town, timezone="Europe/Paris")
    records = records_of("bus-1", days=4) + records_of("bus-2", route="rx", days=4, hours=(7, 13))
    pieces = [
        [one for one in records[at : at + 37] if one["device"] == name]
        for at in range(0, len(records), 37)
        for name in ("bus-1", "bus-2")
    ]
    random.Random(5).shuffle(pieces)
    for number, piece in enumerate(filter(None, pieces)):
        feed.history(piece)
        if number % 6 == 0:
            keeping_up.catch_up(database)
        if number == 10:
            archiving.archive(database, place_at(tmp_path / "archive"), MONDAY + 9 * DAY)
    (export := tmp_path / "export.jsonl").write_text(roadstate("fleet", "export", "--db", location).out)
    for words in (
        [],
        ["--hours", "8-10", "--route", "r14"],
        ["--since", "2027-01-05"],
        ["--change-at", "2027-01-06"],
    ):
        of_file = roadstate("hotspots", export, "--map", town, "--timezone", "Europe/Paris", *words).records
        assert ranked(location, *words) == of_file != []
    worst, *_ = ranked(location)
    assert (worst["name"], worst["from"], worst["to"], worst["lost_min"]) == (
        *JAM,
        pytest.approx(24, rel=0.1),
    )
    assert ranked(location, "--device", "bus-2") == ranked(location, "--route", "rx")
    assert ranked(location, "--limit", "1") == [worst]
    assert ranked(location, "--min-passes", "1000") == []
    assert "did you mean 'r14'" in refusal("fleet", "hotspots", "--db", location, "--route", "r15")


def test_blocks_of_days_change_no_ranking_and_follow_late_records(feed, database, monkeypatch):
    def rankings(*choices):
        return [queries.hotspots(database, Choice(**chosen)).to_dicts() for chosen in choices]

    def ready():
        with database.read() as connection:
            return len(blocks.ready(connection))

    season = {"change_at": "2027-01-16", "timezone": "America/Chicago"}
    others = (
        {"since": "2027-01-05", "timezone": "UTC"},
        {"until": "2027-01-22", "timezone": "Europe/Paris"},
        {"change_at": "2027-01-16T06:30", "timezone": "UTC"},
        {"change_at": "2027-01-16", "timezone": "Asia/Kolkata"},
    )
    earlier = []
    for name, days, choices in (("bus", 20, (season, *others)), ("late", 12, (season,))):
        feed.history(records_of(name, days=days, hours=(6, 7, 8)))
        keeping_up.catch_up(database)
        assert ready() == 0  # So few changes wait for their merge.
        of_days = rankings(*choices)
        with monkeypatch.context() as patch:
            patch.setattr(parts, "MOST_CHANGES", 1)
            keeping_up.catch_up(database)
        assert ready() == 2
        assert rankings(*choices) == of_days and all(of_days) and of_days[0] != earlier
        earlier = of_days[0]


@pytest.fixture
def file_database(tmp_path, empty_file):
    with Database(shutil.copy(empty_file, tmp_path)) as database:
        maps.remember(database, timezone="UTC")
        yield database


@pytest.mark.parametrize("is_archived", [False, True])
def test_totals_outlive_their_records_a_new_zone_and_a_new_map(file_database, town, tmp_path, is_archived):
    database, location, records = file_database, file_database.name, records_of("bus", days=4)
    send(Feed(database), records)
    if is_archived:
        archiving.archive(database, place_at(tmp_path / "archive"), MONDAY + 9 * DAY)
    assert sum(retention.delete_older(database, MONDAY + 2 * DAY, MONDAY + 4 * DAY)) > len(records) / 3
    on_cells = ranked(location)
    assert total(on_cells) == pytest.approx(16, rel=0.15)
    maps.remember(database, timezone="Asia/Tokyo")
    assert ranked(location) == on_cells
    assert (
        ranked(location, "--hours", "15-18") == ranked(location, "--hours", "6-9", "--timezone", "UTC") != []
    )
    on_both = ranked(location, "--map", town)
    of_streets = [row for row in on_both if row["name"] == "High Street"]
    assert (total(on_both), total(of_streets)) == pytest.approx((16, 8), rel=0.15)
    list(retention.delete_older(database, MONDAY + 9 * DAY, MONDAY + 9 * DAY))
    assert roadstate("fleet", "export", "--db", location).out == ""
    assert (ranked(location), ranked(location, "--device", "bus")) == (on_both, [])


def test_deleted_records_leave_no_totals_that_name_their_vehicle(file_database, monkeypatch):
    send(Feed(file_database), records_of("bus"))
    list(retention.delete_older(file_database, MONDAY + 9 * DAY, MONDAY + 9 * DAY))
    monkeypatch.setattr(parts, "LONGEST_WAIT_S", 0)
    list(retention.delete_older(file_database, MONDAY + 9 * DAY, MONDAY + 9 * DAY))
    with file_database.read() as connection:
        assert parts.scan(connection, [parts.SHARES, parts.CHANGES], parts.BY_SERIES).collect().is_empty()
    assert ranked(file_database.name)


def test_another_map_is_only_asked_and_a_wrong_one_is_not_kept(file_database, town, tmp_path):
    location = file_database.name
    send(Feed(file_database), records_of("bus"))
    on_cells = ranked(location)
    ways = [([place + 90_000 for place in line], tags) for line, tags in streets.town_ways()]
    elsewhere = streets.write_map(tmp_path / "elsewhere.osm", ways)
    assert "another place" in refusal("fleet", "hotspots", "--db", location, "--map", elsewhere)
    assert ranked(location) == on_cells
    on_streets = ranked(location, "--map", town)
    on_stops = ranked(location, "--map", "none", "--gtfs", streets.write_feed(tmp_path / "gtfs.zip"))
    assert on_stops != on_streets == ranked(location)
    assert total(on_stops) == pytest.approx(8, rel=0.15)


def test_one_stretch_has_its_hours_and_days_and_its_flow_now(file_database, town):
    maps.remember(file_database, map=town)
    send(Feed(file_database), records_of("bus", hours=(6, 7, 8, 9, 12)))
    keeping_up.catch_up(file_database)
    worst = queries.hotspots(file_database, Choice()).row(0, named=True)
    row, hours, days = queries.stretch(file_database, worst["stretch"], Choice())
    assert row | {"rank": 1} == worst
    assert hours.filter(pl.col("delay_s") > 100)["hour"].to_list() == [7, 8]
    assert days["passes"].to_list() == [5, 5]
    for hour, lost_s in ((8, 120), (9, 0)):
        flow = queries.flow_now(file_database, now=MONDAY + DAY + hour * 3600 + 400)
        its = flow.filter(stretch=worst["stretch"]).row(0, named=True)
        assert its["seconds"] - its["free_s"] == pytest.approx(lost_s, abs=8)
    assert queries.flow_now(file_database, now=MONDAY + 5 * DAY).is_empty()
    roadstate("fleet", "hotspots", "--db", file_database.name, "--report", report := town.with_name("r.html"))
    assert "High Street eastbound, from Mill Lane to Bridge Road" in report.read_text()
    assert queries.routes(file_database) == ["r14"]


def test_the_totals_of_the_first_release_are_kept_and_not_counted_twice(tmp_path):
    """Its vehicles' records are all there, half there, or gone."""
    found = []
    for kept in ("1", "journal_id % 2", "0"):
        (folder := tmp_path / kept).mkdir()
        with sqlite3.connect(location := unpacked(folder) / "fleet.db") as old:
            ((counted, seconds),) = old.execute("SELECT sum(passes), sum(seconds) FROM slots")
            old.execute(f"DELETE FROM records WHERE NOT ({kept})")
        old.close()
        with Database(location) as database:
            keeping_up.catch_up(database)
            with queries.asking(database, Choice()) as question:
                totals = pl.concat(question.totals).collect()
        found.append((totals["passes"].sum(), totals["seconds"].sum()))
    (_, recounted_s), (_, mixed_s), taken_over = found
    assert taken_over == (counted, pytest.approx(seconds, abs=1))
    assert 0.95 * seconds <= mixed_s <= 1.05 * recounted_s
    assert ranked(location)[0]["lost_min"] > 0
    assert ranked(location, "--since", format_time(100 * DAY)) == []


def test_no_record_however_odd_stops_the_counting(file_database, town):
    """Retention waits for the counting, so it would stop too."""
    rng, feed = random.Random(2), Feed(file_database)
    places = [
        (53.3, -6.3),
        (53.3001, -6.299),
        (90, 180),
        (89.9999, -180),
        (-90, 0),
        (0, 0),
        (None, None),
        (1, None),
    ]
    for number in range(12):
        start, step_s = rng.choice([0, MONDAY, MONDAY, 4e9, 2e11]), rng.choice([0, 0.001, 10, 200, 9e4])
        some, records = rng.sample(places, rng.choice([1, 2, 4])), []
        for seq in range(1, rng.choice([2, 3, 40])):
            (lat, lon), names = (
                rng.choice(some),
                {"trip": rng.choice([None, "", "é"]), "route": rng.choice([None, 7, "a"])},
            )
            records.append(
                record(seq, device=f"bus-{number}", time=start + seq * step_s, lat=lat, lon=lon, **names)
            )
        feed.history(records)
        if number % 3 == 2:
            maps.remember(file_database, map=town if number % 2 else maps.NONE)
            keeping_up.catch_up(file_database)
    list(retention.delete_older(file_database, feed.now + 1, feed.now + 1))
    assert roadstate("fleet", "export", "--db", file_database.name).out == ""
