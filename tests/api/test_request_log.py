"""The JSON log, request ids, and what /load and /metrics say of the same requests."""

import json
import re
import signal
import socket
import time
from datetime import UTC, datetime

import pytest

from agent_requests import serve_damaged

CHAT = "/v1/chat/completions"
SECRET = "my private words"


@pytest.fixture
def logged(own_server):
    flags = "-c 4096 --device none --log-format json --metrics --embeddings --pooling mean --drain-timeout 0"
    return own_server.start(flags, {"TZ": "XYZ-9"})


def lines(server):
    return [json.loads(line) for line in server.output.rpartition("\n")[0].split("\n")]


def record(server, request_id):
    """It is written once the reply has been sent."""
    for _ in range(1000):
        if found := [line for line in lines(server) if line.get("request_id") == request_id]:
            (only,) = found
            return only
        time.sleep(0.02)
    pytest.fail(f"{request_id} is not in the log:\n{server.output}")


def record_of(server, response):
    return record(server, response.headers["x-request-id"])


def test_a_record_agrees_with_its_reply(logged):
    body = logged.body(SECRET * 10, cache_prompt=True)
    logged.post(CHAT, **body)
    response = logged.http.post(CHAT + "?key=" + logged.key, json=body)
    usage, timings, line = response.json()["usage"], response.json()["timings"], record_of(logged, response)
    assert (line["message"], line["level"], line["client"]) == ("request", "info", "127.0.0.1")
    assert (line["method"], line["path"], line["status"]) == ("POST", CHAT, 200)
    assert (line["prompt_tokens"], line["completion_tokens"]) == (usage["prompt_tokens"], 16)
    assert line["cached_tokens"] == usage["prompt_tokens_details"]["cached_tokens"] > 0
    assert line["prompt_ms"] == pytest.approx(timings["prompt_ms"], abs=0.002)
    assert line["completion_ms"] == pytest.approx(timings["predicted_ms"], abs=0.002)
    assert line["duration_ms"] >= line["queue_ms"] + line["prompt_ms"] + line["completion_ms"] > 0
    assert abs((datetime.now(UTC) - datetime.fromisoformat(line["time"])).total_seconds()) < 3600
    assert SECRET not in logged.output and logged.key not in logged.output


@pytest.mark.parametrize("path", ["/v1/completions", "/completion", "/v1/messages", "/v1/responses", CHAT])
def test_every_api_logs_its_tokens(logged, path, stream):
    body = {"stream": stream, "ignore_eos": True}
    body |= {"input": "Hi", "max_output_tokens": 20} if path == "/v1/responses" else {"max_tokens": 20}
    body |= {"messages": [{"role": "user", "content": "Hi"}]} if path in (CHAT, "/v1/messages") else {}
    body |= {"prompt": "Hi"} if path in ("/v1/completions", "/completion") else {}
    line = record_of(logged, logged.http.post(path, json=body))
    assert (line["status"], line["completion_tokens"]) == (200, 20) and "error" not in line
    assert line["prompt_tokens"] == logged.get("/load")["prompt_tokens"] > 0


def test_embeddings_log_all_their_inputs(logged):
    response = logged.http.post("/v1/embeddings", json={"input": ["one", "two words"]})
    assert record_of(logged, response)["prompt_tokens"] == response.json()["usage"]["prompt_tokens"]


def test_refusals_are_logged_and_counted_without_their_text(logged):
    for response, status, error in [
        (logged.anonymous.post(CHAT, json={}), 401, "invalid_api_key"),
        (logged.http.post(CHAT, json=logged.body(tool_choice=SECRET)), 400, "invalid_request_error"),
        (logged.http.get("/a%0A%22b%FF"), 404, "not_found_error"),
    ]:
        line = record_of(logged, response)
        assert (line["status"], line["error"]) == (status, error) and "prompt_tokens" not in line
        assert logged.metrics()[f'vkserve:http_responses_total{{status="{status}"}}'] == 1
    assert SECRET not in logged.output
    assert len([line for line in lines(logged) if line.get("status") == 200]) == 0  # probes and scrapes


