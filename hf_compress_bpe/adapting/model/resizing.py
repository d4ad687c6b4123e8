"""Resizing a model of any architecture, or finding out that it cannot be done.

The model is built twice without weights, with the old vocabulary and with the new. Whatever
differs between the two depends on the vocabulary. The change is then tried on a copy.
"""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, PretrainedConfig

from hf_compress_bpe.adapting.model.probing import moved_output, outputs_of, sharing_weights
from hf_compress_bpe.adapting.model.rows import RowMap
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.anatomy import TIMESTAMP_RULE, Anatomy, timestamps_of

# Remembered on the model, since a second call with the same arguments would scramble its rows.
_FITTED_TO = "_hf_compress_bpe_vocab"
_KEPT_PROBED, _NEW_PROBED = 20, 6
_MERGE_FIRST = "Merge the adapter first, with model.merge_and_unload()."


class Resizing:
    """Made only if it is safe, and without changing `model`. `apply` then changes it."""

    def __init__(self, model: Any, old: Anatomy, new: Anatomy, multiple: int | None = None) -> None:
        if getattr(model, _FITTED_TO, old.vocab) != old.vocab:
            raise UsageError(
                "This model was resized already, and no longer suits the old tokenizer. "
                "Load it again, or pass the tokenizer that it was resized to."
            )
        self._name = type(model).__name__
        self.map = RowMap(old, new, rows_for(model.config, old), multiple)
        if model.config.model_type == "whisper":
            self._check_timestamps()
        with self._refusing("building it from its config fails"):
            before, after = self._outlines(model)
        # The axis of token ids in each table, by name.
        self.tables = self._tables(model, tensors_of(before), tensors_of(after))
        old_modules = dict(before.named_modules())
        self._attributes = [
            (name, key, value)
            for name, module in after.named_modules()
            for key, value in vars(module).items()
            if _differs(value, vars(old_modules[name]).get(key))
        ]
        self._try(model)

    def apply(self, model: Any, *, averaged: bool = True) -> None:
        tensors, resized = tensors_of(model), {}
        # All are made before any is put in, since memory may run out. Tied ones stay tied.
        for name, axis in self.tables.items():
            if (key := _storage(old := tensors[name])) not in resized:
                new = self.map.applied(old, axis, averaged=averaged)
                is_parameter = isinstance(old, torch.nn.Parameter)
                resized[key] = torch.nn.Parameter(new, old.requires_grad) if is_parameter else new
        for name in self.tables:
            owner, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(owner), attribute, resized[_storage(tensors[name])])
        for name, key, value in self._attributes:
            setattr(model.get_submodule(name), key, value)
        for config in configs_of(*model.modules()):
            self._change(config)
        setattr(model, _FITTED_TO, self.map.new.vocab)

    def _change(self, config: Any) -> None:
        vars(config).update(self.map.changes_to(vars(config)))
        if self._unties and vars(config).get("tie_word_embeddings"):
            config.tie_word_embeddings = False

    def _outlines(self, model: Any) -> tuple[Any, Any]:
        def outline(config: Any) -> Any:
            with torch.device("meta"):
                return type(model)(config)

        def changed() -> Any:
            config = copy.deepcopy(model.config)
            for part in configs_of(config):
                self._change(part)
            return outline(config)

        self._unties, ties = False, _ties(model)
        before, after = outline(copy.deepcopy(model.config)), changed()
        if _ties(after) != ties:
            # A merged adapter leaves a config that says tied, and other programs would obey it.
            self._unties, tied = True, after
            if _ties(after := changed()) != ties:
                self._unties, after = False, tied
        return before, after

    def _tables(
        self, model: Any, before: Mapping[str, Any], after: Mapping[str, Any]
    ) -> dict[str, int]:
        rows, tables, own = self.map, {}, tensors_of(model)
        if rows.rows == rows.old_rows:  # Then no shape would change, so another size must tell.
            larger = copy.deepcopy(model.config)
            for part in configs_of(larger):
                sizes = [k for k, n in vars(part).items() if "vocab_size" in k and n == rows.rows]
                vars(part).update(dict.fromkeys(sizes, rows.rows + 1))
            with self._refusing("building it from its config fails"), torch.device("meta"):
                after = tensors_of(type(model)(larger))
        if before.keys() != after.keys():
            raise self._refusal("its layers depend on the size of the vocabulary")
        for name, old in before.items():
            if not (growth := np.subtract(after[name].shape, old.shape)).any():
                continue
            if growth[growth != 0].tolist() != [rows.rows - rows.old_rows or 1]:
                raise self._refusal(f"{name} depends on the vocabulary, but has no row for each id")
            if name not in own and hasattr(model, "peft_config"):
                raise self._refusal(f"a PEFT adapter has changed {name}", _MERGE_FIRST)
            tensor = own.get(name)
            is_whole = tensor is not None and tensor.shape == old.shape and not tensor.is_meta
            if not is_whole or own[name].is_floating_point() != old.is_floating_point():
                raise self._refusal(
                    f"{name} is offloaded, quantized or not as its config says",
                    "Load it whole and in floating point, resize it, save it, and quantize that.",
                )
            tables[name] = int(np.flatnonzero(growth)[0])
        if not tables:
            raise self._refusal("none of its weights depends on the size of the vocabulary")
        return tables

    def _try(self, model: Any) -> None:
        """A new token, while it has the rows of an old one, must act just as that one does."""
        old_ids, new_ids = self.probe(model.config)
        with self._refusing("it does not run on text alone, so the result cannot be checked"):
            before = outputs_of(sharing_weights(model), old_ids)
        if any(tensor.isnan().any() for tensor in before.values()):
            advice = "In float16 that can happen: load it in bfloat16 or float32."
            raise self._refusal("its outputs are not numbers, even before the change", advice)
        with self._refusing("it would no longer run"):
            self.apply(resized := sharing_weights(model), averaged=False)
            after = outputs_of(resized, new_ids)
        kept = self.map.kept
        for name in before.keys() & after.keys():
            if before[name].shape[-1:] == (self.map.old_rows,) and (
                "logits" in name or before[name].shape != after[name].shape
            ):
                before[name] = before[name][..., list(kept)]
                after[name] = after[name][..., list(kept.values())]
        if name := moved_output(before, after, model.dtype):
            raise self._refusal(
                f"its {name} would change for the same text, since it makes other uses of token ids"
            )

    def probe(self, config: Any) -> tuple[list[int], list[int]]:
        """One sequence in the old ids and in the new: from all over, and with the usual tokens."""
        rows, kept, text_config = self.map, self.map.kept, config.get_text_config()
        special = set(rows.old.added.values())
        ordinary = [pair for pair in sorted(kept.items()) if pair[0] not in special]
        new = [(pieces[0], at) for at, pieces in sorted(rows.pieces.items()) if pieces]
        start, pad, end = (
            [(at, kept[at])] if isinstance(at, int) and at in kept else []
            for at in (
                getattr(text_config, f"{role}_token_id", None) for role in ("bos", "pad", "eos")
            )
        )
        pairs = [*start, *_spread(new, _NEW_PROBED), *_spread(ordinary, _KEPT_PROBED), *pad, *end]
        return [old for old, _ in pairs], [new for _, new in pairs]

    def _check_timestamps(self) -> None:
        rows = self.map
        before, after = timestamps_of(rows.old, rows.old_rows), timestamps_of(rows.new, rows.rows)
        if before != after:
            raise UsageError(
                f"{TIMESTAMP_RULE}. The model has {len(before):,} such rows, and would get "
                f"{len(after):,} or other ones. Use a tokenizer from shrink, made from one that "
                "lists the timestamps, and no padding."
            )

    def _refusal(self, reason: str, advice: str = "") -> UsageError:
        return UsageError(
            f"This {self._name} cannot be resized: {reason}. It is unchanged. {advice}".strip()
        )

    @contextmanager
    def _refusing(self, reason: str) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:200]
            raise self._refusal(f"{reason} ({type(error).__name__}: {cause})") from error


