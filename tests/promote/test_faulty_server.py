"""`validate --url` on a mock server, with one fault at a time in its replies."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from promotion import ACCEPTANCE, OUTPUTS, PROMOTE, Verdicts, chat

KEY = "a-secret-key"
CHAT = {"requests": [chat()], "clients": 3}
EMBEDDING = {"requests": [{"id": "hello", "path": "/v1/embeddings", "body": {"input": "Hello"}}]}
TEXT = {"choices": [{"delta": {"content": "Hi"}}]}
END = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
REFUSAL = {"error": {"message": f"no credit for {KEY}"}}


def reply(content="Hi", logprob=-0.5) -> dict:
    token = {"token": "Hi", "logprob": logprob}
    logprobs = {"content": [token | {"top_logprobs": [token]}]}
    return {"choices": [{"message": {"content": content}, "finish_reason": "stop", "logprobs": logprobs}]}


@pytest.fixture
def validated(workshop):
    def validate(workload=CHAT, wholes=(), events=(TEXT, END), status=200) -> dict:
        """`wholes` are the first replies that are not streamed, and the rest are sound."""
        replies = itertools.chain(wholes, itertools.repeat(reply()))

        class Handler(BaseHTTPRequestHandler):
            def answer(self, status, text):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(text.encode())

            def do_GET(self):
                self.answer(200, json.dumps({"data": [{"id": "mock"}]}))

            def do_POST(self):
                if json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("stream"):
                    self.answer(200, "".join(f"data: {json.dumps(event)}\n\n" for event in events))
                else:
                    self.answer(status, json.dumps(next(replies)))

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                return workshop.validate(workload, "--url", f"http://127.0.0.1:{server.server_port}", "--api-key", KEY)
            finally:
                server.shutdown()

    return validate


def judged(before: dict, after: dict) -> Verdicts:
    return Verdicts(before, after, "--allow", "server,no-validation")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"events": [TEXT]}, "stops before the end"),
        ({"events": [END]}, "the stream has no answer"),
        ({"events": []}, "not a stream"),
        ({"events": [TEXT, REFUSAL]}, "no credit for [the key]"),
        ({"wholes": [REFUSAL]}, "no credit for [the key]"),
        ({"wholes": [REFUSAL], "status": 403}, "status 403: no credit for [the key]"),
        ({"wholes": [reply(), reply(), REFUSAL]}, "no credit for [the key]"),
        ({"wholes": [reply(content=[{"text": "Hi"}])]}, "not a string"),
        ({"workload": EMBEDDING, "wholes": [{"data": []}]}, "has no embedding"),
        ({"workload": EMBEDDING, "wholes": [{"data": [{"embedding": []}]}]}, "is empty"),
    ],
)
def test_a_broken_reply_blocks_and_leaves_no_key_in_the_report(validated, fault, words):
    report = validated(**fault)
    verdicts = judged(report, report)
    assert verdicts.statuses[ACCEPTANCE] == "blocked" and words in json.dumps(verdicts.json["verdicts"][ACCEPTANCE])
    assert KEY not in json.dumps(report)


def test_a_fault_that_meets_one_client_of_a_batch_blocks_and_its_repair_does_not(validated):
    sound = validated()
    faulty = validated(wholes=[reply(), reply(), reply(logprob=-2)])
    verdicts = judged(sound, faulty)
    assert verdicts.unpassed == {OUTPUTS: "blocked"}
    assert verdicts.results(OUTPUTS) == {"hello": "same", "hello, in a batch": "drifts"}
    assert judged(sound, sound).exit == judged(faulty, sound).exit == PROMOTE


def test_no_client_hides_anothers_fault_and_each_is_held_to_the_criteria(validated):
    workload = CHAT | {"requests": [chat(expect={"contains": "Hi"})]}
    faulty = validated(workload, wholes=[reply(), reply(logprob=-0.55), reply(content="Another's text")])
    verdicts = judged(validated(workload), faulty)
    assert verdicts.results(OUTPUTS)["hello, in a batch"] == "diverges"
    assert verdicts.results(ACCEPTANCE)["hello contains 'Hi', in a batch"] == "failed"
