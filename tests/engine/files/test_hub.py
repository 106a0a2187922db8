"""Downloads, through build/drive_hub, from a mock hub."""

import json
import os
import pty
import random
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from mock_hub import REPOSITORY, Hub, describe

NAME = "m-Q4_K_M.gguf"
WEIGHTS = random.Random(1).randbytes(100_000)
FOLDER = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]


class Client:
    def __init__(self, program, hub, home):
        self.program = program
        self.variables = {"HF_ENDPOINT": hub.url, "HOME": str(home)}
        self.folder = home / ".cache/vkserve/models" / REPOSITORY
        self.partial = self.folder / ".vkserve/partial" / NAME

    def start(self, model=REPOSITORY, *file, stderr=subprocess.PIPE, **variables):
        command = [self.program, model, *file]
        return subprocess.Popen(
            command, env=self.variables | variables, stdout=subprocess.PIPE, stderr=stderr, text=True
        )

    def finish(self, process, status):
        output, self.log = process.communicate(timeout=60)
        assert process.returncode == status, (output, self.log)
        return Path(output.strip()) if status == 0 else self.log

    def fetch(self, *arguments, **variables):
        return self.finish(self.start(*arguments, **variables), 0)

    def error(self, *arguments, **variables):
        return self.finish(self.start(*arguments, **variables), 1)

    def held(self):
        paths = (path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file())
        return {str(path) for path in paths if path.parts[0] != ".vkserve"}


@pytest.fixture
def hub():
    with Hub() as hub:
        hub.files = {NAME: WEIGHTS}
        yield hub


@pytest.fixture
def client(build_dir, hub, tmp_path):
    return Client(build_dir / "drive_hub", hub, tmp_path)


def named(*paths):
    return {path: path.encode() * 3 for path in paths}


def test_downloads_once_into_the_cache(hub, client, tmp_path):
    assert client.fetch() == client.folder / NAME and (client.folder / NAME).read_bytes() == WEIGHTS
    assert NAME in client.log and "\r" not in client.log
    assert client.fetch() == client.folder / NAME and hub.downloads == [(NAME, None)]
    assert client.fetch(XDG_CACHE_HOME=str(tmp_path / "x")) == tmp_path / "x/vkserve/models" / REPOSITORY / NAME
    assert client.fetch(LLAMA_CACHE=str(tmp_path / "l")) == tmp_path / "l" / REPOSITORY / NAME


def test_chooses_by_quant(hub, client):
    choices = {
        "": NAME,
        ":latest": NAME,
        ":q4_k": "model.Q4_K.gguf",
        ":F16": "long name #1_f16.gguf",
        ":bf16": "m-BF16.gguf",
        ":Q4_0": "model-long-q4_0.gguf",
        ":UD-Q4_K_M": "m-UD-Q4_K_M.gguf",
        ":Q8_0": "Q8_0/m-00001-of-00002.gguf",
    }
    decoys = ["mmproj-F16.gguf", "m-Q4_0_4_4.gguf", "m-IQ4_0.gguf", "Q8_0/m-00002-of-00002.gguf", "odd.gguf"]
    hub.files, hub.page_size = named(*decoys, *reversed(choices.values())), 2
    for tag, path in choices.items():
        assert client.fetch(REPOSITORY + tag) == client.folder / path
    assert client.held() == {*choices.values(), "Q8_0/m-00002-of-00002.gguf"}
    assert all((client.folder / path).read_bytes() == hub.files[path] for path in client.held())
    assert client.fetch(f"{REPOSITORY}:F16", "odd.gguf") == client.folder / "odd.gguf"
    assert client.fetch(REPOSITORY, "Q8_0/m-00002-of-00002.gguf") == client.folder / choices[":Q8_0"]
    there = "--hf-file odd.gguf, BF16, F16, IQ4_0, Q4_0, Q4_0_4_4, Q4_K, Q4_K_M, Q8_0"
    assert f"there is no quant K_M; the repository has {there}\n" in client.error(f"{REPOSITORY}:K_M")


