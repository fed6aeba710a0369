"""Times each feature through the command, the server and Python, at a usual size and at ten times that.

A figure is the least of three runs, in milliseconds. One that runs a model lasts until its first output.

usage: python interfaces.py SCONCE [PART OF A NAME]      (needs sconce-llm and transformers)
"""

import functools
import http.client
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sconce
import torch
import transformers
from sconce.transformers import LogitsProcessor

COMMAND, GRAMMARS = sys.argv[1], Path(__file__).parent.parent / "grammars"
INVOICE, MODEL = str(GRAMMARS / "invoice.schema.json"), "HuggingFaceTB/SmolLM2-360M-Instruct"
FOLDER, SERIAL = tempfile.TemporaryDirectory(), itertools.count()

Work = Callable[[], object]


def saved(text: str, extension: str = "json") -> str:
    path = Path(FOLDER.name, f"{next(SERIAL)}.{extension}")
    path.write_text(text)
    return str(path)


def schema(keys: int) -> dict[str, Any]:
    return {"properties": {f"key{n}": {"type": "string", "maxLength": 9} for n in range(keys)}, "required": ["key0"]}


def tools(count: int) -> list[Any]:
    return [{"type": "function", "function": {"name": f"tool{n}", "parameters": schema(3)}} for n in range(count)]


def records(count: int) -> str:
    items = [{"name": f"Item number {n}", "price": n / 4, "tags": ["a", "b"]} for n in range(count)]
    return json.dumps({"items": items})


def command(*arguments: str) -> Work:
    def run() -> None:
        with subprocess.Popen([COMMAND, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            assert process.stdout and (process.stdout.read(1) if arguments[0] == "generate" else process.stdout.read())
            process.kill()

    return run


def words(count: int) -> str:
    """A prompt that no earlier one starts like."""
    return f"{next(SERIAL)} " + "The lamp came late. " * (count // 4)


@functools.cache
def server() -> tuple["subprocess.Popen[str]", str]:
    process = subprocess.Popen([COMMAND, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True)
    assert process.stderr
    return process, process.stderr.readline().split("//")[1].strip()


def request(prompt: Callable[[], str], **fields: Any) -> Work:
    def run() -> None:
        connection, messages = http.client.HTTPConnection(address), [{"role": "user", "content": prompt()}]
        connection.request("POST", "/v1/chat/completions", json.dumps({"messages": messages, "stream": True} | fields))
        assert any(b'"content"' in line or b'"tool_calls"' in line for line in connection.getresponse())
        connection.close()

    address = server()[1]
    return run


@functools.cache
def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(MODEL)


def compiled(**source: Any) -> Work:
    vocabulary = sconce.Vocabulary.from_tokenizer(tokenizer())
    mask = sconce.allocate_bitmask(1, vocabulary)
    return lambda: sconce.Constraint(vocabulary, **source).matcher().fill_mask(mask)


def steps(rows: int) -> Work:
    """A hundred steps of the processor, after a prompt of 500 tokens."""
    processor, text = LogitsProcessor(tokenizer(), True), tokenizer().encode(records(9))
    ids, scores = torch.tensor([[5] * 500 + text] * rows), torch.zeros(rows, len(tokenizer()))
    return lambda: [processor(ids[:, :end], scores).shape for end in range(500, 600)]


def yaml(keys: int) -> str:
    return saved("properties:\n" + "".join(f"  key{n}:\n    type: string\n" for n in range(keys)), "yaml")


def checked(constraint: list[str], text: str) -> Work:
    return command("check", *constraint, "--text", saved(text))


def grammar(name: str) -> list[str]:
    return ["--grammar", str(GRAMMARS / name)]


SQL = "SELECT name FROM customers WHERE id = 1"

# Each name, the usual size, and the work at a size.
FEATURES: list[tuple[str, int, Callable[[int], Work]]] = [
    ("`check`, a schema's keys", 100, lambda n: command("check", "--schema", saved(json.dumps(schema(n))))),
    ("`check`, a YAML schema's keys", 100, lambda n: command("check", "--schema", yaml(n))),
    ("`check`, tools", 50, lambda n: command("check", "--tools", saved(json.dumps(tools(n))))),
    ("`check --sample`, invoices", 100, lambda n: command("check", "--schema", INVOICE, "--sample", str(n))),
    ("`check --text`, JSON records", 10_000, lambda n: checked(["--json"], records(n))),
    ("`check --text`, the same under GBNF", 10_000, lambda n: checked(grammar("json.gbnf"), records(n))),
    ("`check --text`, SQL conditions", 1000, lambda n: checked(grammar("sql.lark"), SQL + " OR a = 'b'" * n)),
    ("`check --text`, words of a regex", 10_000, lambda n: checked(["--regex", r"(\w+ )*"], "größe " * n)),
    ("`generate`, a prompt's words", 40, lambda n: command("generate", "--json", words(n))),
    ("`generate`, a schema's keys", 4, lambda n: command("generate", "--schema", json.dumps(schema(n)), "Go.")),
    ("`generate`, choices", 4, lambda n: command("generate", *(f"--choice={k}" for k in range(n)), "Go.")),
    ("server, a new prompt's words", 40, lambda n: request(lambda: words(n))),
    ("server, a known schema's keys", 4, lambda n: request(lambda: "Go.", structured_outputs={"json": schema(n)})),
    ("server, known tools", 3, lambda n: request(lambda: words(8), tools=tools(n), max_tokens=60)),
    ("Python, first mask, a dict's keys", 10, lambda n: compiled(schema=schema(n))),
    ("Python, first mask, tools", 5, lambda n: compiled(tools=tools(n))),
    ("Python, 100 steps of the processor, rows", 4, steps),
]


def least(work: Work) -> float:
    times = []
    for _ in range(3):
        clock = time.perf_counter()
        work()
        times.append(time.perf_counter() - clock)
    return 1e3 * min(times)


def main() -> None:
    print("| | usual size | ms | ms at ten times |\n|---|---|---|---|")
    try:
        for name, size, make in filter(lambda feature: "".join(sys.argv[2:]) in feature[0], FEATURES):
            figures = (f"{least(make(scale * size)):.3g}" for scale in [1, 10])
            print(f"| {name} | {size} | {' | '.join(f'{float(figure):g}' for figure in figures)} |", flush=True)
    finally:
        if server.cache_info().currsize:
            server()[0].kill()


main()
