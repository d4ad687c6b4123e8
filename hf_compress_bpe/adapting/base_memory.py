"""What a base takes of the memory budget."""

from tokenizers import Tokenizer

# What the budget's reserve lacks for transformers, which imports torch if it is installed.
_IMPORT_BYTES = 80_000_000
# For each token and merge. Measured at the peak, where AutoTokenizer loads a second copy.
_BASE_BYTES = 510
_RESULT_BYTES = 340


def memory_for(base: Tokenizer, kept_tokens: int) -> int:
    """To load `base`, and to build and check a result that keeps so many of its tokens."""
    tokens = base.get_vocab_size()
    # Parsing the merges to count them would itself take much of the budget.
    entries = tokens + base.to_str().count('"],["')
    kept_share = min(kept_tokens / max(tokens, 1), 1)
    return _IMPORT_BYTES + round(entries * (_BASE_BYTES + _RESULT_BYTES * kept_share))
