"""Makes a tiny model with random weights for each architecture, with the logits that transformers gives for it.

Each is saved as safetensors, and as the GGUF file that llama.cpp's converter makes of that.

usage: python make.py LLAMA_CPP_SOURCE      (needs torch and transformers)
"""

import json
import runpy
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

TOKENS = 40
# The models with two rotations switch after this many tokens.
SHORT = 24
SIZES = {
    "vocab_size": 21,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 96,
    "rms_norm_eps": 1e-5,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ORIGINAL = {"original_max_position_embeddings": SHORT}
GEMMA = {"head_dim": 8, "query_pre_attn_scalar": 8, "sliding_window": 7}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
MODELS: dict[str, dict[str, Any]] = {
    "llama2": {"model_type": "llama", "num_key_value_heads": 4, "attention_bias": True, "mlp_bias": True},
    "llama3": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "rope_theta": 50.0,
        "rope_scaling": LLAMA3 | ORIGINAL,
    },
    "mistral": {"model_type": "mistral", "sliding_window": 19},
    "qwen2": {
        "model_type": "qwen2",
        "sliding_window": 5,
        "rope_scaling": {"type": "yarn", "factor": 4.0} | ORIGINAL,
        "rope_theta": 20.0,
    },
    "qwen2-window": {"model_type": "qwen2", "sliding_window": 5, "use_sliding_window": True, "max_window_layers": 1},
    "qwen3": {"model_type": "qwen3", "head_dim": 24, "rope_parameters": {"rope_type": "default", "rope_theta": 300.0}},
    "phi3": {
        "model_type": "phi3",
        "partial_rotary_factor": 0.75,
        "rope_theta": 100.0,
        "sliding_window": 30,
        "rope_scaling": {"type": "longrope", "short_factor": [1.0, 1.5, 2.0], "long_factor": [1.5, 3.0, 9.0]},
    }
    | ORIGINAL,
    "gemma2": {"model_type": "gemma2", "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0} | GEMMA,
    "gemma3": {
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "num_key_value_heads": 1,
        "rope_theta": 900.0,
        "rope_local_base_freq": 30.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    }
    | GEMMA,
    "gemma3-images": {"model_type": "gemma3_text", "layer_types": ["full_attention", "sliding_attention"]}
    | GEMMA
    | {"query_pre_attn_scalar": 20},
}
# GGUF has no place for these models' windows or scales.
WITHOUT_GGUF = {"mistral", "qwen2-window", "gemma3-images"}
DTYPES = {"mistral": torch.float16, "qwen2-window": torch.float32}


def convert(folder: Path, source: Path) -> None:
    """The models have no tokenizer, so the converter's step for it is left out."""
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    from conversion import get_model_class

    architecture = json.loads((folder / "config.json").read_text())["architectures"][0]
    get_model_class(architecture).set_vocab = lambda self: None
    stand_in = folder / "tokenizer.json"
    stand_in.write_text(json.dumps({"model": {"vocab": [0] * TOKENS}, "added_tokens": []}))
    sys.argv = ["convert", str(folder), "--outtype", "bf16", "--outfile", str(folder / "model.gguf")]
    runpy.run_path(str(source / "convert_hf_to_gguf.py"), run_name="__main__")
    stand_in.unlink()


def make(name: str, config: dict[str, Any], source: Path) -> None:
    folder = Path(__file__).parent / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), attn_implementation="eager").eval()
    tokens = torch.randint(config["vocab_size"], (1, TOKENS))
    with torch.no_grad():
        for key, weight in model.named_parameters():
            # Few distinct values are exact in every float type, and compress well.
            weight.copy_(torch.randint(-4, 5, weight.shape) / 16 + ("norm" in key and "gemma" not in name))
        logits = {kind: model(tokens[:, :count]).logits[0] for kind, count in [("short", SHORT), ("whole", TOKENS)]}
    save_file(logits | {"tokens": tokens[0]}, folder / "expected.safetensors")
    weights = {key: weight.detach().to(DTYPES.get(name, torch.bfloat16)) for key, weight in model.named_parameters()}
    config = config | {"architectures": [type(model).__name__]}
    if name == "gemma3-images":
        config = {"model_type": "gemma3", "text_config": config}
        weights = {f"language_model.{key}": weight for key, weight in weights.items()}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    if name == "mistral":
        shards = {key: f"model-{index % 2 + 1}-of-2.safetensors" for index, key in enumerate(weights)}
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
        for shard in set(shards.values()):
            save_file({key: weight for key, weight in weights.items() if shards[key] == shard}, folder / shard)
    else:
        save_file(weights, folder / "model.safetensors")
    if name not in WITHOUT_GGUF:
        convert(folder, source)


if __name__ == "__main__":
    llama_cpp = Path(sys.argv[1])
    for model_name, own in MODELS.items():
        make(model_name, SIZES | own, llama_cpp)
