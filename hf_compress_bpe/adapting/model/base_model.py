"""The model that `adapt` or `trim` starts from: what is known before it is loaded, and loading."""

import copy
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from tqdm import tqdm
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_MAPPING, AutoConfig
from transformers.utils.hub import cached_file, is_offline_mode

from hf_compress_bpe.adapting.base import public_name
from hf_compress_bpe.adapting.model.companions import companions_in
from hf_compress_bpe.adapting.model.resizing import rows_for
from hf_compress_bpe.adapting.model.result import AdaptedModel
from hf_compress_bpe.adapting.model.stored import WEIGHT_FILES, Checkpoint
from hf_compress_bpe.errors import UsageError, option, rate_limit, warn
from hf_compress_bpe.hub.readme import split_card, value_of, values_of
from hf_compress_bpe.progress import without_transformers_warnings
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.folder import (
    CARD_FILE,
    COMPANION_PATTERNS,
    LICENCE_PATTERNS,
    MODEL_CONFIG_FILE,
    TOKENIZER_FILES,
)
from hf_compress_bpe.tokenizer.loading import hub_location, local_path, refuse_likely_typo
from hf_compress_bpe.tokenizer.saving import finish_save
from hf_compress_bpe.tokenizer.verify import is_beyond_padding

_OTHER_KINDS = (
    "To make another kind smaller, use trim. If its tokenizer is a BPE, extend and "
    "resize_embeddings give it more tokens, which you then train."
)


