"""roadstate simulate DEVICE"""

import argparse

from roadstate_agent.support.command_line import add_example
from roadstate_agent.support.plugins import load_module, names_in

DEVICES = "roadstate_demo.devices"


def configure(parser: argparse.ArgumentParser) -> None:
    choices = parser.add_subparsers(required=True, metavar="DEVICE")
    for name in names_in(DEVICES):
        device = load_module(DEVICES, name, kind="device")
        subparser = choices.add_parser(name, help=device.__doc__, description=f"Simulates {device.__doc__}.")
        subparser.set_defaults(run=device.run)
        add_example(subparser, f"roadstate simulate {name} --link /tmp/{name} --speed 10")
        device.configure(subparser)  # It may give an example of its own.
    add_example(parser, "roadstate simulate gps --link /tmp/gps")
