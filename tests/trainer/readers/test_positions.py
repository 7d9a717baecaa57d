"""Position tables, archives of feeds and frames, as the analyses get them."""

import gzip
import io
import json
import math
import random
import tarfile
import zipfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from google.protobuf import json_format

import roadstate
from roadstate_agent.contract.records import format_time
from roadstate_agent.support.errors import UserError
from roadstate_trainer.readers import pieces, rows
from roadstate_trainer.readers.options import ReadOptions
from roadstate_trainer.readers.positions import read_positions, read_snapshot
from tests.support.commands import real_data
from tests.support.journeys import START, journey, nmea
from tests.support.positions import feed, gpx, siri, table

DRIVE = journey((30, 50), (30, 40, 90), (30, 40, 180), (30, 40, 300))
TIMES = [fix.time for fix in DRIVE]
OTHER = [fix._replace(lat=fix.lat + 0.1) for fix in DRIVE]


@pytest.fixture
def read(tmp_path):
    def positions(files, counts=None, **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_positions(ReadOptions(files=(tmp_path,), **options), counts=counts)

    return positions


def snapshots(make, drive=DRIVE):
    return {f"{at:03d}": make([fix._replace(device="bus")], fix.time) for at, fix in enumerate(drive)}


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def protobuf(*arguments):
    return feed(*arguments).SerializeToString()


def nested(fix):
    return {"vehicle": {"timestamp": fix.time, "position": {"latitude": fix.lat, "longitude": fix.lon}}}


@pytest.mark.parametrize(
    "files",
    [
        lambda: {"bus.csv.gz": gzip.compress(table(DRIVE).encode())},
        lambda: {"bus.csv": table(random.Random(1).sample(DRIVE, len(DRIVE)))},
        lambda: {"b.csv": table(DRIVE[:70], device="bus"), "a.csv": table(DRIVE[50:], device="bus")},
        lambda: {"bus.nmea": nmea(DRIVE)},
        lambda: {"bus.gpx": gpx(DRIVE, speeds=False)},
        lambda: {"bus.json": json.dumps(list(map(nested, DRIVE)), indent=1)},
        lambda: {"bus.jsonl": "".join(json.dumps(nested(fix)) + "\n" for fix in DRIVE) + '{"vehicle": {"ti'},
        lambda: snapshots(protobuf) | {"cut.pb": protobuf(DRIVE, START)[:-9], "empty.pb": b""},
        lambda: snapshots(lambda *fixes: json_format.MessageToJson(feed(*fixes)).replace("\n", "\r\n")),
        lambda: {
            "bus.jsonl": "".join(json.dumps(nested(fix) | {"bearing": math.nan}) + "\n" for fix in DRIVE)
        },
        lambda: {"a.csv": table(DRIVE, device="bus").replace(",bus", ",", 1)},
        lambda: {"day.zip": zipped(snapshots(siri))},
        lambda: {"day.tar.gz": tarred({f"{n}.gz": gzip.compress(s) for n, s in snapshots(protobuf).items()})},
    ],
)
def test_every_kind_of_file_gives_the_same_positions(files, read):
    found = read(files())
    assert found["time"].to_list() == TIMES and set(found["device"]) == {"bus"}
    assert found["lat"].to_list() == pytest.approx([fix.lat for fix in DRIVE], abs=1e-5)


@pytest.mark.parametrize("make", [protobuf, siri])
def test_a_snapshot_gives_its_fresh_vehicles_and_counts_the_others(make):
    bus = DRIVE[0]._replace(device="bus", trip="t1", route="14", heading=90)
    odd = [bus._replace(device="old", time=START - 86_400), bus._replace(device="lost", lat=0, lon=0), bus]
    (row,) = read_snapshot(make([bus, *odd], START + 5), counts=(counts := Counter())).rows()
    speed = 50 if make is protobuf else None
    assert row == pytest.approx((START, bus.lat, bus.lon, "bus", "t1", "14", speed, 90), abs=1e-5)
    assert +counts == {"stale": 1, "at 0,0": 1, "repeated": 1}
    assert read_snapshot(make([], START)).is_empty()


def trip_updates():
    message = feed([], START)
    message.entity.add(id="1").trip_update.trip.trip_id = "a"
    return message.SerializeToString()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (trip_updates(), "holds trip updates"),
        (b"<html><body>401</body></html>", "not a GTFS-Realtime or SIRI-VM feed"),
        (b'{"error": "bad key"}', "not a GTFS-Realtime"),
        (b"<Siri><StopMonitoringDelivery/></Siri>", "monitors no vehicles"),
        (b'<!DOCTYPE a [<!ENTITY a "b">]><Siri/>', "entity"),
        (b"", "empty"),
    ],
)
def test_a_wrong_feed_is_named(data, cause):
    with pytest.raises(UserError, match=f"^agency: .*{cause}"):
        read_snapshot(data, "agency")


