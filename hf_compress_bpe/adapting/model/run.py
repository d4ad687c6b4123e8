"""From a base model and its extended tokenizer to a fitted model with its scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import torch

from hf_compress_bpe.adapting.base import Base
from hf_compress_bpe.adapting.model.devices import working_on
from hf_compress_bpe.adapting.model.embeddings import old_pieces, resize_embeddings
from hf_compress_bpe.adapting.model.fitting import fit_rows
from hf_compress_bpe.adapting.model.plan import GENERAL_TOLERANCE, Plan, default_fit_tokens
from hf_compress_bpe.adapting.model.reader import Reader, bits_per_byte, mixed_windows
from hf_compress_bpe.adapting.model.self_written import chat_opening, self_written
from hf_compress_bpe.adapting.model.texts import Texts, passages, size_of
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.progress import Advance, progress
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.training.record import ModelRecord, Score

_PROBED_BLOCKS, _PROBE_BYTES = 100, 5000
# Every fourth text that the model writes is scored, and the others are fitted on.
_WRITTEN_PER_SCORED = 4


class Subject(NamedTuple):
    """One kind of text on which the model is fitted and scored."""

    kind: Literal["own", "kept", "self-written"]
    name: str | None
    texts: Texts


@dataclass(frozen=True)
class Run:
    base: Base
    extension: AdaptedResult
    plan: Plan
    # Whether the plan has the least amount of text, which the model's loss may raise.
    may_fit_longer: bool
    device: torch.device
    threads: int
    show_progress: bool

    @torch.inference_mode(False)  # which undoes a caller's no_grad too
    def adapt(self, model: Any, own: Texts, kept: Mapping[Any, Texts]) -> ModelRecord:
        """Changes `model` in place."""
        old = Reader.of(self.base.bpe.tokenizer, self.base.config)
        new = old._replace(tokenizer=self.extension.tokenizer)
        dtype = model.dtype
        general = [Subject("kept", name, texts) for name, texts in kept.items()]
        with working_on(model, self.device, self.threads):
            general = general or [Subject("self-written", None, self._written(model, old))]
            subjects = [Subject("own", None, own), *general]
            scored = [self._passages(each, len(general)) for each in subjects]
            before = self._scores(model, old, scored, "Scoring the base")
            probe = passages(own.fitted[:_PROBED_BLOCKS], _PROBE_BYTES, self.plan.passage_bytes)
            base_loss = self._loss(model, old, probe) if self.may_fit_longer else None

        rows, pieces = self._resize(model)
        plan = self.plan
        if base_loss:
            with working_on(model, self.device, self.threads):
                lost_share = self._loss(model, new, probe) / base_loss - 1
            plan = replace(plan, fit_tokens=default_fit_tokens(len(pieces), lost_share))
        windows = mixed_windows(new, own.fitted, [each.texts.fitted for each in general], plan)
        tokens = windows[:, 1:].numel()
        with (
            working_on(model, self.device, self.threads),
            progress("Fitting", tokens, " tokens", show=self.show_progress) as advance,
        ):
            fit_rows(model, rows, pieces, windows.split(plan.windows_per_step), advance)
        # Entering again scores the rows as they are saved, which may be rounded to 16 bits.
        with working_on(model, self.device, self.threads):
            after = self._scores(model, new, scored, "Scoring the result")

        figures = zip(subjects, scored, before, after, strict=True)
        return ModelRecord(
            parameters=model.num_parameters(),
            dtype=str(dtype).removeprefix("torch."),
            tied=model.get_input_embeddings().weight is model.get_output_embeddings().weight,
            device=self.device.type,
            planned_tokens=plan.fit_tokens,
            fitted_tokens=tokens,
            ran_out_of_text=len(windows) < plan.windows,
            scores=[_score(old, new, *each) for each in figures],
        )

    def _written(self, model: Any, reader: Reader) -> Texts:
        count, opening = self.plan.written_texts, chat_opening(self.extension.to_transformers())
        with progress("Writing general text", count, " texts", show=self.show_progress) as advance:
            texts = self_written(model, reader, opening, count, self.plan.window, advance)
        fitted = [text for at, text in enumerate(texts) if at % _WRITTEN_PER_SCORED]
        return Texts(fitted, texts[::_WRITTEN_PER_SCORED])

    def _passages(self, subject: Subject, general_subjects: int) -> list[str]:
        size = self.plan.scored_bytes // (1 if subject.kind == "own" else general_subjects)
        return passages(subject.texts.held_out, size, self.plan.passage_bytes)

    def _scores(
        self, model: Any, reader: Reader, scored: Sequence[list[str]], label: str
    ) -> list[float]:
        with progress(label, sum(map(size_of, scored)), "B", show=self.show_progress) as advance:
            return [self._loss(model, reader, texts, advance) for texts in scored]

    def _loss(
        self, model: Any, reader: Reader, texts: list[str], advance: Advance = lambda _: None
    ) -> float:
        window = self.plan.context or 2 * self.plan.passage_bytes
        if not math.isfinite(loss := bits_per_byte(model, reader, texts, window, advance)):
            raise UsageError(
                f"The model's loss is not a finite number on {self.device}. In float16 that can "
                "happen on a GPU: use the CPU, or save the model in bfloat16 and adapt that."
            )
        return loss

    def _resize(self, model: Any) -> tuple[slice, list[list[int]]]:
        """The new tokens' rows, and for each its old pieces."""
        old, new = self.base.bpe, Anatomy(self.extension.tokenizer)
        # A padded matrix does not shrink, and the spare rows that no token takes stay as they are.
        spare = [tensor.data[new.size :].clone() for tensor in _by_token(model)]
        rows = new.size + len(spare[0]) if len(spare[0]) else None
        with torch.random.fork_rng([]):  # Resizing draws random rows, which it then replaces.
            resize_embeddings(model, old.tokenizer, new.tokenizer, pad_to_multiple_of=rows)
        for tensor, values in zip(_by_token(model), spare, strict=True):
            tensor.data[new.size :][: len(values)] = values
        pieces = old_pieces(old, new)
        return slice(old.size, new.size), [pieces[index] for index in range(old.size, new.size)]


def _by_token(model: Any) -> list[torch.Tensor]:
    return [model.get_input_embeddings().weight, *model.get_output_embeddings().parameters()]


def _score(
    old: Reader, new: Reader, subject: Subject, scored: list[str], before: float, after: float
) -> Score:
    held_out = subject.texts.held_out
    return Score(
        text=subject.kind,
        name=subject.name,
        bytes=size_of(held_out),
        tokens_before=sum(map(len, old.ids(held_out))),
        tokens_after=sum(map(len, new.ids(held_out))),
        scored_bytes=size_of(scored),
        bits_per_byte_before=before,
        bits_per_byte_after=after,
        is_worse=after > before * (1 if subject.kind == "own" else 1 + GENERAL_TOLERANCE),
    )
