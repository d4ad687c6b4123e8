"""Stores a file in each format, as the installed release writes it. It needs torch.

    python tests/stored/write_data.py RELEASE

Run it once for each release, and never change what it wrote. The files go to `data/RELEASE/`, where
`calls.json` lists them, with the keywords of the call behind each shard and checkpoint.
"""

import json
import shutil
import sys
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from unittest import mock

from zlib_ng import zlib_ng

import hf_compress_bpe as hcb
from hf_compress_bpe import studies

DATA = Path(__file__).resolve().with_name("data")
TRAIN, HELD_OUT, OTHER = "text/train.jsonl", "text/held_out.jsonl", "text/other.jsonl"
LANGUAGES = {"en": "text/en.jsonl", "el": "text/el.jsonl"}
BASE = "bases/byte_level"

FOLDERS = {
    "trained": partial(hcb.train, TRAIN, 400),
    "standard": partial(hcb.train, TRAIN, 400, preset="standard"),
    "compact": partial(hcb.train, TRAIN, 400, preset="compact"),
    "extended": partial(hcb.extend, BASE, OTHER, 40),
    "shrunk": partial(hcb.shrink, BASE, TRAIN, 340),
}
SHARDS = {
    "shards/default.parquet": {"data": HELD_OUT},
    "shards/gpt2.parquet": {"data": HELD_OUT, "split": "gpt2"},
    "shards/standard.parquet": {"data": HELD_OUT, "preset": "standard"},
    "shards/compact.parquet": {"data": HELD_OUT, "preset": "compact"},
    "shards/special.parquet": {"data": HELD_OUT, "special_tokens": ["<tool>", "🌊"]},
}
GZIP = {"data": TRAIN, "vocab_size": 340, "objective": "gzip"}
# Each call, and the rounds after which it is stopped. compact has reached its superwords by then.
CHECKPOINTS = {
    "checkpoints/gzip": (GZIP, 3),
    "checkpoints/no-split": (GZIP | {"split": "none"}, 3),
    "checkpoints/standard": (GZIP | {"preset": "standard"}, 3),
    "checkpoints/compact": (GZIP | {"preset": "compact"}, 12),
}
# The same for every release, since the tests repeat these calls.
STUDIES = {
    "size": partial(studies.size, TRAIN, vocab_sizes=[400, 600], eval_data=HELD_OUT),
    "scale": partial(
        studies.scale,
        TRAIN,
        vocab_sizes=[400],
        characters=[3000, 30_000],
        families=["ours", "bpe", "wordlevel"],
        domains={"other": OTHER},
        eval_bytes=8000,
    ),
    "pretrained": partial(
        studies.pretrained,
        ["trained"],
        data={"held out": HELD_OUT},
        languages=LANGUAGES,
        standard=False,
    ),
}

TOKEN_FILES = {"format": "megatron", "holdout": 0.3, "shard_tokens": 3000}


def gzip_size():
    """Tells builds of zlib-ng apart. A checkpoint suits only one that compresses alike."""
    return len(zlib_ng.compress(Path(TRAIN).read_bytes(), 6))


def write_checkpoint(folder, keywords, rounds):
    path, compress = Path(folder, "checkpoint.jsonl"), zlib_ng.compress

    def interrupting(*arguments):
        if path.exists() and len(path.read_bytes().splitlines()) > rounds:
            raise KeyboardInterrupt
        return compress(*arguments)

    with suppress(KeyboardInterrupt), mock.patch.object(zlib_ng, "compress", interrupting):
        hcb.train(**keywords, output=folder)


def write_unfinished_tokens(folder):
    from hf_compress_bpe.token_files import encode

    batches, ids_of = iter(range(2)), encode.ids_of_sections

    def interrupting(*arguments):
        if next(batches, None) is None:
            raise KeyboardInterrupt
        return ids_of(*arguments)

    eager = {"BATCH_BYTES": 3000, "SECONDS_BETWEEN_CHECKPOINTS": 0, "ids_of_sections": interrupting}
    with suppress(KeyboardInterrupt), mock.patch.multiple(encode, **eager):
        hcb.encode(BASE, HELD_OUT, folder, **TOKEN_FILES)


def write_adapt_record():
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 64}
    rows = len(transformers.AutoTokenizer.from_pretrained(BASE))
    config = transformers.GPT2Config(vocab_size=rows, bos_token_id=1, eos_token_id=2, **sizes)
    transformers.GPT2LMHeadModel(config).save_pretrained(BASE)
    hcb.adapt(BASE, OTHER, 20, device="cpu", output="bases/adapted")
    Path("adapted").mkdir()
    shutil.copy("bases/adapted/training_record.json", "adapted")


def write_all():
    for folder, write in FOLDERS.items():
        write(eval_data=HELD_OUT, output=folder)
    hcb.export("trained", "ranks.tiktoken")
    Path("shards").mkdir()
    for path, keywords in SHARDS.items():
        hcb.count(**keywords, output=path)
    for folder, (keywords, rounds) in CHECKPOINTS.items():
        write_checkpoint(folder, keywords, rounds)
    for name, study in STUDIES.items():
        study(output=f"studies/{name}")
        for report in ("results.csv", "report.html"):
            Path("studies", name, report).unlink()
    write_adapt_record()
    hcb.encode(BASE, HELD_OUT, "tokens/finished", **TOKEN_FILES)
    write_unfinished_tokens("tokens/unfinished")
    calls = {
        "folders": list(FOLDERS),
        "shards": SHARDS,
        "checkpoints": {folder: keywords for folder, (keywords, _) in CHECKPOINTS.items()},
        "gzip_size": gzip_size(),
    }
    Path("calls.json").write_bytes(json.dumps(calls, indent=2).encode() + b"\n")


if __name__ == "__main__":
    # Records and study points hold the names of their inputs, so those must be relative.
    with chdir(shutil.copytree(DATA / "inputs", DATA / sys.argv[1])):
        write_all()
        for inputs in ("text", "bases"):
            shutil.rmtree(inputs)
