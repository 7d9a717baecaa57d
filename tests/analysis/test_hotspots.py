import csv
import io
import json
from datetime import UTC

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roadstate
from roadstate_analysis.hotspots.charts import usual_journeys
from roadstate_analysis.hotspots.options import Selection
from roadstate_analysis.hotspots.passes import REACH_S, find_passes
from roadstate_analysis.hotspots.ranking import CHANGE_FIELDS, FIELDS, figures_by, rank
from roadstate_analysis.hotspots.totals import SUMS, add_totals, to_baseline, to_totals
from roadstate_analysis.streets import load_streets, traces
from roadstate_trainer import parallel
from tests.support import commands
from tests.support.streets import EAST_END, MONDAY, buses, degrees, drive, town_ways, write_map

PLANTED_MIN = 2 * 2 * 2  # Two minutes, in two hours, on two days.


@pytest.fixture(params=["map", "gtfs", "neither"])
def streets(request, town, feed):
    return {"map": {"map": town}, "gtfs": {"gtfs": feed}, "neither": {}}[request.param]


@pytest.fixture
def history(tmp_path):
    buses().write_csv(tmp_path / "buses.csv")
    return tmp_path / "buses.csv"


def test_the_worst_row_is_the_named_stretch_with_its_true_times(town):
    worst = roadstate.hotspots(buses(), map=town).row(0, named=True)
    assert [worst[name] for name in FIELDS[:5]] == [1, "High Street", "Mill Lane", "Bridge Road", "eastbound"]
    assert (worst["lat"], worst["lon"]) == pytest.approx(tuple(degrees(750)), abs=1e-5)
    assert [worst[name] for name in FIELDS[7:]] == pytest.approx([300, 12, 30, 30, 150, 40, 8], rel=0.02)


@pytest.mark.parametrize("every_s", [1, 30])
def test_a_jam_ranks_first_and_its_minutes_are_found(streets, every_s):
    rows = roadstate.hotspots(buses(every_s=every_s, noise_m=3), **streets)
    assert rows["lon"][0] == pytest.approx(degrees(750)[1], abs=0.003)
    assert rows["lost_min"].sum() == pytest.approx(PLANTED_MIN, rel=0.1)


def test_choosing_hours_leaves_the_free_time_alone(town):
    whole, peak, late = (
        roadstate.hotspots(buses(), map=town, hours=hours, timezone="Europe/Paris").filter(to="Bridge Road")
        for hours in (None, "8-10", "10-12")
    )
    assert peak["free_s"][0] == whole["free_s"][0]
    assert (peak["passes"][0], peak["delay_s"][0], late["delay_s"][0]) == pytest.approx((4, 120, 0), abs=1)


def test_a_feed_gives_the_time_zone_and_the_names_of_routes(feed):
    both = pl.concat([buses(), buses(device="express", route="rx", delay=lambda day, hour: 0)])
    slow, fast = (roadstate.hotspots(both, gtfs=feed, route=route, hours="8-10") for route in ("14", "rx"))
    assert slow.select("name", "from", "to", "passes").row(0) == (
        "Routes 14, X1",
        "Mill Lane",
        "Bridge Road",
        4,
    )
    assert slow["delay_s"][0] == pytest.approx(120, abs=1) and fast["delay_s"].max() < 1
    with pytest.raises(roadstate.InputError, match="no position is of route '15'"):
        roadstate.hotspots(both, gtfs=feed, route=15)


RESTS = {
    "a layover before the trip": lambda s: [300, (300, s), EAST_END],
    "a wait at the first stop": lambda s: [100, 330, (330, s), EAST_END],
    "a layover after the trip": lambda s: [0, 1400, (1400, s)],
    "a layover before driving back": lambda s: [0, 1400, (1400, s), 0],
    "parking": lambda s: [0, 750, (750, 310 + 5 * s), EAST_END],
    "a crawl out of the depot": lambda s: [0, (0, 90), (200, 70 + s), EAST_END],
}


