"""`export`: a tokenizer in another library's format, if it gives the same ids there."""

from pathlib import Path
from typing import Any, get_args

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.exporting.options import ExportFormat, ExportOptions
from hf_compress_bpe.exporting.probes import NO_UNIGRAM, Obstacle, is_byte_level_unigram
from hf_compress_bpe.exporting.to_gguf import config_with_roles, write_gguf
from hf_compress_bpe.exporting.to_tiktoken import settings_path, write_tiktoken
from hf_compress_bpe.options import takes
from hf_compress_bpe.tokenizer.anatomy import Anatomy, require_plain_bpe
from hf_compress_bpe.tokenizer.saving import check_output_file, files_of, output_path
from hf_compress_bpe.tokenizer.trained_pipeline import load_as_trained


@takes(ExportOptions)
def export(options: ExportOptions) -> dict[str, Any]:
    """Write a tokenizer for tiktoken or llama.cpp, or raise UsageError if its ids would change.

    For tiktoken, it returns the rest of the encoding: `pat_str`, `special_tokens`, `vocab_size`
    and the rank file's `sha256`. For llama.cpp: its `split`, the build that it `needs` if that is
    a recent one, `vocab_size`, `end_tokens`, any `exceptions`, and a model's `converter_command`.
    """
    tokenizer, path = options.tokenizer, output_path(options.output)
    format = _format_of(path, options.format)
    for each in (path, settings_path(path)) if format == "tiktoken" else (path,):
        if each.is_file() and each.resolve() in files_of(tokenizer):
            raise UsageError(f"The export would replace the tokenizer's {each}. Name another file.")
        check_output_file(each, overwrite=options.overwrite)
    loaded = load_as_trained(tokenizer)
    try:
        if is_byte_level_unigram(loaded.tokenizer):
            raise Obstacle(f"{NO_UNIGRAM}. For that, train with {option('preset', 'standard')}")
        require_plain_bpe(loaded.tokenizer, loaded.name, "exported")
        bpe = Anatomy(loaded.tokenizer)
        if format == "gguf":
            return write_gguf(bpe, config_with_roles(loaded), path)
        return write_tiktoken(bpe, path)
    except Obstacle as obstacle:
        library = "llama.cpp" if format == "gguf" else format
        raise UsageError(
            f"{library} cannot give the same ids as {loaded.name}: {obstacle}. Nothing was written."
        ) from None


def _format_of(path: Path, given: ExportFormat | None) -> ExportFormat:
    formats: tuple[ExportFormat, ...] = get_args(ExportFormat)
    named = next((each for each in formats if path.name.lower().endswith(f".{each}")), None)
    if given and named and given != named:
        raise UsageError(
            f"{option('format', given)} contradicts the name {path.name}. Leave it out, or end "
            f"the name in .{given}."
        )
    return given or named or "tiktoken"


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
