"""`hf://` inputs, through the real `datasets` and `HfFileSystem` and a stand-in Hub."""

import bz2
import gzip
import io
import zipfile

import pytest

from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.loading import load_tokenizer
from tests.support.fake_hub import hub_fixture  # noqa: F401
from tests.support.fake_hub_server import DATASET_CARD, rate_limit
from tests.support.reading import jsonl, parquet, read, write_fixture  # noqa: F401

BOOK = "One line\r\n\r\n  and the next\n\nend"


@pytest.fixture
def data_set(hub):
    names = ("en/train-0", "en/train-1", "en/test-0", "tr/deep/a")
    hub.add_dataset(
        "o/n",
        {"README.md": DATASET_CARD, **{f"{n}.jsonl": jsonl([n.replace("/", " ")]) for n in names}},
    )
    hub.add_dataset("o/n", {"new/a.jsonl": jsonl(["proposed"])}, revision="refs/pr/1")
    converted = {"en/train/0.parquet": parquet({"text": ["converted"]})}
    hub.add_dataset("o/n", converted, revision="refs/convert/parquet")


@pytest.mark.parametrize(
    ("ending", "texts"),
    [
        ("", ["en train-0", "en train-1"]),
        ("/", ["en train-0", "en train-1"]),
        (":tr", ["tr deep a"]),
        ("::test", ["en test-0"]),
        ("@main:en:test", ["en test-0"]),
        ("/en/train-*", ["en train-0", "en train-1"]),
        ("/en/test-0.jsonl", ["en test-0"]),
        ("/tr", ["tr deep a"]),
        ("@main/tr/deep/", ["tr deep a"]),
        ("@refs/pr/1", ["proposed"]),
        ("@refs/pr/1/new", ["proposed"]),
        ("@refs%2Fpr%2F1/**/a.jsonl", ["proposed"]),
        ("@refs/convert/parquet", ["converted"]),
        ("@refs/convert/parquet/en/train/*.parquet", ["converted"]),
    ],
)
def test_addresses(data_set, ending, texts):
    assert read(f"hf://datasets/o/n{ending}") == texts


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("x", "Cannot read hf://datasets/o/nx: .*hf auth login"),
        (":de", "'en', 'tr'.*:CONFIG:SPLIT"),
        ("::dev", "train.*test"),
        ("/typo", "No file matches"),
        ("@typo/en", "o/n@typo/en"),
    ],
)
def test_a_wrong_address_is_one_message(data_set, ending, message):
    with pytest.raises(UsageError, match=message):
        read(f"hf://datasets/o/n{ending}")


def test_the_split_is_said(data_set):
    source = Source("hf://datasets/o/n")
    list(source.parts())
    assert list(source.log.read) == [("jsonl", "text", "train")]
    assert source.log.passed_over == {"splits named 'test'": 1}
    assert read("hf://datasets/o/n/en") == ["en train-0", "en train-1"]


@pytest.mark.parametrize("documents", ["file", "paragraph", "line"])
def test_text_files_give_the_local_result(hub, write, documents):
    files = {"d/a.txt": "\ufeff" + BOOK, "d/b.txt.gz": gzip.compress(BOOK.upper().encode())}
    write(files)
    hub.add_dataset("o/n", {**files, "d/.hidden": "x"})
    local = read("d", documents=documents)
    assert "".join(local) == BOOK + BOOK.upper()
    for ending in ("", "/d", "/d/*.txt*"):
        assert read(f"hf://datasets/o/n{ending}", documents=documents) == local


def test_cells_of_files_are_not_retyped(hub):
    hub.add_dataset("o/n", {"a.csv": "id;text\n1;007\n2;NA\n", "b.jsonl": jsonl(["2020-01-01"])})
    assert read("hf://datasets/o/n/*") == ["007", "NA", "2020-01-01"]


def test_datasets_unpacks_what_our_readers_do_not(hub):
    for name, member, content in (("o/a", "a.jsonl", jsonl("ab")), ("o/b", "b.txt", "a\nb\n")):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(member, content)
        hub.add_dataset(name, {"all.zip": packed.getvalue()})
    assert read("hf://datasets/o/a/*.zip") == ["a", "b"]
    assert read("hf://datasets/o/b") == ["a\n", "b\n"]


@pytest.mark.parametrize(
    ("reader", "name"),
    [(read, "hf://datasets/o/n"), (read, "hf://datasets/o/n/en"), (load_tokenizer, "o/tokenizer")],
)
def test_a_rate_limit_is_named(hub, data_set, monkeypatch, reader, name):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.add_repo("o/tokenizer", {"tokenizer.json": b"{}"})
    hub.faults.update({route: [rate_limit(240)] * 99 for route in ("info", "tree", "resolve")})
    with pytest.raises(UsageError, match="resets in 240 seconds") as refused:
        reader(name)
    assert "connection" not in str(refused.value)


def test_a_split_is_read_as_its_files_are(hub):
    third = bz2.compress(jsonl("abc").encode())
    hub.add_dataset("o/damaged", {"train.jsonl.bz2": third + b"\xaa" + third[1:] + third})
    with pytest.raises(UsageError, match="damaged"):
        read("hf://datasets/o/damaged")
    hub.add_dataset("o/commas", {"train.csv": "text\nHello, big world\nNA\n"})
    assert read("hf://datasets/o/commas") == ["Hello, big world", "NA"]
    hub.add_dataset("o/quotes", {"train.tsv": 'text\tn\n"I went.\t1\nso\t0\nit ended."\t1\n'})
    assert read("hf://datasets/o/quotes", "as rows") == ['"I went.', "so", 'it ended."']


@pytest.mark.parametrize(
    ("name", "content", "setting"),
    [
        ("a.csv", "so good,5\n", "column_names: [text, stars]"),
        ("a.csv", "text:stars\nso good:5\n", "sep: ':'"),
        ("a.json", '{"old": [{"text": "so bad"}], "new": [{"text": "so good"}]}', "field: new"),
    ],
)
def test_the_settings_of_a_card_count(hub, name, content, setting):
    card = f"---\nconfigs:\n- config_name: default\n  data_files: {name}\n  {setting}\n---\n"
    hub.add_dataset("o/n", {"README.md": card, name: content})
    assert read("hf://datasets/o/n") == ["so good"]
