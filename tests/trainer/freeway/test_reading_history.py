import gzip
import json

import polars as pl
import pytest
import xlsxwriter

from tests.support.commands import refusal, roadstate
from tests.support.stations import replayed, saved, simulated_station, trained

STAMP = pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%SZ")
TABLE = simulated_station(rows=288)


def raw(*words):
    return roadstate("replay", "--task", "freeway", "--raw", *words).records


def written(path, text):
    path.write_text(text)
    return path


def refused(tmp_path, *words):
    return refusal("train", "freeway", *words, "--out", tmp_path / "m.json")


SAVED_AS = {
    "semicolons.csv": lambda path: TABLE.write_csv(path, separator=";", decimal_comma=True),
    "capitals.csv": lambda path: TABLE.rename(str.upper).write_csv(path),
    "dates.csv": lambda path: TABLE.with_columns(STAMP.dt.to_string("%d %b %Y %I:%M %p")).write_csv(path),
    "title.csv": lambda path: path.write_text("Counts, 2026\n\n" + TABLE.write_csv().replace("\n", "\n\n")),
    "backwards.csv": lambda path: TABLE.reverse().write_csv(path),
    "twice.csv": lambda path: pl.concat([TABLE, TABLE]).write_csv(path),
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.write_csv().encode())),
    "typed.parquet": lambda path: TABLE.with_columns(STAMP).write_parquet(path),
    "book.xlsx": lambda path: TABLE.with_columns(STAMP).write_excel(path),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_table_saved_another_way_gives_the_same_model(tmp_path, name):
    SAVED_AS[name](tmp_path / name)
    clean = trained(tmp_path / "a.json", saved(tmp_path / "clean.csv", TABLE))
    assert trained(tmp_path / "b.json", tmp_path / name)["id"] == clean["id"]


def test_options_name_the_columns_and_units_of_any_table(tmp_path):
    text = "day,ending,n,v,occ\n13/04/2026,11:54 pm,50,60,12\n13/04/2026,Midnight,40,50,0.5\n"
    columns = [f"--column={pair}" for pair in ("time=day,ending", "flow=n", "speed=v", "occupancy=occ")]
    path = written(tmp_path / "a.csv", text)
    assert "--flow-unit" in refused(tmp_path, path, *columns, "--speed-unit=mph")
    assert "--speed-unit" in refused(tmp_path, path, *columns, "--flow-unit=count")
    units = ("--speed-unit=mph", "--flow-unit=count", "--time-marks=end", "--timezone=America/Chicago")
    assert raw(path, *columns, *units)[1] == {
        **{"site": "*", "time": "2026-04-14T04:54:00Z", "window_s": 360, "flow_vph": 400},
        **{"speed_kmh": pytest.approx(80.467, abs=1e-3), "occupancy": 0.005},
    }


def test_pems_workbooks_of_one_quantity_each_are_joined_by_station_and_time(tmp_path):
    for at, (header, value) in enumerate(
        {"Flow (Veh/5 Minutes)": 100, "Speed (mph)": 50, "Occupancy (%)": 0.8}.items()
    ):
        with xlsxwriter.Workbook(tmp_path / f"{at}.xlsx") as book:
            data, description = book.add_worksheet(), book.add_worksheet()
            data.write_row(0, 0, ["5 Minutes", header, "# Lane Points", "% Observed"])
            data.write_row(1, 0, ["01/02/2026 00:00", value, 4, 100])
            data.write_row(2, 0, ["01/02/2026 00:05", value, 4, 0])
            description.write_row(13, 1, ["Segment Name", "Mainline VDS 717 - MAIN"])
    seen, imputed = raw(tmp_path)
    assert (seen["site"], seen["time"], seen["flow_vph"]) == ("717", "2026-01-02T08:00:00Z", 1200)
    assert (round(seen["speed_kmh"]), seen["occupancy"], imputed["reason"]) == (80, 0.008, "imputed")


