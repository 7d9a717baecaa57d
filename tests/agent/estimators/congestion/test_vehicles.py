import random
import zipfile

import pytest

from roadstate_agent.contract.records import format_time
from roadstate_agent.estimators.congestion.fix import NO_TIME, Fix, distance_m
from roadstate_agent.estimators.congestion.privacy import PrivacyZone
from roadstate_agent.estimators.congestion.stops import Stops
from roadstate_agent.models import load_model
from roadstate_agent.protocols.nmea import Nmea
from roadstate_agent.support.errors import UserError
from tests.support.commands import FakeClock
from tests.support.journeys import LAT, LON, NO_FIX, QUEUE, START, estimator, journey, nmea, states


def records_of(*legs, jitter_m=0.0, **settings):
    return estimator(**settings).observe(journey(*legs, jitter_m=jitter_m))


def after(records, seconds):
    return [record for record in records if record["time"] >= format_time(START + seconds)]


def trips(records):
    return list(dict.fromkeys(record["trip"] for record in records if "trip" in record))


def test_a_drive_gives_a_record_every_ten_seconds_of_gps_time_however_it_arrives():
    fixes, one_by_one = journey((300, 60), *QUEUE), estimator()
    records = estimator().observe(fixes)
    assert [record["time"] for record in records] == [format_time(fix.time) for fix in fixes[::10]]
    assert [record for fix in fixes for record in one_by_one.observe([fix])] == records


@pytest.mark.parametrize("jitter_m", [0, 1.5])
def test_a_parked_vehicle_is_parked_and_goes_quiet(jitter_m):
    resting = after(records_of((300, 50), (3600, 0), jitter_m=jitter_m), 500)
    assert states(resting) == ["parked"] * 11
    assert all(record["valid_for_s"] > 600 and "trip" not in record for record in resting)


@pytest.mark.parametrize("approach", [[(300, 50), (20, 10)], [(305, 110), (15, 0)]])
def test_a_standstill_that_no_queue_explains_is_neither_congestion_nor_free_flow_after_ninety_seconds(
    approach,
):
    records = after(records_of(*approach, (900, 0)), 420)
    assert {record.get("reason", record["state"]) for record in records} == {"standing", "parked"}


@pytest.mark.parametrize("step_s", [1, 5])
@pytest.mark.parametrize("aisles", [[(20, 10, 90)], [(25, 12, 90), (10, 10, 0), (25, 12, 270), (20, 10, 0)]])
def test_turning_into_a_car_park_is_not_congestion(aisles, step_s):
    records = estimator().observe(journey((300, 50), (6, 15), *aisles, (200, 0), jitter_m=0.5)[::step_s])
    assert set(states(records)) == {"light", "unknown", "parked"}


@pytest.mark.parametrize("rest_s", [30, 600])
def test_pulling_away_from_a_parking_place_is_not_congestion(rest_s):
    records = records_of((rest_s, 0), (15, 14), (10, 0), (200, 50))
    assert set(states(records)) - {"parked"} == {"unknown", "light"}


def test_a_trip_that_sets_off_into_a_queue_is_in_a_jam_within_ninety_seconds():
    assert set(states(after(records_of((600, 0), *QUEUE), 690))) == {"jam"}


@pytest.mark.parametrize("past", [[], [(300, 50)]])
@pytest.mark.parametrize(
    "crawl", [QUEUE * 2, [(10, 8), (20, 0)] * 15, *([(450, kmh)] for kmh in (8, 13, 15, 17))]
)
def test_minutes_of_crawling_are_congestion_without_a_break(past, crawl):
    assert set(states(records_of(*past, *crawl))[-33:]) <= {"heavy", "jam"}


@pytest.mark.parametrize("step_s", [1, 10])
@pytest.mark.parametrize("legs", [[(600, 30)], [(600, 120)], [(600, 115), *[(70, 48), (30, 0)] * 6]])
def test_free_driving_is_light_at_any_pace_and_from_a_motorway_into_town(legs, step_s):
    assert set(states(estimator().observe(journey(*legs)[::step_s]))) == {"light"}


