"""Keeps a row for each queue and fault, whatever the order and the route by which their records come.

What a live record starts is announced at once. What backlog starts waits, as `pending`, until the rest of
the backlog is in: if that ends it, it is history, and nobody is told.
"""

from collections import defaultdict
from functools import partial

from msgspec import json
from sqlalchemy import Connection, delete, select

from roadstate_agent.contract.payloads import Record
from roadstate_agent.contract.records import UNKNOWN
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_fleet.alerts import marks
from roadstate_fleet.alerts.book import AlertBook, lane_of
from roadstate_fleet.alerts.marks import Episode, Mark
from roadstate_fleet.queries.alerts import FAULT, NO_DATA, QUEUE, SILENCE
from roadstate_fleet.queries.devices import CLOCK_WRONG_S
from roadstate_fleet.store import bulk
from roadstate_fleet.store.schema import AlertRow, DeviceRow, SeriesRow, alerts, notices, records, statuses

EVENTS = ("queue_start", "queue_end", "fault_start", "fault_end")
# Events of one episode can be stored out of order, but their times are not further out of order than this.
EVENT_DISORDER_S = 3600
# A queue that nobody saw for this long is not taken for the one that is there when the agent is back.
LONGEST_UNSEEN_S = 1800.0
# A tunnel is shorter, and no fault.
LONG_WITHOUT_FIX_S = 300.0
EARLIEST_BELIEVED = 1_577_836_800  # 2020. An earlier time is from a clock that was reset.

Subject = tuple[str, int | str | None]  # The kind, and the lane.


