"""Where settings come from, and what becomes of llama-server's flags that vkserve lacks."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib

ROOT = Path(__file__).resolve().parents[2]
SECRET = "my-secret"


@pytest.fixture
def start(vkserve):
    """Runs the server on a model that is not there, so it exits with 1 if it accepts its settings, and else with 2."""

    def run(*arguments, **variables) -> tuple[int, str]:
        command = [vkserve, "-m", "absent.gguf", "--port", "0", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=60)
        assert SECRET not in result.stdout + result.stderr
        return result.returncode, result.stderr

    return run


@pytest.fixture(scope="module")
def peer_help() -> str:
    program = Path(sys.executable).with_name("llama-server")
    return subprocess.run([program, "--help"], capture_output=True, text=True, check=True).stdout


def test_every_flag_of_llama_server_is_known_and_takes_as_many_values(vkserve, peer_help):
    arguments = []
    for names, value in re.findall(r"^((?:--?[a-zA-Z][\w.-]*(?:, +)?)+)( [^ ])?", peer_help, re.MULTILINE):
        for name in re.split(r", +", names):
            arguments += [name, "1"] if value else [name]
    assert len(arguments) > 500
    # With --help the line is read, but its values are not checked.
    result = subprocess.run([vkserve, *arguments], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")


def test_every_variable_of_llama_server_is_known(start, peer_help):
    variables = dict.fromkeys(re.findall(r"\(env: (LLAMA_ARG_\w+)\)", peer_help), "")
    assert len(variables) > 100
    status, log = start(**variables, LLAMA_ARG_CTX_SIZ="1", LLAMA_ARG_API_KEY=SECRET)
    assert status == 1
    assert sorted(re.findall(r"(\w+) is unknown.*?(?:did you mean (\w+)\?)?$", log, re.MULTILINE)) == [
        ("LLAMA_ARG_API_KEY", "LLAMA_API_KEY"),
        ("LLAMA_ARG_CTX_SIZ", "LLAMA_ARG_CTX_SIZE"),
    ]


def test_every_flag_and_variable_in_the_help_is_documented(vkserve):
    text = subprocess.run([vkserve, "--help"], capture_output=True, text=True, check=True).stdout
    lines = "\n".join(re.findall(r"^  -.*", text, re.MULTILINE))
    names = re.findall(r"(?<= )--?[a-z][\w-]*|(?<=\$)\w+", lines)
    manual = set(re.findall(r"[\w-]+", (ROOT / "docs/cli.md").read_text(encoding="utf-8")))
    assert len(names) > 100 and [name for name in names if name.removeprefix("LLAMA_ARG_") not in manual] == []


def test_a_flag_without_meaning_gets_one_line_and_a_neutral_value_none(start):
    idle = "--no-mmap --mlock --cache-reuse 256 -kvu --no-webui-mcp-proxy -nocb --draft-p-min 0.5 --mirostat-lr 0.2"
    neutral = "--jinja --no-context-shift --mirostat 0 --typical 1.0 --rope-freq-base 0 -mg 0"
    status, log = start(
        *idle.split(), *neutral.split(), LLAMA_ARG_NO_PERF="1", LLAMA_ARG_MMPROJ="", LLAMA_ARG_RERANKING="0"
    )
    named = "LLAMA_ARG_NO_PERF --no-mmap --mlock --cache-reuse --kv-unified --no-webui-mcp-proxy --no-cont-batching"
    assert status == 1
    assert re.findall(r"(\S+) has no effect: \w", log) == [*named.split(), "--draft-p-min", "--mirostat-lr"]


@pytest.mark.parametrize(
    "setting",
    [
        "--control-vector a.gguf",
        "--mirostat 2",
        "--dry-multiplier 0.8",
        "--samplers temperature;top_k",
        "--rope-scaling yarn",
        "--context-shift",
        "--no-jinja",
        "--grammar-file a.gbnf",
        "--ssl-key-file a.pem",
        "LLAMA_ARG_MMPROJ_URL=a.gguf",
        "LLAMA_ARG_CONTEXT_SHIFT=true",
        "LLAMA_ARG_NO_CONTEXT_SHIFT=0",
        "LLAMA_ARG_ROPE_FREQ_BASE=1e6",
    ],
)
def test_a_setting_that_would_change_results_is_refused(start, setting):
    name, equals, value = setting.partition("=")
    status, log = start(**{name: value}) if equals else start(*setting.split())
    assert status == 2 and f"{name.split()[0]} is not supported" in log


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--ctx-szie 5", "did you mean --ctx-size?"),
        ("--ctx 5", "did you mean --ctx-size?"),
        ("--ngl 5", "did you mean -ngl?"),
        ("--no-mmpa", "did you mean --no-mmap?"),
        ("--chat-template-kwargs [1]", "takes a JSON object"),
        ("--pooling max", "takes one of none, mean, cls, last"),
        ("--repeat-last-n -1 --repeat-penalty 1.1", "at most 8192"),
        (f"--apikey {SECRET}", "did you mean --api-key?"),
        (f"-api-key={SECRET}", "did you mean --api-key?"),
        (f"--api-key{SECRET}", "did you mean --api-key and a value?"),
        (f"'--api-key {SECRET}'", "two arguments"),
        (f"--api-key first {SECRET}", "stray argument after --api-key"),
        (f"--ctx-size --api-key={SECRET}", "--ctx-size needs a value"),
    ],
)
def test_a_mistake_is_explained_without_showing_a_key(start, line, message):
    status, log = start(*shlex.split(line))
    assert status == 2 and message in log


def test_a_key_may_begin_like_a_flag(start):
    assert start("--api-key", f"-s3{SECRET}")[0] == 1


def test_a_flag_beats_a_variable_that_would_be_refused(start):
    assert start("--no-context-shift", "-np", 1, LLAMA_ARG_CONTEXT_SHIFT="1", LLAMA_ARG_N_PARALLEL="many")[0] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ctx_szie = 5", "there is no setting ctx-szie; did you mean ctx-size?"),
        ("top-k = 'many'", "top-k takes an integer"),
        ("control-vector = 'a.gguf'", "control-vector is not supported"),
        ("temperature = 2", "temperature is set twice"),
        ("[server]", "the file is flat"),
        ("alias =", "the value is missing"),
        ("api-key = []", "the value is missing"),
        ('api-key = [""]', "api-key holds no key"),
        (f'api-key = ["a" "{SECRET}"]', "put the value in straight quotes"),
        ("config = 'b.toml'", "one file cannot name another"),
        (r'alias = "C:\models"', "a backslash"),
        (f'api-key = "{SECRET}', "a string or an array must end"),
        (f'api-key = ["{SECRET}",', "a string or an array must end"),
        (f"api-key = “{SECRET}”", "outside straight quotes"),
        (f"api-key = {SECRET} too", "put the value in straight quotes"),
        (f'api-key = "a", "{SECRET}"', "several values need brackets"),
        (f"api-key: {SECRET}=", "a setting has the form"),
        (SECRET, "a setting has the form"),
    ],
)
def test_a_fault_in_the_config_file_is_named_with_its_line(start, tmp_path, line, message):
    path = tmp_path / "a.toml"
    path.write_text(f"# A comment\n\ntemp = 1\n{line}\n", encoding="utf-8")
    status, log = start("--config", path)
    assert status == 2 and f"a.toml: line 4: {message}" in log


@pytest.mark.parametrize("flag", ["--config", "--api-key-file"])
@pytest.mark.parametrize("data", [None, SECRET.encode("utf-16"), SECRET.encode("utf-16-le")])
def test_a_file_that_cannot_be_read_is_named(start, tmp_path, flag, data):
    if data:
        (tmp_path / "a.txt").write_bytes(data)
    status, log = start(flag, tmp_path / "a.txt")
    assert status == 2 and "a.txt" in log


def test_a_key_file_without_a_key_does_not_open_the_server(start, tmp_path):
    (tmp_path / "keys").write_text("\n# none yet\n")
    status, log = start("--api-key-file", tmp_path / "keys")
    assert status == 2 and "holds no key" in log


def test_flags_beat_variables_which_beat_the_example_file(own_server, model, tmp_path):
    """Both files are saved as on Windows."""
    server, config, keys = own_server, tmp_path / "a.toml", tmp_path / "keys"
    more = f"hf-repo = 'a/b'\napi_key_file = '{keys}'\napi-key = ['a#b', \"c\\u0064\"] # it's two\nno-slots = true\n"
    more += "repeat_last_n = 1_000\npresence-penalty = 0.5\n"
    config.write_text((ROOT / "config/vkserve.toml").read_text() + more, encoding="utf-8-sig", newline="\r\n")
    assert tomllib.loads(config.read_text(encoding="utf-8-sig"))["api-key"] == ["a#b", "cd"]
    keys.write_text(f"{server.key}\n\n# old\n with,%41 \n", encoding="utf-8-sig", newline="\r\n")
    variables = {"LLAMA_ARG_MODEL": model.path, "LLAMA_ARG_CTX_SIZE": "2048", "LLAMA_ARG_N_PARALLEL": "3"}
    server.spawn(["--config", str(config), "--port", str(server.port), "-c1024"], variables)

    props = server.wait().get("/props")
    params = props["default_generation_settings"]["params"]
    assert (server.n_ctx, props["total_slots"], server.chat().model) == (1024, 3, "assistant")
    assert [params[name] for name in ("temperature", "repeat_last_n", "presence_penalty")] == pytest.approx(
        [0.7, 1000, 0.5]
    )
    assert server.http.get("/metrics").status_code == 200 and server.http.get("/slots").status_code != 200
    offered = {"a#b": 200, "cd": 200, "with,%41": 200, "with": 401, "# old": 401, "": 401}
    assert {key: server.anonymous.get("/props", headers={"X-Api-Key": key}).status_code for key in offered} == offered
    assert "no effect" not in server.output


def stop_strings(server, *arguments: str) -> list[str]:
    server.spawn(["--port", str(server.port), "-c256", *arguments])
    return server.wait().get("/props")["default_generation_settings"]["params"]["stop"]


def test_strings_in_the_config_file_read_as_in_toml(own_server, model, tmp_path):
    text = r"""reverse-prompt = ["[INST]", '[[a, b]]', 'B"(ab)"', "\t\"\u00e9\U0001F600\\", 'a\n', ' ', "#,", ]"""
    (tmp_path / "a.toml").write_text(text, encoding="utf-8")
    stops = stop_strings(own_server, "-m", str(model.path), "--config", str(tmp_path / "a.toml"), "--no-escape")
    assert stops == tomllib.loads(text)["reverse-prompt"]


def test_a_stop_string_has_escapes_as_in_llama_server(own_server, model):
    stops = stop_strings(own_server, "-m", str(model.path), "-r", r"\nUser:", "-r", r"\\n\t\q" + "\\")
    assert stops == ["\nUser:", "\\n\t\\q\\"]


def test_listening_beyond_loopback_without_a_key_is_warned_of(start):
    def warns(*flags) -> bool:
        status, log = start(*flags)
        assert status == 1 and "listening" in log
        return "without a key" in log

    assert warns("--host", "0.0.0.0")
    assert not warns("--host", "0.0.0.0", "--api-key", SECRET)
    assert not warns() and not warns("--host", "localhost")


def test_the_log_can_be_quiet_and_go_to_a_file(start, tmp_path):
    _, log = start("--mlock", "-lv", 2, "--log-file", tmp_path / "log")
    assert "--mlock" in log and "listening" not in log and (tmp_path / "log").read_text() == log
    assert re.findall(r"^\S+ (\w+):", start("--mlock", "--log-disable")[1], re.MULTILINE) == ["error"]
