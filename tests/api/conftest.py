"""Fixtures for the black-box API suite.

    SERVER='build/vkserve --device Vulkan0' pytest tests/api

SERVER is the server's command line, by default build/vkserve; the suite appends llama-server flags
to it. SERVER_PORTS (such as 9000-9099) optionally limits the loopback ports used. If it names a
Vulkan device, the suite fails unless that device has run every step of the shared server's model.

The model has random weights, so tests make its output certain by other means: greedy decoding,
logit_bias, grammars and forced tool calls. Expected values follow the OpenAI API, with the types
of the `openai` package as the schema, and llama-server for the endpoints and fields it adds.
"""

import json
import os
import shlex
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import httpx
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import faults
import make_model

HERE = Path(__file__).resolve().parent
TIMEOUT = 120  # seconds, for start-up and for each request


class Model:
    """The tiny model. One token is turned into the opening of a tool call, so that logit_bias can start one."""

    def __init__(self, path: Path):
        shape = make_model.SHAPES["tiny"]
        self.template = (HERE / "chat_template.jinja").read_text(encoding="utf-8").rstrip()
        meta = make_model.metadata("tiny", shape, "f32", self.template)
        tokens, types, merges = (meta[f"tokenizer.ggml.{key}"] for key in ("tokens", "token_type", "merges"))
        self.tool_call = tokens.index(merges.pop().replace(" ", ""))
        tokens[self.tool_call], types[self.tool_call] = "<tool_call>\n{", 4  # 4: user-defined token
        make_model.write(str(path), meta, list(make_model.tensors(shape, "f32")), 0)

        self.path = str(path)
        self.width = shape.width
        self.eos = meta["tokenizer.ggml.eos_token_id"]
        # Token ids below 256 are the byte values. `plain` leaves printable text that never ends by itself.
        awkward = [byte for byte in range(256) if not 32 < byte < 127 or chr(byte) in "<`\\"]
        self.plain = dict.fromkeys(awkward + [i for i, kind in enumerate(types) if kind != 1], -100)


