"""Shared by the package's tests. Those that need a model download SmolLM2-135M-Instruct."""

import pytest
import sconce

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
END = 256
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 12},
        "age": {"type": "integer", "minimum": 0, "maximum": 99},
    },
    "required": ["name", "age"],
    "additionalProperties": False,
}


@pytest.fixture(scope="session")
def vocabulary():
    """Each byte is a token."""
    return sconce.Vocabulary.from_tokens([bytes([byte]) for byte in range(256)], [END])


@pytest.fixture(scope="session")
def tokenizer():
    import transformers

    return transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")


def allowed(mask):
    """The tokens of one row of a bitmask."""
    return [32 * index + bit for index, word in enumerate(mask.tolist()) for bit in range(32) if word >> bit & 1]
