"""Puts one vehicle's points in order of time, without polars. `position_checks` does so for tables."""

import marshal
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise, starmap
from operator import itemgetter
from typing import Any, NamedTuple

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.track import can_reach
from roadstate_agent.formats import batches

# A few fixes this far from all others of their vehicle are stale, or have a wrong date.
LONE_S, LONE_FIXES = 1800, 5
# One fix is enough if it moves, since it would pass for a trip of its own.
ASTRAY_S, ASTRAY_KMH = 300, 10
MAX_LONE_SHARE = 0.05  # Beyond this the vehicle simply reports seldom.
# Nothing reports this seldom, so such a date is wrong even in a short file.
MISDATED_S, MAX_MISDATED_SHARE = 180 * DAY_S, 0.25
# So many different fixes for each stamp, with stamps so far apart, have lost their seconds.
CROWDED_FIXES, CROWDED_S = 4, 30
MIN_EVIDENCE = 10  # Fixes, before a file is refused for what they show.
MAX_RIVAL_SHARE = 0.2
VOID_SLACK_S = DAY_S  # A receiver without a fix may make up its time.
PACKED_AT_ONCE = 2000

CUT_STAMPS = (
    "many different fixes share each time stamp, as when a spreadsheet cuts off the seconds; "
    "save the times in full"
)

# The arguments of `Track.follow`: time, km/h, latitude, longitude, heading, and perhaps trip and route.
Point = tuple[Any, ...]


class Untidy(Exception):
    """The order cannot be restored. Its argument says why."""


class Ordered(NamedTuple):
    """Points with rising times, which can be read once."""

    start: float
    end: float
    points: Iterator[Point]


def in_order(points: Iterable[Point], counts: Counter[str]) -> Ordered | None:
    """None if there are no points. They wait packed, in a quarter of the memory."""
    packed, times, is_moving, has_voids = [], array("d"), bytearray(), False
    for some in batches(points, PACKED_AT_ONCE):
        packed.append(marshal.dumps(some))
        times.extend(map(itemgetter(0), some))
        is_moving.extend(map(_moves, some))
        has_voids = has_voids or None in map(itemgetter(2), some)
    counts["fixes"] += len(times)
    if not times:
        return None
    unpacked = chain.from_iterable(map(marshal.loads, packed))
    is_tidy = all(a < b for a, b in pairwise(times)) and not _lone(times, is_moving)
    if is_tidy and not (has_voids and any(b - a > VOID_SLACK_S for a, b in pairwise(times))):
        return Ordered(times[0], times[-1], unpacked)
    kept = _without_strays(_without_repeats(list(unpacked), counts), counts)
    return Ordered(kept[0][0], kept[-1][0], iter(kept))


def _is_void(point: Point) -> bool:
    return point[1] is None and point[2] is None


def _without_repeats(points: list[Point], counts: Counter[str]) -> list[Point]:
    """Of several with one stamp, the last that has a fix: a clock that steps back has been put right."""
    if sum((a[0] > b[0]) - (a[0] < b[0]) for a, b in pairwise(points)) > 0:
        points.reverse()
    points.sort(key=lambda point: (point[0], not _is_void(point)))
    kept, different = [], 0
    for _, group in groupby(points, itemgetter(0)):
        *others, last = group
        kept.append(last)
        for _, _, lat, lon in {other[:4] for other in others if not _is_void(other)} - {last[:4]}:
            different += 1
            if lat and last[2] and not can_reach((0, last[2], last[3], None), (1, lat, lon, None)):
                counts["other_receiver"] += 1
    counts["repeated"] += len(points) - len(kept)
    is_coarse = kept[-1][0] - kept[0][0] >= CROWDED_S * (len(kept) - 1)
    if is_coarse and different >= max((CROWDED_FIXES - 1) * len(kept), MIN_EVIDENCE):
        raise Untidy(CUT_STAMPS)
    return kept


def _moves(point: Point) -> bool:
    return bool(point[1] and point[1] > ASTRAY_KMH)


def _runs(times: Sequence[float], gap_s: float) -> Iterator[range]:
    edges = [0, *(at for at, (a, b) in enumerate(pairwise(times), 1) if b - a > gap_s), len(times)]
    return starmap(range, pairwise(edges))


def misdated(times: Sequence[float]) -> set[int]:
    """The places, among rising times, of a few that lie half a year or more from the rest."""
    few = {at for run in _runs(times, MISDATED_S) if len(run) <= LONE_FIXES for at in run}
    if len(few) > MAX_MISDATED_SHARE * len(times):
        few = {run[0] for run in _runs(times, MISDATED_S) if len(run) == 1}
    return few if len(few) <= MAX_MISDATED_SHARE * len(times) else set()


def _lone(times: Sequence[float], is_moving: Sequence[int]) -> set[int]:
    lone = {at for run in _runs(times, LONE_S) if len(run) <= LONE_FIXES for at in run}
    lone |= {run[0] for run in _runs(times, ASTRAY_S) if len(run) == 1 and is_moving[run[0]]}
    return lone if len(lone) <= MAX_LONE_SHARE * len(times) else misdated(times)


def _without_strays(points: list[Point], counts: Counter[str]) -> list[Point]:
    lone = _lone([point[0] for point in points], list(map(_moves, points)))
    counts["stale"] += len(lone)
    points = [point for at, point in enumerate(points) if at not in lone]
    if real := [point[0] for point in points if not _is_void(point)]:
        return [point for point in points if real[0] - VOID_SLACK_S < point[0] < real[-1] + VOID_SLACK_S]
    return points
