"""What `extend`, `shrink`, `adapt` and `trim` did, and what to do if a model got worse."""

from collections.abc import Iterator, Mapping
from typing import Any

from hf_compress_bpe.adapting.options import SHORTEST_USEFUL_FIT
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import option
from hf_compress_bpe.tokenizer.folder import ID_MAP_FILE
from hf_compress_bpe.training.summary import (
    change,
    change_row,
    change_table,
    corpus_lines,
    source_lines,
    summary_text,
)

_LABELS = {"own": "Your text", "kept": "General text", "self-written": "Text that the base wrote"}
# A longer run is advised at so many times the text, and never at less than a usual default.
_FURTHER, _LEAST_PER_NEW_TOKEN = 4, 100
_USUALLY_THE_SAME = 0.8


def tokens_added(record: Mapping[str, Any]) -> int:
    return record["vocab_size"] - record["changes"]["base_vocab_size"]


def summarize_tokenizer(record: Mapping[str, Any]) -> str:
    """Of `extend` or `shrink`."""
    corpus = corpus_lines({**record["corpus"], "sources": ()})
    by_source = source_lines(record["held_out"] or {}, "base", "before", "after")
    lines = [_headline(record), *corpus, *_effects(record["changes"]), *_split(record), *by_source]
    return summary_text(lines, record)


def summarize_model(record: Mapping[str, Any]) -> str:
    if record["operation"] == "trim":
        return summary_text(_trimming(record), {**record, "held_out": record["model"]["held_out"]})
    lines = [*_fitting(record), *_split(record), *corpus_lines(record["corpus"]), *_scores(record)]
    return summary_text([*lines, "", *_verdict(record)], record)


def _headline(record: Mapping[str, Any]) -> str:
    changes = record["changes"]
    sizes = (
        f"{record['base'] or 'the tokenizer'} from {changes['base_vocab_size']:,} "
        f"to {record['vocab_size']:,} tokens"
    )
    if verb := {"shrink": "Shrank", "trim": "Trimmed"}.get(record["operation"]):
        return f"{verb} {sizes}. Ids moved: {changes['ids_moved']:,} (see {ID_MAP_FILE})."
    added = f"{changes['merges_added']:,} merges"
    if changes["characters_added"]:
        added += f" and {changes['characters_added']:,} characters or bytes that it lacked"
    return (
        f"Extended {sizes}, with {added}. Old ids moved: {changes['ids_moved']:,}. "
        f"Unreachable new tokens: {changes['unreachable_new_tokens']:,}."
    )


def _effects(changes: Mapping[str, Any]) -> Iterator[str]:
    failures = changes["training_new_round_trip_failures"]
    yield f"New round-trip failures, on a sample of the training text: {failures:,}."
    labels = {"training": "A sample of the training text", "held_out": "Held-out text"}
    for key, label in labels.items():
        before, after = (changes.get(f"{key}_bytes_per_token_{w}") for w in ("before", "after"))
        if before and after:
            gain = change(before, after)
            yield f"{label}: {before:.2f} -> {after:.2f} bytes per token ({gain:+.1%})."


def _split(record: Mapping[str, Any]) -> Iterator[str]:
    settings, cost = record["settings"], record["changes"].get("cost_of_cut_marks")
    cut = "The base's split cuts this text's words at combining marks"
    if settings.get("marks") == "mended":
        yield (
            f"{cut}, so it was mended. Text without marks is divided as before. Load it with "
            "AutoTokenizer, since the base's own class would undo that. llama.cpp may have no such "
            f"split: try export, and if you need to, pass {option('keep_split', True)}."
        )
    elif cost is not None:
        yield (
            f"{cut}. It stays, since AutoTokenizer would discard a mended one beside this model. "
            f"That costs {cost:.0%} more tokens."
        )
    elif settings.get("marks"):
        why = "as you asked" if settings["keep_split"] else "since it cannot be mended"
        yield f"{cut}. It stays, {why}, so no token can hold such a word."
    if settings.get("phrases"):
        yield (
            "New tokens span words. A prompt can end safely at a colon or a sentence's end, but "
            "not mid-sentence, and word_ids() no longer means words. A split that was changed "
            "for that works with AutoTokenizer, but not with the base's own class or llama.cpp."
        )


