"""Data sets on the Hub: `datasets` finds a split, whose files are read as local ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from hf_compress_bpe.corpus.formats import ROW_FORMATS, File, format_of, suffix_of
from hf_compress_bpe.corpus.log import HIDDEN, ReadLog
from hf_compress_bpe.corpus.objects import InMemory, training_split
from hf_compress_bpe.corpus.reading import refusal
from hf_compress_bpe.errors import TokenizerWarning, UsageError, rate_limit

_ADDRESS = re.compile(
    r"hf://datasets/(?P<repo>\w[\w.-]*/\w[\w.-]*)"
    r"(?:@(?P<revision>refs/convert/[\w.-]+|refs/pr/\d+|[^/:]+))?"
    r"(?:/(?P<files>.*)|:(?P<config>[^:]*)(?::(?P<split>[\w.-]+))?)?"
)
# Only `datasets` opens these.
_CONTAINERS = {"arrow", "zip", "tar", "tgz", "lz4", "xml", "h5", "hdf5"}
_NOT_PARSING = {"name", "version", "description", "data_dir", "data_files", "features", "sep"}
_STREAMED = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)")
_CACHED = re.compile(r"([\w.-]+?)___([\w.-]+)[/\\][^/\\]+[/\\]\d+\.\d+\.\d+[/\\]")
# These lead from a column, a stream and its steps, or a stored data set to its files.
_LINKS = ("source", "_ex_iterable", "ex_iterable", "ex_iterables", "kwargs", "args", "cache_files")


class HubDataset(NamedTuple):
    name: str  # the whole address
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
def explaining_hub_errors(address: str) -> Iterator[None]:
    try:
        yield
    except (UsageError, TokenizerWarning):
        raise
    except Exception as error:  # the network, the Hub and each file format have their own
        if limit := rate_limit(error):
            raise refusal(f"Cannot read {address}: {limit}") from error
        cause = " ".join(str(error).split()) or type(error).__name__
        raise refusal(
            f"Cannot read {address}: {cause} (A config and a split are named as in "
            "hf://datasets/OWNER/NAME:CONFIG:SPLIT. Private data needs `hf auth login`.)"
        ) from error


def hub_inputs(dataset: HubDataset, log: ReadLog) -> Sequence[File | InMemory]:
    log.hub_sources.add(f"hf://datasets/{dataset.repo}")
    files = _files_at(dataset.name, log) if dataset.files else []
    paths = (file.path for file in files if suffix_of(file.path) in _CONTAINERS)
    packed = [str(parse_hub_address(path).files) for path in paths]
    return files if files and not packed else _split_of(dataset, packed, log)


def _files_at(address: str, log: ReadLog) -> list[File]:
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
    log.passed_over[HIDDEN] += len(sizes) - len(shown)
    if not shown:
        raise refusal(f"No file matches {address}.")
    return [File(f"hf://{path}", format_of(path), size) for path, size in sorted(shown.items())]


def _split_of(dataset: HubDataset, files: list[str], log: ReadLog) -> Sequence[File | InMemory]:
    import datasets

    where = {"name": dataset.config, "revision": dataset.revision, "data_files": files or None}
    stream = datasets.load_dataset(dataset.repo, split=dataset.split, streaming=True, **where)
    if (split := dataset.split) is None:
        split = training_split(list(map(str, stream)), dataset.name, log)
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
                formats = (ROW_FORMATS.get(suffix_of(path), kind) for path in paths)
                return [File(*each, None, split=split) for each in zip(paths, formats, strict=True)]
        stream = builder.as_streaming_dataset(split)
    return [InMemory(stream, dataset.name, split)]


def _sets_how_to_parse(config: Any) -> bool:
    """Whether the data set's card has settings, such as `field`, that only `datasets` follows."""
    usual = vars(type(config)())
    changed = {name for name, value in vars(config).items() if value != usual.get(name)}
    return bool(changed - _NOT_PARSING) or getattr(config, "sep", ",") not in (",", "\t")


def hub_origins(data: Any) -> set[str]:
    """The data sets on the Hub that a `datasets` object came from, as far as it shows."""
    parts = list(_parts_of(data)) if _is_of_datasets(data) else []
    files = "\n".join(part for part in parts if isinstance(part, str))
    repos, cached = set(_STREAMED.findall(files)), set(_CACHED.findall(files))
    for owner, name in cached:
        repos |= _downloaded(owner, name) or {f"{owner}/{name}"}
    if not repos:  # One that is kept in memory, or was saved, knows only its name.
        for name in {part.info.dataset_name for part in parts if hasattr(part, "info")} - {None}:
            repos |= _downloaded("*", name)
    return {f"hf://datasets/{repo}" for repo in repos}


def _is_of_datasets(value: Any) -> bool:
    return any(kind.__module__.startswith("datasets.") for kind in type(value).__mro__)


def _parts_of(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _parts_of(each)
    elif isinstance(value, str):
        yield value
    elif _is_of_datasets(value):
        yield value
        yield from _parts_of([getattr(value, link, None) for link in _LINKS])


def _downloaded(owner: str, name: str) -> set[str]:
    """`datasets` knows TinyStories as tiny_stories. The Hub's cache has the true name."""
    from datasets.naming import camelcase_to_snakecase
    from huggingface_hub import constants

    folders = Path(constants.HF_HUB_CACHE).glob(f"datasets--{owner}--*")
    repos = (folder.name.split("--")[1:] for folder in folders)
    return {"/".join(repo) for repo in repos if camelcase_to_snakecase(repo[-1]) == name}
