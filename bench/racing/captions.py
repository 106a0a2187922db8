"""What is measured on a server that takes pictures."""

import itertools
import json
import threading
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

from racing.host import RaceError
from racing.pictures import data_url
from racing.results import Json
from racing.server import Server

BYSTANDER_TOKENS = 6000  # at most; it leaves when the picture has its answer
SETTLING_TOKENS = 4


@dataclass(frozen=True)
class Answer:
    seconds: float  # from sending the request to the first token
    prompt_tokens: int


def events(server: Server, path: str, body: bytes) -> Generator[Json, None, None]:
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=server.host.timeout())) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        with connection.getresponse() as reply:
            if reply.status != 200:
                raise RaceError(f"{path} answered {reply.status}: {reply.read()[:500]!r}")
            for line in reply:
                if line.startswith(b"data: {"):
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        raise RaceError(f"{path} failed: {event['error']}")
                    yield event


def question(picture: bytes, text: str) -> bytes:
    content = [{"type": "image_url", "image_url": {"url": data_url(picture)}}, {"type": "text", "text": text}]
    request = {"messages": [{"role": "user", "content": content}], "max_tokens": 1, "temperature": 0}
    return json.dumps(request | {"stream": True, "stream_options": {"include_usage": True}}).encode()


def ask(server: Server, body: bytes) -> Answer:
    start, seconds, tokens = time.monotonic(), None, None
    for event in events(server, "/v1/chat/completions", body):
        # A token that is only a part of a character shows as the end of the reply.
        if seconds is None and any(c["delta"].get("content") or c.get("finish_reason") for c in event["choices"]):
            seconds = time.monotonic() - start
        if event.get("usage"):
            tokens = event["usage"]["prompt_tokens"]
    if seconds is None or tokens is None:
        raise RaceError("the stream ended early")
    return Answer(seconds, tokens)


def longest_gap(server: Server, body: bytes) -> float:
    """The most seconds between two tokens of another client's stream while this question is answered."""
    request = {"prompt": "a", "n_predict": BYSTANDER_TOKENS, "temperature": 0, "ignore_eos": True, "stream": True}
    request["logit_bias"] = [["a", 100]]  # the peer fails on output that is not UTF-8
    answered = threading.Event()
    with closing(events(server, "/completion", json.dumps(request).encode())) as stream, ThreadPoolExecutor() as pool:
        times = [time.monotonic() for _ in itertools.islice(stream, SETTLING_TOKENS)][-1:]
        asking = pool.submit(ask, server, body)
        asking.add_done_callback(lambda _: answered.set())
        for _ in stream:
            times.append(time.monotonic())
            if answered.is_set():
                asking.result()
                return max(later - earlier for earlier, later in itertools.pairwise(times))
    raise RaceError("the other client's stream ended before the picture's answer")
