"""How a model's weights and KV cache are quantized, and when that puts tool calls at risk."""

import re
from collections.abc import Mapping
from typing import Any

from roofline_mcp.json_values import at, count_at, text_at
from roofline_mcp.models.detection import Quantization
from roofline_mcp.text import excerpt

_RISKY_BITS = 4
# The quantized values of `general.file_type`, from llama.cpp's enum llama_ftype.
_GGUF_TYPES = {
    2: "Q4_0", 3: "Q4_1", 7: "Q8_0", 8: "Q5_0", 9: "Q5_1", 10: "Q2_K", 11: "Q3_K_S", 12: "Q3_K_M", 13: "Q3_K_L",
    14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S", 17: "Q5_K_M", 18: "Q6_K", 19: "IQ2_XXS", 20: "IQ2_XS", 21: "Q2_K_S",
    22: "IQ3_XS", 23: "IQ3_XXS", 24: "IQ1_S", 25: "IQ4_NL", 26: "IQ3_S", 27: "IQ3_M", 28: "IQ2_S", 29: "IQ2_M",
    30: "IQ4_XS", 31: "IQ1_M", 36: "TQ1_0", 37: "TQ2_0", 38: "MXFP4_MOE", 39: "NVFP4", 40: "Q1_0",
}  # fmt: skip
_IN_NAME = re.compile(
    r"(?<![a-z0-9])(?:[it]?q(\d)(?:_[a-z0-9]{1,3}){1,2}|(?:nv|mx)?fp([468])|int([2-8])|w([2-8])a\d{1,2}"
    r"|([1-8])-?bit|([1-8])(?:\.\d{1,2})?bpw|awq|gptq|nf4)(?![a-z0-9])",
    re.IGNORECASE,
)
_FULL_PRECISION = ("auto", "f16", "f32", "bf16", "fp16", "fp32", "float16", "bfloat16", "float32", "none", "unknown")


def from_name(name: str) -> Quantization | None:
    """From a model's name, or an engine's name for a method."""
    matches = list(_IN_NAME.finditer(name[-200:]))
    if not matches:
        return None
    found = next((match for match in matches if match.lastindex), matches[0])
    # AWQ and GPTQ checkpoints that name no width have 4 bits.
    return Quantization(found[0], int(found[found.lastindex]) if found.lastindex else 4)


def from_gguf(file_type: object) -> Quantization | None:
    name = _GGUF_TYPES.get(file_type) if isinstance(file_type, int) else None
    return from_name(name) if name else None


def from_config(config: Mapping[str, Any]) -> Quantization | None:
    settings = _settings(config)
    if not settings:
        return None
    method = text_at(settings, "quant_algo") or text_at(settings, "quant_method") or "quantized"
    groups = at(settings, "config_groups")
    widths = [count_at(settings, key) for key in ("bits", "w_bit", "weight_bits", "nbits")]
    widths += [
        count_at(group, "weights", "num_bits") for group in (groups.values() if isinstance(groups, dict) else ())
    ]
    widths += [bits for bits in (4, 8) if at(settings, f"load_in_{bits}bit") is True]
    named = from_name(method)
    return Quantization(excerpt(method, 40), min(filter(None, widths), default=named.bits if named else None))


def cache_type_in_config(config: Mapping[str, Any]) -> str | None:
    settings = _settings(config)
    bits = count_at(settings, "kv_cache_scheme", "num_bits")
    return text_at(settings, "kv_cache_quant_algo") or (f"{bits}-bit" if bits else None)


def precision_warnings(weights: Quantization | None, kv_cache_type: str | None) -> list[str]:
    warnings = []
    if weights and weights.bits and weights.bits <= _RISKY_BITS:
        warnings.append(
            f"The weights are quantized to {weights.bits} bits ({weights.name}). Unless the model was trained so, "
            "calls can come out malformed with the right parser; if they do, try more bits."
        )
    if kv_cache_type and kv_cache_type.lower() not in _FULL_PRECISION:
        warnings.append(
            f"The KV cache is quantized ({excerpt(kv_cache_type, 30)}), which can garble calls in long prompts; "
            "if it does, use 16 bits for it."
        )
    return warnings


def _settings(config: Mapping[str, Any]) -> dict[str, Any]:
    places = (("quantization_config",), ("text_config", "quantization_config"), ("quantization",))
    return next((found for place in places if isinstance(found := at(config, *place), dict)), {})
