"""What a user should know of a fitted station, each with what to do about it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from roadstate_agent.contract.units import DAY_S, HOUR_S
from roadstate_agent.estimators.freeway.health import MEANINGS
from roadstate_agent.estimators.freeway.levels import TOP_FLOWING_LEVEL
from roadstate_trainer.freeway.station import Fit, Station

SLOWEST_USUAL_FREE_FLOW_KMH = 50
NOTABLE_LANE_FAULT = 0.05  # Of the windows.
MOST_LEFT_OUT = 0.5


class Caution(NamedTuple):
    """A serious one means that the station's model should not be used as it is."""

    text: str
    is_serious: bool = False


def cautions(station: Station, fit: Fit, left_out: dict[str, int]) -> Iterator[Caution]:
    """`left_out` counts the station's windows by reason."""
    windows = station.windows
    yield from _of_lanes(windows)
    if (seconds := windows["window_s"][0] * len(windows)) < DAY_S:
        hours = f"{seconds / HOUR_S:.1f}"
        yield Caution(f"fitted on {hours} hours, under a day: train again on a week or more", is_serious=True)
    elif "usual_week" not in fit.site.facts:
        yield Caution("too few days to tell unusual congestion from routine: train again on a week or more")
    faulty = Counter({reason: count for reason, count in left_out.items() if reason != "no_traffic"})
    if (share := faulty.total() / (faulty.total() + len(windows))) > MOST_LEFT_OUT:
        reason = faulty.most_common(1)[0][0]
        why = f"it {MEANINGS[reason]}" if reason in MEANINGS else f"of {reason}"
        yield Caution(f"{share:.0%} of its windows were left out, most because {why}: see 'roadstate health'")
    if max(fit.levels) <= TOP_FLOWING_LEVEL:
        yield Caution("no congested cluster: slow windows are graded by speed")
    if 2 * windows["speed_estimated"].sum() > len(windows):
        yield Caution("speed estimated from occupancy")
    if station.site.startswith(f"{windows['device'][0]}/"):
        yield Caution("several units use this site name: train each one's model with --from-device")
    if station.free_flow.is_assumed:
        assumed = f"always queued, so free flow is assumed to be {station.free_flow_kmh:g} km/h"
        yield Caution(f"{assumed}: give --free-flow-kmh", is_serious=True)
    elif station.free_flow_kmh < SLOWEST_USUAL_FREE_FLOW_KMH:
        yield Caution("never fast: if always congested, give --free-flow-kmh")


def _of_lanes(windows: pl.DataFrame) -> Iterator[Caution]:
    if not windows["lanes_ok"].count():
        return
    lanes, working = windows["lanes"], windows["lanes_ok"]
    if (share := (working < lanes).sum() / len(windows)) < NOTABLE_LANE_FAULT:
        return
    found = Counter[str]()
    for faults, count in windows["faults"].drop_nulls().value_counts().rows():
        found.update({fault: count for fault in faults.split(",") if not fault.endswith(":")})
    named = [
        f"lane {fault.replace(':', ' ').replace('_', ' ')}"
        for fault, count in sorted(found.items())
        if count >= NOTABLE_LANE_FAULT * len(windows)
    ]
    short = windows.filter(working < lanes)
    seen, width = (short[name].mode().sort()[0] for name in ("lanes_ok", "lanes"))
    yield Caution(
        f"{', '.join(named) or 'a lane is faulty'}; in {share:.0%} of the windows the flow rests on "
        f"{seen} of {width} lanes: repair what is stuck or dead, and train again",
        is_serious=2 * seen <= width and share > MOST_LEFT_OUT,
    )
