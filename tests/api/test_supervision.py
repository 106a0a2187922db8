"""What the server tells systemd."""

import os
import signal
import socket

import pytest


@pytest.fixture(params=["path", "abstract"])
def supervisor(request, tmp_path_factory):
    name = f"@vkserve-{os.getpid()}" if request.param == "abstract" else str(tmp_path_factory.mktemp("n") / "socket")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(name.replace("@", "\0"))
        listener.settimeout(120)
        yield listener, {"NOTIFY_SOCKET": name}


def test_ready_means_that_requests_are_answered(own_server, model, supervisor):
    listener, variables = supervisor
    own_server.spawn(["-m", model.path, "--device", "none", "--port", str(own_server.port)], variables)
    assert listener.recv(4096).decode() == f"READY=1\nSTATUS=serving tiny.gguf at {own_server.url}"
    assert own_server.text()
    own_server.process.send_signal(signal.SIGTERM)
    assert listener.recv(4096).startswith(b"STOPPING=1\n") and own_server.process.wait(60) == 0


def test_a_server_that_fails_to_load_is_never_ready(own_server, supervisor):
    listener, variables = supervisor
    own_server.spawn(["-m", "absent.gguf", "--port", "0"], variables)
    assert own_server.process.wait(60) == 1
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.recv(4096)


@pytest.mark.parametrize("name", ["/absent", "/" + "x" * 200])
def test_a_supervisor_that_is_not_there_is_only_a_warning(own_server, name):
    server = own_server.start("-c 256 --device none", {"NOTIFY_SOCKET": name})
    server.kill()
    assert server.process.returncode == 0 and "cannot notify the supervisor" in server.output
