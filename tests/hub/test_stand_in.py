"""The real clients get from the stand-in what they get from the Hub."""

import io

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import HfApi, HfFileSystem
from huggingface_hub.errors import HfHubHTTPError

from tests.support.fake_hub import hub_fixture  # noqa: F401
from tests.support.fake_hub_server import DATASET_CARD, rate_limit


@pytest.fixture
def data_set(hub):
    rows = ("en/train-0", "en/train-1", "en/test-0", "tr/deep/a")
    files = {f"{name}.jsonl": f'{{"text": "{name}"}}\n' for name in rows}
    hub.add_dataset("o/n", {"README.md": DATASET_CARD, **files})
    hub.add_dataset("o/n", {"train.txt": "proposed\n"}, revision="refs/pr/1")
    pq.write_table(pa.table({"text": ["converted"]}), table := io.BytesIO())
    hub.add_dataset(
        "o/n", {"en/train/0.parquet": table.getvalue()}, revision="refs/convert/parquet"
    )


@pytest.mark.parametrize(
    ("options", "texts"),
    [
        ({"name": "en", "split": "train"}, ["en/train-0", "en/train-1"]),
        ({"name": "en", "split": "test"}, ["en/test-0"]),
        ({"name": "tr", "split": "train"}, ["tr/deep/a"]),
        ({"revision": "refs/pr/1", "split": "train"}, ["proposed"]),
        ({"revision": "refs/convert/parquet", "split": "train"}, ["converted"]),
    ],
)
def test_datasets_streams_configs_splits_and_revisions(data_set, options, texts):
    rows = datasets.load_dataset("o/n", streaming=True, **options)
    assert [row["text"] for row in rows] == texts


def test_the_file_system_lists_and_reads(data_set):
    files, root = HfFileSystem(), "datasets/o/n"
    path = files.resolve_path(f"hf://{root}@refs/convert/parquet/en/train/0.parquet")
    assert (path.revision, path.path_in_repo) == ("refs/convert/parquet", "en/train/0.parquet")
    assert files.ls(f"{root}/tr", detail=False) == [f"{root}/tr/deep"]
    assert files.find(f"{root}/tr") == [f"{root}/tr/deep/a.jsonl"]
    assert files.glob(f"{root}/**/test-*") == [f"{root}/en/test-0.jsonl"]
    assert files.info(f"{root}@refs/pr/1/train.txt", refresh=True)["size"] == 9
    assert not files.exists(f"{root}/missing/a.txt") and not files.exists(f"{root}@missing")
    with files.open(f"{root}@refs/pr/1/train.txt", cache_type="none") as file:
        file.seek(3)
        assert file.read(4) == b"pose"


def test_the_client_recognises_its_refusals(hub):
    api = HfApi()
    with pytest.raises(HfHubHTTPError, match="402"):
        api.create_repo("me/app", repo_type="space", space_sdk="gradio")
    hub.faults["create"] = [rate_limit(55)]
    with pytest.raises(HfHubHTTPError, match=r"Retry after 55 seconds \(0/1000 requests"):
        api.create_repo("me/model")
