"""Held-out bits per byte of a transformers model, worked out without this package's scorer."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer

from benchmarks.harness import read_corpus

SMOLLM2, DISTILGPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
PYTHIA = "EleutherAI/pythia-70m"


def excerpts(corpora: Path, name: str, count: int, length: int = 1000) -> list[str]:
    """From the middle of the first test documents, since files of code start with a licence."""
    documents = [text.encode() for text in read_corpus(corpora, name, "test")]
    long_enough = (
        [text for text in documents if len(text) >= length] if length > 1000 else documents
    )
    middles = (text[max(len(text) - length, 0) // 2 :][:length] for text in long_enough[:count])
    return [middle.decode(errors="ignore") for middle in middles]


def ids_of(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    return [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


@torch.no_grad()
def bits_per_byte(model, tokenizer: Tokenizer, texts: Sequence[str]) -> float:
    start, nats = tokenizer.token_to_id("<|endoftext|>"), 0.0
    for ids in ids_of(tokenizer, texts):
        row = torch.tensor([[start, *ids]])
        nats += model(input_ids=row, labels=row).loss.item() * len(ids)
    return nats / math.log(2) / sum(len(text.encode()) for text in texts)
