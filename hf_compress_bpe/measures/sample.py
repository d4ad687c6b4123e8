"""Documents as token statistics: what every score is computed from."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.measures.checks import NO_DATA, NO_TOKENIZER, check_id, checked_vocab_size
from hf_compress_bpe.measures.encoders import Encoder
from hf_compress_bpe.measures.ngrams import count_ids
from hf_compress_bpe.measures.streams import id_type

FORMAT_VERSION = 1
BATCH_BYTES = 2_000_000


class TextBatch(NamedTuple):
    texts: Sequence[str]
    sizes: Sequence[int]  # in UTF-8 bytes
    ends: Sequence[bool]  # false where the next text goes on with the same document


class EncodedBatch(NamedTuple):
    rows: list[list[int]]
    ids: np.ndarray


@dataclass(frozen=True)
class Sample:
    counts: np.ndarray  # by id
    lengths: np.ndarray  # tokens in each document
    ids: np.ndarray  # all documents end to end; empty unless kept
    vocab_size: int | None
    encoder: Encoder | None
    bytes: int | None = None
    characters: int | None = None

    @property
    def tokens(self) -> int:
        return int(self.lengths.sum())

    def per_byte(self, per_token: float | None) -> float | None:
        return None if per_token is None else ratio(per_token * self.tokens, self.bytes)

    def per_character(self, per_token: float | None) -> float | None:
        return None if per_token is None else ratio(per_token * self.tokens, self.characters)

    def describe(self, **settings: object) -> dict[str, Any]:
        """The sample's size, and a signature of all that the scores depend on besides the text."""
        return {
            "documents": len(self.lengths),
            "bytes": self.bytes,
            "characters": self.characters,
            "tokens": self.tokens,
            "vocab_size": self.vocab_size,
            "signature": signature(self.encoder, vocab_size=self.vocab_size, **settings),
        }


def signature(encoder: Encoder | None, **settings: object) -> str:
    source = {"tokenizer": encoder.name, "from": encoder.origin} if encoder else {}
    fields = {"format_version": FORMAT_VERSION, **source, **settings}
    return "|".join(f"{key}:{value}" for key, value in fields.items() if value is not None)


def ratio(amount: float | None, per: float | None) -> float | None:
    return None if amount is None or not per else amount / per


class Tally:
    """Tokenizes batch after batch, and keeps the counts."""

    def __init__(self, encoder: Encoder, *, keep_ids: bool, threads: int | None = None) -> None:
        self.encoder, self.tokens = encoder, 0
        self._keep_ids, self._threads = keep_ids, threads
        self._type = id_type(encoder.vocab_size)
        self.counts = np.zeros(encoder.vocab_size, np.int64)
        self._ids = bytearray()
        self._document_ends = array("q", [0])
        self._bytes = self._characters = 0

    def add(self, batch: TextBatch) -> EncodedBatch:
        rows = self.encoder.encode(batch.texts, self._threads)
        ends = np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)))
        ids = np.fromiter(chain.from_iterable(rows), self._type, ends[-1])
        self.counts += np.bincount(ids, minlength=len(self.counts))
        self._document_ends.frombytes((self.tokens + ends[np.array(batch.ends)]).tobytes())
        self.tokens += len(ids)
        self._bytes += sum(batch.sizes)
        self._characters += sum(map(len, batch.texts))
        if self._keep_ids:
            self._ids += ids.tobytes()
        return EncodedBatch(rows, ids)

    def finish(self) -> Sample:
        if not self._bytes:
            raise UsageError(NO_DATA)
        return Sample(
            self.counts,
            np.diff(self._document_ends),
            np.frombuffer(self._ids, self._type),
            self.encoder.vocab_size,
            self.encoder,
            self._bytes,
            self._characters,
        )


def whole_text_batches(texts: Sequence[str]) -> Iterator[TextBatch]:
    start, sizes, total = 0, [], 0
    for stop, text in enumerate(texts, 1):
        sizes.append(len(text.encode()))
        total += sizes[-1]
        if total >= BATCH_BYTES or stop == len(texts):
            yield TextBatch(texts[start:stop], sizes, [True] * len(sizes))
            start, sizes, total = stop, [], 0


def sample_of(
    rows: Sequence[Any], encoder: Encoder | None, vocab_size: int | None, *, keep_ids: bool = False
) -> Sample:
    """From texts and an encoder, or from lists of ids."""
    if not (len(rows) and isinstance(rows[0], str)):
        return _sample_of_ids(rows, encoder, vocabulary_size(encoder, vocab_size))
    if encoder is None:
        raise UsageError(NO_TOKENIZER)
    tally = Tally(encoder, keep_ids=keep_ids)
    for batch in whole_text_batches(rows):
        tally.add(batch)
    return tally.finish()


def vocabulary_size(encoder: Encoder | None, vocab_size: int | None) -> int | None:
    vocab_size = checked_vocab_size(vocab_size)
    if encoder and vocab_size not in (None, encoder.vocab_size):
        raise UsageError(
            f"vocab_size is {vocab_size:,}, but the tokenizer has {encoder.vocab_size:,} tokens, "
            "special ones included. Leave vocab_size out."
        )
    return encoder.vocab_size if encoder else vocab_size


def _sample_of_ids(rows: Sequence[Any], encoder: Encoder | None, vocab_size: int | None) -> Sample:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    if not lengths.any():
        raise UsageError(NO_DATA)
    ids = np.concatenate(rows, dtype=np.int32, casting="unsafe")
    row = int(np.searchsorted(np.cumsum(lengths), ids.argmax(), side="right"))
    check_id(int(ids.max()), row, vocab_size)
    counts = count_ids(ids)
    return Sample(counts, lengths, ids.astype(id_type(len(counts))), vocab_size, encoder)
