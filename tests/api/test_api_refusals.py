"""Requests that are turned away, and the words that say why."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
BODY_LIMIT = 16 << 20
USER = {"role": "user", "content": "Hi"}
GRAMMAR = 'root ::= "a"'


def function(name="f", **more) -> dict:
    return {"type": "function", "function": {"name": name, **more}}


def allowed(mode: str, *tools: dict) -> dict:
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": list(tools)}}


def refusal(server, path=CHAT, **fields) -> dict:
    return server.error(
        server.http.post(path, json={"messages": [USER], "prompt": "Hi", "max_tokens": 1} | fields), 400
    )


@pytest.mark.parametrize(
    ("field", "wanted", "neutral"),
    [
        ("functions", [{"name": "f"}], []),
        ("guided_regex", "a+", None),
        ("grammar_lazy", True, False),
        ("best_of", 2, 1),
        ("n_probs", 2, 0),
        ("return_progress", True, False),
        ("typical_p", 0.9, 1.0),
        ("mirostat", 2, 0),
        ("image_data", [{"id": 1, "data": "AAAA"}], []),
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
        ({"role": "function", "content": "3"}, "older form"),
        ({"role": "assistant", "function_call": {"name": "f"}}, "older form"),
        ({"role": "assistant", "tool_calls": [{"type": "custom"}]}, "custom"),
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
        (CHAT, {"messages": [USER | {"tool_calls": [function()]}]}, "messages[0].tool_calls"),
        (CHAT, {"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "messages[0].tool_calls[0].function.name"),
        (CHAT, {"n": 129}, "n"),
        (CHAT, {"echo": True}, "echo"),
        (CHAT, {"stop_token_ids": [10**6]}, "stop_token_ids[0]"),
        (CHAT, {"reasoning_format": "hidden"}, "reasoning_format"),
        (CHAT, {"thinking_budget_tokens": -2}, "thinking_budget_tokens"),
        (CHAT, {"tools": [function(f"f{i}") for i in range(513)]}, "tools"),
        (CHAT, {"tools": [function(description=" " * (1 << 20))]}, "tools"),
        (CHAT, {"tools": [{"type": "web_search"}]}, "tools[0].type"),
        (CHAT, {"tools": [function("")]}, "tools[0].function.name"),
        (CHAT, {"tools": [function("f" * 129)]}, "tools[0].function.name"),
        (CHAT, {"tools": [function("<|im_end|>")]}, "tools[0].function.name"),
        (CHAT, {"tools": [function(parameters=[])]}, "tools[0].function.parameters"),
        (CHAT, {"tool_choice": "required"}, "tool_choice"),
        (CHAT, {"tools": [function()], "tool_choice": "f"}, "tool_choice"),
        (CHAT, {"tools": [function()], "tool_choice": allowed("required")}, "tool_choice.allowed_tools.tools"),
        (CHAT, {"tools": [function()], "tool_choice": "required", "grammar": GRAMMAR}, "tool_choice"),
        (CHAT, {"response_format": {"type": "yaml"}}, "response_format.type"),
        (CHAT, {"response_format": {"schema": {}}}, "response_format.type"),
        (CHAT, {"response_format": {"type": "text", "schema": {}}}, "response_format.schema"),
        (CHAT, {"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        (CHAT, {"response_format": {"type": "json_object"}, "grammar": GRAMMAR}, "grammar"),
        (CHAT, {"grammar": GRAMMAR + " " * (1 << 20)}, "grammar"),
        (COMPLETIONS, {"json_schema": {}, "guided_json": {}}, "guided_json"),
        (COMPLETIONS, {"tools": [function()]}, "tools"),
        (COMPLETIONS, {"suffix": "the model has no tokens for it"}, "suffix"),
        ("/infill", {"input_prefix": "a", "input_suffix": "b"}, "input_suffix"),
        ("/completion", {"n_probs": 21}, "n_probs"),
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


def test_a_request_for_too_much_is_no_reason_to_try_again(server):
    assert "at most 256" in refusal(server, COMPLETIONS, prompt=["a"] * 3, n=100)["message"]
    scored = {"prompt": [1] * 400, "n": 128, "echo": True, "logprobs": 20}
    assert "at most 47662 tokens" in refusal(server, COMPLETIONS, **scored)["message"]


def test_embeddings_need_their_flag(server):
    for path in ("/v1/embeddings", "/embedding"):
        assert "--embeddings" in server.error(server.http.post(path, json={"input": "a"}), 404)["message"]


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
