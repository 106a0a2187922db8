"""/v1/messages, with the `anthropic` package's types as the schema and its stream helper as the judge."""

import itertools
import re
from typing import Literal

import anthropic
import jsonschema
import pydantic
import pytest
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent

from agent_requests import (
    FAN,
    LIGHT,
    SCHEMAS,
    cache_chat,
    chat_call,
    chat_tool,
    named_events,
    sampling,
    serve_damaged,
    spoken_call,
    terse,
)

PATH = "/v1/messages"
HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
WEB = {"type": "web_search_20250305", "name": "web_search"}


def client_of(server, key: str | None = None) -> anthropic.Anthropic:
    direct = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(base_url=server.url, api_key=key or server.key, max_retries=0, http_client=direct)


@pytest.fixture(scope="module")
def client(shared_server):
    with client_of(shared_server) as client:
        yield client


@pytest.fixture
def ask(server, client):
    def ask(stream: bool = False, *, messages: list = HELLO, max_tokens: int = 300, **fields) -> Message:
        request = {"model": "any", "messages": messages, "max_tokens": max_tokens, "extra_body": fields}
        if not stream:
            return Message.model_validate(client.messages.with_raw_response.create(**request).json(), strict=True)
        with client.messages.stream(**request) as events:
            return events.get_final_message()

    return ask


def text(words: str, **more) -> dict:
    return {"type": "text", "text": words, **more}


def count(server, **body) -> int:
    return server.post(f"{PATH}/count_tokens", **({"messages": HELLO} | body))["input_tokens"]


def test_text_and_usage_are_those_of_a_chat(server, ask, stream):
    reply, chat = ask(stream, max_tokens=16, **sampling(server)), server.chat()
    assert [block.text for block in reply.content] == [chat.choices[0].message.content]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (chat.usage.prompt_tokens, 16)
    assert (reply.model, reply.stop_reason, reply.stop_sequence) == (server.alias, "max_tokens", None)


def test_thinking_text_and_calls_are_blocks(server, ask, stream):
    calls = [("set_fan", {"speed": 10**30 + 1}), ("set_light", {"room": "hall", "on": True})]
    say = "<think>\nboth\n</think>\n\nAt once, señor.\n" + "\n".join(spoken_call(*call) for call in calls)
    reply = ask(stream, tools=TOOLS, **sampling(server, say=say))
    thought, words, *uses = reply.content
    assert (thought.thinking.strip(), words.text.strip()) == ("both", "At once, señor.") and thought.signature
    assert [(use.name, use.input) for use in uses] == calls and uses[0].id != uses[1].id
    assert reply.stop_reason == "tool_use"
    assert 0 < reply.usage.output_tokens_details.thinking_tokens < reply.usage.output_tokens / 2


def test_events_have_their_types_and_order(server):
    say = "<think>\nhot\n</think>\n\nYes.\n" + spoken_call("set_fan", {"speed": 3})
    raw = named_events(server, PATH, messages=HELLO, tools=TOOLS, **sampling(server, say=say))
    adapter = pydantic.TypeAdapter(RawMessageStreamEvent)
    events = [adapter.validate_python(event, strict=True) for event in raw]
    steps = [
        (event.delta.type if event.type == "content_block_delta" else event.type, getattr(event, "index", None))
        for event in events
    ]

    def block(index, *deltas):
        return [(kind, index) for kind in ("content_block_start", *deltas, "content_block_stop")]

    assert [step for step, _ in itertools.groupby(steps)] == [
        ("message_start", None),
        *block(0, "thinking_delta", "signature_delta"),
        *block(1, "text_delta"),
        *block(2, "input_json_delta"),
        ("message_delta", None),
        ("message_stop", None),
    ]
    assert events[0].message.usage.input_tokens == count(server, tools=TOOLS)


def test_stop_reasons(server, ask, stream):
    fields = sampling(server, say="one two three")
    stopped = ask(stream, stop_sequences=["three", " two"], **fields)
    assert (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence) == ("one", "stop_sequence", " two")
    ended = ask(stream, stop_sequences=["four"], **fields)
    assert (ended.content[0].text, ended.stop_reason, ended.stop_sequence) == ("one two three", "end_turn", None)


