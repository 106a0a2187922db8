"""Files that people write: every mistake is refused at once, with its line."""

import json

import pytest

from promotion import ON_CPU, run, run_compare

HEAD = "requests:\n  - id: a\n    body: {prompt: x}\n"
BOMB = "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}' if i else 'x'] * 9)}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (HEAD + "request: []", 4, "has no key 'request'"),
        (HEAD + "    expect:\n      contain: x", 5, "has no key 'contain'; its keys are contains"),
        (HEAD + "    expect:\n      contains:\n    path: /completion", 5, "'contains' is empty"),
        (HEAD + "    expect:\n      contains: []", 5, "'contains' is empty"),
        (HEAD + "    expect:\n      contains:\n        - x\n        - Note: y", 7, "put it in quotes"),
        (HEAD + "    expect:\n      contains: x\n      contains: y", 6, "given twice"),
        (HEAD + '    expect:\n      contains: "x\n      not_contains: y\n', 7, "from line 5"),
        (HEAD + "    expect:\n      pattern: '(x'", 5, "missing closing parenthesis"),
        (HEAD + "    expect:\n      schema: {type: text}", 5, "'text' is not a type"),
        (HEAD + "    expect:\n      schema: {items: {contains: {}}}", 5, "contains"),
        (HEAD + "    expect:\n      max_total_ms: 2 s", 5, "takes a number from 0"),
        (HEAD + "    expect:\n      max_total_ms: '2'", 5, "not the quoted text '2'"),
        (HEAD + "    expect:\n      max_total_ms: [2]", 5, "not a list"),
        (HEAD + "    expect:\n      tool: {arguments: {}}", 5, "'name' is missing"),
        (HEAD + "    expect:\n      contains: !important", 5, "tags are not supported"),
        (HEAD + "    path: /v1/embeddings\n    expect: {contains: x}", 5, "for embeddings"),
        (HEAD + "    path: /v1/chat", 4, "'path' is one of /v1/chat/completions"),
        (HEAD + "  - id: a\n    body: {prompt: y}", 4, "another request has the id 'a'"),
        (HEAD + "  - body: {prompt: y}", 4, "'id' is missing"),
        (HEAD + "  - id: b\n    body: {input: y}", 4, "needs a 'path'"),
        (HEAD + "  - id: b\n    body: hello", 5, "must be a map"),
        (HEAD + "  - id: b\n    body:\n      prompt: y\n      n: 2", 7, "'n' must be 1"),
        (HEAD + "  - id: b\n    body:\n      prompt: y\n      seed: -1", 7, "random seed"),
        (HEAD + "  - id: b\n    body: {prompt: y, temperature: 1, seed: null}", 5, "random seed"),
        (HEAD + "  - id: b\n    body: {prompt: y, response_fields: [content]}", 5, "would hide"),
        (HEAD + "  - id: b\n    body:\n      prompt: {$text: absent.txt}", 6, "absent.txt"),
        (HEAD + "  - id: b\n    body: {$json: workload.yaml}", 5, "not valid JSON"),
        (HEAD + "  - id: b\n    body: *other", 5, "no anchor &other"),
        (HEAD + "  - id: b\n    body: {<<: {prompt: y}}", 5, "merging"),
        (HEAD + "\tclients: 2", 4, "not valid YAML"),
        (HEAD + "repetitions: 0", 4, "from 1 to 1000"),
        (HEAD + "version: 2\nnovelty: 1", 4, "up to version 1"),
        (HEAD + "selftest:\n  - op: IM2COLS", 5, "there is no op 'IM2COLS'"),
        (HEAD + "selftest:\n  - {op: IM2COL, format: Q4_K}", 5, "no case"),
        (HEAD + "coverage:\n  - op: IM2COL\n    type: half", 6, "there is no type 'half'"),
        (HEAD + "coverage:\n  - any_op:\n    - IM2COL\n    - CONV", 7, "there is no op 'CONV'"),
        (HEAD + "coverage:\n  - op: IM2COL\n    any_op: IM2COL_3D", 6, "not both"),
        (HEAD + "coverage:\n  - type: f16", 5, "needs an op or a shader"),
        (HEAD + "---\nclients: 2", 4, "second document"),
        ("clients: 2", 1, "at least one entry"),
        ('{"requests": [\n\t{"id": "a",\n\t "bdy": {}}]}', 3, "has no key 'bdy'"),
        pytest.param("[" * 5000, 1, "nested more than", id="deep"),
        pytest.param(BOMB, 7, "MiB once it is read", id="aliases"),
    ],
)
def test_a_mistake_in_a_workload_is_reported_with_its_line(vkserve, tmp_path, text, line, words):
    (tmp_path / "workload.yaml").write_text(text)
    done = run("validate", "-m", "absent", "--workload", tmp_path / "workload.yaml", "--out", tmp_path / "out.json")
    assert done.returncode == 2 and f"workload.yaml: line {line}: " in done.stderr and words in done.stderr, done.stderr


