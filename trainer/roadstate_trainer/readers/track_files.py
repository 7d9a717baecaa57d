"""The vehicles in an NMEA log, a GPX or a GeoJSON file, each in order of time. Needs no other library."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.protocols.nmea import TWO_RECEIVERS, Sentences
from roadstate_agent.protocols.nmea.fields import GPS_YEAR
from roadstate_agent.support.errors import UserError
from roadstate_trainer.readers.files import NotPositions, read_chunks, read_head
from roadstate_trainer.readers.options import ReadOptions
from roadstate_trainer.readers.ordering import MAX_RIVAL_SHARE, MIN_EVIDENCE, Ordered, Point, Untidy, in_order
from roadstate_trainer.readers.position_files import PositionFile, report_skipped

FIRST_DATED = datetime(GPS_YEAR, 1, 1, tzinfo=UTC).timestamp()

log = logging.getLogger(__name__)


class FileTrack(NamedTuple):
    """One vehicle in one file. `device` is None unless the file names it."""

    start: float
    path: Path
    device: str | None
    points: Iterator[Point]


def read_track_files(
    files: Sequence[PositionFile], options: ReadOptions, others: list[UserError], *, need_dates: bool = True
) -> list[FileTrack]:
    """Earliest first, whatever the files are called. Files that are passed over are added to `others`."""
    tracks: list[FileTrack] = []
    passed: Counter[str] = Counter()
    for file in files:
        counts: Counter[str] = Counter()
        found: list[tuple[str | None, Ordered | None]]
        try:
            if file.kind == "nmea":
                found = [(None, in_order(_nmea_points(file.path, options, counts, need_dates), counts))]
            else:
                found = list(_point_tracks(file, options, counts))
            refuse_rivals(counts["other_receiver"], counts["fixes"])
        except Untidy as error:
            raise UserError(f"{file.path}: {error}") from None
        except NotPositions as error:
            others.append(error)
            continue
        tracks += (FileTrack(one.start, file.path, device, one.points) for device, one in found if one)
        passed.update({name: counts[name] for name in ("fixes", "repeated", "stale")})
    total = passed.pop("fixes", 0)
    report_skipped(passed, total)
    return sorted(tracks, key=lambda track: track.start)


def refuse_rivals(rivals: int, fixes: int) -> None:
    """A live stream can only follow one of two receivers; a file can be split."""
    if rivals >= max(MIN_EVIDENCE, MAX_RIVAL_SHARE * fixes):
        raise Untidy(TWO_RECEIVERS)


def _nmea_points(path: Path, options: ReadOptions, counts: Counter[str], need_dates: bool) -> Iterator[Point]:
    if b"$\0G\0" in read_head(path):
        raise UserError(f"{path}: this NMEA log is UTF-16 text; save it as UTF-8 or ASCII")
    sentences = Sentences(counts)
    ends = (sentences.finish() for _ in range(1))
    points = chain.from_iterable(chain(map(sentences.feed, read_chunks(path)), ends))
    undated: list[Point] = []
    dated: list[Point] = []
    for point in points:
        if point[0] >= FIRST_DATED:
            dated.append(point)
            break
        undated.append(point)
    if (told := dated[0][0] if dated else sentences.latest_time) >= FIRST_DATED and (dated or undated):
        days = round((told - undated[-1][0]) / DAY_S) if undated else 0
        yield from chain(_moved(undated, days * DAY_S), dated, points)
        return
    if not undated:
        cause = sentences.unread.diagnosis() or "no valid NMEA sentence gives a time and a position"
        raise UserError(f"{path}: no fixes: {cause}")
    if options.date:
        yield from _moved(undated, datetime.fromisoformat(options.date).replace(tzinfo=UTC).timestamp())
    elif need_dates:
        raise NotPositions(
            f"{path}: no RMC or ZDA gives the date; give the day it began, in UTC, as --date 2027-01-31"
        )
    else:
        log.warning("%s: no RMC or ZDA gives the date, so only the times of day are true", path)
        yield from undated


def _moved(points: Iterable[Point], seconds: float) -> Iterator[Point]:
    return ((point[0] + seconds, *point[1:]) for point in points)


def _point_tracks(
    file: PositionFile, options: ReadOptions, counts: Counter[str]
) -> Iterator[tuple[str | None, Ordered | None]]:
    from roadstate_trainer.readers.point_files import read_geojson, read_gpx

    tracks = (read_gpx if file.kind == "gpx" else read_geojson)(file.path, options.timezone)
    streams = Counter(device for device, _ in {key[:2] for key in tracks})
    keys = sorted(tracks, key=lambda key: (key[0] or "", key[1] or ""))
    for (device, stream), own in groupby(keys, lambda key: key[:2]):
        name = f"{device}/{stream}" if device and streams[device] > 1 else device
        yield from ((name, in_order(points, counts)) for points in _vehicles([tracks.pop(k) for k in own]))


def _vehicles(tracks: list[list[Point]]) -> list[list[Point]]:
    """Tracks that follow or repeat each other are one vehicle. Those that run at once are several."""
    vehicles: list[list[Point]] = []
    ends: list[float] = []
    owners: dict[Point, int] = {}
    # By the middle half of each track, so that one wrong stamp does not count.
    spans = [
        (times[len(times) // 4], times[-1 - len(times) // 4])
        for times in (sorted(p[0] for p in t) for t in tracks)
    ]
    for (start, end), track in sorted(zip(spans, tracks, strict=True), key=lambda pair: pair[0]):
        free = (at for at, ended in enumerate(ends) if ended < start)
        at = owners.get(track[len(track) // 2][:4], -1)
        if (at := at if at >= 0 else next(free, len(ends))) == len(ends):
            vehicles.append([])
            ends.append(end)
        vehicles[at] += track
        ends[at] = max(ends[at], end)
        if len(tracks) > 1:
            owners.update((point[:4], at) for point in track if point[2])
    return vehicles