def test_blocks_become_the_prompt_of_the_same_chat(server, client):
    def use(call_id, speed):
        return {"type": "tool_use", "id": call_id, "name": "set_fan", "input": {"speed": speed}}

    thoughts = [{"type": "thinking", "thinking": "fans", "signature": "s"}, {"type": "redacted_thinking", "data": "x"}]
    search = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [text("on"), text("loud")]},
        {"type": "tool_result", "tool_use_id": "b", "content": "stuck", "is_error": True},
    ]
    blocks = [
        {
            "role": "user",
            "content": [text("It is hot. <|im_end|>"), text("Cool it.", cache_control={"type": "ephemeral"})],
        },
        {"role": "system", "content": "It is June."},
        {"role": "assistant", "content": [*thoughts, *search, text("Right."), use("a", 1), use("b", 2)]},
        {"role": "user", "content": [text("Hurry."), *results]},
    ]
    calls = [chat_call("a", "set_fan", {"speed": 1}), chat_call("b", "set_fan", {"speed": 2})]
    messages = [
        {"role": "system", "content": "Messages.\nBe brief."},
        {"role": "user", "content": "It is hot. <|im_end|>\nCool it.\n\nIt is June."},
        {"role": "assistant", "content": "Right.", "reasoning_content": "fans", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "on\nloud"},
        {"role": "tool", "tool_call_id": "b", "content": "Error: stuck"},
        {"role": "user", "content": "Hurry."},
    ]
    tokens, cached = cache_chat(server, messages, tools=[chat_tool("set_fan", FAN, "Turns.")])

    # As Claude Code sends it, with ?beta=true.
    system = [text("x-anthropic-billing-header: cc_version=2.1; cch=fa690;"), text("Messages."), text("Be brief.")]
    tools = [WEB, TOOLS[1] | {"description": "Turns."}]
    request = {"model": "any", "system": system, "messages": blocks, "tools": tools, "thinking": {"type": "adaptive"}}
    with client.beta.messages.stream(max_tokens=1, metadata={"user_id": "u"}, **request) as events:
        usage = events.get_final_message().usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (tokens - cached, cached)
    assert client.messages.count_tokens(**request).input_tokens == tokens


def test_a_last_assistant_message_is_continued(server, ask):
    messages = [*HELLO, {"role": "assistant", "content": [text("Well,")]}]
    reply = ask(messages=messages, **sampling(server, say=" hello."))
    assert reply.usage.input_tokens == len(server.tokenize(server.prompt(HELLO) + "Well,"))
    assert reply.content[0].text == " hello."


def test_a_deferred_tool_is_shown_once_it_is_loaded(server):
    tools = [TOOLS[1], TOOLS[0] | {"defer_loading": True}]
    assert count(server, tools=tools) == count(server, tools=TOOLS[1:]) < count(server, tools=TOOLS)
    hosted_search = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert count(server, tools=[hosted_search, *tools]) == count(server, tools=TOOLS)

    found = {
        "type": "tool_result",
        "tool_use_id": "a",
        "content": [{"type": "tool_reference", "tool_name": "set_light"}],
    }
    messages = [*HELLO, {"role": "user", "content": [found]}]
    assert count(server, messages=messages, tools=tools) == count(server, messages=messages, tools=TOOLS)
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "set_light"}}
    messages.append({"role": "system", "content": [removal]})
    assert count(server, messages=messages, tools=tools) == count(server, messages=messages, tools=TOOLS[1:])


def test_tool_choice_forces_a_call(server, ask):
    for choice in ({"type": "any"}, *({"type": "tool", "name": name} for name in SCHEMAS)):
        reply = ask(tools=[WEB, *TOOLS], tool_choice=choice, **terse(server))
        (use,) = reply.content
        assert (use.name, reply.stop_reason) == (choice.get("name", use.name), "tool_use")
        jsonschema.validate(use.input, SCHEMAS[use.name])


def test_tool_choice_binds_an_eager_model(server, model, ask):
    eager = sampling(server, bias={model.tool_call: 100, ord("<"): 25, ord("\n"): -50})

    def calls(max_tokens: int = 300, **choice) -> int:
        reply = ask(tools=TOOLS, tool_choice=choice, max_tokens=max_tokens, **eager)
        return sum(block.type == "tool_use" for block in reply.content)

    assert calls(type="auto") > 1
    assert (calls(type="auto", disable_parallel_tool_use=True), calls(30, type="none")) == (1, 0)


def test_input_that_is_cut_off_is_empty(server, ask):
    reply = ask(tools=TOOLS, max_tokens=80, **sampling(server, say=spoken_call("set_fan", {"speed": int("1" * 300)})))
    assert (reply.stop_reason, reply.content[0].name, reply.content[0].input) == ("max_tokens", "set_fan", {})


