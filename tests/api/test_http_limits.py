"""Clients that are malformed, slow, large or many, spoken to over bare sockets."""

import json
import select
import socket
import time
from contextlib import ExitStack, closing
from email.utils import format_datetime, parsedate_to_datetime
from http.client import HTTPResponse
from pathlib import Path

import pytest
import zstandard

BODY = b'{"content": "a"}'
KEY = "Authorization: Bearer test-key"
HEALTH = b"GET /health HTTP/1.1\r\n\r\n"
CHUNKED = "Transfer-Encoding: chunked"
MIB = 1 << 20


def head(*headers: str, line: str = "POST /tokenize HTTP/1.1") -> bytes:
    return "\r\n".join([line, "Host: localhost", *headers, "", ""]).encode("latin-1")


def post(*headers: str, body: bytes = BODY, line: str = "POST /tokenize HTTP/1.1") -> bytes:
    return head(KEY, f"Content-Length: {len(body)}", *headers, line=line) + body


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


class Client(socket.socket):
    """Python's own parser reads the replies, without a buffer that would swallow the next one."""

    def __init__(self, server, data: bytes = b""):
        super().__init__()
        self.settimeout(30)
        self.connect(("127.0.0.1", server.port))
        self.sendall(data)

    def makefile(self, mode):
        return super().makefile(mode, buffering=1)

    def reply(self) -> tuple[HTTPResponse, bytes]:
        with closing(HTTPResponse(self)) as response:
            response.begin()
            return response, response.read()

    def tokens(self) -> list[int]:
        response, body = self.reply()
        assert response.status == 200, body
        return json.loads(body)["tokens"]

    def refusal(self, status: int) -> dict:
        """The reply must be an error in OpenAI's shape, and the last."""
        response, body = self.reply()
        assert (response.status, response.headers["Connection"]) == (status, "close"), body
        assert bool(response.headers["Retry-After"]) == (status == 503)
        assert self.recv(1) == b""
        error = json.loads(body)["error"]
        assert error.keys() == {"message", "type", "param", "code"} and error["message"]
        return error

    def has_input(self, seconds: float) -> bool:
        return bool(select.select([self], [], [], seconds)[0])