def test_stale_repeated_zero_and_leaping_fixes_are_counted_and_passed_over(read):
    drive = list(DRIVE)
    drive[5], drive[9] = drive[5]._replace(lat=0, lon=0), drive[9]._replace(time=START + 40 * 365 * 86_400)
    for at in (0, 50, 51, 52):
        drive[at] = drive[at]._replace(lat=drive[at].lat + 0.07)
    found = read({"a.csv": table(drive + drive[20:23])}, counts := Counter())
    assert found["time"].to_list() == [START + at for at in range(120) if at not in (0, 5, 9, 50, 51, 52)]
    assert +counts == {"at 0,0": 1, "stale": 1, "repeated": 3, "with an impossible position": 4}


def test_trips_that_run_at_once_are_tracks_of_their_own_and_a_flickering_trip_is_not(read):
    both = [fix._replace(trip=trip) for trip, drive in (("a", DRIVE), ("b", OTHER)) for fix in drive]
    assert read({"a.csv": table(both)})["track"].to_list() == [0] * 120 + [1] * 120
    flickering = [fix._replace(trip="ab"[at % 2]) for at, fix in enumerate(DRIVE)]
    assert read({"a.csv": table(flickering, device="bus")}).select("time", "track").rows() == [
        (time, 0) for time in TIMES
    ]


def test_a_day_of_service_and_its_seconds_are_a_local_time(read):
    text = "OPD_DATE,ACT_TIME,GPS_LONGITUDE,GPS_LATITUDE\n12DEC2022:00:00:00,90075,-122.8,45.5,\n"
    found = read({"a.csv": text}, timezone="America/Los_Angeles")
    assert found["time"][0] == datetime(2022, 12, 13, 9, 1, 15, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("stamps", "zone"),
    [
        (["2027-01-15T08:00:00Z"], None),
        (["2027-01-15T08:00:00-07:00"], "Etc/GMT+7"),
        (["2027-01-15T08:00:00-06:00", "2027-07-15T08:00:00-05:00"], "America/Chicago"),
    ],
)
def test_the_stamps_of_all_files_show_the_zone(stamps, zone, read):
    files = {f"{at}.csv": f"time,lat,lon\n{stamp},41,-87\n" for at, stamp in enumerate(stamps)}
    assert set(read(files)["zone"]) == {zone}


def test_seconds_without_a_date_need_one(read):
    files = {"a.csv": "time,lat,lon\n28800,41,-87\n"}
    assert read(files, date="2027-01-15")["time"][0] == START
    with pytest.raises(UserError, match=r"line 2, column 'time': '28800' has no real date.*--date"):
        read(files)


def test_elapsed_seconds_in_geojson_are_refused(read):
    point = (
        '{"type": "Feature", "properties": {"time": 5}, "geometry": {"type": "Point", "coordinates": [1, 2]}}'
    )
    with pytest.raises(UserError, match="feature 1: '5' is not a time"):
        read({"a.geojson": f'{{"type": "FeatureCollection", "features": [{point}]}}'})


