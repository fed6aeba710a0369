"""Vocabularies, constraints, matchers and bitmasks."""

import copy
import json
import multiprocessing
import pickle
import random
import threading
from typing import Literal

import jsonschema
import numpy as np
import pydantic
import pytest
import sconce
import torch
from conftest import END, PERSON, allowed
from sconce._bitmask import _apply_with_torch
from sconce._native import Slots


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]


TOOLS = [{"name": "feed", "parameters": Pet.model_json_schema()}]
CALL = '<tool_call>\n{"name": "feed", "arguments": {"kind": "cat"}}\n</tool_call>'


def accept(matcher, text):
    for byte in text.encode():
        matcher.accept(byte)
    return matcher


@pytest.mark.parametrize(
    ("source", "valid", "invalid"),
    [
        ({"schema": Pet}, '{"kind": "cat"}', '{"kind": "cow"}'),
        ({"schema": pydantic.TypeAdapter(list[int])}, "[1]", "[1.5]"),
        ({"schema": {"const": "é"}}, '"é"', '"e"'),
        ({"schema": '\ufeff{"maximum": 3}\r\n'}, "3", "4"),
        ({"schema": {"$ref": "urn:pet"}, "documents": {"urn:pet": Pet}}, '{"kind":"dog"}', "{}"),
        ({"schema": {"type": "integer"}, "language": "exact"}, "1.0", "1.5"),
        ({"regex": "[a-c]{2}", "schema": None}, "ab", "abc"),
        ({"choice": ["yes", "no"]}, "no", "n"),
        ({"grammar": 'root ::= "(" root ")" | "x"'}, "((x))", "(x"),
        ({"grammar": 'start: "a"+'}, "aa", "b"),
        ({"tools": TOOLS, "tool_format": "hermes", "tool_choice": "required"}, CALL, CALL.replace("cat", "cow")),
    ],
)
def test_each_kind_of_constraint_compiles(vocabulary, source, valid, invalid):
    constraint, checker = sconce.Constraint(vocabulary, **source), sconce.Checker(**source)
    assert accept(constraint.matcher(), valid).may_end()
    assert constraint.matcher().fitting([*invalid.encode(), END]) <= len(invalid.encode())
    checker.check(valid)
    with pytest.raises(sconce.MismatchError):
        checker.check(invalid)


def test_files_are_read_as_people_save_them(vocabulary, tmp_path):
    for key, text in {"schema": '{"const": 7}', "grammar": '# größe\r\n\r\nroot ::= "7"'}.items():
        (tmp_path / "my file").write_bytes(f"\ufeff{text}\r\n".encode())
        assert accept(sconce.Constraint(vocabulary, **{key: tmp_path / "my file"}).matcher(), "7").may_end()
    with pytest.raises(FileNotFoundError, match="nothing"):
        sconce.Vocabulary.from_file(tmp_path / "nothing")


def test_errors_are_typed_and_carry_their_place(vocabulary):
    def fault(kind, **source):
        with pytest.raises(kind) as caught:
            sconce.Constraint(vocabulary, **source).matcher(3)
        return pickle.loads(pickle.dumps(caught.value))

    error = fault(sconce.SchemaError, schema={"properties": {"a/b": {"pattern": r"(a)\1"}}})
    assert (error.kind, error.pointer) == ("unsupported", "/properties/a~1b/pattern")
    assert fault(sconce.UnsatisfiableError, schema=False).kind == "unsatisfiable"
    assert fault(sconce.SchemaError, schema=PERSON, limits={"schema_bytes": 9}).kind == "limit"
    assert fault(sconce.GrammarError, grammar='root ::= "a"\nb ::= (').line == 2
    assert fault(sconce.BudgetError, choice=["long"]).needed == 4
    assert "nap" in str(fault(sconce.ToolError, tools=TOOLS, tool_choice="nap"))
    assert "`regex`" in str(fault(TypeError, schema=True, regex="a")) and "`shema`" in str(fault(TypeError, shema=True))
    assert "`choice`" in str(fault(TypeError, choice="yes"))
    with pytest.raises(sconce.MismatchError, match="in /1") as caught:
        sconce.Checker(schema={"items": {"type": "string"}}).check('["é", 1]')
    assert caught.value.offset == 6


