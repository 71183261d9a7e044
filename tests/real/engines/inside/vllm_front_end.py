"""The real `vllm` command, with only the engine core (the scheduler and the GPU worker) replaced."""

import asyncio
import traceback
from types import SimpleNamespace

from token_source import TokenSource
from vllm.entrypoints.cli.main import main as vllm_main
from vllm.platforms.cpu import CpuPlatform
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs, FinishReason
from vllm.v1.engine.core_client import EngineCoreClient

# Without a pause between tokens, the front end merges them into one delta.
_TOKEN_GAP_S = 0.005


class Core:
    """The part of `EngineCoreClient` that the front end calls."""

    def __init__(self, *, renderer, **_):
        self.engine_ranks_managed = [0]
        self.engine_status = {"status": "healthy"}
        self.resources = SimpleNamespace(engine_dead=False, stop_requested=False)
        self._end_token = renderer.tokenizer.eos_token_id
        self._source = TokenSource(renderer.tokenizer)
        self._outputs = asyncio.Queue()
        self._replies = {}

    async def get_supported_tasks_async(self):
        return ("generate",)

    async def add_request_async(self, request):
        self._replies[request.request_id] = asyncio.create_task(self._reply(request))

    async def abort_requests_async(self, request_ids, *_, **__):
        for request_id in set(request_ids) & set(self._replies):
            self._replies[request_id].cancel()

    async def get_output_async(self):
        return await self._outputs.get()

    async def reset_mm_cache_async(self):
        """There is no such cache."""

    def get_kv_event_sources(self):
        return {}

    def shutdown(self, timeout=None):
        for reply in self._replies.values():
            reply.cancel()

    async def _reply(self, request):
        try:
            *tokens, last = await asyncio.to_thread(self._generate, request)
            for token in tokens:
                self._emit(request, [token], None)
                await asyncio.sleep(_TOKEN_GAP_S)
            self._emit(request, [last], FinishReason.STOP if last == self._end_token else FinishReason.LENGTH)
        except Exception:
            # Fail the request, which would otherwise wait for ever.
            traceback.print_exc()
            self._emit(request, [], FinishReason.ERROR)
        finally:
            del self._replies[request.request_id]

    def _generate(self, request):
        sampling = request.sampling_params
        grammar = sampling.structured_outputs
        return self._source.generate(
            [int(token) for token in request.prompt_token_ids],
            sampling.max_tokens,
            json_schema=grammar and grammar.json,
            structural_tag=grammar and grammar.structural_tag,
        )

    def _emit(self, request, tokens, finish):
        output = EngineCoreOutput(request.request_id, tokens, finish_reason=finish)
        self._outputs.put_nowait(EngineCoreOutputs(outputs=[output]))


def main():
    # This sets up the CPU worker, which needs triton-cpu and never runs here.
    CpuPlatform.check_and_update_config = classmethod(lambda platform, config: None)
    EngineCoreClient.make_async_mp_client = Core
    vllm_main()
