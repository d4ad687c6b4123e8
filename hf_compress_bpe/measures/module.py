"""What the `evaluate` modules share: checks that `evaluate` lacks, and loading the tokenizer."""

import difflib
import warnings
from typing import Any, NamedTuple

import datasets
import evaluate

from hf_compress_bpe.errors import TokenizerWarning, UsageError, picked
from hf_compress_bpe.measures.encoders import load_encoder
from hf_compress_bpe.measures.inputs import NO_DATA, NO_TOKENIZER, check_id, checked_rows
from hf_compress_bpe.measures.scoring import ACCUMULATORS, Scorer
from hf_compress_bpe.measures.settings import MetricSettings
from hf_compress_bpe.measures.stats import Row, vocabulary_size

CITATION = """\
@misc{erdogan2026tokenizers,
  title = {An Information-Theoretic Perspective on LLM Tokenizers},
  author = {Erdogan and Gorle and Chandak and Pilanci and Weissman},
  year = {2026},
  eprint = {2601.09039},
  archivePrefix = {arXiv}
}
"""
_KEYWORDS = [*vars(MetricSettings()), "language", "reference_language", "tokenizer", "vocab_size"]


class _Held(NamedTuple):
    rows: int = 0
    texts: bool = False
    largest_id: tuple[int, int] = (0, 0)  # and its row


class TokenizerModule:
    """Goes before `evaluate.Metric` in a module's bases.

    It is no subclass of that: `evaluate.load` takes the first one that it finds in a script.
    """

    # The registered metrics that the module gives.
    scored_by: tuple[str, ...] = ()
    extra_columns: tuple[str, ...] = ()

    writer: Any
    process_id: int
    num_process: int
    _held = _Held()

    @property
    def takes_ids(self) -> bool:
        return not any(ACCUMULATORS[name].needs_text for name in self.scored_by)

    def describe(self, description: str, inputs: str) -> evaluate.MetricInfo:
        kinds = [datasets.Value("large_string")]
        if self.takes_ids:
            kinds.append(datasets.Sequence(datasets.Value("int32")))
        extra = {name: datasets.Value("string") for name in self.extra_columns}
        return evaluate.MetricInfo(
            description=description,
            citation=CITATION,
            inputs_description=inputs,
            features=[datasets.Features({"data": kind, **extra}) for kind in kinds],
            license="Apache-2.0",
        )

    def add(self, *, data: Any = None, **columns: Any) -> None:
        """Add one document: a text, or a list of ids."""
        self.add_batch(data=[data], **{name: [value] for name, value in columns.items()})

    def add_batch(self, *, data: Any = None, **columns: Any) -> None:
        """Add documents: texts, or lists of ids. Settings go to `compute`."""
        if unknown := [name for name in columns if name not in self.extra_columns]:
            raise UsageError(f"add_batch takes rows as data=; pass {unknown[0]} to compute.")
        self._store(*self._checked_batch(data, columns))

    def compute(self, *, data: Any = None, **settings: Any) -> dict[str, Any] | None:
        """Score `data` and all rows added before. Returns None except in process 0."""
        # Checks come before evaluate takes or gives up any row, so a failed call can be repeated.
        columns = {name: settings.pop(name) for name in self.extra_columns if name in settings}
        batch, held = ({}, self._held) if data is None else self._checked_batch(data, columns)
        if not held.rows and self.num_process == 1:
            raise UsageError(f"{NO_DATA} Pass the documents as data=[...].")
        settings = _checked_settings(settings)
        if self.process_id == 0:
            self._check_ready(held, settings)
        self._store(batch, _Held())
        # The other processes wait for this one's file, even if it has no rows.
        self._open(texts=settings["tokenizer"] is not None or not self.takes_ids)
        return super().compute(**settings)  # type: ignore[misc]

    def _compute(
        self, data: Any, tokenizer: Any, vocab_size: Any, settings: MetricSettings, **_: Any
    ) -> Row:
        scorer = Scorer(self.scored_by, settings)
        stats = scorer.add_documents(data, tokenizer, vocab_size)
        return scorer.scores(stats) | scorer.describe(stats)

    def check_columns(self, data: Any, columns: dict[str, Any]) -> dict[str, list]:
        return {"data": checked_rows(data, self._held.rows)}

    def _checked_batch(self, data: Any, columns: dict[str, Any]) -> tuple[dict[str, list], _Held]:
        batch, held = self.check_columns(data, columns), self._held
        if not (rows := batch["data"]):
            return {}, held
        texts = isinstance(rows[0], str)
        if not (texts or self.takes_ids):
            raise UsageError("This metric needs the texts themselves and a tokenizer, not ids.")
        if held.rows and texts != held.texts:
            raise UsageError(f"Row {held.rows} mixes texts with ids; pass only one kind.")
        largest = [] if texts else _largest_ids(rows, held.rows)
        return batch, _Held(held.rows + len(rows), texts, max([held.largest_id, *largest]))

    def _store(self, batch: dict[str, list], held: _Held) -> None:
        if batch:
            self._open(texts=isinstance(batch["data"][0], str))
            self.writer.write_batch(batch)  # evaluate's add_batch would visit every id in Python
        self._held = held

    def _check_ready(self, held: _Held, settings: dict[str, Any]) -> None:
        if settings["tokenizer"] is None and (held.texts or not self.takes_ids):
            raise UsageError(NO_TOKENIZER)
        needs_vocab_size = any(ACCUMULATORS[name].needs_vocab_size for name in self.scored_by)
        if needs_vocab_size and settings["vocab_size"] is None:
            raise UsageError("Ids need vocab_size= or tokenizer=, to know the capacity.")
        check_id(*held.largest_id, settings["vocab_size"])

    def _open(self: Any, *, texts: bool) -> None:
        if self.writer is None:
            self.selected_feature_format = self.features[0 if texts else 1]
            self.info.format = None if texts else "numpy"  # lists would take 40 bytes an id
            self._init_writer()


def _largest_ids(rows: list, first_row: int) -> list[tuple[int, int]]:
    return [(int(ids.max(initial=0)), number) for number, ids in enumerate(rows, first_row)]


def _checked_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `_compute`. `tokenizer` is an Encoder or None."""
    # Other keywords cannot be refused: evaluate.combine sends each to every module.
    for name in given.keys() - _KEYWORDS:
        if close := difflib.get_close_matches(name, _KEYWORDS, 1, 0.8):
            warnings.warn(f"{name} is ignored. Did you mean {close[0]}?", TokenizerWarning, 3)
    settings, spec = picked(MetricSettings, given), given.get("tokenizer")
    encoder = None if spec is None else load_encoder(spec, revision=given.get("revision"))
    vocab_size = vocabulary_size(encoder, given.get("vocab_size"))
    return {**given, "settings": settings, "tokenizer": encoder, "vocab_size": vocab_size}
