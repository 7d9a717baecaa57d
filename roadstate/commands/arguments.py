"""Arguments that several commands share."""

import argparse
from itertools import pairwise
from pathlib import Path
from typing import Any

from roadstate_agent.contract.tasks import TASKS, VEHICLE_TASK
from roadstate_agent.support.options import add_options
from roadstate_trainer.tasks import task_module


def add_files(
    parser: argparse.ArgumentParser, kind: type[Any], *hidden: type[Any], unused: tuple[str, ...] = ()
) -> None:
    """The input, and the options of `kind`."""
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="files or folders; may be compressed"
    )
    add_options(parser, kind, *hidden, unused=unused)


def task_named(parser: argparse.ArgumentParser) -> str:
    """That of `--task`, before the words are parsed. `--help` shows only its options."""
    words = [part for word in parser.get_default("words") for part in word.split("=")]
    named = (task for before, task in pairwise(words) if before == "--task" and task in TASKS)
    return next(named, VEHICLE_TASK)


def add_files_of_any_task(parser: argparse.ArgumentParser, *unused: str) -> None:
    """The task may come from the model, so all tasks' options are taken."""
    kinds = (task_module(task, "options").Reading for task in (task_named(parser), *TASKS))
    add_files(parser, *kinds, unused=unused)


def add_report_argument(parser: argparse.ArgumentParser, help: str = "also write a report") -> None:
    """`--report`, for one offline page."""
    parser.add_argument("--report", type=Path, metavar="R.html", help=help)


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    """`--json`, for `print_summary`."""
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
