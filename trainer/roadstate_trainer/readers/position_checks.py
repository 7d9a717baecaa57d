"""Puts a fleet's fixes in order, and passes over those that cannot be right. Whole columns at a time."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from roadstate_agent.contract.geodesy import METRES_PER_DEGREE
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.track import (
    CONFIRMING_FIXES,
    KMH_PER_MS,
    MAX_SPEED_KMH,
    POSITION_ERROR_M,
    ROAD_SPEED_KMH,
)
from roadstate_trainer.readers.ordering import (
    ASTRAY_KMH,
    ASTRAY_S,
    CROWDED_FIXES,
    CROWDED_S,
    CUT_STAMPS,
    LONE_FIXES,
    LONE_S,
    MAX_LONE_SHARE,
    MAX_MISDATED_SHARE,
    MAX_RIVAL_SHARE,
    MIN_EVIDENCE,
    MISDATED_S,
    Untidy,
)

MIN_TURNS = 50  # So often a named vehicle must leap between two trips for these to be two vehicles.
MAX_VEHICLES = 1_000_000
TIME_BITS = 43  # Milliseconds until the year 2100, and one more bit.
CUT_STAMP_M = 1000  # How far apart two fixes may be whose stamps were cut to the same minute.
SAME_S = 0.0009  # Records keep milliseconds.
SAMPLE_ROWS = 50_000

TIME, LAT, LON, SPEED = pl.col("time"), pl.col("lat"), pl.col("lon"), pl.col("speed_kmh")
TRACK, LENGTH = pl.col("track"), pl.col("length")


def placed(rows: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    """Half a position is none, and a logger that writes only zeros has no fix."""
    is_zero = LAT.eq_missing(0) & LON.eq_missing(0)
    is_placed = LAT.is_between(-90, 90) & LON.is_between(-180, 180) & ~is_zero
    counts["at 0,0"] += rows.select(is_zero.sum()).item()
    if rows.select(is_placed.fill_null(False).all()).item():
        return rows
    return rows.with_columns(
        pl.when(is_placed).then(pl.col("lat", "lon")), pl.when(~is_zero | (SPEED > 0)).then(SPEED)
    )


def checked(rows: pl.DataFrame, counts: Counter[str], *, refuses: bool = True) -> pl.DataFrame:
    """One vehicle after another, each in order of time, with a `track` that numbers them.

    Unless it `refuses` fixes that cannot be untangled, it makes the best of them. It empties `rows`.
    """
    rows = _in_tracks(rows)
    is_repeat = (TRACK.diff() == 0) & (TIME.diff() < SAME_S)
    if refuses:
        _refuse_tangles(rows)
        _refuse_cut_stamps(rows, is_repeat)
        _refuse_mirrored(rows.head(SAMPLE_ROWS))
    return _without_jumps(_without_lone(_without(rows, is_repeat, counts, "repeated"), counts), counts)


def _refuse_cut_stamps(rows: pl.DataFrame, is_repeat: pl.Expr) -> None:
    differs = pl.any_horizontal(column.ne_missing(column.shift()) for column in (LAT, LON, SPEED))
    different, stamps, step_s = rows.select(
        different=(is_repeat & differs).sum(),
        stamps=pl.len() - is_repeat.sum(),
        step_s=TIME.diff().filter(~is_repeat & (TRACK.diff() == 0)).head(SAMPLE_ROWS).median(),
    ).row(0)
    if different >= max((CROWDED_FIXES - 1) * stamps, MIN_EVIDENCE) and (step_s or CROWDED_S) >= CROWDED_S:
        raise Untidy(f"{CUT_STAMPS}. If they are of several vehicles, give --column device=NAME")


def _runs(rows: pl.DataFrame, begins: pl.Expr, *firsts: str) -> pl.DataFrame:
    """A row for each run of rows: its `start`, its `length`, and its first values."""
    runs = rows.lazy().with_row_index("start").filter(begins.fill_null(True)).select("start", *firsts)
    return runs.with_columns(
        length=pl.col("start").shift(-1, fill_value=len(rows)) - pl.col("start")
    ).collect()


def _rows_of(runs: pl.DataFrame) -> pl.Series:
    places = pl.int_ranges("start", pl.col("start") + pl.col("length"))
    return runs.select(places.explode().drop_nulls()).to_series()


def _without_lone(rows: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    def rare(gap_s: float, is_short: pl.Expr, share: float = MAX_LONE_SHARE) -> pl.Series:
        begins = (pl.col("device") != pl.col("device").shift()) | (TIME.diff().abs() > gap_s)
        is_rare = (LENGTH.filter(is_short).sum() <= share * LENGTH.sum()).over("device")
        return _rows_of(_runs(rows, begins, "device", "speed_kmh").filter(is_short & is_rare))

    lone = rare(LONE_S, LENGTH <= LONE_FIXES).append(rare(ASTRAY_S, (LENGTH == 1) & (SPEED > ASTRAY_KMH)))
    if rows.select(TIME.max() - TIME.min() > MISDATED_S).item():
        lone.append(rare(MISDATED_S, LENGTH == 1, MAX_MISDATED_SHARE))
    is_lone = pl.repeat(False, len(rows), eager=True).scatter(lone.unique().sort(), True)
    return _without(rows, pl.lit(is_lone), counts, "stale")


def _without(rows: pl.DataFrame, is_bad: pl.Expr, counts: Counter[str], name: str) -> pl.DataFrame:
    bad = rows.select(is_bad.fill_null(False)).to_series()
    counts[name] += int(bad.sum())
    return _by_column(rows, lambda column: column.filter(~bad)) if bad.any() else rows


def _in_tracks(rows: pl.DataFrame) -> pl.DataFrame:
    """A track is a vehicle; but where one name has trips that run at the same time, each is a track."""
    order = _order(rows)
    rows = _by_column(rows, lambda column: column.gather(order))
    rows = rows.with_columns(track=pl.col("device").rle_id())
    if len(mixed := _with_trips_at_once(rows)):
        # A row between trips, as when parked, follows the trip before it.
        trip = pl.when(TRACK.is_in(mixed.implode())).then(pl.col("trip").to_physical().forward_fill())
        rows = rows.with_columns(run=trip)
        rows = rows.sort(TRACK, TIME.min().over(TRACK, "run"), "run", maintain_order=True)
        rows = rows.with_columns(track=pl.struct(TRACK, "run").rle_id()).drop("run")
    return rows


def _order(rows: pl.DataFrame) -> pl.Series:
    """By name, then time, then with a position first: as one number, which sorts in a third of the room."""
    codes = rows["device"].unique().sort().to_physical().to_numpy()
    if len(codes) > MAX_VEHICLES:
        raise Untidy(f"over the limit of {MAX_VEHICLES:,} vehicles; is that column the vehicle's name?")
    ranks = np.zeros(codes.max(initial=0) + 1, np.int64)
    ranks[codes] = np.arange(len(codes)) << TIME_BITS
    keys = ranks[rows["device"].to_physical().to_numpy()]
    keys += (
        rows.select(((TIME + DAY_S) * 1000).round().cast(pl.Int64) * 2 + LAT.is_null()).to_series().to_numpy()
    )
    return pl.Series(keys.argsort(kind="stable"), dtype=pl.UInt32)


def _by_column(rows: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """Empties `rows` as it goes, so that ten million fixes are not in memory twice."""
    return pl.DataFrame([change(rows.drop_in_place(name)) for name in rows.columns])


def _with_trips_at_once(rows: pl.DataFrame) -> pl.Series:
    """Two trips at once take turns. A real vehicle's trip may flicker too, but its position then does not."""
    is_change = (pl.col("trip") != pl.col("trip").shift()) & (TRACK.diff() == 0)
    is_apart = ~pl.col("is_named") | _is_leap().fill_null(TIME.diff() == 0)
    changes = rows.lazy().select(TRACK, "trip", TIME, "is_named", keep=is_change & is_apart).filter("keep")
    changes = changes.with_columns(is_return=TIME.diff().over(TRACK, "trip") < LONE_S)
    least = pl.when(pl.col("is_named").first()).then(MIN_TURNS).otherwise(1)
    found = changes.group_by(TRACK).agg(is_mixed=pl.col("is_return").sum() >= least)
    return found.filter("is_mixed").collect()["track"]