REFUSED = {
    "tls": (400, b"\x16\x03\x01\x02\x00\x01"),
    "http2": (400, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
    "no-version": (400, b"GET /health\r\n"),
    "no-method": (400, head(line="FETCH /health HTTP/1.1")),
    "bare-lf": (400, b"GET /health HTTP/1.1\n\n"),
    "length-behind-lf": (400, head(KEY, "X: y\nContent-Length: 24")),
    "length-behind-cr": (400, head(KEY, "X: y\rContent-Length: 24")),
    "no-colon": (400, post("nonsense")),
    "folded-header": (400, post("X: y", " z: w")),
    "space-before-colon": (400, head(KEY, "Content-Length : 24")),
    "nul-in-header": (400, post("X: \0")),
    "negative-length": (400, head(KEY, "Content-Length: -1")),
    "length-in-percent": (400, head(KEY, "Content-Length: %32")),
    "two-lengths": (400, post("Content-Length: 0")),
    "length-and-chunks": (400, head(KEY, "Content-Length: 0", CHUNKED)),
    "unknown-coding": (400, head(KEY, "Transfer-Encoding: gzip, chunked")),
    "bad-chunk-size": (400, head(KEY, CHUNKED) + b"zz\r\n"),
    "overlong-chunk": (400, head(KEY, CHUNKED) + b"1\r\nab\r\n"),
    "bad-zstd": (400, post("Content-Encoding: zstd")),
    "cut-zstd": (400, post("Content-Encoding: zstd", body=zstandard.compress(BODY)[:-1])),
    "zstd-and-more": (400, post("Content-Encoding: zstd", body=zstandard.compress(BODY) + b"x")),
    "no-length": (400, head(KEY)),
    "no-key": (401, head(f"Content-Length: {len(HEALTH)}")),
    "no-key-awaiting-100": (401, head("Content-Length: 5", "Expect: 100-continue")),
    "key-in-percent": (401, head("Authorization: Bearer %74est-key")),
    "header-in-path": (404, head(KEY, line="GET /%0d%0aSet-Cookie:%20a HTTP/1.1")),
    "wrong-method": (405, post(line="PUT /tokenize HTTP/1.1")),
    "declared-too-large": (413, head(KEY, f"Content-Length: {16 * MIB + 1}")),
    "too-large-awaiting-100": (413, head(KEY, f"Content-Length: {16 * MIB + 1}", "Expect: 100-continue")),
    "length-past-64-bits": (413, head(KEY, f"Content-Length: {2**64 + 2}")),
    "too-large-unpacked": (413, post("Content-Encoding: zstd", body=zstandard.compress(BODY.ljust(16 * MIB + 1)))),
    "long-url": (414, head(line=f"GET /{'a' * 9000} HTTP/1.1")),
    "gzip": (415, post("Content-Encoding: gzip")),
    "form": (415, post("Content-Type: multipart/form-data; boundary=x")),
    "long-header": (431, post("X: " + "a" * 9000)),
    "large-head": (431, post(*["X: " + "a" * 8000] * 5)),
    "many-headers": (431, post(*["X: y"] * 98)),
}


@pytest.mark.parametrize(("status", "data"), REFUSED.values(), ids=REFUSED)
def test_a_bad_request_is_refused_and_what_follows_it_is_not_served(server, status, data):
    with Client(server, data + HEALTH) as client:
        client.refusal(status)


@pytest.mark.parametrize("size", [len(BODY), 128 << 10, 16 * MIB])
def test_a_zstd_body_is_unpacked(server, size):
    text = BODY.rjust(size)
    for frames in (zstandard.compress(text), zstandard.compress(text[:-5]) + zstandard.compress(text[-5:])):
        with Client(server, post("Content-Encoding: ZSTD", body=frames) + post()) as client:
            assert client.tokens() == client.tokens() == [ord("a")]


@pytest.mark.parametrize(
    "headers",
    [
        ["Range: bytes=0-3"],
        ["Range: pages=x"],
        ["Content-Encoding: identity"],
        ["Accept-Encoding: gzip, br, zstd"],
        ["Accept: text/html, image/gif, *; q=.2, */*; q=.2"],
        ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {'a' * 22}=="],
        ["X: y"] * 97,
    ],
    ids=["range", "bad-range", "identity", "compressible", "java", "websocket", "most-headers"],
)
def test_headers_without_a_meaning_here_are_ignored_in_a_pipeline(server, headers):
    with Client(server, post(*headers) + b"\r\n" + head(*headers, line="GET /health HTTP/1.1") + post()) as client:
        assert client.tokens() == [97]
        assert client.reply()[1] == b'{"status":"ok"}'
        assert client.tokens() == [97]


def test_the_body_of_a_get_is_never_taken_for_a_request(server):
    with Client(server, post(line="GET /health HTTP/1.1", body=post())) as client:
        assert client.reply()[0].status == 200 and client.recv(1) == b""


@pytest.mark.parametrize("expectation", ["100-continue", "100-Continue"])
def test_a_body_may_wait_for_100_continue_and_come_in_chunks(server, expectation):
    with Client(server, head(KEY, CHUNKED, f"Expect: {expectation}")) as client:
        assert client.recv(100, socket.MSG_PEEK).startswith(b"HTTP/1.1 100 ")
        client.sendall(chunk(BODY[:5]) + chunk(BODY[5:]) + chunk(b""))
        assert client.tokens() == [97]


def test_an_old_client_gets_no_100(server):
    with Client(server, post("Expect: 100-continue", line="POST /tokenize HTTP/1.0")) as client:
        assert client.recv(100, socket.MSG_PEEK).startswith(b"HTTP/1.1 200 ")


@pytest.mark.parametrize("options", ["close", "Close", "TE, close"])
def test_a_client_may_ask_for_the_connection_to_end(server, options):
    with Client(server, post(f"Connection: {options}") + HEALTH) as client:
        response, _ = client.reply()
        assert (response.status, response.headers["Connection"], client.recv(1)) == (200, "close", b"")


def test_a_target_may_be_a_whole_url(server):
    with Client(server, post(line="POST HTTP://localhost:8080/tokenize?a=/ HTTP/1.1") + post()) as client:
        assert client.tokens() == client.tokens() == [97]


@pytest.mark.parametrize(
    ("status", "line"), [(200, "HEAD /health HTTP/1.1"), (204, "OPTIONS /tokenize HTTP/1.1"), (400, "GET /health")]
)
def test_a_reply_has_a_date_and_no_header_that_is_untrue(server, status, line):
    with Client(server, head(line=line)) as client, closing(HTTPResponse(client)) as response:
        response.begin()
    date = parsedate_to_datetime(response.headers["Date"])
    assert response.headers["Date"] == format_datetime(date, usegmt=True) and abs(date.timestamp() - time.time()) < 600
    assert response.status == status and "Accept-Ranges" not in response.headers
    assert ("Content-Length" in response.headers) == (status != 204)


def test_a_stream_to_an_old_proxy_has_no_chunks(server):
    body = json.dumps(server.body(stream=True)).encode()
    with Client(server, post(line="POST /v1/chat/completions HTTP/1.0", body=body)) as client:
        response, events = client.reply()
    assert not response.chunked and events.startswith(b"data: {") and events.endswith(b"data: [DONE]\n\n")


def test_limits_on_bodies(own_server):
    server = own_server.start("-c 512 -dev none --max-body-size 1 --max-body-memory 2")
    largest = post(body=BODY.ljust(MIB))
    # A client that reads only once it has sent everything still hears why.
    for data in (post(body=BODY.ljust(20 * MIB)), head(KEY, CHUNKED) + chunk(b" " * MIB) * 20):
        with Client(server, data) as client:
            assert "1 MiB" in client.refusal(413)["message"]

    with ExitStack() as stack:
        uploads = [stack.enter_context(Client(server, largest[:-1])) for _ in range(3)]
        refused = select.select(uploads, [], [], 30)[0][0]
        assert refused.refusal(503)["code"] == "too_many_uploads"
        assert server.tokenize("a") == [97]
    deadline = time.monotonic() + 30
    for _ in range(3):  # the memory comes back from clients that leave, and from those that finish
        while server.http.post("/tokenize", content=BODY.ljust(MIB)).status_code != 200:
            assert time.monotonic() < deadline


def test_the_timeout_covers_a_whole_request_an_idle_client_and_one_that_does_not_read(own_server):
    server = own_server.start("-c 32768 -np 1 -dev none --timeout 0.5")
    for start in (
        b"POST /tokenize HTTP/1.1\r\nX: ",
        head(KEY, "Content-Length: 9999"),
        head(KEY, CHUNKED) + b"fff\r\n",
    ):
        with Client(server, start) as dawdler:
            for _ in range(500):
                if dawdler.has_input(0.05):
                    break
                dawdler.sendall(b" ")
            else:
                pytest.fail("a byte now and then keeps the request open")
            assert "0.5 s" in dawdler.refusal(408)["message"]

    endless = {"prompt": ["a"] * 256, "ignore_eos": True, "stream": True, "logprobs": 20}
    request = post(line="POST /v1/completions HTTP/1.1", body=json.dumps(endless).encode())
    with Client(server, post()) as idle, Client(server, request) as deaf:
        assert idle.tokens() == [97] and deaf.has_input(30)
        assert server.chat().usage.completion_tokens == 16  # it waits behind the stream
        assert idle.recv(1) == b""


def test_past_the_limit_on_connections_only_health_is_served(own_server):
    server = own_server.start("-c 512 -dev none --max-connections 2")
    with ExitStack() as stack:
        held = []
        while len(held) < 2:  # the connections that waited for the start may not have ended yet
            client = stack.enter_context(Client(server, post()))
            held += [client] * (client.reply()[0].status == 200)
        assert server.get("/health") == {"status": "ok"}
        with Client(server, post()) as client:
            assert client.refusal(503)["code"] == "too_many_connections"
        for silent in [stack.enter_context(Client(server)) for _ in range(300)]:
            assert silent.refusal(503)["code"] == "too_many_connections"
        held[0].sendall(post())
        assert held[0].tokens() == [97]


def test_an_idle_connection_never_wakes_its_thread(own_server):
    server = own_server.start("-c 512 -dev none")

    def switches() -> list[str]:
        tasks = Path(f"/proc/{server.process.pid}").glob("task/*/status")
        return [line for task in tasks for line in task.read_text().splitlines() if "ctxt_switches" in line]

    with Client(server, post()) as idle:
        assert idle.tokens() == [97]
        for _ in range(20):
            time.sleep(0.1)
            before = switches()
            time.sleep(0.3)
            if before and switches() == before:
                return
    pytest.fail("the server never comes to rest")


def test_what_outlasts_the_drain_ends_with_an_error(own_server):
    server = own_server.start("-c 32768 -np 1 -dev none --drain-timeout 0.2 --max-queued 256 --metrics")
    endless = {"prompt": ["a"] * 128, "ignore_eos": True}
    requests = [
        post(line="POST /v1/completions HTTP/1.1", body=json.dumps(endless | {"stream": stream}).encode())
        for stream in (False, True)
    ]
    with Client(server, requests[0]) as whole, Client(server, requests[1]) as stream, Client(server, b"GET /") as late:
        deadline = time.monotonic() + 30
        while "\nllamacpp:requests_deferred 255\n" not in server.http.get("/metrics").text:
            assert time.monotonic() < deadline
        assert server.error(server.http.post("/v1/completions", json=endless), 429)["code"] == "queue_full"
        server.process.terminate()
        last_event = json.loads(stream.reply()[1].strip().split(b"\n")[-1].removeprefix(b"data: "))
        for error in (last_event["error"], whole.refusal(503), late.refusal(503)):
            assert error["code"] == "shutting_down"
    assert server.process.wait(10) == 0


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (400, [KEY, "Content-Length: x"]),
        (400, [KEY, "X : y"]),
        (401, []),
        (413, [KEY, f"Content-Length: {17 * MIB}"]),
        (431, ["X: y"] * 101),
    ],
)
def test_a_route_with_errors_of_its_own_has_them_for_these_too(server, status, headers):
    with Client(server, head(*headers, line="POST /v1/messages?beta=true HTTP/1.1")) as client:
        response, body = client.reply()
    assert (response.status, json.loads(body)["type"]) == (status, "error")
