"""Windows and recurrent states survive a crowd: with --deterministic, each answer is the one that it would be alone."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from convert import convert
from servers import LOOPBACK, fetch, serve
from tiny_families import WINDOW

CLIENTS, TURNS, REPLY = 6, 2, 130
LETTERS = "root ::= [a-z]+"


def converse(url: str, client: int, cache: bool) -> tuple[list[int], int]:
    """Gives all the tokens, and how many came from the cache. Every other client has a grammar."""
    random, tokens, cached = np.random.default_rng(client), list(range(40, 80)), 0
    for _ in range(TURNS):
        tokens += random.integers(33, 127, 9 + client).tolist()
        request = {"prompt": tokens, "n_predict": REPLY, "seed": client, "ignore_eos": True, "return_tokens": True}
        answer = fetch(
            f"{url}/completion", request | {"cache_prompt": cache, "grammar": LETTERS if client % 2 else None}
        )
        assert len(answer["tokens"]) == REPLY
        tokens += answer["tokens"]
        cached += answer["timings"]["cache_n"]
    return tokens, cached


@pytest.mark.parametrize("name", ["qwen35moe", "gemma4-e2b", "gpt-oss"])
def test_a_crowd_in_a_small_cache(vkserve, family, name):
    with serve(vkserve, family(name).path, "--deterministic --swa-full -c 384") as url:
        alone = [converse(url, client, cache=False)[0] for client in range(CLIENTS)]
    with (
        serve(vkserve, family(name).path, "--deterministic -c 384 -np 4 -ub 24 --metrics") as url,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        crowded = list(pool.map(lambda client: converse(url, client, cache=True), range(CLIENTS)))
        metrics = LOOPBACK.open(f"{url}/metrics", timeout=60).read().decode()
    assert re.search(r"^vkserve:preemptions_total [1-9]", metrics, re.MULTILINE)
    assert [tokens for tokens, _ in crowded] == alone
    assert sum(cached for _, cached in crowded) > 0


def test_a_sequence_far_longer_than_its_window_needs_few_pages_for_it(vkserve, family):
    request = {
        "prompt": list(range(33, 127)) * 4,
        "n_predict": 100,
        "seed": 1,
        "ignore_eos": True,
        "return_tokens": True,
    }
    answers, sizes = [], []
    for flag in ("", "--swa-full"):
        with serve(vkserve, family("gemma3").path, f"--deterministic -c 512 -ub 16 {flag}") as url:
            answers.append(fetch(f"{url}/completion", request)["tokens"])
            sizes.append(fetch(f"{url}/props")["devices"][0]["cache_bytes"])
    assert answers[0] == answers[1] and len(answers[0]) > 4 * WINDOW
    assert sizes[0] < sizes[1] / 2


def test_a_files_suppressed_tokens_are_never_drawn(vkserve, family, tmp_path):
    file = convert(family("gemma4-dense").model)
    file.metadata["tokenizer.ggml.suppress_tokens"] = [65, 66]
    request = {"prompt": [70], "n_predict": 2, "return_tokens": True, "logit_bias": [[65, 100], [66, 100], [67, 70]]}
    with serve(vkserve, file.write(tmp_path / "model.gguf")) as url:
        assert fetch(f"{url}/completion", request)["tokens"] == [67, 67]
