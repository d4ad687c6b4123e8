"""Checks that a saved folder, loaded the way users will load it, gives the ids it should."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.errors import UsageError

MAX_TEXTS = 200
MAX_TEXT_CHARS = 4000

# Each is treated differently by some common normalizer or split.
PROBES = (
    "The quick brown fox isn't in the house, and THEY'RE not at the end of the road.",
    " leading space,  two spaces,\ttabs\r\n\r\nand trailing space \n ",
    "1234567 or 3.14159, in  2024 and x86_64",
    "def main(self, *args):\n        return {'a': [1, 2]}  # done\n\n\n",
    "caf\u00e9 cafe\u0301 \ufb01 \u212b \uff21\u00a0İstanbul'da",
    "річка 川の石，你好。 नमस्ते दुनिया 👩🏽‍🚀",
    "\x00\x04\x1b",
)


def verify_folder(folder: Path, tokenizer: Tokenizer, texts: Sequence[str] = ()) -> None:
    """Raise UsageError unless AutoTokenizer loads `folder` as `tokenizer`, id for id."""
    from transformers import AutoTokenizer

    try:
        loaded = AutoTokenizer.from_pretrained(str(folder), trust_remote_code=False)
    except Exception as error:
        raise UsageError(
            f"The tokenizer was saved to {folder}, but AutoTokenizer cannot load it ({error}). "
            + _advice(folder)
        ) from error
    if difference := find_difference(loaded, tokenizer, texts):
        raise UsageError(
            f"The tokenizer was saved to {folder}, but AutoTokenizer changes it when loading: "
            f"{difference}. {_advice(folder)}"
        )


def find_difference(loaded: Any, tokenizer: Tokenizer, texts: Sequence[str] = ()) -> str | None:
    """Describe the first way in which a transformers tokenizer departs from `tokenizer`."""
    splits_specials = getattr(loaded, "split_special_tokens", False)
    if (
        tokenizer.padding
        or tokenizer.truncation
        or splits_specials != tokenizer.encode_special_tokens
    ):
        tokenizer = Tokenizer.from_str(tokenizer.to_str())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = splits_specials
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    samples = [*PROBES, " a ".join(added[:50]), *(t[:MAX_TEXT_CHARS] for t in texts[:MAX_TEXTS])]
    found = loaded(samples, verbose=False)["input_ids"]
    for text, ids, expected in zip(samples, found, tokenizer.encode_batch(samples), strict=True):
        if ids != expected.ids:
            return f"{text[:60]!r} gets other ids"
    vocab, loaded_vocab = tokenizer.get_vocab(), loaded.get_vocab()
    if moved := set(vocab.items()) ^ set(loaded_vocab.items()):
        return f"the token {min(moved)[0]!r} is added, dropped or renumbered"
    return None


def _advice(folder: Path) -> str:
    if not (folder / "config.json").exists():
        return "Check that every special token in tokenizer_config.json is in the vocabulary."
    try:
        model_type = json.loads((folder / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError):
        model_type = None
    return (
        f"The likely cause is the config.json beside it (model_type {model_type!r}). Load it with "
        "PreTrainedTokenizerFast.from_pretrained, or save it to a folder without that file."
    )
