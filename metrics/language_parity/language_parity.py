"""The `evaluate` module language_parity."""

import evaluate

from hf_compress_bpe.measures.module import TokenizerModule
from hf_compress_bpe.measures.parity import checked_reference, language_columns, parity_scores
from hf_compress_bpe.measures.sample import sample_of, signature

DESCRIPTION = (
    "The token cost of aligned texts against a reference language, and its Gini coefficient."
)
INPUTS = """
Args:
    data: {language: texts or lists of ids}, or rows of {language: text}, or a flat list.
    language: with a flat list, the language of each row.
    tokenizer: a transformers or tokenizers object, a tiktoken encoding, a folder or a Hub name.
    revision: of a tokenizer on the Hub.
    reference_language: default "en" if it is there, or else the first.
Returns:
    language_parity: by language, its tokens over those of the reference.
    parity_gini: 0 when all languages cost the same.
    reference_language, documents, tokens, bytes, signature: the sample and the settings.
"""


class LanguageParity(TokenizerModule, evaluate.Metric):
    extra_columns = ("language",)

    def _info(self):
        return self.describe(DESCRIPTION, INPUTS)

    def check_columns(self, data, columns):
        return language_columns(data, columns.get("language"))

    def _compute(self, data, language, tokenizer, vocab_size, reference_language=None, **_):
        rows = {}
        for name, row in zip(language, data, strict=True):
            rows.setdefault(str(name), []).append(row)
        reference = checked_reference(rows, reference_language)
        samples = {name: sample_of(rows[name], tokenizer, vocab_size) for name in rows}
        return {
            **parity_scores(samples, reference),
            "reference_language": reference,
            "documents": len(rows[reference]),
            "tokens": {name: sample.tokens for name, sample in samples.items()},
            "bytes": {name: sample.bytes for name, sample in samples.items()},
            "signature": signature(tokenizer, vocab_size=vocab_size, reference=reference),
        }
