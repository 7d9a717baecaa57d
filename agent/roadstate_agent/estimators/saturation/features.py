"""What the default forecast knows of a lane after each green: its past, its usual week, its neighbours.

Features are packed as float32, which is how every runtime must see them.
"""

from array import array
from collections.abc import Sequence
from math import floor
from struct import Struct

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.saturation.lanes import Green

AVERAGE_WEIGHT = 0.2
SLOT_S = 900.0
WEEK_SLOTS = 7 * 96
# 1970 began on a Thursday, and a profile begins on Monday.
FIRST_SLOT = 3 * 96
# After a longer break the lane's past says less than its usual week.
FORGET_AFTER_S = 3 * 3600.0
LONGEST_S = 240.0
NEIGHBOURS = 6
NEIGHBOUR_STALE_S = 900.0

# Name and unit. `avg20` is an exponential average that gives the newest green a weight of 20%.
OWN_FEATURES = {
    **dict.fromkeys(("saturation", "saturation_lag1", "saturation_lag2"), "%"),
    **dict.fromkeys(("avg50", "avg20", "avg5", "avg1", "deviation", "spread", "spread_x_deviation"), "%"),
    **dict.fromkeys(("above_60", "above_100", "avg20_above_30", "avg20_above_70", "saturation_x_avg20"), "%"),
    **dict.fromkeys(("capped_avg20", "capped_avg5", "high_share", "is_empty", "empty_share"), "%"),
    **dict.fromkeys(("count", "count_avg50", "count_avg20", "count_avg5", "flow", "flow_avg20"), "vehicles"),
    **dict.fromkeys(("rate", "rate_avg20"), "vehicles per 100 s"),
    **dict.fromkeys(("green", "green_lag1", "green_lag2", "green_avg20", "used_per_vehicle"), "s"),
    **dict.fromkeys(("cycle", "cycle_change", "since_last_green"), "s"),
    **dict.fromkeys(("is_repeat", "repeat_x_deviation", "repeats_x_deviation", "green_x_deviation"), "%"),
    "greens_since_repeat": "greens",
    **dict.fromkeys(("usual", "usual_in_15_min", "usual_avg20", "usual_avg5", "usual_avg1"), "%"),
    **dict.fromkeys(("usual_x_saturation", "usual_x_avg20", "usual_scaled5", "usual_scaled1"), "%"),
    "hour": "h",
}
SHARED = {"saturation": "%", "avg20": "%", "count": "vehicles", "green": "s"}
FEATURES = OWN_FEATURES | {
    f"neighbour{number}_{name}": unit for number in range(1, NEIGHBOURS + 1) for name, unit in SHARED.items()
}

# In two parts, as Python passes up to 30 values without making a list of them.
_pack_first, _pack_second = Struct("26f").pack, Struct(f"{len(OWN_FEATURES) - 26}f").pack
_pack_shared = Struct(f"{len(SHARED)}f").pack


