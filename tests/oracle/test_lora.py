"""GGUF adapters give the logits of merged weights in transformers, and llama.cpp's for the same files."""

import copy
import functools
import hashlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import tiny_folder
from compare_logits import kl_divergences
from convert import Converted, convert
from convert_settings import head_size
from convert_tensors import gguf_name, pair_neighbours
from families import forward
from logits import FLOAT_BOUND, SEQUENCES, assert_close
from servers import EXACT_CACHE, complete, identity, logprobs, serve
from tiny_families import COMMON, randomise


@dataclass(frozen=True)
class Adapter:
    projections: str
    rank: int
    alpha: float

    def factors(self, model) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
        """A and B for each adapted weight, exact in fp16."""
        torch.manual_seed(self.rank)
        endings = tuple(f".{projection}_proj.weight" for projection in self.projections.split())

        def draw(rows: int, columns: int) -> torch.Tensor:
            return (torch.randn(rows, columns) * 0.5 * columns**-0.5).half().float()

        return {
            name: (draw(self.rank, weight.shape[1]), draw(weight.shape[0], self.rank))
            for name, weight in model.named_parameters()
            if name.endswith(endings)
        }

    def merge(self, model, scale: float) -> None:
        for name, (a, b) in self.factors(model).items():
            model.get_parameter(name).add_(b @ a, alpha=scale * self.alpha / self.rank)

    def write(self, model, path: Path) -> Path:
        tensors = {}
        for name, (a, b) in self.factors(model).items():
            stored, turned = gguf_name(model.config, name), "q_proj" in name or "k_proj" in name
            tensors[f"{stored}.lora_a"] = a
            tensors[f"{stored}.lora_b"] = pair_neighbours(b, head_size(model.config)) if turned else b
        metadata = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": self.alpha}
        return Converted("llama", {}, metadata, tensors).write(path)


ADAPTERS = {
    "everywhere": Adapter("q k v o gate up down", rank=8, alpha=16.0),
    # It adapts some but not all of the projections that run as one product.
    "partial": Adapter("q v up", rank=4, alpha=6.0),
}
# Each adapter's scale. None leaves it to the default of one.
CASES = {
    "plain": {"everywhere": None},
    "scaled": {"partial": 0.5},
    "two": {"partial": None, "everywhere": -0.75},
    "two-scaled": {"everywhere": 0.25, "partial": 1.5},
}


@dataclass(frozen=True)
class Case:
    flags: list[str]
    merged: np.ndarray
    peer: np.ndarray


def logits_of(model) -> np.ndarray:
    return np.concatenate([forward(model, sequence.tokens)[sequence.positions] for sequence in SEQUENCES])


@pytest.fixture(scope="module")
def base():
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", **copy.deepcopy(COMMON)))
    randomise(model.eval().requires_grad_(False))
    return model


@pytest.fixture(scope="module")
def base_file(base, tmp_path_factory) -> Path:
    return convert(base).write(tmp_path_factory.mktemp("lora") / "base.gguf")


@pytest.fixture(scope="module")
def case(base, base_file, llama_cpp):
    files = {name: adapter.write(base, base_file.with_stem(name)) for name, adapter in ADAPTERS.items()}

    @functools.cache
    def ask(name: str) -> Case:
        model, flags, scaled = copy.deepcopy(base), [], []
        for adapter, scale in CASES[name].items():
            flags += (
                ["--lora", str(files[adapter])] if scale is None else ["--lora-scaled", f"{files[adapter]}:{scale}"]
            )
            scale = 1.0 if scale is None else scale
            ADAPTERS[adapter].merge(model, scale)
            scaled.append(f"{files[adapter]}:{scale}")
        with serve(llama_cpp / "llama-server", base_file, f"{EXACT_CACHE} --lora-scaled {','.join(scaled)}") as url:
            return Case(flags, logits_of(model), logprobs(url, SEQUENCES, model.config.vocab_size))

    return ask


@pytest.mark.parametrize("name", CASES)
def test_the_oracles_agree_and_the_adapters_matter(base, case, name):
    assert_close(case(name).merged, case(name).peer, FLOAT_BOUND)
    assert kl_divergences(case(name).merged, logits_of(base)).mean() > 100 * FLOAT_BOUND


def check(driver, model: Path, expected: Case, flags: list[str]) -> None:
    ours = driver.logits(model, [*flags, *expected.flags])
    assert_close(expected.merged, ours, FLOAT_BOUND)
    assert_close(expected.peer, ours, FLOAT_BOUND)


