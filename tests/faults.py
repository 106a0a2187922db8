"""Makes lavapipe faulty for a program and its children, through build/libvulkan_faults.so (tests/shim).

    subprocess.run(command, env=os.environ | faults.variables(tmp_path, corrupt="matmul_one_row"))

Each process counts for itself, from 1.

    lose=N          the Nth submission loses the device
    stall=N         the fence of the Nth submission never signals, nor does any later one
    drop=N          the Nth submission is not run, but its fence signals
    refuse=N        the Nth allocation fails, and leaves rubbish in place of its handle
    watchdog=MS     a submission that takes more processor time loses the device; submitting then waits for the work
    after=PATH      the five above, and skip, begin once this file exists
    overcommit=B    allocations succeed, but submissions fail once they total more bytes than this
    delay=MS        added to each submission
    budget=B        what the driver gives as each heap's budget,
    usage=B         and as its usage
    vanish=1        the devices are counted, but listing them fails
    census=1        no fault: logs what each device holds and runs
    hardware=1      the device claims to be an integrated GPU; use a profile without matrices, which would take minutes

A KERNEL is the start of a file's name in build/shaders, such as matmul_one_row or matmul_one_row_q8_0.
KERNEL@VALUE means only the pipelines that have this value among their specialization constants.

    fail=KERNEL     building it fails
    crash=KERNEL    building it crashes
    hang=KERNEL     building it never ends
    corrupt=KERNEL  it multiplies floats where it should add them
    exhaust=KERNEL  building it runs out of host memory
    starve=KERNEL   the same, but only in a trial
    kill=KERNEL     in a trial, building it gets the process killed, as for lack of memory
    flush=KERNEL    it unpacks subnormal halves as zero
    skip=KERNEL     command buffers that hold it are not run, but the rest of their submissions are
    replace=KERNEL  it is built from the SPIR-V file that module=PATH names
    wreck=KERNEL    running it loses the device
    slow=KERNEL     only submissions that run it get the delay

Closing a lost or stalled device never ends.
"""

from pathlib import Path

from lavapipe import ROOT

LIBRARY = ROOT / "build/libvulkan_faults.so"


def variables(folder: Path, **faults: object) -> dict[str, str]:
    """`folder` gets the log of events, and a pipeline cache apart from the one that other tests share."""
    assert LIBRARY.exists(), f"{LIBRARY} is missing: run scripts/build vulkan_faults"
    settings = faults | {"log": folder / "vulkan.log"}
    return {
        "LD_PRELOAD": str(LIBRARY),
        "VULKAN_FAULTS": " ".join(f"{name}={value}" for name, value in settings.items()),
        "VKSERVE_PIPELINE_CACHE": str(folder / "pipelines"),
    }


def events(folder: Path, kind: str) -> list[tuple[int, str]]:
    """The process and the details of each "device", "allocation" (bytes), "pipeline" (name and constants), "submit"
    or, under a watchdog, "took" (milliseconds). A census adds "held" (device and bytes) and "ran" (device, kernel and
    workgroups), with the devices numbered as they were opened."""
    lines = [[*line.split(" ", 2), ""] for line in (folder / "vulkan.log").read_text().splitlines()]
    return [(int(line[0]), line[2]) for line in lines if line[1] == kind]
