"""`resize_embeddings`: fitting a model to an extended, shrunk or retrained tokenizer."""

from typing import Any

from hf_compress_bpe.errors import UsageError, import_extra
from hf_compress_bpe.tokenizer.anatomy import Anatomy, require_known_kind
from hf_compress_bpe.tokenizer.trained_pipeline import load_as_trained


def resize_embeddings(
    model: Any, old_tokenizer: Any, new_tokenizer: Any, *, pad_to_multiple_of: int | None = None
) -> None:
    """Change a transformers model in place, so that it suits another tokenizer.

    A token that both have keeps its rows, in every tensor that has one for each id. A new token
    starts at the mean of its old pieces. Token ids in the model's configs follow their tokens.
    The change is first tried on a copy. If the outputs move, the model is refused and unchanged.

    Args:
        model: The model, in floating point and not offloaded.
        old_tokenizer: The tokenizer that it was trained with: an object, a folder or a Hub name.
        new_tokenizer: One made from that by `extend`, `shrink` or `train(like=...)`.
        pad_to_multiple_of: Round the rows up to this. By default, a padded matrix stays padded.
    """
    torch = import_extra("torch", "resize_embeddings")
    from hf_compress_bpe.adapting.model.resizing import Resizing

    if not hasattr(model, "resize_token_embeddings"):
        raise UsageError(f"model must be a transformers model; got {type(model).__name__}.")
    model = model.get_base_model() if hasattr(model, "get_base_model") else model  # under PEFT
    model = getattr(model, "_orig_mod", model)  # under torch.compile
    old, new = _anatomy(old_tokenizer), _anatomy(new_tokenizer)
    with torch.inference_mode(False):
        Resizing(model, old, new, pad_to_multiple_of).apply(model)


def _anatomy(tokenizer: Any) -> Anatomy:
    loaded = load_as_trained(tokenizer, warn=False)
    require_known_kind(loaded.tokenizer, loaded.name, "matched to a model")
    return Anatomy(loaded.tokenizer)
