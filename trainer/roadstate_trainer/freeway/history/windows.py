"""The one frame that every kind of history becomes: a row for each station and window."""

from collections.abc import Iterator
from itertools import accumulate, repeat

import polars as pl

from roadstate_agent.estimators.freeway.samples import Window

SCHEMA = pl.Schema(
    {
        "site": pl.String,
        "time": pl.Float64,
        "window_s": pl.Float64,
        "flow": pl.Float64,  # Vehicles an hour.
        "speed": pl.Float64,
        "occupancy": pl.Float64,
        "lanes": pl.Int64,
        "lanes_ok": pl.Int64,
        "speed_estimated": pl.Boolean,
        "reason": pl.String,  # Why the row cannot be trusted.
        "position_km": pl.Float64,  # Rising in the direction of travel.
        "observed": pl.Float64,  # The share of the row that detectors measured, where the agency says.
        "faults": pl.String,  # Where lanes were seen, each with any fault: `1:,2:locked_on`.
        "label": pl.String,
        "count": pl.Float64,  # Stands for the flow until the window's length is known.
        "spacing": pl.Float64,
        "zone": pl.String,
        "device": pl.String,
        "stream": pl.String,
        "direction": pl.String,
        "lane": pl.String,
    }
)
WINDOW_COLUMNS = SCHEMA.names()[:10]  # The fields of the agent's `Window`, in their order.
ROWS_AT_ONCE = 5000
MEASURES = ("flow", "speed", "occupancy", "spacing")
LOCAL_TIME_ZONE_OF_PEMS = "America/Los_Angeles"


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Frames with some of the columns each, as one with all."""
    frame = pl.concat([pl.DataFrame(schema=SCHEMA), *frames], how="diagonal_relaxed").cast(SCHEMA)
    # A station that was still learning its free-flow speed measured as well as any.
    return frame.with_columns(pl.col("reason").replace("learning", None))


def means() -> list[pl.Expr]:
    """Of a group of rows. Each vehicle counts once in the speed."""
    timed = pl.col("flow").filter(pl.col("speed").is_not_null())
    speed = ((pl.col("flow") * pl.col("speed")).sum() / timed.sum()).fill_nan(pl.col("speed").mean())
    return [pl.col("flow", "occupancy", "spacing").mean(), speed.alias("speed")]


def local_times(rows: pl.DataFrame) -> pl.Series:
    """For the rows of one station."""
    utc = pl.Series("local", (rows["time"].to_numpy() * 1000).astype("datetime64[ms]"))
    if (zone := rows["zone"][0]) == "UTC":
        return utc
    return utc.dt.convert_time_zone(zone).dt.replace_time_zone(None)


def each_station(frame: pl.DataFrame) -> list[pl.DataFrame]:
    """Of windows by site. They are views, and take no memory."""
    lengths = frame["site"].rle().struct.field("len").to_list()
    return [
        frame.slice(end - length, length) for end, length in zip(accumulate(lengths), lengths, strict=True)
    ]


def in_batches(rows: pl.DataFrame) -> Iterator[Iterator[Window]]:
    """So that a long history is never all in Python's objects at once."""
    return map(_as_windows, rows.iter_slices(ROWS_AT_ONCE))


def _as_windows(rows: pl.DataFrame) -> Iterator[Window]:
    """Made without a call in Python for each row, which would take as long as judging it."""
    columns = [rows[name] for name in WINDOW_COLUMNS]
    columns[8] = columns[8].fill_null(False)  # `speed_estimated`
    values = zip(
        *(one.to_list() if one.count() else repeat(None) for one in columns), repeat(()), strict=False
    )
    return map(tuple.__new__, repeat(Window), values)
