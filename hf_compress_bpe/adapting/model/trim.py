"""`trim`: a model with only the tokens that a corpus needs."""

from collections.abc import Iterator
from typing import Any

from hf_compress_bpe.adapting.base import load_base
from hf_compress_bpe.adapting.model.companions import prompts_in
from hf_compress_bpe.adapting.model.result import AdaptedModel
from hf_compress_bpe.adapting.model.texts import checked_model_folder
from hf_compress_bpe.adapting.options import HOLDOUT, TrimOptions
from hf_compress_bpe.adapting.shrink import Shrinking, shrinking_settings
from hf_compress_bpe.counting.gather import Corpus
from hf_compress_bpe.counting.held_out import hold_out
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, import_extra, option
from hf_compress_bpe.options import takes


@takes(TrimOptions)
def trim(options: TrimOptions) -> AdaptedModel:
    """Shrink a model's tokenizer to what `data` uses, and drop the other tokens' weights.

    Nothing is trained. A text whose tokens are all kept gives the same hidden states as before.
    `model` can also be a transformers model or an earlier result, and is not changed.
    """
    settings = shrinking_settings(options, holdout=0.0)
    inputs = Inputs.of(options.data, settings)
    if options.holdout and inputs.eval_sources:
        raise UsageError(f"Give {option('holdout')} or {option('eval_data')}, not both.")
    settings.warn_of_idle_options()
    folder = checked_model_folder(options.output, inputs.texts())
    torch = import_extra("torch", "trim")
    from hf_compress_bpe.adapting.model.agreement import agreement, kind_of
    from hf_compress_bpe.adapting.model.job import ModelJob
    from hf_compress_bpe.adapting.model.resizing import configs_of
    from hf_compress_bpe.adapting.model.rows import ids_named_in

    job = ModelJob(options, folder)
    base = load_base(job.base_model.tokenizer, "shrunk", settings.resources, settings.vocab_size)
    job.start_from(base)
    model = job.load()
    configs = [vars(config) for config in configs_of(model)]
    texts = [*prompts_in(job.companions), *(text for each in configs for text in _prefixes(each))]
    ids = set().union(*map(ids_named_in, configs))
    shrinking = Shrinking(base, inputs, settings, options.vocab_size, texts, ids)
    tokens = shrinking.result()
    job.require_loadable(tokens)
    resizing = job.resizing_to(tokens)

    held_out, scored_with = shrinking.corpus.held_out, tokens.tokenizer
    if not held_out:
        # The figures are of a vocabulary made without these blocks. The result has theirs too.
        share = HOLDOUT if options.holdout is None else options.holdout
        blocks = list(_held_out(shrinking.corpus, share))
        held_out, scored_with = [text for text, _ in blocks], shrinking.shrunk(without=blocks)
    figures: dict[str, Any] = {**kind_of(model, job.companions), "held_out": None}
    figures["keeps_held_out_tokens"] = scored_with is not tokens.tokenizer
    if held_out:
        figures["held_out"] = agreement(model, base, scored_with, held_out, options.show_progress)
    before = model.num_parameters(), sum(weight.nbytes for weight in model.parameters())
    with torch.inference_mode(False):
        resizing.apply(model)
    after = model.num_parameters(), sum(weight.nbytes for weight in model.parameters())
    sizes = job.rewriting.sizes() if job.rewriting else (before[1], after[1])
    figures |= {"parameters_before": before[0], "parameters": after[0]}
    figures |= {"weight_bytes_before": sizes[0], "weight_bytes": sizes[1]}
    chosen = {"vocab_size": options.vocab_size, "pipeline_from": base.origin}
    return job.finish({**tokens.record, "operation": "trim", "settings": chosen}, figures)


def _prefixes(config: dict[str, Any]) -> list[str]:
    """Such as T5's "summarize: "."""
    tasks = (config.get("task_specific_params") or {}).values()
    found = (each.get("prefix") for each in (config, *tasks) if isinstance(each, dict))
    return [prefix for prefix in found if isinstance(prefix, str)]


def _held_out(corpus: Corpus, share: float) -> Iterator[tuple[str, int]]:
    """Blocks of each source, with how much each of their tokens has added to the counts."""
    for source in corpus.sources:
        times, size = dict(source.sample.blocks()), source.stats["bytes"]
        for block in hold_out(times, share * size, limit=size / 2):
            yield block.decode(), round(times[block] * source.weight * corpus.unit)
