"""What `audit` finds, and held-out bits by the fitted text.

The presets are trained and audited on web, at 32,768 tokens, and the pretrained tokenizers are
audited on English. The amount of text from which `measure` ranks by held-out bits was chosen with
these figures in view. It is a floor: the gaps are still moving when the text runs out.
"""

import tempfile
from pathlib import Path

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table, read_corpus

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PRESETS = ("standard", "compact")
FITTED_MEGABYTES = (1, 6, 22, 44)


def finding_rows(corpora: Path, trained: dict[str, Path]):
    english = [corpora / f"{name}.train.jsonl.xz" for name in ("web", "news", "prose")]
    cases = [(name, folder, english[:1]) for name, folder in trained.items()]
    for name, tokenizer, data in [*cases, (GPT2, GPT2, english), (SMOLLM2, SMOLLM2, english)]:
        report = hcb.audit(tokenizer, data, show_progress=False)
        serious = [f"`{f['check']}`" for f in report.findings if f["severity"] == "serious"]
        kinds = ("unused", "barely_used", "one_document", "sentence_end", "quoted_sentence")
        counts = [f"{report.checks[f'{kind}_tokens']['count']:,}" for kind in kinds]
        yield [name, ", ".join(serious) or "none", *counts]


def fit_rows(corpora: Path, tokenizers: dict[str, object]):
    options = {"metrics": "conditional_entropy", "orders": 2, "show_progress": False}
    for megabytes in FITTED_MEGABYTES:
        fit = read_corpus(corpora, "web", "train", megabytes * 1_000_000)
        rows = hcb.measure(tokenizers, corpora / "web.test.jsonl.xz", fit_data=iter(fit), **options)
        bits = [f"{row['kneser_ney_interval']['value']:.3f}" for row in rows]
        is_enough = all(row["kneser_ney_fit"]["enough"] for row in rows)
        yield [megabytes, *bits, "yes" if is_enough else "no"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["findings", "fit"])
    arguments = parser.parse_args()
    corpora = arguments.corpora
    with tempfile.TemporaryDirectory() as scratch:
        trained = {name: Path(scratch, name) for name in PRESETS}
        for preset, folder in trained.items():
            web = corpora / "web.train.jsonl.xz"
            hcb.train(web, preset=preset, output=folder, show_progress=False)
        compared = {**trained, GPT2: GPT2}
        if arguments.only in (None, "findings"):
            header = ["Tokenizer", "Serious", "Unused", "Barely used", "In one document"]
            print_table([*header, "Sentence ends", "Quotes"], finding_rows(corpora, trained))
        if arguments.only in (None, "fit"):
            print_table(["MB fitted on", *compared, "Ranked"], fit_rows(corpora, compared))


if __name__ == "__main__":
    main()
