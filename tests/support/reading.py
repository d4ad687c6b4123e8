"""What the tests of reading share."""

import io
import json
import re
import warnings
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import TokenizerWarning, UsageError

_PIECES = [*"ab7 \t\n\n\r,;|\"'\\{}[]:é日😀\ufffd\u2028\x85\x1a", "\r\n", "\n\n", "NA", "text"]


def read(data, warning=None, **options):
    """The documents. There must be a warning that matches `warning`, or else none."""
    texts, messages = with_warnings(lambda: list(Source(data, ReadOptions(**options)).texts()))
    assert any(re.search(warning, each) for each in messages) if warning else not messages, messages
    return texts


def with_warnings(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function()
    return result, [str(each.message) for each in caught if each.category is TokenizerWarning]


def after_reading(data, **options):
    source = Source(data, ReadOptions(**options))
    with_warnings(lambda: list(source.batches()))
    return source


def refused(data, message, **options):
    with pytest.raises(UsageError, match=message):
        read(data, **options)


def jsonl(texts, column="text"):
    return "".join(json.dumps({"id": "x", column: text}) + "\n" for text in texts)


def parquet(table, **options):
    pyarrow.parquet.write_table(pyarrow.table(table), content := io.BytesIO(), **options)
    return content.getvalue()


def random_text(rng, longest=40):
    return "".join(rng.choices(_PIECES, k=rng.randrange(longest)))


@pytest.fixture(name="write")
def write_fixture(tmp_path, monkeypatch):
    """Writes files into a new working folder, and returns the name of the first."""
    monkeypatch.chdir(tmp_path)

    def files(contents):
        for name, content in contents.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return next(iter(contents))

    return files
