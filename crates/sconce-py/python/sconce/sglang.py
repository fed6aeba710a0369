"""A grammar backend for SGLang 1.0, which finds this module as a plugin.

sglang serve --model-path MODEL --grammar-backend sconce
"""

from collections.abc import Collection, Sequence
from typing import Any, Unpack

import torch
from sglang.srt.arg_groups.choices import add_grammar_backend_choices
from sglang.srt.constrained import base_grammar_backend as base
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch
from sglang.srt.runtime_context import get_serving

from . import Constraint, Error, Matcher, Source, Vocabulary, allocate_bitmask, apply_masks, fill_masks


class _Masks:
    """SGLang asks both a backend and its grammars for these."""

    _vocabulary: Vocabulary

    def allocate_vocab_mask(self, vocab_size: int, batch_size: int, device: Any) -> torch.Tensor:
        return torch.from_numpy(allocate_bitmask(batch_size, self._vocabulary))

    @staticmethod
    def reset_vocab_mask(vocab_mask: torch.Tensor) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: torch.Tensor, device: Any) -> torch.Tensor:
        return vocab_mask.to(device, non_blocking=True)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        apply_masks(logits, vocab_mask)


class Grammar(_Masks, base.BaseGrammarObject):
    """One request's matcher."""

    def __init__(self, vocabulary: Vocabulary, matcher: Matcher) -> None:
        super().__init__()
        self._vocabulary, self._matcher = vocabulary, matcher

    def accept_token(self, token: int) -> None:
        if not self.is_terminated():
            self._matcher.accept(token)
            self.current_token = token

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        fits = not self.is_terminated() and self._matcher.fitting(tokens) == len(tokens)
        for token in tokens if fits else []:
            self.accept_token(token)
        return fits

    def rollback(self, k: int) -> None:
        self._matcher.rollback(k)

    def is_terminated(self) -> bool:
        return self._matcher.has_ended()

    def copy(self) -> "Grammar":
        fresh = self._matcher.fork()
        fresh.reset()
        return Grammar(self._vocabulary, fresh)

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self._matcher.fill_mask(vocab_mask, idx)

    @staticmethod
    def fill_vocab_mask_batched(entries: Sequence[base.GrammarRow], vocab_mask: torch.Tensor) -> None:
        fill_masks([entry.grammar._matcher for entry in entries], vocab_mask, [entry.row for entry in entries])


class Backend(_Masks, base.BaseGrammarBackend):
    """Compiles schemas, regexes and grammars. SGLang caches them, and calls this on its own threads."""

    # The wrapper for reasoning bans some tokens while the model thinks.
    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._vocabulary = vocabulary

    def _compile(self, **source: Unpack[Source]) -> base.BaseGrammarObject:
        try:
            return Grammar(self._vocabulary, Constraint(self._vocabulary, **source).matcher())
        except Error as cause:
            return base.InvalidGrammarObject(str(cause))

    def dispatch_json(self, key_string: str) -> base.BaseGrammarObject:
        # This is how SGLang asks for any JSON.
        return self._compile(schema="true" if key_string == "$$ANY$$" else key_string)

    def dispatch_regex(self, key_string: str) -> base.BaseGrammarObject:
        return self._compile(regex=key_string)

    def dispatch_ebnf(self, key_string: str) -> base.BaseGrammarObject:
        return self._compile(grammar=key_string)

    def dispatch_structural_tag(self, key_string: str) -> base.BaseGrammarObject:
        return base.InvalidGrammarObject("sconce does not support structural tags")


def _create(server_args: Any, tokenizer: Any, vocab_size: int, ends: Collection[int] | None) -> base.BaseGrammarBackend:
    backend = Backend(Vocabulary.from_tokenizer(tokenizer, width=vocab_size, end_tokens=sorted(ends) if ends else None))
    if not (name := get_serving().reasoning_parser):
        return backend
    # SGLang lets a model reason before the constraint only with its own backends.
    from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
    from sglang.srt.parser.reasoning_parser import ReasoningParser

    parser = ReasoningParser(model_type=name, stream_reasoning=False, tokenizer=tokenizer)
    return ReasonerGrammarBackend(backend, parser, tokenizer, get_serving().enable_strict_thinking)


def register() -> None:
    """SGLang calls this in each of its processes."""
    base.register_grammar_backend("sconce", _create)
    add_grammar_backend_choices(["sconce"])
