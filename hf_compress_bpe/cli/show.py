"""`show`: how a tokenizer divides a text."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from hf_compress_bpe.cli.command import Printed
from hf_compress_bpe.display import visible
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.options import AnyTokenizer, Option, Options
from hf_compress_bpe.progress import say


@dataclass(frozen=True)
class ShowOptions(Options):
    tokenizer: AnyTokenizer
    text: Annotated[str | None, Option("A text, or - for stdin.", "[TEXT]", positional=True)] = None
    vocabulary: Annotated[bool, Option("List every token instead.")] = False


def show(options: ShowOptions) -> Printed:
    """Show how a tokenizer divides a text."""
    from hf_compress_bpe.report.tables import Table, to_text
    from hf_compress_bpe.scores.health.inventory import Inventory
    from hf_compress_bpe.scores.stats import FORMAT_VERSION
    from hf_compress_bpe.tokenizer.encoders import Segment, load_encoder

    text = options.text
    if options.vocabulary == (text is not None):
        raise UsageError("Pass either a text or --vocabulary.")
    encoder = load_encoder(options.tokenizer)
    document: dict[str, object] = {"format_version": FORMAT_VERSION, "tokenizer": encoder.name}
    if text is None:
        tokens, summary = Inventory(encoder), ""
        pieces = [Segment(tokens.shown(index), [index]) for index in tokens.spellings]
    else:
        text = _valid_text(text)
        [ids] = encoder.encode([text])
        [decoded] = encoder.decode([ids])
        pieces, size = encoder.segments(ids), len(text.encode())
        document |= {"bytes": size, "tokens": len(ids), "lossless": decoded == text}
        divided = "│".join(visible(piece.text) for piece in pieces)
        summary = f"│{divided}│\n{len(ids):,} tokens, {size:,} bytes\n\n"
        if decoded != text:
            say(f"Warning: the text does not survive; it decodes to {decoded[:200]!r}.")
    document["segments"] = [piece._asdict() for piece in pieces]
    rows = [[" ".join(map(str, piece.ids)), f"│{visible(piece.text)}│"] for piece in pieces]
    return Printed(summary + to_text(Table(["ids", "text"], rows)), document)


def _valid_text(argument: str) -> str:
    data = _read_stdin() if argument == "-" else os.fsencode(argument)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise UsageError(f"The text is not UTF-8 at byte {error.start}; convert it.") from None


def _read_stdin() -> bytes:
    if sys.stdin is not None:
        with suppress(OSError, ValueError):
            return sys.stdin.buffer.read()
    raise UsageError("- stands for stdin, which is closed. Pipe the text in, or give it as TEXT.")
