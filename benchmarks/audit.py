"""What `audit` finds, its time beside tokenizing alone, and held-out bits by the fitted text."""

import json
import sys
import tempfile
from pathlib import Path

import hf_compress_bpe as hcb
from benchmarks.harness import COMMAND, argument_parser, print_table, read_corpus, run_process

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PRESETS = {"standard": "standard", "compact": "compact", "no preset": None}
TIMED_BYTES = 100_000_000
FITTED_MEGABYTES = (1, 6, 22, 44)
TOKENIZE = """
import itertools, json, sys
from hf_compress_bpe.tokenizer.loading import load_tokenizer
tokenizer, lines = load_tokenizer(sys.argv[1]).tokenizer, open(sys.argv[2])
while batch := [json.loads(line)["text"] for line in itertools.islice(lines, 500)]:
    tokenizer.encode_batch_fast(batch)
"""


def finding_rows(corpora: Path, trained: dict[str, Path]):
    english = [corpora / f"{name}.train.jsonl.xz" for name in ("web", "news", "prose")]
    cases = [(name, folder, english[:1]) for name, folder in trained.items()]
    for name, tokenizer, data in [*cases, (GPT2, GPT2, english), (SMOLLM2, SMOLLM2, english)]:
        report = hcb.audit(tokenizer, data, show_progress=False)
        serious = [f"`{f['check']}`" for f in report.findings if f["severity"] == "serious"]
        kinds = ("unused", "barely_used", "one_document", "sentence_end", "quoted_sentence")
        counts = [f"{report.checks[f'{kind}_tokens']['count']:,}" for kind in kinds]
        yield [name, ", ".join(serious) or "none", *counts]


def speed_rows(corpora: Path, tokenizers: dict[str, object], folder: Path):
    text = folder / "prose.jsonl"
    documents = read_corpus(corpora, "prose", "train", TIMED_BYTES)
    text.write_text("".join(json.dumps({"text": each}) + "\n" for each in documents))
    for name, tokenizer in tokenizers.items():
        audit = run_process([*COMMAND, "audit", tokenizer, "--data", text])
        alone = run_process([sys.executable, "-c", TOKENIZE, tokenizer, text])
        if not (audit.succeeded and alone.succeeded):
            sys.exit(audit.output + alone.output)
        figures = [f"{value:.0f}" for value in (audit.seconds, audit.peak_megabytes, alone.seconds)]
        yield [name, *figures, f"{audit.seconds / alone.seconds:.2f}"]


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
    parser.add_argument("--only", choices=["findings", "speed", "fit"])
    arguments = parser.parse_args()
    corpora = arguments.corpora
    with tempfile.TemporaryDirectory() as scratch:
        trained = {name: Path(scratch, name) for name in PRESETS}
        for name, preset in PRESETS.items():
            web = corpora / "web.train.jsonl.xz"
            hcb.train(web, preset=preset, output=trained[name], show_progress=False)
        compared = {"standard": trained["standard"], "compact": trained["compact"], GPT2: GPT2}
        if arguments.only in (None, "findings"):
            header = ["Tokenizer", "Serious", "Unused", "Barely used", "In one document"]
            print_table([*header, "Sentence ends", "Quotes"], finding_rows(corpora, trained))
        if arguments.only in (None, "speed"):
            header = ["Tokenizer", "Seconds", "Peak MB", "Tokenizing alone", "Ratio"]
            print_table(header, speed_rows(corpora, {**compared, SMOLLM2: SMOLLM2}, Path(scratch)))
        if arguments.only in (None, "fit"):
            print_table(["MB fitted on", *compared, "Ranked"], fit_rows(corpora, compared))


if __name__ == "__main__":
    main()
