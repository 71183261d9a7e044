"""The log, which goes to stderr alone: stdout carries MCP or a result."""

import functools
import sys
from typing import Any

from roofline_mcp.text import redact


@functools.cache
def logger() -> Any:
    # Imported on first use, as most runs log nothing.
    import structlog

    return structlog.wrap_logger(
        _Stderr(),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
        ],
    )


class _Stderr:
    def write_line(self, line: str) -> None:
        print(redact(line), file=sys.stderr, flush=True)

    debug = info = warning = error = exception = write_line
