"""For each family that takes images: its GGUF pair, pictures, and what transformers makes of them."""

import base64
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import tiny_vision
from convert import Converted
from convert_projector import convert_projector, convert_text
from logits import Sequence

Parts = list[str | Path]  # of a message: texts and pictures


def paint(path: Path, width: int, height: int, grain: float = 40) -> Path:
    """Slow waves under noise, so that no two patches are alike."""
    random = np.random.default_rng([width, height])
    y, x = np.mgrid[:height, :width][..., None]
    across, down, phase = random.uniform(-1, 1, (3, 3))
    waves = 128 + 100 * np.sin(4 * (across * x / width + down * y / height + phase))
    Image.fromarray(random.normal(waves, grain).clip(0, 255).round().astype(np.uint8)).save(path)
    return path


def encoded(picture: Path) -> str:
    return base64.b64encode(picture.read_bytes()).decode()


def pictures(parts: Parts) -> list[Path]:
    return [part for part in parts if isinstance(part, Path)]


def messages(parts: Parts) -> list[dict]:
    """As a client of the chat API sends them."""
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(part)}"}}
        for part in parts
    ]
    return [{"role": "user", "content": content}]


@dataclass(frozen=True)
class Answer:
    sequence: Sequence
    logits: np.ndarray  # at the sequence's positions
    embeddings: list[np.ndarray]  # of each tile: [1 + deepstack layers][tokens][width]


@dataclass(frozen=True)
class Pair:
    model: torch.nn.Module
    processor: object
    path: Path
    projector: Path

    def projector_draft(self) -> Converted:
        return convert_projector(self.model, self.processor.image_processor)

    def prompt(self, parts: Parts) -> str:
        content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in parts]
        return self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)

    def inputs(self, parts: Parts) -> dict[str, torch.Tensor]:
        images = {"images": [[Image.open(path) for path in pictures(parts)]]} if pictures(parts) else {}
        inputs = self.processor(text=[self.prompt(parts)], **images, add_special_tokens=False, return_tensors="pt")
        return {key: values for key, values in inputs.items() if key != "attention_mask"}

    def embeddings(self, inputs: dict[str, torch.Tensor]) -> list[np.ndarray]:
        if "pixel_values" not in inputs:
            return []
        if "image_grid_thw" not in inputs:
            tiles = self.model.model.get_image_features(inputs["pixel_values"]).pooler_output
            return [tile[None].numpy() for tile in tiles]
        output = self.model.model.visual(inputs["pixel_values"], grid_thw=inputs["image_grid_thw"])
        layers = torch.stack([output.pooler_output, *getattr(output, "deepstack_features", [])])
        return [tile.numpy() for tile in layers.split((inputs["image_grid_thw"].prod(1) // 4).tolist(), dim=1)]

    def answer(self, parts: Parts, continuation: tuple[int, ...] = ()) -> Answer:
        inputs = self.inputs(parts)
        sequence = Sequence(inputs["input_ids"][0].tolist(), list(continuation))
        inputs["input_ids"] = torch.tensor([sequence.tokens])
        for key in [key for key in inputs if key.endswith("token_type_ids")]:
            inputs[key] = torch.nn.functional.pad(inputs[key], (0, len(continuation)))
        self.model.model.rope_deltas = None  # Qwen's models remember the last prompt's
        logits = self.model(**inputs, use_cache=False, logits_to_keep=len(sequence.positions)).logits[0]
        return Answer(sequence, logits.numpy(), self.embeddings(inputs))


def write_pair(model, processor, tokenizer_keys: dict[str, object], stem: Path) -> Pair:
    path = convert_text(model, tokenizer_keys).write(Path(f"{stem}.gguf"))
    projector = convert_projector(model, processor.image_processor).write(Path(f"{stem}-mmproj.gguf"))
    return Pair(model, processor, path, projector)


def make(name: str, folder: Path) -> Pair:
    model = tiny_vision.build(name)
    keys = tiny_vision.dialect(name).metadata(tiny_vision.VOCABULARY)
    return write_pair(model, tiny_vision.processor(name, model.config), keys, folder / name)
