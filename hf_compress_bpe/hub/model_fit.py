"""Before a push: whether the tokenizer stays itself beside a model's config.json, and fits it."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

from tokenizers import Tokenizer

from hf_compress_bpe.errors import TokenizerWarning, UsageError
from hf_compress_bpe.tokenizer.folder import MODEL_CONFIG_FILE
from hf_compress_bpe.tokenizer.verify import (
    blame_model,
    loading_fault,
    too_few_rows,
    too_many_rows,
)


def require_fit(
    tokenizer: Tokenizer, files: Mapping[str, bytes], config: bytes, repo_id: str, folder: Path
) -> None:
    """Refuse to put the tokenizer's `files` beside the `config` that `repo_id` holds."""
    refusal = f"Nothing was uploaded to {repo_id}, and the tokenizer is safe in {folder}."
    if fault := _fault_beside(config, tokenizer, files):
        raise UsageError(
            f"{refusal} In that repository, {fault}. {blame_model(config)} Push to a repository "
            "without that file, and load the tokenizer from there."
        )
    if shortfall := too_few_rows(config, tokenizer):
        raise UsageError(
            f"{refusal} In that repository, {shortfall}. Push the model with resized embeddings "
            "first, or push the tokenizer to another repository."
        )
    if surplus := too_many_rows(config, tokenizer):
        warnings.warn(f"In {repo_id}, {surplus}.", TokenizerWarning, stacklevel=3)


def warn_of_local_model(tokenizer: Tokenizer, files: Mapping[str, bytes], folder: Path) -> None:
    """A model that was saved after the tokenizer is likely to follow it to the Hub."""
    path = folder / MODEL_CONFIG_FILE
    if path.is_file() and (fault := _fault_beside(path.read_bytes(), tokenizer, files)):
        warnings.warn(
            f"{path} is not uploaded. Beside it, {fault}. {blame_model(path.read_bytes())} Keep "
            "the model in another repository, or load the tokenizer with "
            "PreTrainedTokenizerFast.from_pretrained.",
            TokenizerWarning,
            stacklevel=3,
        )


def _fault_beside(config: bytes, tokenizer: Tokenizer, files: Mapping[str, bytes]) -> str | None:
    fault = _fault_of({**files, MODEL_CONFIG_FILE: config}, tokenizer)
    if fault and (own_fault := _fault_of(files, tokenizer)):
        # A folder from elsewhere may name a class that has a pipeline of its own.
        message = f"With or without a model beside this tokenizer, {own_fault}."
        warnings.warn(message, TokenizerWarning, stacklevel=4)
        return None
    return fault


def _fault_of(files: Mapping[str, bytes], tokenizer: Tokenizer) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        return loading_fault(Path(folder), tokenizer)
