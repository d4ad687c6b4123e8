"""Before a push: whether it would spoil or replace a model, or give away private text."""

import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tokenizers import Tokenizer

from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.hub.repository import Repository, has_hash
from hf_compress_bpe.scores.health.inventory import Inventory
from hf_compress_bpe.scores.health.shapes import PRIVATE_KINDS, private_tokens
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.tokenizer.folder import (
    CONFIG_FILE,
    MODEL_CONFIG_FILE,
    TOKENIZER_FILE,
    TOKENIZER_FILES,
    is_licence,
    is_vocabulary_file,
    is_weights_file,
)
from hf_compress_bpe.tokenizer.loading import load_tokenizer
from hf_compress_bpe.tokenizer.verify import (
    blame_model,
    changed_meaning,
    loading_fault,
    too_few_rows,
)

# A stock phrase looks the same, and `compact` is meant to learn those.
_QUOTES = "quoted_sentence_tokens"


def misfit(tokenizer: Tokenizer, files: Mapping[str, bytes], config: bytes) -> str | None:
    """Why the tokenizer's `files` cannot work beside a model's `config`, and what to do."""
    if fault := _fault_beside(config, tokenizer, files):
        return (
            f"In that repository, {fault}. {blame_model(config)} Push to a repository without "
            "that file, and load the tokenizer from there."
        )
    if shortfall := too_few_rows(config, tokenizer):
        return (
            f"In that repository, {shortfall}. Push the model with resized embeddings first, or "
            "push the tokenizer to another repository."
        )
    return None


def other_ids(tokenizer: Tokenizer, repository: Repository, present: Collection[str]) -> str | None:
    """How a model among the `present` files would misread `tokenizer`, and what to do."""
    if MODEL_CONFIG_FILE not in present and not any(map(is_weights_file, present)):
        return None
    names = [TOKENIZER_FILE, CONFIG_FILE]
    if TOKENIZER_FILE not in present:
        names = [*TOKENIZER_FILES, *filter(is_vocabulary_file, present)]
    with tempfile.TemporaryDirectory() as folder:
        for name in {MODEL_CONFIG_FILE, *names}.intersection(present):
            Path(folder, name).write_bytes(repository.read(name))
        change = changed_meaning(Path(folder), tokenizer)
    return change and (
        f"That repository holds a model, and {change}. Choose another repository, or pass "
        f"{option('overwrite', True)} if the model there was made for this tokenizer."
    )


def other_weights(present: Mapping[str, str], model: Mapping[str, Path]) -> dict[str, str]:
    """The hashes of the weights that are `present`, unless those of `model` are among them."""
    theirs = {name: digest for name, digest in present.items() if is_weights_file(name)}
    ours = list(filter(is_weights_file, model))
    is_there = ours and all(name in theirs and has_hash(model[name], theirs[name]) for name in ours)
    return {} if is_there else theirs


def other_licence(present: Mapping[str, str], model: Mapping[str, Path]) -> str | None:
    for name in filter(is_licence, model):
        if name in present and not has_hash(model[name], present[name]):
            return (
                f"That repository's {name} is not the base model's. Choose another repository, or "
                f"pass {option('overwrite', True)} to replace it."
            )
    return None


def refuse_to_replace_model(
    repository: Repository, weights: Mapping[str, str], base: str | None, *, overwrite: bool
) -> None:
    """`weights` are those that would go, and `base` is a name such as `OWNER/NAME@REVISION`."""
    if repository.create_pr:
        return
    name, _, revision = (base or "").partition("@")
    branch = repository.revision or "main"
    elsewhere = f"Choose another repository or {option('revision')}, or pass"
    if name.lower() == repository.repo_id.lower() and (revision or "main") == branch:
        raise UsageError(
            f"{repository.repo_id} holds the base model, which this would replace. {elsewhere} "
            f"{option('create_pr', True)}."
        )
    if overwrite or not weights:
        return
    # A branch begins as a copy of main, which keeps that model.
    if branch == "main" or not weights.items() <= repository.file_hashes("main").items():
        raise UsageError(
            f"{repository.repo_id} holds another model ({min(weights)}). {elsewhere} "
            f"{option('overwrite', True)} to replace it."
        )


def warn_of_local_model(tokenizer: Tokenizer, files: Mapping[str, bytes], folder: Path) -> None:
    """A model that was saved after the tokenizer is likely to follow it to the Hub."""
    path = folder / MODEL_CONFIG_FILE
    if path.is_file() and (fault := _fault_beside(path.read_bytes(), tokenizer, files)):
        warn(
            f"{path} is not uploaded. Beside it, {fault}. {blame_model(path.read_bytes())} Keep "
            "the model in another repository, or load the tokenizer with "
            "PreTrainedTokenizerFast.from_pretrained."
        )


def _fault_beside(config: bytes, tokenizer: Tokenizer, files: Mapping[str, bytes]) -> str | None:
    fault = _fault_of({**files, MODEL_CONFIG_FILE: config}, tokenizer)
    if fault and (own_fault := _fault_of(files, tokenizer)):
        # A folder from elsewhere may name a class that has a pipeline of its own.
        message = f"With or without a model beside this tokenizer, {own_fault}."
        warn(message)
        return None
    return fault


def _fault_of(files: Mapping[str, bytes], tokenizer: Tokenizer) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        return loading_fault(Path(folder), tokenizer)


def refuse_private_tokens(tokenizer: Tokenizer, folder: Path, public_bases: Iterable[str]) -> None:
    """A token that one of `public_bases` has, by their Hub names, is published already."""
    if not tokenizer.get_vocab_size():
        return
    inventory = Inventory(load_encoder(tokenizer))
    found = {kind: ids for kind, (ids, _) in private_tokens(inventory).items() if ids}
    for base in public_bases if found else ():
        with suppress(UsageError):  # It is gated, or has no tokenizer.
            known = load_tokenizer(base).tokenizer.get_vocab()
            for ids in found.values():
                ids[:] = [index for index in ids if tokenizer.id_to_token(index) not in known]
    kinds = {
        kind: f"{PRIVATE_KINDS[kind]} ({len(ids):,}, such as {inventory.shown(ids[0])[:60]!r})"
        for kind, ids in found.items()
        if ids
    }
    message = (
        "Whoever can read a repository can read its tokens, and some look like "
        f"{' or '.join(kinds.values())}. `audit` of {folder} lists them. If they are private, "
        "train again without that text"
    )
    if kinds.keys() - {_QUOTES}:
        raise UsageError(
            f"Nothing was created or uploaded. {message}. If not, push that folder with "
            f"{option('allow_private_tokens', True)}."
        )
    if kinds:
        message += "; a later push leaves them in the repository's history."
        warn(message)
