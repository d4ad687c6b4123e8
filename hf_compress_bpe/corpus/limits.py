"""How much the readers hold in memory at once."""

from hf_compress_bpe.corpus.reading import refusal
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError

PART_BYTES = 1 << 20
MAX_ROW_BYTES = 256_000_000


def row_too_large(where: str) -> UsageError:
    return refusal(
        f"{where} is over {human_bytes(MAX_ROW_BYTES)}, the limit for one row. "
        "Divide it, or save it as a text file, which may be of any size."
    )
