"""An engine's flags with their values, as a report keeps them for a later comparison."""

from collections.abc import Sequence

from roofline_mcp.engines.arguments import scan
from roofline_mcp.engines.programs import find_program
from roofline_mcp.engines.secrets import gives_a_secret
from roofline_mcp.hashes import sha256_of
from roofline_mcp.text import REDACTED, encodable, redact

# Where a server listens does not change its answers, and the model is compared by itself.
LEFT_OUT = ("host", "port", "address", "model")
SWITCHED_ON = "set"
_LONGEST_VALUE = 200


def launch_flags(argv: Sequence[str]) -> dict[str, str] | None:
    """Each flag in its usual spelling, with no key. None if the words start no engine."""
    argv = [encodable(word) for word in argv]
    program = find_program(argv) if argv else None
    if program is None:
        return None
    flags: dict[str, list[str]] = {}
    for found in scan(program, argv):
        if found.option and found.option.name in LEFT_OUT:
            continue
        name = found.option.flag if found.option and found.value is not False else found.flag.replace("_", "-")
        words = [str(found.value)] if found.joined else argv[found.start + 1 : found.end]
        flags.setdefault(redact(name), []).extend([REDACTED] if gives_a_secret(found) else words)
    return {name: _bounded(redact(" ".join(words))) or SWITCHED_ON for name, words in flags.items()}


def _bounded(value: str) -> str:
    """A long value, such as a whole template, is known by its hash."""
    return value if len(value) <= _LONGEST_VALUE else sha256_of(value)
