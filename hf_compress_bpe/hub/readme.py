"""Placing a generated card in a repository without losing what a person wrote there."""

import hashlib
import re
import warnings
from collections.abc import Collection

from hf_compress_bpe.errors import TokenizerWarning
from hf_compress_bpe.hub.repository import Repository
from hf_compress_bpe.tokenizer.folder import CARD_FILE

_METADATA = re.compile(r"\s*---[ \t]*\n(?:.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_STAMP = "<!-- Written by hf-compress-bpe, which replaces this text unless it was edited: {} -->"
_NEW_SPACE_TEXT = re.compile(r"Check out the configuration reference at \S+")


def place_card(
    card: str, repository: Repository, present: Collection[str], *, spare_name: str
) -> dict[str, bytes]:
    """The card as README.md, or as `spare_name` if a person wrote or edited the README."""
    metadata, body = _split(card)
    readme = repository.read_text(CARD_FILE) if CARD_FILE in present else ""
    their_metadata, their_body = _split(readme)
    name = CARD_FILE
    if not their_body or their_body == _stamped(their_body.rpartition("\n")[0].strip()):
        # The Hub's own forms put a licence, languages and tags here.
        metadata = their_metadata or metadata
    elif not _NEW_SPACE_TEXT.fullmatch(their_body):
        name, metadata = spare_name, ""
        warnings.warn(
            f"{repository.repo_id} has a README.md that someone wrote or edited. It stays as it "
            f"is, and the new card goes to {spare_name}.",
            TokenizerWarning,
            stacklevel=3,
        )
    return {name: f"{metadata}\n\n{_stamped(body)}\n".lstrip().encode()}


def _split(card: str) -> tuple[str, str]:
    end = found.end() if (found := _METADATA.match(card)) else 0
    return card[:end].strip(), card[end:].strip()


def _stamped(body: str) -> str:
    return f"{body}\n\n{_STAMP.format(hashlib.sha256(body.encode()).hexdigest()[:16])}"
