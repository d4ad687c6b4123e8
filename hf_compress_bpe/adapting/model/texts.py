"""The text that a model is fitted on, and the text that it is scored on."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from hf_compress_bpe.adapting.model.plan import PASSAGE_BYTES
from hf_compress_bpe.adapting.options import HOLDOUT, AdaptOptions
from hf_compress_bpe.corpus.blocks import cut_blocks
from hf_compress_bpe.corpus.log import log_record
from hf_compress_bpe.corpus.named import sources_or_row
from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.counting.held_out import hold_out
from hf_compress_bpe.counting.options import CountingOptions
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.counting.sources import Inputs
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.progress import Advance, progress
from hf_compress_bpe.tokenizer.folder import CARD_FILE, model_files_in, tokenizer_file_names
from hf_compress_bpe.tokenizer.saving import output_path
from hf_compress_bpe.training.record import size_of

_FITTED_BYTES, _GENERAL_BYTES, _EVAL_BYTES = 128_000_000, 8_000_000, 2_000_000
_GENERAL_HOLDOUT = 0.1
# With fewer blocks than this, holding out one would cost too much text and show too little.
_FEWEST_BLOCKS = 40

Named = dict[Any, Source]
# The document of each piece of text: the number of its source, and below that a hash of its start.
Owners = Mapping[str, int]
_HASH_BITS = 64


class Texts(NamedTuple):
    fitted: list[str]
    held_out: list[str]
    owners: Owners = {}

    def documents(self) -> dict[str, Iterator[str]]:
        """The fitted text by source, joined again so that one document cannot count as several."""
        sources: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for piece in self.fitted:
            owner = self.owners[piece]
            sources[owner >> _HASH_BITS][owner].append(piece)
        return {str(at): map("".join, pieces.values()) for at, pieces in sources.items()}


class Sources(NamedTuple):
    own: Named
    scored: Named
    general: Named
    holdout: float

    @classmethod
    def of(cls, options: AdaptOptions, counting: CountingOptions) -> "Sources":
        """A mistyped path fails here, before any work."""
        inputs, keep = Inputs.of(options.data, counting), options.keep_data
        if options.holdout is not None and inputs.eval_sources:
            raise UsageError(f"Give {option('holdout')} or {option('eval_data')}, not both.")
        own = {name: text for name, text, *_ in inputs.sources if isinstance(text, Source)}
        if len(own) < len(inputs.sources):
            raise UsageError("A model cannot be fitted on word counts or shards. Pass the text.")
        general = {} if keep is None else sources_or_row(keep, counting)
        return cls(own, inputs.eval_sources, general, options.holdout or HOLDOUT)

    def texts(self) -> list[Source]:
        return [source for named in self[:3] for source in named.values()]

    def read(self, *, show_progress: bool) -> tuple[Texts, dict[Any, Texts]]:
        """Samples of the user's text, and of each general text. The small ones are read first."""
        with progress("Reading", None, "B", show=show_progress) as advance:
            general = {}
            for name, source in self.general.items():
                blocks = _sample([source], _GENERAL_BYTES, advance)
                label = f"{option('keep_data')} {name or ''}".strip()
                general[name] = _divided(blocks, _GENERAL_HOLDOUT, label)
            scored = _sample(self.scored.values(), _EVAL_BYTES, advance)
            own = _sample(self.own.values(), _FITTED_BYTES, advance)
        if scored:
            return Texts(list(own), list(scored), own), general
        return _divided(own, self.holdout, "The text"), general

    def record(self, own: Texts) -> dict[str, Any]:
        """The part of a corpus record that tells what was read."""
        stats = Counter[str]()
        for source in self.own.values():
            stats.update(vars(source.stats))
        logs = [(name, source.log) for name, source in self.own.items()]
        for keyword, named in (("eval_data", self.scored), ("keep_data", self.general)):
            logs += [(f"{keyword} {n or ''}".strip(), it.log) for n, it in named.items()]
        held_out = {"held_out_bytes": 0 if self.scored else size_of(own.held_out)}
        return {**stats, **held_out, **log_record(*logs), "sources": []}


def checked_model_folder(output: Any, texts: list[Source]) -> Path | None:
    """Where a model can be saved without replacing any of the text."""
    if output is None:
        return None
    folder = output_path(output)
    replaced = [*tokenizer_file_names(folder), *model_files_in(folder), CARD_FILE]
    refuse_inputs_among([folder / name for name in replaced], texts)
    return folder


def passages(texts: Iterable[str], total_bytes: int, longest: int = PASSAGE_BYTES) -> list[str]:
    """A sample of pieces of `texts`, cut before a space where there is one."""
    return list(_passages(dict.fromkeys(texts, 0), total_bytes, longest))


def _passages(texts: Owners, total_bytes: int, longest: int) -> Owners:
    piece = re.compile(
        rb"(?s).{1,%d}\Z|.{%d,%d}(?=\s)|.{1,%d}(?![\x80-\xbf])"
        % (longest, longest // 2, longest, longest)
    )
    sample = Sample(total_bytes, entry_bytes=0)
    for text, owner in texts.items():
        for found in piece.findall(text.encode()):
            sample.offer(found, document=owner)
    return _owners_in(sample)


def _sample(sources: Iterable[Source], max_bytes: int, advance: Advance) -> Owners:
    """Distinct blocks from all over the text, in an order that does not depend on its own."""
    sample = Sample(max_bytes)
    for number, source in enumerate(sources):
        for row, parts in groupby(source.parts(), lambda part: getattr(part[0], "row", None)):
            document, starts_document = xxh3_64_intdigest(row or b""), True
            for block, ends_document in cut_blocks(parts):
                if starts_document and not row:
                    document = xxh3_64_intdigest(block)
                sample.offer(block, document=number << _HASH_BITS | document)
                starts_document = ends_document
                advance(len(block))
    return _owners_in(sample)


def _owners_in(sample: Sample) -> Owners:
    return {entry.block.decode(): entry.document for entry in sample.entries()}


def _divided(blocks: Owners, share: float, name: str) -> Texts:
    """Hold out about this share of the blocks, and at least one, but not all."""
    if len(blocks) < _FEWEST_BLOCKS:
        blocks = _passages(blocks, size_of(blocks), PASSAGE_BYTES)
    if len(blocks) < 2:
        raise UsageError(f"{name} is too short to hold any of it out. Pass more text.")
    count = max(round(share * len(blocks)), 1)
    held_out = hold_out(blocks, count, limit=len(blocks) - 1, size_of=lambda _: 1)
    return Texts(list(blocks)[len(held_out) :], held_out, blocks)