def swapped(drive, lon=0.0):
    return table(fix._replace(lat=fix.lon + lon, lon=fix.lat) for fix in drive)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", swapped(DRIVE, -80), "look swapped.*--column lat=lon --column lon=lat"),
        ("a.csv", swapped(DRIVE, -116), "look swapped"),
        ("a.csv", swapped(DRIVE), "look swapped, since the vehicles do not go the way that they head"),
        ("a.csv", table(DRIVE + OTHER), "several vehicles.*--column device=NAME"),
        ("a.csv", table(fix._replace(time=fix.time // 60 * 60) for fix in DRIVE), "cuts off the seconds"),
        ("a.csv", table(fix._replace(lat=5e6, lon=4e5) for fix in DRIVE), "is not degrees"),
        ("a.csv", table(fix._replace(lat=0, lon=0) for fix in DRIVE), "no fix has a position"),
        ("a.csv", "time,flow_vph,speed_kmh\n0,900,90\n", "no column 'lat'"),
        ("a.osm", '<?xml version="1.0"?><osm version="0.6"></osm>', "street map"),
        ("a.zip", zipped({"agency.txt": "", "stops.txt": ""}), "GTFS timetable"),
        ("a.pb", trip_updates(), "trip updates"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_wrong_file_is_named_as_such(name, content, cause, read):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read({name: content})


def test_maps_timetables_and_notes_beside_the_positions_are_passed_over(read):
    others = {
        "m.osm": "<osm>",
        "stops.txt": "stop_id,stop_lat\n",
        "notes.tsv": "a\tb\n1\t2\n",
        "none.csv": "",
    }
    assert len(read({"bus.csv": table(DRIVE)} | others)) == len(DRIVE)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_table_read_in_pieces_is_the_table_read_whole(suffix, read, monkeypatch, tmp_path):
    drive = [fix._replace(trip='a,\n"b"') for fix in journey((9000, 50))]
    frame = pl.read_csv(table(drive, device=" 007").encode(), infer_schema=False)
    for row, column, cell in ((10, "lat", "#REF!"), (4000, "time", "never"), (8000, "device", None)):
        frame[row, column] = cell
    getattr(frame, f"write_{suffix.replace('jsonl', 'ndjson')}")(tmp_path / f"a.{suffix}")
    whole = read({})
    monkeypatch.setattr(pieces, "PIECE_LINES", 500)
    monkeypatch.setattr("roadstate_trainer.readers.grid.PIECE_LINES", 500)
    monkeypatch.setattr(rows, "LARGE_ROWS", 10)
    assert read({}).equals(whole) and len(whole) == 8998 and whole["device"][0] == "007"


def typed(change):
    frame = pd.DataFrame([fix[:4] for fix in DRIVE], columns=["time", "speed_kmh", "lat", "lon"])
    frame["time"] = pd.to_datetime(frame["time"], unit="s")
    return change(frame.assign(trip=7))


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.assign(time=f.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")),
        lambda f: f.assign(time=f.time.astype("datetime64[ns]").astype("int64"), trip=7.0),
        lambda f: f.astype({"trip": "category", "lat": "string", "speed_kmh": "Float32"}).set_index("time"),
        lambda f: f.assign(time=f.time.astype(str).astype("category"), heading=float("nan"), route=None),
        lambda f: f.assign(date=f.time.dt.date, time=f.time.dt.time),
        lambda f: f.assign(date=f.time.dt.normalize(), time=f.time - f.time.dt.normalize()),
        lambda f: pd.concat([f, f.head(1).assign(time=pd.NaT)]),
        lambda f: pl.from_pandas(f).cast({"trip": pl.UInt8, "speed_kmh": pl.Decimal(9, 4)}),
        lambda f: pl.from_pandas(f).with_columns(
            date=pl.col("time").dt.date(), time=pl.col("time").dt.time()
        ),
        lambda f: pl.from_pandas(f).with_columns(trip=pl.lit("7", pl.Enum(["7"])), other=pl.lit([1, 2])),
    ],
)
def test_a_frame_with_typed_columns_reads_as_text_does(change):
    records = roadstate.replay(typed(change))
    assert records.select(pl.col("time").dt.epoch("s"), "trip", "speed_kmh").rows() == [
        (fix.time, "7", round(fix.speed_kmh, 1)) for fix in DRIVE[::10]
    ]


@pytest.mark.parametrize(
    ("folder", "options", "fixes", "vehicles", "first"),
    [
        ("chicago_shuttle", {}, 56_500, 428, "2011-04-01"),
        ("portland_trimet", {"timezone": "America/Los_Angeles"}, 112_800, 58, "2022-12"),
        ("washington_wmata", {}, 20_700, 31, "2026-02-16"),
        ("buffalo_nfta", {"columns": {"lat": "X", "lon": "Y"}}, 281_600, 272, "2020-07-30"),
        ("austin_capmetro", {"speed_unit": "ms"}, 110_000, 190, "2016-01-17"),
        ("liverpool_14", {}, 1500, 8, "2026-01-26"),
        ("feeds", {}, 5500, 5105, "2017-11-22"),
    ],
)
def test_every_real_fleet_loads(folder, options, fixes, vehicles, first):
    found = read_positions(ReadOptions(files=(Path(real_data(f"transit/{folder}")),), **options))
    assert len(found) == pytest.approx(fixes, abs=100) and found["track"].n_unique() == vehicles
    assert format_time(found["time"].min()).startswith(first)
    assert found.select((pl.col("time").diff().over("track") > 0).all()).item()
