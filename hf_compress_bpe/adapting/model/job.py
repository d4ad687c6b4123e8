"""What `adapt` and `trim` both do: check the model and the output, resize, save and push."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from hf_compress_bpe.adapting.base import Base, fault_once_saved
from hf_compress_bpe.adapting.model.base_model import BaseModel
from hf_compress_bpe.adapting.model.companions import refuse_other_licence
from hf_compress_bpe.adapting.model.resizing import Resizing
from hf_compress_bpe.adapting.model.result import AdaptedModel
from hf_compress_bpe.adapting.model.saver import Saver
from hf_compress_bpe.adapting.model.stored import Rewriting
from hf_compress_bpe.adapting.options import AdaptOptions, TrimOptions
from hf_compress_bpe.adapting.result import AdaptedResult
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.hub.sources import sources_record
from hf_compress_bpe.progress import say, without_transformers_bars
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.folder import is_licence
from hf_compress_bpe.tokenizer.saving import check_output
from hf_compress_bpe.training.result import (
    checked_push_options,
    save_to_checked_folder,
    save_to_new_folder,
)


class ModelJob:
    """Its methods are called in order. Each refuses what it can, as early as it can."""

    def __init__(self, options: AdaptOptions | TrimOptions, folder: Path | None) -> None:
        self._options, self._folder = options, folder
        is_causal = isinstance(options, AdaptOptions)
        self.base_model = base = BaseModel(options.model, options.tokenizer, causal=is_causal)
        if folder:
            base.refuse_to_replace(folder)
            check_output(folder, overwrite=options.overwrite, with_model=True)
        self._hub = checked_push_options(
            options, overwrite=options.overwrite, with_model=True, base=base.public_name
        )

    def start_from(self, base: Base) -> None:
        self._old = base.anatomy
        self.companions = self.base_model.companions(self.base_model.rows_for(self._old))
        if self._folder:
            refuse_other_licence(self.companions, self._folder, overwrite=self._options.overwrite)

    def load(self) -> Any:
        with nullcontext() if self._options.show_progress else without_transformers_bars():
            self.model = self.base_model.load()
        return self.model

    def require_loadable(self, tokens: AdaptedResult) -> None:
        """Beside some types of model, AutoTokenizer replaces the split."""
        config = self.base_model.config
        if fault := fault_once_saved(tokens.tokenizer, tokens.config, config):
            raise UsageError(
                f"This tokenizer cannot be saved beside a {config.model_type} model: {fault}. Use "
                "extend or shrink with resize_embeddings, and keep the tokenizer in a folder of "
                "its own."
            )

    @torch.inference_mode(False)
    def resizing_to(self, tokens: AdaptedResult, multiple: int | None = None) -> Resizing:
        """The caller applies it."""
        self._tokens, checkpoint = tokens, self.base_model.checkpoint
        resizing = Resizing(self.model, self._old, Anatomy(tokens.tokenizer), multiple)
        self.rewriting = Rewriting(checkpoint, self.model, resizing) if checkpoint else None
        probe = resizing.probe(self.model.config)[1]
        self._saver = Saver(self.rewriting, self.base_model.missing, probe)
        return resizing

    def finish(self, record: Any, figures: Any, *, is_worse: bool = False) -> AdaptedModel:
        options, folder, model, base = self._options, self._folder, self.model, self.base_model
        inherited = {
            "license": base.licence(),
            "license_files": list(filter(is_licence, self.companions)),
        }
        figures |= {name: value for name, value in inherited.items() if value}
        record |= {"base": base.public_name, "model": figures}
        record |= sources_record(options.model, base.tokenizer)
        # PEFT and a later `adapt` would go by the base's name to the base's weights and tokenizer.
        model.name_or_path = model.config.name_or_path = str(folder or "")
        if self.rewriting:
            self.rewriting.settle(model)
        result = AdaptedModel(model, self._tokens, record, self._saver, self.companions)
        if folder:
            save_to_checked_folder(result, folder, overwrite=options.overwrite)
        if options.push_to_hub and is_worse:
            raise UsageError(
                f"The model got worse, so it was not pushed.\n{result.summary()}\nIt is saved in "
                f"{folder or save_to_new_folder(result)}. To publish it as it is, push that folder."
            )
        if options.push_to_hub:
            url = self._pushed(result, options.push_to_hub)
            if options.show_progress:
                say(f"Pushed to {url}")
        return result

    def _pushed(self, result: AdaptedModel, repo_id: str) -> str:
        from hf_compress_bpe.hub.push import push

        if self._folder:
            return push(self._folder, repo_id, **self._hub)
        return result.push_to_hub(repo_id, **self._hub)
