import bz2
import gzip
import lzma
import random
import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import xlsxwriter

from roadstate_agent.support.errors import UserError
from roadstate_trainer.readers import files, pieces
from roadstate_trainer.readers.options import ReadOptions
from roadstate_trainer.readers.tables import SPEED_HEADERS, TIME_HEADERS, one_spelling, read_table

ROLES = {"time": TIME_HEADERS, "speed": SPEED_HEADERS, "flow": ["flow_vph"], "site": ["site"]}
CLEAN = "time,speed_kmh,flow_vph\n2024-03-15T08:30:00Z,76.5,1400\n2024-03-15T20:35:00Z,9.25,950\n"
MORNING = datetime(2024, 3, 15, 8, 30, tzinfo=UTC).timestamp()
ROWS = [(MORNING, 76.5, 1400), (MORNING + 43_500, 9.25, 950)]


@pytest.fixture
def table(tmp_path):
    def read(content, name="t.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, ROLES, required=["time"], options=ReadOptions(**options))

    return read


def rows(table):
    return list(zip(table.times(), table.speeds_kmh(), table.numbers("flow"), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ",").replace("1400", "1.400"),
        CLEAN.replace("1400", '"1,400"'),
        CLEAN.replace("time,speed_kmh,flow_vph", "TIME,Speed (km/h),Flow VPH"),
        "Counts for March, by hand\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN + "time,speed_kmh,flow_vph\nTotal,85.75,2350\n",
        CLEAN.replace("time,", "Date,Time,").replace("15T", "15,"),
        CLEAN.replace("vph\n", "vph\nUTC,km/h,veh/h\n"),
        CLEAN.replace("speed_kmh,flow_vph", "Speed,Flow\nyyyy-mm-dd,[km/h],(veh/h)"),
        CLEAN.replace("1400", '"1,400"').replace("950", "950.0"),
        CLEAN + "\0" * 100,
    ],
)
def test_a_table_saved_another_way_gives_the_same_rows(table, text):
    assert rows(table(text)) == ROWS


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-15 08:30",
        "2024-03-15T09:30:00+01:00",
        "2024-03-15 03:30:00.000 -0500",
        "2024/3/15 8:30:00",
        "15/03/2024 08:30",
        "3/15/24 8:30 AM",
        "15.03.2024 08:30:00",
        "15-Mar-2024 08:30",
        "March 15th, 2024 at 8:30 a.m.",
        "Fri, 15 Mar 2024 08:30:00 GMT",
        "20240315T083000Z",
        "20240315083000",
        "1710491400",
        "1710491400000",
    ],
)
def test_every_spelling_of_a_time_is_the_same_moment(table, spelling):
    assert table(f'time\n"{spelling}"\n').times().to_list() == [MORNING]


def test_random_times_survive_every_unambiguous_format(table):
    noise = random.Random(1)
    moments = [
        datetime(2001, 1, 1, tzinfo=UTC) + timedelta(seconds=noise.randrange(10**9)) for _ in range(200)
    ]
    for spelling in (
        "%d/%m/%Y %H:%M:%S",
        "%m-%d-%y %I:%M:%S %p",
        "%A %d %B %Y %H.%M.%S",
        "%Y.%m.%d %H:%M:%S",
    ):
        text = "time\n" + "\n".join(moment.strftime(spelling) for moment in moments)
        assert table(text).times().to_list() == [moment.timestamp() for moment in moments]


def test_a_spreadsheets_days_are_told_from_seconds_of_the_day(table):
    assert table("time\n45366.3541666667\n45366.3958333333\n").times().to_list() == [MORNING, MORNING + 3600]
    assert table("time\n36000.00\n36000.10\n36000.01\n").times(any_start=True).to_list() == [
        36000,
        36000.1,
        36000.01,
    ]


def test_the_order_of_day_and_month_is_never_guessed(table):
    text = "time\n01/02/2024 08:30\n"
    with pytest.raises(UserError, match=r"line 2, column 'time': '01/02/2024 08:30'.*--date-format"):
        table(text).times()
    for date_format, month in (("%d/%m/%Y", 2), ("%m/%d/%Y %H:%M", 1)):
        assert datetime.fromtimestamp(table(text, date_format=date_format).times()[0], UTC).month == month


@pytest.mark.parametrize("order", [1, -1])
def test_the_hour_that_clocks_repeat_is_two_hours(table, order):
    clocks = ["00:00", "00:30", "01:00", "01:30", "01:00", "01:30", "02:00", "02:30"][::order]
    read = table("site,time\n" + "".join(f"{site},2023-10-29 {c}\n" for site in "ab" for c in clocks))
    start = datetime(2023, 10, 28, 23, tzinfo=UTC).timestamp()
    expected = [start + 1800 * step for step in range(8)][::order] * 2
    assert read.times(zone="Europe/Dublin", by=read.text("site")).to_list() == expected


