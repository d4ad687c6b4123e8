"""Any tokenizers by any data sets."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.source import ReadOptions, Source
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, require_choice
from hf_compress_bpe.measures.checks import (
    DEFAULT_ALPHA,
    DEFAULT_ORDERS,
    as_list,
    checked_alpha,
    checked_count,
    checked_orders,
)
from hf_compress_bpe.measures.encoders import Encoder, load_encoder
from hf_compress_bpe.measures.load_metric import METRICS
from hf_compress_bpe.measures.parity import check_aligned, checked_reference, gini
from hf_compress_bpe.measures.reading import text_batches
from hf_compress_bpe.measures.sample import ratio
from hf_compress_bpe.measures.scoring import CorpusScorer, Settings
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, parse_size
from hf_compress_bpe.progress import progress, say

EXCERPT_CHARACTERS = 400
_DEFAULT_METRICS = tuple(name for name in METRICS if name != "language_parity")
# A forecast from the start of a corpus must be this far over the budget to be believed.
_FORECAST_MARGIN = 1.25

Row = dict[str, Any]


class Measurement(NamedTuple):
    rows: list[Row]
    encoders: dict[str, Encoder]
    excerpts: dict[str, str]  # how each data set begins


def measure(
    tokenizers: Any,
    data: Any,
    *,
    metrics: str | Iterable[str] | None = None,
    alpha: float = DEFAULT_ALPHA,
    orders: Iterable[int] = DEFAULT_ORDERS,
    reference_language: str | None = None,
    text_column: str | None = None,
    documents: str = "file",
    on_error: str = "stop",
    threads: int | None = None,
    max_memory: str | int = DEFAULT_MAX_MEMORY,
    show_progress: bool = True,
) -> list[Row]:
    """Score each tokenizer on each data set, and return a row for each pair.

    `tokenizers` is one tokenizer, a list, or `{name: tokenizer}`; the first is the baseline.
    `data` is anything that `train` reads, or `{name: data}`. Bytes per token, unigram entropy and
    utilization are always measured; `metrics="basic"` asks for nothing more. With
    `reference_language`, the data sets are taken as translations of each other.

    >>> rows = measure(["gpt2", "my-tokenizer"], {"news": "news.jsonl"})
    >>> rows[1]["bytes_per_token"], rows[1]["bytes_per_token_difference"]["low"]
    """
    return run_measurement(
        tokenizers,
        data,
        settings_of(metrics, alpha, orders, threads),
        ReadOptions(text_column=text_column, documents=documents, on_error=on_error),
        reference_language=reference_language,
        max_memory=max_memory,
        show_progress=show_progress,
    ).rows


def settings_of(metrics: Any, alpha: Any, orders: Any, threads: int | None) -> Settings:
    names = _DEFAULT_METRICS if metrics is None else as_list(metrics)
    for name in names:
        if name == "language_parity":
            raise UsageError("For language_parity, name a data set with --reference-language.")
        require_choice("Each metric", name, ("basic", *_DEFAULT_METRICS))
    return Settings(
        conditional="conditional_entropy" in names,
        compression="compression_ratio" in names,
        reconstruction="reconstruction_error" in names,
        alpha=checked_alpha(alpha),
        orders=checked_orders(orders),
        threads=None if threads is None else checked_count("threads", threads),
    )


def run_measurement(
    tokenizers: Any,
    data: Any,
    settings: Settings,
    options: ReadOptions,
    *,
    reference_language: str | None,
    max_memory: str | int,
    show_progress: bool,
) -> Measurement:
    budget = parse_size(max_memory)
    sources = {name: Source(corpus, options) for name, corpus in _named_data(data).items()}
    if reference_language is not None:
        checked_reference(sources, reference_language)
    result = Measurement([], _named_encoders(tokenizers), {})
    for name, source in sources.items():
        scorer = CorpusScorer(list(result.encoders.values()), settings)
        with progress(f"Measuring {name}", source.size_hint, "B", show=show_progress) as advance:
            for batch in text_batches(source.parts()):
                if name not in result.excerpts:
                    result.excerpts[name] = "\n".join(batch.texts[:20])[:EXCERPT_CHARACTERS]
                scorer.add(batch)
                advance(sum(batch.sizes))
                _check_memory(name, scorer, source.size_hint, budget)
            result.rows.extend(_rows(name, list(result.encoders), scorer))
        if show_progress:
            _report_faults(name, source)
    if reference_language is not None:
        _add_parity(result.rows, reference_language)
    return result


def _named_data(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping):
        if not data:
            raise UsageError("data is empty; pass at least one data set.")
        return {str(name): corpus for name, corpus in data.items()}
    return {os.fspath(data) if isinstance(data, str | os.PathLike) else "data": data}


def _named_encoders(tokenizers: Any) -> dict[str, Encoder]:
    if isinstance(tokenizers, Mapping):
        named = {str(name): load_encoder(spec) for name, spec in tokenizers.items()}
    else:
        named = {}
        for spec in tokenizers if type(tokenizers) in (list, tuple) else [tokenizers]:
            encoder = load_encoder(spec)
            suffix = f" #{len(named) + 1}" if encoder.name in named else ""
            named[encoder.name + suffix] = encoder
    if not named:
        raise UsageError("tokenizers is empty; pass at least one.")
    return named


def _check_memory(name: str, scorer: CorpusScorer, size_hint: int | None, budget: int) -> None:
    needed = scorer.memory_needed()
    forecast = max(needed, scorer.memory_needed(scale=(size_hint or 0) / scorer.bytes))
    if needed > budget or forecast > budget * _FORECAST_MARGIN:
        raise UsageError(
            f"Conditional entropy holds every token of {name}, which takes "
            f"{'about' if size_hint else 'at least'} {human_bytes(forecast)}; max_memory is "
            f"{human_bytes(budget)}. Raise --max-memory, pass less text or fewer tokenizers, "
            "or leave that metric out, as with --metrics basic."
        )


def _rows(data: str, tokenizers: list[str], scorer: CorpusScorer) -> list[Row]:
    differences = [None, *({"baseline": tokenizers[0], **each} for each in scorer.differences())]
    return [
        {"tokenizer": name, "data": data, **scores, "bytes_per_token_difference": difference}
        for name, scores, difference in zip(tokenizers, scorer.scores(), differences, strict=True)
    ]


def _report_faults(name: str, source: Source) -> None:
    faults = {
        "empty rows left out": source.stats.empty_rows,
        "bad rows or files skipped": source.stats.skipped,
        "characters replaced": source.stats.replaced,
    }
    if found := [f"{count:,} {what}" for what, count in faults.items() if count]:
        say(f"{name}: {', '.join(found)}.")


def _add_parity(rows: list[Row], reference: str) -> None:
    check_aligned({row["data"]: row["documents"] for row in rows})
    for row in rows:
        tokens = {r["data"]: r["tokens"] for r in rows if r["tokenizer"] == row["tokenizer"]}
        row["reference_language"] = reference
        row["language_parity"] = ratio(row["tokens"], tokens[reference])
        row["parity_gini"] = gini(list(tokens.values()))
