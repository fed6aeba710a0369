"""A logits processor for vLLM's Model Runner V2, as of vLLM 0.36.

vllm serve MODEL --logits-processors sconce.vllm:LogitsProcessor
"""

import functools
import json
from typing import Any

import torch
from vllm.logger import init_logger
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.worker.gpu.sample import logits_processor as interface

from . import BudgetError, Checker, Constraint, Error, Matcher, Vocabulary, allocate_bitmask, apply_masks
from ._native import Slots

_PREFIX = "sconce_"

# A request may not raise the limits, or name other documents.
_KEYS = {"schema", "regex", "grammar", "choice", "tools", "tool_choice", "tool_format", "language"}

# Each of these could take away every token that the constraint allows, or go on after its end.
_CONFLICTS = [
    "structured_outputs",
    "allowed_token_ids",
    "bad_words",
    "stop",
    "min_tokens",
    "ignore_eos",
    "thinking_token_budget",
]

_logger = init_logger("vllm.sconce")


def _source(params: Any) -> str | None:
    """A request's constraint as JSON, which a cache can take as a key, and which cannot name a file."""
    given = {key[len(_PREFIX) :]: value for key, value in (params.extra_args or {}).items() if key.startswith(_PREFIX)}
    for key in given.keys() - _KEYS:
        raise ValueError(f"`{_PREFIX}{key}` is unknown; after {_PREFIX} comes one of {', '.join(sorted(_KEYS))}")
    return json.dumps(given) if given else None


@functools.lru_cache(128)
def _check(source: str) -> None:
    Checker(**json.loads(source))


class LogitsProcessor(interface.LogitsProcessor):
    """Constrains each request that has `sconce_schema`, or another key of that prefix, in its extra arguments."""

    def __init__(self, vllm_config: Any, req_states: interface.LogitsProcRequestState) -> None:
        tokenizer = cached_tokenizer_from_config(vllm_config.model_config)
        listed = vllm_config.model_config.try_get_generation_config().get("eos_token_id")
        ends = [getattr(tokenizer, "eos_token_id", None), *(listed if isinstance(listed, list) else [listed])]
        self._vocabulary = Vocabulary.from_tokenizer(
            tokenizer, width=req_states.vocab_size, end_tokens=[end for end in ends if end is not None]
        )
        self._compile = functools.lru_cache(128)(lambda source: Constraint(self._vocabulary, **json.loads(source)))
        self._states, self._slots = req_states, Slots()
        self._context: int = vllm_config.model_config.max_model_len
        self._admitted: dict[int, tuple[str, int]] = {}

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        try:
            if source := _source(sampling_params):
                for name in filter(lambda name: getattr(sampling_params, name, None), _CONFLICTS):
                    raise ValueError(f"`{name}` cannot be combined with a constraint of sconce")
                _check(source)
        except TypeError as cause:
            raise ValueError(str(cause)) from cause

    def _matcher(self, source: str, max_tokens: int) -> Matcher:
        """An exception here would stop the whole engine."""
        try:
            return self._compile(source).matcher(max_tokens)
        except BudgetError:
            # vLLM then cuts the document off, and gives the finish reason `length`.
            return self._compile(source).matcher()
        except Error as cause:
            _logger.error("The constraint does not suit this model's vocabulary, so the reply is empty: %s", cause)
            return Constraint(self._vocabulary, choice=[""]).matcher()

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._slots.clear(req_idx)
        self._admitted.pop(req_idx, None)
        if source := _source(sampling_params):
            self._admitted[req_idx] = source, sampling_params.max_tokens or self._context
        return source is not None

    def apply_staged_writes(self) -> None:
        for slot, (source, max_tokens) in self._admitted.items():
            start, end = int(self._states.prompt_len.np[slot]), int(self._states.prefill_len.np[slot])
            written = self._states.all_token_ids.gpu[slot, start:end].tolist() if end > start else []
            matcher = self._matcher(source, max(0, min(max_tokens, self._context - start)))
            self._slots.start(slot, matcher, start, written)
        self._admitted.clear()

    def apply(self, logits: torch.Tensor, ctx: interface.LogitsContext) -> torch.Tensor:
        if self._slots.has_any(ctx.idx_mapping_np.tolist()):
            # With async scheduling only the device knows the last tokens, so this waits for it.
            rows = torch.stack([part.long() for part in (ctx.expanded_idx_mapping, ctx.pos, ctx.input_ids)], 1).cpu()
            bitmask = allocate_bitmask(len(rows), self._vocabulary)
            self._slots.fill_masks(rows, bitmask)
            apply_masks(logits, bitmask)
        return logits
