"""Writes SmolLM2's float32 folder as GGUF. Usage: make_gguf.py FOLDER F32|BF16 MODEL.gguf

llama.cpp's own converter is not in conda-forge's package.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf  # type: ignore[import-not-found]
from safetensors.numpy import load_file


def add_config(writer: Any, config: Any) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer: Any, tokenizer: Any) -> None:
    ids, kinds = tokenizer["model"]["vocab"], gguf.TokenType
    tokens = sorted(ids, key=ids.get)
    added = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if token in added else kinds.NORMAL for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])


def add_weights(writer: Any, config: Any, weights: dict[str, Any], weight_type: str) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in weights.items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and not halves
            halves = weight.reshape(-1, 2, config["head_dim"] // 2, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        kind = gguf.GGMLQuantizationType[weight_type if weight.ndim > 1 else "F32"]
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]),
            gguf.quantize(weight, kind),
            raw_dtype=kind,
        )


def main(folder: Path, weight_type: str, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    add_config(writer, config)
    add_tokenizer(writer, json.loads((folder / "tokenizer.json").read_bytes()))
    add_weights(writer, config, load_file(folder / "model.safetensors"), weight_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
