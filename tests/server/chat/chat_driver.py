"""Runs cases through build/drive_chat; tests/drivers/chat.cpp describes them."""

import functools
import json
import subprocess


def drive(build_dir, cases, *arguments):
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    done = subprocess.run(
        [build_dir / "drive_chat", *arguments], input=lines.encode(), capture_output=True, timeout=120, check=True
    )
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(answers) == len(cases)
    return answers


@functools.cache
def reference(source):
    """The template as transformers compiles it, but for two things that we allow and some published templates need:
    changing lists and dicts, and the filter from_json."""
    from jinja2.sandbox import SandboxedEnvironment
    from transformers.utils.chat_template_utils import _compile_jinja_template

    environment = _compile_jinja_template("").environment.overlay()
    environment.is_safe_attribute = SandboxedEnvironment().is_safe_attribute
    environment.filters = environment.filters | {"from_json": json.loads}
    return environment.from_string(source)
