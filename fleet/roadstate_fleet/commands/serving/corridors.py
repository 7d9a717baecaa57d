"""Where the stations stand, which makes corridors of them."""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roadstate_fleet.store.database import Database


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sites",
        type=Path,
        help="a table of corridor, site and position_km, or PeMS station metadata; remembered",
    )


def prepare(args: argparse.Namespace) -> "Callable[[Database], contextlib.AbstractContextManager[object]]":
    if not args.sites:  # Then the start need not wait for scipy.
        return contextlib.nullcontext
    from roadstate_analysis.corridors.sites import read_sites
    from roadstate_fleet.queries.corridors import remember_sites

    sites = read_sites(args.sites)

    @contextlib.contextmanager
    def start(database: "Database") -> Iterator[None]:
        remember_sites(database, sites)
        yield

    return start
