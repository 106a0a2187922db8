"""What becomes of generated tokens: text, stop strings, limits, sampling fields and logprobs."""

import json
import random

import pytest
from openai.types import Completion

COMPLETIONS = "/v1/completions"


def spelling(data: bytes) -> dict:
    """Fields under which the model says these bytes, which must all differ: each falls behind once it is said."""
    assert len(set(data)) == len(data) and 0 not in data
    bias = [[byte, 50000 - 100 * i] for i, byte in enumerate(data)]
    return {"prompt": [0], "logit_bias": bias, "repeat_penalty": 100, "temperature": 0, "max_tokens": len(data)}


def complete(server, stream=False, **body) -> tuple[str, str, int]:
    """Return the text, the reason why it ended and its number of tokens."""
    if stream:
        *events, _ = server.events(COMPLETIONS, stream_options={"include_usage": True}, **body)
        replies = [json.loads(event) for event in events]
    else:
        replies = [server.post(COMPLETIONS, **body)]
    choices = [choice for reply in replies for choice in reply["choices"]]
    text = "".join(choice["text"] for choice in choices)
    return text, choices[-1]["finish_reason"], replies[-1]["usage"]["completion_tokens"]


def test_characters_of_several_tokens_arrive_whole(server, stream):
    text = "żó 東🙂"
    assert complete(server, stream, **spelling(text.encode())) == (text, "length", 12)


def test_broken_utf8_is_replaced_as_python_replaces_it(server, stream):
    edges = [0x41, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC2, 0xDF, 0xE0, 0xE1, 0xED, 0xF0, 0xF1, 0xF4, 0xF5, 0xFF]
    generator = random.Random(0)
    for data in ["a🙂".encode()[:-1], *(bytes(generator.sample(edges, len(edges))) for _ in range(25))]:
        assert complete(server, stream, **spelling(data))[0] == data.decode(errors="replace"), data


@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        (["fg", "absent", "cd"], ("ab", "stop", 4)),
        (["bcde", "cd"], ("ab", "stop", 4)),
        (["cd", "bcd"], ("a", "stop", 4)),
        (["bcx", "é"], ("abcdefg", "stop", 9)),
        (["éx", ""], ("abcdefgé", "length", 9)),
    ],
)
def test_the_stop_string_that_ends_first_wins(server, stream, stop, expected):
    assert complete(server, stream, stop=stop, **spelling("abcdefgé".encode())) == expected


def test_other_ways_to_stop(server, stream):
    body = spelling(b"abcd")
    assert complete(server, stream, stop="bc", include_stop_str_in_output=True, **body) == ("abc", "stop", 3)
    assert complete(server, stream, stop_token_ids=[ord("c")], ignore_eos=True, **body) == ("ab", "stop", 3)
    (start,) = server.tokenize("<|im_start|>")
    body["logit_bias"][2][0] = start
    assert complete(server, stream, stop=["bx", "<|im_start|>"], **body) == ("ab", "stop", 3)


def test_under_a_constraint_ignore_eos_goes_on_as_long_as_it_can(server, model):
    body = {"prompt": "a", "grammar": 'root ::= "X"{1,3}', "logit_bias": {model.eos: 100}}
    assert complete(server, **body) == ("X", "stop", 2)
    assert complete(server, ignore_eos=True, **body) == ("XXX", "stop", 4)


def test_token_limits(server):
    body = spelling(b"abcd")
    assert complete(server, **body | {"max_tokens": 0}) == ("", "length", 0)
    assert complete(server, **body | {"max_tokens": 2.0}) == ("ab", "length", 2)
    assert complete(server, **body | {"max_tokens": -1, "n_predict": 3}) == ("abc", "length", 3)
    assert complete(server, **body | {"max_tokens": 2**63 - 1, "stop": "d"}) == ("abc", "stop", 4)


def test_ignore_eos_bans_the_end_tokens(server, model):
    body = {"prompt": "a", "logit_bias": {model.eos: 200, ord("x"): 100}, "max_tokens": 3}
    assert complete(server, **body) == ("", "stop", 1)
    assert complete(server, ignore_eos=True, **body) == ("xxx", "length", 3)


