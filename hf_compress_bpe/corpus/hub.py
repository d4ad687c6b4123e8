"""Data sets on the Hub: `datasets` finds a split, whose files are read as local ones."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from numbers import Number
from typing import Any, NamedTuple
from urllib.parse import unquote

from hf_compress_bpe.corpus.account import HIDDEN
from hf_compress_bpe.corpus.columns import named_column
from hf_compress_bpe.corpus.formats import FORMATS, File, suffix_of
from hf_compress_bpe.corpus.objects import InMemory, training_split
from hf_compress_bpe.corpus.reading import Reading, refusal
from hf_compress_bpe.errors import TokenizerWarning, UsageError
from hf_compress_bpe.hub_replies import rate_limit

_ADDRESS = re.compile(
    r"hf://datasets/(?P<repo>\w[\w.-]*/\w[\w.-]*)"
    r"(?:@(?P<revision>refs/convert/[\w.-]+|refs/pr/\d+|[^/:]+))?"
    r"(?:/(?P<files>.*)|:(?P<config>[^:]*)(?::(?P<split>[\w.-]+))?)?"
)
# Only `datasets` opens these.
_CONTAINERS = {"arrow", "zip", "tar", "tgz", "lz4", "xml", "h5", "hdf5"}
_NOT_PARSING = {"name", "version", "description", "data_dir", "data_files", "features", "sep"}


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
    repo, revision, *rest = (value or None for value in match.groups())
    return HubDataset(address, str(repo), revision and unquote(revision), *rest)


@contextmanager
def explaining_hub_errors(dataset: HubDataset) -> Iterator[None]:
    try:
        yield
    except (UsageError, TokenizerWarning):
        raise
    except Exception as error:  # the network, the Hub and each file format have their own
        if limit := rate_limit(error):
            raise refusal(f"Cannot read {dataset.address}: {limit}") from error
        cause = " ".join(str(error).split()) or type(error).__name__
        raise refusal(
            f"Cannot read {dataset.address}: {cause} (A config and a split are named as in "
            f"hf://datasets/{dataset.repo}:CONFIG:SPLIT. Private data needs `hf auth login`.)"
        ) from error


def hub_inputs(
    dataset: HubDataset, reading: Reading, as_folder: Callable[[list[File]], list[File]]
) -> Sequence[File | InMemory]:
    reading.account.hub_sources.add(f"hf://datasets/{dataset.repo}")
    files = _files_at(dataset.address, reading) if dataset.files else []
    paths = (file.path for file in files if suffix_of(file.path) in _CONTAINERS)
    packed = [str(parse_hub_address(path).files) for path in paths]
    if packed or not files:
        return _split_of(dataset, packed, reading)
    return files if files[0].path == dataset.address else as_folder(files)


def _files_at(address: str, reading: Reading) -> list[File]:
    """A file, a folder or a glob, without hidden entries."""
    from huggingface_hub import HfFileSystem

    hub = HfFileSystem(skip_instance_cache=True)
    matches: Any = hub.glob(address.rstrip("/"), detail=True)
    sizes: dict[str, int] = {}
    for match, details in matches.items():
        inside: Any = (
            {match: details} if details["type"] == "file" else hub.find(match, detail=True)
        )
        sizes |= {path: each["size"] for path, each in inside.items()}
    named = address.removeprefix("hf://")
    shown = {path: size for path, size in sizes.items() if path == named or "/." not in path}
    reading.account.passed_over[HIDDEN] += len(sizes) - len(shown)
    if not shown:
        raise refusal(f"No file matches {address}.")
    return [
        File(f"hf://{path}", FORMATS.get(suffix_of(path), "text"), size)
        for path, size in sorted(shown.items())
    ]


def _split_of(dataset: HubDataset, files: list[str], reading: Reading) -> Sequence[File | InMemory]:
    import datasets

    where = {"name": dataset.config, "revision": dataset.revision, "data_files": files or None}
    stream = datasets.load_dataset(dataset.repo, split=dataset.split, streaming=True, **where)
    if (split := dataset.split) is None:
        split = training_split(list(map(str, stream)), dataset.address, reading)
        stream = stream[split]
    kind = stream.info.builder_name
    if kind in ("text", "json", "csv"):
        # `datasets` drops line ends, retypes cells, and can end early in a damaged archive.
        lines = {"keep_linebreaks": True} if kind == "text" else {}
        builder = datasets.load_dataset_builder(dataset.repo, **lines, **where)
        paths = builder.config.data_files[split]
        if _CONTAINERS.isdisjoint(map(suffix_of, paths)):
            if kind == "text":
                return [File(path, kind, None, split=split) for path in paths]
            if not _sets_how_to_parse(builder.config):
                column = None if reading.options.text_column else _only_typed_text(stream)
                formats = {path: FORMATS.get(suffix_of(path), kind) for path in paths}
                return [File(*each, None, split=split, column=column) for each in formats.items()]
        stream = builder.as_streaming_dataset(split)
    return [InMemory(stream, dataset.address, split)]


def _sets_how_to_parse(config: Any) -> bool:
    """Whether the data set's card has settings, such as `field`, that only `datasets` follows."""
    usual = vars(type(config)())
    changed = {name for name, value in vars(config).items() if value != usual.get(name)}
    return bool(changed - _NOT_PARSING) or getattr(config, "sep", ",") not in (",", "\t")


def _only_typed_text(stream: Any) -> str | None:
    """Our readers know neither the types that a card declares, nor those guessed for CSV."""
    try:
        row = next(iter(stream))
    except Exception:  # Our reader will find the fault too, and say where it is.
        return None
    texts = [name for name, cell in row.items() if not isinstance(cell, Number | date)]
    is_plain = len(texts) == 1 < len(row) and isinstance(row[texts[0]], str | None)
    return texts[0] if is_plain and named_column(row, None) is None else None
