"""Projector files as they are published are read, and those that we would compute wrongly are refused."""

import re

import pytest
from gguf import GGMLQuantizationType as Type

from convert import Converted
from logits import QUANTIZED_BOUND, REFERENCE

CPU = ["--device", "none"]
Q8_EMBEDDING_BOUND = 3e-2  # rounding a matrix to 8 bits costs about 5e-3, and a row meets up to twenty in turn


@pytest.mark.parametrize("name", ["gemma3", "qwen25vl", "qwen3vl"])
def test_a_projector_in_q8_0(driver, example, tmp_path, name):
    made = example(name)
    projector = made.pair.projector_draft().write(tmp_path / "mmproj.gguf", Type.Q8_0)
    assert projector.stat().st_size < 0.8 * made.pair.projector.stat().st_size
    made.check(driver, CPU, projector, bounds=(Q8_EMBEDDING_BOUND, QUANTIZED_BOUND))


def swapped(name: str) -> str:
    return name.replace("ffn_up", "ffn_down") if "ffn_up" in name else name.replace("ffn_down", "ffn_up")


@pytest.mark.parametrize("name", ["smolvlm", "gemma3", "qwen2vl"])
def test_the_first_files_swap_the_names_of_up_and_down(driver, example, tmp_path, name):
    file = example(name).pair.projector_draft()
    file.tensors = {swapped(key): values for key, values in file.tensors.items()}
    if name == "qwen2vl":
        file.settings |= {"vision.feed_forward_length": 0, "use_gelu": False, "has_qwen2vl_merger": True}
    example(name).check(driver, CPU, file.write(tmp_path / "mmproj.gguf"))


def narrow(file: Converted) -> None:
    file.settings["vision.projection_dim"] = 128
    file.tensors["mm.model.fc.weight"] = file.tensors["mm.model.fc.weight"][:128]


# By the pattern of the message: the language model, the projector, and an edit of that.
FAULTS = {
    "128.*256|256.*128": ("smolvlm", "smolvlm", narrow),
    "pixtral": ("smolvlm", "smolvlm", lambda file: file.settings.update(projector_type="pixtral")),
    "v.blk.1.attn_k.weight is missing": ("gemma3", "gemma3", lambda file: file.tensors.pop("v.blk.1.attn_k.weight")),
    "v.patch_embd.weight.1 is missing": ("qwen3vl", "qwen3vl", lambda file: file.tensors.pop("v.patch_embd.weight.1")),
    "qwen2.5vl_merger": ("smolvlm", "qwen25vl", None),
    "gemma3": ("qwen25vl", "gemma3", None),
    "deepstack": ("qwen35", "qwen3vl", None),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_projector_is_refused_by_file_and_cause(driver, example, tmp_path, cause):
    model, projector, edit = FAULTS[cause]
    file = example(projector).pair.projector_draft()
    if edit:
        edit(file)
    path = file.write(tmp_path / "mmproj.gguf")
    result = example(model).run(driver, REFERENCE, path)
    assert result.returncode == 1 and str(path) in result.stderr, result.stderr
    assert re.search(cause, result.stderr.replace(str(path), "")), result.stderr


def test_a_projector_in_place_of_the_model(driver, example):
    result = driver.run(example("smolvlm").pair.projector, REFERENCE)
    assert result.returncode == 1 and "--mmproj" in result.stderr, result.stderr
