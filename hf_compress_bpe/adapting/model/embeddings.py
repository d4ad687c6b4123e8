"""Fitting a transformers model to an extended, shrunk or retrained tokenizer."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from hf_compress_bpe.errors import UsageError, import_extra
from hf_compress_bpe.options import checked
from hf_compress_bpe.tokenizer.anatomy import (
    TIMESTAMP_RULE,
    Anatomy,
    require_plain_bpe,
    timestamps_of,
)
from hf_compress_bpe.tokenizer.splits import spell
from hf_compress_bpe.tokenizer.trained_pipeline import load_as_trained
from hf_compress_bpe.tokenizer.verify import LARGEST_INFERRED_PADDING

# Remembered on the model, since a second call with the same arguments would scramble its rows.
_FITTED_TO = "_hf_compress_bpe_vocab"

_ID_ENDINGS = ("_token_id", "_token_ids", "_token_index", "_to_id")
# A token that is gone cannot be generated, so a rule against it can go too.
_BANS = ("suppress_tokens", "begin_suppress_tokens", "bad_words_ids")


def resize_embeddings(
    model: Any, old_tokenizer: Any, new_tokenizer: Any, *, pad_to_multiple_of: int | None = None
) -> None:
    """Change a transformers model in place, so that it suits another tokenizer.

    A token that both have keeps its rows. A new token starts at the mean of its old pieces, in the
    input embeddings, the output layer and the output bias. Token ids in `model.config` and
    `model.generation_config` follow their tokens.

    Args:
        model: The model, in floating point and not offloaded.
        old_tokenizer: The tokenizer that it was trained with: an object, a folder or a Hub name.
        new_tokenizer: One made from that by `extend`, `shrink` or `train(like=...)`.
        pad_to_multiple_of: Round the rows up to this. By default, a padded matrix stays padded.
    """
    torch = import_extra("torch", "resize_embeddings")
    if not hasattr(model, "resize_token_embeddings"):
        raise UsageError(f"model must be a transformers model; got {type(model).__name__}.")
    old, new = _anatomy(old_tokenizer), _anatomy(new_tokenizer)
    if getattr(model, _FITTED_TO, old.vocab) != old.vocab:
        raise UsageError(
            "This model was resized already, and no longer suits old_tokenizer. "
            "Load it again, or pass the tokenizer that it was resized to."
        )
    old_rows = _checked_rows(model, old)
    rows = _padded(new.size, old.size, old_rows, pad_to_multiple_of)
    _check_timestamps(model, timestamps_of(old, old_rows), timestamps_of(new, rows))
    id_map = {index: new.vocab[token] for token, index in old.vocab.items() if token in new.vocab}
    settings = _renumbered_settings(model, id_map, old.size)
    pieces = old_pieces(old, new, old_rows)
    moved = {before: after for before, after in id_map.items() if before < old_rows}
    old_padding = model.get_input_embeddings().padding_idx

    with torch.no_grad():
        resized = list(_resize(model, old_rows, rows))
        for tensor, before, axis in resized:
            _fill(tensor.movedim(axis, 0), before.movedim(axis, 0), moved, pieces, old.size)
    for holder, name, value in settings:
        setattr(holder, name, value)
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding) and any(module.weight is t for t, *_ in resized):
            module.num_embeddings, module.padding_idx = rows, id_map.get(old_padding)
    setattr(model, _FITTED_TO, new.vocab)


def _anatomy(tokenizer: Any) -> Anatomy:
    loaded = load_as_trained(tokenizer, warn=False)
    require_plain_bpe(loaded.tokenizer, loaded.name, "matched to a model")
    return Anatomy(loaded.tokenizer)


def _checked_rows(model: Any, old: Anatomy) -> int:
    weight = model.get_input_embeddings().weight
    output = model.get_output_embeddings()
    for tensor in (weight, getattr(output, "weight", weight)):
        if tensor.is_meta or not tensor.is_floating_point():
            raise UsageError(
                "The model's embeddings are offloaded or quantized. Load it in floating point, "
                "resize it, save it, and quantize that."
            )
    if lacks_rows(len(weight), old):
        raise UsageError(
            f"The model has {len(weight):,} embeddings, but old_tokenizer has {old.size:,} tokens. "
            "Pass the tokenizer that the model was trained with first, and resize only once."
        )
    return len(weight)


def lacks_rows(rows: int, bpe: Anatomy) -> bool:
    """An added token may do without a row, as bart-large-cnn's <mask> does."""
    return any(index >= rows for token, index in bpe.vocab.items() if token not in bpe.added)


def _check_timestamps(model: Any, before: list[str | None], after: list[str | None]) -> None:
    if model.config.model_type == "whisper" and before != after:
        raise UsageError(
            f"{TIMESTAMP_RULE}. The model has {len(before):,} such rows, and would get "
            f"{len(after):,} or other ones. Use a tokenizer from shrink, made from one that lists "
            "the timestamps, and no padding."
        )


