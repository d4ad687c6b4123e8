"""What an export wrote, and what to do with it."""

from pathlib import Path
from typing import Any

from hf_compress_bpe.exporting.to_tiktoken import settings_path


def summarize(written: dict[str, Any], output: Path) -> str:
    return (_of_tiktoken if "pat_str" in written else _of_gguf)(written, output)


def _of_tiktoken(written: dict[str, Any], output: Path) -> str:
    return (
        f"Wrote the ranks to {output}, and the regex and special tokens to "
        f"{settings_path(output)}.\n{written['vocab_size']:,} tokens; tiktoken gave the same ids "
        "on every probe text."
    )


def _of_gguf(written: dict[str, Any], output: Path) -> str:
    exceptions = f" It differs on {written['exceptions']}." if written["exceptions"] else ""
    build = (
        f"It needs llama.cpp from {written['needs']}, or later. A build that lacks this split "
        "refuses the file.\n"
        if written["needs"]
        else ""
    )
    return (
        f"Wrote {written['vocab_size']:,} tokens to {output}. llama.cpp's split "
        f"{written['split']} gives the same ids on every probe text.{exceptions}\n{build}"
        f"llama.cpp ends generation at {', '.join(written['end_tokens'])}.\n\n"
        "llama.cpp's converter refuses any vocabulary that it does not know. To convert a model:\n"
        "1. Save the model, and copy this tokenizer's files into its folder, MODEL_DIR.\n"
        "2. In a clone of llama.cpp, with its requirements installed, run:\n\n"
        f"{written['converter_command']}"
    )