class Server:
    """A server process, with clients for it and shorthands for the common requests."""

    alias = "tiny"
    key = "test-key"

    def __init__(self, command: list[str], model: Model, log: Path):
        self.command, self.model, self.log, self.port = command, model, log, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        self.process = None
        # A new connection for each request, so that a keep-alive fault fails only the test that looks for it.
        options = {"timeout": TIMEOUT, "trust_env": False, "limits": httpx.Limits(max_keepalive_connections=0)}
        self.anonymous = httpx.Client(base_url=self.url, **options)
        self.http = httpx.Client(base_url=self.url, headers=self.headers, **options)
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=self.key, max_retries=0, http_client=httpx.Client(**options)
        )

    def spawn(self, args: list[str], env: dict[str, str] | None = None) -> None:
        """Run the server with exactly these arguments and no inherited LLAMA_* settings."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        with self.log.open("ab") as log:
            command = [*self.command, *args]
            self.process = subprocess.Popen(
                command, env=inherited | (env or {}), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def start(self, flags: str, env: dict[str, str] | None = None) -> "Server":
        """Run the server on the tiny model with extra flags, and wait until it is ready."""
        common = f"--host 127.0.0.1 --port {self.port} --alias {self.alias} --api-key {self.key} {flags}"
        self.spawn(["-m", self.model.path, *shlex.split(common)], env)
        return self.wait()

    def wait(self) -> "Server":
        deadline = time.monotonic() + TIMEOUT
        while self.running and time.monotonic() < deadline:
            try:
                if self.anonymous.get("/health").status_code == 200:
                    return self
            except httpx.TransportError:
                pass
            time.sleep(0.05)
        self.kill()
        pytest.fail(f"the server did not become healthy:\n{self.output[-2000:]}", pytrace=False)

    def kill(self) -> None:
        if self.running:
            self.process.terminate()
            try:
                self.process.wait(10)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def close(self) -> None:
        for client in (self.client, self.http, self.anonymous):
            client.close()
        self.kill()

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def on_vulkan(self) -> bool:
        return any(word.rpartition("=")[2].startswith("Vulkan") for word in self.command[1:])

    @property
    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    @property
    def n_ctx(self) -> int:
        """The context available to one request."""
        return self.get("/props")["default_generation_settings"]["n_ctx"]

    def get(self, path: str):
        return json.loads(succeeded(self.http.get(path)))

    def post(self, path: str, **body):
        return json.loads(succeeded(self.http.post(path, json=body)))

    def events(self, path: str, **body) -> list[str]:
        """Make a streaming request and return the data of its server-sent events."""
        response = self.http.post(path, json=body | {"stream": True})
        text = succeeded(response).replace("\r\n", "\n")
        assert response.headers["content-type"].startswith("text/event-stream")
        assert text.endswith("\n\n"), "the last event is unterminated"
        fields = ([line.partition(":") for line in event.split("\n")] for event in text.split("\n\n"))
        data = ("\n".join(value.removeprefix(" ") for name, _, value in event if name == "data") for event in fields)
        return [item for item in data if item]

    def body(self, messages: str | list = "Hello", *, bias: dict | None = None, say: str | None = None, **params):
        """Build a chat request for short, greedy, printable output.

        `bias` adds to the default logit_bias and `say` dictates the reply through a grammar.
        A value of `...` leaves that field out. The prompt cache is off so that equal requests
        repeat the same arithmetic.
        """
        defaults = {
            "model": self.alias,
            "messages": [{"role": "user", "content": messages}] if isinstance(messages, str) else messages,
            "max_tokens": 16,
            "temperature": 0,
            "logit_bias": self.model.plain | (bias or {}),
            "cache_prompt": False,
        }
        if say is not None:
            defaults |= {"grammar": f"root ::= {json.dumps(say, ensure_ascii=False)}", "max_tokens": 200}
        return {name: value for name, value in (defaults | params).items() if value is not ...}

    def chunks(self, *args, **params) -> list[ChatCompletionChunk]:
        *events, last = self.events("/v1/chat/completions", **self.body(*args, **params))
        assert last == "[DONE]"
        return [ChatCompletionChunk.model_validate_json(event, strict=True) for event in events]

    def chat(self, *args, stream: bool = False, **params) -> ChatCompletion:
        """Send `body(...)`. A streamed reply is put together as the official client does it."""
        if stream:
            state = ChatCompletionStreamState()
            for chunk in self.chunks(*args, stream_options={"include_usage": True}, **params):
                state.handle_chunk(chunk)
            return state.current_completion_snapshot
        body = self.body(*args, **params)
        create = self.client.chat.completions.with_raw_response.create
        raw = create(model=body.pop("model"), messages=body.pop("messages"), extra_body=body)
        return ChatCompletion.model_validate_json(raw.content, strict=True)

    def text(self, *args, **params) -> str:
        return self.chat(*args, **params).choices[0].message.content

    def constrained(self, *args, bias: dict | None = None, **params) -> ChatCompletion:
        """Chat with a model that skips reasoning and ends its turn as soon as the constraints allow."""
        defaults = {"max_tokens": 300, "chat_template_kwargs": {"enable_thinking": False}}
        return self.chat(*args, bias={self.model.eos: 50} | (bias or {}), **(defaults | params))

    def odds(self, *args, **params) -> tuple[list[float], ChatCompletion]:
        """Get the five best log probabilities of the first token: unlike greedy text, rounding cannot flip them."""
        reply = self.chat(*args, logprobs=True, top_logprobs=5, **params)
        values = [top.logprob for top in reply.choices[0].logprobs.content[0].top_logprobs]
        assert len(values) == 5 and all(-20 < value < 0 for value in values)
        return values, reply

    def prompt(self, messages: list, **params) -> str:
        return self.post("/apply-template", messages=messages, **params)["prompt"]

    def tokenize(self, text: str, **params) -> list:
        return self.post("/tokenize", content=text, **params)["tokens"]

    def metrics(self) -> dict[str, float]:
        """Read the Prometheus metrics once they show no request in progress."""
        for _ in range(100):
            response = self.http.get("/metrics")
            lines = [line for line in succeeded(response).splitlines() if line and not line.startswith("#")]
            assert response.headers["content-type"].startswith("text/plain")
            samples = {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}
            if samples["llamacpp:requests_processing"] == 0:
                return samples
            time.sleep(0.1)
        pytest.fail("the server stays busy")

    @staticmethod
    def error(response: httpx.Response, status: int) -> dict:
        """Check the status and the fields that every error has, and return the error object."""
        assert response.status_code == status, response.text[:500]
        assert response.headers["content-type"].startswith("application/json")
        error = response.json()["error"]
        assert all(isinstance(error[field], str) and error[field] for field in ("message", "type"))
        return error


def succeeded(response: httpx.Response) -> str:
    assert response.status_code == 200, response.text[:500]
    return response.content.decode("utf-8")


def free_port() -> int:
    first, _, last = os.environ.get("SERVER_PORTS", "0").partition("-")
    for port in range(int(first), int(last or first) + 1):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return probe.getsockname()[1]
    pytest.fail("no free port in SERVER_PORTS", pytrace=False)


def start_shared(server: Server) -> None:
    """On a Vulkan device, a library between the server and the driver notes each submission."""
    watched = faults.variables(server.log.parent) if server.on_vulkan else {}
    watched.pop("VKSERVE_PIPELINE_CACHE", None)
    server.start("-c 4096 -np 2 -ngl 99 -fa on --jinja --metrics", watched)
    (server.log.parent / "vulkan.log").write_text("")  # forget those of the start


def check_kernels_ran(server: Server) -> None:
    steps = server.metrics()["llamacpp:n_decode_total"]
    submissions = len(faults.events(server.log.parent, "submit"))
    assert submissions >= steps, f"{steps:.0f} steps, but only {submissions} submissions to the device"


@pytest.fixture(scope="session")
def command(vkserve) -> list[str]:
    return shlex.split(os.environ.get("SERVER", "")) or [str(vkserve)]


@pytest.fixture(scope="session")
def model(tmp_path_factory) -> Model:
    return Model(tmp_path_factory.mktemp("model") / "tiny.gguf")


@pytest.fixture(scope="session")
def shared_server(command, model, tmp_path_factory):
    server = Server(command, model, tmp_path_factory.mktemp("server") / "server.log")
    with closing(server):
        yield server
        if server.on_vulkan and server.running:
            check_kernels_ran(server)


@pytest.fixture
def server(shared_server):
    """The server most tests share. A crash fails the test that caused it, and the next test restarts it."""
    if not shared_server.running:
        start_shared(shared_server)
    yield shared_server
    assert shared_server.running, f"the server died:\n{shared_server.output[-2000:]}"


@pytest.fixture
def own_server(command, model, tmp_path):
    """A server for the test to start with settings of its own."""
    server = Server(command, model, tmp_path / "server.log")
    yield server
    server.close()


@pytest.fixture(scope="module")
def module_server(command, model, tmp_path_factory):
    """The same for a module's fixture."""
    with closing(Server(command, model, tmp_path_factory.mktemp("server") / "server.log")) as server:
        yield server


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request) -> bool:
    return request.param
