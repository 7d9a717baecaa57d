"""A window's level and state: from its station's model or, without one, from a free-flow speed.

A model's site holds `free_flow_kmh`; `peak_flow_vph`, about the most that the station has carried; perhaps
`capacity_vph`, the most that its lanes could; and `occupancy_per_density` if occupancy is a feature, to
stand in where a window has none. Then, for what the model predicts:

- `levels`: each cluster's level, for a membership of each cluster;
- with it `states`, in the published two-fit form: the state of each cluster of a second fit, whose
  memberships follow those of the first;
- or `classes`: the state of each probability that a user's own classifier gives.

The clusters tell how busy a flowing road is. Whether it flows is held to the window's own speed, because
a cluster can span both sides of a breakdown, and a station may never have seen one.
"""

from bisect import bisect_right

from roadstate_agent.estimators.freeway.levels import (
    ALWAYS_CONGESTED_BELOW,
    CONGESTED_BELOW,
    LANE_CAPACITY_VPH,
    LEVELS,
    OCCUPANCY_AT_CAPACITY,
    STATE_OF,
    STATES,
    TOP_FLOWING_LEVEL,
    TOP_FREE_LEVEL,
    congested_level,
    flowing_level,
    is_ruled_out,
)
from roadstate_agent.estimators.freeway.usual_week import UsualWeek
from roadstate_agent.models import Model, to_float32
from roadstate_agent.support.errors import UserError

FEATURE_UNITS = {"flow_vph": "veh/h", "speed_kmh": "km/h", "occupancy": "0-1", "density_vpkm": "veh/km"}
# Under this share of capacity, a low speed is a lorry at night or a snow plough, and no queue.
NEARLY_EMPTY_LOAD = 0.2
CRAWL_KMH = 1.0
PROVISIONAL_CONFIDENCE = 0.5

Verdict = tuple[str, int, float]  # State, level and confidence.


class Provisional:
    """The rule for a station that no model covers."""

    is_smoothed = True
    has_seen_congestion = True
    usual_week: UsualWeek | None = None

    def __init__(self, free_flow_kmh: float) -> None:
        self.free_flow_kmh = free_flow_kmh

    def classify(self, flow: float, speed: float, occupancy: float | None, lanes: int | None) -> Verdict:
        """For a window with a flow and a speed."""
        if lanes:
            load = flow / (lanes * LANE_CAPACITY_VPH)
        elif occupancy:  # Zero, with traffic, is a detector that does not measure it.
            load = occupancy / OCCUPANCY_AT_CAPACITY
        else:  # Only speed is left to go by: from a quarter full at free flow to full at breakdown.
            load = 0.25 + 0.75 * max(1 - speed / self.free_flow_kmh, 0) / (1 - CONGESTED_BELOW)
        share = speed / self.free_flow_kmh
        if share < CONGESTED_BELOW and _is_queue(share, load, occupancy):
            return "congested", congested_level(speed, self.free_flow_kmh), _certainty(share)
        level = flowing_level(load)
        return STATE_OF[level], level, PROVISIONAL_CONFIDENCE


class Learnt(Provisional):
    """What the rules of a model's site share."""

    def __init__(self, model: Model, site: str) -> None:
        self._facts = facts = model.sites[site]
        super().__init__(facts["free_flow_kmh"])
        self._predict = model.predictors[site]
        self._places = [list(FEATURE_UNITS).index(name) for name in model.features]
        self._is_plain = model.features == ("flow_vph", "speed_kmh")
        self._capacity_vph = facts.get("capacity_vph", facts["peak_flow_vph"])
        if "usual_week" in facts:
            self.usual_week = UsualWeek(facts["zone"], facts["usual_week"], self.free_flow_kmh)

    def _features(self, flow: float, speed: float, occupancy: float | None) -> list[float]:
        density = flow / max(speed, CRAWL_KMH)
        if occupancy is None:
            occupancy = min(density * self._facts.get("occupancy_per_density", 0), 1)
        values = flow, speed, occupancy, density
        return [values[place] for place in self._places]


