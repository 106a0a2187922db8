"""Speculation through the chat API. tests/oracle/test_speculation.py has the sources and the model families."""

import pytest

QUESTION = {"role": "user", "content": "Hello"}
MUSING = [QUESTION, {"role": "assistant", "content": "<think>\n"}]
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"x": {"type": "string"}}}}}
REQUESTS = {
    "a budget that ends within a draft": {"messages": MUSING, "thinking_budget_tokens": 13},
    "a budget that is spent": {"messages": MUSING, "thinking_budget_tokens": 0},
    "a required call": {"messages": [QUESTION], "tools": [TOOL], "tool_choice": "required"},
    "several choices": {"messages": [QUESTION], "n": 3, "logprobs": True, "top_logprobs": 2},
    "a stop string": {"messages": [QUESTION], "stop": ["aab", "bbb"]},
}


def answers(server) -> tuple[dict, int]:
    """Each request's choices, and the accepted draft tokens of the one whose budget is spent."""
    common = {"max_tokens": 40, "seed": 1, "temperature": 2, "logit_bias": {"97": 100, "98": 100}}
    replies = {
        name: server.http.post("/v1/chat/completions", json=common | request).raise_for_status().json()
        for name, request in REQUESTS.items()
    }
    for choice in (choice for reply in replies.values() for choice in reply["choices"]):
        for call in choice["message"].get("tool_calls", []):
            del call["id"]
    accepted = replies["a budget that is spent"]["timings"].get("draft_n_accepted", 0)
    return {name: (reply["choices"], reply["usage"]["completion_tokens"]) for name, reply in replies.items()}, accepted


@pytest.mark.parametrize("fixed", [True, False], ids=["fixed", "measured"])
def test_chats_are_the_same_with_drafts(own_server, fixed):
    flags = "--device none --deterministic -c 4096 -np 4"
    plain, _ = answers(own_server.start(flags))
    own_server.kill()
    drafted, accepted = answers(own_server.start(f"{flags} -md {own_server.model.path} {'--spec-fixed' * fixed}"))
    assert drafted == plain
    assert plain["a budget that ends within a draft"][0][0]["message"]["content"]
    assert accepted > 5 or not fixed  # otherwise the count depends on the machine's speed
