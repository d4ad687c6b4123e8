"""Causal language models of a few thousand parameters, saved as people save them."""

import torch
import transformers

from tests.support import bases

_SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_LLAMA = {**_SMALL, "intermediate_size": 16, "max_position_embeddings": 64}
KINDS = {
    "tied": ("LlamaForCausalLM", {**_LLAMA, "tie_word_embeddings": True}),
    "untied": ("LlamaForCausalLM", _LLAMA),
    "biased": ("PhiForCausalLM", _LLAMA),
    "learned positions": ("GPT2LMHeadModel", {**_SMALL, "max_position_embeddings": 64}),
    "scaled and capped": (
        "Gemma2ForCausalLM",
        {**_LLAMA, "num_key_value_heads": 1, "head_dim": 8, "final_logit_softcapping": 0.5},
    ),
    "qwen2": ("Qwen2ForCausalLM", {**_LLAMA, "num_key_value_heads": 1}),
    "encoder": ("BertForMaskedLM", _LLAMA),
}


def build(kind, rows):
    name, sizes = KINDS[kind]
    model_class = getattr(transformers, name)
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": None}
    config = model_class.config_class(vocab_size=rows, initializer_range=0.2, **ids, **sizes)
    torch.manual_seed(0)
    return model_class(config).eval()


def save(folder, kind, tokenizer, *, spare_rows=0, dtype=torch.float32):
    tokenizer = bases.with_template(tokenizer)
    tokenizer.save_pretrained(folder)
    build(kind, len(tokenizer) + spare_rows).to(dtype).save_pretrained(folder)
    return folder