def test_so_is_a_request_that_is_not_http(logged):
    with socket.create_connection(("127.0.0.1", logged.port)) as client:
        client.sendall(b"hello\r\n\r\n")
        request_id = re.search(r"X-Request-Id: (\S+)", client.recv(4096).decode())[1]
    assert record(logged, request_id)["status"] == 400


def long_stream(server):
    body = server.body(stream=True, max_tokens=4000, n=8)
    return server.http.stream("POST", CHAT, json=body)


def test_a_client_that_leaves_is_logged_with_what_it_cost(logged):
    with long_stream(logged) as response:
        next(response.iter_lines())
    line = record_of(logged, response)
    assert (line["status"], line["error"]) == (499, "client_left") and 0 < line["completion_tokens"] < 32000


def test_an_error_in_a_stream_takes_the_place_of_its_200(logged):
    with long_stream(logged) as response:
        events = response.iter_lines()
        next(events)
        logged.process.send_signal(signal.SIGTERM)
        assert "shutting_down" in "".join(events)
    line = record_of(logged, response)
    assert (response.status_code, line["status"], line["error"]) == (200, 503, "shutting_down")


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/messages", CHAT])
def test_every_api_logs_a_stream_that_fails(own_server, tmp_path, path):
    server = serve_damaged(own_server, tmp_path, "--log-format", "json")
    body = {"input": "a"} if path == "/v1/responses" else {"messages": [{"role": "user", "content": "a"}]}
    response = server.http.post(path, json=body | {"stream": True})
    line = record_of(server, response)
    assert (response.status_code, line["status"], line["error"]) == (200, 500, "server_error")
    assert sum(line["message"].startswith("a request failed") for line in lines(server)) == 1


@pytest.mark.parametrize(
    ("given", "kept"), [('a"b%0d%0a\\', True), ("x" * 128, True), ("x" * 129, False), ("a b", False)]
)
def test_a_clients_id_is_kept_if_it_is_plain(logged, given, kept):
    response = logged.http.post("/tokenize", json={"content": ""}, headers={"X-Request-Id": given})
    assert (record_of(logged, response)["request_id"] == given) == kept


def test_a_text_log_has_records_only_when_verbose(own_server, server):
    assert len({server.anonymous.get("/health").headers["x-request-id"] for _ in range(3)}) == 3
    server.chat()
    assert "request_id" not in server.output
    own_server.start("-c 256 --device none -v").chat()
    own_server.kill()
    line = r'debug: 127.0.0.1 POST /v1/chat/completions 200 request_id="req_\w+" .* completion_tokens=16 '
    assert re.search(line, own_server.output)


def test_a_failure_to_start_is_json_too_also_in_the_file(own_server, tmp_path):
    own_server.spawn(["-m", "absent.gguf", "--port", "0", "--log-format", "json", "--log-file", str(tmp_path / "log")])
    assert own_server.process.wait(60) == 1
    assert lines(own_server)[-1]["level"] == "error" and "absent.gguf" in lines(own_server)[-1]["message"]
    assert (tmp_path / "log").read_text() == own_server.output


def test_the_pages_add_up_before_during_and_after_a_request(logged):
    before = logged.get("/load")["pages"]
    assert before["free"] == before["total"] > 0
    with long_stream(logged) as response:
        events = response.iter_lines()
        next(events)
        during = logged.get("/load")
    assert during["running"] > 0 and during["pages"]["held"] > 0
    logged.chat("many words " * 50, cache_prompt=True)
    metrics, after = logged.metrics(), logged.get("/load")["pages"]
    assert after["held"] == 0 < after["cached"] == metrics['vkserve:kv_cache_pages{state="cached"}']
    for pages in (during["pages"], after):
        assert pages["held"] + pages["cached"] + pages["free"] == before["total"]


def test_no_slots_hides_the_load(own_server):
    server = own_server.start("-c 256 --device none --no-slots")
    assert "--slots" in server.error(server.http.get("/load"), 404)["message"]