def _step() -> tuple[pl.Expr, pl.Expr]:
    """Degrees of latitude east and north of the fix before, in the same track."""
    east = ((LON.diff() + 180) % 360 - 180) * LAT.radians().cos()
    return pl.when(TRACK.diff() == 0).then(east), LAT.diff()


def _metres() -> pl.Expr:
    east, north = _step()
    return (east**2 + north**2).sqrt() * METRES_PER_DEGREE


def _is_leap(top_kmh: float = MAX_SPEED_KMH) -> pl.Expr:
    # A stamp may be cut to the second.
    return _metres() > TIME.diff().clip(1) * (top_kmh / KMH_PER_MS) + POSITION_ERROR_M


def _refuse_tangles(rows: pl.DataFrame) -> None:
    is_leap = _is_leap() & ((TIME % 60 != 0) | (_metres() > CUT_STAMP_M))
    leaps = rows.head(20 * SAMPLE_ROWS).select("device", is_leap=is_leap).group_by("device")
    shares = leaps.agg(count=pl.col("is_leap").sum(), share=pl.col("is_leap").mean())
    tangled = shares.filter(pl.col("count") >= MIN_EVIDENCE, pl.col("share") > MAX_RIVAL_SHARE)
    if len(tangled) and len(tangled) * 2 >= len(shares):
        raise Untidy(
            f"the positions of {tangled['device'].cast(pl.String).min()!r} leap to and fro, like those of "
            "several vehicles or receivers; give --column device=NAME, or a file for each"
        )


