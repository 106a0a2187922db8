"""bench/race.py: its verdicts, its charts, and that a failure loses no other figure."""

import json
import math
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from racing import ROOT, chart, logits, models, report, verdicts
from racing.results import Results
from racing.table import CURVE, MODELS, OURS, PEER, make_rows

ROWS = {row.name: row for row in make_rows(MODELS)}
DECODE, CROWD = ROWS["Decode, 1 sequence"], ROWS["Serving 32 clients"]
PLAIN = ROWS["No matrices: prefill 512"]
CHECK = {"model": "llama3-8b q4_k_m", "work": "Decode", "against": "reference"}
AGREEING = CHECK | {"rows": 1, "mean_kl": 1e-5, "largest_kl": 1e-5}
GIB = 1 << 30


def raced(row, ours, peer, checks=(AGREEING,), **details) -> Results:
    results = Results(logits=list(checks))
    results.expect(row)
    for side, rate in ((OURS, ours), (PEER, peer)):
        if rate:
            results.offer(row, side, rate, **details)
    return results


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        (raced(DECODE, 400, 200), verdicts.MET),
        (raced(DECODE, 399.9, 200), verdicts.SHORT),
        (raced(DECODE, 400, None), verdicts.UNMEASURED),
        (raced(CROWD, 3000, 500, gap_ms={"p99": 59}), verdicts.MET),
        (raced(CROWD, 3000, 500, gap_ms={"p99": 60}), verdicts.SHORT),
        (raced(DECODE, 400, 200, [AGREEING, AGREEING | {"mean_kl": 3e-3}]), verdicts.VOID),
        (raced(DECODE, 400, 200, [AGREEING | {"mean_kl": math.nan}]), verdicts.VOID),
        (raced(DECODE, 400, 200, [AGREEING, CHECK | {"error": "out of time"}]), verdicts.UNCHECKED),
        (raced(DECODE, 400, 200, [AGREEING | {"model": "another"}]), verdicts.UNCHECKED),
        (raced(PLAIN, 200, 200), verdicts.UNCHECKED),
        (raced(PLAIN, 200, 200, [AGREEING | {"profile": "no-matrix"}]), verdicts.MET),
        (raced(DECODE, 400, 200, [AGREEING, AGREEING | {"profile": "no-matrix", "mean_kl": 1}]), verdicts.MET),
    ],
)
def test_verdict_on_a_row(results, verdict):
    (row,) = results.rows.values()
    assert verdicts.row_verdict(row, results.logits) == verdict


def test_the_peers_best_figure_counts():
    results = raced(DECODE, 400, 20)
    for rate in (250, 190):
        results.offer(DECODE, PEER, rate)
    assert "| Decode, 1 sequence | 400 | 250 | 1.60 | 2.0 | short |" in report.markdown(results)


def test_a_cliff_is_measured_from_the_best_smaller_count():
    def verdict(*rates):
        return verdicts.conditions(Results(curves={OURS: list(enumerate(rates, 1))}))[0].verdict

    assert verdict(100, 1000, 800, 2000) == verdicts.MET
    assert verdict(100, 1000, 880, 790) == verdicts.SHORT  # no single step falls by a fifth
    assert verdict() == verdicts.UNMEASURED


@pytest.mark.parametrize(
    ("key", "within", "beyond"),
    [
        ("cold_answer_seconds", 21, 23),
        ("warm_ready_seconds", 4.9, 5.1),
        ("kernels_built_after_ready", 0, 1),
        ("device_bytes", 33.9 * GIB, 34.1 * GIB),
        ("resident_bytes", GIB, 20 * GIB),
        ("idle_cores", 0, 0.05),
    ],
)
def test_limits_on_the_server(key, within, beyond):
    def given(value):
        ours = {"weight_bytes": 20 * GIB, "cache_bytes": 12 * GIB, key: value}
        found = verdicts.conditions(Results(servers={OURS: ours, PEER: {"cold_answer_seconds": 22}}))
        return [condition.verdict for condition in found if condition.verdict != verdicts.UNMEASURED]

    assert (given(within), given(beyond)) == ([verdicts.MET], [verdicts.SHORT])


def test_sizes_of_llama_3_8b():
    assert models.cache_bytes(MODELS[0], 1) == 128 << 10
    # Of its 8.03 B parameters, decoding multiplies by all but the 0.525 B of the embeddings.
    assert models.flops_per_token(DECODE) == pytest.approx(2 * (8.03e9 - 0.525e9), rel=0.005)


def test_logits_are_checked_in_a_step_of_every_count():
    _, *checks = logits.batches(MODELS[0], (), (), 1)
    for count, check in zip(CURVE, checks, strict=True):
        step = check.places[0][1] - check.ours.lengths[0][0]
        in_step = [(i, prompt + step) for i, (prompt, decoded) in enumerate(check.ours.lengths) if decoded > step]
        assert check.places == in_step
        assert len(in_step) == count


