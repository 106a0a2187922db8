"""Tiny BERT models with a WordPiece vocabulary of letters, and their GGUF files."""

import string
from pathlib import Path

import gguf
import torch
from transformers import BertConfig, BertForSequenceClassification, BertModel, BertTokenizer

import convert_settings
from convert import Converted
from convert_tensors import gguf_name
from tiny_families import randomise

SPECIAL = {"padding": "[PAD]", "unknown": "[UNK]", "bos": "[CLS]", "seperator": "[SEP]", "mask": "[MASK]"}  # sic
PIECES = [*string.ascii_lowercase, "the", "in", "is", "er", "ing"]
VOCABULARY = [*SPECIAL.values(), *".,?", *PIECES, *(f"##{piece}" for piece in PIECES)]
HEAD = {"pooler.dense": "cls", "classifier": "cls.output"}


def tokenizer() -> BertTokenizer:
    return BertTokenizer(vocab={piece: index for index, piece in enumerate(VOCABULARY)})


def build(ranks: bool) -> torch.nn.Module:
    """It has MiniLM's head size."""
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4, "num_hidden_layers": 2}
    config = BertConfig(vocab_size=len(VOCABULARY), max_position_embeddings=256, num_labels=1, **sizes)
    model = BertForSequenceClassification(config) if ranks else BertModel(config, add_pooling_layer=False)
    randomise(model.eval().requires_grad_(False))
    return model


def stored_piece(piece: str) -> str:
    """A file marks the pieces that start a word, where WordPiece marks those that go on with one."""
    if piece in SPECIAL.values():
        return piece
    return piece.removeprefix("##") if piece.startswith("##") else f"\N{LOWER ONE EIGHTH BLOCK}{piece}"


def stored_name(config: BertConfig, name: str) -> str:
    module, _, kind = name.removeprefix("bert.").rpartition(".")
    return f"{HEAD[module]}.{kind}" if module in HEAD else gguf_name(config, f"{module}.{kind}")


def write(model: torch.nn.Module, path: Path, pooling: gguf.PoolingType | None) -> Path:
    """Rerankers' files name no pooling."""
    settings = convert_settings.settings(model.config)
    settings |= {"classifier.output_labels": ["LABEL_0"]} if pooling is None else {"pooling_type": pooling.value}
    kinds = [gguf.TokenType.CONTROL if piece in SPECIAL.values() else gguf.TokenType.NORMAL for piece in VOCABULARY]
    vocabulary = {
        "model": "bert",
        "pre": "jina-v2-en",
        "tokens": [stored_piece(piece) for piece in VOCABULARY],
        "token_type": [kind.value for kind in kinds],
        "token_type_count": model.config.type_vocab_size,
        **{f"{role}_token_id": VOCABULARY.index(piece) for role, piece in SPECIAL.items()},
        "eos_token_id": VOCABULARY.index("[SEP]"),
        "add_bos_token": True,
        "add_eos_token": True,
        "add_sep_token": False,
    }
    metadata = {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    tensors = {stored_name(model.config, name): values for name, values in model.state_dict().items()}
    return Converted("bert", settings, metadata, tensors).write(path)