@pytest.mark.parametrize("rest", RESTS)
def test_rests_lose_nothing(streets, rest):
    waits = enumerate([0, 0, 0, 70, 100, 130, 160, 200, 240, 280])
    trips = [drive(RESTS[rest](wait + 0.1), MONDAY + 7200 * n, seed=n) for n, wait in waits]
    assert roadstate.hotspots(pl.concat(trips), **streets)["lost_min"].sum() < 1


@pytest.mark.parametrize("every_s", [1, 5, 60])
def test_parking_with_a_poor_signal_loses_nothing(streets, every_s):
    parked = drive([0, 590, (590, 1500), EAST_END], MONDAY - 9000, every_s, noise_m=10)
    clear = buses(1, range(12, 18), every_s=every_s, noise_m=5)
    assert (
        roadstate.hotspots(pl.concat([parked, clear.select(parked.columns)]), **streets)["lost_min"].sum() < 1
    )


def test_where_many_park_a_short_wait_is_a_layover_too(town):
    waits = enumerate([0] * 6 + [100, 200, 400, 500, 600])
    trips = [drive([0, 750, (750, wait + 0.1), EAST_END], MONDAY + 3600 * n, seed=n) for n, wait in waits]
    assert roadstate.hotspots(pl.concat(trips), map=town)["lost_min"].sum() < 1


def test_trips_that_end_with_a_brief_halt_do_not_hide_a_jam_of_those_that_go_on(town):
    ending = [[0, 750, (750, 40)]] * 4
    through = [[0, 750, (750, 120 * (n < 3) + 0.1), EAST_END] for n in range(10)]
    trips = [drive(plan, MONDAY + 3600 * n, seed=n) for n, plan in enumerate(ending + through)]
    assert roadstate.hotspots(pl.concat(trips), map=town)["lost_min"][0] == pytest.approx(6, rel=0.05)


def test_standing_in_traffic_is_lost_time_even_if_nothing_is_logged(streets):
    trips = [
        drive([0, 750, (750, 200 * (n < 3) + 0.1), EAST_END], MONDAY + 3600 * n, seed=n) for n in range(10)
    ]
    logged = pl.concat(trips).filter(
        ~(pl.col("time") - MONDAY).mod(3600).is_between(80, 270) | (pl.col("time") > MONDAY + 3 * 3600)
    )
    for fixes in (pl.concat(trips), logged):
        assert roadstate.hotspots(fixes, **streets)["lost_min"][0] == pytest.approx(10, rel=0.05)


def test_a_crawl_is_lost_time_even_if_the_unit_logs_by_distance(streets):
    plans = ([0, 700, (780, 8 + 160 * (n < 3)), EAST_END] for n in range(10))
    fixes = pl.concat(drive(plan, MONDAY + 3600 * n, every_s=1, seed=n) for n, plan in enumerate(plans))
    is_crawling = (pl.col("time") - MONDAY).mod(3600).is_between(71, 237) & (
        pl.col("time") < MONDAY + 3 * 3600
    )
    assert roadstate.hotspots(fixes.filter(~is_crawling), **streets)["lost_min"].sum() == pytest.approx(
        8, rel=0.1
    )


def test_a_change_is_measured_and_only_it_is_called_one(town):
    random = np.random.default_rng(0)
    trips = buses(
        12, (7, 8, 12), lambda day, hour: (hour < 9) * (90 - 60 * (day >= 7)) + random.uniform(0, 15)
    )
    rows = roadstate.hotspots(trips, map=town, change_at="2027-01-11", hours="7-9", timezone="UTC")
    assert rows.columns[:18] == [*FIELDS, *CHANGE_FIELDS]
    assert rows.filter("changed")["to"].to_list() == ["Bridge Road"]
    assert rows["change_low_s"][0] < -60 < rows["change_high_s"][0] < -45


