"""Checks that SQLite parses 200 random walks of grammars/sql.lark.

usage: python sql_walks.py SCONCE_BENCH TOKENIZER
"""

import json
import sqlite3
import subprocess
import sys
from pathlib import Path

bench, tokenizer = sys.argv[1:]
case = {"name": "sql", "lark": (Path(__file__).parent.parent / "grammars/sql.lark").read_text(encoding="utf-8")}
command = [bench, "walk", "-", "--tokenizer", tokenizer, "--walks", "200", "--max-tokens", "120"]
outcome = json.loads(
    subprocess.run(command, input=json.dumps(case).encode(), stdout=subprocess.PIPE, check=True).stdout
)
assert len(outcome["texts"]) == 200 and outcome["dead_ends"] == 0, outcome["refused"]
for text in outcome["texts"]:
    try:
        sqlite3.connect(":memory:").execute(text)
    except sqlite3.OperationalError as error:
        # Names are looked up only once the whole statement has been parsed.
        assert str(error).startswith("no such table"), f"{error}: {text}"
print("SQLite parses all 200 walks of the SQL grammar")
