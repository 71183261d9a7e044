"""A model for each of Dynamo's parsers, named `tool/NAME` or `reasoning/NAME`, and `both/NAME` for each argument.

Each writes the text of the request's first message. The last message is the end of the prompt, where thinking may open.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from dynamo._core import get_reasoning_parser_names, get_tool_parser_names
from dynamo_front_end import read_flags, runtime, serve
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_BETWEEN = "\x1e"
# A marker is one token of a real model, so none is split over two steps here.
_WHOLE_REPLY = 100_000


def write_model(folder):
    """Each byte is a token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|stop|>"])
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"architectures": ["Echo"], "model_type": "echo", "eos_token_id": len(alphabet)}
    template = f"{{{{ messages[0].content }}}}{_BETWEEN}{{{{ messages[-1].content }}}}"
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))


async def main():
    folder, shared = Path(os.environ["DYN_FILE_KV"] + "-echo"), runtime()
    write_model(folder)
    launches = {f"tool/{name}": ["--dyn-tool-call-parser", name] for name in get_tool_parser_names()}
    launches |= {f"reasoning/{name}": ["--dyn-reasoning-parser", name] for name in get_reasoning_parser_names()}
    launches |= {f"both/{name}": [*launches[f"tool/{name}"], *launches[f"reasoning/{name}"]] for name in sys.argv[1:]}
    workers = (
        read_flags(["--model", str(folder), "--served-model-name", name, "--namespace", f"n{number}", *parser])
        for number, (name, parser) in enumerate(launches.items())
    )
    await asyncio.gather(*(serve(shared, each, lambda text: text.split(_BETWEEN)[0], _WHOLE_REPLY) for each in workers))


asyncio.run(main())
