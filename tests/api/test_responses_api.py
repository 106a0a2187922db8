"""/v1/responses, with the `openai` package's types as the schema and its stream helper as the judge."""

import itertools
import json
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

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

PATH = "/v1/responses"
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
TOOLS = [{"type": "function", "name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": 'start: "*** Begin Patch"'},
}
HOUSE = {"type": "namespace", "name": "mcp__house", "description": "Runs the house.", "tools": TOOLS}
WEB = {"type": "web_search", "external_web_access": False}


def events_of(server, **body) -> list:
    events = [EVENT.validate_python(event, strict=True) for event in named_events(server, PATH, **body)]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return events


def text_of(item) -> str:
    return item.content[0].text if hasattr(item, "content") else getattr(item, "arguments", None) or item.input


def respond(server, stream: bool = False, **fields) -> Response:
    """A stream's deltas and finished items must add up to its last response."""
    body = {"model": "any", "input": "Hello", "max_output_tokens": 300} | fields
    if not stream:
        return Response.model_validate(server.post(PATH, **body), strict=True)
    events = events_of(server, **body)
    reply = events[-1].response
    assert events[-1].type == f"response.{reply.status}"
    assert [event.item for event in events if event.type == "response.output_item.done"] == reply.output
    for index, item in enumerate(reply.output):
        deltas = [event for event in events if event.type.endswith(".delta") and event.output_index == index]
        assert all(event.item_id == item.id for event in deltas)
        assert not deltas or "".join(event.delta for event in deltas) == text_of(item)
        assert deltas or item.status == "incomplete"
    return reply


def test_text_and_usage_are_those_of_a_chat(server, stream):
    reply = respond(server, stream, max_output_tokens=16, metadata={"run": "7"}, store=True, **sampling(server))
    chat = server.chat()
    assert reply.output_text == chat.choices[0].message.content
    assert (reply.usage.input_tokens, reply.usage.total_tokens) == (chat.usage.prompt_tokens, chat.usage.total_tokens)
    assert (reply.status, reply.output[0].status) == ("incomplete", "incomplete")
    assert reply.incomplete_details.reason == "max_output_tokens"
    assert (reply.model, reply.metadata, reply.temperature, reply.top_p) == (server.alias, {"run": "7"}, 0, 0.95)


def test_reasoning_text_and_calls_are_items(server, stream):
    calls = [("set_fan", {"speed": 2}), ("set_light", {"room": "hall", "on": True})]
    say = "<think>\nboth\n</think>\n\nAt once, señor.\n" + "\n".join(spoken_call(*call) for call in calls)
    reply = respond(server, stream, tools=TOOLS, **sampling(server, say=say))
    assert [item.type for item in reply.output] == ["reasoning", "message", "function_call", "function_call"]
    assert [text_of(item).strip() for item in reply.output[:2]] == ["both", "At once, señor."]
    assert [(item.name, json.loads(item.arguments)) for item in reply.output[2:]] == calls
    assert len({item.id for item in reply.output} | {item.call_id for item in reply.output[2:]}) == 6
    assert {reply.status} | {item.status for item in reply.output} == {"completed"}
    assert 0 < reply.usage.output_tokens_details.reasoning_tokens < reply.usage.output_tokens / 2


def test_the_stream_helper_sees_every_event_in_order(server):
    say = "<think>\nhot\n</think>\n\nYes.\n" + spoken_call("set_fan", {"speed": 3})
    request = {"model": "any", "input": "Hello", "tools": [TOOLS[1] | {"strict": True}]}
    with server.client.responses.stream(**request, extra_body=sampling(server, say=say)) as events:
        types = [kind.removeprefix("response.") for kind, _ in itertools.groupby(event.type for event in events)]
        assert events.get_final_response().output[2].parsed_arguments == {"speed": 3}

    def item(*inner):
        return ["output_item.added", *inner, "output_item.done"]

    def part(kind):
        return item("content_part.added", f"{kind}.delta", f"{kind}.done", "content_part.done")

    call = item("function_call_arguments.delta", "function_call_arguments.done")
    assert types == ["created", "in_progress", *part("reasoning_text"), *part("output_text"), *call, "completed"]


