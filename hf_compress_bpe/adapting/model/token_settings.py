"""The token ids that a model keeps in its config and generation config."""

from collections.abc import Iterator, Mapping
from typing import Any

from hf_compress_bpe.errors import UsageError

_ID_ENDINGS = ("_token_id", "_token_ids", "_token_index", "_to_id")
# A token that is gone cannot be generated, so a rule against it can go too.
_BANS = ("suppress_tokens", "begin_suppress_tokens", "bad_words_ids")


def renumbered_settings(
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
    for config in (*_with_parts(model.config), getattr(model, "generation_config", None)):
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


def _with_parts(config: Any) -> Iterator[Any]:
    yield config
    text_config = config.get_text_config()
    if text_config is not config:
        yield text_config