def test_yaml_and_json_from_any_editor_give_the_same_request(workshop, tmp_path):
    body = {"prompt": "no 😀 \\ud83d", "stop": ["no", "1e3"], "max_tokens": 2, "top_p": 0.5, "echo": False}
    as_yaml = "repetitions: 1\nrequests:\n- id: a\n  body:\n    prompt: no 😀 \\ud83d\n    stop: [no, '1e3']\n"
    as_yaml += "    max_tokens: 2\n    top_p: .5\n    echo: False\n"
    as_json = json.dumps({"repetitions": 1, "requests": [{"id": "a", "body": body}]}, indent="\t")
    reports = []
    for text in (as_yaml, "\ufeff" + as_yaml.replace("\n", "\r\n"), as_json):
        (tmp_path / "workload").write_bytes(text.encode())
        reports.append(workshop.validate(tmp_path / "workload", *ON_CPU))
    assert [json.loads(report["requests"][0]["body"]) for report in reports] == [body] * 3
    assert reports[0]["identity"]["facts"]["workload"] == reports[1]["identity"]["facts"]["workload"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("request: a", "line 1: the file must be a list"),
        ("- request: a\n  output: abc\n  by: b", "line 2: 'output' takes the output's hash"),
        (f"- request: a\n  output: {'0' * 64}", "line 1: 'by' is missing"),
        (f"- request: a\n  output: {'0' * 64}\n  by: b\n  approved: no", "line 4: 'approved' takes true or false"),
    ],
)
def test_a_mistake_in_the_sign_offs_is_reported_with_its_line(recorded, tmp_path, text, words):
    (tmp_path / "signed.yaml").write_text(text)
    done = run_compare(recorded(), recorded(), "--sign-off", tmp_path / "signed.yaml")
    assert done.returncode == 2 and words in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("validate -m model.gguf", "--out PATH"),
        ("validate --out out.json", "name one model"),
        ("validate -m model.gguf --out absent/out.json", "cannot write absent/out.json"),
        ("validate -m model.gguf --out model.gguf", "it is an input"),
        ("validate --url 127.0.0.1:1 --out out.json", "http://"),
        ("validate --url http://me:secret@127.0.0.1:1 --out out.json", "no password"),
        ("compare model.gguf", "name two reports"),
        ("compare a b --vuid 6315", "five digits"),
        ("compare a b --vuid-op IM2COL", "needs --vuid"),
        ("compare a b --vuid 06315 --vuid-op IM2", "there is no op 'IM2'"),
        ("compare a b --json - --html -", "only one"),
        ("compare model.gguf b --json model.gguf", "it is an input"),
        ("compare a b --json out --html ./out", "or another output"),
        ("compare model.gguf model.gguf", "model.gguf"),
    ],
)
def test_a_mistake_on_the_command_line(vkserve, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.gguf").write_text("GGUF")
    done = run(*arguments.split())
    assert done.returncode == 2 and words in done.stderr and "secret" not in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["GGUF"]
