"""The `evaluate` module conditional_entropy."""

import evaluate

from hf_compress_bpe.scores.module import TokenizerModule

DESCRIPTION = "Entropy of a token given those before it, with checks for undersampling."
INPUTS = """
Args:
    data: texts, or lists of ids; each is one document.
    predictions: another name for data.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
    vocab_size: with ids, in place of a tokenizer.
    orders: the n-gram lengths. Default [2, 3, 4, 5].
Returns:
    conditional_entropy: counted bits per token by order; also _per_byte and _per_character.
    ngrams, singleton_share, undersampled: how many n-grams, the share seen once, and a flag.
    shuffled_entropy: the same estimate on shuffled tokens.
    kneser_ney_bits_per_token, kneser_ney_bits_per_byte: held-out cross-entropy.
    documents, bytes, characters, tokens, vocab_size, signature: the sample and the settings.
"""


class ConditionalEntropy(TokenizerModule, evaluate.Metric):
    scored_by = ("conditional_entropy",)

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)
