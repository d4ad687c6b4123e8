"""Checks that a saved folder, loaded the way users will load it, gives the ids it should.

Beside a model, each id must also have an embedding, and keep its meaning.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import UsageError, warn
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.tokenizer.folder import CONFIG_FILE, MODEL_CONFIG_FILE, is_vocabulary_file
from hf_compress_bpe.tokenizer.loading import SlowTokenizerError, load_tokenizer

MAX_TEXTS = 200
MAX_TEXT_CHARS = 4000
# Models pad their embeddings to a round size: by up to this many rows, or this share of them.
MAX_PADDING_ROWS, MAX_PADDING_SHARE = 1024, 0.05
# `resize_embeddings` pads by less than this.
LARGEST_INFERRED_PADDING = 128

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
    path = folder / MODEL_CONFIG_FILE
    config = path.read_bytes() if path.is_file() else None
    if fault := loading_fault(folder, tokenizer, texts):
        advice = (
            f"Check that every special token in {CONFIG_FILE} is in the vocabulary."
            if config is None
            else f"{blame_model(config)} Load it with PreTrainedTokenizerFast.from_pretrained, or "
            "save it to a folder without that file."
        )
        raise UsageError(f"The tokenizer was saved to {folder}, but {fault}. {advice}")
    if config and (misfit := too_few_rows(config, tokenizer) or too_many_rows(config, tokenizer)):
        warn(f"In {folder}, {misfit}. Resize the model's embeddings before you use it.")


def loading_fault(folder: Path, tokenizer: Tokenizer, texts: Sequence[str] = ()) -> str | None:
    """Describe how AutoTokenizer fails to load `folder` as `tokenizer`."""
    from transformers import AutoTokenizer

    try:
        loaded = AutoTokenizer.from_pretrained(str(folder), trust_remote_code=False)
    except Exception as error:
        return f"AutoTokenizer cannot load it ({printable(' '.join(str(error).split()))})"
    difference = find_difference(loaded, tokenizer, texts)
    return difference and f"AutoTokenizer changes it when loading: {difference}"


def find_difference(loaded: Any, tokenizer: Tokenizer, texts: Sequence[str] = ()) -> str | None:
    """Describe the first way in which a transformers tokenizer departs from `tokenizer`."""
    for text, _, _ in differing_texts(loaded, tokenizer, texts):
        return f"{text[:60]!r} gets other ids"
    vocab, loaded_vocab = tokenizer.get_vocab(), loaded.get_vocab()
    if moved := set(vocab.items()) ^ set(loaded_vocab.items()):
        return f"the token {min(moved)[0]!r} is added, dropped or renumbered"
    return None


def differing_texts(
    loaded: Any, tokenizer: Tokenizer, texts: Sequence[str]
) -> list[tuple[str, list[int], list[int]]]:
    """Each with the ids that `loaded` gives, and those that `tokenizer` does."""
    splits_specials = getattr(loaded, "split_special_tokens", False)
    if (
        tokenizer.padding
        or tokenizer.truncation
        or splits_specials != tokenizer.encode_special_tokens
    ):
        tokenizer = load_tokenizer(tokenizer).tokenizer  # a copy, without those limits
        tokenizer.encode_special_tokens = splits_specials
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    samples = [*PROBES, " a ".join(added[:50]), *(t[:MAX_TEXT_CHARS] for t in texts[:MAX_TEXTS])]
    try:
        found = loaded(samples, add_special_tokens=False, verbose=False)["input_ids"]
    except ValueError as error:  # LayoutLM's needs a box for each word.
        raise UsageError(
            f"A {type(loaded).__name__} does not take plain text ({error}). For its vocabulary "
            "alone, pass a copy of its tokenizer.json under another name."
        ) from error
    compared = list(zip(samples, found, ids_of(tokenizer, samples), strict=True))
    # The tokens that are put around a text do not depend on it.
    compared.append(("a", loaded("a", verbose=False)["input_ids"], tokenizer.encode("a").ids))
    return [(text, ids, expected) for text, ids, expected in compared if ids != expected]


def blame_model(config: bytes) -> str:
    model_type = _fields(config).get("model_type")
    return f"The likely cause is the {MODEL_CONFIG_FILE} beside it (model_type {model_type!r})."


def too_few_rows(config: bytes, tokenizer: Tokenizer) -> str | None:
    """Describe it if the model that `config` belongs to has no embedding for some id."""
    rows, needed = embedding_rows(config), _id_count(tokenizer)
    if rows is None or rows >= needed:
        return None
    return f"{MODEL_CONFIG_FILE} has vocab_size {rows:,}, and the tokenizer needs {needed:,}"


def too_many_rows(config: bytes, tokenizer: Tokenizer) -> str | None:
    """Describe it if the model has more spare embeddings than padding explains."""
    rows, needed = embedding_rows(config), _id_count(tokenizer)
    if rows is None or not is_beyond_padding(rows, needed):
        return None
    return (
        f"{MODEL_CONFIG_FILE} has vocab_size {rows:,} and the tokenizer only {needed:,} ids, so "
        "the model was probably trained with another tokenizer"
    )


def is_beyond_padding(rows: int, tokens: int) -> bool:
    return rows - tokens > max(MAX_PADDING_ROWS, MAX_PADDING_SHARE * rows)


def embedding_rows(config: bytes) -> int | None:
    fields = _fields(config)
    # A model that also takes images or sound keeps it one level down.
    parts = (fields.get("text_config"), fields)
    sizes = (part.get("vocab_size") for part in parts if isinstance(part, dict))
    return next((size for size in sizes if isinstance(size, int)), None)


def _id_count(tokenizer: Tokenizer) -> int:
    return max(tokenizer.get_vocab().values(), default=-1) + 1


def _fields(config: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(config))
    except (TypeError, ValueError):
        return {}


def changed_meaning(folder: Path, tokenizer: Tokenizer) -> str | None:
    """Describe how `tokenizer` departs from the one that the model in `folder` knows."""
    path = folder / MODEL_CONFIG_FILE
    config = path.read_bytes() if path.is_file() else b""
    if not any(is_vocabulary_file(file.name) for file in folder.iterdir()):
        return too_many_rows(config, tokenizer)
    try:
        old, learned = _tokens_in(folder)
    except UsageError:
        return "the model's own tokenizer cannot be read, so the ids cannot be compared"
    rows, size = embedding_rows(config), tokenizer.get_vocab_size()
    if rows is not None and size <= rows < min(learned, size + LARGEST_INFERRED_PADDING):
        return None  # The model was shrunk to fit, and the old tokenizer is no longer its own.
    for index, token in sorted(old.items()):
        if (new := tokenizer.id_to_token(index)) != token:
            after = "nothing" if new is None else repr(new)
            return f"the model knows id {index:,} as {token!r}, and it would mean {after}"
    return None


def _tokens_in(folder: Path) -> tuple[dict[int, str], int]:
    """By id, and how many of them are not added tokens."""
    try:
        loaded = load_tokenizer(folder)
    except SlowTokenizerError as refusal:
        slow = refusal.slow
        return {index: token for token, index in slow.get_vocab().items()}, slow.vocab_size
    # transformers adds these on loading.
    added = loaded.config.get("added_tokens_decoder") or {}
    tokens = {int(index): token["content"] for index, token in added.items()}
    tokens |= {index: token for token, index in loaded.tokenizer.get_vocab().items()}
    return tokens, loaded.tokenizer.get_vocab_size(with_added_tokens=False)
