"""Stored records become totals, through the very code of `roadstate hotspots`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import polars as pl
from sqlalchemy import BigInteger, Connection, func, select

from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import DAY_S
from roadstate_analysis.hotspots.passes import PASSES, REACH_S, find_passes
from roadstate_analysis.hotspots.totals import to_totals
from roadstate_analysis.selection import QUARTER_S
from roadstate_analysis.streets.coverage import Coverage, check_coverage
from roadstate_fleet.hotspots.parts import SERIES
from roadstate_fleet.queries.records import in_one_view, unsorted_frame
from roadstate_fleet.store.archive.tables import archive_days
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.hotspot_tables import DueRow
from roadstate_fleet.store.records import Selection
from roadstate_fleet.store.schema import records, series
from roadstate_trainer.progress import track
from roadstate_trainer.readers.position_checks import checked, placed

if TYPE_CHECKING:
    from roadstate_analysis.streets import Streets

RECORDS_PER_ROUND = 1_000_000
USUAL_STEP_S = 10  # Between a vehicle's records.
TIMES = (2 * DAY_S, 2**33)  # Outside these, a clock was not set, or is centuries out.
READ = ["device", "stream", "site", "event", "time", "seq", "lat", "lon", "trip", "route"]


class Window(NamedTuple):
    """Whole quarter hours of one vehicle, whose totals are to be worked out afresh."""

    series_id: int
    since: int
    until: int


class Seen(NamedTuple):
    """How many of the fixes could be followed, and a few of them."""

    coverage: Coverage
    sample: pl.DataFrame


class Counted(NamedTuple):
    """Totals by series, and the stretches that they are of."""

    totals: pl.DataFrame
    stretches: pl.DataFrame
    passes: pl.DataFrame
    seen: Seen


def everything(database: Database) -> list[DueRow]:
    """Every vehicle's days, in the database and in the archive."""
    vehicles = Selection(task=VEHICLE_TASK).series()
    with database.read() as connection:
        found = [
            DueRow(row.series_id, row.day * DAY_S, (row.day + 1) * DAY_S - 1, row.records)
            for row in connection.execute(select(archive_days).where(archive_days.c.series_id.in_(vehicles)))
        ]
        times = select(func.min(records.c.time), func.max(records.c.time), func.count())
        days = times.group_by((records.c.time / DAY_S).cast(BigInteger))
        for series_id in connection.scalars(vehicles).all():
            found += (
                DueRow(series_id, *row)
                for row in connection.execute(days.where(records.c.series_id == series_id))
            )
    return found


def rounds(due: Iterable[DueRow]) -> Iterator[slice]:
    """Cuts a list, which is in order of time, into what fits in memory."""
    start, size, at = 0, 0.0, -1
    for at, row in enumerate(due):
        weight = max(row.records, min(row.last_time - row.first_time, DAY_S / 24) / USUAL_STEP_S)
        if size and size + weight > RECORDS_PER_ROUND:
            yield slice(start, at)
            start, size = at, 0
        size += weight + REACH_S / USUAL_STEP_S
    if at >= start:
        yield slice(start, at + 1)


def windows_of(due: Iterable[DueRow]) -> list[Window]:
    """All that these records can bear on. One vehicle's windows do not overlap."""
    windows: list[Window] = []
    for row in sorted(due, key=lambda row: (row.series_id, row.first_time)):
        since = math.floor(max(row.first_time - REACH_S, TIMES[0]) / QUARTER_S) * QUARTER_S
        until = math.floor(min(row.last_time + REACH_S, TIMES[1]) / QUARTER_S + 1) * QUARTER_S
        if since >= until:
            continue
        # Nor do the fixes around them, so that all can be given as one history.
        if windows and windows[-1].series_id == row.series_id and since <= windows[-1].until + 2 * REACH_S:
            windows[-1] = windows[-1]._replace(until=max(until, windows[-1].until))
        else:
            windows.append(Window(row.series_id, since, until))
    return windows


