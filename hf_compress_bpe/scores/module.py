"""What the `evaluate` modules share: keeping rows, checking keywords and loading the tokenizer."""

import difflib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import datasets
import evaluate
import numpy as np

from hf_compress_bpe.errors import UsageError, warn
from hf_compress_bpe.scores.inputs import (
    check_scorable,
    checked_rows,
    refuse_file_names,
    vocabulary_size,
)
from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.scores.scoring import ACCUMULATORS, Scorer
from hf_compress_bpe.scores.stats import Row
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
_SETTINGS = list(vars(MetricSettings()))
# Those of all our modules, since evaluate.combine sends each keyword to every module.
_KEYWORDS = [
    *("data", "predictions", "references", "language", "reference_language"),
    *("tokenizer", "revision", "vocab_size", *_SETTINGS),
]
_PLURALS = {"prediction": "predictions", "reference": "references"}

Columns = dict[str, Any]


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

    num_process: int

    def __init__(self, *arguments: Any, **options: Any) -> None:
        for name in options:  # evaluate would drop it without a word
            if keyword := _closest(name, _KEYWORDS):
                raise UsageError(f"{name} has no effect on loading. Pass {keyword}= to compute.")
        super().__init__(*arguments, **options)
        self._start_afresh()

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
        batch = self._checked_batch(data, columns, changes_others=True)
        if self.num_process > 1 and not self._rows["data"]:
            self._send(self._rows)  # The processes meet here, while they are still in step.
        for name, column in batch.items():
            self._rows[name] += column

    def compute(self, *, data: Any = None, **keywords: Any) -> dict[str, Any] | None:
        """Score `data` (or `predictions`) and the rows added before. None except in process 0."""
        # evaluate.combine always passes references, if only as None. No module of ours needs them.
        is_combined = "references" in keywords
        if is_combined and self._is_out_of_step:
            raise UsageError(
                "This metric refused an earlier call, so those combined with it may hold other "
                "rows than it does. Load them all again, and add the rows again."
            )
        _check_keywords(keywords, is_combined)
        data = _documents(data, keywords.pop("predictions", None), keywords.pop("references", None))
        columns = {name: keywords.pop(name, None) for name in self.extra_columns}
        rows, had_rows = self._rows, bool(self._rows["data"])
        if data is not None:
            batch = self._checked_batch(data, columns, changes_others=had_rows)
            rows = {name: rows[name] + batch[name] for name in rows}
        keywords |= self._prepared(keywords)
        if self.num_process > 1 and not (rows := self._pooled(rows)):
            return None
        check_scorable(rows["data"], keywords["tokenizer"], keywords["vocab_size"])
        with self._own_checks(changes_others=had_rows):
            scores = self.score(**rows, **keywords)
        self._start_afresh()
        return scores

    def score(
        self, data: Any, tokenizer: Any, vocab_size: Any, settings: MetricSettings, **_: Any
    ) -> Row:
        scorer = Scorer(self.scored_by, settings)
        stats = scorer.add_documents(data, tokenizer, vocab_size)
        return scorer.scores(stats) | scorer.describe(stats)

    def as_columns(self, data: Any, **_: Any) -> Columns:
        """A module with `extra_columns` gives those too."""
        return {"data": data}

    def _start_afresh(self) -> None:
        self._rows: Columns = {name: [] for name in ("data", *self.extra_columns)}
        self._is_out_of_step = False

    def _checked_batch(self, data: Any, columns: Columns, *, changes_others: bool) -> Columns:
        with self._own_checks(changes_others):
            batch = self.as_columns(data, **columns)
        rows = batch["data"] = checked_rows(batch["data"], after=self._rows["data"])
        if not self._rows["data"]:  # Later in a loop, one short prediction may be a file's name.
            refuse_file_names(data, rows)
        with self._own_checks(changes_others):
            if isinstance(data, Iterator) and not rows:
                raise UsageError(
                    "data is an iterator with nothing left in it. Under evaluate.combine, the "
                    "first module uses it up: pass a list."
                )
            if rows and not (isinstance(rows[0], str) or self.takes_ids):
                raise UsageError("This metric needs the texts themselves and a tokenizer, not ids.")
        return batch

    @contextmanager
    def _own_checks(self, changes_others: bool) -> Iterator[None]:
        """For checks that the modules before this one in an `evaluate.combine` may have passed.

        Those have then added the call's rows, or scored and dropped the earlier ones.
        """
        try:
            yield
        except UsageError:
            self._is_out_of_step |= changes_others
            raise

    def _prepared(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """The keywords that `score` always gets. `tokenizer` is an Encoder or None."""
        settings = MetricSettings(**{k: v for k, v in keywords.items() if k in _SETTINGS})
        spec = keywords.get("tokenizer")
        encoder = None if spec is None else load_encoder(spec, revision=keywords.get("revision"))
        if encoder and self.accelerate:
            encoder = self.accelerate(encoder)
        vocab_size = vocabulary_size(encoder, keywords.get("vocab_size"))
        return {"settings": settings, "tokenizer": encoder, "vocab_size": vocab_size}

    def _pooled(self, rows: Columns) -> Columns:
        """Every process's rows for process 0, and no columns for the others."""
        self._send(rows)
        self._start_afresh()
        if (sent := super().compute()) is None:  # type: ignore[misc]
            return {}
        pooled = {name: (json.loads(v) for v in sent[name] if v != "null") for name in sent}
        batch = self.as_columns(**pooled)
        return batch | {"data": checked_rows(batch["data"])}

    def _send(self, rows: Columns) -> None:
        """To evaluate's files, as JSON. It takes no empty batch, so a null goes first."""
        as_json = json.JSONEncoder(ensure_ascii=False, default=np.ndarray.tolist).encode
        batch = {name: list(map(as_json, [None, *column])) for name, column in rows.items()}
        super().add_batch(**batch)  # type: ignore[misc]

    def _compute(self, **sent: list[str]) -> Columns:
        # Scoring comes later, since evaluate would keep its files locked after an error here.
        return sent


def _documents(data: Any, predictions: Any, references: Any) -> Any:
    """References, and beside `data` their predictions too, are for other combined modules."""
    if predictions is None and references is not None:
        raise UsageError("This metric has no references. Pass only data=, or predictions=.")
    if data is not None and predictions is not None and references is None:
        raise UsageError("predictions is another name for data; pass only one of them.")
    return predictions if data is None else data


def _closest(name: str, keywords: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, keywords, 1, 0.75)), None)


def _check_keywords(given: dict[str, Any], is_combined: bool) -> None:
    """A module from elsewhere may take any keyword, such as `tokenize` beside our `tokenizer`."""
    missing = [name for name in _KEYWORDS if given.get(name) is None]
    for name in [name for name in given if name not in _KEYWORDS]:
        fault = f"This metric has no keyword {name}."
        if meant := _closest(name, missing):
            raise UsageError(f"{fault} Did you mean {meant}?")
        if not is_combined:
            raise UsageError(f"{fault} inputs_description lists those it has.")
        warn(f"{fault} It is left to any other module.")
