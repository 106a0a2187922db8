"""What editors send to fill a gap, compared with llama-server on a model whose odds the test dictates."""

import json
from collections import Counter
from contextlib import closing

import gguf
import numpy as np
import pytest

import make_model

CASES = 64  # the model's width. The odds of the next token depend on the latest one's id, modulo this.
SHAPE = make_model.Shape("llama", layers=1, width=CASES, ffn=64, heads=2, kv_heads=1, head_dim=32, vocab=320)
WORDS = ["a", "aa", "ab", "ac", "b", "ba", "c", "Ġ", "Ġa", "Ġb", "x", "y", "z"]
INFILL_TOKENS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
END = SHAPE.vocab - 1
EDITOR = {"top_k": 40, "top_p": 0.9, "samplers": ["top_k", "top_p", "infill"]}
DRAWS = 128


def write_model(path) -> None:
    meta = make_model.metadata("dictated", SHAPE, "f32", make_model.CHATML)
    tokens, types, merges = (meta[f"tokenizer.ggml.{key}"] for key in ("tokens", "token_type", "merges"))
    for spelling in INFILL_TOKENS:
        token = tokens.index(merges.pop().replace(" ", ""))
        tokens[token], types[token] = spelling, 3
    make_model.write(str(path), meta, list(make_model.tensors(SHAPE, "f32")), seed=0)

    weights = {tensor.name: tensor.data for tensor in gguf.GGUFReader(path, "r+").tensors}
    weights["blk.0.attn_output.weight"][:] = weights["blk.0.ffn_down.weight"][:] = 0
    weights["token_embd.weight"][:] = np.eye(CASES)[np.arange(SHAPE.vocab) % CASES]
    weights["output_norm.weight"][:] = CASES**-0.5
    likely = [*map(tokens.index, WORDS), END]
    logits = weights["output.weight"]  # [token][case], from nearly flat to peaked
    logits[:] = -30
    logits[likely] = np.random.default_rng(0).normal(size=(len(likely), CASES)) * np.linspace(0.2, 2.5, CASES)
    logits[END] -= 2
    logits.flush()


@pytest.fixture(scope="module")
def serve(shared_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("editors")
    write_model(folder / "dictated.gguf")

    def running(command: list[str]):
        with closing(type(shared_server)(command, None, folder / "server.log")) as server:
            flags = f"--port {server.port} -c 4096 -np 8 -t 1"
            server.spawn(["-m", str(folder / "dictated.gguf"), *flags.split()])
            yield server.wait()

    return running


@pytest.fixture(scope="module")
def ours(serve, command):
    yield from serve(command)


@pytest.fixture(scope="module")
def peer(serve, llama_cpp):
    yield from serve([str(llama_cpp / "llama-server"), "--device", "none"])


@pytest.mark.parametrize(
    "fields",
    [
        EDITOR,
        {"samplers": "kmti", "top_k": 6, "min_p": 0.2, "temperature": 0.5},
        {"samplers": [], "top_k": 1, "temperature": 0},
        {"samplers": ["xtc", "top_k", "temperature", "min_p", "dry"], "top_k": 3, "min_p": 0, "top_p": 0.1},
    ],
    ids=["infill", "filtered infill", "none", "some"],
)
def test_a_list_of_samplers_gives_the_peers_odds(ours, peer, fields):
    counts, means, variances, sizes = [], [], [], set()
    for case in range(CASES):
        body = {"prompt": [case], "n_predict": 1, "seed": case} | fields
        (step,) = peer.post("/completion", n_probs=20, post_sampling_probs=True, **body)["completion_probabilities"]
        odds = {top["id"]: top["prob"] for top in step["top_probs"] if top["prob"] > 1e-9}
        results = ours.post("/completion", n=DRAWS, return_tokens=True, response_fields=["tokens"], **body)
        drawn = Counter(result["tokens"][0] for result in results)
        assert set(drawn) <= set(odds), case
        sizes.add(len(odds))
        for token, share in odds.items():
            counts.append(drawn[token])
            means.append(DRAWS * share)
            variances.append(max(DRAWS * share * (1 - share), 1))
    squares = (np.array(counts) - means) ** 2 / variances
    assert max(sizes) >= 3 and squares.max() < 5**2 and squares.mean() < 1.4


def test_the_infill_sampler_goes_on_from_its_own_tokens(ours):
    """Each token is the one that a request would draw which had the earlier ones in its prompt."""
    lengths = []
    for case in range(0, CASES, 4):
        body = EDITOR | {"seed": 5, "return_tokens": True}
        tokens = ours.post("/completion", prompt=[case], n_predict=6, **body)["tokens"]
        for length, token in enumerate(tokens):
            assert ours.post("/completion", prompt=[case, *tokens[:length]], n_predict=1, **body)["tokens"] == [token]
        lengths.append(len(tokens))
    assert max(lengths) == 6 > min(lengths)


def test_a_stop_token_is_no_likelier_for_being_one(ours):
    body = EDITOR | {"n_predict": 1, "n": 16, "seed": 1, "return_tokens": True, "response_fields": ["tokens"]}
    for case in range(8):
        expected = ours.post("/completion", prompt=[case], **body)
        assert ours.post("/completion", prompt=[case], stop_token_ids=list(b"abcxyz"), **body) == expected


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"grammar": 'root ::= "a"'}, "grammar"),
        ({"logit_bias": [[1, 2]]}, "logit_bias"),
        ({"ignore_eos": True}, "ignore_eos"),
        ({"n_probs": 1}, "logprobs"),
        ({"samplers": "ei", "repeat_penalty": 1.1}, "penalties"),
        ({"samplers": ["infill", "top_k"]}, "order"),
        ({"samplers": ["top_p", "top_p"]}, "order"),
        ({"samplers": ["top_q"]}, "unknown sampler"),
        ({"samplers": "k\0"}, "unknown sampler"),
    ],
)
def test_samplers_that_cannot_be_had_are_refused(ours, fields, named):
    error = ours.error(ours.http.post("/completion", json=EDITOR | {"prompt": "a"} | fields), 400)
    assert named in error["message"] and (error["param"], error["code"]) == ("samplers", "unsupported_parameter")


