"""How merging goes on from where a base's own merges leave off."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.adapting.base_split import splitter_with
from hf_compress_bpe.adapting.base_words import encode_words, tokens_for
from hf_compress_bpe.adapting.widening import in_runs, widened
from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.merging.sequences import Sequences, Vocabulary
from hf_compress_bpe.tokenizer.anatomy import (
    Anatomy,
    SpelledMerge,
    missing_joins,
    refuse_new_tokens_among_timestamps,
)
from hf_compress_bpe.training.blueprint import Blueprint, Start
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.settings import Settings


class Extension(Blueprint):
    """Merging starts where the base's merges leave off."""

    def __init__(self, bpe: Anatomy, further: str | None, keep_ascii: bool, threads: int) -> None:
        refuse_new_tokens_among_timestamps(bpe)
        # A bound method would make a cycle, which would keep the base in memory.
        assemble = partial(_appended, bpe)
        super().__init__(splitter_with(bpe, further), list(bpe.added), (), (), assemble)
        self.bpe, self._further, self._keep_ascii, self._threads = bpe, further, keep_ascii, threads
        self.text_of = bpe.bytes_of

    def widened(self, *, marks: bool = False, phrases: bool = False) -> "Extension | None":
        bpe, further = self.bpe, self._further
        if further and not bpe.byte_level:  # Such a base saves no split, so only ours changes.
            return Extension(bpe, in_runs(further, bpe.space), self._keep_ascii, self._threads)
        wider = widened(bpe, marks=marks, phrases=phrases)
        return Extension(wider, further, self._keep_ascii, self._threads) if wider else None

    def after(self, extended: Tokenizer) -> "Extension":
        """Under this split, from where another extension of the base left off."""
        more = Anatomy(extended)
        bpe = Anatomy(self.bpe.rebuild(more.vocab, more.merges))
        return Extension(bpe, self._further, self._keep_ascii, self._threads)

    def start(self, words: Words, validation: Words) -> Start:
        """New merges rank after the old ones, so they see text exactly as the base leaves it.

        Learning them from that same state is what makes each of them reachable.
        """
        bpe = self.bpe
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
        vocabulary, old = draft.vocabulary, len(self.bpe.vocab)
        starting = vocabulary.tokens[: vocabulary.first_merged_id]
        uses = zip(starting[old:], draft.keeping(starting).counts[old:].tolist(), strict=True)
        least = max(settings.min_frequency * unit, 1)
        characters = {character: count for character, count in uses if count >= least}
        places = settings.vocab_size - self.bpe.size
        chosen, merges = _share_places(self.bpe, vocabulary, characters, places)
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