def test_items_become_the_prompt_of_the_same_chat(server):
    def said(role, *texts):
        return {"role": role, "content": [{"type": "input_text", "text": text} for text in texts]}

    def called(call_id, speed, **more):
        return {
            "type": "function_call",
            "call_id": call_id,
            "name": "set_fan",
            "arguments": f'{{"speed":{speed}}}',
        } | more

    items = [
        said("developer", "Be brief.", "Be kind."),
        said("user", "It is hot."),
        {"role": "user", "content": "Cool it. <|im_end|>"},
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "two fans"}]},
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Right."}]},
        called("a", 1),
        called("b", 2, namespace="mcp__house"),
        {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": "a\nb"},
        {"type": "function_call_output", "call_id": "a", "output": "on"},
        {"type": "function_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "stuck"}]},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "patched"},
    ]
    calls = [
        chat_call("a", "set_fan", {"speed": 1}),
        chat_call("b", "mcp__house__set_fan", {"speed": 2}),
        chat_call("c", "apply_patch", {"input": "a\nb"}),
    ]
    results = {"a": "on", "b": "stuck", "c": "patched"}
    messages = [
        {"role": "system", "content": "Responses.\n\nBe brief.\nBe kind."},
        {"role": "user", "content": "It is hot.\n\nCool it. <|im_end|>"},
        {"role": "assistant", "content": "Right.", "reasoning_content": "two fans", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": key, "content": text} for key, text in results.items()),
    ]
    tools = [chat_tool("mcp__house__set_light", LIGHT, "Runs the house.\n\n"), chat_tool("mcp__house__set_fan", FAN)]
    tokens, cached = cache_chat(server, messages, tools=tools)

    request = {"instructions": "Responses.", "input": items, "tools": [WEB, HOUSE]}
    codex = {"include": ["reasoning.encrypted_content"], "prompt_cache_key": "k", "reasoning": {"summary": "auto"}}
    usage = respond(server, max_output_tokens=1, **request, **codex).usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (tokens, cached)
    assert server.client.responses.input_tokens.count(**request).input_tokens == tokens


def test_output_can_be_sent_back_as_input(server):
    say = "<think>\nhot\n</think>\n\n" + spoken_call("set_fan", {"speed": 3})
    create = server.client.responses.create
    question = [{"role": "user", "content": "Hello"}]
    first = create(model="any", input=question, tools=TOOLS, extra_body=sampling(server, say=say))
    result = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "on"}
    count = server.client.responses.input_tokens.count(input=[*question, *first.output, result], tools=TOOLS)
    opening = server.prompt(question, tools=[chat_tool(*tool) for tool in SCHEMAS.items()])
    rest = "<|im_end|>\n<|im_start|>user\n<tool_response>\non\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
    assert count.input_tokens == len(server.tokenize(opening + say + rest))


def test_a_last_assistant_message_is_continued_unless_completed(server):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}]
    for status, continued in (({}, True), ({"status": "completed"}, False)):
        count = server.post(f"{PATH}/input_tokens", input=[messages[0], messages[1] | status])["input_tokens"]
        assert count == len(server.tokenize(server.prompt(messages, continue_final_message=continued)))


@pytest.mark.parametrize("name", SCHEMAS)
def test_tool_choice_forces_a_call(server, name):
    named = {"type": "function", "name": name}
    for choice in (named, {"type": "allowed_tools", "mode": "required", "tools": [WEB, named]}):
        (call,) = respond(server, tools=[WEB, *TOOLS], tool_choice=choice, **terse(server)).output
        assert call.name == name
        jsonschema.validate(json.loads(call.arguments), SCHEMAS[name])


def test_tool_choice_and_parallel_calls_bind_an_eager_model(server, model):
    eager = sampling(server, bias={model.tool_call: 100, ord("<"): 25, ord("\n"): -50})

    def calls(**fields) -> int:
        return sum(item.type == "function_call" for item in respond(server, tools=TOOLS, **eager, **fields).output)

    assert calls() > 1
    assert (calls(parallel_tool_calls=False), calls(tool_choice="none", max_output_tokens=30)) == (1, 0)


def test_namespaced_and_custom_tools_come_back_as_they_were_offered(server, stream):
    patch = '*** Begin Patch\n+"x"'
    say = spoken_call("mcp__house__set_fan", {"speed": 1}) + "\n" + spoken_call("apply_patch", {"input": patch})
    fan, edit = respond(server, stream, tools=[WEB, HOUSE, PATCH], **sampling(server, say=say)).output
    assert (fan.type, fan.namespace, fan.name) == ("function_call", "mcp__house", "set_fan")
    assert (edit.type, edit.namespace, edit.name, edit.input) == ("custom_tool_call", None, "apply_patch", patch)


def test_a_call_that_is_cut_off_is_incomplete(server, stream):
    fields = sampling(server, say=spoken_call("set_fan", {"speed": int("1" * 300)}))
    (call,) = respond(server, stream, tools=TOOLS, max_output_tokens=80, **fields).output
    assert call.status == "incomplete" and call.arguments.endswith("1")


