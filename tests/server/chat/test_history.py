"""Every template carries a whole tool loop, however a client words it."""

import json
import re
import time

import pytest
from chat_driver import reference
from turn_driver import NATIVE, NONE, QUESTION, Model, call, calls_of, published, record, say, tool

GENERIC = [
    "HuggingFaceTB-SmolLM3-3B",
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
    "google-gemma-2-2b-it",
    "ibm-granite-granite-3.3-2B-Instruct",
    "microsoft-Phi-3.5-mini-instruct",
]
NAMED = {
    "chatml": "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n"
    "<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n",
    "gemma": "<start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
    "<start_of_turn>user\nV<end_of_turn>\n<start_of_turn>model\n",
    "llama2": "[INST] <<SYS>>\nS\n<</SYS>>\n\nU [/INST]A</s>[INST] V [/INST]",
    "mistral-v7": "[SYSTEM_PROMPT] S[/SYSTEM_PROMPT][INST] U[/INST] A</s>[INST] V[/INST]",
    "phi3": "<|system|>\nS<|end|>\n<|user|>\nU<|end|>\n<|assistant|>\nA<|end|>\n<|user|>\nV<|end|>\n<|assistant|>\n",
}
OTHER_NAMES = (
    "command-r deepseek3 granite llama2-sys llama3 mistral-v3 mistral-v3-tekken mistral-v7-tekken phi4 vicuna zephyr"
)

TOOLS = [tool("weather", record(["city"], city={"type": "string", "description": "A city"}))]


def asking(*cities, content=None, ids=True, **more):
    calls = [call("weather", json.dumps({"city": city}), **({"id": f"call_{city}"} if ids else {})) for city in cities]
    return say("assistant", content, tool_calls=calls, **more)


def result(city, text):
    return say("tool", text, tool_call_id=f"call_{city}")


# Each word that begins with § must reach the prompt.
CONVERSATIONS = [
    [say("system", "§rules"), say("user", "§question"), asking("§a"), result("§a", "§sun")],
    [say("user", "§question"), asking("§a", "§b"), result("§b", "§rain"), result("§a", "§sun")],
    [say("user", "§question"), asking("§a", "§b", ids=False), say("tool", "§sun"), say("tool", "§rain")],
    [
        QUESTION,
        asking("§a"),
        result("§a", "§sun"),
        asking("§b"),
        result("§b", "§rain"),
        say("assistant", "§so"),
        QUESTION,
    ],
    [QUESTION, asking("§a"), result("§a", "§sun"), say("user", "§stop")],
    [QUESTION, asking("§a", content="Let me see.", reasoning_content="Hm."), result("§a", "§sun")],
    [QUESTION, say("assistant", None, tool_calls=[call("weather", '{"city": "Kö')]), say("tool", "§broken")],
    [
        say("system", "§one"),
        say("developer", "§two"),
        QUESTION,
        say("assistant", "§so"),
        say("system", "§three"),
        QUESTION,
    ],
    [say("assistant", "§welcome"), say("user", "§one"), say("user", "§two"), say("assistant", ""), QUESTION],
    [QUESTION, result("§a", "§orphan"), say("user", "§go")],
]


def check_loses_nothing(model, name):
    with_tools = [{"messages": messages, "tools": TOOLS} for messages in CONVERSATIONS]
    cases = [*with_tools, *({"messages": messages} for messages in CONVERSATIONS)]
    for case, answer in zip(cases, model.run(*cases), strict=True):
        assert "error" not in answer, (name, case, answer)
        words = set(re.findall(r"(?<!_)§\w+", json.dumps(case["messages"], ensure_ascii=False)))
        assert words <= set(re.findall(r"§\w+", answer["prompt"])), (name, case, answer)
        assert ("The weather tool." in answer["prompt"]) == ("tools" in case), (name, case, answer)


def test_published_templates_lose_nothing(build_dir, test_data):
    paths = sorted(test_data.glob("templates/*.jinja"))
    assert paths
    for path in paths:
        check_loses_nothing(published(build_dir, test_data, path.stem), path.stem)


def test_the_real_models_template_loses_nothing(build_dir, real_model):
    source = json.loads((real_model / "tokenizer_config.json").read_text(encoding="utf-8"))["chat_template"]
    check_loses_nothing(Model(build_dir, source), "SmolLM2")


