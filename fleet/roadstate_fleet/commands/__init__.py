"""roadstate fleet COMMAND. Each command is a module with `configure(parser)` and `run(args)`."""

import argparse
import gc

from roadstate_agent.support.command_line import Command, add_commands, add_example

GC_THRESHOLD = 100_000  # Records hold no cycles, and searching them for some takes a fifth of the time.
SUMMARIES = {
    "serve": "collect records from a broker, store them and show the page",
    "status": "list the devices, with their health, backlog and lost records",
    "export": "write stored records as JSON Lines, CSV, Parquet, GeoJSON or FIWARE entities",
    "hotspots": "rank streets by the minutes lost",
    "import": "store the history of vehicles or detectors that have no agent",
    "archive": "move old records to Parquet files, in a folder or on S3",
    "backup": "copy the database while it is in use",
    "restore": "make a new database from a backup",
    "retire": "revoke a device and hide it, and keep its history",
    "enrol": "make a new device's login and configuration",
    "push": "send a signed model to devices",
    "rollback": "return devices to their previous model",
}


def configure(parser: argparse.ArgumentParser) -> None:
    gc.set_threshold(GC_THRESHOLD)
    commands = {name: Command(f"{__name__}.{name}", summary) for name, summary in SUMMARIES.items()}
    add_example(parser, "roadstate fleet serve --help")
    add_commands(parser, commands, parser.get_default("words"))
