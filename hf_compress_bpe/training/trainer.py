"""`CompressionBpeTrainer`: in place of BpeTrainer, on the user's own pipeline."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, models

from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.splitters import splitter_for
from hf_compress_bpe.errors import UsageError, as_list, require_int
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY
from hf_compress_bpe.progress import forgiving_stderr
from hf_compress_bpe.tokenizer.anatomy import SpelledMerge
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.objectives import ObjectiveName, SizeFunction
from hf_compress_bpe.training.option_checks import warn_of_options
from hf_compress_bpe.training.presets import PresetName, with_preset
from hf_compress_bpe.training.settings import MergeSettings, TrainSettings
from hf_compress_bpe.training.special_tokens import is_text
from hf_compress_bpe.training.stages import Job, learn, warn_if_short

_UNSUPPORTED = ("limit_alphabet", "continuing_subword_prefix", "end_of_word_suffix")


class CompressionBpeTrainer:
    """Trains the BPE model of a `tokenizers.Tokenizer` in place, and keeps the rest of it.

    `tokenizers` accepts only its own trainers, so call `trainer.train_from_iterator(tokenizer,
    texts)`, not the tokenizer's method. BpeTrainer's options keep their meanings and defaults.

    Args:
        vocab_size: All tokens, the alphabet and the special tokens too.
        special_tokens: These get the first ids, and no part of them is learned.
        initial_alphabet: Characters to include even if the text lacks them. Under ByteLevel all
            256 bytes are, unless the preset is `"classic"`.
        max_token_length: Tokens are shorter than this.
        preset: `"standard"`, less its split and padding token, or `"classic"`, which is also
            where a call starts that names an objective.
        min_frequency, show_progress, objective, token_cost, candidates, exact, level,
            validation_bytes, prune, whole_characters, damp, min_documents, skip_secrets, threads,
            max_memory: As for `train`.
        unsupported: BpeTrainer's other options, which are refused unless they are empty.
    """

    def __init__(
        self,
        *,
        vocab_size: int = 30000,
        min_frequency: int = 0,
        show_progress: bool = True,
        special_tokens: Sequence[str | AddedToken] = (),
        initial_alphabet: Iterable[str] = (),
        max_token_length: int | None = None,
        preset: PresetName | None = None,
        objective: ObjectiveName | SizeFunction | None = None,
        token_cost: float | None = None,
        candidates: int = MergeSettings.candidates,
        exact: bool = False,
        level: int | None = None,
        validation_bytes: int = MergeSettings.validation_bytes,
        prune: float | None = None,
        whole_characters: bool | None = None,
        damp: bool | None = None,
        min_documents: int | None = None,
        skip_secrets: bool | None = None,
        threads: int | None = None,
        max_memory: str | int = DEFAULT_MAX_MEMORY,
        **unsupported: Any,
    ) -> None:
        keywords = with_preset(locals())
        if keywords["superwords"]:
            raise UsageError(
                f"preset={preset!r} needs a split of its own, and the trainer keeps your "
                "tokenizer's. Use train()."
            )
        for name, value in unsupported.items():
            if name not in _UNSUPPORTED or value not in (None, ""):
                raise UsageError(f"CompressionBpeTrainer does not support {name}. Leave it out.")
        self._special_tokens = as_list(special_tokens)
        if isinstance(special_tokens, str) or not all(map(_is_token, self._special_tokens)):
            raise UsageError("special_tokens must be a list of non-empty strings or AddedTokens.")
        self._alphabet = _characters(initial_alphabet)
        longest = None
        if max_token_length is not None:
            # BpeTrainer never refuses a pair of two starting symbols.
            longest = max(require_int("max_token_length", max_token_length) - 1, 2)
        self._settings = TrainSettings.of(keywords, max_token_bytes=longest)
        warn_of_options(keywords, self._settings)

    def train(self, tokenizer: Tokenizer, files: Sequence[str | PathLike[str]]) -> None:
        """Train `tokenizer` on `files`. Each line is a document, as it is for BpeTrainer."""
        paths = as_list(files)
        if not all(isinstance(path, str | PathLike) for path in paths):
            raise UsageError(
                f"files must be a list of paths; got {files!r:.60}. For texts, use "
                "train_from_iterator."
            )
        self._train(tokenizer, data=list(map(Path, paths)), documents="line")

    def train_from_iterator(
        self, tokenizer: Tokenizer, iterator: Iterable[Any], length: int | None = None
    ) -> None:
        """Items are strings or batches of them. `length` is accepted, but progress is in bytes."""
        texts = iter(iterator) if isinstance(iterator, list | tuple) else iterator
        self._train(tokenizer, data=texts)

    def _train(self, tokenizer: Tokenizer, **reading: Any) -> None:
        blueprint, settings = self._blueprint(tokenizer), self._settings
        inputs = Inputs.of({**reading, "max_memory": settings.resources.max_memory})
        with forgiving_stderr():
            draft = learn(job := Job.reading(inputs, blueprint, settings))
            warn_if_short(len(draft.vocabulary.tokens), settings.vocab_size, job.corpus.stats)
        # Assigning only the model would leave the added tokens on their old ids.
        tokenizer.__setstate__(blueprint.build(draft).__getstate__())

    def _blueprint(self, tokenizer: Tokenizer) -> Blueprint:
        if not isinstance(tokenizer, Tokenizer) or not isinstance(tokenizer.model, models.BPE):
            raise UsageError(
                "CompressionBpeTrainer needs a tokenizers.Tokenizer with a BPE model as its first "
                "argument. For a transformers tokenizer, use train(data, like=tokenizer)."
            )
        try:
            template = Tokenizer.from_str(tokenizer.to_str())
        except Exception as error:
            raise UsageError(f"The tokenizer cannot be saved as tokenizer.json: {error}") from error
        template.add_special_tokens(self._special_tokens)
        added = [token.content for _, token in sorted(template.get_added_tokens_decoder().items())]
        first = list(dict.fromkeys([*map(str, self._special_tokens), *added]))
        assemble = partial(_with_model, template)
        splitter, alphabet = splitter_for(template), self._alphabet
        if splitter.byte_level and self._settings.preset != "classic":
            alphabet = alphabet | set(ALPHABET)
        own = Blueprint(splitter, first, first, alphabet, assemble)
        text_of = own.text_of if splitter.byte_level else str.encode
        return replace(own, text_of=text_of, whole_words=template.model.ignore_merges)


def _characters(alphabet: Any) -> set[str]:
    """Of a longer item, BpeTrainer takes the first character."""
    items = list(filter(None, alphabet if isinstance(alphabet, Iterable) else [alphabet]))
    if not all(map(is_text, items)):
        raise UsageError("initial_alphabet must be a list of characters, each as a string.")
    return {item[0] for item in items}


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
