"""Subcommands whose shared flags may stand before or after the command's name."""

from __future__ import annotations

import argparse
from collections.abc import Callable


def add_commands(parser: argparse.ArgumentParser) -> Callable[[str, str], argparse.ArgumentParser]:
    """Give `parser` --json, and return a function that adds a command by its name and purpose."""
    parser.add_argument("--json", action="store_true", help="print the result as data")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose, formatter_class=parser.formatter_class)
        # A default here would overwrite what was given before the command.
        command.add_argument("--hermes-home", metavar="DIR", default=argparse.SUPPRESS, help="the Hermes home")
        command.add_argument("--dry-run", action="store_true", default=argparse.SUPPRESS, help="write nothing")
        command.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print data")
        return command

    return add
