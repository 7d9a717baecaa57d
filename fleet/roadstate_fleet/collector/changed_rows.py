"""The rows that one transaction changes: read once, changed in memory, and written back together."""

from collections import Counter
from collections.abc import Iterable

from msgspec import structs
from sqlalchemy import Connection, delete, func, select

from roadstate_fleet.queries.devices import CLOCK_WRONG_S
from roadstate_fleet.store import bulk, schema
from roadstate_fleet.store.bulk import Rows
from roadstate_fleet.store.schema import CounterRow, DeviceRow, JournalRow, SeriesRow, SetAsideRow, StatusRow

KEEP_SET_ASIDE = 1000
MISSED_HEARTBEATS = 3


class ChangedRows:
    """Rows are loaded by their keys, and `save` writes those that differ."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.devices = Rows(connection, schema.devices, DeviceRow)
        self.statuses = Rows(connection, schema.statuses, StatusRow)
        self.journals = Rows(connection, schema.journals, JournalRow)
        self.series = Rows(connection, schema.series, SeriesRow)
        self.counts: Counter[str] = Counter()
        self.set_aside: list[SetAsideRow] = []

    def load_journals(self, names: Iterable[tuple[str, str]]) -> None:
        """By device and journal."""
        self.journals.load(f"{device}/{journal}" for device, journal in names)

    def journal(self, device: str, name: str) -> JournalRow:
        """One that was loaded, or else a new one."""
        return self.journals.get(f"{device}/{name}", device, name)

    def save(self) -> None:
        """Writes what has changed."""
        for rows in (self.devices, self.statuses, self.journals, self.series):
            rows.save()
        if self.set_aside:
            self._save_set_aside()
        counters = Rows(self.connection, schema.counters, CounterRow)
        counters.load(self.counts)
        for name, count in self.counts.items():
            counters.get(name).value += count
        counters.save()

    def _save_set_aside(self) -> None:
        table = schema.set_aside
        self.counts.update(row.kind for row in self.set_aside)
        bulk.insert(
            self.connection, table, [structs.astuple(row) for row in self.set_aside[-KEEP_SET_ASIDE:]]
        )
        newest = select(func.max(table.c.id)).scalar_subquery()
        self.connection.execute(delete(table).where(table.c.id <= newest - KEEP_SET_ASIDE))


def unless_ahead(stored: float | None, now: float) -> float:
    """A moment well ahead of now was noted before the collector's clock stepped back, and is void."""
    return stored if stored is not None and stored <= now + CLOCK_WRONG_S else 0.0


def keep_online(device: DeviceRow, received: float) -> None:
    """For a sign of life."""
    until = received + MISSED_HEARTBEATS * device.heartbeat_s
    device.online_until = max(unless_ahead(device.online_until, until), until)
    device.watched = True


def mark_seen(device: DeviceRow, moment: float, now: float) -> None:
    """A moment in the future is no evidence."""
    if moment <= now:
        device.last_seen = max(unless_ahead(device.last_seen, now), moment)