def _without_jumps(rows: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    """A few positions that leap away from the longer runs beside them are left out. Their speeds stay."""
    known = rows.select("time", "lat", "lon", "track").with_row_index()
    known = known.drop_nulls("lat") if rows["lat"].has_nulls() else known
    known = known.with_columns(leaps=_is_leap(ROAD_SPEED_KMH))
    if not known["leaps"].any():
        return rows
    leaps, length = pl.col("leaps"), LENGTH
    runs = _runs(known, leaps | (TIME.diff() > LONE_S), "leaps")
    # Null at the start or the end of a drive.
    before = pl.when(leaps).then(length.shift() > length)
    after = pl.when(leaps.shift(-1)).then(length.shift(-1) > length)
    is_odd = (before | after) & before.fill_null(True) & after.fill_null(True)
    jumps = known["index"].gather(_rows_of(runs.filter(is_odd, length <= CONFIRMING_FIXES)))
    counts["with an impossible position"] += len(jumps)
    return rows.with_columns(rows[name].scatter(jumps, None) for name in ("lat", "lon"))


def _refuse_mirrored(rows: pl.DataFrame) -> None:
    """With latitude and longitude swapped, a vehicle that heads north seems to go east."""
    east, north = _step()
    bearing, heading = pl.arctan2(east, north).degrees(), pl.col("heading")
    steps = rows.select(bearing=bearing, heading=heading, metres=_metres(), step_s=TIME.diff())
    steps = steps.filter(pl.col("metres") > 5, pl.col("step_s") <= 60, heading != 0)
    agree, mirrored = steps.select(
        agree=((pl.col("bearing") - heading).radians().cos() > 0.7).mean(),
        mirrored=((90 - pl.col("bearing") - heading).radians().cos() > 0.7).mean(),
    ).row(0)
    # Several headings are asked for, since a logger may write the same one whatever it does.
    if (steps["heading"] // 45).n_unique() >= 3 and len(steps) > 50 and mirrored > 0.7 and agree < 0.5:
        raise Untidy(
            "latitude and longitude look swapped, since the vehicles do not go the way that they head; "
            "give --column lat=NAME --column lon=NAME"
        )
