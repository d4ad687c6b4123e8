"""How much the readers hold in memory at once."""

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.reading import refusal
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.memory import MIN_TRAINING_MEMORY, parse_size

PART_BYTES = 1 << 20
MAX_ROW_BYTES = 256_000_000
# What the interpreter and the libraries leave of the budget is for the row.
_RESERVED = 400_000_000


def row_limit(options: ReadOptions, bytes_per_character: int) -> int:
    """The longest row, for a reader that needs so much memory for each character of one."""
    budget = max(parse_size(options.max_memory), MIN_TRAINING_MEMORY)
    return min(MAX_ROW_BYTES, (budget - _RESERVED) // bytes_per_character)


def row_too_large(where: str, limit: int) -> UsageError:
    more = f"raise {option('max_memory')}, " if limit < MAX_ROW_BYTES else ""
    return refusal(
        f"{where} is over {human_bytes(limit)}, the limit for one row. "
        f"Divide it, {more}or save it as a text file, which may be of any size."
    )
