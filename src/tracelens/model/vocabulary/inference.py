"""The annotations with which vLLM and SGLang mark a step, and those of a graph's capture."""

import re
from typing import Literal, NamedTuple

from tracelens.model.vocabulary.patterns import Names

Phase = Literal["prefill", "decode", "mixed"]

# execute_context_1(888)_generation_0(0), or from a patched server execute_32_context_0(sq0sk0..)_generation_32(sq32..)
_TOKENS = r"\d+\((?:sq)?(\d{1,12})(?!\d)[^()]*\)"
_VLLM_MARK = re.compile(rf"execute_(?:\d+_)?context_{_TOKENS}_generation_{_TOKENS}")
# step[EXTEND bs=2 toks=1024]
_SGLANG_MARK = re.compile(r"step\[([A-Z_]+)((?: +\w+=[^\s\]]*)*) *\]")
_SGLANG_COUNT = re.compile(r"(\w+)=(\d{1,12})\b")
_SGLANG_PHASES: dict[str, Phase] = {"EXTEND": "prefill", "DECODE": "decode", "MIXED": "mixed"}
_CAPTURE_MARK = re.compile(r"capture_(\d{1,12})_\w+")

begins_capture = Names(r"StreamBeginCapture")
ends_capture = Names(r"StreamEndCapture")
# In a capture, these become nodes of the graph without naming a kernel.
is_copy_call = Names(r"^(cuda|cu|hip)Mem(cpy|set)")


class Batch(NamedTuple):
    """What a server worked on in one step. Either can be unknown."""

    phase: Phase | None
    tokens: int | None


def served_batch(name: str) -> Batch | None:
    """None if the annotation marks no step of a server."""
    if match := _VLLM_MARK.fullmatch(name):
        return _vllm_batch(prompt_tokens=int(match[1]), new_tokens=int(match[2]))
    if match := _SGLANG_MARK.fullmatch(name):
        mode, counts = match[1], {key: int(value) for key, value in _SGLANG_COUNT.findall(match[2])}
        tokens = {"EXTEND": counts.get("toks"), "DECODE": counts.get("bs"), "IDLE": 0}
        return Batch(_SGLANG_PHASES.get(mode), tokens.get(mode))
    return None


def without_batch(mark: str) -> str:
    """What all of a server's marks of one form share."""
    return "step[...]" if mark.startswith("step") else "execute_..."


def captured_batch_size(name: str) -> int | None:
    """The tokens for which a graph was captured, from the annotation around the capture."""
    match = _CAPTURE_MARK.fullmatch(name)
    return int(match[1]) if match else None


def _vllm_batch(prompt_tokens: int, new_tokens: int) -> Batch:
    tokens = prompt_tokens + new_tokens
    if prompt_tokens and new_tokens:
        return Batch("mixed", tokens)
    if not tokens:
        return Batch(None, 0)
    return Batch("prefill" if prompt_tokens else "decode", tokens)
