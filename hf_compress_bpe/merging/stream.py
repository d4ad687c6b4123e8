"""The validation text as one stream of token ids, and what it would be after a merge."""

from typing import NamedTuple

import numpy as np

from hf_compress_bpe.jit import kernel
from hf_compress_bpe.merging.sequences import Sequences


class Stream(NamedTuple):
    """Each part is compressed on its own."""

    # `2 * id`, plus 1 if the token starts a piece and so cannot join the one before it.
    parts: list[np.ndarray]

    @classmethod
    def of(cls, pieces: Sequences) -> "Stream":
        marked_ids = pieces.symbols.astype(np.int32) * 2
        marked_ids[pieces.bounds[:-1][np.diff(pieces.bounds) > 0]] += 1
        return cls([marked_ids])

    @property
    def length(self) -> int:
        return sum(map(len, self.parts))

    def divided(self, parts: int) -> "Stream":
        return Stream(np.array_split(np.concatenate(self.parts), parts))

    def merged(self, left: int, right: int, token: int) -> "Stream":
        def merge(part: np.ndarray) -> np.ndarray:
            result = np.empty_like(part)
            return result[: _merge(part, left, right, token, result)]

        return Stream(list(map(merge, self.parts)))

    def serialized(self, id_type: np.dtype) -> list[bytes]:
        return [(part >> 1).astype(id_type).tobytes() for part in self.parts]


@kernel
def _merge(marked_ids: np.ndarray, left: int, right: int, token: int, result: np.ndarray) -> int:
    at = written = 0
    while at < len(marked_ids):
        marked = marked_ids[at]
        at += 1
        if at < len(marked_ids) and (marked >> 1 == left) & (marked_ids[at] == 2 * right):
            marked = 2 * token + (marked & 1)
            at += 1
        result[written] = marked
        written += 1
    return written
