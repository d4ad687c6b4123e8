"""The `evaluate` module language_parity."""

import evaluate

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.scores.module import TokenizerModule
from hf_compress_bpe.scores.parity import add_parity, checked_reference, language_columns
from hf_compress_bpe.scores.scoring import Scorer

DESCRIPTION = (
    "The token cost of aligned texts against a reference language, and its Gini coefficient."
)
INPUTS = """
Args:
    data: {language: texts or lists of ids}, or rows of {language: text}, or a flat list.
    predictions: another name for data.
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

    def as_columns(self, data, language=None):
        return language_columns(data, language)

    def score(self, data, language, tokenizer, vocab_size, settings, reference_language=None, **_):
        texts = {}
        for name, text in zip(language, data, strict=True):
            texts.setdefault(str(name), []).append(text)
        reference = checked_reference(texts, reference_language)
        if empty := [name for name, each in texts.items() if not any(map(len, each))]:
            raise UsageError(f"There is nothing to measure in {empty[0]}: its rows are empty.")
        scorer = Scorer((), settings)
        rows = {
            name: scorer.add_documents(each, tokenizer, vocab_size).describe(reference=reference)
            for name, each in texts.items()
        }
        add_parity(rows, reference)

        def by_language(key):
            return {name: row[key] for name, row in rows.items()}

        return {
            "language_parity": by_language("language_parity"),
            "parity_gini": rows[reference]["parity_gini"],
            "reference_language": reference,
            "documents": rows[reference]["documents"],
            "tokens": by_language("tokens"),
            "bytes": by_language("bytes"),
            "signature": rows[reference]["signature"],
        }
