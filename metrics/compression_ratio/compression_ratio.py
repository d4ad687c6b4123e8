"""The `evaluate` module compression_ratio."""

import evaluate

from hf_compress_bpe.measures.compression import (
    StreamSizes,
    compression_scores,
    compression_settings,
    count_words,
    length_scores,
)
from hf_compress_bpe.measures.module import TokenizerModule
from hf_compress_bpe.measures.sample import Tally, whole_text_batches
from hf_compress_bpe.measures.streams import DEFAULT_LEVELS

DESCRIPTION = (
    "Bytes per token, and the size of the text and of its tokens under gzip, zstd and lzma."
)
INPUTS = """
Args:
    data: texts; each is one document.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
    compressors: any of "gzip", "zstd" and "lzma". Default all.
Returns:
    bytes_per_token, tokens_per_character, tokens_per_word, words.
    text_bits_per_byte, stream_bits_per_byte: by compressor; each also _per_character.
    documents, bytes, characters, tokens, vocab_size, signature: the sample and the settings.
"""


class CompressionRatio(TokenizerModule, evaluate.Metric):
    takes_ids = False

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)

    def _compute(self, data, tokenizer, compressors=tuple(DEFAULT_LEVELS), **_):
        tally = Tally(tokenizer, keep_ids=False)
        text, stream = StreamSizes(compressors), StreamSizes(compressors)
        for batch in whole_text_batches(data):
            text.add("".join(batch.texts).encode())
            stream.add(tally.add(batch).ids.tobytes())
        sample = tally.finish()
        return {
            **length_scores(sample),
            **compression_scores(sample, count_words(data), text.finish(), stream.finish()),
            **sample.describe(**compression_settings(tokenizer.vocab_size, compressors)),
        }
