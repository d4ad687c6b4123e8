"""`adapt`: more tokens for a causal language model, fitted to a corpus and scored."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hf_compress_bpe.adapting.base import Base, fault_once_saved, load_base
from hf_compress_bpe.adapting.extend import extended
from hf_compress_bpe.adapting.model.plan import MIN_FREQUENCY
from hf_compress_bpe.adapting.model.result import AdaptedModel
from hf_compress_bpe.adapting.model.texts import Sources, Texts
from hf_compress_bpe.adapting.options import AdaptOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.adapting.summary import tokens_added
from hf_compress_bpe.counting.options import PRIVACY, CountingOptions
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, import_extra, option
from hf_compress_bpe.hub.sources import sources_record
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import say, without_transformers_bars
from hf_compress_bpe.tokenizer.saving import check_output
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
    settings = _extension_settings(options)
    sources = Sources.of(options, settings)
    settings.warn_of_idle_options()
    folder = sources.checked_folder(options.output)
    for module in ("torch", "psutil"):
        import_extra(module, "adapt", extra="torch")
    from hf_compress_bpe.adapting.model.base_model import BaseModel
    from hf_compress_bpe.adapting.model.devices import chosen_device, require_room
    from hf_compress_bpe.adapting.model.run import Run

    # What can be refused without the text and the weights is refused first.
    device, base_model = chosen_device(options.device), BaseModel(options.model, options.tokenizer)
    if folder:
        base_model.refuse_to_replace(folder)
        check_output(folder, overwrite=options.overwrite, with_model=True)
    require_room(base_model.outline, base_model.name, device, options)
    hub = checked_push_options(
        options, overwrite=options.overwrite, with_model=True, base=base_model.public_name
    )
    base = load_base(base_model.tokenizer, "extended", settings.resources, MAX_VOCAB_SIZE)
    base_model.require_rows_for(base.bpe)
    base_model.warn_of_lost_processor()

    own, kept = sources.read(show_progress=options.show_progress)
    extension = _extension(base, own, settings, options)
    _require_loadable(extension, base_model.config)

    with nullcontext() if options.show_progress else without_transformers_bars():
        model, licence = base_model.load(), base_model.licence()
    figures = Run(model, base, extension, device, options).adapt(own, kept)
    if licence:
        figures["license"] = licence
    # PEFT and a later `adapt` would go by the base's name to the base's weights and tokenizer.
    model.name_or_path = model.config.name_or_path = str(folder or "")

    record = _record(extension.record, sources.record(own), options)
    record |= {"base": base_model.public_name, "model": figures}
    record |= sources_record(options.model, base_model.tokenizer)  # type: ignore[typeddict-item]
    result = AdaptedModel(model, extension.tokenizer, extension.config, record)
    if folder:
        save_to_checked_folder(result, folder, overwrite=options.overwrite)
    if options.push_to_hub:
        url = _pushed(result, folder, options.push_to_hub, hub)
        if options.show_progress:
            say(f"Pushed to {url}")
    return result


def _extension_settings(options: AdaptOptions) -> Settings:
    """`adapt` holds text out itself, so the extension holds out no more."""
    memory = TrainOptions.max_memory if options.max_memory is None else options.max_memory
    given = options.part(TrainOptions, min_frequency=MIN_FREQUENCY, holdout=0.0, max_memory=memory)
    return Settings.of(without_preset(given))


def _extension(base: Base, own: Texts, settings: Settings, options: AdaptOptions) -> AdaptedResult:
    inputs = Inputs.of(own.documents(), CountingOptions(eval_data=iter(own.held_out)))
    extension = extended(base, inputs, settings, options)
    if not tokens_added(extension.record):
        or_ascii = f", or leave out {option('keep_ascii')}" if options.keep_ascii else ""
        raise UsageError(
            f"There is nothing to add: no new token would occur {MIN_FREQUENCY} times in the text, "
            f"and in enough distinct documents. Pass more text{or_ascii}."
        )
    return extension


def _require_loadable(extension: AdaptedResult, config: Any) -> None:
    """Beside some types of model, AutoTokenizer replaces the split. That should be known early."""
    if fault := fault_once_saved(extension.tokenizer, extension.config, config):
        raise UsageError(
            f"This tokenizer cannot be saved beside a {config.model_type} model: {fault}. Use "
            "extend and resize_embeddings, and keep the tokenizer in a folder of its own."
        )


def _record(of_extension: TrainingRecord, read: Any, options: AdaptOptions) -> TrainingRecord:
    """The extension saw only a sample of the text, so `read` replaces its account of that."""
    names = ("new_tokens", "keep_ascii", "min_frequency", *vars(PRIVACY), "pipeline_from")
    settings = {name: of_extension["settings"][name] for name in names}
    left_out = options.new_tokens - tokens_added(of_extension)
    return {
        **of_extension,
        "operation": "adapt",
        "settings": {**settings, "fit_tokens": options.fit_tokens},
        "corpus": of_extension["corpus"] | read,
        "changes": {**of_extension["changes"], "tokens_left_out": left_out},
    }


def _pushed(result: AdaptedModel, folder: Path | None, repo_id: str, hub: Mapping[str, Any]) -> str:
    from hf_compress_bpe.hub.push import push

    if any(score["is_worse"] for score in result.record["model"]["scores"]):
        raise UsageError(
            f"The model got worse, so it was not pushed.\n{result.summary()}\nIt is saved in "
            f"{folder or save_to_new_folder(result)}. To publish it as it is, push that folder."
        )
    return push(folder, repo_id, **hub) if folder else result.push_to_hub(repo_id, **hub)
