"""Detection against the real engines, the real Hub and a real GGUF file."""

import httpx
import pytest
from huggingface_hub import constants

from roofline_mcp.catalog.families import families
from roofline_mcp.engines.identify import identify
from roofline_mcp.models.detect import detect
from roofline_mcp.models.study import study_rendering, with_server
from roofline_mcp.policy import Endpoint
from roofline_mcp.wire.client import Http
from tests.real.engines.lab import OLLAMA_MODEL
from tests.real.engines.model import MODEL, chat_template, model_gguf

pytestmark = pytest.mark.anyio
BUILT_INTO_OLLAMA = [family for family in families() if "ollama" in family.advice]


async def test_each_engines_own_prompts_give_the_format(healthy):
    async with Http(Endpoint(healthy.url)) as http:
        study = await with_server(await identify(http, None), study_rendering)
    assert (study.calls.call_format, study.calls.shows_tools, study.calls.keeps_results) == ("hermes", True, True)
    assert study.thinking.style is None


async def test_a_real_gguf_file_gives_the_models_template():
    found = await detect(str(model_gguf()))
    assert (found.template.text, found.quantization.name, found.warnings) == (chat_template(), "Q8_0", ())


async def test_a_hub_id_fetches_no_weights(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    found = await detect(MODEL)
    assert (found.source, found.family, found.confidence) == ("hub", "granite-4", "documented")
    assert sum(path.stat().st_size for path in tmp_path.glob("*/blobs/*")) < 100_000


@pytest.mark.slow
async def test_the_renderers_that_the_catalog_names_for_ollama_write_each_familys_format(lab):
    written = {}
    with lab.ollama(None) as ollama:
        for family in BUILT_INTO_OLLAMA:
            advice = family.advice["ollama"]
            model = {"model": family.id, "from": OLLAMA_MODEL, "renderer": advice.renderer, "parser": advice.parser}
            httpx.post(f"{ollama.url}/api/create", json=model, trust_env=False, timeout=120).raise_for_status()
            async with Http(Endpoint(ollama.url)) as http:
                server = await identify(http, family.id)
                study = await with_server(server, study_rendering)
            written[family.id] = server.facts.template_supports_tools, study.calls.call_format
    assert written == {family.id: (True, family.call_format) for family in BUILT_INTO_OLLAMA}
