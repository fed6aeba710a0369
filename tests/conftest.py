"""Starts the `sconce` command for the tests that drive it with other makers' clients. Build it first, in release."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

SCONCE = os.environ.get("SCONCE", str(Path(__file__).parent.parent / "target/release/sconce"))
MODEL = "smollm2-135m"


@contextlib.contextmanager
def serving(*arguments):
    command = [SCONCE, "serve", "--model", MODEL, "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("listening on "), line
            yield process, line.split()[-1]
        finally:
            process.kill()


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my schemas")
    (folder / "answer").mkdir()
    (folder / "answer/1.json").write_text('\ufeff{"const": "one"}\r\n', encoding="utf-8")
    (folder / "answer@2.json").write_text('{"const": "two"}')
    return folder


@pytest.fixture(scope="session")
def url(store):
    with serving("--schemas", str(store)) as (_, address):
        yield address
