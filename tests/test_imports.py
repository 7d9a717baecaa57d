"""Imports flow one way, so that the device never needs what only a workstation has."""

import ast
import functools
import re
import subprocess
import sys

import pytest

from roadstate.cli import main
from tests.support.commands import REPOSITORY

# Each imports only from those that come after it.
PACKAGES = [
    "roadstate_demo",
    "roadstate",
    "roadstate_fleet",
    "roadstate_analysis",
    "roadstate_trainer",
    "roadstate_agent",
]
LAYERS = {
    "roadstate_agent": [
        *("commands", "checks", "agent", "updates", "stream", "config", "formats", "delivery", "sources"),
        *("protocols", "estimators", "models", "contract", "support"),
    ],
    "roadstate_fleet": ["commands", "web", "collector", "queries", "store"],
}
# What the files under a path may not import.
FORBIDDEN = {
    "agent": ["polars", "scipy", "sklearn"],
    "agent/roadstate_agent/protocols": ["socket", "serial", "asyncio"],
    "agent/roadstate_agent/estimators": ["socket", "asyncio", "sqlite3"],
}


def folder_of(package):
    return next(REPOSITORY.glob(f"*/{package}" if "_" in package else package))


@functools.cache
def imports_in(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names += (f"{node.module}.{alias.name}" for alias in node.names)
    return names


def imports_under(folder):
    files = list(folder.rglob("*.py")) if folder.is_dir() else [folder.with_suffix(".py")]
    assert files
    return [(path, name) for path in files for name in imports_in(path)]


def offences(folder, banned):
    starts = tuple(f"{name}." for name in banned)
    return [f"{path.name}: {name}" for path, name in imports_under(folder) if f"{name}.".startswith(starts)]


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_none_above_it(package):
    assert offences(folder_of(package), [*PACKAGES[: PACKAGES.index(package)], "pickle", "tests"]) == []


@pytest.mark.parametrize("package", LAYERS)
def test_a_layer_imports_none_above_it(package):
    above = [f"{package}.{layer}" for layer in LAYERS[package]]
    found = {
        layer: offences(folder_of(package) / layer, above[:at]) for at, layer in enumerate(LAYERS[package])
    }
    assert {layer: names for layer, names in found.items() if names} == {}


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_part_does_without_the_libraries_that_are_not_its_job(folder):
    assert offences(REPOSITORY / folder, FORBIDDEN[folder]) == []


EVERY_HELP = """
import contextlib, sys
from roadstate.cli import COMMANDS, main
from roadstate_agent.contract.tasks import TASKS
from roadstate_fleet.commands import SUMMARIES

parts = {"train": TASKS, "fleet": SUMMARIES}
for words in [[], *([name] for name in COMMANDS), *([name, part] for name in parts for part in parts[name])]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
print(*sys.modules, file=sys.stderr)
"""


def test_every_help_has_an_example_and_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True, check=True)
    helps = done.stdout.split("usage: ")[1:]
    assert len(helps) > 25
    assert [text[:40] for text in helps if not re.search("example:\n  (sudo )?roadstate ", text)] == []
    assert not set(done.stderr.split()) & {"numpy", "polars", "sqlalchemy", "nicegui", "matplotlib"}


@pytest.mark.parametrize(
    ("words", "shown", "hidden"),
    [
        (["replay"], "--report", "--labels"),
        (["replay", "--task", "saturation"], "--detector-map", "--report"),
        (["evaluate"], "--labels", "--detector-map"),
    ],
)
def test_help_shows_only_the_options_that_apply(words, shown, hidden, capsys):
    with pytest.raises(SystemExit):
        main([*words, "--help"])
    text = capsys.readouterr().out
    assert shown in text
    assert hidden not in text
