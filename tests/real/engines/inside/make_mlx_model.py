"""Write a folder that mlx-lm can load: a real model's tokenizer and template, and one tiny layer of random weights.

python make_mlx_model.py MODEL_FOLDER NEW_FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import mlx.core as mx
from mlx.utils import tree_flatten
from mlx_lm.models import llama

_KEPT_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_KEPT_KEYS = ("vocab_size", "eos_token_id", "max_position_embeddings")
_TINY = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1}


def main(source: Path, folder: Path) -> None:
    real = json.loads((source / "config.json").read_text())
    config = {"model_type": "llama", "rms_norm_eps": 1e-5, **_TINY, **{key: real[key] for key in _KEPT_KEYS}}
    folder.mkdir(parents=True)
    for name in _KEPT_FILES:
        shutil.copyfile(source / name, folder / name)
    (folder / "config.json").write_text(json.dumps(config))
    weights = dict(tree_flatten(llama.Model(llama.ModelArgs.from_dict(config)).parameters()))
    mx.save_safetensors(str(folder / "model.safetensors"), weights)
    # The server lists only those cached models that have an index.
    index = {"weight_map": dict.fromkeys(weights, "model.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
