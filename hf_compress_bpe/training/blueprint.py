"""Everything about a new tokenizer but its merges."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from tokenizers import Tokenizer, decoders, models, processors
from tokenizers.pre_tokenizers import PreTokenizer

from hf_compress_bpe.counting.counting_pass import Counting
from hf_compress_bpe.counting.splitters import Splitter, splitter_for
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.merging.unigram import PARTS_OF_A_BIT
from hf_compress_bpe.tokenizer.anatomy import SpelledMerge
from hf_compress_bpe.tokenizer.splits import ALPHABET, regex_pre_tokenizer, unspell
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.morphemes import Morphemes
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.special_tokens import own_specials
from hf_compress_bpe.training.symbols import symbols_in, to_sequences


class Start(NamedTuple):
    """The tokens that merging starts from, and the text in their ids."""

    tokens: list[str]
    words: Sequences
    validation: Sequences
    # Two of these ids never merge with each other.
    apart: frozenset[int] = frozenset()
    # Places beyond `vocab_size`, for tokens that a later stage removes.
    extra: int = 0


@dataclass
class Blueprint:
    splitter: Splitter
    # Boundaries in the text, of which no part is learned.
    markers: Sequence[str]
    # The first ids. The alphabet follows them: these characters and all that the text has.
    first_tokens: Sequence[str]
    alphabet: Collection[str]
    # From token to id, and the merges in order, to the finished tokenizer.
    assemble: Callable[[dict[str, int], list[SpelledMerge]], Tokenizer]
    # For tokenizer_config.json.
    config: Mapping[str, Any] = field(default_factory=dict)
    # The text that a merged token stands for.
    text_of: Callable[[str], bytes] = field(default_factory=lambda: unspell)
    morphemes: Morphemes | None = None
    # Whether the model that it is assembled into has `ignore_merges` on in any case.
    whole_words: bool = False

    @property
    def min_vocab_size(self) -> int:
        return len({*self.first_tokens, *self.alphabet})

    def counting(self, settings: Settings) -> Counting:
        return counting_for(self.splitter, self.markers, settings)

    def mergeable(self, words: Words) -> Words:
        """The stretches inside which merges are learned."""
        return self.morphemes.cut(words) if self.morphemes else words

    def start(self, words: Words, validation: Words) -> Start:
        """From single symbols, in BpeTrainer's order."""
        byte_level, texts = self.splitter.byte_level, (words, validation)
        alphabet = set(self.alphabet)
        if not (byte_level and len(alphabet) >= 256):
            alphabet.update(*(symbols_in(each, byte_level=byte_level) for each in texts))
        tokens = list(dict.fromkeys([*self.first_tokens, *sorted(alphabet)]))
        spelled = partial(to_sequences, tokens=tokens, byte_level=byte_level)
        return Start(tokens, spelled(words), spelled(validation))

    def finish(self, draft: Draft, settings: Settings, unit: int) -> Draft:
        """What this kind of tokenizer needs after merging."""
        return draft

    def build(self, draft: Draft) -> Tokenizer:
        tokenizer = self.assemble(draft.ids(), draft.vocabulary.spelled_merges())
        if draft.vocabulary.whole_words:
            tokenizer.model.ignore_merges = True
        if draft.vocabulary.prices is not None:
            bits = draft.vocabulary.prices / PARTS_OF_A_BIT
            scores = dict(zip(draft.vocabulary.tokens, (-bits).tolist(), strict=True))
            tokenizer.model = models.Unigram([(each, scores[each]) for each in draft.ids()], None)
        if draft.split:
            tokenizer.pre_tokenizer = draft.split.pre_tokenizer()
        return tokenizer


def counting_for(splitter: Splitter, markers: Sequence[str], settings: Settings) -> Counting:
    return Counting(
        splitter,
        markers,
        settings,
        settings.resources,
        settings.split_identity(),
        validation_bytes=settings.validation_bytes if settings.uses_compressor else 0,
        needs_sample=settings.uses_compressor or bool(settings.superwords),
    )


def require_room(vocab_size: int, starting_size: int) -> None:
    if vocab_size < starting_size:
        raise UsageError(
            f"{option('vocab_size')} is {vocab_size}, but the alphabet and the special and added "
            f"tokens alone take {starting_size}. Ask for at least {starting_size}."
        )


def word_pre_tokenizer(settings: Settings) -> PreTokenizer:
    split = settings.word_split
    return split.pre_tokenizer() if split else regex_pre_tokenizer(settings.split_regex or "")


def byte_level_blueprint(settings: Settings) -> Blueprint:
    specials, words = own_specials(settings), word_pre_tokenizer(settings)
    saved = settings.loose_split.pre_tokenizer() if settings.superwords else words

    def assemble(vocab: dict[str, int], merges: list[SpelledMerge]) -> Tokenizer:
        tokenizer = _byte_level(models.BPE(vocab, merges), saved)
        specials.add_to(tokenizer)
        if settings.add_bos or settings.masked_lm:
            tokenizer.post_processor = _around_texts(specials.config, vocab)
        return tokenizer

    splitter, first = splitter_for(_byte_level(models.BPE(), words)), specials.tokens
    return Blueprint(splitter, first, first, ALPHABET, assemble, specials.config)


def _byte_level(model: models.BPE, pre_tokenizer: PreTokenizer) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _around_texts(
    config: Mapping[str, Any], vocab: Mapping[str, int]
) -> processors.TemplateProcessing:
    """Written as JSON, since the constructor would parse a `:`, `$` or space in a token."""

    def piece(kind: str, name: str, type_id: int = 0) -> dict[str, Any]:
        return {kind: {"id": name, "type_id": type_id}}

    start, sep = config["bos_token"], config.get("sep_token")
    first = [piece("SpecialToken", start), piece("Sequence", "A")]
    if sep:
        first.append(piece("SpecialToken", sep))
        second = [piece("Sequence", "B"), piece("SpecialToken", sep)]
    else:
        second = [piece("SpecialToken", start, 1), piece("Sequence", "B", 1)]
    state = {
        "type": "TemplateProcessing",
        "single": first,
        "pair": first + second,
        "special_tokens": {
            token: {"id": token, "ids": [vocab[token]], "tokens": [token]}
            for token in filter(None, (start, sep))
        },
    }
    processor = processors.TemplateProcessing()
    processor.__setstate__(json.dumps(state).encode())
    return processor
