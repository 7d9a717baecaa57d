import json

import numpy as np
import osmium
import polars as pl
import pytest

import roadstate
from roadstate_agent.support.errors import UserError
from roadstate_analysis.streets import load_streets
from roadstate_analysis.streets.backdrop import read_backdrop
from roadstate_analysis.streets.geometry import Lines, Plane, running, share_along
from roadstate_analysis.streets.nearby import nearby
from tests.support import commands
from tests.support.streets import (
    EAST_END,
    MONDAY,
    buses,
    drive,
    feed_tables,
    town_ways,
    write_feed,
    write_map,
)

ZIGZAG = [150, 600, 600 + 300j, 1200 + 300j, 1200, 1650]


def names(fixes, town):
    return roadstate.match(fixes, map=town)["name"].to_list()


@pytest.mark.parametrize("every_s", [1, 10, 40])
def test_each_way_driven_is_a_row_with_its_times_also_between_fixes(town, every_s):
    rows = roadstate.match(drive(ZIGZAG, every_s=every_s, noise_m=3, trip="t"), map=town)
    assert rows.columns[:6] == ["trip", "way", "name", "entered", "left", "length_m"]
    assert rows["way"].to_list() == [1, 5, 2, 7, 1]
    assert rows["length_m"].to_list() == pytest.approx([450, 300, 600, 300, 450], abs=10)
    assert (rows["left"].dt.epoch("ms") / 1000 - MONDAY).to_list() == pytest.approx(
        [45, 75, 135, 165, 210], abs=2
    )
    assert rows["entered"][1:].equals(rows["left"][:-1])


def test_two_minutes_between_fixes_are_followed(town):
    assert names(drive([0, 1500, 1500 + 250j], every_s=120), town) == ["High Street", "Quay Road"]


def test_standing_at_a_junction_enters_no_side_street(town):
    for seed in range(8):
        fixes = drive([100, 600, (600, 200), 1100], every_s=1, noise_m=6, seed=seed)
        rows = roadstate.match(fixes, map=town).filter(pl.col("length_m") > 15)
        assert rows["name"].to_list() == ["High Street"]


@pytest.mark.parametrize(
    ("tags", "is_open"),
    [
        ({}, True),
        ({"oneway": "yes"}, False),
        ({"oneway": "-1"}, True),
        ({"junction": "roundabout"}, False),
        ({"highway": "motorway"}, False),
        ({"oneway": "yes", "oneway:bus": "no"}, True),
        ({"oneway": "yes", "oneway:psv": "no"}, True),
        ({"oneway": "yes", "oneway:bicycle": "no"}, False),
        ({"oneway": "yes", "busway:left": "opposite_lane"}, True),
        ({"oneway": "yes", "lanes:bus:backward": "1"}, True),
        ({"highway": "busway", "access": "no"}, True),
        ({"access": "no"}, False),
        ({"access": "no", "psv": "yes"}, True),
        ({"highway": "pedestrian"}, False),
        ({"highway": "pedestrian", "bus": "designated"}, True),
        ({"highway": "footway"}, False),
    ],
)
def test_a_bus_drives_west_only_where_the_map_lets_it(tmp_path, tags, is_open):
    town = write_map(tmp_path / "town.osm", town_ways(**tags))
    assert ("High Street" in names(drive([1200 + 300j, 1200, 300, 300 + 300j]), town)) == is_open


@pytest.mark.parametrize(
    "fixes",
    [
        drive([0, 400, 450 - 150j, 450 - 900j, 1350 - 900j, 1350 - 150j, 1400, EAST_END]),
        pl.concat([drive([0, 400]), drive([1400, EAST_END], MONDAY + 45)]),
        pl.concat([drive([0, 400]), drive([1400, EAST_END], MONDAY + 240)]),
    ],
    ids=["leaves the map", "jumps", "pauses"],
)
def test_a_trace_is_split_and_not_forced_onto_a_road(town, fixes):
    rows = roadstate.match(fixes, map=town)
    assert rows.select("name", "part").rows() == [("High Street", 1), ("High Street", 2)]
    assert rows["length_m"].to_list() == pytest.approx([400, 400], abs=80)


def test_a_road_that_the_map_lacks_is_not_driven_as_a_zigzag_of_side_streets(tmp_path):
    lanes = [([x - 70j, x + 70j], {"highway": "residential", "name": "Lane"}) for x in range(0, 1000, 75)]
    sides = [([x + y for x in range(0, 1000, 75)], {"highway": "residential"}) for y in (-70j, 70j)]
    town = write_map(tmp_path / "town.osm", lanes + sides)
    rows = roadstate.match(drive([70j, 150 + 70j, 200, 800, 850 + 70j, 975 + 70j]), map=town)
    assert rows["part"].max() > 1 and rows["length_m"].sum() < 600


