"""The fleet's folder. Each service gets a subfolder of its own, and none of them can read the signing keys.

enrolment.json, fleet.key, authority.key, authority.crt
broker/          for Mosquitto: passwords, acl, server.crt, server.key
login/           for `fleet serve` and `fleet push`: password, ca.crt
devices/NAME/    for a device: config.toml, password, ca.crt
"""

import contextlib
import json
import socket
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from roadstate_agent.delivery.broker import BrokerSettings
from roadstate_agent.delivery.client import explain
from roadstate_agent.support.errors import UserError
from roadstate_fleet.enrolment.certificates import certify_broker, read_certificates
from roadstate_fleet.enrolment.home import KEY_FILE, SETTINGS_FILE
from roadstate_fleet.enrolment.mosquitto import FLEET_LOGIN, FLEET_RULES, Logins
from roadstate_fleet.enrolment.private import password_in, read_private, write_private
from roadstate_fleet.enrolment.retained import clear_retained
from roadstate_fleet.rollout.keys import public_key

FORMAT_VERSION = 1
PUBLIC = "public"
LOCK_PATIENCE_S = 60
RELOAD = "Mosquitto reads its logins when told to: sudo systemctl reload mosquitto"


@dataclass(frozen=True, kw_only=True)
class Server:
    """What a device needs to know of the server."""

    url: str
    # Who vouches for the broker: None for the fleet's own authority, else "public" or a certificate.
    authority: str | None
    fleet_key: str

    @property
    def needs_ca_file(self) -> bool:
        """Whether a client must be given the authority."""
        return self.authority != PUBLIC and BrokerSettings(url=self.url).tls


class FleetFolder:
    """`key` is the signing key, if that is not in the folder."""

    def __init__(self, path: Path, key: Path | None = None) -> None:
        self.path = path
        self.broker = path / "broker"
        self.devices = path / "devices"
        self.logins = Logins(self.broker)
        self._key = key
        self._settings = path / SETTINGS_FILE

    def exists(self) -> bool:
        """Whether the server's side has been set up."""
        return self._settings.exists()

    def is_revoked(self, name: str) -> bool:
        """Whether a device had a login here, and has none now."""
        return name not in self.logins and self.logins.has_rules(name)

    def revoke(self, name: str) -> str:
        """Takes a device's login away and clears its retained topics, and says how that went."""
        if not (self.logins.has_rules(name) and (server := self._remembered())) or name == FLEET_LOGIN:
            raise UserError(f"{name} has no device's login in {self.broker}")
        with self.locked():
            self.logins.revoke(name)
        login = self.path / "login"
        settings = BrokerSettings(
            url=server.url,
            username=FLEET_LOGIN,
            password_file=login / "password",
            ca_file=login / "ca.crt" if server.needs_ca_file else None,
        )
        try:
            clear_retained(settings, name)
            outcome = "The broker no longer retains its last state."
        except (OSError, UserError) as error:
            outcome = f"{server.url} may still retain its last state ({explain(error)}); repeat this later."
        return f"{name} can no longer log in. {outcome}\n{RELOAD}"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Two enrolments at once would each drop the other's login. SQLite's lock works on every system."""
        self.path.mkdir(parents=True, exist_ok=True)
        path = self.path / ".lock"
        path.touch(0o600)
        with contextlib.closing(sqlite3.connect(path, timeout=LOCK_PATIENCE_S)) as lock:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                raise UserError(f"{path}: {error}") from None
            yield

    def set_up(self, url: str | None, ca_file: str | None) -> Server:
        """Makes whatever the server's side still lacks."""
        before = self._remembered()
        url = url or (before.url if before else f"mqtts://{socket.gethostname()}:8883")
        try:
            broker = BrokerSettings(url=url)
        except UserError as error:
            raise UserError(str(error).replace("url:", "--broker:", 1)) from None
        if ca_file and not broker.tls:
            raise UserError("--ca-file is given, but mqtt:// does not use TLS; write mqtts://")
        authority = before.authority if before else None
        if ca_file:
            authority = PUBLIC if ca_file == PUBLIC else read_certificates(Path(ca_file))
        server = Server(url=url, authority=authority, fleet_key=self._fleet_key(before))
        if broker.tls and not authority:
            certify_broker(
                broker.address[0], authority=self.path / "authority", broker=self.broker / "server"
            )
        write_private(
            self._settings, json.dumps({"format_version": FORMAT_VERSION, **asdict(server)}, indent=1)
        )
        self.logins.admit(FLEET_LOGIN, password_in(self.path / "login" / "password"), FLEET_RULES)
        self.write_trust(server, self.path / "login")
        return server

    def write_trust(self, server: Server, folder: Path) -> None:
        """Writes ca.crt, if a client needs one."""
        if server.needs_ca_file:
            write_private(folder / "ca.crt", server.authority or read_private(self.path / "authority.crt"))

    def _fleet_key(self, before: Server | None) -> str:
        """The signing key may be kept off the server: its public half is remembered."""
        path = self._key or self.path / KEY_FILE
        if before and not self._key and not path.exists():
            return before.fleet_key
        fleet_key = public_key(path, create=not before)
        if before and fleet_key != before.fleet_key:
            raise UserError(f"{path}: not the key that this fleet's devices trust (see {self._settings})")
        return fleet_key

    def _remembered(self) -> Server | None:
        if not self._settings.exists():
            return None
        try:
            fields = json.loads(read_private(self._settings))
            if fields.pop("format_version") > FORMAT_VERSION:
                raise UserError(f"{self._settings}: newer than this release reads; upgrade roadstate")
            return Server(**fields)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{self._settings}: damaged; delete it and give --broker again") from None
