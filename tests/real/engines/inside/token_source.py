"""The real model's greedy output for a front end that has no scheduler, fetched as token ids from a llama-server."""

import fcntl
import hashlib
import json
import os
import urllib.request
from pathlib import Path

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# More than any gap between two logits.
_OVERWHELMING = 1000
# A coding client's prompt would take a CPU ten minutes. The front end handles all of it, and the model reads its ends.
_HEAD_TOKENS, _TAIL_TOKENS = 100, 2900


class TokenSource:
    def __init__(self, tokenizer):
        self._tokenizer = tokenizer
        self._memory = Path(os.environ["TOKEN_SOURCE_MEMORY"])
        self._memory.mkdir(exist_ok=True)

    def generate(self, prompt, limit, *, json_schema=None, structural_tag=None):
        """At most `limit` tokens, the last being the end token unless they were cut.

        Most tests change only the parser, so each reply is generated once and kept beside the model.
        """
        prompt = prompt[:_HEAD_TOKENS] + prompt[_HEAD_TOKENS:][-_TAIL_TOKENS:]
        question = json.dumps([prompt, limit, json_schema, structural_tag])
        with (self._memory / hashlib.sha256(question.encode()).hexdigest()).open("a+") as answer:
            fcntl.flock(answer, fcntl.LOCK_EX)
            answer.seek(0)
            if known := answer.read():
                return json.loads(known)
            if json_schema or structural_tag:
                tokens = self._constrained(prompt, limit, json_schema, structural_tag)
            else:
                tokens = _complete(prompt, limit)
            json.dump(tokens, answer)
            return tokens

    def _constrained(self, prompt, limit, json_schema, structural_tag):
        """Decode as both engines do for a forced call: the likeliest token among those that xgrammar allows."""
        import xgrammar

        vocabulary = xgrammar.TokenizerInfo.from_huggingface(self._tokenizer)
        compiler = xgrammar.GrammarCompiler(vocabulary)
        grammar = (
            compiler.compile_json_schema(json_schema)
            if json_schema
            else compiler.compile_structural_tag(_in_todays_form(structural_tag))
        )
        matcher = xgrammar.GrammarMatcher(grammar)
        mask = xgrammar.allocate_token_bitmask(1, vocabulary.vocab_size)
        tokens = []
        while len(tokens) < limit and not matcher.is_terminated():
            [token] = _complete(prompt + tokens, 1)
            if not matcher.accept_token(token):
                matcher.fill_next_token_bitmask(mask)
                [token] = _complete(prompt + tokens, 1, logit_bias=_bias(mask[0].tolist(), vocabulary.vocab_size))
                matcher.accept_token(token)
            tokens.append(token)
        return tokens


def _in_todays_form(structural_tag):
    """SGLang's front end writes some tags in xgrammar's older form, which its scheduler converts."""
    import xgrammar

    old = json.loads(structural_tag)
    if "structures" not in old:
        return structural_tag
    items = [xgrammar.StructuralTagItem(**structure) for structure in old["structures"]]
    tag = xgrammar.StructuralTag.from_legacy_structural_tag(items, old["triggers"])
    tag.format.at_least_one = old.get("at_least_one", False)
    return tag


def _bias(mask_words, vocabulary_size):
    """Raise the allowed tokens or lower the others, whichever are fewer: a long list takes llama-server seconds."""
    allowed = {n for n in range(vocabulary_size) if mask_words[n // 32] >> (n % 32) & 1}
    if 2 * len(allowed) < vocabulary_size:
        return [[n, _OVERWHELMING] for n in allowed]
    return [[n, -_OVERWHELMING] for n in range(vocabulary_size) if n not in allowed]


def _complete(prompt, limit, **options):
    body = {"prompt": prompt, "n_predict": limit, "temperature": 0, "return_tokens": True, **options}
    request = urllib.request.Request(
        os.environ["TOKEN_SOURCE_URL"] + "/completion", json.dumps(body).encode(), {"content-type": "application/json"}
    )
    with _DIRECT.open(request) as reply:
        return json.load(reply)["tokens"]
