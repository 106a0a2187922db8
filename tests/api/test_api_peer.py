"""llama-server's own endpoints, embeddings and the scores of a prompt, compared with llama-server on one model."""

import base64
import json
import re
from contextlib import contextmanager

import numpy as np
import pytest

import make_model

SHAPE = make_model.Shape("llama", layers=2, width=64, ffn=64, heads=2, kv_heads=1, head_dim=32, vocab=300)
INFILL_TOKENS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|MIDDLE|>", "<|repo_name|>", "<|file_sep|>"]
FLAGS = "-c 4096 -np 2 -t 1 --metrics --embeddings"
TOLERANCE = 0.02  # both narrow keys and values to fp16
TEXTS = ["Red apples<|im_start|>", "A slow train, " * 3, [5, 6, 7]]
SAYS_A = {"n_predict": 3, "temperature": 0, "logit_bias": [[ord("A"), 100]], "cache_prompt": False}
LAST_POOLING = 3


@pytest.fixture(scope="module")
def serve(shared_server, tmp_path_factory):
    """Runs a program on a model that wants EOS after a text and can fill gaps, with one such token known only by id."""
    folder = tmp_path_factory.mktemp("peer")
    meta = make_model.metadata("small", SHAPE, "f32", make_model.CHATML)
    tokens, types, merges = (meta[f"tokenizer.ggml.{key}"] for key in ("tokens", "token_type", "merges"))
    for spelling in INFILL_TOKENS:
        token = tokens.index(merges.pop().replace(" ", ""))
        tokens[token], types[token] = spelling, 3
    meta["tokenizer.ggml.fim_mid_token_id"] = tokens.index("<|MIDDLE|>")
    meta |= {"tokenizer.ggml.add_eos_token": True, "llama.pooling_type": LAST_POOLING}
    make_model.write(str(folder / "small.gguf"), meta, list(make_model.tensors(SHAPE, "f32")), seed=0)

    @contextmanager
    def running(command: list[str], flags=""):
        server = type(shared_server)(command, None, folder / "server.log")
        try:
            server.spawn(["-m", str(folder / "small.gguf"), "--port", str(server.port), *f"{FLAGS} {flags}".split()])
            yield server.wait()
        finally:
            server.close()

    return running


@pytest.fixture(scope="module")
def ours(serve, command):
    with serve(command) as server:
        yield server


@pytest.fixture(scope="module")
def peer_command(llama_cpp) -> list[str]:
    return [str(llama_cpp / "llama-server"), "--device", "none"]


@pytest.fixture(scope="module")
def peer(serve, peer_command):
    with serve(peer_command) as server:
        yield server


def rows(server, **body) -> list:
    return [item["embedding"] for item in sorted(server.post("/embeddings", **body), key=lambda item: item["index"])]


