"""Whether count shards suit the run that reads them."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hf_compress_bpe.counting.options import PRIVACY
from hf_compress_bpe.counting.sources import Shards
from hf_compress_bpe.errors import TokenizerWarning, UsageError, option
from hf_compress_bpe.tokenizer.special_tokens import IMPLIED_TOKEN

# Under these splits and any digits, the words are so alike that one's can stand in for another's.
_AKIN = {"gpt4", "gpt4-marks", "gpt4-joiners"}


def check_shards(shards: Shards, wanted: Mapping[str, Any], *, exactly: bool) -> None:
    """Shards that are added into another must match `exactly`, or its header would be untrue."""
    inexact = []
    for path, header in shards.headers.items():
        counted = header["counting"]
        differing = {name for name, value in counted.items() if wanted.get(name) != value}
        # The sample makes up for a rule that the shard was counted without.
        differing -= {"min_documents"} if counted.get("skip_secrets") else set(vars(PRIVACY))
        markers = set(counted["special_tokens"]) ^ set(wanted["special_tokens"])
        if all(map(IMPLIED_TOKEN.fullmatch, markers)):
            differing.discard("special_tokens")
        close = {"damp", "skip_secrets"}
        if {counted["split"], wanted["split"]} <= _AKIN:
            close |= {"split", "digits"}
        if differing and "digits" not in wanted:
            raise UsageError(
                f"{path} is a count shard, but this run counts with the tokenizer's own split. "
                "Pass the text itself."
            )
        for name in sorted(differing if exactly else differing - close):
            options = [name, "eos_token"] if name == "special_tokens" else [name]
            raise UsageError(
                f"{path} was counted with {name}={counted[name]!r}, but this run has "
                f"{name}={wanted[name]!r}. Give every count and the train the same "
                f"{' and '.join(map(option, options))}."
            )
        inexact += [(path, sorted(differing))] if differing else []
    for path, names in inexact[:1]:
        warnings.warn(
            f"{path} was counted with another {' and '.join(map(option, names))} than this run "
            "has, so the tokenizer will be close to what the text would give, but not the same. "
            "For that, count with this run's preset and options.",
            TokenizerWarning,
            stacklevel=2,
        )
    _check_parts(shards, may_lack=exactly)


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


def _check_parts(shards: Shards, *, may_lack: bool) -> None:
    parts = [header["part"] for header in shards.headers.values() if header.get("part")]
    for total in {total for _, total in parts}:
        if missing := sorted(set(range(total)) - {rank for rank, of in parts if of == total}):
            fault = (
                f"{len(missing)} of a job's {total} shards are missing, first that of task "
                f"{missing[0]}. Run the job again to complete it."
            )
            if not may_lack:
                raise UsageError(f"{fault} To train on these alone, first add them up with count.")
            warnings.warn(fault, TokenizerWarning, stacklevel=2)
