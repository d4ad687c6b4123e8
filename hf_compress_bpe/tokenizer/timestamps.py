"""Whisper's rule that every id after `<|notimestamps|>` is a timestamp."""

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.anatomy import Anatomy

_LAST_BEFORE_TIMESTAMPS = "<|notimestamps|>"
TIMESTAMP_RULE = f"Whisper reads every id after {_LAST_BEFORE_TIMESTAMPS} as a timestamp"


def refuse_new_tokens_among_timestamps(bpe: Anatomy) -> None:
    if _LAST_BEFORE_TIMESTAMPS in bpe.added:
        raise UsageError(
            f"This is a Whisper tokenizer. {TIMESTAMP_RULE}, and would cut its output at the new "
            "tokens. Fine-tune the model with the tokenizer as it is, which spells any text, or "
            "use shrink."
        )


def timestamps_of(bpe: Anatomy, rows: int) -> list[str | None]:
    """The tokens that a Whisper model with so many rows reads as timestamps; None for no token."""
    first = bpe.vocab.get(_LAST_BEFORE_TIMESTAMPS, rows) + 1
    tokens = {index: token for token, index in bpe.vocab.items() if index >= first}
    return [tokens.get(index) for index in range(first, rows)]