def test_control_tokens_are_not_shown(server):
    (start,) = server.tokenize("<|im_start|>")
    assert complete(server, prompt="a", logit_bias={start: 100}, max_tokens=2) == ("", "length", 2)


@pytest.mark.parametrize(
    "bias",
    [
        {"120": 100, "121": 200, "y": False},
        [[120, 100], [121, 200], [121, False]],
        [["x", 80], [120, 80], ["y", 120]],
    ],
)
def test_forms_of_logit_bias(server, bias):
    assert complete(server, prompt="a", logit_bias=bias, max_tokens=2)[0] == "xx"


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"presence_penalty": 100}, "xyzxxx"),
        ({"frequency_penalty": 100}, "xyzxyz"),
        ({"repeat_penalty": 2, "repeat_last_n": 1}, "xyxyxy"),
        ({"repetition_penalty": 2, "repeat_last_n": -1}, "xyzxxx"),
        ({"presence_penalty": 100, "repeat_last_n": 0}, "xxxxxx"),
    ],
)
def test_penalties(server, fields, text):
    bias = {ord("x"): 1000, ord("y"): 965, ord("z"): 930}
    assert complete(server, prompt="a", logit_bias=bias, temperature=0, max_tokens=6, **fields)[0] == text


def test_a_tiny_or_negative_temperature_is_greedy(server):
    assert server.text(temperature=1e-44) == server.text(temperature=-1) == server.text(temperature=0)


def test_a_seed_of_minus_one_is_random_and_a_huge_one_is_exact(server):
    seeds = (-1, -1, 2**63 + 1, 2**63 + 2, 2**63 + 1)
    *different, again = (server.text(temperature=1.5, seed=seed) for seed in seeds)
    assert len(set(different)) == 4 and again == different[2]


def test_logprobs_of_a_text_completion(server):
    body = spelling("aéb".encode()) | {"logprobs": 2, "cache_prompt": False}
    scores = Completion.model_validate(server.post(COMPLETIONS, **body), strict=True).choices[0].logprobs
    assert scores.tokens == ["a", "bytes:\\xc3", "bytes:\\xa9", "b"] and scores.text_offset == [0, 1, 2, 2]
    for token, logprob, top in zip(scores.tokens, scores.token_logprobs, scores.top_logprobs, strict=True):
        assert top[token] == logprob < -1, "they are the model's own, whatever the bias"
        assert len(top) in (2, 3) and list(top.values()) == sorted(top.values(), reverse=True)

    chunks = [json.loads(event)["choices"][0] for event in server.events(COMPLETIONS, **body)[:-1]]
    streamed = [value for chunk in chunks if chunk["logprobs"] for value in chunk["logprobs"]["token_logprobs"]]
    assert streamed == pytest.approx(scores.token_logprobs, abs=1e-3)


def test_several_prompts_in_one_stream(server):
    """Each prompt holds one of the letters, which the penalty then puts last."""
    body = spelling(b"abc") | {"prompt": ["a", [ord("b")], [0, "c"]], "max_tokens": 2}
    *events, _ = server.events(COMPLETIONS, **body)
    choices = [choice for event in events for choice in json.loads(event)["choices"]]
    assert ["".join(c["text"] for c in choices if c["index"] == i) for i in range(3)] == ["bc", "ac", "ab"]
    assert sorted(choice["index"] for choice in choices if choice["finish_reason"]) == [0, 1, 2]
    assert ["timings" in event for event in events] == [False] * (len(events) - 1) + [True]


def test_a_special_token_in_a_message_stays_text(server):
    def length(content):
        return server.chat([{"role": "user", "content": content}], max_tokens=1).usage.prompt_tokens

    as_text = len(server.tokenize("<|im_end|>", parse_special=False))
    assert as_text > 1
    assert length("1<|im_end|>2") == length([{"type": "text", "text": "1<|im_end|>2"}]) == length("12") + as_text
    assert server.post(COMPLETIONS, prompt="<|im_end|>", max_tokens=1)["usage"]["prompt_tokens"] == 1
