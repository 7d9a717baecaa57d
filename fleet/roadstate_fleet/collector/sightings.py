"""Picks from a batch the records that bear on alerts: events, and those that tell of a vehicle's receiver."""

from collections import defaultdict
from itertools import groupby

from sqlalchemy import select

from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_fleet.alerts.episodes import EVENTS, Episodes, Subject
from roadstate_fleet.alerts.marks import Mark
from roadstate_fleet.collector.changed_rows import ChangedRows
from roadstate_fleet.collector.messages import Arrival, Arrivals
from roadstate_fleet.queries.alerts import FAULT, RECEIVER_FAULTS
from roadstate_fleet.store.schema import alerts

# What a device sends as live in its first moments back may have waited through the whole outage.
JUST_BACK_S = 2.0


def take_sightings(changed: ChangedRows, episodes: Episodes, arrivals: Arrivals) -> None:
    """Call it once the records are stored."""
    if not arrivals:
        return
    ailing = _ailing_vehicles(changed, min(some[0][0].time for some in arrivals.values()).timestamp())
    telling = {
        key: [each for each in some if each[0].event or each[0].reason in RECEIVER_FAULTS]
        for key, some in arrivals.items()
    }
    ailing |= {device for (device, _), some in telling.items() if some}
    found: dict[str, dict[Subject, list[Mark]]] = defaultdict(lambda: defaultdict(list))
    now = 0.0
    for (name, journal_name), some in arrivals.items():
        if name not in ailing or (device := changed.devices.get(name)).retired is not None:
            continue
        journal = changed.journal(name, journal_name)
        events = [each for each in telling[name, journal_name] if each[0].event in EVENTS]
        for record, body, message, is_live in (*events, *_changes_of_receiver(some)):
            key = f"{name}/{record.stream}/{record.site}"
            if not (series := changed.series.by_key.get(key)):
                continue  # It was set aside.
            kind, _, edge = (record.event or FAULT).partition("_")
            holds = edge == "start" if record.event else record.reason in RECEIVER_FAULTS
            mark = episodes.mark(series, journal.id, record, message.received, holds=holds)
            mark.body = body
            mark.is_live = is_live and abs(message.received - device.back_at) > JUST_BACK_S
            found[key][kind, record.lane].append(mark)
            now = max(now, message.received)
    for key, marks in found.items():
        episodes.take(changed.series.by_key[key], marks, now)


def _ailing_vehicles(changed: ChangedRows, since: float) -> set[str]:
    """Those with a fault that a healthy record could end, or end sooner."""
    query = select(alerts.c.device).where(alerts.c.reason.in_(RECEIVER_FAULTS), alerts.c.kind == FAULT)
    either = query.where(alerts.c.ended.is_(None)).union_all(query.where(alerts.c.ended >= since))
    return set(changed.connection.scalars(either))


def _changes_of_receiver(arrivals: list[Arrival]) -> list[Arrival]:
    """The first and last of each run of a vehicle's records that say the same of its receiver."""
    states = [each for each in arrivals if each[0].task == VEHICLE_TASK and not each[0].event]
    states.sort(key=lambda each: (each[0].stream, each[0].seq))
    runs = groupby(
        states, lambda each: (each[0].stream, each[0].reason in RECEIVER_FAULTS and each[0].reason)
    )
    return [each for _, some in runs for run in [list(some)] for each in (run[0], run[-1])]
