"""The tables behind the hotspots, and the notes that tell them of new records. See `hotspots/`."""

from msgspec import Struct
from sqlalchemy import BigInteger, Connection, Index, func, insert, select

from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.contract.units import DAY_S
from roadstate_fleet.store import settings
from roadstate_fleet.store.schema import records, series, table_of


class DueRow(Struct):
    """Records of one vehicle, a day's at most, that the totals do not have yet."""

    series_id: int
    first_time: float
    last_time: float
    records: int


class PartRow(Struct):
    """A frame, as Parquet."""

    kind: str
    day: int
    added: float
    data: bytes


class ClosedRow(Struct):
    """The quarter hours of a vehicle whose records are deleted, and whose totals therefore stand."""

    series_id: int
    quarters: str = "[]"  # Spans, counted from 1970.


due = table_of(DueRow, "hotspot_due", "", serial=True)
parts = table_of(PartRow, "hotspot_parts", "", Index("hotspot_parts_by_day", "kind", "day"), serial=True)
closed = table_of(ClosedRow, "hotspot_closed", "series_id")


def newest_id(connection: Connection) -> int:
    """Of the records; 0 if there are none."""
    return connection.scalar(select(func.max(records.c.id))) or 0


def noted_through(connection: Connection) -> int:
    """The id up to which records have been noted as due."""
    return int(settings.get(connection, settings.NOTED_THROUGH) or 0)


def note_arrivals(connection: Connection, most: int | None = None) -> bool:
    """Says whether there are more. Writers take turns, so ids rise, and the collector need write no note."""
    first, newest = noted_through(connection), newest_id(connection)
    last = newest if most is None else min(newest, first + most)
    if last > first:
        vehicles = select(series.c.id).where(series.c.task == VEHICLE_TASK)
        # Adding 0 keeps the database from walking the whole index of series.
        new = select(records.c.series_id, func.min(records.c.time), func.max(records.c.time), func.count())
        new = new.where(records.c.id > first, records.c.id <= last, (records.c.series_id + 0).in_(vehicles))
        new = new.group_by(records.c.series_id, (records.c.time / DAY_S).cast(BigInteger))
        connection.execute(insert(due).from_select(list(due.c)[1:], new))
    if last != first:  # It falls when the newest records are deleted.
        settings.put(connection, settings.NOTED_THROUGH, str(last))
    return last < newest


def is_on_its_map(connection: Connection) -> bool:
    """False from a change of map until the records have been noted as due again."""
    return settings.get(connection, settings.COUNTED_ON) == (settings.get(connection, settings.MAP_KEY) or "")


def is_behind(connection: Connection) -> bool:
    """Whether the totals lack any record, or are of another map."""
    return (
        noted_through(connection) != newest_id(connection)
        or not is_on_its_map(connection)
        or connection.scalar(select(due.c.id).limit(1)) is not None
    )
