"""One batch of messages into the database, in one transaction."""

import logging

from roadstate_agent.contract.payloads import Status
from roadstate_fleet.alerts.episodes import Episodes
from roadstate_fleet.collector import gaps
from roadstate_fleet.collector.changed_rows import ChangedRows
from roadstate_fleet.collector.messages import Report, Sorted
from roadstate_fleet.collector.records import Meanwhile, store_records
from roadstate_fleet.collector.rereads import Undecided, drop_rereads
from roadstate_fleet.collector.sightings import take_sightings
from roadstate_fleet.collector.statuses import take_status
from roadstate_fleet.store.database import Database

log = logging.getLogger(__name__)


def write_batch(
    database: Database, batch: Sorted, *, notify: bool = False, meanwhile: Meanwhile = None
) -> list[Report]:
    """Gives the statuses and results that are current. After an error, the same batch can be tried again."""
    while True:
        try:
            return _write(database, batch, notify, meanwhile)
        except Undecided as undecided:
            log.warning("%s", undecided)
            undecided.leave_out(batch.arrivals)


def _write(database: Database, batch: Sorted, notify: bool, meanwhile: Meanwhile) -> list[Report]:
    with database.write() as connection:
        changed = ChangedRows(connection)
        episodes = Episodes(connection, notify=notify)
        _load(changed, batch)
        store_records(changed, episodes, batch.arrivals, meanwhile)
        current = [report for report in batch.reports if _take_report(changed, episodes, report)]
        arrivals = drop_rereads(changed, batch.arrivals)
        changed.counts["messages"] += batch.messages
        changed.set_aside += batch.set_aside
        changed.save()
        take_sightings(changed, episodes, arrivals)
        episodes.save()
        sending = {
            device: content.ranges[0].journal
            for device, content, _, _ in current
            if isinstance(content, Status) and content.ranges and content.ranges[0].sent
        }
        if sending:
            gaps.finish_earlier(changed, sending, current[-1].message.received)
        if episodes.back:
            gaps.ask_soon(changed, episodes.back, max(episodes.back.values()))
    return current


def _load(changed: ChangedRows, batch: Sorted) -> None:
    journals = set(batch.arrivals)
    for device, content, _, _ in batch.reports:
        if isinstance(content, Status):
            journals.update((device, listed.journal) for listed in content.ranges)
        elif content.journal:
            journals.add((device, content.journal))
    reporters = {report.device for report in batch.reports}
    changed.load_journals(journals)
    changed.devices.load(reporters | {device for device, _ in batch.arrivals})
    changed.statuses.load(reporters)


def _take_report(changed: ChangedRows, episodes: Episodes, report: Report) -> bool:
    if isinstance(report.content, Status):
        return take_status(changed, episodes, report, report.content)
    if report.message.retained:
        return False
    if report.content.action == "replay" and (device := changed.devices.by_key.get(report.device)):
        gaps.take_answer(changed, device, report.content, report.message.received)
    return True
