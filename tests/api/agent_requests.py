"""What the tests of the Responses and Messages APIs share."""

import json
import math
import struct
from pathlib import Path

PAGE = 16  # tokens in a page of the prefix cache

LIGHT = {
    "type": "object",
    "properties": {"room": {"type": "string", "enum": ["hall", "attic"]}, "on": {"type": "boolean"}},
    "required": ["room", "on"],
    "additionalProperties": False,
}
FAN = {
    "type": "object",
    "properties": {"speed": {"type": "integer", "minimum": 1, "maximum": 3}},
    "required": ["speed"],
    "additionalProperties": False,
}
SCHEMAS = {"set_light": LIGHT, "set_fan": FAN}


def sampling(server, *, bias: dict | None = None, say: str | None = None, **params) -> dict:
    """The fields of `Server.body` that make the output certain, which every API takes."""
    body = server.body(bias=bias, say=say, **params)
    return {name: value for name, value in body.items() if name not in ("model", "messages", "max_tokens")}


def terse(server) -> dict:
    """Fields under which the model skips reasoning and ends its turn as soon as it may."""
    return sampling(server, bias={server.model.eos: 50}, chat_template_kwargs={"enable_thinking": False})


def spoken_call(name: str, arguments: dict) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def chat_tool(name: str, parameters: dict, description: str = "") -> dict:
    described = {"description": description} if description else {}
    return {"type": "function", "function": {"name": name, **described, "parameters": parameters}}


def chat_call(call_id: str, name: str, arguments: dict) -> dict:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def cache_chat(server, messages: list, **params) -> tuple[int, int]:
    """Leave a chat's prompt in the prefix cache. Returns its tokens, and those that the same prompt finds there."""
    tokens = server.chat(messages, max_tokens=1, cache_prompt=True, **params).usage.prompt_tokens
    return tokens, (tokens - 1) // PAGE * PAGE


def named_events(server, path: str, **body) -> list[dict]:
    """The data of a stream's events, each of which must be named after its type."""
    response = server.http.post(path, json=body | {"stream": True})
    assert response.status_code == 200, response.text
    assert response.headers["content-type"].startswith("text/event-stream")
    events = []
    for event in response.text.removesuffix("\n\n").split("\n\n"):
        if not event.startswith(":"):
            name, data = event.split("\n")
            events.append(json.loads(data.removeprefix("data: ")))
            assert name == f"event: {events[-1]['type']}"
    return events


def serve_damaged(server, folder: Path, *flags: str):
    """Start a server whose every answer fails, because its model's logits are not finite."""
    damaged = folder / "damaged.gguf"
    damaged.write_bytes(Path(server.model.path).read_bytes()[:-64] + struct.pack("<f", math.nan) * 16)
    server.spawn(["-m", str(damaged), "--port", str(server.port), "-c", "512", "--device", "none", *flags])
    return server.wait()
