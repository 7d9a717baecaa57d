"""The points of GPX tracks and of GeoJSON. A bad one is skipped, as a table's bad cell is."""

import contextlib
import json
import logging
import math
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.parsers import expat

from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import KMH_PER
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.files import decode
from roadstate_agent.support.local_time import LocalTime
from roadstate_trainer.readers.files import (
    FIRST_SECOND,
    LAST_SECOND,
    MAX_BAD_SHARE,
    NotPositions,
    read_chunks,
    read_whole,
)
from roadstate_trainer.readers.ordering import Point

# GPX 1.0 and the common extensions give `speed` in metres a second, and `course`.
POINT_FIELDS = {
    "time",
    "speed",
    "speed_kmh",
    "course",
    "heading",
    "trip",
    "route",
    "task",
    "device",
    "stream",
}
MAX_BYTES_BETWEEN_POINTS = 10_000_000  # expat holds an unfinished tag whole, and reads it again and again.

# By the vehicle's device and stream, where the file names them, and the number of the track.
Tracks = dict[tuple[str | None, str | None, int], list[Point]]

log = logging.getLogger(__name__)


def _number(point: Mapping[str, Any], name: str, lowest: float, highest: float) -> float | None:
    if (value := point.get(name)) in (None, ""):
        return None
    try:
        if lowest <= (number := float(value)) <= highest and number != math.inf:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{name} {str(value)[:40]!r} is not a number from {lowest:g} to {highest:g}")


def _name(point: Mapping[str, Any], name: str) -> str | None:
    value = point.get(name)
    return None if value in (None, "") else str(value).encode(errors="replace").decode()


class _Points:
    """Gathers points by track, and counts the bad ones."""

    def __init__(self, path: Path, timezone: str | None, unit: str) -> None:
        self.count = 0
        self._path, self._unit = path, unit
        self._local = LocalTime(timezone or "UTC")
        self._tracks: Tracks = {}
        self._first_bad = ""
        self._bad = 0

    def add(self, fields: Mapping[str, Any], track: int, place: int) -> None:
        """A bad speed or heading costs only itself."""
        self.count += 1
        if fields.get("task", VEHICLE_TASK) != VEHICLE_TASK:
            return
        try:
            time = self._time(fields)
            lat, lon = _number(fields, "lat", -90, 90), _number(fields, "lon", -180, 180)
        except ValueError as error:
            self.refuse(place, error)
            return
        speed_kmh = heading = None
        try:
            speed_kmh = self._speed_kmh(fields)
        except ValueError as error:
            self.refuse(place, error)
        with contextlib.suppress(ValueError):
            heading = _number(fields, "heading" if "heading" in fields else "course", 0, 360)
        if lat is None or lon is None or not (lat or lon):
            lat, lon, speed_kmh = None, None, speed_kmh if lat is None else speed_kmh or None
        key = _name(fields, "device"), _name(fields, "stream"), track
        point = time, speed_kmh, lat, lon, heading, _name(fields, "trip"), _name(fields, "route")
        self._tracks.setdefault(key, []).append(point)

    def refuse(self, place: int, error: ValueError) -> None:
        """Counts a bad point."""
        self._bad += 1
        self._first_bad = self._first_bad or f"{self._path}, {self._unit} {place}: {error}"

    def tracks(self) -> Tracks:
        """Refuses a file with so many bad points that it is being misread."""
        if self._bad > MAX_BAD_SHARE * self.count:
            raise UserError(self._first_bad)
        if self._bad:
            log.warning(
                "%s; skipped %s such values in %s points",
                self._first_bad,
                f"{self._bad:,}",
                f"{self.count:,}",
            )
        if not self._tracks:
            raise NotPositions(f"{self._path}: no points of a drive")
        return self._tracks

    @staticmethod
    def _speed_kmh(fields: Mapping[str, Any]) -> float | None:
        if (speed_kmh := _number(fields, "speed_kmh", -1, math.inf)) is None:
            speed_ms = _number(fields, "speed", -1, math.inf)
            speed_kmh = None if speed_ms is None else speed_ms * KMH_PER["ms"]
        return None if speed_kmh is None or speed_kmh < 0 else speed_kmh  # Phones write -1 for none.

    def _time(self, fields: Mapping[str, Any]) -> float:
        if not (written := fields.get("time")):
            raise ValueError("this point has no time; a planned route is not a drive")
        try:
            is_count = type(written) in (int, float)
            time = (
                float(written)
                if is_count
                else self._local.to_epoch(datetime.fromisoformat(str(written).upper()))
            )
            if (FIRST_SECOND if is_count else 0) <= time < LAST_SECOND:
                return time
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"{str(written)[:40]!r} is not a time like 2027-01-31T08:30:00Z")


