"""Stations' history for tests and benchmarks: made up, or real."""

import lzma
from itertools import islice

import numpy as np
import polars as pl

from tests.support.commands import real_data, roadstate

START = 1_768_176_000  # Monday 12 January 2026, 00:00 UTC.
# Each real folder, and the options that it needs.
REAL_FOLDERS = {
    "pems_timeseries_d12": (),
    "pems_raw30s_d05": (),
    "pems_raw30s_d12": (),
    "uk_tris": (),
    "uk_webtris_daily": (),
    "nice_voie_mathis": ("--speed-unit", "kmh", "--flow-unit", "count"),
    "mndot_i35w": ("--speed-unit", "mph", "--flow-unit", "vph", "--time-marks", "end"),
}


def simulated_station(site="north", *, rows=576, congested=0.12, window_s=300, seed=0):
    """A plain table. Traffic flows at about 110 km/h, but jams for the `congested` share of each day."""
    random = np.random.default_rng(seed)
    times = START + window_s * np.arange(rows)
    day = times % 86_400 / 86_400
    is_jammed = np.abs(day - 0.5) < congested / 2
    flow = np.where(is_jammed, 3000, 2400 - 2000 * np.cos(2 * np.pi * day)) + random.normal(0, 100, rows)
    speed = np.where(is_jammed, random.uniform(15, 50, rows), 113 - flow / 700 + random.normal(0, 2, rows))
    return pl.DataFrame(
        {
            "time": pl.from_epoch(pl.Series(times)).dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
            "site": site,
            "flow_vph": (flow / 12).round().astype(int) * 12,
            "speed_kmh": speed.round(1),
            "occupancy": (flow / speed / 3 * 0.0067).round(3),
        }
    )


def saved(path, *tables):
    path.parent.mkdir(exist_ok=True)
    pl.concat(tables, how="diagonal_relaxed").write_csv(path)
    return path


def week_of_single_loops(folder):
    """The first of eight weeks of a real station, which takes long to add up."""
    with lzma.open(real_data("freeway/pems_raw30s_d12/1202248_ML_2012.txt.xz")) as lines:
        (folder / "week.txt").write_bytes(b"".join(islice(lines, 7 * 2880)))
    return folder / "week.txt"


def trained(model, *words):
    """The summary of a training."""
    return roadstate("train", "freeway", *words, "--out", model, "--json").json


def replayed(*words):
    """The state records of a replay."""
    return [
        record for record in roadstate("replay", "--task", "freeway", *words).records if "event" not in record
    ]


def state_errors(records):
    """For one station: the share of fast windows called congested, and of slow ones not."""
    known = [r for r in records if r.get("speed_kmh") and r.get("reason") not in ("imputed", "sentinel")]
    speeds = np.array([record["speed_kmh"] for record in known])
    is_congested = np.array([record["state"] == "congested" for record in known])
    share = speeds / np.percentile(speeds, 85)
    wrong = is_congested[share >= 0.9], ~is_congested[share < 0.5]
    return tuple(float(errors.mean()) if len(errors) else 0.0 for errors in wrong)


def real_tables(folder, *options, columns=()):
    """Each station's usable windows as a plain table."""
    frame = pl.DataFrame(replayed(folder, *options, "--free-flow-kmh=100"), infer_schema_length=None)
    usable = frame.filter(pl.col("state") != "unknown", pl.col("flow_vph") > 0, pl.col("speed_kmh") > 0)
    more = [
        pl.col(name) if name in usable.columns else pl.lit(None, pl.Float64).alias(name) for name in columns
    ]
    return usable.select("time", "site", "flow_vph", "speed_kmh", *more).partition_by("site")


def with_outliers(rows, seed, *, share=0.05, beyond=1):
    """Adds rows that are scattered evenly over the data's range, or from zero to `beyond` times its top."""
    lowest = rows.min(axis=0) if beyond == 1 else 0
    size = (round(share * len(rows)), rows.shape[1])
    return np.vstack([rows, np.random.default_rng(seed).uniform(lowest, beyond * rows.max(axis=0), size)])


def centre_shift(before, after, rows):
    """The mean distance between matched centres, in standard deviations."""
    from scipy.optimize import linear_sum_assignment

    distances = np.linalg.norm((before[:, None] - after) / rows.std(axis=0), axis=2)
    return float(distances[linear_sum_assignment(distances)].mean())
