"""What `vkserve validate` records, on the CPU."""

import hashlib
import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import jsonschema
import pytest

import make_model
from lavapipe import ROOT
from promotion import (
    ACCEPTANCE,
    BLOCKED,
    BUILD,
    COMPARABLE,
    ON_CPU,
    OUTPUTS,
    PROMOTE,
    SHADERS,
    Verdicts,
    chat,
    run,
    saying,
)

KEY = "a-secret-key"
LETTERS = {"logit_bias": [[token, False] for token in range(512) if not 97 <= token <= 122]}
TOOL = {
    "type": "function",
    "function": {
        "name": "find_order",
        "parameters": {"type": "object", "properties": {"number": {"const": 7}}, "required": ["number"]},
    },
}
MESSAGES = [{"role": "user", "content": "Hello"}]
ROUTES = [
    chat(**LETTERS),
    {"id": "completions", "body": {"prompt": "Hello", "max_tokens": 6} | LETTERS},
    {"id": "native", "path": "/completion", "body": {"prompt": "Hello", "n_predict": 6} | LETTERS},
    {"id": "responses", "path": "/v1/responses", "body": {"input": "Hello", "max_output_tokens": 6} | LETTERS},
    {"id": "messages", "path": "/v1/messages", "body": {"messages": MESSAGES, "max_tokens": 6} | LETTERS},
    {"id": "embeddings", "path": "/v1/embeddings", "body": {"input": ["Red", "Apples"]}},
]
EMBEDS = ("--embeddings", "--pooling", "mean")


def outcomes(report: dict) -> dict[str, list[bool]]:
    """Of each request's own criteria."""
    return {one["id"]: [check["passed"] for check in one["checks"][1:]] for one in report["requests"]}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(program, model, *flags):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [program, "-m", model, "--port", str(port), "-c", "1024", "-t", "1", "--api-key", KEY, *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(1200):
                try:
                    if httpx.get(f"{url}/health", trust_env=False).status_code == 200:
                        break
                except httpx.TransportError:
                    assert server.poll() is None
                time.sleep(0.05)
            yield url
        finally:
            server.kill()


def test_each_criterion_can_pass_and_fail(workshop):
    def calling(name, expected):
        forced = {"tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 300}
        return chat(name, expect={"tool": expected}, **forced)

    def with_number(number):
        return {"name": "find_order", "arguments": {"properties": {"number": {"const": number}}}}

    requests = [
        saying("contains", "Größe 42", {"contains": ["öß", 42, "größe"]}),
        saying("not_contains", "Größe 42", {"not_contains": ["43", "42"]}),
        saying("pattern", "Größe 42", {"pattern": [r"(?i)^GRÖ\w+ \d+$", r"\d{3}"]}),
        saying("schema", "[1, 2]", {"schema": {"type": "array"}}),
        saying("no json", "[1, 2] and more", {"schema": {"type": "array"}}),
        saying("runaway", "a" * 40 + "b", {"pattern": "^(a|aa|a+)+$"}),
        calling("tool", ["find_order", with_number(7), with_number(8), "cancel_order"]),
        chat("no tool", expect={"tool": "find_order"}),
        chat("ample", expect={"max_first_token_ms": 1e9, "max_total_ms": 1e9, "min_tokens_per_second": 0}, **LETTERS),
        chat("tight", expect={"max_first_token_ms": 0, "max_total_ms": 0, "min_tokens_per_second": 1e9}, **LETTERS),
        chat("refused", expect={"not_contains": "anything"}, top_p=2),
    ]
    report = workshop.validate({"requests": requests}, *ON_CPU)
    assert outcomes(report) == {
        "contains": [True, True, False],
        "not_contains": [True, False],
        "pattern": [True, False],
        "schema": [True],
        "no json": [False],
        "runaway": [False],
        "tool": [True, True, False, False],
        "no tool": [False],
        "ample": [True] * 3,
        "tight": [False] * 3,
        "refused": [False],
    }
    refused = report["requests"][-1]
    assert refused["checks"][0]["passed"] is False and "'top_p' must be from 0 to 1" in refused["output"]["error"]
    assert len(report["throughput"]["tokens_per_second"]) == 1


def test_schemas_are_judged_as_the_jsonschema_package_does(workshop):
    schemas = [
        {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "string"}}, "required": ["a"]},
        {"properties": {"a": {"minimum": 2}}, "additionalProperties": False},
        {"type": "array", "items": {"enum": [1, "x"]}, "minItems": 1},
        {"anyOf": [{"type": "string", "pattern": "^x"}, {"type": "number", "multipleOf": 0.5}]},
    ]
    values = [
        '{"b": "x",   "a": 1.0}',
        '{"a": 2, "c": null}',
        '{"a": 2}',
        '{"a": "2"}',
        '[1, "x"]',
        "[]",
        '"xy"',
        "1.25",
    ]
    pairs = [(schema, value) for schema in schemas for value in values]
    requests = [saying(str(i), value, {"schema": schema}) for i, (schema, value) in enumerate(pairs)]
    expected = [[jsonschema.Draft202012Validator(schema).is_valid(json.loads(value))] for schema, value in pairs]
    assert list(outcomes(workshop.validate({"requests": requests, "clients": 1}, *ON_CPU)).values()) == expected


