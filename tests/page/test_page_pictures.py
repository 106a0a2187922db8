"""Pictures in a chat, with a tiny model that takes them."""

import base64
import io
import json
import random
from contextlib import closing

import pytest
from PIL import Image
from playwright.sync_api import Locator, expect

from api.conftest import Server
from chat_page import PHONE, ChatPage
from tiny_pair import write_pair

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)
STORED_CHAT = "vkserve:/:chat"
HAND_OVER = """([how, files, texts]) => {
    const data = new DataTransfer();
    for (const {name, bytes} of files) data.items.add(new File([new Uint8Array(bytes)], name));
    for (const [type, text] of Object.entries(texts)) data.setData(type, text);
    const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
    const event = how === "paste" ? new ClipboardEvent(how, options) : new DragEvent(how, options);
    return !document.activeElement.dispatchEvent(event);
}"""
FILL_STORAGE = """spare => {
    let filler = "";
    for (let step = 2 ** 23; step >= 1; step /= 2) {
        try {
            sessionStorage.setItem("filler", filler + "x".repeat(step));
            filler += "x".repeat(step);
        } catch {}
    }
    sessionStorage.setItem("filler", filler.slice(spare));
}"""


def file(name: str, content: bytes) -> dict:
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def saved(name: str, image: Image.Image, kind="PNG", **options) -> dict:
    image.save(content := io.BytesIO(), kind, **options)
    return file(name, content.getvalue())


def plain(name: str, colour=RED, kind="PNG", **options) -> dict:
    return saved(name, Image.new("RGB", (60, 40), colour), kind, **options)


def noise(name: str, size: tuple[int, int]) -> dict:
    """Its PNG takes three bytes a pixel."""
    return saved(name, Image.frombytes("RGB", size, random.Random(name).randbytes(3 * size[0] * size[1])))


def part(picture: dict, kind="png") -> dict:
    url = f"data:image/{kind};base64,{base64.b64encode(picture['buffer']).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def text(words: str) -> dict:
    return {"type": "text", "text": words}


def questions(chat: ChatPage) -> list:
    return [message["content"] for message in chat.requests[-1]["messages"] if message["role"] == "user"]


def opened(sent: dict) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(sent["image_url"]["url"].partition(",")[2])))


def attach(chat: ChatPage, *files: dict) -> None:
    with chat.page.expect_file_chooser() as chooser:
        chat.button("Attach pictures").press("Enter")
    chooser.value.set_files(files)


def hand_over(chat: ChatPage, how: str, *files: dict, texts: dict | None = None) -> bool:
    """Returns whether the page kept the browser from handling it."""
    listed = [{"name": one["name"], "bytes": list(one["buffer"])} for one in files]
    return chat.page.evaluate(HAND_OVER, [how, listed, texts or {}])


def attached(chat: ChatPage) -> Locator:
    return chat.page.get_by_role("list", name="Attached pictures").get_by_role("img")


