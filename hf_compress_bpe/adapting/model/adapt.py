"""`adapt`: more tokens for a causal language model, fitted to a corpus and scored."""

import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hf_compress_bpe.adapting.base import Base, load_base
from hf_compress_bpe.adapting.extend import extended
from hf_compress_bpe.adapting.model.plan import MIN_FREQUENCY, Plan, default_fit_tokens
from hf_compress_bpe.adapting.model.result import AdaptedModel
from hf_compress_bpe.adapting.model.texts import Sources, Texts
from hf_compress_bpe.adapting.options import MOST_FIT_TOKENS, AdaptOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.counting.options import PRIVACY, CountingOptions
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, import_extra, option
from hf_compress_bpe.hub.sources import sources_record
from hf_compress_bpe.memory import parse_size
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import say, without_transformers_bars
from hf_compress_bpe.tokenizer.folder import folder_files
from hf_compress_bpe.tokenizer.saving import check_output
from hf_compress_bpe.tokenizer.verify import loading_fault
from hf_compress_bpe.training.options import MAX_VOCAB_SIZE, TrainOptions
from hf_compress_bpe.training.presets import without_preset
from hf_compress_bpe.training.record import TrainingRecord
from hf_compress_bpe.training.result import (
    checked_push_options,
    save_to_checked_folder,
    save_to_new_folder,
)
from hf_compress_bpe.training.settings import Settings


@takes(AdaptOptions)
def adapt(options: AdaptOptions) -> AdaptedModel:
    """Add tokens to a causal language model, and train their rows alone on `data`.

    Every old weight stays bit for bit. `result.summary()` compares the two models on held-out text.
    `model` can also be a transformers model or an earlier result, and is not changed. A model that
    got worse is saved, and not pushed.
    """
    model, tokenizer = options.model, options.tokenizer
    if isinstance(model, AdaptedModel):
        model, tokenizer = model.model, model if tokenizer is None else tokenizer
    new_tokens, fit_tokens = options.new_tokens, options.fit_tokens
    budget = None if options.max_memory is None else parse_size(options.max_memory)
    memory = TrainOptions.max_memory if budget is None else budget
    given = options.part(TrainOptions, min_frequency=MIN_FREQUENCY, holdout=0.0, max_memory=memory)
    settings = Settings.of(without_preset(given))
    sources = Sources.of(options, settings)
    settings.warn_of_idle_options()
    folder = sources.checked_folder(options.output)
    for module in ("torch", "psutil"):
        import_extra(module, "adapt", extra="torch")
    from hf_compress_bpe.adapting.model.base_model import BaseModel
    from hf_compress_bpe.adapting.model.devices import chosen_device, require_room
    from hf_compress_bpe.adapting.model.run import Run

    device, checkpoint = chosen_device(options.device), BaseModel(model)
    if folder:
        checkpoint.refuse_to_replace(folder)
        check_output(folder, overwrite=options.overwrite, with_model=True)
    longest = Plan(fit_tokens or MOST_FIT_TOKENS * new_tokens, checkpoint.context)
    outline = checkpoint.outline()
    require_room(outline, checkpoint.name, device, longest, new_tokens, budget)
    hub = checked_push_options(
        options, overwrite=options.overwrite, with_model=True, base=checkpoint.public_name
    )

    spec = checkpoint.own_tokenizer() if tokenizer is None else tokenizer
    base = load_base(spec, "extended", settings.resources, kept_tokens=MAX_VOCAB_SIZE)
    checkpoint.require_rows_for(base.bpe, outline)
    checkpoint.warn_of_lost_processor()
    own, kept = sources.read(show_progress=options.show_progress)
    extension = _extension(base, own, settings, new_tokens, options.keep_ascii)
    _require_loadable(extension, checkpoint.config)

    added = extension.record["vocab_size"] - extension.record["changes"]["base_vocab_size"]
    plan = Plan(fit_tokens or default_fit_tokens(added), checkpoint.context)
    with nullcontext() if options.show_progress else without_transformers_bars():
        model, licence = checkpoint.load(), checkpoint.licence()
    threads = settings.resources.threads
    run = Run(base, extension, plan, fit_tokens is None, device, threads, options.show_progress)
    record: TrainingRecord = {
        **extension.record,
        "operation": "adapt",
        "base": checkpoint.public_name,
        "settings": _settings_record(extension.record["settings"], fit_tokens),
        "corpus": {**extension.record["corpus"], **sources.record(own)},  # type: ignore[typeddict-item]
        "changes": {**extension.record["changes"], "tokens_left_out": new_tokens - added},
        "model": run.adapt(model, own, kept),
    }
    record.update(sources_record(options.model, spec))  # type: ignore[typeddict-item]
    if licence:
        record["model"]["license"] = licence
    # PEFT and a later `adapt` would go by the base's name to the base's weights and tokenizer.
    model.name_or_path = model.config.name_or_path = str(folder or "")
    result = AdaptedModel(model, extension.tokenizer, extension.config, record)
    if folder:
        save_to_checked_folder(result, folder, overwrite=options.overwrite)
    if options.push_to_hub:
        url = _pushed(result, folder, options.push_to_hub, hub)
        if options.show_progress:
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
    base: Base, own: Texts, settings: Settings, new_tokens: int, keep_ascii: bool
) -> AdaptedResult:
    inputs = Inputs.of(own.documents(), CountingOptions(eval_data=iter(own.held_out)))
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
    names = ("new_tokens", "keep_ascii", "min_frequency", *vars(PRIVACY), "pipeline_from")
    return {**{name: of_extension[name] for name in names}, "fit_tokens": fit_tokens}