def test_a_queue_that_goes_round_a_corner_is_still_a_queue():
    records = records_of((300, 50), *QUEUE, (12, 10, 90), *QUEUE[:4], (600, 0))
    assert set(states(after(records, 450))) == {"jam"}


def test_a_queue_just_round_a_corner_is_found():
    assert states(records_of((300, 50), (6, 15), (12, 10, 90), *QUEUE, (600, 0)))[-65:] == ["jam"] * 65


def test_a_short_crawl_on_a_motorway_is_queue_enough():
    assert states(records_of((300, 110), (30, 50), (25, 20), (15, 8), (600, 0)))[-50:] == ["jam"] * 50


@pytest.mark.parametrize("jitter_m", [0, 1.5])
@pytest.mark.parametrize("queue", [QUEUE, [(90, 12)], [(8, 8), (30, 0)] * 5, [(20, 22), (10, 0)] * 5])
def test_ten_minutes_at_a_standstill_after_a_queue_stay_jam(queue, jitter_m):
    records = records_of((300, 50), *queue, (600, 0), jitter_m=jitter_m)
    assert states(records[-50:]) == ["jam"] * 50
    assert len(trips(records)) == 1


def test_even_after_a_queue_a_vehicle_is_parked_in_the_end():
    assert states(records_of((300, 50), *QUEUE, (1300, 0)))[-1] == "parked"


def test_a_long_red_light_is_not_parking():
    records = records_of((200, 50), (150, 0), (100, 50))
    assert "parked" not in states(records) and len(trips(records)) == 1


@pytest.mark.parametrize("has_position", [True, False])
def test_a_crawl_at_walking_pace_is_not_parking(has_position):
    fixes = [fix if has_position else Fix(*fix[:2]) for fix in journey((100, 50), (1500, 3))]
    assert set(states(after(estimator().observe(fixes), 400))) == {"jam"}


def test_a_vehicle_that_starts_at_rest_is_never_in_a_jam():
    records = records_of((900, 0), jitter_m=1.5)
    assert set(states(records)) == {"unknown", "parked"} and trips(records) == []


def test_jittering_positions_without_a_speed_are_not_movement():
    fixes = Nmea().feed(nmea(journey((1200, 0), jitter_m=2), "GGA"))
    assert max(fix.speed_kmh or 0 for fix in fixes) > 15
    assert set(states(estimator().observe(fixes))) == {"unknown", "parked"}


def test_trips_start_and_end_by_themselves_and_are_named_by_their_start():
    records = records_of((200, 50), (600, 0), (200, 50), (400, NO_FIX), (100, 50))
    first, second, third = trips(records)
    assert (first, third) == ("20270115T080000Z", "20270115T082320Z")
    assert "20270115T081320Z" <= second <= "20270115T081330Z"


def test_a_tunnel_is_unknown_and_does_not_end_the_trip():
    records = records_of((200, 50), (120, NO_FIX), (100, 50))
    tunnel = [record for record in records if record.get("reason") == "no_fix"]
    assert len(tunnel) >= 11 and not any("speed_kmh" in record or "lat" in record for record in tunnel)
    assert len(trips(records)) == 1 and "jam" not in states(records)


def test_a_dropout_of_a_few_seconds_costs_no_record():
    records = records_of((98, 50), (5, NO_FIX), (97, 50))
    assert len(records) == 20 and set(states(after(records, 60))) == {"light"}


def test_a_night_in_a_garage_without_a_fix_is_quiet():
    records = after(records_of((100, 50), (7200, NO_FIX)), 450)
    assert set(states(records)) == {"unknown"} and len(records) < 25


def test_a_fix_that_comes_and_goes_does_not_wake_a_parked_vehicle():
    records = after(records_of((300, 0), *[(30, NO_FIX), (30, 0)] * 30), 300)
    assert set(states(records)) == {"parked"} and len(records) <= 7


def test_a_tables_own_trips_are_kept():
    fixes = [fix._replace(trip=trip) for trip in "ab" for fix in journey((60, 50))]
    assert [record["trip"] for record in estimator().observe(fixes)] == ["a"] * 6 + ["b"] * 6


