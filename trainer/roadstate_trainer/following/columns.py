"""One file of trajectories, in any of the known layouts, as rows in metres and seconds."""

import math
import re
from pathlib import Path

import polars as pl

from roadstate_agent.contract.units import KMH_PER
from roadstate_agent.support.errors import UserError
from roadstate_trainer.following.ngsim import read_without_header
from roadstate_trainer.following.options import METRES_PER
from roadstate_trainer.readers.options import ReadOptions
from roadstate_trainer.readers.tables import SPEED_HEADERS, TIME_HEADERS, Table, plain, read_table

GRAVITY_MS2 = 9.81
SHORTEST_NGSIM_VEHICLE_FT = 6
NGSIM_TICKS_PER_S = {"globaltime": 1000, "frameid": 10}
DECIMALS = 4


def _in_any_unit(names: str, units: str) -> tuple[str, ...]:
    return tuple(f"{name}_{unit}".rstrip("_") for unit in [*units.split(), ""] for name in names.split())


ROLES = {
    "time": (*TIME_HEADERS, "time_s", "global_time", "frame_id"),
    "vehicle": ("vehicle", "vehicle_id", "trajectory_number", "driver", "follower_id"),
    "accel": _in_any_unit("accel acceleration acc v_acc follower_acc", "ms2 ms² mps2 fts2 fts² m ft"),
    "headway": ("headway_s", "time_headway", "time_headway_s", "time_hdwy", "thw"),
    "leader": ("preceding", "preceeding", "preceding_id", "leader", "leader_id"),
    # For a table without a headway.
    "spacing": _in_any_unit("spacing space_headway", "m ft"),
    "leader_position": _in_any_unit("leader_position", "m ft"),
    "position": _in_any_unit("follower_position position", "m ft"),
    "speed": (*(f"follower_{header}" for header in SPEED_HEADERS), *SPEED_HEADERS),
    # NGSIM's own.
    "location": ("location",),
    "frames": ("total_frames",),
    "length": ("v_length",),
}


def read_file(path: Path, options: ReadOptions, length_unit: str | None) -> pl.DataFrame:
    """`headway_s` is null without a leader, and infinite at a standstill."""
    table = read_without_header(path, options)
    if table is None:
        table = read_table(path, ROLES, required=("time", "vehicle", "accel"), options=options)
    is_ngsim = plain(table.header("time")) in NGSIM_TICKS_PER_S
    vehicle = table.text("vehicle")
    table.screen(vehicle, vehicle.is_null(), "vehicle", "names no vehicle")
    rows = pl.DataFrame(
        {
            "id": _whole_number(vehicle) if is_ngsim else vehicle.str.replace(r"^(\d+)\.0$", "$1"),
            "time": _times(table, vehicle).round(3),
            "accel_ms2": _accelerations(table, length_unit).round(DECIMALS),
            "headway_s": _headways(table, length_unit).round(DECIMALS),
        }
    ).with_columns(
        location=table.text("location").fill_null("") if is_ngsim and table.has("location") else pl.lit(""),
        # NGSIM gives a number to another vehicle in each recording; their tracks differ in length.
        frames=_whole_number(table.text("frames")) if table.has("frames") else pl.lit(""),
        reuses_ids=is_ngsim,
    )
    rows = rows.cast(dict.fromkeys(("id", "location", "frames"), pl.Categorical))
    is_placed = vehicle.is_not_null() & rows["time"].is_not_null()
    is_repeat = (
        is_placed
        & ~rows.select(pl.struct("location", "id", "frames", "time").is_first_distinct()).to_series()
    )
    if is_repeat.any():
        table.refuse(
            is_repeat & rows.select(pl.struct(pl.all()).is_first_distinct()).to_series(),
            "time",
            "is this vehicle's time in an earlier row too, with other values; were the times rounded?",
        )
    return rows.filter(is_placed)


def _whole_number(text: pl.Series) -> pl.Series:
    """1,002 and 1002.0 are 1002."""
    return text.str.replace_all(r"[,.' ](\d{3})\b", "$1").str.replace(r"[.,]0+$", "").fill_null("")


