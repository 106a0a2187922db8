"""Tiny Hugging Face models, written by transformers, in the shape of tiny_gguf's."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM

from tiny_gguf import SHAPE

SIZES = {
    "num_hidden_layers": SHAPE.layers,
    "hidden_size": SHAPE.width,
    "intermediate_size": SHAPE.ffn,
    "num_attention_heads": SHAPE.heads,
    "num_key_value_heads": SHAPE.kv_heads,
    "vocab_size": SHAPE.vocab,
    "max_position_embeddings": 512,
}
ROPE = {"rope_type": "default", "rope_theta": 1000.0}


def randomise(model) -> None:
    """The usual initial weights leave attention flat, norms at one and biases at zero, which would hide mistakes."""
    torch.manual_seed(0)
    for name, values in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(values, std=0.3)
        elif values.dim() == 1:
            torch.nn.init.normal_(values, mean=1.0, std=0.2)
        else:
            torch.nn.init.normal_(
                values, std=values.shape[1] ** -0.5 * (3 if "lm_head" in name or "embed" in name else 1)
            )


def write_byte_tokenizer(folder: Path) -> None:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, merges=[]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def write(folder: Path, model_type: str, rope=None, dtype=torch.float32, shard_size="1GB", **settings) -> Path:
    config = AutoConfig.for_model(model_type, **SIZES | settings, rope_parameters=ROPE | (rope or {}))
    model = AutoModelForCausalLM.from_config(config)
    randomise(model)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    write_byte_tokenizer(folder)
    return folder