def test_repeated_and_late_fixes_change_nothing():
    fixes = journey((200, 50))
    stuttered = [fix for at in range(len(fixes)) for fix in (fixes[at], fixes[max(at - 2, 0)], fixes[at])]
    assert estimator().observe(stuttered) == estimator().observe(fixes)


def test_a_new_model_takes_over_in_mid_trip():
    running, fixes = estimator(), journey((200, 50))
    records = running.observe(fixes[:100])
    running.use(load_model(running.bundled_model))
    assert records + running.observe(fixes[100:]) == estimator().observe(fixes)


def test_silence_is_unknown_in_gps_time_although_the_system_clock_is_wrong():
    live = estimator(clock := FakeClock(wall=86_400))
    assert live.observe(journey((61, 50)))[0]["time"] == format_time(START)
    clock.advance(10)
    assert live.tick() == [] and live.problem() is None
    clock.wall_at_start += 1e9
    clock.advance(20)
    (record,) = live.tick()
    assert (record["state"], record["reason"]) == ("unknown", "no_data")
    assert record["time"] == format_time(START + 90)
    assert "sends nothing" in live.problem()


@pytest.mark.parametrize("made_up_time", [NO_TIME, 315_964_800, 3_400_000_000])
def test_the_time_that_a_restarted_receiver_makes_up_is_not_used(made_up_time):
    live = estimator(clock := FakeClock(wall=86_400))
    live.observe(journey((61, 50)))
    clock.advance(30)
    (record,) = live.observe([Fix(made_up_time, None)]) + live.tick()
    assert (record["reason"], record["time"]) == ("no_fix", format_time(START + 90))


def test_before_any_fix_the_system_clock_beats_a_receiver_in_1980():
    (record,) = estimator(FakeClock(wall=START)).observe([Fix(315_964_800, None)])
    assert record["time"] == format_time(START)


def stops_file(tmp_path, places):
    rows = "".join(f'{at},"Main St, north",{lat},{lon}\n' for at, (lat, lon) in enumerate(places))
    (path := tmp_path / "stops.txt").write_text("stop_id,stop_name,stop_lat,stop_lon\n" + rows)
    return path


def halts_of(fixes):
    return list({(fix.lat, fix.lon) for fix in fixes if fix.speed_kmh == 0})


def test_dwelling_at_stops_is_not_congestion(tmp_path):
    fixes = journey((120, 45), *[(60, 0), (16, 40)] * 12)
    assert {"heavy", "jam"} & set(states(estimator().observe(fixes)))
    records = after(estimator(stops=stops_file(tmp_path, halts_of(fixes))).observe(fixes), 60)
    assert set(states(records)) == {"light"}
    assert all(record.get("dwell", False) == (record["speed_kmh"] < 5) for record in records)


def test_a_jam_between_stops_is_still_a_jam(tmp_path):
    fixes = journey((120, 45), (40, 0), (30, 45), *QUEUE * 3)
    stops = stops_file(tmp_path, [fixes[150][2:4], fixes[-200][2:4]])
    assert set(states(estimator(stops=stops).observe(fixes)[-20:])) == {"jam"}


def test_a_layover_at_a_stop_is_parking(tmp_path):
    fixes = journey((120, 45), (600, 0))
    records = after(estimator(stops=stops_file(tmp_path, halts_of(fixes))).observe(fixes), 60)
    assert set(states(records)) == {"light", "parked"}


@pytest.mark.parametrize("centre", [(53.3, -6.25), (-33.9, 151.2), (0, 0), (69.65, 18.96)])
def test_the_index_of_stops_agrees_with_trying_every_one(centre, tmp_path):
    chance = random.Random(1)
    places = [tuple(degrees + chance.uniform(-0.003, 0.003) for degrees in centre) for _ in range(360)]
    stops = Stops(stops_file(tmp_path, places[:60]), 40)
    for place in places[60:]:
        nearest = min(distance_m(Fix(0, 0, *place), Fix(0, 0, *stop)) for stop in places[:60])
        assert abs(nearest - 40) < 1 or stops.is_near(*place) == (nearest < 40)


