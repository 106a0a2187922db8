"""Speculation never changes an answer, from whatever source its drafts come."""

import itertools
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from convert import convert
from families import forward
from servers import LOOPBACK, fetch, identity, serve
from tiny_gguf import draft

# Among few tokens, matches are common and guesses are right by chance.
FEW = [97, 98, 99]
FAVOURED = [[token, 100] for token in FEW]
CROWD = "--deterministic -c 384 -np 4 -ub 40 --metrics"
FIXED = "--spec-fixed --spec-draft-n-max 3 --spec-ngram-simple-size-m 5"


def request_of(client: int, count: int = 60) -> dict:
    """They differ in being greedy, in penalties, in logprobs and in a grammar, and share a prefix."""
    prompt = list(range(40, 75)) + np.random.default_rng(client).choice(FEW, 9 + client).tolist()
    request = {"prompt": prompt, "n_predict": count, "seed": client, "ignore_eos": True, "return_tokens": True}
    request |= {"temperature": 0 if client % 2 else 3, "min_p": 0, "n_probs": 2 * (client % 4 == 1)}
    request |= {"frequency_penalty": 0.4, "repeat_last_n": 7} if client % 3 == 0 else {}
    return request | {
        "logit_bias": FAVOURED,
        "grammar": 'root ::= ("a" [bc] | "c" [a-c])+' if client % 3 == 1 else None,
    }


def answer_of(reply: dict) -> tuple:
    return reply["tokens"], reply.get("completion_probabilities")


def assert_unchanged(vkserve, model, flags, speculation, clients=6, count=60) -> list[dict]:
    requests = [request_of(client, count) for client in range(clients)]
    with serve(vkserve, model, f"{CROWD} {flags}") as url:
        plain = [fetch(f"{url}/completion", request) for request in requests]
    with serve(vkserve, model, f"{CROWD} {flags} {FIXED} {speculation}") as url, ThreadPoolExecutor(clients) as pool:
        drafted = list(pool.map(lambda request: fetch(f"{url}/completion", request), requests))
        metrics = LOOPBACK.open(f"{url}/metrics", timeout=60).read().decode()
        assert all(slot["speculative"] for slot in fetch(f"{url}/slots"))
    assert [answer_of(reply) for reply in drafted] == [answer_of(reply) for reply in plain]
    assert not any("draft_n" in reply["timings"] for reply in plain)
    timings = [reply["timings"] for reply in drafted]
    tried, accepted = (sum(each.get(name, 0) for each in timings) for name in ("draft_n", "draft_n_accepted"))
    assert 0 < accepted < tried and sum(each["draft_n_accepted"] for each in timings[1::3]) > 0  # under a grammar
    assert re.findall(r"^vkserve:draft_tokens\w+ (\d+)", metrics, re.MULTILINE) == [str(tried), str(accepted)]
    return timings


@pytest.mark.parametrize("name", ["qwen35moe", "gemma4-e2b", "gpt-oss"])
def test_copied_drafts_change_no_bit(vkserve, family, name):
    assert_unchanged(vkserve, family(name).path, "", "--spec-type ngram-simple")


@pytest.mark.parametrize(("name", "small"), [("gpt-oss", "qwen35"), ("qwen35", "gemma3")])
def test_a_draft_model_changes_no_bit(vkserve, family, name, small):
    assert_unchanged(vkserve, family(name).path, "", f"-md {family(small).path} --spec-default")


@pytest.mark.parametrize("name", ["qwen35", "gemma3"])
def test_a_model_agrees_with_itself_even_when_it_samples(vkserve, family, name):
    timings = assert_unchanged(vkserve, family(name).path, "", f"-md {family(name).path}")
    free = [each for client, each in enumerate(timings) if not request_of(client)["grammar"]]
    assert all(each["draft_n_accepted"] == each["draft_n"] > 30 for each in free)


def test_the_prediction_layer_changes_no_bit(vkserve, family):
    assert_unchanged(vkserve, family("qwen35moe").path, "", "--spec-type draft-mtp")


@pytest.mark.parametrize("flags", ["", "-ngl 1"], ids=["whole", "head"])
def test_drafts_change_no_bit_on_vulkan(vkserve, tmp_path, flags):
    model = draft().write(tmp_path / "model.gguf")
    small = draft(layers=1).write(tmp_path / "small.gguf")
    assert_unchanged(vkserve, model, f"--device Vulkan0 {flags}", f"-md {small} --spec-default", clients=3, count=16)


