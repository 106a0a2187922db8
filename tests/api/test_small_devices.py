"""Shared memory and the governor, on lavapipe."""

import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

import make_model

MIB = 1 << 20
FIXED_OVERHEAD = 160 * MIB  # as docs/small-devices.md states it
ON_LAVAPIPE = "--device Vulkan0 --device-profile baseline -c 64 -np 1"


@pytest.fixture
def command(vkserve) -> list[str]:
    return [str(vkserve)]


@pytest.fixture
def sysfs(tmp_path) -> Path:
    files = {
        "thermal/thermal_zone0/type": "gpu-thermal",
        "thermal/thermal_zone0/temp": "40000",
        "hwmon/hwmon0/name": "gpu_power",
        "hwmon/hwmon0/power1_input": "2500000",
    }
    for name, text in files.items():
        path = tmp_path / "sys/class" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    return tmp_path / "sys"


def test_weights_are_in_memory_once(own_server, tmp_path):
    """Nearly all of the file is one matrix, so releasing its pages only after the whole of it would fail too."""
    path = tmp_path / "large.gguf"
    shape = replace(make_model.SHAPES["tiny"], layers=1, width=4096, ffn=256, vocab=16384, tied=True)
    table = list(make_model.tensors(shape, "f32"))
    make_model.write(str(path), make_model.metadata("large", shape, "f32", make_model.CHATML), table, 0)
    size = path.stat().st_size
    cache = 64 * shape.kv_heads * shape.head_dim * 2 * 2
    limit = 1.15 * size + cache + FIXED_OVERHEAD
    assert size + table[0].size > limit

    flags = f"-m {path} --port {own_server.port} {ON_LAVAPIPE}"
    own_server.spawn(flags.split(), {"VKSERVE_VULKAN_VALIDATION": "0"})
    assert own_server.wait().post("/completion", prompt=[1], n_predict=1)["tokens_predicted"] == 1
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{own_server.process.pid}/status").read_text())[1])
    path.unlink()
    print(f"a file of {size / MIB:.0f} MiB, and a peak of {peak / MIB:.0f} MiB")
    assert size < peak < limit


def governor_state(server) -> dict[str, float]:
    named = ((re.fullmatch(r'vkserve:gpu_(\w+)\{device="Vulkan0"\}', name), x) for name, x in server.metrics().items())
    return {match[1]: value for match, value in named if match}


def await_state(server, name: str, value: float) -> dict[str, float]:
    deadline = time.monotonic() + 60
    while (state := governor_state(server)).get(name) != value:
        assert time.monotonic() < deadline, state
        time.sleep(0.05)
    return state


def test_the_governor_follows_its_sensors_and_shows_its_state(own_server, sysfs, tmp_path):
    config = tmp_path / "vkserve.toml"
    config.write_text("max-power = 7.5\n")
    variables = {"VKSERVE_SYSFS": str(sysfs), "VKSERVE_MAX_TEMP": "68"}
    twice = ON_LAVAPIPE.replace("Vulkan0", "Vulkan0,Vulkan0")
    server = own_server.start(f"{twice} --metrics --gpu-duty 50 --config {config}", variables)
    thermometer = sysfs / "class/thermal/thermal_zone0/temp"
    assert server.output.count(f"Vulkan0 is held to 68 C, as read from {thermometer}") == 1

    def answer(tokens: int) -> str:
        return server.post("/completion", prompt=[40], n_predict=tokens, temperature=0, ignore_eos=True)["content"]

    text = answer(2)
    while governor_state(server)["paused_seconds_total"] == 0:  # the first work is paid for by earlier rest
        assert governor_state(server)["busy_seconds_total"] < 60
        answer(32)
    state = governor_state(server)
    assert state.pop("busy_seconds_total") > 0 and state.pop("paused_seconds_total") > 0
    assert state == {
        "duty_ratio": 0.5,
        "duty_limit_ratio": 0.5,
        "temperature_celsius": 40,
        "temperature_limit_celsius": 68,
        "power_watts": 2.5,
        "power_limit_watts": 7.5,
        "sensor_failed": 0,
    }

    thermometer.unlink()
    state = await_state(server, "sensor_failed", 1)
    assert state["duty_ratio"] == 0.25 and "temperature_celsius" not in state
    assert answer(2) == text
    deadline = time.monotonic() + 60
    while f"{thermometer} gives no reading" not in server.output:
        assert time.monotonic() < deadline
        time.sleep(0.05)

    thermometer.write_text("95000\n")
    state = await_state(server, "duty_ratio", 0.05)
    assert (state["temperature_celsius"], state["sensor_failed"]) == (95, 0)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--gpu-duty 0", 2, "--gpu-duty takes a number from 1 to 100, not '0'"),
        ("--max-temp nan", 2, "--max-temp takes a number from 20 to 150, not 'nan'"),
        ("--max-power 5W", 2, "--max-power takes a number from 0.1 to 5000, not '5W'"),
        ("--max-temp 68", 1, "--max-temp needs a temperature sensor for Vulkan0"),
        ("--max-power 5", 1, "--max-power needs a power sensor for Vulkan0"),
        ("--gpu-duty 50 -ngl 0", 0, "have no effect, as no GPU is used"),
    ],
)
def test_a_limit_that_cannot_be_kept_is_named(vkserve, model, tmp_path, monkeypatch, flags, status, message):
    monkeypatch.setenv("VKSERVE_SYSFS", str(tmp_path))
    arguments = f"run -m {model.path} --device Vulkan0 -c 64 -p Hi -n 1 {flags}"
    result = subprocess.run([vkserve, *arguments.split()], capture_output=True, timeout=60)
    assert result.returncode == status and message.encode() in result.stderr