def test_without_the_usual_quant_takes_one_that_runs(hub, client):
    hub.files = named("imatrix.gguf", "m-IQ1_S.gguf", "m-F16.gguf", "m-Q8_0.gguf")
    assert client.fetch().name == "m-Q8_0.gguf"
    hub.files = named("imatrix.gguf", "a-plain-model.gguf")
    assert client.fetch().name == "a-plain-model.gguf"


def test_draft_heads_are_not_the_model(hub, client):
    hub.files = named("mtp-m-Q4_0.gguf", "heads/mtp-m-Q8_0.gguf", "m-with-mtp-heads-Q8_0.gguf")
    assert client.fetch().name == client.fetch(f"{REPOSITORY}:Q8_0").name == "m-with-mtp-heads-Q8_0.gguf"
    assert client.fetch(REPOSITORY, "mtp-m-Q4_0.gguf").name == "mtp-m-Q4_0.gguf"


def test_chooses_a_projector(hub, client):
    model = "sub/m-large-Q4_K_M.gguf"
    best_first = [
        "sub/mmproj-F32.gguf",
        "mmproj-m-large-f16.gguf",
        "mmproj-m-f16.gguf",
        "mmproj-BF16.gguf",
        "m.mmproj-Q8_0.gguf",
        "mmproj-model-F32.gguf",
        "mmproj.gguf",
    ]
    hub.files = named(model, "other/mmproj-F16.gguf", "mmproj-F16.txt", ".mmproj-F16.gguf", *reversed(best_first))
    assert client.fetch() == client.folder / model and client.held() == {model}
    for count, path in enumerate(best_first, 1):
        assert client.fetch(WITH_PROJECTOR="1") == client.folder / path
        assert client.held() == {model, *best_first[:count]}
        assert (client.folder / path).read_bytes() == hub.files.pop(path)
    assert client.fetch(WITH_PROJECTOR="1") == Path() and "images" not in client.log


def test_a_projector_is_no_model_and_serves_only_a_gguf(hub, client):
    hub.files = named(*FOLDER, "model.safetensors", "mmproj-F16.gguf")
    assert client.fetch() == client.folder
    assert client.fetch(WITH_PROJECTOR="1") == Path() and "mmproj-F16.gguf" not in client.held()


def test_a_projector_in_the_cache_or_missing_from_it(hub, client):
    projector = client.folder / "mmproj-F32.gguf"
    hub.files |= named(projector.name)
    client.fetch()
    assert client.fetch(WITH_PROJECTOR="1", HF_HUB_OFFLINE="1") == Path() and "will take no images" in client.log
    hub.faults = ["corrupt"]
    assert client.fetch(WITH_PROJECTOR="1") == Path() and "will take no images" in client.log
    assert client.fetch(WITH_PROJECTOR="1") == projector

    hub.files |= named("mmproj-F16.gguf")
    client.fetch()
    hub.downloads.clear()
    assert client.fetch(WITH_PROJECTOR="1", HF_HUB_OFFLINE="1") == projector
    hub.listing_faults = [503]
    assert client.fetch(WITH_PROJECTOR="1") == projector and not hub.downloads


def test_a_first_download_fails_with_its_projector(hub, client):
    hub.files |= named("mmproj-F16.gguf")
    hub.faults = [None, "corrupt"]
    assert "mmproj-F16.gguf does not have the hash" in client.error(WITH_PROJECTOR="1")
    assert client.fetch(WITH_PROJECTOR="1").name == "mmproj-F16.gguf"
    assert hub.downloads.count((NAME, None)) == 1


def test_safetensors_folder_and_its_update(hub, client):
    shards = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json"]
    hub.files = named(*FOLDER, *shards, "README.md", "consolidated.safetensors", "onnx/model.safetensors")
    assert client.fetch() == client.folder and client.held() == {*FOLDER, *shards}
    assert "no GGUF" in client.error(f"{REPOSITORY}:Q4_0")

    hub.files = named(*FOLDER, "model.safetensors") | {"config.json": b"new"}
    hub.faults = [None, "corrupt"]
    assert client.fetch() == client.folder and "using the cached copy" in client.log
    assert client.held() == {*FOLDER, *shards} and (client.folder / "config.json").read_bytes() != b"new"
    client.fetch()
    assert client.held() == set(hub.files) and (client.folder / "config.json").read_bytes() == b"new"


