"""The page's options."""

import argparse
import os
import sys
from pathlib import Path

from roadstate_agent.delivery.broker import MAX_PASSWORD_BYTES
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.files import read_text
from roadstate_fleet.web.browser import has_desktop
from roadstate_fleet.web.settings import PASSWORD_VARIABLE, READ_PASSWORD_VARIABLE, PageSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("page").add_argument
    add("--port", type=int, default=PageSettings.port, metavar="N", help="default: 8080; 0 picks a free one")
    add("--host", default=PageSettings.host, help="default: 127.0.0.1; any other is served over HTTPS")
    add(
        "--page-password-file",
        type=Path,
        metavar="FILE",
        help=f"for the page, the API and /metrics (default: ${PASSWORD_VARIABLE}, or else one is made, "
        "and kept in page.password beside the database)",
    )
    add(
        "--page-read-password-file",
        type=Path,
        metavar="FILE",
        help=f"a second password, which can change nothing (default: ${READ_PASSWORD_VARIABLE})",
    )
    add(
        "--page-cert",
        type=Path,
        metavar="FILE",
        help="the certificate for HTTPS (default: a self-signed one)",
    )
    add("--page-key", type=Path, metavar="FILE", help="its key, if that is not in the same file")
    add("--page-http", action="store_true", help="plain HTTP on any --host, as behind a reverse proxy")
    add("--tiles", metavar="URL", help="map tiles, as in https://HOST/{z}/{x}/{y}.png (default: none)")
    add(
        "--tiles-credit",
        default="",
        metavar="TEXT",
        help="the credit for the tiles or the map, if not OpenStreetMap's",
    )
    add("--no-browser", action="store_true", help="only print the page's link")
    add("--no-page", action="store_true", help="only collect, as one of several collectors")


def page_settings(args: argparse.Namespace) -> PageSettings:
    """The page's options, checked."""
    is_watched = "BROWSER" in os.environ or (sys.stderr.isatty() and has_desktop())
    return PageSettings(
        host=args.host,
        port=args.port,
        password=_password(args.page_password_file, PASSWORD_VARIABLE),
        read_password=_password(args.page_read_password_file, READ_PASSWORD_VARIABLE),
        plain_http=args.page_http,
        cert_file=args.page_cert,
        key_file=args.page_key,
        tiles=args.tiles,
        tiles_credit=args.tiles_credit,
        has_broker=bool(args.broker),
        broker_password_file=args.password_file,
        opens_browser=is_watched and not args.no_browser,
    )


def _password(path: Path | None, variable: str) -> str:
    if not path:
        return os.environ.get(variable, "")
    if not (password := read_text(path, limit_bytes=MAX_PASSWORD_BYTES).rstrip("\r\n")):
        raise UserError(f"{path}: empty; it should hold a password")
    return password
