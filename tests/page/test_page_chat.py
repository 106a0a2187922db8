"""Chatting: real streams from the tiny model, whose replies a grammar dictates."""

import re

import pytest
from playwright.sync_api import expect

from chat_page import PHONE

HOSTILE = (
    "<script>window.hacked = 1</script> <img src=x onerror='window.hacked = 1'> [a](javascript:alert(1)) "
    "[b](data:text/html,x) [c](/props) <javascript:alert(1)> &lt;b&gt;"
)
GAP_TO_END = "e => e.scrollHeight - e.clientHeight - e.scrollTop"
CLIPBOARDS = {
    "secure": "() => {}",
    "plain-http": "delete Navigator.prototype.clipboard",
    "slow": """() => {
        const write = navigator.clipboard.writeText.bind(navigator.clipboard);
        navigator.clipboard.writeText = text => new Promise(go => setTimeout(go, 500)).then(() => write(text));
    }""",
}


def conversation(request: dict) -> list[tuple[str, str]]:
    return [(message["role"], message["content"]) for message in request["messages"]]


def test_an_answer_has_markdown_reasoning_and_timings(chat, server):
    chat.ask("Hello", "<think>\nLet me *see*.\n</think>\n\n# Grüße 🙂\n\n- **one**\n- `two`")
    expect(chat.answer.get_by_role("heading")).to_have_text("Grüße 🙂")
    expect(chat.answer.locator("li > strong, li > code")).to_have_text(["one", "two"])

    reasoning = chat.turns.locator(".reasoning .markdown")
    expect(reasoning).to_be_hidden()
    chat.turns.locator("summary").click()
    expect(reasoning).to_be_visible()
    expect(reasoning).to_have_text("Let me see.")

    prompt = len(server.tokenize(server.prompt(chat.requests[0]["messages"]), add_special=True))
    expect(chat.turns.locator(".timings")).to_have_text(re.compile(rf"\d+ tokens at [\d,.]+/s · prompt of {prompt} in"))


