"""What the tests of reading share."""

import json
import re
import warnings
from pathlib import Path

import pytest

from hf_compress_bpe.corpus.options import ReadOptions
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import TokenizerWarning, UsageError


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


def left_out(data):
    source = Source(data)
    list(source.parts())
    return source.account.passed_over


def refused(data, message, **options):
    with pytest.raises(UsageError, match=message):
        read(data, **options)


def advised_glob(data):
    _, messages = with_warnings(lambda: list(Source(data).parts()))
    return re.search(r"such as '(.*)'", messages[0])[1]


def jsonl(texts, column="text"):
    return "".join(json.dumps({"id": "x", column: text}) + "\n" for text in texts)


@pytest.fixture(name="write")
def write_fixture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def files(contents):
        for name, content in contents.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    return files
