"""`study scale`: training size by vocabulary size by family, in and out of domain."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import tokenizers

from hf_compress_bpe.corpus.named import named_sources, one_source
from hf_compress_bpe.counting.held_out import MAX_HELD_OUT_SHARE, hold_out
from hf_compress_bpe.errors import (
    TokenizerWarning,
    UsageError,
    as_list,
    option,
    require_choice,
)
from hf_compress_bpe.jit import announce_compiling
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.options import checked, takes
from hf_compress_bpe.progress import progress
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.studies.families import Family, TrainingFailed
from hf_compress_bpe.studies.journal import Journal, digest, journal_in, key_of
from hf_compress_bpe.studies.options import FAMILIES, ScaleOptions
from hf_compress_bpe.studies.result import StudyResult
from hf_compress_bpe.studies.texts import EvalText, sample_blocks
from hf_compress_bpe.studies.training_size.report import scale_result
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.training.presets import PRESETS

IN_DOMAIN = "in-domain"
# Four for the widest UTF-8, and as much again for a sample's bookkeeping of short documents.
_SAMPLE_BYTES_PER_CHARACTER = 8
# The whole corpus is a point of its own only if it is this much larger than the last one.
_WORTH_A_POINT = 1.5


@takes(ScaleOptions)
def scale(options: ScaleOptions) -> StudyResult:
    """Find where more training text stops paying, by training on growing samples of `data`."""
    amounts, sizes = list(options.characters), options.vocab_sizes
    eval_data, eval_bytes, show = options.eval_data, options.eval_bytes, options.show_progress
    limits = _checked_families(options.families, amounts[0])
    resources = Resources.of(options.threads, options.max_memory)
    source, domains = one_source(options.data, options), options.domains
    sources = {} if domains is None else named_sources(domains, options, "out-of-domain")
    if IN_DOMAIN in sources:
        raise UsageError(f"{IN_DOMAIN} names the held-out text. Give the domain another name.")
    if eval_data is not None:
        sources = {IN_DOMAIN: one_source(eval_data, options), **sources}
    if show:
        announce_compiling()

    inputs = [source, *sources.values()]
    with journal_in(options.output, "scale", inputs, overwrite=options.overwrite) as journal:
        scored = {
            name: sample_blocks(each, eval_bytes, name, show_progress=show)
            for name, each in sources.items()
        }
        wanted = _SAMPLE_BYTES_PER_CHARACTER * amounts[-1] + 5 * eval_bytes + 1_000_000
        room = min(wanted, resources.max_memory // 4)
        blocks = sample_blocks(source, room, "the corpus", show_progress=show)
        if eval_data is None:
            scored = {IN_DOMAIN: _held_out(blocks, eval_bytes), **scored}
        texts = _training_texts(blocks, scored.values(), amounts[-1])
        del blocks
        amounts = _reachable(amounts, sum(map(len, texts)), source.stats.bytes > room)

        to_score = {name: EvalText(each, options.threads) for name, each in scored.items()}
        runs = [(n, name) for n in amounts for name, most in limits.items() if n <= (most or n)]
        total, points = sum(amount for amount, _ in runs), list[Row]()
        with progress("Training", total, " characters", show=show) as advance:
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
            [most] = checked("the families' limits", most, Sequence[int], low=smallest_amount)
        limits[name] = most
    if not limits:
        raise UsageError(f"{option('families')} is empty; name some of {', '.join(FAMILIES)}.")
    return limits


def _held_out(blocks: list[bytes], eval_bytes: int) -> list[bytes]:
    if len(blocks) < 2:
        raise UsageError(
            f"The text is too short to hold any of it out. Pass more, or {option('eval_data')}."
        )
    return hold_out(blocks[:-1], min(eval_bytes, MAX_HELD_OUT_SHARE * sum(map(len, blocks))))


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
            stacklevel=4,
        )
        if not kept or available >= _WORTH_A_POINT * kept[-1]:
            kept.append(available)
    return kept
