"""One request on a connection of its own, and the checks of its answer."""

import http.client
import json
import select
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

HOST = "127.0.0.1"
PATIENCE = 600  # seconds of silence, after which the server counts as stuck
SETTLE_SECONDS = 60  # for cancelled work to end, and for the threads of closed connections to exit

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
NATIVE = "/completion"

Json = dict[str, Any]


class WrongAnswer(Exception):
    """The server did something that its documentation does not allow."""


@dataclass(frozen=True)
class Request:
    path: str
    body: Json
    tokens: int | None = None  # the exact length of the answer, if that is known

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def sequences(self) -> int:
        return self.body.get("n", 1)


class Exchange:
    """Sends at once. Leaving the `with` block before the answer's end hangs up."""

    def __init__(self, port: int, path: str, body: Json | bytes | None = None) -> None:
        self.path = path
        self.connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
        self.response: http.client.HTTPResponse | None = None
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        self.connection.request("GET" if data is None else "POST", path, data)

    def __enter__(self) -> "Exchange":
        return self

    def __exit__(self, *_: object) -> None:
        self.hang_up()

    def hang_up(self) -> None:
        if self.response:
            self.response.close()
        self.connection.close()

    def wait(self, seconds: float) -> None:
        """Return when the answer begins, or after so long."""
        select.select([self.connection.sock], [], [], seconds)

    def head(self) -> http.client.HTTPResponse:
        self.response = self.response or self.connection.getresponse()
        return self.response

    def expect(self, status: int) -> http.client.HTTPResponse:
        response = self.head()
        if response.status != status:
            raise WrongAnswer(f"{self.path} gave {response.status}, not {status}: {response.read(200)!r}")
        return response

    def expect_refusal(self, status: int) -> None:
        if not json.load(self.expect(status))["error"]["message"]:
            raise WrongAnswer(f"{self.path} gave {status} without a message")

    def events(self) -> Iterator[Json]:
        """Yield a stream's events. `[DONE]` becomes one of that type."""
        for line in self.expect(200):
            if line.startswith(b"data:"):
                event = {"type": "[DONE]"} if line[5:].strip() == b"[DONE]" else json.loads(line[5:])
                if event.get("error") or event.get("type") == "error":
                    raise WrongAnswer(f"a stream of {self.path} held an error: {event}")
                yield event

    def expect_answer(self, request: Request) -> None:
        """Read the answer to its end, and check its length."""
        parts = list(self.events()) if request.streamed else [json.load(self.expect(200))]
        if request.streamed and not (parts and ends_stream(parts[-1])):
            raise WrongAnswer(f"a stream of {self.path} broke off after {parts[-1:]}")
        tokens = max(map(generated_tokens, parts))
        if tokens == 0 or request.tokens not in (None, tokens):
            raise WrongAnswer(f"{self.path} gave {tokens} tokens, not {request.tokens or 'some'}")


def ends_stream(event: Json) -> bool:
    last_types = ("[DONE]", "message_stop", "response.completed", "response.incomplete")
    return event.get("type") in last_types or event.get("stop") is True


def generated_tokens(part: Json) -> int:
    """The count in an answer or an event of any of the APIs, or 0 if it has none."""
    usage = part.get("response", part).get("usage") or {}
    return usage.get("completion_tokens") or usage.get("output_tokens") or part.get("tokens_predicted") or 0


def get(port: int, path: str) -> str:
    with Exchange(port, path) as exchange:
        return exchange.expect(200).read().decode()


def until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
