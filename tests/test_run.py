"""`sconce run` and `sconce eval`, with real models, commands and an MCP server. The sandbox needs bubblewrap."""

import functools
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import MODEL, SCONCE

SHOP = shlex.join([sys.executable, str(Path(__file__).parent / "shop_server.py")])
STOCK = '{"properties": {"units_in_stock": {"type": "integer"}}, "required": ["units_in_stock"]}'


def sconce(*arguments, **named):
    command = [SCONCE, *map(str, arguments)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300, **named)


def calls(trace):
    return [line for line in map(json.loads, trace.read_text().splitlines()) if line["type"] == "call"]


def call_once(tool, trace, *arguments, **named):
    """Forces one call, and gives the run and the trace's line for that call."""
    run = sconce(
        *["run", "Go.", "--model", MODEL, "--tool-choice", tool, "--max-hops", 2, "--schema", '{"type": "boolean"}'],
        *["--trace", trace, *arguments],
        **named,
    )
    return run, calls(trace)[0] if trace.exists() else None


def test_a_real_model_takes_two_hops_through_an_mcp_server(tmp_path):
    trace, prompt = tmp_path / "trace.jsonl", "Find the product code of the brass lamp. Then count its stock."
    run = sconce(
        *["run", prompt, "--model", "smollm2-1.7b", "--mcp", SHOP, "--trust-mcp", "--schema", STOCK, "--trace", trace]
    )
    assert json.loads(run.stdout) == {"units_in_stock": 58}, (run.stderr, trace.read_text())
    found, counted = (next(c for c in calls(trace) if part in str(c.get("result"))) for part in ["QX-731", "58"])
    assert found["hop"] < counted["hop"]


def test_an_mcp_tool_is_mutating_until_it_is_marked_or_trusted(tmp_path):
    for given, runs in [([], False), (["--trust-mcp"], True), (["--read-only", "find_product"], True)]:
        run, call = call_once("find_product", tmp_path / "trace.jsonl", "--mcp", SHOP, *given)
        assert ("result" in call) == runs and ("--allow find_product" in run.stderr) != runs


def test_a_mutating_command_needs_permission_and_a_replay_runs_nothing(tmp_path, store):
    (tmp_path / "my tools.toml").write_text('\ufeff[tools.mark]\r\ncommand = ["touch", "mark"]\r\n', encoding="utf-8")
    trace, mark, commands = tmp_path / "trace.jsonl", tmp_path / "mark", ["--commands", tmp_path / "my tools.toml"]
    assert "not permitted" in call_once("mark", trace, *commands)[1]["error"] and not mark.exists()
    run, _ = call_once("mark", trace, *commands, "--allow", "mark")
    assert mark.exists() and run.returncode == 3 and "cap on hops" in run.stderr
    mark.unlink()
    again = sconce("run", "--model", MODEL, "--replay", trace)
    assert (again.stdout, again.returncode) == (run.stdout, 3) and not mark.exists()
    assert sconce("run", "--replay", trace, "--trace", trace, "--model", MODEL).returncode == 2 and calls(trace)
    kept = commands[1].read_bytes()
    assert sconce("run", "Go.", "--model", MODEL, *commands, "--trace", commands[1]).returncode == 2
    assert commands[1].read_bytes() == kept and trace.stat().st_mode & 0o777 == 0o600
    assert sconce("generate", "Go.", "--model", MODEL, "--schemas", store, "--schema", "answer@2").stdout == '"two"\n'


def test_the_sandbox_has_no_network_and_no_writable_file_and_fails_closed(tmp_path):
    probe = """
import json, socket, sys
def works(action):
    try:
        return bool(action())
    except OSError:
        return False
reach = lambda: socket.create_connection(("127.0.0.1", int(sys.argv[1])))
local = lambda: not socket.socket(socket.AF_UNIX).connect("own.sock")
print(json.dumps([works(lambda: open("made", "w")), works(reach), works(local)]))
"""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as local:
        local.bind(str(tmp_path / "own.sock"))
        local.listen()
        command = json.dumps([sys.executable, "-c", probe, str(listener.getsockname()[1])])
        for sandbox, works in [("false", True), ("true", False)]:
            declared = f"[tools.probe]\ncommand = {command}\nread_only = true\nsandbox = {sandbox}\n"
            (tmp_path / "tools.toml").write_text(declared)
            _, call = call_once("probe", tmp_path / "trace.jsonl", "--commands", tmp_path / "tools.toml")
            assert call.get("result") == [works] * 3, call
    bare = {"PATH": str(tmp_path), "HOME": str(Path.home())}
    run, call = call_once("probe", tmp_path / "none.jsonl", "--commands", tmp_path / "tools.toml", env=bare)
    assert run.returncode == 2 and "bubblewrap" in run.stderr and call is None


def test_eval_scores_each_case_and_sums_up(tmp_path):
    case = {"prompt": "Go.", "tools": [], "calls": [], "schema": {"const": {"a": 1}}}
    lines = [json.dumps(case | {"expected": {"a": number}}) for number in [1, 2]]
    (tmp_path / "cases.jsonl").write_text("\r\n\r\n".join(lines))
    run = sconce("eval", tmp_path / "cases.jsonl", "--model", MODEL)
    first, second, last = map(json.loads, run.stdout.splitlines())
    assert (first["scores"]["outcome"], second["scores"]["outcome"], second["id"]) == (True, False, 3)
    assert last["totals"]["outcome"] == {"right": 1, "of": 2} and last["totals"]["selection"]["right"] == 2
    (tmp_path / "cases.jsonl").write_text(json.dumps(case | {"calls": [{"name": "gone"}]}))
    run = sconce("eval", tmp_path / "cases.jsonl", "--model", MODEL)
    assert run.returncode == 2 and "line 1" in run.stderr and "`gone`" in run.stderr


def test_reasoning_comes_out_of_the_cap_on_tokens(tmp_path):
    (tmp_path / "tools.toml").write_text('[tools.one]\ncommand = ["sh", "-c", "sleep 99 & echo 1"]\nread_only = true')
    trace, given = (
        tmp_path / "trace.jsonl",
        ["--commands", tmp_path / "tools.toml", "--think", 200, "--max-tokens", 120],
    )
    run, call = call_once("one", trace, *given)
    spent = sum(json.loads(line).get("tokens", 0) for line in trace.read_text().splitlines())
    assert run.stdout.strip() in ["true", "false"] and call["result"] == 1 and spent <= 120


@pytest.mark.parametrize(("launcher", "status"), [([], 130), (["nohup"], 3)])
def test_a_closed_terminal_stops_a_tool_unless_under_nohup(tmp_path, launcher, status):
    os.mkfifo(tmp_path / "pipe")
    script = "exec > pipe; echo begun; sleep 3; echo ended"
    (tmp_path / "tools.toml").write_text(f'[tools.slow]\ncommand = ["sh", "-c", "{script}"]\nread_only = true')
    command = [*launcher, SCONCE, "run", "Go.", "--model", MODEL, "--tool-choice", "slow", "--max-hops", "2"]
    command += ["--schema", '{"type": "boolean"}', "--commands", tmp_path / "tools.toml"]
    hear = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, preexec_fn=hear, **quiet) as process, (tmp_path / "pipe").open() as pipe:  # noqa: PLW1509
        assert pipe.readline() == "begun\n"
        process.send_signal(signal.SIGHUP)
        assert ("ended" in pipe.read(), process.wait(60)) == (bool(launcher), status)