def _trimming(record: Mapping[str, Any]) -> Iterator[str]:
    model, scores = record["model"], record["model"]["held_out"] or {}
    yield _headline(record)
    yield from corpus_lines({**record["corpus"], "sources": ()})
    sizes = model["weight_bytes_before"], model["weight_bytes"]
    rows = [
        change_row("Parameters", model["parameters_before"], model["parameters"], ","),
        ["Weights on disk", *map(human_bytes, sizes), f"{change(*sizes):+z.1%}"],
    ]
    if scores:
        rows += [
            change_row("Held-out tokens", scores["tokens_before"], scores["tokens_after"], ",")
        ]
    if "bits_per_byte_after" in scores:
        rows += [change_row("Held-out bits per byte", *_losses(scores), ".3f")]
    yield from (*change_table(["", "before", "after"], rows), "")
    if scores:
        yield (
            f"Of {scores['passages']:,} held-out passages ({human_bytes(scores['bytes'])}), "
            f"{scores['same_tokens']:.1%} get the same tokens. "
            f"The outputs were compared on {scores['scored_passages']:,} of them."
        )
    if "mean_cosine" in scores:
        yield (
            f"The cosine between their mean hidden states is {scores['mean_cosine']:.4f} on "
            f"average, and {scores['least_cosine']:.4f} at the least."
        )
    if "same_label" in scores:
        yield f"They give the same label to {scores['same_label']:.1%}."
    if scores and model["keeps_held_out_tokens"]:
        yield "Those figures are of a vocabulary made without the passages. The saved one had them."
    if model["generates"]:
        yield (
            "It will seldom write a word whose token is gone, such as a name that your text lacks, "
            "and may write a wrong one instead. Test it on your task."
        )
    if scores and scores["same_tokens"] < _USUALLY_THE_SAME:
        larger = f", or a larger {option('vocab_size')}" if record["settings"]["vocab_size"] else ""
        yield f"Much new text will be divided differently. Pass more text{larger}."


def _fitting(record: Mapping[str, Any]) -> Iterator[str]:
    model = record["model"]
    yield (
        f"Added {tokens_added(record):,} tokens to {record['base'] or 'the model'}, which now has "
        f"{record['vocab_size']:,}."
    )
    if left_out := record["changes"]["tokens_left_out"]:
        yield (
            f"Not added: {left_out:,} more, which your text shows fewer than "
            f"{record['settings']['min_frequency']} times. That is too seldom to learn them."
        )
    yield (
        f"Fitted their rows on {model['fitted_tokens']:,} tokens ({model['device']}). "
        f"The old weights are unchanged, in {model['dtype']}."
    )
    if model["ran_out_of_text"]:
        yield f"The text is too short for the {model['planned_tokens']:,} that were planned."


def _scores(record: Mapping[str, Any]) -> list[str]:
    rows = []
    for score in record["model"]["scores"]:
        rows += [
            [f"{_label(score)} ({human_bytes(score['bytes'])})", "", "", ""],
            change_row("  tokens", score["tokens_before"], score["tokens_after"], ","),
            change_row("  bits per byte", *_losses(score), ".3f"),
        ]
    return change_table(["Held out", "before", "after"], rows)


def _verdict(record: Mapping[str, Any]) -> Iterator[str]:
    worse = [score for score in record["model"]["scores"] if score["is_worse"]]
    for score in worse:
        label, rise = _label(score), change(*_losses(score))
        yield f"The model got WORSE on {label[0].lower()}{label[1:]}, by {rise:.1%}."
        yield f"  {_advice(record, score)}"
    if not worse:
        yield "The model is no worse on your text, and about as good as before on general text."


def _label(score: Mapping[str, Any]) -> str:
    return _LABELS[score["text"]] + (f", {score['name']}" if score["name"] else "")


def _losses(score: Mapping[str, Any]) -> tuple[float, float]:
    return score["bits_per_byte_before"], score["bits_per_byte_after"]


def _advice(record: Mapping[str, Any], score: Mapping[str, Any]) -> str:
    model, fewer = record["model"], f"ask for fewer {option('new_tokens')}"
    usual = max(_LEAST_PER_NEW_TOKEN * tokens_added(record), SHORTEST_USEFUL_FIT)
    longer = f"Try {option('fit_tokens', max(_FURTHER * model['planned_tokens'], usual))}"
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
