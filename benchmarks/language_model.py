"""Held-out bits per byte of one small language model, trained on each tokenizer at equal compute.

Finished runs are kept in the output folder, so the same command continues where it stopped.
"""

import json
import math
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from tokenizers import Tokenizer
from xxhash import xxh3_64_hexdigest

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table, read_corpus
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.saving import atomic_file

FORMAT_VERSION = 1
END_OF_TEXT = "<|endoftext|>"
CORPORA = {"english": ("web", "news", "prose"), "code": ("code",)}
TOKENIZERS: dict[str, dict[str, Any]] = {
    "classic": {"objective": "frequency", "split": "gpt4", "superwords": 0},
    "defaults": {},
    "no-superwords": {"superwords": 0},
}
_WINDOWS_PER_PASS = 16
_DOCUMENTS_PER_BATCH = 64


@dataclass(frozen=True)
class Size:
    vocab_size: int
    layers: int
    width: int
    context: int
    batch: int
    steps: dict[str, int]
    learning_rate: float
    # Shared equally among a corpus's files. None is all of the text.
    train_bytes: int | None
    test_bytes: int | None


SIZES = {
    "small": Size(4096, 2, 64, 128, 8, {"english": 800, "code": 800}, 3e-3, 18_000_000, 600_000),
    "full": Size(32768, 6, 512, 512, 64, {"english": 960, "code": 210}, 1e-3, None, None),
}


@cache
def documents_of(corpora: Path, corpus: str, part: str, max_bytes: int | None) -> list[str]:
    names = CORPORA[corpus]
    share = max_bytes and max_bytes // len(names)
    return [text for name in names for text in read_corpus(corpora, name, part, share)]


def tokenizer_for(path: Path, name: str, texts: Sequence[str], vocab_size: int) -> Tokenizer:
    if not path.exists():
        result = hcb.train(iter(texts), vocab_size, **TOKENIZERS[name], show_progress=False)
        with atomic_file(path) as temporary:
            result.tokenizer.save(str(temporary))
    tokenizer = Tokenizer.from_file(str(path))
    # A document that spells out the end token is still only text.
    tokenizer.encode_special_tokens = True
    return tokenizer


