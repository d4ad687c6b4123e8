"""`share_spelling`, for a transformers model."""

from functools import partial
from typing import Any

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.spelling.features import features_of
from hf_compress_bpe.tokenizer.encoders import load_encoder

_SHARING = "_shared_spelling"


def _refuse_resizing(*_: Any, **__: Any) -> None:
    raise UsageError("The model shares spelling. Resize it before share_spelling, or after fold().")


def _stay_tied(*_: Any, **__: Any) -> None:
    """Tied embeddings share their parts already, and have no weight that could be tied."""


class SharedSpelling:
    """What `share_spelling` returns.

    Attributes:
        model: The model that it was given.
    """

    def __init__(self, model: Any, ties: list[list[str]]) -> None:
        from hf_compress_bpe.spelling.rows import after_saving, before_loading

        self.model, self._ties, self._hooks = model, ties, []
        for tie in ties:
            self._hooks += [
                model.register_state_dict_post_hook(partial(after_saving, tie)),
                model.register_load_state_dict_pre_hook(partial(before_loading, tie)),
            ]
        self._attributes = {
            _SHARING: self,
            "resize_token_embeddings": _refuse_resizing,
            "tie_weights": _stay_tied,
        }
        vars(model).update(self._attributes)

    def fold(self) -> Any:
        """Write the sums into plain embeddings, and return the model. Its logits stay the same."""
        from hf_compress_bpe.spelling.rows import fold_rows

        if vars(self.model).get(_SHARING) is self:
            for name in self._attributes:
                delattr(self.model, name)
            for hook in self._hooks:
                hook.remove()
            for tie in self._ties:
                fold_rows(list(map(self.model.get_submodule, tie)))
        return self.model


def share_spelling(model: Any, tokenizer: Any) -> SharedSpelling:
    """Let tokens that are spelled alike learn from each other while `model` is pretrained.

    Each token's input and output row becomes a sum: of its own row, and of rows for its word, its
    beginning and its ending. Call this before you make the optimizer, compile the model or wrap it
    in DDP, and call the result's `fold()` after training.

    Args:
        model: A transformers model. It is changed in place, unless it shares spelling already.
        tokenizer: Its tokenizer, as an object, a folder or a Hub name.
    """
    # Of the class, since a wrapper passes on what is asked of the object.
    if not hasattr(type(model), "get_output_embeddings"):
        raise UsageError(
            f"share_spelling needs a transformers model; got a {type(model).__name__}. Call it "
            "before you wrap or compile the model."
        )
    if sharing := vars(model).get(_SHARING):
        return sharing
    from hf_compress_bpe.spelling.rows import is_noise, share_rows

    encoder, ties = load_encoder(tokenizer), _ties(model)
    groups = [list(map(model.get_submodule, tie)) for tie in ties]
    weights = [modules[0].weight.detach() for modules in groups]
    if len(weights[0]) < encoder.vocab_size:
        raise UsageError(
            f"The model has {len(weights[0]):,} embeddings, and the tokenizer "
            f"{encoder.vocab_size:,} tokens. Build the model with vocab_size={encoder.vocab_size}."
        )
    features = {size: features_of(encoder, size) for size in set(map(len, weights))}
    is_new = all(map(is_noise, weights))
    for modules, weight in zip(groups, weights, strict=True):
        share_rows(modules, features[len(weight)], is_new=is_new)
    return SharedSpelling(model, ties)


def _ties(model: Any) -> list[list[str]]:
    """For the input and the output embedding, the names of all modules that have its weight."""
    ends = list(filter(None, (model.get_input_embeddings(), model.get_output_embeddings())))
    weights = [getattr(module, "weight", None) for module in ends]
    if not all(_is_plain(weight) for weight in weights):
        raise UsageError(
            "share_spelling needs the embeddings as plain matrices of floats. It does not work "
            "on a model that is sharded, quantized or on the meta device."
        )
    named = [
        (name, vars(module)["_parameters"].get("weight")) for name, module in model.named_modules()
    ]
    distinct = {id(weight): weight for weight in weights}.values()
    return [[name for name, own in named if own is weight] for weight in distinct]


def _is_plain(weight: Any) -> bool:
    from torch import nn

    has_floats = type(weight) is nn.Parameter and weight.is_floating_point()
    return has_floats and weight.dim() == 2 and not weight.is_meta