def test_a_feed_that_became_sparser_is_not_taken_at_its_word(town, caplog):
    after = buses(every_s=40).with_columns(pl.col("time") + 7 * 86_400)
    roadstate.hotspots(pl.concat([buses(), after]), map=town, change_at="2027-01-11")
    assert "fixes came every 5 s before and 40 s after" in caplog.text


def test_windows_and_batches_add_up_to_the_whole(streets, monkeypatch):
    laps = []
    for lap in range(25):
        parked_s = 7000 if lap == 9 else 1
        laps += [700, (700, parked_s), (800, 10 + 7 * lap), 1800, 1800 + 300j, 300j, 0, (0, 30 * lap + 1)]
    fixes, prepared = drive([0, *laps]), load_streets(streets.get("map"), streets.get("gtfs"))
    whole, time, windows = to_totals(find_passes(fixes, prepared).passes), pl.col("time"), []
    for since in np.arange(MONDAY, fixes["time"].max(), 3000):
        around = fixes.filter(time.is_between(since - REACH_S, since + 3000 + REACH_S))
        windows.append(to_totals(find_passes(around, prepared, since, since + 3000).passes))
    assert_frame_equal(add_totals(windows), whole, check_exact=True)
    assert_frame_equal(to_baseline(map(to_baseline, windows)), to_baseline(whole), check_exact=True)
    assert add_totals([whole, whole.with_columns(-pl.col(SUMS))]).is_empty()
    monkeypatch.setattr(traces, "FIXES_IN_A_BATCH", 1000)
    assert_frame_equal(to_totals(find_passes(fixes, prepared).passes), whole, check_exact=True)


@pytest.mark.parametrize("chosen", [{}, {"hours": "7-9", "change_at": "2027-01-06"}])
def test_totals_rank_the_same_in_pieces(town, chosen):
    found, selection = find_passes(buses(4), load_streets(town, None)), Selection(**chosen)
    totals = to_totals(found.passes)
    baseline = to_baseline(totals)
    whole = rank(totals, baseline, found.stretches, selection, UTC)
    pieces = totals.iter_slices(50) if chosen else baseline
    assert_frame_equal(rank(pieces, baseline, found.stretches, selection, UTC), whole, check_exact=True)
    assert rank([], baseline, found.stretches, selection, UTC).schema == whole.schema


def test_a_long_quick_pass_among_short_slow_ones_takes_a_true_time():
    short = [(1, MONDAY, 20.0, 100.0, 0, "slow")] * 20
    columns = ["stretch", "time", "seconds", "metres", "stood", "route"]
    passes = pl.DataFrame([*short, (1, MONDAY, 12.0, 400.0, 0, "express")], columns, orient="row")
    totals = to_totals(passes.cast({"stood": pl.Int8}))
    express = figures_by("route", totals, to_baseline(totals), Selection(), UTC).row(0, named=True)
    assert 3.6 * express["length_m"] / express["median_s"] == pytest.approx(120, rel=0.02)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_next_to_no_fixes_give_no_passes(streets, count):
    found = find_passes(buses().head(count), load_streets(streets.get("map"), streets.get("gtfs")))
    assert to_totals(found.passes).is_empty() or count == 2


def test_a_stretch_keeps_its_id_when_the_map_grows_elsewhere(town, tmp_path):
    far = ([-9000, -9000 + 500j], {"highway": "primary", "name": "New Road"})
    grown = write_map(tmp_path / "grown.osm", [far, *town_ways()[::-1]], first_id=-500)
    assert_frame_equal(roadstate.hotspots(buses(), map=town), roadstate.hotspots(buses(), map=grown))