def assert_alike(got, expected, place="") -> None:
    """Has the peer's members with the peer's values, apart from those that depend on the server.

    A token's "id" and "bytes" stand for its "token", in which the peer leaves out what is not UTF-8.
    """
    if isinstance(expected, dict):
        assert set(expected) <= set(got), place
        for key in expected.keys() - {"id_slot", "generation_settings", "timings", "model", "token"}:
            assert_alike(got[key], expected[key], f"{place}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(got, expected, strict=True)):
            assert_alike(*pair, f"{place}[{index}]")
    else:
        assert got == (pytest.approx(expected, abs=TOLERANCE) if isinstance(expected, float) else expected), place


@pytest.mark.parametrize(
    "fields",
    [
        {"n_probs": 2, "return_tokens": True},
        {"prompt": [[1, 2], [3]], "stop": ["AA"]},
        {"n_cmpl": 2, "logit_bias": [[ord("\n"), 100]]},
        {"logit_bias": [[SHAPE.vocab - 1, 100]], "return_tokens": True},
        {"response_fields": ["content", "timings/predicted_n", "no/such"]},
    ],
    ids=["probabilities", "prompts", "choices", "end", "fields"],
)
def test_completion(ours, peer, fields):
    body = SAYS_A | {"prompt": [72, 105]} | fields
    assert_alike(ours.post("/completion", **body), peer.post("/completion", **body))


def test_streamed_completion(ours, peer):
    body = SAYS_A | {"prompt": [72, 105], "n_probs": 1, "timings_per_token": True}
    assert_alike(*([json.loads(event) for event in one.events("/completion", **body)] for one in (ours, peer)))


def test_infill(ours, peer):
    files = [{"filename": "a.py", "text": "ONE"}, {"text": "TWO"}]
    body = SAYS_A | {"input_prefix": "x <|im_end|>", "input_suffix": [41, "y"], "prompt": "=", "input_extra": files}
    assert_alike(ours.post("/infill", **body), peer.post("/infill", **body))
    (separator,) = ours.tokenize("<|file_sep|>")
    assert ours.post("/infill", **body | {"logit_bias": [[separator, 100]]})["stop_type"] == "eos"


def test_a_suffix_makes_a_completion_fill_the_gap(ours):
    def scores(**body) -> dict:
        return ours.post("/v1/completions", logprobs=3, **SAYS_A, **body)["choices"][0]["logprobs"]

    assert scores(prompt="x =", suffix="y") == scores(prompt="<|fim_prefix|>x =<|fim_suffix|>y<|MIDDLE|>")


def test_the_logprobs_of_a_prompt(ours, peer):
    prompt = list(b"RIVERS RUN DOWNHILL!")
    (choice,) = ours.post("/v1/completions", prompt=prompt, echo=True, logprobs=0, max_tokens=0)["choices"]
    expected = []
    for length in range(1, len(prompt)):
        forced = {"prompt": prompt[:length], "n_predict": 1, "n_probs": 1, "logit_bias": [[prompt[length], 100]]}
        expected.append(peer.post("/completion", **forced)["completion_probabilities"][0]["logprob"])
    assert choice["logprobs"]["token_logprobs"][1:] == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("norm", [-1, 0, 1, 2, 3])
def test_embeddings_with_the_files_pooling(ours, peer, norm):
    got, expected = (np.array(rows(one, content=TEXTS, embd_normalize=norm)) for one in (ours, peer))
    np.testing.assert_allclose(got, expected, rtol=0, atol=0.005 * np.abs(expected).max())


def test_the_other_poolings(serve, command, peer_command):
    with serve(peer_command, "--pooling none") as server:
        states = [np.array(item) for item in rows(server, input=TEXTS)]
    for pooling, pool in {"none": lambda x: x, "mean": lambda x: [x.mean(axis=0)], "cls": lambda x: x[:1]}.items():
        with serve(command, f"--pooling {pooling}") as server:
            for got, expected in zip(rows(server, input=TEXTS, embd_normalize=-1), states, strict=True):
                np.testing.assert_allclose(got, pool(expected), rtol=0, atol=TOLERANCE)
            status = server.http.post("/v1/embeddings", json={"input": "a"}).status_code
            assert status == (400 if pooling == "none" else 200)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_shortened_embeddings_in_base64(ours, peer, dimensions):
    expected = peer.post("/v1/embeddings", input=TEXTS[0])
    got = ours.post("/v1/embeddings", input=TEXTS[0], dimensions=dimensions, encoding_format="base64")
    start = np.array(expected["data"][0]["embedding"][:dimensions])
    values = np.frombuffer(base64.b64decode(got["data"][0]["embedding"], validate=True), "<f4")
    np.testing.assert_allclose(values, start / np.linalg.norm(start), rtol=0, atol=TOLERANCE)
    assert got["usage"] == expected["usage"]


def test_more_inputs_than_the_queue_holds(ours):
    data = ours.post("/v1/embeddings", input=[[1], [2]] * 1024, dimensions=4)["data"]
    values = np.array([item["embedding"] for item in data]).reshape(1024, 8)
    assert np.ptp(values, axis=0).max() < TOLERANCE < np.abs(values[0, :4] - values[0, 4:]).max()


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"input": [[1]] * 2049}, "2048"),
        ({"input": [[1], []]}, "input[1]"),
        ({"input": [1] * 4097}, "context size"),
        ({"input": "a", "dimensions": SHAPE.width + 1}, "dimensions"),
        ({"input": "a", "encoding_format": "int8"}, "encoding_format"),
    ],
    ids=range(5),
)
def test_bad_requests_for_embeddings(ours, body, named):
    assert named in ours.error(ours.http.post("/v1/embeddings", json=body), 400)["message"]


def test_metrics_have_the_peers_names_and_histograms_that_add_up(ours, peer):
    def types(server) -> set[str]:
        return set(re.findall(r"^# TYPE (.*)$", server.http.get("/metrics").text, re.MULTILINE))

    assert len(types(peer)) >= 11 and types(peer) <= types(ours)
    before, _, after = ours.metrics(), ours.post("/completion", prompt="a", **SAYS_A), ours.metrics()
    for name, count in {"queue_time": 1, "time_to_first_token": 1, "token_gap": 2}.items():
        stem = f"vkserve:{name}_seconds"
        buckets = [value for key, value in after.items() if key.startswith(f"{stem}_bucket")]
        assert buckets == sorted(buckets) and after[f"{stem}_sum"] > before[f"{stem}_sum"]
        assert after[stem + '_bucket{le="+Inf"}'] == after[f"{stem}_count"] == before[f"{stem}_count"] + count


def test_slots_show_progress_but_no_text(ours):
    body = SAYS_A | {"prompt": "SECRET", "n_predict": -1, "stream": True, "n": 8}
    with ours.http.stream("POST", "/completion", json=body) as response:
        lines = response.iter_lines()
        next(lines)
        slots = ours.get("/slots")
    assert [slot["id"] for slot in slots] == [0, 1] and "SECRET" not in json.dumps(slots)
    assert slots[0]["is_processing"] and slots[0]["n_prompt_tokens"] == len("SECRET")
    ours.metrics()
    assert not any(slot["is_processing"] for slot in ours.get("/slots"))