def encoded(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[np.ndarray]:
    """Each document's ids, and then the end token."""
    end = tokenizer.token_to_id(END_OF_TEXT)
    for start in range(0, len(texts), _DOCUMENTS_PER_BATCH):
        for encoding in tokenizer.encode_batch_fast(texts[start : start + _DOCUMENTS_PER_BATCH]):
            yield np.array([*encoding.ids, end], np.int64)


def training_windows(
    tokenizer: Tokenizer, texts: Sequence[str], count: int, context: int, seed: int
) -> tuple[torch.Tensor, int]:
    """Shuffled windows, and the bytes they hold. A seed gives all tokenizers one order of text."""
    rng = random.Random(seed)
    documents, missing, text_bytes = [], count * context + 1, 0.0
    while missing:
        order = rng.sample(texts, len(texts))
        for text, ids in zip(order, encoded(tokenizer, order), strict=True):
            documents.append(ids[:missing])
            text_bytes += len(text.encode()) * len(documents[-1]) / len(ids)
            if not (missing := missing - len(documents[-1])):
                break
    windows = torch.from_numpy(np.concatenate(documents)).unfold(0, context + 1, context)
    return windows[rng.sample(range(count), count)], round(text_bytes)


def new_model(size: Size, seed: int) -> torch.nn.Module:
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(seed)
    config = LlamaConfig(
        vocab_size=size.vocab_size,
        hidden_size=size.width,
        intermediate_size=3 * size.width,
        num_hidden_layers=size.layers,
        num_attention_heads=max(size.width // 64, 1),
        max_position_embeddings=size.context,
        tie_word_embeddings=True,
        use_cache=False,
    )
    return LlamaForCausalLM(config)


def nats(model: Any, windows: torch.Tensor) -> torch.Tensor:
    """The summed loss of every token but each window's first."""
    windows = windows.to(model.device)
    halved = model.training and model.device.type == "cuda" and torch.cuda.is_bf16_supported()
    with torch.autocast("cuda" if halved else "cpu", torch.bfloat16, enabled=halved):
        logits = model(input_ids=windows[:, :-1]).logits
    return torch.nn.functional.cross_entropy(
        logits.float().flatten(0, 1), windows[:, 1:].flatten(), reduction="sum"
    )


def fit(model: torch.nn.Module, windows: torch.Tensor, size: Size) -> None:
    from transformers import get_cosine_schedule_with_warmup

    batches = windows.split(size.batch)
    optimizer = torch.optim.AdamW(
        model.parameters(), size.learning_rate, betas=(0.9, 0.95), weight_decay=0.1, fused=True
    )
    schedule = get_cosine_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
    model.train()
    for batch in batches:
        for part in batch.split(_WINDOWS_PER_PASS):
            (nats(model, part) / batch[:, 1:].numel()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


@torch.no_grad()
def score(model: Any, tokenizer: Tokenizer, texts: Sequence[str], context: int) -> dict[str, Any]:
    """Every token of every document is predicted once, its end token too."""
    documents = list(encoded(tokenizer, texts))
    if [tokenizer.decode(ids[:-1].tolist()) for ids in documents] != list(texts):
        raise SystemExit("A tokenizer loses text, so its bits per byte would not be comparable.")
    stream = torch.from_numpy(np.concatenate([[tokenizer.token_to_id(END_OF_TEXT)], *documents]))
    *whole, last = (stream[at : at + context + 1] for at in range(0, len(stream) - 1, context))
    batches = torch.stack(whole).split(_WINDOWS_PER_PASS) if whole else ()
    model.eval()
    bits = sum(nats(model, batch).item() for batch in (*batches, last[None])) / math.log(2)
    content = "".join(texts).encode()
    return {
        "test_bytes": len(content),
        "test_hash": xxh3_64_hexdigest(content),
        "bytes_per_token": len(content) / (len(stream) - 1 - len(texts)),
        "bits_per_byte": bits / len(content),
    }


def run(arguments: Any, size: Size, corpus: str, seed: int, name: str) -> dict[str, Any]:
    train = documents_of(arguments.corpora, corpus, "train", size.train_bytes)
    test = documents_of(arguments.corpora, corpus, "test", size.test_bytes)
    path = arguments.output / f"{corpus}-{name}.json"
    tokenizer = tokenizer_for(path, name, train, size.vocab_size)
    count = size.steps[corpus] * size.batch
    windows, trained_bytes = training_windows(tokenizer, train, count, size.context, seed)
    model = new_model(size, seed).to(arguments.device)
    fit(model, windows, size)
    return {
        "corpus": corpus,
        "seed": seed,
        "tokenizer": name,
        "device": arguments.device,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "trained_tokens": windows[:, 1:].numel(),
        "trained_bytes": trained_bytes,
        "passes": trained_bytes / sum(len(text.encode()) for text in train),
        **score(model, tokenizer, test, size.context),
    }


def update_results(path: Path, size: Size, *new_runs: dict[str, Any]) -> list[dict[str, Any]]:
    """Add to the results file, which other processes may share, and return all of its runs."""
    settings = {"format_version": FORMAT_VERSION, "size": asdict(size)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        saved = json.loads(path.read_text()) if path.exists() else {**settings, "runs": []}
        if any(saved[key] != value for key, value in settings.items()):
            raise SystemExit(f"{path} holds runs of another size. Choose another --output.")
        runs = [*saved["runs"], *new_runs]
        if len({(r["corpus"], r["test_hash"]) for r in runs}) > len({r["corpus"] for r in runs}):
            raise SystemExit(f"{path} holds runs on other text. Choose another --output.")
        with atomic_file(path) as temporary:
            temporary.write_text(json.dumps({**settings, "runs": runs}, indent=2))
    return runs


def summary_rows(runs: Sequence[dict[str, Any]]) -> Iterator[list[str]]:
    by_key = {(r["corpus"], r["tokenizer"], r["seed"]): r for r in runs}
    for corpus, name in product(CORPORA, TOKENIZERS):
        own = [by_key[key] for key in sorted(by_key) if key[:2] == (corpus, name)]
        if not own:
            continue
        bits = [r["bits_per_byte"] for r in own]
        changes = [
            100 * (r["bits_per_byte"] / classic["bits_per_byte"] - 1)
            for r in own
            if name != "classic" and (classic := by_key.get((corpus, "classic", r["seed"])))
        ]
        trained = statistics.mean(r["trained_bytes"] for r in own) / 1e6
        yield [
            corpus,
            name,
            f"{own[0]['bytes_per_token']:.2f}",
            f"{trained:.1f} ({own[0]['passes']:.2f})",
            ", ".join(f"{value:.4f}" for value in bits),
            _with_spread(bits, ".4f"),
            _with_spread(changes, ".2f") if changes else "",
        ]


def _with_spread(values: Sequence[float], style: str) -> str:
    spread = f" ± {statistics.stdev(values):{style}}" if len(values) > 1 else ""
    return f"{statistics.mean(values):{style}}{spread}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--output", type=Path, required=True, help="the folder for results.json")
    parser.add_argument("--size", choices=SIZES, default="small", help="full needs a GPU")
    parser.add_argument("--corpus", choices=CORPORA, nargs="+", default=list(CORPORA))
    parser.add_argument("--tokenizers", choices=TOKENIZERS, nargs="+", default=list(TOKENIZERS)[:2])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--max-runs", type=int, help="stop after this many new runs")
    arguments = parser.parse_args(argv)
    size, path = SIZES[arguments.size], arguments.output / "results.json"

    runs = update_results(path, size)
    done = {(r["corpus"], r["seed"], r["tokenizer"]) for r in runs}
    wanted = product(arguments.corpus, arguments.seeds, arguments.tokenizers)
    for key in [key for key in wanted if key not in done][: arguments.max_runs]:
        started = time.perf_counter()
        runs = update_results(path, size, run(arguments, size, *key))
        say("{}, seed {}, {}: done in {:.0f} s".format(*key, time.perf_counter() - started))
    header = ["Corpus", "Tokenizer", "Bytes per token", "MB trained on (passes)"]
    header += ["Bits per byte, by seed", "Mean ± SD", "Change, %"]
    print_table(header, summary_rows(runs))


if __name__ == "__main__":
    main()
