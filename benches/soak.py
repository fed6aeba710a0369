"""Loads `sconce serve` with 32 clients on loopback.

It first times the server beside `generate --batch` on the same tasks. Then it mixes those tasks with schemas that never
recur, bad requests and dropped connections, checks every document, and prints the server's memory. It needs Linux.

usage: python soak.py SCONCE TASKS.jsonl SECONDS [OPTION...]      (needs jsonschema; the options name the model)
"""

import collections
import http.client
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jsonschema

CLIENTS = 32
BAD = ["{", "[]", '{"messages": 1}', '{"messages": [{"role": "user", "content": "a"}], "n": 3}', " " * (9 << 20)]

sconce, task_file, seconds, *options = sys.argv[1:]
tasks = [json.loads(line) for line in Path(task_file).read_text().splitlines()]


def post(address: str, path: str, body: str) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection(address, timeout=600)
    connection.request("POST", path, body)
    return connection


def ask(address: str, task: dict[str, Any], kind: str = "openai") -> str:
    """Sends a task in one of several ways, and says what came of it."""
    body = {"messages": [{"role": "user", "content": task["prompt"]}], "max_tokens": 200, "stream": "stream" in kind}
    if kind == "anthropic":
        path, shape = "/v1/messages", {"output_config": {"format": {"type": "json_schema", "schema": task["schema"]}}}
    else:
        path, shape = "/v1/chat/completions", {"structured_outputs": {"json": task["schema"]}}
    connection = post(address, path, json.dumps(body | shape))
    if "dropped" in kind:
        time.sleep(random.random())
        connection.close()
        return "dropped"
    response = connection.getresponse()
    if response.status != 200:
        return f"status {response.status}"
    if kind == "stream":
        chunks = [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]
        text = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
    else:
        reply = json.load(response)
        text = reply["content"][0]["text"] if kind == "anthropic" else reply["choices"][0]["message"]["content"]
    return "valid" if jsonschema.Draft202012Validator(task["schema"]).is_valid(json.loads(text)) else "INVALID"


def client(address: str, deadline: float) -> list[str]:
    outcomes = []
    while time.monotonic() < deadline:
        task = random.choice(tasks)
        if random.random() < 0.3:
            key = f"k{random.getrandbits(30)}"
            schema = {"type": "object", "properties": {key: {"type": "string", "maxLength": 9}}, "required": [key]}
            task = task | {"schema": schema}
        kind = random.choice(["openai", "openai", "stream", "anthropic", "dropped", "dropped stream", "bad"])
        if kind != "bad":
            outcomes.append(ask(address, task, kind))
            continue
        try:
            outcomes.append(f"bad, status {post(address, '/v1/messages', random.choice(BAD)).getresponse().status}")
        except ConnectionError:
            outcomes.append("bad, refused while it was sent")
    return outcomes


def main() -> None:
    clock = time.monotonic()
    command = [sconce, "generate", "--batch", task_file, "--max-tokens", "200", *options]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
    batch_time, clock = time.monotonic() - clock, time.monotonic()
    server = subprocess.Popen([sconce, "serve", "--port", "0", *options], stderr=subprocess.PIPE, text=True)
    assert server.stderr
    address = server.stderr.readline().split("//")[1].strip()
    try:
        with ThreadPoolExecutor(CLIENTS) as pool:
            outcomes = collections.Counter(pool.map(lambda task: ask(address, task), tasks))
            rates = [len(tasks) / taken for taken in [time.monotonic() - clock, batch_time]]
            print(f"documents/s with start-up: server {rates[0]:.2f}, batch {rates[1]:.2f}: {rates[0] / rates[1]:.0%}")
            clients = [pool.submit(client, address, time.monotonic() + float(seconds)) for _ in range(CLIENTS)]
            memory = []
            for _ in range(10):
                time.sleep(float(seconds) / 10)
                memory.append(int(Path(f"/proc/{server.pid}/statm").read_text().split()[1]) // 256)
            outcomes.update(outcome for each in clients for outcome in each.result())
    finally:
        server.kill()
    print(f"resident MiB: {memory}\n{dict(outcomes)}")
    sys.exit(any("INVALID" in outcome or "status 5" in outcome for outcome in outcomes))


main()
