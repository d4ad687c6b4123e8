"""What `adapt` returns."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.adapting.summary import summarize_model
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.hub.card import SPARE_CARD_FILE, render_card
from hf_compress_bpe.hub.readme import place_card
from hf_compress_bpe.progress import without_transformers_bars
from hf_compress_bpe.tokenizer.folder import (
    CARD_FILE,
    MODEL_CONFIG_FILE,
    Files,
    holds_model,
    model_files_in,
)
from hf_compress_bpe.tokenizer.saving import explaining_write_errors, scratch_folder
from hf_compress_bpe.tokenizer.verify import verify_folder
from hf_compress_bpe.training.record import TrainingRecord
from hf_compress_bpe.training.result import TrainResult


class AdaptedModel(TrainResult):
    """A model with its extended tokenizer. Saving and pushing take both, and a card.

    Attributes:
        model: The transformers model, in the base's type of number.
    """

    _has_model = True

    def __init__(
        self, model: Any, tokenizer: Tokenizer, config: Mapping[str, Any], record: TrainingRecord
    ) -> None:
        super().__init__(tokenizer, config, record)
        self.model = model

    def summary(self) -> str:
        return summarize_model(self.record)

    @contextmanager
    def _staged(self, folder: Path) -> Iterator[Files]:
        with scratch_folder(folder) as scratch:
            with explaining_write_errors(folder), without_transformers_bars():
                _save_model(self.model, scratch)
                weights = model_files_in(scratch)
                # safetensors makes files that only their owner can read.
                for path in weights.values():
                    shutil.copymode(scratch / MODEL_CONFIG_FILE, path)
            yield {**self._files(), **weights, **self._card(folder)}

    def _card(self, folder: Path) -> dict[str, bytes]:
        name, path = folder.absolute().name, folder / CARD_FILE
        card = render_card(name, self.record["vocab_size"], self.record, with_model=True)
        readme = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
        return place_card(
            card,
            readme,
            str(folder),
            spare_name=SPARE_CARD_FILE,
            replaces_model=holds_model(folder),
        )

    def _verify(self, folder: Path) -> None:
        import torch
        from transformers import AutoModelForCausalLM

        verify_folder(folder, self.tokenizer)
        with without_transformers_bars():
            loaded = AutoModelForCausalLM.from_pretrained(str(folder), dtype="auto").state_dict()
        for name, tensor in self.model.state_dict().items():
            # transformers gives all weights one type of number, whatever the file has.
            if name not in loaded or not torch.equal(loaded[name], tensor.to(loaded[name])):
                raise UsageError(
                    f"The model was saved to {folder}, but AutoModelForCausalLM loads {name} "
                    "differently. Do not use it; try another version of transformers."
                )


def _save_model(model: Any, folder: Path) -> None:
    from safetensors import SafetensorError

    # transformers would refuse the whole model over a setting such as an unused temperature.
    settings, model.generation_config = model.generation_config, type(model.generation_config)()
    try:
        model.save_pretrained(folder)
    except SafetensorError as error:  # such as a full disk
        raise OSError(str(error)) from error
    finally:
        model.generation_config = settings
    settings.to_json_file(folder / "generation_config.json")
