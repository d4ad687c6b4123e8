"""`study pretrained`: existing tokenizers across domains, languages and formats."""

import os
from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

from hf_compress_bpe.comparing.summary import cell, entropy_table, undersampled_note
from hf_compress_bpe.comparing.verdict import marked
from hf_compress_bpe.corpus.named import named_sources
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import progress
from hf_compress_bpe.report.page import Alert, Section
from hf_compress_bpe.report.plots import Plot, bar_plot
from hf_compress_bpe.report.tables import Table, distinct, grouped, number, table
from hf_compress_bpe.scores.parity import add_parity, check_aligned, checked_reference
from hf_compress_bpe.scores.stats import Row, ratio
from hf_compress_bpe.studies.journal import Journal, digest, journal_in, key_of
from hf_compress_bpe.studies.options import PretrainedOptions
from hf_compress_bpe.studies.records import CSV, load_records, renderings
from hf_compress_bpe.studies.result import (
    BYTES_PER_TOKEN,
    UTILIZATION,
    Headline,
    Measure,
    StudyResult,
    losses,
)
from hf_compress_bpe.studies.texts import EvalText, sample_blocks
from hf_compress_bpe.tokenizer.encoders import Encoder, load_encoder

STANDARD = {
    "gpt2": "openai-community/gpt2@main",
    "p50k": "tiktoken:p50k_base",
    "cl100k": "tiktoken:cl100k_base",
    "o200k": "tiktoken:o200k_base",
    "XLM-R": "FacebookAI/xlm-roberta-base@main",
}
_PROBE_BYTES = 20_000
# For each kind of text. The first is also a table.
_MEASURES = {
    "domain": [BYTES_PER_TOKEN, UTILIZATION],
    "language": [
        Measure("language_parity", "Tokens for the same text", "relative to {reference_language}"),
        Measure("tokens_per_character", "Tokens per character", "above 1, characters are divided"),
    ],
    "format": [
        Measure("tokens_per_record", "Tokens per record", "for the same table"),
        Measure("tokens_against_csv", "Tokens against CSV", "relative to CSV"),
    ],
}

# By kind and name.
_Texts = dict[tuple[str, str], EvalText]


@takes(PretrainedOptions)
def pretrained(options: PretrainedOptions) -> StudyResult:
    """Compare existing tokenizers across domains, languages and formats.

    `records` can also be a list of dicts.
    """
    specs, show = _named_specs(options.tokenizers, options.standard), options.show_progress
    languages, reference = options.languages, options.reference_language
    domains = {} if options.data is None else named_sources(options.data, options, "data")
    names = list(languages) if isinstance(languages, Mapping) else []
    translations = {} if languages is None else named_sources(languages, options, "language", names)
    if translations or reference is not None:
        reference = checked_reference(translations, reference)
    records = load_records(options.records)

    inputs = [*domains.values(), *translations.values()]
    inputs += [Source(options.records)] if isinstance(options.records, str | PathLike) else []
    with journal_in(options, "pretrained", inputs) as journal:
        texts: _Texts = {}
        for name, source in domains.items():
            blocks = sample_blocks(source, options.eval_bytes, name, show_progress=show)
            texts["domain", name] = EvalText(blocks, options.threads)
        for name, source in translations.items():
            documents = list(map(str.encode, source.texts()))
            texts["language", name] = EvalText(documents, options.threads)
            if show:
                source.report(name)
        check_aligned({name: len(texts["language", name].documents) for name in translations})
        for name, text in renderings(records).items():
            texts["format", name] = EvalText([text], options.threads)

        rows: list[Row] = []
        failures: list[Row] = []
        with progress("Measuring", len(specs), " tokenizers", show=show) as advance:
            for name, spec in specs.items():
                try:
                    scored = _rows(name, load_encoder(spec), texts, journal)
                except UsageError as error:
                    failures.append({"tokenizer": name, "error": str(error)})
                else:
                    rows += _with_ratios(scored, reference, len(records))
                advance(1)
        if not rows:
            causes = "".join(f"\n{each['tokenizer']}: {each['error']}" for each in failures)
            raise UsageError(f"No tokenizer could be measured.{causes}")
        noun = "made-up orders" if options.records is None else "records"
        return journal.publish(_result(rows, failures, f"{len(records):,} {noun}"))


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


