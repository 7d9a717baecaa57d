"""The `roadstate` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

import atexit
import contextlib
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence

from roadstate_agent import __version__
from roadstate_agent.support.command_line import Command, Parser, add_commands, add_example
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.plugins import EXTRA_OF_LIBRARY, missing_extra

# For commands on files. Their rows hold no cycles, and looking for some takes an eighth of the time.
GC_THRESHOLD = 100_000
COMMANDS = {
    "demo": Command("roadstate_demo.commands.demo", "run a simulated city on this machine", "demo"),
    "run": Command("roadstate_agent.commands.run", "run the agent"),
    "check": Command("roadstate_agent.commands.check", "try a configuration and say what to fix"),
    "log": Command("roadstate.commands.log", "print what this device has recorded"),
    "memory": Command("roadstate_agent.commands.memory", "show or clear the roads that a device has learnt"),
    "train": Command("roadstate.commands.train", "fit a model to history", "trainer"),
    "evaluate": Command("roadstate.commands.evaluate", "score a model on history", "trainer"),
    "replay": Command("roadstate.commands.replay", "run files through the estimators", "trainer"),
    "match": Command("roadstate.commands.match", "put trips on the streets of a map", "analysis"),
    "hotspots": Command("roadstate.commands.hotspots", "rank streets by the minutes lost", "analysis"),
    "corridor": Command("roadstate.commands.corridor", "find a road's bottlenecks and delay", "analysis"),
    "signals": Command("roadstate.commands.signals", "find approaches that run out of green", "analysis"),
    "health": Command("roadstate.commands.health", "list the detectors to repair", "analysis"),
    "simulate": Command("roadstate_demo.commands.simulate", "run a simulated device"),
    "fleet": Command("roadstate_fleet.commands", "collect, show and manage many devices", "fleet"),
}


def dispatch(words: list[str]) -> int:
    parser = Parser(prog="roadstate", description="Traffic state from GPS receivers and road detectors.")
    parser.add_argument("--version", action="version", version=f"roadstate {__version__}")
    add_example(parser, "roadstate demo", "roadstate hotspots --help")
    try:
        add_commands(parser, COMMANDS, words)
        args = parser.parse_args(words)
        if COMMANDS[words[0]].module.startswith("roadstate."):
            gc.set_threshold(GC_THRESHOLD)
        status: int | None = args.run(args)
    except ModuleNotFoundError as error:
        has_own_extra = error.name in EXTRA_OF_LIBRARY and error.name != "onnxruntime"
        raise missing_extra(error, None if has_own_extra else COMMANDS[words[0]].extra) from error
    sys.stdout.flush()
    return status or 0


@contextlib.contextmanager
def _warnings_on_stderr() -> Iterator[None]:
    """What the readers and analyses passed over. The services log in a form of their own."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("roadstate: %(message)s"))
    handler.addFilter(lambda _: logging.StreamHandler not in map(type, logging.root.handlers))
    loggers = [logging.getLogger(f"roadstate{part}") for part in ("", "_fleet", "_analysis", "_trainer")]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


def main(argv: Sequence[str] | None = None) -> int:
    """Gives the exit status: 2 for a user's mistake, which is one line on stderr."""
    atexit.register(gc.freeze)  # Python would look for cycles in every library before it leaves.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # Its idle threads would spin for 2**28 cycles.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")  # Results are files, whatever the locale.
    try:
        with _warnings_on_stderr():
            return dispatch(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        # The reader (`| head`) has left; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except UserError as error:
        message = getattr(error, "for_command", str(error))
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    print(f"roadstate: {message}", file=sys.stderr)
    return 2
