"""roadstate replay FILE..."""

import argparse
import sys
from pathlib import Path

import roadstate
from roadstate.commands.arguments import add_files_of_any_task, add_report_argument, task_named
from roadstate_agent.contract.tasks import TASKS, VEHICLE_TASK
from roadstate_agent.formats import add_format_argument, write_records
from roadstate_agent.support.command_line import add_example
from roadstate_agent.support.options import given_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="default: the bundled congestion model")
    parser.add_argument("--task", choices=TASKS, help="without a model; default: congestion")
    parser.add_argument("--raw", action="store_true", help="print the observations as read")
    add_report_argument(
        parser, "also draw the drive" if task_named(parser) == VEHICLE_TASK else argparse.SUPPRESS
    )
    add_format_argument(parser)
    add_files_of_any_task(parser, "labels")
    add_example(
        parser,
        "roadstate replay drive.nmea --format csv",
        "roadstate replay --task freeway --help    # lists that task's options",
    )


def run(args: argparse.Namespace) -> None:
    records = roadstate.iter_replay(
        args.files, model=args.model, task=args.task, raw=args.raw, report=args.report, **given_options(args)
    )
    write_records(records, args.format, sys.stdout)
