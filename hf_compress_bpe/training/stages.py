"""Training: the stages that take counted words to a numbered vocabulary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any
from unicodedata import category

import numpy as np

from hf_compress_bpe.counting.gather import Corpus, gather
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.counting.splitters import ScannerSplitter
from hf_compress_bpe.errors import option, warn
from hf_compress_bpe.memory import release_free_memory
from hf_compress_bpe.merging.checkpoint import Checkpoint
from hf_compress_bpe.merging.engine import Engine
from hf_compress_bpe.merging.sequences import Rules, Sequences, Vocabulary
from hf_compress_bpe.progress import Advance, progress
from hf_compress_bpe.scores.health.shapes import looks_secret
from hf_compress_bpe.tokenizer.special_tokens import CONTROL_SPELLINGS
from hf_compress_bpe.tokenizer.splits import Split
from hf_compress_bpe.training.blueprint import Blueprint, require_room
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.objectives import merge_by_compressor, merge_by_counts
from hf_compress_bpe.training.presets import AUTO
from hf_compress_bpe.training.pruning import pruned
from hf_compress_bpe.training.settings import Settings
from hf_compress_bpe.training.split_checks import cut_by, is_written_with_marks
from hf_compress_bpe.training.superwords import loose_sample, never_joined
from hf_compress_bpe.training.symbols import encoded
from hf_compress_bpe.training.unigram import priced

# Merging gives up on replacing unwanted tokens at this multiple of the size.
_MOST_LEARNED = 3
# Past these, even English has a few tokens with stray marks.
_COMMON_TOKENS = 32768
# Whole-word tokens need `ignore_merges`. llama.cpp has it for the first of these, cannot run the
# second, and runs the other splits only without it.
_WITH_WHOLE_WORDS = (Split("gpt4", "left"), Split("gpt4-marks", "left"))
_CONTROLS = frozenset(map(str.encode, CONTROL_SPELLINGS))


@dataclass(frozen=True)
class Job:
    """All that the stages work from."""

    corpus: Corpus
    blueprint: Blueprint
    settings: Settings
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    # Called in place of showing progress. It stops the job by raising.
    on_progress: Advance | None = None

    @classmethod
    def reading(cls, inputs: Inputs, blueprint: Blueprint, settings: Settings) -> "Job":
        return cls(gather(inputs, blueprint.counting(settings)), blueprint, settings)

    @cached_property
    def screen(self) -> "Screen":
        return Screen(self.settings, self.blueprint.text_of)


# A stage may add tokens, remove them with `Draft.keeping`, or renumber them.
Stage = Callable[[Job, Draft], Draft]


def stages_of(job: Job) -> list[Stage]:
    """What `train`, the trainer class, `extend` and the size study all run."""
    stages: list[Stage] = [merge_within_words]
    if job.settings.split == AUTO and not job.settings.superwords:
        stages.append(choose_split)
    if job.settings.is_unigram:
        stages.append(price)
    elif job.settings.prune:
        stages.append(prune)
    if job.settings.superwords:
        stages.append(merge_across_words)
    stages.append(finish)
    if job.settings.id_order == "frequency":
        stages.append(number_by_frequency)
    return stages


def learn(job: Job, head_start: Draft | None = None) -> Draft:
    """`head_start` is what the first stage would give, for a sweep that has it already."""
    draft = head_start or Draft.uncounted(Vocabulary([]))
    for stage in stages_of(job)[1 if head_start else 0 :]:
        draft = stage(job, draft)
    return draft


def merge_within_words(job: Job, _: Draft) -> Draft:
    texts = job.corpus.selection.words, job.blueprint.splitter.pieces(job.corpus.validation)
    tokens, words, validation, apart, extra = job.blueprint.start(
        *map(job.blueprint.mergeable, texts)
    )
    require_room(job.settings.vocab_size + extra, len(tokens))
    vocabulary = Vocabulary(tokens)
    if not len(words.counts):
        return Draft.uncounted(vocabulary)
    size = job.settings.word_tokens + extra
    engine = _engine(job, words, vocabulary, size, job.corpus.unit, apart)
    del words  # The engine has its own copy.
    release_free_memory()
    return _merge(job, engine, size, validation, "Merging")


def choose_split(job: Job, draft: Draft) -> Draft:
    """If no common token joins a mark to its word, cutting there costs next to nothing."""
    settings, tokens = job.settings, draft.vocabulary.tokens
    gpt4 = Split("gpt4", settings.digits)
    cut = cut_by(gpt4, tokens[draft.vocabulary.first_merged_id :])
    # Only pruning has spare tokens to take the places of the others.
    common = min(settings.vocab_size, _COMMON_TOKENS) if settings.prune else None
    needs_marks = not cut.isdisjoint(tokens[:common])
    if needs_marks or any(map(is_written_with_marks, job.corpus.sources)):
        return replace(draft, split=settings.word_split)
    draft = draft.keeping([token for token in tokens if token not in cut]) if cut else draft
    return replace(draft, split=gpt4)


def prune(job: Job, draft: Draft) -> Draft:
    settings, splitter = job.settings, job.blueprint.splitter
    split = draft.split or (splitter.split if isinstance(splitter, ScannerSplitter) else None)
    size = min(settings.vocab_size, len(draft.vocabulary.tokens))
    excess = len(draft.vocabulary.tokens) - size
    with progress("Pruning", excess, " tokens", show=settings.show_progress) as show:
        smaller = pruned(
            draft.vocabulary,
            size,
            job.corpus.selection.words,
            unit=job.corpus.unit,
            byte_level=splitter.byte_level,
            whole_words=job.blueprint.whole_words or split in _WITH_WHOLE_WORDS,
            threads=settings.resources.threads,
            advance=job.on_progress or show,
        )
    return replace(smaller, split=draft.split)


def price(job: Job, draft: Draft) -> Draft:
    settings = job.settings
    size = min(settings.vocab_size, len(draft.vocabulary.tokens))
    excess = len(draft.vocabulary.tokens) - size
    with progress("Pruning", excess, " tokens", show=settings.show_progress) as show:
        smaller = priced(
            draft.vocabulary,
            size,
            job.corpus.selection.words,
            token_cost=settings.token_cost,
            unit=job.corpus.unit,
            threads=settings.resources.threads,
            advance=job.on_progress or show,
        )
    return replace(smaller, split=draft.split)


def merge_across_words(job: Job, draft: Draft) -> Draft:
    """Early merges can fire across the old boundaries, so the sample is encoded anew."""
    settings, inside_words = job.settings, len(draft.vocabulary.tokens)
    vocabulary = draft.vocabulary.prefix(inside_words)
    sample_bytes = sum(len(block) for block, _ in job.corpus.sample)
    with progress("Encoding the sample", sample_bytes, "B", show=settings.show_progress) as show:
        sample = draft.loose_sample or loose_sample(job.corpus, job.blueprint, vocabulary, settings)
        engine = _engine(job, sample, vocabulary, settings.vocab_size, job.corpus.sample_unit)
        show(sample_bytes)
    del sample
    pieces = ScannerSplitter(settings.loose_split).pieces(job.corpus.validation)
    validation = encoded(job.blueprint.mergeable(pieces), vocabulary, settings.resources)
    draft = _merge(job, engine, settings.vocab_size, validation, "Superwords")
    return replace(draft, superwords=len(draft.vocabulary.tokens) - inside_words)


def finish(job: Job, draft: Draft) -> Draft:
    return job.blueprint.finish(draft, job.settings, job.corpus.unit)


def number_by_frequency(job: Job, draft: Draft) -> Draft:
    """The special tokens keep their ids."""
    fixed = len(job.blueprint.first_tokens)
    order = [*range(fixed), *fixed + np.argsort(-draft.counts[fixed:], kind="stable")]
    return replace(draft, numbering=[draft.vocabulary.tokens[index] for index in order])


def warn_if_short(
    reached: int, wanted: int, stats: Mapping[str, Any], what: str = "The vocabulary has"
) -> None:
    """`stats` are those of the corpus."""
    if reached >= wanted:
        return
    advice = "Pass more text, or ask for fewer tokens."
    if 2 * (stats["privacy"]["long_document_bytes"] or 0) > stats["bytes"]:
        advice = (
            "Most of the text is one document, which counts once. If it is many texts, pass "
            f"{option('documents', 'line')}, or give it alone."
        )
    elif stats["privacy"]["min_documents"] > 1:
        advice += f" If none of it is private, you can lower {option('min_documents')}."
    warn(
        f"{what} {reached:,} tokens, not {wanted:,}: no pair is left that is common and short "
        f"enough to merge. {advice}"
    )


def _engine(
    job: Job,
    sequences: Sequences,
    vocabulary: Vocabulary,
    size: int,
    unit: int,
    apart: frozenset[int] = frozenset(),
) -> Engine:
    settings = job.settings
    rules = Rules(
        settings.max_token_bytes,
        max(settings.min_frequency * unit, unit + 1 if job.corpus.rule.is_tiny else 0),
        apart,
        never_joined(settings),
        settings.whole_characters and job.blueprint.splitter.byte_level,
    )
    return Engine(sequences, vocabulary, rules, size * (1 if job.screen.is_idle else _MOST_LEARNED))


def _merge(job: Job, engine: Engine, size: int, validation: Sequences, label: str) -> Draft:
    """Merge until `size` tokens have passed the screen."""
    settings, tokens = job.settings, engine.vocabulary.tokens
    most, engine.vocab_size, screened = engine.vocab_size, size, len(tokens)
    unwanted: set[str] = set()
    with progress(label, max(engine.room, 0), " merges", show=job.settings.show_progress) as show:

        def advance(merges: int) -> None:
            """Also screens the new tokens, while the engine goes on in its own thread."""
            nonlocal screened
            (job.on_progress or show)(merges)
            if screened < len(tokens) and not job.screen.is_idle:
                unwanted.update(job.screen.unwanted(tokens[screened:]))
                for merge in engine.vocabulary.merges[screened - len(tokens) :] if unwanted else ():
                    if tokens[merge.left] in unwanted or tokens[merge.right] in unwanted:
                        unwanted.add(tokens[merge.left] + tokens[merge.right])
                screened = len(tokens)

        if settings.uses_compressor:
            merge_by_compressor(engine, validation, settings, job.checkpoint, advance)
        merge_by_counts(engine, settings, advance)
        while engine.vocab_size < min(size + len(unwanted), most):
            engine.vocab_size = min(size + len(unwanted), most)
            merge_by_counts(engine, settings, lambda _: advance(0))
    draft = Draft(engine.vocabulary, engine.finish())
    return draft.keeping([t for t in tokens if t not in unwanted]) if unwanted else draft


class Screen:
    """Finds the tokens that are learned and then left out, because of what they spell."""

    def __init__(self, settings: Settings, text_of: Callable[[str], bytes]) -> None:
        self._text_of = text_of
        keeps_sentences = settings.keeps_sentences
        applying = {
            _is_wide_number: keeps_sentences,
            # llama.cpp would end generation at a token such as `</s>`.
            _CONTROLS.__contains__: keeps_sentences or settings.preset != "classic",
            # Counting leaves out all but a few, and a push would refuse those.
            looks_secret: settings.skip_secrets,
        }
        self._tests = [test for test, applies in applying.items() if applies]

    @property
    def is_idle(self) -> bool:
        return not self._tests

    def unwanted(self, tokens: Sequence[str]) -> set[str]:
        texts = list(map(self._text_of, tokens))
        return {token for test in self._tests for token in compress(tokens, map(test, texts))}


def _is_wide_number(text: bytes) -> bool:
    """llama.cpp groups only ASCII digits, so it would cut a number like this elsewhere."""
    if text.isascii():
        return False
    characters = text.decode(errors="ignore")
    return len(characters) > 1 and all(category(each)[0] == "N" for each in characters)
