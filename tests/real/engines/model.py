"""The real models: the smallest we know that calls tools reliably, and for slow tests one that thinks."""

import sys
from pathlib import Path

import jinja2

from tests.real.engines.install import INSIDE, cached, python_env, run
from tests.real.engines.programs import mlx_lm_python

MODEL = "ibm-granite/granite-4.0-350m"
THINKING_MODEL = "HuggingFaceTB/SmolLM3-3B"
# Edits for `edited_template`.
DROP_TOOL_RESULTS = ("elif message.role == 'tool'", "elif false")
_OLLAMA_TEMPLATE = """\
<|start_of_role|>system<|end_of_role|>{{ .System }}{{ if and .System .Tools }}

{{ end }}{{ if .Tools }}INSTRUCTIONS{{ end }}<|end_of_text|>
{{ range .Messages }}{{ if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ else if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|end_of_text|>
{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>"""


def hub_cache(model: str = MODEL) -> Path:
    """A Hugging Face cache that holds the model, for `HF_HUB_CACHE`."""
    download = "import sys, huggingface_hub as hub; hub.snapshot_download(sys.argv[1], cache_dir=sys.argv[2])"
    return cached("hub", model, lambda folder: run([sys.executable, "-c", download, model, folder], "Hugging Face"))


def model_folder(model: str = MODEL) -> Path:
    return next(hub_cache(model).glob("models--*/snapshots/*"))


def model_gguf() -> Path:
    return _gguf(MODEL, "Q8_0", "1 GB of free disk")


def thinking_model_gguf() -> Path:
    """It takes a download of 6 GB, and `fast_llama_server_program` to run."""
    return _gguf(THINKING_MODEL, "Q4_0", "2 GB of free disk and 6 GB of memory")


def mlx_model() -> Path:
    """The model's tokenizer and template over one tiny layer, since MLX is too slow for real weights on a CPU."""

    def build(folder: Path) -> None:
        run([mlx_lm_python(), INSIDE / "make_mlx_model.py", model_folder(), folder / name], "20 MB of free disk")

    name = MODEL.partition("/")[2]
    return cached("mlx-model", name, build) / name


def _gguf(model: str, quantization: str, needs: str) -> Path:
    name = f"{model.partition('/')[2]}-{quantization}.gguf"

    def build(folder: Path) -> None:
        folder.mkdir()
        python = python_env("gguf", "gguf==0.19.0") / "python"
        run([python, INSIDE / "make_gguf.py", model_folder(model), folder / name], needs)

    return cached("model", name, build) / name


def chat_template() -> str:
    return (model_folder() / "chat_template.jinja").read_text(encoding="utf-8")


def edited_template(folder: Path, old: str, new: str) -> str:
    """The path of a copy of the model's template with one fault in it."""
    assert old in chat_template()
    path = folder / "edited.jinja"
    path.write_text(chat_template().replace(old, new), encoding="utf-8")
    return str(path)


def edited_gguf(folder: Path, old: str, new: str) -> str:
    """The path of a copy of the model whose own template has one fault in it."""
    path, template = folder / "models" / model_gguf().name, Path(edited_template(folder, old, new))
    path.parent.mkdir()
    copy = [python_env("gguf", "gguf==0.19.0") / "python", "-m", "gguf.scripts.gguf_new_metadata", model_gguf(), path]
    run([*copy, "--chat-template", template.read_text(encoding="utf-8")], "400 MB of free disk")
    template.unlink()
    return str(path)


def ollama_template() -> str:
    """A Go template that writes the prompt that the model's Jinja template does. Ollama reads only Go templates.

    The instructions around the tools are the model's own, so they are taken from its files.
    """
    jinja = jinja2.Environment()
    jinja.filters["tojson"] = str
    prompt = jinja.from_string(chat_template()).render(messages=[{"role": "user", "content": "?"}], tools=["TOOLS"])
    system = prompt.partition("<|end_of_role|>")[2].partition("<|end_of_text|>")[0]
    instructions = system.replace("\nTOOLS\n", "{{ range .Tools }}\n{{ json . }}{{ end }}\n")
    return _OLLAMA_TEMPLATE.replace("INSTRUCTIONS", instructions)
