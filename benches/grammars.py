"""Prints cases for `sconce-bench`: the example grammars, some regexes, and sets of 5, 50 and 500 tools.

The tools are those of MaskBench's function-calling cases. A GBNF case also gets the Lark that llguidance's own
converter makes of it, which is how that engine reads GBNF.

usage: python grammars.py MASKBENCH.jsonl.xz      (needs llguidance)
"""

import json
import lzma
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from llguidance.gbnf_to_lark import gbnf_to_lark

Case = dict[str, Any]

GRAMMARS = Path(__file__).parent.parent / "grammars"
REGEXES = {
    "date": (r"\d{4}-\d{2}-\d{2}T\d{2}:\d{2}", ["2026-03-14T09:26", "1999-12-31T23:59"]),
    "email": (r"[a-z0-9._]+@[a-z0-9-]+(\.[a-z]{2,12})+", ["ada.lovelace@engines.example.org", "k9@mail.example"]),
    "phone": (r"\+?[0-9]{1,3} \([0-9]{3}\) [0-9]{3}-[0-9]{4}", ["+1 (415) 555-0132"]),
    "address": (r"((25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])", ["192.0.2.144"]),
    "label": ("positive|negative|neutral|mixed feelings", ["negative", "mixed feelings"]),
    "words": (r"\w+( \w+){2,11}\.", ["Grüße aus Köln und aus 東京 an alle Leser."]),
    "line": (r"Summary: [^\n]{10,200}\n", ["Summary: The lamp arrived late, and its shade (glass) was cracked.\n"]),
    "list": (r"(- [A-Z][a-z ]+\n){2,5}", ["- Buy some milk\n- Walk the dog\n- Call the plumber about the sink\n"]),
}
LEAD = "Certainly. I will look that up for you right away, and then explain what the result means.\n"


def tests(valid: list[str], invalid: list[str]) -> list[Case]:
    return [{"valid": text in valid, "text": text} for text in valid + invalid]


def grammars() -> Iterator[Case]:
    for name, texts in json.loads((GRAMMARS / "examples.json").read_text(encoding="utf-8")).items():
        source = (GRAMMARS / name).read_text(encoding="utf-8")
        forms = {"lark": source} if name.endswith(".lark") else {"gbnf": source, "lark": gbnf_to_lark(source)}
        yield {"name": name, "tests": tests(texts["valid"], texts["invalid"])} | forms


def tool_sets(path: str) -> Iterator[Case]:
    """In the format of Hermes and Qwen, with free text before the call."""
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        cases = [case for case in map(json.loads, lines) if case["name"].startswith("Glaive")]
    plain = [case for case in cases if not any(word in json.dumps(case["schema"]) for word in ['Of"', "dependencies"])]
    tools = [(case["schema"], test["text"]) for case in plain for test in case["tests"][:1] if test["valid"]]
    for size, sets in [(5, 20), (50, 10), (500, 3)]:
        for index in range(sets):
            chosen = dict(enumerate(tools[index * min(size, 50) :][:size]))
            calls = " | ".join(
                json.dumps(f'tool_{number}", "arguments": ') + " %json " + json.dumps(schema)
                for number, (schema, _) in chosen.items()
            )
            lark = (
                f'start: TEXT | opened "\\n{{\\"name\\": \\"" call "}}\\n</tool_call>"\ncall: {calls}\n'
                'opened[lazy]: TEXT "<tool_call>"\nTEXT: /(.|\\n)*/\n'
            )
            texts = [
                f'{LEAD}<tool_call>\n{{"name": "tool_{number}", "arguments": {text}}}\n</tool_call>'
                for number, (_, text) in list(chosen.items())[:: max(2, size // 3)]
            ]
            yield {"name": f"{size} tools/{index}", "lark": lark, "tests": tests(texts, [])}


if __name__ == "__main__":
    regexes = (
        {"name": f"regexes/{name}", "regex": r, "tests": tests(texts, [])} for name, (r, texts) in REGEXES.items()
    )
    for each in [*grammars(), *regexes, *tool_sets(sys.argv[1])]:
        print(json.dumps(each))
