"""The `roofline-mcp` command: MCP on stdio, or one subcommand. Each is imported only when it is run."""

import copy
import gc
import os
import signal
import sys
from typing import Any

import click

from roofline_mcp import __version__
from roofline_mcp.cli.output import discard_output
from roofline_mcp.cli.startup import caller_from_options, operator_options
from roofline_mcp.errors import RooflineError
from roofline_mcp.keys import one_call
from roofline_mcp.operations.tools import TOOLS
from roofline_mcp.text import printable, redact_known
from roofline_mcp.vocabulary import BEST_KNOWN_ENGINES

_TOOL_OF_SUBCOMMAND = {tool.subcommand: tool for tool in TOOLS.values()}
_OTHER_SUBCOMMANDS = ("tap", "approve", "plans", "init", "demo", "call")


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_TOOL_OF_SUBCOMMAND, *_OTHER_SUBCOMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            from roofline_mcp.text import did_you_mean

            tool = TOOLS.get(cmd_name)
            advice = did_you_mean(tool.subcommand if tool else cmd_name, self.list_commands(ctx))
            ctx.fail(f"There is no subcommand `{printable(cmd_name)}`. {advice}")
        command = _subcommand(cmd_name)
        command.params += operator_options()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RooflineError as error:
            _give_up(ctx, str(error))
        except BrokenPipeError:
            # The reader has had enough, and wants no message. Click would exit with 1.
            discard_output()
            ctx.exit(2)
        except OSError as error:
            # Such as a full disk. Exit code 1 would mean that a fault was found.
            discard_output()
            _give_up(ctx, f"Input or output failed ({error}). Check where it is sent, and the free space there.")
        except (KeyboardInterrupt, click.Abort):
            # Click would exit with 1, which here means that a fault was found.
            ctx.exit(130)


def _give_up(ctx: click.Context, message: str) -> None:
    from roofline_mcp.engines.secrets import is_own_word

    with one_call(is_own_word):
        click.echo(printable(redact_known(message)), err=True)
    ctx.exit(2)


def _subcommand(name: str) -> click.Command:
    if name == "demo":
        return click.Command(name, callback=_demo, help="Show the whole loop on a bundled stand-in backend, offline.")
    if name == "tap":
        from roofline_mcp.cli.tap import tap_command

        return tap_command()
    if name in ("approve", "plans", "init"):
        from roofline_mcp.cli import restart_commands

        # A copy, since the operator's options are added to it.
        command: click.Command = copy.deepcopy(getattr(restart_commands, name))
        return command
    from roofline_mcp.cli import tool_commands

    return tool_commands.call_command() if name == "call" else tool_commands.tool_command(_TOOL_OF_SUBCOMMAND[name])


def _demo() -> None:
    from roofline_mcp.demo.stage import stand_in
    from roofline_mcp.demo.story import play

    gc.enable()
    sys.exit(0 if play(stand_in()) else 1)


def _serve() -> None:
    if click.get_current_context().invoked_subcommand:
        return
    caller = caller_from_options()
    if os.isatty(0):
        click.echo("Serving MCP on stdio. For the command line, see `roofline-mcp --help`.", err=True)
    import anyio

    from roofline_mcp.server.app import make_server, serve_stdio

    server = make_server(caller)
    gc.freeze()
    gc.enable()
    # The thread that reads stdin cannot be interrupted, so KeyboardInterrupt would hang.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        anyio.run(serve_stdio, server)
    except* BrokenPipeError:
        sys.stderr.flush()
        os._exit(0)


program = _Program(
    callback=_serve,
    invoke_without_command=True,
    params=operator_options(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    help=f"Set up and verify tool calling on {BEST_KNOWN_ENGINES}. With no subcommand, serve MCP on stdio.",
    epilog="Exit 0: fine. 1: a fault was found or a restart failed. 2: could not tell.",
)
click.version_option(__version__, prog_name="roofline-mcp")(program)