class Clusters(Learnt):
    """The default: clusters for the level of a flowing road, and speed for a queue."""

    def __init__(self, model: Model, site: str) -> None:
        super().__init__(model, site)
        self._levels: list[int] = self._facts["levels"]
        self._free = bisect_right(self._levels, TOP_FREE_LEVEL)
        self._flowing = bisect_right(self._levels, TOP_FLOWING_LEVEL)
        self._knows_capacity = "capacity_vph" in self._facts
        self.has_seen_congestion = self._flowing < len(self._levels)

    def classify(self, flow: float, speed: float, occupancy: float | None, lanes: int | None) -> Verdict:
        load, share = flow / self._capacity_vph, speed / self.free_flow_kmh
        if share < ALWAYS_CONGESTED_BELOW:
            return "congested", congested_level(speed, self.free_flow_kmh), 1.0
        flowing = self._predict((flow, speed) if self._is_plain else self._features(flow, speed, occupancy))
        del flowing[self._flowing :]
        in_flowing = sum(flowing)
        if share < CONGESTED_BELOW:
            if _is_queue(share, load, occupancy):
                level = congested_level(speed, self.free_flow_kmh)
                return "congested", level, max(1 - in_flowing, _certainty(share))
        elif 0 < self._free < self._flowing:  # Otherwise the clusters cannot tell free from steady.
            level = self._levels[flowing.index(max(flowing))]
            if not (self._knows_capacity and is_ruled_out(level, load)):
                in_state = sum(flowing[: self._free]) / in_flowing
                if level > TOP_FREE_LEVEL:
                    in_state = 1.0 - in_state
                certainty = 1.0 if share >= 1.0 else _certainty(share)
                return (
                    STATE_OF[level],
                    level,
                    in_state * (certainty if certainty > in_flowing else in_flowing),
                )
        level = flowing_level(load)
        return STATE_OF[level], level, max(in_flowing, PROVISIONAL_CONFIDENCE)


class TwoFits(Clusters):
    """As published: the level from one fit and the state from another, even where they disagree."""

    is_smoothed = False

    def classify(self, flow: float, speed: float, occupancy: float | None, lanes: int | None) -> Verdict:
        memberships, count = self._predict(self._features(flow, speed, occupancy)), len(self._levels)
        first, second = memberships[:count], memberships[count:]
        share, state = max(zip(second, self._facts["states"], strict=True))
        return state, self._levels[first.index(max(first))], share / sum(second)


class OwnClassifier(Learnt):
    """The user's model gives the state, unaltered. The level is the nearest one of that state."""

    is_smoothed = False

    def classify(self, flow: float, speed: float, occupancy: float | None, lanes: int | None) -> Verdict:
        shares = self._predict(to_float32(self._features(flow, speed, occupancy)))
        share, state = max(zip(shares, self._facts["classes"], strict=True))
        level = flowing_level(flow / self._capacity_vph)
        if state == "congested":
            level = congested_level(speed, self.free_flow_kmh)
        else:
            level = min(level, TOP_FREE_LEVEL) if state == "free" else max(level, TOP_FREE_LEVEL + 1)
        return state, level, min(max(share, 0), 1)


def rule_of(model: Model, site: str) -> Learnt:
    """For a site that the model has."""
    facts = model.sites[site]
    return (OwnClassifier if "classes" in facts else TwoFits if "states" in facts else Clusters)(model, site)


def check_model(model: Model) -> None:
    """Refuses a model whose facts do not fit its outputs."""
    if not set(model.features) <= set(FEATURE_UNITS):
        raise UserError(f"{model.path}: its features are not those that this agent computes")
    needed = ["free_flow_kmh", "peak_flow_vph", *["occupancy_per_density"] * ("occupancy" in model.features)]
    for site, facts in model.sites.items():
        levels = [] if "classes" in facts else facts["levels"]
        states = facts.get("classes") or facts.get("states", [])
        outputs = len(model.predict([0.0] * len(model.features), site))
        is_named = all(type(level) is int and level in LEVELS for level in levels) and {*states} <= {*STATES}
        is_whole = (levels or "classes" in facts) and len(levels) + len(states) == outputs
        if not is_named or not is_whole or levels != sorted(levels):
            raise UserError(f"{model.path}: site {site} has levels that do not match its clusters")
        for name in (*needed, *facts.keys() & {"capacity_vph"}):
            if not facts[name] > 0:
                raise UserError(f"{model.path}: site {site} has a {name} that is not above zero")
        rule_of(model, site)


def _is_queue(share: float, load: float, occupancy: float | None) -> bool:
    is_nearly_empty = load < NEARLY_EMPTY_LOAD and (occupancy or 0) < OCCUPANCY_AT_CAPACITY
    return share < ALWAYS_CONGESTED_BELOW or not is_nearly_empty


def _certainty(share: float) -> float:
    """What speed alone says: one half on the border of congestion, and one at half or full speed."""
    margin = abs(share - CONGESTED_BELOW) / (CONGESTED_BELOW - ALWAYS_CONGESTED_BELOW)
    return 0.5 + 0.5 * margin if margin < 1.0 else 1.0
