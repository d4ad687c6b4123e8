"""A tiny random model of nearly any class of transformers, made by cutting its config down."""

import re

import torch
import transformers
from transformers.models.auto import modeling_auto

ROWS = 600
_MOST_PARAMETERS = 30_000_000
# The first pattern that matches a setting gives its value.
_SMALL = {
    r".*vocab_size.*(?<!type_vocab_size)": ROWS,
    r"(bos|decoder_start)_token_id|bos_index": 0,
    r"pad_token_id|pad_index": 1,
    r"eos_token_id|eos_index": 2,
    r".*_token_(id|index)": 3,
    r"(num|n)_(hidden_|encoder_|decoder_|global_)?layers?|(en|de)coder_layers|depth": 2,
    r"num_key_value_heads|.*(num|n)_(attention_)?heads?|.*_attention_heads|num_kv_heads": 2,
    r"head_dim|d_kv|.*_head_dim|d_head": 16,
    r"hidden_size|d_model|n_embd|emb_dim|embed_dim|dim|word_embed_proj_dim|embedding_size": 32,
    r"pooler_hidden_size|true_hidden_size|intra_bottleneck_size|cross_attention_hidden_size": 32,
    r".*intermediate_size|.*ffn_dim|d_ff|hidden_dim|ffn_hidden_size|d_inner|.*_lora_rank": 32,
    r"num_(local_)?experts|n_routed_experts": 4,
    r"num_experts_per_tok": 2,
    r"n_group|topk_group|first_k_dense_replace": 1,
    r"rotary_dim": 8,
    r"num_kv_shared_layers": 0,
    r"max_position_embeddings|n_positions": 128,
    r"image_size": 28,
}
_LISTED_BY_LAYER = re.compile(
    r".*layer_types|layers_block_type|no_rope_layers|.*_pattern|compress_ratios"
)


def _cut_down(settings):
    layers = settings.get("num_hidden_layers")
    for name, value in settings.items():
        small = next((n for pattern, n in _SMALL.items() if re.fullmatch(pattern, name)), None)
        if isinstance(value, dict):
            settings[name] = _cut_down(value) if "model_type" in value else value
        elif isinstance(value, list) and len(value) == layers and "size" in name:
            settings[name] = [32, 32]
        elif isinstance(value, list) and _LISTED_BY_LAYER.fullmatch(name):
            settings[name] = [value[0], value[-1]]
        elif small is not None and not isinstance(value, bool | str | float) and value is not None:
            settings[name] = small
    return settings


def tiny(name, **changes):
    model_class = getattr(transformers, name)
    settings = _cut_down(model_class.config_class().to_dict())
    config = model_class.config_class.from_dict(settings | changes)
    with torch.device("meta"):
        assert model_class(config).num_parameters() < _MOST_PARAMETERS
    torch.manual_seed(0)
    model = model_class(config).eval()
    # Biases, and tables of experts, start at zero, where a wrong row would not show.
    for key, tensor in model.state_dict().items():
        if key.endswith("bias") and tensor.is_floating_point():
            tensor.normal_(std=0.1)
        elif key.endswith("tid2eid"):
            tensor.random_(config.n_routed_experts)
    return model


def every_class():
    kinds = ("CAUSAL_LM", "MASKED_LM", "SEQ_TO_SEQ_CAUSAL_LM", "IMAGE_TEXT_TO_TEXT")
    names = (getattr(modeling_auto, f"MODEL_FOR_{kind}_MAPPING_NAMES").values() for kind in kinds)
    return sorted({name for each in names for name in each if isinstance(name, str)})
