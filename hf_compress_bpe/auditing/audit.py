"""`audit`: run every check on one tokenizer."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

from hf_compress_bpe.auditing import files
from hf_compress_bpe.auditing.findings import Finding, findings
from hf_compress_bpe.auditing.report import audit_page, audit_text
from hf_compress_bpe.corpus.named import named_sources
from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.encoding.switching import accelerated
from hf_compress_bpe.errors import UsageError, option, picked, require_int, require_switches
from hf_compress_bpe.progress import forgiving_stderr, progress
from hf_compress_bpe.report.outputs import check_outputs
from hf_compress_bpe.scores.health.checks import all_checks, vocabulary_checks
from hf_compress_bpe.scores.health.inventory import Inventory, Tokens
from hf_compress_bpe.scores.health.usage import Usage
from hf_compress_bpe.scores.reading import read_batches
from hf_compress_bpe.scores.stats import TokenCounter
from hf_compress_bpe.tokenizer.encoders import Encoder, load_encoder
from hf_compress_bpe.tokenizer.loading import (
    LoadedTokenizer,
    SlowTokenizerError,
    config_of,
    load_tokenizer,
)
from hf_compress_bpe.tokenizer.saving import output_path, write_text
from hf_compress_bpe.tokenizer.verify import MAX_TEXT_CHARS

FORMAT_VERSION = 1
EXAMPLES = 100
_COMPARED_TEXTS = 20


class AuditResult(dict[str, Any]):
    """The document that `audit --json` prints. It shows as the terminal's report."""

    @property
    def checks(self) -> dict[str, Any]:
        """Each check's figures, by its name. None for one that did not apply."""
        return self["checks"]

    @property
    def findings(self) -> list[Finding]:
        """Each has `check`, `severity`, `summary`, `examples`, `breaks` and `fix`."""
        return self["findings"]

    @property
    def passed(self) -> bool:
        """Whether no finding is serious."""
        return self["passed"]

    def summary(self) -> str:
        """The findings, for a person."""
        return audit_text(self)

    def __repr__(self) -> str:
        return self.summary()


def audit(
    tokenizer: Any,
    data: Any = None,
    *,
    html: str | PathLike[str] | None = None,
    overwrite: bool = False,
    strict: bool = False,
    text_column: str | None = None,
    documents: Documents = ReadOptions.documents,
    on_error: OnError = ReadOptions.on_error,
    threads: int | None = None,
    show_progress: bool = True,
) -> AuditResult:
    """Find what is wrong with a tokenizer, before a model is trained on it.

    Args:
        tokenizer: Any that `measure` takes. A folder or Hub name allows the most checks.
        data: The text that the model will train on, or a sample: any that `train` reads.
        html: A file for the report as one page.
        overwrite: Let the page replace a file that is not an earlier report.
        strict: Raise UsageError if a finding is serious, after writing the page.
        text_column, documents, on_error, threads, show_progress: As for `train`.

    >>> from hf_compress_bpe import train
    >>> result = train(["ann@moss.org"], 269, preset="classic", split="none", show_progress=False)
    >>> report = audit(result, show_progress=False)
    >>> report.passed, report.checks["email_tokens"]["examples"][0]
    (False, 'ann@moss.org')
    """
    keywords = locals()
    require_switches(keywords)
    threads = None if threads is None else require_int("threads", threads)
    sources = {} if data is None else named_sources(data, picked(ReadOptions, keywords), "data")
    if data is not None and not sources:
        raise UsageError("data is empty; pass some text, or leave it out.")
    page = None if html is None else output_path(html, "html")
    check_outputs([page] if page else [], [tokenizer], sources.values(), overwrite=overwrite)
    with forgiving_stderr():
        result = _audited(tokenizer, sources, threads, show_progress)
    if page:
        write_text(page, audit_page(result))
    if strict and not result.passed:
        serious = [each["summary"] for each in result.findings if each["severity"] == "serious"]
        raise UsageError(f"{result['tokenizer']} fails the audit. {' '.join(serious)}")
    return result


def _audited(
    tokenizer: Any, sources: Mapping[str, Source], threads: int | None, show: bool
) -> AuditResult:
    encoder = load_encoder(tokenizer)
    text = _Text(encoder, threads, show)
    for name, source in sources.items():
        text.read(name, source, show)
    with progress("Checking", 3, " steps", show=show) as advance:
        inventory = Inventory(encoder)
        if sources:
            checks = all_checks(inventory, EXAMPLES, text.usage, text.counter.finish())
        else:
            checks = vocabulary_checks(inventory, EXAMPLES)
        advance(1)
        loaded, config = _files_of(tokenizer)
        checks["padding"] = files.padding(config)
        checks["template_markers"] = files.template_markers(config, inventory)
        checks |= files.runtimes(loaded, encoder)
        advance(1)
        checks["auto_tokenizer"] = files.auto_tokenizer(loaded, encoder, text.starts)
        advance(1)
    if sources and checks["one_document_tokens"] is None:
        reason = f"the text is one document; {option('documents')} can divide it"
        checks["one_document_tokens"] = files.Skipped(reason)
    if checks["digit_grouping"] is None:
        checks["digit_grouping"] = files.Skipped("it has no digits")
    report = AuditResult(
        format_version=FORMAT_VERSION,
        tokenizer=encoder.name,
        vocab_size=encoder.vocab_size,
        data=[
            {"name": name, "documents": source.stats.documents, "bytes": source.stats.bytes}
            for name, source in sources.items()
        ],
        checks={name: _to_json(found) for name, found in checks.items()},
        skipped={name: it.reason for name, it in checks.items() if isinstance(it, files.Skipped)},
    )
    report["findings"] = findings(report)
    report["passed"] = all(finding["severity"] != "serious" for finding in report.findings)
    return report


class _Text:
    """All the sources, as one text."""

    def __init__(self, encoder: Encoder, threads: int | None, show: bool) -> None:
        self.counter = TokenCounter(
            accelerated(encoder, show_progress=show), keep_ids=False, threads=threads
        )
        self.usage = Usage(encoder)
        self.starts: list[str] = []

    def read(self, name: str, source: Source, show: bool) -> None:
        for number, (batch, _) in enumerate(read_batches(source, "Auditing", name, show)):
            if number == 0:
                self.starts += [text[:MAX_TEXT_CHARS] for text in batch.texts[:_COMPARED_TEXTS]]
            self.usage.add(batch, self.counter.add(batch))


def _files_of(tokenizer: Any) -> tuple[LoadedTokenizer | None, dict[str, Any]]:
    """Loaded again, since an encoder has dropout off and may be the caller's own object."""
    with suppress(UsageError):  # tiktoken has no such files, and Python parts cannot be copied.
        try:
            loaded = load_tokenizer(tokenizer)
        except SlowTokenizerError as refusal:
            return None, config_of(refusal.slow)
        return loaded, loaded.config
    return None, {}


def _to_json(found: Any) -> dict[str, Any] | None:
    if isinstance(found, Tokens):
        return {**found.to_json(EXAMPLES), "ids": found.ids}
    return None if isinstance(found, files.Skipped) else found