def test_charts_are_to_scale(tmp_path):
    results = raced(DECODE, 500, 200)
    results.machine["card"] = "<a card> & its driver"
    results.curves = {OURS: [(1, 100), (2, 200), (8, 400)]}
    results.save(tmp_path / "race.json")
    chart.write_all(Results.load(tmp_path / "race.json"), tmp_path)

    bars = ElementTree.parse(tmp_path / "race.svg").getroot()
    ours, peer = (float(bar.get("width")) for bar in bars.findall("{*}rect")[-2:])
    assert ours / peer == pytest.approx(2.5, rel=0.01)
    assert "500 (2.50×)" in bars.itertext()
    line = ElementTree.parse(tmp_path / "curve.svg").find("{*}polyline")
    (x1, y1), (x2, y2), (x8, y8) = (map(float, point.split(",")) for point in line.get("points").split())
    assert x2 > x1 and y2 < y1
    assert ((x8 - x2) / (x2 - x1), (y8 - y2) / (y2 - y1)) == pytest.approx((2, 2), rel=0.01)
    assert chart.comparison(raced(DECODE, 500, 200, [AGREEING | {"mean_kl": 1}])) is None


def race(build, work, *flags) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, ROOT / "bench/race.py", "--build", build, "--work", work, *flags]
    command += ["--tiny", "--shrink=64", "--device=none"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def write_program(path, script) -> None:
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_matrices_are_off_on_both_sides(tmp_path):
    for name in ("vkserve", "drive_logits", "llama-bench", "llama-batched-bench", "llama-server"):
        write_program(tmp_path / name, 'echo "$GGML_VK_DISABLE_COOPMAT$GGML_VK_DISABLE_COOPMAT2 $*" >> "$0.calls"')
    race(tmp_path, tmp_path, "--peer", tmp_path, "--parts=no-matrix")

    def calls(name):
        return (tmp_path / f"{name}.calls").read_text().splitlines()

    assert ["--device-profile no-matrix" in call for call in calls("vkserve") if " bench " in call] == [True] * 2
    assert sum("--device-profile no-matrix" in call for call in calls("drive_logits")) == 1
    assert [call[:3] for call in calls("llama-bench") + calls("llama-batched-bench")] == ["11 "] * 2


def test_a_load_is_compared_with_its_usual_one():
    few = {"usual": "few", "seconds": 2, "device_bytes": None, "resident_bytes": GIB}
    many = few | {"seconds": 19, "resident_bytes": 1.5 * GIB}
    assert report.scaling(Results(scaling={"few": few, "many": many})).splitlines()[2:] == [
        "| few | 2.000 |  |  |  | 1.000 |  |",
        "| many | 19.000 | 9.50 |  |  | 1.500 | 1.50 |",
    ]
    assert "| many | 19.000 |  |  |  | 1.500 |  |" in report.scaling(Results(scaling={"many": many}))


def test_every_load_of_the_scale_is_measured(vkserve, tmp_path):
    done = race(vkserve.parent, tmp_path, "--no-peer", "--parts=scale")
    assert done.returncode == 0, done.stderr
    loads = json.loads((tmp_path / "race.json").read_text())["scaling"]
    assert [load["seconds"] > 0 and load["usual"] in loads for load in loads.values()] == [True] * 9
    assert loads["320 clients, -np 320"]["usual"] == "32 clients, -np 32"
    assert loads["Decode 2 at depth 2,036"]["usual"] == "Decode 2 at depth 254"


def test_a_failing_peer_loses_no_other_figure(vkserve, tmp_path):
    for name in ("llama-bench", "llama-batched-bench", "llama-server"):
        write_program(tmp_path / name, "echo no device >&2; exit 3")
    done = race(vkserve.parent, tmp_path, "--peer", tmp_path, "--parts=single,depth")

    assert done.returncode == 1
    assert "FAILED: single, llama.cpp: llama-bench exited with 3: no device" in done.stdout
    rows = json.loads((tmp_path / "race.json").read_text())["rows"]
    assert [row[OURS]["tokens_per_second"] > 0 for row in rows.values()] == [True] * 5


@pytest.mark.parametrize(("complaint", "verdict"), [(None, "agree"), ("X diverges in layer 0", "DISAGREE")])
def test_families_are_timed_and_their_ops_checked(vkserve, tmp_path, complaint, verdict):
    (tmp_path / "vkserve").symlink_to(vkserve)
    real = f'exec {vkserve.parent / "drive_logits"} "$@"'
    write_program(tmp_path / "drive_logits", f"echo {complaint} >&2; exit 1" if complaint else real)
    command = [sys.executable, ROOT / "bench/families.py", "--build", tmp_path, "--work", tmp_path, "--tiny"]
    done = subprocess.run([*command, "--device=none"], capture_output=True, text=True, timeout=300)

    assert done.returncode == bool(complaint), done.stderr
    assert f"| {verdict} |" in done.stdout
    assert done.stdout.count("void: logits disagree") == (3 if complaint else 0)
    rows = json.loads((tmp_path / "families.json").read_text())["rows"]
    assert [row[OURS]["tokens_per_second"] > 0 for row in rows.values()] == [True] * 3
