"""The whole way from a history of positions to its ranking, with a word on whatever limits the answer."""

import dataclasses
import logging
from datetime import datetime, tzinfo
from typing import NamedTuple

import polars as pl

from roadstate_agent.contract.units import find_timezone
from roadstate_analysis.hotspots.options import Ranking, routes_meant
from roadstate_analysis.hotspots.passes import find_passes
from roadstate_analysis.hotspots.ranking import FEWEST_PASSES, Totals, free_times, pieces_of, rank
from roadstate_analysis.hotspots.totals import to_baseline, to_totals
from roadstate_analysis.streets import Streets
from roadstate_analysis.streets.coverage import Coverage, check_coverage

SPACING_SHIFT_S = 10

log = logging.getLogger(__name__)


class Study(NamedTuple):
    """The ranked rows, and all that a report tells of them."""

    options: Ranking
    zone: tzinfo | None
    stretches: pl.DataFrame
    totals: Totals  # If in pieces, something that can be gone through several times.
    baseline: pl.DataFrame
    rows: pl.DataFrame
    passes: pl.DataFrame  # Any sample will do: they show only the order of each route's stretches.
    coverage: Coverage | None = None
    streets: Streets | None = None
    fixes: pl.DataFrame | None = None

    @property
    def zone_name(self) -> str:
        """For a reader."""
        return str(self.zone or f"this machine's time zone ({datetime.now().astimezone():%Z})")


def study(positions: pl.DataFrame, streets: Streets | None, options: Ranking) -> Study:
    """`positions` are as `read_positions` gives them."""
    zone = find_timezone(options.timezone or (streets and streets.timezone) or positions["zone"][0])
    options.span(zone)
    if options.route:
        known, names = set(positions["route"].unique().drop_nulls()), streets.routes.rows() if streets else []
        options = dataclasses.replace(options, route=routes_meant(options.route, known, names))
    found = find_passes(positions, streets)
    check_coverage(found.coverage, positions, streets)
    totals = to_totals(found.passes)
    baseline = to_baseline(totals)
    rows = rank(totals, baseline, found.stretches, options, zone)
    result = Study(
        options,
        zone,
        found.stretches,
        totals,
        baseline,
        rows,
        found.passes,
        found.coverage,
        streets,
        positions,
    )
    if options.is_by_time:
        log.warning("days and hours are in %s%s", result.zone_name, "" if zone else "; see --timezone")
    if caution := shortfall(result):
        log.warning("%s", caution)
    return result


def shortfall(study: Study) -> str | None:
    """Why there are no rows, or no sound verdict on a change."""
    rows, options = study.rows, study.options
    if rows.is_empty() and free_times(study.baseline).is_empty():
        return f"the positions are too sparse for a ranking: no stretch was passed {FEWEST_PASSES} times"
    if rows.is_empty():
        return f"no pass fits the choice of {options.describe()}; {_span(study)}"
    if options.change_at and rows["change_low_s"].null_count() == len(rows):
        return f"too few days to judge a change, which takes two on each side at like hours; {_span(study)}"
    return _spacing_changed(study)


def _spacing_changed(study: Study) -> str | None:
    """The sparser the fixes, the more a delay spreads, so stretches may change though streets do not."""
    change = study.options.change_time(study.zone)
    if change is None or study.fixes is None:
        return None
    gap = pl.when(pl.col("track").diff() == 0).then(pl.col("time").diff())
    sides = (
        gap.filter((pl.col("time") >= change) == side).median().alias(str(side)) for side in (False, True)
    )
    before, after = study.fixes.select(sides).row(0)
    if before and after and abs(after - before) > max(SPACING_SHIFT_S, min(before, after) / 2):
        return f"fixes came every {before:.0f} s before and {after:.0f} s after, which can look like a change"
    return None


def _span(study: Study) -> str:
    slots = sorted(
        slot for piece in pieces_of(study.totals) for slot in piece.select("slot").unique().collect()["slot"]
    )
    ends = [f"{datetime.fromtimestamp(slot, study.zone):%Y-%m-%d}" for slot in slots[:1] + slots[-1:]]
    return f"the passes are from {' to '.join(ends)}" if ends else "there are no passes in that time"