def test_what_the_model_and_the_user_write_stays_text(chat, server):
    fetched = []
    chat.page.on("request", lambda request: fetched.append(request.url))
    chat.ask(f"**{HOSTILE}**", f"{HOSTILE}\n\n![secret]({server.url}/leak.png)")

    expect(chat.turns.locator(".question")).to_have_text(f"**{HOSTILE}**")
    expect(chat.answer.locator("p")).to_have_text([HOSTILE, "secret"])
    assert chat.turns.locator(".question *, .content *").evaluate_all("all => all.map(e => e.localName)") == list("ppa")
    expect(chat.answer.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")
    assert chat.page.evaluate("window.hacked") is None
    assert fetched and not any("leak" in url for url in fetched)


def test_a_chat_is_continued_regenerated_edited_reloaded_and_cleared(chat):
    chat.page.get_by_label("System prompt").fill("Be brief.")
    chat.ask("One", "<think>\nHm.\n</think>\n\nFirst")
    chat.ask("Two", "Second")
    history = [("system", "Be brief."), ("user", "One"), ("assistant", "First")]
    assert conversation(chat.requests[-1]) == [*history, ("user", "Two")]

    chat.dictate("Again")
    chat.button("Regenerate").click()
    expect(chat.turns.locator(".content")).to_have_text(["First", "Again"])
    assert chat.requests[-1] == chat.requests[-2]
    chat.finished()

    chat.page.reload()
    expect(chat.turns.locator(".content")).to_have_text(["First", "Again"])
    chat.button("Edit question").click()
    expect(chat.message).to_have_value("Two")
    chat.ask("Three", "Third")
    assert conversation(chat.requests[-1]) == [*history, ("user", "Three")]

    chat.button("New chat").click()
    expect(chat.turns).to_have_count(0)
    chat.page.reload()
    chat.ask("Four", "Fourth")
    assert conversation(chat.requests[-1]) == [("system", "Be brief."), ("user", "Four")]


@pytest.mark.parametrize("how", ["Stop", "Escape", "New chat"])
def test_stopping_cancels_the_request_in_the_server(chat, how):
    chat.start_endless_answer()
    expect(chat.page.locator("#running")).to_have_text("1 of 2")
    if how == "Escape":
        chat.page.keyboard.press(how)
    else:
        chat.button(how).click()
    expect(chat.page.locator("#running")).to_have_text("0 of 2")
    expect(chat.message).to_be_focused()
    if how == "New chat":
        expect(chat.turns).to_have_count(0)
    else:
        expect(chat.turns).to_contain_text(re.compile(r"More\..*Stopped\.", re.DOTALL))
    chat.ask("Next", "Fine")
    expect(chat.answer).to_have_text("Fine")


def test_a_reload_keeps_the_part_of_an_answer_that_has_come(chat):
    chat.start_endless_answer()
    chat.page.reload()
    expect(chat.turns).to_contain_text(re.compile(r"More\..*Stopped\.", re.DOTALL))


def test_enter_sends_unless_it_has_shift_or_ends_a_composition(chat):
    chat.dictate("Fine")
    expect(chat.message).to_be_focused()
    chat.page.keyboard.press("Enter")
    chat.page.keyboard.type("a")
    chat.page.keyboard.press("Shift+Enter")
    chat.page.keyboard.type("b")
    chat.message.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    chat.message.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    expect(chat.turns).to_have_count(0)
    chat.page.keyboard.press("Enter")
    chat.finished()
    assert [conversation(request) for request in chat.requests] == [[("user", "a\nb")]]
    expect(chat.message).to_have_value("")


@pytest.mark.parametrize("clipboard", CLIPBOARDS)
def test_an_answer_and_its_code_are_copied(visit, server, clipboard):
    chat = visit(server.url, permissions=["clipboard-read", "clipboard-write"]).ready()
    chat.page.evaluate(CLIPBOARDS[clipboard])
    reply = "Run **this**:\n\n```make\nall:\n\tcc a.c\n```"
    chat.ask("How?", reply)
    for button, text in {"Copy": reply, "Copy code": "all:\n\tcc a.c"}.items():
        chat.copy_with(button)
        chat.message.clear()
        chat.message.press("Control+V")
        expect(chat.message).to_have_value(text)


def test_the_view_follows_an_answer_until_the_reader_scrolls_up(chat):
    scroller, paragraphs = chat.page.get_by_role("region", name="Chat"), chat.answer.locator("p")

    def let_it_grow() -> None:
        expect(paragraphs.nth(paragraphs.count() + 25)).to_be_attached()

    chat.start_endless_answer()
    let_it_grow()
    assert scroller.evaluate(GAP_TO_END) <= 1

    scroller.hover()
    chat.page.mouse.wheel(0, -100_000)
    expect(scroller).to_have_js_property("scrollTop", 0)
    let_it_grow()
    assert scroller.evaluate("e => e.scrollTop") == 0

    chat.button("Jump to the end").click()
    let_it_grow()
    assert scroller.evaluate(GAP_TO_END) <= 1


def test_settings_show_the_servers_defaults_and_send_only_changes(visit, own_server):
    server = own_server.start("--device none --temp 0.35 --top-k 7")
    chat = visit(server.url).unlock(server.key).ready()
    field = chat.page.get_by_label
    for label, default in {"Temperature": "0.35", "Top-k": "7", "Max tokens": "No limit", "Seed": "Random"}.items():
        expect(field(label)).to_have_attribute("placeholder", default)

    field("Top-p").fill("2")
    chat.send("Hello")
    expect(field("Top-p")).to_be_focused()
    expect(chat.message).to_have_value("Hello")

    for label, value in {"Top-p": "0.5", "Temperature": "0", "Max tokens": "3"}.items():
        field(label).fill(value)
    field("Reasoning").select_option("Off")
    chat.page.reload()
    chat.ask("Hello", "More than three tokens of text")
    expect(chat.turns).to_contain_text("reached the limit on tokens")

    chat.button("Reset").click()
    chat.ask("Hello", "Fine")
    changed, plain = chat.requests
    assert set(plain) == {"messages", "stream", "timings_per_token"}
    assert {name: changed[name] for name in set(changed) - set(plain)} == {
        "top_p": 0.5,
        "temperature": 0,
        "max_tokens": 3,
        "chat_template_kwargs": {"enable_thinking": False},
    }


def test_a_phone_shows_the_chat_or_the_panel_and_never_scrolls_sideways(visit, server):
    chat = visit(server.url, **PHONE).ready()
    word = "w" * 50
    chat.ask(word, f"{word}\n\n```\n{word}\n```\n\n| {word} |\n|-|")
    for selector in ("html", "#scroller"):
        assert chat.page.locator(selector).evaluate("e => e.scrollWidth") == PHONE["viewport"]["width"]

    expect(chat.page.get_by_label("Temperature")).to_be_hidden()
    chat.button("Server and settings").tap()
    expect(chat.page.get_by_label("Temperature")).to_be_visible()
    expect(chat.message).to_be_hidden()
    chat.button("Server and settings").tap()
    chat.message.press("Enter")
    expect(chat.message).to_have_value("\n")


def contrast(first: str, second: str) -> float:
    """WCAG's ratio for two colours of the form rgb(r, g, b), but below 1 if the first is the darker."""

    def luminance(colour: str) -> float:
        channels = [int(value) / 255 for value in re.findall(r"\d+", colour)]
        linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    return (luminance(first) + 0.05) / (luminance(second) + 0.05)


def test_both_colour_schemes_are_legible(chat):
    for scheme, sign in {"dark": 1, "light": -1}.items():
        chat.page.emulate_media(color_scheme=scheme)
        background = chat.page.locator("#panel").evaluate("e => getComputedStyle(e).backgroundColor")
        for selector in ("#model", "#version"):
            text = chat.page.locator(selector).evaluate("e => getComputedStyle(e).color")
            assert contrast(text, background) ** sign >= 4.5


def test_every_control_has_a_name(chat):
    chat.ask("Hello", "```\ncode\n```")
    tree = chat.page.locator("body").aria_snapshot()
    names = re.findall(r'- (?:button|textbox|spinbutton|combobox|img)\b(?: "(.*?)")?', tree)
    assert len(names) > 15 and all(names), tree
