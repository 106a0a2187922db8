"""`cmake --install`. scripts/check-release goes further, with the packages on a bare system."""

import os
import subprocess

import pytest

from lavapipe import ROOT


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """The tree has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run([ROOT / ".env/build/bin/cmake", "--install", build_dir, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "second")


def output(*command, **variables):
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True).stdout


def test_it_has_one_program_and_what_goes_with_it(prefix):
    assert [path.name for path in (prefix / "bin").iterdir()] == ["vkserve"]
    assert "\\-\\-require\\-gpu" in (prefix / "share/man/man1/vkserve.1").read_text()
    assert "serve --require-gpu none" in (prefix / "share/bash-completion/completions/vkserve").read_text()
    assert (prefix / "lib/systemd/system/vkserve.service").exists() and (prefix / "share/doc/vkserve/LICENSE").exists()


def test_it_loads_nothing_from_the_checkout_and_answers(prefix, real_model):
    libraries = output("ldd", prefix / "bin/vkserve")
    assert f"{prefix}/bin/../lib/vkserve/libspdlog" in libraries and ".env" not in libraries
    question = ["-p", "What is the capital of France?", "--temp", "0", "-n", "12", "-c", "256", "--device", "none"]
    assert "Paris" in output(prefix / "bin/vkserve", "run", "-m", real_model, *question)


def test_without_a_working_loader_it_starts_and_says_so(prefix, tmp_path):
    (tmp_path / "libvulkan.so.1").touch()
    listing = output(prefix / "bin/vkserve", "devices", LD_LIBRARY_PATH=str(tmp_path))
    assert "there is no Vulkan loader" in listing and "libvulkan1" in listing
