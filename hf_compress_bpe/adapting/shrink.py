"""`shrink`: the tokens of an existing tokenizer that a corpus needs most."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from hf_compress_bpe.adapting.base import Base, load_base
from hf_compress_bpe.adapting.base_words import encode_words, tokens_for
from hf_compress_bpe.adapting.keeping import kept_tokens
from hf_compress_bpe.adapting.options import ShrinkOptions, TrimOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.counting.gather import gather
from hf_compress_bpe.counting.options import NO_PRIVACY
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.splitters import PipelineSplitter, splitter_for
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.options import takes
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.encoders import Encoder, load_encoder
from hf_compress_bpe.training.blueprint import counting_for
from hf_compress_bpe.training.options import MAX_VOCAB_SIZE, TrainOptions
from hf_compress_bpe.training.presets import without_preset
from hf_compress_bpe.training.result import save_to_checked_folder
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.symbols import token_uses

_NOTABLE = 0.02


@takes(ShrinkOptions)
def shrink(options: ShrinkOptions) -> AdaptedResult:
    """Keep the tokens of a BPE, Unigram or WordPiece tokenizer that serve `data` best.

    All added tokens stay, and all bytes or the letters of the text's scripts, so other text still
    encodes. Tokens keep their order but not their ids: `result.id_map` goes from old to new.
    """
    settings = shrinking_settings(options)
    inputs = Inputs.of(options.data, settings)
    settings.warn_of_idle_options()
    folder = inputs.checked_folder(options.output, overwrite=options.overwrite)
    base = load_base(options.tokenizer, "shrunk", settings.resources, settings.vocab_size)
    result = Shrinking(base, inputs, settings, options.vocab_size).result()
    del base  # which leaves its memory for saving
    if folder:
        save_to_checked_folder(result, folder, overwrite=options.overwrite)
    return result


def shrinking_settings(options: ShrinkOptions | TrimOptions, **changes: Any) -> Settings:
    changes |= {"vocab_size": options.vocab_size or MAX_VOCAB_SIZE, **vars(NO_PRIVACY)}
    return Settings.of(without_preset(options.part(TrainOptions, **changes)))


class Shrinking:
    """Reads the corpus. `texts` and `ids` are what a model needs whatever the corpus."""

    def __init__(
        self,
        base: Base,
        inputs: Inputs,
        settings: Settings,
        size: int | None,
        texts: Iterable[str] = (),
        ids: Collection[int] = (),
    ) -> None:
        self._base, self._size, old = base, size, base.anatomy
        if size and size > len(old.vocab):
            raise UsageError(
                f"{option('vocab_size')} is {size:,}, but the tokenizer has only "
                f"{len(old.vocab):,} tokens. Ask for fewer. A BPE can grow with extend."
            )
        self._encoder = load_encoder(old.tokenizer)
        self._needed = {token for token, index in old.vocab.items() if index in ids}
        if old.kind == "BPE":  # A size that is too small then shows before any text is read.
            kept_tokens(old, Counter(), size, self._needed)
        self._read(inputs, replace(settings, resources=base.resources))
        if (unknown := self._uses[old.unknown or ""] / max(self._uses.total(), 1)) >= _NOTABLE:
            warn(
                f"The base cannot read this text: {unknown:.0%} of its tokens are {old.unknown}. "
                "The result can do no better, so choose a base that knows the text's scripts."
            )
        # As common as the commonest, so that they stay unless there is hardly any room.
        most = max(self._uses.values(), default=1)
        for token in self._uses_in([*texts, *base.template_texts()]):
            self._uses[token] += most

    def _read(self, inputs: Inputs, settings: Settings) -> None:
        old, self._settings = self._base.anatomy, settings
        # The words of a byte-level BPE are counted many times faster than its tokens.
        by_words = old.kind == "BPE" and old.byte_level
        splitter = splitter_for(old.tokenizer) if by_words else _IdSplitter(self._encoder)
        self.corpus = gather(inputs, counting_for(splitter, list(old.added) * by_words, settings))
        words = self.corpus.selection.words
        if by_words:
            tokens = tokens_for(old, words)
            encoded = encode_words(old, words, tokens, settings.resources.threads)
            uses = zip(tokens, token_uses(encoded, len(tokens)).tolist(), strict=True)
        else:
            uses = ((old.tokenizer.id_to_token(int(at)), n) for at, n in words.to_dict().items())  # type: ignore[assignment]
        self._uses = Counter(dict(uses))

    def _uses_in(self, texts: Sequence[str]) -> Counter[str]:
        ids = chain.from_iterable(self._encoder.encode(texts))
        return Counter(map(self._base.anatomy.tokenizer.id_to_token, ids))

    def shrunk(self, without: Iterable[tuple[str, int]] = ()) -> Any:
        """The tokenizer, as it would be `without` these texts of the corpus, at these weights."""
        old, uses = self._base.anatomy, self._uses.copy()
        for text, weight in without:
            uses.subtract({token: n * weight for token, n in self._uses_in([text]).items()})
        kept = kept_tokens(old, +uses, self._size, self._needed)
        release_free_memory()
        return _keeping(old, kept)

    def result(self) -> AdaptedResult:
        old, tokenizer = self._base.anatomy, self.shrunk()
        release_free_memory()
        vocab = tokenizer.get_vocab()
        changes = {"tokens_removed": len(old.vocab) - len(vocab)}
        if old.merges:
            changes["merges_removed"] = len(old.merges) - len(_merges_among(old, vocab))
        recorded = {"max_memory": self._settings.resources.max_memory}
        return AdaptedResult("shrink", self._base, tokenizer, self.corpus, recorded, changes)


def _merges_among(old: Anatomy, kept: Collection[str]) -> list[tuple[str, str]]:
    return [(a, b) for a, b in old.merges if a in kept and b in kept and a + b in kept]


def _keeping(old: Anatomy, kept: set[str]) -> Any:
    in_order = sorted(kept, key=old.vocab.__getitem__)
    return old.rebuild({token: at for at, token in enumerate(in_order)}, _merges_among(old, kept))


class _IdSplitter(PipelineSplitter):
    """Its words are the ids of a text, in digits. So counting them counts the tokens exactly."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self.byte_level = encoder, False

    def _split(self, text: str) -> Any:
        return self._encoder.encode([text])[0]

    def _bytes(self, word: Any) -> bytes:
        return b"%d" % word