def test_station_5min_needs_no_options(tmp_path):
    rows = [
        "01/02/2026 00:00:00,717,7,5,S,ML,.4,40,100,100,.05,50,10,100,.05,50,1,,,,,0",
        "01/02/2026 00:00:00,718,7,5,S,OR,,10,100,9,,,10,9,,,1,,,,,0",
        "01/02/2026 00:05:00,717,7,5,S,ML,.4,0,0,100,.05,50,0,100,.05,50,0,,,,,0",
    ]
    seen, imputed, ramp = raw(written(tmp_path / "d07.txt", "\n".join(rows)))
    assert (seen["site"], seen["time"], seen["flow_vph"]) == ("717", "2026-01-02T08:00:00Z", 1200)
    assert (round(seen["speed_kmh"]), seen["occupancy"], imputed["reason"]) == (80, 0.05, "imputed")
    assert "speed_kmh" not in ramp


def test_a_tris_report_needs_no_options(tmp_path):
    text = (
        "MIDAS ID, Legacy MIDAS ID, Site Name\nAB12,300,MIDAS site on the M1; Northbound\n\n"
        "Local Date, Local Time, Total Carriageway Flow, Speed Value, Quality Index\n"
        "2026-07-01,08:14:00,500,101.5,15\n2026-07-01,08:28:00,40,99,2\n2026-07-01,08:44:00,,,0\n"
    )
    seen, *thin = raw(written(tmp_path / "report.csv", text))
    assert seen == {
        "site": "300",
        "time": "2026-07-01T07:00:00Z",
        "window_s": 900,
        "flow_vph": 2000,
        "speed_kmh": 101.5,
    }
    assert [window["reason"] for window in thin] == ["too_few_samples"] * 2


def lane_rows(count=800):
    for at in range(count):
        yield f"{at // 120:02}:{at // 2 % 60:02}:{at % 2 * 30:02}", 3 + at // 10 % 9, 55 + at // 10 % 13


def test_station_raw_and_a_capture_of_the_same_samples_give_one_model_without_the_stuck_lane(tmp_path):
    archive = "".join(f"01/02/2026 {t},7,{n},.05,{mph},0,1,0,,,\n" for t, n, mph in lane_rows())
    capture = "".join(f"7,2,{n},{mph},50,0,0,1000,2026-01-02 {t}\n" for t, n, mph in lane_rows())
    archive, capture = written(tmp_path / "raw.txt", archive), written(tmp_path / "feed.txt", capture)
    model, zone = tmp_path / "m.json", "--timezone=America/Los_Angeles"
    assert trained(model, archive)["id"] == trained(model, capture, zone)["id"]
    records = replayed(archive, "--model", model)
    assert records == replayed(capture, "--model", model, zone)
    assert (records[9]["flow_vph"], records[9]["lanes"], records[9]["lanes_ok"]) == (720, 2, 1)
    assert {record["state"] for record in records} == {"free", "steady"}


@pytest.mark.parametrize(
    "text",
    [
        "District 5\r\n\r\n01/02/2026 00:00:30;7;1;0,05;60;;;\r\n",
        '"01/02/2026 00:00:30","7","1",".05","60"\r',
        "2026-01-02 00:00:30, 7, 1, .05, 60\n",
        "\ufeff1/2/2026 0:00:30\t7\t1\t0.05\t60",
    ],
)
def test_station_raw_saved_another_way_gives_the_same_samples(tmp_path, text):
    (sample,) = raw(written(tmp_path / "raw.txt", text))
    assert (sample["site"], sample["time"]) == ("7", "2026-01-02T08:00:30Z")
    assert sample["lanes"] == [{"vehicles": 1, "speed_kmh": pytest.approx(96.56064), "occupancy": 0.05}]


def test_a_bad_cell_in_station_raw_is_named(tmp_path):
    path = written(tmp_path / "raw.txt", "01/02/2026 00:00:00,7,1,.05,60\n01/02/2026 00:00:30,7,1,x,60\n")
    assert "line 2, column 'Lane 1 occupancy': 'x' is not a number" in refused(tmp_path, path)


