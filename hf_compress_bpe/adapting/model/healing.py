"""Generating from a prompt that ends inside a token."""

import bisect
import functools
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.errors import UsageError, import_extra
from hf_compress_bpe.tokenizer.anatomy import Anatomy, require_plain_bpe

Prompt = str | Sequence[int]


def heal_prompt(
    tokenizer: Any,
    prompt: Prompt | Sequence[Prompt],
    *,
    stop_strings: str | Sequence[str] = (),
    device: Any = None,
) -> dict[str, Any]:
    """Arguments for `generate` that let the model finish the token in which `prompt` ends.

    The prompt loses its last tokens, and the first generated tokens must spell them again, so the
    decoded output still starts with the whole prompt:

        output = model.generate(**heal_prompt(tokenizer, "The capital of Fra"), max_new_tokens=9)

    Args:
        tokenizer: A fast transformers tokenizer.
        prompt: A text, a sequence of ids, or a list of either, which is padded on the left.
        stop_strings: Stop at one of these, if it ends after the prompt. `generate` refuses its own
            `stop_strings` and `tokenizer`, since it would stop while the prompt is spelled again.
        device: Where to put the tensors, usually `model.device`.
    """
    torch = import_extra("torch", "heal_prompt")
    from transformers import LogitsProcessorList, StoppingCriteriaList, StopStringCriteria

    kept, constraints = zip(*(back_up(tokenizer, each) for each in _prompts(prompt)), strict=True)
    width = max(map(len, kept))
    fillers = (tokenizer.pad_token_id, tokenizer.eos_token_id, 0)
    filler = next(index for index in fillers if index is not None)
    input_ids = [[filler] * (width - len(ids)) + ids for ids in kept]
    attention_mask = [[0] * (width - len(ids)) + [1] * len(ids) for ids in kept]
    healing = _Healing(constraints, width)
    arguments = {
        "input_ids": torch.tensor(input_ids, dtype=torch.long, device=device),
        "attention_mask": torch.tensor(attention_mask, dtype=torch.long, device=device),
        "logits_processor": LogitsProcessorList([healing]),
        # `generate` needs this for any stop strings of its own, so taking the name rules them out.
        "tokenizer": None,
    }
    if stop_strings:
        stops = functools.partial(healing.stops, StopStringCriteria(tokenizer, stop_strings))
        arguments["stopping_criteria"] = StoppingCriteriaList([stops])
    return arguments


