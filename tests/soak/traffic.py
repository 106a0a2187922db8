"""Clients that send the mix: patient ones, ones that hang up, and bursts that overload the server."""

import itertools
import json
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random

import mix
from exchange import SETTLE_SECONDS, Exchange, Request, WrongAnswer, get, until

MIXED_CLIENTS = 6  # too few to fill the queue, so a 429 among them is an error
MIXED_REQUESTS = 48
REFUSALS = 4  # that an overflow goes on for
MOST_IN_OVERFLOW = 3 * (mix.SLOTS + mix.QUEUE)

Client = Callable[[Random], None]


class Traffic:
    """Raises at the first wrong answer. `seen` counts what happened."""

    def __init__(self, port: int, seed: int) -> None:
        self.port = port
        self.rng = Random(seed)
        self.seen: Counter[str] = Counter()
        self.lock = threading.Lock()

    def round(self) -> None:
        kinds = (self.patient, self.leave_stream, self.leave_whole, self.mistaken)
        self.run(self.rng.choices(kinds, (12, 3, 1, 3), k=MIXED_REQUESTS), MIXED_CLIENTS)
        self.run([self.outgrow_cache] * mix.SLOTS, mix.SLOTS)
        self.overflow_queue()
        self.abandon_prompts()

    def run(self, clients: list[Client], at_once: int) -> None:
        """Each client has a generator of its own, so what it sends does not depend on the order of the threads."""
        with ThreadPoolExecutor(at_once) as pool:
            for job in [pool.submit(client, Random(self.rng.getrandbits(64))) for client in clients]:
                job.result()

    def count(self, what: str, amount: int = 1) -> None:
        with self.lock:
            self.seen[what] += amount

    def send(self, request: Request) -> Exchange:
        self.count("requests")
        return Exchange(self.port, request.path, request.body)

    def expect_queued(self, exchange: Exchange, request: Request) -> None:
        exchange.expect(200)
        self.count("sequences queued", request.sequences)

    def wait_for_queue(self, length: int) -> None:
        """The server takes a moment to notice that a silent request's client has left."""
        if not until(lambda: json.loads(get(self.port, "/load"))["queued"] <= length, SETTLE_SECONDS):
            raise WrongAnswer("requests stay in the queue after their clients have left")

    def complete(self, request: Request) -> None:
        with self.send(request) as exchange:
            self.expect_queued(exchange, request)
            exchange.expect_answer(request)
        self.count("answers")

    def patient(self, rng: Random) -> None:
        self.complete(mix.good(rng))

    def mistaken(self, rng: Random) -> None:
        path, body, status = mix.bad(rng)
        self.count("requests")
        with Exchange(self.port, path, body) as exchange:
            exchange.expect_refusal(status)
        self.count("bad requests")

    def leave_stream(self, rng: Random) -> None:
        request = mix.endless(mix.prompt(rng), stream=True)
        with self.send(request) as exchange:
            self.expect_queued(exchange, request)
            wanted = rng.randint(2, 30)
            if len(list(itertools.islice(exchange.events(), wanted))) < wanted:
                raise WrongAnswer("an endless stream broke off")
        self.count("hang-ups in a stream")

    def leave_whole(self, rng: Random) -> None:
        with self.send(mix.endless(mix.prompt(rng), stream=False)) as exchange:
            exchange.wait(rng.uniform(0, 0.1))

    def outgrow_cache(self, rng: Random) -> None:
        """A slot's share of the cache holds the prompt, but not the answer as well."""
        share = mix.CONTEXT // mix.SLOTS
        self.complete(mix.chat(mix.words(rng, share // 3), share, stream=rng.random() < 0.5))

    def overflow_queue(self) -> None:
        """Open streams until some are refused, and hang up on all but a few short ones, which must then be answered."""
        rng = Random(self.rng.getrandbits(64))
        staying, leaving, refusals = [], [], 0
        with ExitStack() as stack:
            for place in range(MOST_IN_OVERFLOW):
                text, stays = mix.words(rng, 20), place >= mix.SLOTS and rng.random() < 0.25
                request = mix.chat(text, 8, stream=True) if stays else mix.endless(text, stream=True)
                exchange = stack.enter_context(self.send(request))
                if exchange.head().status != 429:
                    self.expect_queued(exchange, request)
                    (staying if stays else leaving).append((exchange, request))
                    continue
                if not exchange.head().getheader("Retry-After"):
                    raise WrongAnswer("a 429 had no Retry-After")
                exchange.expect_refusal(429)
                refusals += 1
                if refusals == REFUSALS:
                    break
            for exchange, _ in leaving[mix.SLOTS :]:
                exchange.hang_up()
            self.wait_for_queue(len(staying) + mix.SLOTS)  # preempted requests wait too
            for exchange, _ in leaving[: mix.SLOTS]:
                exchange.hang_up()
            for exchange, request in staying:
                exchange.expect_answer(request)
                self.count("answers")
        self.count("429s", refusals)
        self.wait_for_queue(0)

    def abandon_prompts(self) -> None:
        """Queue so many long prompts that one is half read when the server notices that their clients have left."""
        with ExitStack() as stack:
            for _ in range(mix.QUEUE):
                request = mix.chat(mix.words(self.rng, mix.LONG_PROMPT), 1, stream=True)
                self.expect_queued(stack.enter_context(self.send(request)), request)
        self.wait_for_queue(0)
