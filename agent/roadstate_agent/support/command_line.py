"""Subcommands, each a module with `configure(parser)` and `run(args)`, imported only when it is called."""

import argparse
import importlib
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from roadstate_agent.support.errors import UserError


class Command(NamedTuple):
    """A line of `--help`, and the extra that brings the command's libraries."""

    module: str
    summary: str
    extra: str | None = None


class Parser(argparse.ArgumentParser):
    """Reports a mistake as one message, without the usage block."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see '{self.prog} --help')")


def add_example(parser: argparse.ArgumentParser, *lines: str) -> None:
    """Ends `--help` with commands that can be copied, and any notes, each on a line of its own."""
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "\n  ".join(["example:", *lines]).replace("%", "%%")


def add_commands(parser: argparse.ArgumentParser, commands: Mapping[str, Command], words: list[str]) -> None:
    """Imports the subcommand that the first of `words` calls, or else lists them all."""
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    if words and (command := commands.get(words[0])):
        subparser = choices.add_parser(words[0], description=command.summary)
        module = importlib.import_module(command.module)
        subparser.set_defaults(words=words[1:], run=getattr(module, "run", None))
        module.configure(subparser)
    else:
        for name, command in commands.items():
            choices.add_parser(name, help=command.summary)