def test_stops_are_read_from_a_zipped_feed_as_a_spreadsheet_saved_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "gtfs.zip", "w") as feed:
        feed.writestr(
            "stops.txt", "\ufeffStop_Lat;Stop_Lon;location_type\r\n53,3;-6,25;0,0\r\n\r\n;;3\r\n1;1;2,0\r\n"
        )
    stops = Stops(tmp_path / "gtfs.zip", 40)
    assert stops.is_near(53.3, -6.25) and not stops.is_near(1, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("route_id,route_name\n1,x\n", "no columns stop_lat and stop_lon"),
        ("stop_lat,stop_lon\n", "no stops"),
        ("stop_lat,stop_lon\n1,2\n533,2\n", "line 3, column 'stop_lat': '533'"),
        ("stop_name,stop_lat,stop_lon\nPier, 1,53,2\n", "line 2: more cells"),
    ],
)
def test_a_bad_stops_file_is_refused_by_place_and_cause(text, cause, tmp_path):
    (path := tmp_path / "stops.txt").write_text(text)
    with pytest.raises(UserError, match=cause):
        Stops(path, 40)


def test_a_privacy_zone_hides_all_that_could_retrace_the_way_but_not_the_state():
    fixes = journey((200, 0), (200, 50))
    hidden = estimator(privacy_zones=(PrivacyZone(lat=LAT, lon=LON, radius_m=500),)).observe(fixes)
    for private, public in zip(hidden, estimator().observe(fixes), strict=True):
        metres = distance_m(fixes[0], Fix(0, 0, public["lat"], public["lon"]))
        bare = {k: v for k, v in public.items() if k not in ("lat", "lon", "heading", "speed_kmh")}
        assert private in ([bare] if metres <= 500 else [public] if metres > 860 else [bare, public])


def test_a_fix_that_loses_its_position_in_a_privacy_zone_stays_private():
    fixes = [fix._replace(lat=None, lon=None) if at else fix for at, fix in enumerate(journey((30, 30)))]
    records = estimator(privacy_zones=(PrivacyZone(lat=LAT, lon=LON),)).observe(fixes)
    assert len(records) == 3 and not any({"heading", "speed_kmh"} & set(record) for record in records)


@pytest.mark.parametrize("centre", [(53.3, -6.25), (-33.9, 151.2), (0, 0), (69.65, 18.96)])
def test_the_edge_of_a_privacy_zone_is_the_same_for_a_whole_neighbourhood(centre):
    chance = random.Random(1)

    def near(degrees):
        return [each + chance.uniform(-degrees, degrees) for each in centre]

    fixes = [Fix(0, 0, *near(0.008)) for _ in range(400)]
    homes = [PrivacyZone(lat=lat, lon=lon) for lat, lon in (near(0.0006) for _ in range(40))]
    assert len({tuple(map(home.hides, fixes)) for home in homes}) <= 4


def test_crawling_through_the_depot_ends_in_parking_and_not_in_a_long_jam():
    legs = (200, 50), *QUEUE, (100, 0)
    depot = PrivacyZone(lat=journey(*legs)[-1].lat, lon=LON)
    assert states(records_of(*legs, privacy_zones=(depot,)))[-1] == "parked"


@pytest.mark.parametrize("roll", [[(300, 25)], [(20, 50), (15, 25)] * 9])
def test_a_motorway_that_slows_to_a_roll_is_congested_until_it_flows(roll):
    said = states(records_of((200, 100), *roll, (100, 100)))
    assert set(said[30:50]) <= {"heavy", "jam"}
    assert set(said[-7:]) == {"light"}


@pytest.mark.parametrize("between", [[(20, 30, 90)], [(90, 50)], [(30, 0)]])
def test_a_slow_zone_after_a_turn_a_lower_limit_or_a_red_light_is_not_that(between):
    assert set(states(records_of((200, 100), *between, (300, 30)))[-20:]) == {"light"}
