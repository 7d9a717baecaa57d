"""People log in by a form or a link. Programs send the password as a bearer token, or by HTTP Basic.

Wrong guesses are counted for each address, and apart for people and programs, so that a script with an old
token keeps nobody from the form. A password that we made is too long to guess, and is never refused.
"""

import asyncio
import base64
import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from urllib.parse import parse_qs, urlencode

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.web.settings import PageSettings

SESSION_S = 30 * DAY_S
MOST_SESSIONS = MOST_CALLERS = 10_000
LONGEST_FORM_BYTES = 16_384
TRIES, TRIES_PER_S = 10, 60.0
MADE_PASSWORD_LENGTH = 32  # A shorter one in our file was put there by hand.
FOR_PROGRAMS = ("/api", "/metrics")
WRONG, TOO_MANY = "That is not the password.", "Too many wrong passwords. Wait a minute."
NO_TOKEN = "Send 'Authorization: Bearer PASSWORD'. 'roadstate fleet serve' says where the password is."
FORM = Template(Path(__file__).with_name("login.html").read_text(encoding="utf-8"))


@dataclass
class Session:
    """One login, shared by the tabs of a browser."""

    may_change: bool
    until: float = field(default_factory=lambda: time.time() + SESSION_S)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_live(self) -> bool:
        return not self.ended.is_set() and time.time() < self.until


class Refused(Exception):
    """Its text is for the visitor."""


class Login:
    """Keeps the sessions, and answers whoever has none."""

    def __init__(self, settings: PageSettings) -> None:
        self._settings = settings
        self._sessions: dict[str, Session] = {}
        self._guesses: dict[tuple[str, str], dict[bytes, float]] = {}  # When each wrong one was last made.

    def session(self, connection: HTTPConnection) -> Session | None:
        """The live session that the request's cookie names."""
        session = self._sessions.get(connection.cookies.get(_cookie(connection), ""))
        return session if session and session.is_live else None

    async def intercept(self, request: Request) -> Response | None:
        """The answer to give instead of what was asked for, if any."""
        path = request.scope["path"]
        if path.startswith(FOR_PROGRAMS):
            return None if self.session(request) else self._check_program(request)
        if path.startswith("/_nicegui"):
            return None if self.session(request) else _form("")
        if path == "/logout" and request.method == "POST":
            self._end(request.cookies.get(_cookie(request), ""))
            return RedirectResponse("/", 303)
        if request.method == "POST":
            return await self._read_form(request)
        if "token" in request.query_params:
            return self._log_in(request, request.query_params["token"])
        return None if self.session(request) else _form("")

    def _check_program(self, request: Request) -> Response | None:
        try:
            if not (given := _credential(request.headers.get("authorization", ""))):
                raise Refused(NO_TOKEN)
            self._may_change(request, "program", given)
        except Refused as refusal:
            challenge = {"WWW-Authenticate": 'Bearer realm="roadstate"'}
            return JSONResponse({"error": str(refusal)}, _status(str(refusal)), challenge)
        return None

    async def _read_form(self, request: Request) -> Response:
        body = b""
        try:
            async for chunk in request.stream():
                if len(body := body + chunk) > LONGEST_FORM_BYTES:
                    return Response(status_code=413)
        except ClientDisconnect:
            return Response(status_code=400)
        return self._log_in(request, parse_qs(body.decode(errors="replace")).get("password", [""])[0])

    def _log_in(self, request: Request, given: str) -> Response:
        """The visitor arrives at the address that was asked for, less its token."""
        try:
            session = Session(self._may_change(request, "person", given.encode()))
        except Refused as refusal:
            return _form(str(refusal))
        query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        response = RedirectResponse("/" + request.scope["path"].lstrip("/\\") + (query and f"?{query}"), 303)
        self._end(request.cookies.get(_cookie(request), ""))  # Or Log out would miss the tabs that have it.
        self._sessions[key := secrets.token_urlsafe()] = session
        if len(self._sessions) > MOST_SESSIONS:
            self._end(next(iter(self._sessions)))
        is_secure = request.url.scheme == "https"
        response.set_cookie(_cookie(request), key, SESSION_S, secure=is_secure, httponly=True)
        return response

    def _end(self, key: str) -> None:
        if session := self._sessions.pop(key, None):
            session.ended.set()

    def _may_change(self, request: Request, way: str, given: bytes) -> bool:
        """True for the password and False for the read-only one. Anything else is refused."""
        settings, now = self._settings, time.monotonic()
        is_full, is_read_only = (
            bool(known) and hmac.compare_digest(given, known.encode())
            for known in (settings.password, settings.read_password)
        )
        if is_full and settings.password_file and len(given) >= MADE_PASSWORD_LENGTH:
            return True
        caller = way, request.client.host if request.client else ""
        recent = {one: at for one, at in self._guesses.get(caller, {}).items() if now - at < TRIES_PER_S}
        if len(recent) >= TRIES:
            raise Refused(TOO_MANY)
        if is_full or is_read_only:
            return is_full
        self._guesses[caller] = recent | {hashlib.sha256(given).digest(): now}
        if len(self._guesses) > MOST_CALLERS:
            del self._guesses[next(iter(self._guesses))]
        raise Refused(WRONG)


def _cookie(connection: HTTPConnection) -> str:
    """Browsers share a host's cookies among its ports, so two fleets on one host need two names."""
    port = connection.headers.get("host", "").rpartition(":")[2]
    return f"roadstate_session_{port}" if port.isdecimal() else "roadstate_session"


def _credential(authorization: str) -> bytes:
    scheme, _, value = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() != b"basic":
        return value
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""


def _status(problem: str) -> int:
    return 429 if problem == TOO_MANY else 401


def _form(problem: str) -> Response:
    return HTMLResponse(FORM.substitute(problem=problem), _status(problem))
