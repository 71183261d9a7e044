"""The releases and builds that a report mentions, and whose each one is."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from roofline_mcp.catalog import programs
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import Role

_MOST_READ = 200
_LOOK_BEHIND = 80
_RELEASE = re.compile(
    r"(?<![\w.])(?:v?(\d{1,4}\.\d{1,3}(?:\.(?:\d{1,4}|x))?(?:\.?(?:post|rc|dev)\d{1,4}){0,2})|(?:b|build:? )(\d{4,5}))"
    r"(?!\w|\.\d|%)",
    re.IGNORECASE,
)
# What may stand between a program's name and its release.
_LINK = (
    r"[a-z']{0,8}(?:[ ,:=(/@*`-]{1,4}(?:api|server|llm|engine|openai|cli|desktop|image|version|release|is|was|has|to"
    r"|from|at|went|moved|got|itself|up(?:grad|dat)e[ds]?|[^\x00-\x7f]{1,8})){0,4}[ ,:=(/@*`-]{1,4}$"
)
# A number with no owner opens a clause, or follows a word of grammar. Any other word names what it belongs to.
_NO_OWNER = re.compile(
    r"(?:^|[.,;>→\n]|[^\x00-\x7f]|\b(?:on|in|with|to|from|since|until|and|or|but|than|at|of|before|after|while))"
    r" {0,3}(?:(?:version|release|build) )?$"
    r"|\b(?:released|stable|older|earlier|previous) (?:(?:version|release|build) )?$"
)


@dataclass(frozen=True)
class Mention:
    # Such as `0.20.1` or `b9626`.
    release: str
    of: Role
    start: int
    end: int


def find_releases(text: str, stack: Stack) -> list[Mention]:
    """In the order of the text. A number with no name in front belongs to the program whose releases look like it."""
    names = {role: re.compile(f"(?:{name}){_LINK}") for role, name in _names(stack).items()}
    latest: dict[Role, str] = {"engine": stack.engine_version or "", "client": stack.client_version or ""}
    mentions, unnamed = [], []
    for found in itertools.islice(_RELEASE.finditer(text), _MOST_READ):
        release = found[1] or f"b{found[2]}"
        before = text[max(found.start() - _LOOK_BEHIND, 0) : found.start()].lower()
        if role := next((role for role, name in names.items() if name.search(before)), None):
            mentions.append(Mention(release, role, *found.span()))
            latest[role] = latest.get(role) or release
        elif found[2] or (_NO_OWNER.search(before) and (release.count(".") > 1 or found[0][0] in "vV")):
            unnamed.append((release, found.span()))
    for release, span in unnamed:
        if role := _likeliest_owner(release, latest, names):
            mentions.append(Mention(release, role, *span))
    return sorted(mentions, key=lambda mention: mention.start)


def newest(mentions: Sequence[Mention], role: Role) -> str | None:
    return max((mention.release for mention in mentions if mention.of == role), key=order, default=None)


def order(release: str) -> tuple[int, ...]:
    """A sort key for the releases, or the builds, of one program.

    Unlike `release_order`, it orders builds, and takes a post-release for its release.
    """
    return tuple(int(number) for number in re.findall(r"\d{1,9}", release)[:3])


def _names(stack: Stack) -> dict[Role, str]:
    """For each program of the stack, a pattern for its name in lower-case text."""
    own_client = known_clients().get(stack.client or "")
    names: dict[Role, str | None] = {
        "engine": _name_of_own_engine(stack) or _name_of_other("engines", stack.other_engine),
        "client": own_client.mentioned_as if own_client else _name_of_other("clients", stack.other_client),
        "proxy": "" if " " in (stack.proxy or " ") else read_resource("diagnosis/programs")["proxies"].get(stack.proxy),
    }
    return {role: name for role, name in names.items() if name}


def _name_of_own_engine(stack: Stack) -> str:
    return known_engine(stack.engine).mentioned_as if stack.engine else ""


def _name_of_other(table: programs.Table, title: str | None) -> str:
    if not title:
        return ""
    spelt = r"\b" + "[-_ ]?".join(map(re.escape, re.split("[-_ ]", title.lower())))
    program = programs.titled(table, title)
    return f"{program.pattern}|{spelt}" if program else spelt


def _likeliest_owner(release: str, known: Mapping[Role, str], roles: Collection[Role]) -> Role | None:
    if release.startswith("b"):
        # Only an engine is known by its builds, and not one that has been given a release.
        return None if "." in known["engine"] else "engine"
    numbers = order(release)
    distances = {
        role: abs(theirs[1] - numbers[1])
        for role, other in known.items()
        if len(theirs := order(other)) > 1 and theirs[0] == numbers[0]
    }
    if distances:
        return min(distances, key=distances.__getitem__)
    # Engines number their releases from 0 or 1. With both programs in doubt, such a number is nobody's.
    is_an_engines = numbers[0] <= 1
    owners = [role for role in roles if not known.get(role) and (is_an_engines or role != "engine")]
    return owners[0] if len(owners) == 1 else None
