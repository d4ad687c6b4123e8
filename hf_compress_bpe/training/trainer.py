"""`CompressionBpeTrainer`: in place of BpeTrainer, on the user's own pipeline."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, models

from hf_compress_bpe.corpus.source import ReadOptions
from hf_compress_bpe.counting.splitters import splitter_for
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.jit import announce_compiling
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY, Resources
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.gather import gather
from hf_compress_bpe.training.learn import Learner
from hf_compress_bpe.training.settings import MAX_VOCAB_SIZE, MergeSettings, Objective, require_int
from hf_compress_bpe.training.sources import resolve_sources
from hf_compress_bpe.training.tally import Counting

_UNSUPPORTED = ("limit_alphabet", "continuing_subword_prefix", "end_of_word_suffix")


class CompressionBpeTrainer:
    """Trains the BPE model of a `tokenizers.Tokenizer` in place, and keeps the rest of it.

    BpeTrainer's options keep their names, meanings and defaults; so `max_token_length` is
    exclusive. The other options are those of `train`. `tokenizers` accepts only its own trainers,
    so call `trainer.train_from_iterator(tokenizer, texts)`, not the tokenizer's method.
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
        objective: Objective = "code-length",
        token_cost: float = 4.0,
        candidates: int = 50,
        exact: bool = False,
        level: int | None = None,
        validation_bytes: int = 250_000,
        threads: int | None = None,
        max_memory: str | int = DEFAULT_MAX_MEMORY,
        **unsupported: Any,
    ) -> None:
        for name, value in unsupported.items():
            if name not in _UNSUPPORTED or value not in (None, ""):
                raise UsageError(f"CompressionBpeTrainer does not support {name}. Leave it out.")
        require_int("vocab_size", vocab_size, 1, MAX_VOCAB_SIZE)
        if isinstance(special_tokens, str) or not all(map(str, special_tokens)):
            raise UsageError("special_tokens must be a list of non-empty strings or AddedTokens.")
        if max_token_length is not None:
            require_int("max_token_length", max_token_length, 1)
        self._vocab_size = int(vocab_size)
        self._show_progress = show_progress
        self._special_tokens = list(special_tokens)
        self._alphabet = {item[0] for item in initial_alphabet if item}
        self._resources = Resources.of(threads, max_memory)
        self._merging = MergeSettings(
            objective=objective,
            token_cost=token_cost,
            candidates=candidates,
            exact=exact,
            level=level,
            validation_bytes=validation_bytes,
            # BpeTrainer never refuses a pair of two starting symbols.
            max_token_bytes=None if max_token_length is None else max(max_token_length - 1, 2),
            min_frequency=min_frequency,
        )

    def train(self, tokenizer: Tokenizer, files: Sequence[str | PathLike[str]]) -> None:
        """Each line of a text file is a document, as it is for BpeTrainer."""
        paths = [files] if isinstance(files, str | PathLike) else files
        self._train(tokenizer, list(map(Path, paths)), ReadOptions(documents="line"))

    def train_from_iterator(
        self, tokenizer: Tokenizer, iterator: Iterable[Any], length: int | None = None
    ) -> None:
        """Items are strings or batches of them. `length` is accepted, but progress is in bytes."""
        texts = iter(iterator) if isinstance(iterator, list | tuple) else iterator
        self._train(tokenizer, texts, ReadOptions())

    def _train(self, tokenizer: Tokenizer, data: Any, options: ReadOptions) -> None:
        blueprint = self._blueprint(tokenizer)
        if self._show_progress:
            announce_compiling()
        corpus = gather(
            resolve_sources(data, options),
            Counting(blueprint.splitter, blueprint.markers),
            self._merging,
            self._resources,
            show_progress=self._show_progress,
        )
        learner = Learner(
            corpus, self._merging, self._vocab_size, self._resources, self._show_progress
        )
        vocabulary = learner.learn(blueprint).vocabulary
        trained = blueprint.build(vocabulary.ids(), vocabulary.spelled_merges())
        # Assigning only the model would leave the added tokens on their old ids.
        tokenizer.__setstate__(trained.__getstate__())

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
        build = partial(_with_model, template)
        return Blueprint(splitter_for(template), first, first, self._alphabet, build, {})


def _with_model(
    template: Tokenizer, vocab: dict[str, int], merges: list[tuple[str, str]]
) -> Tokenizer:
    document = json.loads(template.to_str())
    document["model"].update(
        vocab=vocab, merges=merges, continuing_subword_prefix=None, end_of_word_suffix=None
    )
    for token in document["added_tokens"]:
        token["id"] = vocab[token["content"]]
    return Tokenizer.from_str(json.dumps(document))
