"""Rules that every shader's source keeps."""

import re
from pathlib import Path

SHADERS = Path(__file__).resolve().parents[2] / "shaders"
SOURCES = {
    str(path.relative_to(SHADERS)): re.sub(r"//.*", "", path.read_text())
    for path in SHADERS.rglob("*")
    if path.suffix in {".comp", ".glsl"}
}


def test_no_shader_takes_a_slice_for_the_whole_grid():
    built_in = re.compile(r"gl_(WorkGroupID|GlobalInvocationID|NumWorkGroups)")
    assert [name for name, text in SOURCES.items() if built_in.search(text)] == ["lib/common.glsl"]
