"""three-lane detector stations whose traffic builds up to a queue and clears, every hour"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable, Iterator

from roadstate_agent.estimators.freeway.samples import MAX_SITES, Sample
from roadstate_agent.support.command_line import add_example
from roadstate_agent.support.errors import UserError
from roadstate_demo.detectors.lines import contact_lines, csv_lines, json_lines, pems_line
from roadstate_demo.detectors.modbus import ModbusDetector
from roadstate_demo.detectors.traffic import (
    FAULTS,
    INTERVAL_S,
    LANES,
    altered,
    is_silent,
    samples,
    with_fault,
)
from roadstate_demo.detectors.wavetronix import SensorBus
from roadstate_demo.playback import add_playback_arguments, play, positive, serve

PROTOCOLS = ("pems", "wavetronix", "csv", "json", "modbus_rtu", "modbus_tcp", "contacts")
ONE_STATION = ("modbus_rtu", "modbus_tcp", "contacts")
FIRST_SITE = 1001


def configure(parser: argparse.ArgumentParser) -> None:
    """The options of `simulate detector`."""
    parser.add_argument("--protocol", type=str.lower, choices=PROTOCOLS, default="pems", help="default: pems")
    parser.add_argument("--stations", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument("--per-vehicle", action="store_true", help="csv and json: a line for each vehicle")
    parser.add_argument("--single-loop", action="store_true", help="measure no speed")
    parser.add_argument("--fault", choices=FAULTS, help="what goes wrong at the first station")
    parser.add_argument("--fault-lane", type=int, choices=range(1, LANES + 1), help="default: every lane")
    parser.add_argument(
        "--fault-after", type=float, default=0, metavar="MINUTES", help="simulated; default: 0"
    )
    parser.add_argument("--fault-for", type=positive, metavar="MINUTES", help="simulated; default: for ever")
    add_playback_arguments(parser)
    add_example(parser, "roadstate simulate detector --speed 60 --fault stuck --fault-lane 2")


def run(args: argparse.Namespace) -> None:
    """Serves or plays the traffic until stopped."""
    _check(args)
    # A sample is sent when its interval has ended.
    start = time.time() // INTERVAL_S * INTERVAL_S - INTERVAL_S
    stations = [_station(index, start, args) for index in range(args.stations)]
    if args.protocol == "wavetronix":
        serve(SensorBus(stations).answer, args)
    elif args.protocol.startswith("modbus"):
        serve(ModbusDetector(stations[0], is_tcp=args.protocol == "modbus_tcp").answer, args)
    else:
        encoders: dict[str, Callable[[Sample], bytes]] = {
            "pems": pems_line,
            "csv": functools.partial(csv_lines, per_vehicle=args.per_vehicle),
            "json": functools.partial(json_lines, per_vehicle=args.per_vehicle),
            "contacts": contact_lines,
        }
        encode = encoders[args.protocol]
        in_turn = itertools.chain.from_iterable(zip(*stations, strict=True))
        play(((sample.time, b"" if is_silent(sample) else encode(sample)) for sample in in_turn), args)


def _check(args: argparse.Namespace) -> None:
    most = 1 if args.protocol in ONE_STATION else MAX_SITES
    if not 1 <= args.stations <= most:
        raise UserError(f"--stations: {args.protocol} takes at least 1 and at most {most}")
    if args.per_vehicle and args.protocol not in ("csv", "json"):
        raise UserError("--per-vehicle is for --protocol csv or json")
    if args.protocol.startswith("modbus") and args.speed != 1:
        raise UserError("--speed: Modbus replies carry no time, so the device runs in real time only")
    if not args.fault and (args.fault_lane or args.fault_after or args.fault_for):
        raise UserError("say which fault with --fault")


def _station(index: int, start: float, args: argparse.Namespace) -> Iterator[Sample]:
    traffic = samples(start, site=str(FIRST_SITE + index), seed=args.seed + index)
    if args.single_loop:
        traffic = (altered(sample, lambda lane: lane._replace(speed_kmh=None)) for sample in traffic)
    if args.fault and not index:
        begins = start + 60 * args.fault_after
        ends = begins + 60 * (args.fault_for or float("inf"))
        traffic = with_fault(traffic, args.fault, lane=args.fault_lane, start=begins, end=ends)
    return traffic
