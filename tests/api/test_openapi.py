"""The OpenAPI document lists the routes that there are, and describes what they take and give."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

from agent_requests import FAN, chat_tool, sampling, spoken_call

SOURCES = Path(__file__).resolve().parents[2] / "server" / "api"
DOCUMENT = json.loads((SOURCES / "openapi.json").read_text(encoding="utf-8"))
OPERATIONS = [(method, path) for path, methods in DOCUMENT["paths"].items() for method in methods]
JSON, EVENTS = "application/json", "text/event-stream"


def closed(value):
    """A copy in which an object may have only the members that are described."""
    if isinstance(value, list):
        return [closed(item) for item in value]
    if not isinstance(value, dict):
        return value
    return ({"additionalProperties": False} if "properties" in value else {}) | {k: closed(v) for k, v in value.items()}


CLOSED = closed(DOCUMENT)


def validate(value, schema: dict, document: dict) -> None:
    jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(value)


def exchange(server, method: str, path: str, body: dict | None = None) -> int:
    """Send a request that the document allows, check the reply against it, and return the status."""
    operation = CLOSED["paths"][path][method]
    if body is not None:
        request = DOCUMENT["paths"][path][method]["requestBody"]["content"][JSON]
        validate(json.loads(json.dumps(body)), request["schema"], DOCUMENT)
    response = server.http.request(method, path.format(id=server.alias), json=body)
    error = CLOSED["components"]["responses"][operation["responses"]["default"]["$ref"].rpartition("/")[2]]
    kind = response.headers["content-type"].partition(";")[0]
    schema = operation["responses"].get(str(response.status_code), error)["content"][kind]["schema"]
    if kind == EVENTS:
        data = re.findall(r"^data: (.*)$", response.text, re.MULTILINE)
        values = [text if text == "[DONE]" else json.loads(text) for text in data]
    else:
        values = [response.json() if kind == JSON else response.text]
    assert values
    for value in values:
        validate(value, schema, CLOSED)
    return response.status_code


def test_the_document_is_served(server):
    assert server.get("/openapi.json") == server.get("/v1/openapi.json") == DOCUMENT


def test_it_lists_exactly_the_routes_of_the_server():
    table = re.findall(r'\{Method::k(\w+), "([^"]+)"', (SOURCES / "service.cpp").read_text(encoding="utf-8"))
    routes = [(method.lower(), path.removeprefix("/v1").replace("*", "{id}")) for method, path in table]
    assert sorted(routes) == sorted((method, path.removeprefix("/v1")) for method, path in OPERATIONS)


def test_every_operation_answers_its_example(own_server):
    server = own_server.start("-c 512 --device none --metrics --embeddings --pooling mean")
    beyond_the_tiny_model = {"/infill": 400, "/v1/rerank": 404, "/v1/reranking": 404}
    for method, path in OPERATIONS:
        request = DOCUMENT["paths"][path][method].get("requestBody")
        status = exchange(server, method, path, request and request["content"][JSON]["example"])
        assert status == beyond_the_tiny_model.get(path, 200), path


def requests(server) -> dict[str, dict]:
    """For each route that generates, a request whose reply has every kind of part."""
    turn = sampling(server, say="<think>\nhot\n</think>\n\nYes.\n" + spoken_call("set_fan", {"speed": 3}))
    text = sampling(server, prompt="Hello", max_completion_tokens=3, n=2)
    hello = [{"role": "user", "content": "Hello"}]
    chat = {"messages": hello, "logprobs": True, "top_logprobs": 1, "stream_options": {"include_usage": True}}
    function = {"type": "function", "name": "set_fan", "parameters": FAN}
    return {
        "/v1/chat/completions": turn | chat | {"tools": [chat_tool("set_fan", FAN)]},
        "/v1/responses": turn | {"input": hello, "tools": [function, {"type": "web_search"}], "top_logprobs": 1},
        "/v1/messages": turn | {"messages": hello, "tools": [{"name": "set_fan", "input_schema": FAN}]},
        "/v1/completions": text | {"echo": True, "logprobs": 1},
        "/completion": text | {"n_probs": 1, "return_tokens": True},
    }


def test_generated_replies_are_as_described(server, stream):
    for path, body in requests(server).items():
        assert exchange(server, "post", path, body | {"stream": stream}) == 200, path


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages"])
def test_errors_are_as_described(server, path):
    assert exchange(server, "post", path, {"messages": [{"role": "user", "content": "~" * 5000}]}) == 400
