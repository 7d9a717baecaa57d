import random
import re

import pytest

from roadstate_agent.contract.records import format_time
from roadstate_agent.protocols import ZoneSettings
from roadstate_agent.protocols.controller_events import ControllerEvents, ControllerSettings
from roadstate_agent.protocols.saturation_table import SaturationTable
from roadstate_agent.protocols.scats import StrategicMonitor
from roadstate_agent.protocols.signal_contacts import ContactSettings, LaneContacts, SignalContacts
from roadstate_agent.support.errors import UserError
from tests.support.commands import REPOSITORY
from tests.support.junctions import HEADER, START, blocks, scats_text, table_text

BLOCK = b"""Friday 15-January-2027 08:00 SS   7M+ PL 1#2# PV   3.1 CL^ 110-12 RL 100' SA 4   DS 71
 Int   SA/LK   PH  PT!  DS  VO  VK!  DS  VO  VK!  DS  VO  VK!  DS  VO  VK! ADS
   12 S   4 ^'ABE 104> 131   9  25!   -       -*  40  10   9!   -       ->  100
   12 S   5 *   B   0!   0   0   0!   -       -!   -       -!   -       -!    0
   12 L   9  ' AC 104> 131   9  25!   -       -!   -       -!   -       -!  200
A=<60>  B=#40
"""
LATER = BLOCK.replace(b"08:00", b"08:02")
# Seconds, code and parameter. The loop is on from before the green until 12, from 14 to 15, and from 29.
GREEN = [(5, 82, 5), (10, 1, 2), (12, 81, 5), (14, 82, 5), (15, 81, 5), (29, 82, 5), (30, 8, 2), (31, 81, 5)]


def scats():
    return StrategicMonitor(ZoneSettings(timezone="UTC"))


def controller(path=REPOSITORY / "configs/junction-detectors.csv"):
    return ControllerEvents(ControllerSettings(detector_map=path, timezone="UTC"))


def contacts():
    return SignalContacts(ContactSettings(lanes={"north": LaneContacts(loop=17, green=27)}))


def event_lines(events):
    return "".join(
        f"{format_time(START + at)[:-1]},1,{code},{number}\n" for at, code, number in events
    ).encode()


def contact_lines(edges):
    return "".join(f"{START + at:.3f} {line} {level}\n" for at, line, level in edges).encode()


def read(protocol, data):
    return protocol.feed(data) + protocol.finish()


def first_lane(events):
    protocol = controller()
    cycles = [cycle for cycle in read(protocol, event_lines(events)) if cycle.site == "1-2-5"]
    return [(cycle.green_s, cycle.count, cycle.unoccupied_s) for cycle in cycles], dict(protocol.counts)


EDGES = [
    (0, 17, 0),
    (0, 27, 0),
    *((at, 17 if code > 80 else 27, int(code in (1, 82))) for at, code, _ in GREEN),
]
FEEDS = {
    "scats": (scats, scats_text(4)),
    "controller": (controller, event_lines((at + 60 * n, *rest) for n in range(4) for at, *rest in GREEN)),
    "contacts": (contacts, contact_lines((at + 40 * n, *rest) for n in range(4) for at, *rest in EDGES)),
    "table": (SaturationTable, table_text(cycle for block in blocks(4) for cycle in block).encode()),
}


@pytest.mark.parametrize(("make", "data"), FEEDS.values(), ids=FEEDS)
def test_a_feed_reads_the_same_whole_byte_by_byte_and_with_trailing_bytes(make, data):
    whole, protocol = read(make(), data), make()
    assert len(whole) >= 4
    assert [cycle for byte in data for cycle in protocol.feed(bytes([byte]))] + protocol.finish() == whole
    assert not protocol.counts
    assert read(make(), data + b"\xff\x00 12") == whole


@pytest.mark.parametrize(("make", "data"), FEEDS.values(), ids=FEEDS)
def test_damage_is_survived_and_gives_only_cycles_that_can_be_measured(make, data):
    noise = random.Random(1)
    for _ in range(150):
        damaged = bytearray(data)
        for _ in range(4):
            at = noise.randrange(len(damaged))
            damaged[at : at + noise.choice([0, 1, 30])] = noise.choice(
                [b"", b"9", b"\xff", b"\n", b"-", b'"']
            )
        for cycle in read(make(), bytes(damaged)):
            assert cycle.green_s >= 0
            assert cycle.saturation is not None or cycle.reason or 0 <= cycle.unoccupied_s <= cycle.green_s