class Episodes:
    """Gathers what happens in one transaction."""

    def __init__(self, connection: Connection, *, notify: bool) -> None:
        self.book = AlertBook(connection, notify=notify)
        self.back: dict[str, float] = {}  # When each device that was away came back.
        self._connection = connection
        self._cut_off_since: dict[str, float] = {}

    def returned(self, device: DeviceRow, now: float) -> None:
        """Call it before the device is marked as online."""
        self.back[device.name] = now
        if device.online_until:
            device.back_at = now

    def was_cut_off(self, device: DeviceRow, since: float) -> None:
        """For a vehicle that is back, and turns out to have been running all the while."""
        if since and device.name in self.back:
            self._cut_off_since[device.name] = since

    def mark(
        self, series: SeriesRow, journal_id: int, record: Record, received: float, *, holds: bool
    ) -> Mark:
        """A record's word, with its time put right where the device's clock is known to be wrong."""
        own_time = time = record.time.timestamp()
        if series.task != VEHICLE_TASK and abs(received - time) > CLOCK_WRONG_S:  # A vehicle has GPS time.
            query = select(statuses.c.clock_error_s).where(statuses.c.device == series.device)
            if abs(error_s := self._connection.scalar(query) or 0) > CLOCK_WRONG_S:
                time = min(time, time - error_s, key=lambda moment: abs(received - moment))
        time = time if EARLIEST_BELIEVED < time < received else received
        is_blind = record.event == "queue_end" and record.state == UNKNOWN
        return Mark(journal_id, record.seq, time, own_time, holds, record.reason, unseen=is_blind)

    def take(self, series: SeriesRow, new: dict[Subject, list[Mark]], now: float) -> None:
        """Works out again the episodes that these marks can change. Call it once the records are stored."""
        since = min(mark.own_time for some in new.values() for mark in some) - EVENT_DISORDER_S
        is_touched = alerts.c.ended.is_(None) | (alerts.c.through >= since)
        rows = defaultdict(list)
        for row in self.book.load(alerts.c.series_id == series.id, is_touched):
            rows[row.kind, lane_of(row)].append(row)
        stored = self._stored_events(series, since)
        for subject, some in new.items():
            by_anchor = {marks.loads(row.marks)[0].name: row for row in rows[subject]}
            kept = [mark for row in rows[subject] for mark in marks.loads(row.marks)]
            known = {mark.name for mark in kept}
            every = [*stored[subject], *kept, *(mark for mark in some if mark.name not in known)]
            for mark in every:
                if mark.time > now + CLOCK_WRONG_S:  # The collector's clock was ahead then.
                    mark.time = min(mark.own_time, now)
            for episode in marks.episodes_of(
                every, partial(self._broken_at, series, subject[0]), series.journal_id
            ):
                own = [(mark, by_anchor[mark.name]) for mark in episode.holding if mark.name in by_anchor]
                self._write(series, subject[0], episode, own, now)

    def last_seen(self, series: SeriesRow, journal_id: int) -> Mark | None:
        """The end of what one run of the agent saw of a sensor."""
        of_it = select(records.c.id).where(
            records.c.series_id == series.id, records.c.journal_id == journal_id
        )
        last = of_it.order_by(records.c.seq.desc()).limit(1).correlate(None).scalar_subquery()
        if not (row := self._connection.execute(select(records).where(records.c.id == last)).first()):
            return None
        mark = self.mark(series, journal_id, json.decode(row.body, type=Record), row.received, holds=False)
        mark.unseen, mark.reason = True, None
        return mark

    def save(self) -> None:
        """Ends the silences of the devices that are back, and writes everything."""
        if self.back:
            of_them = bulk.among(self._connection, alerts.c.device, self.back)
            for row in self.book.load(alerts.c.ended.is_(None), alerts.c.kind == SILENCE, of_them):
                self._cut_off_since.pop(row.device, None)
                self.book.end(row, self.back[row.device], self.back[row.device])
        for name, since in self._cut_off_since.items():
            now = self.back[name]
            row = self.book.begin(SILENCE, name, since, now)
            row.reason = "lost_link"
            self.book.end(row, now, now)
        self.book.save()

    def _stored_events(self, series: SeriesRow, since: float) -> dict[Subject, list[Mark]]:
        query = select(records).where(
            records.c.series_id == series.id, records.c.time >= since, records.c.event.is_not(None)
        )
        found = defaultdict(list)
        for row in self._connection.execute(query).all():
            if row.event in EVENTS:
                kind, _, edge = row.event.partition("_")
                record = json.decode(row.body, type=Record)
                mark = self.mark(series, row.journal_id, record, row.received, holds=edge == "start")
                mark.body = row.body
                found[kind, record.lane].append(mark)
        return found

    def _body_of(self, series: SeriesRow, mark: Mark) -> str | None:
        is_it = (records.c.series_id == series.id) & (records.c.time == mark.own_time)
        is_it &= (records.c.journal_id == mark.journal) & (records.c.seq == mark.seq)
        body: str | None = self._connection.scalar(select(records.c.body).where(is_it))
        return body

    def _broken_at(self, series: SeriesRow, kind: str, before: Mark, mark: Mark) -> float | None:
        if before.journal == mark.journal:  # One run starts nothing twice, so an end is still on its way.
            return None if _is_receiver(series, kind) else mark.time
        if kind == QUEUE:
            seen_at = (self.last_seen(series, before.journal) or before).time
            return seen_at if mark.time - seen_at > LONGEST_UNSEEN_S else None
        return None

    def _write(
        self, series: SeriesRow, kind: str, episode: Episode, own: list[tuple[Mark, AlertRow]], now: float
    ) -> None:
        first, last, end = episode.holding[0], episode.holding[-1], episode.end
        own.sort(key=lambda pair: (not pair[1].told, pair[1].id))
        for _, twin in own[1:]:
            self.book.drop(twin)
        anchor, row = own[0] if own else (first, self.book.begin(kind, series.device, first.time, now))
        row.series_id, row.journal_id, row.started = series.id, last.journal, first.time
        row.body, row.reason = first.body or self._body_of(series, first) or row.body, first.reason
        if any(mark.reason == NO_DATA for mark in episode.holding) and _is_receiver(series, kind):
            row.reason = NO_DATA
        row.marks, row.checked = episode.dumps(anchor), 0.0
        row.through = max(mark.own_time for mark in (first, last, end or last))
        if row.pending and _is_receiver(series, kind) and is_brief(row.reason, episode):
            if end:
                self.book.drop(row)
            return
        if row.pending and any(mark.is_live for mark in episode.holding):
            self.book.announce(row, now)
        if end:
            row.unseen = end.unseen
            if kind == QUEUE:
                row.reason = end.reason if end.unseen else None
            self.book.end(row, end.time, now, end.body)
        elif row.ended is not None:  # Its end was a guess.
            row.ended, row.unseen = None, False


def is_brief(reason: str | None, episode: Episode) -> bool:
    """Whether a receiver's trouble is so far only a short loss of its fix."""
    return reason == "no_fix" and episode.lasted_s() < LONG_WITHOUT_FIX_S


def delete_ended(connection: Connection, cutoff: float) -> None:
    """Deletes the alerts that were learnt of, and ended, before the cutoff."""
    connection.execute(delete(alerts).where(alerts.c.ended < cutoff, alerts.c.received < cutoff))
    connection.execute(delete(notices).where(notices.c.received < cutoff))


def _is_receiver(series: SeriesRow, kind: str) -> bool:
    """A vehicle sends no events. Each of its records tells of its receiver."""
    return kind == FAULT and series.task == VEHICLE_TASK
