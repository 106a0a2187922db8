"""BERT models give transformers' embeddings and relevance scores through the server, and llama.cpp's."""

import json
from pathlib import Path
from urllib.error import HTTPError

import numpy as np
import pytest
import torch
from gguf import PoolingType
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import tiny_bert
from servers import fetch, serve

# Narrowing activations to fp16 moves a unit vector by up to 5e-4, and a tiny model's score by as much.
EMBEDDING_BOUND = 2e-3
SCORE_BOUND = 2e-3
REAL_SCORE_BOUND = 2e-2  # these scores reach 10

QUERY = "Which river runs through Paris?"
TEXTS = [
    "Bread is made of flour, water and salt.",
    "The Seine flows through Paris, and on to the sea at Le Havre. " * 3,
    "Rivers",
    "The Thames is the river running through London.",
    "Un café à Paris!",
]
FILES = ["config.json", "model.safetensors", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"]
PROGRAMS = pytest.mark.parametrize("program", ["llama.cpp", "vkserve"], indirect=True)


@pytest.fixture
def program(request, llama_cpp) -> Path:
    return llama_cpp / "llama-server" if request.param == "llama.cpp" else request.getfixturevalue("vkserve")


def download(repository: str, files: list[str]) -> Path:
    """Each file by its name, as not every mirror can list a revision's files."""
    paths = [Path(hf_hub_download(repository, name)) for name in files]
    return paths[0].parent


@torch.no_grad()
def expected_embeddings(model, tokenizer, pooling: PoolingType) -> np.ndarray:
    states = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]
    pooled = [rows.mean(dim=0) if pooling == PoolingType.MEAN else rows[0] for rows in states]
    return torch.nn.functional.normalize(torch.stack(pooled)).numpy()


@torch.no_grad()
def expected_scores(model, tokenizer, types: bool = True) -> np.ndarray:
    pairs = [tokenizer(QUERY, text, return_tensors="pt", return_token_type_ids=types) for text in TEXTS]
    return np.array([model(**pair).logits.item() for pair in pairs])


def embeddings(url: str, texts: list[str] = TEXTS) -> np.ndarray:
    data = fetch(f"{url}/v1/embeddings", {"input": texts})["data"]
    assert [entry["index"] for entry in data] == list(range(len(texts)))
    return np.array([entry["embedding"] for entry in data])


def rerank(url: str, **fields) -> list[dict]:
    return fetch(f"{url}/v1/rerank", {"query": QUERY, "documents": TEXTS, **fields})["results"]


def assert_near(expected: np.ndarray, actual: np.ndarray) -> None:
    assert expected.shape == actual.shape
    distances = np.linalg.norm(expected - actual, axis=1)
    print(f"greatest distance {distances.max():.2e}")
    assert distances.max() < EMBEDDING_BOUND, distances


def assert_ranked(expected: np.ndarray, results: list[dict], bound: float, count: int = len(TEXTS)) -> None:
    """The results are the best `count`, best first. Documents whose scores are within the bound may swap places."""
    indices, scores = ([result[field] for result in results] for field in ("index", "relevance_score"))
    assert len(set(indices)) == len(indices) == count and scores == sorted(scores, reverse=True)
    errors = np.abs(np.array([expected[indices], np.sort(expected)[::-1][:count]]) - scores)
    print(f"greatest error {errors.max():.2e}")
    assert errors.max() < bound, errors


@PROGRAMS
@pytest.mark.parametrize("pooling", [PoolingType.MEAN, PoolingType.CLS], ids=["mean", "cls"])
def test_tiny_embeddings(program, tmp_path, pooling):
    model = tiny_bert.build(ranks=False)
    expected = expected_embeddings(model, tiny_bert.tokenizer(), pooling)
    with serve(program, tiny_bert.write(model, tmp_path / "model.gguf", pooling), "--embeddings -c 1024 -np 4") as url:
        assert_near(expected, embeddings(url))
        # A text that starts as an earlier one did shares none of its states, as each token sees those after it.
        embeddings(url, [TEXTS[1] + QUERY])
        assert_near(expected[1:2], embeddings(url, TEXTS[1:2]))


