from collections.abc import Sequence
from os import PathLike
from typing import Any, Self, Unpack, final

from ._source import Source

__version__: str

class Error(ValueError):
    """The base of sconce's exceptions."""

class SchemaError(Error):
    """A JSON Schema is refused."""

    kind: str
    """invalid, unsupported, unsatisfiable, limit or missing_document."""
    pointer: str | None
    """The JSON Pointer of the keyword at fault."""
    document: str | None
    """The URI of the document at fault, if that is not the schema itself."""

class UnsatisfiableError(SchemaError):
    """No value satisfies a JSON Schema."""

class GrammarError(Error):
    """A regex or a grammar is refused."""

    kind: str
    line: int | None
    column: int | None

class ToolError(Error):
    """A list of tools, or the choice among them, is refused."""

class VocabularyError(Error):
    """A tokenizer cannot be used."""

class BudgetError(Error):
    """Not even a short document fits in the budget."""

    needed: int | None

class TokenError(Error):
    """A matcher refuses a token or a rollback, and is as it was."""

    is_over_budget: bool
    row: int
    """Only from `accept_tokens`."""

class MismatchError(Error):
    """A text is not a document of the constraint."""

    offset: int
    """The index of the first character that is refused, or the text's length if it ends too early."""

@final
class Vocabulary:
    """A model's tokens. Preparing one takes a fraction of a second, so make it once.

    `width` is the number of logits, if that is not the tokenizer's size.
    """

    @staticmethod
    def from_tokenizer(
        tokenizer: Any, *, width: int | None = None, end_tokens: Sequence[int] | None = None
    ) -> Vocabulary:
        """From a tokenizer of transformers or tokenizers."""
    @staticmethod
    def from_file(
        path: str | PathLike[str], *, width: int | None = None, end_tokens: Sequence[int] | None = None
    ) -> Vocabulary:
        """From a tokenizer.json."""
    @staticmethod
    def from_tokens(tokens: Sequence[bytes], end_tokens: Sequence[int]) -> Vocabulary:
        """From each token's bytes. A token without any is special."""
    @property
    def width(self) -> int: ...
    @property
    def mask_words(self) -> int: ...
    @property
    def end_tokens(self) -> list[int]: ...
    def encode(self, text: str) -> list[int]:
        """The name of a special token stays text."""
    def decode(self, tokens: Sequence[int]) -> bytes: ...

@final
class Constraint:
    """A language of documents, compiled for one vocabulary. Threads can share it."""

    def __new__(cls, vocabulary: Vocabulary, **source: Unpack[Source]) -> Self: ...
    def matcher(self, max_tokens: int | None = None) -> Matcher:
        """With `max_tokens`, its masks close the document within so many tokens, the end token not counted."""
    @property
    def instructions(self) -> str | None:
        """Text for the system message, if the chat template cannot show the model its tools."""
    @property
    def template_tools(self) -> list[dict[str, Any]] | None:
        """The `tools` for `apply_chat_template`, if it can."""
    def parse_reply(self, tokens: Sequence[int]) -> dict[str, Any]:
        """A reply with tools, as {"content": text or None, "tool_calls": [{"name", "arguments"}]}."""

@final
class Checker:
    """A constraint without a vocabulary, to check it or whole texts."""

    def __new__(cls, **source: Unpack[Source]) -> Self: ...
    @property
    def notes(self) -> list[tuple[str, str]]:
        """The JSON Pointer and a description of each keyword or format that asserts nothing."""
    def check(self, text: str) -> None:
        """Raises MismatchError unless the text is a whole document."""

@final
class Matcher:
    """One sequence's place in a constraint."""

    def fill_mask(self, bitmask: Any, row: int = 0, *, with_budget: bool = True) -> None:
        """Writes the tokens that may come next into a row of a NumPy array or a torch tensor of int32."""
    def accept(self, token: int) -> None:
        """Takes the next token, or raises TokenError."""
    def allowed_tokens(self, most: int) -> list[int] | None:
        """The tokens that may come next, unless there are more than `most`."""
    def fitting(self, draft: Sequence[int]) -> int:
        """How many of these tokens would be accepted. None is."""
    def forced_tokens(self) -> list[int]:
        """Tokens that can be accepted without asking the model."""
    def completion(self, most: int) -> list[int] | None:
        """Tokens that close the document, unless that takes more than `most`."""
    def rollback(self, count: int) -> None: ...
    def reset(self) -> None: ...
    def fork(self) -> Matcher: ...
    def may_end(self) -> bool:
        """Whether the text so far is a whole, valid document."""
    def must_end(self) -> bool:
        """Whether nothing but an end token can follow."""
    def has_ended(self) -> bool:
        """Whether an end token has been accepted."""
    def is_complete(self) -> bool:
        """Whether the value can no longer change, so that generation can stop."""
    @property
    def token_count(self) -> int: ...
    @property
    def tokens_left(self) -> int | None: ...

def fill_masks(matchers: Sequence[Matcher | None], bitmask: Any, rows: Sequence[int] | None = None) -> None:
    """Fills every row, or the given ones, in parallel and without the GIL. None allows every token."""

def accept_tokens(matchers: Sequence[Matcher | None], tokens: Sequence[int]) -> None:
    """Gives each matcher its token. If one is refused, none is taken."""

def apply_masks(logits: Any, bitmask: Any) -> None: ...

@final
class Sequences:
    def __new__(cls, matcher: Matcher) -> Self: ...
    def fill_masks(self, ids: Any, bitmask: Any) -> None: ...

@final
class Slots:
    def clear(self, slot: int) -> None: ...
    def start(self, slot: int, matcher: Matcher, prompt_len: int, written: Sequence[int]) -> None: ...
    def has_any(self, slots: Sequence[int]) -> bool: ...
    def fill_masks(self, rows: Any, bitmask: Any) -> None: ...
