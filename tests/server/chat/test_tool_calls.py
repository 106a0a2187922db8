"""Grammars and parsers of tool calls, against what published templates write and what jsonschema takes."""

import json
import random
import re

import pytest
from chat_driver import reference
from jsonschema import Draft202012Validator
from turn_driver import (
    AS_TEXT,
    AUTO,
    ENDS,
    NATIVE,
    NONE,
    OWN_TEMPLATE,
    QUESTION,
    REQUIRED,
    Model,
    call,
    calls_of,
    published,
    record,
    say,
    tool,
)

FORMATS = {name: format_ for format_, name in NATIVE.items()} | {
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "Hermes",
    "Qwen-Qwen2.5-7B-Instruct": "Hermes",
    "Qwen3.5-4B": "Qwen3-Coder",
    "meta-llama-Llama-3.2-3B-Instruct": "Llama 3",
}
ONE_CALL_A_MESSAGE = ("Llama 3", "Harmony")

PARAMETERS = {
    "edit": record(
        ["text"],
        text={"type": "string"},
        digits={"type": "string"},
        count={"type": "integer", "minimum": -5, "maximum": 300},
        ratio={"type": "number"},
        on={"type": "boolean"},
        note={"anyOf": [{"type": "string", "maxLength": 8}, {"type": "null"}]},
        mode={"enum": ["fast", 7]},
        steps={"type": "array", "items": {"$ref": "#/$defs/step"}, "maxItems": 2},
        **{"xml:lang": {"type": "string", "pattern": "^[a-z]{2}$"}},
    )
    | {"$defs": {"step": record(["at"], at={"type": "integer"}, why={"type": "string"})}},
    "edit.all": record(),
}
TOOLS = [tool(name, parameters) for name, parameters in PARAMETERS.items()]
ARGUMENTS = {
    "text": ' Grüße 東京 "q" \\ {<b>} ]\n\tnext, line: 1\n',
    "digits": "123",
    "count": -5,
    "ratio": 0.25,
    "on": True,
    "note": "nul",
    "mode": 7,
    "steps": [{"at": 1, "why": "}"}, {"at": 2}],
    "xml:lang": "de",
}
CALLS = [("edit", ARGUMENTS), ("edit.all", {})]

each_format = pytest.mark.parametrize("name", NATIVE.values())
each_vocabulary = pytest.mark.parametrize("controls", [True, False], ids=["control", "text"])


def written(model, calls):
    """The assistant's turn with these calls, as Python's Jinja renders it."""
    render = reference(model.source).render
    settings = {"tools": TOOLS, "bos_token": "<s>", "eos_token": "</s>", "enable_thinking": True}
    prompt = render(messages=[QUESTION], add_generation_prompt=True, **settings)
    message = say("assistant", "", tool_calls=[call(*each, id="a1b2c3d4e") for each in calls])
    whole = render(messages=[QUESTION, message], add_generation_prompt=False, **settings)
    assert whole.startswith(prompt)
    return whole.removeprefix(prompt)


@each_vocabulary
@pytest.mark.parametrize("name", FORMATS)
def test_calls_that_a_template_writes_are_taken_and_read_back(build_dir, test_data, name, controls):
    model = published(build_dir, test_data, name, controls)
    calls = CALLS[:1] if FORMATS[name] in ONE_CALL_A_MESSAGE else CALLS
    output = written(model, calls)
    for answer in model.run(*({"tools": TOOLS, "output": output, "choice": choice} for choice in (AUTO, REQUIRED))):
        assert answer["format"] == FORMATS[name]
        assert answer["may_end"], (output, answer["taken"])
        assert (calls_of(answer), answer["content"], answer["reasoning"]) == (calls, "", "")
        assert answer["pieces"] > len(ARGUMENTS["text"]) and answer["held"] == 0


@each_format
def test_calls_that_break_the_rules_are_not_taken(build_dir, test_data, name):
    model = published(build_dir, test_data, name)
    good = written(model, [("edit", {"text": "", "count": 300})])
    cases = [
        {"output": written(model, [("edit", {"text": "", "count": 301})])},
        {"output": written(model, [("edit", {"count": 300})])},
        {"output": written(model, [("edit.all", {"count": 300})])},
        {"output": good, "allowed": ["edit.all"], "choice": REQUIRED},
        {"output": good, "choice": NONE},
        {"output": "I would rather talk.", "choice": REQUIRED},
    ]
    if FORMATS[name] not in ONE_CALL_A_MESSAGE:
        cases.append({"output": written(model, CALLS), "parallel": False})
    first, *others = model.run(*({"tools": TOOLS} | case for case in [{"output": good, "parallel": False}, *cases]))
    assert first["may_end"]
    assert [answer["may_end"] for answer in others] == [False] * len(cases)
    assert others[4]["calls"] == []


