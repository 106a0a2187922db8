"""Loading, a full queue, clients that leave, and stopping."""

import json
import math
import re
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

COMPLETIONS = "/v1/completions"
ONE_AT_A_TIME = "-c 32768 -np 1"
# Eight million tokens: a request that waits behind these times out, unless they are cancelled.
ENDLESS = {"prompt": ["a"] * 256, "ignore_eos": True}


def send(server, body: dict) -> closing[HTTPConnection]:
    connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", COMPLETIONS, json.dumps(body), server.headers)
    return closing(connection)


def wait_for_log(server, text: str) -> None:
    deadline = time.monotonic() + 60
    while text not in server.output:
        assert time.monotonic() < deadline, server.output
        time.sleep(0.002)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_the_server_answers_503_and_can_be_stopped_before_the_model_is_there(own_server, tmp_path, number):
    server = own_server
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(60)
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "no_proxy": "*", "HF_TOKEN": ""}
        server.spawn(["-hf", "owner/name", "--port", str(server.port)], hub | {"XDG_CACHE_HOME": str(tmp_path)})
        with silent_hub.accept()[0]:
            for response in (server.http.get("/health"), server.http.post(COMPLETIONS, json={"prompt": "a"})):
                assert server.error(response, 503)["code"] == "loading" and response.headers["retry-after"]
            server.process.send_signal(number)
            assert server.process.wait(10) == 0


def test_a_signal_ends_loading(own_server, real_model):
    own_server.spawn(["-m", str(real_model), "--port", str(own_server.port)])
    wait_for_log(own_server, "listening")
    own_server.process.terminate()
    assert own_server.process.wait(10) == 0
    assert "stopped while loading" in own_server.output


def test_a_full_queue_gets_429_and_empties_when_its_clients_leave(own_server):
    server = own_server.start(ONE_AT_A_TIME)
    with ExitStack() as clients:
        for _ in range(4):
            response = clients.enter_context(send(server, ENDLESS | {"stream": True})).getresponse()
            assert clients.enter_context(response).status == 200
        refused = server.http.post(COMPLETIONS, json=ENDLESS)
        assert server.error(refused, 429)["code"] == "queue_full" and refused.headers["retry-after"]
        assert server.get("/health") == {"status": "ok"}
    time.sleep(0.5)  # until the hang-ups have been noticed, the queue is still full
    assert server.chat().usage.completion_tokens == 16


def test_a_client_that_leaves_a_whole_reply_frees_its_place(own_server):
    server = own_server.start(ONE_AT_A_TIME)
    with send(server, ENDLESS):
        time.sleep(0.3)
    assert server.chat().usage.completion_tokens == 16


def test_a_waiting_stream_gets_comments_and_then_its_answer(own_server):
    server = own_server.start(ONE_AT_A_TIME + " -t 1")
    with ExitStack() as first:
        first.enter_context(first.enter_context(send(server, ENDLESS | {"stream": True})).getresponse())
        with server.http.stream("POST", "/v1/chat/completions", json=server.body(stream=True)) as waiting:
            lines = filter(None, waiting.iter_lines())
            assert next(lines) == ": keep-alive"
            first.close()
            assert list(lines)[-1] == "data: [DONE]"


def test_a_signal_lets_requests_finish(own_server):
    server = own_server.start(ONE_AT_A_TIME)
    with send(server, ENDLESS | {"stream": True}) as blocker, blocker.getresponse():
        waiting = server.http.send(
            server.http.build_request("POST", "/v1/chat/completions", json=server.body(stream=True)), stream=True
        )
        server.process.terminate()
        wait_for_log(server, "stopping")
        assert server.error(server.http.get("/health"), 503)["code"] == "shutting_down"
    with closing(waiting):
        assert waiting.read().endswith(b"data: [DONE]\n\n")
    assert server.process.wait(10) == 0


def test_a_second_signal_ends_requests_with_an_error(own_server):
    server = own_server.start(ONE_AT_A_TIME)
    with send(server, ENDLESS | {"stream": True}) as connection, connection.getresponse() as response:
        server.process.terminate()
        wait_for_log(server, "stopping")
        server.process.terminate()
        last = response.read().strip().split(b"\n")[-1]
    assert json.loads(last.removeprefix(b"data: "))["error"]["code"] == "shutting_down"
    assert server.process.wait(10) == 0


