"""`vkserve perplexity` agrees with llama-perplexity and with numpy, and each program reads the other's base."""

import json
import re
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from compare_logits import kl_divergences, log_softmax
from lavapipe import ROOT
from logits import FLOAT_BOUND, REFERENCE, Sequence
from make_model import Tensor
from tiny_gguf import SHAPE, Draft, draft

WINDOW, WINDOWS = 71, 3  # odd, and no multiple of a page; llama-perplexity wants 100 scored tokens
SCORED = WINDOWS * 35
HEADER_BYTES = 20
ROWS_START = HEADER_BYTES + 4 * WINDOW * WINDOWS
CUT = ["-c", WINDOW, "--chunks", WINDOWS]
CPU = ["--device", "none"]
TEXT = "<|im_end|> stays text. " + (ROOT / "bench/quality.txt").read_text(encoding="utf-8")[:600]

MODEL = draft()
MODELS = {
    "plain": MODEL,
    "bos": Draft(MODEL.metadata | {"tokenizer.ggml.add_bos_token": True}, MODEL.tensors),
    "worse": MODEL.set({"rope.freq_base": 1200.0}),
    "nan": MODEL.drop("output_norm.weight").add(Tensor("output_norm.weight", (SHAPE.width,), "f32", np.nan)),
    "other-vocabulary": draft(shape=replace(SHAPE, vocab=516)),
}


