"""Grammar-constrained decoding: a JSON Schema, a regex, a grammar or a list of tools as a mask over a model's tokens.

vocabulary = sconce.Vocabulary.from_tokenizer(tokenizer)
matcher = sconce.Constraint(vocabulary, schema={"enum": ["yes", "no"]}).matcher()
bitmask = sconce.allocate_bitmask(1, vocabulary)
matcher.fill_mask(bitmask)
sconce.apply_masks(logits, bitmask)
matcher.accept(token)
"""

from ._bitmask import allocate_bitmask, apply_masks
from ._native import (
    BudgetError,
    Checker,
    Constraint,
    Error,
    GrammarError,
    Matcher,
    MismatchError,
    SchemaError,
    TokenError,
    ToolError,
    UnsatisfiableError,
    Vocabulary,
    VocabularyError,
    __version__,
    accept_tokens,
    fill_masks,
)
from ._source import Source

__all__ = [
    "BudgetError",
    "Checker",
    "Constraint",
    "Error",
    "GrammarError",
    "Matcher",
    "MismatchError",
    "SchemaError",
    "Source",
    "TokenError",
    "ToolError",
    "UnsatisfiableError",
    "Vocabulary",
    "VocabularyError",
    "__version__",
    "accept_tokens",
    "allocate_bitmask",
    "apply_masks",
    "fill_masks",
]
