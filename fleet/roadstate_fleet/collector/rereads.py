"""Drops the records that a device has made a second time, under new names, by reading a file again.

A card that is restored from a backup has an old bookmark, and knows nothing of what was sent since.
"""

from msgspec import json
from sqlalchemy import Connection, delete, select

from roadstate_agent.contract.payloads import Record
from roadstate_agent.contract.records import UNKNOWN
from roadstate_fleet.collector.changed_rows import ChangedRows
from roadstate_fleet.collector.messages import Arrival, Arrivals
from roadstate_fleet.store import bulk
from roadstate_fleet.store.records import Selection
from roadstate_fleet.store.schema import JournalRow, records


class Undecided(Exception):
    """Only the archive, which is away, could tell whether a journal's records up to a time are repeats."""

    def __init__(self, cause: Exception, journal: JournalRow, through: float) -> None:
        super().__init__(f"{cause}; {journal.device} will be asked for its older records again")
        self._key, self._through = (journal.device, journal.name), through

    def leave_out(self, arrivals: Arrivals) -> None:
        """They become a gap."""
        if later := [each for each in arrivals.pop(self._key) if each[0].time.timestamp() > self._through]:
            arrivals[self._key] = later


def drop_rereads(changed: ChangedRows, arrivals: Arrivals) -> Arrivals:
    """Gives the arrivals that are left. Call it once they are stored: the others still count as held."""
    of_sites = [key for key, some in arrivals.items() if some[0][0].site]
    statuses = changed.statuses.load(device for device, _ in of_sites)
    left = dict(arrivals)
    for device, name in of_sites:
        if device in statuses and '"rereads":true' in statuses[device].body:
            left[device, name] = _drop(changed, changed.journal(device, name), arrivals[device, name])
    return {key: some for key, some in left.items() if some}


def _drop(changed: ChangedRows, journal: JournalRow, arrivals: list[Arrival]) -> list[Arrival]:
    connection, series = changed.connection, changed.series.by_key
    keys = {f"{journal.device}/{record.stream}/{record.site}" for record, *_ in arrivals}
    times = [record.time.timestamp() for record, *_ in arrivals]
    ids = [series[key].id for key in keys & series.keys()]
    near = Selection(series_ids=ids, since=min(times), until=max(times) + 1)
    is_near = bulk.among(connection, records.c.series_id, ids), *near.period()
    earlier = connection.scalars(select(records.c.body).where(*is_near, records.c.journal_id != journal.id))
    made = {
        _key(json.decode(body, type=Record)) for body in (*earlier, *_archived(connection, near, journal))
    }
    if again := {record.seq for record, *_ in arrivals if _key(record) in made}:
        are_again = records.c.journal_id == journal.id, bulk.among(connection, records.c.seq, again)
        count = connection.execute(delete(records).where(*is_near, *are_again)).rowcount
        changed.devices.get(journal.device).stored -= count
        changed.counts.update(records=-count, duplicates=count)
    return [arrival for arrival in arrivals if arrival[0].seq not in again]


def _archived(connection: Connection, near: Selection, journal: JournalRow) -> list[str]:
    """The archived records of other journals. Nothing else in a collector needs polars."""
    import polars as pl

    from roadstate_fleet.store.archive import reading
    from roadstate_fleet.store.archive.places import ArchiveUnreachable
    from roadstate_fleet.store.columns import to_bodies

    if not (archived := reading.find(connection, near)):
        return []
    try:
        with archived.place.reachable():
            return to_bodies(archived.scan().filter(pl.col("journal") != journal.name).collect()).to_list()
    except ArchiveUnreachable as error:
        raise Undecided(error, journal, max(file.last_time for file in archived.files)) from None


def _key(record: Record) -> tuple[object, ...]:
    return record.stream, record.site, record.time, record.event, record.lane, record.state == UNKNOWN
