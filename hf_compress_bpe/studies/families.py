"""The families of tokenizer that `study scale` trains.

Those of `tokenizers` all use GPT-2's split, which drops nothing. So they differ only in their
models, and only an unknown token can lose text.
"""

import json
import warnings
from collections.abc import Iterator, Sequence

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from hf_compress_bpe.errors import TokenizerWarning, UsageError, rust_errors_as
from hf_compress_bpe.jit.kernels import interruptibly
from hf_compress_bpe.memory import Resources
from hf_compress_bpe.tokenizer.splits import GPT2
from hf_compress_bpe.training.options import PresetName
from hf_compress_bpe.training.train import train

OURS = "ours"
_UNKNOWN = "[UNK]"
# In place of ##, which code and Markdown are full of. Unicode reserves this one for internal use.
_CONTINUES = "\ufdd0"


class TrainingFailed(Exception):
    """One point of a study cannot be trained. The others can go on."""


class Family:
    """Trains on one text, at any of `vocab_sizes`."""

    def __init__(
        self,
        name: str,
        texts: Sequence[str],
        vocab_sizes: Sequence[int],
        resources: Resources,
        preset: PresetName = "standard",
    ) -> None:
        self.name, self.texts, self.resources, self.preset = name, texts, resources, preset
        self._largest_size = max(vocab_sizes)
        self._largest: Tokenizer | None = None

    def at(self, vocab_size: int) -> Tokenizer:
        if self.name == OURS:
            try:
                return self._train_ours(vocab_size)
            except UsageError as error:
                raise TrainingFailed(error) from error
        if self.name == "unigram":
            return train_peer(self.name, self.texts, vocab_size)
        if self._largest is None:
            self._largest = train_peer(self.name, self.texts, self._largest_size)
        return _cut_to(self._largest, vocab_size)

    def _train_ours(self, vocab_size: int) -> Tokenizer:
        threads, max_memory = self.resources.threads, self.resources.max_memory
        with warnings.catch_warnings():
            # Little text cannot fill a vocabulary, and the rows give the size that was reached.
            warnings.simplefilter("ignore", TokenizerWarning)
            return train(
                iter(self.texts),
                vocab_size,
                preset=self.preset,
                threads=threads,
                max_memory=max_memory,
                show_progress=False,
            ).tokenizer


def train_peer(family: str, texts: Sequence[str], vocab_size: int) -> Tokenizer:
    tokenizer, trainer = _untrained(family, vocab_size)
    stopped = False

    def until_stopped() -> Iterator[str]:
        return (text for text in texts if not stopped)

    try:
        with rust_errors_as(TrainingFailed):
            interruptibly(tokenizer.train_from_iterator, until_stopped(), trainer)
    finally:
        stopped = True
    return tokenizer


def _untrained(family: str, vocab_size: int) -> tuple[Tokenizer, trainers.Trainer]:
    common = {"vocab_size": vocab_size, "show_progress": False}
    if family == "bpe":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer, tokenizer.decoder = GPT2.pre_tokenizer(), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        return tokenizer, trainers.BpeTrainer(initial_alphabet=alphabet, **common)

    settings = {**common, "special_tokens": [_UNKNOWN]}
    if family == "unigram":
        model, trainer = models.Unigram(), trainers.UnigramTrainer(unk_token=_UNKNOWN, **settings)
    elif family == "wordpiece":
        model = models.WordPiece(unk_token=_UNKNOWN, continuing_subword_prefix=_CONTINUES)
        trainer = trainers.WordPieceTrainer(continuing_subword_prefix=_CONTINUES, **settings)
    else:
        model, trainer = models.WordLevel(unk_token=_UNKNOWN), trainers.WordLevelTrainer(**settings)
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(GPT2.pattern), behavior="isolated")
    tokenizer.decoder = decoders.Sequence([decoders.Fuse(), decoders.Replace(_CONTINUES, "")])
    return tokenizer, trainer


def _cut_to(tokenizer: Tokenizer, vocab_size: int) -> Tokenizer:
    """These trainers add tokens in order, so a smaller run would have stopped here."""
    if tokenizer.get_vocab_size() <= vocab_size:
        return tokenizer
    saved = json.loads(tokenizer.to_str())
    model = saved["model"]
    if model["type"] == "WordPiece":  # which keeps its whole alphabet, however large
        letters = (i for t, i in model["vocab"].items() if len(t.removeprefix(_CONTINUES)) == 1)
        vocab_size = max(vocab_size, max(letters) + 1)
    model["vocab"] = {token: i for token, i in model["vocab"].items() if i < vocab_size}
    if model["type"] == "BPE":
        kept = model["vocab"]
        model["merges"] = [m for m in model["merges"] if all(t in kept for t in (*m, "".join(m)))]
    return Tokenizer.from_str(json.dumps(saved))