class _GpxReader:
    def __init__(self, points: _Points) -> None:
        self.has_plans = False
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.EntityDeclHandler = self._refuse_entity
        self._points = points
        self._track = 0
        self._point: dict[str, str] | None = None
        self._text: list[str] = []

    def _refuse_entity(self, *_: object) -> None:
        raise ValueError("GPX has no use for an entity declaration; remove it")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        if name == "trkpt":
            self._point = attributes
        elif name in POINT_FIELDS and self._point is not None:
            self._text.clear()
            self.parser.CharacterDataHandler = self._text.append
        elif name == "trk":
            self._track += 1
        elif name in ("rtept", "wpt"):
            self.has_plans = True

    def _end(self, tag: str) -> None:
        if self._point is None:
            return
        name = tag.rpartition(":")[2]
        if name in POINT_FIELDS:
            self._point.setdefault(name, "".join(self._text).strip())
            self.parser.CharacterDataHandler = None
        elif name == "trkpt":
            self._points.add(self._point, self._track, self.parser.CurrentLineNumber)
            self._point = None


def read_gpx(path: Path, timezone: str | None) -> Tracks:
    """A file that a power cut ended early gives the points that it has."""
    points = _Points(path, timezone, "line")
    reader, idle_bytes, has_begun = _GpxReader(points), 0, False
    try:
        for chunk in read_chunks(path):
            before = points.count
            # A card that lost power may end the file with zeros. In UTF-16 the last one is half a letter.
            text = chunk.rstrip(b"\0") if chunk.endswith(b"\0\0") else chunk
            reader.parser.Parse(text if has_begun else text.lstrip())
            idle_bytes, has_begun = idle_bytes + len(chunk) if points.count == before else 0, True
            if idle_bytes > MAX_BYTES_BETWEEN_POINTS:
                limit = f"{MAX_BYTES_BETWEEN_POINTS / 1e6:g} MB"
                raise ValueError(f"over the limit of {limit} without a track point")
        _end_gpx(reader.parser, path, points.count)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise UserError(f"{path}, line {error.lineno}: not valid GPX: {cause}") from None
    except (ValueError, LookupError) as error:
        raise UserError(f"{path}, line {reader.parser.CurrentLineNumber}: {error}") from None
    if not points.count:
        cause = "routes and waypoints are not a drive" if reader.has_plans else "the track is empty"
        raise NotPositions(f"{path}: no track points; {cause}")
    return points.tracks()


def _end_gpx(parser: expat.XMLParserType, path: Path, count: int) -> None:
    try:
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        if count < 2:
            raise
        log.warning(
            "%s, line %s: the file is cut short; read its %s points", path, error.lineno, f"{count:,}"
        )


def read_geojson(path: Path, timezone: str | None) -> Tracks:
    """Points with a `time` among their properties."""
    try:
        features = list(json.loads(decode(read_whole(path), path))["features"])
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid GeoJSON: {error.msg}") from None
    except (KeyError, TypeError, RecursionError, ValueError):
        raise UserError(f"{path}: not a GeoJSON FeatureCollection") from None
    points = _Points(path, timezone, "feature")
    for number, feature in enumerate(features, 1):
        # Unlike GPX, GeoJSON has no custom for the unit of a plain `speed`.
        match feature:
            case {"properties": dict(fields), "geometry": {"type": "Point", "coordinates": [lon, lat, *_]}}:
                points.add(fields | {"lat": lat, "lon": lon, "speed": None}, 0, number)
            case {"properties": dict(fields), "geometry": None}:
                points.add(fields | {"speed": None}, 0, number)
            case _:
                points.count += 1
                points.refuse(number, ValueError("not a Point with a time among its properties"))
    return points.tracks()
