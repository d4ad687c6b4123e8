"""What training returns."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.hub.options import PublishOptions, RepositoryOptions
from hf_compress_bpe.options import checked
from hf_compress_bpe.progress import forgiving_stderr
from hf_compress_bpe.tokenizer.folder import (
    MODEL_CONFIG_FILE,
    TRACE_FILE,
    Files,
    folder_files,
    full_config,
    holds_model,
    json_bytes,
)
from hf_compress_bpe.tokenizer.saving import check_folder, output_path, write_folder
from hf_compress_bpe.tokenizer.verify import changed_meaning, too_few_rows, verify_folder
from hf_compress_bpe.training.record import TrainingRecord
from hf_compress_bpe.training.summary import summarize

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

TRACE_FORMAT_VERSION = 1


class TrainResult:
    """A finished tokenizer with the record of how it was made.

    Attributes:
        tokenizer: The `tokenizers.Tokenizer`.
        config: The special tokens' roles and the chat template, for `tokenizer_config.json`.
        record: Settings, corpus and figures, as saved in `training_record.json`.
        trace: Columns with a row for each merge; `pandas.DataFrame(result.trace)` reads them.
    """

    _has_model = False

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Mapping[str, Any],
        record: TrainingRecord,
        *,
        trace: dict[str, list[Any]] | None = None,
        extra_files: Mapping[str, bytes] | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self.config = dict(config)
        self.record = record
        self.trace = trace
        self._extra_files = dict(extra_files or {})
        self._folder: Path | None = None

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The record as a few lines for a person."""
        return summarize(self.record, self.config)

    def to_transformers(self) -> "PreTrainedTokenizerFast":
        """A copy, as `AutoTokenizer` would load it."""
        from transformers import PreTrainedTokenizerFast

        copy = Tokenizer.from_str(self.tokenizer.to_str())
        return PreTrainedTokenizerFast(tokenizer_object=copy, **full_config(self.config))

    def save_pretrained(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder that `AutoTokenizer.from_pretrained` loads, all of it or none.

        Args:
            folder: Where to save. Files that are no part of a tokenizer stay.
            overwrite: Replace a tokenizer that is already there. One that does not fit a model
                in the folder is refused all the same.
        """
        checked("overwrite", overwrite, bool)
        path = output_path(folder, "folder")
        check_folder(path, overwrite=overwrite, with_model=self._has_model)
        if not self._has_model and holds_model(path):
            _require_fit(self.tokenizer, path)
        self._write(path, overwrite=overwrite)
        self._verify(path)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        overwrite: bool = False,
        allow_private_tokens: bool = False,
        token: str | bool | None = None,
    ) -> str:
        """Upload the tokenizer and a model card in one commit, and return the commit's URL.

        Args:
            repo_id, private, revision, create_pr, overwrite, allow_private_tokens, token: As for
                `push`.
        """
        from hf_compress_bpe.hub.push import push

        _require_repository("repo_id", repo_id)
        folder, temporary = self._folder, None
        # A model may have been trained further since it was saved.
        if folder is None or self._has_model or not _holds(folder, self._files()):
            # Kept if the push fails, since the error's advice is to push this folder.
            folder = temporary = save_to_new_folder(self)
        with forgiving_stderr():
            url = push(
                folder,
                repo_id,
                private=private,
                revision=revision,
                create_pr=create_pr,
                overwrite=overwrite,
                allow_private_tokens=allow_private_tokens,
                token=token,
            )
        if temporary:
            shutil.rmtree(temporary)
        return url

    def _write(self, folder: Path, *, overwrite: bool) -> None:
        with self._staged(folder) as files:
            write_folder(folder, files, overwrite=overwrite)
        self._folder = folder.absolute()

    def _verify(self, folder: Path) -> None:
        # Some model types make AutoTokenizer swap the pipeline.
        if (folder / MODEL_CONFIG_FILE).exists():
            verify_folder(folder, self.tokenizer)

    @contextmanager
    def _staged(self, folder: Path) -> Iterator[Files]:
        """All that is to be written to `folder`."""
        yield self._files()

    def _files(self) -> dict[str, bytes]:
        files = {**folder_files(self.tokenizer, self.config, self.record), **self._extra_files}
        if self.trace is not None:
            document = {"format_version": TRACE_FORMAT_VERSION, "merges": self.trace}
            files[TRACE_FILE] = json_bytes(document, indent=None)
        return files


def save_to_checked_folder(result: TrainResult, folder: Path, *, overwrite: bool) -> None:
    """For a run that checked `folder` when it began. A result that cannot go there is kept."""
    try:
        result._write(folder, overwrite=overwrite)
    except (UsageError, OSError) as error:
        if (kept := _save_elsewhere(result, folder.absolute())) is None:
            raise
        raise UsageError(f"{error}\nThe result was saved to {kept} instead.") from error
    result._verify(folder)


def _save_elsewhere(result: TrainResult, folder: Path) -> Path | None:
    """Beside the folder if possible, since temporary files may end with a cluster's job."""
    beside = folder.parent / f"{folder.name[:40]}-{secrets.token_hex(4)}"
    with suppress(UsageError, OSError):
        result._write(beside, overwrite=False)
        return beside
    with suppress(UsageError, OSError):
        return save_to_new_folder(result)
    return None


def save_to_new_folder(result: TrainResult) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="tokenizer-"))
    result._write(folder, overwrite=False)
    return folder


def checked_push_options(
    options: PublishOptions, *, overwrite: bool, with_model: bool = False, base: str | None = None
) -> dict[str, Any]:
    """The keywords for `push`. Access is checked, and nothing is created."""
    if (repo_id := options.push_to_hub) is not None:
        from hf_compress_bpe.hub.guards import other_weights, refuse_to_replace_model
        from hf_compress_bpe.hub.repository import Repository

        _require_repository("push_to_hub", repo_id)
        repository = Repository(repo_id, options)
        if repository.check() and with_model:
            weights = other_weights(repository.file_hashes(), {})
            refuse_to_replace_model(repository, weights, base, overwrite=overwrite)
    where = options.values_of(RepositoryOptions)
    return where | {"overwrite": overwrite, "allow_private_tokens": options.allow_private_tokens}


def _require_repository(keyword: str, name: object) -> None:
    if not isinstance(name, str) or not name:
        raise UsageError(f"{option(keyword)} must name a repository, as OWNER/NAME; got {name!r}.")


def _require_fit(tokenizer: Tokenizer, folder: Path) -> None:
    config = folder / MODEL_CONFIG_FILE
    shortfall = too_few_rows(config.read_bytes(), tokenizer) if config.is_file() else None
    if misfit := shortfall or changed_meaning(folder, tokenizer):
        raise UsageError(
            f"{folder} holds a model that this tokenizer does not fit: {misfit}. Nothing was "
            "saved. Call resize_embeddings, and save the model and the tokenizer to a new folder."
        )


def _holds(folder: Path, files: Mapping[str, bytes]) -> bool:
    return all(
        (folder / name).is_file() and (folder / name).read_bytes() == content
        for name, content in files.items()
    )
