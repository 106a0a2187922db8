"""The images of docker/Dockerfile. Buildah builds them; podman adds what needs a real container runtime."""

import os
import re
import socket
import stat
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from containers import (
    attempt,
    check_answer,
    check_drain,
    client_for,
    container,
    free_port,
    is_healthy,
    run,
    wait_until,
)
from lavapipe import ROOT

LOCKED_DOWN = ["--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
SERVING = ["-m", "/models/smol", "-c", "1024", "--drain-timeout", "300"]
LAVAPIPE = ["VK_DRIVER_FILES=/usr/share/vulkan/lavapipe.json", "GALLIVM_PERF=nopt"]
WITH_LAVAPIPE = [f"--env={setting}" for setting in LAVAPIPE]
ON_LOOPBACK = ["--host", "127.0.0.1"]


def once(*arguments) -> subprocess.CompletedProcess:
    return attempt("podman", "run", "--rm", "--network=none", *LOCKED_DOWN, *arguments)


@pytest.fixture(scope="module")
def buildah_run(image, models):
    name = run("buildah", "from", "--pull-never", image)
    yield ["buildah", "run", f"--volume={models}:/models:ro", name, "--"]
    run("buildah", "rm", name)


def test_it_answers_and_drains_under_buildah(buildah_run):
    port = free_port()
    client = client_for(port)
    runner = psutil.Popen([*buildah_run, "vkserve", *SERVING, *ON_LOOPBACK, "--port", str(port)])
    try:
        wait_until(lambda: runner.poll() is not None or is_healthy(client))
        check_answer(client)
        (server,) = [child for child in runner.children(recursive=True) if child.name() == "vkserve"]
        assert server.uids().effective == 10001
        check_drain(client, server.terminate)
        assert runner.wait(60) == 0
    finally:
        for process in [*runner.children(recursive=True), runner] if runner.poll() is None else []:
            process.kill()


@pytest.mark.parametrize("device", ["none", "Vulkan0"])
def test_it_passes_the_self_test(buildah_run, device):
    output = run(*buildah_run, "env", *LAVAPIPE, "vkserve", "selftest", "--device", device)
    assert re.search(r"\b[1-9]\d\d+ passed, 0 failed", output), output[-500:]


def test_its_version_names_the_commit(image, commit):
    assert f"\ncommit: {commit[:12]}\nGPU kernels: cooperative matrices;" in once(image, "--version").stdout


def test_it_carries_what_each_vendors_driver_needs(image):
    script = "echo $NVIDIA_DRIVER_CAPABILITIES; ls /usr/share/vulkan/icd.d; /sbin/ldconfig -p"
    listing = once("--entrypoint=sh", image, "-c", script).stdout
    for needed in ["graphics", "radeon_icd", "intel_icd", "libEGL.so.1", "libGLdispatch.so.0", "libXext.so.6"]:
        assert needed in listing


def test_on_a_read_only_root_it_keeps_its_kernels_in_the_volume(image, models, tmp_path):
    port = free_port()
    tmp_path.chmod(0o777)
    volumes = [f"--volume={models}:/models:ro", f"--volume={tmp_path}:/cache"]
    flags = [*SERVING, *ON_LOOPBACK, "--port", port, "--device", "Vulkan0"]
    with container(*LOCKED_DOWN, *volumes, *WITH_LAVAPIPE, image, *flags) as server:
        check_answer(server.await_server(port))
        assert not re.search("warning: (?!a GPU is left out)", server.log())
    assert list(tmp_path.glob("vkserve/pipelines/*/verdicts.bin"))


@pytest.mark.parametrize("source", ["flag", "variable", "config"])
def test_the_health_check_follows_the_port(image, models, tmp_path, source):
    port = free_port()
    (tmp_path / "settings.toml").write_text(f"port = {port}")
    options = [f"--volume={models}:/models:ro", f"--volume={tmp_path}/settings.toml:/settings.toml:ro"]
    options += {"variable": [f"--env=LLAMA_ARG_PORT={port}"], "config": ["--env=VKSERVE_CONFIG=/settings.toml"]}.get(
        source, []
    )
    flags = [*SERVING, *ON_LOOPBACK, *(["--port", port] if source == "flag" else [])]
    with container(*LOCKED_DOWN, *options, image, *flags) as server:
        client = server.await_server(port)
        assert server.passes_health_check()
        check_drain(client, lambda: run("podman", "kill", "--signal=TERM", server.name))
        assert run("podman", "wait", server.name) == "0"


def test_the_health_check_fails_without_a_ready_server_of_its_own(image, models):
    """The neighbour is ready and on the same network. The hub never answers, so the model never loads."""
    port, other_port = free_port(), free_port()
    with container(f"--volume={models}:/models:ro", image, *SERVING, *ON_LOOPBACK, "--port", port) as neighbour:
        neighbour.await_server(port)
        with container("--entrypoint=sleep", image, "600") as idle:
            assert not idle.passes_health_check()
        with socket.create_server(("127.0.0.1", 0)) as silent_hub:
            hub = [
                f"--env=HF_ENDPOINT=http://127.0.0.1:{silent_hub.getsockname()[1]}",
                "--env=HF_HUB_DOWNLOAD_TIMEOUT=600",
            ]
            with container(*hub, image, "-hf", "some/model", *ON_LOOPBACK, "--port", other_port) as loading:
                wait_until(lambda: "listening at" in loading.log())
                assert not loading.passes_health_check()
                assert "Loading model" in attempt("podman", "exec", loading.name, "vkserve-healthcheck").stdout


def test_by_default_it_listens_on_all_addresses_at_8080(image, models):
    with container(f"--volume={models}:/models:ro", image, *SERVING, network="none") as server:
        wait_until(server.passes_health_check, server.log)
        assert "serving smol at http://0.0.0.0:8080" in server.log()


def test_its_program_passes_the_api_tests(image):
    """It has Debian's older libraries, above all cpp-httplib."""
    root = Path(run("podman", "image", "mount", image))
    libraries = root / "usr/lib" / sysconfig.get_config_var("MULTIARCH")
    (linker,) = libraries.glob("ld-linux*")
    server = f"{linker} --library-path {libraries} {root}/usr/bin/vkserve --device none"
    names = ["api_chat", "api_endpoints", "api_operation", "api_tools", "http_limits", "request_log", "messages_api"]
    try:
        tests = [f"tests/api/test_{name}.py" for name in names]
        run(sys.executable, "-m", "pytest", "-q", "--tb=short", *tests, cwd=ROOT, env=os.environ | {"SERVER": server})
    finally:
        run("podman", "image", "unmount", image)


def test_a_card_that_is_named_and_missing_is_an_error(image):
    done = once(image, "--device", "Vulkan0", "-m", "absent.gguf")
    assert done.returncode == 1 and 'there is no device "Vulkan0"' in done.stdout and "Remedy" in done.stdout


def test_the_remedy_for_a_closed_render_node_works(image, tmp_path):
    """The node has the numbers of /dev/null, so no driver takes it."""
    node = tmp_path / "renderD128"
    os.mknod(node, stat.S_IFCHR, os.stat(os.devnull).st_rdev)
    os.chown(node, 0, 993)
    node.chmod(0o660)
    passed_in = f"--device={node}:/dev/dri/renderD128"
    refused = once(passed_in, image, "--require-gpu", "-m", "absent.gguf")
    assert refused.returncode == 1 and "no permission on /dev/dri/renderD128" in refused.stdout
    assert "--group-add 993" in refused.stdout
    assert "no installed Vulkan driver takes" in once(passed_in, "--group-add=993", image, "devices").stdout


def test_the_validation_image_checks_the_shaders_and_the_other_cannot(image, build_image, tmp_path):
    tmp_path.chmod(0o777)
    run(sys.executable, ROOT / "tools/make_model.py", "tiny", "q8_0", tmp_path / "tiny.gguf")
    (tmp_path / "workload.yaml").write_text("requests: {id: short, body: {prompt: Hello, max_tokens: 4}}\n")
    options = [f"--volume={tmp_path}:/models", "--workdir=/models", *WITH_LAVAPIPE]
    flags = ["-m", "tiny.gguf", "--device", "Vulkan0", "--workload", "workload.yaml", "--out", "report.json"]
    validation = build_image("localhost/vkserve:validation", "--target=validation")
    for name, verdict in [(validation, "passed\n   candidate: clean"), (image, "inconclusive\n ? candidate: not run")]:
        done = once(*options, name, "validate", *flags)
        assert done.returncode == 0, done.stdout
        done = once(*options, name, "compare", "report.json", "report.json")
        assert f"Shader validation: {verdict}" in done.stdout, done.stdout
