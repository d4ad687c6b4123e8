"""What `adapt` did to a model, and what to do if the model got worse."""

from collections.abc import Iterator, Mapping
from typing import Any

from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import option

_LABELS = {"own": "Your text", "kept": "General text", "self-written": "Text that the base wrote"}
# A longer run is advised at so many times the text, and never at less than a usual default.
_FURTHER, _LEAST_PER_NEW_TOKEN, _LEAST_IN_ALL = 4, 100, 16_000


def adaptation_lines(record: Mapping[str, Any]) -> Iterator[str]:
    changes, model, settings = record["changes"], record["model"], record["settings"]
    added = record["vocab_size"] - changes["base_vocab_size"]
    yield (
        f"Added {added:,} tokens to {record['base'] or 'the model'}, which now has "
        f"{record['vocab_size']:,}."
    )
    if left_out := changes["tokens_left_out"]:
        yield (
            f"Not added: {left_out:,} more, which your text shows fewer than "
            f"{settings['min_frequency']} times. That is too seldom to learn them."
        )
    yield (
        f"Fitted their rows on {model['fitted_tokens']:,} tokens ({model['device']}). "
        f"The old weights are unchanged, in {model['dtype']}."
    )
    if model["ran_out_of_text"]:
        yield f"The text is too short for the {model['planned_tokens']:,} that were planned."


def score_lines(record: Mapping[str, Any]) -> Iterator[str]:
    scores = record["model"]["scores"]
    yield ""
    yield f"{'Held out':<28}{'before':>12}{'after':>12}{'change':>9}"
    for score in scores:
        yield f"{_label(score)} ({human_bytes(score['bytes'])})"
        for key, style in (("tokens", ","), ("bits_per_byte", ".3f")):
            before, after = score[f"{key}_before"], score[f"{key}_after"]
            figures = f"{before:>12{style}}{after:>12{style}}{_change(score, key):>+z9.1%}"
            yield f"  {key.replace('_', ' '):<26}{figures}"
    yield ""
    for score in scores:
        if score["is_worse"]:
            change = _change(score, "bits_per_byte")
            label = _label(score)
            yield f"The model got WORSE on {label[0].lower()}{label[1:]}, by {change:.1%}."
            yield f"  {_advice(record, score)}"
    if not any(score["is_worse"] for score in scores):
        yield "The model is no worse on your text, and about as good as before on general text."


def _label(score: Mapping[str, Any]) -> str:
    return _LABELS[score["text"]] + (f", {score['name']}" if score["name"] else "")


def _change(score: Mapping[str, Any], key: str) -> float:
    return score[f"{key}_after"] / score[f"{key}_before"] - 1 if score[f"{key}_before"] else 0.0


def _advice(record: Mapping[str, Any], score: Mapping[str, Any]) -> str:
    model, fewer = record["model"], f"ask for fewer {option('new_tokens')}"
    added = record["vocab_size"] - record["changes"]["base_vocab_size"]
    advised = max(_FURTHER * model["planned_tokens"], _LEAST_PER_NEW_TOKEN * added, _LEAST_IN_ALL)
    longer = f"Try {option('fit_tokens', advised)}"
    longer = "Pass more text" if model["ran_out_of_text"] else longer
    if score["text"] == "own":
        return f"{longer}, {fewer}, or train the whole model further."
    if score["text"] == "kept" and not model["ran_out_of_text"]:
        first = longer
    else:
        first = f"Pass {'more ' if score['text'] == 'kept' else ''}{option('keep_data')}"
    if record["settings"]["keep_ascii"]:
        return f"{first}, or {fewer}."
    return f"{first}, {fewer}, or pass {option('keep_ascii', True)} if your text is not ASCII."
