"""A source that was read before its weight was known, kept in a temporary file."""

import pickle
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hf_compress_bpe.corpus.log import ReadLog
from hf_compress_bpe.counting.holders import add_to_row
from hf_compress_bpe.counting.sample import Entry, Sample
from hf_compress_bpe.counting.spill import explaining_no_room
from hf_compress_bpe.counting.words import Words

_SOURCE_SAMPLE_BYTES = 500_000
# In a source with fewer, each is likely a collection, such as a file for each language.
_MANY_DOCUMENTS = 16


@dataclass
class SourceFacts:
    """What reading a source found out about it."""

    name: str | None
    weight: float
    stats: Counter[str] = field(default_factory=Counter)
    sample: Sample = field(default_factory=lambda: Sample(_SOURCE_SAMPLE_BYTES))
    log: ReadLog = field(default_factory=ReadLog)
    # Its first documents, as one row of holders.
    first_few: np.ndarray = field(default_factory=lambda: np.zeros((1, _MANY_DOCUMENTS), np.uint64))
    longest_document: int = 0
    # Whether it has shards in which only the sample tells of documents and secrets.
    is_checked_by_sample: bool = False

    @property
    def has_few_documents(self) -> bool:
        return not self.first_few[0, -1]

    def holders(self) -> list[int]:
        return sorted(filter(None, self.first_few[0].tolist()))

    def add_holders(self, holders: np.ndarray | list[int]) -> None:
        add_to_row(self.first_few, np.asarray(holders, np.uint64))


class TempStore:
    """Values that wait on disk. Any thread may fetch them."""

    def __init__(self) -> None:
        with explaining_no_room():
            # It has no name, so it goes even if the process is killed.
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock, self._end = threading.Lock(), 0

    def put(self, value: Any) -> int:
        with self._lock, explaining_no_room():
            place = self._file.seek(self._end)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self._end = self._file.tell()
        return place

    def get(self, place: int) -> Any:
        with self._lock:
            self._file.seek(place)
            return pickle.load(self._file)

    def close(self) -> None:
        # Closing the buffer would repeat a write that failed, and hide the first error.
        self._file.raw.close()


@dataclass(frozen=True)
class Counted:
    """At any weight, it adds to the counts exactly what its text would."""

    facts: SourceFacts
    store: TempStore
    word_places: list[int]
    sample_places: list[int]
    # The length of its distinct words, plus one for each.
    symbols: int
    sample_bytes: int
    is_word_counts: bool
    # Blocks of its sample that are to be left out, and how often it has each.
    set_aside: Mapping[bytes, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.facts.stats["bytes"]

    @property
    def kept_share(self) -> float:
        return 1 - sum(len(block) * times for block, times in self.set_aside.items()) / self.size

    def words(self) -> Iterator[Words]:
        return map(self.store.get, self.word_places)

    def sample(self) -> Iterator[Entry]:
        """Smallest hash first."""
        for place in self.sample_places:
            yield from (each for each in self.store.get(place) if each.block not in self.set_aside)
