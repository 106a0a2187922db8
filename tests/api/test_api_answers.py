"""Chat requests' fields for reasoning, tools and formats, the flags behind them, and several choices."""

import json
import shlex

import pytest

THOUGHT = "<think>\nnot the END\n</think>\n\n"
PICK = {"type": "object", "properties": {"word": {"enum": ["the END"]}}, "required": ["word"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": PICK}} for name in ("files.read", "b")]
CALL = '<tool_call>\n{"name": "b", "arguments": {"word": "the END"}}\n</tool_call>'
HI = [{"role": "user", "content": "Hi"}]


def test_stop_strings_spare_reasoning_and_calls(server, stream):
    (choice,) = server.chat(say=THOUGHT + "An END of it", stop="END", stream=stream).choices
    assert (choice.message.reasoning_content.strip(), choice.message.content) == ("not the END", "An ")
    (choice,) = server.chat(say="So E\n" + CALL, tools=TOOLS, stop="END", stream=stream).choices
    (call,) = choice.message.tool_calls
    assert (choice.message.content.strip(), choice.finish_reason) == ("So E", "tool_calls")
    assert json.loads(call.function.arguments) == {"word": "the END"}


def test_reasoning_formats(server):
    def answer(reasoning_format: str) -> tuple[str, bool, int]:
        reply = server.chat(say=THOUGHT + "12", reasoning_format=reasoning_format)
        message, spent = reply.choices[0].message, reply.usage.completion_tokens_details.reasoning_tokens
        assert spent <= reply.usage.completion_tokens - len("12") - 1
        return message.content, hasattr(message, "reasoning_content"), spent >= len("<>END")

    assert answer("auto") == ("12", True, True)
    assert answer("none") == (THOUGHT + "12", False, False)
    assert answer("deepseek-legacy") == (THOUGHT + "12", True, True)


def test_each_choice_numbers_its_own_calls(server, stream):
    choices = server.chat(say=f"{CALL}\n{CALL}", tools=TOOLS, n=2, stream=stream).choices
    assert [(len(choice.message.tool_calls), choice.finish_reason) for choice in choices] == [(2, "tool_calls")] * 2
    assert len({call.id for choice in choices for call in choice.message.tool_calls}) == 4
    assert stream or choices[0].message.content is None


def test_allowed_tools_narrow_the_choice_but_not_the_prompt(server):
    for tool in TOOLS:
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [tool]}}
        reply = server.constrained(tools=TOOLS, tool_choice=choice, bias={ord("}"): 40})
        assert {call.function.name for call in reply.choices[0].message.tool_calls} == {tool["function"]["name"]}
        assert server.prompt(HI, tools=TOOLS, tool_choice=choice) == server.prompt(HI, tools=TOOLS)


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object", "schema": {"const": [7]}}},
        {"response_format": {"type": "json_schema", "schema": {"const": [7]}}},
        {"json_schema": {"const": [7]}, "grammar": "", "response_format": {"type": "text"}},
        {"guided_json": '{"const": [7]}'},
        {"guided_grammar": 'root ::= "[7]"'},
    ],
    ids=range(5),
)
def test_every_spelling_of_a_format_binds_every_endpoint(server, model, fields):
    plain = {"prompt": "a", "max_tokens": 50, "logit_bias": {model.eos: 50, ord("7"): 40, ord("]"): 40}} | fields
    assert json.loads(server.constrained(**fields).choices[0].message.content) == [7]
    assert json.loads(server.post("/v1/completions", **plain)["choices"][0]["text"]) == [7]
    assert json.loads(server.post("/completion", **plain)["content"]) == [7]


def test_the_history_takes_what_clients_replay(server):
    def prompt(arguments, **more) -> str:
        call = {"id": "1", "function": {"name": "b", "arguments": arguments}}
        turns = [{"role": "assistant", "tool_calls": [call], **more}, {"role": "tool", "content": None}]
        return server.prompt(HI + turns, tools=TOOLS)

    assert CALL in prompt({"word": "the END"}) == prompt('{"word":"the END"}')
    assert '"arguments": {}}' in prompt("") == prompt(None)
    assert "Hmm." in prompt("", reasoning="Hmm.") == prompt("", reasoning_content="Hmm.")


def test_requests_override_the_flags_for_chats(own_server):
    source = "{{ a }} {{ reasoning_effort }} {{ enable_thinking }} {{ messages[-1].content }}."
    variables = json.dumps({"a": 1, "reasoning_effort": "low"})
    flags = ["--chat-template", source, "--chat-template-kwargs", variables, "--reasoning", "on"]
    server = own_server.start(f"-c 512 --no-prefill-assistant --no-slots {shlex.join(flags)}")
    assert server.prompt(HI) == "1 low True Hi."
    assert server.prompt(HI, reasoning_effort="none") == "1 none False Hi."
    assert server.prompt(HI, chat_template_kwargs={"a": 2, "enable_thinking": False}) == "2 low False Hi."
    begun = [*HI, {"role": "assistant", "content": "So"}]
    assert (server.prompt(begun), server.prompt(begun, continue_final_message=True)) == (
        "1 low True So.",
        "1 low True So",
    )
    assert "--slots" in server.error(server.http.get("/slots"), 404)["message"]


def test_a_template_by_name(own_server, model):
    own_server.spawn(["-m", model.path, "--port", str(own_server.port), "--chat-template", "chatlm"])
    assert own_server.process.wait(30) != 0 and "chatml" in own_server.output
    assert own_server.start("-c 512 --chat-template llama3").prompt(HI).endswith("assistant<|end_header_id|>\n\n")


def test_choices_repeat_with_their_seed_and_differ_from_other_seeds(server):
    def texts(seed: int, n: int) -> list[str]:
        even = {ord(letter): 1e9 for letter in "ABCDEFGH"}  # so large that the logits, and their rounding, are lost
        return [choice.message.content for choice in server.chat(bias=even, temperature=1, seed=seed, n=n).choices]

    first = texts(1, 3)
    assert first == texts(1, 3) and first[:1] == texts(1, 1)
    assert len({*first, *texts(2, 3)}) == 6


@pytest.mark.parametrize("cache_prompt", [False, True])
def test_choices_share_their_prompt(server, cache_prompt):
    body = {"prompt": [int(cache_prompt)] + [7] * 96, "n": 4, "max_tokens": 2, "ignore_eos": True}
    for is_again in (False, True):
        before = server.metrics()["llamacpp:prompt_tokens_total"]
        usage = server.post("/v1/completions", cache_prompt=cache_prompt, **body)["usage"]
        cached = 96 if is_again and cache_prompt else 0
        assert (usage["prompt_tokens"], usage["completion_tokens"]) == (97, 8)
        assert usage["prompt_tokens_details"]["cached_tokens"] == cached
        assert server.metrics()["llamacpp:prompt_tokens_total"] - before == 97 - cached + 3


def test_timings_in_every_chunk(server):
    _, *chunks = server.chunks(timings_per_token=True)
    counts = [chunk.timings["predicted_n"] for chunk in chunks]
    assert counts == sorted(counts) and counts[0] >= 1 and counts[-1] == 16
