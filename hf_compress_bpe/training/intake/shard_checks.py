"""Whether count shards suit the run that reads them."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import TokenizerWarning, UsageError, option
from hf_compress_bpe.training.intake.sources import Shards
from hf_compress_bpe.training.special_tokens import IMPLIED_TOKEN

# Under these splits and any digits, the words are so alike that one's can stand in for another's.
_AKIN = {"gpt4", "gpt4-marks"}


def check_shards(
    shards: Shards, wanted: Mapping[str, Any], preset: str | None, *, exactly: bool
) -> None:
    """Shards that are added into another must match `exactly`, or its header would be untrue."""
    inexact = []
    for path, header in shards.headers.items():
        counted = header["counting"]
        differing = [name for name, value in counted.items() if wanted.get(name) != value]
        if not exactly:
            markers = set(counted["special_tokens"]) ^ set(wanted["special_tokens"])
            if all(map(IMPLIED_TOKEN.fullmatch, markers)):
                differing = [name for name in differing if name != "special_tokens"]
            akin = preset and {counted["split"], wanted["split"]} <= _AKIN
            if akin and differing and "special_tokens" not in differing:
                inexact.append((path, differing))
                continue
        if differing and "digits" not in wanted:
            raise UsageError(
                f"{path} is a count shard, but this run counts with the tokenizer's own split. "
                "Pass the text itself."
            )
        for name in differing:
            options = [name, "eos_token"] if name == "special_tokens" else [name]
            raise UsageError(
                f"{path} was counted with {name}={counted[name]!r}, but this run has "
                f"{name}={wanted[name]!r}. Give count and train the same "
                f"{' and '.join(map(option, options))}. If it had a preset, pass that here too."
            )
    for path, differing in inexact[:1]:
        warnings.warn(
            f"{path} was counted with another {' and '.join(map(option, differing))} than this run "
            "has, so the tokenizer will be close to what the text would give, but not the same. "
            f"For that, count with {option('preset', preset)} and this run's other options.",
            TokenizerWarning,
            stacklevel=2,
        )
    _warn_of_missing_parts(shards)


def refuse_counted_markers(
    path: Path, header: Mapping[str, Any], wanted: Mapping[str, Any], sample: Iterable[bytes]
) -> None:
    """A token that an option adds need not be known to `count`, unless the text holds it."""
    if unknown := set(wanted["special_tokens"]) - set(header["counting"]["special_tokens"]):
        found = (IMPLIED_TOKEN.findall(block.decode()) for block in sample if b"<|" in block)
        for marker in sorted(unknown.intersection(set().union(*found))):
            raise UsageError(
                f"The text of {path} holds {marker}, which was counted as words. "
                f"Count again, and give it with {option('special_tokens')}."
            )


def _warn_of_missing_parts(shards: Shards) -> None:
    parts = [header["part"] for header in shards.headers.values() if header.get("part")]
    for total in {total for _, total in parts}:
        if missing := sorted(set(range(total)) - {rank for rank, of in parts if of == total}):
            warnings.warn(
                f"{len(missing)} of a job's {total} shards are missing, first that of task "
                f"{missing[0]}. Run the job again to complete it.",
                TokenizerWarning,
                stacklevel=2,
            )
