"""`adapt`: more tokens for a causal language model, fitted to a corpus and scored."""

import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from hf_compress_bpe.adapting.base import Base, load_base
from hf_compress_bpe.adapting.extend import extended
from hf_compress_bpe.adapting.model.plan import (
    MIN_FREQUENCY,
    MOST_FIT_TOKENS,
    Plan,
    default_fit_tokens,
)
from hf_compress_bpe.adapting.model.result import AdaptedModel
from hf_compress_bpe.adapting.model.texts import Sources, Texts
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, import_extra, option, require_int
from hf_compress_bpe.hub.sources import sources_record
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, parse_size
from hf_compress_bpe.progress import forgiving_stderr, say, without_transformers_bars
from hf_compress_bpe.tokenizer.folder import folder_files
from hf_compress_bpe.tokenizer.saving import check_output
from hf_compress_bpe.tokenizer.verify import loading_fault
from hf_compress_bpe.training.option_checks import warn_of_options
from hf_compress_bpe.training.presets import PRIVACY, with_privacy
from hf_compress_bpe.training.record import TrainingRecord
from hf_compress_bpe.training.result import (
    checked_push_options,
    save_to_checked_folder,
    save_to_new_folder,
)
from hf_compress_bpe.training.settings import EXTEND_OBJECTIVE, MAX_VOCAB_SIZE, TrainSettings


def adapt(
    model: Any,
    data: Any,
    new_tokens: int,
    *,
    fit_tokens: int | None = None,
    keep_data: Any = None,
    keep_ascii: bool = False,
    min_documents: int | None = None,
    skip_secrets: bool | None = None,
    tokenizer: Any = None,
    device: Any = None,
    holdout: float | None = None,
    eval_data: Any = None,
    text_column: str | None = None,
    documents: Documents = ReadOptions.documents,
    on_error: OnError = ReadOptions.on_error,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    push_to_hub: str | None = None,
    private: bool | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    allow_private_tokens: bool = False,
    token: str | bool | None = None,
    threads: int | None = None,
    max_memory: str | int | None = None,
    show_progress: bool = True,
) -> AdaptedModel:
    """Add tokens to a causal language model, and train their rows alone on `data`.

    Every old weight stays bit for bit. `result.summary()` compares the two models on held-out text.

    Args:
        model: A folder, a Hub name, a transformers model or an earlier result. It is not changed.
        data: Any text that `train` reads.
        new_tokens: How many tokens to add. Those that `data` shows too seldom are left out.
        fit_tokens: How many tokens of text to fit on. The default is 24 to 400 for each new
            token, going by how much worse the new tokens make the model before fitting.
        keep_data: General text that the model must stay good at. With `{name: data}`, each gets an
            equal share and a score. The default is text that the model writes itself.
        keep_ascii: Leave ASCII text encoded exactly as before.
        min_documents, skip_secrets: As for `extend`.
        tokenizer: The model's tokenizer, if it is not where the model came from.
        device: Such as `"cpu"` or `"cuda:1"`. The default is a GPU if there is one.
        holdout: The share of `data` to set aside for the scores. The default is 0.05.
        eval_data: Other text to score on, in place of that.
        max_memory: Refuse a model that needs more. The default is the memory that is free.
        push_to_hub: As for `train`. A model that got worse is saved, and not pushed.
        text_column, documents, on_error, output, overwrite, private, revision, create_pr,
            allow_private_tokens, token, threads, show_progress: As for `train`.
    """
    keywords = with_privacy(locals())
    if isinstance(model, AdaptedModel):
        model, tokenizer = model.model, model if tokenizer is None else tokenizer
    new_tokens = require_int("new_tokens", new_tokens, 1, MAX_VOCAB_SIZE)
    if fit_tokens is not None:
        fit_tokens = require_int("fit_tokens", fit_tokens)
    budget = None if max_memory is None else parse_size(max_memory)
    keywords["max_memory"] = DEFAULT_MAX_MEMORY if budget is None else budget
    settings = TrainSettings.of(
        keywords, objective=EXTEND_OBJECTIVE, min_frequency=MIN_FREQUENCY, holdout=0.0
    )
    sources = Sources.of(keywords)
    warn_of_options(keywords, settings)
    folder = sources.checked_folder(output)
    for module in ("torch", "psutil"):
        import_extra(module, "adapt", extra="torch")
    from hf_compress_bpe.adapting.model.base_model import BaseModel
    from hf_compress_bpe.adapting.model.devices import chosen_device, require_room
    from hf_compress_bpe.adapting.model.run import Run

    with forgiving_stderr():
        device, checkpoint = chosen_device(device), BaseModel(model)
        if folder:
            checkpoint.refuse_to_replace(folder)
            check_output(folder, overwrite=overwrite, with_model=True)
        longest = Plan(fit_tokens or MOST_FIT_TOKENS * new_tokens, checkpoint.context)
        outline = checkpoint.outline()
        require_room(outline, checkpoint.name, device, longest, new_tokens, budget)
        hub = checked_push_options(keywords, with_model=True, base=checkpoint.public_name)

        spec = checkpoint.own_tokenizer() if tokenizer is None else tokenizer
        base = load_base(spec, "extended", settings.resources, kept_tokens=MAX_VOCAB_SIZE)
        checkpoint.require_rows_for(base.bpe, outline)
        checkpoint.warn_of_lost_processor()
        own, kept = sources.read(show_progress=show_progress)
        extension = _extension(base, own, settings, new_tokens, keep_ascii)
        _require_loadable(extension, checkpoint.config)

        added = extension.record["vocab_size"] - extension.record["changes"]["base_vocab_size"]
        plan = Plan(fit_tokens or default_fit_tokens(added), checkpoint.context)
        with nullcontext() if show_progress else without_transformers_bars():
            model, licence = checkpoint.load(), checkpoint.licence()
        threads = settings.resources.threads
        run = Run(base, extension, plan, fit_tokens is None, device, threads, show_progress)
        record: TrainingRecord = {
            **extension.record,
            "operation": "adapt",
            "base": checkpoint.public_name,
            "settings": _settings_record(extension.record["settings"], fit_tokens),
            "corpus": {**extension.record["corpus"], **sources.record(own)},  # type: ignore[typeddict-item]
            "changes": {**extension.record["changes"], "tokens_left_out": new_tokens - added},
            "model": run.adapt(model, own, kept),
        }
        record.update(sources_record(keywords["model"], spec))  # type: ignore[typeddict-item]
        if licence:
            record["model"]["license"] = licence
        # PEFT and a later `adapt` would go by the base's name to the base's weights and tokenizer.
        model.name_or_path = model.config.name_or_path = str(folder or "")
        result = AdaptedModel(model, extension.tokenizer, extension.config, record)
        if folder:
            save_to_checked_folder(result, folder, overwrite=overwrite)
        if push_to_hub:
            url = _pushed(result, folder, push_to_hub, hub)
            if show_progress:
                say(f"Pushed to {url}")
    return result


