"""A real small model that takes images, as a GGUF pair."""

import json
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download

import vision

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
FILES = [
    "chat_template.json",
    "config.json",
    "model.safetensors",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
]


def tokenizer_keys(folder: Path, processor) -> dict[str, object]:
    stored, tokenizer = json.loads((folder / "tokenizer.json").read_text()), processor.tokenizer
    special = {token["id"] for token in stored["added_tokens"]}
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokenizer.convert_ids_to_tokens(range(len(tokenizer))),
        "tokenizer.ggml.token_type": [3 if index in special else 1 for index in range(len(tokenizer))],
        "tokenizer.ggml.merges": [m if isinstance(m, str) else " ".join(m) for m in stored["model"]["merges"]],
        "tokenizer.ggml.bos_token_id": tokenizer.bos_token_id,
        "tokenizer.ggml.eos_token_id": tokenizer.convert_tokens_to_ids("<end_of_utterance>"),
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": processor.chat_template,
    }


def make(stem: Path, longest_side: int) -> vision.Pair:
    """A picture is scaled to `longest_side`, which is 2048 in the published model, and cut into tiles of 512."""
    # Each by its name, as not every mirror can list a revision's files.
    (folder,) = {Path(hf_hub_download(MODEL, name)).parent for name in FILES}
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    size = {"longest_edge": longest_side}
    processor.image_processor = transformers.Idefics3ImageProcessorPil.from_pretrained(folder, size=size)
    return vision.write_pair(model.eval().requires_grad_(False), processor, tokenizer_keys(folder, processor), stem)