def test_a_matcher_goes_back_branches_and_keeps_its_budget(vocabulary):
    matcher = accept(sconce.Constraint(vocabulary, regex="ab+c(de)?").matcher(5), "ab")
    assert (matcher.token_count, matcher.tokens_left, matcher.allowed_tokens(5)) == (2, 3, list(b"bc"))
    fork = accept(copy.deepcopy(matcher), "cd")
    assert (fork.forced_tokens(), fork.completion(9), fork.may_end()) == (list(b"e"), list(b"e"), False)
    accept(matcher, "bb")
    for token, is_over_budget in [(ord("b"), True), (ord("x"), False)]:
        with pytest.raises(sconce.TokenError) as caught:
            matcher.accept(token)
        assert caught.value.is_over_budget == is_over_budget
    mask = sconce.allocate_bitmask(1, vocabulary)
    matcher.fill_mask(mask, with_budget=False)
    assert allowed(mask[0]) == list(b"bc") and accept(matcher, "c").must_end() and matcher.is_complete()
    matcher.accept(END)
    assert matcher.has_ended()
    matcher.rollback(2)
    assert matcher.token_count == 4
    matcher.reset()
    with pytest.raises(sconce.TokenError):
        matcher.rollback(1)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_a_batch_fills_its_rows_and_accepts_all_or_nothing(vocabulary, convert):
    matchers = [sconce.Constraint(vocabulary, choice=[text]).matcher() for text in "ab"]
    bitmask = convert(np.zeros((3, vocabulary.mask_words), np.int32))
    sconce.fill_masks(matchers, bitmask, [2, 0])
    assert [allowed(row) for row in bitmask] == [[98], [], [97]]
    with pytest.raises(sconce.TokenError) as caught:
        sconce.accept_tokens(matchers, [97, 97])
    assert (caught.value.row, matchers[0].token_count) == (1, 0)
    sconce.accept_tokens([*matchers, None], [97, 98, 0])
    sconce.fill_masks([None, *matchers], bitmask)
    assert bitmask[0].tolist() == [-1] * vocabulary.mask_words and allowed(bitmask[1]) == [END]


def test_a_wrong_bitmask_raises(vocabulary):
    matcher, words = sconce.Constraint(vocabulary, regex="a").matcher(), vocabulary.mask_words
    good, frozen = np.zeros((1, words), np.int32), np.frombuffer(bytes(4 * words), np.int32)
    for bad in [good.astype(np.int64), good.astype(">i4"), good.astype(np.float32), torch.zeros(1, words), [0], None]:
        with pytest.raises(TypeError, match="int32"):
            sconce.fill_masks([matcher], bad)
    shapes = [(1, words - 1), (1, words + 1), (2, words), (0, words), (1, 0), (1, 1, words)]
    strided, unaligned = np.zeros((1, 2 * words), np.int32)[:, ::2], np.zeros(4 * words + 1, np.uint8)[1:]
    elsewhere = torch.zeros(1, words, dtype=torch.int32, device="meta")
    arrays = [strided, *(np.zeros(shape, np.int32) for shape in shapes)]
    for bad in [frozen, unaligned.view(np.int32), elsewhere, *arrays, *map(torch.from_numpy, arrays)]:
        with pytest.raises(ValueError):
            sconce.fill_masks([matcher], bad)
    two = np.zeros((2, words), np.int32)
    for matchers, rows in [([matcher, matcher], None), ([matcher, None], [1, 1]), ([matcher], [2])]:
        with pytest.raises(ValueError):
            sconce.fill_masks(matchers, two, rows)
    assert not two.any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("width", [90, 96, 131])