def test_an_embedding_model_comes_with_its_pooling(hub, client):
    wanted = {*FOLDER, "model.safetensors", "modules.json", "sentence_bert_config.json", "1_Pooling/config.json"}
    hub.files = named(*wanted, "pytorch_model.bin", "onnx/config.json", "train_script.py")
    assert client.fetch() == client.folder and client.held() == wanted
    assert (client.folder / "1_Pooling/config.json").read_bytes() == hub.files["1_Pooling/config.json"]
    assert client.fetch() == client.fetch(HF_HUB_OFFLINE="1") == client.folder and len(hub.downloads) == len(wanted)


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        (["README.md"], [], "no GGUF or safetensors"),
        (["model.safetensors", "config.json"], [], "no file tokenizer.json"),
        (["m-00001-of-00002.gguf"], [], "no file m-00002-of-00002.gguf"),
        ([NAME], [REPOSITORY, "other.gguf"], "no file other.gguf"),
        (["README.md"], [REPOSITORY, "README.md"], "not a GGUF"),
        ([NAME], ["owner/other"], "owner/other: the hub answers 404"),
        *(([NAME], [name], "OWNER/NAME") for name in ["model", "../model", "a/b/c", "a/b?c", "/a", ""]),
        *(([path], [], "unsafe path") for path in ["../m.gguf", "a/../../m.gguf", ".vkserve/m.gguf", "a\n.gguf"]),
    ],
)
def test_refuses(hub, client, files, arguments, message):
    hub.files = named(*files)
    assert message in client.error(*arguments) and not hub.downloads


def test_refuses_a_bad_listing(hub, client, tmp_path):
    entry = describe(NAME, WEIGHTS)
    for listing, message in [
        ("<html>", "list of files"),
        ("{}", "not an array"),
        ("[1]", "malformed"),
        (json.dumps([entry | {"size": -1}]), "not a count"),
        (json.dumps([entry | {"size": 2**62}]), "free"),
        (json.dumps([entry | {"path": str(tmp_path / NAME)}]), "unsafe path"),
        (json.dumps([entry | {"lfs": {"oid": "*" * 64}}]), "HF_TOKEN"),
    ]:
        hub.listing_faults = [listing.encode()]
        assert message in client.error()
    assert not hub.downloads


@pytest.mark.parametrize("honours_range", [True, False])
def test_retries_and_resumes(hub, client, honours_range):
    hub.listing_faults, hub.faults, hub.honours_range = [503], ["cut", 429], honours_range
    assert client.fetch().read_bytes() == WEIGHTS
    assert [wanted for _, wanted in hub.downloads] == [None, "bytes=50000-", "bytes=50000-"]


def test_gives_up_only_without_progress(hub, client):
    hub.faults = ["cut"] * 6 + [500] * 4
    assert "answers 500 (tried 5 times)" in client.error() and not hub.faults and not client.held()


def test_a_stall_times_out(hub, client):
    hub.faults = ["stall"]
    assert client.fetch(HF_HUB_DOWNLOAD_TIMEOUT="1").read_bytes() == WEIGHTS and "nothing arrived" in client.log


@pytest.mark.parametrize(
    ("faults", "message"),
    [(["corrupt"], "hash"), (["longer"], "larger"), ([403], "HF_TOKEN"), (["cut", "wrong range"], "another range")],
)
def test_a_wrong_file_never_gets_its_name(hub, client, faults, message):
    hub.faults = list(faults)
    assert message in client.error() and not client.held()
    assert client.fetch().read_bytes() == WEIGHTS


