"""`adapt` with its defaults on real models, judged on test text that the command never sees.

It adds 1,000 tokens, without --keep-data. Tokens are counted on all the test text. Bits per byte
are from 1,000 bytes in the middle of each of 40 test documents. For the speed, the two models take
turns to sample 64 tokens after each of 8 passages, in float32. The published figures are from
all cases but Pythia's, on two cores of a 2.6 GHz Intel Xeon.
"""

import json
import lzma
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.harness import (
    COMMAND,
    argument_parser,
    print_table,
    read_corpus,
    read_parallel,
    run_process,
)
from benchmarks.model_scores import DISTILGPT2, PYTHIA, SMOLLM2, bits_per_byte, excerpts, ids_of

NEW_TOKENS, HINDI_LINES = 1000, 1600
EXCERPTS, LONG_EXCERPTS, LONG_BYTES = 40, 8, 4000
CASES = {
    "distilgpt2-tr": (DISTILGPT2, "tr", ["web"]),
    "distilgpt2-code": (DISTILGPT2, "code", ["web"]),
    "smollm2-tr": (SMOLLM2, "tr", ["web", "math"]),
    "pythia-tr": (PYTHIA, "tr", ["web"]),
    "distilgpt2-hi": (DISTILGPT2, "hi", ["web"]),
    "distilgpt2-hi-kept": (DISTILGPT2, "hi", ["web"], "--keep-split"),
    "distilgpt2-news": (DISTILGPT2, "news", ["web"], "--phrases"),
    "distilgpt2-math": (DISTILGPT2, "math", ["web"], "--phrases"),
}
QUESTIONS = [
    "What is the capital of France?",
    "Name three primary colours.",
    "What is 7 plus 5?",
    "Give one word that means the opposite of cold.",
    "Who wrote Romeo and Juliet?",
    "Which planet is closest to the Sun?",
    "Say hello in one short sentence.",
    "How many days does a week have?",
    "Which gas do plants take from the air?",
    "Translate 'good morning' into Spanish.",
]
NUMBERS = range(11, 100, 3)
PROMPTS, GENERATED_TOKENS = 8, 64


class Loaded(NamedTuple):
    model: torch.nn.Module
    tokenizer: Tokenizer
    source: str


def load(source: str) -> Loaded:
    """The tokenizer comes from its file, since AutoTokenizer drops SmolLM2's digit split."""
    file = Path(source, "tokenizer.json")
    file = file if file.exists() else hf_hub_download(source, file.name)
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    return Loaded(model, Tokenizer.from_file(str(file)), source)


def generated(loaded: Loaded, prompt: str, **options) -> list[int]:
    ids = torch.tensor(ids_of(loaded.tokenizer, [prompt]))
    output = loaded.model.generate(ids, attention_mask=torch.ones_like(ids), **options)
    return output[0, ids.shape[1] :].tolist()


def answers(loaded: Loaded, questions: list[str], most_tokens: int) -> list[str]:
    template = AutoTokenizer.from_pretrained(loaded.source).apply_chat_template
    chats = [[{"role": "user", "content": question}] for question in questions]
    replies = [
        generated(loaded, prompt, do_sample=False, max_new_tokens=most_tokens)
        for prompt in template(chats, tokenize=False, add_generation_prompt=True)
    ]
    return loaded.tokenizer.decode_batch(replies, skip_special_tokens=False)


def chat_rows(base: Loaded, adapted: Loaded) -> Iterator[list[object]]:
    replies = [answers(each, QUESTIONS, 150) for each in (base, adapted)]
    ended = (sum(reply.endswith("<|im_end|>") for reply in each) for each in replies)
    yield [f"Answers that end their turn, of {len(QUESTIONS)}", *ended, ""]
    yield ["Answers equal to the base's", "", sum(map(str.__eq__, *replies)), ""]
    asked = [f"Repeat this number: {number}" for number in NUMBERS]
    repeated = (
        sum(str(n) in reply for n, reply in zip(NUMBERS, answers(each, asked, 16), strict=True))
        for each in (base, adapted)
    )
    yield [f"Two-digit numbers repeated, of {len(NUMBERS)}", *repeated, ""]


