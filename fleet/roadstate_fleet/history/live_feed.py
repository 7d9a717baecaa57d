"""Polls an agency's feed of vehicle positions, and runs its vehicles through the agent's estimator."""

import gzip
import http.client
import io
import logging
import time
import urllib.error
import urllib.request
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import delete, select

from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.fix import Fix
from roadstate_agent.estimators.congestion.track import Track
from roadstate_agent.estimators.congestion.vehicles import Vehicles
from roadstate_agent.support.errors import UserError
from roadstate_fleet.history.background import Background
from roadstate_fleet.history.own_records import OwnJournal, device_name
from roadstate_fleet.store import bulk
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.schema import road_memory, series
from roadstate_trainer.readers.positions import read_snapshot

log = logging.getLogger(__name__)

LOCK = "feed"
TIMEOUT_S = 20
LONGEST_WAIT_S = 300.0
SAVE_EVERY_S = 3600
MAX_BYTES = 50_000_000  # A whole country's buses take a tenth of this.
AHEAD_S = DAY_S  # A fix dated later would make its vehicle's true ones look old.
COUNTER_OF = {"stale": "feed_stale", "repeated": "feed_repeated"}


def check_url(url: str) -> str:
    """Gives the host. The rest often holds a key, so it is never shown."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:  # noqa: SIM102
            if "@" not in parts.netloc and url.isascii() and url.isprintable() and " " not in url:
                return parts.hostname
    except ValueError:
        pass
    raise UserError("--gtfs-realtime: give https://HOST/PATH or http://HOST/PATH; a key goes in its query")


class FeedReader:
    """Turns one snapshot after another into stored records."""

    def __init__(self, database: Database, name: str) -> None:
        self._name = name
        self._journal = OwnJournal(database, "feed", VEHICLE_TASK)
        self._vehicles = Vehicles()
        self._database = database
        self._tracks: dict[str, Track] = {}
        with database.read() as connection:  # So that a restart stores no fix again.
            latest = select(series.c.device, series.c.time).where(series.c.stream == VEHICLE_TASK)
            self._latest: dict[str, float] = dict(connection.execute(latest).all())
            if learnt := connection.scalars(select(road_memory.c.data).order_by(road_memory.c.id)).all():
                self._vehicles.restore(learnt)

    def save_memory(self) -> None:
        """What the estimator has learnt of the roads, for the next start."""
        with self._database.write() as connection:
            connection.execute(delete(road_memory))
            bulk.insert(connection, road_memory, [(bytes(part),) for part in self._vehicles.state()])

    def take(self, data: bytes, now: float) -> None:
        """Refuses what is no feed of positions."""
        passed: Counter[str] = Counter()
        rows = read_snapshot(data, self._name, passed).sort("time").rows(named=True)
        records = self._vehicles.observe(list(self._new_fixes(rows, now, passed)))
        counts: Counter[str] = Counter()
        for cause, count in passed.items():
            counts[COUNTER_OF.get(cause, "feed_unplaced")] += count
        self._journal.store(records, now, is_live=True, counts=counts)

    def failed(self, now: float) -> None:
        """Counts a poll that gave nothing."""
        self._journal.store([], now, counts={"feed_failures": 1})

    def _new_fixes(self, rows: list[dict[str, Any]], now: float, passed: Counter[str]) -> Iterator[Fix]:
        for row in rows:
            device, time = device_name(row["device"]), row["time"]
            latest = self._latest.get(device, 0)
            if time > now + AHEAD_S or time <= latest <= now + AHEAD_S:
                passed["repeated" if time == latest else "stale"] += 1
                continue
            self._latest[device] = time
            track = self._tracks.get(device) or self._tracks.setdefault(device, Track(Counter(), device))
            motion = [row[name] for name in ("speed_kmh", "lat", "lon", "heading", "trip", "route")]
            if fix := track.follow(time, *motion):
                yield fix


class LiveFeed(Background):
    """Polls inside its `with` block. Of several servers on one database, only one does."""

    def __init__(self, database: Database, url: str, every_s: float) -> None:
        super().__init__(database, "feed")
        self._url = url
        self._name = f"the feed at {check_url(url)}"
        self._every_s = every_s

    def _run(self) -> None:
        while True:
            try:
                with self._database.alone(LOCK, wait=False) as is_mine:
                    if is_mine:
                        self._poll(FeedReader(self._database, self._name))
            except Exception as error:
                self._report(LOCK, error)
            if self._stop.wait(self._every_s):
                return

    def _poll(self, reader: FeedReader) -> None:
        wait_s, problem = 0.0, None
        started = saved = time.monotonic()
        while not self._stop.wait(started + wait_s - time.monotonic()):
            started, before = time.monotonic(), problem
            try:
                reader.take(self._fetch(), time.time())
                wait_s, problem = self._every_s, None
            except UserError as error:
                reader.failed(time.time())
                asked_s = getattr(error, "retry_after_s", 0)
                wait_s = max(min(max(2 * wait_s, asked_s), LONGEST_WAIT_S), self._every_s)
                problem, started = str(error), time.monotonic()
            if problem != before:
                log.warning(
                    "%s", f"{problem}; trying again, less often" if problem else f"{self._name} is back"
                )
            if started - saved >= SAVE_EVERY_S:
                saved = started
                reader.save_memory()
        reader.save_memory()

    def _fetch(self) -> bytes:
        request = urllib.request.Request(
            self._url, headers={"User-Agent": "roadstate", "Accept-Encoding": "gzip"}
        )
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_S) as answer:
                data, deadline = bytearray(), time.monotonic() + 3 * TIMEOUT_S
                while len(data) <= MAX_BYTES and (piece := answer.read1(1 << 20)):
                    data += piece
                    if time.monotonic() > deadline:
                        raise TimeoutError("the answer never ends")
                if answer.length and len(data) <= MAX_BYTES:  # A feed that is cut short may still parse.
                    raise OSError("the answer was cut short")
                if answer.headers.get("Content-Encoding") == "gzip" and len(data) <= MAX_BYTES:
                    data = bytearray(gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1))
        except urllib.error.HTTPError as error:
            error.close()
            raise _Refused(
                f"{self._name} answered {error.code}", error.headers.get("Retry-After", "")
            ) from None
        except (OSError, EOFError, zlib.error, http.client.HTTPException) as error:
            raise UserError(f"{self._name} failed ({getattr(error, 'reason', None) or error})") from None
        if len(data) > MAX_BYTES:
            raise UserError(f"{self._name} is larger than the limit of {MAX_BYTES / 1e6:g} MB")
        return bytes(data)


class _Refused(UserError):
    def __init__(self, message: str, retry_after: str) -> None:
        super().__init__(message)
        self.retry_after_s = int(retry_after[:9]) if retry_after.isdecimal() else 0
