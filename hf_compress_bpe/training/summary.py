"""The summary of `train`, and the parts of it that other commands' summaries share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hf_compress_bpe.corpus.log import FAULTS, log_lines
from hf_compress_bpe.display import human_bytes, printable
from hf_compress_bpe.errors import option
from hf_compress_bpe.report.tables import Table, to_text
from hf_compress_bpe.training.mixing.summary import mixture_lines

_SPLITS = {
    "gpt4": ", which every llama.cpp runs",
    "gpt4-joiners": ", which keeps combining marks in their words. Only a recent llama.cpp runs it",
}
_UNIGRAM = (
    "It is a Unigram model: each word is encoded in its cheapest way. llama.cpp and tiktoken "
    "cannot run it, and it needs a tokenizers library below version 1.0."
)
_UNCHECKED = {
    "tiny": "The text has fewer than {min_documents} distinct documents, so a token only had to "
    "occur more than once.",
    "parts": "Where documents are few or over 4 MB, their parts of about 20 KB stood in for them, "
    "so one document can have supplied a token.",
    "word counts": "Word counts come from no document, so their words were not checked.",
    "sample": "Shards counted without these rules were judged by their sample alone: rare tokens "
    "are missing, and a key outside it can be learned. Count them again.",
}
_HELD_OUT_FIGURES = {
    "bytes_per_token": ("bytes per token", ".2f"),
    "tokens": ("tokens", ","),
    "gzip_bytes": ("gzip size of the ids", ","),
}


def summarize(record: Mapping[str, Any], config: Mapping[str, Any]) -> str:
    lines = [*_overview(record), *_roles(config), *corpus_lines(record["corpus"])]
    if not (record["settings"].get("min_documents") or record["settings"].get("skip_secrets")):
        lines.append(
            "Private text was not kept out, so tokens can quote it. "
            f"{option('preset', 'standard')} keeps it out."
        )
    lines += _prompt_ends(record) if record["merges"]["superwords"] else []
    lines += mixture_lines(record["mixture"]) if "mixture" in record else []
    lines += _held_out(record["held_out"]) if record["held_out"] else []
    return summary_text(lines, record)


def summary_text(lines: Iterable[str], record: Mapping[str, Any]) -> str:
    """`lines`, and then any doubt about the held-out text."""
    lines = list(lines)
    if seen := record["corpus"].get("held_out_seen_share"):
        lines.append(f"{seen:.0%} of that text was also trained on, so it is not truly held out.")
    if not record["held_out"]:
        asking = f"{option('holdout', 0.02)} or {option('eval_data')}"
        lines.append(f"No text was held out. For held-out figures, pass {asking}.")
    return "\n".join(map(printable, lines))


def _overview(record: Mapping[str, Any]) -> Iterator[str]:
    settings, merges = record["settings"], record["merges"]
    method = f"the {settings['objective']} objective"
    if settings.get("preset"):
        method = f"the {settings['preset']} preset and {method}"
    yield f"Trained {record['vocab_size']:,} tokens with {method}."
    line = f"Merges: {merges['total']:,}"
    if merges["superwords"]:
        line += f", the last {merges['superwords']:,} learned across words"
    if "exact" in settings:
        chosen = merges["chosen_by_compressor"]
        line += f"; the compressor chose {chosen:,}"
        line += "" if chosen == merges["total"] else ", code-length the rest"
    is_unigram = settings.get("model_type") == "unigram"
    yield _UNIGRAM if is_unigram else line + "."
    if (split := record.get("split", settings["split"])) and not settings["superwords"]:
        is_exportable = settings["digits"] == "left" and not (
            is_unigram or settings.get("masked_lm")
        )
        remark = _SPLITS.get(split, "") if is_exportable else ""
        yield f"Split: {split}{remark}."
    if merges.get("whole_word_tokens"):
        yield f"Whole-word tokens that need no merge: {merges['whole_word_tokens']:,}."
    if morphemes := record.get("morphemes"):
        yield (
            f"Morphemes: known for {morphemes['known_share']:.1%} of the words in the text, and "
            f"{morphemes['divided_share']:.1%} are divided. Encoding does not see them."
        )


def _prompt_ends(record: Mapping[str, Any]) -> Iterator[str]:
    ends = record.get("prompt_ends", {})
    kinds = [kind for kind in ("sentence", "colon") if ends.get(kind) is not None]
    shares = " and ".join(f"{ends[kind]:.0%} of {kind} ends" for kind in kinds)
    where = "held-out text" if record["held_out"] else "a sample of the training text"
    if record["settings"]["superword_span"] == "sentence":
        yield "A prompt can end safely at a colon or a sentence's end, but not mid-sentence."
        if record["settings"]["digits"] == "left":
            yield f"llama.cpp runs superwords only if trained with {option('digits', 'right')}."
        return
    if shares:
        yield f"On {where}, {shares} lie inside a token."
    yield (
        "A prompt that ends inside a superword is scored wrongly by lm-evaluation-harness, or "
        "crashes it, and TRL masks the wrong text. llama.cpp may give other ids. Before you "
        f"pretrain, leave {option('superword_span')} out."
    )


def _roles(config: Mapping[str, Any]) -> Iterator[str]:
    names = ("cls", "sep", "mask", "pad") if "cls_token" in config else ("bos", "eos", "pad")
    roles = ((role, config.get(f"{role}_token")) for role in names)
    if named := [f"{role} {token}" for role, token in roles if isinstance(token, str)]:
        yield f"Special tokens: {', '.join(named)}."


def corpus_lines(corpus: Mapping[str, Any]) -> Iterator[str]:
    documents = f"{corpus['documents']:,} document{'' if corpus['documents'] == 1 else 's'}"
    yield f"Read {human_bytes(corpus['bytes'])} in {documents}."
    yield from log_lines(corpus)
    yield from (f"{label}: {corpus[key]:,}." for key, label in FAULTS.items() if corpus.get(key))
    yield from _privacy(corpus["privacy"]) if "privacy" in corpus else ()
    if corpus.get("count_threshold") is not None:
        yield (
            f"To fit in memory, the rarest words (counted under {corpus['count_threshold']:g} "
            "times, and some counted just that often) were left out: "
            f"{corpus['left_out_share']:.2%} of the text."
        )
    for source in corpus.get("sources", ()):
        if source["bytes_per_token"] is not None:
            label = "Training text"
            if len(corpus["sources"]) > 1 or source["name"]:
                label += f" of {source['name'] or 'the unnamed inputs'}"
                label += f" ({human_bytes(source['bytes'])}, weight {source['weight']:g})"
            yield f"{label}: {source['bytes_per_token']:.2f} bytes per token, on a sample."


def _privacy(privacy: Mapping[str, Any]) -> Iterator[str]:
    if privacy["min_documents"] > 1 and "tiny" not in privacy["unchecked"]:
        yield f"A token was learned only if {privacy['min_documents']} distinct documents hold it."
    yield from (_UNCHECKED[name].format(**privacy) for name in privacy["unchecked"])
    if size := privacy["long_document_bytes"]:
        yield (
            f"A document of {human_bytes(size)} counted as one. If it is many texts, divide it, as "
            f"{option('documents', 'line')} does a text file, or make it a source of its own."
        )
    if share := privacy["secret_share"]:
        yield f"What looks like a key or an e-mail address was left out: {max(share, 1e-4):.2%}."


def _held_out(held_out: Mapping[str, Any]) -> Iterator[str]:
    ours, classic = held_out["tokenizer"], held_out["classic_bpe"]
    rows = [
        change_row(label, classic[key], ours[key], style)
        for key, (label, style) in _HELD_OUT_FIGURES.items()
        if classic[key] and ours[key]
    ]
    title = f"Held-out text ({human_bytes(held_out['bytes'])})"
    yield from change_table([title, "classic BPE", "this"], rows)
    yield from source_lines(held_out, "classic_bpe", "classic BPE", "this")
    if "weights" in classic:
        yield "Classic BPE has the weights as given, so the changes include what the search did."
    if classic["vocab_size"] < ours["vocab_size"]:
        yield (
            f"Classic BPE ran out of pairs at {classic['vocab_size']:,} tokens, "
            "so part of the change comes from a larger vocabulary."
        )


def source_lines(held_out: Mapping[str, Any], peer: str, *titles: str) -> Iterator[str]:
    """Each source's held-out text, under the tokenizer `peer` and under the result."""
    rows, remarks = [], []
    for source in held_out.get("sources", ()):
        name = source["name"] or "unnamed inputs"
        theirs, ours = (source[key]["bytes_per_token"] for key in (peer, "tokenizer"))
        if theirs and ours:
            rows.append(change_row(f"{name} ({human_bytes(source['bytes'])})", theirs, ours, ".2f"))
        else:
            remarks.append(f"{name}: too little of it is held out to tell.")
    if rows:
        yield from change_table(["Bytes per token, by source", *titles], rows)
    yield from remarks


def change_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return ["", *to_text(Table([*titles, "change"], rows)).splitlines()]


def change_row(label: str, before: float, after: float, style: str) -> list[str]:
    return [label, format(before, style), format(after, style), f"{change(before, after):+z.1%}"]


def change(before: float, after: float) -> float:
    return after / before - 1 if before else 0.0
