"""A prepared folder's documents as ids, and the windows of them that a model reads."""

import hashlib
import lzma
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer

from benchmarks.language_model.plan import END_OF_TEXT, TOKENIZERS, Size

_DOCUMENTS_PER_BATCH = 1024


class Document(NamedTuple):
    # The last id is the end token's.
    ids: np.ndarray
    text_bytes: int


def fingerprint(folder: Path, size: Size) -> str:
    """Differs between folders whose text or tokenizers differ."""
    texts = [f"{name}.{part}.jsonl.xz" for name in size.corpora for part in ("train", "test")]
    digest = hashlib.sha256()
    for name in [*texts, *(f"{name}.json.xz" for name in TOKENIZERS)]:
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()[:16]


def read_tokenizer(folder: Path, name: str) -> Tokenizer:
    tokenizer = Tokenizer.from_buffer(lzma.decompress((folder / f"{name}.json.xz").read_bytes()))
    # A document that spells out the end token is still only text.
    tokenizer.encode_special_tokens = True
    return tokenizer


def encoded(tokenizer: Tokenizer, texts: Sequence[str]) -> list[Document]:
    end, documents = tokenizer.token_to_id(END_OF_TEXT), []
    for start in range(0, len(texts), _DOCUMENTS_PER_BATCH):
        batch = texts[start : start + _DOCUMENTS_PER_BATCH]
        for text, encoding in zip(batch, tokenizer.encode_batch_fast(batch), strict=True):
            documents.append(Document(np.array([*encoding.ids, end], np.int32), len(text.encode())))
    return documents


def losslessly_encoded(tokenizer: Tokenizer, texts: Sequence[str]) -> list[Document]:
    documents = encoded(tokenizer, texts)
    if tokenizer.decode_batch([ids[:-1].tolist() for ids, _ in documents]) != list(texts):
        raise SystemExit("A tokenizer loses text, so its bits per byte would not be comparable.")
    return documents


def training_windows(
    documents: Sequence[Document], count: int, context: int, seed: int
) -> tuple[torch.Tensor, int]:
    """Shuffled windows, and the bytes they hold. A seed gives all tokenizers one order of text."""
    rng = random.Random(seed)
    taken, missing, taken_bytes = [], count * context + 1, 0.0
    for ids, text_bytes in rng.sample(documents, len(documents)):
        taken.append(ids[:missing])
        taken_bytes += text_bytes * len(taken[-1]) / len(ids)
        if not (missing := missing - len(taken[-1])):
            windows = torch.from_numpy(np.concatenate(taken)).unfold(0, context + 1, context)
            return windows[rng.sample(range(count), count)].long(), round(taken_bytes)
    raise SystemExit(f"The text is {missing:,} tokens too short. Lower the size's steps.")
