"""Kernels with a planted fault, which the shim of tests/faults.py puts in place of the sound ones."""

import subprocess
from pathlib import Path

import faults
from lavapipe import ROOT

FORMAT = "Q8_0"  # the test at load multiplies another, so it lets these through
STORE = "store_result(token, first_output,"


def dropped_term(when: str) -> tuple[str, str]:
    return (
        "sums[t] = plus_products(sums[t], a, b, x);",
        f"const vec4 kept = vec4(x.xyz, block == 2 && quad == 5 && {when} ? 0 : x.w); "
        "sums[t] = plus_products(sums[t], a, b, kept);",
    )


# By fault: a text of matmul/baseline.comp, and what replaces it.
EDITS = {
    "dropped term": dropped_term("true"),
    "dropped term in 13 rows": dropped_term("args.tokens == 13"),  # which the trials of a model's kernels do not meet
    "stray write": (STORE, "OutFloats(args.result).at[args.tokens * args.result_stride] = 1; " + STORE),
    # No result is wrong on lavapipe: only GPU-assisted validation can tell.
    "false alignment": (
        STORE,
        "if (Words4(advanced(args.source, 4)).at[0] == uvec4(1, 2, 3, 4)) total.x = 0; " + STORE,
    ),
}


def variables(folder: Path, fault: str) -> dict[str, str]:
    """The environment in which the baseline product of FORMAT has this fault."""
    sound, broken = EDITS[fault]
    text = (ROOT / "shaders/matmul/baseline.comp").read_text()
    assert text.count(sound) == 1, f"the kernel no longer has {sound!r}"
    source, spirv = folder / "broken.comp", folder / "broken.spv"
    source.write_text(text.replace(sound, broken))
    includes = [f"-I{ROOT}/shaders", f"-I{ROOT}/build/shaders/{FORMAT.lower()}"]
    subprocess.run(
        [ROOT / ".env/build/bin/glslc", "--target-env=vulkan1.0", *includes, "-o", spirv, source], check=True
    )
    return faults.variables(folder, replace=f"matmul_baseline_{FORMAT.lower()}", module=spirv)