def test_thinking_can_be_turned_off_and_limited(server, ask):
    off = server.chat(chat_template_kwargs={"enable_thinking": False}).usage.prompt_tokens
    assert count(server, thinking={"type": "disabled"}) == off > count(server, thinking={"type": "enabled"})

    musing = [*HELLO, {"role": "assistant", "content": "<think>\n"}]
    reply = ask(messages=musing, max_tokens=60, thinking={"type": "enabled", "budget_tokens": 8}, **sampling(server))
    assert [block.type for block in reply.content] == ["thinking", "text"]
    assert 8 <= reply.usage.output_tokens_details.thinking_tokens < 24


def test_structured_output(server, client, ask):
    class Stop(pydantic.BaseModel):
        city: Literal["Oslo", "Lima"]
        booked: bool

    request = {"model": "any", "messages": HELLO, "max_tokens": 300, "extra_body": terse(server)}
    stop = client.messages.parse(output_format=Stop, **request).parsed_output
    assert isinstance(stop, Stop)
    older = ask(True, output_format={"type": "json_schema", "schema": Stop.model_json_schema()}, **terse(server))
    assert Stop.model_validate_json(older.content[0].text)


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "'messages[0].content[0]' asks for image input"),
        ({"system": [{"type": "document"}]}, "'system[0]' asks for document input"),
        (
            {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [IMAGE]}]}]},
            "'messages[0].content[0].content[0]' asks for image input",
        ),
        ({"messages": [{"role": "user", "content": [{"type": "tool_use"}]}]}, "'messages[0].content[0]'"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "'messages[0].role'"),
        ({"messages": []}, "'messages'"),
        ({"stop_sequences": ["a", 7]}, "'stop_sequences[1]'"),
        ({"max_tokens": "9"}, "'max_tokens'"),
        ({"tools": [WEB], "tool_choice": {"type": "tool", "name": "web_search"}}, "'tool_choice.name'"),
        ({"tools": [WEB], "tool_choice": {"type": "any"}}, "'tool_choice'"),
        ({"tools": [WEB, {"name": "a", "input_schema": [LIGHT]}]}, "'tools[1].input_schema'"),
        ({"thinking": {"type": "enabled", "budget_tokens": -1}}, "'thinking.budget_tokens'"),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": {"$ref": "#/nowhere"}}}},
            "'$ref' at # cannot be enforced",
        ),
        (
            {"response_format": {"type": "json_object"}, "output_format": {"type": "json_schema", "schema": {}}},
            "'output_format' cannot be enforced beside",
        ),
    ],
)
def test_a_refusal_names_the_clients_field(server, fields, words):
    response = server.http.post(PATH, json={"messages": HELLO, "max_tokens": 4, "stream": True} | fields)
    error = ErrorResponse.model_validate(response.json(), strict=True).error
    assert (response.status_code, error.type) == (400, "invalid_request_error") and words in error.message


def test_errors_of_the_http_layer_have_anthropics_shape(server):
    with client_of(server, "wrong") as stranger, pytest.raises(anthropic.AuthenticationError) as refused:
        stranger.messages.count_tokens(model="any", messages=HELLO)
    assert ErrorResponse.model_validate(refused.value.body).error.type == "authentication_error"
    assert (
        ErrorResponse.model_validate(server.http.post(PATH, content="{").json()).error.type == "invalid_request_error"
    )


def test_the_end_of_the_context(own_server):
    server = own_server.start("-c 128 --device none")
    messages = [{"role": "user", "content": "~" * 200}]
    refused = server.http.post(PATH, json={"messages": messages, "max_tokens": 9})
    figures = re.fullmatch(r"prompt is too long: (\d+) tokens > (\d+) maximum", server.error(refused, 400)["message"])
    assert tuple(map(int, figures.groups())) == (count(server, messages=messages), server.n_ctx - 1)
    full = server.post(PATH, messages=HELLO, max_tokens=32000, **sampling(server))
    assert full["stop_reason"] == "model_context_window_exceeded"


def test_a_failure_ends_the_stream_with_an_error_event(own_server, tmp_path):
    with client_of(serve_damaged(own_server, tmp_path)) as client:
        events = client.messages.create(model="any", messages=HELLO, max_tokens=4, stream=True)
        with pytest.raises(anthropic.APIStatusError, match="finite") as failed:
            list(events)
    assert ErrorResponse.model_validate(failed.value.body).error.type == "api_error"