def test_one_wild_fix_splits_nothing(town):
    fixes = drive([0, EAST_END]).with_columns(pl.col("lat") + 0.0011 * (pl.int_range(pl.len()) == 16))
    assert names(fixes, town) == ["High Street"]


def test_the_command_says_what_share_was_matched(town, tmp_path):
    pl.concat([drive([0, 1000]), drive([5000, 6000], MONDAY + 999)]).write_csv(tmp_path / "bus.csv")
    outcome = commands.roadstate("match", tmp_path / "bus.csv", "--map", town, "--format", "geojson")
    (feature,) = json.loads(outcome.out)["features"]
    assert "matched 50.0% of" in outcome.err
    assert feature["properties"]["entered"] == "2027-01-04T00:00:00.000Z"
    assert len(feature["geometry"]["coordinates"]) > 3
    assert "give --map" in commands.refusal("match", tmp_path / "bus.csv")


def test_stretches_are_of_a_useful_length_whatever_the_ways_are(tmp_path):
    """The street is drawn in 50 m ways, half of them backwards, with lanes at the first 20 joints."""
    street = [
        ([x, x + 50][:: 1 if x % 100 else -1], {"highway": "primary", "name": "A"})
        for x in range(0, 3000, 50)
    ]
    lanes = [([x, x + 80j], {"highway": "residential", "name": f"Lane {x}"}) for x in range(0, 1000, 50)]
    ring = [(list(9000 + 99 * np.exp(2j * np.pi * np.arange(13) / 12).round(9)), {"highway": "primary"})]
    streets = load_streets(write_map(tmp_path / "a.osm", street + lanes + ring), None)
    rows = streets.stretches.with_columns(
        metres=np.diff(streets.stretches["start"], append=streets.links.edges[-1])
    )
    assert rows.filter(name="A")["metres"].is_between(149, 601).all()
    assert rows.filter(name="A")["metres"].sum() == pytest.approx(6000, abs=1)
    assert rows.filter(name="Unnamed road")["metres"].sum() == pytest.approx(2 * 615, abs=2)


def test_a_map_gives_the_same_rows_however_it_was_saved(town, tmp_path):
    lines = town.read_text().splitlines()
    nodes, ways = ([line for line in lines if line.startswith(start)] for start in ("<node", "<way"))
    clipped = '<way id="99"><nd ref="1"/><nd ref="777"/><nd ref="7"/><tag k="highway" v="primary"/></way>'
    (tmp_path / "overpass.osm").write_text("".join([lines[0], *ways, *nodes[::-1], lines[-1]]))
    (tmp_path / "clipped.osm").write_text("".join([lines[0], *nodes, *ways, clipped, lines[-1]]))
    with osmium.SimpleWriter(str(tmp_path / "packed.osm.pbf")) as writer:
        osmium.apply(str(town), writer)
    for other in tmp_path.iterdir():
        assert roadstate.hotspots(buses(), map=other).equals(roadstate.hotspots(buses(), map=town)), other


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.osm.pbf", "<html>", "cannot be read as an OpenStreetMap extract"),
        ("a.csv", "time,lat,lon", "cannot be read as an OpenStreetMap extract"),
        ("a.osm", '<osm version="0.6"><node id="1" lat="1"', "cannot be read"),
        ("a.osm", '<osm version="0.6"><node id="1" lat="1" lon="2"/></osm>', "holds no roads"),
        (
            "a.osm",
            '<osm version="0.6"><way id="1"><nd ref="1"/><tag k="highway" v="road"/></way></osm>',
            "no roads",
        ),
    ],
)
def test_a_wrong_map_is_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        load_streets(tmp_path / name, None)


def test_a_map_is_prepared_once_and_again_if_it_or_the_cache_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    town = write_map(tmp_path / "town.osm", town_ways())
    first = load_streets(town, None)
    (kept,) = tmp_path.glob("roadstate/*")
    written = kept.stat().st_ino
    assert load_streets(town, None).stretches.equals(first.stretches) and kept.stat().st_ino == written
    kept.write_bytes(kept.read_bytes()[:2000])
    assert load_streets(town, None).stretches.equals(first.stretches)
    assert "Low Street" in load_streets(write_map(town, town_ways(name="Low Street")), None).ways["name"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(town))  # No folder can be made there.
    assert "Low Street" in load_streets(town, None).ways["name"]


def edited(table, edit):
    return feed_tables() | {table: edit(feed_tables()[table])}