def _times(table: Table, vehicle: pl.Series) -> pl.Series:
    if not (ticks := NGSIM_TICKS_PER_S.get(plain(table.header("time")))):
        return table.times(by=vehicle, or_null=True, any_start=True)
    times = table.numbers("time")
    if not (times % 1).sum():  # Ticks are whole; a copy with fractions has been turned into seconds.
        times /= ticks
    return table.screen(times, ~times.is_between(0, 2**32), "time", "is not a time as NGSIM counts it")


def _named_unit(header: str) -> str | None:
    words = re.findall(r"[^\W_]+", header.lower().replace("²", "2"))
    match = re.search(r" (m|ft|feet)( ?p?s ?2)?$", " ".join(words))
    return match and ("m" if match[1] == "m" else "ft")


def _in_metres(table: Table, role: str, given: str | None, below: float | None = None) -> pl.Series:
    header = table.header(role)
    named = _named_unit(header)
    if named and given and named != given:
        raise UserError(f"{table.path}: the column '{header}' is in {named}, but --length-unit is {given}")
    if not (unit := named or given):
        raise UserError(f"{table.path}: the column '{header}' names no unit; give --length-unit m or ft")
    return table.numbers(role, below=below) * METRES_PER[unit]


def _is_in_ngsim_feet(table: Table) -> bool:
    """Copies converted to metres often keep the headers; the vehicles' lengths give them away."""
    if plain(table.header("accel")) != "vacc":
        return False
    if not table.has("length"):
        return table.has("leader")
    is_short = table.numbers("length", below=100) < SHORTEST_NGSIM_VEHICLE_FT
    if is_short.sum() > len(table) / 2:
        raise UserError(
            f"{table.path}: NGSIM is in feet, but most of these vehicles are under "
            f"{SHORTEST_NGSIM_VEHICLE_FT} long, as if in metres; give --length-unit m or ft"
        )
    return True


def _accelerations(table: Table, given: str | None) -> pl.Series:
    values = _in_metres(table, "accel", given or ("ft" if _is_in_ngsim_feet(table) else None), below=100)
    too_hard = values.abs().is_between(GRAVITY_MS2, 5 * GRAVITY_MS2).sum()
    if not given and too_hard > max(0.05 * len(values), 10):
        raise UserError(
            f"{table.path}: {too_hard / len(values):.0%} of the column '{table.header('accel')}' is beyond "
            "1 g, as if it were in feet; mend its header, or confirm the unit with --length-unit"
        )
    return values


def _headways(table: Table, length_unit: str | None) -> pl.Series:
    if table.has("headway") and not {"spacing", "leader_position"} & table.options.columns.keys():
        if _named_unit(table.header("headway")):
            raise UserError(
                f"{table.path}: the column '{table.header('headway')}' is a distance, and a headway is in "
                "seconds; give it as --column spacing=NAME"
            )
        headways = table.numbers("headway", below=1000)
    else:
        spacings = _spacings(table, length_unit)
        speeds_ms = table.speeds_kmh().clip(0).abs() / KMH_PER["ms"]
        headways = spacings / speeds_ms
    has_leader = (headways > 0) & headways.is_not_nan()
    if table.has("leader"):
        has_leader &= ~table.text("leader").str.contains(r"(?i)^(0|-1|nan?|none|null)([.,]0*)?$")
    headway = pl.when(headways >= 9999).then(math.inf).otherwise(headways)  # NGSIM's mark for a standstill.
    return pl.select(pl.when(has_leader).then(headway)).to_series()


def _spacings(table: Table, length_unit: str | None) -> pl.Series:
    if table.has("speed") and table.has("spacing"):
        return _in_metres(table, "spacing", length_unit, below=1000)
    if table.has("speed") and table.has("leader_position") and table.has("position"):
        return _in_metres(table, "leader_position", length_unit) - _in_metres(table, "position", length_unit)
    raise UserError(
        f"{table.path}: no column 'headway_s', nor a speed with a spacing or with both vehicles' positions, "
        f"among: {', '.join(header[:40] for header in table.headers[:30])}; "
        "for seconds, give --column headway=NAME"
    )
