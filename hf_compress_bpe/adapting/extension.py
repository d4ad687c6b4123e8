"""The blueprint of an extended tokenizer: merging starts where the base's merges leave off."""

from itertools import pairwise

from tokenizers import Tokenizer

from hf_compress_bpe.adapting.alphabet import share_places
from hf_compress_bpe.adapting.base_words import cut_out, encode_words, tokens_for
from hf_compress_bpe.adapting.lost_split import splitter_for_learning
from hf_compress_bpe.counting.words import Words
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
    def __init__(self, bpe: Anatomy, keep_ascii: bool, threads: int) -> None:
        refuse_new_tokens_among_timestamps(bpe)
        super().__init__(splitter_for_learning(bpe), list(bpe.added), (), (), self._appended)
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
            cut_out(encode_words(bpe, each, tokens, self._threads), barred)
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
        chosen, merges = share_places(self._bpe, vocabulary, characters, places)
        return draft.keeping([*starting[:old], *chosen, *map("".join, merges)])

    def _appended(self, ids: dict[str, int], merges: list[SpelledMerge]) -> Tokenizer:
        bpe = self._bpe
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
