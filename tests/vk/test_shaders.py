"""Checks of every shader that need no device."""

import re
import subprocess

import pytest

from lavapipe import ROOT, TEST_PREFIX, shader_modules


def unaligned_references(source: str) -> list[str]:
    """Without an alignment of its own, a reference promises 16 bytes."""
    layouts = re.findall(r"layout\s*\(([^)]*\bbuffer_reference\b[^)]*)\)", source)
    return [layout for layout in layouts if not re.search(r"\bbuffer_reference_align\s*=", layout)]


def test_every_buffer_reference_states_its_alignment():
    source = "".join(path.read_text() for pattern in ("*.glsl", "*.comp") for path in (ROOT / "shaders").rglob(pattern))
    assert unaligned_references(source) == []
    assert unaligned_references(re.sub(r",\s*buffer_reference_align = \d+", "", source))


def validate(path) -> subprocess.CompletedProcess:
    version = "vulkan1.0" if path.read_bytes()[4:8] == bytes([0, 0, 1, 0]) else "vulkan1.3"
    return subprocess.run([TEST_PREFIX / "bin/spirv-val", "--target-env", version, path], capture_output=True)


def test_every_module_passes_spirv_val(tmp_path):
    modules = shader_modules()
    for name, path in modules.items():
        if (done := validate(path)).returncode != 0:
            pytest.fail(f"{name}: {done.stderr.decode()}")
    unended = tmp_path / "unended.spv"
    unended.write_bytes(modules["rows/copy"].read_bytes()[:-4])
    assert validate(unended).returncode != 0
