"""Fetches many rows as one JSON text.

sqlite3 gives up Python's lock at every row, and beside a busy collector waits long to get it back.
"""

from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Select, Text, cast, func, select

T = TypeVar("T")


def bulk_rows(
    connection: Connection, query: Select[Any], kind: type[T], *, ends_in_json: bool = False
) -> list[T]:
    """In the query's order, each as a list, a tuple or an `array_like` Struct.

    With `ends_in_json`, the last column is JSON text, and is decoded with the rest.
    """
    columns = list(query.subquery().c)
    array = func.json_array if connection.dialect.name == "sqlite" else func.json_build_array
    row: Any = cast(array(*columns[: -1 if ends_in_json else None]), Text)
    if ends_in_json:
        row = func.rtrim(row, "]", type_=Text) + "," + columns[-1] + "]"
    text = connection.scalar(select(func.aggregate_strings(row, ",")))
    # Not strict, since SQLite writes 1 for true.
    return msgspec.json.decode(f"[{text or ''}]", type=list[kind], strict=False)  # type: ignore[valid-type]
