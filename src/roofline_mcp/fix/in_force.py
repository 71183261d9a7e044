"""The part of a fix that a launch does not have yet."""

from roofline_mcp.engines.flags import ParserSettings, settings_in_words, wanted_options
from roofline_mcp.fix.fix import Fix
from roofline_mcp.recording.recording import Stack


def words_not_in_force(fix: Fix, stack: Stack) -> str:
    """All that the fix sets where the command is not known, or may not be what runs."""
    command = stack.command
    if command is None or stack.command_may_be_stale:
        return fix.in_words
    settings = fix.all_settings
    wanted = wanted_options(fix.front, settings)
    # A stored command keeps its fields, and not its `values`.
    in_force = {name for name, value in wanted.items() if value == getattr(command, name, command.values.get(name))}
    # The tool parser and its switch are only ever named together.
    if wanted.get("auto_tool_choice") and not command.auto_tool_choice:
        in_force.discard("tool_parser")
    to_change = {name: value for name, value in vars(settings).items() if name not in in_force}
    return settings_in_words(fix.front, ParserSettings(**to_change))
