"""The engines under test, each at the release that the catalog and the captures describe."""

from pathlib import Path

from tests.real.engines.install import conda_program, python_env

VLLM_VERSION = "0.35.0"
SGLANG_VERSION = "1.0.1"
OLLAMA_VERSION = "0.24.0"
MLX_LM_VERSION = "0.32.2"
DYNAMO_VERSION = "1.6.1"

# Both engines require GPU libraries of several GB. These are the requirements that their front ends import.
_VLLM_FRONT_END = """
    aiohttp anthropic apache-tvm-ffi==0.1.11 blake3 cachetools cbor2 cloudpickle einops fastapi[standard]>=0.133,<0.137
    filelock ijson jsonschema lark==1.2.2 llguidance>=1.7,<1.8 loguru mcp>=2.2,<3 mistral_common>=1.13
    model-hosting-container-standards>=0.1.14,<1 msgspec numpy openai>=2.25 opentelemetry-api
    opentelemetry-exporter-otlp opentelemetry-sdk opentelemetry-semantic-conventions-ai orjson oss-harmony
    partial-json-parser pillow prometheus-fastapi-instrumentator>=8 prometheus_client protobuf psutil py-cpuinfo
    pybase64 pydantic>=2.12 python-json-logger pyyaml pyzmq regex requests safetensors sentencepiece setproctitle six
    tiktoken tqdm transformers>=5.16.1,<5.26 watchfiles
"""
_SGLANG_FRONT_END = """
    aiohttp anthropic apache-tvm-ffi==0.1.11 blake3 dill distro einops fastapi gguf jinja2 jsonschema loguru meteorjson
    msgspec numpy openai-harmony==0.0.4 openai==2.8.0 packaging partial_json_parser pillow<13 prometheus-client psutil
    pybase64 pydantic python-dateutil python-multipart pyzmq regex requests scipy sentencepiece setproctitle
    soundfile==0.13.1 tiktoken transformers==5.19.0 uvicorn uvloop watchfiles xxhash zstandard
"""


def llama_server_program() -> Path:
    return conda_program("llama-server", "llama.cpp ==9222 cpu*")


def ollama_program() -> Path:
    return conda_program("ollama", f"ollama =={OLLAMA_VERSION} cpu*")


def vllm_python() -> Path:
    alone = [f"vllm=={VLLM_VERSION}", "xgrammar==0.2.9", "compressed-tensors==0.20.1"]
    return python_env("vllm", *_VLLM_FRONT_END.split(), no_deps=alone, with_torch=True) / "python"


def sglang_python() -> Path:
    alone = [f"sglang=={SGLANG_VERSION}", "xgrammar==0.2.9", "compressed-tensors==0.18.0"]
    alone += ["triton==3.9.0", "torchvision==0.28.0"]
    return python_env("sglang", *_SGLANG_FRONT_END.split(), no_deps=alone, with_torch=True) / "python"


def mlx_lm_python() -> Path:
    return python_env("mlx-lm", "mlx[cpu]==0.32.5", f"mlx-lm=={MLX_LM_VERSION}", "transformers==5.27.1") / "python"


def dynamo_python() -> Path:
    alone = [f"ai-dynamo=={DYNAMO_VERSION}", f"ai-dynamo-runtime=={DYNAMO_VERSION}"]
    needs = (
        "aiohttp msgspec packaging prometheus-client pydantic<=2.13.5 pyyaml pyzmq tokenizers==0.23.3 uvloop zstandard"
    )
    return python_env("dynamo", *needs.split(), no_deps=alone) / "python"


def litellm_program() -> Path:
    return python_env("litellm", "litellm[proxy]==1.108.22") / "litellm"
