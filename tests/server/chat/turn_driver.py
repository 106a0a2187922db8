"""Runs cases through build/drive_turns; tests/drivers/turns.cpp describes them."""

import json
import re
import subprocess
from pathlib import Path

AUTO, NONE, REQUIRED = range(3)
APART, INLINE, BOTH = range(3)
AS_TEXT = "\u2060"  # within the spelling of a control token, makes it text

# One template for each format.
NATIVE = {
    "Hermes": "Qwen-Qwen3-0.6B",
    "Qwen3-Coder": "Qwen3-Coder",
    "GLM": "GLM-4.6",
    "Kimi": "Kimi-K2-Instruct",
    "Llama 3": "meta-llama-Llama-3.1-8B-Instruct",
    "Mistral": "mistralai-Ministral-3-14B-Reasoning-2512",
    "Mistral Nemo": "mistralai-Mistral-Nemo-Instruct-2407",
    "Gemma": "google-gemma-4-31B-it",
    "Harmony": "openai-gpt-oss-120b",
}
OWN_TEMPLATE = (Path(__file__).parents[2] / "api" / "chat_template.jinja").read_text(encoding="utf-8")

MARKER = re.compile(r'<\|[\w"]+\|?>|<\w+\|>|<｜[^｜]+｜>|\[/?[A-Z_]{4,}\]|</?(?:think|tool_call|arg_key|arg_value)>')
ENDS = ["<|im_end|>", "<|eot_id|>", "<|call|>", "<|return|>", "<turn|>", "<|tool_response>"]
# Tokens that straddle the parts of a call, or end one.
WORDS = ['"}', '", "', "}}", '"', "}", "]", "\n", "é", ">\n", "</", "\n</parameter>", "<tool_call>\n{", '{"name": "']


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, arguments, **more):
    return {"type": "function", "function": {"name": name, "arguments": arguments}, **more}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def tool(name, parameters=None):
    function = {"name": name, "description": f"The {name} tool."}
    return {"type": "function", "function": function | ({} if parameters is None else {"parameters": parameters})}


QUESTION = say("user", "Hello")


class Model:
    """A template, with a vocabulary in which its markers are control tokens, or else user-defined ones."""

    def __init__(self, build_dir, source, controls=True):
        self.program, self.source, self.log = build_dir / "drive_turns", source, ""
        markers = sorted({*MARKER.findall(source), *(["<|constrain|>"] if "<|channel|>" in source else [])})
        self.controls = [marker for marker in markers if controls or marker in ENDS]
        self.words = [word for word in WORDS if not any(control in word for control in self.controls)]
        self.words += [marker for marker in markers if marker not in self.controls]

    def run(self, *cases):
        head = {"template": self.source, "controls": self.controls, "words": self.words}
        lines = "".join(json.dumps(line) + "\n" for line in (head, *({"messages": [QUESTION]} | c for c in cases)))
        done = subprocess.run([self.program], input=lines.encode(), capture_output=True, timeout=120, check=True)
        self.log = done.stderr.decode()
        answers = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(answers) == len(cases)
        for reading in (each for answer in answers for each in (answer, *answer.get("walks", []))):
            assert reading.get("steady", True), reading
        return answers

    def one(self, **case):
        (answer,) = self.run(case)
        assert "error" not in answer, answer
        return answer


def published(build_dir, test_data, name, controls=True):
    return Model(build_dir, (test_data / "templates" / f"{name}.jinja").read_text(encoding="utf-8"), controls)


def calls_of(reading):
    return [(name, json.loads(arguments)) for name, arguments in reading["calls"]]
