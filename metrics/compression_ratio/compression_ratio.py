"""The `evaluate` module compression_ratio."""

import evaluate

from hf_compress_bpe.scores.module import TokenizerModule

DESCRIPTION = (
    "Bytes per token, and the size of the text and of its tokens under gzip, zstd and lzma."
)
INPUTS = """
Args:
    data: texts; each is one document.
    predictions: another name for data.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
    compressors: any of "gzip", "zstd" and "lzma". Default all.
Returns:
    bytes_per_token, tokens_per_character, tokens_per_word, words.
    text_bits_per_byte, stream_bits_per_byte: by compressor; each also _per_character.
    documents, bytes, characters, tokens, vocab_size, signature: the sample and the settings.
"""


class CompressionRatio(TokenizerModule, evaluate.Metric):
    scored_by = ("compression_ratio",)

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)