def chi_square_z(counts: Counter, chances: dict) -> float:
    """Pearson's statistic as a normal deviate, by Wilson and Hilferty. Rare outcomes count as one."""
    total = counts.total()
    common = [outcome for outcome, chance in chances.items() if chance * total >= 5]
    seen = np.array([counts[outcome] for outcome in common])
    expected = np.array([chances[outcome] * total for outcome in common])
    seen, expected = np.append(seen, total - seen.sum()), np.append(expected, max(total - expected.sum(), 1))
    freedom = len(common)
    statistic = ((seen - expected) ** 2 / expected).sum()
    return ((statistic / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / (2 / (9 * freedom)) ** 0.5


@pytest.mark.parametrize("source", ["copied", "computed"])
def test_samples_follow_the_distribution_that_transformers_gives(vkserve, family, source):
    model, prompt, length, temperature = family("qwen35"), [*FEW, 97, 97, 99, 98, 98, 97, 99, 99, 97, 98], 4, 2.0
    logits = {
        start: forward(model.model, prompt + list(start))[len(prompt) - 1 :, FEW]
        for start in itertools.product(FEW, repeat=length - 1)
    }

    def chances(favour: float = 0) -> dict:
        """With a favour, those of a server that lets the first token of FEW pass too often after the first draw."""
        result = {}
        for answer in itertools.product(FEW, repeat=length):
            scores = torch.tensor(logits[answer[:-1]]) / temperature
            scores[1:, 0] += favour
            rows = scores.softmax(dim=-1)
            result[answer] = float(np.prod([rows[i, FEW.index(token)] for i, token in enumerate(answer)]))
        return result

    request = {"prompt": prompt, "n_predict": length, "logit_bias": FAVOURED, "return_tokens": True}
    request |= {"temperature": temperature, "top_k": 0, "top_p": 1, "min_p": 0}
    flag = "--spec-default" if source == "copied" else f"-md {family('gemma3').path}"
    with serve(vkserve, model.path, f"-np 8 -c 512 {FIXED} {flag}") as url, ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda seed: fetch(f"{url}/completion", request | {"seed": seed}), range(1200)))
    assert sum(reply["timings"].get("draft_n_accepted", 0) for reply in replies) > 200
    counts = Counter(tuple(reply["tokens"]) for reply in replies)
    assert chi_square_z(counts, chances()) < 3.3  # which one run in 2,000 would exceed
    assert chi_square_z(counts, chances(favour=0.4)) > 3.3


def plan(vkserve, *flags) -> subprocess.CompletedProcess:
    done = subprocess.run([vkserve, "--dry-run", "-c", "256", *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("-md {folder}/missing.gguf", "the draft model is not used: .*missing.gguf"),
        ("-md {folder}/other.gguf", r"the draft model is not used: .*other.gguf: it lacks \d+ of the model's 515"),
        ("--spec-type draft-mtp", "draft-mtp has no effect: .* is not a Qwen3.5 file with a prediction layer"),
        ("--spec-type draft-simple", "draft-simple has no effect: name a draft model"),
        ("--spec-type none,draft-eagle3", "draft-eagle3 has no effect: the types here are"),
        ("-md {folder}/model.gguf -np 8 -ub 8", "the draft model is not used: .* no room for drafts"),
        ("--spec-default -np 8 -ub 8", "--spec-type has no effect, as .* no room"),
        ("-hfd owner/name --offline", "the draft model is not used: .*owner/name"),
    ],
)
def test_a_source_that_cannot_be_used_is_named_and_left_out(vkserve, tmp_path, flags, warning):
    model = draft().write(tmp_path / "model.gguf")
    draft(vocab=400).write(tmp_path / "other.gguf")
    done = plan(vkserve, "-m", model, "--device", "none", *flags.format(folder=tmp_path).split())
    assert re.search(warning, done.stderr) and "draft" not in done.stdout.replace(str(tmp_path), "")


def test_a_file_that_counts_a_prediction_layer_and_lacks_it_still_loads(vkserve, family, tmp_path):
    file = convert(family("qwen35").model)
    file.settings |= {"block_count": file.settings["block_count"] + 1, "nextn_predict_layers": 1}
    done = plan(vkserve, "-m", file.write(tmp_path / "model.gguf"), "--device", "none", "--spec-type", "draft-mtp")
    assert "draft-mtp has no effect" in done.stderr


def test_the_plan_has_the_draft_model_where_the_flags_say(vkserve, tmp_path):
    model = draft().write(tmp_path / "model.gguf")
    for flags, device in (([], "Vulkan0"), (["-ngld", "0"], "CPU"), (["-devd", "none"], "CPU")):
        lines = plan(vkserve, "-m", model, "-md", model, "--device", "Vulkan0", "-np", "2", *flags).stdout
        assert f"{device} runs the draft model" in lines and "up to 32 draft tokens in a step" in lines


def test_a_report_names_the_speculation(vkserve, tmp_path):
    model = draft().write(tmp_path / "model.gguf")
    plain = identity(vkserve, model, "--device none --spec-draft-n-max 4", tmp_path)
    facts = identity(vkserve, model, f"--device none --spec-draft-n-max 4 --spec-default -md {model}", tmp_path)
    assert not any("spec" in name for name in plain)
    assert (facts["setting.spec-type"], facts["setting.spec-draft-n-max"]) == ("ngram-simple,draft-simple", "4")
    assert facts["setting.spec-draft-model"] == facts["model"] and facts["placement"].endswith("CPU: drafts")