@pytest.mark.parametrize("make", [scats, controller, SaturationTable])
def test_text_of_another_kind_is_diagnosed(make):
    protocol = make()
    assert protocol.feed(b"$GPRMC,1,2,3*00\n" * 60) == []
    assert protocol.diagnosis()


@pytest.mark.parametrize("kind", [StrategicMonitor, SaturationTable])
def test_an_unknown_time_zone_is_refused_by_name(kind):
    with pytest.raises(UserError, match="unknown time zone 'Dublin'"):
        kind(kind.Settings(timezone="Dublin"))


def test_a_heading_is_read_though_it_has_run_into_the_row_before():
    cut = BLOCK[: BLOCK.index(b"\n   12 L")]
    assert [cycle.time - START for cycle in read(scats(), cut + LATER)] == [0, 0, 120, 120, 120]


def test_scats_lanes_keep_their_places_and_links_are_skipped():
    assert [cycle[:7] for cycle in read(scats(), BLOCK)] == [
        ("12-4-1", START, 104, 110, 9, 131, 25),
        ("12-4-3", START, 104, 110, 10, 40, 9),
        ("12-5-1", START, 0, 110, 0, 0, 0),
    ]


def test_a_scats_block_is_given_at_its_own_end():
    protocol, (rows, splits) = scats(), BLOCK.split(b"A=")
    assert protocol.feed(rows) == []
    assert [cycle.ends_block for cycle in protocol.feed(b"A=" + splits)] == [False, False, True]


def test_a_truncated_block_gives_its_whole_rows_and_no_cut_value():
    for end in range(BLOCK.index(b"SA 4"), BLOCK.index(b"A=")):
        protocol = scats()
        cycles = read(protocol, BLOCK[:end] + b"\n" + LATER)
        assert [cycle[:7] for cycle in cycles[:-3]] == [c[:7] for c in read(scats(), BLOCK)][
            : len(cycles) - 3
        ]
        assert cycles[-3:] == read(scats(), LATER)
        assert protocol.counts["truncated_blocks"] == 1


@pytest.mark.parametrize("first", [BLOCK, BLOCK[: BLOCK.index(b"   12 S   5")]])
def test_rows_that_lost_their_heading_are_not_given_the_time_of_another(first):
    protocol = scats()
    assert read(protocol, first + LATER.replace(b"January", b"J#nuary")) == read(scats(), first)
    assert protocol.counts["rows_without_heading"] == 2


def test_a_block_sent_twice_is_read_once_but_short_cycles_may_share_a_minute():
    protocol = scats()
    assert len(read(protocol, BLOCK + LATER + BLOCK)) == 6
    assert protocol.counts == {"repeated_minutes": 1, "duplicate_rows": 2}
    assert len(read(scats(), 2 * BLOCK.replace(b"110-12", b" 40 +0"))) == 6


def test_scats_times_go_on_through_the_hour_that_clocks_repeat():
    stamps = [b"31-October-2027 " + clock for clock in (b"01:00", b"01:58", b"01:00")]
    text = b"".join(BLOCK.replace(b"15-January-2027 08:00", stamp) for stamp in stamps)
    cycles = read(StrategicMonitor(ZoneSettings(timezone="Europe/Dublin")), text)
    assert [format_time(cycle.time)[11:16] for cycle in cycles[::3]] == ["00:00", "00:58", "01:00"]


def test_a_green_counts_arrivals_and_empty_time_up_to_the_yellow():
    assert first_lane(GREEN) == ([(20, 2, 16)], {})


def test_duplicate_and_resent_events_change_nothing():
    assert first_lane(sorted(GREEN * 2)) == ([(20, 2, 16)], {"duplicate_events": 8})
    assert first_lane(GREEN[:5] + GREEN[:4] + GREEN[5:]) == (
        [(20, 2, 16)],
        {"duplicate_events": 4},
    )


def test_a_lost_detector_edge_is_put_halfway():
    assert first_lane([e for e in GREEN if e[0] != 12]) == ([(20, 2, 18)], {"unpaired_events": 1})
    assert first_lane([e for e in GREEN if e[0] != 14]) == ([(20, 1, 15.5)], {"unpaired_events": 1})


