"""The text that a study scores on, read once and kept."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from hf_compress_bpe.corpus.blocks import cut_blocks
from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.encoding.encoder import compiled_encoder
from hf_compress_bpe.progress import progress
from hf_compress_bpe.scores.options import MetricSettings
from hf_compress_bpe.scores.reading import text_batches
from hf_compress_bpe.scores.scoring import Scorer, compared_metrics
from hf_compress_bpe.scores.stats import Row, TextBatch
from hf_compress_bpe.studies.journal import digest
from hf_compress_bpe.tokenizer.encoders import Encoder

# The order of the columns: whether text is lost decides how to read the rest.
_METRICS = dict.fromkeys(["reconstruction_error", *compared_metrics()])


def sample_blocks(source: Source, max_bytes: int, name: str, *, show_progress: bool) -> list[bytes]:
    """Distinct blocks in the order of their hashes, so that every prefix is a fair sample."""
    sample = Sample(max_bytes)
    with progress(f"Reading {name}", source.size_hint, "B", show=show_progress) as advance:
        for block, _ in cut_blocks(source.parts()):
            sample.offer(block)
            advance(len(block))
    if show_progress:
        source.report(name)
    return [block for block, _ in sample.blocks()]


class EvalText:
    """Gives the scores of `measure` to one tokenizer after another."""

    def __init__(self, documents: Sequence[bytes], threads: int | None) -> None:
        self.documents, self._threads = documents, threads
        self.digest = digest(documents)

    def score(self, encoder: Encoder) -> Row:
        encoder = compiled_encoder(encoder)
        for batch in self._batches():
            self._scorer.add_tokens(encoder, batch)
        row = self._scorer.row(encoder)
        text, stream = row["text_bits_per_byte"], row["stream_bits_per_byte"]
        return {**row, "lz_saving": {name: 1 - stream[name] / text[name] for name in text}}

    @cached_property
    def _scorer(self) -> Scorer:
        scorer = Scorer(_METRICS, MetricSettings(cut_prompts=False), self._threads)
        for batch in self._batches():
            scorer.add_text(batch)
        return scorer

    def _batches(self) -> Iterator[TextBatch]:
        return text_batches((document, True) for document in self.documents)
