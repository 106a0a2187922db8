"""A real model in LangChain's tool loop and structured output, on the CPU."""

import sys

import pydantic
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool


@tool
def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"It is 23 degrees and sunny in {city}."


class Person(pydantic.BaseModel):
    name: str
    age: int


def check_tool_loop(llm) -> None:
    """Left to itself, so small a model seldom calls a tool. Its final answer draws on the result."""
    messages = [HumanMessage("What is the weather in Paris?")]
    asking = llm.bind_tools([get_weather], tool_choice="required", parallel_tool_calls=False).invoke(messages)
    (call,) = asking.tool_calls
    assert (call["name"], call["args"]) == ("get_weather", {"city": "Paris"})
    answer = llm.bind_tools([get_weather]).invoke([*messages, asking, get_weather.invoke(call)])
    assert "23 degrees" in answer.text and not answer.tool_calls


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")  # LangChain's, on the client's own parsed types
def test_langchain_through_chat_completions_and_responses(own_server, real_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)  # LangChain would spend seconds on importing it
    from langchain_openai import ChatOpenAI

    server = own_server
    server.spawn(["-m", str(real_model), "--port", str(server.port), "--device", "none", "-c", "1024", "-np", "1"])
    client = {
        "base_url": f"{server.wait().url}/v1",
        "api_key": "any",
        "http_client": server.anonymous,
        "max_retries": 0,
    }
    for use_responses_api in (False, True):
        llm = ChatOpenAI(model="local", use_responses_api=use_responses_api, temperature=0, max_tokens=48, **client)
        check_tool_loop(llm)
        person = llm.with_structured_output(Person).invoke("Maria is 31 years old. Give her name and age as JSON.")
        assert person == Person(name="Maria", age=31)
