"""Export to tiktoken's rank file, for tokenizers that it encodes identically."""

import base64
import hashlib
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import import_extra, option, rust_errors_as
from hf_compress_bpe.exporting.probes import Obstacle, probe_texts, require_plain_pipeline
from hf_compress_bpe.tokenizer.anatomy import Anatomy, missing_joins, steps, unreachable
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.tokenizer.folder import json_bytes
from hf_compress_bpe.tokenizer.saving import atomic_file
from hf_compress_bpe.tokenizer.splits import ALPHABET, GPT2, NONE

FORMAT_VERSION = 1


def tiktoken_parts(bpe: Anatomy) -> tuple[str, dict[bytes, int]]:
    """The regex and the ranks with which tiktoken gives the same ids. Raises Obstacle if none."""
    require_plain_pipeline(bpe, "tiktoken")
    pattern = _pattern(bpe)
    ranks = _ranks(bpe)
    _check_added_tokens(bpe)
    _compare(bpe, pattern, ranks)
    return pattern, ranks


def write_tiktoken(bpe: Anatomy, rank_file: Path) -> dict[str, Any]:
    pattern, ranks = tiktoken_parts(bpe)
    # tiktoken splits each line at white space, so an empty token is written as bare padding.
    lines = (b"%s %d\n" % (base64.b64encode(token) or b"=", rank) for token, rank in ranks.items())
    content = b"".join(lines)
    settings = {
        "format_version": FORMAT_VERSION,
        "pat_str": pattern,
        "special_tokens": bpe.added,
        "vocab_size": len(bpe.vocab),
        # tiktoken caches a file by its path, and reads it again only if given another hash.
        "sha256": hashlib.sha256(content).hexdigest(),
    }
    with atomic_file(rank_file) as new_ranks, atomic_file(settings_path(rank_file)) as new_settings:
        new_ranks.write_bytes(content)
        new_settings.write_bytes(json_bytes(settings))
    return settings


def settings_path(rank_file: Path) -> Path:
    return rank_file.with_name(rank_file.name + ".json")


def _pattern(bpe: Anatomy) -> str:
    patterns = []
    pre_tokenizer = list(steps(bpe.document["pre_tokenizer"]))
    for step in pre_tokenizer:
        if step["type"] == "ByteLevel" and step is pre_tokenizer[-1]:
            if step["add_prefix_space"]:
                raise Obstacle("it adds a space before the text, and tiktoken does not")
            if step.get("use_regex", True):
                patterns.append(GPT2.pattern)
        elif step["type"] == "Split" and "Regex" in step["pattern"] and _keeps_matches(step):
            patterns.append(step["pattern"]["Regex"])
        else:
            raise Obstacle(f"its {step['type']} step is not the one regex that tiktoken splits by")
    if len(patterns) > 1:
        raise Obstacle(f"it splits by {len(patterns)} regexes in turn, and tiktoken by one")
    if patterns and re.search(r"\{[\d,]+\}\+", patterns[0]):
        raise Obstacle("`{m,n}+` in its regex repeats in tokenizers but is possessive in tiktoken")
    return patterns[0] if patterns else NONE.pattern


def _keeps_matches(split: dict[str, Any]) -> bool:
    return split["behavior"] == "Isolated" or (split["behavior"] == "Removed" and split["invert"])


def _ranks(bpe: Anatomy) -> dict[bytes, int]:
    """tiktoken joins any neighbours that spell a token, lowest id first; the merges must agree."""
    tokens = sorted(filter(bpe.is_ordinary, bpe.vocab), key=bpe.vocab.__getitem__)
    if missing := set(ALPHABET).difference(tokens):
        raise Obstacle(f"{len(missing)} of the 256 bytes have no ordinary token")
    made = [left + right for left, right in bpe.merges]
    if clash := next((token for token in made if token in bpe.added), None):
        raise Obstacle(f"{clash!r} is both an added token and the result of a merge")
    if any(bpe.vocab[first] > bpe.vocab[second] for first, second in itertools.pairwise(made)):
        raise Obstacle(
            "its ids do not rise in merge order, and tiktoken merges by id "
            f"(train with {option('id_order', 'merge')})"
        )
    if max(Counter(bpe.merges).values(), default=1) > 1:
        raise Obstacle("it lists a merge twice")
    # tiktoken takes a word that is a token whole, so with that rule a token needs no merge.
    if bpe.model.get("ignore_merges"):
        stranded = list(map("".join, missing_joins(bpe.tokenizer, tokens)))
    else:
        # Neither library ever gives an empty token, such as Whisper has.
        stranded = unreachable(bpe.tokenizer, filter(None, tokens))
    if stranded:
        raise Obstacle(
            f"its merges never build {len(stranded):,} of its tokens, such as "
            f"{stranded[0]!r}, and tiktoken would use them"
        )
    return {bpe.bytes_of(token): bpe.vocab[token] for token in tokens}


def _check_added_tokens(bpe: Anatomy) -> None:
    for first, second in itertools.pairwise(sorted(bpe.added)):
        if second.startswith(first):
            raise Obstacle(
                f"the added token {second!r} starts with {first!r}, and tiktoken may match either"
            )


def _compare(bpe: Anatomy, pattern: str, ranks: dict[bytes, int]) -> None:
    """The two libraries use different regex engines, so only running both shows that they agree."""
    tiktoken = import_extra("tiktoken", "Checking the export")
    texts = probe_texts([*ranks, *(token.encode() for token in bpe.added)])
    with rust_errors_as(lambda e: Obstacle(f"tiktoken cannot run its regex ({e})"), ValueError):
        encoding = tiktoken.Encoding(
            "export", pat_str=pattern, mergeable_ranks=ranks, special_tokens=bpe.added
        )
        found = [encoding.encode(text, allowed_special="all") for text in texts]
    bpe.tokenizer.encode_special_tokens = False
    for text, ids, wanted in zip(texts, found, ids_of(bpe.tokenizer, texts), strict=True):
        if ids != wanted:
            dropped = encoding.decode_bytes(ids) != text.encode()
            raise Obstacle(
                f"its regex does not match all of {text[:40]!r}, and tiktoken drops the rest"
                if dropped
                else f"the two encode {text[:40]!r} differently"
            )
