"""llama-swap's config: each model's `cmd`, with its macros."""

import re
from collections.abc import Mapping

from roofline_mcp.launch.invocation import Document, Invocation
from roofline_mcp.launch.sources import Sources
from roofline_mcp.launch.traced import Traced, plain
from roofline_mcp.launch.variables import unset
from roofline_mcp.launch.words import assignments, split_words, with_forward_slashes
from roofline_mcp.launch.yaml_nodes import Node, first_document


def read(document: Document, sources: Sources) -> list[Invocation]:
    root = first_document(document.text)
    invocations = []
    for name, (_, model) in root["models"].entries.items():
        macros = {"MODEL_ID": plain(name)} | _macros(root) | _macros(model)
        invocations.append(
            Invocation(
                split_words(with_forward_slashes(_expand(model["cmd"].value, macros, sources))),
                document.view,
                assignments(_expand(entry.value, macros, sources) for entry in model["env"].items),
                (name, *(alias.text for alias in model["aliases"].items)),
            )
        )
    return invocations


def _macros(owner: Node) -> dict[str, Traced]:
    return {name: value.value for name, (_, value) in owner["macros"].entries.items()}


def _expand(text: Traced, macros: Mapping[str, Traced], sources: Sources) -> Traced:
    def expansion(found: re.Match[str], reference: Traced) -> Traced:
        if not found[1]:
            return Traced()
        if found[1] not in macros:
            return unset(reference, found[1].removeprefix("env."))
        sources.count_step()
        others = {name: value for name, value in macros.items() if name != found[1]}
        return _expand(macros[found[1]], others, sources).through(reference)

    return text.sub(r"(?m)^[ \t]*#.*|\$\{([\w.-]+)\}", expansion)
