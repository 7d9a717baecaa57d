import itertools

import pytest

from roadstate_agent.contract.records import format_time, to_json
from roadstate_agent.estimators.freeway.estimator import FreewayEstimator
from roadstate_agent.estimators.freeway.samples import MAX_SITES, Window
from roadstate_agent.estimators.freeway.settings import FreewaySettings
from roadstate_agent.models import load_model
from roadstate_agent.support.errors import UserError
from roadstate_demo.detectors.traffic import samples
from tests.support.commands import FakeClock, roadstate
from tests.support.detectors import EMPTY, START, column, estimate, events, lane, traffic

GOOD = lane()


def history(*rows):
    """Each row is flow, speed and perhaps occupancy."""
    return [Window("a", START + 300 * at, 300, *row) for at, row in enumerate(rows)]


def at_speeds(*speeds):
    return estimate(history(*[(3000, kmh) for kmh in speeds]), free_flow_kmh=100)


def congested(records):
    return [int(state == "congested") for state in column(records, "state")]


def test_a_queue_shows_in_its_first_window():
    records = at_speeds(100, 100, 72, 40)
    assert congested(records) == [0, 0, 1, 1]
    assert events(at_speeds(100, 30)) == [("queue_start", None, None)]


def test_speeds_around_the_border_are_one_queue():
    records = at_speeds(100, *[73, 78] * 10, 92, 100, 100)
    assert congested(records) == [0, *[1] * 20, 0, 0, 0]
    assert [event for event, *_ in events(records)] == ["queue_start", "queue_end"]


def test_a_fast_window_is_never_congested_and_a_short_lull_ends_no_queue():
    records = at_speeds(10, 10, 90, 10, 10)
    assert congested(records) == [1, 1, 0, 1, 1]
    assert len(events(records)) == 1


def test_lorries_on_a_road_that_is_hardly_occupied_are_no_queue():
    rows = (1500, 70, 0.02, 1), (1500, 70, 0.1, 1), (1500, 40, 0.02, 1)
    assert congested(estimate(history(*rows), free_flow_kmh=100)) == [0, 1, 1]


def test_flow_around_the_border_does_not_flap_between_free_and_steady():
    records = estimate(history(*[(flow, 100, 0.08, 2, 2) for flow in (1850, 2150) * 10]))
    assert set(column(records, "state")) == {"free"}


@pytest.mark.parametrize("kmh", [50, 80, 125])
def test_the_provisional_rule_learns_the_free_flow_speed(kmh):
    records = estimate(traffic((60, lane(4, kmh)), (120, lane(9, 0.4 * kmh)), (10, lane(4, kmh))))
    assert congested(records) == [0] * 12 + [1] * 24 + [0] * 2
    assert set(column(records, "model")) == {"provisional"}


def test_a_station_that_starts_in_a_jam_does_not_learn_it_as_free_flow():
    assert set(column(estimate(traffic((180, lane(8, 20)))), "state")) == {"congested"}
    records = estimate(history(*[(2000, 40)] * 12, *[(2000, 100)] * 4, (2000, 20)))
    assert column(records, "reason")[:12] == ["learning"] * 12
    assert column(records, "state")[-1] == "congested"
    assert not [event for event, *_ in events(records) if event.startswith("fault")]


def test_a_site_s_own_free_flow_speed_comes_before_the_stream_s():
    both = [*traffic((5, lane(10, 60))), *traffic((5, lane(10, 60)), site="b")]
    assert congested(estimate(both, free_flow_kmh=110, site_free_flow_kmh={"b": 60})) == [1, 0]


def test_spellings_of_one_name_are_one_station():
    feed = [
        one._replace(site=("North", "NORTH", "north ")[at % 3]) for at, one in enumerate(traffic((10, GOOD)))
    ]
    assert column(estimate(feed), "site") == ["North"] * 2
    records = estimate(feed, sites=("north",), site_free_flow_kmh={"NORTH": 150})
    assert column(records, "site") == ["north"] * 2 and congested(records) == [1, 1]


