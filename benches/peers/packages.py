"""Times the peers that are Python packages, with the loop of ``benches/src/timing.rs``.

usage: python packages.py xgrammar|outlines
"""

import json
import sys
from time import perf_counter_ns
from typing import Any

import numpy as np


class XGrammar:
    def __init__(self, tokens: list[bytes], end: int) -> None:
        import xgrammar

        self.start = xgrammar.GrammarMatcher
        self.compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(tokens, stop_token_ids=[end]), max_threads=1)
        self.mask = xgrammar.allocate_token_bitmask(1, len(tokens))
        self.words = memoryview(self.mask.numpy()[0])

    def compile(self, schema: str) -> Any:
        # Without strict mode, keys that a schema does not declare are allowed, as the specification says.
        return self.compiler.compile_json_schema(schema, strict_mode=False)

    def fill(self, matcher: Any) -> None:
        matcher.fill_next_token_bitmask(self.mask)

    def accept(self, matcher: Any, token: int) -> None:
        matcher.accept_token(token)


class Outlines:
    def __init__(self, tokens: list[bytes], end: int) -> None:
        import outlines_core

        ids: dict[bytes, list[int]] = {}
        for token, text in filter(lambda entry: entry[1], enumerate(tokens)):
            ids.setdefault(text, []).append(token)
        self.package, self.start = outlines_core, outlines_core.Guide
        self.vocabulary = outlines_core.Vocabulary(end, ids)
        self.mask = np.zeros((len(tokens) + 31) // 32, np.int32)
        self.words, self.place = self.mask.data, (self.mask.ctypes.data, self.mask.size, self.mask.itemsize)

    def compile(self, schema: str) -> Any:
        return self.package.Index(self.package.json_schema.build_regex_from_schema(schema), self.vocabulary)

    def fill(self, guide: Any) -> None:
        guide.write_mask_into(*self.place)

    def accept(self, guide: Any, token: int) -> None:
        guide.advance(token, return_tokens=False)


def replay(engine: XGrammar | Outlines, compiled: Any, tokens: list[int], end: int, times: list[float]) -> bool:
    """Appends the time of each step, and says whether the text is accepted."""
    matcher = engine.start(compiled)
    for token in tokens:
        start = perf_counter_ns()
        engine.fill(matcher)
        if not engine.words[token // 32] >> (token % 32) & 1:
            return False
        engine.accept(matcher, token)
        times.append((perf_counter_ns() - start) / 1e3)
    engine.fill(matcher)
    return bool(engine.words[end // 32] >> (end % 32) & 1)


def run(engine: XGrammar | Outlines, case: dict[str, Any], end: int) -> dict[str, Any]:
    """The line that ``sconce-bench replay`` would print for a case."""
    cold: list[float] = []
    warm: list[float] = []
    outcome = {"name": case["name"], "unsatisfiable": False, "cold_us": cold, "warm_us": warm}
    start = perf_counter_ns()
    try:
        compiled = engine.compile(case["schema"])
        engine.fill(engine.start(compiled))
    except (RuntimeError, TypeError, ValueError) as error:
        return outcome | {"refused": str(error), "accepted": [], "first_mask_us": 0}
    first_mask = (perf_counter_ns() - start) / 1e3
    accepted = [replay(engine, compiled, test["tokens"], end, cold if test["valid"] else []) for test in case["tests"]]
    for test in case["tests"]:
        if test["valid"]:
            replay(engine, compiled, test["tokens"], end, warm)
    return outcome | {"refused": None, "accepted": accepted, "first_mask_us": first_mask}


def main() -> None:
    """Reads the vocabulary and then one case a line."""
    given = json.loads(sys.stdin.readline())
    tokens, end = [bytes(token) for token in given["tokens"]], given["end"]
    engine = XGrammar(tokens, end) if sys.argv[1] == "xgrammar" else Outlines(tokens, end)
    run(engine, {"name": "", "schema": '{"properties": {"a": {"type": "string"}}}', "tests": []}, end)
    for line in sys.stdin:
        print(json.dumps(run(engine, json.loads(line), end)))


if __name__ == "__main__":
    main()
