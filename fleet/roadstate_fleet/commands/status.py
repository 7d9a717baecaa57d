"""roadstate fleet status [WORD...]"""

import argparse
import time
from dataclasses import asdict
from typing import TYPE_CHECKING

from roadstate_agent.contract.records import format_time, to_json
from roadstate_agent.support.command_line import add_example
from roadstate_agent.support.names import printable
from roadstate_fleet.commands.arguments import add_database_argument
from roadstate_fleet.commands.tables import print_table

if TYPE_CHECKING:
    from roadstate_fleet.queries.alerts import Alert
    from roadstate_fleet.queries.counters import Summary
    from roadstate_fleet.queries.devices import Device
    from roadstate_fleet.store.database import Database

TIMES = ("last_seen", "retired", "time", "started", "ended", "acknowledged")
HEADER = ("device", "link", "state", "last seen", "backlog", "stored", "missing", "lost", "model", "health")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "search",
        nargs="*",
        metavar="WORD",
        help="only devices with these in their row",
    )
    add_database_argument(parser)
    add("--troubled", action="store_true", help="only devices that need attention")
    add("--retired", action="store_true", help="only retired devices")
    add("--set-aside", action="store_true", help="list the latest messages that were refused, and why")
    add("--json", action="store_true", help="print JSON")
    add_example(parser, "roadstate fleet status --troubled")


def run(args: argparse.Namespace) -> None:
    from roadstate_fleet.queries.alerts import list_alerts
    from roadstate_fleet.queries.counters import summary
    from roadstate_fleet.queries.devices import list_devices
    from roadstate_fleet.store.database import Database

    with Database(args.db) as database:
        if args.set_aside:
            _print_set_aside(database, as_json=args.json)
            return
        totals = summary(database)
        search = " ".join(args.search)
        devices = list_devices(
            database, search=search, troubled_only=args.troubled, retired=args.retired
        ).devices
        alerts = list_alerts(database, active_only=True, limit=totals.active_alerts if args.json else 20)
    if args.json:
        rows, active = [_plain(one) for one in devices], [_plain(one) for one in alerts]
        collectors = [{"name": one.name, "problem": one.problem} for one in totals.collectors]
        print(
            to_json(
                {"summary": asdict(totals) | {"collectors": collectors}, "devices": rows, "alerts": active}
            )
        )
        return
    if devices:
        print_table(HEADER, map(_row, devices))
        print()
    _print_totals(totals)
    for alert in alerts:
        seen = " (acknowledged)" if alert.acknowledged else ""
        print(f"alert, {_age(alert.started)}{seen}: {printable(alert.text)}")
    if totals.active_alerts > len(alerts):
        print(f"and {totals.active_alerts - len(alerts):,} more alerts; --json lists all")


def _plain(row: "Device | Alert") -> dict[str, object]:
    return {
        key: value and format_time(value) if key in TIMES else value for key, value in asdict(row).items()
    }


def _row(device: "Device") -> tuple[object, ...]:
    name = f"{device.name} ({device.label})" if device.label else device.name
    counts = (device.backlog, device.stored, device.missing, device.lost)
    models = " ".join(device.models) or None
    if device.wanted_models and device.wanted_models != device.models:
        models = f"{models}, should be {' '.join(device.wanted_models)}"
    health = device.health or ("ok" if device.online and device.tasks else None)
    return name, device.link, device.state, _age(device.last_seen), *counts, models, health


def _print_totals(totals: "Summary") -> None:
    counters = totals.counters
    print(f"devices: {totals.devices:,} ({totals.online:,} online, {totals.troubled:,} needing attention)")
    print(
        f"records: {counters['records']:,} stored, {totals.backlog:,} waiting on devices, "
        f"{totals.missing:,} being fetched, {totals.lost:,} lost"
    )
    if refused := [
        f"{counters[kind]:,} {kind}" for kind in ("malformed", "oversized", "conflict") if counters[kind]
    ]:
        print(f"set aside: {', '.join(refused)} (see --set-aside)")
    if passed := [
        f"{count:,} {kind.removeprefix('feed_')}"
        for kind, count in counters.items()
        if kind.startswith("feed_") and count
    ]:
        print(f"fixes of the live feed that were left out: {', '.join(passed)}")
    for collector in totals.collectors:
        print(f"collector {collector.name}: {printable(collector.problem or 'connected')}")
    if not totals.collectors:
        print("no collector is running, so this may be out of date")


def _print_set_aside(database: "Database", *, as_json: bool) -> None:
    from msgspec import structs

    from roadstate_fleet.queries.counters import list_set_aside

    rows = list_set_aside(database)
    if as_json:
        print(to_json([structs.asdict(row) | {"received": format_time(row.received)} for row in rows]))
    else:
        lines = [(_age(row.received), row.topic, row.reason, row.excerpt[:80]) for row in rows]
        print_table(("received", "topic", "reason", "starts with"), lines)


def _age(moment: float | None) -> str | None:
    from roadstate_fleet.queries.alerts import duration_in_words

    return None if moment is None else f"{duration_in_words(time.time() - moment)} ago"
