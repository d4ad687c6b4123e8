"""What `extend` and `shrink` return: a tokenizer, and how it differs from its base."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from tokenizers import Tokenizer

from hf_compress_bpe.adapting.base import Base
from hf_compress_bpe.adapting.summary import summarize_tokenizer
from hf_compress_bpe.counting.gather import Corpus
from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.scores.stats import ratio
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.tokenizer.folder import ID_MAP_FILE, json_bytes
from hf_compress_bpe.tokenizer.verify import verify_folder
from hf_compress_bpe.training.record import (
    Tokenized,
    TrainingRecord,
    corpus_record,
    held_out_record,
    prompt_ends_record,
)
from hf_compress_bpe.training.result import TrainResult
from hf_compress_bpe.version import __version__

ID_MAP_FORMAT_VERSION = 1


class AdaptedResult(TrainResult):
    """What `extend` and `shrink` return. Saving also checks that AutoTokenizer gives its ids.

    Attributes:
        id_map: The new id of each token of the base that is still there, by its old id.
    """

    def __init__(
        self,
        operation: Literal["extend", "shrink"],
        base: Base,
        tokenizer: Tokenizer,
        corpus: Corpus,
        settings: Mapping[str, Any],
        changes: Mapping[str, Any],
    ) -> None:
        old, vocab = base.anatomy.tokenizer, tokenizer.get_vocab()
        pairs = (
            (index, vocab[token]) for token, index in base.anatomy.vocab.items() if token in vocab
        )
        self.id_map = dict(sorted(pairs))
        self._texts = sample_texts(corpus)
        held_out, held_out_changes, tokenized = None, {}, Tokenized(tokenizer)
        if corpus.held_out:
            held_out = held_out_record(
                corpus.held_out, corpus.held_out_sources, tokenizer=tokenizer, base=old
            )
            held_out_changes = {
                "held_out_bytes_per_token_before": held_out["base"]["bytes_per_token"],
                "held_out_bytes_per_token_after": held_out["tokenizer"]["bytes_per_token"],
            }
        record: TrainingRecord = {
            "package_version": __version__,
            "operation": operation,
            "base": base.name,
            "vocab_size": len(vocab),
            "settings": {**settings, "pipeline_from": base.origin},
            "corpus": corpus_record(corpus, tokenized),
            "changes": {
                "base_vocab_size": len(base.anatomy.vocab),
                **changes,
                "ids_moved": sum(before != after for before, after in self.id_map.items()),
                **_training_changes(self._texts, old, tokenizer),
                **held_out_changes,
            },
            "held_out": held_out,
        }
        record.update(prompt_ends_record(corpus, tokenized) | base.sources)  # type: ignore[typeddict-item]
        id_map = {"format_version": ID_MAP_FORMAT_VERSION, "old_to_new": self.id_map}
        files = {ID_MAP_FILE: json_bytes(id_map, indent=None)} if operation == "shrink" else {}
        super().__init__(
            tokenizer, base.config_for(tokenizer, self._texts), record, extra_files=files
        )

    def summary(self) -> str:
        return summarize_tokenizer(self.record)

    def _verify(self, folder: Path) -> None:
        release_free_memory()
        verify_folder(folder, self.tokenizer, self._texts)


def sample_texts(corpus: Corpus) -> list[str]:
    return [text for each in corpus.sources for text in texts_of(each.sample.blocks())]


def _training_changes(texts: Sequence[str], old: Tokenizer, new: Tokenizer) -> dict[str, Any]:
    size = sum(len(text.encode()) for text in texts)
    figures: dict[str, Any] = {}
    survivors = []
    for when, tokenizer in (("before", old), ("after", new)):
        ids = list(ids_of(tokenizer, texts))
        figures[f"training_bytes_per_token_{when}"] = ratio(size, sum(map(len, ids)))
        decoded = tokenizer.decode_batch(ids, skip_special_tokens=False)
        survivors.append({text for text, back in zip(texts, decoded, strict=True) if text == back})
    return {**figures, "training_new_round_trip_failures": len(survivors[0] - survivors[1])}
