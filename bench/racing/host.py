"""The machine: where programs, models and caches are, and child processes under one deadline."""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from racing.table import Model

Command = Sequence[object]


class RaceError(Exception):
    """`output` is what a failed child had printed by then."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


@dataclass(frozen=True)
class Host:
    folders: dict[str, Path]  # of the programs, for each side that races
    work: Path  # holds the models and the caches
    device: str
    deadline: float  # on time.monotonic()'s clock
    child_seconds: float
    variables: Mapping[str, str] = field(default_factory=dict)  # added to the environment of both sides

    def path_of(self, model: Model) -> Path:
        variant = ("-pure" if model.pure else "") + (f"-{model.layers}-layers" if model.layers else "")
        variant += f"-{model.context}-tokens" if model.context else ""
        variant += "-predictor" if model.predictor else ""
        return self.work / f"{model.shape}-{model.quant}{variant}.gguf"

    def caches(self, side: str) -> Path:
        return self.work / "caches" / side

    def empty_caches(self, side: str) -> None:
        if self.caches(side).exists():
            shutil.rmtree(self.caches(side))

    def environment(self, side: str) -> dict[str, str]:
        """Keeps all that a side's programs or the driver compile in its own folder, for its later processes."""
        folders = {
            "XDG_CACHE_HOME": self.caches(side),
            "__GL_SHADER_DISK_CACHE_PATH": self.caches(side) / "nvidia",
            "MESA_SHADER_CACHE_DIR": self.caches(side) / "mesa",
        }
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")},
            **{name: str(folder) for name, folder in folders.items()},
            "__GL_SHADER_DISK_CACHE": "1",
            "__GL_SHADER_DISK_CACHE_SIZE": str(1 << 30),
            "__GL_SHADER_DISK_CACHE_SKIP_CLEANUP": "1",
            **self.variables,
        }

    def timeout(self) -> float:
        """The seconds that a child may have if it starts now."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise RaceError("out of time")
        return min(left, self.child_seconds)

    def run(self, command: Command, side: str | None = None) -> str:
        """Return the standard output. With `side`, the command's first word names one of that side's programs."""
        words, environment, timeout = [str(word) for word in command], None, self.timeout()
        if side:
            words[0], environment = str(self.folders[side] / words[0]), self.environment(side)
        try:
            done = subprocess.run(
                words, stdin=subprocess.DEVNULL, capture_output=True, env=environment, timeout=timeout, check=False
            )
        except subprocess.TimeoutExpired as late:
            raise RaceError(f"{command[0]} was stopped after {timeout:.0f} s", as_text(late.stdout)) from None
        if done.returncode != 0:
            message = f"{command[0]} exited with {done.returncode}: {as_text(done.stderr)[-1000:].strip()}"
            raise RaceError(message, as_text(done.stdout))
        return as_text(done.stdout)

    def ask_nvidia(self, fields: str) -> list[str]:
        """Return a line for each card, or none where nvidia-smi is missing or does not answer."""
        try:
            return self.run(["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]).splitlines()
        except (OSError, RaceError):
            return []

    def used_device_bytes(self) -> int | None:
        """Of all processes, since a container hides each one's own figure."""
        mebibytes = [int(line) for line in self.ask_nvidia("memory.used") if line.strip().isdigit()]
        return sum(mebibytes) << 20 if mebibytes else None


def as_text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
