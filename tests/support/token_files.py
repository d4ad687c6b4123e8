"""The slow and obvious way to encode a corpus, and reading token files back."""

import json
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import hf_compress_bpe as hcb


def encode(tokenizer, texts, folder, **options):
    data = texts if isinstance(texts, str | Path) else iter(texts)
    return hcb.encode(tokenizer, data, folder, show_progress=False, **options)


def expected_rows(folder, texts):
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.encode_special_tokens = True
    end = tokenizer.token_to_id("<|endoftext|>")
    return [[*tokenizer.encode(text, add_special_tokens=False).ids, end] for text in texts]


def flat(rows):
    return [index for row in rows for index in row]


def ids_in(folder, part="train"):
    """Of files that have no header."""
    manifest = json.loads(Path(folder, "manifest.json").read_text())
    paths = (Path(folder, shard["files"][0]) for shard in manifest["parts"][part]["shards"])
    return flat(np.fromfile(path, manifest["dtype"]).tolist() for path in paths)


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
