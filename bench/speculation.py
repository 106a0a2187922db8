#!/usr/bin/env python3
"""Measure speculative decoding in two halves, since random weights say nothing about acceptance.

    bench/speculation.py record answers.json --model MODEL --draft SMALL_MODEL
    bench/speculation.py replay answers.json

`record` has a real model answer the prompts of speculation_tasks.toml, greedily, and notes what the small one would
have guessed at each token. It also has the model answer again with n-gram drafts, and fails if a token differs.

`replay` times those answers on generated models of real shapes: see replay.cpp. It needs the programs of
`scripts/build vkserve replay_answers`. Both print Markdown tables.
"""

import argparse
import json
import math
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tomllib

from racing import ROOT, models
from racing.host import Host, RaceError
from racing.results import Json
from racing.server import Server, serving
from racing.table import MODELS, OURS, TINY_MODELS, Model

Answers = dict[str, list[Json]]  # for each task, requests with their tokens: "prompt", "answer" and "guesses"

MOST_TOKENS = 256
CLIENTS = (1, 16)
LENGTHS = (1, 3, 7, 15, 31, 47)


def print_table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    print(lines[0], "|" + "---|" * len(head), *lines[1:], "", sep="\n", flush=True)


def greedy(server: Server, prompt: list[int], tokens: int) -> Json:
    return server.post("/completion", {"prompt": prompt, "n_predict": tokens, "temperature": 0, "return_tokens": True})


def tokens_of(server: Server, question: str) -> list[int]:
    text = server.post("/apply-template", {"messages": [{"role": "user", "content": question}]})["prompt"]
    return list(server.post("/tokenize", {"content": text, "add_special": True})["tokens"])


def speed(replies: list[Json]) -> float:
    timings = [reply["timings"] for reply in replies]
    return float(1000 * sum(each["predicted_n"] for each in timings) / sum(each["predicted_ms"] for each in timings))


def record(args: argparse.Namespace, host: Host) -> None:
    tasks = tomllib.loads((ROOT / "bench/speculation_tasks.toml").read_text())
    flags = ["-np", "1", "-c", "4096", "--deterministic", *args.flags.split()]
    with serving(host, OURS, args.model, flags) as server:
        prompts = {task: [tokens_of(server, question) for question in tasks[task]] for task in tasks}
        plain = {task: [greedy(server, prompt, args.tokens) for prompt in prompts[task]] for task in tasks}
    with serving(host, OURS, args.model, [*flags, "--spec-type", "ngram-simple"]) as server:
        drafted = {task: [greedy(server, prompt, args.tokens) for prompt in prompts[task]] for task in tasks}
    answers: Answers = {task: [] for task in tasks}
    with serving(host, OURS, args.draft, flags) as server:
        for task in tasks:
            for prompt, reply, again in zip(prompts[task], plain[task], drafted[task], strict=True):
                answer = reply["tokens"]
                if again["tokens"] != answer:
                    raise RaceError(f"drafts have changed an answer of the task {task!r}")
                guesses = [(greedy(server, prompt + answer[:i], 1)["tokens"] or [0])[0] for i in range(len(answer))]
                answers[task].append({"prompt": prompt, "answer": answer, "guesses": guesses})
    args.answers.write_text(json.dumps(answers))

    rows = []
    for task, requests in answers.items():
        pairs = [pair for each in requests for pair in zip(each["answer"], each["guesses"], strict=True)]
        tried, accepted = (
            sum(r["timings"].get(name, 0) for r in drafted[task]) for name in ("draft_n", "draft_n_accepted")
        )
        right = sum(token == guess for token, guess in pairs)
        figures = [f"{accepted:,} of {tried:,}", f"{speed(plain[task]):.1f}", f"{speed(drafted[task]):.1f}"]
        rows.append([task, f"{len(pairs):,}", f"{right / len(pairs):.0%}", *figures])
    print_table(
        ["Task", "Tokens", "Guessed by the small model", "N-gram drafts accepted", "Tokens/s", "With them"], rows
    )


def run_jobs(host: Host, model: Model, flags: Sequence[object], jobs: list[Json]) -> Iterator[Json]:
    """The first job is run once more beforehand, which raises the card's clocks."""
    path = host.work / "jobs.json"
    path.write_text(json.dumps([jobs[0], *jobs]))
    sequences = max(job["clients"] for job in jobs)
    command = ["replay_answers", path, "-m", host.path_of(model), "--device", host.device, "--spec-default", *flags]
    lines = host.run([*command, "-np", sequences, "-c", 2048 * sequences], OURS).splitlines()
    return (json.loads(line) for line in lines[1:])


