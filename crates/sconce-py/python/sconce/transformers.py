"""A logits processor for `generate` in transformers."""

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
        """Starts new documents at the next step, even if its rows go on from those of the last."""
        self._sequences = Sequences(self._start)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        bitmask = allocate_bitmask(len(input_ids), self.vocabulary)
        # A prompt of embeddings has no ids, and a column in front keeps its rows from being empty.
        self._sequences.fill_masks(torch.nn.functional.pad(input_ids.cpu().long(), (1, 0)).contiguous(), bitmask)
        # The caller keeps the scores that it gave as the raw logits.
        masked = scores.clone()
        apply_masks(masked, bitmask)
        return masked
