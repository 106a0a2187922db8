"""The bytes and the work go where the flags say. A library between the server and the driver counts both."""

import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

import pytest

import faults
import lavapipe
import make_model

MIB = 1 << 20
LAYERS, CONTEXT = 7, 2048
SHAPE = make_model.Shape("llama", layers=LAYERS, width=256, ffn=1536, heads=4, kv_heads=2, head_dim=64, vocab=515)
LAYER_WEIGHTS = 2 * 256 * (3 * 1536 + 2 * 256 + 2 * 128)
LAYER_CACHE = CONTEXT * 2 * 128 * 2
COMMON = f"-c {CONTEXT} -np 1 -ub 8 --device-profile baseline"
BOTH = "--device Vulkan0,Vulkan1"


@pytest.fixture(scope="module")
def wide_model(tmp_path_factory) -> str:
    path = str(tmp_path_factory.mktemp("placement") / "wide.gguf")
    metadata = make_model.metadata("wide", SHAPE, "f16", make_model.CHATML)
    make_model.write(path, metadata, list(make_model.tensors(SHAPE, "f16")), 0)
    return path


def watched(folder, allocation: int = MIB, **settings) -> dict[str, str]:
    (folder / "vulkan.log").write_text("")
    variables = faults.variables(folder, **settings) | lavapipe.twice()
    variables["VKSERVE_DEVICE_LIMITS"] = f"allocation={allocation}"  # so that arenas and staging memory hide nothing
    del variables["VKSERVE_PIPELINE_CACHE"]  # the usual one is warm
    return variables


@dataclass
class Census:
    """Of each opening of a GPU, in order, after a prompt of four tokens and one step of decoding."""

    props: dict
    held: list[int]  # bytes
    dispatches: list[Counter]  # by kernel
    product_workgroups: list[int]


@pytest.fixture
def census(own_server, wide_model, tmp_path):
    def take(flags: str, **settings) -> Census:
        own_server.spawn(
            f"-m {wide_model} --port {own_server.port} {COMMON} {flags}".split(),
            watched(tmp_path, census=1, **settings),
        )
        own_server.wait()

        def events(kind: str) -> list[list[str]]:
            return [details.split() for pid, details in faults.events(tmp_path, kind) if pid == own_server.process.pid]

        allocations = [
            [int(size) for device, size in events("held") if int(device) == i] for i, _ in enumerate(events("device"))
        ]
        (tmp_path / "vulkan.log").write_text("")
        request = {"prompt": [1, 2, 3, 4], "n_predict": 2, "ignore_eos": True}
        assert own_server.http.post("/completion", json=request).json()["tokens_predicted"] == 2
        runs = [[run[1:] for run in events("ran") if int(run[0]) == i] for i, _ in enumerate(allocations)]
        return Census(
            own_server.get("/props"),
            [sum(sizes) for sizes in allocations],
            [Counter(kernel for kernel, _ in own) for own in runs],
            [sum(int(groups) for kernel, groups in own if kernel.startswith("matmul")) for own in runs],
        )

    return take


def assert_holds(held: int, weights: float, caches: int) -> None:
    """Besides so many layers' weights and caches, an opening has staging memory, an arena and small buffers."""
    assert 3 * MIB < held - weights * LAYER_WEIGHTS - caches * LAYER_CACHE < 5.5 * MIB


@pytest.mark.parametrize(
    ("flags", "names", "layers"),
    [
        ("--device Vulkan0 -ngl 3", "CPU Vulkan0", [2]),
        (f"{BOTH} -ts 3,1", "Vulkan0 Vulkan1", [6, 1]),
        ("--device Vulkan1,Vulkan1 -ngl 6 -ts 1/2", "CPU Vulkan1 Vulkan1", [2, 3]),
        (f"{BOTH} -sm none -mg 1 -ngl all", "Vulkan1", [7]),
    ],
)
def test_layers_take_their_weights_caches_and_work_along(census, flags, names, layers):
    found = census(flags)
    sites = found.props["devices"]
    assert [site["name"] for site in sites] == names.split() and found.props["n_gpu_layers"] == sum(layers) + 1
    assert sum(site["layers"] for site in sites) == LAYERS
    on_gpus = [site for site in sites if site["name"] != "CPU"]
    for site, count, held, dispatches in zip(on_gpus, layers, found.held, found.dispatches, strict=True):
        assert_holds(held, count, count)
        assert (site["layers"], site["cache_bytes"]) == (count, count * LAYER_CACHE)
        assert 0 <= site["weight_bytes"] - count * LAYER_WEIGHTS < 0.6 * MIB  # the embeddings and the output layer
        assert held < site["weight_bytes"] + site["cache_bytes"] + site["step_bytes"]
        assert dispatches["attention_baseline"] == 2 * count
        assert dispatches["sampling_draw"] == (2 if site is sites[-1] else 0)


