"""`extend`: more merges for an existing tokenizer, learned from where its own leave off."""

import gc
from dataclasses import replace

from hf_compress_bpe.adapting.base import Base, load_base
from hf_compress_bpe.adapting.extension import Extension
from hf_compress_bpe.adapting.options import ExtendOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.options import takes
from hf_compress_bpe.tokenizer.anatomy import unreachable
from hf_compress_bpe.training.options import MAX_VOCAB_SIZE, TrainOptions
from hf_compress_bpe.training.presets import without_preset
from hf_compress_bpe.training.result import save_to_checked_folder
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.stages import Job, learn, warn_if_short


@takes(ExtendOptions)
def extend(options: ExtendOptions) -> AdaptedResult:
    """Add tokens to a byte-level or SentencePiece-style BPE tokenizer, which is not changed.

    Every old id, merge and added token stays, as do the pipeline and the chat template.
    """
    settings = Settings.of(without_preset(options.part(TrainOptions)))
    inputs = Inputs.of(options.data, settings, options.validation_data)
    settings.warn_of_idle_options()
    folder = inputs.checked_folder(options.output, overwrite=options.overwrite)
    base = load_base(options.tokenizer, "extended", settings.resources, kept_tokens=MAX_VOCAB_SIZE)
    result = extended(base, inputs, settings, options.new_tokens, options.keep_ascii)
    del base  # which leaves its memory for saving
    gc.collect()  # the blueprint holds the base, and refers to itself
    release_free_memory()
    added = result.record["vocab_size"] - result.record["changes"]["base_vocab_size"]
    what = "Leaving ASCII alone, added" if options.keep_ascii else "Added"
    warn_if_short(added, options.new_tokens, result.record["corpus"], what)
    if folder:
        save_to_checked_folder(result, folder, overwrite=options.overwrite)
    return result


def extended(
    base: Base, inputs: Inputs, settings: Settings, new_tokens: int, keep_ascii: bool
) -> AdaptedResult:
    """The corpus ends with this call."""
    size = min(base.bpe.size + new_tokens, MAX_VOCAB_SIZE)
    settings = settings.under_rules_of(base.config)
    settings = replace(settings, vocab_size=size, resources=base.resources)
    blueprint = Extension(base.bpe, keep_ascii, settings.resources.threads)
    job = Job.reading(inputs, blueprint, settings)
    draft = learn(job)

    added, merges = draft.vocabulary.tokens[len(base.bpe.vocab) :], draft.vocabulary.merges
    release_free_memory()
    tokenizer = blueprint.build(draft)
    release_free_memory()
    changes = {
        "merges_added": len(merges),
        "characters_added": len(added) - len(merges),
        "unreachable_new_tokens": len(unreachable(tokenizer, added)),
    }
    own = settings.values_of(ExtendOptions)
    recorded = {
        "new_tokens": new_tokens,
        "keep_ascii": keep_ascii,
        **{name: value for name, value in settings.to_record(()).items() if name in own},
        **settings.rules(),
    }
    return AdaptedResult("extend", base, tokenizer, job.corpus, recorded, changes)