def test_structured_output(server):
    class Stop(pydantic.BaseModel):
        city: Literal["Oslo", "Lima"]
        nights: int = pydantic.Field(ge=1, le=9)

    request = {"model": "any", "input": "Plan.", "text_format": Stop, "extra_body": terse(server)}
    stop = server.client.responses.parse(**request).output_parsed
    with server.client.responses.stream(**request) as events:
        assert isinstance(stop, Stop) and events.get_final_response().output_parsed == stop

    braces = terse(server)
    braces["logit_bias"] |= {ord("}"): 100}
    assert json.loads(respond(server, text={"format": {"type": "json_object"}}, **braces).output_text) == {}
    broken = {"format": {"type": "json_schema", "schema": {"$ref": "#/nowhere"}}}
    assert "'$ref'" in server.error(server.http.post(PATH, json={"input": "Plan.", "text": broken}), 400)["message"]


def test_no_effort_turns_reasoning_off(server):
    count = server.post(f"{PATH}/input_tokens", input="Hello", reasoning={"effort": "none"})["input_tokens"]
    assert count == server.chat(chat_template_kwargs={"enable_thinking": False}).usage.prompt_tokens


def test_logprobs_cover_the_text_and_not_the_reasoning(server, stream):
    say = "<think>\nZQ\n</think>\n\nZQ~7"
    fields = sampling(server, say=say) | {"include": ["message.output_text.logprobs"], "top_logprobs": 2}
    entries = respond(server, stream, **fields).output[1].content[0].logprobs
    assert "".join(entry.token for entry in entries) == "ZQ~7"
    chat = server.chat(say=say, logprobs=True).choices[0].logprobs.content[-len(entries) :]
    assert [entry.logprob for entry in entries] == pytest.approx([entry.logprob for entry in chat], abs=1e-3)
    assert all(len(entry.top_logprobs) == 2 for entry in entries)


def test_text_that_is_held_back_has_its_logprobs_once(server, stream):
    """The end may begin a call, and its last letter a stop string."""
    fields = sampling(server, say="ZQ<to", chat_template_kwargs={"enable_thinking": False}, stop="o!")
    entries = respond(server, stream, tools=TOOLS, top_logprobs=1, **fields).output[0].content[0].logprobs
    assert "".join(entry.token for entry in entries) == "ZQ<to"


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"background": True}, "background"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]"),
        ({"input": [{"id": "msg_1"}]}, "input[0]"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input[0].content[0]"),
        ({"input": [{"role": "tool", "content": "x"}]}, "input[0].role"),
        ({"input": [{"type": "function_call_output", "output": "x"}]}, "input[0].call_id"),
        ({"input": []}, "input"),
        ({"input": None}, "input"),
        ({"max_output_tokens": "9"}, "max_output_tokens"),
        ({"tools": [WEB], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        ({"tools": [WEB], "tool_choice": "required"}, "tool_choice"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "set_oven"}}, "tool_choice.name"),
        ({"tools": [WEB, TOOLS[0], TOOLS[0]]}, "tools[2].name"),
        ({"tools": [WEB, TOOLS[0] | {"parameters": 3}]}, "tools[1].parameters"),
        ({"text": {"format": {"type": "json_schema", "schema": {"title": "x" * (1 << 20)}}}}, "text"),
        ({"metadata": {"note": "x" * (1 << 20)}}, "metadata"),
        ({"text": {"format": {"type": "xml"}}}, "text.format.type"),
        ({"top_p": 2}, "top_p"),
        ({"mirostat": 2}, "mirostat"),
        ({"text": {"format": {"type": "json_object"}}, "response_format": {"type": "json_schema"}}, "text.format"),
    ],
)
def test_a_refusal_names_the_clients_field(server, fields, param):
    error = server.error(server.http.post(PATH, json={"input": "Hello", "stream": True} | fields), 400)
    assert error["param"] == param and f"'{param}'" in error["message"]


def test_a_failure_ends_the_stream_with_events(own_server, tmp_path):
    server = serve_damaged(own_server, tmp_path)
    assert "finite" in server.error(server.http.post(PATH, json={"input": "a"}), 500)["message"]
    events = events_of(server, input="a")
    assert [event.type for event in events] == ["response.created", "response.in_progress", "error", "response.failed"]
    assert events[-1].response.status == "failed" and "finite" in events[-1].response.error.message
    with pytest.raises(openai.APIError, match="finite"):
        list(server.client.responses.create(model="any", input="a", stream=True))
