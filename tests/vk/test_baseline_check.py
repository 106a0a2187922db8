"""The build refuses a baseline shader that needs more than every device has."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".env/build/bin"
SHADER = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#include "lib/common.glsl"
layout(push_constant) uniform Args { Address to; uint x; GRID_SLICE; } args;
void main() { OutWords(args.to).at[0] = uint(TYPE(args.x) * TYPE(args.x)); }
"""


@pytest.mark.parametrize(
    ("vulkan", "number", "accepted"),
    [("1.0", "uint", True), ("1.1", "uint", False), ("1.0", "uint64_t", False), ("1.0", "float16_t", False)],
)
def test_version_and_capabilities(tmp_path, vulkan, number, accepted):
    source, spirv = tmp_path / "shader.comp", tmp_path / "shader.spv"
    source.write_text(SHADER.replace("TYPE", number))
    subprocess.run(
        [TOOLS / "glslc", f"--target-env=vulkan{vulkan}", f"-I{ROOT}/shaders", "-o", spirv, source], check=True
    )
    settings = [f"-DSPIRV={spirv}", f"-DOUTPUT={tmp_path}/shader.inc", "-DBASELINE=TRUE"]
    done = subprocess.run([TOOLS / "cmake", *settings, "-P", ROOT / "cmake/embed_spirv.cmake"], capture_output=True)
    assert (done.returncode == 0, b"is a baseline shader" in b" ".join(done.stderr.split())) == (accepted, not accepted)