def test_a_green_without_its_yellow_or_across_an_outage_is_not_measured():
    assert first_lane([(0, 1, 2), *GREEN]) == ([(20, 2, 16)], {"unpaired_events": 1})
    assert first_lane([(0, 1, 2), (30, 10, 2), (90, 8, 2)])[0] == []
    assert first_lane([(0, 1, 2), (5000, 8, 2)]) == ([(5000, None, None)], {"breaks": 1})


def test_the_order_of_events_at_one_instant_does_not_matter():
    events = [(0, 1, 2), (0, 82, 5), (1, 81, 5), (9, 8, 2), (9, 82, 5)]
    assert first_lane(events) == first_lane([events[at] for at in (1, 0, 2, 4, 3)]) == ([(9, 1, 8)], {})


def test_a_map_without_presence_detectors_is_refused_by_name(tmp_path):
    (path := tmp_path / "map.csv").write_text(
        "Junction 1\nfunction;device id;phase;detector\nAdvance;1;2;3\n"
    )
    with pytest.raises(
        UserError, match=re.escape("Presence detectors give saturation; refused Advance (1-2-3)")
    ):
        controller(path)
    path.write_text("DeviceId,Phase,Parameter,Function\n1,two,3,Presence\n")
    with pytest.raises(UserError, match="line 2"):
        controller(path)


def test_contacts_measure_as_controller_events_do():
    repeats = [(13, 17, 0), (13, 27, 1)]
    (cycle,) = read(contacts(), contact_lines(sorted(EDGES + repeats)))
    assert (cycle.site, cycle.time, cycle.green_s, cycle.count, cycle.unoccupied_s) == (
        "north",
        START + 10,
        20,
        2,
        16,
    )


@pytest.mark.parametrize(
    "edges",
    [[(0, 27, 1), (9, 27, 0)], [(0, 27, 0), (1, 27, 1), (99, 27, 0)], [(0, 27, 0), (1, 27, 1), (1.5, 27, 0)]],
    ids=["on at the start", "through a break", "flashing"],
)
def test_a_green_contact_that_was_not_seen_whole_makes_no_cycle(edges):
    assert read(contacts(), contact_lines(edges)) == []


def test_a_live_table_follows_its_header_and_counts_bad_rows():
    protocol = SaturationTable()
    text = '\ufeffSite;Time;Count;Unoccupied (s);Green s\n"a;1";2027-01-15T08:00:00Z;4;10,5;30\n'
    bad = [
        "b;2027-01-15T08:00:00Z;4;31;30",
        "b;15/01/2027 08:00;4;1;30",
        "b;1800000000;4",
        "b;1800000000;-1;1;30",
    ]
    (cycle,) = read(protocol, (text + ";;;;\n" + "\n".join(bad)).encode())
    assert cycle[:8] == ("a;1", START, 30, None, 4, None, None, 10.5)
    assert protocol.counts == {"bad_lines": 4, "bad_cells": 1}


def test_a_repeated_header_or_row_of_a_live_table_is_read_once():
    assert len(read(SaturationTable(), 2 * (HEADER + "1800000000,a,30,90,5,40\n").encode())) == 1


def test_a_live_row_keeps_what_it_can_and_two_devices_are_not_mixed():
    rows = f"device,{HEADER}a,{START},north,30,#DIV/0!,-1,40\nb,{START},north,30,90,5,99\n"
    (cycle,) = read(protocol := SaturationTable(), rows.encode())
    assert (cycle.cycle_s, cycle.count, cycle.saturation) == (None, None, 40)
    assert protocol.counts == {"bad_cells": 2, "bad_lines": 1}


@pytest.mark.parametrize("name", ["scats", "table"])
def test_one_wrong_year_is_dropped_but_a_feed_may_resume_a_year_later(name):
    make, data = FEEDS[name]
    whole, place = read(make(), data), data.index(b"2027", len(data) // 2)
    kept = read(protocol := make(), data[:place] + data[place:].replace(b"2027", b"2066", 1))
    assert len(whole) - len(kept) == protocol.counts["stray_cycles"] > 0
    assert set(kept) < set(whole)
    assert len(read(make(), data + data.replace(b"2027", b"2028"))) == 2 * len(whole)


def test_line_noise_in_a_site_makes_no_lane():
    protocol = SaturationTable()
    assert protocol.feed(b"time,site,green_s,saturation\n2027-01-15T08:02:00Z,a\0,30,80\n") == []
    assert protocol.counts == {"bad_lines": 1}
