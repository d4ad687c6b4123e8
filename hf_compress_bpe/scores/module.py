"""What the `evaluate` modules share: checks that `evaluate` lacks, and loading the tokenizer."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import datasets
import evaluate

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.scores.combined import combined_call
from hf_compress_bpe.scores.inputs import (
    NO_DATA,
    NO_TOKENIZER,
    check_id,
    checked_rows,
    refuse_file_names,
)
from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.scores.scoring import ACCUMULATORS, Scorer
from hf_compress_bpe.scores.stats import Row, vocabulary_size
from hf_compress_bpe.tokenizer.encoders import Encoder, load_encoder

CITATION = """\
@misc{erdogan2026tokenizers,
  title = {An Information-Theoretic Perspective on LLM Tokenizers},
  author = {Erdogan and Gorle and Chandak and Pilanci and Weissman},
  year = {2026},
  eprint = {2601.09039},
  archivePrefix = {arXiv}
}
"""
# Those of all our modules, since evaluate.combine sends each keyword to every module.
_KEYWORDS = [
    *("data", "predictions", "references", "language", "reference_language"),
    *("tokenizer", "revision", "vocab_size", *vars(MetricSettings())),
]
_PLURALS = {"prediction": "predictions", "reference": "references"}

Columns = dict[str, list]


class _Held(NamedTuple):
    rows: int = 0
    texts: bool = False
    largest_id: tuple[int, int] = (0, 0)  # and its row


class TokenizerModule:
    """Goes before `evaluate.Metric` in a module's bases.

    It is no subclass of that: `evaluate.load` takes the first one that it finds in a script.

    Rows wait in memory, and not in evaluate's files, from which a failed call could not take
    them back.
    """

    # The registered metrics that the module gives.
    scored_by: tuple[str, ...] = ()
    extra_columns: tuple[str, ...] = ()

    # `load_metric` sets this. A published module has no compiled encoder.
    accelerate: Callable[[Encoder], Encoder] | None = None

    process_id: int
    num_process: int

    def __init__(self, *arguments: Any, **options: Any) -> None:
        for name in options:  # evaluate would drop it without a word
            if keyword := _closest_keyword(name):
                raise UsageError(f"{name} has no effect on loading. Pass {keyword}= to compute.")
        super().__init__(*arguments, **options)
        self._forget_rows()
        self._change: Callable[[], None] | None = None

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
        """Add one document: a text, or a list of ids. `prediction` is another name for `data`."""
        batch = {_PLURALS.get(name, name): [v] for name, v in columns.items() if v is not None}
        is_prediction = data is None and "predictions" in batch
        self.add_batch(data=None if is_prediction else [data], **batch)

    def add_batch(self, *, data: Any = None, **columns: Any) -> None:
        """Add documents: texts, or lists of ids. `predictions` is another name for `data`."""
        data = _documents(data, columns.pop("predictions", None), columns.pop("references", None))
        if unknown := [name for name in columns if name not in self.extra_columns]:
            raise UsageError(f"add_batch takes rows as data=; pass {unknown[0]} to compute.")
        batch, held = self._checked_batch(data, columns)
        self._on_success(lambda: self._keep_rows(batch, held))

    def compute(self, *, data: Any = None, **settings: Any) -> dict[str, Any] | None:
        """Score `data` (or `predictions`) and the rows added before. None except in process 0."""
        _refuse_unknown(settings, self._modules_in_call())
        data = _documents(data, settings.pop("predictions", None), settings.pop("references", None))
        columns = {name: settings.pop(name) for name in self.extra_columns if name in settings}
        batch, held = ({}, self._held) if data is None else self._checked_batch(data, columns)
        if not held.rows and self.num_process == 1:
            raise UsageError(f"{NO_DATA} Pass the documents as data=[...].")
        settings = _checked_settings(settings)
        if self.accelerate and settings["tokenizer"]:
            settings["tokenizer"] = self.accelerate(settings["tokenizer"])
        if self.process_id == 0:
            self._check_ready(held, settings)
        rows: Any = {name: [*kept, *batch.get(name, ())] for name, kept in self._rows.items()}
        if self.num_process > 1:
            expects_texts = settings["tokenizer"] is not None or not self.takes_ids
            rows = self._pool(rows, texts=held.texts if held.rows else expects_texts)
        scores = self.score(**rows, **settings) if self.process_id == 0 else None
        self._on_success(self._forget_rows)
        return scores

    def score(
        self, data: Any, tokenizer: Any, vocab_size: Any, settings: MetricSettings, **_: Any
    ) -> Row:
        scorer = Scorer(self.scored_by, settings)
        stats = scorer.add_documents(data, tokenizer, vocab_size)
        return scorer.scores(stats) | scorer.describe(stats)

    def check_columns(self, data: Any, columns: dict[str, Any]) -> Columns:
        return {"data": checked_rows(data, self._held.rows)}

    def _checked_batch(self, data: Any, columns: dict[str, Any]) -> tuple[Columns, _Held]:
        if isinstance(data, Iterator) and len(self._modules_in_call()) > 1:
            raise UsageError("The first combined module would use up an iterator: pass list(data).")
        batch, held = self.check_columns(data, columns), self._held
        if not (rows := batch["data"]):
            return {}, held
        if not held.rows:  # Later in a loop, one short prediction may well be a file's name.
            refuse_file_names(data, rows)
        texts = isinstance(rows[0], str)
        if not (texts or self.takes_ids):
            raise UsageError("This metric needs the texts themselves and a tokenizer, not ids.")
        if held.rows and texts != held.texts:
            raise UsageError(f"Row {held.rows} mixes texts with ids; pass only one kind.")
        largest = [] if texts else _largest_ids(rows, held.rows)
        return batch, _Held(held.rows + len(rows), texts, max([held.largest_id, *largest]))

    def _keep_rows(self, batch: Columns, held: _Held) -> None:
        if batch and self.num_process > 1:
            self._open(texts=held.texts)  # The processes meet here, while they are still in step.
        for name, column in batch.items():
            self._rows[name] += column
        self._held = held

    def _forget_rows(self) -> None:
        self._rows: Columns = {name: [] for name in ("data", *self.extra_columns)}
        self._held = _Held()

    def _on_success(self, change: Callable[[], None]) -> None:
        """Under `evaluate.combine`, the last module makes the changes of them all."""
        self._change = change
        modules = list(filter(_is_ours, self._modules_in_call()))
        if self is modules[-1]:
            for module in modules:
                if module._change:
                    module._change()
                    module._change = None

    def _modules_in_call(self) -> list[Any]:
        return call.modules if (call := combined_call(self)) else [self]

    def _feature_names(self) -> list[str]:
        """The columns that `evaluate.combine` picks from a batch for this module."""
        if (call := combined_call(self)) is None or not call.adds_rows:
            return list(self._rows)
        given = [name for name in self._rows if name in call.keywords]
        return given if "data" in given else ["predictions", *given]

    def _check_ready(self, held: _Held, settings: dict[str, Any]) -> None:
        if settings["tokenizer"] is None and (held.texts or not self.takes_ids):
            raise UsageError(NO_TOKENIZER)
        needs_vocab_size = any(ACCUMULATORS[name].needs_vocab_size for name in self.scored_by)
        if needs_vocab_size and settings["vocab_size"] is None:
            raise UsageError("Ids need vocab_size= or tokenizer=, to know the capacity.")
        check_id(*held.largest_id, settings["vocab_size"])

    def _pool(self: Any, rows: Columns, *, texts: bool) -> Columns | None:
        """Every process's rows for process 0, through evaluate's files; None for the others."""
        self._open(texts=texts)  # The others wait for this file, even if it has no rows.
        if rows["data"]:
            self.writer.write_batch(rows)  # evaluate's add_batch would visit every id in Python
        self._forget_rows()
        return super().compute()  # type: ignore[misc]

    def _open(self: Any, *, texts: bool) -> None:
        if self.writer is None:
            self.selected_feature_format = self.features[0 if texts else 1]
            self.info.format = None if texts else "numpy"  # lists would take 40 bytes an id
            self._init_writer()

    def _compute(self, **rows: list) -> Columns:
        # Scoring comes later, since evaluate would keep its files locked after an error here.
        return rows


def _documents(data: Any, predictions: Any, references: Any) -> Any:
    """References, and beside `data` their predictions too, are for other combined modules."""
    if predictions is None and references is not None:
        raise UsageError("This metric has no references. Pass only data=, or predictions=.")
    if data is not None and predictions is not None and references is None:
        raise UsageError("predictions is another name for data; pass only one of them.")
    return predictions if data is None else data


def _largest_ids(rows: list, first_row: int) -> list[tuple[int, int]]:
    return [(int(ids.max(initial=0)), number) for number, ids in enumerate(rows, first_row)]


def _is_ours(module: Any) -> bool:
    """Not isinstance: each module from the Hub has its own copy of the class."""
    return hasattr(module, "_on_success")


def _closest_keyword(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(name, _KEYWORDS, 1, 0.75)), None)


def _refuse_unknown(names: Iterable[str], modules: list[Any]) -> None:
    """A module from elsewhere may take any keyword, so beside one only a misspelling is refused."""
    others = [each for each in modules if not _is_ours(each)]
    known = {
        *_KEYWORDS,
        *(n for each in others for n in inspect.signature(each._compute).parameters),
    }
    for name in names:
        if name not in known and ((close := _closest_keyword(name)) or not others):
            fix = f"Did you mean {close}?" if close else "inputs_description lists those it has."
            raise UsageError(f"This metric has no keyword {name}. {fix}")


def _checked_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `score`. `tokenizer` is an Encoder or None."""
    own = {name: given[name] for name in vars(MetricSettings()) if name in given}
    settings, spec = MetricSettings(**own), given.get("tokenizer")
    encoder = None if spec is None else load_encoder(spec, revision=given.get("revision"))
    vocab_size = vocabulary_size(encoder, given.get("vocab_size"))
    return {**given, "settings": settings, "tokenizer": encoder, "vocab_size": vocab_size}
