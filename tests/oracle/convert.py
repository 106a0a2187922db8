"""Writes transformers models as GGUF files."""

from dataclasses import dataclass, field
from pathlib import Path

import gguf
import torch
from gguf import GGMLQuantizationType as Type

import convert_settings
import convert_tensors
import tiny_gguf

ALWAYS_F32 = ("ffn_gate_inp.weight", "ssm_conv1d.weight", "position_embd.weight", "token_types.weight", ".bias")
FILE_TYPES = {
    Type.F32: gguf.LlamaFileType.ALL_F32,
    Type.F16: gguf.LlamaFileType.MOSTLY_F16,
    Type.Q8_0: gguf.LlamaFileType.MOSTLY_Q8_0,
    Type.MXFP4: gguf.LlamaFileType.MOSTLY_MXFP4_MOE,
}
BYTE_TOKENIZER = {key: value for key, value in tiny_gguf.draft().metadata.items() if key.startswith("tokenizer.")}


@dataclass
class Converted:
    """A file that can still be edited."""

    architecture: str
    settings: dict[str, object]  # the keys below the architecture's name
    metadata: dict[str, object]  # the other keys
    tensors: convert_tensors.Tensors
    types: dict[str, Type] = field(default_factory=dict)  # of the tensors that keep theirs in every file

    def write(self, path: Path, matrices: Type = Type.F16, experts: Type | None = None) -> Path:
        writer = gguf.GGUFWriter(path, self.architecture)
        writer.add_file_type(FILE_TYPES[experts or matrices])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        prefixed = {f"{self.architecture}.{key}": value for key, value in self.settings.items()}
        for key, value in (prefixed | self.metadata).items():
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
        for name, values in self.tensors.items():
            kind = experts if experts and name.endswith("_exps.weight") else matrices
            if values.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0]:
                kind = Type.F16
            if values.dim() == 1 or name.endswith(ALWAYS_F32):
                kind = Type.F32
            kind = self.types.get(name, kind)
            writer.add_tensor(name, gguf.quantize(values.contiguous().numpy(), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def convert(model: torch.nn.Module) -> Converted:
    return Converted(
        convert_settings.architecture(model.config),
        convert_settings.settings(model.config),
        {"general.type": "model", "general.name": "tiny", **BYTE_TOKENIZER},
        convert_tensors.tensors(model),
    )
