"""From a base model and its extended tokenizer to a fitted model with its scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import torch

from hf_compress_bpe.adapting.base import Base
from hf_compress_bpe.adapting.model.devices import overflow, working_on
from hf_compress_bpe.adapting.model.fitting import fit_rows
from hf_compress_bpe.adapting.model.plan import GENERAL_TOLERANCE, Plan, default_fit_tokens
from hf_compress_bpe.adapting.model.reader import Reader, bits_per_byte, mixed_windows
from hf_compress_bpe.adapting.model.resizing import Resizing
from hf_compress_bpe.adapting.model.self_written import chat_opening, self_written
from hf_compress_bpe.adapting.model.texts import Texts, passages
from hf_compress_bpe.adapting.options import AdaptOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.adapting.summary import tokens_added
from hf_compress_bpe.progress import Advance, progress
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.training.record import ModelRecord, Score, size_of

_PROBED_BLOCKS, _PROBE_BYTES = 100, 5000
# Every fourth text that the model writes is scored, and the others are fitted on.
_WRITTEN_PER_SCORED = 4


class Subject(NamedTuple):
    """One kind of text on which the model is fitted and scored."""

    kind: Literal["own", "kept", "self-written"]
    name: str | None
    texts: Texts
    # The sample of the held-out text that bits per byte are from.
    scored: list[str]


class Run:
    """The steps change `model` in place."""

    def __init__(
        self,
        model: Any,
        base: Base,
        extension: AdaptedResult,
        resizing: Resizing,
        device: torch.device,
        options: AdaptOptions,
    ) -> None:
        self._model, self._extension, self._resizing = model, extension, resizing
        self._device, self._options = device, options
        self._on_device = partial(working_on, model, device, base.resources.threads)
        self._progress = partial(progress, show=options.show_progress)
        self._old = Reader.of(base.anatomy.tokenizer, base.config)
        self._new = self._old._replace(tokenizer=extension.tokenizer)
        # By default this is the least amount of text, which the model's loss may raise.
        fit_tokens = options.fit_tokens or default_fit_tokens(tokens_added(extension.record))
        self._plan = Plan.of(fit_tokens, model.config)

    @torch.inference_mode(False)  # which undoes a caller's no_grad too
    def adapt(self, own: Texts, kept: Mapping[Any, Texts]) -> ModelRecord:
        model, plan, new = self._model, self._plan, self._new
        probe = passages(own.fitted[:_PROBED_BLOCKS], _PROBE_BYTES, plan.passage_bytes)
        with self._on_device():
            subjects = self._subjects(own, kept)
            before = self._losses(self._old, subjects, "Scoring the base")
            base_loss = None if self._options.fit_tokens else self._loss(self._old, probe)

        self._resizing.apply(model)
        change = self._resizing.map
        rows = slice(change.old.size, change.new.size)
        pieces = [change.pieces[index] for index in range(rows.start, rows.stop)]
        with self._on_device():
            if base_loss:
                lost_share = self._loss(new, probe) / base_loss - 1
                plan = replace(plan, fit_tokens=default_fit_tokens(len(pieces), lost_share))
            general = [each.texts.fitted for each in subjects[1:]]
            windows = mixed_windows(new, own.fitted, general, plan)
            tokens = windows[:, 1:].numel()
            with self._progress("Fitting", tokens, " tokens") as advance:
                fit_rows(model, rows, pieces, windows.split(plan.windows_per_step), advance)
        # Entering again scores the rows as they are saved, which may be rounded to 16 bits.
        with self._on_device():
            after = self._losses(new, subjects, "Scoring the result")

        return ModelRecord(
            parameters=model.num_parameters(),
            dtype=str(model.dtype).removeprefix("torch."),
            tied=model.get_input_embeddings().weight is model.get_output_embeddings().weight,
            device=self._device.type,
            planned_tokens=plan.fit_tokens,
            fitted_tokens=tokens,
            ran_out_of_text=len(windows) < plan.windows,
            scores=list(map(self._score, subjects, before, after)),
        )

    def _subjects(self, own: Texts, kept: Mapping[Any, Texts]) -> list[Subject]:
        """The user's text, and then the general texts, which share as much scored text."""

        def subject(kind: Any, name: str | None, texts: Texts, sharing: int = 1) -> Subject:
            size, longest = self._plan.scored_bytes // sharing, self._plan.passage_bytes
            return Subject(kind, name, texts, passages(texts.held_out, size, longest))

        general = [subject("kept", name, texts, len(kept)) for name, texts in kept.items()]
        general = general or [subject("self-written", None, self._written())]
        return [subject("own", None, own), *general]

    def _written(self) -> Texts:
        count, opening = self._plan.written_texts, chat_opening(self._extension.to_transformers())
        with self._progress("Writing general text", count, " texts") as advance:
            try:
                texts = self_written(
                    self._model, self._old, opening, count, self._plan.window, advance
                )
            except FloatingPointError:
                raise overflow("The model's logits are not finite numbers") from None
        fitted = [text for at, text in enumerate(texts) if at % _WRITTEN_PER_SCORED]
        return Texts(fitted, texts[::_WRITTEN_PER_SCORED])

    def _losses(self, reader: Reader, subjects: Sequence[Subject], label: str) -> list[float]:
        with self._progress(label, sum(size_of(each.scored) for each in subjects), "B") as advance:
            return [self._loss(reader, each.scored, advance) for each in subjects]

    def _loss(self, reader: Reader, texts: list[str], advance: Advance = lambda _: None) -> float:
        window = self._plan.context or 2 * self._plan.passage_bytes
        if not math.isfinite(loss := bits_per_byte(self._model, reader, texts, window, advance)):
            raise overflow("The model's loss is not a finite number")
        return loss

    def _score(self, subject: Subject, before: float, after: float) -> Score:
        held_out = subject.texts.held_out
        return Score(
            text=subject.kind,
            name=subject.name,
            bytes=size_of(held_out),
            tokens_before=sum(map(len, ids_of(self._old.tokenizer, held_out))),
            tokens_after=sum(map(len, ids_of(self._new.tokenizer, held_out))),
            scored_bytes=size_of(subject.scored),
            bits_per_byte_before=before,
            bits_per_byte_after=after,
            is_worse=after > before * (1 if subject.kind == "own" else 1 + GENERAL_TOLERANCE),
        )
