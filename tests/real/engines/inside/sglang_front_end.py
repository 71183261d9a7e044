"""The real `sglang` command, with only the scheduler process (batching and the GPU worker) replaced."""

import functools
import threading
import time
import traceback
from array import array

import msgspec
import torch
import zmq
from token_source import TokenSource

# SGLang imports torchvision, whose published build cannot register these two operators beside a CPU torch.
_operators = torch.library.Library("torchvision", "FRAGMENT")
for _name in ("nms", "qnms"):
    _operators.define(f"{_name}(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")

from sglang.srt.managers import io_struct  # noqa: E402
from sglang.srt.managers.incremental_detokenize import DetokenizeHeader  # noqa: E402
from sglang.srt.utils import kill_itself_when_parent_died  # noqa: E402
from sglang.srt.utils.network import get_zmq_socket  # noqa: E402

# Without a pause between tokens, the front end merges them into one delta.
_TOKEN_GAP_S = 0.005
_NO_OUTPUT = {field.name: None for field in msgspec.structs.fields(io_struct.BatchTokenIDOutput) if field.required}


class Scheduler:
    def __init__(self, server_args, port_args):
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(server_args.model_path)
        self._end_token = tokenizer.eos_token_id
        self._source = TokenSource(tokenizer)
        self._context_tokens = server_args.context_length
        sockets = zmq.Context()
        self._requests = get_zmq_socket(sockets, zmq.PULL, port_args.scheduler_input_ipc_name, False)
        self._to_tokenizer = get_zmq_socket(sockets, zmq.PUSH, port_args.tokenizer_ipc_name, False)
        self._to_detokenizer = get_zmq_socket(sockets, zmq.PUSH, port_args.detokenizer_ipc_name, False)
        self._sending = threading.Lock()

    def limits(self):
        return {
            "max_total_num_tokens": self._context_tokens,
            "max_req_len": self._context_tokens - 1,
            "max_req_input_len": self._context_tokens - 6,
        }

    def serve(self):
        while True:
            request = io_struct.sock_recv(self._requests)
            if isinstance(request, io_struct.GetInternalStateReq):
                io_struct.sock_send(self._to_tokenizer, io_struct.GetInternalStateReqOutput(internal_state={}))
            elif isinstance(request, io_struct.TokenizedGenerateReqInput):
                threading.Thread(target=self._reply, args=(request,), daemon=True).start()

    def _reply(self, request):
        sampling, prompt = request.sampling_params, list(request.input_ids)
        limit = sampling.max_new_tokens or self._context_tokens - len(prompt)
        try:
            tokens = self._source.generate(
                prompt, limit, json_schema=sampling.json_schema, structural_tag=sampling.structural_tag
            )
        except Exception as error:
            # Fail the request, which would otherwise wait for ever.
            traceback.print_exc()
            self._emit(request, [], 0, {"type": "abort", "message": str(error), "status_code": 500})
            return
        stopped = tokens[-1] == self._end_token
        finish = {"type": "stop", "matched": tokens[-1]} if stopped else {"type": "length", "length": len(tokens)}
        step = 1 if request.stream else len(tokens)
        for sent in range(0, len(tokens), step):
            self._emit(request, tokens[sent : sent + step], sent, finish if sent + step >= len(tokens) else None)
            time.sleep(_TOKEN_GAP_S)

    def _emit(self, request, tokens, already_sent, finish):
        first = already_sent == 0
        output = {
            "rids": [request.rid],
            "finished_reasons": [finish],
            "output_ids_flat": array("q", tokens),
            "output_ids_offsets": [0, len(tokens)],
            "detokenize_headers": [_header(request)] if first else None,
            "reasoning_tokens": [0],
            "completion_tokens": [already_sent + len(tokens)],
            "request_stats": [_statistics(request)] if first or finish else None,
        }
        with self._sending:
            io_struct.sock_send(self._to_detokenizer, io_struct.BatchTokenIDOutput(**_NO_OUTPUT | output))


def _header(request):
    sampling = request.sampling_params
    return DetokenizeHeader(
        prompt_tail_ids=array("q", list(request.input_ids)[-5:]),
        skip_special_tokens=sampling.skip_special_tokens,
        spaces_between_special_tokens=sampling.spaces_between_special_tokens,
        no_stop_trim=sampling.no_stop_trim,
        http_worker_ipc=None,
    )


def _statistics(request):
    unused = dict.fromkeys(["cached_tokens", "retraction_count", "image_tokens", "audio_tokens", "video_tokens"], 0)
    return io_struct.RequestOutputStats(
        prompt_tokens=len(request.input_ids), cached_tokens_details=None, time_stats=None, **unused
    )


def run_scheduler(server_args, port_args, gpu_id, tp_rank, pp_rank, dp_rank, pipe_writer, *_, **__):
    kill_itself_when_parent_died()
    scheduler = Scheduler(server_args, port_args)
    pipe_writer.send({"status": "ready", "startup_time": {}, "hicache_object_layout": None, **scheduler.limits()})
    scheduler.serve()


def main():
    from sglang.cli.main import main as sglang_main
    from sglang.srt.entrypoints import http_server

    http_server.launch_server = functools.partial(http_server.launch_server, run_scheduler_process_func=run_scheduler)
    sglang_main()
