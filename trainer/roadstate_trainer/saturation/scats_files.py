"""A file of SCATS text, which unlike a live feed can be put in order."""

import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path

from roadstate_agent.contract.units import DAY_S, HOUR_S
from roadstate_agent.estimators.saturation.cycles import Cycle
from roadstate_agent.estimators.saturation.strays import FAR_S
from roadstate_agent.protocols import ZoneSettings
from roadstate_agent.protocols.scats import StrategicMonitor
from roadstate_agent.support.errors import UserError
from roadstate_trainer.readers.files import observations_in

SORTED_AT_ONCE = 200_000  # Cycles: about a day of a large region.
PIECE_CYCLES = 2000
DISORDER_S = 60  # Subsystems write in turn, so a minute's blocks may mingle with the next's.
LONGEST_CYCLE_S = 300
LAST_CHANGE_OF_CLOCKS_S = 4 * HOUR_S  # After midnight.

_time = attrgetter("time")


def first_time(head: bytes) -> float:
    """When the text begins: roughly, so that one wrong date does not decide it."""
    cycles = StrategicMonitor(ZoneSettings(timezone="UTC")).feed(head[:4096])
    return statistics.median(map(_time, cycles)) if cycles else 0.0


def cycles_in(path: Path, protocol: StrategicMonitor) -> Iterator[list[Cycle]]:
    """In order of time, and without a wrongly dated first or last block."""
    held: list[Cycle] = []
    for cycles in observations_in(path, protocol):
        held += cycles
        if len(held) >= SORTED_AT_ONCE:
            yield from _in_pieces(_tidied(held, path, protocol))
            held = []
    yield from _in_pieces(_tidied(held, path, protocol))


def _in_pieces(cycles: list[Cycle]) -> Iterator[list[Cycle]]:
    """Of whole blocks, and small, since a record takes ten times the memory of its cycle."""
    start = 0
    while start < len(cycles):
        ends = (at + 1 for at in range(start + PIECE_CYCLES, len(cycles)) if cycles[at].ends_block)
        yield cycles[start : (start := next(ends, len(cycles)))]


def _tidied(cycles: list[Cycle], path: Path, protocol: StrategicMonitor) -> list[Cycle]:
    firsts = [next(block) for _, block in groupby(cycles, _time)]
    steps_back = [(one, then) for one, then in pairwise(firsts) if then.time < one.time - DISORDER_S]
    if not protocol.settings.timezone and any(_repeats_an_hour(*step) for step in steps_back):
        raise UserError(
            f"{path}: the clock goes back an hour here, so these are local times; give --timezone"
        )
    if steps_back:
        cycles.sort(key=_time)
    return _without_strays(cycles, sorted(set(map(_time, firsts))), protocol.counts)


def _repeats_an_hour(before: Cycle, after: Cycle) -> bool:
    is_night = (after.local_time or 0) % DAY_S < LAST_CHANGE_OF_CLOCKS_S
    return is_night and HOUR_S - LONGEST_CYCLE_S <= before.time - after.time <= HOUR_S


def _without_strays(cycles: list[Cycle], times: list[float], counts: Counter[str]) -> list[Cycle]:
    """The protocol drops a wrong date between sound ones, but cannot tell one at either end."""
    ends = (times[:3], times[:-4:-1]) if len(times) >= 3 else ()
    strays = {end for end, near, third in ends if abs(end - near) > FAR_S >= abs(near - third)}
    kept = [cycle for cycle in cycles if cycle.time not in strays] if strays else cycles
    counts["stray_cycles"] += len(cycles) - len(kept)
    return kept
