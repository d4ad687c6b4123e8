"""The manifest of `encode`, for a person."""

from collections.abc import Iterator, Mapping
from typing import Any

from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import option
from hf_compress_bpe.report.tables import Table, to_text
from hf_compress_bpe.training.summary import corpus_lines


def summarize(manifest: Mapping[str, Any]) -> str:
    rows = [
        [name, _files(part["shards"]), f"{part['documents']:,}", human_bytes(part["bytes"])]
        + [f"{part['tokens']:,}"]
        for name, part in manifest["parts"].items()
    ]
    table = to_text(Table(["part", "files", "documents", "text", "tokens"], rows, labels=2))
    return "\n".join([*corpus_lines(manifest["corpus"]), "", table, "", *_remarks(manifest)])


def _files(shards: list[Mapping[str, Any]]) -> str:
    first, last = (shards[at]["files"][0] for at in (0, -1))
    return first if first == last else f"{first} to {last}"


def _remarks(manifest: Mapping[str, Any]) -> Iterator[str]:
    settings, dtype = manifest["settings"], manifest["dtype"]
    frame = [
        f"{verb} {settings[f'{role}_token']} (id {' '.join(map(str, ids))})"
        for verb, role, ids in (
            ("starts with", "bos", manifest["start_ids"]),
            ("ends with", "eos", manifest["end_ids"]),
        )
        if ids
    ]
    yield f"Each document {' and '.join(frame)}." if frame else "No token divides the documents."
    if (
        sum(part["documents"] for part in manifest["parts"].values())
        < manifest["corpus"]["documents"]
    ):
        yield "The texts of a row were joined by blank lines, with no chat template."
    size = manifest["tokenizer"]["vocab_size"]
    yield f"The ids are {dtype}, and a model needs {size:,} embeddings."
    files = [shard["files"][0] for part in manifest["parts"].values() for shard in part["shards"]]
    if settings["format"] == "bin" and (dtype, files) != ("uint16", ["train.bin", "val.bin"]):
        yield (
            "As it stands, nanoGPT reads only one train.bin and one val.bin, of uint16."
            + ("" if settings["holdout"] else f" {option('holdout', 0.01)} gives the second.")
        )
    elif dtype != "uint16" and settings["format"] == "llm.c":
        yield "In llm.c, only train_llama3.py reads ids of that width."
