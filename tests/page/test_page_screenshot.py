"""A chat with a real model, which leaves the README's picture at build/page.png."""

import re

from playwright.sync_api import expect

QUESTIONS = {
    "What is the capital of France?": "Paris",
    "List three sights there, in a few words each.": "Eiffel",
    "Write a short Python function that reverses a string.": "def ",
}


def test_a_chat_with_the_real_model(visit, own_server, real_model, build_dir):
    flags = f"--device none --alias SmolLM2-135M-Instruct -c 4096 -np 4 --port {own_server.port}"
    own_server.spawn(["-m", str(real_model), *flags.split()])
    chat = visit(own_server.wait().url, viewport={"width": 1200, "height": 970}).ready()
    chat.page.get_by_label("Temperature").fill("0")
    for question, expected in QUESTIONS.items():
        chat.send(question)
        chat.finished()
        expect(chat.answer).to_contain_text(expected)
    expect(chat.answer.locator("pre").first).to_contain_text("return")
    expect(chat.turns.last.locator(".timings")).to_contain_text("cached")
    expect(chat.page.locator("#reused")).to_have_text(re.compile("[1-9]"))
    expect(chat.page.locator("#running")).to_have_text("0 of 4")
    chat.page.screenshot(path=build_dir / "page.png")