class Lab:
    """The models, the text and the reference's base of the plain model."""

    def __init__(self, vkserve: Path, llama_cpp: Path, folder: Path):
        self.vkserve, self.peer_program = vkserve, llama_cpp / "llama-perplexity"
        self.models = {name: model.write(folder / f"{name}.gguf") for name, model in MODELS.items()}
        self.text, self.base = folder / "text.txt", folder / "reference.base"
        self.text.write_text(TEXT, encoding="utf-8")
        self.report(*REFERENCE, "-f", self.text, *CUT, "--save-base", self.base)

    def run(self, *flags, model="plain") -> subprocess.CompletedProcess:
        command = [self.vkserve, "perplexity", "-m", self.models[model], *map(str, flags)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    def report(self, *flags, model="plain") -> dict:
        result = self.run(*flags, "--json", model=model)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def refusal(self, *flags, model="plain", status=1) -> str:
        result = self.run(*CPU, *flags, model=model)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        return result.stderr

    def peer(self, *flags, model="plain") -> str:
        exact = f"--device none -t 1 -fa off -ctk f32 -ctv f32 -b {WINDOW} --no-warmup".split()
        command = [self.peer_program, "-m", self.models[model], *exact, *map(str, flags)]
        for _ in range(8):  # on a busy machine it can exit before it has printed its last lines
            output = subprocess.check_output(command, stderr=subprocess.STDOUT, timeout=60).decode(errors="replace")
            if "Final estimate" in output or "Same top p:" in output:
                break
        return output


@pytest.fixture(scope="module")
def lab(vkserve, llama_cpp, tmp_path_factory) -> Lab:
    return Lab(vkserve, llama_cpp, tmp_path_factory.mktemp("perplexity"))


def figures(label: str, output: str) -> list[float]:
    """The one or two numbers that follow a label."""
    match = re.search(rf"{label}[ :=]+([-\d.e+]+)(?: (?:\+/-|\+-|±) +([\d.e+-]+))?", output)
    assert match, output
    return [float(number) for number in match.groups() if number]


@pytest.mark.parametrize("model", ["plain", "bos"])
def test_perplexity_and_base_are_the_peers(lab, tmp_path, model):
    ours, theirs = tmp_path / "ours.base", tmp_path / "theirs.base"
    flags = ["-f", lab.text, *CUT, "--kl-divergence-base"]
    mean, error = figures("Final estimate: PPL", lab.peer(*flags, theirs, model=model))
    report = lab.report(*CPU, *flags, ours, model=model)
    assert report["perplexity"] == pytest.approx({"mean": mean, "standard_error": error}, rel=1e-3)
    assert (report["windows"], report["scored_tokens"]) == (WINDOWS, SCORED)
    assert ours.read_bytes()[:ROWS_START] == theirs.read_bytes()[:ROWS_START]
    assert ours.stat().st_size == theirs.stat().st_size
    compared = lab.report(*CPU, "--kl-divergence", "--kl-divergence-base", theirs, model=model)
    assert abs(compared["kl_divergence"]["mean"]) < FLOAT_BOUND


def test_a_worse_model_diverges_by_what_the_peer_says(lab):
    theirs = lab.peer("-c", WINDOW, "--kl-divergence", "--kl-divergence-base", lab.base, model="worse")
    ours = lab.run(*CPU, "--kl-base", lab.base, model="worse").stdout
    assert figures("mean KL divergence", ours)[0] > 50 * FLOAT_BOUND
    labels = {
        "mean KL divergence": "Mean +KLD",
        "99th percentile": r"99\.0% +KLD",
        "largest": "Maximum KLD",
        "same top token": "Same top p",
        "base's perplexity": r"Mean PPL\(base\)",
    }
    for our_label, their_label in labels.items():
        assert figures(our_label, ours)[0] == pytest.approx(figures(their_label, theirs)[0], rel=0.02), our_label


def test_the_figures_are_those_of_uncoded_logits(lab, driver):
    tokens = np.fromfile(lab.base, "<i4", WINDOW * WINDOWS, offset=HEADER_BYTES).reshape(WINDOWS, WINDOW)
    halves = [Sequence(window[: WINDOW // 2 + 1], window[WINDOW // 2 + 1 : -1]) for window in tokens.tolist()]
    base, worse = (driver.logits(lab.models[name], CPU, halves) for name in ("plain", "worse"))
    divergences = kl_divergences(base, worse)
    losses = -log_softmax(worse)[np.arange(SCORED), tokens[:, WINDOW // 2 + 1 :].ravel()]

    report = lab.report(*CPU, "--kl-base", lab.base, "-f", lab.text, model="worse")
    assert report["perplexity"]["mean"] == pytest.approx(np.exp(losses.mean()), rel=1e-4)
    kl = report["kl_divergence"]
    assert [kl["mean"], kl["standard_error"]] == pytest.approx(
        [divergences.mean(), divergences.std(ddof=1) / SCORED**0.5], abs=1e-5
    )
    assert [kl["p99"], kl["max"]] == pytest.approx(np.percentile(divergences, [99, 100]), abs=1e-4)
    assert report["same_top_token"] == pytest.approx(np.mean(base.argmax(axis=1) == worse.argmax(axis=1)))


@pytest.mark.parametrize(("flags", "step_tokens"), [("", 80), ("-b 7 -np 2", 7), ("-ub 1 -np 3", 3)])
def test_the_reference_differs_from_its_base_only_by_the_coding(lab, tmp_path, flags, step_tokens):
    again = tmp_path / "again.base"
    report = lab.report(*REFERENCE, "--kl-base", lab.base, "--save-base", again, *flags.split())
    assert report["step_tokens"] == step_tokens
    assert abs(report["kl_divergence"]["mean"]) < 5e-6 and report["same_top_token"] == 1
    first, second = (np.fromfile(path, "<u2", offset=ROWS_START).reshape(SCORED, -1) for path in (lab.base, again))
    assert np.abs(first[:, 4:].astype(int) - second[:, 4:]).max() <= 1  # decoding fuses the last norm, and rounds less


def test_a_device_stays_near_the_reference(lab, device):
    # Three steps of 23 rows, of which the second is scored in part, and one of a single row.
    report = lab.report(*device, "--kl-base", lab.base, "--chunks", 1, "-ub", 23)
    assert report["scored_tokens"] == SCORED // WINDOWS
    assert abs(report["kl_divergence"]["mean"]) < FLOAT_BOUND


def test_a_base_is_never_replaced_nor_left_half_written(lab, tmp_path):
    before = lab.base.read_bytes()
    for flag in ("--save-base", "--kl-divergence-base", "--save-all-logits"):
        assert "the file exists" in lab.refusal("-f", lab.text, *CUT, flag, lab.base, model="worse")
    assert lab.base.read_bytes() == before
    saving = ["-f", lab.text, *CUT, "--save-base", tmp_path / "new"]
    assert "position 35 of window 1 are not finite" in lab.refusal(*saving, model="nan")
    assert list(tmp_path.iterdir()) == []
    assert "cannot write it" in lab.refusal("-f", lab.text, *CUT, "--save-base", tmp_path / "absent/new")


def patched(offset: int, form: str, value):
    return lambda data: data[:offset] + struct.pack(form, value) + data[offset + struct.calcsize(form) :]


DAMAGE = {
    "empty": (lambda data: b"", "not a base"),
    "unfinished": (patched(0, "8s", b""), "did not finish"),
    "truncated": (lambda data: data[:-1], "cut short"),
    "extended": (lambda data: data + b"\0", "cut short or damaged"),
    "no-window": (patched(8, "<i", 0), "windows of 0 tokens"),
    "huge-window": (patched(8, "<i", -1), "cut short"),
    "huge-count": (patched(16, "<i", -1), "cut short"),
    "token": (patched(HEADER_BYTES + 4, "<i", SHAPE.vocab), "token 1 is outside"),
    "nan": (patched(ROWS_START, "<f", np.nan), "row 0 add up to"),
    "shifted": (patched(ROWS_START + 4, "<f", -40), "row 0 add up to"),
    "zeroed": (lambda data: data[:-3000] + bytes(3000), "add up to"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_base_is_refused(lab, tmp_path, name):
    damage, cause = DAMAGE[name]
    path = tmp_path / "damaged.base"
    path.write_bytes(damage(lab.base.read_bytes()))
    assert re.search(f"damaged.base: .*{cause}", lab.refusal("--kl-base", path))


def test_a_base_of_something_else_is_refused(lab, tmp_path):
    base, other = ["--kl-base", lab.base], tmp_path / "other.txt"
    assert "vocabulary of 515 tokens, but the model has one of 516" in lab.refusal(*base, model="other-vocabulary")
    assert f"windows of {WINDOW} tokens, but -c asks for 64" in lab.refusal(*base, "-c", 64)
    for text in (TEXT.replace("ferry", "yacht"), TEXT[:50]):
        other.write_text(text, encoding="utf-8")
        assert "another text or tokenizer" in lab.refusal(*base, "-f", other)


def test_bad_texts_and_flags_are_refused(lab, tmp_path):
    path = tmp_path / "bad.txt"
    assert "bad.txt: cannot open it" in lab.refusal("-f", path)
    for content, cause in {b"": "has 0 tokens", b"1 2 3\n": "has 5 tokens", b"ab\xff": "is not valid UTF-8"}.items():
        path.write_bytes(content)
        assert f"bad.txt: the text {cause}" in lab.refusal("-f", path)
    text = ["-f", lab.text]
    for window in (2, 32769):
        assert f"context of 32768, not {window}" in lab.refusal(*text, "-c", window)
    assert "window (-c) of 32768" in lab.refusal(*text, "-c", 0)
    assert "only 3 windows" in lab.refusal(*text, *CUT, "-np", 4)
    assert "-f PATH" in lab.refusal(status=2)
    assert "takes a path" in lab.refusal(*text, "--kl-base", "", status=2)
    assert "needs --kl-divergence-base" in lab.refusal(*text, "--kl-divergence", status=2)
    assert "another flag" in lab.refusal(*text, "--save-base", path, "--kl-divergence-base", path, status=2)


def test_the_quality_script_passes_our_kernels_and_fails_worse_ones(lab, llama_cpp, build_dir, tmp_path):
    def judge(build: Path) -> tuple[int, dict]:
        flags = [*CUT, "--devices", "none", "--steps", "2x8", "--reuse-peer", "--json", tmp_path / "result.json"]
        places = ["--text", lab.text, "--work", tmp_path, "--peer", llama_cpp, "--build", build]
        command = [sys.executable, ROOT / "bench/quality.py", lab.models["plain"], *places, *map(str, flags)]
        status = subprocess.run(command, timeout=120).returncode
        (result,) = json.loads((tmp_path / "result.json").read_text())["results"]
        return status, result

    status, result = judge(build_dir)
    assert (status, result["met"], result["vkserve"]["tokens"]) == (0, True, SCORED)
    assert result["limit"] == pytest.approx(1.2 * max(result["peer"]["mean"], 0) + 1e-4)

    worse = tmp_path / "vkserve"  # the last -m counts
    worse.write_text(f'#!/bin/sh\nexec "{lab.vkserve}" "$@" -m "{lab.models["worse"]}"\n')
    worse.chmod(0o755)
    status, result = judge(tmp_path)
    assert (status, result["met"]) == (1, False) and result["vkserve"]["mean"] > result["limit"]
