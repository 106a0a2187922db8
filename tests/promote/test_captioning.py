"""Workloads with pictures, on tiny models that take them."""

import base64
import hashlib
import json
import random
import re

import pytest
from PIL import Image

from lavapipe import ROOT
from promotion import ACCEPTANCE, COMPARABLE, COVERAGE, ON_CPU, ON_LAVAPIPE, OUTPUTS, PROMOTE, Verdicts, Workshop, run

CAPTIONING = ROOT / "config/promotion/captioning.yaml"


@pytest.fixture(scope="module")
def seeing(vkserve, tmp_path_factory) -> Workshop:
    return Workshop(tmp_path_factory.mktemp("captioning"), takes_pictures=True)


def digest(path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_noise(path, seed: int) -> None:
    Image.frombytes("RGB", (64, 48), random.Random(seed).randbytes(3 * 64 * 48)).save(path)


def asking(name: str, picture: dict, path="/v1/chat/completions") -> dict:
    content = [picture, {"type": "text", "text": "What is this?"}]
    return {"id": name, "path": path, "body": {"messages": [{"role": "user", "content": content}], "max_tokens": 4}}


def at_url(url) -> dict:
    return {"type": "image_url", "image_url": {"url": url}}


def write_workload(folder, *requests: dict, **more):
    workload = {"repetitions": 1, "clients": 1, "requests": requests} | more
    (folder / "workload.json").write_text(json.dumps(workload))
    return folder / "workload.json"


def test_the_shipped_workload_reaches_the_convolution_and_blocks_a_model_that_sees_nothing(seeing, tmp_path):
    text = re.sub(r"(repetitions|clients|max_tokens): \d+", r"\1: 1", CAPTIONING.read_text())
    (tmp_path / "shorter.yaml").write_text(text)
    report = seeing.validate(tmp_path / "shorter.yaml", *ON_LAVAPIPE)
    convolutions = [one for one in report["coverage"]["reached"] if "IM2COL" in one["op"]]
    assert {(one["pass"], one["device"]) for one in convolutions if one["source"] == "requests"} == {
        (name, "Vulkan0") for name in ("served", "deterministic", "validation")
    }
    assert report["shader_validation"]["status"] == "clean"
    assert "Vulkan0: images" in report["identity"]["facts"]["placement"]
    assert [one["output"]["error"] for one in report["requests"]] == [""] * 3
    assert not any(all(check["passed"] for check in one["checks"]) for one in report["requests"])
    verdicts = Verdicts(report, report)
    assert verdicts.results(COVERAGE)["IM2COL|IM2COL_3D from requests"] == "reached"
    assert verdicts.unpassed == {ACCEPTANCE: "blocked"}


def test_a_named_picture_is_sent_as_an_inline_one_is_and_stays_out_of_the_report(seeing, tmp_path):
    (tmp_path / "scans").mkdir()
    write_noise(picture := tmp_path / "scans/a.png", 1)
    write_noise(tmp_path / "b.jpg", 2)
    encoded = base64.b64encode(picture.read_bytes()).decode()
    source = {"type": "base64", "media_type": "image/png", "data": {"$image_base64": "scans/a.png"}}
    workload = write_workload(
        tmp_path,
        asking("inline", at_url(f"data:image/png;base64,{encoded}")),
        asking("named", at_url({"$image": "scans/a.png"})),
        asking("anthropic", {"type": "image", "source": source}, "/v1/messages"),
        asking("other", at_url({"$image": "b.jpg"})),
        coverage=[{"any_op": ["IM2COL_3D", "IM2COL"]}, {"any_op": ["POOL_2D", "CONV_2D"]}],
    )
    report = seeing.validate(workload, *ON_CPU, "--deterministic")
    inline, named, anthropic, other = report["requests"]
    assert (named["body_hash"], named["output"]) == (inline["body_hash"], inline["output"])
    assert (anthropic["output"]["error"], anthropic["output"]["text"]) == ("", inline["output"]["text"])
    assert other["output"]["error"] == "" and other["output"]["tokens"] != inline["output"]["tokens"]
    assert "data:image/jpeg;base64,[" in other["body"] and encoded[:80] not in json.dumps(report)
    assert all("What is this?" in one["body"] and len(one["body"]) < 500 for one in report["requests"])
    assert report["identity"]["facts"]["file.scans/a.png"] == digest(picture)
    results = Verdicts(report, report).results(COVERAGE)
    assert (results["IM2COL_3D|IM2COL"], results["POOL_2D|CONV_2D"]) == ("reached", "not reached")


def test_another_projector_picture_or_limit_makes_reports_incomparable(seeing, tmp_path):
    def validate(*flags) -> dict:
        return seeing.validate(workload, *ON_CPU, "--deterministic", *flags)

    workload = write_workload(tmp_path, asking("a", at_url({"$image": "a.png"})))
    write_noise(tmp_path / "a.png", 1)
    before = validate()
    assert before["identity"]["facts"]["projector"] == digest(seeing.projector)
    assert before["identity"]["model_files"] == {path.name: digest(path) for path in (seeing.model, seeing.projector)}
    assert before["identity"]["facts"]["model"] == digest(seeing.model)
    assert Verdicts(before, validate(), "--allow", "no-validation").exit == PROMOTE

    changed = bytearray(seeing.projector.read_bytes())
    changed[-64] ^= 1
    (tmp_path / seeing.projector.name).write_bytes(changed)
    after = validate("--mmproj", tmp_path / seeing.projector.name)
    verdicts = Verdicts(before, after)
    assert (verdicts.statuses[COMPARABLE], verdicts.results(COMPARABLE)) == ("inconclusive", {"projector": "differs"})
    assert Verdicts(before, after, "--allow", "projector").statuses[COMPARABLE] == "passed"

    write_noise(tmp_path / "a.png", 2)
    verdicts = Verdicts(before, validate("--image-min-tokens", 2, "--image-max-tokens", 99, "--no-mmproj-offload"))
    settings = [f"setting.{name}" for name in ("image-min-tokens", "image-max-tokens", "mmproj-offload")]
    assert verdicts.results(COMPARABLE) == dict.fromkeys(["file.a.png", *settings], "differs")
    assert verdicts.statuses[OUTPUTS] == "inconclusive"


@pytest.mark.parametrize(("name", "words"), [("a.webp", "WebP"), ("absent.png", "No such file")])
def test_a_picture_that_the_server_would_refuse_is_reported_with_its_line(vkserve, tmp_path, name, words):
    write_noise(tmp_path / "a.webp", 1)
    (tmp_path / "workload.yaml").write_text(f"requests:\n  - id: a\n    body:\n      prompt: {{$image: {name}}}")
    done = run("validate", "-m", "absent", "--workload", tmp_path / "workload.yaml", "--out", tmp_path / "out.json")
    assert done.returncode == 2 and all(text in done.stderr for text in ("line 4: ", name, words)), done.stderr