@pytest.mark.parametrize("name", [*NAMED, *OTHER_NAMES.split()])
def test_named_templates(build_dir, name):
    model = Model(build_dir, name)
    check_loses_nothing(model, name)
    if name in NAMED:
        messages = [say("system", "S"), say("user", "U"), say("assistant", "A"), say("user", "V")]
        assert model.one(messages=messages)["prompt"] == NAMED[name]


@pytest.mark.parametrize("name", NATIVE.values())
def test_a_conversation_that_a_template_takes_is_left_as_it_is(build_dir, test_data, name):
    model = published(build_dir, test_data, name)
    calling = say("assistant", "", tool_calls=[call("weather", {"city": "Oslo"}, id="a1b2c3d4e")])
    messages = [QUESTION, calling, say("tool", "sun", tool_call_id="a1b2c3d4e", name="weather")]
    settings = {"bos_token": "<s>", "eos_token": "</s>", "enable_thinking": True, "add_generation_prompt": True}
    today = time.strftime("%d %b %Y")
    wanted = reference(model.source).render(messages=messages, tools=TOOLS, date_string=today, **settings)
    assert model.one(messages=messages, tools=TOOLS)["prompt"] == wanted


@pytest.mark.parametrize("name", GENERIC)
def test_the_generic_format_reads_the_calls_that_it_shows(build_dir, test_data, name):
    model = published(build_dir, test_data, name)
    history = model.one(messages=[QUESTION, asking("Oslo", "Lima")], tools=TOOLS, choice=NONE)
    assert history["format"] == "generic" and not history["constrained"] and "weather tool" not in history["prompt"]
    (output,) = re.findall(r"<tool_call>.*</tool_call>", history["prompt"], re.DOTALL)
    answer = model.one(tools=TOOLS, output=output, budget=0)
    assert calls_of(answer) == [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})] and answer["may_end"]


@pytest.mark.parametrize(
    ("format_", "wanted"),
    [
        ("Hermes", "<think>\nHm.\n</think>\n\nSo.\n<tool_call>"),
        ("Mistral", "[THINK]Hm.[/THINK]So.[TOOL_CALLS]"),
        ("Harmony", "<|channel|>analysis<|message|>Hm.\n\nSo.<|end|>"),
        ("Gemma", "<|channel>thought\nHm.\n\nSo.\n<channel|><|tool_call>"),
    ],
)
def test_reasoning_reaches_the_field_that_the_template_reads(build_dir, test_data, format_, wanted):
    messages = [QUESTION, asking("a", content="So.", reasoning_content="Hm."), result("a", "sun")]
    assert wanted in published(build_dir, test_data, NATIVE[format_]).one(messages=messages, tools=TOOLS)["prompt"]


def test_results_stay_with_their_calls(build_dir, test_data):
    messages = [QUESTION, asking("Oslo", "Lima"), result("Lima", "rain"), result("Oslo", "sun")]
    prompt = published(build_dir, test_data, NATIVE["Llama 3"]).one(messages=messages, tools=TOOLS)["prompt"]
    assert re.findall("Oslo|Lima|rain|sun", prompt) == ["Oslo", "sun", "Lima", "rain"]
    prompt = published(build_dir, test_data, NATIVE["Mistral Nemo"]).one(messages=messages, tools=TOOLS)["prompt"]
    oslo, lima, rain, sun = re.findall(r'id": "([a-z0-9]{9})"', prompt)
    assert oslo == sun != lima == rain


@pytest.mark.parametrize("name", [*NATIVE.values(), *GENERIC])
def test_no_rewriting_makes_a_control_token_of_a_requests_text(build_dir, test_data, name):
    model = published(build_dir, test_data, name)

    def case(text):
        messages = [say("system", text), say("user", text), asking("a", text), result("a", text), say("tool", text)]
        return {
            "messages": messages,
            "tools": [*TOOLS, tool("other", record(x={"description": text, "type": "string"}))],
        }

    honest, forged = model.run(case("text"), case(" ".join(model.controls)))
    assert forged["prompt_controls"] == honest["prompt_controls"]


def test_a_conversation_that_exhausts_the_template_is_not_tried_again(build_dir):
    def answer(failure):
        source = "{% if messages[1] is defined and messages[1].content == 'Hello' %}" + failure + "{% endif %}ok"
        return Model(build_dir, source).run({"messages": [QUESTION, QUESTION]})[0]

    assert answer("{{ raise_exception('roles must alternate') }}")["prompt"] == "ok"
    searches = "{% set s = 'x' * 1000000 %}{% for i in range(99999) %}{{ 'y' in s }}{% endfor %}"
    assert "steps" in answer(searches)["error"]
