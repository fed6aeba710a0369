"""Times the Python packages of sconce, llguidance and XGrammar in one run, at batch 1, 32 and 256.

The cases are a seeded sample of MaskBench's function-calling schemas, of those whose text all three accept. Each row
of a batch has its own schema, and a row whose text has ended starts it again until the longest has ended. Each engine
gets the batch calls of its own package, and a new vocabulary for each batch size.

usage: python from_python.py MASKBENCH.jsonl.xz TOKENIZER.json      (needs the three packages, and transformers)
"""

import json
import lzma
import os
import random
import sys
import timeit
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import llguidance
import llguidance.hf
import llguidance.numpy
import numpy as np
import sconce
import torch
import transformers
import xgrammar

CASES, SIZES = 512, [1, 32, 256]

Case = tuple[str, list[int]]


class Engine(NamedTuple):
    """Each call but the first takes a whole batch. `accept` raises or gives a False if a token is refused."""

    compile: Callable[[str], Any]
    fill: Callable[[list[Any]], object]
    accept: Callable[[list[Any], list[int]], list[bool] | None]


def with_sconce(tokenizer: Any, size: int) -> Engine:
    vocabulary = sconce.Vocabulary.from_tokenizer(tokenizer)
    mask = sconce.allocate_bitmask(size, vocabulary)

    def compile(schema: str) -> Any:
        return sconce.Constraint(vocabulary, schema=schema, language="ordered").matcher()

    if size == 1:
        return Engine(compile, lambda rows: rows[0].fill_mask(mask), lambda rows, ids: rows[0].accept(ids[0]))
    return Engine(compile, lambda rows: sconce.fill_masks(rows, mask), sconce.accept_tokens)


def with_llguidance(tokenizer: Any, size: int) -> Engine:
    vocabulary, api = llguidance.hf.from_tokenizer(tokenizer), llguidance.numpy
    mask, threads = api.allocate_token_bitmask(size, len(tokenizer)), llguidance.LLExecutor(os.cpu_count())

    def compile(schema: str) -> Any:
        return llguidance.LLMatcher(vocabulary, llguidance.LLMatcher.grammar_from_json_schema(schema), log_level=0)

    if size == 1:
        return Engine(
            compile,
            lambda rows: api.fill_next_token_bitmask(rows[0], mask),
            lambda rows, ids: [rows[0].consume_token(ids[0])],
        )
    return Engine(
        compile,
        lambda rows: api.fill_next_token_bitmask_par(threads, list(zip(rows, range(size), strict=True)), mask),
        lambda rows, ids: api.consume_token_par(threads, list(zip(rows, ids, strict=True))),
    )


def with_xgrammar(tokenizer: Any, size: int) -> Engine:
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer), max_threads=os.cpu_count())
    mask, batch = xgrammar.allocate_token_bitmask(size, len(tokenizer)), xgrammar.BatchGrammarMatcher(os.cpu_count())

    def compile(schema: str) -> Any:
        return xgrammar.GrammarMatcher(compiler.compile_json_schema(schema, strict_mode=False))

    if size == 1:
        return Engine(
            compile,
            lambda rows: rows[0].fill_next_token_bitmask(mask),
            lambda rows, ids: [rows[0].accept_token(ids[0])],
        )
    return Engine(compile, lambda rows: batch.batch_fill_next_token_bitmask(rows, mask), batch.batch_accept_token)


ENGINES = {"sconce": with_sconce, "llguidance": with_llguidance, "xgrammar": with_xgrammar}


def accepts(engine: Engine, case: Case) -> bool:
    try:
        rows = [engine.compile(case[0])]
        return all(engine.accept(rows, [token]) != [False] for token in case[1])
    except (ValueError, RuntimeError):
        return False


def choose(path: str, tokenizer: Any) -> list[Case]:
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        found = [case for case in map(json.loads, lines) if case["name"].startswith(("BFCL", "Glaive"))]
    random.Random(0).shuffle(found)
    engines, cases = [make(tokenizer, 1) for make in ENGINES.values()], []
    for case in found:
        for text in [test["text"] for test in case["tests"] if test["valid"]][:1]:
            own = json.dumps(case["schema"]), tokenizer.encode(text, add_special_tokens=False)
            cases += [own] if all(accepts(engine, own) for engine in engines) else []
        if len(cases) == CASES:
            return cases
    sys.exit(f"there are only {len(cases)} cases")


def measure(engine: Engine, cases: list[Case], size: int) -> list[float]:
    """In microseconds: the median of compiling a batch and filling its first masks, and the step's mean and p99."""
    firsts, steps = [], []
    for start in range(0, len(cases), size):
        batch, clock = cases[start : start + size], perf_counter()
        rows = [engine.compile(schema) for schema, _ in batch]
        engine.fill(rows)
        firsts.append(perf_counter() - clock)
        for step in range(max(len(tokens) for _, tokens in batch)):
            for row, (_, tokens) in zip(rows, batch, strict=True):
                if step and step % len(tokens) == 0:
                    row.reset()
            ids, clock = [tokens[step % len(tokens)] for _, tokens in batch], perf_counter()
            taken = engine.accept(rows, ids)
            engine.fill(rows)
            steps.append(perf_counter() - clock)
            assert all(taken or [])
    return [1e6 * float(figure) for figure in [np.median(firsts), np.mean(steps), np.percentile(steps, 99)]]


def call_costs() -> dict[str, float]:
    """Whole calls on a vocabulary of 256 bytes, where Rust has next to nothing to do, bound what Python adds."""
    vocabulary = sconce.Vocabulary.from_tokens([bytes([byte]) for byte in range(256)], [256])
    matcher, array = sconce.Constraint(vocabulary, schema=True).matcher(), sconce.allocate_bitmask(1, vocabulary)
    matcher.accept(ord('"'))
    names = {"matcher": matcher, "array": array, "tensor": torch.from_numpy(array), "sconce": sconce}
    calls = ["matcher.accept(97)", "matcher.fill_mask(array)", "matcher.fill_mask(tensor)"]
    calls += ["sconce.fill_masks([matcher], array)", "sconce.fill_masks([matcher], tensor)"]
    return {call: 1e2 * float(np.median(timeit.repeat(call, number=10_000, globals=names))) for call in calls}


def main() -> None:
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=sys.argv[2])
    tokenizer.eos_token = tokenizer.convert_ids_to_tokens(sconce.Vocabulary.from_file(sys.argv[2]).end_tokens[0])
    cases = choose(sys.argv[1], tokenizer)
    print("| µs | batch | compile and first mask p50 | step mean | step p99 |\n|---|---|---|---|---|")
    for size in SIZES:
        table = {name: measure(make(tokenizer, size), cases, size) for name, make in ENGINES.items()}
        own, *peers = table.values()
        table["**times faster than the better**"] = list(np.min(peers, axis=0) / own)
        for name, figures in table.items():
            print(f"| {name} | {size} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)
    for call, cost in call_costs().items():
        print(f"{call}: {cost:.2f} µs")


main()