def rows_for(config: Any, tokenizer: Anatomy) -> int:
    """The size of the model's text vocabulary. An added token may lie beyond it, as BART's mask."""
    needed = 1 + max(at for token, at in tokenizer.vocab.items() if token not in tokenizer.added)
    sizes = [
        (size < needed, name != "vocab_size", abs(size - needed), size)
        for part in configs_of(config)
        for name, size in vars(part).items()
        if "vocab_size" in name and isinstance(size, int)
    ]
    if (rows := min(sizes)[-1] if sizes else 0) < needed:
        raise UsageError(
            f"The model has {rows:,} embeddings, but the tokenizer has {tokenizer.size:,} tokens. "
            "Pass the tokenizer that the model was trained with first, and resize only once."
        )
    return rows


def configs_of(*holders: Any) -> list[Any]:
    """Each config among these objects or held by them, once. Some models keep several copies."""
    found, waiting = {}, list(holders)
    while waiting:
        if isinstance(holder := waiting.pop(), PretrainedConfig | GenerationConfig):
            found[id(holder)] = holder
        held = (
            v for v in vars(holder).values() if isinstance(v, PretrainedConfig | GenerationConfig)
        )
        waiting += [config for config in held if id(config) not in found]
    return list(found.values())


def tensors_of(model: Any) -> dict[str, torch.Tensor]:
    return {
        **dict(model.named_parameters(remove_duplicate=False)),
        **dict(model.named_buffers(remove_duplicate=False)),
    }


def _storage(tensor: torch.Tensor) -> tuple[Any, ...]:
    return (id(tensor),) if tensor.is_meta else (tensor.device, tensor.data_ptr(), tensor.shape)


def _ties(model: Any) -> set[frozenset[str]]:
    names: dict[Any, set[str]] = {}
    for name, tensor in model.named_parameters(remove_duplicate=False):
        names.setdefault(_storage(tensor), set()).add(name)
    return {frozenset(tied) for tied in names.values() if len(tied) > 1}


def _differs(value: Any, other: Any) -> bool:
    """For plain values alone. Others are built anew with each model, and never equal."""
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, int | float | None) for item in items) and value != other


def _spread(items: list, count: int) -> list:
    """With the first and the last."""
    return (
        [items[at] for at in np.unique(np.linspace(0, len(items) - 1, count, dtype=int))]
        if items
        else []
    )