class History:
    """One lane's sound greens so far."""

    def __init__(self) -> None:
        self.time = -float("inf")
        self.average = 0.0
        self.spread = 0.0  # The average distance of a green from the average before it.
        self.shared = b""  # See SHARED.
        self.profile: Sequence[float] | None = None  # The usual saturation in each of the week's slots.
        self._state: tuple[float, ...] = ()
        self._usual_state: tuple[float, ...] = ()

    def add(self, newest: Green) -> bytes:
        """Gives OWN_FEATURES."""
        time, local_time, now, green, cycle, count, flow = newest
        # Python is far quicker with two floats than with a float and an integer, so all here are floats.
        now, green, cycle, count, flow = float(now), float(green), float(cycle), float(count), float(flow)
        # A green that rests for an hour at night must not throw a linear model.
        rate = 100.0 * count / (green if green > 1.0 else 1.0)
        if green > LONGEST_S:
            count, flow, green = count * LONGEST_S / green, flow * LONGEST_S / green, LONGEST_S
        cycle = cycle if cycle < LONGEST_S else LONGEST_S
        capped, empty = now if now < 60.0 else 60.0, 100.0 if now == 0.0 else 0.0
        high = 100.0 if now > 90.0 else 0.0
        usual = usual_soon = now
        if (profile := self.profile) is not None:
            place = local_time / SLOT_S + FIRST_SLOT - 0.5  # A slot's value is that of its middle.
            slot, part = floor(place) % WEEK_SLOTS - WEEK_SLOTS, place % 1.0
            first, second, third = profile[slot], profile[slot + 1], profile[slot + 2]
            usual, usual_soon = first + part * (second - first), second + part * (third - second)
        elapsed = time - self.time
        if elapsed < 0.0 or elapsed > FORGET_AFTER_S:
            elapsed, start = cycle, (now + usual) / 2
            self._state = (
                *(now, now, now, now, start, start, 12.0, capped, capped, high, empty),
                *(-1.0, count, count, count, flow, rate, green, green, green, cycle, 0.0, 10.0),
            )
            self._usual_state = usual, usual, usual
        (
            lag1, lag2, avg50, avg20, avg5, avg1, spread, capped20, capped5, high30, empty20,
            count1, count50, count20, count5, flow20, rate20, green1, green2, green20, cycle1, repeats, since,
        ) = self._state  # fmt: skip
        usual20, usual5, usual1 = self._usual_state
        # SCATS prints a green again when the junction's own cycle has run late.
        repeat = 1.0 if now == lag1 and green == green1 and count == count1 and now else 0.0
        since = 0.0 if repeat else since + 1.0 if since < 30.0 else since
        repeats += 0.05 * (repeat - repeats)
        spread += 0.1 * ((now - avg20 if now > avg20 else avg20 - now) - spread)
        avg50 += 0.5 * (now - avg50)
        avg20 += AVERAGE_WEIGHT * (now - avg20)
        avg5 += 0.05 * (now - avg5)
        avg1 += 0.01 * (now - avg1)
        capped20 += 0.2 * (capped - capped20)
        capped5 += 0.05 * (capped - capped5)
        high30 += 0.3 * (high - high30)
        empty20 += 0.2 * (empty - empty20)
        count50 += 0.5 * (count - count50)
        count20 += 0.2 * (count - count20)
        count5 += 0.05 * (count - count5)
        flow20 += 0.2 * (flow - flow20)
        rate20 += 0.2 * (rate - rate20)
        green20 += 0.2 * (green - green20)
        usual20 += 0.2 * (usual - usual20)
        usual5 += 0.05 * (usual - usual5)
        usual1 += 0.01 * (usual - usual1)
        self._state = (
            now, lag1, avg50, avg20, avg5, avg1, spread, capped20, capped5, high30, empty20,
            count, count50, count20, count5, flow20, rate20, green, green1, green20, cycle, repeats, since,
        )  # fmt: skip
        self._usual_state = usual20, usual5, usual1
        self.time, self.average, self.spread = time, avg20, spread
        self.shared = _pack_shared(now, avg20, count, green)
        deviation = now - avg20
        return _pack_first(
            now, lag1, lag2,
            avg50, avg20, avg5, avg1, deviation, spread, spread * deviation / 20.0,
            now - capped, now - 100.0 if now > 100.0 else 0.0,
            avg20 - 30.0 if avg20 > 30.0 else 0.0, avg20 - 70.0 if avg20 > 70.0 else 0.0, now * avg20 / 100.0,
            capped20, capped5, high30, empty, empty20,
            count, count50, count20, count5, flow, flow20,
        ) + _pack_second(
            rate, rate20,
            green, green1, green2, green20, now * green / 100.0 / (count + 1.0),
            cycle, cycle - cycle1, elapsed if elapsed < 2.0 * LONGEST_S else 2.0 * LONGEST_S,
            100.0 * repeat, repeat * deviation, repeats * deviation, (green - green20) * deviation / 20.0,
            since,
            usual, usual_soon, usual20, usual5, usual1,
            usual * now / 100.0, usual * avg20 / 100.0,
            usual * avg5 / (usual5 + 5.0), usual * avg1 / (usual1 + 5.0),
            local_time % DAY_S / 3600.0,
        )  # fmt: skip


class Neighbours:
    """Other lanes of the junction, each with the means of what it shares."""

    def __init__(self, lanes: Sequence[tuple[History, Sequence[float]]]) -> None:
        self._lanes = [(history, array("f", means).tobytes()) for history, means in lanes]
        self._absent = _pack_shared(*[0] * len(SHARED)) * (NEIGHBOURS - len(lanes))

    def complete(self, features: bytes, time: float) -> bytes:
        """FEATURES, with each one's latest green, or its means while it is silent or broken."""
        oldest, newest = time - NEIGHBOUR_STALE_S, time + NEIGHBOUR_STALE_S
        for history, means in self._lanes:
            features += history.shared if oldest <= history.time <= newest else means
        return features + self._absent
