"""Writing a resized model's files, and loading them again to see that they hold that model."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError

from hf_compress_bpe.adapting.model.probing import moved_output, outputs_of, sharing_weights
from hf_compress_bpe.adapting.model.stored import Rewriting
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.progress import without_transformers_bars, without_transformers_warnings
from hf_compress_bpe.tokenizer.folder import (
    GENERATION_CONFIG_FILE,
    MODEL_CONFIG_FILE,
    model_files_in,
)


class Saver(NamedTuple):
    # None if the base was not loaded from files.
    rewriting: Rewriting | None
    # The weights that the base's files lack, which each loading draws at random.
    missing: Collection[str]
    # Ids to run the saved model on.
    probe: list[int]

    def save(self, model: Any, folder: Path) -> dict[str, Path]:
        rewriting = self.rewriting if self.rewriting and self.rewriting.describes(model) else None
        with without_transformers_bars():
            try:
                (rewriting.write if rewriting else _save_pretrained)(model, folder)
            except SafetensorError as error:  # such as a full disk
                raise OSError(str(error)) from error
            precision = rewriting.checkpoint.coarsest if rewriting else model.dtype
            fault = self._fault_once_loaded(model, folder, precision)
        if fault:
            raise UsageError(
                f"The model was not saved, since {fault} once it is loaded again. Try another "
                "version of transformers."
            )
        files = model_files_in(folder)
        for path in files.values():  # safetensors makes files that only their owner can read.
            shutil.copymode(folder / MODEL_CONFIG_FILE, path)
        return files

    def _fault_once_loaded(self, model: Any, folder: Path, precision: torch.dtype) -> str | None:
        try:
            with torch.random.fork_rng([]), without_transformers_warnings():
                loaded = type(model).from_pretrained(str(folder), dtype=model.dtype)
        except Exception as error:
            return f"transformers fails ({' '.join(str(error).split())[:200]})"
        theirs, rounding = loaded.state_dict(), torch.finfo(precision)
        for name, tensor in model.state_dict().items():
            if name in self.missing:
                theirs[name].data.copy_(tensor)
            # transformers gives all weights one type of number, whatever the file has.
            elif name not in theirs or not (
                torch.equal(own := tensor.to(theirs[name]), theirs[name])
                or torch.allclose(own, theirs[name], rounding.eps, rounding.tiny)
            ):
                return f"{name} differs"
        if _kinds(model) != _kinds(loaded):  # They would round differently.
            return None
        before, after = (outputs_of(sharing_weights(each), self.probe) for each in (model, loaded))
        return (moved := moved_output(before, after, precision)) and f"its {moved} differ"


def _kinds(model: Any) -> list[tuple[torch.device, torch.dtype]]:
    return [(weight.device, weight.dtype) for weight in model.parameters()]


def _save_pretrained(model: Any, folder: Path) -> None:
    if (settings := getattr(model, "generation_config", None)) is None:
        model.save_pretrained(folder)
        return
    # transformers would refuse the whole model over a setting such as an unused temperature.
    model.generation_config = type(settings)()
    try:
        model.save_pretrained(folder)
    finally:
        model.generation_config = settings
    settings.to_json_file(folder / GENERATION_CONFIG_FILE)
