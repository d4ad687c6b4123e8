"""`share_spelling`, for a transformers model."""

from functools import partial
from typing import Any

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.spelling.features import features_of
from hf_compress_bpe.tokenizer.encoders import load_encoder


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

    def fold(self) -> Any:
        """Write the sums into plain embeddings, and return the model. Its logits stay the same."""
        from hf_compress_bpe.spelling.rows import fold_rows

        while self._hooks:
            self._hooks.pop().remove()
        while self._ties:
            fold_rows(list(map(self.model.get_submodule, self._ties.pop())))
        return self.model


def share_spelling(model: Any, tokenizer: Any) -> SharedSpelling:
    """Let tokens that are spelled alike learn from each other while `model` is pretrained.

    Each token's input and output row becomes a sum: of its own row, and of rows for its word, its
    beginning and its ending. Call this before you make the optimizer, compile the model or wrap it
    in DDP, and call the result's `fold()` after training.

    Args:
        model: A transformers model. It is changed in place.
        tokenizer: Its tokenizer, as an object, a folder or a Hub name.
    """
    if not hasattr(model, "get_input_embeddings"):
        raise UsageError(
            f"share_spelling needs a transformers model; got a {type(model).__name__}. Call it "
            "before you wrap the model."
        )
    from hf_compress_bpe.spelling.rows import share_rows

    encoder, ties = load_encoder(tokenizer), _ties(model)
    groups = [list(map(model.get_submodule, tie)) for tie in ties]
    sizes = [len(modules[0].weight) for modules in groups]
    if sizes[0] < encoder.vocab_size:
        raise UsageError(
            f"The model has {sizes[0]:,} embeddings, and the tokenizer {encoder.vocab_size:,} "
            f"tokens. Build the model with vocab_size={encoder.vocab_size}."
        )
    features = {size: features_of(encoder, size) for size in set(sizes)}
    for modules, size in zip(groups, sizes, strict=True):
        share_rows(modules, features[size])
    return SharedSpelling(model, ties)


def _ties(model: Any) -> list[list[str]]:
    """For the input and the output embedding, the names of all modules that have its weight."""
    ends = list(filter(None, (model.get_input_embeddings(), model.get_output_embeddings())))
    if any(hasattr(module, "parametrizations") for module in ends):
        raise UsageError("The model shares spelling already. Call share_spelling only once.")
    weights = [getattr(module, "weight", None) for module in ends]
    if not all(_is_whole(weight) for weight in weights):
        raise UsageError(
            "share_spelling needs the embeddings as whole matrices of floats. It does not work "
            "on a model that is sharded, quantized or on the meta device."
        )
    named = [
        (name, vars(module)["_parameters"].get("weight")) for name, module in model.named_modules()
    ]
    distinct = {id(weight): weight for weight in weights}.values()
    return [[name for name, own in named if own is weight] for weight in distinct]


def _is_whole(weight: Any) -> bool:
    from torch import nn

    is_plain = type(weight) is nn.Parameter and weight.is_floating_point()
    return is_plain and weight.dim() == 2 and not weight.is_meta
