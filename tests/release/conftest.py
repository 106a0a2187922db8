"""Fixtures for scripts/check-release. The images stay in build/containers, so a second run reuses their layers."""

import os
import shutil

import pytest

from containers import attempt, run
from lavapipe import ROOT

STORE = ROOT / "build/containers"
BASE = "localhost/debian-13"


@pytest.fixture(scope="session", autouse=True)
def private_store():
    """These settings also work inside a virtual machine or another container."""
    driver = os.environ.get("STORAGE_DRIVER", "overlay")
    STORE.mkdir(parents=True, exist_ok=True)
    (STORE / "storage.conf").write_text(
        f'[storage]\ndriver = "{driver}"\ngraphroot = "{STORE}/graph"\nrunroot = "/run/vkserve-check"'
    )
    (STORE / "containers.conf").write_text(
        '[containers]\ndefault_ulimits = ["nofile=8192:8192", "nproc=8192:8192"]\nlog_driver = "k8s-file"\n'
        '[engine]\nruntime = "runc"\nevents_logger = "file"\ntmp_dir = "/run/vkserve-check/podman"'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_STORAGE_CONF", str(STORE / "storage.conf"))
        patch.setenv("CONTAINERS_CONF", str(STORE / "containers.conf"))
        patch.setenv("BUILDAH_ISOLATION", "chroot")
        patch.delenv("STORAGE_DRIVER", raising=False)
        for name in [name for name in os.environ if name.startswith(("VK", "LP_", "GALLIVM_"))]:
            patch.delenv(name)  # the other tests' lavapipe; `buildah run` would pass it on
        yield


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A bare Debian 13."""
    if attempt("buildah", "inspect", "--type=image", BASE).returncode != 0:
        root = tmp_path_factory.mktemp("debian")
        run("debootstrap", "--variant=minbase", "trixie", root, *os.environ.get("MIRROR", "").split())
        draft = run("buildah", "from", "scratch")
        run("buildah", "add", draft, root, "/")
        run("buildah", "commit", "--rm", draft, BASE)
        shutil.rmtree(root)
    return BASE


@pytest.fixture(scope="session")
def commit():
    return run("git", "-C", ROOT, "rev-parse", "HEAD")


@pytest.fixture(scope="session")
def clone(commit):
    def make(folder):
        run("git", "clone", "--quiet", ROOT.as_uri(), folder)
        run("git", "-C", folder, "checkout", "--quiet", commit)
        return folder

    return make


@pytest.fixture(scope="session")
def build_image(base, clone, commit):
    """The checkout is kept with the layers, as a new clone's .git would have them made again."""
    checkout = STORE / f"checkout-{commit}"
    if not checkout.exists():
        for older in STORE.glob("checkout-*"):
            shutil.rmtree(older)
        attempt("buildah", "rmi", "--prune")
        clone(checkout)

    def build(tag, *flags):
        options = ["--layers", "--format=docker", "--pull-never", f"--build-arg=BASE={base}", f"--tag={tag}"]
        run("buildah", "build", *options, *flags, "--file=docker/Dockerfile", ".", cwd=checkout)
        return tag

    return build


@pytest.fixture(scope="session")
def image(build_image):
    return build_image("localhost/vkserve")


@pytest.fixture(scope="session")
def models(real_model, tmp_path_factory):
    """A folder that anybody can read, with the real model as `smol`."""
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(real_model, folder / "smol")
    run("chmod", "-R", "a+rX", folder)
    yield folder
    shutil.rmtree(folder)
