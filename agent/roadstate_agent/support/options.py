"""An option is declared once, as a field of a frozen dataclass, and is both a flag and a keyword of the API.

A keyword's value is spelt as its flag's text would be and then parsed, so that the two cannot disagree:
`clusters=5` is `--clusters 5`, `features=["flow", "speed"]` is `--features flow,speed`, and
`max_flow={"north": 1800}` is `--max-flow north=1800`.
"""

import argparse
import dataclasses
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from roadstate_agent.support.errors import UserError, suggest

T = TypeVar("T")
Parse = Callable[[str], Any]  # Raises ValueError, whose text follows the value in the message.


class _Declared(NamedTuple):
    help: str
    parse: Parse
    metavar: str | None
    flag: str | None
    nargs: str | None
    takes: Callable[[object], bool] | None


def option(
    default: Any,
    help: str,
    parse: Parse = str,
    metavar: str | None = None,
    *,
    flag: str | None = None,
    nargs: str | None = None,
    takes: Callable[[object], bool] | None = None,
) -> Any:
    """A default of False makes a switch. `()` makes an option that may be repeated, and `{}` one of pairs.

    `takes` lets through a value that has no text, such as an estimator.
    """
    metadata = {
        "option": _Declared(help, parse, metavar or getattr(parse, "metavar", None), flag, nargs, takes)
    }
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


class OneOf:
    """Parses a choice, in any letter case or by one of its other spellings."""

    def __init__(self, choices: Collection[str], spellings: Mapping[str, str] | None = None) -> None:
        self._choices = {**dict(zip(choices, choices, strict=True)), **(spellings or {})}
        self._named = choices
        self.metavar = "|".join(choices)

    def __call__(self, text: str) -> str:
        if text.lower() not in self._choices:
            raise ValueError(f"is not a choice; {suggest(text, self._named)}")
        return self._choices[text.lower()]


def whole(lowest: int, highest: int) -> Callable[[str], int]:
    """Parses a whole number within these bounds."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and lowest <= int(text) <= highest):
            raise ValueError(f"is not a whole number from {lowest} to {highest}")
        return int(text)

    return parse


def number(lowest: float, highest: float) -> Callable[[str], float]:
    """Parses a number within these bounds, which NaN never is."""

    def parse(text: str) -> float:
        try:
            if lowest <= float(text) <= highest:
                return float(text)
        except ValueError:
            pass
        raise ValueError(f"is not a number from {lowest:g} to {highest:g}")

    return parse


def declared_in(kind: type[Any]) -> dict[str, "dataclasses.Field[Any]"]:
    """The fields of a dataclass that are options."""
    return {field.name: field for field in dataclasses.fields(kind) if "option" in field.metadata}


def _flag(field: "dataclasses.Field[Any]") -> str:
    return f"--{field.metadata['option'].flag or field.name.replace('_', '-')}"


def _is_repeated(field: "dataclasses.Field[Any]") -> bool:
    return field.default == () or field.default_factory is dict


def add_options(
    parser: argparse.ArgumentParser, kind: type[Any], *hidden: type[Any], unused: Collection[str] = ()
) -> None:
    """Adds the flags of `kind`, grouped by the class that declares them.

    `--help` leaves out those of `hidden`, and any that the caller or `kind` lists as `unused`.
    """
    added: set[str] = set()
    for owner in (
        base for each in (kind, *hidden) for base in each.__mro__ if dataclasses.is_dataclass(base)
    ):
        is_shown = issubclass(kind, owner)
        group = parser.add_argument_group(vars(owner).get("title", "more options")) if is_shown else parser
        for name, field in declared_in(owner).items():
            if name in added or name not in owner.__annotations__:
                continue
            added.add(name)
            declared: _Declared = field.metadata["option"]
            form: dict[str, Any] = {"metavar": declared.metavar}
            if field.default is False:
                form = {"action": "store_true"}
            elif _is_repeated(field):
                form |= {"action": "extend", "nargs": declared.nargs or 1}
            applies = is_shown and name not in (*unused, *getattr(kind, "unused", ()))
            help = declared.help.replace("%", "%%") if applies else argparse.SUPPRESS
            group.add_argument(_flag(field), dest=name, default=argparse.SUPPRESS, help=help, **form)
    parser.set_defaults(option_names=added)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that were typed, as keywords of the API."""
    return {name: value for name, value in vars(args).items() if name in args.option_names}


def _as_text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, range) and value and value.step == 1:
        return f"{value[0]}-{value[-1]}"
    return ",".join(map(_as_text, value)) if _is_several(value) else str(value)  # type: ignore[call-overload]


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _parsed(field: "dataclasses.Field[Any]", value: Any) -> Any:
    declared: _Declared = field.metadata["option"]

    def parse(one: object) -> Any:
        text = _as_text(one)
        try:
            return declared.parse(text)
        except ValueError as error:
            raise UserError(f"{_flag(field)}: '{text[:80]}' {error}") from None
        except UserError as error:
            raise UserError(f"{_flag(field)}: {error}") from None

    if field.default is False:
        if value not in (True, False):
            raise UserError(f"{_flag(field)}: {value!r} is not True or False")
        return bool(value)
    if not _is_repeated(field):
        return value if declared.takes and declared.takes(value) else parse(value)
    if isinstance(value, Mapping):
        value = [f"{key}={_as_text(item)}" for key, item in value.items()]
    values = tuple(map(parse, value if _is_several(value) else [value]))
    return values if field.default == () else dict(values)


def make_options(kind: type[T], given: Mapping[str, Any], **fixed: Any) -> T:
    """Checks keywords, and refuses one that `kind` does not declare. None stands for the default."""
    declared = declared_in(kind)
    by_flag = {_flag(field)[2:].replace("-", "_"): field for field in declared.values()}
    values = {}
    for name, value in given.items():
        if not (field := declared.get(name) or by_flag.get(name)):
            flags = [_flag(field) for field in declared.values()]
            flag = f"--{name.replace('_', '-')}"
            raise UserError(f"{flag} is not an option here; {suggest(flag, flags)}")
        if value is not None:
            values[field.name] = _parsed(field, value)
    return kind(**values, **fixed)


def paths_in(values: Iterable[object]) -> list[Path]:
    """The files that the values of some options name."""
    flat = (one for value in values for one in (value if isinstance(value, tuple) else [value]))
    return [one for one in flat if isinstance(one, Path)]
