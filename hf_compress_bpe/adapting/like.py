"""`train(like=...)`: a new vocabulary inside an existing tokenizer's pipeline."""

import tempfile
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.adapting.base import load_base
from hf_compress_bpe.adapting.base_words import splitter_of
from hf_compress_bpe.tokenizer.anatomy import SpelledMerge
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET
from hf_compress_bpe.tokenizer.folder import folder_files
from hf_compress_bpe.tokenizer.verify import verify_folder
from hf_compress_bpe.training.blueprint import Blueprint


def blueprint_like(tokenizer: Any) -> Blueprint:
    """Added tokens and fallback bytes take the first ids, in the order that the base has them."""
    bpe, config, *_ = load_base(tokenizer, "imitated")

    def assemble(vocab: dict[str, int], merges: list[SpelledMerge]) -> Tokenizer:
        built = bpe.rebuild(vocab, merges)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in folder_files(built, config, {}).items():
                Path(folder, name).write_bytes(content)
            verify_folder(Path(folder), built)
        return built

    first_tokens = sorted(bpe.structural, key=bpe.vocab.__getitem__)
    alphabet = ALPHABET if bpe.byte_level else {bpe.space} & bpe.vocab.keys()
    return Blueprint(splitter_of(bpe), list(bpe.added), first_tokens, alphabet, assemble, config)
