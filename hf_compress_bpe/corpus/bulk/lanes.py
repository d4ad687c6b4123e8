"""Reading several files at once, with the counts, warnings and error of reading them in turn."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

from hf_compress_bpe.corpus import limits
from hf_compress_bpe.corpus.bulk.crew import Crew
from hf_compress_bpe.corpus.formats import File
from hf_compress_bpe.corpus.reading import Reading

ReadFile = Callable[[File, Reading], Iterable[Any]]

_SECONDS_BETWEEN_WARNINGS = 0.2


def suits_lanes(inputs: Sequence[Any]) -> bool:
    """Local files, of which several are large."""
    return all(map(is_local_file, inputs)) and sum(map(_is_large, inputs)) > 1


def is_local_file(item: Any) -> bool:
    return isinstance(item, File) and item.is_local


def read_in_lanes(files: Sequence[File], read: ReadFile, whole: Reading, crew: Crew) -> list[str]:
    """Returns what each file was read as."""
    legs = [_Leg(part, read, whole, crew) for part in _divided(files)]
    lanes = ThreadPoolExecutor(crew.lanes, "lane")
    try:
        running = [lanes.submit(leg.run, legs) for leg in legs]
        for leg, future in zip(legs, running, strict=True):
            while wait([future], _SECONDS_BETWEEN_WARNINGS).not_done:
                whole.give_warnings_of(leg.reading)
            whole.give_warnings_of(leg.reading)
            future.result()
            whole.add(leg.reading)
    finally:
        _call_off(legs)
        lanes.shutdown(wait=False, cancel_futures=True)
    return [format for leg in legs for format in leg.formats]


def _is_large(file: File) -> bool:
    return (file.size or 0) >= limits.PART_BYTES // 4


def _divided(files: Sequence[File]) -> list[list[File]]:
    """Each large file by itself, and the small ones between two of those together."""
    parts: list[list[File]] = []
    for file in files:
        if not parts or _is_large(file) or _is_large(parts[-1][0]):
            parts.append([])
        parts[-1].append(file)
    return parts


def _call_off(legs: Iterable["_Leg"]) -> None:
    for leg in legs:
        leg.is_wanted = False


class _CalledOff(Exception):
    pass


class _Leg:
    """Files that one lane reads in turn."""

    def __init__(self, files: list[File], read: ReadFile, whole: Reading, crew: Crew) -> None:
        self._files, self._read, self._crew = files, read, crew
        self.reading = Reading(whole.options, crew=crew, go_alone=self._go_alone, held_warnings=[])
        self.formats: list[str] = []
        self.is_wanted = True
        self._held, self._is_alone = ExitStack(), False

    def run(self, legs: list["_Leg"]) -> None:
        self._crew.busy_lanes.add(self)
        try:
            with self._held:
                self._crew.consume(self._parts())
        except BaseException:
            # The earlier legs go on, since an error of theirs would come first.
            _call_off(legs[legs.index(self) :])
            raise
        finally:
            self._crew.busy_lanes.remove(self)

    def _parts(self) -> Iterator[Any]:
        if not _is_large(self._files[0]):
            self._go_alone()
        for file in self._files:
            self._check_wanted()
            for part in self._read(file, self.reading):
                self._check_wanted()
                yield part
            self.formats.append(self.reading.current.format)

    def _check_wanted(self) -> None:
        if not self.is_wanted:
            raise _CalledOff

    def _go_alone(self) -> None:
        if not self._is_alone:
            self._is_alone = True
            self._held.enter_context(self._crew.alone)
