"""YAML's syntax tree, from libyaml's events. An edit is read back several times, and pure Python is too slow."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any, Literal

_NULL = re.compile(r"|~|null|Null|NULL")
_DEEPEST = 200


@dataclass(eq=False)
class Raw:
    """An alias is the very node of its anchor."""

    # None for a null.
    kind: Literal["scalar", "sequence", "mapping"] | None = None
    start: int = 0
    end: int = 0
    column: int = 0
    tag: str = ""
    text: str = ""
    # A scalar's quote or block indicator.
    style: str = ""
    is_flow: bool = False
    # A list's items, or a mapping's keys and values in turn.
    children: list["Raw"] = field(default_factory=list)


NOTHING = Raw()


@functools.lru_cache(maxsize=2)
def compose(text: str) -> list[Raw]:
    """The root of each document. Callers must not change them.

    Raises:
        YAMLError: the text is not valid YAML.
        RecursionError: it is nested too deeply.
    """
    import yaml

    stream = Raw()
    open_nodes = [stream]
    anchors: dict[str, Raw] = {}
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        mark: Any = event.end_mark
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise yaml.MarkedYAMLError(problem="an alias has no anchor", problem_mark=mark)
            open_nodes[-1].children.append(anchors[event.anchor])
        elif isinstance(event, yaml.NodeEvent):
            node = _node(event)
            open_nodes[-1].children.append(node)
            if event.anchor:
                anchors[event.anchor] = node
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append(node)
            if len(open_nodes[1:]) > _DEEPEST:
                raise RecursionError
        elif isinstance(event, yaml.CollectionEndEvent):
            open_nodes.pop().end = mark.index
    return stream.children


def _node(event: Any) -> Raw:
    node = Raw(None, event.start_mark.index, event.end_mark.index, event.start_mark.column, event.tag or "")
    if not hasattr(event, "value"):
        node.kind = "mapping" if type(event).__name__ == "MappingStartEvent" else "sequence"
        node.is_flow = bool(event.flow_style)
    elif event.style or event.tag or not _NULL.fullmatch(event.value):
        node.kind, node.text, node.style = "scalar", event.value, event.style or ""
    return node
