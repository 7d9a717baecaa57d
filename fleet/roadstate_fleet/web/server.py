"""Puts the parts together, and serves them until told to stop."""

import asyncio
import gc
import logging
import os
import socket
import sys
import threading
from pathlib import Path

import nicegui
import uvicorn
from fastapi import FastAPI
from nicegui import run as workers
from nicegui import ui
from starlette.middleware.gzip import GZipMiddleware

from roadstate_agent.contract.palette import COLOUR_OF_CODE
from roadstate_agent.support import watchdog
from roadstate_fleet.store.database import Database
from roadstate_fleet.web import api, browser, metrics, views
from roadstate_fleet.web.fleet import Fleet
from roadstate_fleet.web.guard import Guard
from roadstate_fleet.web.settings import PageSettings
from roadstate_fleet.web.widgets.map import PLUGIN

log = logging.getLogger(__name__)

ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">'
    '<circle cx="8" cy="24" r="7" fill="{1}"/><path d="M16 1l8 14H8z" fill="{2}"/>'
    '<path d="M18 18h13v13H18z" fill="{3}"/></svg>'
).format(*COLOUR_OF_CODE)
STATIC = Path(__file__).with_name("static")
STOP_PATIENCE_S = 2
SWITCH_S = 0.0005


def make_app(fleet: Fleet) -> Guard:
    """NiceGUI keeps its pages in a global, so a process makes one app."""
    # FastAPI's documentation pages would load scripts from a CDN.
    app = FastAPI(title="roadstate", docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    api.add_routes(app, fleet)
    metrics.add_route(app, fleet)
    views.add_pages(fleet)
    nicegui.app.add_static_file(local_file=STATIC / "leaflet-plugin.js", url_path=PLUGIN)
    colours = "".join(f"--state-{code}: {colour};" for code, colour in enumerate(COLOUR_OF_CODE))
    style, script = ((STATIC / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    ui.add_head_html(f"<style>:root {{{colours}}}\n{style}</style><script>{script}</script>", shared=True)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    if os.name == "posix":  # NiceGUI's process pool is never used here, but with "spawn" it starts a helper.
        workers.process_pool_start_method = "fork"
    ui.run_with(
        app,
        favicon=ICON,
        language="en-GB",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=10,
        message_history_length=50,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    return Guard(app, fleet.settings)


def serve(database: Database, settings: PageSettings, listener: socket.socket, stop: threading.Event) -> None:
    """Blocks until SIGINT or SIGTERM."""
    fleet = Fleet(database, settings)
    threading.Thread(target=fleet.streets, daemon=True).start()  # A large map takes seconds.
    config = uvicorn.Config(
        make_app(fleet),
        log_config=None,
        access_log=False,
        server_header=False,
        ssl_certfile=settings.cert_file,
        ssl_keyfile=settings.key_file,
        timeout_graceful_shutdown=STOP_PATIENCE_S,
    )
    server = uvicorn.Server(config)
    logging.getLogger("nicegui").setLevel(logging.ERROR)  # It warns of every address that is not found.

    # Each call into SQLite or polars gives up Python's lock, and a busy collector keeps it for this long.
    sys.setswitchinterval(SWITCH_S)
    gc.freeze()  # Or a view of many devices has the garbage collector walk through every library.

    async def run() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.started or serving.done()):
            await asyncio.sleep(0.01)
        if server.started:
            _announce(settings, settings.link(listener.getsockname()[1]))
            watchdog.notify("READY=1")
        # From here on, uvicorn hears the signals itself.
        server.should_exit |= stop.is_set()
        await serving

    with fleet.repairs, fleet.signals, fleet.at_hand:
        asyncio.run(run())


def _announce(settings: PageSettings, link: str) -> None:
    if settings.password_file:
        log.info("the page's password is in %s", settings.password_file)
    if settings.cert_file:
        log.info("the page's certificate is %s", settings.cert_file)
    log.info("the page is at %s", link)
    if settings.opens_browser:
        browser.open_link(
            link, through=settings.password_file and settings.password_file.with_suffix(".html")
        )
