"""Whole turns in the families' own formats, with published templates and markers typed as in their GGUF files."""

import json
import re
from contextlib import closing
from dataclasses import dataclass, replace

import pytest

import make_model
from api.conftest import Server

NORMAL, CONTROL, USER_DEFINED, BYTE = 1, 3, 4, 6
QUESTION = {"role": "user", "content": "Weather?"}
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Now.", "parameters": PARAMETERS}}]
HERMES_CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'


@dataclass(frozen=True)
class Family:
    template: str
    tokenizer: str  # tokenizer.ggml.pre, or the name of a SentencePiece model
    ends: str  # the first is the file's EOS, and it declares no others
    controls: str  # the first is BOS
    user_defined: str
    call: str
    reasoning: str = ""  # "Hm." between its markers
    answer: str = "Sunny."


FAMILIES = {
    "gpt-oss": Family(
        "openai-gpt-oss-120b",
        "gpt-4o",
        ends="<|return|> <|call|> <|endoftext|>",
        controls="<|startoftext|> <|start|> <|end|> <|channel|> <|message|> <|constrain|>",
        user_defined="",
        call='<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}',
        reasoning="<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
        answer="<|channel|>final<|message|>Sunny.",
    ),
    "gemma4": Family(
        "google-gemma-4-31B-it",
        "gemma4",
        ends="<turn|> <eos> <|tool_response>",
        controls="<bos> <|turn> <|think|> <|tool> <tool|>",
        user_defined='<|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> <tool_response|> <|"|>',
        call='<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>',
        reasoning="<|channel>thought\nHm.\n<channel|>",
    ),
    "gemma": Family("google-gemma-2-2b-it", "llama", "<eos> <end_of_turn>", "<bos> <start_of_turn>", "", HERMES_CALL),
    "phi3": Family(
        "microsoft-Phi-3.5-mini-instruct",
        "llama",
        ends="<|endoftext|> <|end|>",
        controls="<s> <|system|> <|user|> <|assistant|>",
        user_defined="",
        call=HERMES_CALL,
    ),
    "mistral3": Family(
        "mistralai-Ministral-3-14B-Reasoning-2512",
        "tekken",
        ends="</s>",
        controls="<s> [INST] [/INST] [THINK] [/THINK] [TOOL_CALLS] [ARGS] [TOOL_RESULTS] [/TOOL_RESULTS]",
        user_defined="",
        call='[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}',
        reasoning="[THINK]Hm.[/THINK]",
    ),
    "qwen35": Family(
        "Qwen3.5-4B",
        "qwen35",
        ends="<|im_end|> <|endoftext|>",
        controls="<|im_start|>",
        user_defined="<think> </think> <tool_call> </tool_call> <tool_response> </tool_response>",
        call="<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>",
        reasoning="Hm.\n</think>\n\n",
    ),
    "smollm3": Family(
        "HuggingFaceTB-SmolLM3-3B",
        "smaug-bpe",
        ends="<|im_end|> <|end_of_text|>",
        controls="<|begin_of_text|> <|im_start|>",
        user_defined="<think> </think> <tool_call> </tool_call> <tool_response> </tool_response>",
        call=HERMES_CALL,
        reasoning="<think>\nHm.\n</think>\n",
    ),
}


