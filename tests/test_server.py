"""The server's guards, over plain HTTP."""

import http.client
import http.server
import json
import re
import signal
import socket
import subprocess
import threading
import time

from conftest import MODEL, SCONCE, serving

HELLO = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 2}
ENDLESS = {"messages": HELLO["messages"], "stream": True, "structured_outputs": {"regex": "([a-z]+ ){3000}"}}
CHAT = "/v1/chat/completions"


def send(url, path, body=None, headers=None, method=None):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    data = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
    return connection, connection.getresponse()


def status(*arguments, **named):
    return send(*arguments, **named)[1].status


def metric(url, name):
    return float(re.search(rf"^sconce_{name} (\S+)", send(url, "/metrics")[1].read().decode(), re.M)[1])


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_queue_and_bodies_are_bounded_and_a_client_that_leaves_frees_its_place():
    with serving("--queue", "1", "--body-bytes", "1000") as (_, url):
        assert status(url, CHAT, " " * 1001) == 413 and status(url, CHAT, "{") == 400
        for streams in [True, False]:
            connection = http.client.HTTPConnection(url.removeprefix("http://"))
            connection.request("POST", CHAT, json.dumps(ENDLESS | {"stream": streams}))
            wait_for(lambda: metric(url, "jobs") == 1)
            refusal = send(url, "/v1/messages", HELLO)[1]
            assert (refusal.status, json.load(refusal)["error"]["type"]) == (429, "rate_limit_error")
            connection.close()
            wait_for(lambda: metric(url, "jobs") == 0)
        assert metric(url, "cancelled_total") == 2 and status(url, CHAT, HELLO) == 200


def test_a_constraint_is_compiled_once(url):
    before = metric(url, "constraint_compiles_total")
    assert all(status(url, CHAT, HELLO | {"structured_outputs": {"regex": "q|once"}}) == 200 for _ in range(3))
    assert metric(url, "constraint_compiles_total") == before + 1


def test_a_slow_compile_stalls_no_other_request(url):
    choices, finished = [f"{number * 2654435761:x}" for number in range(200_000)], []
    slow = HELLO | {"structured_outputs": {"choice": choices}, "max_tokens": 0}
    threads = [threading.Thread(target=lambda: finished.append(status(url, CHAT, slow))) for _ in range(6)]
    assert status(url, CHAT, HELLO) == 200
    for thread in threads:
        thread.start()
    time.sleep(0.1)
    finished.append(status(url, CHAT, HELLO))
    for thread in threads:
        thread.join()
    assert finished[0] == 200 and set(finished[1:]) == {400}


def test_only_an_allowed_page_may_call(url):
    assert status(url, CHAT, HELLO, {"Origin": "https://example.org", "Content-Type": "text/plain"}) == 403
    assert status(url, "/v1/models", headers={"Host": "rebound.example.org"}) == 403
    assert status(url, "/v1/models", headers={"Host": "localhost:1"}) == 200 and status(url, "/v1/files") == 404
    with serving("--allow-origin", "https://Example.org:443/") as (_, other):
        for origin, allowed in [("https://example.org", "https://example.org"), ("https://example.com", None)]:
            asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
            assert send(other, CHAT, None, asking, "OPTIONS")[1].getheader("Access-Control-Allow-Origin") == allowed
            assert status(other, CHAT, HELLO, {"Origin": origin}) == (200 if allowed else 403)


def test_a_key_is_needed_beyond_loopback_and_is_checked():
    refused = subprocess.run([SCONCE, "serve", "--model", MODEL, "--host", "0.0.0.0"], capture_output=True, timeout=20)
    assert refused.returncode == 2 and b"API key" in refused.stderr
    with serving("--api-key", "sesame") as (_, url):
        keys = [{}, {"Authorization": "Bearer sesam"}, {"Authorization": "Bearer sesame"}, {"x-api-key": "sesame"}]
        assert [status(url, "/metrics", headers=key) for key in keys] == [401, 401, 200, 200]
        assert status(url, CHAT, HELLO) == 401 and status(url, "/health") == 200


def test_a_request_reads_no_file_and_fetches_no_url(url, store):
    asked = []
    handler = type("Handler", (http.server.BaseHTTPRequestHandler,), {"do_GET": lambda self: asked.append(self.path)})
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        for target in [f"http://127.0.0.1:{mock.server_port}/schema.json", (store / "answer@2.json").as_uri()]:
            assert status(url, CHAT, HELLO | {"max_tokens": 9, "structured_outputs": {"json": {"$ref": target}}}) == 400
        mock.shutdown()
    assert not asked


def test_shutdown_finishes_what_is_under_way():
    with serving() as (process, url):
        _, response = send(url, CHAT, ENDLESS | {"structured_outputs": {"regex": "([a-z]{1,6} ){40}"}})
        process.send_signal(signal.SIGTERM)
        assert response.read().endswith(b"data: [DONE]\n\n") and process.wait(20) == 0


def test_a_client_that_stalls_in_its_headers_does_not_hold_up_the_shutdown():
    with serving() as (process, url), socket.create_connection(("127.0.0.1", int(url.split(":")[-1]))) as client:
        client.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: loc")
        assert status(url, "/v1/models/any") == 200
        process.send_signal(signal.SIGTERM)
        assert process.wait(40) == 0
