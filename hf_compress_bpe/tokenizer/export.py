"""Export to tiktoken's rank file, for tokenizers that it encodes identically."""

import base64
import itertools
import os
import random
import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal, get_args

from hf_compress_bpe.errors import UsageError, import_extra, option, require_choice, rust_errors_as
from hf_compress_bpe.tokenizer.anatomy import Anatomy, require_plain_bpe, steps, unreachable
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET
from hf_compress_bpe.tokenizer.folder import json_bytes
from hf_compress_bpe.tokenizer.loading import load_tokenizer
from hf_compress_bpe.tokenizer.saving import atomic_file, check_output_file
from hf_compress_bpe.tokenizer.splits import GPT2, NONE
from hf_compress_bpe.tokenizer.verify import PROBES

ExportFormat = Literal["tiktoken"]
FORMAT_VERSION = 1

_CHARACTER_KINDS = "aZ7 \n\r\t.'_é\u0301川٣\u00a0😀\x00"


class _Obstacle(Exception):
    """Why tiktoken would give other ids."""


def export(
    tokenizer: Any,
    output: str | os.PathLike[str],
    *,
    format: ExportFormat = "tiktoken",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a tokenizer for tiktoken, or raise UsageError if it would give other ids there.

    Args:
        tokenizer: A result, a tokenizer object, a folder, a `tokenizer.json` or a Hub name.
        output: The rank file. The rest of the encoding goes to this name plus `.json`.
        format: The library to write for.
        overwrite: Replace earlier files.

    Returns:
        That rest: `pat_str`, `special_tokens` and `vocab_size`.
    """
    require_choice("format", format, get_args(ExportFormat))
    rank_file = Path(output).expanduser()
    check_output_file(rank_file, overwrite=overwrite)
    settings_file = settings_path(rank_file)
    check_output_file(settings_file, overwrite=overwrite)
    loaded = load_tokenizer(tokenizer)
    require_plain_bpe(loaded.tokenizer, loaded.name, "exported")
    bpe = Anatomy(loaded.tokenizer)
    try:
        pattern = _pattern(bpe)
        ranks = _ranks(bpe)
        _check_added_tokens(bpe)
        _compare(bpe, pattern, ranks)
    except _Obstacle as obstacle:
        raise UsageError(
            f"tiktoken cannot give the same ids as {loaded.name}: {obstacle}. Nothing was written."
        ) from None
    settings = {
        "format_version": FORMAT_VERSION,
        "pat_str": pattern,
        "special_tokens": bpe.added,
        "vocab_size": len(bpe.vocab),
    }
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())
    with atomic_file(rank_file) as new_ranks, atomic_file(settings_file) as new_settings:
        new_ranks.write_bytes(b"".join(lines))
        new_settings.write_bytes(json_bytes(settings))
    return settings


def settings_path(rank_file: Path) -> Path:
    return rank_file.with_name(rank_file.name + ".json")


def _pattern(bpe: Anatomy) -> str:
    if not bpe.byte_level:
        raise _Obstacle("it merges characters, and tiktoken merges bytes")
    for step in steps(bpe.document["normalizer"]):
        raise _Obstacle(f"it has a normalizer ({step['type']}), and tiktoken has none")
    patterns = []
    pre_tokenizer = list(steps(bpe.document["pre_tokenizer"]))
    for step in pre_tokenizer:
        if step["type"] == "ByteLevel" and step is pre_tokenizer[-1]:
            if step["add_prefix_space"]:
                raise _Obstacle("it adds a space before the text, and tiktoken does not")
            if step.get("use_regex", True):
                patterns.append(GPT2.pattern)
        elif step["type"] == "Split" and "Regex" in step["pattern"] and _keeps_matches(step):
            patterns.append(step["pattern"]["Regex"])
        else:
            raise _Obstacle(f"its {step['type']} step is not the one regex that tiktoken splits by")
    if len(patterns) > 1:
        raise _Obstacle(f"it splits by {len(patterns)} regexes in turn, and tiktoken by one")
    if patterns and re.search(r"\{[\d,]+\}\+", patterns[0]):
        raise _Obstacle("`{m,n}+` in its regex repeats in tokenizers but is possessive in tiktoken")
    return patterns[0] if patterns else NONE.pattern


def _keeps_matches(split: dict[str, Any]) -> bool:
    return split["behavior"] == "Isolated" or (split["behavior"] == "Removed" and split["invert"])


def _ranks(bpe: Anatomy) -> dict[bytes, int]:
    """tiktoken joins any neighbours that spell a token, lowest id first; the merges must agree."""
    if bpe.model.get("dropout"):
        raise _Obstacle("it uses dropout, and tiktoken does not")
    tokens = sorted(filter(bpe.is_ordinary, bpe.vocab), key=bpe.vocab.__getitem__)
    if missing := set(ALPHABET).difference(tokens):
        raise _Obstacle(f"{len(missing)} of the 256 bytes have no ordinary token")
    made = [left + right for left, right in bpe.merges]
    if clash := next((token for token in made if token in bpe.added), None):
        raise _Obstacle(f"{clash!r} is both an added token and the result of a merge")
    if any(bpe.vocab[first] > bpe.vocab[second] for first, second in itertools.pairwise(made)):
        raise _Obstacle(
            "its ids do not rise in merge order, and tiktoken merges by id "
            f"(train with {option('id_order', 'merge')})"
        )
    if max(Counter(bpe.merges).values(), default=1) > 1:
        raise _Obstacle("it lists a merge twice")
    if not _lists_every_join(bpe, tokens) and (stranded := unreachable(bpe.tokenizer, tokens)):
        raise _Obstacle(
            f"its merges never build {len(stranded):,} of its tokens, such as "
            f"{stranded[0]!r}, and tiktoken would use them"
        )
    return {bpe.bytes_of(token): bpe.vocab[token] for token in tokens}


def _lists_every_join(bpe: Anatomy, tokens: list[str]) -> bool:
    """True of tokenizers converted from tiktoken, which follow its rule by construction."""
    if not bpe.model.get("ignore_merges"):
        return False
    known, merges = set(tokens), set(bpe.merges)
    return all(
        (token[:cut], token[cut:]) in merges
        for token in tokens
        for cut in range(1, len(token))
        if token[:cut] in known and token[cut:] in known
    )


def _check_added_tokens(bpe: Anatomy) -> None:
    for token in bpe.document["added_tokens"]:
        for flag in ("lstrip", "rstrip", "single_word"):
            if token[flag]:
                raise _Obstacle(f"{token['content']!r} sets {flag}, which tiktoken lacks")
    for first, second in itertools.pairwise(sorted(bpe.added)):
        if second.startswith(first):
            raise _Obstacle(
                f"the added token {second!r} starts with {first!r}, and tiktoken may match either"
            )


def _compare(bpe: Anatomy, pattern: str, ranks: dict[bytes, int]) -> None:
    """The two libraries use different regex engines, so only running both shows that they agree."""
    tiktoken = import_extra("tiktoken", "Checking the export")
    texts = _probe_texts(bpe, ranks)
    with rust_errors_as(lambda e: _Obstacle(f"tiktoken cannot run its regex ({e})"), ValueError):
        encoding = tiktoken.Encoding(
            "export", pat_str=pattern, mergeable_ranks=ranks, special_tokens=bpe.added
        )
        found = [encoding.encode(text, allowed_special="all") for text in texts]
    bpe.tokenizer.encode_special_tokens = False
    expected = bpe.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    for text, ids, wanted in zip(texts, found, expected, strict=True):
        if ids != wanted.ids:
            dropped = encoding.decode_bytes(ids) != text.encode()
            raise _Obstacle(
                f"its regex does not match all of {text[:40]!r}, and tiktoken drops the rest"
                if dropped
                else f"the two encode {text[:40]!r} differently"
            )


def _probe_texts(bpe: Anatomy, ranks: dict[bytes, int]) -> list[str]:
    """Every short mix of character kinds, and runs of the tokenizer's own tokens."""
    mixes = ["".join(mix) for mix in itertools.product(_CHARACTER_KINDS, repeat=3)]
    tokens = [*ranks, *(token.encode() for token in bpe.added)]
    random.Random(0).shuffle(tokens)
    runs = [
        b"".join(tokens[at : at + 8]).decode(errors="ignore") for at in range(0, len(tokens), 8)
    ]
    return [*PROBES, *mixes, *runs]
