"""Every flag of `train`, by heading. Other commands take the ones that they share from here."""

from dataclasses import replace
from operator import not_
from pathlib import Path

from hf_compress_bpe.cli.arguments import (
    as_aligned,
    as_data,
    as_shares,
    as_sources,
    as_template,
    as_weights,
)
from hf_compress_bpe.cli.flag import Flag, Repeated, choice, left_open, switch
from hf_compress_bpe.corpus.options import Documents, OnError, ReadOptions
from hf_compress_bpe.memory import DEFAULT_MAX_MEMORY
from hf_compress_bpe.scores.settings import COMPRESSOR_LEVELS
from hf_compress_bpe.tokenizer.splits import Digits, SuperwordSpan, WordSplit
from hf_compress_bpe.training import settings
from hf_compress_bpe.training.objectives import ObjectiveName
from hf_compress_bpe.training.presets import AUTO, OPEN, PRESETS, PresetName
from hf_compress_bpe.training.settings import (
    MergeSettings,
    SpecialTokens,
    TrainSettings,
)

_LEVELS = "gzip {gzip}, zstd {zstd}".format(**COMPRESSOR_LEVELS)
_STANDARD = PRESETS["standard"]
_BY_HEADING = {
    "Vocabulary": {
        "preset": choice(
            PresetName,
            None,
            "compact gives the fewest tokens, and classic is BpeTrainer's algorithm. Each changes "
            "the defaults below, and an option that you give wins. [default: standard; classic "
            "if you name an objective]",
        ),
        "vocab_size": Flag(TrainSettings.vocab_size, "N", "All tokens, special ones too."),
        "max_token_bytes": Flag(MergeSettings.max_token_bytes, "N", "The longest token allowed."),
        "min_frequency": Flag(MergeSettings.min_frequency, "N", "Merge no pair rarer than this."),
        "id_order": choice(
            settings.IdOrder,
            TrainSettings.id_order,
            "frequency makes stored ids compress better, but rules out tiktoken export.",
        ),
        "like": Flag(str, "TOKENIZER", "Keep this one's pipeline and special tokens."),
    },
    "Choosing merges": {
        "objective": choice(
            ObjectiveName,
            _STANDARD["objective"],
            "What chooses the merges. Naming one starts from classic.",
        ),
        "token_cost": Flag(_STANDARD["token_cost"], "BITS", "What code-length charges a token."),
        "candidates": Flag(MergeSettings.candidates, "K", "How many pairs a compressor tries."),
        "exact": switch("Let the compressor choose every merge, one a round. Slow."),
        "level": Flag(int, "N", f"The compression level. [default: {_LEVELS}]"),
        "validation_data": Flag(
            Repeated, "INPUT", "Text to compress. [default: held out]", as_data
        ),
        "validation_bytes": Flag(MergeSettings.validation_bytes, "N", "How much text to compress."),
    },
    "Keeping tokens": {
        "prune": Flag(_STANDARD["prune"], "FRACTION", "Learn this share more; drop the worst."),
        "whole_characters": switch("Join a part of a character only to the rest of it."),
        "min_documents": Flag(
            _STANDARD["min_documents"], "N", "Documents that must hold a token; 0 under classic."
        ),
        "skip_secrets": switch("Learn no part of a key or an e-mail address; off under classic."),
        "skip_repeats": switch("Count a repeated line once when learning superwords."),
    },
    "Words and superwords": {
        "split": choice(WordSplit, AUTO, "What a word is; auto keeps combining marks in words."),
        "split_regex": Flag(str, "R", "A split of your own."),
        "digits": choice(Digits, None, "Digits singly, or in threes from that side."),
        "superwords": Flag("0", "FRACTION", "The share of the tokens that may span words."),
        "superword_span": choice(SuperwordSpan, "sentence", "What they span."),
        "morphemes": Flag(Path, "FILE", "Words and their parts. No merge is learned across parts."),
    },
    "Special tokens": {
        "special_tokens": Flag(Repeated, "T", "A special token. Repeatable.", lambda t: t or ()),
        "eos_token": Flag(settings.END_TOKEN, "T", "The end token; '' for none."),
        "bos_token": Flag(str, "T", "The start token. [default: the end token]"),
        "pad_token": Flag(str, "T", f"The padding token. [default: {settings.PAD_TOKEN}]"),
    },
    "Chat models": {
        "chat_template": Flag(Path, "FILE", "A Jinja chat template to save.", as_template),
        "chat": choice(settings.ChatFormat, None, "Add its tokens, template and end token."),
        "fim": switch("Add the tokens for filling in the middle."),
        "reserved_tokens": Flag(SpecialTokens.reserved_tokens, "N", "Add spare special tokens."),
        "add_bos": switch("Put the start token before each text."),
        "model_max_length": Flag(int, "N", "The model's context length."),
    },
    "Input": {
        "text_column": Flag(str, "NAME", "The column or key that holds the text."),
        "documents": choice(Documents, ReadOptions.documents, "What a document is in a text file."),
        "on_error": choice(OnError, ReadOptions.on_error, "What to do with bad bytes and rows."),
        "damp": switch("Count a word that a document repeats n times as sqrt(n)."),
    },
    "Mixing sources": {
        "weights": Flag(
            Repeated,
            "NAME=W",
            "Weigh the source given as NAME=INPUT; with --balance, its importance. Repeatable.",
            as_weights,
        ),
        "share": Flag(Repeated, "NAME=FRACTION", "Its part of the mixture. Repeatable.", as_shares),
        "balance": switch("Find weights at which every source pays the same extra tokens."),
        "parity": Flag(
            Repeated,
            "LANG=INPUT",
            "Find weights that level this aligned text. Repeatable.",
            as_aligned,
        ),
        "sample_by_weight": switch("Draw more of the sample from a heavier source."),
    },
    "Held-out figures": {
        "holdout": Flag(TrainSettings.holdout, "FRACTION", "Set text aside, and compare on it."),
        "eval_data": Flag(
            Repeated,
            "[NAME=]INPUT",
            "Compare on this text instead.",
            lambda inputs: as_sources(inputs) if inputs else None,
        ),
    },
    "Publishing": {
        "push_to_hub": Flag(str, "REPO", "Upload the result."),
        "private": Flag(
            bool,
            None,
            "Create the repository as private. [default: if the data set or the base is]",
        ),
        "revision": Flag(str, "BRANCH", "The branch to commit to. [default: main]"),
        "create_pr": switch("Open a pull request with the commit."),
        "allow_private_tokens": switch("Upload tokens that look like keys or e-mail addresses."),
        "token": Flag(str, "TOKEN", "A write token. [default: HF_TOKEN, or your login]"),
    },
    "Running": {
        "overwrite": switch("Replace an earlier result."),
        "resume": switch("Continue from the checkpoint in the output."),
        "threads": Flag(int, "N", "Threads to use. [default: all cores]"),
        "max_memory": Flag(DEFAULT_MAX_MEMORY, "SIZE", "The most memory to use, such as 1GB."),
        "show_progress": switch("Show no progress.", name="--quiet", convert=not_),
    },
}
_OPEN = {"eos_token", *OPEN}
TRAIN_FLAGS = {
    keyword: replace(
        left_open(flag, _STANDARD.get(keyword)) if keyword in _OPEN else flag, heading=heading
    )
    for heading, flags in _BY_HEADING.items()
    for keyword, flag in flags.items()
}
READING = "text_column documents on_error"
RUNNING = "overwrite threads max_memory show_progress"
PUSHING = "private revision create_pr token"


def of_train(*keywords: str) -> dict[str, Flag]:
    """Each string holds one or more keywords, separated by spaces."""
    return {keyword: TRAIN_FLAGS[keyword] for keyword in " ".join(keywords).split()}
