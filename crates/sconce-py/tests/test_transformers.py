"""`generate` of transformers, on a real model."""

import json
import re

import jsonschema
import pytest
import torch
import transformers
from conftest import MODEL, PERSON
from sconce.transformers import LogitsProcessor

PROMPTS = ["Ada, 36, as JSON:", "Grace Hopper lived in New York, and she was 85 years old. As JSON:"]


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


@pytest.fixture
def generate(model, tokenizer):
    def generate(processor, prompts, max_new_tokens=24, **options):
        torch.manual_seed(0)
        given = tokenizer(prompts, return_tensors="pt", padding=True)
        ids = model.generate(**given, logits_processor=[processor], max_new_tokens=max_new_tokens, **options)
        return tokenizer.batch_decode(ids[:, given.input_ids.shape[1] :], skip_special_tokens=True)

    return generate


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 2),
        ({"do_sample": True, "temperature": 1.5, "num_return_sequences": 3}, 6),
        ({"num_beams": 3, "num_return_sequences": 3}, 6),
        ({"num_beams": 2, "do_sample": True}, 2),
    ],
)
def test_padded_batches_give_valid_documents(tokenizer, generate, options, count):
    texts = generate(LogitsProcessor(tokenizer, schema=PERSON, max_tokens=24), PROMPTS, **options)
    assert len(texts) == count
    for text in texts:
        jsonschema.validate(json.loads(text), PERSON)


def test_more_beams_than_documents_keep_the_best_valid(tokenizer, generate):
    assert set(generate(LogitsProcessor(tokenizer, choice=["y", "n"]), PROMPTS, num_beams=5)) <= {"y", "n"}


def test_one_processor_serves_many_calls(tokenizer, generate):
    processor = LogitsProcessor(tokenizer, regex=" [a-z]{3}!")
    (first,) = generate(processor, ["Say it:"])
    ended = f"Say it:{first}{tokenizer.eos_token}"
    for prompts in [
        ["Say it:"],
        [ended],
        [f"{ended} Again:"],
        ["Say it:"],
        ["Say it: a"],
        ["Say it:?"],
        ["Say"],
        PROMPTS,
    ]:
        assert all(re.fullmatch(" [a-z]{3}!", text) for text in generate(processor, prompts)), prompts


def test_drafts_that_are_taken_back_change_nothing(model, tokenizer, generate):
    processor, prompts = LogitsProcessor(tokenizer, PERSON, 24), ['{"name": "Bo", "age": 7} Ada, 36, as JSON:']
    plain = generate(processor, prompts)
    assert generate(processor, prompts, prompt_lookup_num_tokens=4) == plain
    small = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, num_hidden_layers=12)
    assert generate(processor, prompts, assistant_model=small) == plain


def test_a_ban_on_every_allowed_token_gives_way(tokenizer, generate):
    assert generate(LogitsProcessor(tokenizer, regex="1111"), ["Go:"], no_repeat_ngram_size=1) == ["1111"]


def test_a_draft_that_ends_the_document_starts_no_other(tokenizer, generate):
    prompts = ["A:no<|endoftext|>yes sir\nA:"]
    texts = generate(LogitsProcessor(tokenizer, choice=["yes", "no"]), prompts, 8, prompt_lookup_num_tokens=4)
    assert texts in [["yes"], ["no"]]
