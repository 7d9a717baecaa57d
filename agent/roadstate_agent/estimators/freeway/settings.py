"""How a freeway stream is configured."""

from dataclasses import dataclass, field

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.freeway.samples import MAX_LANES, MAX_SITES, check_site
from roadstate_agent.estimators.freeway.windows import VEHICLE_LENGTH_M
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.names import name_key


@dataclass(frozen=True, kw_only=True)
class FreewaySettings:
    """The keys of a freeway stream."""

    window_s: int | None = None  # The model's, or else five minutes.
    # These two are also keys of the protocols that need them.
    site: str | None = None
    per_vehicle: bool = False
    sites: tuple[str, ...] = ()  # The only stations to read, and to miss even if they never speak.
    free_flow_kmh: float | None = None
    site_free_flow_kmh: dict[str, float] = field(default_factory=dict)
    vehicle_length_m: float = VEHICLE_LENGTH_M
    carriageways: dict[str, tuple[int, ...]] = field(default_factory=dict)  # Each one's lanes, from 1.

    def __post_init__(self) -> None:
        if self.window_s is not None and not 1 <= self.window_s <= DAY_S:
            raise UserError(f"window_s: must be from 1 to 86400, found {self.window_s}")
        for kmh in (self.free_flow_kmh, *self.site_free_flow_kmh.values()):
            if kmh is not None and not 10 <= kmh <= 200:
                raise UserError(f"a free-flow speed is from 10 to 200 km/h, found {kmh:g}")
        if not 2 <= self.vehicle_length_m <= 20:
            raise UserError(f"vehicle_length_m: must be from 2 to 20 metres, found {self.vehicle_length_m:g}")
        if len(self.sites) > MAX_SITES:
            raise UserError(f"sites: a stream holds at most {MAX_SITES}")
        for site in (self.site, *self.sites, *self.carriageways):
            check_site(site)
        lanes = [lane for numbers in self.carriageways.values() for lane in numbers or (0,)]
        if len({*lanes}) < len(lanes) or not all(1 <= lane <= MAX_LANES for lane in lanes):
            raise UserError(f"carriageways: give each its own lanes, numbered from 1 to {MAX_LANES}")

    def given_kmh(self, site: str) -> float | None:
        """The free-flow speed that is set for a station."""
        key = name_key(site)
        speeds = (kmh for name, kmh in self.site_free_flow_kmh.items() if name_key(name) == key)
        return self.site_free_flow_kmh.get(site) or next(speeds, self.free_flow_kmh)
