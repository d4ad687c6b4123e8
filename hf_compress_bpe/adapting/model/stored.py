"""A model's own files, written again with only their token tables changed.

transformers would round a float32 norm, drop weights that its class has no use for, and rename
others. Other programs read these files too, so all of that must stay as it was.
"""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers.modeling_utils import load_state_dict
from transformers.utils import (
    SAFE_WEIGHTS_INDEX_NAME,
    SAFE_WEIGHTS_NAME,
    WEIGHTS_INDEX_NAME,
    WEIGHTS_NAME,
)
from xxhash import xxh3_128

from hf_compress_bpe.adapting.model.resizing import Resizing, tensors_of
from hf_compress_bpe.adapting.model.rows import RowMap
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.folder import GENERATION_CONFIG_FILE, MODEL_CONFIG_FILE, json_bytes

# In the order in which transformers looks for them.
WEIGHT_FILES = (SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_INDEX_NAME, WEIGHTS_NAME, WEIGHTS_INDEX_NAME)


class Checkpoint:
    """The weight files of a folder. Only their headers are read."""

    def __init__(self, folder: Path, shards: list[str]) -> None:
        self.folder, self.shards = folder, shards
        self.headers = {
            name: tensor
            for shard in shards
            for name, tensor in load_state_dict(str(folder / shard), map_location="meta").items()
        }
        numbers = Counter[torch.dtype]()
        for tensor in filter(torch.is_floating_point, self.headers.values()):
            numbers[tensor.dtype] += tensor.numel()
        # A config can name a narrower type than its weights have, and one weight a wider.
        self.dtype = numbers.most_common(1)[0][0]
        self.coarsest = max(numbers, key=lambda dtype: torch.finfo(dtype).eps)

    def stamp(self) -> list[Any]:
        paths = (self.folder / name for name in (MODEL_CONFIG_FILE, *self.shards))
        return [path.exists() and (path.stat().st_size, path.stat().st_mtime_ns) for path in paths]


