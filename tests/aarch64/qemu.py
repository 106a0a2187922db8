#!/usr/bin/env python3
"""Run the aarch64 build under qemu, with Arm's lavapipe as the only Vulkan driver: qemu.py ARGUMENT...

QEMU_CPU chooses the processor, such as cortex-a53.
"""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EMULATOR = (ROOT / ".env/aarch64/bin/qemu-execve-aarch64").resolve()
SYSROOT = (ROOT / ".env/aarch64-root").resolve()
PROGRAM = ROOT / "build/aarch64/vkserve"


def variables() -> dict[str, str]:
    """qemu is set up through variables, as the kernel trials' child processes inherit them."""
    return {
        "QEMU_EXECVE": str(EMULATOR),
        "QEMU_LD_PREFIX": str(SYSROOT),
        "VK_DRIVER_FILES": str(SYSROOT / "usr/share/vulkan/icd.d/lvp_icd.json"),
        "LP_NATIVE_VECTOR_WIDTH": "128",  # that of NEON
        "GALLIVM_PERF": "nopt",  # compiling the shaders takes far longer than running them
        "MESA_SHADER_CACHE_DIR": str(PROGRAM.parent / "mesa-cache"),
        "VKSERVE_VULKAN_VALIDATION": "0",  # the layer that is installed is x86's
        "VKSERVE_WAIT_LIMIT": "600",  # lavapipe compiles within a submission, and here its compiler is emulated
    }


if __name__ == "__main__":
    os.execve(EMULATOR, [EMULATOR, PROGRAM, *sys.argv[1:]], os.environ | variables())
