"""`vkserve bench` runs the cases that it was given, and its figures agree with one another."""

import json
import statistics
import subprocess

import pytest

from tiny_gguf import draft

MODEL = draft()


@pytest.fixture
def bench(vkserve, tmp_path):
    path = MODEL.write(tmp_path / "model.gguf")

    def run(flags: str) -> subprocess.CompletedProcess:
        command = [vkserve, "bench", "-m", path, *flags.split()]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run


def test_table(bench):
    lines = bench("--device none -p 0,8 -n 2 -d 0,20 --sequences 3 -r 1").stdout.splitlines()
    assert lines[0].endswith("on CPU")
    assert lines[2].split() == ["work", "tokens", "depth", "sequences", "tokens/s", "+-", "GB/s"]
    cases = [" ".join(line.split()[:4]) for line in lines[3:]]
    assert cases == ["prefill 8 0 3", "decode 2 0 3", "prefill 8 20 3", "decode 2 20 3"]


def test_json_with_a_profile(bench, device):
    result = bench(" ".join(device) + " -p 0 -n 3 -d 5 --sequences 2 -r 3 --json --profile")
    assert result.returncode == 0, result.stderr
    (case,) = json.loads(result.stdout)["results"]

    matrices = sum(t.size for t in MODEL.tensors if len(t.dims) == 2 and t.name != "token_embd.weight")
    kv_of_a_position = 2 * 2 * 128 * 2  # layers, keys and values, KV width, bytes of a half
    assert case["bytes"] == 3 * matrices + 2 * (6 + 7 + 8) * kv_of_a_position
    rates = [6 / seconds for seconds in case["seconds"]]
    assert len(rates) == 3
    assert case["tokens_per_second"] == pytest.approx(statistics.mean(rates))
    assert case["standard_deviation"] == pytest.approx(statistics.stdev(rates))
    assert case["gigabytes_per_second"] == pytest.approx(statistics.mean(rates) / 6 * case["bytes"] / 1e9)
    assert sum(kernel["weight_bytes"] for kernel in case["kernels"]) == pytest.approx(3 * matrices, rel=0.01)


def test_the_bytes_read_follow_the_cache_types(bench):
    flags = "--device none -p 0 -n 1 -d 9 -r 1 --json"
    plain, small = (json.loads(bench(flags + types).stdout) for types in ("", " -ctk q8_0 -ctv q4_0"))
    assert (plain["cache_type_k"], small["cache_type_k"], small["cache_type_v"]) == ("f16", "q8_0", "q4_0")
    keys = 10 * 2 * 128  # positions, layers, KV width
    assert plain["results"][0]["bytes"] - small["results"][0]["bytes"] == keys * (16 - 8.5 + 16 - 4.5) / 8


def test_a_model_in_hugging_faces_cache_is_named_for_its_repository(vkserve, real_model):
    command = [vkserve, "bench", "-m", real_model, "--device", "none", "-p", "0", "-n", "1", "-r", "1", "--json"]
    report = json.loads(subprocess.check_output(command, timeout=300))
    assert (report["model"], report["parameters"]) == ("SmolLM2-135M-Instruct", 134_515_008)


@pytest.mark.parametrize(
    ("flags", "cause"), [("-p 0 -n 0", "nothing to measure"), ("-d 32768", "exceed the model's context of 32768")]
)
def test_refusals(bench, flags, cause):
    result = bench(f"--device none {flags}")
    assert result.returncode != 0
    assert cause in result.stderr
