"""Turns each detector's days into a list of repairs, worst first. Files and the fleet both come here."""

from typing import Any

import polars as pl

GOOD = "good"
PASSED_AFTER_S = 3 * 3600  # Of sound data after a fault.
DETECTOR = ["device", "site", "lane"]
DAYS = pl.Schema(
    {
        "device": pl.String,
        "site": pl.String,
        "lane": pl.Int64,
        "day": pl.Date,
        "verdict": pl.String,
        "since": pl.String,  # On the detector's local clock, as `day` is.
        "share_bad": pl.Float64,
        "evidence": pl.String,
        "has_passed": pl.Boolean,  # The detector was sound again by the end of the day.
    }
)
# Where to look first, for the faults that point somewhere.
FIRST_CHECKS = {
    "the power and the link": ("silent", "no_data", "too_few_samples", "lost_events", "imputed", "watchdog"),
    "the loop and its lead for a break": ("no_hits", "dead", "open_loop", "lane_imputed", "lane_out"),
    "the loop for a short, then reset its card": ("locked_on", "stuck", "shorted_loop", "detector_fault"),
    "the splices, and the card's sensitivity": ("chatter", "occupancy_spike", "erratic"),
    "the speed calibration, and the second loop": ("false_speed", "no_speed"),
    "that the card is in presence mode": ("pulse",),
}


def on_local_clocks(found: pl.DataFrame) -> pl.DataFrame:
    """The days of stations or of junctions, with the columns of `DAYS`."""
    since = pl.col("since").dt
    parts = [found.with_columns(since.to_string("%Y-%m-%d %H:%M"))]
    if "zone" in found.columns:
        parts = [
            rows.with_columns(since.convert_time_zone(str(zone)).dt.to_string("%Y-%m-%d %H:%M"))
            for (zone,), rows in found.group_by("zone")
        ]
    return pl.concat([pl.DataFrame(schema=DAYS), *parts], how="diagonal_relaxed").select(DAYS.names())


def repair_list(*found: pl.DataFrame) -> dict[str, Any]:
    """`detectors` has a row for each, with the fault of its latest bad day, and `days` one for each day.

    Those that are still faulty come first, and among them those that have lost the most data.
    """
    days = pl.concat([pl.DataFrame(schema=DAYS), *map(on_local_clocks, found)]).sort(*DETECTOR, "day")
    days = days.with_columns(pl.col("share_bad").round(3))
    is_bad = pl.col("verdict") != GOOD

    def of_latest_fault(name: str) -> pl.Expr:
        return pl.col(name).filter(is_bad).last()

    checks = {fault: where for where, faults in FIRST_CHECKS.items() for fault in faults}
    detectors = (
        days.group_by(DETECTOR)
        .agg(
            verdict=of_latest_fault("verdict").fill_null(GOOD),
            still_faulty=(is_bad & pl.col("has_passed").ne_missing(True)).last(),
            since=of_latest_fault("since"),
            last_bad_day=of_latest_fault("day"),
            days_bad=is_bad.sum(),
            days=pl.len(),
            share_bad=pl.col("share_bad").mean().round(3),
            evidence=of_latest_fault("evidence"),
            lost_days=pl.col("share_bad").filter(is_bad).sum(),
        )
        .with_columns(check=pl.col("verdict").replace_strict(checks, default=None, return_dtype=pl.String))
        .sort("still_faulty", "lost_days", *DETECTOR, descending=[True, True, False, False, False])
        .drop("lost_days")
        .with_row_index("rank", 1)
    )
    in_order = detectors.select(DETECTOR).join(
        days, on=DETECTOR, nulls_equal=True, maintain_order="left_right"
    )
    return {
        "faulty": int(detectors["still_faulty"].sum()),
        "recovered": len(detectors.filter(is_bad, ~pl.col("still_faulty"))),
        "good": len(detectors.filter(~is_bad)),
        "detectors": detectors,
        "days": in_order,
    }


def label() -> pl.Expr:
    """As in "500001, lane 1"."""
    return pl.concat_str("device", "site", pl.format("lane {}", "lane"), separator=", ", ignore_nulls=True)


def headline(result: dict[str, Any]) -> str:
    """The list in one sentence."""
    faulty, recovered, total = result["faulty"], result["recovered"], len(result["detectors"])
    said = f"{faulty} of {total} detectors {'needs' if faulty == 1 else 'need'} a visit."
    return (said if faulty else f"None of the {total} detectors is faulty now.") + (
        f" {recovered} had a fault that has passed." if recovered else ""
    )
