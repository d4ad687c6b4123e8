"""Pushing a saved tokenizer and its model card to the Hub."""

from functools import partial
from pathlib import Path

from hf_compress_bpe.errors import UsageError, is_command_line, option, warn
from hf_compress_bpe.hub.card import SPARE_CARD_FILE, public_record, render_card
from hf_compress_bpe.hub.guards import (
    misfit,
    other_ids,
    other_licence,
    other_weights,
    refuse_private_tokens,
    refuse_to_replace_model,
    warn_of_local_model,
)
from hf_compress_bpe.hub.options import PushOptions
from hf_compress_bpe.hub.readme import is_generated, place_card
from hf_compress_bpe.hub.repository import Repository
from hf_compress_bpe.hub.sources import bases_among, location_of, sources_in, without_sources
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.folder import (
    CARD_FILE,
    CONFIG_FILE,
    GENERIC_CONFIG,
    MODEL_CONFIG_FILE,
    MODULES_FILE,
    RECORD_FILE,
    TOKENIZER_FILE,
    TOKENIZER_FILES,
    TRACE_FILE,
    Files,
    is_licence,
    is_model_file,
    is_named_template,
    json_bytes,
    model_files_in,
    tokenizer_file_names,
)
from hf_compress_bpe.tokenizer.loading import read_pipeline
from hf_compress_bpe.tokenizer.saving import finish_save


@takes(PushOptions)
def push(options: PushOptions) -> str:
    """Upload a saved tokenizer with a model card, as one commit, and return the commit's URL.

    A model that `adapt` or `trim` saved goes with it, and all other files stay at home.
    """
    folder, private = Path(options.folder).expanduser().absolute(), options.private
    overwrite, allow_private_tokens = options.overwrite, options.allow_private_tokens
    repository = Repository(options.repo_id, options)
    files = _read_tokenizer_files(folder)
    tokenizer = read_pipeline(folder / TOKENIZER_FILE)
    record = {}
    if RECORD_FILE in files:
        record = public_record(files[RECORD_FILE], folder / RECORD_FILE)
        files[RECORD_FILE] = json_bytes(without_sources(record) if private is False else record)
    model = model_files_in(folder) if "model" in record else {}
    model = model if MODEL_CONFIG_FILE in model else {}
    licences = record["model"].get("license_files", ()) if model else ()
    model |= {
        name: folder / name for name in licences if is_licence(name) and (folder / name).is_file()
    }
    subject = "model" if model else "tokenizer"
    _warn_of_own_card(folder / CARD_FILE, subject)

    # A refusal stays outside these blocks, since the same command would only be refused again.
    resumable = partial(
        repository.naming_the_command,
        "push",
        str(folder),
        f"The {subject} is safe in {folder}. To finish the push, run:",
        overwrite=overwrite,
        allow_private_tokens=allow_private_tokens,
    )
    sources = sources_in(record)
    with resumable():
        public = [source for source in sources if repository.is_public(*location_of(source))]
    if not allow_private_tokens:
        refuse_private_tokens(tokenizer, folder, bases_among(public))
    hidden = [source for source in sources if private is None and source not in public]
    with resumable():
        repository.open(private_if_new=bool(hidden))
        is_exposed = hidden and repository.is_public(repository.repo_id, repository.repo_type)
        present = repository.file_hashes()
        readme = repository.read_text(CARD_FILE) if CARD_FILE in present else ""
        config = repository.read(MODEL_CONFIG_FILE) if MODEL_CONFIG_FILE in present else None
        fault = None if model or overwrite else other_ids(tokenizer, repository, present)
    weights = other_weights(present, model) if model else {}
    if model:
        refuse_to_replace_model(repository, weights, record.get("base"), overwrite=overwrite)
        fault = None if overwrite or repository.create_pr else other_licence(present, model)
        config = model[MODEL_CONFIG_FILE].read_bytes()
    if config is None:
        warn_of_local_model(tokenizer, files, folder)
    else:
        fault = misfit(tokenizer, files, config) or fault
    if fault := _exposure(hidden[0]) if is_exposed else fault:
        raise UsageError(
            f"Nothing was uploaded to {repository.repo_id}, and the {subject} is safe in "
            f"{folder}. {fault}"
        )
    if hidden:
        say(f"{repository.repo_id} is private, since {hidden[0]} is not public.")

    size = tokenizer.get_vocab_size()
    card = render_card(repository.repo_id, size, record, options.revision, with_model=bool(model))
    files |= place_card(
        card, readme, repository.repo_id, spare_name=SPARE_CARD_FILE, replaces_model=bool(weights)
    )
    replaced = [*TOKENIZER_FILES, *filter(is_named_template, present), SPARE_CARD_FILE]
    if model:
        has_modules = MODULES_FILE in present
        replaced += [n for n in present if is_model_file(n) and (has_modules or "/" not in n)]
    uploads: Files = {**files, **model}
    stale = [name for name in replaced if name in present and name not in uploads]
    if stale:
        say(f"The commit removes files of the earlier {subject}: {', '.join(stale)}")
    with resumable():
        return repository.commit(uploads, f"Upload {subject}", delete=stale)


def _exposure(source: str) -> str:
    publish = "--no-private" if is_command_line() else option("private", False)
    return (
        f"It was made from {source}, which is not public, and that repository is. Choose another "
        f"repository, or pass {publish} to publish it."
    )


def _warn_of_own_card(path: Path, subject: str) -> None:
    if path.is_file() and not is_generated(path.read_text("utf-8-sig", errors="replace")):
        warn(
            f"{path} is not uploaded, since it is not part of the {subject}. "
            "Send it with `hf upload` if it should be the model card; later pushes will keep it."
        )


def _read_tokenizer_files(folder: Path) -> dict[str, bytes]:
    finish_save(folder)
    names = [n for n in tokenizer_file_names(folder) if n != TRACE_FILE and (folder / n).is_file()]
    if TOKENIZER_FILE not in names:
        problem = f"has no {TOKENIZER_FILE}" if folder.is_dir() else "is not a folder"
        raise UsageError(f"{folder} {problem}. Give the folder that a tokenizer was saved to.")
    files = {name: (folder / name).read_bytes() for name in names}
    files.setdefault(CONFIG_FILE, json_bytes(GENERIC_CONFIG))
    return files
