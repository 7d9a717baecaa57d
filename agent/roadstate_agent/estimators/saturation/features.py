"""What the default forecast knows of a lane after each green: its past, its usual week, its neighbours."""

from collections.abc import Sequence

from roadstate_agent.contract.units import DAY_S

AVERAGE_WEIGHT = 0.2
SLOT_S = 900
WEEK_SLOTS = 7 * 96
# 1970 began on a Thursday, and a profile begins on Monday.
FIRST_SLOT = 3 * 96
# After a longer break the lane's past says less than its usual week.
FORGET_AFTER_S = 3 * 3600
LONGEST_S = 240
NEIGHBOURS = 6
NEIGHBOUR_STALE_S = 900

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


class History:
    """One lane's sound greens so far."""

    def __init__(self) -> None:
        self.time = -float("inf")
        self.average = 0.0
        self.spread = 0.0  # The average distance of a green from the average before it.
        self.shared: tuple[float, ...] = ()  # See SHARED.
        self.profile: Sequence[float] | None = None  # The usual saturation in each of the week's slots.
        self._state: tuple[float, ...] = ()
        self._usual_state: tuple[float, ...] = ()

    def add(
        self,
        time: float,
        local_time: float,
        now: float,
        green: float,
        cycle: float,
        count: float,
        flow: float,
    ) -> list[float]:
        """Takes a green whose saturation is `now`, and gives OWN_FEATURES."""
        # A green that rests for an hour at night must not throw a linear model.
        rate = 100 * count / (green if green > 1 else 1)
        if green > LONGEST_S:
            count, flow, green = count * LONGEST_S / green, flow * LONGEST_S / green, LONGEST_S
        cycle = cycle if cycle < LONGEST_S else LONGEST_S
        capped, empty = now if now < 60 else 60, 0 if now else 100
        high = 100 if now > 90 else 0
        usual, usual_soon = self._usual(local_time, now)
        elapsed = time - self.time
        if not 0 <= elapsed <= FORGET_AFTER_S:
            elapsed, start = cycle, (now + usual) / 2
            self._state = (
                *(now, now, now, now, start, start, 12, capped, capped, high, empty),
                *(-1, count, count, count, flow, rate, green, green, green, cycle, 0, 10),
            )
            self._usual_state = usual, usual, usual
        (
            lag1, lag2, avg50, avg20, avg5, avg1, spread, capped20, capped5, high30, empty20,
            count1, count50, count20, count5, flow20, rate20, green1, green2, green20, cycle1, repeats, since,
        ) = self._state  # fmt: skip
        usual20, usual5, usual1 = self._usual_state
        # SCATS prints a green again when the junction's own cycle has run late.
        repeat = 1 if now == lag1 and green == green1 and count == count1 and now else 0
        since = 0 if repeat else since + (since < 30)
        repeats += 0.05 * (repeat - repeats)
        spread += 0.1 * (abs(now - avg20) - spread)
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
        self.time, self.average, self.spread, self.shared = time, avg20, spread, (now, avg20, count, green)
        deviation = now - avg20
        return [
            now, lag1, lag2,
            avg50, avg20, avg5, avg1, deviation, spread, spread * deviation / 20,
            now - capped, now - 100 if now > 100 else 0,
            avg20 - 30 if avg20 > 30 else 0, avg20 - 70 if avg20 > 70 else 0, now * avg20 / 100,
            capped20, capped5, high30, empty, empty20,
            count, count50, count20, count5, flow, flow20,
            rate, rate20,
            green, green1, green2, green20, now * green / 100 / (count + 1),
            cycle, cycle - cycle1, elapsed if elapsed < 2 * LONGEST_S else 2 * LONGEST_S,
            100 * repeat, repeat * deviation, repeats * deviation, (green - green20) * deviation / 20,
            since,
            usual, usual_soon, usual20, usual5, usual1,
            usual * now / 100, usual * avg20 / 100, usual * avg5 / (usual5 + 5), usual * avg1 / (usual1 + 5),
            local_time % DAY_S / 3600,
        ]  # fmt: skip

    def _usual(self, local_time: float, saturation: float) -> tuple[float, float]:
        profile = self.profile
        if profile is None:
            return saturation, saturation
        # A slot's value is that of its middle.
        place = local_time / SLOT_S + FIRST_SLOT - 0.5
        slot, part = int(place) % WEEK_SLOTS - WEEK_SLOTS, place % 1
        first, second, third = profile[slot], profile[slot + 1], profile[slot + 2]
        return first + part * (second - first), second + part * (third - second)


# Another lane of the junction, and the means of what it shares.
Neighbour = tuple[History, Sequence[float]]


def padded(neighbours: Sequence[Neighbour]) -> list[Neighbour]:
    """Made up to NEIGHBOURS with silent ones."""
    return [*neighbours, *[(History(), [0.0] * len(SHARED))] * (NEIGHBOURS - len(neighbours))]


def add_neighbours(features: list[float], time: float, neighbours: Sequence[Neighbour]) -> None:
    """Completes FEATURES with each neighbour's latest green, or its means while it is silent or broken."""
    oldest, newest = time - NEIGHBOUR_STALE_S, time + NEIGHBOUR_STALE_S
    for history, means in neighbours:
        features += history.shared if oldest <= history.time <= newest else means
