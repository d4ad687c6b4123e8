"""The process's standard streams, which may be closed, full or short of characters."""

import codecs
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hf_compress_bpe.progress import ForgivingStream

_STDERR = 2
_HANDLER = "hf-compress-bpe"
_STAND_INS = {"│": "|", "←": "<", "×": "x", "²": "^2", "†": "*"}


@contextmanager
def standard_streams() -> Iterator[None]:
    """For the whole of a process: the streams are not put back."""
    # The next file to be opened would take a closed stream's number, and get what is sent there.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        pass
    os.close(descriptor)
    codecs.register_error(_HANDLER, _stand_in)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=_HANDLER)
    sys.stderr = ForgivingStream(sys.stderr)
    try:
        yield
    finally:
        # Python flushes on exit, where text that could not be written would fail once more.
        sys.stdout = ForgivingStream(sys.stdout)
        sys.stdout.flush()


def _stand_in(error: Any) -> tuple[str, int]:
    text = error.object[error.start : error.end].translate(str.maketrans(_STAND_INS))
    return text.encode("ascii", "backslashreplace").decode(), error.end
