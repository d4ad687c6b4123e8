"""The `evaluate` module reconstruction_error."""

import evaluate

from hf_compress_bpe.measures.module import TokenizerModule
from hf_compress_bpe.measures.prompts import PROMPT_SETTINGS, PromptCuts
from hf_compress_bpe.measures.roundtrip import RoundTrip
from hf_compress_bpe.measures.sample import Tally, whole_text_batches

DESCRIPTION = "The share of characters that a tokenizer loses, and how stable its prompts are."
INPUTS = """
Args:
    data: texts; each is one document.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
Returns:
    reconstruction_error: edits between the texts and their round trips, per character.
    lossless, failed_characters, failed_documents, unknown_token_rate.
    prompt_mismatch_rate, prompt_cuts: how often a prompt cut after a word tokenizes differently.
    documents, bytes, characters, tokens, vocab_size, signature: the sample and the settings.
"""


class ReconstructionError(TokenizerModule, evaluate.Metric):
    takes_ids = False

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)

    def _compute(self, data, tokenizer, **_):
        tally = Tally(tokenizer, keep_ids=False)
        round_trip, cuts = RoundTrip(tokenizer), PromptCuts()
        for batch in whole_text_batches(data):
            round_trip.add(batch, tally.add(batch))
            cuts.add(batch.texts)
        sample = tally.finish()
        return {
            **round_trip.scores(sample),
            **cuts.scores(tokenizer),
            **sample.describe(**PROMPT_SETTINGS),
        }