def test_rows_take_their_weights_and_work_along_and_the_main_gpu_has_the_rest(census):
    found = census(f"{BOTH} -sm row -ts 3,1 -mg 1")
    shares = [(site["name"], site["role"], site["row_share"]) for site in found.props["devices"]]
    assert shares == [("Vulkan1", "layers", 0.25), ("Vulkan0", "rows", 0.75)]
    assert_holds(found.held[0], LAYERS / 4, LAYERS)
    assert_holds(found.held[1], LAYERS * 3 / 4, 0)
    assert [dispatches["attention_baseline"] for dispatches in found.dispatches] == [2 * LAYERS, 0]
    assert found.product_workgroups[1] == pytest.approx(3 * found.product_workgroups[0], rel=0.05)


@pytest.mark.parametrize(("flags", "is_busy"), [("4", [True]), ("5", [False]), ("4 --no-op-offload", [])])
def test_only_a_long_enough_prompt_streams_the_weights_of_the_cpu(census, flags, is_busy):
    found = census(f"--device Vulkan0 -ngl 1 --op-offload-min-batch {flags}", allocation=2 * MIB)
    assert [count > 0 for count in found.product_workgroups[:-1]] == is_busy


@pytest.mark.parametrize("flags", ["-ngl 0 --device Vulkan0", "--device none -ngl 99", f"{BOTH} -sm none -mg -1"])
def test_no_layers_open_no_gpu(census, flags):
    found = census(flags)
    assert found.held == [] and [site["name"] for site in found.props["devices"]] == ["CPU"]


@pytest.fixture
def plan(vkserve, wide_model, tmp_path):
    """The exit status, the output and the log of a dry run."""

    def run(flags: str, visible: str | None = None, **settings) -> tuple[int, str, str]:
        env = os.environ | watched(tmp_path, **settings)
        env |= {} if visible is None else {"GGML_VK_VISIBLE_DEVICES": visible}
        command = [vkserve, "-m", wide_model, "--dry-run", *f"{COMMON} {flags}".split()]
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert faults.events(tmp_path, "device") == []
        return result.returncode, result.stdout, result.stderr

    return run


def layers_in(output: str) -> dict[str, int]:
    return {name: int(count) for name, count in re.findall(r"^(\w+) runs (\d+) of", output, re.MULTILINE)}


def test_auto_fits_the_budget_and_a_refusal_names_flags_that_work(plan):
    budget = {"budget": (768 + 80) * MIB}  # the headroom, 64 MiB for scratch memory, and about four layers
    status, output, log = plan("--device Vulkan0", **budget)
    assert status == 0 and layers_in(output) == {"CPU": 3, "Vulkan0": 4} and "as with -ngl 5" in log
    status, _, log = plan("--device Vulkan0 -ngl 99", **budget)
    assert status == 1 and "Vulkan0 has 80.0 MiB free" in log and "It would fit with -ngl 5." in log
    assert plan("--device Vulkan0 -ngl 5", **budget)[0] == 0


def test_one_card_through_two_drivers_counts_once_unless_both_are_listed(plan):
    _, output, log = plan("", hardware=1)
    assert layers_in(output) == {"Vulkan0": LAYERS} and "it is the same card as Vulkan0" in log
    # Without a budget, each opening has the host's free memory at another moment, and an even split tips over.
    _, output, _ = plan("-ts 0,0", visible="1,0", hardware=1, budget=1024 * MIB)
    assert layers_in(output) == {"Vulkan0": 4, "Vulkan1": 3}
    assert layers_in(plan("", visible="", hardware=1)[1]) == {"CPU": LAYERS}


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (f"{BOTH} -sm tensor", 0, "--split-mode tensor runs as row"),
        (f"{BOTH} -ts 1,1,1", 0, "--tensor-split has 3 entries for 2 GPUs"),
        (f"{BOTH} -mg 5 -ngl -9", 0, "--main-gpu has no effect"),
        (f"{BOTH} -sm row -mg 2", 1, "--main-gpu is 2, but counts from 0 among 2 GPUs"),
        ("--device Vulkan0,Vulkan2", 1, 'there is no device "Vulkan2"'),
        ("--device Vulkan0,none", 1, "cannot be in a list"),
        ("-ts 1,-1", 2, "not negative"),
        ("-ts 1,nan", 2, "not negative"),
        ("-ts 3:1", 2, "such as 3,1"),
        ("-sm rows", 2, "takes one of none, layer, row, tensor"),
        ("-ngl most", 2, "takes an integer, all or auto"),
    ],
)
def test_an_odd_flag_gets_a_warning_or_an_error(plan, flags, status, message):
    result = plan(flags)
    assert result[0] == status and message in result[2]


def test_a_config_file_may_give_the_lists_as_arrays(plan, tmp_path):
    config = tmp_path / "vkserve.toml"
    config.write_text('device = ["Vulkan1", "Vulkan0"]\ntensor-split = [3, 1]\n')
    assert layers_in(plan(f"--config {config}")[1]) == {"Vulkan1": 6, "Vulkan0": 1}


def test_devices_are_listed_as_llama_server_lists_them(vkserve):
    output = subprocess.run([vkserve, "--list-devices"], capture_output=True, text=True, check=True).stdout
    assert re.fullmatch(r"Available devices:\n  Vulkan0: llvmpipe.* \(\d+ MiB, \d+ MiB free\)\n", output)