def test_the_formats_hold_the_same_rows(town, history):
    def printed(*words):
        return commands.roadstate("hotspots", history, "--map", town, *words)

    rows = printed().records
    assert rows == roadstate.hotspots(history, map=town).to_dicts()
    assert [row["from"] for row in csv.DictReader(io.StringIO(printed("--format", "csv").out))] == [
        row["from"] for row in rows
    ]
    features = json.loads(printed("--format", "geojson").out)["features"]
    assert [feature["properties"] for feature in features] == rows
    assert np.allclose(features[0]["geometry"]["coordinates"], np.transpose(degrees([600, 900])[::-1]))
    assert "High Street eastbound, from Mill Lane to Bridge Road" in printed("--format", "table").out


def test_a_routes_chart_leaves_out_the_rare_run_to_the_depot():
    journeys = [range(10)] * 9 + [range(20)] + [range(30, 40)] * 10
    rows = [("bus", str(n), one, 60.0 * one, 60.0) for n, some in enumerate(journeys) for one in some]
    passes = pl.DataFrame(rows, ["device", "trip", "stretch", "time", "seconds"], orient="row")
    found = usual_journeys(passes.cast(dict.fromkeys(("device", "trip"), pl.Categorical)))
    assert sorted(one.to_list() for one in found) == [list(range(10)), list(range(30, 40))]


def test_the_report_names_the_worst_stretch_and_keeps_names_as_text(history, tmp_path):
    town = write_map(tmp_path / "town.osm", town_ways(name="<b>Hauptstraße</b> $1, 100%"))
    roadstate.hotspots(history, map=town, report=tmp_path / "r.html", change_at="2027-01-05", timezone="UTC")
    page = (tmp_path / "r.html").read_text()
    assert (
        "is &lt;b&gt;Hauptstraße&lt;/b&gt; $1, 100% eastbound, from Mill Lane to Bridge Road: 8 minutes"
        in page
    )
    assert "Too few days to judge a change" in page and "OpenStreetMap contributors" in page
    assert "Route r14" in page and "<b>" not in page and "http" not in page.replace("http-equiv", "")[:2000]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fixes: fixes.with_columns(lat=pl.col("lat") - 5), "map is of another place"),
        (lambda fixes: fixes.rename({"lat": "lon", "lon": "lat"}), "latitude and longitude are swapped"),
        (lambda fixes: fixes.with_columns(lat=pl.col("lat") + 0.0013), "no trip runs along its streets"),
        (lambda fixes: fixes.gather_every(70), "too sparse"),
    ],
)
def test_positions_that_cannot_be_ranked_are_refused_with_the_cause(town, change, cause):
    with pytest.raises(roadstate.InputError, match=cause):
        roadstate.hotspots(change(buses()), map=town)


def test_an_empty_ranking_says_why(town, history, tmp_path):
    night = commands.roadstate(
        "hotspots", history, "--hours", "1-3", "--timezone", "UTC", "--report", tmp_path / "r.html"
    )
    assert not night.out and "no pass fits the choice of hours 1-3" in night.err
    buses(1, (7, 8)).write_csv(history)
    assert "no stretch was passed 3 times" in commands.roadstate("hotspots", history, "--map", town).err


def test_other_processes_find_the_same_passes(town, monkeypatch):
    monkeypatch.setattr(traces, "FIXES_IN_A_BATCH", 300)
    alone = roadstate.hotspots(buses(), map=town, route="r14")
    monkeypatch.setattr(parallel, "WORTH_PROCESSES_S", 0)
    assert_frame_equal(roadstate.hotspots(buses(), map=town, route="r14"), alone, check_exact=True)


def test_portlands_buses_lose_most_on_the_bus_mall():
    folder = commands.real_data("transit/portland_trimet")
    town = folder / "portland-central-filtered.osm.pbf"
    rows = roadstate.hotspots(folder, map=town, timezone="America/Los_Angeles")
    assert rows["name"].head(8).str.contains("west [56]th Avenue").all()
    assert set(rows.filter(name="Southwest 5th Avenue").head(5)["direction"]) == {"southbound"}
    assert (rows["length_m"] / rows["median_s"]).max() < 100 / 3.6
