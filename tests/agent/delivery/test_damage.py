"""Whatever happens to the journal's bytes, it opens, and loses only the records that were touched."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import pytest

from roadstate_agent.delivery import journal_file, salvage
from roadstate_agent.delivery.journal import Journal
from roadstate_agent.delivery.journal_file import read_all
from roadstate_agent.delivery.replays import Replays
from tests.campaign.damage import damage

RECORD = {"stream": "gps", "state": "light", "padding": "x" * 200}


def opened(folder):
    return contextlib.closing(Journal(folder, device="unit", cap_bytes=1e9))


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Four starts of 30 records, of which the first 50 are sent."""
    monkeypatch.setattr("roadstate_agent.delivery.journal.RESERVE_BYTES", 0)
    unsynced = journal_file._PRAGMAS.replace(
        "synchronous = FULL", "synchronous = OFF"
    )  # No real power is cut.
    monkeypatch.setattr(journal_file, "_PRAGMAS", unsynced)
    folder = tmp_path / "card"
    folder.mkdir()
    for _ in range(4):
        with opened(folder) as journal:
            journal.sent_row = min(journal.last_row, 50)
            journal.append([RECORD] * 30)
    return folder


def replayed(journal):
    """Everything that a fleet which asks for all that is listed would get, and the names listed."""
    records, listed = {}, set()
    for span in journal.ranges(skip=0, count=100):
        listed |= {(span["journal"], seq) for seq in range(1, span["last"] + 1)}
        replays = Replays(journal, "s")
        replays.request({"id": "a", "journal": span["journal"], "ranges": [[1, span["last"]]]})
        while replays:
            for record in map(json.loads, replays.next_batch(10_000).bodies):
                records[record["journal"], record["seq"]] = record
    return records, listed


@pytest.mark.parametrize("is_running", [False, True])
def test_random_damage_costs_only_the_records_that_it_touched(is_running, card, tmp_path):
    made = {(record["journal"], record["seq"]): record for record in map(json.loads, read_all(card))}
    for seed in range(60):
        folder, noise = shutil.copytree(card, tmp_path / "copy"), random.Random(seed)
        touched = set() if is_running else damage(folder / "journal.db", noise)
        with opened(folder) as journal:
            if is_running:
                touched = damage(folder / "journal.db", noise)
            new = {(journal.id, entry.record["seq"]): entry.record for entry in journal.append([RECORD] * 5)}
        with opened(folder) as journal:
            replayed(journal)
            records, listed = replayed(journal)
            assert journal.sent_row <= 50 or touched, seed
        assert records.items() <= (made | new).items(), seed
        assert listed <= (made | new).keys(), seed
        assert (made | new).keys() - records.keys() <= touched, seed
        shutil.rmtree(folder)


def test_a_wiped_header_costs_no_record_and_nothing_is_sent_twice(card):
    made = list(read_all(card))
    with (card / "journal.db").open("r+b") as file:
        file.write(bytes(4096))
    with opened(card) as journal:
        assert (journal.rebuilds, journal.sent_row, len(journal.ranges(skip=0, count=9))) == (1, 50, 4)
    assert list(read_all(card)) == made


def test_a_record_longer_than_a_page_is_salvaged(card):
    with opened(card) as journal:
        journal.append([RECORD | {"padding": "y" * 3000}])
    made = list(read_all(card))
    path = card / "journal.db"
    path.write_bytes(path.read_bytes().replace(b"light", b"night", 1))
    with opened(card) as journal:
        replayed(journal)
        assert journal.rebuilds == 1
    assert len(set(made) - set(read_all(card))) == 1
    assert made[-1] in read_all(card)


@pytest.mark.parametrize("step", ["_batches", "finish_rebuild"])
def test_a_power_cut_during_a_rebuild_loses_nothing(step, card, monkeypatch):
    made = list(read_all(card))
    with (card / "journal.db").open("r+b") as file:
        file.write(bytes(100))

    def cut(path: Path, *_):
        if path.with_name(salvage.NEW_FILE_NAME).exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(salvage, step, cut)
        opened(card)
    with opened(card):
        assert list(read_all(card)) == made


def test_the_write_ahead_log_of_an_emptied_journal_is_salvaged(card, tmp_path):
    with opened(card) as journal:
        bodies = [entry.body for entry in journal.append([RECORD] * 5)]
        at_a_power_cut = shutil.copytree(card, tmp_path / "copy")
    (at_a_power_cut / "journal.db").write_bytes(b"")
    with opened(at_a_power_cut):
        assert list(read_all(at_a_power_cut))[-5:] == bodies
