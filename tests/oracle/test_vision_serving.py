"""Through the chat API, pictures give the prompt of transformers' processor and the logprobs of its model."""

import numpy as np
import pytest
from PIL import Image

import real_vision
import vision
from lavapipe import TEST_PREFIX
from logits import FLOAT_BOUND, assert_close
from servers import fetch, serve
from tiny_vision import FAMILIES
from vision_examples import token_limits

MOST_LOGPROBS = 20  # in a reply
# Apollo 17's photograph of the Earth, which is in the public domain. It is among the demos of Python's Tk.
EARTH = TEST_PREFIX / "lib/tk8.6/demos/images/earth.gif"


def chat(url: str, parts: vision.Parts, tokens: int = 1) -> dict:
    request = {"messages": vision.messages(parts), "max_tokens": tokens, "temperature": 0}
    return fetch(f"{url}/v1/chat/completions", request | {"logprobs": True, "top_logprobs": MOST_LOGPROBS})


def assert_agrees(reply: dict, expected: vision.Answer) -> None:
    """On the prompt's length, and on the likeliest tokens at each position."""
    assert reply["usage"]["prompt_tokens"] == len(expected.sequence.prompt)
    tops = [token["top_logprobs"] for token in reply["choices"][0]["logprobs"]["content"]][: len(expected.logits)]
    ids, logprobs = (np.array([[entry[key] for entry in top] for top in tops]) for key in ("id", "logprob"))
    assert ids[:, 0].tolist() == expected.logits.argmax(axis=1).tolist()
    assert_close(np.take_along_axis(expected.logits, ids, axis=1), logprobs, FLOAT_BOUND)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_chat_with_pictures(vkserve, example, name):
    """The later prompts begin with the first one's pictures, and then with each in the other's place."""
    pair, (wide, between, tall, question) = example(name).pair, example(name).prompts[0]
    with serve(vkserve, pair.path, " ".join(["--mmproj", str(pair.projector), *token_limits(pair)])) as url:
        for parts in ([wide, between, tall, question], [wide, between, tall, "Why?"], [tall, wide, "\nAnd now?"]):
            assert_agrees(chat(url, parts), pair.answer(parts))


@pytest.mark.parametrize("name", FAMILIES)
def test_drafts_after_pictures_change_no_bit(vkserve, example, name):
    pair, parts = example(name).pair, example(name).prompts[0]
    flags = " ".join(["--mmproj", str(pair.projector), *token_limits(pair), "--deterministic"])
    replies = []
    for drafts in ("", f"--spec-fixed --spec-draft-n-max 3 -md {pair.path}"):
        with serve(vkserve, pair.path, f"{flags} {drafts}") as url:
            replies.append(chat(url, parts, tokens=12))
    assert replies[0]["choices"] == replies[1]["choices"] and replies[1]["timings"]["draft_n"] > 0


def test_a_real_model_knows_the_earth(vkserve, tmp_path):
    pair = real_vision.make(tmp_path / "smolvlm", longest_side=512)
    Image.open(EARTH).convert("RGB").save(tmp_path / "earth.png")
    parts = [tmp_path / "earth.png", "Describe this image in one sentence."]
    with serve(vkserve, pair.path, f"--mmproj {pair.projector}") as url:
        reply = chat(url, parts, tokens=24)
    (choice,) = reply["choices"]
    print(choice["message"]["content"])
    assert "earth" in choice["message"]["content"].lower()
    tokens = tuple(token["id"] for token in choice["logprobs"]["content"])
    assert_agrees(reply, pair.answer(parts, tokens[:-1]))
