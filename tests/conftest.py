"""Fixtures for all Python tests. pyproject.toml puts tools/ on the path, so a test may `import make_model`."""

import os
from pathlib import Path

import pytest

import lavapipe

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Together these reach every rung of the kernel ladder.
DEVICES = {
    "cpu": ["--device", "none"],
    "vulkan": ["--device", "Vulkan0"],
    "no-matrix": ["--device", "Vulkan0", "--device-profile", "no-matrix"],
    "baseline": ["--device", "Vulkan0", "--device-profile", "baseline"],
}


def pytest_configure() -> None:
    """Every program that a test starts sees lavapipe and validation, and none of the user's server settings."""
    for name in [name for name in os.environ if name.startswith("LLAMA_")]:
        del os.environ[name]
    os.environ.update(lavapipe.variables())


@pytest.fixture(scope="session")
def build_dir() -> Path:
    return lavapipe.ROOT / "build"


@pytest.fixture(scope="session")
def vkserve(build_dir: Path) -> Path:
    program = build_dir / "vkserve"
    if not program.exists():
        pytest.fail(f"{program} is missing: run scripts/build")
    return program


@pytest.fixture(scope="session")
def test_data() -> Path:
    """The folder of public tokenizer vectors and chat templates."""
    folder = os.environ.get("VKSERVE_TEST_DATA")
    if not folder:
        pytest.skip("VKSERVE_TEST_DATA is not set")
    if not Path(folder).is_dir():
        pytest.fail(f"VKSERVE_TEST_DATA is {folder}, which is not a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def real_model() -> Path:
    """A folder with a real chat model's weights, configuration and tokenizer, kept in Hugging Face's cache."""
    from huggingface_hub import hf_hub_download  # slow to import, and few tests need it

    files = [
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "special_tokens_map.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ]
    # Each by its name, as not every mirror can list a revision's files.
    (folder,) = {Path(hf_hub_download(REAL_MODEL, name)).parent for name in files}
    return folder


@pytest.fixture(scope="session")
def llama_cpp() -> Path:
    """The folder with llama-server, llama-quantize and llama.cpp's other programs."""
    return lavapipe.TEST_PREFIX / "bin"


@pytest.fixture(scope="session", params=DEVICES)
def device(request: pytest.FixtureRequest) -> list[str]:
    """The flags that select one executor. A test that takes this runs once for each."""
    return list(DEVICES[request.param])