class Rewriting:
    """Made before `model` is resized. `settle` tells it that `model` is as it should be saved."""

    def __init__(self, checkpoint: Checkpoint, model: Any, resizing: Resizing) -> None:
        self.checkpoint, self._map, self._tables = checkpoint, resizing.map, resizing.tables
        self._as_loaded = _settings_of(model)
        shapes = {name: tensor.shape for name, tensor in tensors_of(model).items()}
        axes = {name: self._axis(name, t.shape, shapes) for name, t in checkpoint.headers.items()}
        self._axes = {name: axis for name, axis in axes.items() if axis is not None}
        self._repeats = _repeats(checkpoint, model)
        self._settled: Any = None

    def settle(self, model: Any) -> None:
        self._settled = self._state(model)

    def describes(self, model: Any) -> bool:
        """Not once it was trained further, or the base's files have changed."""
        return self._settled == self._state(model)

    def sizes(self) -> tuple[int, int]:
        """Of the weights in bytes, before and after."""
        headers = {k: v for k, v in self.checkpoint.headers.items() if k not in self._repeats}
        growth = self._map.rows - self._map.old_rows
        before = sum(tensor.nbytes for tensor in headers.values())
        tables = ((headers[name], axis) for name, axis in self._axes.items() if name in headers)
        return before, before + growth * sum(t.nbytes // t.shape[axis] for t, axis in tables)

    def write(self, model: Any, folder: Path) -> None:
        shards = self.checkpoint.shards
        places: dict[str, str] = {}
        for number, shard in enumerate(shards, 1):
            part = f"-{number:05}-of-{len(shards):05}" if shards[1:] else ""
            tensors = load_state_dict(str(self.checkpoint.folder / shard))
            is_pickled = not shard.endswith(".safetensors")  # Such tensors can share memory.
            tensors = {
                name: self._resized(name, tensor.clone() if is_pickled else tensor, model)
                for name, tensor in tensors.items()
                if name not in self._repeats
            }
            save_file(tensors, folder / f"model{part}.safetensors", {"format": "pt"})
            places |= dict.fromkeys(tensors, f"model{part}.safetensors")
        if shards[1:]:
            index = {"metadata": {"total_size": self.sizes()[1]}, "weight_map": places}
            (folder / SAFE_WEIGHTS_INDEX_NAME).write_bytes(json_bytes(index))
        for name, now in _settings_of(model).items():
            path, as_loaded = self.checkpoint.folder / name, self._as_loaded[name]
            if path.is_file():
                settings = _patched(json.loads(path.read_bytes()), as_loaded, now, self._map)
                (folder / name).write_text(json.dumps(settings, indent=2) + "\n", "utf-8")
            elif now != as_loaded:
                model.generation_config.to_json_file(folder / name)

    def _axis(self, name: str, shape: torch.Size, shapes: Mapping[str, Any]) -> int | None:
        """Loading may have renamed a weight, or dropped it."""
        alike = [other for other in shapes if shapes[other] == shape]
        named = [n for n in alike if f".{n}".endswith(f".{name}") or name.endswith(f".{n}")]
        if known := named or [other for other in alike if other in self._tables]:
            return self._tables.get(name if name in known else known[0])
        axes = [axis for axis, length in enumerate(shape) if length == self._map.old_rows]
        if axes[1:]:
            raise UsageError(
                f"The model cannot be resized: its files hold {name}, and more than one axis of "
                "that could belong to the vocabulary. It is unchanged."
            )
        return axes[0] if axes else None

    def _resized(self, name: str, tensor: torch.Tensor, model: Any) -> torch.Tensor:
        if (axis := self._axes.get(name)) is None:
            return tensor.contiguous()
        table, own = self._map.applied(tensor, axis), tensors_of(model)
        kept = torch.tensor(list(self._map.kept.values()))
        # The model's table with the same old rows has the new ones as they were fitted.
        for fitted in (own[other].detach().cpu() for other in self._tables):
            if fitted.shape == table.shape:
                is_same = table.to(fitted.dtype) == fitted
                if is_same.index_select(axis, kept).all():
                    return torch.where(is_same, table, fitted.to(table.dtype))
        return table

    def _state(self, model: Any) -> Any:
        digest = xxh3_128()
        for tensor in model.state_dict().values():
            digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy())
        return digest.digest(), model.dtype, self.checkpoint.stamp()


def _repeats(checkpoint: Checkpoint, model: Any) -> set[str]:
    """A pickle lists a tied weight twice and stores it once. safetensors would store it twice."""
    if checkpoint.shards[0].endswith(".safetensors"):
        return set()
    names = checkpoint.headers.keys()
    tied = getattr(model, "all_tied_weights_keys", {})
    return {name for name, source in tied.items() if name in names and source in names}


def _settings_of(model: Any) -> dict[str, dict[str, Any]]:
    generation = getattr(model, "generation_config", None)
    return {
        MODEL_CONFIG_FILE: model.config.to_dict(),
        GENERATION_CONFIG_FILE: generation.to_dict() if generation else {},
    }


def _patched(
    stored: Mapping[str, Any], as_loaded: Mapping[str, Any], now: Mapping[str, Any], rows: RowMap
) -> dict[str, Any]:
    """The file has settings that transformers ignores, and lacks those that are its defaults."""
    patched = {**stored, **rows.changes_to(stored)}
    for name, value in now.items():
        old, part = as_loaded.get(name), stored.get(name)
        if all(isinstance(each, dict) for each in (value, old, part)) and "model_type" in value:
            patched[name] = _patched(part, old, value, rows)  # type: ignore[arg-type]
        elif value != old:
            patched[name] = value
    # PEFT and a later `adapt` would go by this name to the base's weights and tokenizer.
    patched.pop("_name_or_path", None)
    return patched