def within(frame: pl.DataFrame, windows: list[Window], time: str, margin_s: float = 0) -> pl.DataFrame:
    """The rows whose series and time lie in a window."""
    kind = frame.schema[time]
    bounds = pl.DataFrame(windows, [SERIES, "since", "until"], orient="row")
    bounds = bounds.with_columns((pl.col("since") - margin_s).cast(kind), pl.col("until") + margin_s).sort(
        "since"
    )
    found = frame.sort(time).join_asof(
        bounds, left_on=time, right_on="since", by=SERIES, check_sortedness=False
    )
    return found.filter(pl.col(time) < pl.col("until")).drop("since", "until")


def count(database: Database, windows: list[Window], streets: "Streets | None") -> Counted:
    """The totals of the passes that start in these windows."""
    fixes = _fixes(database, windows).sort(SERIES, "time", "seq")
    fixes = fixes.select(
        "time",
        "lat",
        "lon",
        pl.col("trip", "route").cast(pl.Categorical),
        device=pl.col(SERIES).cast(pl.String).cast(pl.Categorical),
        speed_kmh=pl.lit(None, pl.Float64),
        heading=pl.lit(None, pl.Float64),
        is_named=True,
    )
    fixes = checked(placed(fixes, Counter()), Counter(), refuses=False).drop_nulls("lat")  # As a file's are.
    found = find_passes(fixes, streets)
    seen = Seen(found.coverage, fixes.select("lat", "lon").gather_every(1 + len(fixes) // 1000))
    passes = found.passes.with_columns(pl.col("device").cast(pl.String).cast(pl.Int64).alias(SERIES))
    return Counted(
        within(to_totals(passes, by=[SERIES]), windows, "slot"), found.stretches, found.passes, seen
    )


def count_everything(database: Database, streets: "Streets | None") -> Iterator[Counted]:
    """Each pass of the kept records once, without storing anything."""
    due = sorted(everything(database), key=lambda row: row.first_time)
    done: dict[int, int] = {}
    for part in track(list(rounds(due)), "Counting hotspots"):
        later = (
            one._replace(since=max(one.since, done.get(one.series_id, 0))) for one in windows_of(due[part])
        )
        if windows := [one for one in later if one.since < one.until]:
            done |= {one.series_id: one.until for one in windows}
            yield count(database, windows, streets)


def latest_passes(database: Database, streets: "Streets | None", until: float | None) -> pl.DataFrame:
    """One round's worth, of the newest records that are kept."""
    due = [row for row in everything(database) if row.first_time < (until or TIMES[1])]
    due.sort(key=lambda row: -row.first_time)
    windows = windows_of(due[next(rounds(due), slice(0))])
    return count(database, windows, streets).passes if windows else PASSES.to_frame()


def check(seen: list[Seen], streets: "Streets | None") -> None:
    """Says what share was matched. Refuses if none was, with the likeliest cause."""
    if (coverage := Coverage.total(one.coverage for one in seen)).fixes:
        check_coverage(coverage, pl.concat(one.sample for one in seen), streets)


@in_one_view
def _fixes(connection: Connection, windows: list[Window]) -> pl.DataFrame:
    # Windows of about the same hours are fetched together, as are the vehicles of one day of the archive.
    alike: dict[tuple[int, int], list[Window]] = defaultdict(list)
    for window in windows:
        step_s = 3600 if window.until - window.since <= 3 * 3600 else DAY_S
        alike[window.since // step_s * step_s, -(-window.until // step_s) * step_s].append(window)
    names = select(series.c.id, series.c.device, series.c.stream, series.c.site)
    listed = [tuple(row) for row in connection.execute(names)]
    ids = pl.DataFrame(listed, [SERIES, "device", "stream", "site"], orient="row")
    frames = []
    for some in alike.values():
        since, until = min(one.since for one in some) - REACH_S, max(one.until for one in some) + REACH_S
        selection = Selection(series_ids=[one.series_id for one in some], since=since, until=until)
        rows = unsorted_frame(connection, selection, READ).filter(pl.col("event").is_null())
        rows = rows.with_columns(pl.col("site").fill_null(""), pl.col("time").dt.epoch("ms") / 1000)
        rows = rows.join(ids, ["device", "stream", "site"]).drop("device", "stream", "site", "event")
        frames.append(within(rows, some, "time", REACH_S))
    return pl.concat(frames)
