"""The `evaluate` module vocabulary_health."""

import evaluate

from hf_compress_bpe.scores.module import TokenizerModule

DESCRIPTION = "Unused, broken and private-looking tokens, and where prompts can end."
INPUTS = """
Args:
    data: texts; each is one document.
    predictions: another name for data.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
Returns:
    vocabulary_health: the share of learned tokens that the text uses 5 times or more.
    unused_tokens, barely_used_tokens, one_document_tokens, unreachable_tokens,
    broken_character_tokens, long_tokens, sentence_end_tokens, email_tokens, key_tokens,
    quoted_sentence_tokens, lost_characters, changed_text, cut_words: each a count and examples.
    text_length: whether there is enough text to tell which tokens are unused.
    digit_grouping: the rule by which numbers are cut.
    prompt_ends, prompt_ends_after_newline, prompt_ends_without_spaces, prompt_places: the share of
    each kind of place that lies inside a token, and how many places there are.
    documents, bytes, characters, tokens, vocab_size, signature: the sample and the settings.
"""


class VocabularyHealth(TokenizerModule, evaluate.Metric):
    scored_by = ("vocabulary_health",)

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)
