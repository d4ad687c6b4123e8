"""The `evaluate` module capacity_utilization."""

import evaluate

from hf_compress_bpe.measures.checks import DEFAULT_ALPHA
from hf_compress_bpe.measures.entropy import utilization_scores
from hf_compress_bpe.measures.module import TokenizerModule
from hf_compress_bpe.measures.sample import sample_of

DESCRIPTION = "The share of a vocabulary's capacity, log2 of its size, that token entropy fills."
INPUTS = """
Args:
    data: texts, or lists of ids; each is one document.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
    vocab_size: with ids, in place of a tokenizer.
    alpha: the Rényi order, from 0 to infinity. Default 2.
Returns:
    capacity_utilization, renyi_utilization: entropy over log2(vocabulary size).
    shannon_efficiency, renyi_efficiency: entropy over log2(types seen).
    types_seen, vocabulary_used: how many tokens occur, and their share of the vocabulary.
    documents, bytes, characters, tokens, vocab_size, signature: the sample and the settings.
"""


class CapacityUtilization(TokenizerModule, evaluate.Metric):
    needs_vocab_size = True

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)

    def _compute(self, data, tokenizer, vocab_size, alpha=DEFAULT_ALPHA, **_):
        sample = sample_of(data, tokenizer, vocab_size)
        return {**utilization_scores(sample, alpha), **sample.describe(alpha=alpha)}
