"""What counts as the same as the release: all that it had is still there, and more may be."""

import inspect
import json
import lzma
import re
import zlib
from functools import cache

import pytest
import zstandard
from zlib_ng import zlib_ng

from tests.release import cases

# The first changes with each release, and the others are sentences for people.
_FREE_TO_CHANGE = {"package_version", "error", "rule"}
_COMPRESSORS = {
    "lzma": lzma.compress,
    "zlib": zlib.compress,
    "zlib-ng": zlib_ng.compress,
    "zstd": zstandard.compress,
}


def compressor_fingerprints():
    data = (cases.DATA / cases.TRAIN).read_bytes()
    return {
        name: [len(compress(data[:size])) for size in (2000, 20_000, len(data))]
        for name, compress in _COMPRESSORS.items()
    }


@cache
def changed_compressors():
    """Another build of a compression library gives other sizes, through no fault of ours."""
    then = cases.expected("environment")["compressors"]
    return {name for name, sizes in compressor_fingerprints().items() if sizes != then[name]}


def differences(old, new, path=""):
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}.{key} is gone"
            elif key not in _FREE_TO_CHANGE:
                yield from differences(value, new[key], f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif not _same_value(old, new, path):
        yield f"{path} was {old!r}, and is {new!r}"


def _same_value(old, new, path):
    if path.endswith(".signature"):
        return _signature_fields(old) <= _signature_fields(new)
    if isinstance(old, bool) or not isinstance(old, int | float):
        return old == new
    if changed_compressors() and re.search("gzip|zstd|lzma", path):
        return new == pytest.approx(old, rel=0.05, abs=0.05)
    return new == pytest.approx(old, rel=1e-7, abs=1e-9)


def _signature_fields(signature):
    # A dotted number is the version of a library.
    return {re.sub(r"\d+(\.\d+){2,}[\w.-]*", "", field) for field in signature.split("|")}


def key_paths(value, path=""):
    if isinstance(value, dict):
        paths = {f"{path}.{key}".removeprefix("."): item for key, item in value.items()}
        return set(paths).union(*(key_paths(item, at) for at, item in paths.items()))
    if isinstance(value, list):
        return set().union(*(key_paths(item, f"{path}[]") for item in value))
    return set()


def flags_in(help_text):
    """Those that start a line, with or without colours and boxes, and not those in sentences."""
    plain = re.sub(r"\x1b\[[\d;]*m", "", help_text)
    starts = re.findall(r"^[ │|*]{0,12}((?:--?[a-z][\w-]*[ ,/]*)+)", plain, re.MULTILINE)
    return set(re.findall(r"--[\w-]+", " ".join(starts)))


def parameters_of(function):
    described = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        entry = {"kind": each.kind.name}
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            entry["position"] = position
        if each.default is not each.empty:
            entry["default"] = json.loads(json.dumps(each.default, default=lambda _: None))
        # No caller can tell what *args and **options are called.
        name = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, each.name)
        described[name] = entry
    return described


def broken_calls(old, new):
    """The ways in which a call written for the parameters `old` would notice `new`."""
    for name, then in old.items():
        now = new.get(name)
        if now is None:
            yield f"{name} is gone"
            continue
        if now["kind"] not in (then["kind"], "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is now {now['kind']}"
        if "position" in then and now.get("position") != then["position"]:
            yield f"{name} has moved"
        # To let a given option win over a preset, its default must become a mark for "not given".
        # The hashes then hold the value that the mark stands for.
        left_to_preset = "preset" in new and now.get("default", ...) is None
        if "default" in then and now.get("default", ...) != then["default"] and not left_to_preset:
            yield f"the default of {name} has changed"
    for name in new.keys() - old.keys() - {"*", "**"}:
        if "default" not in new[name]:
            yield f"{name} is new and required"
