"""`study scale`: training size by vocabulary size by family, in and out of domain."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from os import PathLike
from typing import Any

import tokenizers

from hf_compress_bpe.corpus.named import named_sources, one_source
from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.errors import (
    TokenizerWarning,
    UsageError,
    as_list,
    option,
    require_choice,
    require_int,
    require_ints,
)
from hf_compress_bpe.jit import announce_compiling
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.progress import forgiving_stderr, progress
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies import defaults
from hf_compress_bpe.studies.defaults import FAMILIES, FamilyName
from hf_compress_bpe.studies.journal import Journal, digest, journal_in, key_of
from hf_compress_bpe.studies.result import StudyResult
from hf_compress_bpe.studies.texts import MAX_EVAL_BYTES, EvalText, sample_blocks
from hf_compress_bpe.studies.training_size.families import Family, TrainingFailed
from hf_compress_bpe.studies.training_size.report import scale_result
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.training.presets import PRESETS
from hf_compress_bpe.training.settings import MAX_VOCAB_SIZE

IN_DOMAIN = "in-domain"
# The bytes, and our end and padding tokens.
_MIN_VOCAB_SIZE = 258
_MAX_HELD_OUT_SHARE = 0.2
# Four for the widest UTF-8, and as much again for a sample's bookkeeping of short documents.
_SAMPLE_BYTES_PER_CHARACTER = 8
# The whole corpus is a point of its own only if it is this much larger than the last one.
_WORTH_A_POINT = 1.5


def scale(
    data: Any,
    *,
    output: str | PathLike[str] | None = None,
    characters: Iterable[float] = defaults.SCALE_CHARACTERS,
    vocab_sizes: Iterable[float] = defaults.SCALE_VOCAB_SIZES,
    families: Iterable[FamilyName] | Mapping[FamilyName, int | None] = FAMILIES,
    eval_data: Any = None,
    domains: Any = None,
    eval_bytes: int = defaults.EVAL_BYTES,
    text_column: str | None = None,
    documents: Documents = ReadOptions.documents,
    on_error: OnError = ReadOptions.on_error,
    overwrite: bool = False,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> StudyResult:
    """Find where more training text stops paying, by training on growing samples of `data`.

    Args:
        data: Any text that `train` reads.
        output: A folder for `results.csv` and `report.html`. A stopped study continues from it.
        characters: The amounts of text to train on.
        vocab_sizes: The sizes to train at each amount.
        families: What to train. A mapping gives the most characters to train each family on.
        eval_data: In-domain text to score on. The default is held out of `data`.
        domains: Out-of-domain text to score on, as `{name: data}`.
        eval_bytes: How much of each text to score on.
        overwrite: Start again instead of continuing.
        text_column, documents, on_error, threads, max_memory, show_progress: As for `train`.
    """
    amounts = require_ints("characters", characters)
    sizes = require_ints("vocab_sizes", vocab_sizes, _MIN_VOCAB_SIZE, MAX_VOCAB_SIZE)
    limits = _checked_families(families, amounts[0])
    require_int("eval_bytes", eval_bytes, 1, MAX_EVAL_BYTES)
    resources = Resources.of(threads, max_memory)
    options = ReadOptions(
        text_column=text_column, documents=documents, on_error=on_error, max_memory=max_memory
    )
    source = one_source(data, options)
    sources = {} if domains is None else named_sources(domains, options, "out-of-domain")
    if IN_DOMAIN in sources:
        raise UsageError(f"{IN_DOMAIN} names the held-out text. Give the domain another name.")
    if eval_data is not None:
        sources = {IN_DOMAIN: one_source(eval_data, options), **sources}
    if show_progress:
        announce_compiling()

    inputs = [source, *sources.values()]
    with forgiving_stderr(), journal_in(output, "scale", inputs, overwrite=overwrite) as journal:
        scored = {
            name: sample_blocks(each, eval_bytes, name, show_progress=show_progress)
            for name, each in sources.items()
        }
        wanted = _SAMPLE_BYTES_PER_CHARACTER * amounts[-1] + 5 * eval_bytes + 1_000_000
        room = min(wanted, resources.max_memory // 4)
        blocks = sample_blocks(source, room, "the corpus", show_progress=show_progress)
        if eval_data is None:
            scored = {IN_DOMAIN: _held_out(blocks, eval_bytes), **scored}
        texts = _training_texts(blocks, scored.values(), amounts[-1])
        del blocks
        amounts = _reachable(amounts, sum(map(len, texts)), source.stats.bytes > room)

        to_score = {name: EvalText(each, threads) for name, each in scored.items()}
        runs = [(n, name) for n in amounts for name, most in limits.items() if n <= (most or n)]
        total, points = sum(amount for amount, _ in runs), list[Row]()
        with progress("Training", total, " characters", show=show_progress) as advance:
            for amount, name in runs:
                family = Family(name, list(_first_characters(texts, amount)), sizes, resources)
                points += _points(journal, to_score, family, sizes)
                advance(amount)
        failures = [point for point in points if "error" in point]
        rows = [p for name in limits for p in points if p["family"] == name and "error" not in p]
        if not rows:
            raise UsageError(f"No tokenizer could be trained: {failures[0]['error']}")
        return journal.publish(scale_result(rows, failures))


def _points(
    journal: Journal, scored: dict[str, EvalText], family: Family, sizes: Sequence[int]
) -> Iterator[Row]:
    """A row for each size and text, or for a size that cannot be trained, one with `error`."""
    texts, budget = family.texts, family.resources.max_memory
    causes = (digest(map(str.encode, texts)), tokenizers.__version__, budget, PRESETS["standard"])
    amount = sum(map(len, texts))
    measured: dict[tuple[str, str], Row] = {}
    for size in sizes:
        point = {"family": family.name, "requested_vocab_size": size, "training_characters": amount}
        keys = {data: key_of(point, causes, text.digest) for data, text in scored.items()}
        if missing := [data for data, key in keys.items() if key not in journal]:
            try:
                tokenizer = family.at(size)
            except TrainingFailed as failure:
                yield {**point, "error": str(failure)}
                continue
            # Too little text gives the same tokenizer at every size.
            identity, encoder = key_of(tokenizer.to_str()), load_encoder(tokenizer)
            for data in missing:
                if (identity, data) not in measured:
                    measured[identity, data] = scored[data].score(encoder)
                journal[keys[data]] = measured[identity, data]
        for data, key in keys.items():
            yield {**point, "data": data, "in_domain": data == IN_DOMAIN, **journal[key]}


def _checked_families(families: Any, smallest_amount: int) -> dict[str, int | None]:
    given = families.items() if isinstance(families, Mapping) else as_list(families)
    limits: dict[str, int | None] = {}
    for item in given:
        name, most = item if isinstance(item, tuple) else (item, None)
        require_choice("Each family", name, FAMILIES)
        if most is not None:
            (most, *_) = require_ints("families", most, smallest_amount, each="A family's limit")
        limits[name] = most
    if not limits:
        raise UsageError(f"{option('families')} is empty; name some of {', '.join(FAMILIES)}.")
    return limits


def _held_out(blocks: list[bytes], eval_bytes: int) -> list[bytes]:
    if len(blocks) < 2:
        raise UsageError(
            f"The text is too short to hold any of it out. Pass more, or {option('eval_data')}."
        )
    wanted = min(eval_bytes, _MAX_HELD_OUT_SHARE * sum(map(len, blocks)))
    short = sum(total < wanted for total in accumulate(map(len, blocks)))
    return blocks[: min(short + 1, len(blocks) - 1)]


def _training_texts(blocks: list[bytes], scored: Iterable[list[bytes]], most: int) -> list[str]:
    taken = {block for each in scored for block in each}
    texts = list(_first_characters((b.decode() for b in blocks if b not in taken), most))
    if not texts:
        raise UsageError(
            "All of the training text is also in the text to score on. Give "
            f"{option('eval_data')} and {option('domains')} other text, or leave them out."
        )
    return texts


def _first_characters(texts: Iterable[str], amount: int) -> Iterator[str]:
    for text in texts:
        if amount <= 0:
            return
        yield text[:amount]
        amount -= len(text)


def _reachable(amounts: list[int], available: int, sampled: bool) -> list[int]:
    kept = [amount for amount in amounts if amount <= available]
    if len(kept) < len(amounts):
        fix = f" Raise {option('max_memory')} to hold more." if sampled else ""
        warnings.warn(
            f"There are {available:,} characters to train on, so the study stops short of "
            f"{amounts[len(kept)]:,}.{fix}",
            TokenizerWarning,
            stacklevel=3,
        )
        if not kept or available >= _WORTH_A_POINT * kept[-1]:
            kept.append(available)
    return kept
