"""The backend under SGLang's own classes, without its server. Run it where SGLang and sconce are installed."""

import json
from concurrent.futures import Future

import jsonschema
import pytest
import torch
import transformers
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject, create_grammar_backend
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context
from sglang.srt.sampling.grammar_mask import build_grammar_mask, traverse_tree

TOKENIZER = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
WIDTH, END = 49_280, TOKENIZER.eos_token_id


def backend(**settings):
    load_plugins()
    with get_context().override_server_args(grammar_backend="sconce", **settings):
        return create_grammar_backend(None, TOKENIZER, WIDTH, {END})


def grammar(backend, kind, text, reasons=False):
    found, _ = backend.get_cached_or_future_value((kind, text), reasons)
    if isinstance(found, Future):
        found = found.result()
        backend.set_cache((kind, text), found.copy())
    return found


def masked(grammars):
    logits = torch.rand(len(grammars), WIDTH)
    build_grammar_mask(grammars, vocab_size=WIDTH, device="cpu").apply(logits)
    return logits


def test_a_batch_of_different_constraints_ends_valid():
    torch.manual_seed(0)
    own, schema = backend(), {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True}
    keys = [("json", json.dumps(schema))] * 2 + [("regex", "[0-9]{3}"), ("ebnf", 'root ::= "a" | "b"')]
    grammars, texts = [grammar(own, *key) for key in keys], [[] for _ in keys]
    while not all(each.is_terminated() for each in grammars):
        *rows, free = masked([*grammars, None])
        assert free.isfinite().all()
        for each, text, row in zip(grammars, texts, rows, strict=True):
            text += [] if each.is_terminated() else [int(row.argmax())]
            each.accept_token(text[-1])
    first, second, digits, letter = TOKENIZER.batch_decode(texts, skip_special_tokens=True)
    jsonschema.validate(json.loads(first), schema)
    assert sorted(json.loads(second)) == [1, 2, 3] and len(digits) == 3 and digits.isdigit() and letter in "ab"


def test_a_tree_of_drafts_is_rolled_back():
    one, two, three = TOKENIZER.convert_tokens_to_ids(list("123"))
    own = grammar(backend(), "regex", "12|3")
    masks = own.allocate_vocab_mask(WIDTH, 5, "cpu")
    # The root has the children 1 and 3, and after 1 come 2 and the end.
    tree = [[1, 3, -1, 4, -1], [-1, 2, -1, -1, -1], [0, one, three, two, END]]
    traverse_tree(*map(torch.tensor, tree), own, masks, WIDTH)
    logits = torch.zeros(5, WIDTH)
    own.apply_vocab_mask(logits, masks)
    assert [row.isfinite().nonzero().flatten().tolist() for row in logits[:4]] == [[one, three], [two], [END], [END]]
    with pytest.raises(ValueError):
        own.accept_token(two)
    assert not own.try_accept_tokens([one, three]) and own.try_accept_tokens([one, two, END]) and own.is_terminated()


def test_a_bad_constraint_is_reported():
    for kind, text, part in [("json", '{"type": 1}', "/type"), ("structural_tag", "{}", "structural")]:
        found = grammar(backend(), kind, text)
        assert isinstance(found, InvalidGrammarObject) and part in found.error_message


@pytest.mark.parametrize("is_strict", [False, True])
def test_a_model_may_reason_first(is_strict):
    own = grammar(backend(reasoning_parser="qwen3", enable_strict_thinking=is_strict), "regex", "1", reasons=True)
    assert masked([own]).isfinite().sum() > 40_000
    for token in TOKENIZER.encode("Well ") + TOKENIZER.encode("</think>"):
        own.accept_token(token)
    assert masked([own]).isfinite().sum() == 1
