"""The rules of the verdicts, on a recorded report with one thing changed."""

import json
import random
import subprocess

import pytest

from promotion import (
    ACCEPTANCE,
    BLOCKED,
    BUILD,
    COMPARABLE,
    COVERAGE,
    INCONCLUSIVE,
    OUTPUTS,
    PERFORMANCE,
    PROMOTE,
    SHADERS,
    STORED,
    VUID,
    Verdicts,
    run,
    run_compare,
)


@pytest.fixture
def pair(recorded):
    """Two builds that did exactly the same."""
    before, after = recorded(), recorded()
    before["identity"]["build"]["id"] = "0" * 64
    for report in (before, after):
        report["requests"][0] |= {"sign_off": [], "batched": []}
    return before, after


def answer(report: dict, *steps: dict[str, float], key="output") -> None:
    """Each step lists the likeliest tokens, and its first was drawn."""
    listed = [[{"token": token, "logprob": logprob} for token, logprob in step.items()] for step in steps]
    tokens = [top[0] | {"top": sorted(top, key=lambda one: -one["logprob"])} for top in listed]
    report["requests"][0][key] |= {"tokens": tokens, "text": "".join(one["token"] for one in tokens)}


def test_files_of_format_version_1_stay_readable(workshop):
    """stored/v1 is never written again."""
    folder = STORED / "v1"
    reports = folder / "baseline.json", folder / "candidate.json"
    done = run("compare", *reports, "--vuid", VUID, "--sign-off", folder / "signed.yaml", "--json", "-")
    verdicts = json.loads(done.stdout)["verdicts"]
    assert [verdict["status"] for verdict in verdicts[:5]] == ["passed"] * 5
    assert {"fixed", "signed"} <= {finding["result"] for verdict in verdicts for finding in verdict["findings"]}

    stored = json.loads(reports[1].read_text())
    fresh = workshop.validate(folder / "workload.yaml", "--device", "none", "-t", "1")
    assert fresh["identity"]["facts"]["workload"] == stored["identity"]["facts"]["workload"]
    for key in ("body_hash", "output_hash"):
        assert fresh["requests"][0][key] == stored["requests"][0][key]
    assert [check["passed"] for check in fresh["requests"][0]["checks"]] == [True] * 5


def test_a_report_with_a_part_missing_or_from_the_future_is_refused_and_a_new_key_is_not(pair):
    before, after = pair
    assert Verdicts(before, after | {"novelty": 1}).exit == PROMOTE
    damaged = json.loads(json.dumps(after))
    del damaged["shader_validation"]["violations"]
    for report, words in [
        (damaged, ".shader_validation.violations is missing"),
        (after | {"requests": [after["requests"][0] | {"id": 1}]}, ".requests[0].id must be a string"),
        (after | {"shader_validation": after["shader_validation"] | {"status": "violations"}}, "with 0 violations"),
        (after | {"format_version": 2}, "compare with the newer build"),
        ({"format_version": 1}, "is not a report"),
    ]:
        done = run_compare(before, report)
        assert (done.returncode, done.stdout) == (INCONCLUSIVE, "") and words in done.stderr


def test_another_driver_is_named_and_keeps_blame_from_the_candidate_until_it_is_allowed(pair):
    before, after = pair
    after["identity"]["facts"]["driver"] = "a newer one"
    answer(before, {"a": -1, "b": -3})
    answer(after, {"b": -1, "a": -3})
    verdicts = Verdicts(before, after)
    assert verdicts.unpassed == {COMPARABLE: "inconclusive", OUTPUTS: "inconclusive"}
    assert "'a newer one'" in verdicts.detail(COMPARABLE, "driver")
    assert Verdicts(before, after, "--allow", "driver").unpassed == {OUTPUTS: "blocked"}
    assert "neither report has 'drivers'" in run_compare(before, after, "--allow", "drivers").stderr