def test_a_candidate_that_fails_a_criterion_is_blocked_though_its_outputs_are_the_same(workshop):
    report = workshop.validate({"requests": [saying("city", "Lyon", {"contains": "Paris"})]}, *ON_CPU)
    verdicts = Verdicts(report, report, "--allow", "no-validation")
    assert (verdicts.exit, verdicts.unpassed) == (BLOCKED, {ACCEPTANCE: "blocked"})


def test_every_route_is_recorded_as_a_client_sees_it(workshop):
    report = workshop.validate({"requests": ROUTES, "repetitions": 3}, *ON_CPU, *EMBEDS)
    outputs = {one["id"]: one["output"] for one in report["requests"]}
    with serving(BUILD / "vkserve", workshop.model, "--device", "none", "--deterministic", *EMBEDS) as url:
        client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"}, trust_env=False)
        body = ROUTES[0]["body"] | {"temperature": 0, "logprobs": True, "top_logprobs": 5}
        (choice,) = client.post("/v1/chat/completions", json=body).json()["choices"]
        vectors = client.post("/v1/embeddings", json=ROUTES[-1]["body"]).json()["data"]
    assert {outputs[name]["text"] for name in ("hello", "responses", "messages")} == {choice["message"]["content"]}
    assert [(one["token"], one["logprob"], len(one["top"])) for one in outputs["hello"]["tokens"]] == [
        (one["token"], one["logprob"], 5) for one in choice["logprobs"]["content"]
    ]
    assert outputs["completions"]["tokens"] == outputs["native"]["tokens"] and len(outputs["native"]["text"]) == 6
    assert outputs["embeddings"]["embeddings"] == [vector["embedding"] for vector in vectors]
    for request in report["requests"]:
        assert [check["criterion"] for check in request["checks"] if not check["passed"]] == []
        assert [one["tokens"] for one in request["latencies"]] == [0 if request["id"] == "embeddings" else 6] * 3
        in_order = [0 < one["first_token_ms"] < one["total_ms"] for one in request["latencies"]]
        assert in_order == [request["id"] != "embeddings"] * 3


