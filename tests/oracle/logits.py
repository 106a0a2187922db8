"""Our logits, from build/drive_logits, and their comparison with an oracle's."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compare_logits import kl_divergences

# Bounds on the mean KL divergence. Narrowing activations and the KV cache to fp16 costs about 1e-6. Rounding
# activations to 8 bits, as llama.cpp does for quantized weights, costs about 2e-4.
FLOAT_BOUND = 2e-5
QUANTIZED_BOUND = 2e-3

REFERENCE = ["--device", "reference"]


@dataclass(frozen=True)
class Sequence:
    prompt: list[int]
    continuation: list[int]

    @property
    def tokens(self) -> list[int]:
        return self.prompt + self.continuation

    @property
    def positions(self) -> range:
        """Those whose logits are compared: the end of the prompt and every decoded token."""
        return range(len(self.prompt) - 1, len(self.tokens))


def _random_sequence(prompt: int, continuation: int) -> Sequence:
    tokens = np.random.default_rng(prompt).integers(0, 256, prompt + continuation).tolist()
    return Sequence(tokens[:prompt], tokens[prompt:])


# In steps of 8 tokens these give two prompts in one step, prefill mixed with decoding, steps that sample nothing, and
# decoding of two sequences and of one. The longest spans four pages.
SEQUENCES = [_random_sequence(5, 3), _random_sequence(54, 3), _random_sequence(9, 2)]
STEP_TOKENS = 8


class Driver:
    def __init__(self, program: Path, output: Path):
        self.program, self.output = program, output

    def run(self, model: Path, flags: list[str], sequences: list[Sequence] = SEQUENCES) -> subprocess.CompletedProcess:
        command = [self.program, "-m", model, "-o", self.output, "-ub", str(STEP_TOKENS), *flags]
        for sequence in sequences:
            command += ["--prompt", ",".join(map(str, sequence.prompt))]
            command += ["--continuation", ",".join(map(str, sequence.continuation))]
        return subprocess.run(command, capture_output=True, text=True, timeout=600)

    def logits(self, model: Path, flags: list[str], sequences: list[Sequence] = SEQUENCES) -> np.ndarray:
        """One row for each of each sequence's `positions`."""
        result = self.run(model, flags, sequences)
        assert result.returncode == 0, result.stderr
        assert "[error]" not in result.stderr and "[warning]" not in result.stderr, result.stderr
        rows = [f"{index} {position}" for index, sequence in enumerate(sequences) for position in sequence.positions]
        assert result.stdout.splitlines() == rows
        return np.fromfile(self.output, "<f4").reshape(len(rows), -1)


def assert_close(expected: np.ndarray, actual: np.ndarray, bound: float) -> None:
    divergences = kl_divergences(expected, actual)
    print(f"mean KL divergence {divergences.mean():.2e}")
    assert divergences.mean() < bound, divergences
