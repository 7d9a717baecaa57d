"""The real installer, with pip, under a scratch root."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import REPOSITORY, need_program, roadstate

SOURCES = ("roadstate", "analysis", "agent", "trainer", "fleet", "demo", "deploy")


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    need_program("systemd-sysusers")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PYTHON", sys.executable)
    folder = tmp_path / "a checkout"
    for name in SOURCES:
        shutil.copytree(
            REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "secrets")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


def install(checkout, *words, status=0):
    command = [checkout / "deploy/install.sh", "--root", checkout.parent / "root", *words]
    environment = os.environ | {"PIP_NO_COMPILE": "0"}  # pip reads 0 as "do not".
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def with_ready_pip(folder, site):
    """A Python whose new environments link to the pip in `site`, where unpacking their own takes seconds."""
    shutil.copytree(site / "pip", folder / "pip")
    (python := folder / "python").write_text(
        f'#!/bin/sh\n[ "$2" = venv ] || exec "{sys.executable}" "$@"\n'
        f'"{sys.executable}" "$@" --without-pip && ln -s "{folder}/pip" "$3"/lib/*/site-packages/\n'
    )
    python.chmod(0o755)
    return str(python)


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def version(root):
    return subprocess.check_output([root / "usr/local/bin/roadstate", "--version"], text=True).split()[1]


def test_installing_again_upgrading_and_a_failed_upgrade_keep_config_and_data(
    checkout, tmp_path, monkeypatch
):
    root = tmp_path / "root"
    roadstate("fleet", "enrol", "bus-1", "--dir", tmp_path / "server", "--broker", "mqtts://localhost")
    install(checkout, "--config", tmp_path / "server/devices/bus-1")
    config = root / "etc/roadstate/config.toml"
    assert (root / "etc/systemd/system/multi-user.target.wants/roadstate.service").is_symlink()
    groups = {
        line.split(":")[0] for line in (root / "etc/group").read_text().split() if line.endswith("roadstate")
    }
    assert groups == {"dialout", "gpio"}
    for private in (config, config.with_name("password"), config.parent, root / "var/lib/roadstate"):
        assert not private.stat().st_mode & 0o027
    subprocess.run([root / "opt/roadstate/current/bin/python", "-c", "import nacl.signing"], check=True)
    (site,) = root.glob("opt/roadstate/current/lib/*/site-packages")
    monkeypatch.setenv("PYTHON", with_ready_pip(tmp_path, site))

    config.write_text(config.read_text() + "privacy_zones = [{ lat = 53.3, lon = -6.2, radius_m = 300 }]\n")
    (root / "var/lib/roadstate/journal.db").write_bytes(b"records")
    before = contents(root / "etc", root / "var")
    assert "Building" not in install(checkout)

    (checkout / "agent/roadstate_agent/__init__.py").write_text('__version__ = "99.0"\n')
    install(checkout)
    assert version(root) == "99.0"

    (checkout / "pyproject.toml").write_text("cut short [")
    assert "unchanged" in install(checkout, status=2)
    assert version(root) == "99.0"
    assert len(list((root / "opt/roadstate/releases").iterdir())) == 2
    assert contents(root / "etc", root / "var") == before

    shutil.copy(REPOSITORY / "pyproject.toml", checkout)
    enrolled = tmp_path / "server/devices/bus-1"
    for words in (["bus-1", "--renew"], ["bus-2"]):
        roadstate("fleet", "enrol", *words, "--dir", tmp_path / "server", "--db", tmp_path / "absent.db")
    assert "Kept" in install(checkout, "--config", enrolled)
    assert config.read_bytes() == before[config]
    assert config.with_name("password").read_bytes() == (enrolled / "password").read_bytes()
    assert "privacy zones" in install(checkout, "--config", enrolled.with_name("bus-2"), status=2)
    install(checkout, "--config", enrolled, "--replace-config")
    assert config.with_name("config.toml.~1~").read_bytes() == before[config]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--extras", "onxx"], "'onxx' is not"),
        (["--config", "nowhere"], "not a folder with a config.toml"),
        (["--config"], "needs a value"),
        (["--fleet"], "needs --broker"),
        (["--flet"], "unknown option"),
    ],
)
def test_a_mistake_is_named_and_installs_nothing(words, cause, checkout):
    assert cause in install(checkout, *words, status=2)
    assert not (checkout.parent / "root").exists()
