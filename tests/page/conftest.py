"""Fixtures for the tests of the page at /, which drive the system's Chromium against build/vkserve."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from api.conftest import Model, Server
from chat_page import ChatPage

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running, which other tests' asyncio would trip over."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.fail("chromium is not on PATH: on Debian, run apt-get install chromium", pytrace=False)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def model(tmp_path_factory) -> Model:
    return Model(tmp_path_factory.mktemp("model") / "tiny.gguf")


@pytest.fixture(scope="session")
def server(vkserve, model, tmp_path_factory):
    """The tiny model, without a key."""
    server = Server([str(vkserve), "--device", "none", "-t", "1"], model, tmp_path_factory.mktemp("page") / "log")
    with closing(server):
        server.spawn(["-m", model.path, "--port", str(server.port), "--alias", server.alias, "-c", "32768", "-np", "2"])
        yield server.wait()


@pytest.fixture
def own_server(vkserve, model, tmp_path):
    """A server for the test to start with settings of its own."""
    with closing(Server([str(vkserve), "-t", "1"], model, tmp_path / "log")) as server:
        yield server


@pytest.fixture
def visit(browser, model):
    """Opens an address in a new profile. An uncaught exception or a breach of the security policy fails the test."""
    opened = []

    def visit(url: str, **options) -> ChatPage:
        chat = ChatPage(browser.new_context(**options).new_page(), model)
        opened.append(chat)
        chat.page.goto(url)
        return chat

    yield visit
    for chat in opened:
        chat.page.context.close()
    assert [fault for chat in opened for fault in chat.faults] == []


@pytest.fixture
def chat(visit, server) -> ChatPage:
    return visit(server.url).ready()
