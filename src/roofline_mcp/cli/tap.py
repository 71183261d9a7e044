"""`roofline-mcp tap`: its options. What it runs is imported only when it is run."""

import sys
from pathlib import Path
from typing import get_args

import click

from roofline_mcp.vocabulary import Client

_HELP = """Record a client's traffic with the server at URL, and name the turn that broke.

With a COMMAND, such as `claude`, it runs that through the tap and prints the diagnosis when it exits. Without one, it
prints its address and then a line for each turn, until Ctrl-C.
"""


def tap_command() -> click.Command:
    port = click.Option(
        ["--port"], type=click.IntRange(0, 65535), default=0, metavar="N", help="On 127.0.0.1. By default a free one."
    )
    record = click.Option(
        ["--record"], type=click.Path(path_type=Path), metavar="FILE", help="A new file, in place of the state folder."
    )
    client = click.Option(
        ["--client"], metavar=f"[{'|'.join(get_args(Client))}]", help="By default told from COMMAND or the requests."
    )
    command = click.Argument(["command"], nargs=-1, metavar="[-- COMMAND...]")
    return click.Command(
        "tap",
        callback=_tap,
        params=[click.Argument(["url"]), port, record, client, command],
        help=_HELP,
        short_help="Record a client's session, and diagnose it.",
        epilog="Exit: COMMAND's own code if that is not 0, else 1 if a fault was found, else 0.",
    )


def _tap(url: str, port: int, record: Path | None, client: str | None, command: tuple[str, ...]) -> None:
    from roofline_mcp.cli.tap_run import run_tap

    sys.exit(run_tap(url, port, record, client, command))
