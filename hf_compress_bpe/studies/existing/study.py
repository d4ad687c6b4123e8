"""`study pretrained`: existing tokenizers across domains, languages and formats."""

import os
from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

from hf_compress_bpe.corpus.named import named_sources
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import progress
from hf_compress_bpe.scores.parity import add_parity, check_aligned, checked_reference
from hf_compress_bpe.scores.stats import Row, ratio
from hf_compress_bpe.studies.existing.report import pretrained_result
from hf_compress_bpe.studies.journal import Journal, digest, journal_in, key_of
from hf_compress_bpe.studies.options import PretrainedOptions
from hf_compress_bpe.studies.records import CSV, load_records, renderings
from hf_compress_bpe.studies.result import StudyResult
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


class _Text(NamedTuple):
    kind: str
    name: str
    content: EvalText


@takes(PretrainedOptions)
def pretrained(options: PretrainedOptions) -> StudyResult:
    """Compare existing tokenizers across domains, languages and formats.

    `records` can also be a list of dicts.
    """
    specs, show = _named_specs(options.tokenizers, options.standard), options.show_progress
    data, languages, records = options.data, options.languages, options.records
    reference_language = options.reference_language
    domains = {} if data is None else named_sources(data, options, "data")
    names = list(languages) if isinstance(languages, Mapping) else []
    translations = {} if languages is None else named_sources(languages, options, "language", names)
    if translations or reference_language is not None:
        reference_language = checked_reference(translations, reference_language)
    table = load_records(records)

    inputs = [*domains.values(), *translations.values()]
    inputs += [Source(records)] if isinstance(records, str | PathLike) else []
    with journal_in(options.output, "pretrained", inputs, overwrite=options.overwrite) as journal:
        sampled = {
            name: sample_blocks(source, options.eval_bytes, name, show_progress=show)
            for name, source in domains.items()
        }
        aligned = {name: list(map(str.encode, s.texts())) for name, s in translations.items()}
        for name, source in translations.items() if show else ():
            source.report(name)
        check_aligned({name: len(each) for name, each in aligned.items()})
        written = {name: [text] for name, text in renderings(table).items()}
        texts = [
            _Text(kind, name, EvalText(each, options.threads))
            for kind, named in (("domain", sampled), ("language", aligned), ("format", written))
            for name, each in named.items()
        ]

        rows: list[Row] = []
        failures: list[Row] = []
        with progress("Measuring", len(specs), " tokenizers", show=show) as advance:
            for name, spec in specs.items():
                try:
                    scored = _rows(name, load_encoder(spec), texts, journal)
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


def _rows(name: str, encoder: Encoder, texts: list[_Text], journal: Journal) -> list[Row]:
    # What stands behind a name can change, so a tokenizer is known by its tokens and its behaviour.
    vocabulary = digest(encoder.token_bytes(index) or b"" for index in range(encoder.vocab_size))
    rows = []
    for kind, data, text in texts:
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