def _padded(size: int, old_size: int, old_rows: int, multiple: int | None) -> int:
    if multiple is None:
        multiple = math.gcd(old_rows, LARGEST_INFERRED_PADDING) if old_rows > old_size else 1
    multiple = checked("pad_to_multiple_of", multiple, int, low=1)
    return math.ceil(size / multiple) * multiple


def old_pieces(old: Anatomy, new: Anatomy, old_rows: int | None = None) -> dict[int, list[int]]:
    """For each token that only `new` has, or that has no old row, the old ids that spell it."""
    old_rows = old.size if old_rows is None else old_rows
    if (old.byte_level, old.space) != (new.byte_level, new.space):
        raise UsageError(
            "The two tokenizers spell their tokens differently (byte-level and SentencePiece-"
            "style). Make new_tokenizer from old_tokenizer with extend, shrink or train(like=...)."
        )
    model = old.merger(old.model["vocab"], old.merges).model
    pieces = {}
    for token, index in new.vocab.items():
        if old.vocab.get(token, old_rows) < old_rows:
            continue
        if token in new.added:
            token = spell(token.encode()) if old.byte_level else token.replace(" ", old.space)
        pieces[index] = [piece.id for piece in model.tokenize(token) if piece.id < old_rows]
    return pieces


def _resize(model: Any, old_rows: int, rows: int) -> Iterator[tuple[Any, Any, int]]:
    """Yield each tensor that has an entry per token, its earlier values, and that axis.

    Models keep output biases under many names, so these are found by which shapes change.
    """
    before = {name: tensor.detach() for name, tensor in _tensors(model).items()}
    model.resize_token_embeddings(rows if rows != old_rows else rows + 1, mean_resizing=False)
    axes = {
        name: axis
        for name, tensor in _tensors(model).items()
        if name in before
        for axis in range(tensor.ndim)
        if tensor.shape[axis] != before[name].shape[axis]
    }
    if rows == old_rows:
        model.resize_token_embeddings(rows, mean_resizing=False)
    tensors = _tensors(model)
    untied = {id(tensors[name]): name for name in axes}
    for name in untied.values():
        tensor, old = tensors[name], before[name]
        # BART shrinks its bias by slicing, which leaves the two sharing memory.
        yield tensor, old.clone() if old.data_ptr() == tensor.data_ptr() else old, axes[name]


def _tensors(model: Any) -> dict[str, Any]:
    return {
        **dict(model.named_parameters(remove_duplicate=False)),
        **dict(model.named_buffers(remove_duplicate=False)),
    }


def _fill(
    rows: Any,
    before: Any,
    id_map: Mapping[int, int],
    pieces: Mapping[int, list[int]],
    old_size: int,
) -> None:
    mean = before[:old_size].float().mean(0)
    # The model has learned never to predict its padding rows, so new padding copies one.
    rows[:] = before[-1] if len(before) > old_size else mean
    rows[list(id_map.values())] = before[list(id_map)]
    for index, old_ids in pieces.items():
        rows[index] = before[old_ids].float().mean(0) if old_ids else mean


def _renumbered_settings(
    model: Any, id_map: Mapping[int, int], old_size: int
) -> list[tuple[Any, str, Any]]:
    """Each config, setting and new value. Changes nothing, so that a refusal leaves no damage."""

    def renumber(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [renumber(item) for item in value]
        if isinstance(value, dict):
            return {key: renumber(item) for key, item in value.items()}
        is_id = isinstance(value, int) and not isinstance(value, bool) and 0 <= value < old_size
        return id_map[value] if is_id else value

    def survives(value: Any) -> bool:
        try:
            renumber(value)
        except KeyError:
            return False
        return True

    changes = []
    generation = getattr(model, "generation_config", None)
    for config in (model.config, model.config.get_text_config(), generation):
        for name, value in vars(config).items() if config is not None else ():
            if value is None:
                continue
            try:
                if name in _BANS:
                    new = renumber(list(filter(survives, value))) or None
                elif name == "sequence_bias":
                    biases = value.items() if isinstance(value, dict) else value
                    new = [[renumber(ids), bias] for ids, bias in biases if survives(ids)] or None
                elif name == "forced_decoder_ids":
                    new = [[position, renumber(index)] for position, index in value]
                elif name.endswith(_ID_ENDINGS):
                    new = renumber(value)
                else:
                    continue
            except KeyError as missing:
                raise UsageError(
                    f"The model's {name} names token {missing}, which new_tokenizer lacks. Change "
                    "that setting first, or make the token a special one before shrinking."
                ) from None
            changes.append((config, name, new))
    return changes