def _rows(name: str, encoder: Encoder, texts: _Texts, journal: Journal) -> list[Row]:
    # What stands behind a name can change, so a tokenizer is known by its tokens and its behaviour.
    vocabulary = digest(encoder.token_bytes(index) or b"" for index in range(encoder.vocab_size))
    rows = []
    for (kind, data), text in texts.items():
        probe = encoder.encode([b"".join(text.documents)[:_PROBE_BYTES].decode(errors="ignore")])
        key = key_of(encoder.name, vocabulary, probe, encoder.decode(probe), text.digest)
        if key not in journal:
            journal[key] = text.score(encoder)
        rows.append({"tokenizer": name, "kind": kind, "data": data, **journal[key]})
    return rows


def _with_ratios(rows: list[Row], reference_language: str | None, records: int) -> list[Row]:
    """`rows` are one tokenizer's."""
    formats = {row["data"]: row for row in rows if row["kind"] == "format"}
    for row in formats.values():
        row["tokens_per_record"] = row["tokens"] / records
        row["tokens_against_csv"] = ratio(row["tokens"], formats[CSV]["tokens"])
    if reference_language is not None:
        add_parity({r["data"]: r for r in rows if r["kind"] == "language"}, reference_language)
    return rows


def _result(rows: list[Row], failures: list[Row], records: str) -> StudyResult:
    headline: Headline = [Alert(f"{f['tokenizer']} is left out. {f['error']}") for f in failures]
    for (kind,), here in grouped(rows, "kind").items():
        measure = _MEASURES[kind][0]
        unit = measure.unit.format(**here[0]) + (f" of {records}" if kind == "format" else "")
        headline += [f"{measure.title} ({unit}):", _table(kind, here, measure)]
    lossy = losses(rows, "tokenizer")
    headline += lossy.values()
    findings = {"lossy_tokenizers": list(lossy), "failures": failures}
    return StudyResult(rows, findings, "Pretrained tokenizers", headline, partial(_sections, rows))


def _by_tokenizer(rows: list[Row]) -> dict[str, list[Row]]:
    return {marked(name, each): each for (name,), each in grouped(rows, "tokenizer").items()}


def _table(kind: str, rows: list[Row], measure: Measure) -> Table:
    columns = _by_tokenizer(rows)
    body = [
        [data, *(number(value, ".2f") for value in measure.of(here))]
        for (data,), here in grouped(rows, "data").items()
    ]
    if kind == "language":
        body.append(["Gini", *(number(each[0]["parity_gini"], ".2f") for each in columns.values())])
    return Table([kind, *columns], body)


def _sections(rows: list[Row]) -> list[Section]:
    sections = [
        Section(f"{kind.title()}s", [_plot(here, measure) for measure in _MEASURES[kind]])
        for (kind,), here in grouped(rows, "kind").items()
    ]
    by_text = grouped(rows, "kind", "data").values()
    if domains := [row for here in by_text for row in here if row["kind"] == "domain"]:
        sections.append(Section("Entropy", [entropy_table(domains), *undersampled_note(domains)]))
    columns = {key: cell(key, "") for key in ("kind", "data")}
    columns |= {key: cell(key, ",") for key in ("bytes", "characters")}
    return [*sections, Section("Samples", [table((here[0] for here in by_text), columns, 2)])]


def _plot(rows: list[Row], measure: Measure) -> Plot:
    series = {name: measure.of(each) for name, each in _by_tokenizer(rows).items()}
    return bar_plot(measure.title, distinct(rows, "data"), series, measure.unit.format(**rows[0]))