class FamilyModel:
    """Random weights, and a vocabulary of the bytes, one merged piece and the family's markers."""

    def __init__(self, family: Family, template: str, path):
        self.family, self.path, self.plain = family, str(path), {}
        markers = dict.fromkeys(f"{family.ends} {family.controls}".split(), CONTROL)
        markers |= dict.fromkeys(family.user_defined.split(), USER_DEFINED)
        byte_level = family.tokenizer not in ("llama", "gemma4")
        letters = make_model.vocabulary(300)[0][:256] if byte_level else [f"<0x{byte:02X}>" for byte in range(256)]
        words = ["ab"] if byte_level else ["▁", "a", "b", "ab"]
        tokens = [*letters, *words, *markers]
        self.ids = {marker: tokens.index(marker) for marker in markers}
        vocabulary = {
            "model": "gpt2" if byte_level else family.tokenizer,
            "pre": family.tokenizer,
            "tokens": tokens,
            "token_type": [NORMAL if byte_level else BYTE] * 256 + [NORMAL] * len(words) + list(markers.values()),
            "scores": [0.0] * len(tokens),
            "merges": ["a b"],
            "bos_token_id": self.ids[family.controls.split()[0]],
            "eos_token_id": self.ids[family.ends.split()[0]],
        }
        shape = replace(make_model.SHAPES["tiny"], layers=1, vocab=len(tokens))
        meta = make_model.metadata("tiny", shape, "f32", template)
        meta |= {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
        make_model.write(self.path, meta, list(make_model.tensors(shape, "f32")), 0)

    def dictation(self, text: str) -> dict:
        """The settings that make the model write this, with each marker as its token."""
        parts = re.split(f"({'|'.join(map(re.escape, self.ids))})", text)
        ids = [token for part in parts for token in ([self.ids[part]] if part in self.ids else part.encode())]
        return {"grammar": "root ::= " + " ".join(f"<[{token}]>" for token in ids), "max_tokens": 200}


@pytest.fixture(scope="module", params=FAMILIES)
def family_server(request, command, test_data, tmp_path_factory):
    family, folder = FAMILIES[request.param], tmp_path_factory.mktemp(request.param)
    template = (test_data / "templates" / f"{family.template}.jinja").read_text(encoding="utf-8")
    with closing(Server(command, FamilyModel(family, template, folder / "m.gguf"), folder / "server.log")) as server:
        yield server.start("-c 4096 -np 1")


def test_reasoning_and_answer(family_server, stream):
    model, family = family_server.model, family_server.model.family
    (choice,) = family_server.chat(stream=stream, **model.dictation(family.reasoning + family.answer)).choices
    assert (choice.message.content, choice.finish_reason) == ("Sunny.", "stop")
    assert getattr(choice.message, "reasoning_content", None) == ("Hm." if family.reasoning else None)


def test_a_call_and_its_result(family_server, stream):
    model, family = family_server.model, family_server.model.family
    dictation = model.dictation(family.reasoning + family.call)
    (choice,) = family_server.chat([QUESTION], stream=stream, tools=TOOLS, **dictation).choices
    (call,) = choice.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Oslo"})
    assert (choice.message.content or "", choice.finish_reason) == ("", "tool_calls")

    result = {"role": "tool", "tool_call_id": call.id, "content": "Nine degrees"}
    prompt = family_server.prompt([QUESTION, choice.message.model_dump(exclude_none=True), result], tools=TOOLS)
    assert prompt.index("Now.") < prompt.index("Oslo") < prompt.index("Nine degrees")


def test_only_the_ends_of_a_turn_end_generation(family_server):
    model = family_server.model
    reasons = {
        marker: family_server.chat(bias={token: 100}, max_tokens=2).choices[0].finish_reason
        for marker, token in model.ids.items()
    }
    assert reasons == {marker: "stop" if marker in model.family.ends.split() else "length" for marker in model.ids}


def test_a_required_call_is_well_formed_whatever_the_model_would_say(family_server):
    parameters = PARAMETERS | {"properties": {"city": {"enum": ["New York"]}}, "additionalProperties": False}
    tools = [{"type": "function", "function": {"name": "weather", "description": "Now.", "parameters": parameters}}]
    settings = {"tool_choice": "required", "parallel_tool_calls": False, "thinking_budget_tokens": 4}
    (choice,) = family_server.chat(tools=tools, max_tokens=300, **settings).choices
    (call,) = choice.message.tool_calls
    assert (json.loads(call.function.arguments), choice.finish_reason) == ({"city": "New York"}, "tool_calls")
