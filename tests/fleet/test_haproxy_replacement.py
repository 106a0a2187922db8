"""Replicas are replaced, or die, under load."""

import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from chats import CHAT, ENDLESS, chat, open_stream, tokens_in, user, words
from nameserver import Nameserver
from processes import PATIENCE, Proxy, Replica, eventually, free_port

CLIENTS = 6


@contextmanager
def flawless_load(proxy: Proxy, padding: int = 0) -> Iterator[None]:
    """Clients that never try again send requests throughout the block. Each must get its whole answer."""
    stop = threading.Event()

    def client(name: int) -> int:
        done = 0
        while not stop.is_set():
            tokens = (4, 40, 200)[done % 3]
            body = chat(words(20, (name, done)), tokens, stream=done % 2 == 0) | {"padding": "x" * padding}
            assert tokens_in(proxy.http.post(CHAT, json=body)) == tokens
            done += 1
        return done

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, name) for name in range(CLIENTS)]
        try:
            yield
        finally:
            stop.set()
            print(sum(client.result() for client in clients), "requests were answered in full")


def wait_for_work(replica: Replica) -> None:
    eventually(replica.running, "a replica to get requests")


def test_a_rolling_restart_loses_no_request(proxy, replicas):
    """HAProxy gets no warning: it learns of each drain from a 503 or a refused connection."""
    with flawless_load(proxy):
        for replica in replicas:
            wait_for_work(replica)
            replica.drain()
            replica.start()
            wait_for_work(replica.wait_until_ready())
            proxy.wait_for_replicas(3)
    repeated = sum(entry["retries"] != "0" for entry in proxy.entries())
    print(repeated, "of them by a second replica")
    assert repeated > 0


def test_a_rollout_through_dns_loses_no_request_even_if_too_large_to_repeat(fleet):
    """As in Kubernetes: a pod leaves the Service first, and gets its signal after a pause."""
    port = free_port()
    old = {f"127.0.0.{n}": fleet.replica(host=f"127.0.0.{n}", port=port) for n in (2, 3, 4)}
    dns = fleet.own(Nameserver(list(old)))
    proxy = fleet.discovering(dns, port)
    with flawless_load(proxy, padding=600_000):
        for (host, replica), new_host in zip(old.items(), ["127.0.0.5", "127.0.0.6", "127.0.0.7"], strict=True):
            wait_for_work(replica)
            dns.hosts = [other for other in dns.hosts if other != host]
            proxy.wait_for_replicas(2)
            eventually(lambda: all(name in proxy.usable() for name in proxy.under_way()), "its requests to end")
            replica.drain()
            successor = fleet.replica(host=new_host, port=port)
            dns.hosts = [*dns.hosts, new_host]
            wait_for_work(successor)


def session_on(proxy: Proxy, replica: str) -> dict[str, str]:
    sessions = ({"X-Session-Id": f"session-{number}"} for number in range(100))
    return next(s for s in sessions if proxy.replica_for(CHAT, {"messages": [user("Hello")]}, s) == replica)


def test_a_killed_replica_loses_only_its_own_streams(proxy, replicas):
    victim = replicas[0]
    on_victim, *elsewhere = (session_on(proxy, f"replica{number}") for number in (1, 2, 3))
    doomed = open_stream(proxy.http, "Hello", ENDLESS, on_victim)
    bystanders = [open_stream(proxy.http, "Hello", 4000, session) for session in elsewhere]
    victim.freeze()
    with ThreadPoolExecutor(1) as pool:
        unanswered = pool.submit(proxy.http.post, CHAT, json=chat("Hello", 8), headers=on_victim)
        eventually(lambda: unanswered.done() or proxy.under_way().get("replica1") == 2, "the request to be passed on")
        victim.process.kill()
        assert tokens_in(unanswered.result()) == 8

    with pytest.raises(httpx.TransportError):  # and not a clean end, which a client could take for the answer's
        doomed.read()
    assert [tokens_in(stream) for stream in bystanders] == [4000, 4000]
    assert proxy.entry(doomed)["replica"] == "replica1"

    # Its conversations move, before HAProxy marks it as down and after. The others stay.
    hello = {"messages": [user("Hello")]}
    assert proxy.replica_for(CHAT, hello, on_victim) != "replica1"
    proxy.wait_for_replicas(2)
    assert proxy.replica_for(CHAT, hello, on_victim) != "replica1"
    assert [proxy.replica_for(CHAT, hello, session) for session in elsewhere] == ["replica2", "replica3"]


def test_haproxy_finishes_its_streams_before_it_stops(proxy):
    stream = open_stream(proxy.http, "Hello", 2000)
    proxy.process.send_signal(signal.SIGUSR1)
    assert tokens_in(stream) == 2000
    proxy.http.close()
    assert proxy.process.wait(PATIENCE) == 0