@pytest.fixture(scope="module")
def seeing_server(vkserve, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    pair = write_pair(folder)
    with closing(Server([str(vkserve), "--device", "none", "-t", "1"], model, folder / "log")) as server:
        server.spawn(["-m", str(pair.model), "--mmproj", str(pair.projector), "--port", str(server.port), "-c", "4096"])
        yield server.wait()


@pytest.fixture
def chat(visit, seeing_server) -> ChatPage:
    return visit(seeing_server.url, permissions=["clipboard-read", "clipboard-write"]).ready()


def test_pictures_stay_with_their_question_through_a_chat(chat):
    red, blue, spare = plain("red.png"), plain("blue.jpg", BLUE, "JPEG"), plain("spare.png", WHITE)
    attach(chat, red, spare, blue)
    chat.button("Remove spare.png").press("Enter")
    expect(chat.message).to_be_focused()
    chat.ask("Compare", "First")
    first = [part(red), part(blue, "jpeg"), text("Compare")]
    assert questions(chat) == [first]
    expect(attached(chat)).to_have_count(0)

    attach(chat, spare)
    chat.ask(" ", "Second")
    assert questions(chat) == [first, [part(spare)]]
    expect(chat.turns.last.locator(".question")).to_be_hidden()

    chat.page.reload()
    shown = chat.turns.first.get_by_role("img", name="red.png")
    expect(shown).to_have_js_property("width", 60)
    assert tuple(shown.evaluate("e => [...e.getContext('2d').getImageData(9, 9, 1, 1).data]")[:3]) == RED
    chat.dictate("Again")
    chat.button("Regenerate").click()
    expect(chat.turns.locator(".content")).to_have_text(["First", "Again"])
    assert questions(chat) == [first, [part(spare)]]

    chat.button("Edit question").click()
    expect(attached(chat)).to_have_accessible_name("spare.png")
    chat.ask("And this?", "Third")
    assert questions(chat) == [first, [part(spare), text("And this?")]]
    expect(chat.answer).to_have_text("Third")


def test_a_picture_is_pasted_or_dropped_but_copied_text_stays_text(chat):
    chat.page.evaluate(
        """bytes => navigator.clipboard.write([
            new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])""",
        list(plain("", BLUE)["buffer"]),
    )
    chat.message.press("Control+V")
    expect(attached(chat)).to_have_count(1)
    assert not hand_over(chat, "paste", plain("cells.png"), texts={"text/html": "<td>1</td>", "text/plain": "1"})
    assert hand_over(chat, "dragover", plain("red.png")) and hand_over(chat, "drop", plain("red.png"))
    chat.ask("", "Fine")
    assert [opened(one).convert("RGB").getpixel((9, 9)) for one in questions(chat)[0]] == [BLUE, RED]


def test_other_formats_and_large_files_are_converted_and_the_rest_is_refused_by_name(chat):
    hostile = "<img src=x onerror=alert(1)>"
    clear = saved(f"{hostile}.gif", Image.new("RGBA", (60, 40)), "GIF")
    misnamed = plain("webp.jpg", BLUE, "WEBP", lossless=True)
    attach(chat, clear, plain("scan.tiff", RED, "TIFF"), misnamed, file(hostile, b"%PDF"), noise("big", (3200, 500)))
    expect(chat.page.locator("#refusal")).to_contain_text(f"cannot read scan.tiff, {hostile} as a picture")
    expect(attached(chat).first).to_have_accessible_name(clear["name"])
    chat.ask("", "Fine")
    expect(chat.answer).to_have_text("Fine")
    expect(chat.page.locator("#refusal")).to_be_hidden()
    sent = [opened(one) for one in questions(chat)[0]]
    assert [(one.format, one.size) for one in sent] == [("PNG", (60, 40))] * 2 + [("JPEG", (2560, 400))]
    assert [one.convert("RGBA").getpixel((9, 9)) for one in sent[:2]] == [(*WHITE, 255), (*BLUE, 255)]


def test_a_model_without_vision_offers_no_pictures_and_says_so(visit, server):
    chat = visit(server.url).ready()
    expect(chat.page.get_by_label("Attach pictures")).to_be_hidden()
    for how in ("paste", "drop"):
        assert hand_over(chat, how, plain("red.png"))
        expect(chat.page.get_by_role("alert")).to_contain_text("This model takes no pictures")
        chat.ask(how, "Fine")
        expect(chat.page.get_by_role("alert")).to_be_hidden()
    assert questions(chat) == ["paste", "drop"]


def test_the_servers_refusal_is_shown_and_a_phone_fits_the_pictures(visit, seeing_server):
    chat = visit(seeing_server.url, **PHONE).ready()
    attach(chat, saved("wide.png", Image.new("RGB", (2000, 40))), *[plain(f"{i}.png") for i in range(64)])
    expect(attached(chat)).to_have_count(65)
    expect(chat.button("Send")).to_be_in_viewport()
    chat.ask("Too many", "Never")
    expect(chat.problem).to_contain_text("64")
    for selector in ("html", "#scroller"):
        assert chat.page.locator(selector).evaluate("e => e.scrollWidth") == PHONE["viewport"]["width"]
    chat.ask("Hello", "Fine")
    assert questions(chat) == ["Hello"]


def test_a_full_storage_costs_the_older_pictures_and_no_text(chat):
    older, newer = noise("older.png", (300, 300)), noise("newer.png", (300, 300))
    chat.page.evaluate(FILL_STORAGE, 600_000)
    for picture in (older, newer):
        attach(chat, picture)
        chat.ask(picture["name"], "Fine")
    assert questions(chat) == [[part(older), text("older.png")], [part(newer), text("newer.png")]]

    chat.page.reload()
    expect(chat.turns.first).to_contain_text("no room to keep older.png")
    chat.ask("More", "Fine")
    assert questions(chat) == ["older.png", [part(newer), text("newer.png")], "More"]


def test_a_chat_that_was_stored_without_pictures_opens(chat):
    turn = {"question": "One", "reasoning": "", "content": "First", "timings": None, "finishReason": "stop"}
    chat.page.evaluate("pair => sessionStorage.setItem(...pair)", [STORED_CHAT, json.dumps([turn | {"problem": None}])])
    chat.page.reload()
    chat.ask("Two", "Second")
    assert questions(chat) == ["One", "Two"]
