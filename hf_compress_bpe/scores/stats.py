"""Documents as token statistics, and the shape of a metric that scores them."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hf_compress_bpe.scores.ngrams import count_ids
from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder

FORMAT_VERSION = 1
BATCH_BYTES = 2_000_000
# With fewer tokens of text for each of the vocabulary, many are rare or missing by chance.
ENOUGH_USES = 100
# Advice on how much text to give asks for this much more, since texts differ in bytes per token.
ADVICE_MARGIN = 1.1

# The last entry stands for all later code points, of which none is white space.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])

# Scores by name.
Row = dict[str, Any]


@dataclass
class TextBatch:
    texts: Sequence[str]
    sizes: Sequence[int]  # in UTF-8 bytes
    ends: Sequence[bool]  # false where the next text goes on with the same document

    @cached_property
    def words(self) -> np.ndarray:
        """How many each text has, as `str.split` finds them."""
        codes = np.frombuffer(" ".join(["", *self.texts]).encode("utf-32-le"), np.uint32)
        is_space = _IS_SPACE.take(codes, mode="clip")
        starts = np.flatnonzero(is_space[:-1] > is_space[1:])
        return np.diff(starts.searchsorted(np.cumsum([0, *(len(text) + 1 for text in self.texts)])))


@dataclass(frozen=True)
class TokenStats:
    counts: np.ndarray  # by id
    lengths: np.ndarray  # tokens in each document
    ids: np.ndarray  # all documents end to end; empty unless kept
    vocab_size: int | None
    encoder: Encoder | None
    bytes: int | None = None
    characters: int | None = None
    # For held-out figures: other text to fit on, and where the units of an interval end.
    fit: "TokenStats | None" = None
    unit_ends: np.ndarray | None = None

    @property
    def tokens(self) -> int:
        return int(self.lengths.sum())

    def per_byte(self, per_token: float | None) -> float | None:
        return None if per_token is None else ratio(per_token * self.tokens, self.bytes)

    def per_character(self, per_token: float | None) -> float | None:
        return None if per_token is None else ratio(per_token * self.tokens, self.characters)

    def unknown_token_rate(self) -> float | None:
        unknown = self.encoder.unknown_id if self.encoder else None
        return ratio(0 if unknown is None else int(self.counts[unknown]), self.tokens)

    def length_scores(self) -> Row:
        return {
            "bytes_per_token": ratio(self.bytes, self.tokens),
            "tokens_per_character": ratio(self.tokens, self.characters),
        }

    def describe(self, **settings: object) -> Row:
        """The sample's size, and a signature of all that the scores depend on besides the text."""
        encoder, settings = self.encoder, {"vocab_size": self.vocab_size, **settings}
        source = {"tokenizer": encoder.name, "from": encoder.origin} if encoder else {}
        signed = {"format_version": FORMAT_VERSION, **source, **settings}
        return {
            "documents": len(self.lengths),
            "bytes": self.bytes,
            "characters": self.characters,
            "tokens": self.tokens,
            "vocab_size": self.vocab_size,
            "signature": "|".join(f"{k}:{v}" for k, v in signed.items() if v is not None),
        }


def id_type(vocab_size: int) -> np.dtype:
    return np.dtype("<u4" if vocab_size > 65536 else "<u2")


def ratio(amount: float | None, per: float | None) -> float | None:
    return None if amount is None or not per else amount / per


class TokenCounter:
    """Tokenizes batch after batch, and keeps the counts."""

    def __init__(self, encoder: Encoder, keep_ids: bool, threads: int | None) -> None:
        self.encoder, self.tokens = encoder, 0
        self._keep_ids, self._threads = keep_ids, threads
        self._type = id_type(encoder.vocab_size)
        self.counts = np.zeros(encoder.vocab_size, np.int64)
        self._ids = bytearray()
        self._document_ends = array("q", [0])
        self._bytes = self._characters = 0

    def add(self, batch: TextBatch) -> Encoded:
        ids, lengths = self.encoder.encode_batch(batch.texts, self._threads)
        ids, ends = ids.astype(self._type), np.cumsum(lengths)
        self.counts += np.bincount(ids, minlength=len(self.counts))
        self._document_ends.frombytes((self.tokens + ends[np.array(batch.ends)]).tobytes())
        self.tokens += len(ids)
        self._bytes += sum(batch.sizes)
        self._characters += sum(map(len, batch.texts))
        if self._keep_ids:
            self._ids += ids.tobytes()
        return Encoded(ids, lengths)

    def finish(self) -> TokenStats:
        return TokenStats(
            self.counts,
            np.diff(self._document_ends),
            np.frombuffer(self._ids, self._type),
            self.encoder.vocab_size,
            self.encoder,
            self._bytes,
            self._characters,
        )


def batched(texts: Iterable[tuple[str, int, bool]]) -> Iterator[TextBatch]:
    """From each text, its size and whether it ends its document."""
    held, total = [], 0
    for item in texts:
        held.append(item)
        total += item[1]
        if total >= BATCH_BYTES:
            yield TextBatch(*zip(*held, strict=True))
            held, total = [], 0
    if held:
        yield TextBatch(*zip(*held, strict=True))


def stats_of_ids(
    rows: Sequence[Any], encoder: Encoder | None, vocab_size: int | None
) -> TokenStats:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    ids = np.concatenate(rows, dtype=np.int32, casting="unsafe")
    counts = count_ids(ids)
    return TokenStats(counts, lengths, ids.astype(id_type(len(counts))), vocab_size, encoder)


class Accumulator(ABC):
    """One metric on one corpus, for any number of tokenizers."""

    # Whether lists of ids are not enough.
    needs_text = False
    # Whether `scores` reads `stats.ids`, which grows with the corpus.
    needs_every_id = False
    # Whether `measure` and the studies give it.
    compares = True

    def __init__(self, settings: MetricSettings, threads: int | None = None) -> None:
        self.settings, self.threads = settings, threads

    def add_text(self, batch: TextBatch) -> None:  # noqa: B027
        """Collect what is the same for every tokenizer."""

    def add_tokens(self, encoder: Encoder, batch: TextBatch, encoded: Encoded) -> None:  # noqa: B027
        """Collect what `TokenStats` lacks."""

    def begin_scoring(self, stats: TokenStats) -> None:  # noqa: B027
        """Start what can go on in the background while the other metrics are worked out."""

    @abstractmethod
    def scores(self, stats: TokenStats) -> dict[str, Any]:
        """Called once for each tokenizer, after its last batch."""

    @abstractmethod
    def signed(self, stats: TokenStats) -> dict[str, object]:
        """What the scores depend on, besides the text and the tokenizer."""
