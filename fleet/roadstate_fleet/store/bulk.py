"""Reads and writes many rows at a time, below SQLAlchemy's work for each row."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, Generic, TypeVar

from msgspec import Struct, json, structs
from sqlalchemy import JSON, ColumnElement, Connection, Table, func, literal, select

Row = TypeVar("Row", bound=Struct)
Values = tuple[Any, ...]

ROWS_PER_STATEMENT = 512  # Of 60 columns each, these stay within SQLite's limit on parameters.
BINARY_TYPES = {int: "int8", float: "float8", str: "text", bool: "bool", bytes: "bytea"}


def among(connection: Connection, key: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """IN, with one parameter however many values there are."""
    listed = json.encode(list(values)).decode()
    if connection.dialect.name == "sqlite":
        return key.in_(select(func.json_each(listed).table_valued("value").c.value))
    return key.in_(select(func.json_array_elements_text(literal(listed).cast(JSON)).cast(key.type)))


def insert(connection: Connection, table: Table, rows: Iterable[Values]) -> None:
    """Each row has every column but a serial `id`.

    PostgreSQL stores the first rows while a generator makes the rest, which must not use the connection.
    """
    rows = iter(rows)
    if not (first := next(rows, None)):
        return
    columns = list(table.c)[-len(first) :]
    target = f"{table.name} ({_names(columns)})"
    if connection.dialect.name == "sqlite":
        _with_values(connection, f"INSERT OR FAIL INTO {target}", [first, *rows])
        return
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types([BINARY_TYPES[column.type.python_type] for column in columns])
        for row in chain([first], rows):
            copy.write_row(row)


def upsert(connection: Connection, table: Table, rows: Sequence[Values]) -> None:
    """Replaces rows by their primary key. What a row is (`id`, `device`) never changes."""
    changing = [c.name for c in table.c if not c.primary_key and c.name not in ("id", "device")]
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in changing)
    ending = f" ON CONFLICT ({_names(table.primary_key)}) DO UPDATE SET {changes}"
    target = f"{table.name} ({_names(table.c)})"
    if connection.dialect.name == "sqlite":
        _with_values(connection, f"INSERT OR FAIL INTO {target}", rows, ending)
    elif rows:
        names = table.c.keys()
        objects = json.encode([dict(zip(names, row, strict=True)) for row in rows]).decode()
        source = f"SELECT {_names(table.c)} FROM json_populate_recordset(NULL::{table.name}, %s)"
        connection.exec_driver_sql(f"INSERT INTO {target} {source}{ending}", (objects,))


def _update(connection: Connection, table: Table, changes: list[tuple[Values, Values]]) -> None:
    """Sends only the key, and the columns that differ in some row."""
    before, after = (zip(*rows, strict=True) for rows in zip(*changes, strict=True))
    sent = {
        column: new
        for column, old, new in zip(table.c, before, after, strict=True)
        if column.primary_key or old != new
    }
    if connection.dialect.name == "sqlite":  # An upsert would write each page to a temporary file as well.
        key, *others = (f'"{c.name}" = new.column{at}' for at, c in enumerate(sent, 1))
        opening = f"UPDATE OR FAIL {table.name} SET {', '.join(others)} FROM ("
        _with_values(connection, opening, list(zip(*sent.values(), strict=True)), f") AS new WHERE {key}")
        return
    key, *others = (f'"{c.name}" = new."{c.name}"::{c.type.compile(connection.dialect)}' for c in sent)
    lists = ", ".join(["json_array_elements_text(%s)"] * len(sent))
    connection.exec_driver_sql(
        f"UPDATE {table.name} SET {', '.join(others)} FROM ROWS FROM ({lists}) AS new ({_names(sent)}) "
        f"WHERE {table.name}.{key}",
        tuple(json.encode(values).decode() for values in sent.values()),
    )


def _with_values(connection: Connection, opening: str, rows: Sequence[Values], ending: str = "") -> None:
    # One long statement lets go of the interpreter's lock once, where executemany fights for it at each row.
    # Sizes are powers of two, so that the driver finds each statement already prepared.
    # OR FAIL spares SQLite a journal for undoing one statement; an error undoes the transaction anyway.
    at = 0
    while at < len(rows):
        count = min(1 << (len(rows) - at).bit_length() - 1, ROWS_PER_STATEMENT)
        values = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
        parameters = tuple(chain.from_iterable(rows[at : at + count]))
        connection.exec_driver_sql(f"{opening} VALUES {values}{ending}", parameters)
        at += count


def _names(columns: Iterable[Any]) -> str:
    return ", ".join(f'"{column.name}"' for column in columns)


class Rows(Generic[Row]):
    """The rows of one table that a transaction works on, by their key, which is their first field."""

    def __init__(self, connection: Connection, table: Table, kind: Callable[..., Row]) -> None:
        self._connection = connection
        self._table = table
        self._kind = kind
        self._is_numbered = "id" in table.c
        self._stored: dict[Any, Values] = {}
        self._last_id = 0
        self.by_key: dict[Any, Row] = {}

    def load(self, keys: Iterable[Any]) -> dict[Any, Row]:
        """Reads those that are not here yet, and gives all that are."""
        if wanted := set(keys) - self.by_key.keys():
            query = select(self._table).where(among(self._connection, self._table.c[0], wanted))
            for values in map(tuple, self._connection.execute(query).all()):
                self._stored[values[0]] = values
                self.by_key[values[0]] = self._kind(*values)
            if self._is_numbered and not self._last_id and not wanted <= self.by_key.keys():
                self._last_id = self._connection.scalar(select(func.max(self._table.c.id))) or 0
        return self.by_key

    def get(self, key: Any, *values: Any) -> Row:
        """A row that `load` was asked for; if there was none, a new one with these values."""
        if (row := self.by_key.get(key)) is None:
            self._last_id += 1
            numbered = [self._last_id] if self._is_numbered else []
            row = self.by_key[key] = self._kind(key, *numbered, *values)
        return row

    def save(self) -> None:
        """Writes the rows that have changed."""
        stored = self._stored
        rows = [row for row in map(structs.astuple, self.by_key.values()) if row != stored.get(row[0])]
        self._stored = stored | {row[0]: row for row in rows}
        insert(self._connection, self._table, [row for row in rows if row[0] not in stored])
        if changes := [(stored[row[0]], row) for row in rows if row[0] in stored]:
            _update(self._connection, self._table, changes)
