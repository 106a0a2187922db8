#!/usr/bin/env python3
"""Time decoding under grammars against free decoding, through the server.

    bench/constrained.py --vocabulary tokenizer.model

The model has random weights. Its generated vocabulary holds only letters, which flatters a grammar, so give Llama 3's
own: the file `llama3/tokenizer.model` of Meta's `llama-models` package. Every request has a grammar that the server
has not seen, and its time runs from sending it to the end of the answer. Prints a Markdown table.
"""

import argparse
import itertools
import json
import math
import statistics
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from racing import ROOT
from racing.host import Host
from racing.results import Json
from racing.server import Server, serving
from racing.table import OURS, SERVER_SLOTS, Model
from racing.vocabulary import write_model

Fields = Callable[[str], Json]  # of a request, given a name that sets its grammar apart from all others


def record(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def many(name: str, item: Json) -> Json:
    """A schema that no answer is long enough to finish."""
    return record(**{name: {"type": "array", "items": item, "minItems": 1000}})


PERSON = record(
    name={"type": "string", "maxLength": 40},
    age={"type": "integer", "minimum": 0, "maximum": 130},
    role={"enum": ["admin", "editor", "viewer"]},
    born={"type": "string", "format": "date"},
    code={"type": "string", "pattern": r"^[A-Z]{3}-\d{4}$"},
    tags={"type": "array", "items": {"type": "string", "maxLength": 12}, "maxItems": 3},
)


def schema_fields(schema: Json) -> Json:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}}


def tool_fields(name: str, choice: str) -> Json:
    tools = [
        {"type": "function", "function": {"name": f"{name}_{i}", "parameters": many("people", PERSON)}}
        for i in range(2)
    ]
    return {"tools": tools, "tool_choice": choice}


def arithmetic(name: str) -> Json:
    rules = (
        f'root ::= "{name}" (sum "\\n"){{1000}}\nsum ::= term ([-+*/] term)*\nterm ::= [a-z]+ | [0-9]+ | "(" sum ")"'
    )
    return {"grammar": rules}


def ambiguous(name: str) -> Json:
    """Each letter multiplies the ways to read the text, so its masks are about as slow as any."""
    return {"grammar": f'root ::= "{name}" x "."\nx ::= x x | [a-z ] x [a-z ] | [a-z ]', "logit_bias": [[".", False]]}


CASES: dict[str, Fields] = {
    "Records with bounds, formats and patterns": lambda name: schema_fields(many(name, PERSON)),
    "Unbounded strings": lambda name: schema_fields(many(name, {"type": "string"})),
    "GBNF, recursive": arithmetic,
    "Text, with tools on offer": lambda name: tool_fields(name, "auto"),
    "A required tool call": lambda name: tool_fields(name, "required"),
}


class Client:
    def __init__(self, server: Server, tokens: int) -> None:
        self.url = f"http://127.0.0.1:{server.port}"
        self.tokens = tokens
        self.requests = itertools.count()

    def post(self, path: str, body: Json) -> Json:
        with urllib.request.urlopen(self.url + path, json.dumps(body).encode(), timeout=120) as reply:
            return dict(json.load(reply))

    def request(self, fields: Fields, constrained: bool) -> tuple[str, Json]:
        """A path and a body. The free counterpart of a request has the same prompt, which tools make long."""
        number = next(self.requests)
        common: Json = {"max_tokens": self.tokens, "seed": number}
        chat = {"messages": [{"role": "user", "content": "Go."}], "chat_template_kwargs": {"enable_thinking": False}}
        body = chat | fields(f"n{number}")
        if constrained:
            return "/v1/chat/completions", common | body
        return "/v1/completions", common | self.post("/apply-template", body) | {"ignore_eos": True}

    def speed(self, fields: Fields, clients: int, constrained: bool) -> float:
        """Tokens a second of all clients together: the median of three rounds."""
        speeds: list[float] = []
        with ThreadPoolExecutor(clients) as pool:
            for _ in range(3):
                requests = [self.request(fields, constrained) for _ in range(clients)]
                start = time.perf_counter()
                replies = list(pool.map(lambda request: self.post(*request), requests))
                tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
                speeds.append(tokens / (time.perf_counter() - start))
        return statistics.median(speeds)

    def speed_beside(self, fields: Fields, constrained: bool) -> float:
        """Of one free client, while another keeps asking."""
        with ThreadPoolExecutor(1) as pool:
            speed = pool.submit(self.speed, fields, 1, False)
            while not speed.done():
                with suppress(urllib.error.HTTPError):  # a grammar may pass its limit
                    self.post(*self.request(fields, constrained))
            return speed.result()


def report(client: Client) -> None:
    print(f"| Output | 1 client | Free | Share | {SERVER_SLOTS} clients | Free | Share |\n" + "|---" * 7 + "|")
    for name, fields in CASES.items():
        cells = []
        for clients in (1, SERVER_SLOTS):
            free, held = (client.speed(fields, clients, constrained) for constrained in (False, True))
            cells.append(f"{held:,.0f} | {free:,.0f} | {held / free:.0%}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    free, held = (client.speed_beside(ambiguous, constrained) for constrained in (False, True))
    print(f"\nA free client gets {free:,.0f} beside another, and {held:,.0f} beside a very ambiguous grammar.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--vocabulary", type=Path, metavar="FILE", help="in tiktoken's format, with fewer tokens than the shape has")
    add("--build", type=Path, default=ROOT / "build", help="the folder with vkserve")
    add("--work", type=Path, default=ROOT / "build/constrained", help="the folder for the model and the caches")
    add("--device", default="Vulkan0", help="or none for the CPU")
    add("--shape", default="llama3-8b", help="of tools/make_model.py")
    add("--quant", default="q4_k_m")
    add("--tokens", type=int, default=256, metavar="N", help="in each answer (256)")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    host = Host({OURS: args.build.absolute()}, args.work.absolute(), args.device, math.inf, child_seconds=600)
    model = Model(args.shape, args.quant)
    write_model(host.path_of(model), model, args.vocabulary)
    with serving(host, OURS, model) as server:
        report(Client(server, args.tokens))


if __name__ == "__main__":
    main()
