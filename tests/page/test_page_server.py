"""What the page says of the server: its key, its failures, its load and its devices."""

import itertools
import json
import re
import socket
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from chat_page import COMPLETIONS

ONE_AT_A_TIME = "--device none -c 32768 -np 1"
STORAGE = "[sessionStorage, localStorage].map(area => Object.values(area).join())"


@pytest.fixture
def own_chat(visit, own_server):
    """Starts the test's own server with the given flags, and opens its page."""
    return lambda flags: visit(own_server.start(flags).url).unlock(own_server.key).ready()


def occupy(server, sequences: int):
    """Another client, whose request lasts until the context manager ends."""
    body = {"prompt": ["a"] * sequences, "ignore_eos": True, "stream": True}
    return server.http.stream("POST", "/v1/completions", json=body)


def test_the_key_is_asked_for_and_kept_only_where_the_user_says(visit, own_server):
    key = "clé-密钥"
    server = own_server.start(f"--device none --api-key {key}")
    chat = visit(server.url)
    expect(chat.status).to_have_text("Locked")
    expect(chat.page.get_by_placeholder("API key")).to_be_focused()
    chat.unlock("wrong")
    expect(chat.page.get_by_role("alert")).to_have_text("The server refused that key.")
    assert chat.page.evaluate(STORAGE) == ["", ""]

    chat.unlock(key).ready()
    chat.page.reload()
    chat.ask("Hello", "Welcome")
    expect(chat.answer).to_have_text("Welcome")
    assert [key in area for area in chat.page.evaluate(STORAGE)] == [True, False]

    chat.button("Forget the key").click()
    chat.page.get_by_label("Remember it on this device").check()
    assert [key in area for area in chat.page.evaluate(STORAGE)] == [False, False]
    chat.unlock(key).ready()
    other_tab = chat.page.context.new_page()
    other_tab.goto(server.url)
    expect(other_tab.locator("#status")).to_have_text("Ready")


