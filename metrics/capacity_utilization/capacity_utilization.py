"""The `evaluate` module capacity_utilization."""

import evaluate

from hf_compress_bpe.scores.module import TokenizerModule

DESCRIPTION = "The share of a vocabulary's capacity, log2 of its size, that token entropy fills."
INPUTS = """
Args:
    data: texts, or lists of ids; each is one document.
    predictions: another name for data.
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
    scored_by = ("capacity_utilization",)

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)
