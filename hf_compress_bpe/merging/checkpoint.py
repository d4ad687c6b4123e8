"""The compressor's answers so far, which are all that is slow to get again.

A resumed run repeats every step, but takes these answers from the file. So it cannot end
differently from an unbroken run, and a run that asks other questions is noticed.
"""

import json
from collections import deque
from collections.abc import Callable
from pathlib import Path

from hf_compress_bpe.errors import UsageError, option

# For each candidate, the stream's length and the sizes of its parts after that merge.
Answer = list[list[int]]

FORMAT_VERSION = 1
_HEADER = json.dumps({"format": "hf-compress-bpe checkpoint", "format_version": FORMAT_VERSION})


class Checkpoint:
    """JSON Lines: a header, then `[question, answer]` for each round. Without a path, inert."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._answers: deque[tuple[str, Answer]] = deque()
        if path and path.exists():
            self._load(path)

    def answer(self, question: str, work_out: Callable[[], Answer]) -> Answer:
        if self._answers:
            asked, answer = self._answers.popleft()
            if asked != question:
                raise UsageError(
                    f"{self._path} is from a run with other text or settings. Repeat that run's "
                    f"options, or start again with {option('overwrite', True)} in place of "
                    f"{option('resume', True)}."
                )
            return answer
        answer = work_out()
        if self._path:
            with self._path.open("a", encoding="ascii") as file:
                header = "" if file.tell() else _HEADER + "\n"
                file.write(header + json.dumps([question, answer]) + "\n")
        return answer

    def _load(self, path: Path) -> None:
        content = path.read_bytes()
        # A kill can leave half a line.
        whole = content[: content.rfind(b"\n") + 1]
        try:
            header, *rounds = map(json.loads, whole.splitlines() or [_HEADER.encode()])
            version = header["format_version"]
            if version == FORMAT_VERSION:
                self._answers.extend((question, answer) for question, answer in rounds)
        except (ValueError, TypeError, KeyError) as error:
            raise UsageError(f"{path} is damaged. Delete it to start again.") from error
        if version != FORMAT_VERSION:
            raise UsageError(f"{path} has format version {version}. Upgrade hf-compress-bpe.")
        with path.open("r+b") as file:
            file.truncate(len(whole))