def _pushed(result: AdaptedModel, folder: Path | None, repo_id: str, hub: Mapping[str, Any]) -> str:
    from hf_compress_bpe.hub.push import push

    if any(score["is_worse"] for score in result.record["model"]["scores"]):
        raise UsageError(
            f"The model got worse, so it was not pushed.\n{result.summary()}\nIt is saved in "
            f"{folder or save_to_new_folder(result)}. To publish it as it is, push that folder."
        )
    return push(folder, repo_id, **hub) if folder else result.push_to_hub(repo_id, **hub)


def _extension(
    base: Base, own: Texts, settings: TrainSettings, new_tokens: int, keep_ascii: bool
) -> AdaptedResult:
    inputs = Inputs.of({"data": own.documents(), "eval_data": iter(own.held_out)})
    extension = extended(base, inputs, settings, new_tokens, keep_ascii)
    if extension.record["vocab_size"] == len(base.bpe.vocab):
        or_ascii = f", or leave out {option('keep_ascii')}" if keep_ascii else ""
        raise UsageError(
            f"There is nothing to add: no new token would occur {MIN_FREQUENCY} times in the text, "
            f"and in enough distinct documents. Pass more text{or_ascii}."
        )
    return extension


def _require_loadable(extension: AdaptedResult, config: Any) -> None:
    """Beside some types of model, AutoTokenizer replaces the split. That should be known early."""
    with tempfile.TemporaryDirectory() as folder:
        config.save_pretrained(folder)
        for name, content in folder_files(extension.tokenizer, extension.config, {}).items():
            Path(folder, name).write_bytes(content)
        if fault := loading_fault(Path(folder), extension.tokenizer):
            raise UsageError(
                f"This tokenizer cannot be saved beside a {config.model_type} model: {fault}. Use "
                "extend and resize_embeddings, and keep the tokenizer in a folder of its own."
            )


def _settings_record(of_extension: Mapping[str, Any], fit_tokens: int | None) -> dict[str, Any]:
    names = ("new_tokens", "keep_ascii", "min_frequency", *PRIVACY, "pipeline_from")
    return {**{name: of_extension[name] for name in names}, "fit_tokens": fit_tokens}
