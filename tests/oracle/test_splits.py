"""Any placement must give the logits of one device. The two lavapipes get the best kernels and the baseline ones."""

import numpy as np
import pytest

import lavapipe
from logits import FLOAT_BOUND, Driver, Sequence, assert_close
from tiny_gguf import draft, with_biases

LAYERS = 4
BOTH = "--device Vulkan0,Vulkan1 --device-profile native,baseline"
MODELS = {
    "tied-with-biases": lambda: with_biases(draft(layers=LAYERS).drop("output.weight")),
    "quantized": lambda: draft("q8_0", layers=LAYERS),
}


@pytest.fixture(autouse=True)
def two_lavapipes(monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", lavapipe.twice()["VK_DRIVER_FILES"])


@pytest.fixture(scope="module")
def models(build_dir, tmp_path_factory):
    """The path of each, and its logits on one device."""
    folder = tmp_path_factory.mktemp("splits")
    driver = Driver(build_dir / "drive_logits", folder / "logits.f32")
    paths = {name: make().write(folder / f"{name}.gguf") for name, make in MODELS.items()}
    return {name: (path, driver.logits(path, ["--device", "Vulkan0"])) for name, path in paths.items()}


def check(driver, models, name, flags):
    path, expected = models[name]
    assert_close(expected, driver.logits(path, flags.split()), FLOAT_BOUND)


@pytest.mark.parametrize("gpu_layers", range(LAYERS + 2))
@pytest.mark.parametrize("mode", ["layer", "row"])
def test_every_count_of_layers(driver, models, mode, gpu_layers):
    check(driver, models, "tied-with-biases", f"{BOTH} -sm {mode} -ngl {gpu_layers}")


@pytest.mark.parametrize(
    "flags",
    [
        "-ts 3,1",
        "-ts 1,3",
        "-ts 0,1",
        "-sm none -mg 1 -ngl 3",
        "-sm row -ts 3,1 -mg 1",
        "-sm row -ts 0,1",
        "-sm row -ts 1,40 -ngl 3 --op-offload-min-batch 4",
        "--device Vulkan0,Vulkan1,Vulkan0 --device-profile native,baseline,native",
        "--device Vulkan0,Vulkan1,Vulkan0 --device-profile native,baseline,native -sm row -mg 2",
    ],
)
def test_proportions_and_main_gpus(driver, models, flags):
    check(driver, models, "quantized", f"{BOTH} {flags}")


def test_weights_that_stream_through_the_gpu(driver, models):
    check(driver, models, "tied-with-biases", "--device Vulkan0 -ngl 2 --op-offload-min-batch 4")


def test_a_long_prompt_in_micro_batches(driver, models):
    tokens = np.random.default_rng(0).integers(0, 256, 522).tolist()
    sequences, (path, _) = [Sequence(tokens[:520], tokens[520:])], models["quantized"]
    expected = driver.logits(path, ["--device", "reference", "-ub", "520"], sequences)
    assert_close(expected, driver.logits(path, f"{BOTH} -ub 520".split(), sequences), FLOAT_BOUND)
