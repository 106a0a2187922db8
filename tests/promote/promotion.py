"""Runs `vkserve validate` and `vkserve compare`, and reads what they write."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import make_model
from lavapipe import ROOT
from tiny_pair import write_pair

BUILD = ROOT / "build"
STORED = Path(__file__).parent / "stored"
VUID = "VUID-RuntimeSpirv-PhysicalStorageBuffer64-06315"
SHAPE = make_model.Shape("llama", layers=1, width=256, ffn=256, heads=4, kv_heads=2, head_dim=64, vocab=512)

ON_CPU = ("--device", "none", "-t", "1")
ON_LAVAPIPE = ("--device", "Vulkan0", "--device-profile", "baseline", "-np", "2")

PROMOTE, BLOCKED, INCONCLUSIVE = 0, 1, 2
COMPARABLE, COVERAGE, SHADERS, OUTPUTS, ACCEPTANCE, PERFORMANCE = range(6)


def chat(name="hello", text="Hello", expect=None, **body) -> dict:
    request = {"id": name, "body": {"messages": [{"role": "user", "content": text}], "max_tokens": 6} | body}
    return request | ({"expect": expect} if expect else {})


def saying(name: str, answer: str, expect=None) -> dict:
    """The model has random weights, so a grammar dictates its answer."""
    return chat(name, expect=expect, grammar=f"root ::= {json.dumps(answer, ensure_ascii=False)}", max_tokens=200)


def run(*arguments, build="vkserve", env=None) -> subprocess.CompletedProcess:
    command = [BUILD / build, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=600)


class Workshop:
    """A folder with a model, in which reports are made."""

    def __init__(self, folder: Path, takes_pictures=False):
        self.folder, self.model, self.projector = folder, folder / "model.gguf", None
        if takes_pictures:
            self.model, self.projector = write_pair(folder)
            return
        meta = make_model.metadata("small", SHAPE, "q8_0", make_model.CHATML)
        make_model.write(str(self.model), meta, list(make_model.tensors(SHAPE, "q8_0")), seed=0)

    def validate(self, workload: dict | Path | None, *flags, build="vkserve", env=None) -> dict:
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            if isinstance(workload, dict):
                text = json.dumps({"repetitions": 1, "clients": 2} | workload)
                (workload := Path(scratch, "workload.json")).write_text(text)
            out = Path(scratch, "report.json")
            files = ("-m", self.model, *(["--mmproj", self.projector] if self.projector else []))
            flags = (*files, "-c", 1024, *flags, *(["--workload", workload] if workload else []))
            done = run("validate", *flags, "--out", out, build=build, env=env)
            assert done.returncode == 0, done.stderr
            return json.loads(out.read_text())


def steady(report: dict) -> dict:
    """With times that are made up and even, so that no test depends on the machine's speed."""
    report = json.loads(json.dumps(report))
    for request in report["requests"]:
        request["latencies"] = [{"first_token_ms": 10, "total_ms": 60, "tokens": 6}] * 10 * bool(request["latencies"])
    report["throughput"]["tokens_per_second"] = [100] * 10
    return report


def run_compare(baseline: dict, candidate: dict, *flags) -> subprocess.CompletedProcess:
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("baseline.json", "candidate.json")]
        for path, report in zip(paths, (baseline, candidate), strict=True):
            path.write_text(json.dumps(report))
        return run("compare", *paths, *flags)


class Verdicts:
    def __init__(self, baseline: dict, candidate: dict, *flags, timed=False):
        reports = (baseline, candidate) if timed else (steady(baseline), steady(candidate))
        done = run_compare(*reports, "--json", "-", *flags)
        assert done.stdout, done.stderr
        self.exit, self.json = done.returncode, json.loads(done.stdout)
        self.statuses = [verdict["status"] for verdict in self.json["verdicts"]]
        assert self.json["decision"] == ("promote", "blocked", "inconclusive")[self.exit]

    def results(self, verdict: int) -> dict[str, str]:
        return {finding["subject"]: finding["result"] for finding in self.json["verdicts"][verdict]["findings"]}

    def detail(self, verdict: int, subject: str) -> str:
        (detail,) = [one["detail"] for one in self.json["verdicts"][verdict]["findings"] if one["subject"] == subject]
        return detail

    @property
    def unpassed(self) -> dict[int, str]:
        return {verdict: status for verdict, status in enumerate(self.statuses) if status != "passed"}
