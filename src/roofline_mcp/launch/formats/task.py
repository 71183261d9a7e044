"""YAML that holds shell text for another machine to run: SkyPilot's `run`, dstack's `commands`, a Procfile's `web`."""

from roofline_mcp.launch.invocation import Document, Invocation
from roofline_mcp.launch.shell.script import commands_by_choice
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.traced import join
from roofline_mcp.launch.words import assignments
from roofline_mcp.launch.yaml_nodes import first_document

SCRIPT_KEYS = ("run", "commands", "web")


def read(document: Document, sources: Sources) -> list[Invocation]:
    root = first_document(document.text)
    variables = root["envs"] or root["env"]
    environ = assignments(item.value for item in variables.items)
    environ |= {name: value.value for name, (_, value) in variables.entries.items() if value}
    script = join((line.value for key in SCRIPT_KEYS for line in root[key].one_or_many), "\n")
    outer = Invocation((), View("/", is_local=False), environ, from_script=True)
    return commands_by_choice(script, outer, sources, str(document.path))
