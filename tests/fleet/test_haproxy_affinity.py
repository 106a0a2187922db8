"""A conversation stays on one replica, and different ones spread."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from chats import CHAT, ENDLESS, chat, open_stream, user, words
from nameserver import Nameserver
from processes import HAPROXY, HAPROXY_FILES, free_port, output_of

SYSTEM = {"role": "system", "content": words(200, "system")}
REPLY = {"role": "assistant", "content": "Yes."}
CONVERSATIONS = 12


def parts(text: str, kind: str = "text", **extra: object) -> list[dict]:
    return [{"type": kind, "text": text, **extra}]


def chat_turns(text: str) -> list[tuple[str, dict]]:
    return [
        (CHAT, {"messages": [SYSTEM, user(text)]}),
        (CHAT, {"messages": [SYSTEM, user(parts(text)), REPLY, user("And then?")]}),
        (CHAT, {"temperature": 1, "messages": [SYSTEM, {"content": text, "name": "a", "role": "user"}, REPLY]}),
    ]


def messages_turns(text: str) -> list[tuple[str, dict]]:
    """Anthropic's clients mark the newest message for caching, and may send older ones as strings."""
    marked = {"cache_control": {"type": "ephemeral"}}
    system = {"system": parts(SYSTEM["content"], **marked)}
    return [
        ("/v1/messages", system | {"messages": [user(parts(text, **marked))]}),
        ("/v1/messages", system | {"messages": [user(text), REPLY, user(parts("And then?", **marked))]}),
    ]


def responses_turns(text: str) -> list[tuple[str, dict]]:
    system = {"instructions": SYSTEM["content"]}
    first = {"type": "message", **user(parts(text, "input_text"))}
    return [
        ("/v1/responses", system | {"input": text}),
        ("/v1/responses", system | {"input": [first, REPLY, user("And then?")]}),
    ]


def completion_turns(text: str) -> list[tuple[str, dict]]:
    start = f"{text} {words(700, 'story')}"
    return [("/v1/completions", {"prompt": start}), ("/completion", {"seed": 1, "prompt": f"{start} and then"})]


def keyed_turns(text: str) -> list[tuple[str, dict]]:
    return [(CHAT, {"messages": [user(first)], "prompt_cache_key": text}) for first in ("Hello", "A summary")]


def oversized_turns(text: str) -> list[tuple[str, dict]]:
    body = {"messages": [SYSTEM, user(text)]}
    return [(CHAT, body), (CHAT, body | {"padding": "x" * 2**20})]


def expect_kept_and_spread(replicas_by_conversation: list[set[str]]) -> None:
    assert all(len(replicas) == 1 for replicas in replicas_by_conversation)
    assert len(set.union(*replicas_by_conversation)) == 3


@pytest.mark.parametrize(
    "turns", [chat_turns, messages_turns, responses_turns, completion_turns, keyed_turns, oversized_turns]
)
def test_a_body_names_its_conversation(proxy, turns):
    texts = [f'Say "{{[}}" \\ in 中文,\n{words(20, "shared")} {number}' for number in range(CONVERSATIONS)]
    expect_kept_and_spread([{proxy.replica_for(*turn) for turn in turns(text)} for text in texts])


def test_spacing_and_unicode_escapes_do_not_hide_a_conversation(proxy):
    def replica_for(messages: list[dict], **layout) -> str:
        response = proxy.http.post(CHAT, content=json.dumps(chat(messages, 1), ensure_ascii=True, **layout))
        return proxy.entry(response.raise_for_status())["replica"]

    texts = [f"中文 {number}" for number in range(CONVERSATIONS)]
    expect_kept_and_spread(
        [{replica_for([SYSTEM, user(text)]), replica_for([SYSTEM, user(parts(text))], indent=2)} for text in texts]
    )


@pytest.mark.parametrize("header", ["X-Session-Id", "X-Claude-Code-Session-Id", "Session-Id"])
def test_a_header_overrules_the_body(proxy, header):
    bodies = [{"messages": [user(text)], "prompt_cache_key": text} for text in ("a", "b", "c")]
    sessions = [{header: f"session-{number}"} for number in range(CONVERSATIONS)]
    expect_kept_and_spread([{proxy.replica_for(CHAT, body, session) for body in bodies} for session in sessions])


def test_conversations_with_one_system_prompt_spread_evenly(proxy):
    shares = Counter(proxy.replica_for(CHAT, {"messages": [SYSTEM, user(words(5, i))]}) for i in range(150))
    assert len(shares) == 3 and min(shares.values()) >= 35, shares


def test_one_conversation_cannot_overload_its_replica(proxy):
    streams = [open_stream(proxy.http, "The same", ENDLESS) for _ in range(12)]
    assert max(proxy.under_way().values()) == 1.5 * len(streams) / 3


def hit_rate(proxy, clients: int) -> float:
    """24 conversations of 6 turns. The order changes, or round robin would fall into step with them."""
    histories = [[SYSTEM] for _ in range(24)]

    def take_turn(number: int) -> dict:
        history = histories[number]
        history.append(user(words(100, (number, len(history)))))
        answer = proxy.http.post(CHAT, json=chat(history, 8)).raise_for_status().json()
        history.append(REPLY)
        return answer["usage"]

    with ThreadPoolExecutor(clients) as pool:
        orders = [Random(turn).sample(range(len(histories)), len(histories)) for turn in range(6)]
        usages = [usage for order in orders for usage in pool.map(take_turn, order)]
    return sum(u["prompt_tokens_details"]["cached_tokens"] for u in usages) / sum(u["prompt_tokens"] for u in usages)


@pytest.mark.parametrize(("clients", "lead"), [(1, 0.15), (12, 0.03)])
def test_the_cache_hit_rate_beats_round_robin(fleet, proxy, tmp_path, clients, lead):
    round_robin = tmp_path / "round-robin.cfg"
    round_robin.write_text((HAPROXY_FILES / "replicas-listed.cfg").read_text() + "    balance roundrobin\n")
    baseline = hit_rate(fleet.listing([fleet.replica() for _ in range(3)], round_robin), clients)
    shipped = hit_rate(proxy, clients)
    print(f"{clients} at once: {shipped:.1%} of prompt tokens were cached, and {baseline:.1%} with round robin")
    assert shipped > baseline + lead


def test_proxies_that_learn_addresses_in_different_orders_agree(fleet):
    if int(re.search(r"version (\d+)", output_of(HAPROXY, "-v"))[1]) < 3:
        pytest.skip("hashing by address needs HAProxy 3.0: name one in HAPROXY")
    port, hosts = free_port(), ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
    for host in hosts:
        fleet.replica("--alias", host, host=host, port=port)

    def hosts_chosen(order: list[str]) -> list[str]:
        dns = fleet.own(Nameserver(order[:1]))
        proxy = fleet.discovering(dns, port)
        dns.hosts = order
        proxy.wait_for_replicas(len(order))
        return [proxy.http.post(CHAT, json=chat(words(5, i), 1)).json()["model"] for i in range(30)]

    chosen = hosts_chosen(hosts)
    assert set(chosen) == set(hosts)
    assert hosts_chosen(hosts[::-1]) == chosen
