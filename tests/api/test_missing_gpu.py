"""What the program says and does without a GPU, on invented /dev and /sys folders."""

import json
import os
import re
import shutil
import subprocess

import pytest

import faults

NVIDIA, AMD = "0x10de", "0x1002"


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {"VKSERVE_DEVFS": str(folder / "dev"), "VKSERVE_SYSFS": str(folder / "sys")}

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def add_card(self, vendor):
        self.write("sys/bus/pci/devices/0000:03:00.0/class", "0x030200\n")
        self.write("sys/bus/pci/devices/0000:03:00.0/vendor", vendor + "\n")

    def add_render_node(self, vendor):
        self.add_card(vendor)
        self.write("sys/class/drm/renderD128/device/vendor", vendor + "\n")
        return self.write("dev/dri/renderD128")

    def run(self, *command, **variables):
        environment = {k: v for k, v in (os.environ | self.variables | variables).items() if v is not None}
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def obstacles(done):
    assert done.returncode == 0, done.stderr
    return re.findall(r"^Missing GPU: (.*)\n  remedy: (.*)", done.stdout, re.MULTILINE)


def test_a_card_that_the_container_was_not_given(machine, vkserve):
    machine.add_card(NVIDIA)
    ((cause, remedy),) = obstacles(machine.run(vkserve, "devices"))
    assert "NVIDIA GPU" in cause and "--gpus all" in remedy


def test_nvidias_render_node_does_not_stand_in_for_its_own_nodes(machine, vkserve, tmp_path):
    machine.add_render_node(NVIDIA)
    (tmp_path / "sys/class/drm/renderD128/device/driver").symlink_to("../../drivers/nvidia")
    ((cause, remedy),) = obstacles(machine.run(vkserve, "devices"))
    assert "no /dev/nvidiactl" in cause and "nvidia-persistenced" in remedy


def test_no_manifest(machine, vkserve, tmp_path):
    nowhere = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME", "XDG_DATA_DIRS"], tmp_path)
    machine.add_render_node(AMD)
    ((cause, remedy),) = obstacles(machine.run(vkserve, "devices", VK_DRIVER_FILES=None, **nowhere))
    assert re.fullmatch(r"no Vulkan driver manifest is installed for .*/renderD128", cause) and "mesa" in remedy

    machine.write("vulkan/icd.d/radeon_icd.json", "{}")
    ((cause, _),) = obstacles(machine.run(vkserve, "devices", VK_DRIVER_FILES=None, **nowhere))
    assert "no installed Vulkan driver takes" in cause


def test_a_missing_capability(machine, vkserve):
    machine.write("dev/nvidiactl")
    ((cause, remedy),) = obstacles(machine.run(vkserve, "devices", NVIDIA_DRIVER_CAPABILITIES="compute,utility"))
    assert "without the graphics capability" in cause and "=compute,utility,graphics" in remedy


def test_the_loader_names_the_library_that_a_driver_lacks(machine, vkserve):
    machine.write("dev/nvidiactl")
    driver = {"file_format_version": "1.0.0", "ICD": {"library_path": "libabsent.so.0", "api_version": "1.3.0"}}
    done = machine.run(vkserve, "devices", VK_DRIVER_FILES=machine.write("nvidia_icd.json", json.dumps(driver)))
    ((_, remedy),) = obstacles(done)
    assert "libegl1" in remedy and re.search(r"The loader reports: .*libabsent\.so\.0", done.stdout)


