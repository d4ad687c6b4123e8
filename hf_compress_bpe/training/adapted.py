"""What `extend` and `shrink` return: a result that knows what changed."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.counting.sample import texts_of
from hf_compress_bpe.display import printable
from hf_compress_bpe.tokenizer.folder import ID_MAP_FILE, json_bytes
from hf_compress_bpe.tokenizer.saving import write_folder
from hf_compress_bpe.tokenizer.verify import verify_folder
from hf_compress_bpe.training.base import Base
from hf_compress_bpe.training.gather import Corpus
from hf_compress_bpe.training.record import corpus_record, held_out_record
from hf_compress_bpe.training.result import TrainResult
from hf_compress_bpe.training.summary import corpus_lines

ID_MAP_FORMAT_VERSION = 1


class AdaptedResult(TrainResult):
    """A `TrainResult` whose record has `changes`.

    Attributes:
        id_map: The new id of each token of the base that is still there, by its old id.
    """

    def __init__(
        self,
        operation: str,
        base: Base,
        tokenizer: Tokenizer,
        corpus: Corpus,
        settings: Mapping[str, Any],
        changes: Mapping[str, Any],
    ) -> None:
        old, vocab = base.bpe.tokenizer, tokenizer.get_vocab()
        pairs = ((index, vocab[token]) for token, index in base.bpe.vocab.items() if token in vocab)
        self.id_map = dict(sorted(pairs))
        self._texts = [text for each in corpus.sources for text in texts_of(each.sample.blocks())]
        held_out, held_out_changes = None, {}
        if corpus.held_out:
            held_out = held_out_record(corpus.held_out, tokenizer=tokenizer, base=old)
            held_out_changes = {
                "held_out_bytes_per_token_before": held_out["base"]["bytes_per_token"],
                "held_out_bytes_per_token_after": held_out["tokenizer"]["bytes_per_token"],
            }
        record = {
            "operation": operation,
            "base": base.name,
            "vocab_size": len(vocab),
            "settings": {**settings, "pipeline_from": base.origin},
            "corpus": corpus_record(corpus, tokenizer),
            "changes": {
                "base_vocab_size": len(base.bpe.vocab),
                **changes,
                "ids_moved": sum(before != after for before, after in self.id_map.items()),
                **_training_changes(self._texts, old, tokenizer),
                **held_out_changes,
            },
            "held_out": held_out,
        }
        id_map = {"format_version": ID_MAP_FORMAT_VERSION, "old_to_new": self.id_map}
        files = {ID_MAP_FILE: json_bytes(id_map, indent=None)} if operation == "shrink" else {}
        super().__init__(tokenizer, base.config, record, extra_files=files)

    def save_pretrained(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the folder, then reload it through AutoTokenizer and compare ids."""
        path = Path(folder).expanduser()
        write_folder(path, self._files(), overwrite=overwrite)
        self._folder = path.absolute()
        verify_folder(path, self.tokenizer, self._texts)

    def summary(self) -> str:
        corpus = {**self.record["corpus"], "sources": ()}
        lines = [_headline(self.record), *corpus_lines(corpus), *_effects(self.record["changes"])]
        return "\n".join(map(printable, lines))


def _training_changes(texts: Sequence[str], old: Tokenizer, new: Tokenizer) -> dict[str, Any]:
    size = sum(len(text.encode()) for text in texts)
    figures: dict[str, Any] = {}
    survivors = []
    for when, tokenizer in (("before", old), ("after", new)):
        ids = [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
        tokens = sum(map(len, ids))
        figures[f"training_bytes_per_token_{when}"] = size / tokens if tokens else None
        decoded = tokenizer.decode_batch(ids, skip_special_tokens=False)
        survivors.append({text for text, back in zip(texts, decoded, strict=True) if text == back})
    return {**figures, "training_new_round_trip_failures": len(survivors[0] - survivors[1])}


def _headline(record: Mapping[str, Any]) -> str:
    changes = record["changes"]
    sizes = (
        f"{record['base'] or 'the tokenizer'} from {changes['base_vocab_size']:,} "
        f"to {record['vocab_size']:,} tokens"
    )
    if record["operation"] == "shrink":
        return f"Shrank {sizes}. Ids moved: {changes['ids_moved']:,} (see {ID_MAP_FILE})."
    added = f"{changes['merges_added']:,} merges"
    if changes["characters_added"]:
        added += f" and {changes['characters_added']:,} characters or bytes that it lacked"
    return (
        f"Extended {sizes}, with {added}. Old ids moved: {changes['ids_moved']:,}. "
        f"Unreachable new tokens: {changes['unreachable_new_tokens']:,}."
    )


def _effects(changes: Mapping[str, Any]) -> Iterator[str]:
    failures = changes["training_new_round_trip_failures"]
    yield f"New round-trip failures, on a sample of the training text: {failures:,}."
    for key, label in (
        ("training", "A sample of the training text"),
        ("held_out", "Held-out text"),
    ):
        before, after = (changes.get(f"{key}_bytes_per_token_{w}") for w in ("before", "after"))
        if before and after:
            change = after / before - 1
            yield f"{label}: {before:.2f} -> {after:.2f} bytes per token ({change:+.1%})."
    if "held_out_bytes_per_token_after" not in changes:
        yield "No text was held out. For held-out figures, pass --holdout or --eval-data."
