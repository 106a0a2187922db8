#!/usr/bin/env python3
"""Write SmolLM2's Hugging Face folder as an F16 GGUF file, for llama-quantize and bench/quality.py.

    bench/quality_model.py FOLDER smollm2-f16.gguf

Needs the Python of .env/test.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from safetensors.torch import load_file


def add_settings(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name("SmolLM2")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    ids = tokenizer["model"]["vocab"]
    control = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in range(len(ids))])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)


def add_tensors(writer: gguf.GGUFWriter, path: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    width = config["hidden_size"]
    pairs = width // config["num_attention_heads"] // 2
    for name, tensor in load_file(path).items():
        values = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # GGUF keeps the rows that rotate together adjacent
            values = values.reshape(-1, 2, pairs, width).swapaxes(1, 2).reshape(-1, width)
        stored = values.astype(np.float16) if values.ndim == 2 else values
        writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    config = json.loads((args.folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(args.output, "llama")
    add_settings(writer, config)
    add_vocabulary(writer, json.loads((args.folder / "tokenizer.json").read_bytes()))
    add_tensors(writer, args.folder / "model.safetensors", config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
