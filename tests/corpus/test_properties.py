import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_compress_bpe.corpus.source import Source
from tests.support.fuzz_readers import CHECKS, run


@pytest.mark.parametrize("check", CHECKS)
def test_readers_match_their_references(check, tmp_path):
    for seed in range(300):
        run(check, seed, tmp_path)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_a_file_and_a_string_give_the_same_bytes(tmp_path_factory, text):
    text = f"> {text}"  # so that it starts with no byte-order mark or other signature
    path = tmp_path_factory.getbasetemp() / "same.txt"
    path.write_bytes(text.encode())
    assert list(Source(path).parts()) == list(Source(iter([text])).parts())
