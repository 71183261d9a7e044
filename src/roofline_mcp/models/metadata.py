"""Reading `Metadata` out of config files and GGUF headers, wherever those came from."""

from collections.abc import Mapping
from typing import Any

from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.json_values import at, count_at, list_at, text_at
from roofline_mcp.models import lineage, quantization
from roofline_mcp.models.detection import ChatTemplate, Metadata, Source
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Engine

# Templates join these to text, so they need some value.
_DEFAULT_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
_TOOL_TEMPLATE = "tool_use"
_MOST_TOKENS = 5000
_LONGEST_TOKEN = 100


def from_configs(source: Source, name: str, config: Mapping[str, Any], tokenizer: Mapping[str, Any]) -> Metadata:
    """From config.json and tokenizer_config.json, but for the template."""
    added, described = at(tokenizer, "added_tokens_decoder"), at(tokenizer, "response_template")
    tokens = map(_token_text, added.values() if isinstance(added, dict) else ())
    own_names = (text_at(config, "_name_or_path"), text_at(config, "base_model_name_or_path"))
    contexts = (count_at(config, *place, "max_position_embeddings") for place in ((), ("text_config",)))
    return Metadata(
        source,
        (name, *filter(None, own_names)),
        architecture=text_at(config, "architectures", 0) or text_at(config, "model_type"),
        context_tokens=next(filter(None, contexts), None),
        quantization=quantization.from_config(config),
        kv_cache_type=quantization.cache_type_in_config(config),
        response_template=described if isinstance(described, dict) else None,
        special_tokens=tuple(filter(None, tokens))[:_MOST_TOKENS],
        named_parsers=_named_parsers(tokenizer) if tokenizer else None,
    )


def _named_parsers(tokenizer: Mapping[str, Any]) -> dict[Engine, str]:
    options = ((engine.name, engine.options.get("tool_parser")) for engine in known_engines())
    keys = {engine: option.key for engine, option in options if option and option.is_the_models}
    return {engine: excerpt(name, _LONGEST_TOKEN) for engine, key in keys.items() if (name := text_at(tokenizer, *key))}


def from_gguf(name: str, values: Mapping[str, Any], warnings: tuple[str, ...]) -> Metadata:
    architecture = text_at(values, "general.architecture")
    own_names = (text_at(values, key) for key in ("general.name", "general.base_model.0.name"))
    text = text_at(values, f"tokenizer.chat_template.{_TOOL_TEMPLATE}") or text_at(values, "tokenizer.chat_template")
    return Metadata(
        "gguf",
        (name, *filter(None, own_names)),
        template=chat_template(text, "the GGUF header") if text else None,
        architecture=architecture,
        context_tokens=count_at(values, f"{architecture}.context_length"),
        quantization=quantization.from_gguf(values.get("general.file_type")),
        warnings=warnings,
        repositories=lineage.in_gguf(name, values),
    )


def chat_template(
    text: str, origin: str, tokenizer: Mapping[str, Any] | None = None, listed_as: str | None = None
) -> ChatTemplate:
    named = {key: _token_text(value) for key, value in (tokenizer or {}).items() if key.endswith("_token")}
    tokens = _DEFAULT_TOKENS | {key: value for key, value in list(named.items())[:100] if value}
    return ChatTemplate(text.removeprefix("\ufeff").replace("\r\n", "\n"), origin, tokens, listed_as)


def template_in(document: Mapping[str, Any], origin: str, tokenizer: Mapping[str, Any]) -> ChatTemplate | None:
    """The one template in a JSON file, or from a list of named ones the one that requests with tools get."""
    value = document.get("chat_template")
    if isinstance(value, str):
        return chat_template(value, origin, tokenizer) if value.strip() else None
    entries = list_at(document, "chat_template")
    listed = value if isinstance(value, dict) else {text_at(entry, "name"): at(entry, "template") for entry in entries}
    texts = {name: text for name, text in listed.items() if isinstance(text, str)}
    if not texts:
        return None
    first = next(iter(texts))
    name = next((name for name in (_TOOL_TEMPLATE, "default") if name in texts), first)
    if name == first:
        return chat_template(texts[name], origin, tokenizer)
    return chat_template(texts[name], f"the `{name}` template in {origin}", tokenizer, name)


def _token_text(token: Any) -> str | None:
    text = token if isinstance(token, str) else text_at(token, "content")
    return text if text and len(text) <= _LONGEST_TOKEN else None
