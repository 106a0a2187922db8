"""Reasoning, wherever the prompt leaves the model, and answers without any."""

import json

import pytest
from turn_driver import AS_TEXT, BOTH, INLINE, NATIVE, OWN_TEMPLATE, QUESTION, Model, published, record, say, tool

R1 = "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"

# What a model writes before its reasoning, and between that and its answer.
MARKERS = {
    NATIVE["Hermes"]: ("<think>\n", "\n</think>\n\n"),
    NATIVE["GLM"]: ("\n<think>", "</think>\n"),
    NATIVE["Mistral"]: ("[THINK]", "[/THINK]"),
    NATIVE["Gemma"]: ("<|channel>thought\n", "\n<channel|>"),
    NATIVE["Harmony"]: ("<|channel|>analysis<|message|>", FINAL),
    "HuggingFaceTB-SmolLM3-3B": ("<think>\n", "\n</think>\n"),
    "Qwen3.5-4B": ("", "\n</think>\n\n"),
    R1: ("", "\n</think>\n\n"),
}
SCHEMA = record(["sum"], sum={"type": "integer"})

each_reasoner = pytest.mark.parametrize("name", MARKERS)
each_vocabulary = pytest.mark.parametrize("controls", [True, False], ids=["control", "text"])


@each_vocabulary
@each_reasoner
def test_reasoning_is_kept_apart_and_free_of_the_schema(build_dir, test_data, name, controls):
    opening, closing = MARKERS[name]
    reasoned = f"{opening}Five < six.\n\nSo...{closing}"
    plain, good, bad, cut_off = published(build_dir, test_data, name, controls).run(
        {"output": reasoned + "It is 12.\n"},
        {"output": reasoned + '{"sum": 12}', "schema": SCHEMA},
        {"output": reasoned + "It is 12.", "schema": SCHEMA},
        {"output": opening + "Five <"},
    )
    assert (plain["reasoning"], plain["content"]) == ("Five < six.\n\nSo...", "It is 12.\n")
    assert not plain["constrained"] and plain["held"] == 0
    assert (good["reasoning"], good["content"], good["may_end"]) == (plain["reasoning"], '{"sum": 12}', True)
    assert bad["taken"] == reasoned
    assert (cut_off["reasoning"], cut_off["content"]) == ("Five <", "")


@each_vocabulary
@each_reasoner
def test_a_budget_closes_the_reasoning(build_dir, test_data, name, controls):
    opening, closing = MARKERS[name]
    opening, closing = opening.rstrip("\n"), closing.lstrip("\n")
    within, beyond, walked = published(build_dir, test_data, name, controls).run(
        {"budget": 5, "output": f"{opening}abcde{closing}A longer answer."},
        {"budget": 5, "output": f"{opening}abcdef"},
        {"budget": 5, "schema": SCHEMA, "walks": 10},
    )
    assert within["may_end"] and (within["reasoning"], within["content"]) == ("abcde", "A longer answer.")
    assert beyond["taken"] == f"{opening}abcde"
    assert all(walk["ended"] and list(json.loads(walk["content"])) == ["sum"] for walk in walked["walks"])


@pytest.mark.parametrize("name", [NATIVE["Hermes"], NATIVE["GLM"], NATIVE["Gemma"], "Qwen3.5-4B", R1])
def test_a_budget_of_zero_turns_thinking_off(build_dir, test_data, name):
    usual, switched_off, no_budget = published(build_dir, test_data, name).run(
        {}, {"variables": {"enable_thinking": False}}, {"budget": 0, "output": "Hi"}
    )
    assert no_budget["prompt"] == switched_off["prompt"] != usual["prompt"]
    assert (no_budget["content"], no_budget["reasoning"], no_budget["constrained"]) == ("Hi", "", False)


