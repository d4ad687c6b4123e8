"""Where each row of a resized table comes from. A table is a tensor with an axis of token ids."""

import math
import re
from collections.abc import Mapping
from typing import Any

import torch

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.options import checked
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.splits import spell
from hf_compress_bpe.tokenizer.verify import LARGEST_INFERRED_PADDING

_ID_SETTING = re.compile(r".*(_token_ids?|_token_index|_to_id)|(pad|bos|eos|unk|mask)_index")
# A token that is gone cannot be generated, so a rule against it can go too.
_BANS = ("suppress_tokens", "begin_suppress_tokens", "bad_words_ids")


class RowMap:
    """From a vocabulary that a model has `old_rows` for, to another."""

    def __init__(self, old: Anatomy, new: Anatomy, old_rows: int, multiple: int | None) -> None:
        self.old, self.new, self.old_rows = old, new, old_rows
        if multiple is None:
            multiple = math.gcd(old_rows, LARGEST_INFERRED_PADDING) if old_rows > old.size else 1
        multiple = checked("pad_to_multiple_of", multiple, int, low=1)
        self.rows = math.ceil(new.size / multiple) * multiple
        self.new_ids = {
            at: new.vocab[token] for token, at in old.vocab.items() if token in new.vocab
        }
        # Those of them that have a row to keep.
        self.kept = {old: new for old, new in self.new_ids.items() if old < old_rows}
        self.pieces = old_pieces(old, new, old_rows)

    def applied(self, table: torch.Tensor, axis: int, *, averaged: bool = True) -> torch.Tensor:
        """A new token gets the mean of its pieces' rows or, of whole numbers, the first's."""
        before = table.detach().movedim(axis, 0)
        known, old_size = len(before), self.old.size
        # The model has learned never to predict its padding, so it stays and new padding copies it.
        sources = torch.arange(known + self.rows - self.old_rows)
        sources[(sources < old_size) | (sources >= known)] = known - 1
        kept = {new: old for old, new in self.new_ids.items() if old < known}
        made = {new: pieces for new, pieces in self.pieces.items() if new not in kept}
        copied = kept | {new: pieces[0] for new, pieces in made.items() if pieces}
        sources[list(copied)] = torch.tensor(list(copied.values()))
        after = before[sources.to(before.device)]
        if averaged and after.is_floating_point():
            blank = {at for at, pieces in made.items() if not pieces}
            blank |= set(range(self.new.size, len(after))) if known <= old_size else set()
            if blank:
                after[list(blank)] = before[:old_size].float().mean(0).to(after.dtype)
            for at in made.keys() - blank:
                after[at] = before[made[at]].float().mean(0)
        return after.movedim(0, axis).contiguous()

    def changes_to(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The new values in a config. Raises UsageError if one names a token that is gone."""
        sizes = [
            name for name, n in settings.items() if "vocab_size" in name and n == self.old_rows
        ]
        # Otherwise its ids are those of another vocabulary, such as one of sounds.
        has_text_ids = settings.get("vocab_size") in (None, self.old_rows)
        changes = {}
        for name, value in settings.items() if has_text_ids else ():
            try:
                changes[name] = self._setting(name, value)
            except KeyError as missing:
                raise UsageError(
                    f"The model's {name} names token {missing}, which the new tokenizer lacks or "
                    "gives another meaning. Change that setting, or add it as a special token."
                ) from None
        changes |= dict.fromkeys(sizes, self.rows)
        return {name: value for name, value in changes.items() if value is not settings[name]}

    def _setting(self, name: str, value: Any) -> Any:
        if value is None:
            return None
        if name in _BANS:
            return self._renumbered(list(filter(self._survives, value))) or None
        if name == "sequence_bias":
            biases = value.items() if isinstance(value, dict) else value
            return [
                [self._renumbered(ids), by] for ids, by in biases if self._survives(ids)
            ] or None
        if name == "forced_decoder_ids":
            return [[position, self._renumbered(index)] for position, index in value]
        return self._renumbered(value) if _ID_SETTING.fullmatch(name) else value

    def _renumbered(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(self._renumbered, value))
        if isinstance(value, dict):
            return {key: self._renumbered(item) for key, item in value.items()}
        if not isinstance(value, int) or isinstance(value, bool) or value < 0:
            return value
        # An id with no token can stay, unless a new token takes it or its row goes.
        is_free = value >= max(self.old.size, self.new.size)
        return value if is_free and not self.rows <= value < self.old_rows else self.new_ids[value]

    def _survives(self, value: Any) -> bool:
        try:
            self._renumbered(value)
        except KeyError:
            return False
        return True


def ids_named_in(settings: Mapping[str, Any]) -> set[int]:
    """The tokens that a config names."""

    def within(value: Any) -> list[int]:
        items = value.values() if isinstance(value, dict) else value
        if isinstance(value, dict | list | tuple):
            return [index for item in items for index in within(item)]
        return [value] if isinstance(value, int) else []

    forced = [pair[1:] for pair in settings.get("forced_decoder_ids") or ()]
    # Without its token, a banned word could be written in pieces.
    named = [v for name, v in settings.items() if _ID_SETTING.fullmatch(name) or name in _BANS]
    biases = settings.get("sequence_bias") or ()
    biased = list(biases) if isinstance(biases, dict) else [ids for ids, _ in biases]
    return set(within([forced, named, biased]))


def old_pieces(old: Anatomy, new: Anatomy, old_rows: int | None = None) -> dict[int, list[int]]:
    """For each token that only `new` has, or that has no old row, the old ids that spell it."""
    old_rows = old.size if old_rows is None else old_rows
    if (old.kind, old.byte_level, old.space) != (new.kind, new.byte_level, new.space):
        raise UsageError(
            "The two tokenizers spell their tokens differently. Make new_tokenizer from "
            "old_tokenizer with extend, shrink or train(like=...)."
        )
    lacking = {
        token: at for token, at in new.vocab.items() if old.vocab.get(token, old_rows) >= old_rows
    }
    if not lacking:
        return {}
    model, pieces = old.merger(old.model["vocab"], old.merges).model, {}
    for token, index in lacking.items():
        if token in new.added:
            token = spell(token.encode()) if old.byte_level else token.replace(" ", old.space)
        pieces[index] = [piece.id for piece in model.tokenize(token) if piece.id < old_rows]
    return pieces
