"""A worker for Dynamo's real front end, with Dynamo's own flags. A script answers each prompt in place of an engine."""

import argparse
import asyncio
import json
import os
import signal
import urllib.request
from pathlib import Path

from dynamo._core import ModelInput, ModelRuntimeConfig, ModelType, WorkerType, register_model
from dynamo.common.configuration.groups.runtime_args import DynamoRuntimeArgGroup
from dynamo.runtime import DistributedRuntime
from tokenizers import Tokenizer

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def main():
    flags = read_flags()

    async def run():
        await serve(runtime(), flags, _scripted)

    asyncio.run(run())


def read_flags(words=None):
    parser = argparse.ArgumentParser()
    DynamoRuntimeArgGroup().add_arguments(parser)
    parser.add_argument("--model")
    parser.add_argument("--served-model-name")
    parser.add_argument("--max-model-len", type=int, default=32768)
    # vLLM's own, which tells its grammars where thinking ends and takes nothing out of a reply.
    parser.add_argument("--reasoning-parser")
    return parser.parse_args(words)


def runtime():
    """As in a real worker, SIGTERM takes its models off the front end's list."""
    loop = asyncio.get_running_loop()
    started = DistributedRuntime(loop, "file", "tcp", event_plane="zmq")
    loop.add_signal_handler(signal.SIGTERM, started.shutdown)
    return started


async def serve(runtime, flags, answer, tokens_at_once=1):
    """Register the model as dynamo.vllm does, and reply to each prompt with the text that `answer` gives."""
    tokenizer = Tokenizer.from_file(f"{flags.model}/tokenizer.json")
    end_of_turn = json.loads(Path(flags.model, "config.json").read_text())["eos_token_id"]

    async def generate(request):
        text = await asyncio.to_thread(answer, tokenizer.decode(request["token_ids"], skip_special_tokens=False))
        whole = [*tokenizer.encode(text, add_special_tokens=False).ids, end_of_turn]
        tokens = whole[: request["stop_conditions"].get("max_tokens")]
        has_logprobs = request["output_options"].get("logprobs") is not None
        for start in range(0, len(tokens), tokens_at_once):
            step = tokens[start : start + tokens_at_once]
            yield {"token_ids": step} | ({"log_probs": [0.0] * len(step)} if has_logprobs else {})
        yield {"token_ids": [], "finish_reason": "stop" if tokens == whole else "length"}

    config = ModelRuntimeConfig()
    config.tool_call_parser, config.reasoning_parser = flags.dyn_tool_call_parser, flags.dyn_reasoning_parser
    config.context_length = flags.max_model_len
    endpoint = runtime.endpoint(f"{flags.namespace}.backend.generate")
    await register_model(
        ModelInput.Tokens,
        ModelType.Chat | ModelType.Completions,
        endpoint,
        flags.model,
        flags.served_model_name,
        worker_type=WorkerType.Aggregated,
        runtime_config=config,
        custom_template_path=flags.custom_jinja_template,
    )
    await endpoint.serve_endpoint(generate)


def _scripted(prompt):
    with _DIRECT.open(os.environ["SCRIPT_URL"], json.dumps({"prompt": prompt}).encode()) as reply:
        return json.load(reply)["text"]
