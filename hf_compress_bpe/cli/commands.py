"""What each command calls and prints. A function's slow imports wait until it is called."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import click

import hf_compress_bpe as hcb
from hf_compress_bpe.adapting.options import AdaptOptions, ExtendOptions, ShrinkOptions, TrimOptions
from hf_compress_bpe.auditing.options import AuditOptions
from hf_compress_bpe.cli.command import Command, Printed, prints_json
from hf_compress_bpe.cli.demo import DemoOptions, demo
from hf_compress_bpe.cli.show import ShowOptions, show
from hf_compress_bpe.comparing.options import MeasureOptions
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.exporting.options import ExportOptions
from hf_compress_bpe.hub.options import PushMetricOptions, PushOptions
from hf_compress_bpe.options import Option
from hf_compress_bpe.progress import say
from hf_compress_bpe.report.options import STDOUT, Page
from hf_compress_bpe.studies.options import PretrainedOptions, ScaleOptions, SizeOptions
from hf_compress_bpe.token_files.options import EncodeOptions
from hf_compress_bpe.training.options import CountOptions, TrainOptions
from hf_compress_bpe.trials.options import TrialOptions
from hf_compress_bpe.version import __version__

# 1 and 2 mean that a command could not run.
_FAILED_AUDIT = 3
_SAME_IDS = "; AutoTokenizer loads it with the same ids."


def train(options: TrainOptions) -> Printed:
    """Train a tokenizer on text or count shards."""
    return _saved(hcb.train(**vars(options)), options.output)


def count(options: CountOptions) -> Printed:
    """Count words into a shard that train can read."""
    from hf_compress_bpe.training.summary import corpus_lines

    stats = hcb.count(**vars(options))
    return Printed("\n".join([*corpus_lines(stats), f"Saved to {options.output}"]), stats)


def extend(options: ExtendOptions) -> Printed:
    """Add tokens to a BPE tokenizer, keeping every old id."""
    return _saved(hcb.extend(**vars(options)), options.output, _SAME_IDS)


def shrink(options: ShrinkOptions) -> Printed:
    """Keep only the tokens of a tokenizer that a corpus needs."""
    return _saved(hcb.shrink(**vars(options)), options.output, _SAME_IDS)


def adapt(options: AdaptOptions) -> Printed:
    """Add tokens to a language model, and fit them to your text."""
    loading = "; AutoTokenizer and AutoModelForCausalLM load it unchanged."
    return _saved(hcb.adapt(**vars(options)), options.output, loading)


def trim(options: TrimOptions) -> Printed:
    """Make a model smaller, by keeping only the tokens that your text needs."""
    return _saved(hcb.trim(**vars(options)), options.output, "; transformers loads it unchanged.")


def _saved(result: "hcb.TrainResult", output: Any, remark: str = "") -> Printed:
    return Printed(f"{result.summary()}\nSaved to {output}{remark}", result.record)


def audit(options: AuditOptions) -> Printed:
    """Find what is wrong with a tokenizer."""
    from hf_compress_bpe.auditing.report import audit_page
    from hf_compress_bpe.report.page import for_stdout

    prints_page = _printed_file({"html": options.html})
    html = None if prints_page else options.html
    result = hcb.audit(**vars(replace(options, html=html, strict=False)))
    text = for_stdout(audit_page(result)) if prints_page else result.summary()
    return Printed(text, result, _FAILED_AUDIT * (options.strict and not result.passed))


@dataclass(frozen=True, kw_only=True)
class MeasureToFiles(MeasureOptions):
    csv: Annotated[Path | None, Option("Write every number; - for stdout.", "FILE", "path")] = None
    html: Page = None


def measure(options: MeasureToFiles) -> Printed:
    """Compare tokenizers on data sets."""
    from hf_compress_bpe.comparing.figures import write_figures
    from hf_compress_bpe.comparing.measure import run_measurement
    from hf_compress_bpe.comparing.summary import comparison_page, comparison_text
    from hf_compress_bpe.comparing.verdict import verdict
    from hf_compress_bpe.report.page import for_stdout
    from hf_compress_bpe.report.tables import to_csv
    from hf_compress_bpe.scores.stats import FORMAT_VERSION
    from hf_compress_bpe.tokenizer.saving import write_text

    given = {"html": options.html, "csv": options.csv}
    printed = _printed_file(given)
    files = {name: Path(path) for name, path in given.items() if path and name != printed}
    result = run_measurement(options, list(files.values()))

    def write_files() -> None:
        if "csv" in files:
            write_text(files["csv"], to_csv(result.rows))
        if "html" in files:
            write_text(files["html"], comparison_page(result))
        if options.plots:
            write_figures(Path(options.plots), result.rows)
        if (written := [*files.values(), *filter(None, [options.plots])]) and options.show_progress:
            say(f"Wrote {', '.join(map(str, written))}")

    if printed == "csv":
        text = to_csv(result.rows).removesuffix("\n")
    elif printed == "html":
        text = for_stdout(comparison_page(result))
    else:
        text = comparison_text(result.rows)
    document = {"format_version": FORMAT_VERSION, "verdict": verdict(result.rows)}
    return Printed(text, document | {"results": result.rows}, afterwards=write_files)


def _printed_file(paths: dict[str, Any]) -> str | None:
    """The option whose file goes to stdout, in place of the summary."""
    names = [name for name, path in paths.items() if str(path) == STDOUT]
    flags = ["--json"] if prints_json() else []
    flags += [f"--{name} {STDOUT}" for name in names]
    if len(flags) > 1:
        raise UsageError(f"{flags[0]} and {flags[1]} both need stdout; give --{names[-1]} a file.")
    return names[0] if names else None


def encode(options: EncodeOptions) -> Printed:
    """Write a corpus as token files for nanoGPT, llm.c, Megatron or nanotron."""
    from hf_compress_bpe.token_files.summary import summarize

    manifest = hcb.encode(**vars(options))
    return Printed(f"{summarize(manifest)}\nSaved to {options.output}", manifest)


def export(options: ExportOptions) -> Printed:
    """Write a tokenizer for tiktoken or llama.cpp, if it gives the same ids there."""
    from hf_compress_bpe.exporting.export import summarize

    written = hcb.export(**vars(options))
    return Printed(summarize(written, Path(options.output)), written)


def push(options: PushOptions) -> Printed:
    """Upload a tokenizer and its model card to the Hugging Face Hub."""
    url = hcb.push(**vars(options))
    return Printed(url, {"commit_url": url})


def push_metric(options: PushMetricOptions) -> Printed:
    """Publish a metric as a Space, for evaluate.load("OWNER/NAME")."""
    url = hcb.push_metric(**vars(options))
    return Printed(url, {"commit_url": url})


def scale(options: ScaleOptions) -> Printed:
    """Find where more training text stops paying, for five families of tokenizer."""
    return _studied(hcb.studies.scale(**vars(options)), options.output)


def size(options: SizeOptions) -> Printed:
    """Choose a vocabulary size, from one pass over the text."""
    return _studied(hcb.studies.size(**vars(options)), options.output)


def pretrained(options: PretrainedOptions) -> Printed:
    """Compare existing tokenizers across domains, languages and formats."""
    return _studied(hcb.studies.pretrained(**vars(options)), options.output)


def trial(options: TrialOptions) -> Printed:
    """Train a small model with each tokenizer, and say which is better."""
    return _studied(hcb.trial(**vars(options)), options.output)


def _studied(result: "hcb.StudyResult", output: Any) -> Printed:
    from hf_compress_bpe.studies.journal import CSV_FILE, PAGE_FILE
    from hf_compress_bpe.studies.result import FORMAT_VERSION

    text = result.summary()
    text += f"\n\nWrote {output / CSV_FILE} and {output / PAGE_FILE}" if output else ""
    return Printed(
        text, {"format_version": FORMAT_VERSION, **result.findings, "results": result.rows}
    )


@click.group("hf-compress-bpe")
@click.version_option(__version__, message="%(version)s")
def program() -> None:
    """Train, adapt, measure and publish compression-aware BPE tokenizers."""


_SAVES = ["output"]
for _command in (
    Command(train, TrainOptions, _SAVES),
    Command(demo, DemoOptions),
    Command(audit, AuditOptions),
    Command(measure, MeasureToFiles),
    Command(trial, TrialOptions),
    Command(encode, EncodeOptions),
    Command(show, ShowOptions),
    Command(count, CountOptions),
    Command(extend, ExtendOptions, _SAVES),
    Command(shrink, ShrinkOptions, _SAVES),
    Command(adapt, AdaptOptions, _SAVES),
    Command(trim, TrimOptions, _SAVES),
    Command(export, ExportOptions),
    Command(push, PushOptions),
    Command(push_metric, PushMetricOptions),
    click.Group(
        "study",
        [
            Command(size, SizeOptions, _SAVES),
            Command(scale, ScaleOptions, _SAVES),
            Command(pretrained, PretrainedOptions, _SAVES),
        ],
        help="Sweep over training sizes, vocabulary sizes or pretrained tokenizers.",
    ),
):
    program.add_command(_command)
