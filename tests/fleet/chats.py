"""Chat requests whose answers have a known length."""

import json
import string
from collections.abc import Iterator
from random import Random

import httpx

CHAT = "/v1/chat/completions"
CONTEXT = 131072
ENDLESS = CONTEXT  # tokens: more than a replica generates while a test waits
WORDS = [a + b for a in string.ascii_lowercase for b in string.ascii_lowercase]  # one token each


def words(count: int, seed: object) -> str:
    return " ".join(Random(str(seed)).choices(WORDS, k=count))


def user(content: object) -> dict:
    return {"role": "user", "content": content}


def chat(messages: str | list[dict], tokens: int, stream: bool = False) -> dict:
    messages = [user(messages)] if isinstance(messages, str) else messages
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    return {"messages": messages, "max_tokens": tokens, "ignore_eos": True, **streaming}


def open_stream(http: httpx.Client, text: str, tokens: int, headers: dict[str, str] | None = None) -> httpx.Response:
    """Return once a replica has queued the request. Closing the response hangs up."""
    request = http.build_request("POST", CHAT, json=chat(text, tokens, stream=True), headers=headers)
    return http.send(request, stream=True).raise_for_status()


def events(response: httpx.Response) -> Iterator[str]:
    return (line.removeprefix("data: ") for line in response.iter_lines() if line.startswith("data: "))


def tokens_in(response: httpx.Response) -> int:
    """Read an answer, which must be complete."""
    assert response.status_code == 200, response.read()
    if response.headers["Content-Type"].startswith("application/json"):
        return response.json()["usage"]["completion_tokens"]
    *_, usage, last = events(response)
    assert last == "[DONE]"
    return json.loads(usage)["usage"]["completion_tokens"]
