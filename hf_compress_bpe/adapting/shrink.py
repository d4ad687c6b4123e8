"""`shrink`: the tokens of an existing tokenizer that a corpus needs most."""

from dataclasses import replace
from typing import Any

from hf_compress_bpe.adapting.base import load_base
from hf_compress_bpe.adapting.base_words import encode_words, splitter_of, tokens_for
from hf_compress_bpe.adapting.keeping import best_tokens, required_tokens
from hf_compress_bpe.adapting.options import ShrinkOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.counting.gather import gather
from hf_compress_bpe.counting.options import NO_PRIVACY
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.options import takes
from hf_compress_bpe.training.blueprint import counting_for, require_room
from hf_compress_bpe.training.options import TrainOptions
from hf_compress_bpe.training.presets import without_preset
from hf_compress_bpe.training.result import save_to_checked_folder
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.symbols import token_uses


@takes(ShrinkOptions)
def shrink(options: ShrinkOptions) -> AdaptedResult:
    """Keep the `vocab_size` tokens of a BPE tokenizer that serve `data` best.

    All bytes and added tokens stay, so any text still encodes without loss. Tokens keep their
    order but not their ids: `result.id_map` goes from the old to the new.
    """
    settings = Settings.of(without_preset(options.part(TrainOptions, **vars(NO_PRIVACY))))
    inputs = Inputs.of(options.data, settings)
    settings.warn_of_idle_options()
    folder = inputs.checked_folder(options.output, overwrite=options.overwrite)
    result = _shrunk(options.tokenizer, inputs, settings)
    if folder:
        save_to_checked_folder(result, folder, overwrite=options.overwrite)
    return result


def _shrunk(tokenizer: Any, inputs: Inputs, settings: Settings) -> AdaptedResult:
    """The base and the corpus end with this call, which leaves their memory for saving."""
    base = load_base(tokenizer, "shrunk", settings.resources, kept_tokens=settings.vocab_size)
    settings = replace(settings, resources=base.resources)
    bpe, vocab_size = base.bpe, settings.vocab_size
    if vocab_size > len(bpe.vocab):
        raise UsageError(
            f"{option('vocab_size')} is {vocab_size:,}, but the tokenizer has only "
            f"{len(bpe.vocab):,} tokens. Ask for fewer, or use extend."
        )
    require_room(vocab_size, len(required_tokens(bpe)))
    corpus = gather(inputs, counting_for(splitter_of(bpe), list(bpe.added), settings))
    words = corpus.selection.words
    tokens = tokens_for(bpe, words)
    uses = token_uses(encode_words(bpe, words, tokens, settings.resources.threads), len(tokens))
    kept = best_tokens(bpe, dict(zip(tokens, uses.tolist(), strict=True)), vocab_size)
    release_free_memory()

    merges = [(a, b) for a, b in bpe.merges if a in kept and b in kept and a + b in kept]
    in_order = sorted(kept, key=bpe.vocab.__getitem__)
    shrunk = bpe.rebuild({token: index for index, token in enumerate(in_order)}, merges)
    release_free_memory()
    changes = {
        "tokens_removed": len(bpe.vocab) - len(kept),
        "merges_removed": len(bpe.merges) - len(merges),
    }
    recorded = {"max_memory": settings.resources.max_memory}
    return AdaptedResult("shrink", base, shrunk, corpus, recorded, changes)