def test_a_station_of_zeros_is_unknown_from_the_start_and_recovers_at_once():
    records = estimate(traffic((600, EMPTY, EMPTY), (20, GOOD, GOOD)))
    assert column(records, "reason") == ["no_hits"] * 120 + [None] * 4
    assert column(records, "flow_vph")[:120] == [None] * 120
    assert events(records) == [("fault_start", "no_hits", None), ("fault_end", "no_hits", None)]


def test_zeros_are_an_empty_road_at_night_and_a_fault_by_day():
    night = estimate(traffic((0.5, lane(2)), (124.5, EMPTY)))
    assert column(night, "state") == ["free"] * 15 + ["unknown"] * 10
    assert column(estimate(traffic((5, GOOD), (5, EMPTY))), "reason") == [None, "no_hits"]


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        ([(900, 15, 0.4), (0, 0, 1.0)], "congested"),
        ([(900, 100, 0.05), (0, 0, 1.0)], "locked_on"),
        ([(900, 15), *[(0, None)] * 12], "congested"),
        ([(900, 15), *[(0, None)] * 13], "no_hits"),
        ([(24, 100), (0, 0)], "free"),
        ([(900, 100), (0, 20)], "congested"),
        ([(900, 100), *[(0, 100)] * 60], "no_hits"),
        ([(900, 100), (0, 100)], "no_hits"),
        ([(900, 100), (0, 40), (0, 40)], "no_hits"),
        ([(900, 15), (0, 100)], "no_hits"),
        ([(900, 100, 0.05), (0, 60, 0.0)], "no_hits"),
        ([(900, 100, 0.05), (0, 100, 0.8)], "locked_on"),
        ([(24, 100), (0, 100)], "free"),
        ([(900, 100, 0.7)], "false_speed"),
        ([(3000, 100, 0.1), (2900, 100, 0.3), (2800, 100, 0.15)], "false_speed"),
        ([(3000, 100, 0.1), (2900, 100, 0.3), (2800, 99, 0.1)], "steady"),
        ([(3000, 100, 0.0), (3000, 80, 0.0)], "steady"),
        ([(900, 2, 0.02)], "false_speed"),
        ([(900, kmh, 0.02) for kmh in (100, 55, 100)], "free"),
        ([(900, kmh, 0.02) for kmh in (100, 55, 100, 55)], "false_speed"),
        ([(900, kmh, 0.02) for kmh in (100, 55, 100, 55, *range(80, 87))], "free"),
        ([(9500, 100, 0.1, 2)], "chatter"),
        ([(900, 100)] * 24, "free"),
        ([(900, 100)] * 25, "stuck"),
        ([*[(900, 100)] * 40, (912, 100)], "free"),
        ([(900, None)], "no_speed"),
        ([(900, 0)], "no_speed"),
        ([(None, 100)], "no_data"),
    ],
)
def test_an_agency_s_zeros_and_blanks_are_read_by_what_came_before(rows, last):
    record = [record for record in estimate(history(*rows), free_flow_kmh=100) if "event" not in record][-1]
    assert record.get("reason", record["state"]) == last


