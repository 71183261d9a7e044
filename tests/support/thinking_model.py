"""The stand-in's model folder, with a chat template that thinks."""

from roofline_mcp.demo.scripted_model import MODEL_FOLDER

_TURN_START = "<|turn|>{{ message.role }}\n"
_PAST_THOUGHT = "{% if message.reasoning_content %}<think>\n{{ message.reasoning_content }}\n</think>\n\n{% endif %}"
_SKIP_THINKING = "{% if SWITCH is defined and not SWITCH %}<think>\n\n</think>\n\n{% endif %}"


def thinking_model(folder, switch="enable_thinking"):
    """Fill `folder`. With no `switch`, the prompt always ends inside the thinking block."""
    template = (MODEL_FOLDER / "chat_template.jinja").read_text()
    assert _TURN_START in template
    ending = _SKIP_THINKING.replace("SWITCH", switch) if switch else "<think>\n"
    template = template.replace(_TURN_START, _TURN_START + _PAST_THOUGHT + "\n")
    folder.mkdir(parents=True)
    (folder / "chat_template.jinja").write_text(f"{template}{{% if add_generation_prompt %}}{ending}{{% endif %}}")
    (folder / "config.json").write_text((MODEL_FOLDER / "config.json").read_text())
    return folder
