"""A device's login, and the folder that becomes its /etc/roadstate."""

import json
import re

from roadstate_agent.contract.tasks import DEVICE_TASKS, TASKS
from roadstate_agent.contract.topics import MAX_NAME_LENGTH
from roadstate_agent.support.errors import UserError, suggest
from roadstate_agent.support.plugins import names_in
from roadstate_fleet.enrolment.folder import FleetFolder, Server
from roadstate_fleet.enrolment.mosquitto import FLEET_LOGIN, device_rules
from roadstate_fleet.enrolment.private import password_in, read_private, write_private

DATA_DIR = "/var/lib/roadstate"
# Narrower than a topic allows: the name is also a login, a line of the ACL and a folder.
_LOGIN_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{MAX_NAME_LENGTH - 1}}}")


def check_login_name(name: str) -> None:
    """Refuses a name that cannot be enrolled."""
    if not _LOGIN_NAME.fullmatch(name):
        raise UserError(
            f"{name!r} cannot be enrolled: a name has 1 to {MAX_NAME_LENGTH} of A-Z, a-z, 0-9, '.', '_' "
            "and '-', and starts with a letter or digit"
        )
    if name.lower() == FLEET_LOGIN:
        raise UserError(f"'{name}' is the server's own login; choose another name for the device")


def stream_table(task: str, source: str, protocol: str | None) -> str:
    """Only names are checked: the server need not have the libraries that the device's source needs."""
    task, scheme = task.lower(), source.partition("://")[0]
    _check_choice("--task", task, DEVICE_TASKS)
    _check_choice("--source", scheme, names_in("roadstate_agent.sources"))
    if protocol:
        _check_choice("--protocol", protocol, names_in("roadstate_agent.protocols"))
    return f"[streams.{TASKS[task].stream}]\n" + _toml(task=task, source=source, protocol=protocol)


def enrol(folder: FleetFolder, server: Server, name: str, stream: str, *, renew: bool) -> str:
    """Never replaces a working password unasked, nor a configuration at all. Says what it did."""
    home = folder.devices / name
    config, password_file = home / "config.toml", home / "password"
    folder.devices.mkdir(mode=0o700, exist_ok=True)
    for other in folder.devices.iterdir():
        if other.name != name and other.name.lower() == name.lower():
            raise UserError(f"'{other.name}' is enrolled already, and '{name}' differs only in letter case")
    is_known = name in folder.logins
    if is_known and not renew and not read_private(password_file):
        raise UserError(
            f"{name} is enrolled, but {password_file} is gone; "
            "--renew makes a new password, and locks out the device that has the old one"
        )
    # A password without a login was revoked, and must not come back to life.
    password = password_in(password_file, renew=renew or not is_known)
    folder.write_trust(server, home)
    was_configured = config.exists()
    if not was_configured:
        device = _toml(device=name, data_dir=DATA_DIR, fleet_key=server.fleet_key)
        ca_file = "ca.crt" if server.needs_ca_file else None
        mqtt = _toml(url=server.url, username=name, password_file=password_file.name, ca_file=ca_file)
        write_private(config, f"{device}\n[mqtt]\n{mqtt}\n{stream}")
    folder.logins.admit(name, password, device_rules(name))
    if is_known and not renew:
        outcome = f"{name} was enrolled already, and keeps its password."
    else:
        outcome = f"{name} has a new password." if is_known else f"{name} is enrolled."
    if was_configured:
        outcome += f" {config} is unchanged: edit it for another broker or stream."
    if is_known and renew:
        outcome += " The installer keeps the configuration that the device has."
    return f"{outcome}\nCopy {home} to the device, and run there: sudo deploy/install.sh --config {name}"


def _check_choice(option: str, word: str, choices: list[str]) -> None:
    if word not in choices:
        raise UserError(f"{option}: '{word}' is not a choice; {suggest(word, choices)}")


def _toml(**values: str | None) -> str:
    """A JSON string is a TOML string too."""
    return "".join(
        f"{key} = {json.dumps(text, ensure_ascii=False)}\n" for key, text in values.items() if text
    )
