"""Times XGrammar's Python package, with the loop of ``benches/src/timing.rs``."""

import json
import sys
from time import perf_counter_ns
from typing import Any

import xgrammar


class Timer:
    """Replays tokenized cases on one vocabulary."""

    def __init__(self, tokens: list[list[int]], end: int) -> None:
        info = xgrammar.TokenizerInfo([bytes(token) for token in tokens], stop_token_ids=[end])
        self.compiler = xgrammar.GrammarCompiler(info, max_threads=1)
        self.mask = xgrammar.allocate_token_bitmask(1, len(tokens))
        self.words = memoryview(self.mask.numpy()[0])

    def replay(self, compiled: xgrammar.CompiledGrammar, tokens: list[int], times: list[float]) -> bool:
        """Appends the time of each step, and says whether the text is accepted."""
        matcher = xgrammar.GrammarMatcher(compiled)
        for token in tokens:
            start = perf_counter_ns()
            matcher.fill_next_token_bitmask(self.mask)
            if not (self.words[token // 32] >> (token % 32) & 1 and matcher.accept_token(token)):
                return False
            times.append((perf_counter_ns() - start) / 1e3)
        return bool(matcher.accept_token(matcher.stop_token_ids[0]))

    def run(self, case: dict[str, Any]) -> dict[str, Any]:
        """The line that ``sconce-bench replay`` would print for a case."""
        cold: list[float] = []
        warm: list[float] = []
        outcome = {"name": case["name"], "unsatisfiable": False, "cold_us": cold, "warm_us": warm}
        start = perf_counter_ns()
        try:
            # Without strict mode, keys that a schema does not declare are allowed, as the specification says.
            compiled = self.compiler.compile_json_schema(case["schema"], strict_mode=False)
            xgrammar.GrammarMatcher(compiled).fill_next_token_bitmask(self.mask)
        except (RuntimeError, ValueError) as error:
            return outcome | {"refused": str(error), "accepted": [], "first_mask_us": 0}
        first_mask = (perf_counter_ns() - start) / 1e3
        accepted = [self.replay(compiled, test["tokens"], cold if test["valid"] else []) for test in case["tests"]]
        for test in case["tests"]:
            if test["valid"]:
                self.replay(compiled, test["tokens"], warm)
        return outcome | {"refused": None, "accepted": accepted, "first_mask_us": first_mask}


def main() -> None:
    """Reads the vocabulary and then one case a line."""
    timer = Timer(**json.loads(sys.stdin.readline()))
    timer.run({"name": "", "schema": '{"properties": {"a": {"type": "string"}}}', "tests": []})
    for line in sys.stdin:
        print(json.dumps(timer.run(json.loads(line))))


if __name__ == "__main__":
    main()