def test_midnight_ends_the_day_that_it_closes(table):
    text = "date,time\n15/03/2024,Noon\n15/03/2024,Midnight\n16/03/2024,12:06 am\n"
    assert table(text).times().diff().to_list()[1:] == [43_200, 360]


@pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_compressed_tables_are_read_and_a_cut_one_is_named(table, suffix, pack):
    packed = pack.compress(CLEAN.encode())
    assert rows(table(packed, f"t.csv.{suffix}")) == ROWS
    with pytest.raises(UserError, match=rf"t.csv.{suffix}: cannot be read"):
        table(packed[:-12], f"t.csv.{suffix}")


def test_zip_parquet_and_json_lines_give_the_same_rows(table, tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    pl.read_csv(CLEAN.encode(), try_parse_dates=True).write_parquet(tmp_path / "t.parquet")
    pl.read_csv(CLEAN.encode()).write_ndjson(tmp_path / "t.jsonl")
    assert [rows(table(None, name)) for name in ("t.zip", "t.parquet", "t.jsonl")] == [ROWS] * 3


def test_a_workbook_is_read_from_under_its_title_on_any_sheet(table, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as workbook:
        workbook.add_worksheet().write(0, 0, "Notes")
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "March")
        sheet.write_row(2, 1, ["Time", "speed_kmh", "flow_vph"])
        for at, (time, *values) in enumerate(ROWS, 4):
            sheet.write_row(at, 1, [datetime.fromtimestamp(time, UTC).replace(tzinfo=None), *values])
    assert rows(table(None, "t.xlsx")) == ROWS


def test_options_name_columns_and_units(table):
    text = "y,m,d,h,min,v,q\n2024,3,15,8,30,50,1400\n"
    columns = {"time": "y,m,d,h,min", "speed": "V", "flow_vph": "q"}
    assert rows(table(text, columns=columns, speed_unit="mph")) == [(MORNING, 50 * 1.609344, 1400)]
    with pytest.raises(UserError, match="'v' names no unit; give --speed-unit"):
        rows(table(text, columns=columns))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("9.25", "slow"), "line 3, column 'speed_kmh': 'slow' is not a number"),
        ("Title\n\n" + CLEAN.replace("9.25", "inf"), "line 5, column 'speed_kmh': 'inf' is not a number"),
        (CLEAN.replace("9.25", "9,25"), "line 3: more cells than the header's 3"),
        (CLEAN.replace("9.25", '"9,25"'), "line 3, column 'speed_kmh': '9,25' is not a number"),
        ('time,speed_kmh,flow_vph\n1e9,76,"1,400"\n2e9,9,"1,950"\n', "line 2.*decimal or a thousands mark"),
        (CLEAN.replace("03-15T20", "02-30T20"), "line 3, column 'time'.*not a real date"),
        (CLEAN.replace("T20", "T2\u0663"), "line 3, column 'time'.*not a real date"),
        (CLEAN.replace("time", "when"), "no column 'time' among: when, speed_kmh, flow_vph"),
        (CLEAN.replace("flow_vph", "Speed kmh"), "two columns are called"),
        (CLEAN.encode() + b"S\xfcd", "line 4: not UTF-8"),
        (CLEAN.replace("vph\n", "vph\n,mph,\n"), "one unit in its name and another below it"),
        ("time,speed_kmh\n08:30,5\n", "line 2.*has no date; give the day as --date"),
        ("time,speed_kmh\n13/01/2024 8:00,5\n01/14/2024 8:00,5\n", "day and month in either order"),
        ("time,speed_kmh\n", "no rows under the header"),
        ("", "empty"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_place(table, content, message):
    with pytest.raises(UserError, match=f"t.csv.*{message}"):
        rows(table(content))


def test_a_table_over_the_limit_is_refused_without_unpacking_it_all(table, monkeypatch):
    monkeypatch.setattr(pieces, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(UserError, match="over the limit"):
        table(gzip.compress(CLEAN.encode() * 100), "t.csv.gz")


def test_a_folder_gives_its_data_files_once(tmp_path):
    for name in ("b.csv", "sub/a.csv", "README.md", "LICENSE.txt", "~$b.xlsx", ".hidden/c.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in files.find_files([tmp_path, tmp_path / "b.csv"])] == ["b.csv", "a.csv"]


def test_a_few_bad_cells_are_skipped_and_the_first_is_named(table, caplog):
    cells = ["50", "#DIV/0!", "51.5", "", "inf", "5,5", *["52.5"] * 6]
    read = table("time;speed_kmh\n" + "".join(f"{at};{cell}\n" for at, cell in enumerate(cells)))
    assert read.speeds_kmh().to_list() == [50, None, 51.5, None, None, None, *[52.5] * 6]
    (warning,) = caplog.messages
    assert "line 3, column 'speed_kmh': '#DIV/0!'" in warning and "3 such cells of 11" in warning


@pytest.mark.parametrize(
    "good", ["2024-03-15T08:30:00Z", "15/03/2024 08:30", "1710491400000", "45366.3541666667"]
)
@pytest.mark.parametrize("bad", ["", "0", "#N/A", "9999-12-31 00:00:00", "31/02/2024 08:30"])
def test_one_bad_time_harms_only_itself(table, good, bad):
    later = "45366.3958333333" if "." in good else good
    read = table(f"time,site\n{bad},a\n" + f"{good},a\n" * 30 + f"{later},a\n")
    assert read.times(or_null=True).to_list()[:-1] == [None, *[MORNING] * 30]


def test_other_columns_settle_a_thousands_mark(table):
    assert table('time,speed_kmh,flow_vph\n0,76.5,"1,400"\n').numbers("flow")[0] == 1400
    assert table("time\tspeed_kmh\tflow_vph\n0\t76,5\t1.400\n").numbers("flow")[0] == 1400


def test_two_columns_for_one_role_are_both_given_or_refused(table):
    read = table("time,a,b\n0,1,2\n1,3,\n", columns={"flow": "a,b"})
    assert [part.to_list() for part in read.each_numbers("flow")] == [[1, 3], [2, None]]
    with pytest.raises(UserError, match="flow takes one column"):
        read.numbers("flow")


def test_names_that_differ_only_in_case_or_spacing_are_one():
    names = pl.Series(["Main St", "MAIN  ST", None, "Straße", "STRASSE", "Other"])
    assert one_spelling(names).to_list() == ["Main St", "Main St", None, "Straße", "Straße", "Other"]


@pytest.mark.parametrize(
    ("clocks", "minutes"),
    [
        ("00:00 01:00 01:00 02:00", [0, 60, 120, 180]),
        ("00:30 01:10:30 01:10:15 01:50 01:20 02:00", [30, 70.5, 70.25, 110, 140, 180]),
        ("00:30 00:40 01:10 01:20 01:20 01:30", [30, 40, 70, 80, 80, 90]),
        ("00:30 01:00 01:00 01:30 01:30 02:00", [30, 60, 120, 90, 150, 180]),
    ],
)
def test_the_repeated_hour_is_told_from_rows_that_are_doubled_or_a_little_out_of_order(
    table, clocks, minutes
):
    read = table("time\n" + "".join(f"2023-10-29 {clock}\n" for clock in clocks.split()))
    start = datetime(2023, 10, 28, 23, tzinfo=UTC).timestamp()
    assert ((read.times(zone="Europe/Dublin") - start) / 60).to_list() == minutes


def test_local_times_that_repeat_an_hour_need_their_zone(table):
    text = "time\n" + "".join(f"2023-10-29 01:{minute:02d}\n" for minute in [0, 15, 30, 45] * 2)
    with pytest.raises(UserError, match=r"line 6.*goes back an hour.*--timezone"):
        table(text).times()
    assert table(text.replace("10-29", "06-14")).times().n_unique() == 4


def test_times_of_day_are_dated_by_an_option(table):
    assert table("time\n8:30\n", date="2024-03-15").times().to_list() == [MORNING]


@pytest.mark.parametrize("cells", [("0", "1209600"), ("1970-01-01 00:00:00", "1970-01-15 00:00:00")])
def test_elapsed_seconds_are_never_read_as_1970_where_dates_matter(table, cells):
    text = "\n".join(["time", *cells])
    with pytest.raises(UserError, match=r"line 2, column 'time'.*has no real date.*--date"):
        table(text).times()
    assert table(text).times(any_start=True).to_list() == [0, 1_209_600]
    midnight = MORNING - 9.5 * 3600
    dated = table(text, date="2024-03-15", timezone="Europe/Paris").times()
    assert dated.to_list() == [midnight, midnight + 1_209_600]


def test_a_day_of_service_without_dashes_is_a_date(table):
    assert table("date,time\n20240315,30675\n").times().to_list() == [MORNING + 75]
