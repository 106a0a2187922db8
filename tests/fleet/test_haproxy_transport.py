"""What passes through HAProxy: streams, hang-ups, large and odd bodies, slow answers and request ids."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chats import CHAT, ENDLESS, chat, open_stream, tokens_in
from processes import eventually

MIB = 2**20


def test_a_few_bytes_of_an_unfinished_stream_arrive(fleet):
    """The stream waits behind an endless one, so no buffer fills: a proxy that held its comment back would hang."""
    replica = fleet.replica("-np", "1")
    proxy = fleet.listing([replica] * 3)
    endless = open_stream(replica.http, "First", ENDLESS)
    waiting = open_stream(proxy.http, "Second", 1)
    assert ": keep-alive" in waiting.iter_lines()
    endless.close()


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_hang_up_cancels_the_request(proxy, replicas, stream):
    client = http.client.HTTPConnection(proxy.address)
    client.request("POST", CHAT, json.dumps(chat("Hello", ENDLESS, stream)))
    busy = eventually(lambda: next((r for r in replicas if r.running()), None), "the request to run")
    client.close()
    eventually(lambda: busy.responses(499), "the replica to notice")
    eventually(lambda: not proxy.under_way(), "HAProxy to drop the request, not to send it again")
    eventually(lambda: not any(r.running() for r in replicas), "the work to end")


def test_a_silent_answer_outlasts_the_timeout_for_clients(fleet):
    replica = fleet.replica("-np", "1")
    proxy = fleet.listing([replica] * 3, FLEET_CLIENT_TIMEOUT="2s")
    endless = open_stream(replica.http, "First", ENDLESS)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(proxy.http.post, CHAT, json=chat("Second", 4))
        eventually(proxy.under_way, "the request to be passed on")
        time.sleep(3)
        endless.close()
        assert tokens_in(answer.result()) == 4


def test_an_answer_past_its_timeout_is_cancelled_and_not_repeated(fleet, replicas):
    proxy = fleet.listing(replicas, FLEET_ANSWER_TIMEOUT="1s")
    response = proxy.http.post(CHAT, json=chat("Hello", ENDLESS))
    assert (response.status_code, response.json()["error"]["code"]) == (504, "replica_timeout")
    assert proxy.entry(response)["retries"] == "0"
    eventually(lambda: any(r.responses(499) for r in replicas), "the replica to notice")


def test_the_replica_alone_limits_a_body(proxy):
    def padded(size: int) -> bytes:
        return json.dumps(chat("Hello", 2)).encode().rjust(size)

    assert tokens_in(proxy.http.post(CHAT, content=padded(16 * MIB))) == 2
    assert tokens_in(proxy.http.post(CHAT, content=iter([padded(2 * MIB)]))) == 2  # in chunks
    assert proxy.http.post(CHAT, content=padded(16 * MIB + 1)).status_code == 413


def test_bodies_that_nearly_match_the_patterns_get_the_replicas_refusal(proxy):
    """HAProxy's watchdog would end it over a search that took quadratic time."""
    starts = ["", '{"role":"user","content":[', '{"role":"user","content":"']
    units = ['"content":[', '"content":["', '"role":"user",', '"cache_control":{', '"prompt":[', '"', "\\", " ", "a,"]
    for body in (start + unit * (500_000 // len(unit)) + "]\0" for start in starts for unit in units):
        assert proxy.http.post(CHAT, content=body).json()["error"]["type"] == "invalid_request_error"


@pytest.mark.parametrize("sent", ["mine-1", None, "with space", "x" * 129], ids=["kept", "none", "odd", "long"])
def test_the_client_haproxy_and_the_replica_share_a_request_id(fleet, sent):
    replica = fleet.replica("--log-format", "json")
    proxy = fleet.listing([replica] * 3)
    response = proxy.http.post(CHAT, json=chat("Hello", 1), headers={"X-Request-Id": sent} if sent else {})
    (returned,) = response.headers.get_list("X-Request-Id")
    assert (returned == sent) == (sent == "mine-1")
    assert proxy.entry(response)["status"] == "200"
    eventually(lambda: f'"{returned}"' in replica.log.read_text(), "the replica to log the id")


def test_without_replicas_the_error_has_the_apis_shape(proxy, replicas):
    for replica in replicas:
        replica.drain()
    response = proxy.wait_for_replicas(0).http.post(CHAT, json=chat("Hello", 1))
    assert (response.status_code, response.json()["error"]["code"]) == (503, "no_replica")
    assert response.headers["Retry-After"] == "1"
    assert proxy.entry(response)["status"] == "503"
    assert proxy.http.get("/health").status_code == 503
    assert proxy.http.get(f"http://{proxy.status_address}/health").status_code == 200
