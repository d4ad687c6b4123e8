"""How much text a source's files hold, judged from the part that has been read."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property

from hf_compress_bpe.corpus.formats import ARCHIVE_SUFFIXES, File

# A format, and whether it is compressed.
_Kind = tuple[str, bool]


class Forecast:
    """A kind of file that has not been met counts for nothing, unless it is plain text."""

    def __init__(self, files: Callable[[], list[File]]) -> None:
        self._files = files
        self._file_bytes: Counter[_Kind] = Counter()
        self._text_bytes: Counter[_Kind] = Counter()
        self._current: tuple[_Kind, int, int] | None = None

    def begin(self, item: object, text_so_far: int) -> None:
        if self._current:
            kind, size, start = self._current
            self._file_bytes[kind] += size
            self._text_bytes[kind] += text_so_far - start
        self._current = None
        if isinstance(item, File) and item.size:
            self._current = _kind(item), item.size, text_so_far

    def text_bytes(self, text_so_far: int, share_of_current: float) -> float:
        expected = float(text_so_far)
        for kind, total in self._totals.items():
            used, text = float(self._file_bytes[kind]), self._text_bytes[kind]
            if self._current and self._current[0] == kind:
                used += self._current[1] * share_of_current
                text += text_so_far - self._current[2]
            yields = text / used if used else float(kind == ("text", False))
            expected += max(total - used, 0) * yields
        return expected

    @cached_property
    def _totals(self) -> Counter[_Kind]:
        totals: Counter[_Kind] = Counter()
        for file in self._files():
            totals[_kind(file)] += file.size or 0
        return totals


def _kind(file: File) -> _Kind:
    return file.format, file.path.lower().endswith(ARCHIVE_SUFFIXES)
