"""Where the page listens, who may see it, and where its map tiles come from."""

import re
import socket
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

from roadstate_agent.support.errors import UserError

PASSWORD_VARIABLE = "ROADSTATE_PAGE_PASSWORD"
READ_PASSWORD_VARIABLE = "ROADSTATE_PAGE_READ_PASSWORD"
SHORTEST_PASSWORD = 12
LOCAL_HOSTS = ("127.0.0.1", "::1", "localhost")
TILE_URL = re.compile(r"(https?://(?:\{s\}\.)?[\w.-]+(?::\d+)?)/\S*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class PageSettings:
    """Checked as it is made. Without a `password`, nobody can log in; `with_credentials` makes one."""

    host: str = "127.0.0.1"
    port: int = 8080
    password: str = field(default="", repr=False)
    password_file: Path | None = None  # Where the password is kept, if we made it.
    read_password: str = field(default="", repr=False)
    plain_http: bool = False
    cert_file: Path | None = None
    key_file: Path | None = None
    tiles: str | None = None
    tiles_credit: str = ""
    opens_browser: bool = False
    has_broker: bool = False  # Without one, the fleet lives on imports and feeds.
    broker_password_file: Path | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.port <= 65_535:
            raise UserError(f"--port: {self.port} is not from 0 to 65535")
        for name, password in (("password", self.password), ("read-only password", self.read_password)):
            if password and len(password) < SHORTEST_PASSWORD:
                raise UserError(f"the page's {name} needs at least {SHORTEST_PASSWORD} characters")
            if not password.isprintable():
                raise UserError(f"the page's {name} must be one line of text")
        if self.password and self.password == self.read_password:
            raise UserError("the page's two passwords must differ")
        if self.plain_http and self.cert_file:
            raise UserError("give --page-http or --page-cert, not both")
        if self.tiles and not (TILE_URL.fullmatch(self.tiles) and _has_tile_fields(self.tiles)):
            raise UserError("--tiles: write a URL such as https://tiles.example/{z}/{x}/{y}.png")
        if self.key_file and not self.cert_file:
            raise UserError("--page-key needs --page-cert")
        if self.cert_file:
            import ssl

            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.cert_file, self.key_file, "")
            except OSError as error:
                raise UserError(
                    f"--page-cert: cannot use {self.cert_file} and its key, "
                    f"as PEM files without a passphrase: {error.strerror}"
                ) from None

    @property
    def is_https(self) -> bool:
        return bool(self.cert_file) or not (self.plain_http or self.host in LOCAL_HOSTS)

    @property
    def tile_origin(self) -> str:
        match = TILE_URL.fullmatch(self.tiles or "")
        return match[1].replace("{s}", "*") if match else ""

    def listen(self) -> socket.socket:
        """Takes the port, or says why it cannot."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0].lower()
            raise UserError(
                f"cannot show the page on {self.host}, port {self.port}: {cause}; see --port"
            ) from None

    def link(self, port: int) -> str:
        """The page's address. It logs in if we made the password: one that the user chose is never shown."""
        host = socket.gethostname() if self.host in ("0.0.0.0", "::", "") else self.host
        host = f"[{host}]" if ":" in host else host
        token = f"/?{urlencode({'token': self.password})}" if self.password_file else ""
        return f"{'https' if self.is_https else 'http'}://{host}:{port}{token}"


def _has_tile_fields(url: str) -> bool:
    return set(re.findall(r"\{(.*?)\}", url.replace("{-y}", "{y}"))) - {"s", "r"} == {"x", "y", "z"}
