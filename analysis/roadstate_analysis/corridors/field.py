"""A corridor as a grid of speeds and flows: a row for each interval, and a column for each station.

A cell that no sound detector measured is NaN, and nothing is filled in: its neighbours become adjacent.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from roadstate_agent.estimators.freeway.health import EMPTY_OCCUPANCY
from roadstate_agent.estimators.freeway.lanes import COVERED_OCCUPANCY
from roadstate_agent.models import ANY_SITE
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.names import name_key
from roadstate_trainer.export import Floats
from roadstate_trainer.freeway import normal
from roadstate_trainer.freeway.history.windows import means

Flags = NDArray[np.bool_]

SHORTEST_STEP_S = 300  # The rule for bottlenecks was made for five minutes; shorter rows are added up.
LONGEST_STEP_S = 3600
MAX_CELLS = 60_000_000  # Five years of 100 stations.
CRAWL_KMH = 3.0  # A reading of 0 would make the delay and the travel time infinite.
# Chen, Skabardonis and Varaiya's 40 mph and 20 mph, as shares of the 60 mph of their freeways.
FREEWAY_KMH = 96.56064
SLOW_SHARE, RISE_SHARE = 2 / 3, 1 / 3
ROUNDING_KMH = 0.005  # Exactly 40 mph, converted and rounded, must not count as under it.
QUIET_SHARE = 1 / 3  # Of a station's 95th percentile of flow.
FEWEST_QUIET_S = 1800
QUEUE_OCCUPANCY = 0.15
READ = ("site", "time", "window_s", "flow", "speed", "occupancy", "lanes", "reason")


@dataclass(frozen=True)
class Field:
    """Intervals with no reading at all have no row, so `follows` tells where time is unbroken."""

    stations: pl.DataFrame  # site, name, position_km and free_flow_kmh, in the direction of travel.
    times: Floats  # The intervals' starts, in Unix seconds.
    step_s: float
    zone: str
    speed: Floats
    flow: Floats
    occupancy: Floats

    @cached_property
    def positions(self) -> Floats:
        return self.stations["position_km"].to_numpy()

    @cached_property
    def lengths_km(self) -> Floats:
        """A station stands for the road half-way to each neighbour. The corridor ends at the end stations."""
        at = self.positions
        return np.diff(np.concatenate([at[:1], (at[1:] + at[:-1]) / 2, at[-1:]]))

    @cached_property
    def follows(self) -> Flags:
        """Whether each interval begins as the one before it ends."""
        return np.diff(self.times, prepend=-np.inf) < 1.5 * self.step_s

    @cached_property
    def local(self) -> pl.Series:
        """The intervals' starts in the corridor's zone."""
        utc = pl.Series("time", self.times * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        return utc.dt.convert_time_zone(self.zone)

    @cached_property
    def scale_kmh(self) -> float:
        """What the thresholds are shares of. On a road with a lower limit, they are lower too."""
        return min(FREEWAY_KMH, float(np.median(self.stations["free_flow_kmh"].to_numpy())))

    @cached_property
    def is_empty(self) -> Flags:
        """An occupancy of just 0 may be one that nobody measured."""
        return (self.occupancy > 0) & (self.occupancy < EMPTY_OCCUPANCY)

    @cached_property
    def is_slow(self) -> Flags:
        """As in a queue. On an empty road it is snow, a lorry or a wrong reading that is slow."""
        return (self.speed < SLOW_SHARE * self.scale_kmh - ROUNDING_KMH) & ~self.is_empty

    def delay_veh_h(self, reference_kmh: Floats) -> Floats:
        """In each cell. One without a speed or a flow adds nothing."""
        extra_h_per_km = np.maximum(1 / self.speed - 1 / reference_kmh, 0)
        return np.nan_to_num(self.flow * (self.step_s / 3600) * self.lengths_km * extra_h_per_km)

    def cells(self) -> pl.DataFrame:
        """The measured cells, a row each."""
        row, column = np.nonzero(~np.isnan(self.speed))
        place = self.stations.select("site", "position_km")[column]
        measures = pl.DataFrame({"speed_kmh": self.speed[row, column], "flow_vph": self.flow[row, column]})
        return self.local.gather(row).to_frame().hstack(place).hstack(measures.fill_nan(None))


def make_field(
    windows: pl.DataFrame, stations: pl.DataFrame, zone: str, given_kmh: dict[str, float]
) -> tuple[Field, dict[str, str]]:
    """Also says why each station that is left out is."""
    windows = windows.select(READ).filter(pl.col("site").is_in(stations["site"].implode()))
    is_standstill = (pl.col("flow") == 0) & (pl.col("occupancy") >= COVERED_OCCUPANCY)
    windows = windows.with_columns(speed=pl.when(is_standstill).then(0).otherwise("speed"))
    is_sound = (
        pl.col("reason").is_null()
        & pl.col("speed").is_not_null()
        & (pl.col("flow").ne_missing(0) | is_standstill)
    )
    sound = windows.filter(is_sound, pl.col("window_s") <= LONGEST_STEP_S)
    commonest = pl.col("reason").fill_null("no speed").mode().sort().first().str.replace_all("_", " ")
    left_out = dict(windows.join(sound, on="site", how="anti").group_by("site").agg(commonest).rows())
    # Of two stations at one place, the one that measured more.
    stations = stations.join(sound.group_by("site").len(), on="site").sort(
        "position_km", -pl.col("len").cast(int), "site"
    )
    is_first = stations["position_km"].is_first_distinct()
    left_out |= dict.fromkeys(stations.filter(~is_first)["site"], "at the same position as another")
    stations = stations.filter(is_first).drop("len")
    if len(stations) < 2:
        causes = "".join(f"; {site}: {why}" for site, why in sorted(left_out.items())[:5])
        raise UserError(
            f"a corridor needs two stations with speeds and positions, and there are {len(stations)}{causes}"
        )
    step_s = max(SHORTEST_STEP_S, sound.select(pl.col("window_s").mode().min()).item())
    times, grids = _gridded(sound, stations, step_s)
    stations = stations.with_columns(free_flow_kmh=_free_flow_kmh(sound, stations["site"], given_kmh))
    grids[0][_is_misreading(Field(stations, times, step_s, zone, *grids))] = np.nan
    is_kept = np.asarray(~np.isnan(grids[0]).all(axis=0))
    left_out |= dict.fromkeys(stations.filter(~is_kept)["site"], "slow on an empty road")
    return Field(
        stations.filter(is_kept), times, step_s, zone, *(grid[:, is_kept] for grid in grids)
    ), left_out


def _free_flow_kmh(sound: pl.DataFrame, sites: pl.Series, given_kmh: dict[str, float]) -> pl.Series:
    """As `train` finds it. A station that was never seen flowing is taken to be like the others."""
    by_site = sound.partition_by("site", as_dict=True)
    given_kmh = {name_key(site): kmh for site, kmh in given_kmh.items()}
    found, tops = [], []
    for site in sites:
        rows = by_site[(site,)]
        tops.append(max(normal.usual_top_speed(rows["speed"].to_numpy()), CRAWL_KMH))
        own = normal.free_flow_of(rows) if rows["flow"].count() else normal.FreeFlow(tops[-1])
        found.append(
            given_kmh.get(name_key(site)) or given_kmh.get(ANY_SITE) or (None if own.is_assumed else own.kmh)
        )
    known = pl.Series(found, dtype=pl.Float64)
    return known.fill_null(known.median() or max(tops))


def _gridded(sound: pl.DataFrame, stations: pl.DataFrame, step_s: float) -> tuple[Floats, list[Floats]]:
    """A row goes to the interval that holds its middle, and a longer one to each that it covers."""
    origin = (
        sound.select((pl.col("time") % step_s).filter(pl.col("window_s") == step_s).mode().min()).item() or 0
    )
    parts = (pl.col("window_s") / step_s).round().clip(1).cast(pl.Int64)
    first = (pl.col("time") - origin + pl.col("window_s").clip(upper_bound=step_s) / 2) // step_s
    cells = sound.join(stations.select("site").with_row_index("column"), on="site").select(
        "column", "speed", "flow", "occupancy", slot=first.cast(pl.Int64), parts=parts
    )
    if (cells["parts"] > 1).any():
        cells = cells.with_columns(slot=pl.int_ranges("slot", pl.col("slot") + pl.col("parts"))).explode(
            "slot"
        )
    if (cells["slot"] * len(stations) + cells["column"]).n_unique() < len(cells):
        cells = cells.with_columns(spacing=None).group_by("column", "slot").agg(means())
    slots = cells["slot"].unique().sort().to_numpy()
    if len(slots) * len(stations) > MAX_CELLS:
        raise UserError(f"over the limit of {MAX_CELLS:,} stations times intervals; give fewer files")
    grids = np.full((3, len(slots), len(stations)), np.nan)
    grids[:, slots.searchsorted(cells["slot"].to_numpy()), cells["column"].to_numpy()] = (
        cells.select(pl.col("speed").clip(CRAWL_KMH), "flow", "occupancy").to_numpy().T
    )
    return slots * step_s + origin, list(grids)


def _is_misreading(field: Field) -> Flags:
    """The days on which a station was slow, with no queue over it, while the road was nearly empty.

    Its own readings may look sound. Only the neighbours show that it would make a bottleneck all day.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Rows without any reading.
        load = np.nanmedian(field.flow / np.nanpercentile(field.flow, 95, axis=0), axis=1)
        is_flowing = np.nanmedian(field.speed, axis=1) > SLOW_SHARE * field.scale_kmh
    is_judged = (
        is_flowing[:, None] & ((load < QUIET_SHARE)[:, None] | field.is_empty) & ~np.isnan(field.speed)
    )
    is_odd = is_judged & (field.speed < SLOW_SHARE * field.scale_kmh) & ~(field.occupancy > QUEUE_OCCUPANCY)
    day = field.local.dt.date().rle_id().to_numpy()
    starts = np.flatnonzero(np.diff(day, prepend=-1))
    judged, odd, surely_odd = (
        np.add.reduceat(flags, starts, axis=0, dtype=int)
        for flags in (is_judged, is_odd, is_odd & field.is_empty)
    )
    # Without an occupancy, a crash is told from a wrong calibration only by lasting a part of the night.
    is_wrong = ((judged * field.step_s >= FEWEST_QUIET_S) & (odd >= 0.9 * judged)) | (2 * surely_odd > judged)
    return np.asarray(is_wrong[day])
