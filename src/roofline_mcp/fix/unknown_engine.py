"""What can be said to the user of an engine that has no file: the model's formats, and nobody's flags."""

from roofline_mcp.catalog import formats
from roofline_mcp.fix.blanks import usual_names
from roofline_mcp.models.detection import Detection


def in_plain_words(model: Detection) -> str:
    """Whole sentences on the parsers to look for in the engine's own help."""
    if model.shows_tools is False:
        return f"The template of {model.model} never shows tools, so no parser will help until it is replaced."
    if not model.call_format:
        return "Give `model` as the model's folder or Hugging Face id, to learn which call format it must read."
    words = f"Set its tool parser to the one for {_described(formats.call_format(model.call_format))}."
    if model.reasoning:
        words += f" Set its reasoning parser to the one for {_described(formats.reasoning_style(model.reasoning))}."
    return f"{words} Its own help says whether that can be set, and how."


def _described(markup: formats.Markup) -> str:
    names = usual_names(markup)
    return f"{markup.title}, usually called {names}" if names else markup.title
