"""Docker Compose itself runs docker/compose.yaml, against podman's copy of Docker's API."""

import json
import subprocess

import pytest

from containers import attempt, check_answer, client_for, free_port, is_healthy, run, wait_until
from lavapipe import ROOT


@pytest.fixture
def compose(image, models, tmp_path, monkeypatch):
    """The host's loopback takes the place of the published port, which would need rules in the host's firewall."""
    port, socket = free_port(), tmp_path / "api"
    settings = json.dumps({"LLAMA_ARG_HOST": "127.0.0.1", "LLAMA_ARG_PORT": port})
    override = tmp_path / "override.yaml"
    override.write_text(f"services: {{vkserve: {{network_mode: host, ports: !reset [], environment: {settings}}}}}")
    for name, value in {"DOCKER_HOST": f"unix://{socket}", "MODELS": str(models), "MODEL": "smol"}.items():
        monkeypatch.setenv(name, value)
    command = [ROOT / ".env/deploy/bin/docker-compose", "-f", ROOT / "docker/compose.yaml", "-f", override]
    with subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{socket}"]) as engine:
        wait_until(socket.exists)
        yield command, client_for(port)
        attempt(*command, "down", "--volumes")
        engine.terminate()


def test_it_serves_a_model_from_the_hosts_folder_and_stops_cleanly(compose):
    command, client = compose
    run(*command, "up", "--detach", "--no-build", "--pull=never")
    wait_until(lambda: is_healthy(client), lambda: run(*command, "logs"))
    check_answer(client)
    run(*command, "stop")
    assert run(*command, "ps", "--all", "--format={{.ExitCode}}") == "0"
