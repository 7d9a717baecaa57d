"""A database of an earlier release opens whole, through the migrations."""

import pytest

from roadstate_fleet.queries.counters import summary
from roadstate_fleet.store.database import Database
from tests.support.commands import roadstate
from tests.support.fleets import Feed
from tests.support.released import stored_records, unpacked


def name_of(record):
    return record["device"], record["seq"]


@pytest.fixture(params=["sqlite", "postgresql"])
def old_database(request, tmp_path, cleanup):
    """Its --db, and the records in it. Only the SQLite one met a real agent and pushed it a model."""
    records = stored_records(unpacked(tmp_path))
    if request.param == "sqlite":
        return tmp_path / "fleet.db", records
    import psycopg

    url = cleanup.enter_context(request.getfixturevalue("postgres").database())
    with psycopg.connect(url) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        connection.execute((tmp_path / "fleet-postgresql.sql").read_text())
    return url, [record for record in records if record["device"] != "unit"]


def test_every_record_device_and_active_alert_is_still_there(old_database):
    location, records = old_database
    exported = roadstate("fleet", "export", "--db", location).records
    assert sorted(exported, key=name_of) == sorted(records, key=name_of)
    status = roadstate("fleet", "status", "--db", location, "--json").json
    assert {device["name"] for device in status["devices"]} == {record["device"] for record in records}
    assert "stuck_on" in str(status["alerts"])


def test_a_record_that_comes_again_is_still_told_from_a_conflict(old_database):
    location, (first, *_) = old_database
    with Database(location) as database:
        before = summary(database).counters
        Feed(database).history([first, first | {"time": "2031-01-01T00:00:00Z"}])
        after = summary(database).counters
    assert [after[name] - before[name] for name in ("records", "duplicates", "conflict")] == [0, 1, 1]


def test_the_outcome_of_a_push_is_still_known(tmp_path):
    location = unpacked(tmp_path) / "fleet.db"
    (outcome,) = roadstate("fleet", "push", "--status", "--db", location, "--json").json
    assert (outcome["device"], outcome["model"], outcome["state"]) == ("unit", "90cdf2fe", "done")
