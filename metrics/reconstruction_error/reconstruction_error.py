"""The `evaluate` module reconstruction_error."""

import evaluate

from hf_compress_bpe.scores.module import TokenizerModule

DESCRIPTION = "The share of characters that a tokenizer loses, and how stable its prompts are."
INPUTS = """
Args:
    data: texts; each is one document.
    predictions: another name for data.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
Returns:
    reconstruction_error: edits between the texts and their round trips, per character.
    normalized_share, lost_share: its parts; the first is case, accents, spacing and Unicode form.
    lossless, failed_characters, failed_documents, unknown_token_rate.
    prompt_mismatch_rate, prompt_cuts: how often a prompt cut after a word tokenizes differently.
    documents, bytes, characters, tokens, vocab_size, signature: the sample and the settings.
"""


class ReconstructionError(TokenizerModule, evaluate.Metric):
    scored_by = ("reconstruction_error",)

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)