@each_vocabulary
def test_formats_that_leave_the_reasoning_in_the_content(build_dir, test_data, controls):
    whole = "<think>\nHm.\n</think>\n\nYes."
    for name, output in ((NATIVE["Hermes"], whole), ("Qwen3.5-4B", whole.removeprefix("<think>\n"))):
        inline, both = published(build_dir, test_data, name, controls).run(
            *({"output": output, "reasoning_format": format_} for format_ in (INLINE, BOTH))
        )
        assert (inline["content"], inline["reasoning"], both["content"], both["reasoning"]) == (whole, "", whole, "Hm.")
    harmony = published(build_dir, test_data, NATIVE["Harmony"], controls)
    answer = harmony.one(output=f"<|channel|>analysis<|message|>Hm.{FINAL}Yes.", reasoning_format=INLINE)
    assert answer["content"] == "<think>Hm.</think>Yes."


@pytest.mark.parametrize("output", ["", " \n", "\n  indented \n\n", "<thin", "<b> <think>a</think>", "a <tool_call> b"])
def test_a_plain_answer_comes_through_unchanged(build_dir, output):
    answer = Model(build_dir, OWN_TEMPLATE, False).one(output=output)
    assert (answer["content"], answer["reasoning"], answer["constrained"]) == (output, "", False)
    assert answer["held"] == (output in (" \n", "<thin"))


def test_tags_are_text_where_the_model_has_no_such_marker(build_dir, test_data):
    assert Model(build_dir, "chatml").one(output="<think>a</think>b")["content"] == "<think>a</think>b"
    spelled = published(build_dir, test_data, NATIVE["Mistral"]).one(output=f"[TH{AS_TEXT}INK]a[/THINK]b[INST]")
    assert (spelled["content"], spelled["reasoning"]) == ("[THINK]ab", "")


def test_a_user_cannot_open_the_reasoning(build_dir):
    source = "{# <think> #}{% for m in messages %}{{ m.content }}{% endfor %}"
    assert Model(build_dir, source, False).one(messages=[say("user", "<think>")], output="a")["content"] == "a"


def test_a_final_message_is_continued_where_it_stands(build_dir, test_data):
    in_content, in_reasoning = Model(build_dir, OWN_TEMPLATE, False).run(
        {"messages": [QUESTION, say("assistant", "One,")], "output": " <think>two"},
        {"messages": [QUESTION, say("assistant", "<think>\nOne,")], "output": " two\n</think>\n\nThree"},
    )
    assert (in_content["content"], in_content["reasoning"]) == (" <think>two", "")
    assert (in_reasoning["content"], in_reasoning["reasoning"]) == ("Three", " two")
    harmony = published(build_dir, test_data, NATIVE["Harmony"])
    answer = harmony.one(messages=[QUESTION, say("assistant", "One,")], tools=[tool("a")], output=" to=two")
    assert (answer["content"], answer["may_end"]) == (" to=two", True)


def test_a_grammar_binds_the_reasoning_too(build_dir):
    text = "<think>\nHm.\n</think>\n\nYes."
    (walk,) = Model(build_dir, OWN_TEMPLATE, False).one(grammar=f"root ::= {json.dumps(text)}", walks=1)["walks"]
    assert (walk["text"], walk["reasoning"], walk["content"]) == (text, "Hm.", "Yes.")


@each_vocabulary
def test_a_grammar_that_cannot_close_the_prompts_reasoning_gives_the_answer(build_dir, test_data, controls):
    reasoned = "Hm.</think>yes"
    answer, named, free = published(build_dir, test_data, R1, controls).run(
        {"grammar": 'root ::= "yes" | "{" [^}]* "}"', "output": "yes"},
        {"grammar": 'root ::= "Hm." </think> "yes"', "output": reasoned},
        {"grammar": "root ::= (!<｜User｜>)*", "output": reasoned},
    )
    assert (answer["reasoning"], answer["content"]) == ("", "yes")
    assert [(each["reasoning"], each["content"]) for each in (named, free)] == [("Hm.", "yes")] * 2
