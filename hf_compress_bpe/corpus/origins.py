"""The data sets on the Hub that a `datasets` object came from, as far as it shows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_STREAMED = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)")
_CACHED = re.compile(r"([\w.-]+?)___([\w.-]+)[/\\][^/\\]+[/\\]\d+\.\d+\.\d+[/\\]")
# These lead from a column, a stream and its steps, or a stored data set to its files.
_LINKS = ("source", "_ex_iterable", "ex_iterable", "ex_iterables", "kwargs", "args", "cache_files")


def hub_origins(data: Any) -> set[str]:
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
