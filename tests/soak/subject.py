"""The server that is soaked, and what can be measured of it. Linux only, as it reads /proc."""

import json
import os
import re
import socket
import subprocess
from pathlib import Path

import mix
from exchange import HOST, PATIENCE, SETTLE_SECONDS, WrongAnswer, get, until
from verdict import Sample

STEADY_READINGS = 5

# As variables, these give way to flags in the server's command.
SETTINGS = {
    "LLAMA_ARG_CTX_SIZE": mix.CONTEXT,
    "LLAMA_ARG_N_PARALLEL": mix.SLOTS,
    "VKSERVE_MAX_QUEUED": mix.QUEUE,
    "LLAMA_ARG_BATCH": 256,  # a long prompt takes several steps, so it can be cancelled half read
    "LLAMA_ARG_ENDPOINT_METRICS": 1,
}


class Subject:
    def __init__(self, command: list[str], model: Path, log: Path) -> None:
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            self.port = probe.getsockname()[1]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*command, "-m", str(model), "--host", HOST, "--port", str(self.port)],
                env=inherited | {name: str(value) for name, value in SETTINGS.items()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def healthy(self) -> bool:
        try:
            return bool(get(self.port, "/health"))
        except (OSError, WrongAnswer):
            return False

    def wait_until_ready(self) -> None:
        until(lambda: self.process.poll() is not None or self.healthy(), PATIENCE)
        if not self.healthy():
            raise WrongAnswer("the server did not start")
        # Of a wrapper that stays, the memory would always be flat.
        own, reported = self.status("VmRSS") * 1024, self.metrics()["process_resident_memory_bytes"]
        if not 0.8 < own / reported < 1.25:
            raise WrongAnswer("the command's process is not the server: a wrapper must end with exec")

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(SETTLE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def status(self, field: str) -> int:
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[1])

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def metrics(self) -> dict[str, float]:
        lines = [line for line in get(self.port, "/metrics").splitlines() if line and not line.startswith("#")]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def load(self) -> dict:
        return json.loads(get(self.port, "/load"))

    def idle(self) -> bool:
        load = self.load()
        return load["running"] == load["queued"] == load["pages"]["held"] == 0

    def sample(self) -> Sample:
        """Measure once the server has come to rest. If it does not, the sample shows it."""
        until(self.idle, SETTLE_SECONDS)
        load = self.load()
        readings = []

        def steady() -> bool:
            readings.append((self.status("Threads"), self.descriptors()))
            return readings[-STEADY_READINGS:] == [readings[-1]] * STEADY_READINGS

        until(steady, SETTLE_SECONDS)
        threads, descriptors = readings[-1]
        return Sample(
            sequences=load["running"] + load["queued"],
            **load["pages"],
            resident_mib=self.status("VmRSS") / 1024,
            anonymous_mib=self.status("RssAnon") / 1024,
            threads=threads,
            descriptors=descriptors,
        )
