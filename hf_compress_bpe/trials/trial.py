"""`trial`: the same small model with each of several tokenizers."""

from collections.abc import Collection

from hf_compress_bpe.comparing.measure import named_encoders
from hf_compress_bpe.corpus.named import named_sources
from hf_compress_bpe.encoding.encoder import compiled_encoder
from hf_compress_bpe.errors import UsageError, as_list, import_extra, option, require_choice
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import say
from hf_compress_bpe.studies.journal import journal_in, key_of
from hf_compress_bpe.studies.result import StudyResult
from hf_compress_bpe.trials.entrants import Entrant
from hf_compress_bpe.trials.options import TrialOptions
from hf_compress_bpe.trials.sizes import SIZES
from hf_compress_bpe.trials.text import read_text

# The text is held once as it is, and once in each tokenizer's ids.
_MEMORY_PER_TEXT_BYTE = 16
# Enough to tell each tokenizer's bytes per token.
_PLANNING_BYTES = 500_000


@takes(TrialOptions)
def trial(options: TrialOptions) -> StudyResult:
    """Train the same small transformer with each tokenizer, and say which gives the better model.

    `tokenizers` is one tokenizer, a list or `{name: tokenizer}`, and `data` may be `{name: data}`.
    `result.rows` has a row for each tokenizer, and `result.summary()` the verdict.
    """
    show, resources = options.show_progress, Resources.of(options.threads, options.max_memory)
    if options.width is not None:
        require_choice("width", str(options.width), list(map(str, SIZES)))
    sources = named_sources(options.data, options, "data")
    scored = {} if options.eval_data is None else named_sources(options.eval_data, options, "data")
    if not sources or not (scored or options.eval_data is None):
        raise UsageError(
            f"{'eval_data' if sources else 'data'} is empty; pass at least one data set."
        )
    for module in ("torch", "psutil"):
        import_extra(module, "trial", extra="torch")
    from hf_compress_bpe.adapting.model.devices import chosen_device
    from hf_compress_bpe.trials.plan import Plan, plan_for
    from hf_compress_bpe.trials.result import described, result_of
    from hf_compress_bpe.trials.runs import Machine, finish_runs

    machine = Machine(chosen_device(options.device), resources.threads, resources.max_memory)
    plain = named_encoders(options.tokenizers)
    sharing = _sharing(plain, options)

    with journal_in(options, "trial", [*sources.values(), *scored.values()]) as journal:
        text = read_text(sources, scored, resources.max_memory // _MEMORY_PER_TEXT_BYTE, show=show)
        if not text.training:
            raise UsageError(f"All the text is also in {option('eval_data')}. Give it other text.")
        sample, text_bytes = text.cut_to(_PLANNING_BYTES, 0), sum(map(len, text.training))
        encoders = {
            name: compiled_encoder(each, show_progress=show) for name, each in plain.items()
        }
        entrants = [
            Entrant(name, encoder, sample, options.threads, shares=name in sharing)
            for name, encoder in encoders.items()
        ]
        # Timing again would give another plan, for which no run has begun.
        asked = options.minutes, options.seeds, options.width, options.steps, machine.device.type
        if (key := key_of([each.causes for each in entrants], text_bytes, asked)) not in journal:
            journal[key] = plan_for(entrants, text_bytes, machine, options)._asdict()
        plan = Plan(**journal[key])
        if show:
            say(f"Training {described(plan, entrants, options.seeds)}, on {machine.device}.")
            say(plan.outlook(options.minutes))
            if not journal.folder:
                say(f"Pass {option('output')} to save the curves, and to continue after a stop.")
        text = plan.part_of(text, entrants)
        entrants = [each.on(text) for each in entrants]
        finish_runs(plan.all_runs(entrants, options.seeds), machine, journal, show=show)
        return journal.publish(result_of(plan, entrants, options.seeds, text.shares, journal))


def _sharing(names: Collection[str], options: TrialOptions) -> Collection[str]:
    for name in (chosen := as_list(options.share_spelling_for)):
        require_choice("share_spelling_for", name, names)
    if chosen and options.share_spelling:
        raise UsageError(
            f"{option('share_spelling')} is for every tokenizer. Leave it or "
            f"{option('share_spelling_for')} out."
        )
    return chosen or (names if options.share_spelling else ())
