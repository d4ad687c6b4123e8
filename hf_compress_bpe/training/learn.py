"""The second stage: from counted words to merges, inside words and then across them."""

import warnings
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hf_compress_bpe.counting.counter import WordCounter
from hf_compress_bpe.counting.selection import keep_commonest
from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import TokenizerWarning, UsageError
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.merging.choosers import ExactChooser, FastChooser
from hf_compress_bpe.merging.encoder import encode
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.merging.probing import Prober
from hf_compress_bpe.merging.sequences import Rules, Sequences, Vocabulary
from hf_compress_bpe.merging.stream import Stream
from hf_compress_bpe.progress import progress
from hf_compress_bpe.tokenizer.splits import Split
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.compressors import compressor_for
from hf_compress_bpe.training.gather import Corpus
from hf_compress_bpe.training.settings import MergeSettings
from hf_compress_bpe.training.symbols import starting_tokens, symbols_in, to_sequences


class Learned(NamedTuple):
    vocabulary: Vocabulary
    # How often each token occurs in the text of the last stage.
    token_counts: np.ndarray
    superwords: int = 0


@dataclass(frozen=True)
class Learner:
    corpus: Corpus
    settings: MergeSettings
    vocab_size: int
    resources: Resources
    show_progress: bool = True
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    def learn(
        self, blueprint: Blueprint, superwords: float = 0.0, loose_split: Split | None = None
    ) -> Learned:
        """`superwords` is the share of the vocabulary to learn under `loose_split`."""
        learned = self.within_words(
            blueprint, self.vocab_size - round(superwords * self.vocab_size)
        )
        if superwords and loose_split:
            learned = self.across_words(learned.vocabulary, loose_split)
        self.warn_if_short(learned.vocabulary)
        return learned

    def classic(self) -> "Learner":
        """A learner of classic BPE on the same counts."""
        settings = replace(self.settings, objective="frequency", exact=False, level=None)
        return replace(self, settings=settings, show_progress=False)

    def within_words(self, blueprint: Blueprint, size: int) -> Learned:
        byte_level = blueprint.splitter.byte_level
        words = self.corpus.selection.words
        pieces = blueprint.splitter.pieces(self.corpus.validation)
        alphabet = set(blueprint.alphabet)
        if not (byte_level and len(alphabet) >= 256):
            alphabet.update(*(symbols_in(each, byte_level=byte_level) for each in (words, pieces)))
        vocabulary = Vocabulary(starting_tokens(blueprint.first_tokens, alphabet))
        require_room(self.vocab_size, len(vocabulary.tokens))
        engine = self.engine(
            to_sequences(words, vocabulary.tokens, byte_level=byte_level), vocabulary, size
        )
        self.run(engine, to_sequences(pieces, vocabulary.tokens, byte_level=byte_level))
        return Learned(vocabulary, engine.token_counts())

    def across_words(self, vocabulary: Vocabulary, loose_split: Split) -> Learned:
        """Early merges can fire across the old boundaries, so the sample is encoded anew."""
        splitter = ScannerSplitter(loose_split)
        inside_words = len(vocabulary.tokens)
        engine = self.engine(
            self._encoded_sample(splitter, vocabulary), vocabulary, self.vocab_size
        )
        validation = self.encoded(splitter.pieces(self.corpus.validation), vocabulary)
        self.run(engine, validation, "Superwords")
        return Learned(vocabulary, engine.token_counts(), len(vocabulary.tokens) - inside_words)

    def engine(
        self,
        sequences: Sequences,
        vocabulary: Vocabulary,
        size: int,
        apart: frozenset[int] = frozenset(),
    ) -> Engine:
        """An engine that continues `vocabulary`, in whose ids `sequences` is, up to `size`."""
        min_count = self.settings.min_frequency * self.corpus.unit
        rules = Rules(self.settings.max_token_bytes, min_count, apart)
        return Engine(sequences, vocabulary, rules, size)

    def run(self, engine: Engine, validation: Sequences, label: str = "Merging") -> None:
        """Apply the objective. `validation` is the pieces of `corpus.validation`, in order."""
        settings = self.settings
        with progress(label, max(engine.room, 0), " merges", show=self.show_progress) as advance:
            if settings.uses_compressor:
                compressor = compressor_for(settings, self.vocab_size)
                # A user's function may not be safe to call from two threads.
                threads = 1 if callable(settings.objective) else self.resources.threads
                chooser = (ExactChooser if settings.exact else FastChooser)(settings.candidates)
                prober = Prober(compressor, chooser, threads, self.checkpoint)
                prober.merge(engine, Stream.of(validation), advance)
            by_frequency = settings.objective == "frequency"
            engine.merge_best(None if by_frequency else settings.token_cost, advance)

    def warn_if_short(self, vocabulary: Vocabulary) -> None:
        if len(vocabulary.tokens) < self.vocab_size:
            warnings.warn(
                f"The vocabulary has {len(vocabulary.tokens):,} tokens, not {self.vocab_size:,}: "
                "no pair is left in the text that is frequent and short enough to merge. "
                "Train on more text, or ask for fewer tokens.",
                TokenizerWarning,
                stacklevel=2,
            )

    def loose_words(self, splitter: ScannerSplitter) -> Words:
        """The sample's pieces under the loose split, counted."""
        with WordCounter(
            splitter,
            threads=self.resources.threads,
            max_bytes=self.resources.counting_bytes,
            damp=self.corpus.damped,
        ) as counter:
            counter.add_weighted_blocks(self.corpus.sample)
            return Words.joined(list(counter.totals()))

    def encoded(self, words: Words, vocabulary: Vocabulary) -> Sequences:
        sequences = to_sequences(words, vocabulary.tokens, byte_level=True)
        return encode(sequences, vocabulary, self.resources.threads)

    def _encoded_sample(self, splitter: ScannerSplitter, vocabulary: Vocabulary) -> Sequences:
        words = self.loose_words(splitter)
        sequences = self.encoded(words, vocabulary)
        fitting = self.resources.max_symbols / max(len(sequences.symbols) + len(words.counts), 1)
        if fitting >= 1:
            return sequences
        del sequences
        kept = keep_commonest([words], int(fitting * (len(words.content) + len(words.counts))))
        return self.encoded(kept.words, vocabulary)


def require_room(vocab_size: int, starting_size: int) -> None:
    if vocab_size < starting_size:
        raise UsageError(
            f"vocab_size is {vocab_size}, but the alphabet and the special tokens alone take "
            f"{starting_size}. Ask for at least {starting_size}."
        )