def test_every_way_of_applying_a_mask_agrees(dtype, width):
    bitmask = np.random.default_rng(1).integers(-(2**31), 2**31, (2, 3), np.int32)
    ones = torch.ones(2, width, dtype=dtype)
    ways = [(sconce.apply_masks, ones.clone()), (_apply_with_torch, ones.clone())]
    ways += [(sconce.apply_masks, torch.ones(2, 2, width, dtype=dtype)[:, 1])]
    ways += [(sconce.apply_masks, ones.numpy())] if dtype != torch.bfloat16 else []
    for apply, logits in ways:
        apply(logits, bitmask)
        for row, mask in zip(logits.tolist(), bitmask, strict=True):
            assert row == [1 if token in allowed(mask) else -np.inf for token in range(width)]


def test_a_real_vocabulary_writes_valid_documents_and_calls(tokenizer):
    vocabulary, draw = sconce.Vocabulary.from_tokenizer(tokenizer, width=49_200), random.Random(3)
    assert (vocabulary.end_tokens[0], vocabulary.mask_words) == (tokenizer.eos_token_id, 1538)
    assert vocabulary.encode("a café") == tokenizer.encode("a café")

    def walk(constraint):
        matcher, tokens = constraint.matcher(60), []
        while not matcher.has_ended():
            tokens.append(draw.choice(matcher.allowed_tokens(vocabulary.width)))
            matcher.accept(tokens[-1])
        return tokens

    jsonschema.validate(json.loads(vocabulary.decode(walk(sconce.Constraint(vocabulary, schema=PERSON)))), PERSON)
    constraint = sconce.Constraint(vocabulary, tools=TOOLS, tool_choice="feed")
    (call,) = constraint.parse_reply([*walk(constraint), 500])["tool_calls"]
    assert call["name"] == "feed" and Pet(**call["arguments"])
    assert "feed" in constraint.instructions and constraint.template_tools is None


def fill_slowly(vocabulary):
    """Enough work to be shared among threads."""
    constraint = sconce.Constraint(vocabulary, regex="[a-z]{1,3}")
    matchers, bitmask = [constraint.matcher() for _ in range(20_000)], sconce.allocate_bitmask(20_000, vocabulary)
    sconce.fill_masks(matchers, bitmask)
    assert (bitmask == bitmask[0]).all() and len(allowed(bitmask[0])) == 26


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_a_forked_process_can_fill_batches(vocabulary):
    fill_slowly(vocabulary)
    child = multiprocessing.get_context("fork").Process(target=fill_slowly, args=[vocabulary], daemon=True)
    for worker in [threading.Thread(target=fill_slowly, args=[vocabulary], daemon=True), child]:
        worker.start()
        worker.join(30)
        assert not worker.is_alive()
    assert child.exitcode == 0


def test_slots_follow_reordering_drafts_and_preemption(vocabulary):
    slots, start = Slots(), sconce.Constraint(vocabulary, regex="abc?d").matcher()

    def step(*rows):
        bitmask = sconce.allocate_bitmask(len(rows), vocabulary)
        slots.fill_masks(np.array([(slot, position, ord(last)) for slot, position, last in rows]), bitmask)
        return ["".join(map(chr, allowed(row))) if row[0] != -1 else "free" for row in bitmask]

    slots.start(4, start, 10, [])
    assert step((4, 5, "p")) == ["a"] and step((0, 3, "p"), (4, 9, "p")) == ["free", "a"]
    assert step((4, 10, "a"), (4, 11, "b"), (4, 12, "x"), (4, 13, "d"), (0, 4, "p")) == [
        "b",
        "cd",
        *chr(END) * 2,
        "free",
    ]
    assert step((4, 12, "c")) == ["d"]
    slots.start(1, start, 10, list(b"abc"))
    assert step((1, 10, "a")) == ["b"] and step((1, 12, "c")) == ["d"]
    slots.clear(1)
    assert step((1, 12, "c")) == ["free"] and not slots.has_any([1, 0])
