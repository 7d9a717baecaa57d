"""python -m roadstate_trainer.probes generate|rebuild"""

import argparse
import gzip
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from roadstate_agent.estimators.congestion.estimator import CongestionEstimator
from roadstate_agent.estimators.congestion.judge import BUNDLED_JUDGE
from roadstate_agent.support.command_line import Parser
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.files import write_atomically
from roadstate_agent.support.plugins import missing_extra
from roadstate_agent.support.summary import print_summary
from roadstate_trainer.progress import track

if TYPE_CHECKING:
    import polars as pl


def _simulate(
    jobs: Sequence[Callable[[Path | None], "pl.DataFrame"]], cache: Path | None
) -> list["pl.DataFrame"]:
    from joblib import Parallel, delayed

    # Threads are enough: the time goes to SUMO, in a process of its own.
    parallel = Parallel(n_jobs=-1, prefer="threads", return_as="generator")
    return list(track(parallel(delayed(job)(cache) for job in jobs), "roads", len(jobs)))


def generate(args: argparse.Namespace) -> None:
    import polars as pl

    from roadstate_trainer.probes.scenarios import Scenario

    if args.seed < 0 or args.roads < 1:
        raise UserError("--seed must be at least 0, and --roads at least 1")
    scenarios = [Scenario(args.seed, number, args.kind).trips for number in range(args.roads)]
    table = pl.concat(_simulate(scenarios, args.cache))
    text = table.write_csv().encode()
    write_atomically(args.out, gzip.compress(text, mtime=0) if args.out.suffix == ".gz" else text)
    print_summary({"trips": table["trip"].n_unique(), "hours": round(len(table) / 3600, 1)}, as_json=False)


def rebuild(args: argparse.Namespace) -> None:
    from roadstate_trainer.export import export
    from roadstate_trainer.probes import bundled

    jobs = [each.traces for each in bundled.SCENARIOS]
    roads = list(map(bundled.Road.of, _simulate(jobs, args.cache)))
    judge = args.out.with_name(BUNDLED_JUDGE.name)
    for path, take in ((args.out, bundled.first_drive_examples), (judge, bundled.judge_examples)):
        fitted = bundled.fit(take(roads), roads, is_judge=take is bundled.judge_examples)
        summary = {"model": str(path), "id": export(fitted, path).id, "trained_on": fitted.trained_on}
        print_summary(summary | fitted.scores, as_json=False)


def main(words: Sequence[str]) -> int:
    parser = Parser(prog="python -m roadstate_trainer.probes", description="Simulated probe trips.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    generating = commands.add_parser("generate", help="write labelled trips, six for each road")
    generating.add_argument("--seed", type=int, required=True)
    generating.add_argument("--roads", type=int, default=20, help="default: 20")
    generating.add_argument(
        "--kind",
        choices=("plain", "mixed", "centre"),
        default="plain",
        help="mixed: a motorway into town; centre: slow streets",
    )
    generating.add_argument("--mixed", dest="kind", action="store_const", const="mixed", help="--kind mixed")
    generating.add_argument("--out", type=Path, required=True, help=".csv or .csv.gz")
    rebuilding = commands.add_parser("rebuild", help="make the bundled congestion model again")
    rebuilding.add_argument(
        "--out",
        type=Path,
        default=CongestionEstimator.bundled_model,
        help="default: itself; the judge goes beside it",
    )
    for command, run in ((generating, generate), (rebuilding, rebuild)):
        command.add_argument("--cache", type=Path, metavar="FOLDER", help="keeps roads for the next run")
        command.set_defaults(run=run)
    try:
        args = parser.parse_args(words)
        args.run(args)
    except ModuleNotFoundError as error:
        print(missing_extra(error, "probes"), file=sys.stderr)
    except (UserError, OSError) as error:
        print(error, file=sys.stderr)
    else:
        return 0
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
