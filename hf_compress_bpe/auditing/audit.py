"""`audit`: run every check on one tokenizer."""

from collections.abc import Mapping
from typing import Any

from hf_compress_bpe.auditing import files
from hf_compress_bpe.auditing.chat import template_checks
from hf_compress_bpe.auditing.findings import findings
from hf_compress_bpe.auditing.options import AuditOptions
from hf_compress_bpe.auditing.report import audit_page, audit_text
from hf_compress_bpe.corpus.named import named_sources
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.encoding.encoder import compiled_encoder
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import progress
from hf_compress_bpe.report.options import STDOUT
from hf_compress_bpe.report.outputs import check_outputs
from hf_compress_bpe.report.page import for_stdout
from hf_compress_bpe.scores.health.checks import all_checks, vocabulary_checks
from hf_compress_bpe.scores.health.inventory import Inventory, Tokens
from hf_compress_bpe.scores.health.usage import Usage
from hf_compress_bpe.scores.reading import read_batches
from hf_compress_bpe.scores.stats import TokenCounter
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.tokenizer.loading import load_with_config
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
    def findings(self) -> list[dict[str, Any]]:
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


@takes(AuditOptions)
def audit(options: AuditOptions) -> AuditResult:
    """Find what is wrong with a tokenizer, before a model is trained on it.

    A folder or a Hub name allows the most checks.
    """
    sources = {} if options.data is None else named_sources(options.data, options, "data")
    if options.data is not None and not sources:
        raise UsageError("data is empty; pass some text, or leave it out.")
    prints_page = str(options.html) == STDOUT
    pages = [] if options.html is None or prints_page else [output_path(options.html, "html")]
    check_outputs(pages, [options.tokenizer], sources.values(), overwrite=options.overwrite)
    result = _audited(options, sources)
    for page in pages:
        write_text(page, audit_page(result))
    if prints_page:
        print(for_stdout(audit_page(result)))
    if options.strict and not result.passed:
        serious = [each["summary"] for each in result.findings if each["severity"] == "serious"]
        raise UsageError(f"{result['tokenizer']} fails the audit. {' '.join(serious)}")
    return result


def _audited(options: AuditOptions, sources: Mapping[str, Source]) -> AuditResult:
    encoder, show = load_encoder(options.tokenizer), options.show_progress
    counter = TokenCounter(compiled_encoder(encoder, show_progress=show), False, options.threads)
    usage, starts = Usage(encoder), []
    for name, source in sources.items():
        for number, (batch, _) in enumerate(read_batches(source, "Auditing", name, show)):
            if number == 0:
                starts += [text[:MAX_TEXT_CHARS] for text in batch.texts[:_COMPARED_TEXTS]]
            usage.add(batch, counter.add(batch))
    with progress("Checking", 3, " steps", show=show) as advance:
        inventory = Inventory(encoder)
        if sources:
            checks = all_checks(inventory, EXAMPLES, usage, counter.finish())
        else:
            checks = vocabulary_checks(inventory, EXAMPLES)
        advance(1)
        # Loaded again, since an encoder has dropout off and may be the caller's own object.
        loaded, config = load_with_config(options.tokenizer)
        checks["padding"] = files.padding(config)
        checks |= template_checks(loaded, config, inventory)
        checks |= files.runtimes(loaded, encoder)
        advance(1)
        checks["auto_tokenizer"] = files.auto_tokenizer(loaded, encoder, starts)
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


def _to_json(found: Any) -> dict[str, Any] | None:
    if isinstance(found, Tokens):
        return {**found.to_json(EXAMPLES), "ids": found.ids}
    return None if isinstance(found, files.Skipped) else found