def short_copies(count: int, tokens: int) -> list[Json]:
    """Answers that copy four tokens at a time from anywhere in their prompts, and guesses that are all wrong."""
    draw = random.Random(0)
    requests = []
    for _ in range(count):
        prompt = [draw.randrange(1, 256) for _ in range(2 * tokens)]
        starts = [draw.randrange(len(prompt) - 4) for _ in range(tokens // 4)]
        answer = [token for start in starts for token in prompt[start : start + 4]]
        requests.append({"prompt": prompt, "answer": answer, "guesses": [0] * len(answer)})
    return requests


def step_milliseconds(result: Json) -> str:
    """Of a job with one request, whose first step is its prompt."""
    return f"{1000 * result['generation_seconds'] / (result['stream_steps'] - 1):.2f}"


def time_steps(
    host: Host, model: Model, flags: Sequence[object], tokens: int, lengths: Mapping[str, Sequence[int]]
) -> None:
    """Every draft is right, and the text repeats, so each step has one of the full length."""
    text = [1 + i % 100 for i in range(512 + 3 * tokens)]
    job = {"requests": [{"prompt": text[:512], "answer": text[512:], "guesses": text[512:]}], "clients": 1}
    cases = [(source, length) for source in lengths for length in lengths[source]]
    plain, *results = run_jobs(host, model, flags, [job, *(job | {source: True, "length": n} for source, n in cases)])
    names = {"looks_up": "Copied", "computes": "Computed"}
    rows = [[names[source], str(n), step_milliseconds(one)] for (source, n), one in zip(cases, results, strict=True)]
    print_table([f"Drafts on {model}", "Tokens", "ms a step"], [["None", "0", step_milliseconds(plain)], *rows])


def time_tasks(host: Host, model: Model, flags: Sequence[object], answers: Answers, clients: Sequence[int]) -> None:
    """Speeds are of whole jobs, with their prompts. Each client sends at least two requests."""
    cases = [(task, count) for task in answers for count in clients]
    jobs = []
    for task, count in cases:
        job = {"requests": answers[task] * math.ceil(2 * count / len(answers[task])), "clients": count}
        jobs += [job, job | {"looks_up": True}, job | {"computes": True}]
    results, rows = run_jobs(host, model, flags, jobs), []
    for task, count in cases:
        plain = next(results)
        row = [task, str(count), f"{plain['tokens'] / plain['seconds']:,.0f}"]
        for one in (next(results), next(results)):
            row += [f"{plain['seconds'] / one['seconds']:.2f}", f"{one['accepted']:,} of {one['drafted']:,}"]
        rows.append(row)
    print_table(
        [f"Task on {model}", "Clients", "Tokens/s", "Copied: times", "Accepted", "Computed: times", "Accepted"], rows
    )


def replay(args: argparse.Namespace, host: Host) -> None:
    answers = json.loads(args.answers.read_text()) | {"Short copies": short_copies(3, args.tokens)}
    main, small = (TINY_MODELS[0], TINY_MODELS[1]) if args.tiny else (MODELS[0], MODELS[-1])
    predicting = Model("tiny-qwen3.5" if args.tiny else "qwen3.5-27b", "q4_k_m", predictor=True)
    models.generate(host, [main, small, *([predicting] if args.predictor else [])])
    with_small = ["-md", host.path_of(small)]
    time_steps(host, main, with_small, args.tokens // 2, {"looks_up": LENGTHS, "computes": LENGTHS[:3]})
    time_tasks(host, main, with_small, answers, args.clients)
    if args.predictor:
        lengths = {"looks_up": LENGTHS[:4], "computes": LENGTHS[:3]}
        time_steps(host, predicting, ["--spec-type", "draft-mtp"], args.tokens // 4, lengths)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for action, device in ((record, "none"), (replay, "Vulkan0")):
        command = commands.add_parser(action.__name__)
        command.set_defaults(action=action)
        add = command.add_argument
        add("answers", type=Path)
        add("--build", type=Path, default=ROOT / "build")
        add("--work", type=Path, default=ROOT / "build/race", help="the folder for the models and the caches")
        add("--device", default=device)
        add("--tokens", type=int, default=MOST_TOKENS, help="in an answer, at most")
        if action is record:
            add("--model", type=Path, required=True)
            add("--draft", type=Path, required=True, help="a small model with the same tokens")
            add("--flags", default="", help="more for vkserve, such as --flags='--quantize q8_0'")
        else:
            add("--clients", type=int, nargs="+", default=CLIENTS)
            add("--predictor", action="store_true", help="also time Qwen3.5 27B with its prediction layer (17 GB)")
            add("--tiny", action="store_true", help="use tiny models, to try the script")
    return parser.parse_args()


def main() -> int:
    args = parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    try:
        args.action(args, Host({OURS: args.build.absolute()}, args.work.absolute(), args.device, math.inf, 900))
    except RaceError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
