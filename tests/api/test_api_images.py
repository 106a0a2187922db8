"""Pictures in the three APIs and in `run`, on a tiny model of the Qwen family."""

import base64
import io
import json
import random
import socket
import struct
import subprocess
import urllib.parse
import zlib
from dataclasses import replace
from pathlib import Path

import anthropic
import openai
import pytest
from PIL import Image

import make_model
import make_pair
from agent_requests import PAGE, chat_call
from dialects import QWEN
from mock_hub import REPOSITORY, Hub

CHAT = "/v1/chat/completions"
SIDE = 32  # pixels along a token
PLACEHOLDER = "<|vision_start|><|image_pad|><|vision_end|>"
STEADY = {"temperature": 0, "cache_prompt": False}


def noise(seed: int, columns: int = 6, rows: int = 4, kind: str = "PNG") -> bytes:
    size, file = (columns * SIDE, rows * SIDE), io.BytesIO()
    Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1])).save(file, kind)
    return file.getvalue()


def hollow(width: int, height: int) -> bytes:
    """A PNG file with sound headers and no pixels, so any other refusal than that comes before decoding."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(b"\0")) + chunk(b"IEND")


def encoded(file: bytes) -> str:
    return base64.b64encode(file).decode()


def url(file: bytes) -> str:
    return f"data:image/png;base64,{encoded(file)}"


def text(words: str, kind: str = "text") -> dict:
    return {"type": kind, "text": words}


def part(source: bytes | str) -> dict:
    return {"type": "image_url", "image_url": {"url": url(source) if isinstance(source, bytes) else source}}


def block(file: bytes) -> dict:
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(file)}}


def user(*content: dict) -> list[dict]:
    return [{"role": "user", "content": list(content)}]


def ask(server, messages: list, **params):
    params = STEADY | {"max_tokens": 1, "logprobs": True, "top_logprobs": 5} | params
    return server.client.chat.completions.create(model="tiny", messages=messages, extra_body=params)


def odds(reply, choice: int = 0) -> list[float]:
    return [top.logprob for top in reply.choices[choice].logprobs.content[0].top_logprobs]


def same(values: list[float]):
    return pytest.approx(values, abs=5e-3)


def refusal(server, messages: list, **params) -> dict:
    return server.error(server.http.post(CHAT, json={"messages": messages, "max_tokens": 1} | params), 400)


@pytest.fixture(scope="module")
def pair(tmp_path_factory) -> tuple[Path, Path]:
    folder = tmp_path_factory.mktemp("pair")
    model, projector = folder / "tiny-F32.gguf", folder / "mmproj-F16.gguf"
    shape = make_model.Shape("qwen3vl", 2, 128, 256, 2, 1, 128, 1024)
    encoder = replace(make_pair.QWEN3_ENCODER, layers=1, width=128, ffn=256, heads=2, side=128)
    meta = make_model.metadata("tiny", shape, "f32", QWEN.template) | QWEN.metadata(shape.vocab)
    make_model.write(str(model), meta, list(make_model.tensors(shape, "f32")), 0)
    meta = make_pair.metadata("tiny", encoder, shape.width)
    make_model.write(str(projector), meta, make_pair.tensors(encoder, shape.width), 0)
    return model, projector


@pytest.fixture(scope="module")
def flags(pair) -> list[str]:
    bounds = ["--image-min-tokens", "1", "--image-max-tokens", "16384"]
    return ["-m", str(pair[0]), "--mmproj", str(pair[1]), "-c", "2048", *bounds]


@pytest.fixture(scope="module")
def seeing(module_server, flags):
    module_server.spawn([*flags, "--port", str(module_server.port), "-np", "4", "-v"])
    return module_server.wait()


@pytest.fixture(scope="module")
def claude(seeing):
    direct = anthropic.DefaultHttpxClient(trust_env=False)
    with anthropic.Anthropic(base_url=seeing.url, api_key="any", max_retries=0, http_client=direct) as client:
        yield client


def test_the_server_says_whether_it_sees(seeing, server):
    for one, sees in ((seeing, True), (server, False)):
        assert one.get("/props")["modalities"]["vision"] is sees
        assert ("multimodal" in one.get("/v1/models")["data"][0]["capabilities"]) is sees


def test_pictures_become_tokens_where_they_stand(seeing):
    messages = user(text("a"), text("b"), part(noise(1)), text("c"), part(noise(2, 3, 2, "JPEG")))
    prompt = seeing.prompt(messages)
    assert f"user\na\nb{PLACEHOLDER}c{PLACEHOLDER}<|im_end|>" in prompt
    reply = ask(seeing, messages)
    assert reply.usage.prompt_tokens == len(seeing.tokenize(prompt)) - 2 + 24 + 6
    assert reply.timings["image_n"] == 24 + 6
    assert "image_n" not in ask(seeing, user(text("a"))).timings


def test_the_order_of_pictures_matters(seeing):
    first, second = part(noise(1)), part(noise(2))
    assert odds(ask(seeing, user(first, second))) != same(odds(ask(seeing, user(second, first))))


def test_a_stream_is_the_same_answer(seeing):
    messages = user(part(noise(1)), text("What?"))
    request = {"model": "tiny", "messages": messages, "max_tokens": 6, "extra_body": STEADY}
    whole = seeing.client.chat.completions.create(**request)
    chunks = list(seeing.client.chat.completions.create(**request, stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert chunks[-1].timings["image_n"] == 24


def test_the_three_apis_make_one_prompt(seeing, claude, stream):
    """A prompt that is found in the prefix cache to its last page has the same tokens and the same pictures."""
    asked, result, tail = noise(10 + stream), noise(20, 4, 4), "And what is this one? " * 4
    chat = [
        *user(text("Look"), part(asked)),
        {"role": "assistant", "tool_calls": [chat_call("c1", "snap", {})]},
        {"role": "tool", "tool_call_id": "c1", "content": [part(result), text(tail)]},
    ]
    tokens = ask(seeing, chat, cache_prompt=True).usage.prompt_tokens
    cached = (tokens - 1) // PAGE * PAGE

    def input_image(file: bytes) -> dict:
        return {"type": "input_image", "image_url": url(file), "detail": "auto"}

    items = [
        *user(text("Look", "input_text"), input_image(asked)),
        {"type": "function_call", "call_id": "c1", "name": "snap", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": [input_image(result), text(tail, "input_text")]},
    ]
    response = seeing.client.responses.create(model="tiny", input=items, max_output_tokens=1, stream=stream)
    usage = (list(response)[-1].response if stream else response).usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (tokens, cached)
    assert seeing.client.responses.input_tokens.count(model="tiny", input=items).input_tokens == tokens

    messages = [
        *user(text("Look"), block(asked)),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "snap", "input": {}}]},
        *user({"type": "tool_result", "tool_use_id": "c1", "content": [block(result), text(tail)]}),
    ]
    if stream:
        with claude.messages.stream(model="tiny", messages=messages, max_tokens=1) as events:
            usage = events.get_final_message().usage
    else:
        usage = claude.messages.create(model="tiny", messages=messages, max_tokens=1).usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (tokens - cached, cached)
    assert claude.messages.count_tokens(model="tiny", messages=messages).input_tokens == tokens


def test_counting_decodes_nothing(seeing, claude):
    def count(columns: int) -> int:
        messages = user(block(hollow(columns * SIDE, 100 * SIDE)))
        return claude.messages.count_tokens(model="tiny", messages=messages).input_tokens

    assert count(100) - count(10) == 9000


def test_a_url_may_be_spelled_in_many_ways(seeing):
    file = noise(3, 2, 2)
    file += b"\0" * ((1 - len(file)) % 3)
    plain = encoded(file)
    assert plain.endswith("==") and "+" in plain and "/" in plain
    urls = [
        "data:image/png;base64," + base64.encodebytes(file).decode().replace("\n", "\r\n "),
        "data:image/jpeg;base64," + plain.rstrip("="),
        "data:;base64," + base64.urlsafe_b64encode(file).decode(),
        " DATA:application/octet-stream;name=a;BASE64," + urllib.parse.quote(plain, safe=""),
        "data:," + urllib.parse.quote(file),
    ]
    expected = odds(ask(seeing, user(part(file))))
    for spelling in [*map(part, urls), {"type": "image_url", "image_url": url(file)}]:
        assert odds(ask(seeing, user(spelling))) == same(expected)


def test_a_placeholder_in_text_stays_text(seeing):
    def cost(*others: dict) -> int:
        with_it, without = (ask(seeing, user(text(words), *others)) for words in (PLACEHOLDER, ""))
        return with_it.usage.prompt_tokens - without.usage.prompt_tokens

    as_text = len(seeing.tokenize(PLACEHOLDER, parse_special=False))
    assert cost() == cost(part(noise(1))) == as_text > 3


def test_a_second_question_skips_the_encoder_and_another_picture_does_not(seeing):
    def question(seed: int, words: str, cache_prompt: bool = True):
        messages = user(part(noise(seed)), text("Look at this picture with care, and then say: " + words))
        return ask(seeing, messages, cache_prompt=cache_prompt)

    assert question(30, "what?").timings["image_n"] == 24
    second, other, afresh = question(30, "why?"), question(31, "why?"), question(30, "why?", cache_prompt=False)
    assert second.timings["image_n"] == 0 and second.usage.prompt_tokens_details.cached_tokens > 24
    for computed in (other, afresh):
        assert (computed.timings["image_n"], computed.usage.prompt_tokens_details.cached_tokens) == (24, 0)
    assert odds(second) == same(odds(afresh))
    assert odds(other) != same(odds(afresh))


def test_choices_share_a_picture(seeing):
    messages = user(part(noise(40)), text("Look at this picture with care, and then say what it shows."))
    reply = ask(seeing, messages, n=3)
    assert reply.timings["image_n"] == 24
    assert [odds(reply, choice) for choice in range(3)] == [same(odds(ask(seeing, messages)))] * 3


def test_nothing_is_fetched_or_opened(seeing, claude, tmp_path):
    (tmp_path / "a.png").write_bytes(noise(1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}/a.png"
        for place in (f"http://{address}", f"https://{address}", (tmp_path / "a.png").as_uri(), f"{tmp_path}/a.png"):
            error = refusal(seeing, user(part(place)))
            assert error["param"] == "messages[0].content[0].image_url.url"
            assert "fetches nothing and opens no file" in error["message"] and "a.png" not in error["message"]
        for field, value in (("image_url", f"http://{address}"), ("file_id", "file-1")):
            with pytest.raises(openai.BadRequestError, match=rf"input\[0\].content\[0\].{field}.*fetches nothing"):
                seeing.client.responses.create(model="tiny", input=user({"type": "input_image", field: value}))
        for kind, field in (("url", "url"), ("file", "file_id")):
            messages = user({"type": "image", "source": {"type": kind, field: f"http://{address}"}})
            with pytest.raises(anthropic.BadRequestError, match=rf"content\[0\].source.{field}.*fetches nothing"):
                claude.messages.create(model="tiny", messages=messages, max_tokens=1)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


BAD_URLS = {
    "no comma": ("data:image/png;base64", "without a comma"),
    "foreign digit": ("data:;base64,iVBORw0K*GgoA", "not valid base64"),
    "stray digit": ("data:;base64,iVBORw0KG", "not valid base64"),
    "empty": ("data:image/png;base64,", "empty"),
    "other format": (url(noise(1, kind="GIF")), "GIF"),
    "no format": (url(b"Just some words, and no picture"), "neither JPEG nor PNG"),
    "cut off": (url(noise(1)[:20000]), "PNG"),
    "pixels": (url(hollow(8193, 8192)), "67108864 pixels"),
    "shape": (url(hollow(6400, 16)), "200 times"),
}


@pytest.mark.parametrize("case", BAD_URLS)
def test_a_bad_picture_is_named_before_a_stream_starts(seeing, case):
    source, cause = BAD_URLS[case]
    error = refusal(seeing, user(part(noise(1)), part(source)), stream=True)
    assert error["param"] == "messages[0].content[1].image_url.url"
    assert error["param"] in error["message"] and cause in error["message"]
    assert "iVBOR" not in json.dumps(error) + seeing.output + json.dumps(seeing.get("/slots"))


def test_a_damaged_picture_has_the_name_that_its_api_gives_it(claude):
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [text("a"), block(hollow(64, 64))]}
    with pytest.raises(anthropic.BadRequestError, match=r"messages\[0\].content\[0\].content\[1\].source.data"):
        claude.messages.create(model="tiny", messages=user(result), max_tokens=1)


@pytest.mark.parametrize(
    ("count", "side", "cause"),
    [
        (65, SIDE, "limit of 64 images"),
        (17, 8192, "1073741824 pixels for all"),
        (22, 4096, "the limit is 1024 MiB"),
        (1, 2048, "exceeds the available context size"),
    ],
)
def test_limits_are_checked_before_decoding(seeing, count, side, cause):
    assert cause in refusal(seeing, user(*[part(hollow(side, side))] * count))["message"]


def test_the_most_pictures_are_taken(seeing):
    assert ask(seeing, user(*(part(noise(seed, 1, 1)) for seed in range(64)))).timings["image_n"] == 64


def test_without_a_projector_the_error_names_the_flag(server):
    requests = {
        CHAT: {"messages": user(part(noise(1)))},
        "/v1/responses": {"input": user({"type": "input_image", "image_url": url(noise(1))})},
        "/v1/messages": {"messages": user(block(noise(1)))},
    }
    for path, body in requests.items():
        assert "--mmproj" in server.error(server.http.post(path, json=body), 400)["message"]


@pytest.mark.parametrize(
    ("usable", "flag", "sees"),
    [(True, "--mmproj-auto", True), (True, "--no-mmproj", False), (False, "--mmproj-auto", False)],
)
def test_a_repository_brings_its_projector_if_that_can_be_used(own_server, pair, tmp_path, usable, flag, sees):
    with Hub() as hub:
        hub.files = {path.name: path.read_bytes() for path in pair}
        if not usable:
            hub.files[pair[1].name] = pair[1].read_bytes().replace(b"qwen3vl_merger", b"unknown_merger")
        variables = {"HF_ENDPOINT": hub.url, "HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
        own_server.spawn(["-hf", REPOSITORY, flag, "-c", "512", "--port", str(own_server.port)], variables)
        assert own_server.wait().get("/props")["modalities"]["vision"] is sees
    assert len(hub.downloads) == (1 if flag == "--no-mmproj" else 2)
    assert ("takes text alone" in own_server.output and "unknown_merger" in own_server.output) is not usable


def test_a_named_projector_that_does_not_suit_the_vocabulary_is_an_error(own_server, flags, pair, tmp_path):
    (tmp_path / "other.gguf").write_bytes(pair[0].read_bytes().replace(b"<|vision_end|>", b"<|vision_xyz|>"))
    own_server.spawn([*flags, "-m", str(tmp_path / "other.gguf"), "--port", str(own_server.port)])
    assert own_server.process.wait(60) == 1 and "lacks <|vision_end|>" in own_server.output


def test_run_shows_its_pictures_before_the_first_message(seeing, command, flags, tmp_path):
    def run(*arguments, lines: str = "") -> subprocess.CompletedProcess:
        line = [command[0], "run", *command[1:], *map(str, arguments), "--temp", "0", "-n", "8", "-v"]
        return subprocess.run(line, input=lines, capture_output=True, encoding="utf-8", timeout=120, check=False)

    files = [noise(1), noise(2, 4, 4, "JPEG")]
    images = []
    for index, file in enumerate(files):
        (tmp_path / str(index)).write_bytes(file)
        images += ["--image", tmp_path / str(index)]
    reply = ask(seeing, user(*map(part, files), text("What?")), max_tokens=8)
    done = run(*flags, *images, lines="What?\nWhy?\n")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(reply.choices[0].message.content + "\n")
    assert f" {reply.usage.prompt_tokens} prompt tokens" in done.stderr

    for arguments, cause in (([*flags[:2], *images], "--mmproj"), ([*flags, "--image", tmp_path / "none"], "none")):
        failed = run(*arguments, "-p", "What?")
        assert failed.returncode == 1 and cause in failed.stderr.splitlines()[-1]