def test_what_follows_the_free_memory_or_is_new_in_a_build_is_no_difference(pair):
    before, after = pair
    after["identity"]["chosen"]["ctx-size"] = "77"
    after["identity"]["facts"]["setting.novelty"] = "on"
    verdicts = Verdicts(before, after)
    assert verdicts.exit == PROMOTE and set(verdicts.results(COMPARABLE)) >= {"ctx-size", "setting.novelty"}


@pytest.mark.parametrize("fact", ["setting.lora", "setting.quantize", "setting.swa-full"])
def test_a_setting_that_is_stated_only_when_it_is_on_is_a_difference(pair, fact):
    before, after = pair
    after["identity"]["facts"][fact] = "on"
    verdicts = Verdicts(before, after)
    assert (verdicts.exit, verdicts.results(COMPARABLE)[fact]) == (INCONCLUSIVE, "differs")


def test_a_vuid_that_stays_blocks_if_it_is_in_question_or_has_spread(pair):
    before, after = pair
    violation = {"vuid": VUID, "kernel": "image/im2col [128, 1]", "count": 6, "message": ""}
    for report in pair:
        report["shader_validation"] |= {"status": "violations", "violations": [violation]}
    for flags, status in (([], PROMOTE), (["--vuid", "06315"], BLOCKED)):
        verdicts = Verdicts(before, after, *flags)
        assert (verdicts.exit, verdicts.results(SHADERS)) == (status, {VUID: "still present"})
    after["shader_validation"]["violations"].append(violation | {"kernel": "rows/copy [128]"})
    verdicts = Verdicts(before, after)
    assert (verdicts.exit, verdicts.results(SHADERS)) == (BLOCKED, {VUID: "new"})


def with_violation(report: dict, kernel: str, vuid=VUID) -> None:
    report["shader_validation"]["status"] = "violations"
    report["shader_validation"]["violations"].append({"vuid": vuid, "kernel": kernel, "count": 6, "message": ""})


def test_a_vuid_that_spreads_to_another_type_in_its_shader_is_new(pair):
    for report in pair:
        with_violation(report, "image/im2col [128, 0]")
    with_violation(pair[1], "image/im2col [128, 1]")
    verdicts = Verdicts(*pair)
    assert verdicts.results(SHADERS) == {VUID: "new"} and "clean on IM2COL f16" in verdicts.detail(SHADERS, VUID)


def test_a_mistyped_vuid_does_not_pass_for_the_one_that_is_there(pair):
    for report in pair:
        with_violation(report, "image/im2col [128, 1]")
    verdicts = Verdicts(*pair, "--vuid", "06351")
    assert (verdicts.exit, verdicts.results(SHADERS)["06351"]) == (INCONCLUSIVE, "another is present")
    assert Verdicts(*pair, "--vuid", "06351", "--vuid-op", "MUL_MAT").results(SHADERS)["06351"] == "not reproduced"


def test_an_unseen_vuid_needs_a_path_that_somebody_has_stated(pair):
    def result(*flags):
        return Verdicts(*pair, "--vuid", VUID, *flags).results(SHADERS)[VUID]

    for report in pair:
        report["coverage"]["required"] = []
    assert result() == "not reproduced"  # by the self-test's op
    for report in pair:
        report["selftests"] = []
    pair[1]["identity"]["build"]["shaders"]["rows/norm"] = "changed, and reached, but not at fault"
    assert (result(), result("--vuid-op", "IM2COL")) == ("not exercised", "not reproduced")


def test_two_runs_of_one_build_neither_block_nor_fix(recorded):
    clean, faulty = recorded(), recorded()
    with_violation(faulty, "image/im2col [128, 1]")
    faulty["requests"][0]["output"]["text"] = "Other"
    faulty["coverage"]["rejected"]["a rung"] = "it failed"
    assert Verdicts(faulty, clean).results(SHADERS)[VUID] == "intermittent"
    for fact, flags in (("layer", ["--allow", "layer"]), ("driver", [])):
        faulty["identity"]["facts"][fact] = "another"
        assert Verdicts(clean, faulty, *flags).statuses[COVERAGE:ACCEPTANCE] == ["inconclusive"] * 3
    assert Verdicts(clean, faulty, "--allow", "layer,driver").statuses[COVERAGE:ACCEPTANCE] == ["blocked"] * 3


