"""The `evaluate` module unigram_entropy."""

import evaluate

from hf_compress_bpe.scores.module import TokenizerModule

DESCRIPTION = (
    "Shannon and Rényi entropy of token frequencies, in bits per token, byte and character."
)
INPUTS = """
Args:
    data: texts, or lists of ids; each is one document.
    predictions: another name for data.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
    vocab_size: with ids, in place of a tokenizer.
    alpha: the Rényi order, from 0 to infinity. Default 2.
Returns:
    unigram_entropy, renyi_entropy: bits per token; each also _per_byte and _per_character.
    documents, bytes, characters, tokens, vocab_size, signature: the sample and the settings.
"""


class UnigramEntropy(TokenizerModule, evaluate.Metric):
    scored_by = ("unigram_entropy",)

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)
