"""A logits processor for `generate` in transformers."""

import sys
import traceback
from typing import Any
from weakref import WeakKeyDictionary

import torch
import transformers

from . import Constraint, Vocabulary, VocabularyError, allocate_bitmask, apply_masks
from ._native import Sequences

# With what each was made from, since tokens can be added to a tokenizer.
_vocabularies: WeakKeyDictionary[Any, tuple[object, Vocabulary]] = WeakKeyDictionary()


def _vocabulary_of(tokenizer: Any) -> Vocabulary:
    if isinstance(tokenizer, Vocabulary):
        return tokenizer
    state = [getattr(tokenizer, name, None) for name in ["added_tokens_decoder", "eos_token_id", "chat_template"]]
    if tokenizer not in _vocabularies or _vocabularies[tokenizer][0] != state:
        _vocabularies[tokenizer] = state, Vocabulary.from_tokenizer(tokenizer)
    return _vocabularies[tokenizer][1]


def _call_of_generate() -> object | None:
    """An object that stands for the outermost call of `generate` on the stack.

    transformers does not tell a processor when a call starts, and the ids cannot: drafts make them shrink and grow, and
    one prompt may be another with a token more.
    """
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "generate"]
    own = [frame for frame in frames if frame.f_globals.get("__name__") == "transformers.generation.utils"]
    return own[-1].f_locals.setdefault("sconce_call", object()) if own else None


class LogitsProcessor(transformers.LogitsProcessor):
    """Makes each row of `generate` a document of one constraint. One call at a time can use it.

    Give `max_tokens` the value of `max_new_tokens`, and each document is closed in time. The other keywords are those
    of `sconce.Constraint`.
    """

    supports_continuous_batching = False

    def __init__(self, tokenizer: Any, schema: Any = None, max_tokens: int | None = None, **source: Any) -> None:
        self.vocabulary = _vocabulary_of(tokenizer)
        if not self.vocabulary.end_tokens:
            raise VocabularyError("the tokenizer has no end token, so generation could not stop; set its eos_token")
        self.constraint = Constraint(self.vocabulary, schema=schema, **source)
        self._start = self.constraint.matcher(max_tokens)
        self.reset()

    def reset(self) -> None:
        """Starts new documents. `generate` needs no such call, but a loop of your own does."""
        self._sequences, self._call = Sequences(self._start), _call_of_generate()

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if _call_of_generate() is not self._call:
            self.reset()
        bitmask = allocate_bitmask(len(input_ids), self.vocabulary)
        # A prompt of embeddings has no ids, and a column in front keeps its rows from being empty.
        self._sequences.fill_masks(torch.nn.functional.pad(input_ids.cpu().long(), (1, 0)).contiguous(), bitmask)
        # The caller keeps the scores that it gave as the raw logits.
        masked = scores.clone()
        apply_masks(masked, bitmask)
        # Where other processors have banned every token that is allowed, the constraint wins.
        if (stuck := masked.amax(-1).isneginf()).any():
            masked[stuck] = 0
            apply_masks(masked, bitmask)
        return masked