def test_what_a_changed_workload_adds_and_drops_is_named(pair):
    before, after = pair
    before["requests"].append(before["requests"][0] | {"id": "old"})
    after["requests"].append(after["requests"][0] | {"id": "young"})
    after["coverage"]["required"] = []
    verdicts = Verdicts(before, after)
    assert {"old": "dropped", "young": "new request"}.items() <= verdicts.results(OUTPUTS).items()
    assert "dropped" in verdicts.results(COVERAGE).values()


SURE = {"x": -0.1, "y": -3}
TIE = {"a": -1.0, "b": -1.01}


@pytest.mark.parametrize(
    ("before", "after", "flags", "status", "result", "divergence"),
    [
        ([SURE, TIE], [SURE, {"a": -1.0, "b": -1.02}], [], PROMOTE, "same", None),
        ([SURE] * 9 + [TIE], [SURE] * 9 + [{"a": -1.0, "b": -1.15}], [], BLOCKED, "drifts", None),
        ([SURE] * 3, [{"x": -0.1, "y": -3.05}] * 3, [], BLOCKED, "drifts", None),
        ([SURE] * 3, [{"x": -0.1, "y": -3.05}] * 3, ["--max-mean-drift", 0.06], PROMOTE, "same", None),
        ([SURE], [{"x": -0.1, "y": -3.05}], [], PROMOTE, "same", None),
        ([SURE], [{"x": -0.1, "z": -3.01}], [], PROMOTE, "same", None),
        ([SURE], [{"x": -0.1, "z": -9}], [], BLOCKED, "drifts", None),
        ([SURE, TIE, SURE], [SURE, {"b": -1.0, "a": -1.01}, TIE], [], PROMOTE, "parts at a tie", 1),
        ([SURE, TIE], [SURE, {"b": -1.0, "a": -1.01}], ["--max-tie", 0], BLOCKED, "diverges", 1),
        ([SURE, SURE], [SURE, {"y": -0.1, "x": -3}], [], BLOCKED, "diverges", 1),
        ([SURE, SURE], [SURE, {"y": -3, "x": -0.1}], [], BLOCKED, "diverges", 1),
        ([SURE, SURE], [SURE], [], BLOCKED, "diverges", 1),
        ([SURE], [], [], BLOCKED, "diverges", 0),
        ([SURE, {"a": -1.0, "<end>": -1.01}], [SURE], [], PROMOTE, "parts at a tie", 1),
        ([SURE, TIE], [SURE], [], BLOCKED, "diverges", 1),
    ],
    ids=[
        "little drift",
        "one token drifts",
        "all drift a little",
        "under a wider limit",
        "one token is no mean",
        "the list ends elsewhere",
        "a likely token is gone",
        "a tie",
        "ties forbidden",
        "another favourite",
        "a wrong draw",
        "an early end",
        "no answer",
        "an end at a tie",
        "an end beside a tie of others",
    ],
)
def test_outputs(pair, before, after, flags, status, result, divergence):
    answer(pair[0], *before)
    answer(pair[1], *after)
    verdicts = Verdicts(*pair, *flags)
    first = verdicts.json["outputs"][0]["first_divergence"]
    assert (verdicts.exit, verdicts.results(OUTPUTS)["hello"], first) == (status, result, divergence)


def test_a_sampled_answer_that_parts_without_drift_is_inconclusive(pair):
    answer(pair[0], SURE)
    answer(pair[1], {"y": -3, "x": -0.1})
    pair[1]["requests"][0]["takes_likeliest"] = False
    assert Verdicts(*pair).unpassed == {OUTPUTS: "inconclusive"}


