"""For each tiny family that takes images: prompts with pictures, and our logits and embeddings beside transformers'."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import vision
from logits import FLOAT_BOUND, Driver, assert_close
from tiny_vision import LEAST_TOKENS, MOST_TOKENS
from vision import Answer, Pair, Parts

# For SmolVLM, grids of 2 x 2 and 1 x 2 tiles. The Qwen families shrink the first to 6 x 7 or 8 x 5 tokens, which
# leaves partial windows along both sides, and keep about the size of the second.
SIZES = [(331, 219), (83, 205)]
CONTINUATION = (104, 105, 33, 32)
TEXT = "No picture comes with this question."
# On the error of a token's embedding, relative to its length. Narrowing activations to fp16 costs about 5e-4.
EMBEDDING_BOUND = 3e-3


def on_request(*cases: str | tuple) -> list:
    """For cases that cost lavapipe a long time in compiling shaders."""
    mark = pytest.mark.skipif(
        not os.environ.get("VKSERVE_ALL_IMAGE_TESTS"), reason="VKSERVE_ALL_IMAGE_TESTS is not set"
    )
    return [pytest.param(*((case,) if isinstance(case, str) else case), marks=mark) for case in cases]


def token_limits(pair: Pair) -> list[str]:
    limits = ["--image-min-tokens", str(LEAST_TOKENS), "--image-max-tokens", str(MOST_TOKENS)]
    return limits if pair.model.config.model_type.startswith("qwen") else []


@dataclass(frozen=True)
class Example:
    pair: Pair
    prompts: list[Parts]
    answers: list[Answer]

    @property
    def logits(self) -> np.ndarray:
        return np.concatenate([answer.logits for answer in self.answers])

    @property
    def embeddings(self) -> np.ndarray:
        tiles = [tile for answer in self.answers for tile in answer.embeddings]
        return np.concatenate([tile.reshape(-1, tile.shape[-1]) for tile in tiles])

    def run(self, driver: Driver, flags: list[str], projector: Path | None = None) -> subprocess.CompletedProcess:
        """All prompts share steps. Those of Gemma must hold a whole picture."""
        command = [driver.program, "-m", self.pair.path, "--mmproj", projector or self.pair.projector]
        command += ["-o", driver.output, "--embeddings", driver.output.with_suffix(".embeddings")]
        command += ["--image-token", str(self.pair.model.config.image_token_id), *token_limits(self.pair)]
        command += ["-ub", "20" if self.pair.model.config.model_type == "gemma3" else "8", *flags]
        for parts, answer in zip(self.prompts, self.answers, strict=True):
            command += ["--prompt", ",".join(map(str, answer.sequence.prompt))]
            command += ["--continuation", ",".join(map(str, answer.sequence.continuation))]
            command += [word for picture in vision.pictures(parts) for word in ("--image", picture)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600)

    def check(
        self,
        driver: Driver,
        flags: list[str],
        projector: Path | None = None,
        bounds: tuple[float, float] = (EMBEDDING_BOUND, FLOAT_BOUND),
    ) -> bytes:
        """Gives our logits, once they and the embeddings have matched transformers'."""
        result = self.run(driver, flags, projector)
        assert result.returncode == 0, result.stderr
        assert "[error]" not in result.stderr and "[warning]" not in result.stderr, result.stderr
        embeddings = np.fromfile(driver.output.with_suffix(".embeddings"), "<f4").reshape(self.embeddings.shape)
        errors = np.linalg.norm(embeddings - self.embeddings, axis=1) / np.linalg.norm(self.embeddings, axis=1)
        print(f"largest error of an embedding {errors.max():.2e}")
        assert errors.max() < bounds[0], errors
        assert_close(self.logits, np.fromfile(driver.output, "<f4").reshape(self.logits.shape), bounds[1])
        return driver.output.read_bytes()


def answered(pair: Pair, prompts: list[Parts], continuation: tuple[int, ...] = CONTINUATION) -> Example:
    return Example(pair, prompts, [pair.answer(parts, continuation) for parts in prompts])


def make(name: str, folder: Path) -> Example:
    wide, tall = (vision.paint(folder / f"{width}x{height}.png", width, height) for width, height in SIZES)
    return answered(vision.make(name, folder), [[wide, "and this:", tall, "Which?"], [TEXT]])
