"""mlx-lm's own server, with a script's tokens forced on its tiny model.

Only the logits are changed, so its sampler, its `logprobs`, its cache and its loading of models are all real.
"""

import json
import logging
import os
import urllib.request

import mlx.core as mx
from mlx_lm import server

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# More than any gap between two logits.
_OVERWHELMING = 1000


def main():
    tokenize, load = server.ResponseGenerator._tokenize, server.ModelProvider._load

    def tokenize_and_ask(generator, tokenizer, request, arguments):
        prompt, *others = tokenize(generator, tokenizer, request, arguments)
        text = _scripted({"prompt": tokenizer.decode(prompt), "messages": request.messages, "tools": request.tools})
        arguments.forced = _forcing(tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id)
        return prompt, *others

    def log_and_load(provider, model, *others):
        logging.info("The tests see it load %s", model)
        load(provider, model, *others)

    server.ResponseGenerator._tokenize = tokenize_and_ask
    server._make_logits_processors = lambda arguments: [arguments.forced]
    server.ModelProvider._load = log_and_load
    server.main()


def _scripted(question):
    with _DIRECT.open(os.environ["SCRIPT_URL"], json.dumps(question).encode()) as reply:
        return json.load(reply)["text"]


def _forcing(tokens, end):
    """A logits processor that makes each of the tokens the likeliest in its turn."""
    coming = iter(tokens)
    return lambda _so_far, logits: logits.at[:, next(coming, end)].add(mx.array(_OVERWHELMING))