@PROGRAMS
def test_tiny_reranker_with_one_token_type(program, tmp_path):
    """llama.cpp gives every token the first type, so here the two are alike."""
    model = tiny_bert.build(ranks=True)
    types = model.bert.embeddings.token_type_embeddings.weight
    types[1] = types[0]
    expected = expected_scores(model, tiny_bert.tokenizer())
    with serve(program, tiny_bert.write(model, tmp_path / "model.gguf", None), "--reranking") as url:
        assert_ranked(expected, rerank(url), SCORE_BOUND)
        assert_ranked(expected, rerank(url, top_n=2), SCORE_BOUND, count=2)


def test_a_document_has_the_second_token_type(vkserve, tmp_path):
    model, tokenizer = tiny_bert.build(ranks=True), tiny_bert.tokenizer()
    expected = expected_scores(model, tokenizer)
    assert np.abs(expected - expected_scores(model, tokenizer, types=False)).max() > 10 * SCORE_BOUND
    with serve(vkserve, tiny_bert.write(model, tmp_path / "model.gguf", None), "--reranking") as url:
        assert_ranked(expected, rerank(url), SCORE_BOUND)


def test_real_embeddings(vkserve):
    folder = download("sentence-transformers/all-MiniLM-L6-v2", [*FILES, "modules.json", "1_Pooling/config.json"])
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    expected = expected_embeddings(model, tokenizer, PoolingType.MEAN)
    with serve(vkserve, folder, "--embeddings") as url:
        assert_near(expected, embeddings(url))


def test_real_reranker(vkserve):
    folder = download("cross-encoder/ms-marco-MiniLM-L6-v2", FILES)
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    expected = expected_scores(model, tokenizer)
    with serve(vkserve, folder, "--reranking") as url:
        results = rerank(url)
    assert_ranked(expected, results, REAL_SCORE_BOUND)
    assert "Seine" in TEXTS[results[0]["index"]]


@pytest.mark.parametrize("flags", ["--device Vulkan0", "--device Vulkan0 -ngl 2", "--device Vulkan0 -ngl 1 -fa off"])
def test_on_vulkan(vkserve, tmp_path, flags):
    model = tiny_bert.build(ranks=True)
    expected = expected_scores(model, tiny_bert.tokenizer())
    with serve(vkserve, tiny_bert.write(model, tmp_path / "model.gguf", None), f"{flags} -np 4") as url:
        assert_ranked(expected, rerank(url), SCORE_BOUND)
        assert_ranked(expected, rerank(url, documents=[{"text": text} for text in TEXTS]), SCORE_BOUND)


def refusal(url: str, body: dict) -> tuple[int, str]:
    with pytest.raises(HTTPError) as caught:
        fetch(url, body)
    return caught.value.code, json.load(caught.value)["error"]["message"]


def test_bad_requests_are_named_and_harm_no_other(vkserve, tmp_path):
    model = tiny_bert.build(ranks=True)
    faults = {
        "query": {"query": None},
        "documents must not be empty": {"documents": []},
        "documents[1]": {"documents": ["a", 5]},
        "more than 2048": {"documents": ["a"] * 2049},
        "top_n": {"top_n": 0},
        "exceeds the available context size": {"documents": ["a " * 300]},
    }
    with serve(vkserve, tiny_bert.write(model, tmp_path / "model.gguf", None)) as url:
        for cause, fields in faults.items():
            status, message = refusal(f"{url}/v1/rerank", {"query": QUERY, "documents": TEXTS} | fields)
            assert status == 400 and cause in message.replace("'", ""), message
        status, message = refusal(f"{url}/v1/chat/completions", {"messages": [{"role": "user", "content": "a"}]})
        assert status == 400 and "encoder" in message
        assert_ranked(expected_scores(model, tiny_bert.tokenizer()), rerank(url), SCORE_BOUND)


def test_a_model_without_a_classifier_does_not_rank(vkserve, tmp_path):
    path = tiny_bert.write(tiny_bert.build(ranks=False), tmp_path / "model.gguf", PoolingType.MEAN)
    with serve(vkserve, path) as url:
        assert refusal(f"{url}/v1/rerank", {"query": QUERY, "documents": TEXTS})[0] == 404
    with pytest.raises(AssertionError, match="--reranking needs a BERT model"), serve(vkserve, path, "--reranking"):
        pass