def test_streams_of_calls_and_of_reasoning_are_read_as_the_whole_replies_are(workshop):
    function = TOOL["function"]
    chats = {"messages": MESSAGES, "tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False}
    responses = chats | {"input": "Hello", "messages": None, "tools": [function | {"type": "function"}]}
    messages = {
        "messages": MESSAGES,
        "tools": [{"name": function["name"], "input_schema": function["parameters"]}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
    }
    routes = [
        ("/v1/chat/completions", "max_tokens", chats),
        ("/v1/responses", "max_output_tokens", responses),
        ("/v1/messages", "max_tokens", messages),
    ]
    thinking = {"grammar": 'root ::= "<think>So.</think>Yes"', "tools": None, "tool_choice": None}
    requests = [
        {"id": f"{kind} {path}", "path": path, "body": body | {limit: tokens} | more}
        for kind, tokens, more in (("call", 300, {}), ("cut", 60, {}), ("thought", 300, thinking))
        for path, limit, body in routes
    ]
    flags = (
        "--reasoning-budget",
        16,
        "--chat-template",
        make_model.CHATML + "{% if reasons %}<think></think>{% endif %}",
    )
    results = workshop.validate({"requests": requests}, *ON_CPU, *flags)["requests"]
    assert [check for one in results for check in one["checks"] if not check["passed"]] == []
    assert [one["output"]["calls"] for one in results[:3]] == [
        [{"name": "find_order", "arguments": '{"number":7}'}]
    ] * 3
    assert [one["output"]["reasoning"] for one in results[6:]] == ["So."] * 3


def test_penalties_of_the_request_or_the_server_make_an_answer_other_than_the_likeliest(workshop):
    bodies = [{}, {"repeat_penalty": 1}, {"repetition_penalty": 1.2}, {"repeat_penalty": 1, "temperature": 0.5}]
    workload = {"requests": [chat(str(i), **body) for i, body in enumerate(bodies)]}
    for flags, expected in (([], [True, True, False, False]), (["--repeat-penalty", 1.1], [False, True, False, False])):
        requests = workshop.validate(workload, *ON_CPU, *flags)["requests"]
        assert [one["takes_likeliest"] for one in requests] == expected


def test_a_report_on_standard_output_is_all_that_is_there(workshop, tmp_path):
    (tmp_path / "workload.json").write_text(json.dumps({"requests": [chat()], "repetitions": 1}))
    done = run("validate", "-m", workshop.model, *ON_CPU, "--workload", tmp_path / "workload.json", "--out", "-")
    assert json.loads(done.stdout)["format_version"] == 1


def test_llama_server_can_be_the_baseline(workshop, llama_cpp):
    workload = {"requests": [one for one in ROUTES if one["id"] in {"hello", "completions", "native", "embeddings"}]}
    with serving(llama_cpp / "llama-server", workshop.model, *EMBEDS) as url:
        theirs = workshop.validate(workload, "--url", f"{url}/v1/", "--api-key", KEY)
        their_build = httpx.get(f"{url}/props", headers={"X-Api-Key": KEY}, trust_env=False).json()["build_info"]
        locked_out = run("validate", "--url", url, "--api-key", "wrong", "--out", workshop.folder / "locked.json")
    assert KEY not in json.dumps(theirs) and "--api-key" in locked_out.stderr
    assert theirs["shader_validation"]["status"] == "not run" and theirs["identity"]["build"]["version"] == their_build
    assert [len(one["output"]["tokens"]) for one in theirs["requests"]] == [6, 6, 6, 0]
    assert [one["latencies"][0]["tokens"] for one in theirs["requests"]] == [6, 6, 6, 0]

    ours = workshop.validate(workload, *ON_CPU, *EMBEDS)
    wider = ("--max-mean-drift", 0.05)  # llama.cpp rounds activations to 8 bits
    assert Verdicts(theirs, ours, *wider).unpassed == {COMPARABLE: "inconclusive", SHADERS: "inconclusive"}
    verdicts = Verdicts(theirs, ours, *wider, "--allow", "server,no-validation")
    assert verdicts.exit == PROMOTE, verdicts.json["verdicts"][OUTPUTS]
    assert all(0 < max(pair["drift"]) < 0.1 for pair in verdicts.json["outputs"] if "embed" not in pair["subject"])


def test_a_server_that_is_not_there_is_an_error_and_leaves_no_report(tmp_path):
    done = run("validate", "--url", f"http://127.0.0.1:{free_port()}", "--out", tmp_path / "report.json")
    assert done.returncode == 1 and "cannot list the models at" in done.stderr and not list(tmp_path.iterdir())


def test_prompts_tell_the_same_time_on_any_day_and_in_any_zone(workshop):
    template = "{{ raise_exception(strftime_now('%Y-%m-%d %H:%M') + ', ' + date_string) }}"
    report = workshop.validate({"requests": [chat()]}, *ON_CPU, "--chat-template", template, env={"TZ": "JST-9"})
    assert "2026-01-01 12:00, 01 Jan 2026" in report["requests"][0]["output"]["error"]


def test_every_flag_of_the_server_that_could_matter_is_in_the_identity(workshop):
    facts = workshop.validate({"requests": [chat()]}, *ON_CPU, "--api-key", KEY, "--quantize", "q8_0")["identity"][
        "facts"
    ]
    lines = re.findall(r"^  (-.*)", run("serve", "--help").stdout, re.MULTILINE)
    flags = [set(re.findall(r"--([\w-]+)", line)) for line in lines]
    by_effect = {"model", "hf-repo", "hf-file", "device", "config", "chat-template-file", "escape"}
    # These show in the placement, or are facts only for models that they apply to, which tests/oracle has.
    by_effect |= {"cpu-moe", "n-cpu-moe", "override-tensor", "swa-full", "lora", "lora-scaled"}
    # These are facts only with a projector: see test_captioning.py.
    by_effect |= {"mmproj", "mmproj-auto", "mmproj-offload", "image-min-tokens", "image-max-tokens"}
    # And these only with speculation: see test_speculation.py.
    by_effect |= {"spec-type", "spec-default", "spec-fixed", "spec-ngram-simple-size-n", "spec-ngram-simple-size-m"}
    by_effect |= {f"spec-draft-{name}" for name in ("model", "hf", "device", "ngl", "n-max")}
    idle = {"help", "version", "hf-token", "offline", "list-devices", "dry-run", "host", "port", "api-key", "alias"}
    idle |= {"api-key-file", "metrics", "slots", "drain-timeout", "verbose", "verbosity", "log-disable", "log-file"}
    idle |= {"log-format", "webui", "ui", "require-gpu", "man-page", "completion-bash", "reranking"}
    recorded = {name.removeprefix("setting.") for name in facts}
    assert len(flags) > 50 and [names for names in flags if not names & (recorded | by_effect | idle)] == []
    assert KEY not in json.dumps(facts)


def test_a_changed_file_or_setting_is_named_and_can_be_allowed(workshop, tmp_path):
    workload = tmp_path / "workload.yaml"
    workload.write_text("repetitions: 1\nrequests: [{id: a, body: {prompt: {$text: prompt.txt}, max_tokens: 2}}]")
    (tmp_path / "prompt.txt").write_text("One")
    before = workshop.validate(workload, *ON_CPU)
    assert before["identity"]["facts"]["file.prompt.txt"] == hashlib.sha256(b"One").hexdigest()
    (tmp_path / "prompt.txt").write_text("Two")
    after = workshop.validate(workload, *ON_CPU, "-ctk", "q8_0")
    assert Verdicts(before, after).results(COMPARABLE) == {
        "file.prompt.txt": "differs",
        "setting.cache-type-k": "differs",
    }
    assert Verdicts(before, after, "--allow", "file").statuses[COMPARABLE] == "inconclusive"
    verdicts = Verdicts(before, after, "--allow", "file", "--allow", "setting.cache-type-k")
    assert (verdicts.statuses[COMPARABLE], verdicts.statuses[OUTPUTS]) == ("passed", "inconclusive")


def test_the_default_workload_passes_on_any_model(workshop):
    report = workshop.validate(None, *ON_CPU)
    shipped = hashlib.sha256((ROOT / "config/promotion/default.yaml").read_bytes()).hexdigest()
    assert report["identity"]["facts"]["workload"] == shipped
    assert Verdicts(report, report, "--allow", "no-validation").exit == PROMOTE
    assert {len(one["latencies"]) for one in report["requests"]} == {10}


@pytest.mark.parametrize("example", sorted((ROOT / "config/promotion").glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_sound(example, tmp_path):
    """The workload is read before the model, so only that is missed."""
    done = run("validate", "-m", tmp_path / "absent.gguf", "--workload", example, "--out", tmp_path / "report.json")
    assert done.returncode == 1 and "absent.gguf" in done.stderr and "warning" not in done.stderr
