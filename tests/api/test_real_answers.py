"""A real chat model answers sensibly through the official client."""

import pytest

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def serve(server, real_model, device: str):
    server.spawn(["-m", str(real_model), "--port", str(server.port), "--device", device, "-c", "512", "-np", "1"])
    return server.wait().client


@pytest.mark.parametrize("device", ["none", "Vulkan0"])
def test_the_capital_of_france(own_server, real_model, device):
    client = serve(own_server, real_model, device)
    request = {"model": "any", "messages": QUESTION, "temperature": 0, "max_tokens": 7}
    whole = client.chat.completions.create(**request)
    assert whole.choices[0].message.content == "The capital of France is Paris."
    chunks = client.chat.completions.create(stream=True, **request)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "The capital of France is Paris."


def test_a_conversation_is_remembered_and_turns_end(own_server, real_model):
    client = serve(own_server, real_model, "none")
    messages = [
        {"role": "user", "content": "My dog is called Biscuit."},
        {"role": "assistant", "content": "That is a lovely name."},
        {"role": "user", "content": "What is my dog called?"},
    ]
    (choice,) = client.chat.completions.create(model="any", messages=messages, temperature=0, max_tokens=80).choices
    assert "Biscuit" in choice.message.content and choice.finish_reason == "stop"
    counting = client.completions.create(model="any", prompt="1, 2, 3, 4,", temperature=0, max_tokens=20, stop=", 8")
    assert counting.choices[0].text == " 5, 6, 7"
