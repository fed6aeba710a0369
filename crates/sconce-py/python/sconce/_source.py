"""The keyword arguments that describe a constraint."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class Source(TypedDict, total=False):
    """Give one of the first five. `schema` beside `tools` is that of the final answer."""

    schema: Any
    """A dict, JSON text, a path, or a Pydantic model or TypeAdapter."""
    regex: str | None
    grammar: str | PathLike[str] | None
    """GBNF or Lark, as text or as a path."""
    choice: Sequence[str] | None
    tools: Any
    """OpenAI's, Anthropic's or MCP's list of tools: as it is, as JSON text, or as a path."""
    tool_choice: str | None
    """auto, required, none, or a tool's name."""
    tool_format: str | None
    parallel_tool_calls: bool | None
    language: Literal["default", "ordered", "exact"] | None
    base_uri: str | None
    documents: dict[str, Any] | None
    """The schemas that a `$ref` may name, by URI. No other is ever read."""
    limits: dict[str, int] | None
