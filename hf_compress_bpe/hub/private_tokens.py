"""Before a push: tokens that would give away private text."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tokenizers import Tokenizer

from hf_compress_bpe.errors import TokenizerWarning, UsageError, option
from hf_compress_bpe.scores.health.inventory import Inventory
from hf_compress_bpe.scores.health.shapes import PRIVATE_KINDS, private_tokens
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.tokenizer.loading import load_tokenizer

# A stock phrase looks the same, and `compact` is meant to learn those.
_QUOTES = "quoted_sentence_tokens"


def refuse_private_tokens(tokenizer: Tokenizer, folder: Path, public_bases: Iterable[str]) -> None:
    """A token that one of `public_bases` has, by their Hub names, is published already."""
    if not tokenizer.get_vocab_size():
        return
    inventory = Inventory(load_encoder(tokenizer))
    found = {kind: ids for kind, (ids, _) in private_tokens(inventory).items() if ids}
    for base in public_bases if found else ():
        with suppress(UsageError):  # It is gated, or has no tokenizer.
            known = load_tokenizer(base).tokenizer.get_vocab()
            for ids in found.values():
                ids[:] = [index for index in ids if tokenizer.id_to_token(index) not in known]
    kinds = {
        kind: f"{PRIVATE_KINDS[kind]} ({len(ids):,}, such as {inventory.shown(ids[0])[:60]!r})"
        for kind, ids in found.items()
        if ids
    }
    message = (
        "Whoever can read a repository can read its tokens, and some look like "
        f"{' or '.join(kinds.values())}. `audit` of {folder} lists them. If they are private, "
        "train again without that text"
    )
    if kinds.keys() - {_QUOTES}:
        raise UsageError(
            f"Nothing was created or uploaded. {message}. If not, push that folder with "
            f"{option('allow_private_tokens', True)}."
        )
    if kinds:
        message += "; a later push leaves them in the repository's history."
        warnings.warn(message, TokenizerWarning, stacklevel=3)