@pytest.mark.parametrize(
    "change",
    [{"text": "other"}, {"calls": [{"name": "f", "arguments": "{}"}]}, {"finish": "x"}, {"error": "status 500"}],
)
def test_the_same_tokens_with_another_reply_block(pair, change):
    pair[1]["requests"][0]["output"] |= change
    assert Verdicts(*pair).unpassed == {OUTPUTS: "blocked"}


def test_a_fault_in_the_kernels_that_only_production_uses_blocks(pair):
    before, after = pair
    answer(before, SURE, key="served")
    answer(after, {"x": -0.5, "y": -1}, key="served")
    verdicts = Verdicts(before, after)
    assert (verdicts.exit, verdicts.results(OUTPUTS)) == (BLOCKED, {"hello": "same", "hello, as served": "drifts"})


def test_a_batch_may_match_any_output_of_the_baseline_and_owes_equal_bits_only_if_deterministic(pair):
    def in_batch(report, logprob):
        batched = json.loads(json.dumps(report))
        answer(batched, *[{"x": logprob}] * 5)
        report["requests"][0]["batched"] = [batched["requests"][0]["output"]]

    def judge(logprob, *flags):
        in_batch(pair[1], logprob)
        return Verdicts(*pair, *flags).results(OUTPUTS)["hello, in a batch"]

    for report in pair:
        answer(report, *[{"x": -1}] * 5, key="served")
    in_batch(pair[0], -1.05)
    assert [judge(-0.99), judge(-1.06), judge(-1.1)] == ["same", "same", "drifts"]
    assert judge(-0.99, "--max-drift", 0) == "same"
    for report in pair:
        report["identity"]["facts"]["setting.deterministic"] = "true"
    assert judge(-0.99, "--max-drift", 0) == "drifts"


def test_log_probabilities_that_the_candidate_lacks_prove_nothing(pair):
    pair[1]["requests"][0]["output"]["tokens"] = []
    assert Verdicts(*pair).unpassed == {OUTPUTS: "inconclusive"} and Verdicts(*reversed(pair)).exit == PROMOTE


@pytest.mark.parametrize(
    ("last", "status"), [([[3, 4.01]], PROMOTE), ([[3, 4.5]], BLOCKED), ([[3]], BLOCKED), ([], BLOCKED)]
)
def test_each_inputs_embedding_is_judged_on_its_own(pair, last, status):
    for report, vectors in zip(pair, ([[3, 4]], last), strict=True):
        report["requests"][0]["output"]["embeddings"] = [[3, 4]] * 100 + vectors
    assert Verdicts(*pair).exit == status


def test_a_sign_off_holds_only_for_its_request_and_its_output(pair, tmp_path):
    request = pair[1]["requests"][0]
    request["sign_off"] = ["Is it polite?"]
    approval = {"request": "hello", "output": request["output_hash"], "by": "the reviewer"}

    def judge(*sign_offs):
        (tmp_path / "signed.json").write_text(json.dumps(sign_offs))
        verdicts = Verdicts(*pair, "--sign-off", tmp_path / "signed.json")
        return verdicts.statuses[ACCEPTANCE], verdicts.results(ACCEPTANCE)["hello is signed off"]

    assert judge(approval | {"output": "0" * 64}, approval) == ("passed", "signed")
    assert judge(approval | {"request": "other"}) == ("blocked", "unsigned")
    assert judge(approval, approval | {"approved": False}) == ("blocked", "refused")
    request["served"]["text"] += "!"
    assert judge(approval) == ("blocked", "signed")
    (served,) = [one for one in Verdicts(*pair).json["outputs"] if one["subject"] == "hello, as served"]
    assert judge(approval, approval | {"output": served["candidate_hash"]}) == ("passed", "signed")
    request["output"]["text"] += "!"
    assert judge(approval) == ("blocked", "unsigned")


def test_a_verdict_that_cannot_be_printed_is_no_verdict():
    with open("/dev/full", "w") as full:
        command = [BUILD / "vkserve", "compare", STORED / "v1/baseline.json", STORED / "v1/candidate.json"]
        assert subprocess.run(command, stdout=full).returncode == INCONCLUSIVE


