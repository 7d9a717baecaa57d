"""Finds input files and opens them, compressed or not. Needs only the standard library."""

import bz2
import contextlib
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from roadstate_agent.protocols import Protocol
from roadstate_agent.support.errors import UserError

CHUNK_BYTES = 1 << 18
MAX_TABLE_BYTES = 1_000_000_000
MAX_MEMBER_BYTES = 100_000_000
MAX_BAD_SHARE = 1 / 3  # With more bad cells or points than this, a file is being misread.
MAX_BAD_LINES = 200_000  # A capture with more, and over that share, is not read to its end.
_DAMAGE = (lzma.LZMAError, zlib.error, zipfile.BadZipFile)
# Real data packs to about a tenth. Small files may pack as well as they like.
MAX_PACKING = 200
ANY_PACKING_BYTES = 30_000_000
OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
PACKED_SUFFIXES = (*OPENERS, ".zip")
FIRST_SECOND = 315_532_800  # The year 1980. Earlier times count from some other start than 1970.
LAST_SECOND = 4_102_444_800  # The year 2100.
# What lies beside data in a folder: notes, other programs' output, and a spreadsheet's lock files.
NOT_DATA_STARTS = (".", "~$", "licence", "license", "readme", "thumbs.db", "desktop.ini")
NOT_DATA_SUFFIXES = (".md", ".chk", ".html", ".onnx", ".toml", ".pdf", ".png", ".jpg")


class NotPositions(UserError):
    """A file that is sound but holds something else, which a reader of many files may pass over."""


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Files in the order given, each once. A folder gives its data files, at any depth, by name."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        files = sorted(file for file in path.rglob("*") if _is_data(file, path)) if path.is_dir() else [path]
        if not files:
            raise UserError(f"{path}: this folder holds no data file")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _is_data(file: Path, folder: Path) -> bool:
    is_aside = any(part.lower().startswith(NOT_DATA_STARTS) for part in file.relative_to(folder).parts)
    return file.is_file() and not is_aside and file.suffix.lower() not in NOT_DATA_SUFFIXES


def content_suffix(path: Path) -> str:
    """`.csv` for both `a.csv` and `a.CSV.gz`."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in PACKED_SUFFIXES else name.suffix


@contextlib.contextmanager
def _unpacked(raw: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".zip":
        with OPENERS.get(path.suffix.lower(), contextlib.nullcontext)(raw) as file:
            yield file
        return
    with zipfile.ZipFile(raw) as archive:
        if len(names := _names_in(archive)) != 1:
            raise UserError(f"{path}: this archive holds {len(names)} files; unpack it and give the folder")
        with archive.open(names[0]) as file:
            yield file


def _is_member(name: str) -> bool:
    return not (
        name.endswith("/") or "__MACOSX" in name or Path(name).name.lower().startswith(NOT_DATA_STARTS)
    )


def _names_in(archive: zipfile.ZipFile) -> list[str]:
    return sorted(filter(_is_member, archive.namelist()))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password, and for a way of packing that it lacks.
    except (OSError, EOFError, RuntimeError, *_DAMAGE) as error:
        raise UserError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def members_of(path: Path) -> Iterator[tuple[str, bytes]] | None:
    """The name and content of each file in a tar, or in a zip of several. None for any other file."""
    if content_suffix(path) in (".tar", ".tgz"):
        return _members(path, _tar_members(path))
    if path.suffix.lower() == ".zip":
        with _reading(path), zipfile.ZipFile(path) as archive:
            return _members(path, _zip_members(path)) if len(_names_in(archive)) > 1 else None
    return None


def _tar_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    import tarfile

    try:
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                if member.isfile() and _is_member(member.name) and (file := archive.extractfile(member)):
                    yield member.name, io.BytesIO(file.read(MAX_MEMBER_BYTES + 1))
    except tarfile.TarError as error:
        raise OSError(error) from None


def _zip_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        yield from ((name, archive.open(name)) for name in _names_in(archive))


def _members(path: Path, files: Iterator[tuple[str, IO[bytes]]]) -> Iterator[tuple[str, bytes]]:
    size = 0
    with _reading(path):
        for name, packed in files:
            with OPENERS.get(Path(name).suffix.lower(), contextlib.nullcontext)(packed) as file:
                content = file.read(MAX_MEMBER_BYTES + 1)
            if len(content) > MAX_MEMBER_BYTES:
                raise UserError(f"{path}, {name}: over the limit of {MAX_MEMBER_BYTES / 1e6:g} MB; unpack it")
            size += len(content)
            check_unpacked(path, size, path.stat().st_size)
            yield name, content


def check_unpacked(path: Path, size: int, packed_size: int) -> None:
    """Refuses a small file that would fill the memory."""
    if size > ANY_PACKING_BYTES and size > MAX_PACKING * packed_size:
        raise UserError(f"{path}: it unpacks to over the limit of {MAX_PACKING} times its size")


def read_chunks(path: Path, chunk_bytes: int = CHUNK_BYTES) -> Iterator[bytes]:
    """The content, unpacked."""
    size = 0
    with _reading(path), path.open("rb") as raw, _unpacked(raw, path) as file:
        while chunk := file.read(chunk_bytes):
            size += len(chunk)
            check_unpacked(path, size, raw.tell() if raw.seekable() else size)
            yield chunk


def read_head(path: Path, size: int = 65_536) -> bytes:
    """The start of the content, to tell what kind of file it is."""
    return next(read_chunks(path, size), b"")


def read_whole(path: Path) -> bytes:
    """The content, unpacked, within the limit for one table."""
    too_large = UserError(f"{path}: over the limit of {MAX_TABLE_BYTES / 1e9:g} GB for one table; split it")
    if path.is_file() and path.stat().st_size > MAX_TABLE_BYTES:
        raise too_large
    chunks, size = [], 0
    for chunk in read_chunks(path, 16 * CHUNK_BYTES):
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_TABLE_BYTES:
            raise too_large
    return b"".join(chunks)


def observations_in(path: Path, protocol: Protocol[Any]) -> Iterator[list[Any]]:
    """Runs a file through one of the agent's protocols, a chunk at a time."""
    bad_before, lines = protocol.counts["bad_lines"], 0
    for chunk in read_chunks(path):
        yield protocol.feed(chunk)
        bad = protocol.counts["bad_lines"] - bad_before
        lines += chunk.count(b"\n")
        if bad > MAX_BAD_LINES and bad > MAX_BAD_SHARE * lines:
            cause = protocol.diagnosis() or "check that it is the right file"
            raise UserError(f"{path}: over the limit of {MAX_BAD_LINES:,} lines that cannot be read; {cause}")
    yield protocol.finish()
