import time

import polars as pl

from roadstate_demo.processes import ROADSTATE, running, stop
from roadstate_fleet.collector import upkeep
from roadstate_fleet.hotspots.options import Choice
from roadstate_fleet.queries.alerts import list_alerts
from roadstate_fleet.queries.records import Selection, records_frame
from roadstate_fleet.queries.streets import hotspots
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.schema import CollectorRow
from tests.support import streets
from tests.support.commands import wait_until
from tests.support.fleets import Feed, record

DAY = 86_400


def test_a_server_without_a_broker_counts_archives_deletes_and_ends_an_outage_by_itself(tmp_path):
    now, fixes = time.time(), streets.buses(days=3, every_s=10)
    with Database(tmp_path / "fleet.db", create=True) as database:
        for (name, age), (_, its) in zip(
            {"deleted": 40, "archived": 20, "kept": 2}.items(),
            fixes.group_by(pl.col("time") // DAY, maintain_order=True),
            strict=True,
        ):
            its = its.with_columns(pl.col("time") % DAY + (now // DAY - age) * DAY, device=pl.lit(name))
            records = [record(seq, **fix) for seq, fix in enumerate(its.rows(named=True), 1)]
            Feed(database, now - age * DAY + DAY).history(records)
        for moment in (now - 99, now - 98):
            upkeep.watch(
                database, CollectorRow("gone", moment, 0, None, "refused"), silent_after_s=1, notify=False
            )
        assert [one.kind for one in list_alerts(database, active_only=True)] == ["outage"]
        words = [
            "--db",
            database.name,
            "--archive",
            tmp_path / "archive",
            "--map",
            streets.write_town(tmp_path),
        ]

        def is_done():
            time.sleep(0.2)
            with database.read() as connection:
                stored = connection.exec_driver_sql("SELECT DISTINCT device FROM roadstate_records").all()
            left = set(records_frame(database, Selection(), {"device": pl.String})["device"])
            return stored == [("kept",)] and left == {"archived", "kept"}

        with running(*ROADSTATE, "fleet", "serve", "--no-page", "--keep-days", 30, *words) as server:
            wait_until(is_done)
            wait_until(lambda: not list_alerts(database, active_only=True))
            assert stop(server) == 0
        assert hotspots(database, Choice()).select("from", "passes").row(0) == ("Mill Lane", 18)
