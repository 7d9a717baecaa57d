"""Moves old records from the database to its archive, a day or a part of one at a time."""

from collections.abc import Iterator

import polars as pl

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.support.errors import UserError
from roadstate_fleet.store import records
from roadstate_fleet.store.archive import writing
from roadstate_fleet.store.archive.places import Place
from roadstate_fleet.store.archive.reading import place_of
from roadstate_fleet.store.columns import to_columns
from roadstate_fleet.store.database import Database
from roadstate_trainer.progress import track

# The collector waits while these are deleted from the database, and they are all in memory before that.
RECORDS_PER_FILE = 250_000


def archive(database: Database, place: Place | None, before: float) -> tuple[int, str, int]:
    """Moves all that is older. Gives the number moved, and the archive's location and bytes."""
    if place:
        writing.settle_at(database, place)
    with database.read() as connection:
        if not (place := place_of(connection)):
            raise UserError("this database has no archive yet; give --to")
    moved = sum(track(move_before(database, before), "Archiving"))
    _give_back_space(database)
    with database.read() as connection:
        return moved, place.location, sum(file.size for file in writing.live_files(connection))


def move_before(database: Database, before: float) -> Iterator[int]:
    """Gives the number of records after each file. The caller may stop between two."""
    while moved := _move_earliest(database, records.Selection(until=before)):
        yield moved


def _move_earliest(database: Database, old: records.Selection) -> int:
    with database.alone(writing.LOCK):
        with database.read() as connection:
            place, period = place_of(connection), records.first_slice(connection, old, RECORDS_PER_FILE)
        if not place:
            return 0
        writing.tidy(database, place)
        if not period:
            return 0
        writing.check_mounted(database, place)
        with database.read() as connection:
            frame = pl.concat(map(to_columns, records.lines(connection, old.within(*period))))
        with writing.adding(database, place, int(period[0] // DAY_S), frame) as connection:
            records.delete_ids(connection, frame["id"].sort().to_list())
        return len(frame)


def _give_back_space(database: Database) -> None:
    """SQLite uses freed pages again, but its file never shrinks. Rewriting pays once most of it is free."""
    if database.is_sqlite:
        with database.engine.connect() as connection:
            free, pages = (
                connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
                for name in ("freelist_count", "page_count")
            )
            if 2 * free > pages:
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
