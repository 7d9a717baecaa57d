"""Decides what the fleet's store must hold. It uses no code of the product, and reads files by plain SQL.

A record is named `(journal, seq)`. It must be stored if it was committed and a card of its device still
holds it. Otherwise a fault destroyed it, and it must be stored or counted as lost, unless the store has no
sign that it ever existed. A station that reads its file again makes the same window under a new name; that
must be stored once, under either.
"""

import contextlib
import itertools
import json
import sqlite3
from collections import Counter, defaultdict
from typing import NamedTuple


class Card:
    """What a data folder holds, by the campaign's own account."""

    def __init__(self, rows=(), destroyed=()):
        self.rows, self.destroyed = dict(rows), set(destroyed)

    def copy(self):
        return Card(self.rows, self.destroyed)

    def give_up_before(self, first_row):
        self.destroyed |= {name for name, row in self.rows.items() if row < first_row}


class Witness:
    def __init__(self):
        self.devices = {}  # By journal id.
        self.contents = defaultdict(set)  # A commit that failed may have offered another under the name.
        self.names = set()  # Of those made.
        self.windows = {}  # What each record of a station is about.
        self.alerts = defaultdict(set)  # What each id has stood for.

    def offered(self, row, body):
        record = json.loads(body)
        name = record["journal"], record["seq"]
        self.devices[record["journal"]] = record["device"]
        self.contents[name].add(hash(body))
        if "site" in record:
            self.windows[name] = record["time"], record.get("event"), record["state"] == "unknown"
        return name, hash(body), row

    def committed(self, card, offers):
        for name, content, row in offers:
            card.rows[name] = row
            self.contents[name] = {content}
            self.names.add(name)

    def note_alerts(self, store_path):
        with _reading(store_path) as store:
            for number, *about in store.execute(
                "SELECT id, kind, device, received FROM alerts WHERE NOT pending"
            ):
                self.alerts[number].add(tuple(about))

    def read_journal(self, card, path):
        """Adds those whose agent was killed between the commit and the word of it."""
        known = {content: name for name, some in self.contents.copy().items() for content in some.copy()}
        with contextlib.suppress(sqlite3.Error, UnicodeDecodeError), _reading(path) as journal:
            for row, body in journal.execute("SELECT row, CAST(body AS BLOB) FROM records"):
                if hash(body) in known:
                    self.committed(card, [(known[hash(body)], hash(body), row)])


class Verdict(NamedTuple):
    counts: dict[str, int]
    wrongs: dict[str, list]


def audit(store_path, witness, made, cards):
    """Of the names in `made`. `cards` are by device."""
    with _reading(store_path) as store:
        store.execute("BEGIN")
        journals = store.execute("SELECT id, device, name, gone, sent FROM journals").fetchall()
        rows = store.execute("SELECT journal_id, seq, CAST(body AS BLOB) FROM records").fetchall()
        devices = store.execute("SELECT name, stored, missing, lost, conflicts FROM devices").fetchall()
        set_aside = store.execute("SELECT reason, excerpt FROM set_aside").fetchall()
    journal_of = {number: name for number, _, name, _, _ in journals}
    stored = Counter((journal_of[number], seq) for number, seq, _ in rows)
    lost = {
        (name, seq)
        for _, _, name, gone, _ in journals
        for first, last in json.loads(gone)
        for seq in range(first, last + 1)
    }
    heard_of = Counter({name: sent or 0 for _, _, name, _, sent in journals})
    for name, seq in stored:
        heard_of[name] = max(heard_of[name], seq)
    held = {
        name
        for device, card in cards.items()
        for name in card.rows.copy().keys() - card.destroyed
        if witness.devices[name[0]] == device and name in made
    }
    windows = Counter(witness.windows[name] for name in stored if name in witness.windows)
    reread = {name for name in made - stored.keys() - lost if witness.windows.get(name) in windows}
    held -= reread
    unaccounted = made - stored.keys() - lost - reread
    unheard = {(name, seq) for name, seq in unaccounted - held if seq > heard_of[name]}
    stored_by, lost_by = (Counter(witness.devices.get(name) for name, _ in some) for some in (stored, lost))
    wrongs = {
        "held by a device, but not stored": held - stored.keys(),
        "destroyed, but not counted as lost": unaccounted - held - unheard,
        "stored twice": [name for name, count in stored.items() if count > 1],
        "windows stored twice": [str(window) for window, count in windows.items() if count > 1],
        "stored, but never made or with other content": [
            (journal_of[number], seq)
            for number, seq, body in rows
            if hash(body) not in witness.contents.get((journal_of[number], seq), ())
        ],
        "counted as lost, but stored or never made": [
            name for name in lost if name in stored or name not in witness.contents
        ],
        "listed under the wrong device": [
            (device, name) for _, device, name, _, _ in journals if witness.devices.get(name) != device
        ],
        "devices whose counts are wrong": [
            (name, *counts) for name, *counts in devices if counts != [stored_by[name], 0, lost_by[name], 0]
        ],
        "set aside by the collector": set_aside,
    }
    counts = {
        "made": len(made),
        "still on a card of their device": len(held),
        "stored exactly once": len(made & stored.keys()),
        "made twice from a file, and stored once": len(reread),
        "destroyed, and counted as lost": len(made & lost),
        "destroyed before the store heard of them": len(unheard),
    }
    return Verdict(counts, {kind: sorted(some) for kind, some in wrongs.items() if some})


def audit_alerts(store_path, witness, verdict):
    """Each stored start of a queue lies in an alert, none overlap, and the cleared road has none active."""
    witness.note_alerts(store_path)
    with _reading(store_path) as store:
        store.execute("BEGIN")
        starts = store.execute("SELECT time FROM records WHERE event = 'queue_start'").fetchall()
        begun = (
            "strftime('%s', json_extract(body, '$.time')) + 0"  # By the station's own clock, which is right.
        )
        queues = store.execute(
            f"SELECT {begun}, through FROM alerts WHERE kind = 'queue' ORDER BY 1"
        ).fetchall()
        # The sensors have been stopped by now, so their faults are true.
        active = store.execute(
            "SELECT device, kind FROM alerts WHERE ended IS NULL AND kind != 'fault'"
        ).fetchall()
    wrongs = {
        "alerts that are still active": active,
        "queues without an alert": [t for (t,) in starts if not any(a <= t <= b for a, b in queues)],
        "alerts that overlap": [one for one, later in itertools.pairwise(queues) if one[1] > later[0]],
        "alert ids given twice": [number for number, some in witness.alerts.items() if len(some) > 1],
    }
    verdict.wrongs.update({kind: some for kind, some in wrongs.items() if some})
    verdict.counts["queues, each one alert"] = len(queues)


def _reading(path):
    return contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=30))
