"""`shrink`: the tokens of an existing tokenizer that a corpus needs most."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from hf_compress_bpe.adapting.base import Base, load_base
from hf_compress_bpe.adapting.base_split import splitter_of
from hf_compress_bpe.adapting.base_words import encode_words, tokens_for
from hf_compress_bpe.adapting.options import ShrinkOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.counting.gather import gather
from hf_compress_bpe.counting.options import NO_PRIVACY
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.options import takes
from hf_compress_bpe.tokenizer.anatomy import FALLBACK_TOKENS, Anatomy, SpelledMerge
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
    base = load_base(options.tokenizer, "shrunk", settings.resources, options.vocab_size)
    result = _shrunk(base, inputs, replace(settings, resources=base.resources))
    del base  # which leaves its memory for saving
    if folder:
        save_to_checked_folder(result, folder, overwrite=options.overwrite)
    return result


def _shrunk(base: Base, inputs: Inputs, settings: Settings) -> AdaptedResult:
    """The corpus ends with this call."""
    bpe, vocab_size = base.bpe, settings.vocab_size
    if vocab_size > len(bpe.vocab):
        raise UsageError(
            f"{option('vocab_size')} is {vocab_size:,}, but the tokenizer has only "
            f"{len(bpe.vocab):,} tokens. Ask for fewer, or use extend."
        )
    require_room(vocab_size, len(_required_tokens(bpe)))
    corpus = gather(inputs, counting_for(splitter_of(bpe), list(bpe.added), settings))
    words = corpus.selection.words
    tokens = tokens_for(bpe, words)
    uses = token_uses(encode_words(bpe, words, tokens, settings.resources.threads), len(tokens))
    kept = _best_tokens(bpe, dict(zip(tokens, uses.tolist(), strict=True)), vocab_size)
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


def _required_tokens(bpe: Anatomy) -> set[str]:
    """What must stay for every text to survive a round trip and every template to work."""
    characters = {token for token in bpe.vocab if len(token) == 1}
    if bpe.byte_fallback and all(token in bpe.vocab for token in FALLBACK_TOKENS):
        # Spelled in bytes, the space marker would decode as itself and not as a space.
        characters &= {bpe.space}
    return bpe.structural | characters


def _derivations(bpe: Anatomy) -> dict[str, tuple[str, ...]]:
    """The pieces that each ordinary token of several characters is last merged from.

    Tokenizers converted from SentencePiece or tiktoken list every way to make a token, but only
    one ever fires. A token that no merge builds gets the pieces at which merging stops.
    """
    ways = Counter(left + right for left, right in bpe.merges)
    parts: dict[str, tuple[str, ...]] = {a + b: (a, b) for a, b in bpe.merges if ways[a + b] == 1}
    ranks = {merge: rank for rank, merge in enumerate(bpe.merges)}
    for token in bpe.vocab:
        if len(token) > 1 and token not in parts and bpe.is_ordinary(token):
            pieces = _merge_until_two(token, ranks)
            parts[token] = tuple(piece for piece in pieces if piece in bpe.vocab)
    return parts


def _merge_until_two(token: str, ranks: Mapping[SpelledMerge, int]) -> list[str]:
    pieces = list(token)
    while len(pieces) > 2:
        pairs = enumerate(itertools.pairwise(pieces))
        best = min(((ranks[pair], at) for at, pair in pairs if pair in ranks), default=None)
        if best is None:
            break
        at = best[1]
        pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
    return pieces


def _best_tokens(bpe: Anatomy, uses: Mapping[str, float], size: int) -> set[str]:
    """The `size` tokens that save the most, given how often the corpus `uses` each.

    A merge saves one token each time it fires, whether its result stays or is merged further.
    So no token is worth less than one built from it, and the best tokens include their ancestors.
    Ties, and the places that the corpus leaves free, go to the lowest ids.
    """
    parts = _derivations(bpe)
    longest_first = sorted(parts, key=len, reverse=True)
    saving = dict(uses)
    for token in longest_first:
        for part in parts[token]:
            saving[part] += saving[token]
    if not bpe.byte_level:
        for token in [token for token in saving if len(token) == 1]:
            saving[token] *= max(1, len(token.encode()) - 1)  # it would fall back to its bytes
    last_id = dict(bpe.vocab)
    for token in reversed(longest_first):
        last_id[token] = max(last_id[piece] for piece in (token, *parts[token]))
    required = _required_tokens(bpe)
    optional = sorted(
        bpe.vocab.keys() - required,
        key=lambda token: (-saving[token], last_id[token], len(token), bpe.vocab[token]),
    )
    return required.union(optional[: size - len(required)])