class BaseModel:
    """A folder, a Hub name, a model object or an earlier result, which is never changed."""

    def __init__(self, spec: Any, tokenizer: Any, *, causal: bool) -> None:
        self._earlier = spec if isinstance(spec, AdaptedModel) else None
        if self._earlier:
            spec, tokenizer = spec.model, spec if tokenizer is None else tokenizer
        self._object = None if isinstance(spec, str | os.PathLike) else spec
        self.folder: Path | None = None
        # The weights that the model's class has, and its files lack.
        self.missing: frozenset[str] = frozenset()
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
                " Save any other kind of model, and pass its folder."
            )
        if getattr(self.config, "quantization_config", None):
            raise UsageError(f"{self.name} is quantized. Pass the original, and quantize after.")
        self._causal, self._class = causal, self._causal_class() if causal else self._own_class()
        self.tokenizer = self._own_tokenizer() if tokenizer is None else tokenizer
        self.public_name = public_name(self._source) if self._source else None

    @cached_property
    def outline(self) -> Any:
        """The model's shapes and type of number, without its weights."""
        if self._object is not None:
            return self._object
        with _explaining(self.name), torch.device("meta"):
            return self._class._from_config(copy.deepcopy(self.config))

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """Downloaded if need be. None for an object, or for files with unusual names."""
        if self._object is not None or getattr(self.config, "transformers_weights", None):
            return None
        with _explaining(self.name):
            if not (path := next(filter(None, map(self._file, WEIGHT_FILES)), None)):
                return None
            shards = [path.name]
            if path.suffix == ".json":
                shards = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
                list(map(self._file, shards))
            return Checkpoint(path.parent, shards)

    def licence(self) -> dict[str, str | list[str]]:
        """As the metadata of the base's card has it. A link to one of its own files is left out."""
        if self._earlier:
            return self._earlier.record["model"].get("license", {})
        try:
            card = self._file(CARD_FILE) if self._location else None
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

    def companions(self, rows: int) -> dict[str, bytes]:
        if self._earlier:
            return dict(self._earlier._companions)
        folder = self.folder if self.folder and self.folder.is_dir() else self._snapshot()
        with _explaining(self.name):
            return companions_in(folder, rows, with_modules=self._object is None) if folder else {}

    def _snapshot(self) -> Path | None:
        if not hub_location(self._location):
            return None
        patterns = [*COMPANION_PATTERNS, *LICENCE_PATTERNS, MODEL_CONFIG_FILE]
        with suppress(Exception):
            if not is_offline_mode():
                where: Any = {"revision": self._revision, "tqdm_class": _Silent}
                return Path(snapshot_download(self._location, allow_patterns=patterns, **where))
        warn(
            f"The Hub cannot be asked for the files of {self.name}. Its licence, processor and "
            "sentence-transformers modules come along only if they were downloaded before."
        )
        config = self._file(MODEL_CONFIG_FILE) if self._object is None else None
        return config and config.parent

    def refuse_to_replace(self, output: Path) -> None:
        if self.folder and output.resolve() == self.folder.resolve():
            raise UsageError(f"{output} is the base model's own folder. Choose another output.")

    def rows_for(self, tokenizer: Anatomy) -> int:
        """Refuses a tokenizer that cannot be this model's."""
        if is_beyond_padding(rows := rows_for(self.config, tokenizer), tokenizer.size):
            raise UsageError(
                f"{self.name} has {rows:,} embeddings, but the tokenizer has {tokenizer.size:,} "
                f"tokens. Pass the one that the model was trained with as {option('tokenizer')}."
            )
        return rows

    @torch.inference_mode(False)
    def load(self) -> Any:
        if self._object is not None:
            return _copy_on_host(self._object)
        checkpoint = self.checkpoint
        with _explaining(self.name), torch.random.fork_rng([]), without_transformers_warnings():
            model, loading = self._class.from_pretrained(
                self._location,
                revision=self._revision,
                config=copy.deepcopy(self.config),
                dtype=checkpoint.dtype if checkpoint else "auto",
                output_loading_info=True,
            )
        self.missing = frozenset(loading["missing_keys"])
        # An encoder is often saved without its pooler, or without the head that its config names.
        if not (needed := sorted(n for n in self.missing if self._causal or "pooler" not in n)):
            return model
        if not self._causal and type(model.base_model) is not self._class:
            self._class = type(model.base_model)
            return self.load()
        raise UsageError(
            f"{self.name} has no weights for {needed[0]}, so it is not a whole "
            f"{self._class.__name__}. {_OTHER_KINDS if self._causal else 'Check its files.'}"
        )

    def _file(self, name: str) -> Path | None:
        find = partial(cached_file, _raise_exceptions_for_missing_entries=False)
        try:
            path = find(self._location, name, revision=self._revision)
        except OSError:
            if not is_offline_mode():
                raise
            return None
        return Path(path) if path else None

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
                f"{self.name} is not a folder with a {MODEL_CONFIG_FILE}. Pass the folder of a "
                "transformers model. For a tokenizer alone, use extend or shrink."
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

    def _own_class(self) -> Any:
        """Without a head if the config names none that is known. Its files keep that anyway."""
        if self._object is not None:
            return type(self._object)
        named = getattr(transformers, (self.config.architectures or [""])[0], None)
        if getattr(named, "config_class", None) is type(self.config):
            return named
        with _explaining(self.name):
            plain = MODEL_MAPPING[type(self.config)]
        return plain[0] if isinstance(plain, tuple | list) else plain

    def _causal_class(self) -> Any:
        config = self.config
        causal = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
        kinds = config.architectures if self._object is None else [type(self._object).__name__]
        # transformers would load BERT, or the text half of a larger model, without complaint.
        is_causal = causal and (not kinds or causal.__name__.lower() in map(str.lower, kinds))
        if not is_causal or getattr(config, "is_encoder_decoder", False):
            kind = kinds[0] if kinds else config.model_type
            raise UsageError(
                f"{self.name} is a {kind}, and adapt takes a causal language model. {_OTHER_KINDS}"
            )
        return causal


class _Silent(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)
        super().__init__(*arguments, **options | {"disable": True})


def _copy_on_host(model: Any) -> Any:
    """A second copy may not fit on the model's GPU."""
    copies: dict[int, Any] = {}
    for tensor in chain(model.parameters(), model.buffers()):
        if tensor.is_meta:
            raise UsageError("Parts of the model are offloaded. Pass its folder or Hub name.")
        copies[id(tensor)] = moved = tensor.detach().to("cpu", copy=True)
        if isinstance(tensor, torch.nn.Parameter):
            copies[id(tensor)] = torch.nn.Parameter(moved, tensor.requires_grad)
    model = copy.deepcopy(model, copies).eval()
    if vars(model).pop("hf_device_map", None):  # whose hooks would send the inputs back
        from accelerate.hooks import remove_hook_from_module

        remove_hook_from_module(model, recurse=True)
    return model


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = rate_limit(error) or " ".join(str(error).split())
        if "trust_remote_code" in reason:
            reason = "it needs custom code. Load it yourself, and use resize_embeddings."
        raise UsageError(f"Cannot load the model {name}: {reason}") from error
