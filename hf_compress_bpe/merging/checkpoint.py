"""The compressor's answers so far, which are all that is slow to get again.

A resumed run repeats every step, but takes these answers from the file. So it cannot end
differently from an unbroken run, and a run that asks other questions is noticed.
"""

import json
import os
from collections import deque
from collections.abc import Callable
from pathlib import Path

from hf_compress_bpe.errors import UsageError, option

# For each candidate, the stream's length and the sizes of its parts after that merge.
Answer = list[list[int]]

# Version 1 has the same layout, but its runs had other defaults.
FORMAT_VERSION = 2
_HEADER = json.dumps({"format": "hf-compress-bpe checkpoint", "format_version": FORMAT_VERSION})


class Checkpoint:
    """JSON Lines: a header, then `[question, answer]` for each round. Without a path, inert."""

    def __init__(self, path: Path | None = None, first_defaults: str = "") -> None:
        """`first_defaults` are the options that make this run what it was under version 1."""
        self._path, self._first_defaults = path, first_defaults
        self._version, self._used = FORMAT_VERSION, 0
        self._answers: deque[tuple[str, Answer]] = deque()
        if path and path.exists():
            self._load(path)

    def answer(self, question: str, work_out: Callable[[], Answer]) -> Answer:
        if self._answers:
            asked, answer = self._answers.popleft()
            if asked == question:
                self._used += 1
                return answer
            self._part_ways()
        answer = work_out()
        if self._path:
            with self._path.open("a", encoding="ascii") as file:
                header = "" if file.tell() else _HEADER + "\n"
                file.write(header + json.dumps([question, answer]) + "\n")
        return answer

    def _part_ways(self) -> None:
        """Version 1 left out rare tokens in another way, so its superwords can start elsewhere."""
        if self._path and self._version == 1 and self._used:
            self._answers.clear()
            kept = self._path.read_bytes().splitlines(keepends=True)[: 1 + self._used]
            os.truncate(self._path, sum(map(len, kept)))
            return
        earlier = self._version == 1 and self._first_defaults
        added = f" and, since version 0.1 wrote it, add {earlier}" if earlier else ""
        raise UsageError(
            f"{self._path} is from a run with other text or settings. Repeat that run's options"
            f"{added} (or start again with {option('overwrite', True)} in place of "
            f"{option('resume', True)})."
        )

    def _load(self, path: Path) -> None:
        content = path.read_bytes()
        # A kill can leave half a line.
        whole = content[: content.rfind(b"\n") + 1]
        try:
            header, *rounds = map(json.loads, whole.splitlines() or [_HEADER.encode()])
            version = self._version = header["format_version"]
            if version <= FORMAT_VERSION:
                self._answers.extend((question, answer) for question, answer in rounds)
        except (ValueError, TypeError, KeyError) as error:
            raise UsageError(f"{path} is damaged. Delete it to start again.") from error
        if version > FORMAT_VERSION:
            raise UsageError(f"{path} has format version {version}. Upgrade hf-compress-bpe.")
        os.truncate(path, len(whole))