def test_a_capture_of_another_protocol_replays_with_its_settings(tmp_path):
    lines = "".join(f"2026-01-02T{t}Z,{n},{mph * 2}\n" for t, n, mph in lane_rows(20))
    words = (written(tmp_path / "a.log", lines), "--protocol=csv", "--free-flow-kmh=110", "--station=gate")
    settings = ('--set=columns=["time", "count", "speed_kmh"]', "--set=interval_s=30")
    first, _ = replayed(*words, *settings)
    assert (first["site"], first["flow_vph"], first["speed_kmh"], first["state"]) == (
        "gate",
        360,
        110,
        "free",
    )
    assert "did you mean 'columns'" in refusal("replay", "--task=freeway", *words, "--set=colums=1")


def test_a_wavetronix_capture_is_recognised(tmp_path):
    payloads = [f"{820_000_230 + 30 * at:08X}1{5:08X}{60:04X}{51:04X}{0:012X}" for at in range(20)]
    replies = "".join(f"Z00001XD{text}{sum(text.encode()):04X}~\r\r" for text in payloads)
    records = replayed(written(tmp_path / "a.log", replies), "--free-flow-kmh=100")
    assert (records[1]["flow_vph"], records[1]["speed_kmh"], records[1]["state"]) == (600, 96.6, "free")


def test_sentinels_and_dead_spells_are_left_out_and_counted(tmp_path):
    table = simulated_station().with_row_index()
    faults = [(0, 3, -1, -1), (3, 5, 900, 255), (5, 6, 65535, 90), (6, 8, 900, 0), (8, 9, None, None)]
    faults += [(20, 22, 0, 0), (30, 60, 0, 0), (70, 100, 600, 20)]
    for start, end, flow, speed in faults:
        inside = pl.col("index").is_between(start, end - 1)
        values = {"flow_vph": flow, "speed_kmh": speed, "occupancy": 0}
        table = table.with_columns(pl.when(inside).then(v).otherwise(k).alias(k) for k, v in values.items())
    dirty = trained(tmp_path / "a.json", saved(tmp_path / "a.csv", table))
    assert dirty["left_out"] == {"sentinel": 8, "no_data": 1, "no_hits": 32, "stuck": 30}
    clean = table.filter(~pl.any_horizontal(pl.col("index").is_between(a, b - 1) for a, b, *_ in faults))
    assert dirty["id"] == trained(tmp_path / "b.json", saved(tmp_path / "b.csv", clean))["id"]


def test_a_frozen_detector_turns_unknown_in_a_replay(tmp_path):
    frozen = TABLE.head(60).with_columns(flow_vph=3000, speed_kmh=20, occupancy=0.3)
    records = replayed(saved(tmp_path / "a.csv", frozen), "--free-flow-kmh=100")
    assert [record.get("reason") for record in records] == [None] * 24 + ["stuck"] * 36


def test_unusable_stations_do_not_stop_the_others(tmp_path):
    tables = {
        "good": TABLE,
        "short": TABLE.head(9),
        "counter": TABLE.drop("speed_kmh", "occupancy"),
        "slower": simulated_station(window_s=900, rows=96),
        "lanes": pl.concat([TABLE, simulated_station(rows=288, seed=1)]),
        "empty": TABLE.clear(),
    }
    for site, table in tables.items():
        saved(tmp_path / "in" / f"{site}.csv", table.with_columns(site=pl.lit(site)))
    summary = trained(tmp_path / "m.json", tmp_path / "in")
    assert [station["site"] for station in summary["stations"]] == ["good"]
    reasons = {entry.get("site", "empty"): entry["reason"] for entry in summary["skipped"]}
    causes = {
        "short": "9 usable",
        "counter": "flow only",
        "slower": "900 s",
        "lanes": "repeat",
        "empty": "no rows",
    }
    assert all(cause in reasons[site] for site, cause in causes.items())
    assert len(trained(tmp_path / "m.json", tmp_path / "in", "--window=900")["stations"]) == 2


