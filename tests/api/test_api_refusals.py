"""Requests that are turned away, and the words that say why."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
BODY_LIMIT = 16 << 20
USER = {"role": "user", "content": "Hi"}


def refusal(server, path=CHAT, **fields) -> dict:
    return server.error(
        server.http.post(path, json={"messages": [USER], "prompt": "Hi", "max_tokens": 1} | fields), 400
    )


@pytest.mark.parametrize(
    ("field", "wanted", "neutral"),
    [
        ("tools", [{"type": "function", "function": {"name": "f"}}], []),
        ("tool_choice", "required", "auto"),
        ("response_format", {"type": "json_object"}, {"type": "text"}),
        ("json_schema", {}, None),
        ("grammar", 'root ::= "a"', ""),
        ("n", 2, 1),
        ("echo", True, False),
        ("suffix", "end", ""),
        ("typical_p", 0.9, 1.0),
        ("mirostat", 2, 0),
        ("include_stop_str_in_output", True, False),
        ("truncate_prompt_tokens", 100, None),
        ("dry_multiplier", 0.8, 0.0),
        ("samplers", ["temperature", "top_k"], ["penalties", "top_k", "top_p", "min_p", "temperature"]),
    ],
)
def test_a_missing_feature_is_refused_unless_its_setting_is_neutral(server, field, wanted, neutral):
    for path in (CHAT, COMPLETIONS):
        error = refusal(server, path, **{field: wanted})
        assert (error["param"], error["code"]) == (field, "unsupported_parameter") and field in error["message"]
        assert server.post(path, messages=[USER], prompt="Hi", max_tokens=1, **{field: neutral})["choices"]


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, "image_url"),
        ({"role": "tool", "content": "3"}, "tool calling"),
        ({"role": "assistant", "tool_calls": [{"id": "1"}]}, "tool calling"),
    ],
)
def test_a_message_that_needs_a_missing_feature_is_refused(server, message, named):
    error = refusal(server, messages=[USER, message])
    assert named in error["message"] and error["param"].startswith("messages[1]")


@pytest.mark.parametrize(
    ("path", "fields", "place"),
    [
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [None]}, "messages[0].role"),
        (CHAT, {"messages": [{"role": "user"}]}, "messages[0].content"),
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "messages[0].content[0].text"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"max_tokens": True}, "max_tokens"),
        (CHAT, {"top_k": 2**64 - 1}, "top_k"),
        (CHAT, {"min_p": -0.1}, "min_p"),
        (CHAT, {"repeat_penalty": 0}, "repeat_penalty"),
        (CHAT, {"ignore_eos": 1}, "ignore_eos"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        (CHAT, {"stop": ["a", 1]}, "stop[1]"),
        (CHAT, {"stop": ["a"] * 65}, "stop"),
        (CHAT, {"stop": "a" * 1025}, "stop"),
        (CHAT, {"logit_bias": {"-1": 1}}, "logit_bias.-1"),
        (CHAT, {"logit_bias": {"1": True}}, "logit_bias.1"),
        (CHAT, {"logit_bias": [[1]]}, "logit_bias[0]"),
        (CHAT, {"stream_options": {"include_usage": "yes"}}, "stream_options.include_usage"),
        (CHAT, {"continue_final_message": True}, "continue_final_message"),
        (CHAT, {"chat_template_kwargs": []}, "chat_template_kwargs"),
        (COMPLETIONS, {"prompt": None}, "prompt"),
        (COMPLETIONS, {"prompt": []}, "prompt"),
        (COMPLETIONS, {"prompt": ["a"] * 257}, "prompt"),
        (COMPLETIONS, {"prompt": [1, 10**6]}, "prompt[1]"),
        (COMPLETIONS, {"prompt": [[1], [-1]]}, "prompt[1][0]"),
        ("/tokenize", {"content": 5}, "content"),
        ("/detokenize", {"tokens": [10**6]}, "tokens[0]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_named(server, path, fields, place):
    error = refusal(server, path, **fields)
    assert error["param"] == place and error["message"].startswith(f"'{place}' ")


def test_an_empty_prompt_is_refused(server):
    assert "empty" in refusal(server, COMPLETIONS, prompt="")["message"]


def test_the_longest_prompt_leaves_room_for_one_token(own_server):
    n_ctx = 64
    server = own_server.start(f"-c {n_ctx}")
    assert refusal(server, COMPLETIONS, prompt=[[1], [1] * n_ctx])["n_prompt_tokens"] == n_ctx
    assert server.post(COMPLETIONS, prompt=[1] * (n_ctx - 1), ignore_eos=True)["usage"]["total_tokens"] == n_ctx


def test_every_status_has_the_error_shape(server):
    server.error(server.http.get(CHAT), 405)
    server.error(server.http.delete("/v1/models"), 405)
    server.error(server.http.post("/v1/nothing", json={}), 404)
    server.error(server.http.get("/%ff%0d%0aX:%20y"), 404)
    assert server.error(server.http.get("/v1/models/other"), 404)["code"] == "model_not_found"
    server.error(server.http.get("/" + "a" * 9000), 414)
    form = server.anonymous.post(CHAT, files={"a": b"b"}, headers={"X-Api-Key": server.key})
    server.error(form, 415)


def test_the_limit_on_a_body(server):
    body = b'{"content": "a"}'.ljust(BODY_LIMIT)
    assert server.http.post("/tokenize", content=body).json() == {"tokens": [ord("a")]}
    assert "16 MiB" in server.error(server.http.post("/tokenize", content=iter([body, b" "])), 413)["message"]
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=10)) as connection:
        connection.request("POST", "/tokenize", headers=server.headers | {"Content-Length": str(BODY_LIMIT + 1)})
        assert connection.getresponse().status == 413, "it is refused before it is sent"


def test_json_is_read_under_the_type_that_curl_sends(server):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    response = server.http.post("/tokenize", content=json.dumps({"content": "Z" * 20000}), headers=headers)
    assert response.json() == {"tokens": [ord("Z")] * 20000}
