"""`study scale`: training size by vocabulary size by family, in and out of domain."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from os import PathLike
from typing import Any

import tokenizers

from hf_compress_bpe.corpus.source import ReadOptions, Source
from hf_compress_bpe.errors import TokenizerWarning, UsageError, require_choice
from hf_compress_bpe.jit import announce_compiling
from hf_compress_bpe.measures.checks import as_list
from hf_compress_bpe.measures.encoders import load_encoder
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.progress import progress
from hf_compress_bpe.studies.families import FAMILIES, Family, TrainingFailed
from hf_compress_bpe.studies.grid import checked_axis
from hf_compress_bpe.studies.journal import Journal, digest, journal_in, key_of
from hf_compress_bpe.studies.result import Row, StudyResult
from hf_compress_bpe.studies.scale_report import scale_result
from hf_compress_bpe.studies.texts import (
    DEFAULT_EVAL_BYTES,
    MAX_EVAL_BYTES,
    EvalText,
    named_sources,
    sample_blocks,
)
from hf_compress_bpe.training.settings import MAX_VOCAB_SIZE, require_int

IN_DOMAIN = "in-domain"
_MIN_VOCAB_SIZE = 257
_MAX_HELD_OUT_SHARE = 0.2
# Four for the widest UTF-8, and as much again for a sample's bookkeeping of short documents.
_SAMPLE_BYTES_PER_CHARACTER = 8
# The whole corpus is a point of its own only if it is this much larger than the last one.
_WORTH_A_POINT = 1.5


def scale(
    data: Any,
    *,
    output: str | PathLike[str] | None = None,
    characters: Iterable[int] = (10**3, 10**4, 10**5, 10**6, 10**7, 10**8),
    vocab_sizes: Iterable[int] = (16_000, 64_000),
    families: Iterable[str] | Mapping[str, int | None] = FAMILIES,
    eval_data: Any = None,
    domains: Any = None,
    eval_bytes: int = DEFAULT_EVAL_BYTES,
    text_column: str | None = None,
    documents: str = "file",
    on_error: str = "stop",
    overwrite: bool = False,
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> StudyResult:
    """Train each family on growing samples of `data`, and score it on text it has not seen.

    That text is `eval_data`, or else held out of `data`, and each of `domains`, a mapping from
    name to data. `families` may map a family to the most characters to train it on.

    >>> result = scale("corpus/", domains={"code": "src/"}, output="scale-study")
    >>> result.findings["enough_text"][0]["training_characters"]
    """
    amounts = checked_axis("characters", characters, 1)
    sizes = checked_axis("vocab_sizes", vocab_sizes, _MIN_VOCAB_SIZE, MAX_VOCAB_SIZE)
    limits = _checked_families(families, amounts[0])
    require_int("eval_bytes", eval_bytes, 1, MAX_EVAL_BYTES)
    resources = Resources.of(threads, max_memory)
    options = ReadOptions(text_column, documents, on_error)
    source, sources = Source(data, options), named_sources(domains, options, "out-of-domain")
    if IN_DOMAIN in sources:
        raise UsageError(f"{IN_DOMAIN} names the held-out text. Give the domain another name.")
    if eval_data is not None:
        sources = {IN_DOMAIN: Source(eval_data, options), **sources}
    if show_progress:
        announce_compiling()

    with journal_in(output, "scale", overwrite=overwrite) as journal:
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

        grid = _Grid(journal, {name: EvalText(each) for name, each in scored.items()}, threads)
        runs = [(n, name) for n in amounts for name, most in limits.items() if n <= (most or n)]
        total = sum(amount for amount, _ in runs)
        with progress("Training", total, " characters", show=show_progress) as advance:
            for amount, name in runs:
                grid.add(name, list(_first_characters(texts, amount)), sizes, resources)
                advance(amount)
        if not grid.rows:
            raise UsageError(f"No tokenizer could be trained: {grid.failures[0]['error']}")
        rows = sorted(grid.rows, key=lambda row: list(limits).index(row["family"]))
        return journal.publish(scale_result(rows, grid.failures))


class _Grid:
    def __init__(self, journal: Journal, scored: dict[str, EvalText], threads: int | None) -> None:
        self._journal, self._scored, self._threads = journal, scored, threads
        self.rows: list[Row] = []
        self.failures: list[Row] = []

    def add(self, name: str, texts: list[str], sizes: Sequence[int], resources: Resources) -> None:
        family = Family(name, texts, sizes, resources)
        causes = (digest(map(str.encode, texts)), tokenizers.__version__, resources.max_memory)
        amount = sum(map(len, texts))
        measured: dict[tuple[str, str], Row] = {}
        for size in sizes:
            point = {"family": name, "requested_vocab_size": size, "training_characters": amount}
            keys = {data: key_of(point, causes, text.digest) for data, text in self._scored.items()}
            if missing := [data for data, key in keys.items() if key not in self._journal]:
                try:
                    tokenizer = family.at(size)
                except TrainingFailed as failure:
                    self.failures.append({**point, "error": str(failure)})
                    continue
                # Too little text gives the same tokenizer at every size.
                identity, encoder = key_of(tokenizer.to_str()), load_encoder(tokenizer)
                for data in missing:
                    if (identity, data) not in measured:
                        measured[identity, data] = self._scored[data].score(encoder, self._threads)
                    self._journal[keys[data]] = measured[identity, data]
            self.rows += [
                {**point, "data": data, "in_domain": data == IN_DOMAIN, **self._journal[key]}
                for data, key in keys.items()
            ]


def _checked_families(families: Any, smallest_amount: int) -> dict[str, int | None]:
    given = families.items() if isinstance(families, Mapping) else as_list(families)
    limits: dict[str, int | None] = {}
    for item in given:
        name, most = item if isinstance(item, tuple) else (item, None)
        require_choice("Each family", name, FAMILIES)
        label = "the families' limits"
        limits[name] = None if most is None else checked_axis(label, most, smallest_amount)[0]
    if not limits:
        raise UsageError(f"families is empty; name some of {', '.join(FAMILIES)}.")
    return limits


def _held_out(blocks: list[bytes], eval_bytes: int) -> list[bytes]:
    if len(blocks) < 2:
        raise UsageError(
            "The text is too short to hold any of it out. Pass more text, or --eval-data."
        )
    wanted = min(eval_bytes, _MAX_HELD_OUT_SHARE * sum(map(len, blocks)))
    short = sum(total < wanted for total in accumulate(map(len, blocks)))
    return blocks[: min(short + 1, len(blocks) - 1)]


def _training_texts(blocks: list[bytes], scored: Iterable[list[bytes]], most: int) -> list[str]:
    taken = {block for each in scored for block in each}
    texts = list(_first_characters((b.decode() for b in blocks if b not in taken), most))
    if not texts:
        raise UsageError(
            "All of the training text is also in the text to score on. Give --eval-data and "
            "--domain other text, or leave them out."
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
        fix = " Raise --max-memory to hold more." if sampled else ""
        warnings.warn(
            f"There are {available:,} characters to train on, so the study stops short of "
            f"{amounts[len(kept)]:,}.{fix}",
            TokenizerWarning,
            stacklevel=3,
        )
        if not kept or available >= _WORTH_A_POINT * kept[-1]:
            kept.append(available)
    return kept
