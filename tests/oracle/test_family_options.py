"""The newer families keep transformers' logits under the options that change how a step runs."""

import json
import subprocess

import numpy as np
import pytest
import torch

import families
import tiny_families
from logits import FLOAT_BOUND, QUANTIZED_BOUND, Sequence, assert_close
from servers import identity

TWICE = "--device Vulkan0,Vulkan0"


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("qwen35moe", f"{TWICE} -sm row"),
        ("gemma4-e2b", f"{TWICE} -sm row"),
        ("gemma4-e2b", f"{TWICE} -ts 1,5"),
        ("gemma4-e2b", "--device Vulkan0 -ngl 1 --op-offload-min-batch 4"),
        ("qwen35moe", "--device Vulkan0 -ngl 3 --op-offload-min-batch 4 --cpu-moe"),
        ("gpt-oss", f"{TWICE} --cpu-moe"),
        ("gpt-oss", "--device Vulkan0 -fa off"),
        ("gemma4-moe", "--device Vulkan0 --n-cpu-moe 1 --check-results"),
        ("qwen35moe", "--device none --check-results"),
    ],
)
def test_placements_and_checks(driver, family, name, flags):
    made = family(name)
    assert_close(made.logits, driver.logits(made.path, flags.split(), made.sequences), FLOAT_BOUND)


@pytest.mark.parametrize("name", ["qwen35", "gemma4-e2b", "mistral3"])
def test_a_quantized_cache(driver, family, name):
    made = family(name)
    ours = driver.logits(made.path, ["--device", "none", "-ctk", "q8_0", "-ctv", "q8_0"], made.sequences)
    assert_close(made.logits, ours, QUANTIZED_BOUND)


@pytest.mark.parametrize("name", ["qwen35", "gemma4-e2b"])
def test_a_long_prompt_in_micro_batches(driver, family, name):
    made = family(name)
    sequences = [families.draw_sequence(made.model, length, 1, margin=0) for length in (300, 290)]
    expected = np.concatenate([families.forward(made.model, s.tokens)[s.positions] for s in sequences])
    flags = ["--device", "Vulkan0", "-ngl", "1" if name == "gemma4-e2b" else "2", "--no-op-offload", "-ub", "600"]
    assert_close(expected, driver.logits(made.path, flags, sequences), FLOAT_BOUND)


UNLIKE_THE_PEER = {
    "gpt-oss": {
        "rope_parameters": tiny_families.GPT_OSS["rope_parameters"] | {"original_max_position_embeddings": 280}
    },
    "phi3-long": {"sliding_window": tiny_families.WINDOW},
}


@pytest.mark.parametrize("name", UNLIKE_THE_PEER)
def test_transformers_decides_where_llama_cpp_differs(driver, monkeypatch, tmp_path, name):
    """llama.cpp rounds the ends of gpt-oss's YaRN ramp, and ignores Phi-3's window."""
    monkeypatch.setitem(tiny_families.FAMILIES, name, tiny_families.FAMILIES[name] | UNLIKE_THE_PEER[name])
    made = families.make(name, tmp_path)
    assert_close(made.logits, driver.logits(made.path, ["--device", "none"], made.sequences), FLOAT_BOUND)


def plan(vkserve, model, *flags) -> subprocess.CompletedProcess:
    command = [vkserve, "-m", model, "--device", "Vulkan0", "--dry-run", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)


@pytest.mark.parametrize(
    ("flags", "layers"),
    [
        ("--cpu-moe", 4),
        ("-ncmoe 3", 3),
        ("-ncmoe 99", 4),
        ("-ot exps=CPU", 4),
        (r"-ot blk\.[13]\.ffn_.*_exps\.=CPU", 2),
        (r"-ot blk\.2\.ffn_up=CPU,blk\.3\.=CPU -ncmoe 1", 3),
    ],
)
def test_the_flags_that_keep_experts_on_the_host(vkserve, family, flags, layers):
    assert f"CPU runs the experts of {layers} layers" in plan(vkserve, family("qwen35moe").path, *flags.split()).stdout


@pytest.mark.parametrize("rule", ["attn_q=CPU", "exps=Vulkan1", "(exps=CPU", "exps"])
def test_a_rule_that_moves_no_expert_is_named(vkserve, family, rule):
    result = plan(vkserve, family("qwen35moe").path, "-ot", rule)
    assert "experts" not in result.stdout and f"has no effect for '{rule}'" in result.stderr


def test_a_report_knows_where_the_experts_are_and_how_windows_are_kept(vkserve, family, tmp_path):
    facts = identity(vkserve, family("gpt-oss").path, "--device Vulkan0 -np 1 -ub 8 -ncmoe 1 --swa-full", tmp_path)
    assert "CPU: experts of layers 0" in facts["placement"] and facts["setting.swa-full"] == "true"


@pytest.mark.parametrize(
    ("name", "flags", "warning"),
    [
        ("gemma3", "-ot ffn_.*=CPU", "the model has no experts"),
        ("gpt-oss", "--cpu-moe -sm row", "keeps the experts on the main GPU"),
        ("gemma4-e2b", "-ngl 3", "unless -ngl is at least 5"),
    ],
)
def test_a_placement_that_cannot_be_had_is_named(vkserve, family, name, flags, warning):
    assert warning in plan(vkserve, family(name).path, *flags.split()).stderr


def test_checking_results_forgives_a_gate_whose_logit_is_near_zero(driver, family):
    long = Sequence(np.random.default_rng(0).integers(33, 127, 200).tolist(), [])
    result = driver.run(family("qwen35moe").path, ["--device", "Vulkan0", "-ub", "200", "--check-results"], [long])
    assert result.returncode == 0, result.stderr


def test_perplexity_takes_one_state_for_each_window(vkserve, family, tmp_path):
    made, text = family("qwen35"), tmp_path / "text.txt"
    tokens = np.random.default_rng(0).integers(ord("0"), ord("9"), (4, 64))  # which the tokenizer leaves apart
    text.write_text("".join(map(chr, tokens.flat)))
    flags = "-c 64 -np 2 -ub 48 --device none --json"
    command = [vkserve, "perplexity", "-m", made.path, "-f", text, *flags.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert " 2 recurrent states" in result.stderr
    logits = torch.tensor(np.concatenate([families.forward(made.model, window)[32:-1] for window in tokens.tolist()]))
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(tokens[:, 33:]).flatten()).exp().item()
    assert json.loads(result.stdout)["perplexity"]["mean"] == pytest.approx(expected, rel=2e-3)
