"""With --deterministic, no bit of a row's logits depends on the steps that led to it."""

import numpy as np
import pytest

from logits import FLOAT_BOUND, REFERENCE, SEQUENCES, STEP_TOKENS, Sequence, assert_close
from tiny_gguf import draft

# Past the first segment of every attention kernel, which has 128 positions in the baseline.
TOKENS = np.random.default_rng(0).integers(0, 256, 134).tolist()
COMPARED = 4  # the last rows

VULKAN = ["--device", "Vulkan0"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The second layer's cache takes all that the first computes. Lavapipe sums 1,280 columns in several parts."""
    return draft(ffn=1280).write(tmp_path_factory.mktemp("determinism") / "model.gguf")


def alone(driver, model, flags):
    """The compared rows are decoded, after a prompt in even chunks."""
    prompt = len(TOKENS) - COMPARED + 1
    return driver.logits(model, [*flags, "-t", "1"], [Sequence(TOKENS[:prompt], TOKENS[prompt:])])


def in_company(driver, model, flags):
    """The same rows, from two sequences that share their steps with a third. They decode what was prefilled and prefill
    what was decoded, so a row reads a cache that was written in another way, as a cached prefix may have been."""
    decoded, prefilled = Sequence(TOKENS[:110], TOKENS[110:]), Sequence(TOKENS[:-1], [TOKENS[-1]])
    rows = driver.logits(model, [*flags, "-t", "3", "-ub", str(STEP_TOKENS + 5)], [decoded, SEQUENCES[0], prefilled])
    return np.concatenate([rows[: len(decoded.positions)][-COMPARED:-2], rows[-2:]])


def assert_same_bits(driver, model, flags):
    rows = alone(driver, model, [*flags, "--deterministic"])
    assert rows.tobytes() == in_company(driver, model, [*flags, "--deterministic"]).tobytes()
    return rows


def test_every_executor_is_invariant_and_right(driver, model, device):
    assert_close(alone(driver, model, REFERENCE), assert_same_bits(driver, model, device), FLOAT_BOUND)


@pytest.mark.parametrize(
    "flags",
    [
        [*VULKAN, "-ngl", "2", "-ctk", "q8_0", "-ctv", "q4_0"],
        [*VULKAN, "--device-profile", "baseline", "-fa", "off"],
    ],
    ids=["split-and-quantized-cache", "unfused"],
)
def test_other_settings_are_invariant(driver, model, flags):
    assert_same_bits(driver, model, flags)


@pytest.mark.parametrize("flags", [["--device", "none"], VULKAN], ids=["cpu", "vulkan"])
def test_without_the_flag_only_the_same_steps_repeat(driver, model, flags):
    rows = alone(driver, model, flags).tobytes()
    assert rows == alone(driver, model, flags).tobytes()
    assert rows != in_company(driver, model, flags).tobytes()
