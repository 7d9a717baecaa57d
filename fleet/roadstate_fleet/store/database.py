"""Opens the database, brings its schema up to date, and gives out transactions.

Writers take turns: SQLite by its own lock, PostgreSQL by an advisory one. So code inside `write()` may read
a row, change it and write it back, however many collectors there are.
"""

import contextlib
import re
import sqlite3
import time
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from roadstate_agent.support.errors import UserError
from roadstate_fleet.store.ownership import make_file

MIGRATIONS = Path(__file__).with_name("migrations")
POSTGRES_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
# Text like this is meant for a server, and may hold a password, so it must never become a file's name.
KEYWORDS = re.compile(
    r"(^|[\s;])(host|hostaddr|port|dbname|user|password|pwd|passfile|service|sslmode)\s*=", re.I
)
WRITERS_LOCK = int.from_bytes(b"roadstat")
LOCK_TIMEOUT_S = 5
# A live record changes one page of the index, so half the usual page nearly halves what is written.
# Below this, too much of a page is left empty between records.
PAGE_BYTES = 2048
SQLITE_SETUP = (
    "PRAGMA synchronous = FULL",
    "PRAGMA cache_size = -32000",
    "PRAGMA wal_autocheckpoint = 20000",
    "PRAGMA journal_size_limit = 100000000",
)


def is_server(location: str) -> bool:
    """Whether a `--db` is meant for a database server, however badly it is written."""
    if location.startswith("sqlite:///"):
        return False
    return bool("://" in location or re.match(r"\s*postgres(ql)?:", location) or KEYWORDS.search(location))


class Database:
    """A SQLite file, or PostgreSQL by its URL or its `key=value` pairs. Safe to share between threads."""

    def __init__(self, location: str | Path, *, create: bool = False) -> None:
        location = str(location)
        if is_server(location):
            self.engine = _postgres_engine(location)
            self.name = self.engine.url.set(drivername="postgresql", query={}).render_as_string()
        else:
            self.name = location.removeprefix("sqlite:///")
            self.engine = _sqlite_engine(Path(self.name).expanduser(), create)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        try:
            self._upgrade(create)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view, which delays no writer."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            )
            yield connection

    @contextlib.contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, during which nobody else writes."""
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # A collector that vanishes in mid-transaction must not keep the others out.
                connection.exec_driver_sql(
                    f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_S}s';"
                    "SET LOCAL idle_in_transaction_session_timeout = '60s';"
                    f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})"
                )
            yield connection

    @contextlib.contextmanager
    def alone(self, job: str, *, wait: bool = True) -> Iterator[bool]:
        """Keeps other threads and processes from a job that takes several transactions. A crash frees it.

        Without `wait`, it gives False if somebody else is at that job.
        """
        with contextlib.ExitStack() as stack:
            if self.is_sqlite:
                path = f"{Path(str(self.engine.url.database)).resolve()}-{job}"  # It stays empty.
                make_file(Path(path))
                take = partial(_lock_file, stack.enter_context(contextlib.closing(sqlite3.connect(path, 0))))
            else:
                connection = stack.enter_context(self.engine.connect())
                stack.callback(connection.invalidate)  # The lock goes with the session.
                ask = select(func.pg_try_advisory_lock(zlib.crc32(job.encode())))
                take = partial(connection.execution_options(isolation_level="AUTOCOMMIT").scalar, ask)
            while not (is_taken := bool(take())) and wait:
                time.sleep(0.1)
            yield is_taken

    def outage(self, error: BaseException | None) -> str | None:
        """What is wrong, if the error is the database's own and not caused by what was written."""
        driver = self.engine.dialect.loaded_dbapi
        cause = error.orig if isinstance(error, DBAPIError) else error
        if isinstance(cause, driver.Error) and not isinstance(
            cause, driver.DataError | driver.IntegrityError
        ):
            return f"{self.name}: {str(cause).strip().partition(chr(10))[0]}"
        return None

    def close(self) -> None:
        """Closes every connection."""
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if problem := self.outage(error):
            raise UserError(problem) from None

    def _upgrade(self, create: bool) -> None:
        known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
        with self.read() as connection:
            tables = inspect(connection).get_table_names()
            version = None
            if "roadstate_version" in tables:
                version = connection.exec_driver_sql("SELECT version_num FROM roadstate_version").scalar()
        if version == known[-1]:
            return
        if version is None and (not create or (tables and self.is_sqlite)):
            raise UserError(f"{self.name}: not a fleet database; 'roadstate fleet serve' makes one")
        if version is not None and version not in known:
            raise UserError(f"{self.name}: written by a newer roadstate (schema {version}); upgrade this one")
        from alembic import command, config

        if self.is_sqlite:
            with self.engine.connect() as connection:
                connection.exec_driver_sql(f"PRAGMA page_size = {PAGE_BYTES}")  # Only a new file heeds it.
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.write() as connection:
            setup = config.Config(attributes={"connection": connection})
            setup.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(setup, "head")


def _lock_file(file: sqlite3.Connection) -> bool:
    try:
        file.execute("PRAGMA journal_mode = OFF")
        file.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def _sqlite_engine(path: Path, create: bool) -> Engine:
    if path.is_dir():
        raise UserError(f"{path}: a folder; name a file, such as {path / 'fleet.db'}")
    if not path.exists():
        if not create:
            raise UserError(f"{path}: no such database; give the --db of 'roadstate fleet serve'")
        make_file(path)  # SQLite gives its side files the same mode and owner.
    engine = create_engine(
        URL.create("sqlite", database=str(path.absolute())),
        connect_args={"timeout": LOCK_TIMEOUT_S, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        for statement in SQLITE_SETUP:
            connection.execute(statement)

    return engine


def _url_of_pairs(pairs: str) -> URL:
    from psycopg import ProgrammingError, conninfo

    try:
        given = {name: str(value) for name, value in conninfo.conninfo_to_dict(pairs).items()}
    except ProgrammingError:
        raise ValueError from None
    if any(";" in given.get(name, "") for name in ("host", "user", "dbname")):  # Another driver's form.
        raise ValueError
    is_plain = re.fullmatch(r"[\w.-]+", given.get("host", ""))  # Not a socket's folder, or several hosts.
    port = int(given.pop("port")) if is_plain and "port" in given else None
    user, password, name = (given.pop(key, None) for key in ("user", "password", "dbname"))
    return URL.create(
        "postgresql", user, password, given.pop("host") if is_plain else None, port, name, given
    )


def _postgres_engine(location: str) -> Engine:
    try:
        url = make_url(location) if re.match(r"[\w+]+:", location) else _url_of_pairs(location)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.drivername not in POSTGRES_SCHEMES:
        raise UserError(
            "--db: give a SQLite file, postgresql://USER@HOST/DATABASE, or 'host=HOST dbname=DATABASE'"
        )
    patience = {"connect_timeout": "10", "tcp_user_timeout": "30000", "keepalives_idle": "30"}
    return create_engine(
        url.set(drivername="postgresql+psycopg", query={**patience, **url.query}),
        connect_args={"client_encoding": "utf8", "prepare_threshold": None},
        pool_pre_ping=True,
        max_overflow=30,
        hide_parameters=True,
    )
