"""What is known of how a model writes tool calls and thinking."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from roofline_mcp.catalog.families import Doubt
from roofline_mcp.vocabulary import Basis, Engine

# Where the facts came from. "name" means that no file or server was seen.
Source = Literal["folder", "file", "gguf", "hub", "server", "name"]
# Values for `chat_template_kwargs`.
TemplateKwargs = Mapping[str, bool | str | int]


@dataclass(frozen=True)
class ChatTemplate:
    """Untrusted Jinja source, with the token variables that an engine passes to it. It never goes into a result."""

    text: str = field(repr=False)
    # Where it was found, such as `chat_template.jinja`.
    origin: str = "the chat template"
    tokens: Mapping[str, str | int] = field(default_factory=dict, repr=False)
    # Its name in a list of templates whose first entry is another one.
    listed_as: str | None = None
    # Render it as llama.cpp's own Jinja would, which takes some things that Python's refuses.
    is_lenient: bool = False


@dataclass(frozen=True)
class Quantization:
    name: str
    # Bits a weight, where the name or the config tells.
    bits: int | None = None


@dataclass(frozen=True)
class Picked:
    """The tool parser that an engine takes from a model's files. Its name is untrusted, and None if it finds none."""

    name: str | None
    # A key of the files names it. Otherwise the engine goes by the template or the tokens.
    is_named: bool = False


@dataclass(frozen=True)
class Metadata:
    """What a model's files or its server say of it. All of its text is untrusted."""

    source: Source
    # What the model is called, the most telling first.
    names: tuple[str, ...]
    template: ChatTemplate | None = None
    template_is_override: bool = False
    architecture: str | None = None
    context_tokens: int | None = None
    quantization: Quantization | None = None
    kv_cache_type: str | None = None
    response_template: Mapping[str, Any] | None = None
    # It comes with a tokenizer that writes prompts itself, and that the engines then prefer to a template.
    has_encoder: bool = False
    special_tokens: tuple[str, ...] = ()
    # The tool parsers that the tokenizer's config names. None where that was not seen.
    named_parsers: Mapping[Engine, str] | None = None
    warnings: tuple[str, ...] = ()
    # These two are as in `Detection`.
    own_template: ChatTemplate | None = None
    repositories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Detection:
    """What is known of how a model writes calls and thinking.

    None means unknown, except that `call_format` and `reasoning` are also None when the model has none.
    """

    # The model's name, bounded and printable.
    model: str
    source: Source
    confidence: Basis = "unknown"
    # Ids in catalog.families and catalog.formats.
    family: str | None = None
    call_format: str | None = None
    reasoning: str | None = None

    shows_tools: bool | None = None
    # Whether past calls, and their results, reach the prompt.
    keeps_calls: bool | None = None
    keeps_results: bool | None = None
    parallel_calls: bool | None = None
    # The template fails on tools in OpenAI's shape. SGLang then passes them flat; vLLM does not.
    needs_flat_tools: bool = False
    # An excerpt of the error that the template raises on a tool turn.
    history_error: str | None = None
    # A sentence on why the template could not be rendered at all.
    template_error: str | None = None

    # Whether the prompt of a plain request ends inside the thinking block, so that replies have no opening marker.
    opens_thinking: bool | None = None
    thinks_by_default: bool | None = None
    # What turns thinking off, and what turns it on. None when the template has no such switch.
    thinking_switch: TemplateKwargs | None = None
    thinking_on_switch: TemplateKwargs | None = None
    # The template does not settle whether the model thinks: it only keeps past thinking, or disagrees with the name.
    reasoning_is_guess: bool = False
    # What neither its name nor its template settles. No launch is changed on such a guess.
    doubt: Doubt | None = None
    # What it is, such as "a reranker", if it is not a model to chat with.
    other_purpose: str | None = None

    architecture: str | None = None
    context_tokens: int | None = None
    quantization: Quantization | None = None
    # The tokenizer config describes the model's output, which both engines can build a parser from.
    response_template: Mapping[str, Any] | None = field(default=None, repr=False)

    evidence: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    template: ChatTemplate | None = field(default=None, repr=False)
    # The template was given in the launch command, so the model's own is not in use.
    template_is_override: bool = False
    # The one in the model's files, where `template` came from a launch or a server. The two may be the same.
    own_template: ChatTemplate | None = field(default=None, repr=False)
    # The ids of the Hugging Face repositories that hold this same model, the original first.
    repositories: tuple[str, ...] = ()
    # Neither its name nor its architecture, with its template, says that it is of `family`.
    only_resembles_family: bool = False
    # It is named for its family, but the template is not that family's, as when a fine-tune brings its own.
    template_is_foreign: bool = False
    # The tokenizer's added tokens, where its config lists them.
    special_tokens: tuple[str, ...] = field(default=(), repr=False)
    # The SHA-256 of a server's prompts for the marked conversations, less any date. It stands in for a hidden template.
    prompt_hash: str | None = None
    # For the engines that take their tool parser from the model's files, where those were seen.
    picked: Mapping[Engine, Picked] = field(default_factory=dict)


def known_by_output(call_format: str | None, reasoning: str | None) -> Detection:
    """A model of which we know only what it wrote."""
    confidence: Basis = "inferred" if call_format or reasoning else "unknown"
    return Detection("the model", "name", confidence, call_format=call_format, reasoning=reasoning)
