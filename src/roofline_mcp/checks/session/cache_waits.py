"""Telling a missed cache from the waits alone, for a server that does not count its cached tokens."""

import statistics
from collections.abc import Sequence

from roofline_mcp.checks.session.cache_reuse import Reuse

_FEWEST_TURNS = 4
# Only a turn that adds little to its prompt would be quick with a cache.
_MOST_NEW = 0.35
_LEAST_GROWTH, _LEAST_CORRELATION, _SHORTEST_WAIT_S = 1.3, 0.9, 0.25
# Of a wait, the least that must go with the size of the prompt.
_LEAST_EXPLAINED = 0.6
# Of the time for a token of the first prompt, which no cache held, the least that a later one must take.
_LEAST_OF_COLD = 0.5


def read_whole(reuses: Sequence[Reuse]) -> bool:
    """Whether the wait clearly grows with the whole prompt, over turns that only add to theirs."""
    timed = [reuse for reuse in reuses if reuse.wait_s and reuse.earlier_tokens > reuse.tokens * (1 - _MOST_NEW) > 0]
    sizes, waits = [reuse.tokens for reuse in timed], [reuse.wait_s or 0 for reuse in timed]
    if len(timed) < _FEWEST_TURNS or max(sizes) < min(sizes) * _LEAST_GROWTH or len(set(waits)) == 1:
        return False
    rate = sum(waits) / sum(sizes)
    # With a cache the wait grows too, since each new token attends to all before it, but it stays far below this.
    first = reuses[0]
    cold_rate = (first.earlier_wait_s or 0) / max(first.earlier_tokens, 1)
    return (
        statistics.median(waits) >= _SHORTEST_WAIT_S
        and statistics.correlation(sizes, waits) >= _LEAST_CORRELATION
        and statistics.linear_regression(sizes, waits).slope >= rate * _LEAST_EXPLAINED
        and rate >= cold_rate * _LEAST_OF_COLD
    )
