"""Telling the routine lines of a log from those that describe a failure."""

import re

_LOG_LINE = re.compile(
    r"\s{0,40}(?:\[?(?:INFO|DEBUG|WARNING|WARN|ERROR|CRITICAL|TRACE|GIN)\b"
    r"|\[?\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:|\[?\d\d:\d\d:\d\d"
    r"|time=\d|(?:srv|slot|main|load|print_info|(?:llama|ggml|common|load)_\w{1,40})(?::| {1,20}\w{1,40}:)"
    r'|File "[^"]{1,300}", line \d|Traceback \(|at \S{1,200} \(|[\^~]{4})'
)
_FAILURE = re.compile(r"ERROR|CRITICAL|Error\b|Exception\b|\berror\b|\" [45]\d\d |\| [45]\d\d \|| [45]\d\d$")


def without_routine(text: str) -> str:
    """The text less the log lines that tell of no failure."""
    return "\n".join(line for line in text.split("\n") if not _LOG_LINE.match(line) or _tells_of_failure(line))


def _tells_of_failure(log_line: str) -> bool:
    return bool(_FAILURE.search(log_line)) and 'File "' not in log_line
