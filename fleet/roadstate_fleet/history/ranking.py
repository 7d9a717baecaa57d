"""`fleet hotspots`: counts what is due, if no server has yet, and ranks.

The matcher and the report take long to load, so they are imported only where they are needed.
"""

import logging
import math
import time
from pathlib import Path

import polars as pl
from sqlalchemy import Connection, func, select

from roadstate_agent.support.options import declared_in
from roadstate_analysis.hotspots import options as of_files
from roadstate_analysis.hotspots.totals import TOTALS, to_baseline
from roadstate_fleet.hotspots import maps, parts
from roadstate_fleet.hotspots.options import Ranking
from roadstate_fleet.queries import streets
from roadstate_fleet.store import hotspot_tables
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.records import Selection
from roadstate_fleet.store.schema import records
from roadstate_trainer.parallel import on_cluster

log = logging.getLogger(__name__)

LARGE_FLEET = 100
LATELY_S = 600
MOST_LEFT = 500_000


def up_to_date(database: Database, options: Ranking, report: Path | None = None) -> pl.DataFrame:
    """A fleet without a map takes the one given. One that has another keeps it, and is only asked."""
    with database.read() as connection:
        own, is_behind = maps.remembered(connection), _is_worth_counting(connection)
    asked = maps.with_given(own, options.map, options.gtfs) if options.map or options.gtfs else own
    is_foreign = bool(own.key) and asked.key != own.key
    with on_cluster(options.cluster):
        if not is_foreign and (is_behind or asked.key != own.key):
            from roadstate_fleet.hotspots import keeping_up

            if asked.key == own.key:
                keeping_up.catch_up(database)
            else:
                keeping_up.catch_up_on(database, options.map, options.gtfs)
        with streets.asking(database, options) as question:
            if is_foreign:
                log.warning(
                    "counting the kept records on these streets; 'fleet serve' can make them the fleet's"
                )
                question = _on_other_streets(database, question, asked)
            rows = question.rows()
            if report or rows.is_empty() or options.change_at:
                _explain(database, question, rows, asked, report)
    if options.is_by_time:
        log.warning("days and hours are in %s", question.zone or "this machine's time zone; see --timezone")
    return rows


def _is_worth_counting(connection: Connection) -> bool:
    """Not for a large fleet's last minutes, which take seconds to count and which its server has in hand."""
    if not hotspot_tables.is_behind(connection):
        return False
    is_new = records.c.id > hotspot_tables.noted_through(connection)
    new = select(records.c.series_id, records.c.time).where(is_new).limit(MOST_LEFT).subquery()
    sums = select(func.count(), func.count(new.c.series_id.distinct()), func.min(new.c.time))
    count, vehicles, first = connection.execute(sums).one()
    due = connection.scalar(select(func.min(hotspot_tables.due.c.first_time)))
    is_only_lately = count < MOST_LEFT and min(first or 0, due or math.inf) > time.time() - LATELY_S
    return not (vehicles >= LARGE_FLEET and is_only_lately and hotspot_tables.is_on_its_map(connection))


def _on_other_streets(
    database: Database, question: streets.Question, sources: maps.Sources
) -> streets.Question:
    from roadstate_fleet.hotspots import counting

    other = maps.streets_of(sources)
    counted = list(counting.count_everything(database, other))
    counting.check([one.seen for one in counted], other)
    with database.read() as connection:
        theirs = connection.scalars(Selection(devices=question.choice.device).series()).all()
    return question._replace(
        totals=[
            one.totals.lazy().filter(pl.col(parts.SERIES).is_in(theirs)).select(TOTALS.names())
            for one in counted
        ],
        baseline=to_baseline(one.totals for one in counted),
        summed=None,
        stretches=pl.concat([question.stretches.clear(), *(one.stretches for one in counted)]).unique(
            "stretch"
        ),
    )


def _explain(
    database: Database,
    question: streets.Question,
    rows: pl.DataFrame,
    sources: maps.Sources,
    report: Path | None,
) -> None:
    """Says why there is no answer, and writes the report."""
    if not report and not rows.is_empty() and rows["change_low_s"].count():
        return
    from roadstate_analysis.hotspots.study import Study, shortfall
    from roadstate_fleet.hotspots import counting

    chosen = {name: getattr(question.choice, name) for name in declared_in(of_files.Selection)}
    options = of_files.Ranking(map=sources.map, gtfs=sources.gtfs, **chosen)
    study = Study(
        options, question.zone, question.stretches, question.totals, question.baseline, rows, pl.DataFrame()
    )
    if caution := shortfall(study):
        log.warning("%s", caution)
    if report:
        from roadstate_analysis.hotspots.report import write_report

        on = maps.streets_of(sources)
        passes = counting.latest_passes(database, on, options.span(question.zone)[1])
        write_report(study._replace(streets=on, passes=passes), report)
