"""`extend`: more merges for an existing tokenizer, learned from where its own leave off."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.adapting.base import Base, load_base
from hf_compress_bpe.adapting.base_split import splitter_for_learning
from hf_compress_bpe.adapting.base_words import encode_words, tokens_for
from hf_compress_bpe.adapting.options import AdaptOptions, ExtendOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.adapting.summary import tokens_added
from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.merging.sequences import Sequences, Vocabulary
from hf_compress_bpe.options import takes
from hf_compress_bpe.tokenizer.anatomy import (
    Anatomy,
    SpelledMerge,
    missing_joins,
    refuse_new_tokens_among_timestamps,
    unreachable,
)
from hf_compress_bpe.training.blueprint import Blueprint, Start
from hf_compress_bpe.training.draft import Draft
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
    result = extended(base, inputs, settings, options)
    del base  # which leaves its memory for saving
    release_free_memory()
    what = "Leaving ASCII alone, added" if options.keep_ascii else "Added"
    warn_if_short(tokens_added(result.record), options.new_tokens, result.record["corpus"], what)
    if folder:
        save_to_checked_folder(result, folder, overwrite=options.overwrite)
    return result


def extended(
    base: Base, inputs: Inputs, settings: Settings, options: ExtendOptions | AdaptOptions
) -> AdaptedResult:
    """The corpus ends with this call."""
    size = min(base.bpe.size + options.new_tokens, MAX_VOCAB_SIZE)
    settings = settings.under_rules_of(base.config)
    settings = replace(settings, vocab_size=size, resources=base.resources)
    blueprint = Extension(base.bpe, options.keep_ascii, settings.resources.threads)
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
        "new_tokens": options.new_tokens,
        "keep_ascii": options.keep_ascii,
        **{name: value for name, value in settings.to_record(()).items() if name in own},
        **settings.rules(),
    }
    return AdaptedResult("extend", base, tokenizer, job.corpus, recorded, changes)


class Extension(Blueprint):
    """Merging starts where the base's merges leave off."""

    def __init__(self, bpe: Anatomy, keep_ascii: bool, threads: int) -> None:
        refuse_new_tokens_among_timestamps(bpe)
        # A bound method would make a cycle, which would keep the base in memory.
        assemble = partial(_appended, bpe)
        super().__init__(splitter_for_learning(bpe), list(bpe.added), (), (), assemble)
        self._bpe, self._keep_ascii, self._threads = bpe, keep_ascii, threads
        self.text_of = bpe.bytes_of

    def start(self, words: Words, validation: Words) -> Start:
        """New merges rank after the old ones, so they see text exactly as the base leaves it.

        Learning them from that same state is what makes each of them reachable.
        """
        bpe = self._bpe
        tokens = tokens_for(bpe, words, validation)
        checked = enumerate(tokens if self._keep_ascii else ())
        apart = frozenset(index for index, token in checked if bpe.bytes_of(token).isascii())
        barred = [index for index in apart if tokens[index] not in bpe.vocab]
        training, stream = (
            _cut_out(encode_words(bpe, each, tokens, self._threads), barred)
            for each in (words, validation)
        )
        return Start(tokens, training, stream, apart, extra=len(tokens) - bpe.size)

    def finish(self, draft: Draft, settings: Settings, unit: int) -> Draft:
        """The characters that the base lacks compete with the merges for the new places."""
        vocabulary, old = draft.vocabulary, len(self._bpe.vocab)
        starting = vocabulary.tokens[: vocabulary.first_merged_id]
        uses = zip(starting[old:], draft.keeping(starting).counts[old:].tolist(), strict=True)
        least = max(settings.min_frequency * unit, 1)
        characters = {character: count for character, count in uses if count >= least}
        places = settings.vocab_size - self._bpe.size
        chosen, merges = _share_places(self._bpe, vocabulary, characters, places)
        return draft.keeping([*starting[:old], *chosen, *map("".join, merges)])


def _appended(bpe: Anatomy, ids: dict[str, int], merges: list[SpelledMerge]) -> Tokenizer:
    new = enumerate((token for token in ids if token not in bpe.vocab), bpe.size)
    vocab = {**bpe.vocab, **{token: index for index, token in new}}
    merges = [*bpe.merges, *merges]
    extended = bpe.rebuild(vocab, merges)
    if _is_pruned(bpe):
        # A new token can be the step that an old one lacked. tiktoken would take that step.
        ordinary = list(filter(bpe.is_ordinary, vocab))
        while joins := missing_joins(extended, ordinary):
            merges = sorted([*merges, *joins], key=lambda merge: vocab["".join(merge)])
            extended = bpe.rebuild(vocab, merges)
    return extended


def _is_pruned(bpe: Anatomy) -> bool:
    """Whether it follows tiktoken's rule with no more merges than that takes."""
    if not (bpe.byte_level and bpe.model.get("ignore_merges")):
        return False
    made = [bpe.vocab[left + right] for left, right in bpe.merges]
    # Converters from tiktoken list every way to spell a token, which is about twice as many.
    return (
        len(made) < len(bpe.vocab)
        and all(first <= second for first, second in pairwise(made))
        and not missing_joins(bpe.tokenizer, filter(bpe.is_ordinary, bpe.vocab))
    )


def _share_places(
    bpe: Anatomy, learned: Vocabulary, characters: Mapping[str, float], places: int
) -> tuple[list[str], list[SpelledMerge]]:
    """The `characters` and the first merges that save the most tokens in `places` new tokens.

    Merges cannot build a character from fallback bytes, so it has to become a token outright. All
    missing characters took part in merging on trial.
    """

    def saving(character: str) -> float:
        if bpe.byte_level or not bpe.byte_fallback:
            return float("inf")  # today it is dropped, or becomes the unknown token
        return characters[character] * (len(character.encode()) - 1)

    ranked = sorted(characters, key=lambda char: (-saving(char), -characters[char], char))
    rivals = [*((saving(char), 1) for char in ranked), *((m.count, 0) for m in learned.merges)]
    winners = sum(is_character for _, is_character in sorted(rivals, reverse=True)[:places])
    chosen = dict.fromkeys(ranked[:winners])
    merges: list[SpelledMerge] = []
    for merge in learned.spelled_merges():
        needed = {part: None for part in merge if part in characters and part not in chosen}
        if len(chosen) + len(needed) + len(merges) >= places:
            break
        chosen.update(needed)
        merges.append(merge)
    spare = [char for char in ranked if char not in chosen][: places - len(chosen) - len(merges)]
    return [*chosen, *spare], merges


def _cut_out(sequences: Sequences, ids: list[int]) -> Sequences:
    """Remove these ids, dividing their words so that nothing merges across the gap."""
    gaps = np.flatnonzero(np.isin(sequences.symbols, ids))
    if not len(gaps):
        return sequences
    starts = np.union1d(sequences.bounds[:-1], gaps)
    ends = np.append(starts, len(sequences.symbols))
    lengths = np.diff(ends - np.searchsorted(gaps, ends))
    left = lengths > 0
    words = np.searchsorted(sequences.bounds[:-1], starts[left], side="right") - 1
    symbols, _, counts, holders = sequences
    holders = holders[words] if holders.size else holders
    return Sequences(np.delete(symbols, gaps), bounds_of(lengths[left]), counts[words], holders)
