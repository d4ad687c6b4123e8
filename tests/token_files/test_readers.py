"""Our files in Megatron's and datatrove's own readers."""

import pytest

from hf_compress_bpe.encoding import encoder
from hf_compress_bpe.token_files import encode as running
from hf_compress_bpe.token_files import sections, shards
from tests.support.token_files import contents, encode, expected_rows, flat

pytestmark = pytest.mark.torch
pytest.importorskip("torch")
pytest.importorskip("megatron.core")

from datatrove.utils.dataset import DatatroveFolderDataset  # noqa: E402
from megatron.core.datasets.indexed_dataset import IndexedDataset  # noqa: E402

each_width = pytest.mark.parametrize(("name", "width"), [("narrow", 2), ("wide", 4)])


@pytest.fixture(autouse=True)
def many_steps(monkeypatch):
    monkeypatch.setattr(encoder, "MIN_BYTES", 0)
    monkeypatch.setattr(running, "BATCH_BYTES", 9000)
    monkeypatch.setattr(sections, "SECTION_BYTES", 700)
    monkeypatch.setattr(shards, "_CHUNK", 7)


def megatron_rows(folder):
    sets = [IndexedDataset(str(path.with_suffix(""))) for path in sorted(folder.glob("*.idx"))]
    for each in sets:
        assert each.document_indices.tolist() == list(range(len(each) + 1))
    return [[each[row].tolist() for row in range(len(each))] for each in sets]


@each_width
@pytest.mark.parametrize("shard_tokens", [None, 40_000])
def test_megatron(name, width, shard_tokens, documents, real_text, tmp_path, request):
    folder, texts = request.getfixturevalue(name), [*documents, "".join(real_text)[:60_000], "end"]
    for threads in (1, 3):
        options = {"format": "megatron", "shard_tokens": shard_tokens, "threads": threads}
        encode(folder, texts, tmp_path / str(threads), **options)
    found = megatron_rows(tmp_path / "1")
    assert flat(found) == expected_rows(folder, texts)
    assert contents(tmp_path / "1") == contents(tmp_path / "3")
    assert (len(found) > 1 and max(len(flat(rows)) for rows in found) <= 40_000) == bool(
        shard_tokens
    )
    assert sum(path.stat().st_size for path in tmp_path.glob("1/*.bin")) == width * len(
        flat(flat(found))
    )


def test_a_document_that_is_longer_than_a_shard_is_divided(narrow, documents, tmp_path):
    encode(narrow, documents[:40], tmp_path, format="megatron", shard_tokens=300)
    found, expected = megatron_rows(tmp_path), expected_rows(narrow, documents[:40])
    assert flat(flat(found)) == flat(expected)
    assert max(len(flat(rows)) for rows in found) == 300
    assert all(row in flat(found) for row in expected if len(row) <= 300)


@each_width
@pytest.mark.parametrize("threads", [1, 3])
def test_datatrove(name, width, threads, documents, tmp_path, request):
    folder = request.getfixturevalue(name)
    encode(folder, documents, tmp_path, format="datatrove", shard_tokens=20_000, threads=threads)
    # A window of one token leaves nothing out at a file's end.
    options = {"filename_pattern": "*.ds", "token_size": width}
    windows = DatatroveFolderDataset(str(tmp_path), seq_len=0, **options)
    rows = expected_rows(folder, documents)
    assert [windows[at]["input_ids"].item() for at in range(len(windows))] == flat(rows)
    first = DatatroveFolderDataset(str(tmp_path), seq_len=4999, return_positions=True, **options)[0]
    assert first["input_ids"].tolist() == flat(rows)[:5000]
    assert first["positions"].tolist() == flat(map(range, map(len, rows)))[:5000]
    # As nanotron reads it.
    lines = next(tmp_path.glob("*.metadata")).read_text().splitlines()
    assert lines[0].split("|") == [str(folder), str(width)]


def test_datatroves_training_folder_has_no_validation_text(narrow, documents, tmp_path):
    manifest = encode(narrow, documents, tmp_path, format="datatrove", holdout=0.3)
    for name, part in manifest["parts"].items():
        windows = DatatroveFolderDataset(str(tmp_path / name), seq_len=0, filename_pattern="*.ds")
        assert len(windows) == part["tokens"]
    assert not list(tmp_path.glob("*.ds"))
