"""The model that `adapt` starts from: what its config tells before it is loaded, and loading it."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoModelForCausalLM
from transformers.utils import cached_file

from hf_compress_bpe.adapting.base import public_name
from hf_compress_bpe.adapting.model.embeddings import lacks_rows
from hf_compress_bpe.adapting.model.result import AdaptedModel
from hf_compress_bpe.errors import UsageError, option, rate_limit, warn
from hf_compress_bpe.hub.readme import split_card, value_of, values_of
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.folder import CARD_FILE, MODEL_CONFIG_FILE, TOKENIZER_FILES
from hf_compress_bpe.tokenizer.loading import hub_location, local_path, refuse_likely_typo
from hf_compress_bpe.tokenizer.saving import finish_save
from hf_compress_bpe.tokenizer.verify import is_beyond_padding

_OTHER_KINDS = "For other models, use extend and resize_embeddings, and train the result."


class BaseModel:
    """A folder, a Hub name, a model object or an earlier result, which is never changed."""

    def __init__(self, spec: Any, tokenizer: Any) -> None:
        if isinstance(spec, AdaptedModel):
            spec, tokenizer = spec.model, spec if tokenizer is None else tokenizer
        self._object = None if isinstance(spec, str | os.PathLike) else spec
        self.folder: Path | None = None
        if self._object is None:
            self.name = self._source = os.fspath(spec)
            self._location, self._revision = self._locate(spec)
            with _explaining(self.name):
                self.config = AutoConfig.from_pretrained(
                    self._location, revision=self._revision, trust_remote_code=False
                )
        elif hasattr(spec, "peft_config"):
            raise UsageError("The model has a PEFT adapter. Pass model.merge_and_unload().")
        elif hasattr(spec, "resize_token_embeddings"):
            self._source, self.config = spec.name_or_path, spec.config
            self._location, self._revision = spec.name_or_path, None
            self.name = spec.name_or_path or type(spec).__name__
            self.folder = Path(spec.name_or_path) if spec.name_or_path else None
        else:
            raise UsageError(
                f"Expected a transformers model, a folder or a Hub name; got {type(spec).__name__}."
            )
        self._require_causal()
        self.tokenizer = self._own_tokenizer() if tokenizer is None else tokenizer
        self.public_name = public_name(self._source) if self._source else None

    @cached_property
    def outline(self) -> Any:
        """The model's shapes and type of number, without its weights."""
        if self._object is not None:
            return self._object
        with _explaining(self.name), torch.device("meta"):
            return AutoModelForCausalLM.from_config(copy.deepcopy(self.config))

    def licence(self) -> dict[str, str | list[str]]:
        """As the metadata of the base's card has it. A link to one of its own files is left out."""
        if not self._location:
            return {}
        try:
            card = cached_file(self._location, CARD_FILE, revision=self._revision)
            metadata, _ = split_card(Path(card or "").read_text("utf-8-sig", errors="replace"))
        except Exception:  # no card, or offline
            return {}
        found = {
            key: value_of(metadata, key) or values_of(metadata, key)
            for key in ("license", "license_name")
        }
        if (link := value_of(metadata, "license_link") or "").startswith("http"):
            found["license_link"] = link
        return {key: value for key, value in found.items() if value}

    def warn_of_lost_processor(self) -> None:
        if self.config.get_text_config() is not self.config:
            warn(
                f"{self.name} takes more than text, but the result is saved without a processor. "
                "Load that from the base, and give it the new tokenizer."
            )

    def refuse_to_replace(self, output: Path) -> None:
        if self.folder and output.resolve() == self.folder.resolve():
            raise UsageError(f"{output} is the base model's own folder. Choose another output.")

    def require_rows_for(self, bpe: Anatomy) -> None:
        rows = len(self.outline.get_input_embeddings().weight)
        if lacks_rows(rows, bpe) or is_beyond_padding(rows, bpe.size):
            raise UsageError(
                f"{self.name} has {rows:,} embeddings, but the tokenizer has {bpe.size:,} tokens. "
                f"Pass the one that the model was trained with as {option('tokenizer')}."
            )

    @torch.inference_mode(False)
    def load(self) -> Any:
        if self._object is not None:
            if any(parameter.is_meta for parameter in self._object.parameters()):
                raise UsageError("Parts of the model are offloaded. Pass its folder or Hub name.")
            return copy.deepcopy(self._object).eval()
        config = copy.deepcopy(self.config)
        # A config can name a narrower type than its weights have, which would round them.
        config.dtype = None
        with _explaining(self.name):
            model, loading = AutoModelForCausalLM.from_pretrained(
                self._location,
                revision=self._revision,
                config=config,
                dtype="auto",
                trust_remote_code=False,
                output_loading_info=True,
            )
        if missing := sorted(loading["missing_keys"]):
            raise UsageError(
                f"{self.name} has no weights for {missing[0]}, so it is not a whole causal "
                f"language model. {_OTHER_KINDS}"
            )
        return model

    def _locate(self, spec: str | os.PathLike[str]) -> tuple[str, str | None]:
        if (path := local_path(spec)) is None:
            if (location := hub_location(spec)) is None:
                raise UsageError(f"No model at {self.name!r}. Pass a model's folder or Hub name.")
            if location[1] is None:
                refuse_likely_typo(self.name, "model")
            return location
        finish_save(path)
        if (path / "adapter_config.json").exists():
            raise UsageError(
                f"{self.name} holds a PEFT adapter. Merge it into its base with merge_and_unload, "
                "save that, and pass its folder."
            )
        if not (path / MODEL_CONFIG_FILE).is_file():
            raise UsageError(
                f"{self.name} is not a folder with a {MODEL_CONFIG_FILE}. Pass a model's folder. "
                "To add tokens to a tokenizer alone, use extend."
            )
        self.folder = path
        return str(path), None

    def _own_tokenizer(self) -> str:
        if not self._source:
            raise UsageError(f"The model has no folder or name. Pass its {option('tokenizer')}.")
        folder = self.folder
        if folder and folder.is_dir() and not any((folder / n).exists() for n in TOKENIZER_FILES):
            raise UsageError(f"{self.name} holds no tokenizer. Pass its {option('tokenizer')}.")
        return self._source

    def _require_causal(self) -> None:
        config = self.config
        if getattr(config, "quantization_config", None):
            raise UsageError(f"{self.name} is quantized. Adapt the original, and quantize that.")
        causal = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
        kinds = config.architectures if self._object is None else [type(self._object).__name__]
        # transformers would load BERT, or the text half of a larger model, without complaint.
        is_causal = causal and (not kinds or causal.__name__.lower() in map(str.lower, kinds))
        if not is_causal or getattr(config, "is_encoder_decoder", False):
            kind = kinds[0] if kinds else config.model_type
            raise UsageError(
                f"{self.name} is a {kind}, and adapt takes a causal language model. {_OTHER_KINDS}"
            )


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = rate_limit(error) or " ".join(str(error).split())
        if "trust_remote_code" in reason:
            reason = f"it needs custom code, which adapt does not run. {_OTHER_KINDS}"
        raise UsageError(f"Cannot load the model {name}: {reason}") from error