def timed_as(report: dict, samples: dict) -> dict:
    keys = "first_token_ms", "total_ms", "tokens"
    requests = [
        report["requests"][0] | {"id": name, "latencies": [dict(zip(keys, run, strict=True)) for run in runs]}
        for name, runs in samples["latencies"].items()
    ]
    return report | {"requests": requests, "throughput": report["throughput"] | samples["throughput"]}


def test_on_recorded_samples_a_slower_candidate_blocks_and_a_second_run_does_not(pair):
    """From an H100: two runs of one build, and one with --gpu-duty 75."""
    samples = json.loads((STORED / "h100_samples.json").read_text())

    def judge(before, after, *flags):
        return Verdicts(timed_as(pair[0], samples[before]), timed_as(pair[1], samples[after]), *flags, timed=True)

    assert judge("first", "second").exit == judge("second", "first").exit == PROMOTE
    slower = judge("first", "paced")
    assert slower.unpassed == {PERFORMANCE: "blocked"}
    for figure in slower.json["measurements"]:
        assert figure["interval"][0] <= figure["slowdown"] <= figure["interval"][1]
        assert figure["unit"] == "ms" or 1.3 < figure["slowdown"] < 1.5
    assert judge("first", "paced", "--max-slowdown", 1.6).exit == PROMOTE
    assert judge("paced", "first").results(PERFORMANCE)["throughput, 4 at once"] == "faster"


def noisy(rng: random.Random, spread: float, factor=1.0, runs=10, ms=20.0) -> dict:
    """Log-normal times, of which one in twenty is a stall."""

    def draw():
        return factor * ms * rng.lognormvariate(0, spread) * (5 if rng.random() < 0.05 else 1)

    latencies = {name: [[(first := draw()), first + draw(), 9] for _ in range(runs)] for name in "abc"}
    return {"latencies": latencies, "throughput": {"tokens_per_second": [8000 / draw() for _ in range(runs)]}}


def test_noise_is_not_a_regression_and_does_not_hide_one(pair):
    rng = random.Random(1)

    def judge(spread, factor=1.0, **rest):
        before, after = noisy(rng, spread, **rest), noisy(rng, spread, factor, **rest)
        return Verdicts(timed_as(pair[0], before), timed_as(pair[1], after), timed=True)

    assert BLOCKED not in {judge(0.2).exit for _ in range(40)}
    assert {judge(0.1, 1.6).exit for _ in range(10)} == {BLOCKED}
    assert set(judge(0.01, 3, runs=3).results(PERFORMANCE).values()) == {"too few runs"}
    assert "too noisy" in judge(1.5).results(PERFORMANCE).values()
    assert judge(0.01, 1.5, ms=0.1, runs=100).exit == PROMOTE  # by a twentieth of a millisecond


def test_a_ratio_over_the_limit_is_not_passed_because_its_interval_is_wide(pair):
    def replies(*times):
        return {"latencies": {"call": [[ms, ms, 1] for ms in times]}, "throughput": {"tokens_per_second": []}}

    before, after = replies(*[100] * 10), replies(*[95] * 4, *[140] * 6)
    verdicts = Verdicts(timed_as(pair[0], before), timed_as(pair[1], after), timed=True)
    assert (verdicts.exit, verdicts.results(PERFORMANCE)) == (INCONCLUSIVE, {"call, whole reply": "may be slower"})


def test_an_answer_that_came_in_one_piece_is_compared_as_a_whole(pair):
    def reply(first_token_ms):
        return {"latencies": {"call": [[first_token_ms, 50, 9]] * 10}, "throughput": {"tokens_per_second": []}}

    verdicts = Verdicts(timed_as(pair[0], reply(49.9)), timed_as(pair[1], reply(10)), timed=True)
    assert verdicts.results(PERFORMANCE) == {"call, whole reply": "held"}