@each_vocabulary
@each_format
def test_random_walks_under_the_constraint_give_valid_calls_or_answers(build_dir, test_data, name, controls):
    schema = record(["word"], word={"type": "string"})
    common = {"tools": TOOLS, "walks": 12, "variables": {"enable_thinking": False}}
    free, required, single, either = published(build_dir, test_data, name, controls).run(
        common,
        common | {"choice": REQUIRED},
        common | {"choice": REQUIRED, "parallel": False, "allowed": ["edit"]},
        common | {"schema": schema},
    )
    for answer in (free, required, single, either):
        walks = [walk for walk in answer["walks"] if walk["ended"]]
        assert len(walks) >= 5
        for walk in walks:
            calls = calls_of(walk)
            for called, arguments in calls:
                Draft202012Validator(PARAMETERS[called]).validate(arguments)
            if answer is either and not calls:
                Draft202012Validator(schema).validate(json.loads(walk["content"]))
            elif answer is not free:
                assert calls and not walk["content"], walk
            if answer is single:
                assert [called for called, _ in calls] == ["edit"]


@each_format
def test_a_call_cut_off_anywhere_gives_a_start_of_the_whole(build_dir, test_data, name):
    model = published(build_dir, test_data, name)
    output = written(model, [("edit", {"text": "Hello there", "count": 12, "steps": [{"at": 1}]})])
    inside_markers = {
        at + offset
        for marker in [*model.controls, "</s>"]
        for at in range(len(output))
        if output.startswith(marker, at)
        for offset in range(1, len(marker))
    }
    ends = [end for end in range(len(output) + 1) if end not in inside_markers]
    *cut, whole = model.run(*({"tools": TOOLS, "choice": REQUIRED, "output": output[:end]} for end in ends))
    for end, answer in zip(ends, cut, strict=False):
        assert not answer["content"].strip(), answer
        arguments = "".join(text for _, text in answer["calls"])
        assert ("Hello" in arguments) == ("Hello" in output[:end])
        assert whole["calls"][0][1].startswith(arguments)


@each_format
def test_junk_is_no_error_and_loses_no_words(build_dir, test_data, name):
    model = published(build_dir, test_data, name, controls=False)
    sample = re.sub("|".join(map(re.escape, [*ENDS, "</s>"])), "", written(model, CALLS[:1]))
    choose = random.Random(1)

    def junk():
        starts = [choose.choice([0, choose.randrange(len(sample))]) for _ in range(4)]
        return "".join(
            sample[start : start + choose.randrange(150)] + " § one two three four five six " for start in starts
        )

    outputs = [junk() for _ in range(40)]
    for output, answer in zip(outputs, model.run(*({"tools": TOOLS, "output": text} for text in outputs)), strict=True):
        kept = answer["content"] + answer["reasoning"] + "".join(text for _, text in answer["calls"])
        assert kept.count("§") == output.count("§"), output


@pytest.mark.parametrize(
    ("format_", "output", "content"),
    [
        ("Hermes", 'Let me see. \n\n<tool_call>{"name":"edit","arguments":{"text":"a"}}</tool_call>\n', "Let me see."),
        ("Qwen3-Coder", "So.\n<function=edit>\n<parameter=text>\na</parameter>\n</function>\n</tool_call>", "So."),
        ("Llama 3", '<|python_tag|>{"type": "function", "name": "edit", "parameters": {"text": "a"}}', ""),
        ("Mistral", 'So.[TOOL_CALLS]edit[CALL_ID]a1b2c3d4e[ARGS]{"text": "a"}', "So."),
        ("Mistral Nemo", '[TOOL_CALLS] [{"name": "edit", "arguments": {"text": "a"}}]', ""),
        ("GLM", "<tool_call>edit<arg_key>text</arg_key><arg_value>a</arg_value></tool_call>", ""),
        (
            "Harmony",
            "<|channel|>commentary<|message|>So.<|end|><|start|>assistant"
            '<|channel|>commentary to=functions.edit <|constrain|>json<|message|>{"text":"a"}<|call|>',
            "So.",
        ),
    ],
)
def test_other_ways_in_which_models_write_calls(build_dir, test_data, format_, output, content):
    answer = published(build_dir, test_data, NATIVE[format_]).one(tools=TOOLS, output=output)
    assert (calls_of(answer), answer["content"], answer["may_end"]) == ([("edit", {"text": "a"})], content, True)


