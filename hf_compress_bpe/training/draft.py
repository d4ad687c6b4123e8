"""A vocabulary on its way through the stages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hf_compress_bpe.merging.sequences import Merge, Sequences, Vocabulary
from hf_compress_bpe.tokenizer.splits import Split


@dataclass(frozen=True)
class Draft:
    vocabulary: Vocabulary
    # How often each token occurs in the text that was merged last.
    counts: np.ndarray
    # How many of the last merges were learned across words.
    superwords: int = 0
    # The tokens by id, where that is not the vocabulary's order.
    numbering: Sequence[str] | None = None
    # The sample under the loose split, in these tokens, where a sweep has that already.
    loose_sample: Sequences | None = None
    # What the `auto` split has come to.
    split: Split | None = None

    @classmethod
    def uncounted(cls, vocabulary: Vocabulary, loose_sample: Sequences | None = None) -> "Draft":
        counts = np.zeros(len(vocabulary.tokens), np.int64)
        return cls(vocabulary, counts, loose_sample=loose_sample)

    def ids(self) -> dict[str, int]:
        return {token: i for i, token in enumerate(self.numbering or self.vocabulary.tokens)}

    def keeping(self, tokens: Sequence[str]) -> "Draft":
        """Remove the other tokens, and all that are merged from them.

        Starting tokens take the order given. A removed token's occurrences go to its parts.
        """
        old, wanted = self.vocabulary, set(tokens)
        old_ids, first = old.ids(), old.first_merged_id
        kept = Vocabulary([token for token in tokens if old_ids[token] < first])
        new_id = {old_ids[token]: index for index, token in enumerate(kept.tokens)}
        removed = []
        for index, (left, right, *rest) in enumerate(old.merges, first):
            if old.tokens[index] in wanted and left in new_id and right in new_id:
                new_id[index] = len(new_id)
                kept.add(Merge(new_id[left], new_id[right], *rest))  # type: ignore[arg-type]
            else:
                removed.append((index, left, right))
        counts = self.counts.copy()
        for index, left, right in reversed(removed):
            counts[left] += counts[index]
            counts[right] += counts[index]
        order = np.array(list(new_id), np.int64)
        superwords = int(np.count_nonzero(order >= len(old.tokens) - self.superwords))
        return Draft(kept, counts[order], superwords, split=self.split)
