"""Requests that fight over a small KV cache get what each gets alone, on the real executors.

Rounding could flip a greedy choice, so biases and a penalty dictate the tokens, and the raw model's logprobs for those
tokens show whether each step saw the right keys and values.
"""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import make_model

SHAPE = make_model.Shape("llama", layers=2, width=64, ffn=64, heads=2, kv_heads=1, head_dim=32, vocab=300)
TOKENS = 102  # more than the room that a request is promised at its start
TOLERANCE = 0.02  # nats; narrowing to fp16 costs a few thousandths
ROUNDS = 10  # at most; a CPU answers in milliseconds, so the requests of one round may miss each other
CYCLES = ("abc", "xyz")
DEVICES = {"cpu": "--device none", "vulkan": "--device Vulkan0", "split": "--device Vulkan0 -ngl 2"}


def request(letters: str) -> dict:
    """Three prompts that share two pages with all others. The penalty makes each answer cycle through `letters`."""
    shared = random.Random(0).choices(range(256), k=37)
    own = random.Random(letters)
    return {
        "prompt": [shared + own.choices(range(256), k=length) for length in (1, 11, 30)],
        "max_tokens": TOKENS,
        "temperature": 0,
        "logit_bias": {ord(letter): bias for letter, bias in zip(letters, (300, 200, 100), strict=True)},
        "repeat_penalty": 10,
        "repeat_last_n": 2,
        "logprobs": 0,
    }


@pytest.fixture(scope="module")
def small_model(tmp_path_factory) -> str:
    """Lavapipe would take a minute for these steps on the suite's usual model."""
    path = str(tmp_path_factory.mktemp("small") / "small.gguf")
    metadata = make_model.metadata("small", SHAPE, "f32", make_model.CHATML)
    make_model.write(path, metadata, list(make_model.tensors(SHAPE, "f32")), seed=0)
    return path


def logprobs_of(reply: dict) -> list[list[float]]:
    return [choice["logprobs"]["token_logprobs"] for choice in reply["choices"]]


def leave_early(server, letters: str) -> None:
    with server.http.stream("POST", "/v1/completions", json=request(letters) | {"stream": True}) as response:
        assert response.status_code == 200
        next(line for line in response.iter_lines() if letters[2] + '"' in line)


@pytest.mark.parametrize("flags", DEVICES.values(), ids=DEVICES)
def test_preemption_cancellation_and_shared_prefixes_change_nothing(own_server, small_model, flags):
    def restart(settings: str) -> None:
        own_server.kill()
        own_server.spawn(["-m", small_model, "--port", str(own_server.port), *settings.split()])
        own_server.wait()

    def complete(letters: str, **more) -> dict:
        return own_server.post("/v1/completions", **request(letters), **more)

    restart("--device none -c 512 -np 1")
    alone = [complete(letters, cache_prompt=False) for letters in CYCLES]
    restart(f"{flags} -c 320 -np 4 -ub 32 -v")
    for _ in range(ROUNDS):
        with ThreadPoolExecutor() as pool:
            left = pool.submit(leave_early, own_server, "JKL")
            crowded = list(pool.map(complete, CYCLES))
            left.result()

        for letters, reply, expected in zip(CYCLES, crowded, alone, strict=True):
            assert [choice["text"] for choice in reply["choices"]] == 3 * [letters * (TOKENS // 3)]
            np.testing.assert_allclose(logprobs_of(reply), logprobs_of(expected), rtol=0, atol=TOLERANCE)
            assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= 2 * 32
        if "the KV cache is full" in own_server.output:
            break
    assert "the KV cache is full" in own_server.output
    loading, _, serving = own_server.output.rpartition("serving ")
    assert ("building " in loading) == ("Vulkan" in flags) and "building " not in serving, "kernels are built before"


def test_a_reply_that_piles_up_is_cut_short(own_server, small_model):
    flags = "--device none -c 32768 -np 64 -t 1 --metrics"
    own_server.spawn(["-m", small_model, "--port", str(own_server.port), *flags.split()])
    body = {"n": 128, "max_tokens": 280, "temperature": 0, "ignore_eos": True, "logprobs": 20}
    nearly_full = body | {"prompt": [1] * 372, "echo": True}  # so that it passes the limit only as it generates
    whole = own_server.wait().http.post("/v1/completions", json=nearly_full)
    assert "at most 47662 tokens" in own_server.error(whole, 400)["message"]

    goal = own_server.metrics()["llamacpp:tokens_predicted_total"] + 256 * 280
    body |= {"prompt": ["a", "b"], "stream": True}
    with own_server.http.stream("POST", "/v1/completions", json=body) as unread:
        deadline = time.monotonic() + 120
        while f"tokens_predicted_total {goal:.0f}\n" not in own_server.http.get("/metrics").text:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        last = unread.read().strip().rpartition(b"data: ")[2]
    assert "behind in reading" in json.loads(last)["error"]["message"]
