"""How two runs of the same checks differ: through a proxy and without, or before a restart and after."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from roofline_mcp.vocabulary import CheckStatus

Statuses = Mapping[str, CheckStatus]


@dataclass(frozen=True)
class Comparison:
    """Names of checks, in the order of the second run. A check that the first did not have is in none."""

    # They passed, and fail or warn in the second run.
    broken: list[str]
    newly_warning: list[str]
    # They had a warning, and fail.
    worsened: list[str]
    still_failing: list[str]
    # They failed, or were skipped since one that they build on failed, and pass.
    mended: list[str]
    # They failed, and do anything but fail.
    no_longer_failing: list[str]


def compare(first: Statuses, second: Statuses) -> Comparison:
    def going(old: Container[str], new: Container[str]) -> list[str]:
        return [name for name, status in second.items() if first.get(name, "") in old and status in new]

    return Comparison(
        broken=going({"pass"}, {"fail"}),
        newly_warning=going({"pass"}, {"warn"}),
        worsened=going({"warn"}, {"fail"}),
        still_failing=going({"fail"}, {"fail"}),
        mended=going({"fail", "skip"}, {"pass"}),
        no_longer_failing=going({"fail"}, {"pass", "warn", "skip"}),
    )
