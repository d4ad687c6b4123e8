"""`study pretrained`: existing tokenizers across domains, languages and formats."""

import os
from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.source import ReadOptions
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.measures.checks import checked_count
from hf_compress_bpe.measures.encoders import Encoder, load_encoder
from hf_compress_bpe.measures.parity import check_aligned, checked_reference, gini
from hf_compress_bpe.measures.sample import ratio
from hf_compress_bpe.progress import progress
from hf_compress_bpe.studies.journal import Journal, digest, journal_in, key_of
from hf_compress_bpe.studies.pretrained_report import pretrained_result
from hf_compress_bpe.studies.records import CSV, load_records, renderings
from hf_compress_bpe.studies.result import Row, StudyResult
from hf_compress_bpe.studies.texts import (
    DEFAULT_EVAL_BYTES,
    MAX_EVAL_BYTES,
    EvalText,
    named_sources,
    sample_blocks,
)

STANDARD = {
    "gpt2": "openai-community/gpt2@main",
    "p50k": "tiktoken:p50k_base",
    "cl100k": "tiktoken:cl100k_base",
    "o200k": "tiktoken:o200k_base",
    "XLM-R": "FacebookAI/xlm-roberta-base@main",
}
_PROBE_BYTES = 20_000


class _Text(NamedTuple):
    kind: str
    name: str
    content: EvalText


def pretrained(
    tokenizers: Any = (),
    *,
    output: str | PathLike[str] | None = None,
    data: Any = None,
    languages: Mapping[str, Any] | None = None,
    reference_language: str | None = None,
    records: Any = None,
    standard: bool = True,
    eval_bytes: int = DEFAULT_EVAL_BYTES,
    text_column: str | None = None,
    documents: str = "file",
    on_error: str = "stop",
    overwrite: bool = False,
    threads: int | None = None,
    show_progress: bool = True,
) -> StudyResult:
    """Score gpt2, p50k, cl100k, o200k and XLM-R, unless `standard` is off, and `tokenizers`.

    `data` maps each domain to its text, and `languages` each language to the same texts
    translated. `records` is a table to write in three formats; a made-up one is the default.

    >>> result = pretrained({"ours": "my-tokenizer"}, data={"code": "src/"})
    >>> result.findings["failures"]
    []
    """
    specs = _named_specs(tokenizers, standard)
    checked_count("eval_bytes", eval_bytes, most=MAX_EVAL_BYTES)
    if threads is not None:
        checked_count("threads", threads)
    options = ReadOptions(text_column, documents, on_error)
    domains = named_sources(data, options, "data")
    translations = named_sources(languages, options, "language")
    if translations or reference_language is not None:
        reference_language = checked_reference(translations, reference_language)
    table = load_records(records)

    with journal_in(output, "pretrained", overwrite=overwrite) as journal:
        texts = []
        for name, source in domains.items():
            blocks = sample_blocks(source, eval_bytes, name, show_progress=show_progress)
            texts.append(_Text("domain", name, EvalText(blocks)))
        aligned = {name: list(map(str.encode, s.texts())) for name, s in translations.items()}
        check_aligned({name: len(each) for name, each in aligned.items()})
        texts += [_Text("language", name, EvalText(each)) for name, each in aligned.items()]
        texts += [_Text("format", name, EvalText([t])) for name, t in renderings(table).items()]

        rows: list[Row] = []
        failures: list[Row] = []
        with progress("Measuring", len(specs), " tokenizers", show=show_progress) as advance:
            for name, spec in specs.items():
                try:
                    scored = _rows(name, load_encoder(spec), texts, journal, threads)
                except UsageError as error:
                    failures.append({"tokenizer": name, "error": str(error)})
                else:
                    rows += _with_ratios(scored, reference_language, len(table))
                advance(1)
        if not rows:
            causes = "".join(f"\n{each['tokenizer']}: {each['error']}" for each in failures)
            raise UsageError(f"No tokenizer could be measured.{causes}")
        return journal.publish(pretrained_result(rows, failures, len(table), records is None))


def _named_specs(tokenizers: Any, standard: bool) -> dict[str, Any]:
    """One of the user's takes the place of a standard one of the same name."""
    if isinstance(tokenizers, Mapping):
        own = {str(name): spec for name, spec in tokenizers.items()}
    else:
        listed = tokenizers if type(tokenizers) in (list, tuple) else [tokenizers]
        own = {
            os.fspath(spec) if isinstance(spec, str | PathLike) else f"tokenizer {number}": spec
            for number, spec in enumerate(listed, 1)
        }
    if not (own or standard):
        raise UsageError(
            "There is nothing to measure. Name a tokenizer, or keep the standard ones."
        )
    return {**STANDARD, **own} if standard else own


def _rows(
    name: str, encoder: Encoder, texts: list[_Text], journal: Journal, threads: int | None
) -> list[Row]:
    # What stands behind a name can change, so a tokenizer is known by its tokens and its behaviour.
    vocabulary = digest(encoder.token_bytes(index) or b"" for index in range(encoder.vocab_size))
    rows = []
    for kind, data, text in texts:
        probe = encoder.encode([b"".join(text.documents)[:_PROBE_BYTES].decode(errors="ignore")])
        key = key_of(encoder.name, vocabulary, probe, encoder.decode(probe), text.digest)
        if key not in journal:
            journal[key] = text.score(encoder, threads)
        rows.append({"tokenizer": name, "kind": kind, "data": data, **journal[key]})
    return rows


def _with_ratios(rows: list[Row], reference_language: str | None, records: int) -> list[Row]:
    """`rows` are one tokenizer's."""
    tokens = {(row["kind"], row["data"]): row["tokens"] for row in rows}
    by_language = [row["tokens"] for row in rows if row["kind"] == "language"]
    for row in rows:
        if row["kind"] == "language":
            row["reference_language"] = reference_language
            row["language_parity"] = ratio(row["tokens"], tokens["language", reference_language])
            row["parity_gini"] = gini(by_language)
        elif row["kind"] == "format":
            row["tokens_per_record"] = row["tokens"] / records
            row["tokens_against_csv"] = ratio(row["tokens"], tokens["format", CSV])
    return rows
