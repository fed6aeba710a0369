"""A real vLLM server. Run it where vLLM is installed; it needs openai and jsonschema, which vLLM brings.

SERVE_ARGUMENTS is added to `vllm serve`. Its cache is kept small, so that requests are preempted.
"""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPTIONS = "--async-scheduling --max-model-len 256 --max-num-seqs 8 --block-size 32 --num-gpu-blocks-override 11"


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", MODEL, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--logits-processors", "sconce.vllm:LogitsProcessor", *OPTIONS.split()]
    with subprocess.Popen(command + shlex.split(os.environ.get("SERVE_ARGUMENTS", ""))) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None
                time.sleep(1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def ask(url, extra, prompt="Describe Ada, who is 36.", **options):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
    messages, body = [{"role": "user", "content": prompt}], {"vllm_xargs": extra} | options
    return client.chat.completions.create(model=MODEL, messages=messages, max_tokens=48, extra_body=body).choices[0]


def schema(number):
    story, count = {"type": "string", "minLength": 60}, {"type": "integer", "minimum": number, "multipleOf": 7}
    properties = {f"story{number}": story, f"count{number}": count}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def test_concurrent_requests_each_follow_their_own_constraint_through_preemption(url):
    extras = [{"sconce_schema": json.dumps(schema(number))} for number in range(8)]
    extras += [{"sconce_regex": "[0-9]{4}-[a-f]{5}"}, {"sconce_choice": ["red", "green"]}, {}]
    with ThreadPoolExecutor(len(extras)) as pool:
        replies = pool.map(lambda extra: ask(url, extra, temperature=0.8, seed=1).message.content, extras)
        *documents, code, colour, free = replies
    for number, document in enumerate(documents):
        jsonschema.validate(json.loads(document), schema(number))
    assert re.fullmatch("[0-9]{4}-[a-f]{5}", code) and colour in ["red", "green"] and free[0].isalpha()
    metrics = urllib.request.urlopen(f"{url}/metrics").read().decode()
    assert float(re.search(r"^vllm:num_preemptions_total\S* (\S+)", metrics, re.M)[1]) > 0


@pytest.mark.parametrize(
    ("extra", "options", "part"),
    [
        ({"sconce_schema": '{"type": "text"}'}, {}, "/type"),
        ({"sconce_regex": 5}, {}, "regex"),
        ({"sconce_shema": "{}"}, {}, "sconce_shema"),
        ({"sconce_regex": "a"}, {"min_tokens": 5}, "min_tokens"),
    ],
)
def test_a_bad_constraint_fails_only_its_own_request(url, extra, options, part):
    with pytest.raises(openai.BadRequestError, match=part):
        ask(url, extra, **options)
    assert ask(url, {"sconce_choice": ["ok"]}).message.content == "ok"


def test_a_budget_that_is_too_small_is_told_as_length(url):
    assert ask(url, {"sconce_regex": "[0-9]{99}"}).finish_reason == "length"
