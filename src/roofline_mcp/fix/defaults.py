"""Taking out of a fix what the launch gets anyway, so that no edit or restart changes nothing."""

from collections.abc import Collection

from roofline_mcp.catalog.engine_parsers import Default
from roofline_mcp.catalog.versions import is_before
from roofline_mcp.fix.auto import is_left_to_auto
from roofline_mcp.fix.fix import Fix
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import KINDS


def without_defaults(fix: Fix, stack: Stack, spared: Collection[str]) -> Fix:
    """The settings in `spared` stay. A release that is not known is taken to have today's defaults."""
    version = None if fix.registry.fit == "unknown" else fix.registry.version or stack.engine_version
    for default in fix.registry.parsers.defaults:
        wanted = getattr(fix.settings, default.setting)
        if default.setting in spared or wanted not in default.values or not _applies(default, stack):
            continue
        is_too_old = is_before(version, default.since) if default.since else False
        if is_too_old:
            continue
        fix = fix.without(default.setting)
        if is_too_old is None and default.caveat:
            fix = fix.warning(default.caveat)
    for kind in KINDS:
        if stack.command and f"{kind}_parser" not in spared and is_left_to_auto(fix, kind, stack.command):
            fix = fix.with_parser(kind, None)
    return fix


def _applies(default: Default, stack: Stack) -> bool:
    values, family = stack.command.values if stack.command else {}, stack.detection and stack.detection.family
    is_left_out = values.get(default.setting) in (None, default.also_spelled)
    is_undone = bool(default.undone_by and values.get(default.undone_by))
    return is_left_out and not is_undone and (not default.families or family in default.families)
