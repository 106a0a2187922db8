#!/usr/bin/env python3
"""Run a command with lavapipe as the only Vulkan driver and with validation on: tests/lavapipe.py COMMAND..."""

import json
import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TEST_PREFIX = (ROOT / ".env/test").resolve()

# Added to variables(), these have the layer check every access of the shaders, in place of its checks on the host.
GPU_ASSISTED = {"VK_LAYER_GPUAV_ENABLE": "1", "VK_LAYER_VALIDATE_CORE": "0"}


def shader_modules() -> dict[str, Path]:
    """The SPIR-V file of each shader that the build has embedded, by its name: "matmul/one_row.q4_k"."""
    folder = ROOT / "build/shaders"
    entries = re.findall(r'\{"(.+)", (\w+)\}', (folder / "modules.cpp").read_text())
    return {name: folder / f"{stem}.spv" for name, stem in entries}


def _layer_folder() -> Path:
    """The packaged manifest names its library without a path, so write one that needs no LD_LIBRARY_PATH."""
    name = "VkLayer_khronos_validation.json"
    manifest = json.loads((TEST_PREFIX / "share/vulkan/explicit_layer.d" / name).read_text())
    manifest["layer"]["library_path"] = str(TEST_PREFIX / "lib" / manifest["layer"]["library_path"])
    folder = ROOT / "build/vulkan-layers"
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"draft-{os.getpid()}"  # another run may be reading the manifest
    draft.write_text(json.dumps(manifest))
    draft.replace(folder / name)
    return folder


def variables() -> dict[str, str]:
    return {
        "VK_DRIVER_FILES": str(TEST_PREFIX / "share/vulkan/icd.d/lvp_icd.x86_64.json"),
        "VK_LAYER_PATH": str(_layer_folder()),
        "VK_LOADER_LAYERS_DISABLE": "~implicit~",  # the desktop's overlays and device pickers
        "LP_NATIVE_VECTOR_WIDTH": "256",  # lavapipe's cooperative matrices crash at any other width
        "GALLIVM_PERF": "nopt",  # compiling the shaders takes far longer than running them
        "VKSERVE_PIPELINE_CACHE": str(ROOT / "build/pipelines"),  # not the user's
        "VKSERVE_VULKAN_VALIDATION": "1",
        "VKSERVE_DEVFS": os.devnull,  # with the next, hides the machine's own GPUs from the diagnosis too
        "VKSERVE_SYSFS": os.devnull,
    }


def twice() -> dict[str, str]:
    """Added to variables(), this makes lavapipe both Vulkan0 and Vulkan1, through a copy of its manifest."""
    original = Path(variables()["VK_DRIVER_FILES"])
    manifest = json.loads(original.read_text())
    library = manifest["ICD"]["library_path"]
    manifest["ICD"]["library_path"] = str(
        original.parent / library if "/" in library else TEST_PREFIX / "lib" / library
    )
    copy = ROOT / "build/second_lavapipe.json"
    draft = copy.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(manifest))
    draft.replace(copy)
    return {"VK_DRIVER_FILES": f"{original}:{copy}"}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | variables())
