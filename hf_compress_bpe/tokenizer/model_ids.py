"""Whether a tokenizer may take the place of a model's own: each id must keep its meaning."""

from pathlib import Path

from tokenizers import Tokenizer

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.folder import MODEL_CONFIG_FILE, is_vocabulary_file
from hf_compress_bpe.tokenizer.loading import SlowTokenizerError, load_tokenizer
from hf_compress_bpe.tokenizer.verify import embedding_rows, too_many_rows

# `resize_embeddings` pads by less than this.
_RESIZED_WITHIN = 128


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
    if rows is not None and size <= rows < min(learned, size + _RESIZED_WITHIN):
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