def test_tagged_values_take_their_types_from_the_schema(build_dir, test_data):
    cases = [
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "True", "True"),
        ({"type": ["string", "null"]}, " 12", " 12"),
        ({"type": "string", "nullable": True}, "null", None),
        ({"type": "string", "enum": None}, "12", "12"),
        ({"type": None, "anyOf": [{"type": "string"}]}, "12", "12"),
        ({"type": ["string", "integer"]}, "12", 12),
        ({"type": ["string", "integer"]}, "12 monkeys", "12 monkeys"),
        ({"type": ["string", "integer"]}, "1.5", "1.5"),
        ({"type": "string"}, '{"a": 1}', '{"a": 1}'),
        ({"type": "string"}, "", ""),
        ({"const": "true"}, "true", "true"),
        ({"type": "boolean"}, "false", False),
        ({"oneOf": [{"type": "string"}, {"type": "array"}]}, '["a"]', ["a"]),
        ({"oneOf": [{"type": "string"}, {"type": "array"}]}, "[a]", "[a]"),
        ({}, '{"a": null}', {"a": None}),
        ({}, '"a"', '"a"'),
    ]
    frame = "<tool_call>\n<function=f>\n<parameter=x>\n{}\n</parameter>\n</function>\n</tool_call>"
    answers = published(build_dir, test_data, "Qwen3-Coder").run(
        *({"tools": [tool("f", record(x=schema))], "output": frame.format(text)} for schema, text, _ in cases)
    )
    assert [(calls_of(a), a["may_end"]) for a in answers] == [([("f", {"x": value})], True) for *_, value in cases]
    free_keys = tool("f", {"additionalProperties": {"type": "string"}})
    answer = published(build_dir, test_data, "Qwen3-Coder").one(tools=[free_keys], output=frame.format("12"))
    assert calls_of(answer) == [("f", {"x": "12"})]


def test_text_that_only_looks_like_a_call_stays_text(build_dir, test_data):
    for format_, output in [
        ("Mistral", f"Write [TOOL_{AS_TEXT}CALLS]edit.all[AR{AS_TEXT}GS]{{}} "),
        ("Llama 3", '{"name": "Alice", "parameters": {}}\n'),
        ("Hermes", "  a <tool> b <tool_cal"),
    ]:
        answer = published(build_dir, test_data, NATIVE[format_]).one(tools=TOOLS, output=output)
        assert (answer["content"], answer["calls"], answer["may_end"]) == (output.replace(AS_TEXT, ""), [], True)

    quoted = json.dumps({"word": "<tool_call>{"})
    answer = Model(build_dir, OWN_TEMPLATE, False).one(tools=TOOLS, schema={"type": "object"}, output=quoted)
    assert (answer["content"], answer["may_end"]) == (quoted, True)


@each_format
def test_odd_tools_sink_neither_the_request_nor_the_others(build_dir, test_data, name):
    odd = [
        record(x={"type": "string", "pattern": "^(?!a)(b)\\1$"}),
        record(["x"], x={"$ref": "#/properties/x"}),
        record(["x"], x={"$ref": "https://example.com/x"}),
        record(["x"], x=False),
        record(x={"type": "integer", "enum": [1, 2], "default": 1}),
        {"type": "string", "properties": 7, "required": "x"},
        "none",
    ]
    many = [tool(f"a_rather_long_name_of_tool_{number}", PARAMETERS["edit"]) for number in range(120)]
    tools = [*(tool(f"odd\n{number}", parameters) for number, parameters in enumerate(odd)), *many, *TOOLS]
    model = published(build_dir, test_data, name)
    good, bad = model.run(
        *({"tools": tools, "output": written(model, [("edit", {"text": "", "count": n})])} for n in (3, 301))
    )
    assert good["may_end"] and not bad["may_end"]
    assert model.log.count("\n") == 1 and "odd\\" in model.log


def test_bare_calls_are_told_by_any_number_of_names(build_dir, test_data):
    choose = random.Random(1)
    letters = [chr(code) for code in range(0x23, 0x250) if chr(code).isalnum()]
    sizes = [(3, 128), (8, 6), (8, 128), (9, 1), (20, 8), (100, 10), (500, 2)]
    sets = [["".join(choose.choices(letters, k=length)) for _ in range(count)] for count, length in sizes]
    cases = [
        {"tools": [*map(tool, names)], "output": f'So: {{"name": "{names[-1]}", "parameters": {{}}}}'} for names in sets
    ]
    for names, answer in zip(sets, published(build_dir, test_data, NATIVE["Llama 3"]).run(*cases), strict=True):
        assert (answer.get("calls"), answer.get("may_end")) == ([[names[-1], "{}"]], True), answer.get("error")


def test_a_tool_without_parameters_takes_an_empty_object(build_dir):
    tools = [tool("a"), tool("b", {}), tool("c", {"type": "object", "properties": {}})]
    walks = Model(build_dir, OWN_TEMPLATE).one(tools=tools, choice=REQUIRED, budget=0, walks=20)["walks"]
    assert {(name, json.dumps(arguments)) for walk in walks for name, arguments in calls_of(walk)} == {
        (name, "{}") for name in "abc"
    }


def test_requests_that_cannot_be_met_are_refused(build_dir):
    answers = Model(build_dir, OWN_TEMPLATE).run(
        {"choice": REQUIRED},
        {"tools": TOOLS, "allowed": ["erase"]},
        {"tools": [tool("")]},
        {"tools": [tool("a")] * 2049},
        {"tools": TOOLS, "schema": {"type": "string", "pattern": "^(a)\\1$"}},
        {"grammar": "root ::= missing"},
    )
    causes = ["no tools", "'erase'", "name", "2048", "pattern", "missing"]
    assert [cause in answer["error"] for cause, answer in zip(causes, answers, strict=True)] == [True] * len(causes)
