"""Each lane's calibration and health: what the agent and the trainer both do before any forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Any

from roadstate_agent.estimators.saturation.cycles import Cycle, lane_key
from roadstate_agent.estimators.saturation.health import LoopHealth
from roadstate_agent.estimators.saturation.measure import (
    DEFAULT_LOOP_TIME_S,
    DEFAULT_MAX_FLOW_VPH,
    MAX_FLOW_RANGE_VPH,
    Meter,
)
from roadstate_agent.support.errors import UserError

DEFAULT_CYCLE_S = 90

# Time, local time, saturation, green, cycle, count and converted flow, with nothing missing.
Green = tuple[float, float, float, float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class SaturationSettings:
    """The keys of a saturation stream."""

    max_flow_vph: float | None = None  # Learned for each lane, where neither this nor the next gives it.
    lane_max_flow_vph: dict[str, float] | None = None
    loop_time_s: float | None = None  # How long one vehicle holds the loop at maximum flow.

    def __post_init__(self) -> None:
        lowest, highest = MAX_FLOW_RANGE_VPH
        for flow in (self.max_flow_vph, *(self.lane_max_flow_vph or {}).values()):
            if flow is not None and not lowest <= flow <= highest:
                raise UserError(f"a lane's maximum flow is {lowest:g} to {highest:g} veh/h, found {flow:g}")
        if self.loop_time_s is not None and not 0 < self.loop_time_s <= 6:
            raise UserError(f"a vehicle's loop time is above 0 and at most 6 s, found {self.loop_time_s:g}")


@lru_cache(maxsize=8)
def _utc_offset_s(zone: tzinfo | None, quarter_hour: int) -> float:
    offset = datetime.fromtimestamp(900 * quarter_hour, UTC).astimezone(zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


def is_spoilt(faults: Sequence[str | None]) -> bool:
    """Whether lanes with these faults cannot show their phase's occupancy. A dead loop only adds nothing."""
    return all(faults) or any(fault not in (None, "dead") for fault in faults)


class Lane:
    """Measures one lane's greens, in turn. Its name is `site` as first written, in any letter case."""

    def __init__(self, site: str, settings: SaturationSettings) -> None:
        self.site = site
        flows = {lane_key(name): flow for name, flow in (settings.lane_max_flow_vph or {}).items()}
        given = flows.get(lane_key(site), settings.max_flow_vph)
        self.meter = Meter(
            given or DEFAULT_MAX_FLOW_VPH,
            settings.loop_time_s or DEFAULT_LOOP_TIME_S,
            learns=given is None,
            learns_loop_time=settings.loop_time_s is None,
        )
        self.fault: str | None = None
        # Local time is the feed's own, or else in `zone`; None is the machine's.
        self.zone: tzinfo | None = UTC
        self.reads_feed_clock = True
        self._health = LoopHealth()

    def calibration(self) -> dict[str, Any]:
        """What was learned, for a model to keep."""
        meter = self.meter
        return (
            {"max_flow_vph": meter.max_flow_vph, "loop_time_s": meter.loop_time_s}
            if meter.has_learned
            else {}
        )

    def measure(self, cycle: Cycle) -> Green:
        """Also sets `fault`."""
        saturation, flow = (0.0, 0.0) if cycle.reason else self.meter.measure(cycle)
        self.fault = self._health.fault(cycle, saturation)
        if not self.fault:
            self.meter.learn(cycle, saturation)
        time, local_time, count = cycle.time, cycle.local_time, cycle.count
        if local_time is None or not self.reads_feed_clock:
            local_time = time + _utc_offset_s(self.zone, int(time // 900))
        return (
            time,
            local_time,
            saturation,
            cycle.green_s,
            cycle.cycle_s or DEFAULT_CYCLE_S,
            flow if count is None else count,
            flow,
        )