def test_the_page_waits_for_a_model_that_is_loading(visit, own_server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(60)
        hub = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        variables = {"HF_ENDPOINT": hub, "no_proxy": "*", "HF_TOKEN": "", "XDG_CACHE_HOME": str(tmp_path)}
        own_server.spawn(["-hf", "owner/name", "--port", str(own_server.port)], variables)
        with silent_hub.accept()[0]:
            chat = visit(own_server.url)
            expect(chat.page.get_by_text("The model is loading")).to_be_visible()
            chat.message.fill("A draft")
            expect(chat.button("Send")).to_be_disabled()
            own_server.kill()
    own_server.spawn(["-m", own_server.model.path, "--device", "none", "--port", str(own_server.port)])
    expect(chat.button("Send")).to_be_enabled()
    expect(chat.message).to_have_value("A draft")
    expect(chat.page.get_by_text("The model is loading")).to_be_hidden()


def test_a_full_queue_is_shown_and_the_question_can_be_tried_again(own_chat, own_server):
    chat = own_chat(f"{ONE_AT_A_TIME} --max-queued 2")
    with ExitStack() as others:
        others.enter_context(occupy(own_server, 3))
        expect(chat.page.locator("#running")).to_have_text("1 of 1")
        expect(chat.page.locator("#queued")).to_have_text("2")
        for figure in ("#rate", "#held"):
            expect(chat.page.locator(figure)).to_have_text(re.compile("[1-9]"))
        chat.ask("Hello", "At last")
        expect(chat.problem).to_contain_text("The server is busy")
    expect(chat.page.locator("#running")).to_have_text("0 of 1")
    expect(chat.page.locator("#rate")).to_have_text("0")
    chat.button("Try again").click()
    expect(chat.turns.locator(".content")).to_have_text(["At last"])
    expect(chat.problem).to_be_hidden()


def test_idle_replicas_behind_a_balancer_show_no_speed(visit, server, own_server):
    own_server.start("--device none -c 512")
    server.chat()
    replicas = itertools.cycle([server, own_server])
    page = visit(server.url).ready().page
    page.route("**/load", lambda route: route.fulfill(json=next(replicas).get("/load")))
    for _ in range(5):
        page.wait_for_event("response", lambda response: response.url.endswith("/load"))
    expect(page.locator("#peak")).to_have_text("0")


def test_a_message_that_overflows_the_context_is_explained_and_left_out(own_chat):
    chat = own_chat("--device none -c 512")
    with chat.page.expect_response(COMPLETIONS) as refusal:
        chat.ask("long " * 1000, "Never")
    expect(chat.problem).to_contain_text(re.compile(r"too long.*It has [\d,]+ tokens, and the context holds 512"))
    expect(chat.problem).to_contain_text(refusal.value.headers["x-request-id"])
    chat.ask("Short", "Fine")
    expect(chat.answer).to_have_text("Fine")


def test_an_error_event_keeps_the_text_before_it(own_chat, own_server):
    chat = own_chat(f"{ONE_AT_A_TIME} --drain-timeout 0")
    chat.start_endless_answer()
    own_server.process.terminate()
    expect(chat.problem).to_contain_text("The server is stopping")
    expect(chat.answer).to_contain_text("More.")


def test_a_server_that_dies_cuts_the_answer_and_is_found_again(own_chat, own_server):
    chat = own_chat(ONE_AT_A_TIME)
    chat.start_endless_answer()
    own_server.process.kill()
    expect(chat.problem).to_contain_text("The answer was cut off")
    expect(chat.answer).to_contain_text("More.")
    expect(chat.status).to_have_text("Offline")
    expect(chat.page.locator("#rate")).to_be_hidden()
    expect(chat.button("Try again")).to_be_hidden()

    own_server.alias = "another"
    own_server.start(ONE_AT_A_TIME)
    expect(chat.ready().page.get_by_role("heading", level=1)).to_have_text("another")
    expect(chat.button("Try again")).to_be_visible()


def test_a_proxys_failures_are_reported(chat):
    chat.page.route(COMPLETIONS, lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    chat.ask("Hello", "Never")
    expect(chat.problem).to_contain_text("HTTP 502")

    event = json.dumps({"choices": [{"delta": {"content": "Half"}, "finish_reason": None}]})
    chat.page.route(COMPLETIONS, lambda route: route.fulfill(body=f": hi\r\n\r\ndata:{event}\r\n\r\ndata: {event[:9]}"))
    chat.button("Try again").click()
    expect(chat.problem).to_contain_text("The answer was cut off")
    expect(chat.answer).to_have_text("Half")


def test_everything_comes_from_under_the_pages_own_path(chat, server):
    prefix, fetched = f"{server.url}/behind/proxy/", []
    chat.page.on("request", lambda request: fetched.append(request.url))
    chat.page.route(
        f"{prefix}**", lambda route: route.fallback(url=route.request.url.replace(prefix, f"{server.url}/"))
    )
    chat.page.goto(prefix)
    chat.ready().ask("Hello", "Fine")
    expect(chat.answer).to_have_text("Fine")
    since_loading = fetched[fetched.index(f"{prefix}ui/app.js") :]
    assert [url for url in since_loading if not url.startswith(prefix)] == []


def test_a_hidden_tab_does_not_poll(chat):
    """Headless Chromium never hides a tab, so the test says that it has, and moves the page's clock on."""
    chat.page.clock.install()
    chat.page.reload()
    chat.ready().page.evaluate("""() => {
        const original = window.fetch;
        window.fetch = (...args) => (window.polls++, original(...args));
        window.setHidden = (value) => {
            window.polls = 0;
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        };
    }""")
    chat.page.evaluate("setHidden(true)")
    for _ in range(10):
        chat.page.clock.run_for(2000)
    assert chat.page.evaluate("polls") <= 1  # a poll that had fetched /props goes on to /load
    with chat.page.expect_response("**/load"):
        chat.page.evaluate("setHidden(false)")


def test_placement_lists_each_device(own_chat):
    chat = own_chat("--device Vulkan0 -ngl 2 -c 512 --no-op-offload --no-slots")
    expect(chat.page.locator("#devices li")).to_contain_text(
        ["CPU3 of 4 layers", "Vulkan01 of 4 layers and the output"]
    )
    expect(chat.page.get_by_text("--no-slots")).to_be_visible()
    expect(chat.page.locator("#placement .gpu-missing")).to_be_hidden()


def test_a_missing_gpu_is_explained(own_chat, own_server):
    chat = own_chat("-c 512")  # lavapipe is never chosen by default
    expect(chat.page.get_by_role("main").get_by_text(own_server.get("/props")["gpu_missing"])).to_be_visible()


def test_no_webui_turns_the_page_off(own_server):
    server = own_server.start("--device none --no-webui")
    assert [server.http.get(path).status_code for path in ("/", "/ui/app.js")] == [404, 404]
