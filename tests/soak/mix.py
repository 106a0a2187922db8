"""The requests of a soak, drawn from a seeded generator."""

import json
import string
from random import Random

from exchange import CHAT, COMPLETIONS, MESSAGES, NATIVE, RESPONSES, Json, Request

# The lengths below are sized for a server with these limits.
CONTEXT = 2048
SLOTS = 8
QUEUE = 16

# Each is one token in make_model.py's vocabularies, and at most two in any other.
WORDS = [a + b for a in string.ascii_lowercase for b in string.ascii_lowercase]
LONG_PROMPT = 700
SHARED_PREFIXES = 4


def words(rng: Random, count: int) -> str:
    return " ".join(rng.choices(WORDS, k=count))


def prompt(rng: Random) -> str:
    """Half are short, a third share their beginning with others, and the rest are long."""
    (kind,) = rng.choices(("short", "shared", "long"), (3, 2, 1))
    if kind == "shared":
        return f"{words(Random(rng.randrange(SHARED_PREFIXES)), 200)} {words(rng, rng.randint(1, 40))}"
    return words(rng, rng.randint(1, 40) if kind == "short" else rng.randint(200, LONG_PROMPT))


def chat(text: str, tokens: int, *, stream: bool, **fields: object) -> Request:
    """A chat whose every choice has exactly so many tokens."""
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": tokens, "ignore_eos": True, **fields}
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return Request(CHAT, body, tokens * body.get("n", 1))


def endless(text: str, *, stream: bool) -> Request:
    """A chat that goes on until the context is full, for a client that does not stay so long."""
    return Request(CHAT, chat(text, CONTEXT, stream=stream).body)


def sampling(rng: Random) -> Json:
    choices = ({"temperature": 0}, {}, {"top_k": 0, "top_p": 0.9}, {"repeat_penalty": 1.1, "presence_penalty": 0.5})
    return {"seed": rng.getrandbits(31), "cache_prompt": rng.random() < 0.9, **rng.choice(choices)}


def plain_chat(rng: Random) -> Request:
    extra = rng.choice(({}, {}, {"n": 2}, {"logprobs": True, "top_logprobs": 5}))
    tokens = rng.choice((1, 8, 24, 24, 64, 200))
    return chat(prompt(rng), tokens, stream=rng.random() < 0.5, **sampling(rng), **extra)


def other_api(rng: Random) -> Request:
    text, tokens, stream = prompt(rng), rng.randint(1, 48), rng.random() < 0.5
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    parts = [{"type": "text", "text": text}]
    path, body = rng.choice(
        (
            (COMPLETIONS, {"prompt": text, "max_tokens": tokens, **usage}),
            (NATIVE, {"prompt": text, "n_predict": tokens}),
            (RESPONSES, {"input": text, "max_output_tokens": tokens}),
            (MESSAGES, {"messages": [{"role": "user", "content": parts}], "max_tokens": tokens}),
        )
    )
    return Request(path, body | sampling(rng) | {"stream": stream, "ignore_eos": True}, tokens)


def constrained(rng: Random) -> Request:
    """The names hardly ever repeat, so a cache of grammars that has no bound grows."""
    kinds = ({"type": "integer"}, {"type": "boolean"}, {"type": "string", "maxLength": 8}, {"enum": ["on", "off"]})
    properties = {rng.choice(WORDS) + rng.choice(WORDS): rng.choice(kinds) for _ in range(rng.randint(1, 4))}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    tool = {"type": "function", "function": {"name": rng.choice(WORDS), "parameters": schema}}
    constraint = rng.choice(
        (
            {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}},
            {"tools": [tool], "tool_choice": "required"},
            {"grammar": f'root ::= "{words(rng, 4)}" [0-9]+'},
        )
    )
    return Request(CHAT, chat(words(rng, 12), 40, stream=rng.random() < 0.5, **sampling(rng), **constraint).body)


def good(rng: Random) -> Request:
    (draw,) = rng.choices((plain_chat, other_api, constrained), (3, 2, 1))
    return draw(rng)


def bad(rng: Random) -> tuple[str, Json | bytes, int]:
    """A path and a body, and the status that they earn."""
    body = chat(prompt(rng), 8, stream=rng.random() < 0.5).body
    return rng.choice(
        (
            (CHAT, json.dumps(body).encode()[:-1], 400),
            (CHAT, body | {"top_p": 2}, 400),
            (CHAT, body | {"mirostat": 2}, 400),
            (CHAT, body | {"grammar": f"root ::= {rng.choice(WORDS)}"}, 400),
            (COMPLETIONS, {"prompt": words(rng, 2 * CONTEXT)}, 400),
            (MESSAGES, {"messages": words(rng, 3)}, 400),
            (f"/{rng.choice(WORDS)}/{rng.choice(WORDS)}", body, 404),
        )
    )
