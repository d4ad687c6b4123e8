"""Data sets on the Hugging Face Hub, streamed through `datasets`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hf_compress_bpe.corpus.objects import read_object
from hf_compress_bpe.corpus.reading import Part, Reading, refusal
from hf_compress_bpe.errors import UsageError

_ADDRESS = re.compile(
    r"hf://datasets/(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w.-]+))?"
    r"(?:/(?P<files>[^:]*)|:(?P<config>[^:]*)(?::(?P<split>[\w.-]+))?)?"
)


class HubDataset(NamedTuple):
    address: str
    repo: str
    revision: str | None
    files: str | None
    config: str | None
    split: str | None


def parse_hub_address(address: str) -> HubDataset:
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise refusal(
            f"{address} is not a data set's address. Write hf://datasets/OWNER/NAME, and after it "
            ":CONFIG, :CONFIG:SPLIT, ::SPLIT or /FILES if needed."
        )
    fields = match.groupdict()
    return HubDataset(address, fields.pop("repo"), *(value or None for value in fields.values()))


def read_hub_dataset(dataset: HubDataset, reading: Reading) -> Iterator[Part]:
    import datasets

    try:
        stream = datasets.load_dataset(
            dataset.repo,
            name=dataset.config,
            split=dataset.split,
            revision=dataset.revision,
            data_files=dataset.files,
            streaming=True,
        )
        yield from read_object(stream, dataset.address, reading)
    except UsageError:
        raise
    except Exception as error:  # the network, the Hub and each file format have their own
        cause = " ".join(str(error).split()) or type(error).__name__
        raise refusal(
            f"Cannot read {dataset.address}: {cause} (A config and a split are named as in "
            f"hf://datasets/{dataset.repo}:CONFIG:SPLIT. Private data needs `hf auth login`.)"
        ) from error