def test_half_a_request_does_not_hold_up_a_stop(own_server):
    server = own_server.start("-c 512")
    with socket.create_connection(("127.0.0.1", server.port)) as dawdler:
        dawdler.sendall(b"POST /tokenize HTTP/1.1\r\n")
        server.get("/health")
        server.process.terminate()
        assert server.process.wait(10) == 0


@pytest.mark.parametrize("flags", ["--device none", "--device Vulkan0 --device-profile baseline -np 1"])
def test_logits_that_are_not_finite_are_an_error_and_never_text(own_server, model, tmp_path, flags):
    server, damaged = own_server, tmp_path / "damaged.gguf"
    damaged.write_bytes(Path(model.path).read_bytes()[:-64] + struct.pack("<f", math.nan) * 16)
    server.spawn(["-m", str(damaged), "--port", str(server.port), "-c", "512", *flags.split()])
    assert "finite" in server.error(server.wait().http.post(COMPLETIONS, json={"prompt": "a"}), 500)["message"]
    (event,) = server.events(COMPLETIONS, prompt="a")
    assert "finite" in json.loads(event)["error"]["message"]


def test_large_bodies_do_not_add_up_in_memory(own_server):
    server = own_server.start("-c 512 -dev none")
    body = json.dumps({"prompt": "Z" * (1 << 20)})

    def peak() -> int:
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])

    def overflow(_=None) -> None:
        assert server.error(server.http.post(COMPLETIONS, content=body), 400)["code"] == "context_length_exceeded"

    idle = peak()
    overflow()
    one = peak() - idle
    with ThreadPoolExecutor(12) as clients:
        list(clients.map(overflow, range(12)))
    assert peak() - idle < 3 * one


def test_a_large_request_that_waits_holds_up_no_other(own_server):
    server = own_server.start(ONE_AT_A_TIME + " --metrics")
    padding = {"unknown": " " * (1 << 20)}
    with send(server, ENDLESS | padding):
        deadline = time.monotonic() + 60
        while "\nllamacpp:requests_deferred 255\n" not in server.http.get("/metrics").text:
            assert time.monotonic() < deadline
        assert server.tokenize("a", **padding) == [ord("a")]


@pytest.mark.parametrize("flags", ["--device none -t 2", "--device Vulkan0 --device-profile baseline"])
def test_no_thread_of_an_idle_server_ever_runs(own_server, flags):
    server = own_server.start(f"-c 512 -np 1 {flags}")
    assert server.chat(max_tokens=2).usage.completion_tokens == 2

    def activity() -> list:
        """A thread that polls is switched to, and one that spins has processor time."""
        process = Path(f"/proc/{server.process.pid}")
        switches = [re.findall(r"ctxt_switches:.*", task.read_text()) for task in process.glob("task/*/status")]
        assert switches and all(switches)
        return [switches, (process / "stat").read_text().rpartition(")")[2].split()[11:13]]

    for _ in range(20):  # the request's own threads may still be ending
        with suppress(FileNotFoundError, ProcessLookupError):
            before = activity()
            time.sleep(0.6)
            if activity() == before:
                return
    pytest.fail("the server never comes to rest")


def test_a_taken_port_is_an_error(server, own_server, model):
    own_server.spawn(["-m", model.path, "--port", str(server.port)])
    assert own_server.process.wait(30) == 1
    assert f"port {server.port}: Address already in use" in own_server.output


def test_the_log_holds_no_prompt_and_no_key(own_server):
    server = own_server.start("-c 512 -v")
    server.chat("my-secret")
    server.error(server.http.post("/v1/chat/completions", content='{"messages": my-secret'), 400)
    server.error(server.anonymous.get("/props?my-secret", headers={"Authorization": "Bearer my-secret"}), 401)
    server.error(server.http.get("/a%0aforged"), 404)
    assert "POST /v1/chat/completions 200" in server.output
    assert not any(text in server.output for text in ("my-secret", server.key, "\nforged"))