class _Spellings:
    """The bytes of each token that text can be merged into, sorted for prefix searches."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        require_plain_bpe(tokenizer, "This", "used by heal_prompt")
        bpe = Anatomy(tokenizer)
        self.of_id = {
            index: bpe.bytes_of(token)
            for token, index in bpe.vocab.items()
            if bpe.is_ordinary(token) or bpe.is_fallback(token)
        }
        self.ids = sorted(self.of_id, key=self.of_id.__getitem__)
        self.sorted = [self.of_id[index] for index in self.ids]
        self.longest = max(map(len, self.sorted), default=0)

    def text_of(self, ids: Iterable[int]) -> bytes:
        return b"".join(self.of_id.get(index, b"") for index in ids)

    def exactly(self, text: bytes) -> list[int]:
        return self.ids[bisect.bisect_left(self.sorted, text) : bisect.bisect(self.sorted, text)]

    def overhanging(self, text: bytes) -> list[int]:
        """The tokens that start with `text` and go on."""
        end = bisect.bisect(self.sorted, text + b"\xff" * self.longest)
        return self.ids[bisect.bisect(self.sorted, text) : end]


@functools.lru_cache(maxsize=2)
def _spellings(tokenizer: Tokenizer, vocab_size: int) -> _Spellings:
    """`vocab_size` is part of the key because adding tokens changes a tokenizer in place."""
    return _Spellings(tokenizer)


class Respell:
    """The constraint that generation starts with the bytes of the `removed` tokens.

    Until they are spelled, it allows only the prompt's own tokens, tokens that reach the end, and
    tokens that lead to where one could cross the end. Allowing every prefix would let a likely
    short token, such as a lone space, start a spelling that the model never saw in training.
    """

    def __init__(self, spellings: _Spellings, kept: Sequence[int], removed: Sequence[int]) -> None:
        self.spellings, self._kept = spellings, kept
        pieces = [spellings.of_id[index] for index in removed]
        self.rest = b"".join(pieces)
        self.own_token_at = dict(zip(itertools.accumulate(map(len, pieces), initial=0), removed))  # noqa: B905
        self.crossings = [
            at for at in range(len(self.rest)) if spellings.overhanging(self.rest[at:])
        ]

    def allowed(self, generated: Sequence[int]) -> list[int] | None:
        """The ids that may follow `generated`, or None once any may."""
        spelled = self.spellings.text_of(generated[: len(self.rest)])
        at = len(spelled)
        # Beam search also carries hypotheses that were masked out.
        if at >= len(self.rest) or not self.rest.startswith(spelled):
            return None
        allowed = self.spellings.overhanging(self.rest[at:])
        for end in (*self.crossings, len(self.rest)):
            if end > at:
                allowed += self.spellings.exactly(self.rest[at:end])
        if at in self.own_token_at:
            allowed.append(self.own_token_at[at])
        return allowed or None

    def may_stop(self, generated: Sequence[int], stop_strings: Sequence[str]) -> bool:
        """Whether a stop string that ends in the last token does so after the prompt."""
        if len(self.spellings.text_of(generated[:-1])) >= len(self.rest):
            return True
        kept = self.spellings.text_of(self._kept)
        text, prompt_end = kept + self.spellings.text_of(generated), len(kept) + len(self.rest)
        stops = [stop.encode() for stop in stop_strings]
        return any(stop in text[max(prompt_end - len(stop) + 1, 0) :] for stop in stops)


class _Healing:
    """A logits processor that holds each row to the constraint of its prompt."""

    def __init__(self, constraints: Sequence[Respell], width: int) -> None:
        self._constraints, self._width = constraints, width

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        scores = scores.clone()
        for row, generated in enumerate(input_ids[:, self._width :].tolist()):
            if (allowed := self._constraint(row, len(input_ids)).allowed(generated)) is not None:
                # An earlier processor, such as no_repeat_ngram_size, may have banned them all.
                kept = scores[row, allowed]
                scores[row] = float("-inf")
                scores[row, allowed] = kept if kept.isfinite().any() else 0.0
        return scores

    def stops(self, criterion: Any, input_ids: Any, scores: Any, **options: Any) -> Any:
        """The rows that `criterion` stops, less those whose stop string lies within the prompt."""
        stops = criterion(input_ids, scores, **options)
        for row in stops.nonzero().flatten().tolist():
            constraint, generated = self._constraint(row, len(stops)), input_ids[row, self._width :]
            stops[row] = constraint.may_stop(generated.tolist(), criterion.stop_strings)
        return stops

    def _constraint(self, row: int, rows: int) -> Respell:
        """Each prompt has equally many beams or samples, in neighbouring rows."""
        return self._constraints[row * len(self._constraints) // rows]


def back_up(tokenizer: Any, prompt: Prompt) -> tuple[list[int], Respell]:
    """The prompt's ids up to the last boundary that no token could cross, and what must follow."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if not isinstance(backend, Tokenizer):
        raise UsageError(
            "heal_prompt takes a fast transformers tokenizer, from AutoTokenizer.from_pretrained "
            f"or result.to_transformers(); got {type(tokenizer).__name__}."
        )
    spellings = _spellings(backend, backend.get_vocab_size())
    ids = _prompt_ids(tokenizer, prompt)
    keep, tail = len(ids), b""
    for position in reversed(range(len(ids))):
        piece = spellings.of_id.get(ids[position])
        if piece is None or len(tail) >= spellings.longest:
            break
        tail = piece + tail
        if any(spellings.overhanging(tail[at:]) for at in range(len(piece))):
            keep = position
    kept = ids[:keep]
    if not kept:
        # The model needs one token to start from.
        starts = [i for i in (tokenizer.bos_token_id, tokenizer.eos_token_id) if i is not None]
        kept, keep = (starts[:1], 0) if starts else (ids[:1], 1)
    if not kept:
        raise UsageError("The prompt is empty, and the tokenizer has no token to start from.")
    return kept, Respell(spellings, kept, ids[keep:])


def _prompts(given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [given]
    items = list(given)
    # A tensor that holds one id has `__len__` too, but no dimension.
    is_batch = items and isinstance(items[0], Sized) and getattr(items[0], "ndim", None) != 0
    return items if is_batch else [items]


def _prompt_ids(tokenizer: Any, prompt: Prompt) -> list[int]:
    try:
        if isinstance(prompt, str):
            prompt.encode()
            return list(tokenizer(prompt)["input_ids"])
        return [operator.index(index) for index in prompt]
    except (TypeError, UnicodeEncodeError) as error:
        raise UsageError(
            f"Each prompt must be one valid string or one sequence of ids ({error})."
        ) from error
