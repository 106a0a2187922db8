"""The page as a user meets it, by its labels and roles."""

import json

from playwright.sync_api import ConsoleMessage, Locator, Page, Route, expect

COMPLETIONS = "**/v1/chat/completions"
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


class ChatPage:
    def __init__(self, page: Page, model):
        self.page, self.model = page, model
        self.faults: list[str] = []
        self.requests: list[dict] = []  # as the page made them
        self.steering: dict = {}  # fields that are added on their way to the server
        self.message = page.get_by_label("Message")
        self.status = page.locator("#status")
        self.turns = page.get_by_role("article")
        self.answer = self.turns.last.locator(".content")
        self.problem = self.turns.last.locator(".problem")
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._note_breach)
        page.route(COMPLETIONS, self._steer)

    def _note_breach(self, message: ConsoleMessage) -> None:
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.faults.append(message.text)

    def _steer(self, route: Route) -> None:
        self.requests.append(route.request.post_data_json)
        route.continue_(post_data=json.dumps(self.requests[-1] | self.steering))

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def ready(self) -> "ChatPage":
        expect(self.status).to_have_text("Ready")
        return self

    def unlock(self, key: str) -> "ChatPage":
        self.page.get_by_placeholder("API key").fill(key)
        self.button("Unlock").click()
        return self

    def copy_with(self, button: str) -> None:
        """The clipboard is written some time after the click, so this waits until the page says that it was."""
        announcement = self.page.locator("#announcement")
        announcement.evaluate("e => e.replaceChildren()")
        self.button(button).click()
        expect(announcement).to_have_text("Copied")

    def dictate(self, reply: str) -> None:
        """The model has random weights, so a grammar tells it what to say."""
        self.steering = {"grammar": f"root ::= {json.dumps(reply, ensure_ascii=False)}"}

    def send(self, question: str) -> None:
        self.message.fill(question)
        self.button("Send").click()

    def finished(self) -> None:
        expect(self.turns.last).to_have_attribute("aria-busy", "false")

    def ask(self, question: str, reply: str) -> None:
        self.dictate(reply)
        self.send(question)
        self.finished()

    def start_endless_answer(self) -> None:
        """It goes on until the context is full, which no test waits for."""
        self.steering = {"grammar": 'root ::= "More.\\n\\n"+', "ignore_eos": True}
        self.send("Go on")
        expect(self.answer).to_contain_text("More.")
