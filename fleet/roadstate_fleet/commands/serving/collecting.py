"""The collector and its alerts."""

import argparse
import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from roadstate_agent.support.errors import UserError
from roadstate_fleet.commands.arguments import add_broker_arguments, broker_settings, positive

if TYPE_CHECKING:
    from roadstate_fleet.store.database import Database

WEBHOOK_VARIABLE = "ROADSTATE_WEBHOOK"
NOTIFY_VARIABLE = "ROADSTATE_NOTIFY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Of the alerts and the broker."""
    add = parser.add_argument_group("alerts").add_argument
    add(
        "--notify",
        metavar="URL",
        action="append",
        help="tell people by email or chat, at an address that apprise knows; "
        f"repeatable (default: ${NOTIFY_VARIABLE})",
    )
    add(
        "--webhook",
        metavar="URL",
        default=os.environ.get(WEBHOOK_VARIABLE),
        help=f"post each start and end here, as JSON (default: ${WEBHOOK_VARIABLE})",
    )
    add(
        "--silent-after",
        type=positive(float),
        default=60.0,
        metavar="SECONDS",
        help="alert when a unit, a moving vehicle or the broker is away this long (default: 60)",
    )
    add_broker_arguments(parser, required=False)


def prepare(args: argparse.Namespace) -> "Callable[[Database], AbstractContextManager[object]]":
    """Without a broker, the page shows only what is imported or fetched."""
    from roadstate_agent.delivery.client import Login
    from roadstate_fleet.alerts.channel import Channel
    from roadstate_fleet.alerts.webhook import Webhook
    from roadstate_fleet.collector.service import Collector, Policy

    if not args.broker:
        if args.notify or args.username or args.cert_file:
            raise UserError("--notify and a broker's login need --broker")
        return _without_broker
    login = Login(broker_settings(args))
    channels: list[Channel] = [Webhook(args.webhook)] if args.webhook else []
    if addresses := args.notify or os.environ.get(NOTIFY_VARIABLE, "").split():
        from roadstate_fleet.alerts.notifier import Notifier

        channels += map(Notifier, dict.fromkeys(addresses))
    policy = Policy(silent_after_s=args.silent_after, channels=tuple(channels))
    return lambda database: Collector(database, login, policy)


def _without_broker(database: "Database") -> AbstractContextManager[object]:
    from roadstate_fleet.alerts.without_broker import OutageEnder

    logging.getLogger(__name__).info("there is no --broker, so nothing is collected from devices")
    return OutageEnder(database, "alerts")
