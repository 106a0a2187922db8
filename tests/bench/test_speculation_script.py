"""bench/speculation.py, on tiny models: its counts, and never its times."""

import json
import re
import subprocess
import sys

from racing import ROOT


def test_answers_are_recorded_and_replayed(build_dir, tmp_path):
    answers, model = tmp_path / "answers.json", tmp_path / "tiny.gguf"
    subprocess.run([sys.executable, ROOT / "tools/make_model.py", "tiny", "f16", model], check=True)

    def run(action, *flags):
        common = [answers, "--build", build_dir, "--work", tmp_path, "--device", "none", "--tokens", "16"]
        command = [sys.executable, ROOT / "bench/speculation.py", action, *common, *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "| Copy and edit | 48 | 100% |" in run("record", "--model", model, "--draft", model)
    assert all(each["guesses"] == each["answer"] for each in json.loads(answers.read_text())["New text"])
    tables = run("replay", "--tiny", "--predictor", "--clients", "2")
    assert len(re.findall(r"^\| Computed \| [137] \|", tables, re.MULTILINE)) == 6
    assert len(re.findall(r"^\| Short copies \| 2 \| .* \| 0 of \d+ \|$", tables, re.MULTILINE)) == 1