def test_flow_alone_is_refused_and_with_occupancy_gives_a_speed(tmp_path):
    path = saved(tmp_path / "a.csv", TABLE.drop("speed_kmh"))
    assert "flow only" in refused(tmp_path, path) and "flow only" in refusal("replay", "--task=freeway", path)
    noon = raw(path, "--lanes=3")[144]
    assert noon["speed_estimated"] and noon["speed_kmh"] == pytest.approx(TABLE["speed_kmh"][144], rel=0.01)


def test_two_roads_without_site_names_are_never_mixed(tmp_path):
    for seed, name in enumerate(("east", "west")):
        saved(tmp_path / "in" / f"{name}.csv", simulated_station(seed=seed).drop("site"))
    assert "--site-from" in refused(tmp_path, tmp_path / "in")
    summary = trained(tmp_path / "m.json", tmp_path / "in", "--site-from=file")
    assert [station["site"] for station in summary["stations"]] == ["east", "west"]


def test_rows_add_up_with_each_vehicle_counting_once(tmp_path):
    rows = TABLE.head(3).with_columns(flow_vph=pl.Series([900, 100, 500]), speed_kmh=pl.Series([100, 50, -1]))
    (window,) = raw(saved(tmp_path / "a.csv", rows), "--window=900")
    assert (window["flow_vph"], window["speed_kmh"]) == (500, 95)


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_fleets_records_train_without_events_other_tasks_or_a_mix_of_devices(tmp_path, kind):
    from roadstate_agent.formats import write_records

    records = [
        {"device": "bus", "task": "congestion", "time": TABLE["time"][0], "state": "jam", "speed_kmh": 3}
    ]
    for device, factor in (("pi-1", 1), ("pi-2", 0.6)):
        table = TABLE.with_columns(pl.col("speed_kmh") * factor, site=pl.lit("-a"))
        made = roadstate("replay", "--task=freeway", saved(tmp_path / "a.csv", table)).records
        assert any("event" in record for record in made)
        made[0] |= {"state": "unknown", "reason": "chatter"}
        records += [record | {"device": device} for record in made]
    log, model = tmp_path / f"log.{kind}", tmp_path / "m.json"
    with log.open("w", newline="") as out:
        write_records(records, kind, out)
    one, other = trained(model, log)["stations"]
    assert (one["site"], other["site"], one["rows"], one["left_out"]) == (
        "pi-1/-a",
        "pi-2/-a",
        287,
        {"chatter": 1},
    )
    assert other["free_flow_kmh"] == pytest.approx(0.6 * one["free_flow_kmh"], abs=0.1)
    assert "provisional" not in {
        record["model"] for record in replayed(log, "--model", model, "--from-device=pi-2")
    }
    trained(model, log, "--from-device=pi-2")
    assert list(json.loads(model.read_text())["sites"]) == ["-a"]


def test_an_unreadable_file_is_named_and_stops_the_others_only_if_most_are_so(tmp_path, caplog):
    good = saved(tmp_path / "in" / "good.csv", TABLE)
    (tmp_path / "in" / "cut.csv.gz").write_bytes(gzip.compress(good.read_bytes())[:500])
    summary = trained(tmp_path / "m.json", tmp_path / "in")
    (skipped,) = summary["skipped"]
    assert skipped["file"].endswith("cut.csv.gz") and skipped["reason"].startswith("cannot be read")
    assert len(raw(tmp_path / "in")) == len(TABLE) and caplog.text.count("cut.csv.gz: cannot be read") == 2
    (tmp_path / "in" / "other.xlsx").write_bytes(b"PK")
    assert "cut.csv.gz: cannot be read" in refused(tmp_path, tmp_path / "in")


@pytest.mark.parametrize("large_rows", [1, 20_000])
def test_a_point_in_a_continental_flow_marks_thousands_however_long_the_table(
    tmp_path, monkeypatch, large_rows
):
    monkeypatch.setattr("roadstate_trainer.readers.rows.LARGE_ROWS", large_rows)
    path = tmp_path / "a.csv"
    path.write_text("time;flow_vph;speed_kmh\n2026-01-12 08:00;950;99,5\n2026-01-12 08:05;1.200;98,5\n")
    assert [record["flow_vph"] for record in replayed(path)] == [950, 1200]
