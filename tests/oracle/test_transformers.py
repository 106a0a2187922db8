"""Models give the logits that transformers computes in fp32, which settles the mathematics."""

import functools
import json
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import tiny_folder
from compare_logits import kl_divergences
from logits import FLOAT_BOUND, REFERENCE, SEQUENCES, Sequence, assert_close
from tiny_gguf import draft

REAL_MODEL_BOUND = 1e-3

ORIGINAL = {"factor": 4.0, "original_max_position_embeddings": 128}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}
YARN = {"rope_type": "yarn", **ORIGINAL}
TUNED_YARN = {**YARN, "beta_fast": 8.0, "beta_slow": 2.0, "truncate": False, "attention_factor": 1.5}

# One of each architecture runs on every device, in the formats and shapes of the GGUF tests to share their shaders.
ARCHITECTURES = {
    "llama": {"model_type": "llama", "rope": LLAMA3, "attention_bias": True, "mlp_bias": True},
    "qwen2": {"model_type": "qwen2", "rope": YARN, "tie_word_embeddings": True, "dtype": torch.float16},
    "qwen3": {
        "model_type": "qwen3",
        "head_dim": 128,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "dtype": torch.float16,
        "shard_size": "1MB",
    },
}
# These differ only in what the host makes of the files.
VARIANTS = {
    "mistral": {"model_type": "mistral", "sliding_window": None, "dtype": torch.bfloat16},
    "heads-wider-than-the-model": {"model_type": "qwen3", "head_dim": 128},
    "tuned-yarn": {"model_type": "llama", "rope": TUNED_YARN},
    "yarn-with-mscale": {"model_type": "llama", "rope": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.5}},
    "linear": {"model_type": "llama", "rope": {"rope_type": "linear", "factor": 4.0}},
}
MODELS = ARCHITECTURES | VARIANTS


def logits_of(model, sequences=SEQUENCES) -> np.ndarray:
    with torch.no_grad():
        return np.concatenate([model(torch.tensor([s.tokens])).logits[0, s.positions.start :] for s in sequences])


def load(folder: Path):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """Gives a model's folder and transformers' logits for it."""

    @functools.cache
    def ask(name: str) -> tuple[Path, np.ndarray]:
        folder = tiny_folder.write(tmp_path_factory.mktemp(name), **MODELS[name])
        return folder, logits_of(load(folder))

    return ask


@pytest.mark.parametrize("name", MODELS)
def test_reference(driver, oracle, name):
    folder, expected = oracle(name)
    assert_close(expected, driver.logits(folder, REFERENCE), FLOAT_BOUND)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_device(driver, oracle, device, name):
    folder, expected = oracle(name)
    assert_close(expected, driver.logits(folder, device), FLOAT_BOUND)


@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_a_safetensors_file_stands_for_its_folder(driver, oracle, name):
    folder, expected = oracle(name)
    assert_close(expected, driver.logits(max(folder.glob("*.safetensors")), REFERENCE), FLOAT_BOUND)


def test_rope_settings_as_transformers_4_wrote_them(driver, tmp_path):
    folder = tiny_folder.write(tmp_path / "model", "llama")
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"]
    config |= {"rope_theta": 300.0, "rope_scaling": {"type": "yarn", **ORIGINAL}}
    (folder / "config.json").write_text(json.dumps(config))
    assert_close(logits_of(load(folder)), driver.logits(folder, REFERENCE), FLOAT_BOUND)


@pytest.fixture(scope="module")
def conversation(real_model) -> tuple[list[Sequence], np.ndarray]:
    tokenizer = AutoTokenizer.from_pretrained(real_model)
    prompt = tokenizer.encode("<|im_start|>user\nName a city in France.<|im_end|>\n<|im_start|>assistant\n")
    sequences = [Sequence(prompt, tokenizer.encode("One such city is"))]
    return sequences, logits_of(load(real_model), sequences)


def test_real_model(driver, real_model, conversation, device):
    sequences, expected = conversation
    assert_close(expected, driver.logits(real_model, device, sequences), REAL_MODEL_BOUND)


def load_gguf(path: Path):
    """A qwen2 file of tiny_gguf's, decoded by the gguf package."""
    config = AutoConfig.for_model("qwen2", **tiny_folder.SIZES, rope_parameters=tiny_folder.ROPE, rms_norm_eps=1e-5)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, config.num_hidden_layers)
    stored = {t.name: torch.tensor(gguf.dequantize(t.data, t.tensor_type)) for t in gguf.GGUFReader(path).tensors}
    model.load_state_dict({name: stored[names.get_name(name, (".weight", ".bias"))] for name in model.state_dict()})
    return model


# The matrix kernel decodes quantized weights in fp16, which costs about 2e-5 with these outliers.
OUTLIER_BOUNDS = {"f16": FLOAT_BOUND, "q4_k_m": 2e-4}


@pytest.fixture(scope="module", params=OUTLIER_BOUNDS)
def outlier_model(request, tmp_path_factory) -> tuple[Path, float]:
    path = tmp_path_factory.mktemp("outliers") / "model.gguf"
    return draft(request.param, arch="qwen2", outliers=True).write(path), OUTLIER_BOUNDS[request.param]


def test_outliers_reach_1e5_and_the_reference_handles_them(driver, outlier_model):
    path, _ = outlier_model
    model, peaks = load_gguf(path), []
    for layer in model.model.layers:
        layer.mlp.down_proj.register_forward_pre_hook(lambda _, inputs: peaks.append(inputs[0][0].abs().amax(dim=1)))
    assert_close(logits_of(model), driver.logits(path, REFERENCE), FLOAT_BOUND)

    layers = len(model.model.layers)
    for layer in range(layers):
        runs = list(zip(SEQUENCES, peaks[layer::layers], strict=True))
        assert max(by_position[: len(sequence.prompt)].max() for sequence, by_position in runs) > 1e5
        assert max(by_position[len(sequence.prompt) :].max() for sequence, by_position in runs) > 1e5


def test_saturating_the_outliers_would_be_noticed(outlier_model):
    path, bound = outlier_model
    model, largest_half = load_gguf(path), torch.finfo(torch.float16).max
    expected = logits_of(model)
    for layer in model.model.layers:
        layer.mlp.down_proj.register_forward_pre_hook(lambda _, inputs: inputs[0].clamp(-largest_half, largest_half))
    assert kl_divergences(expected, logits_of(model)).mean() > 100 * bound


def test_outliers(driver, outlier_model, device):
    path, bound = outlier_model
    assert_close(driver.logits(path, REFERENCE), driver.logits(path, device), bound)