def saying(text: str) -> dict:
    return {"prompt": "a", "grammar": f"root ::= {json.dumps(text)}", "temperature": 0}


@pytest.mark.parametrize(
    "text", ["x\n  y\n\t\t\tz\n b\n  c", "x\nyyy", "x\n  y\n\n  z", "x\n  y\n  ", "\n   x\n  a"], ids=range(5)
)
def test_a_line_that_is_indented_too_little_ends_the_text(ours, peer, text):
    body = saying(text) | {"n_indent": 2, "response_fields": ["content", "stop_type"]}
    expected = peer.post("/completion", **body)
    assert ours.post("/completion", **body) == expected
    *chunks, last = map(json.loads, ours.events("/completion", **body))
    assert last | {"content": "".join(chunk["content"] for chunk in chunks)} == expected


def test_past_the_time_limit_a_line_break_ends_the_text(ours):
    line = "x" * 3000 + "\n"  # no device draws these in a millisecond
    body = {
        "prompt": "a",
        "grammar": 'root ::= "x"{1500} "x"{1500} "\\ny"',
        "response_fields": ["content", "stop_type"],
    }
    for limit, expected in {1: (line, "limit"), 0: (line + "y", "eos"), 10**9: (line + "y", "eos")}.items():
        result = ours.post("/completion", t_max_predict_ms=limit, **body)
        assert (result["content"], result["stop_type"]) == expected


def test_the_requests_of_llama_vim(ours):
    gap = {"input_prefix": "def f():\n", "input_suffix": "\n", "prompt": "  a", "id_slot": 0, "stream": False}
    gap |= {"input_extra": [{"text": "b = 1\n", "time": [1, 2], "filename": "b.py"}], "cache_prompt": True}
    wanted = ["content", "timings/prompt_n", "timings/predicted_ms", "truncated", "tokens_cached"]
    limits = {"n_predict": 128, "stop": [], "n_cmpl": 1, "n_indent": 2, "t_max_prompt_ms": 500, "t_max_predict_ms": 250}
    assert list(ours.post("/infill", response_fields=wanted, **gap, **limits, **EDITOR)) == wanted
    warm_up = {"n_predict": 0, "temperature": 0.0, "samplers": [], "t_max_predict_ms": 1, "response_fields": [""]}
    assert ours.post("/infill", **gap, **warm_up) == {}
