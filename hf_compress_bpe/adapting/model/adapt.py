"""`adapt`: more tokens for a causal language model, fitted to a corpus and scored."""

from typing import Any

from hf_compress_bpe.adapting.base import Base, load_base
from hf_compress_bpe.adapting.extend import extended
from hf_compress_bpe.adapting.model.plan import MIN_FREQUENCY
from hf_compress_bpe.adapting.model.result import AdaptedModel
from hf_compress_bpe.adapting.model.texts import Sources, Texts, checked_model_folder
from hf_compress_bpe.adapting.options import AdaptOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.adapting.summary import tokens_added
from hf_compress_bpe.counting.options import PRIVACY, CountingOptions
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, import_extra, option, warn
from hf_compress_bpe.options import takes
from hf_compress_bpe.training.options import MAX_VOCAB_SIZE, TrainOptions
from hf_compress_bpe.training.presets import without_preset
from hf_compress_bpe.training.record import TrainingRecord
from hf_compress_bpe.training.settings import Settings

_WORTHWHILE_SAVING = 0.03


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
    folder = checked_model_folder(options.output, sources.texts())
    for module in ("torch", "psutil"):
        import_extra(module, "adapt", extra="torch")
    from hf_compress_bpe.adapting.model.devices import chosen_device, require_room
    from hf_compress_bpe.adapting.model.job import ModelJob
    from hf_compress_bpe.adapting.model.run import Run

    # What can be refused without the text and the weights is refused first.
    device, job = chosen_device(options.device), ModelJob(options, folder)
    require_room(job.base_model.outline, job.base_model.name, device, options)
    base = load_base(job.base_model.tokenizer, "extended", settings.resources, MAX_VOCAB_SIZE)
    job.start_from(base)

    own, kept = sources.read(show_progress=options.show_progress)
    extension = _extension(base, own, settings, options, job.base_model.config)
    job.require_loadable(extension)
    _warn_of_small_saving(extension.record, options)

    model, rows = job.load(), job.base_model.rows_for(base.anatomy)
    # A padded matrix with room for the new tokens keeps its size.
    resizing = job.resizing_to(extension, rows if extension.record["vocab_size"] <= rows else None)
    figures = Run(model, base, extension, resizing, device, options).adapt(own, kept)
    record = _record(extension.record, sources.record(own), options)
    return job.finish(record, figures, is_worse=any(s["is_worse"] for s in figures["scores"]))


def _extension_settings(options: AdaptOptions) -> Settings:
    """`adapt` holds text out itself, so the extension holds out no more."""
    memory = TrainOptions.max_memory if options.max_memory is None else options.max_memory
    given = options.part(TrainOptions, min_frequency=MIN_FREQUENCY, holdout=0.0, max_memory=memory)
    return Settings.of(without_preset(given))


def _extension(
    base: Base, own: Texts, settings: Settings, options: AdaptOptions, model_config: Any
) -> AdaptedResult:
    inputs = Inputs.of(own.documents(), CountingOptions(eval_data=iter(own.held_out)))
    extension = extended(base, inputs, settings, options, model_config)
    if not tokens_added(extension.record):
        or_ascii = f", or leave out {option('keep_ascii')}" if options.keep_ascii else ""
        raise UsageError(
            f"There is nothing to add: no new token would occur {MIN_FREQUENCY} times in the text, "
            f"and in enough distinct documents. Pass more text{or_ascii}."
        )
    return extension


def _warn_of_small_saving(record: TrainingRecord, options: AdaptOptions) -> None:
    held_out: Any = record["held_out"]
    saving = 1 - held_out["tokenizer"]["tokens"] / max(held_out["base"]["tokens"], 1)
    if saving >= _WORTHWHILE_SAVING:
        return
    if options.keep_split and record["settings"]["marks"]:
        advice = f"Leave out {option('keep_split', True)}, which cuts its words at combining marks"
    elif options.keep_ascii:
        advice = f"Leave out {option('keep_ascii', True)}, unless ASCII text must stay as it is"
    elif not options.phrases:
        advice = f"{option('phrases', True)} would save more, but needs more training"
    elif tokens_added(record) < options.new_tokens:
        advice = "With more text, more tokens could be added"
    else:
        advice = f"More {option('new_tokens')} would save more"
    warn(f"The new tokens save only {saving:.1%} on your text, for all the fitting. {advice}.")


def _record(of_extension: TrainingRecord, read: Any, options: AdaptOptions) -> TrainingRecord:
    """The extension saw only a sample of the text, so `read` replaces its account of that."""
    names = ("new_tokens", "phrases", "keep_ascii", "keep_split", "marks", "min_frequency")
    names += (*vars(PRIVACY), "pipeline_from")  # type: ignore[assignment]
    settings = {name: of_extension["settings"][name] for name in names}
    left_out = options.new_tokens - tokens_added(of_extension)
    return {
        **of_extension,
        "operation": "adapt",
        "settings": {**settings, "fit_tokens": options.fit_tokens},
        "corpus": of_extension["corpus"] | read,
        "changes": {**of_extension["changes"], "tokens_left_out": left_out},
    }
