"""`export`: a tokenizer in another library's format, if it gives the same ids there."""

import os
import warnings
from typing import Any, Literal, get_args

from hf_compress_bpe.errors import (
    TokenizerWarning,
    UsageError,
    option,
    require_choice,
    require_switches,
)
from hf_compress_bpe.tokenizer.anatomy import Anatomy, require_plain_bpe
from hf_compress_bpe.tokenizer.probes import Obstacle
from hf_compress_bpe.tokenizer.saving import check_output_file, files_of, output_path
from hf_compress_bpe.tokenizer.to_gguf import write_gguf
from hf_compress_bpe.tokenizer.to_tiktoken import settings_path, write_tiktoken
from hf_compress_bpe.tokenizer.trained_pipeline import load_as_trained

ExportFormat = Literal["tiktoken", "gguf"]


def export(
    tokenizer: Any,
    output: str | os.PathLike[str],
    *,
    format: ExportFormat = "tiktoken",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a tokenizer for tiktoken or llama.cpp, or raise UsageError if its ids would change.

    Args:
        tokenizer: A result, a tokenizer object, a folder, a `tokenizer.json` or a Hub name.
        output: The file. For tiktoken, the rest of the encoding goes to this name plus `.json`.
        format: `"tiktoken"` for a rank file, or `"gguf"` for a llama.cpp vocabulary.
        overwrite: Replace earlier files.

    Returns:
        For tiktoken, that rest: `pat_str`, `special_tokens` and `vocab_size`. For llama.cpp: its
        `split`, `vocab_size`, any `exceptions`, and the `converter_command` for a model.
    """
    require_choice("format", format, get_args(ExportFormat))
    require_switches({"overwrite": overwrite})
    path = output_path(output)
    for each in (path, settings_path(path)) if format == "tiktoken" else (path,):
        if each.is_file() and each.resolve() in files_of(tokenizer):
            raise UsageError(f"The export would replace the tokenizer's {each}. Name another file.")
        check_output_file(each, overwrite=overwrite)
    if format == "tiktoken" and path.suffix == ".gguf":
        advice = f"{path} will be a tiktoken file. For GGUF, pass {option('format', 'gguf')}."
        warnings.warn(advice, TokenizerWarning, stacklevel=2)
    loaded = load_as_trained(tokenizer)
    require_plain_bpe(loaded.tokenizer, loaded.name, "exported")
    bpe = Anatomy(loaded.tokenizer)
    try:
        return (
            write_gguf(bpe, loaded.config, path) if format == "gguf" else write_tiktoken(bpe, path)
        )
    except Obstacle as obstacle:
        library = "llama.cpp" if format == "gguf" else format
        raise UsageError(
            f"{library} cannot give the same ids as {loaded.name}: {obstacle}. Nothing was written."
        ) from None