@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(driver, base_file, case, name):
    check(driver, base_file, case(name), ["--device", "none"])


@pytest.mark.parametrize(
    "flags",
    [[], ["-ub", "128"], ["-ngl", "2"], ["--check-results"]],
    ids=["small-steps", "one-step", "split", "checked"],
)
def test_on_vulkan(driver, base_file, case, flags):
    check(driver, base_file, case("two"), ["--device", "Vulkan0", *flags])


@pytest.mark.parametrize("flags", ["-sm row", "-ngl 1 --op-offload-min-batch 4"], ids=["rows", "streamed"])
def test_through_a_relay(driver, base_file, case, flags):
    check(driver, base_file, case("two"), ["--device", "Vulkan0,Vulkan0", *flags.split()])


def test_a_folder_takes_no_adapter(driver, base, case, tmp_path):
    """The folder's queries and keys are in transformers' order, and the adapter's are in GGUF's."""
    base.save_pretrained(tmp_path / "model")
    tiny_folder.write_byte_tokenizer(tmp_path / "model")
    result = driver.run(tmp_path / "model", ["--device", "none", *case("plain").flags])
    assert result.returncode == 1 and "an adapter needs a model in GGUF" in result.stderr


LORA = {"general.type": "adapter", "adapter.type": "lora"}
WIDTH = COMMON["hidden_size"]


def pair(name: str, rows: int, columns: int = WIDTH) -> dict[str, torch.Tensor]:
    return {f"{name}.weight.lora_a": torch.ones(4, columns), f"{name}.weight.lora_b": torch.ones(rows, 4)}


FAULTS = {
    "this is not a LoRA adapter": Converted("llama", {}, {"general.type": "model"}, {}),
    'the adapter is for "qwen3", but the model is a llama': Converted("qwen3", {}, LORA, {}),
    '"token_embd.weight.lora_a" cannot be applied': Converted("llama", {}, LORA, pair("token_embd", 515)),
    '"blk.9.attn_q.weight.lora_a" cannot be applied': Converted("llama", {}, LORA, pair("blk.9.attn_q", WIDTH)),
    "blk.0.attn_q.weight.lora_b is 32 x 4": Converted("llama", {}, LORA, pair("blk.0.attn_q", 32)),
    "blk.0.attn_q.weight.lora_a is 4 x 32": Converted("llama", {}, LORA, pair("blk.0.attn_q", WIDTH, 32)),
    "invocation_tokens is not supported": Converted("llama", {}, LORA | {"adapter.alora.invocation_tokens": [1]}, {}),
    "scale is not finite": Converted("llama", {}, LORA | {"adapter.lora.alpha": float("inf")}, {}),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_an_adapter_that_does_not_fit_is_refused(driver, base_file, tmp_path, cause):
    adapter = FAULTS[cause].write(tmp_path / "adapter.gguf")
    result = driver.run(base_file, ["--device", "none", "--lora", str(adapter)])
    assert result.returncode == 1 and result.stderr.startswith(f"error: {adapter}") and cause in result.stderr


def test_an_adapter_of_a_matrix_that_is_not_used_changes_nothing(driver, family, tmp_path):
    adapter = Converted("gemma4", {}, LORA, pair("blk.3.attn_k", 256)).write(tmp_path / "adapter.gguf")
    plain = driver.logits(family("gemma4-e2b").path, ["--device", "none"])
    assert (driver.logits(family("gemma4-e2b").path, ["--device", "none", "--lora", str(adapter)]) == plain).all()


def test_an_adapter_that_is_to_start_turned_off_is_refused(vkserve, base_file):
    command = [vkserve, "-m", base_file, "--lora", "a.gguf", "--lora-init-without-apply"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "could never be turned on" in result.stderr


def test_the_server_takes_lists_and_a_report_names_them(vkserve, base_file, case, tmp_path):
    adapters = ",".join(case("two-scaled").flags[1::2])
    with serve(vkserve, base_file, f"--lora-scaled {adapters}") as url:
        by_id, _ = complete(url, SEQUENCES[0].prompt, 5, cache=False)
    expected = torch.tensor(case("two-scaled").merged[0]).log_softmax(0)
    assert np.abs(expected[list(by_id)].numpy() - list(by_id.values())).max() < 0.02

    facts = identity(vkserve, base_file, f"--device none --lora-scaled {adapters}", tmp_path)
    first = hashlib.sha256(base_file.with_stem("everywhere").read_bytes()).hexdigest()
    assert facts["setting.lora"].startswith(f"{first}:0.25,") and facts["setting.lora"].endswith(":1.5")