def test_no_permission_on_the_render_node(machine, vkserve):
    node = machine.add_render_node(AMD)
    node.chmod(0o060)  # an owner gets the owner's rights, whatever its groups
    as_user = [shutil.which("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    ((cause, _),) = obstacles(machine.run(*as_user, vkserve, "devices"))
    assert f"no permission on {node}: it has owner {os.geteuid()}, group {node.stat().st_gid} and mode 0060" in cause


def test_the_server_warns_runs_on_the_cpu_and_says_so(machine, own_server):
    machine.add_card(AMD)
    server = own_server.start("-c 256 --metrics", machine.variables)
    props = server.get("/props")
    assert [device["name"] for device in props["devices"]] == ["CPU"] and server.text()
    assert "AMD GPU" in props["gpu_missing"] and "--device /dev/dri" in props["gpu_missing"]
    assert f"warning: running on the CPU, as {props['gpu_missing']}" in server.output
    assert server.metrics()["vkserve:gpu_missing"] == 1


@pytest.mark.parametrize("flags", ["--device none", "-ngl 0", "--device Vulkan0"])
def test_nothing_is_missing_where_the_flags_are_met(own_server, flags):
    server = own_server.start(f"-c 256 --metrics {flags}")
    assert server.get("/props")["gpu_missing"] is None and server.metrics()["vkserve:gpu_missing"] == 0


@pytest.mark.parametrize("flags", ["--require-gpu", "--device Vulkan1"])
@pytest.mark.parametrize("command", ["serve --port 0 -m MODEL", "run -p Hi -m MODEL", "bench -m MODEL", "selftest"])
def test_a_gpu_that_is_asked_for_must_be_there(machine, vkserve, model, command, flags):
    machine.add_card(NVIDIA)
    done = machine.run(vkserve, *[model.path if word == "MODEL" else word for word in command.split()], *flags.split())
    assert done.returncode == 1 and "NVIDIA GPU" in done.stderr and "--gpus all" in done.stderr


@pytest.mark.parametrize("choice", [{"LLAMA_ARG_DEVICE": "Vulkan0"}, {"GGML_VK_VISIBLE_DEVICES": "0"}], ids=str)
def test_a_software_driver_that_takes_a_missing_cards_name_is_no_gpu(machine, vkserve, model, choice):
    command = [vkserve, "--dry-run", "-m", model.path]
    assert "left out" not in machine.run(*command, **choice).stderr
    machine.add_card(NVIDIA)
    assert "warning: a GPU is left out, as this machine has an NVIDIA GPU" in machine.run(*command, **choice).stderr
    done = machine.run(*command, "--require-gpu", **choice)
    assert done.returncode == 1 and re.search("Vulkan0 is a software driver. Cause: .*NVIDIA", done.stderr)


def test_devices_that_are_counted_but_cannot_be_listed(machine, vkserve, tmp_path):
    done = machine.run(vkserve, "devices", **faults.variables(tmp_path, vanish=1))
    assert done.returncode == 0 and "the Vulkan drivers found no device" in done.stdout, done.stderr


def test_a_gpu_meets_the_requirement(own_server, tmp_path):
    server = own_server.start("-c 256 --require-gpu --device-profile baseline", faults.variables(tmp_path, hardware=1))
    assert server.get("/props")["n_gpu_layers"] > 0


@pytest.mark.parametrize("command", ["serve --port 0", "run", "bench", "--dry-run"])
def test_that_is_checked_before_the_model_is_fetched(machine, vkserve, tmp_path, command):
    flags = [*command.split(), "-hf", "some/model", "--offline"]
    done = machine.run(vkserve, *flags, VKSERVE_REQUIRE_GPU="1", LLAMA_CACHE=tmp_path)
    assert done.returncode == 1 and "--require-gpu is set" in done.stderr


@pytest.mark.parametrize(
    ("flags", "fault", "cause"),
    [
        ("-ngl 0", {}, "asks for the CPU alone"),
        ("--device-profile baseline", {"corrupt": "matmul_baseline"}, "fails on the simplest kernels"),
        ("--device-profile baseline", {"budget": 1 << 16}, "no layer fits"),
    ],
)
def test_no_other_way_leads_to_the_cpu(machine, vkserve, model, tmp_path, flags, fault, cause):
    command = [vkserve, "run", "-m", model.path, "-c", "256", "-p", "Hi", "-n", "1", *flags.split()]
    variables = faults.variables(tmp_path, hardware=1, **fault)
    assert machine.run(*command, **variables).returncode == 0
    done = machine.run(*command, "--require-gpu", **variables)
    assert done.returncode == 1 and re.search(f"--require-gpu is set, but .*{cause}", done.stderr)
