"""`CompressionBpeTrainer`: in place of BpeTrainer, on the user's own pipeline."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from tokenizers import AddedToken, Tokenizer, models

from hf_compress_bpe.corpus.options import Documents
from hf_compress_bpe.counting.options import Damp, PrivacyOptions
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.splitters import splitter_for
from hf_compress_bpe.errors import UsageError, as_list
from hf_compress_bpe.options import OPEN, Option, RunOptions, described
from hf_compress_bpe.progress import forgiving_stderr
from hf_compress_bpe.tokenizer.anatomy import SpelledMerge
from hf_compress_bpe.tokenizer.splits import ALPHABET
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.options import (
    MergeOptions,
    PresetName,
    PruneOptions,
    TrainOptions,
    VocabSize,
)
from hf_compress_bpe.training.presets import with_preset
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.special_tokens import is_text
from hf_compress_bpe.training.stages import Job, learn, warn_if_short

_Unsupported = Annotated[Any, Option("BpeTrainer's option, which is refused unless it is empty.")]


@dataclass(frozen=True, kw_only=True)
class CompressionBpeTrainer(MergeOptions, PruneOptions, PrivacyOptions, RunOptions):
    """Trains the BPE model of a `tokenizers.Tokenizer` in place, and keeps the rest of it.

    `tokenizers` accepts only its own trainers, so call `trainer.train_from_iterator(tokenizer,
    texts)`, not the tokenizer's method. BpeTrainer's options keep their meanings and defaults.
    """

    vocab_size: VocabSize = 30000
    special_tokens: Annotated[
        Sequence[str | AddedToken],
        Option("These get the first ids, and no part of them is learned."),
    ] = ()
    initial_alphabet: Annotated[
        Iterable[str],
        Option("Characters to include. Under ByteLevel all 256 bytes are, unless under classic."),
    ] = ()
    max_token_length: Annotated[int | None, Option("Tokens are shorter than this.", low=1)] = None
    preset: Annotated[
        PresetName | None,
        Option("standard, less its split and padding token, or classic.", usual="as for train"),
    ] = None
    damp: Damp = OPEN
    limit_alphabet: _Unsupported = None
    continuing_subword_prefix: _Unsupported = None
    end_of_word_suffix: _Unsupported = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("limit_alphabet", "continuing_subword_prefix", "end_of_word_suffix"):
            if getattr(self, name) not in (None, ""):
                raise UsageError(f"CompressionBpeTrainer does not support {name}. Leave it out.")
        tokens = as_list(self.special_tokens)
        if isinstance(self.special_tokens, str) or not all(map(_is_token, tokens)):
            raise UsageError("special_tokens must be a list of non-empty strings or AddedTokens.")
        # Either may be an iterator.
        object.__setattr__(self, "special_tokens", tuple(tokens))
        object.__setattr__(self, "initial_alphabet", _characters(self.initial_alphabet))
        with forgiving_stderr():
            self._settings().warn_of_idle_options()

    def _settings(self, documents: Documents = "file") -> Settings:
        # BpeTrainer never refuses a pair of two starting symbols.
        longest = self.max_token_length and max(self.max_token_length - 1, 2)
        given = self.part(TrainOptions, data=None, max_token_bytes=longest, documents=documents)
        chosen = with_preset(given)
        if chosen.superwords:
            raise UsageError(
                f"preset={self.preset!r} needs a split of its own, and the trainer keeps your "
                "tokenizer's. Use train()."
            )
        if chosen.model_type != "bpe":
            raise UsageError(
                f"preset={self.preset!r} makes no BPE model, and the trainer keeps your "
                "tokenizer's. Use train()."
            )
        return Settings.of(replace(chosen, split=None))

    def train(self, tokenizer: Tokenizer, files: Sequence[str | PathLike[str]]) -> None:
        """Train `tokenizer` on `files`. Each line is a document, as it is for BpeTrainer."""
        paths = as_list(files)
        if not all(isinstance(path, str | PathLike) for path in paths):
            raise UsageError(
                f"files must be a list of paths; got {files!r:.60}. For texts, use "
                "train_from_iterator."
            )
        self._train(tokenizer, list(map(Path, paths)), self._settings("line"))

    def train_from_iterator(
        self, tokenizer: Tokenizer, iterator: Iterable[Any], length: int | None = None
    ) -> None:
        """Items are strings or batches of them. `length` is accepted, but progress is in bytes."""
        texts = iter(iterator) if isinstance(iterator, list | tuple) else iterator
        self._train(tokenizer, texts, self._settings())

    def _train(self, tokenizer: Tokenizer, data: Any, settings: Settings) -> None:
        blueprint, inputs = self._blueprint(tokenizer, settings), Inputs.of(data, settings)
        with forgiving_stderr():
            draft = learn(job := Job.reading(inputs, blueprint, settings))
            warn_if_short(len(draft.vocabulary.tokens), settings.vocab_size, job.corpus.stats)
        # Assigning only the model would leave the added tokens on their old ids.
        tokenizer.__setstate__(blueprint.build(draft).__getstate__())

    def _blueprint(self, tokenizer: Tokenizer, settings: Settings) -> Blueprint:
        if not isinstance(tokenizer, Tokenizer) or not isinstance(tokenizer.model, models.BPE):
            raise UsageError(
                "CompressionBpeTrainer needs a tokenizers.Tokenizer with a BPE model as its first "
                "argument. For a transformers tokenizer, use train(data, like=tokenizer)."
            )
        try:
            template = Tokenizer.from_str(tokenizer.to_str())
        except Exception as error:
            raise UsageError(f"The tokenizer cannot be saved as tokenizer.json: {error}") from error
        template.add_special_tokens(list(self.special_tokens))
        added = [token.content for _, token in sorted(template.get_added_tokens_decoder().items())]
        first = list(dict.fromkeys([*map(str, self.special_tokens), *added]))
        assemble = partial(_with_model, template)
        splitter, alphabet = splitter_for(template), set(self.initial_alphabet)
        if splitter.byte_level and settings.preset != "classic":
            alphabet = alphabet | set(ALPHABET)
        own = Blueprint(splitter, first, first, alphabet, assemble)
        text_of = own.text_of if splitter.byte_level else str.encode
        return replace(own, text_of=text_of, whole_words=template.model.ignore_merges)


CompressionBpeTrainer.__doc__ = described(CompressionBpeTrainer.__doc__, CompressionBpeTrainer)


def _characters(alphabet: Any) -> frozenset[str]:
    """Of a longer item, BpeTrainer takes the first character."""
    items = list(filter(None, alphabet if isinstance(alphabet, Iterable) else [alphabet]))
    if not all(map(is_text, items)):
        raise UsageError("initial_alphabet must be a list of characters, each as a string.")
    return frozenset(item[0] for item in items)


def _is_token(token: object) -> bool:
    return is_text(token.content if isinstance(token, AddedToken) else token)


def _with_model(
    template: Tokenizer, vocab: dict[str, int], merges: list[SpelledMerge]
) -> Tokenizer:
    document = json.loads(template.to_str())
    document["model"].update(
        vocab=vocab, merges=merges, continuing_subword_prefix=None, end_of_word_suffix=None
    )
    for token in document["added_tokens"]:
        token["id"] = vocab[token["content"]]
    return Tokenizer.from_str(json.dumps(document))
