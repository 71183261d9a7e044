"""The interface as a program sees it. `python -m tests.released.interface` prints a release's snapshot."""

import json

import click

from roofline_mcp.cli.app import program
from tests.support.stdio import StdioServer

_MANAGED = '[backends.one]\nurl = "127.0.0.1:1"\nmanager = "command"\nrestart_command = ["true"]\n'


def command_line():
    """By subcommand: each option's spellings, and each argument's position, with whether it is required."""
    context = click.Context(program)
    commands = {"": program} | {name: program.get_command(context, name) for name in program.list_commands(context)}
    return {name: _parameters(command) for name, command in commands.items()}


def _parameters(command):
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    found = {f"argument {position}": {"required": each.required} for position, each in enumerate(arguments, 1)}
    for option in options:
        for spelling in (*option.opts, *option.secondary_opts):
            found[spelling] = {"required": option.required, "is_flag": option.is_flag}
    return found


def over_mcp(folder):
    (folder / "config.toml").write_text(_MANAGED)
    with StdioServer(env={"ROOFLINE_CONFIG": str(folder / "config.toml")}, cwd=folder) as server:
        tools, resources, templates, prompts = (
            server.request(f"{kind}/list") for kind in ("tools", "resources", "resources/templates", "prompts")
        )
    return {
        "tools": {
            tool["name"]: {part: tool[part] for part in ("inputSchema", "outputSchema", "annotations")}
            for tool in tools["tools"]
        },
        "resources": {page["uri"]: page["mimeType"] for page in resources["resources"]},
        "templates": {page["uriTemplate"]: page["mimeType"] for page in templates["resourceTemplates"]},
        "prompts": {
            prompt["name"]: {argument["name"]: {"required": argument["required"]} for argument in prompt["arguments"]}
            for prompt in prompts["prompts"]
        },
    }


def snapshot(folder):
    return {**over_mcp(folder), "command_line": command_line()}


if __name__ == "__main__":
    import tempfile
    from pathlib import Path

    with tempfile.TemporaryDirectory() as name:
        print(json.dumps(snapshot(Path(name)), indent=1))
