"""Each way to install the program, on a bare Debian 13 and with the checkout deleted."""

import os
import re
import shutil

import pytest

from containers import attempt, check_answer, check_drain, client_for, container, free_port, is_healthy, run

APT = "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends"


@pytest.fixture(scope="module")
def packages(clone, build_image, tmp_path_factory):
    """The pinned environment's installed tree, tarball and .deb, and in `debian` the Dockerfile's .deb."""
    folder = tmp_path_factory.mktemp("packages")
    checkout = clone(tmp_path_factory.mktemp("clone") / "vkserve")
    run(checkout / "scripts/package")
    run(checkout / ".env/build/bin/cmake", "--install", checkout / "build", "--prefix", folder / "installed")
    for package in (checkout / "build/packages").glob("vkserve*"):
        shutil.copy(package, folder)
    shutil.rmtree(checkout)
    build_image("localhost/vkserve:package", "--target=package", f"--output={folder}/debian")
    run("chmod", "-R", "a+rX", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def debian(base, packages, models):
    volumes = [f"--volume={packages}:/packages:ro", f"--volume={models}:/srv/models:ro"]
    return lambda image=base, command=("sleep", "3600"), options=(): container(*volumes, *options, image, *command)


def serve(machine, program, *flags):
    port = free_port()
    command = [program, "--port", port, "-c", "1024", *flags]
    run("podman", "exec", "--detach", "--env=GALLIVM_PERF=nopt", machine.name, *command)
    return machine.await_server(port)


# The command, and the prefix that it installs into.
WAYS = {
    "cmake-install": ("cp -a /packages/installed /opt/moved", "/opt/moved"),
    "tarball": ("mkdir /opt/here && tar -xf /packages/*.tar.gz -C /opt/here --strip-components=1", "/opt/here"),
    "deb": (f"{APT} /packages/*.deb", "/usr"),
    "debian-13-deb": (f"{APT} /packages/debian/*.deb", "/usr"),
}


@pytest.mark.parametrize(("install", "prefix"), WAYS.values(), ids=WAYS)
def test_it_serves_on_the_cpu_and_with_a_driver_on_vulkan(debian, commit, install, prefix):
    program = f"{prefix}/bin/vkserve"
    with debian() as machine:
        machine.shell(install)
        assert f"\ncommit: {commit[:12]}\n" in machine.run(program, "--version")
        assert re.search(r"there is no Vulkan loader .*\n  remedy: .*libvulkan1", machine.run(program, "devices"))
        client = serve(machine, program, "-m", "/srv/models/smol")
        check_answer(client)
        assert "no Vulkan loader" in client.get("/props").json()["gpu_missing"]
        assert "<title>" in client.get("/").text

        machine.shell(f"{APT} libvulkan1 mesa-vulkan-drivers man-db bash-completion")
        client = serve(machine, program, "-m", "/srv/models/smol", "--device", "Vulkan0")
        check_answer(client)
        assert client.get("/props").json()["n_gpu_layers"] == 31

        manual = machine.shell(f"PATH={prefix}/bin:$PATH MANWIDTH=100 man --warnings vkserve")
        flags = re.findall(r"--[\w-]+", machine.run(program, "--help") + machine.run(program, "compare", "--help"))
        assert "warning:" not in manual and [flag for flag in flags if flag not in manual] == []
        load = ". /usr/share/bash-completion/bash_completion; _comp_load vkserve; complete -p vkserve"
        assert machine.run("bash", "-c", f"PATH={prefix}/bin:$PATH; {load}") == "complete -F _vkserve vkserve"


def test_the_tarball_downloads_with_the_systems_certificates(debian):
    """Its libcurl was built to look for them in the checkout."""
    trust = ["--volume=/etc/ssl/certs/ca-certificates.crt:/etc/ssl/certs/ca-certificates.crt:ro"]
    trust += [f"--env={name}" for name in os.environ if name.startswith("HF_") and "TOKEN" not in name]
    with debian(options=trust) as machine:
        machine.shell(WAYS["tarball"][0])
        question = ["-p", "What is the capital of France?", "--temp", "0", "-n", "12", "-c", "256"]
        assert "Paris" in machine.run(
            "/opt/here/bin/vkserve", "run", "-hf", "HuggingFaceTB/SmolLM2-135M-Instruct", *question
        )


def test_the_tarball_has_the_licences_of_its_libraries(packages):
    listing = run("tar", "-tf", *packages.glob("*.tar.gz"))
    for library, package in [
        ("libcurl.so", "libcurl-"),
        ("libjpeg.so", "libjpeg-turbo-"),
        ("libpng16.so", "libpng-"),
        ("libspdlog.so", "spdlog-"),
        ("libyaml", "yaml-"),
    ]:
        assert f"/lib/vkserve/{library}" in listing and f"/share/doc/vkserve/libraries/{package}" in listing
    assert "libvulkan" not in listing and "/etc/" not in listing


@pytest.fixture(scope="module")
def systemd_image(base):
    draft = run("buildah", "from", "--pull-never", base)
    run("buildah", "run", draft, "--", "sh", "-c", f"{APT} systemd systemd-sysv dbus libvulkan1 mesa-vulkan-drivers")
    run("buildah", "commit", "--rm", draft, "localhost/debian-13:systemd")
    return "localhost/debian-13:systemd"


def test_the_service_under_systemd(debian, systemd_image):
    port = free_port()
    client = client_for(port)
    # The unit's sandbox is made of mounts.
    with debian(systemd_image, ["/sbin/init"], ["--systemd=always", "--cap-add=SYS_ADMIN"]) as machine:

        def show(name):
            return machine.run("systemctl", "show", "--value", f"--property={name}", "vkserve")

        def configure(*lines):
            machine.run("sh", "-c", 'printf "%s\\n" "$@" >/etc/vkserve/vkserve.toml', "-", f"port = {port}", *lines)

        machine.shell(WAYS["debian-13-deb"][0])
        assert machine.run("systemd-analyze", "verify", "--man=no", "vkserve.service") == ""
        machine.run("systemd-analyze", "security", "--threshold=20", "vkserve.service")

        assert attempt("podman", "exec", machine.name, "systemctl", "start", "vkserve").returncode != 0  # no model
        assert (show("ExecMainStatus"), show("ActiveState")) == ("2", "failed")

        configure('model = "/srv/models/smol"', "ctx-size = 1024", 'device = "Vulkan0"')
        machine.shell("umask 077; printf 'LLAMA_API_KEY=secret\nGALLIVM_PERF=nopt\n' >/etc/vkserve/secrets.env")
        machine.run("systemctl", "start", "vkserve")
        assert is_healthy(client) and show("StatusText").startswith("serving smol at")
        assert client.get("/props").status_code == 401
        client.headers["Authorization"] = "Bearer secret"
        assert client.get("/props").json()["n_gpu_layers"] == 31
        check_answer(client)
        machine.shell("ls /var/cache/vkserve/vkserve/pipelines/*/verdicts.bin")
        status = machine.run("cat", f"/proc/{show('MainPID')}/status")
        assert re.search(r"Uid:\s6\d{4}.*CapBnd:\s0+\n.*NoNewPrivs:\s1\nSeccomp:\s2", status, re.DOTALL)

        configure('model = "/srv/models/smol"', "ctx-size = 1024")
        machine.run("systemctl", "restart", "vkserve")
        check_drain(client, lambda: machine.run("systemctl", "stop", "--no-block", "vkserve"))
        machine.run("systemctl", "stop", "vkserve")
        assert show("Result") == "success"

        machine.run("systemctl", "enable", "--now", "vkserve")
        machine.run("dpkg", "--install", *machine.shell("ls /packages/debian/*.deb").split())
        assert f"port = {port}" in machine.run("cat", "/etc/vkserve/vkserve.toml")
        machine.run("dpkg", "--purge", "vkserve")
        assert not is_healthy(client) and "vkserve" not in machine.shell("ls -R /etc/systemd /var/cache")
