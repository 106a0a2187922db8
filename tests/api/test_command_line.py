"""Flags, variables, exit statuses, and the commands `run` and `devices`."""

import os
import re
import subprocess

import pytest

TEMPLATE = "{% for m in messages %}\n[{{ m.role }}] {{ m.content }}\n{% endfor %}\n[bot]"


@pytest.fixture
def call(vkserve):
    def run(*arguments, text="", **variables) -> subprocess.CompletedProcess:
        options = {"input": text, "env": os.environ | variables, "encoding": "utf-8", "timeout": 120}
        return subprocess.run([vkserve, *map(str, arguments)], capture_output=True, check=False, **options)

    return run


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "-m PATH"),
        ("serf", "serf; did you mean serve?"),
        ("-m a -hf b/c", "one model"),
        ("-m a --hf-file b", "--hf-file"),
        ("-m a -cmeo", "-cmeo"),
        ("-m a -ctk q5_1", "takes one of f16, bf16, q8_0, q4_0, not 'q5_1'"),
        ("bench -m a --cache-type-v f32", "--cache-type-v"),
        ("-m a --port 70000", "--port"),
        ("-m a -c 4k", "'4k'"),
        ("-m a --api-key , --port 0", "holds no key"),
        ("-m a stray", "stray"),
        ("-m a -np", "--parallel"),
        ("-m a -fa maybe", "'maybe'"),
        ("-m a --top-p nan", "--top-p"),
        ("devices --device-profile nonesuch", "baseline"),
        ("bench -m a --sequences 1,0", "--sequences"),
        ("run -m a --port 1", "--port"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_fault(call, line, named):
    result = call(*line.split())
    assert (result.returncode, result.stdout) == (2, "") and named in result.stderr


def test_a_bad_variable_is_named(call):
    result = call("-m", "a", LLAMA_ARG_N_PARALLEL="many")
    assert result.returncode == 2 and "LLAMA_ARG_N_PARALLEL" in result.stderr


def test_a_misspelt_flag_does_not_show_its_value(call):
    result = call("-m", "a", "--api-keys=my-secret")
    assert result.returncode == 2 and "--api-keys" in result.stderr and "my-secret" not in result.stderr


def test_help_and_version(call):
    tiers = "GPU kernels: cooperative matrices; subgroups and integer dot products; baseline\nCPU kernels: .*AVX2.*\n"
    assert re.fullmatch(
        rf"vkserve \d+\.\d+\.\d+\ncommit: (\w{{12}}(-modified)?|unknown)\n{tiers}", call("--version").stdout
    )
    for arguments, named in ((["--help"], "tokenize"), (["bench", "-h"], "--repetitions")):
        result = call(*arguments)
        assert result.returncode == 0 and named in result.stdout


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("se", "serve selftest"),
        ("--no-we", "--no-webui"),
        ("-m a --require", "--require-gpu"),
        ("bench --rep", "--repetitions"),
        ("devices --rep", ""),
        ("--log-format ", "text json"),
        ("-ngl a", "all auto"),
        ("--metrics --hos", "--host"),
        ("--port ", ""),
        ("-m ", "FILES"),
        ("compare ", "FILES"),
    ],
)
def test_bash_completes(call, line, choices):
    script = """compopt() { printf FILES; }; COMP_WORDS=("$0" "$@") COMP_CWORD=$#
        $(complete -p vkserve | cut -d ' ' -f 3); echo "${COMPREPLY[*]}\""""
    command = ["bash", "-c", call("--completion-bash").stdout + script, "vkserve", *line.split(" ")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == choices + "\n"


def test_variables_count_where_there_is_no_flag(own_server, model):
    server = own_server
    settings = {"HF_REPO": "not a repository", "PORT": server.port, "CTX_SIZE": 2048, "N_PARALLEL": 3, "TOP_K": 7}
    settings |= {"N_GPU_LAYERS": "all", "FLASH_ATTN": "true", "ALIAS": "owner/name", "CACHE_REUSE": 256}
    settings |= {"CACHE_TYPE_K": "q8_0", "CACHE_TYPE_V": "bf16"}
    variables = {f"LLAMA_ARG_{name}": str(value) for name, value in settings.items()}
    server.spawn(["-m", model.path, "-c", "1024"], variables | {"LLAMA_API_KEY": f"other, {server.key}"})
    props = server.wait().get("/props")
    defaults = props["default_generation_settings"]
    assert (defaults["n_ctx"], props["total_slots"], defaults["params"]["top_k"]) == (1024, 3, 7)
    assert server.chat().model == server.client.models.retrieve("owner/name").id == "owner/name"
    assert "LLAMA_ARG_CACHE_REUSE has no effect" in server.output
    assert "keys are cached as q8_0 and values as bf16" in server.output
    statuses = [server.anonymous.get("/props", headers={"X-Api-Key": key}).status_code for key in ("other", "", "o")]
    assert statuses == [200, 401, 401]


def test_a_variable_with_a_cache_type_that_we_lack_is_a_warning(own_server, model):
    variables = {"LLAMA_ARG_CACHE_TYPE_K": "q5_1", "LLAMA_ARG_PORT": str(own_server.port)}
    own_server.spawn(["-m", model.path, "-c", "256"], variables)
    assert "LLAMA_ARG_CACHE_TYPE_K=q5_1 is not supported" in own_server.wait().output
    assert "keys are cached as f16" in own_server.output


def test_flags_set_the_defaults_of_requests(own_server):
    server = own_server.start(
        "-c 256 --ctx_size=1024 -np 1 -ngl -1 -s 4294967295 -b 128 -ub 64 -t 1 -dev none -fa --jinja "
        "--api-key=the_second --temp 1.5 --top-k 1 --top-p 0.9 --min-p 0 --repeat-penalty 1.25 -n 9"
    )
    prompt = "Z" * 300  # longer than a batch
    defaults = server.chat(prompt, temperature=..., max_tokens=...)
    assert defaults.usage.completion_tokens == 9
    assert defaults.choices[0].message.content == server.text(prompt, max_tokens=9)
    params = server.get("/props")["default_generation_settings"]["params"]
    names = ("temperature", "top_p", "min_p", "repeat_penalty")
    assert [params[name] for name in names] == pytest.approx([1.5, 0.9, 0, 1.25])
    assert params["seed"] == -1
    assert "--metrics" in server.error(server.http.get("/metrics"), 404)["message"]
    assert server.client.with_options(api_key="the_second").models.list().data


def test_a_penalty_window_past_the_limit_is_refused_only_where_it_matters(own_server):
    server = own_server.start("-c 16384 -np 1")
    assert server.text(repeat_last_n=-1) == server.text()
    response = server.http.post("/v1/chat/completions", json=server.body(repeat_last_n=-1, repeat_penalty=1.1))
    assert "8192" in server.error(response, 400)["message"]


def test_a_template_file_from_windows_reads_like_a_clean_one(own_server, tmp_path):
    path = tmp_path / "windows.jinja"
    path.write_text(TEMPLATE + "\n", encoding="utf-8-sig", newline="\r\n")
    server = own_server.start(f"-c 512 --chat-template-file {path}")
    assert server.prompt([{"role": "user", "content": "Hi"}]) == "[user] Hi\n[bot]"


@pytest.mark.parametrize("data", [b"", b"{% for %}", TEMPLATE.encode("utf-16"), TEMPLATE.encode("utf-16-le")])
def test_a_bad_template_file_is_named(call, model, tmp_path, data):
    path = tmp_path / "bad.jinja"
    path.write_bytes(data)
    result = call("run", "-m", model.path, "--chat-template-file", path, "-p", "Hi")
    assert result.returncode == 1 and "bad.jinja" in result.stderr


def test_run_says_what_the_server_says(call, own_server, model):
    server = own_server.start("-c 512 -np 1 -dev none")
    first = [{"role": "user", "content": "-np"}]
    answer = server.text(first, logit_bias=..., max_tokens=6)
    history = [*first, {"role": "assistant", "content": answer}, {"role": "user", "content": "More"}]
    second_answer = server.text(history, logit_bias=..., max_tokens=6)

    flags = ("run", "-m", model.path, "-c", 512, "-dev", "none", "-n", 6, "--temp", 0)
    once, chat = call(*flags, "-p", "-np"), call(*flags, text="-np\r\n\nMore")
    assert answer and (once.returncode, once.stdout) == (0, f"{answer}\n")
    assert (chat.returncode, chat.stdout) == (0, f"{answer}\n{second_answer}\n")


def test_the_pipeline_cache_is_kept_and_never_in_the_way(call, model, tmp_path):
    usual = {"XDG_CACHE_HOME": str(tmp_path), "VKSERVE_PIPELINE_CACHE": ""}
    # lavapipe puts no code into a pipeline cache, so its own cache stays where the other tests have filled it.
    usual["MESA_SHADER_CACHE_DIR"] = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")

    def log_of_run(**variables) -> str:
        flags = f"run -v -m {model.path} -c 64 -ngl 1 -n 1 -p Hi --device Vulkan0 --device-profile baseline"
        result = call(*flags.split(), **usual | variables)
        assert result.returncode == 0, result.stderr
        return result.stderr

    # A trial compiles them, and the program itself then finds them.
    uses = re.findall(r"(trial: )?(\w+) \d+ bytes of compiled kernels", log_of_run())
    assert uses[0] == ("trial: ", "wrote") and uses[-1] == ("", "read") and ("", "wrote") not in uses
    (file,) = tmp_path.glob("vkserve/pipelines/*/pipeline_cache.bin")
    saved = file.read_bytes()
    assert re.findall(r"(\w+) \d+ bytes of compiled kernels", log_of_run()) == ["read"]
    file.write_bytes(saved[:-1])
    assert "ignoring the pipeline cache" in log_of_run() and file.read_bytes() == saved
    assert "cannot save the pipeline cache" in log_of_run(VKSERVE_PIPELINE_CACHE=str(file))
    assert "compiled kernels will not be kept" in log_of_run(XDG_CACHE_HOME="", HOME="")


def test_devices_lists_lavapipe_and_its_kernels(call):
    result = call("devices")
    assert result.returncode == 0
    assert re.match(r"Vulkan0: llvmpipe.*\n.* GiB, software", result.stdout) and "  baseline: yes" in result.stdout
    assert "  shader cores: 8, a guess" in result.stdout
    assert "  fast delta net: yes" in result.stdout
    weakest = call("devices", "--device-profile", "baseline").stdout
    assert "cooperative matrices: no, needs " in weakest and "fast delta net: no, needs " in weakest


def test_devices_explains_a_missing_driver(call, tmp_path):
    result = call("devices", VK_DRIVER_FILES=str(tmp_path / "absent.json"))
    assert result.returncode == 0 and re.match(r"No Vulkan device: \w", result.stdout)
