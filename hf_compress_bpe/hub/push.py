"""Pushing a saved tokenizer and its model card to the Hub."""

import os
import warnings
from pathlib import Path

from tokenizers import Tokenizer

from hf_compress_bpe.errors import TokenizerWarning, UsageError
from hf_compress_bpe.hub.card import SPARE_CARD_FILE, render_card
from hf_compress_bpe.hub.model_fit import require_fit, warn_of_local_model
from hf_compress_bpe.hub.readme import is_generated, place_card
from hf_compress_bpe.hub.record import public_record
from hf_compress_bpe.hub.repository import Repository
from hf_compress_bpe.measures.encoders import load_encoder
from hf_compress_bpe.measures.health.inventory import Inventory
from hf_compress_bpe.measures.health.shapes import PRIVATE_KINDS, private_tokens
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.folder import (
    CARD_FILE,
    CONFIG_FILE,
    MODEL_CONFIG_FILE,
    RECORD_FILE,
    TOKENIZER_FILE,
    TOKENIZER_FILES,
    TRACE_FILE,
    Files,
    is_model_file,
    is_named_template,
    json_bytes,
    model_files_in,
    tokenizer_file_names,
)
from hf_compress_bpe.tokenizer.loading import read_pipeline


def push(
    folder: str | os.PathLike[str],
    repo_id: str,
    *,
    private: bool | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    token: str | bool | None = None,
) -> str:
    """Upload a saved tokenizer with a model card, as one commit, and return the commit's URL.

    Args:
        folder: Where the tokenizer was saved. A model that `adapt` saved goes with it, and
            all other files stay at home.
        repo_id: `OWNER/NAME`, or `NAME` in your own account. It is created if it is missing.
        private: Create the repository as private, and refuse one that is public.
        revision: The branch to commit to, which is created if it is missing, or `refs/pr/N`.
        create_pr: Open a pull request with the commit.
        token: A write token. The default is `HF_TOKEN`, and then that of `hf auth login`.
    """
    folder = Path(folder).expanduser().absolute()
    repository = Repository(
        repo_id, private=private, revision=revision, create_pr=create_pr, token=token
    )
    files = _read_tokenizer_files(folder)
    tokenizer = read_pipeline(folder / TOKENIZER_FILE)
    record = {}
    if RECORD_FILE in files:
        record = public_record(files[RECORD_FILE], folder / RECORD_FILE)
        files[RECORD_FILE] = json_bytes(record)
    model = model_files_in(folder) if "model" in record else {}
    model = model if MODEL_CONFIG_FILE in model else {}
    subject = "model" if model else "tokenizer"
    _warn_of_own_card(folder / CARD_FILE, subject)
    _warn_of_private_tokens(tokenizer, folder)

    preface = f"The {subject} is safe in {folder}. To finish the push, run:"
    with repository.naming_the_command("push", str(folder), preface):
        repository.open()
        present = repository.file_names()
        readme = repository.read_text(CARD_FILE) if CARD_FILE in present else ""
        config = repository.read_text(MODEL_CONFIG_FILE) if MODEL_CONFIG_FILE in present else None
    # Outside that block, since the same command would only be refused again.
    if model:
        repository.refuse_to_replace_base(record.get("base"))
        config = model[MODEL_CONFIG_FILE].read_text(encoding="utf-8")
    if config is None:
        warn_of_local_model(tokenizer, files, folder)
    else:
        require_fit(tokenizer, files, config.encode(), repository.repo_id, folder)

    size = tokenizer.get_vocab_size()
    card = render_card(repository.repo_id, size, record, revision, with_model=bool(model))
    files |= place_card(card, readme, repository.repo_id, spare_name=SPARE_CARD_FILE)
    replaced = [*TOKENIZER_FILES, *filter(is_named_template, present), SPARE_CARD_FILE]
    replaced += filter(is_model_file, present) if model else ()
    uploads: Files = {**files, **model}
    stale = [name for name in replaced if name in present and name not in uploads]
    if stale:
        say(f"The commit removes files of the earlier {subject}: {', '.join(stale)}")
    with repository.naming_the_command("push", str(folder), preface):
        return repository.commit(uploads, f"Upload {subject}", delete=stale)


def _warn_of_own_card(path: Path, subject: str) -> None:
    if path.is_file() and not is_generated(path.read_text("utf-8-sig", errors="replace")):
        warnings.warn(
            f"{path} is not uploaded, since it is not part of the {subject}. "
            "Send it with `hf upload` if it should be the model card; later pushes will keep it.",
            TokenizerWarning,
            stacklevel=3,
        )


def _warn_of_private_tokens(tokenizer: Tokenizer, folder: Path) -> None:
    if not tokenizer.get_vocab_size():
        return
    inventory = Inventory(load_encoder(tokenizer))
    found = [
        f"{PRIVATE_KINDS[name]} ({len(ids):,}, such as {inventory.shown(ids[0])[:60]!r})"
        for name, (ids, _) in private_tokens(inventory).items()
        if ids
    ]
    if found:
        warnings.warn(
            f"Whoever can read the repository can read its tokens, and some look like "
            f"{' or '.join(found)}. `audit` of {folder} lists them. If they are private, train "
            "again without that text; a later push leaves them in the repository's history.",
            TokenizerWarning,
            stacklevel=3,
        )


def _read_tokenizer_files(folder: Path) -> dict[str, bytes]:
    names = [n for n in tokenizer_file_names(folder) if n != TRACE_FILE and (folder / n).is_file()]
    if TOKENIZER_FILE not in names:
        problem = f"has no {TOKENIZER_FILE}" if folder.is_dir() else "is not a folder"
        raise UsageError(f"{folder} {problem}. Give the folder that a tokenizer was saved to.")
    files = {name: (folder / name).read_bytes() for name in names}
    # Without a class name, AutoTokenizer cannot load the repository.
    files.setdefault(CONFIG_FILE, json_bytes({"tokenizer_class": "PreTrainedTokenizerFast"}))
    return files
