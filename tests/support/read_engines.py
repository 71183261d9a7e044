"""Stand-ins for the engines that we only read. Each route answers as the engine's source or docs say."""

from dataclasses import dataclass, field

from roofline_mcp.json_values import at
from tests.support.harness import gateway
from tests.support.twists import FAULTS

_NOT_FOUND = 404, {"detail": "Not Found"}


@dataclass
class ReadEngine:
    """Chat goes to a toy model that writes Hermes JSON, and any other path to `routes`."""

    routes: dict
    fault: str | None = None
    # LM Studio's answer to every other path.
    answers_anything: bool = False
    # The `model` of each request that could load one.
    asked_for: set = field(default_factory=set)

    def __post_init__(self):
        self._chat = gateway(FAULTS[self.fault].twist if self.fault else None, shows="usage")

    def answer(self, path, body):
        if isinstance(body, dict) and "model" in body:
            self.asked_for.add(body["model"])
        if path == "/v1/chat/completions" and "messages" not in body:
            return 422, {"detail": [{"type": "missing", "loc": ["body", "messages"]}]}
        if path == "/v1/chat/completions":
            return self._chat.answer(path, {**body, "model": "some-model"})
        if path in self.routes:
            return self.routes[path] if isinstance(self.routes[path], tuple) else (200, self.routes[path])
        if self.answers_anything:
            return 200, [f'{{"error":"Unexpected endpoint or method. (GET {path})"}}']
        return _NOT_FOUND


def listing(owner, *names):
    return {"object": "list", "data": [{"id": name, "object": "model", "owned_by": owner} for name in names]}


def lmstudio(*, loaded=True, has_newer_route=True, fault=None):
    """With loading on demand, which lists what is on disk. Source: 1_developer/2_rest/list.md and endpoints.mdx."""
    instance = {"id": "qwen2.5-7b-instruct", "config": {"context_length": 4096, "parallel": 4}}
    models = [
        {"type": "llm", "key": "deepseek-r1", "loaded_instances": []},
        {
            "type": "embedding",
            "key": "nomic",
            "loaded_instances": [{"id": "nomic", "config": {"context_length": 2048}}],
        },
        {"type": "llm", "key": "qwen2.5-7b-instruct", "loaded_instances": [instance] if loaded else []},
    ]
    models = [{**each, "max_context_length": 131072, "quantization": {"name": "Q8_0"}} for each in models]
    older = [
        {"id": each["key"], "type": each["type"].replace("embedding", "embeddings"), "quantization": "Q8_0"}
        | {"state": "loaded" if each["loaded_instances"] else "not-loaded", "max_context_length": 131072}
        | {"loaded_context_length": at(each, "loaded_instances", 0, "config", "context_length")}
        for each in models
    ]
    routes = {"/v1/models": listing("organization_owner", *(each["key"] for each in models))}
    routes["/api/v0/models"] = {"object": "list", "data": older}
    routes |= {"/api/v1/models": {"models": models}} if has_newer_route else {}
    return ReadEngine(routes, fault, answers_anything=True)


def tabbyapi(template, *, loaded=True, fault=None):
    """As an admin key sees it. Source: endpoints/core/router.py."""
    parameters = {"max_seq_len": 32768, "cache_mode": "Q4", "max_batch_size": 4, "prompt_template_content": template}
    props = {"total_slots": 4, "chat_template": template, "default_generation_settings": {"n_ctx": 32768}}
    routes = {"/v1/model": {"id": "my-exl3", "owned_by": "tabbyAPI", "parameters": parameters}, "/props": props}
    if not loaded:
        routes = dict.fromkeys(routes, (503, {"detail": "No models are currently loaded."}))
    return ReadEngine({"/v1/models": listing("tabbyAPI", "another-exl3", "my-exl3"), **routes}, fault)


def tensorrt_llm(fault=None):
    routes = {"/v1/models": listing("tensorrt_llm", "Qwen2.5-7B-Instruct"), "/version": {"version": "1.3.0rc23"}}
    return ReadEngine(routes, fault)


def lmdeploy(fault=None):
    return ReadEngine({"/v1/models": listing("lmdeploy", "Qwen2.5-7B-Instruct")}, fault)


def unrecognised(fault=None):
    return ReadEngine({"/v1/models": listing("koboldcpp", "Qwen2.5-7B-Instruct")}, fault)
