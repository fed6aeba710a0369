"""The command among other programs: signals, pipes, a missing network, and the commands that the README shows."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import MODEL, SCONCE

ROOT = Path(__file__).parent.parent
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def test_an_interrupt_keeps_the_finished_lines_even_behind_a_slow_one():
    schemas = [{"const": 1}, {"type": "string", "minLength": 9000}, {"const": 3}, {"type": "boolean"}]
    with subprocess.Popen([SCONCE, "generate", "--model", MODEL, "--batch", "-"], **PIPES) as process:
        process.stdin.write("".join(json.dumps({"prompt": "Go.", "schema": schema}) + "\n" for schema in schemas))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["output"] == 1
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(4)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130 and "interrupted" in process.stderr.read()
        assert [json.loads(line)["id"] for line in process.stdout] == [3, 4]


@pytest.mark.parametrize(
    "arguments",
    [["check", "--json", "--sample", "99999999"], ["generate", "--model", MODEL, "--regex", "[a-z ]{900}", "Go."]],
)
def test_a_closed_pipe_ends_it_quietly(arguments):
    with subprocess.Popen([SCONCE, *arguments], **PIPES) as process:
        process.stdin.close()
        process.stdout.read(1)
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, "")


def test_a_cached_model_needs_no_hub():
    command = [SCONCE, "generate", "--model", MODEL, "--choice", "a", "Go."]
    subprocess.run(command, input="", check=True)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        assert subprocess.check_output(command, input="", text=True, env=os.environ | hub) == "a\n"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize("block", blocks("README.md", "sh"))
def test_the_readme_s_commands_run(block):
    """Those that CI itself runs are not run again."""
    if block not in (ROOT / ".ci/run").read_text():
        path = {"PATH": f"{Path(SCONCE).parent}{os.pathsep}{os.environ['PATH']}"}
        assert subprocess.check_output(["bash", "-euc", block], input=b"", cwd=ROOT, env=os.environ | path)


@pytest.mark.parametrize("block", blocks("docs/python.md", "python"))
def test_the_python_examples_run(block):
    subprocess.run([sys.executable, "-c", block], check=True)