class Live:
    def __init__(self, wall=START, model=None, **settings):
        self.clock = FakeClock(wall)
        self.estimator = FreewayEstimator(model, FreewaySettings(**settings), self.clock)
        self.records = []

    def wait(self, seconds):
        for _ in range(seconds // 10):
            self.clock.advance(10)
            self.records += self.estimator.tick()

    def play(self, samples):
        for sample in samples:
            self.wait(30)
            self.records += self.estimator.observe([sample])


@pytest.mark.parametrize("wall", [0, START, START + 1e8])
def test_a_silent_station_is_unknown_in_every_window_whatever_the_system_clock_does(wall):
    live = Live(wall)
    live.play(traffic((13, GOOD)))
    live.wait(300)
    live.clock.wall_at_start -= 86_400
    live.wait(1080)
    assert live.estimator.problem() == "site a: silent"
    live.play(traffic((14, GOOD), start=START + 2160))
    assert column(live.records, "reason") == [None] * 3 + ["silent"] * 4 + [None] * 3
    assert column(live.records, "time") == [format_time(START + 300 * at) for at in range(10)]
    assert events(live.records) == [("fault_start", "silent", None), ("fault_end", "silent", None)]
    assert live.estimator.health()["faults"] == []


def test_a_live_feed_gives_the_records_of_a_replay():
    feed = list(itertools.islice(samples(START), 240))
    live = Live()
    live.play(feed)
    assert live.records == estimate(feed)
    assert live.estimator.problem() is None


def test_a_quiet_night_is_no_fault_of_a_detector_that_speaks_for_each_vehicle():
    live = Live(per_vehicle=True)
    live.play(traffic((0.5, lane(2)), (4.5, EMPTY)))
    live.wait(3600)
    assert set(column(live.records, "reason")[1:]) == {"no_vehicles"}
    assert events(live.records) == []
    live.wait(3600)
    assert events(live.records) == [("fault_start", "silent", None)]


def test_a_detector_that_repeats_one_line_is_silent():
    live, feed = Live(), list(traffic((10, GOOD)))
    live.play(feed + feed[-1:] * 30)
    assert column(live.records, "reason")[2:] == ["silent"] * 2


@pytest.mark.parametrize("settings", [{"site": "a"}, {"sites": ("a",)}])
def test_a_named_station_that_never_speaks_is_unknown(settings):
    live = Live(**settings)
    live.wait(900)
    assert column(live.records, "site") == ["a"] * 3
    assert column(live.records, "reason") == ["silent"] * 3


def test_a_site_that_turns_out_to_have_two_directions_is_not_missed():
    live = Live(sites=("a",))
    live.play([*traffic((1, GOOD)), *traffic((20, GOOD), site="a/n", start=START + 60)])
    assert set(column(live.records, "site")) == {"a/n"} and events(live.records) == []


def test_the_carriageways_of_a_site_that_never_speaks_are_missed():
    live = Live(site="a", carriageways={"n": (1,), "s": (2,)})
    live.wait(300)
    assert column(live.records, "site") == ["a/n", "a/s"]


def test_only_the_listed_sites_are_read():
    assert column(estimate([*traffic((5, GOOD)), *traffic((5, GOOD), site="b")], sites=("b",)), "site") == [
        "b"
    ]


def test_sites_are_bounded_and_strays_are_forgotten():
    live = Live()
    live.estimator.observe(next(traffic((1, GOOD), site=str(site))) for site in range(MAX_SITES + 5))
    assert live.estimator.health()["sites"] == MAX_SITES
    assert "more than 2000 stations" in live.estimator.problem()
    live.clock.advance(4000)
    live.estimator.tick()
    assert live.estimator.health()["sites"] == 0


def test_a_feed_in_another_time_zone_is_named_as_a_problem():
    live = Live(START + 8 * 3600)
    live.play(traffic((10, GOOD)))
    assert "8.0 hours behind" in live.estimator.problem()


def test_a_provisional_station_is_trained_from_its_own_records_and_takes_the_model_while_running(tmp_path):
    log, path = tmp_path / "log.jsonl", tmp_path / "model.json"
    records = estimate(itertools.islice(samples(START - 86_400), 2880))
    log.write_text("".join(to_json({"task": "freeway"} | record) + "\n" for record in records))
    roadstate("train", "freeway", log, "--out", path)
    live, model, feed = Live(), load_model(path), samples(START)
    live.play(itertools.islice(feed, 15))
    live.estimator.use(model)
    live.play(itertools.islice(feed, 105))
    assert column(live.records, "model") == ["provisional"] + [model.id] * 11
    assert set(column(live.records, "state")) == {"free", "steady", "congested"}
    assert column(estimate(traffic((5, GOOD), site="other"), model), "model") == ["provisional"]
    with pytest.raises(UserError, match="window"):
        FreewayEstimator(model, FreewaySettings(window_s=60))


@pytest.mark.parametrize(("last_kmh", "windows"), [(100, 0), (70, 3), (40, 6), (10, 12)])
def test_without_occupancy_zeros_are_a_standstill_for_longer_after_a_slower_queue(last_kmh, windows):
    records = estimate(history((3000, 100), (1500, last_kmh), *[(0, 0)] * 20), free_flow_kmh=100)
    assert column(records, "state")[2:] == ["congested"] * windows + ["unknown"] * (20 - windows)