@pytest.mark.parametrize("left", [b"damaged", WEIGHTS, WEIGHTS + b"?"], ids=["damaged", "whole", "too long"])
def test_deals_with_what_an_earlier_run_left(hub, client, left):
    client.partial.parent.mkdir(parents=True)
    client.partial.write_bytes(left)
    assert client.fetch().read_bytes() == WEIGHTS and bool(hub.downloads) == (left != WEIGHTS)


def test_adopts_a_file_put_there_by_hand_and_replaces_a_truncated_one(hub, client):
    client.folder.mkdir(parents=True)
    (client.folder / NAME).write_bytes(WEIGHTS)
    assert client.fetch().read_bytes() == WEIGHTS and not hub.downloads
    (client.folder / NAME).write_bytes(WEIGHTS[:10])
    assert "HF_HUB_OFFLINE" in client.error(HF_HUB_OFFLINE="1")
    assert client.fetch().read_bytes() == WEIGHTS


def test_sigterm_cancels_and_the_next_run_resumes(hub, client):
    hub.faults = ["stall"]
    process = client.start()
    assert hub.stalled.wait(30)
    deadline = time.monotonic() + 30
    while client.partial.stat().st_size < 50_000 and time.monotonic() < deadline:
        time.sleep(0.01)
    process.terminate()
    assert "cancelled" in client.finish(process, 1) and not client.held()
    assert client.fetch().read_bytes() == WEIGHTS and hub.downloads[-1] == (NAME, "bytes=50000-")


def test_two_processes_download_once(hub, client):
    hub.faults = ["stall"]
    first = client.start()
    assert hub.stalled.wait(30)
    second = client.start()
    assert "waiting for another process" in second.stderr.readline()
    hub.released.set()
    assert client.finish(first, 0) == client.finish(second, 0) and hub.downloads == [(NAME, None)]


def test_works_offline_once_cached(hub, client):
    hub.files["m-Q8_0.gguf"] = b"other"
    path = client.fetch(f"{REPOSITORY}:Q8_0")
    requests = len(hub.authorizations)
    assert client.fetch(f"{REPOSITORY}:Q8_0", HF_HUB_OFFLINE="True") == path
    assert "HF_HUB_OFFLINE" in client.error(HF_HUB_OFFLINE="1") and len(hub.authorizations) == requests
    for fault in [503, "stall"]:
        hub.listing_faults = [fault]
        assert client.fetch(f"{REPOSITORY}:Q8_0") == path and "using the cached copy" in client.log
    assert len(hub.authorizations) == requests + 2


def test_the_token_goes_to_the_hub_alone(hub, client):
    with Hub() as storage:
        storage.files, storage.faults, hub.storage = hub.files, ["cut"], storage
        assert client.fetch(HF_TOKEN="hf_secret\n").read_bytes() == WEIGHTS and "secret" not in client.log
    assert hub.authorizations == ["Bearer hf_secret"] * 3 and storage.authorizations == [None] * 2
    assert "secret" not in client.error(HF_TOKEN="hf_secret\r\nHost: x")


def test_checks_certificates(client, tmp_path):
    certificate, key = tmp_path / "trusted/hub.pem", tmp_path / "key.pem"
    certificate.parent.mkdir()
    options = "-x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", "req", *options.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    subprocess.run(["openssl", "rehash", certificate.parent], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Hub(tls) as hub:
        hub.files = {NAME: WEIGHTS}
        assert "SSL_CERT_FILE" in client.error(HF_ENDPOINT=hub.url)
        trust = {"SSL_CERT_FILE": certificate, "CURL_CA_BUNDLE": certificate, "SSL_CERT_DIR": certificate.parent}
        for name, value in trust.items():
            client.fetch(HF_ENDPOINT=hub.url, LLAMA_CACHE=str(tmp_path / name), **{name: str(value)})
        assert len(hub.downloads) == 3


def test_draws_a_bar_on_a_terminal(client):
    screen, terminal = pty.openpty()
    client.fetch(stderr=terminal)
    os.close(terminal)
    shown = b""
    while b"100%" not in shown:
        shown += os.read(screen, 4096)  # raises at the end
    os.close(screen)
    assert b"\r[" + b"#" * 30 + b"] 100% of 100.0 kB" in shown
