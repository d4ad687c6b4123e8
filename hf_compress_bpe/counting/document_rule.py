"""What counts as a document when a token needs several, and what that rule could not check."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from hf_compress_bpe.counting import holders
from hf_compress_bpe.counting.counted import SourceFacts
from hf_compress_bpe.counting.options import PrivacyOptions
from hf_compress_bpe.counting.secrets import cuts_in_secrets
from hf_compress_bpe.counting.words import NO_HOLDERS, Words
from hf_compress_bpe.errors import UsageError, option

# A document of this size and share of its source may be many texts in one file.
_NOTABLE_BYTES, _NOTABLE_SHARE = 100_000, 0.01
# In a few short rows, a key can well be most of the text.
_MOST_SECRET_SHARE, _FEW_BYTES = 0.5, 10_000


class PrivacyRecord(TypedDict):
    min_documents: int
    # Where the rules fell short: `tiny`, `parts`, `word counts` or `sample`.
    unchecked: list[str]
    # A document that counted as one, though it is long enough to be many texts.
    long_document_bytes: int | None
    # The share of the text that looks like keys or addresses, if those were left out.
    secret_share: float | None


class DocumentRule(NamedTuple):
    # How many holders a token needs. 0 if it needs none, or if the whole text has too few.
    needed: int = 0
    # The documents of sources that have only a few. Their parts stand in for documents.
    collections: tuple[int, ...] = ()
    # Whether the whole text has too few, so that a token need only occur more than once.
    is_tiny: bool = False

    @classmethod
    def of(cls, needed: int, sources: Sequence[SourceFacts]) -> "DocumentRule":
        few = [source for source in sources if source.has_few_documents]
        collections = tuple(holder for source in few for holder in source.holders())
        if needed and len(few) == len(sources):
            everyone = np.zeros((1, needed), np.uint64)
            holders.add_to_row(everyone, np.array(collections, np.uint64))
            holders.count_by_parts(everyone, collections)
            if not everyone[0, -1]:
                return cls(is_tiny=True)
        return cls(needed, collections)

    def applied_to(self, words: Words) -> Words:
        """With holders as the merge engine counts them. Those of `words` are overwritten."""
        if not self.needed:
            return words._replace(holders=NO_HOLDERS)
        holders.count_by_parts(words.holders, self.collections)
        return words


def privacy_record(
    rule: DocumentRule, privacy: PrivacyOptions, sources: Sequence[SourceFacts]
) -> PrivacyRecord:
    found = {
        "tiny": rule.is_tiny,
        "parts": rule.needed and any(map(_is_counted_by_parts, sources)),
        "word counts": rule.needed and any(holders.EVERYWHERE in s.holders() for s in sources),
        "sample": any(source.is_checked_by_sample for source in sources),
    }
    long = [
        source.longest_document
        for source in sources
        if rule.needed
        and not source.has_few_documents
        and source.longest_document > max(_NOTABLE_BYTES, _NOTABLE_SHARE * source.stats["bytes"])
    ]
    return {
        "min_documents": privacy.min_documents,
        "unchecked": [name for name, applies in found.items() if applies],
        "long_document_bytes": max(long, default=None),
        "secret_share": _secret_share(sources) if privacy.skip_secrets else None,
    }


def _is_counted_by_parts(source: SourceFacts) -> bool:
    if source.has_few_documents:
        own = set(source.holders()) - {holders.EVERYWHERE}
        return any((holder & holders.PARTS).bit_count() > 1 for holder in own)
    return any(holders.is_long(entry.document) for entry in source.sample.entries())


def _secret_share(sources: Sequence[SourceFacts]) -> float:
    """Judged by a sample of each source."""
    secret_bytes = []
    for source in sources:
        blocks = Words.listed([block for block, _ in source.sample.blocks()])
        inner_cuts = np.setdiff1d(cuts_in_secrets(blocks), blocks.bounds, assume_unique=True)
        share = len(inner_cuts) / max(blocks.bounds[-1], 1)
        if share > _MOST_SECRET_SHARE and source.stats["bytes"] > _FEW_BYTES:
            raise UsageError(
                f"{share:.0%} of {source.name or 'the text'} looks like keys or e-mail addresses, "
                "which are not learned. If that is what it should learn, as with protein "
                f"sequences, pass {option('skip_secrets', False)}, also when counting shards."
            )
        secret_bytes.append(share * source.stats["bytes"])
    total = sum(source.stats["bytes"] for source in sources)
    return round(float(sum(sorted(secret_bytes)) / max(total, 1)), 5)