@pytest.mark.parametrize(
    "tables",
    [
        {f"feed/{name}": lines for name, lines in feed_tables().items()},
        {name: [f"\ufeff{lines[0]}", *lines[:0:-1], ""] for name, lines in feed_tables().items()},
        {name: [line.replace(",", ", ") + "\r" for line in lines] for name, lines in feed_tables().items()},
        {name: lines for name, lines in feed_tables().items() if name not in ("shapes", "agency")},
        edited("stops", lambda lines: [*lines, "hall,A station's hall,,"]),
    ],
    ids=["in a folder", "marked and reversed", "spaced", "without shapes", "with an unplaced stop"],
)
def test_a_feed_gives_the_same_stretches_however_it_was_saved(feed, tmp_path, tables):
    ours, theirs = (
        load_streets(None, path).stretches for path in (feed, write_feed(tmp_path / "f.zip", tables))
    )
    assert theirs.drop("start").equals(ours.drop("start")) and len(ours) == 6


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (edited("stops", lambda lines: []), "stops.txt is missing"),
        (edited("trips", lambda lines: [line.replace(",", ";") for line in lines]), "trips.txt: no column"),
        (edited("stops", lambda lines: [*lines, "9,X,53°,1"]), "stops.txt, line 9: not UTF-8"),
        (edited("shapes", lambda lines: [*lines, "east,533,1,9"]), "shapes.txt, line 5: shape_pt_lat '533'"),
        (edited("stop_times", lambda lines: lines[:2]), "no trip of trips.txt has two stops"),
        (edited("agency", lambda lines: [lines[0], "A,Mars"]), "agency.txt: unknown time zone"),
    ],
)
def test_a_wrong_feed_is_refused_with_the_place_and_cause(tmp_path, tables, cause):
    with pytest.raises(UserError, match=cause):
        load_streets(None, write_feed(tmp_path / "feed.zip", tables, "cp1252"))


def test_a_misplaced_or_missing_stop_is_passed_over(tmp_path, caplog):
    tables = edited("stops", lambda lines: [*lines[:3], "2,Mill Lane,53.4,-6.29", *lines[4:6], lines[7]])
    stretches = load_streets(None, write_feed(tmp_path / "feed.zip", tables)).stretches
    assert stretches["to"].to_list() == ["Church Road", "Bridge Road", "Park Road", "East Gate"]
    assert "passed over 1 stops that stops.txt does not place, such as '5'" in caplog.text


def test_stops_name_the_ends_that_a_map_does_not(feed, tmp_path):
    bare = write_map(tmp_path / "bare.osm", [(line, {"highway": "primary"}) for line, _ in town_ways()])
    worst = roadstate.hotspots(buses(), map=bare, gtfs=feed).select("name", "from", "to").row(0)
    assert worst == ("Unnamed road", "Mill Lane", "Bridge Road")


def test_the_backdrop_has_streets_water_and_parks(feed, tmp_path):
    areas = [
        ([5, 9, 9j, 5], {"natural": "water"}),
        ([5, 9, 9j], {"leisure": "park"}),
        ([5, 9], {"building": "yes"}),
    ]
    lines = read_backdrop(write_map(tmp_path / "a.osm", town_ways()[:1] + areas), None)
    assert lines.select("kind", "name").rows() == [("major", "High Street"), ("water", None)]
    assert read_backdrop(None, feed).schema == lines.schema


@pytest.mark.parametrize(("lat", "lon"), [(53.3, -6.3), (-17, 179.99), (78, 15)])
def test_the_plane_keeps_lengths_and_gives_back_its_degrees(lat, lon):
    lats, lons = np.array([lat, lat + 0.1, lat]), (np.array([lon, lon, lon + 0.02]) + 180) % 360 - 180
    plane = Plane.around(lats, lons)
    points = plane.flatten(lats, lons)
    assert np.abs(points[1:] - points[0]) == pytest.approx(
        [11_119.5, 2223.9 * np.cos(np.radians(lat))], rel=1e-3
    )
    assert np.allclose(plane.degrees(points), [lats, lons], atol=1e-7, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_grid_finds_what_trying_every_line_finds(seed):
    random = np.random.default_rng(seed)
    ends, points = (random.uniform(-600, 600, (count, 2)) @ [1, 1j] for count in (60, 400))
    near = nearby(Lines(ends, running(np.full(30, 2))), points, 50, 20)
    start, end = ends[::2], ends[1::2]
    apart = np.abs(start + share_along(points[:, None], start, end) * (end - start) - points[:, None])
    expected = np.nonzero(apart <= np.minimum(50, apart.min(axis=1, keepdims=True) + 20))
    assert np.array_equal([near.point, near.line], expected)
