"""Echoed and scored prompts, as lm-evaluation-harness asks for them. test_api_peer.py checks the values."""

import json

import pytest

COMPLETIONS = "/v1/completions"
SCORING = {"temperature": 0, "max_tokens": 1, "logprobs": 1, "seed": 1234, "echo": True}


def test_a_greedy_continuation_scores_as_it_was_generated(server):
    drawn = server.post("/completion", prompt=[1, 2], n_predict=20, temperature=0, n_probs=1, return_tokens=True)
    prompts = [[1, 2, *drawn["tokens"]], [5]]
    long, short = (choice["logprobs"] for choice in server.post(COMPLETIONS, prompt=prompts, **SCORING)["choices"])
    scores, tops = long["token_logprobs"][2:-1], long["top_logprobs"][2:-1]
    assert scores == pytest.approx([entry["logprob"] for entry in drawn["completion_probabilities"]], abs=0.02)
    assert scores == [max(top.values()) for top in tops], "the harness compares them exactly"
    assert [score is None for score in short["token_logprobs"] + short["top_logprobs"]] == [True, False] * 2


def test_an_end_token_has_its_entry(server, model):
    """Or the harness, which drops the last entry, would drop one of the prompt's."""
    body = SCORING | {"prompt": "AB", "logit_bias": {model.eos: 100}}
    for max_tokens in (1, 9):
        reply = server.post(COMPLETIONS, **body | {"max_tokens": max_tokens})
        (choice,) = reply["choices"]
        assert (choice["text"], choice["finish_reason"], reply["usage"]["completion_tokens"]) == ("AB", "stop", 1)
        assert choice["logprobs"]["tokens"] == ["A", "B", "<|im_end|>"]


def test_a_prompt_is_scored_without_generating(server):
    reply = server.post(COMPLETIONS, **SCORING | {"prompt": "Aé B", "max_tokens": 0})
    (choice,) = reply["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("Aé B", [0, 1, 2, 2, 3])
    assert reply["usage"]["completion_tokens"] == 0


@pytest.mark.parametrize("logprobs", [None, 0])
def test_every_choice_of_a_stream_begins_with_its_prompt(server, logprobs):
    body = {"prompt": ["AB", [ord("C")]], "n": 3, "echo": True, "max_tokens": 2, "logit_bias": {ord("X"): 100}}
    *events, _ = server.events(COMPLETIONS, logprobs=logprobs, **body)
    pieces = [piece for event in events for piece in json.loads(event)["choices"]]
    for index, expected in enumerate(["ABXX"] * 3 + ["CXX"] * 3):
        own = [piece for piece in pieces if piece["index"] == index]
        assert "".join(piece["text"] for piece in own) == expected
        offsets = [offset for piece in own if piece["logprobs"] for offset in piece["logprobs"]["text_offset"]]
        assert offsets == ([] if logprobs is None else list(range(len(expected))))