def bytes_per_second(models: tuple[Loaded, Loaded], prompts: list[str]) -> list[float]:
    """The two take turns, one prompt at a time."""
    sizes, seconds = [0, 0], [0.0, 0.0]
    length = {"min_new_tokens": GENERATED_TOKENS, "max_new_tokens": GENERATED_TOKENS}
    torch.manual_seed(0)
    for prompt in prompts:
        for at, loaded in enumerate(models):
            started = time.perf_counter()
            ids = generated(loaded, prompt, do_sample=True, **length)
            seconds[at] += time.perf_counter() - started
            sizes[at] += len(loaded.tokenizer.decode(ids).encode())
    return [size / time_taken for size, time_taken in zip(sizes, seconds, strict=True)]


def compared(label: str, before: float, after: float, style: str) -> list[object]:
    return [label, f"{before:{style}}", f"{after:{style}}", f"{after / before - 1:+.1%}"]


def rows(corpora: Path, output: Path, name: str, corpus: str, general: list[str], *flags: str):
    base = load(name)  # first, so that no download is timed
    text = corpora / f"{corpus}.train.jsonl.xz"
    options = ["--new-tokens", NEW_TOKENS, "--output", output, "--device", "cpu", "--quiet"]
    options += flags
    run = run_process([*COMMAND, "adapt", name, text, *options])
    if not run.succeeded:
        raise SystemExit(run.output)
    record = json.loads((output / "training_record.json").read_text())
    yield ["Seconds", "", f"{run.seconds:.0f}", ""]
    yield ["Peak MB", "", f"{run.peak_megabytes:,.0f}", ""]
    yield ["Tokens fitted on", "", f"{record['model']['fitted_tokens']:,}", ""]

    models = base, load(str(output))
    test = read_corpus(corpora, corpus, "test")
    counts = (sum(map(len, ids_of(each.tokenizer, test))) for each in models)
    yield compared(f"Tokens, `{corpus}`", *counts, ",")
    scored = {f"`{each}`": excerpts(corpora, each, EXCERPTS) for each in (corpus, *general)}
    if base.model.config.max_position_embeddings > LONG_BYTES:
        scored[f"`{corpus}`, long"] = excerpts(corpora, corpus, LONG_EXCERPTS, LONG_BYTES)
    for label, texts in scored.items():
        scores = (bits_per_byte(each.model, each.tokenizer, texts) for each in models)
        yield compared(f"Bits per byte, {label}", *scores, ".3f")
    speeds = bytes_per_second(models, excerpts(corpora, corpus, PROMPTS, 200))
    yield compared("Generated bytes per second", *speeds, ".0f")
    if AutoTokenizer.from_pretrained(name).chat_template:
        yield from chat_rows(*models)


def with_hindi(corpora: Path, folder: Path) -> Path:
    """`hi` is the first 1,600 parallel sentences. The others make test documents of four each."""
    folder.mkdir()
    for path in corpora.glob("*.xz"):
        (folder / path.name).symlink_to(path.absolute())
    lines = read_parallel(corpora, "hi")
    joined = [" ".join(lines[at : at + 4]) for at in range(HINDI_LINES, len(lines), 4)]
    for part, texts in (("train", lines[:HINDI_LINES]), ("test", joined)):
        with lzma.open(folder / f"hi.{part}.jsonl.xz", "xt", encoding="utf-8") as file:
            file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
    return folder


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--keep", type=Path, help="a folder to leave the adapted models in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        corpora = with_hindi(arguments.corpora, Path(scratch, "corpora"))
        for case in arguments.cases:
            output = Path(arguments.keep or scratch, case)
            print_table([case, "Base", "Adapted", "Change"], rows(corpora, output, *CASES[case]))


if __name__ == "__main__":
    main()
